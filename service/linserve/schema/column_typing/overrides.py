"""What the training options say about the columns, matched to the table's own headers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import combinations

from linserve.readers.options import ColumnOptions
from linserve.readers.spelling import header_key, match_headers
from linserve.readers.table import Table, find_column, find_columns
from linserve.schema.column_typing.profile import ColumnProfile
from linserve.schema.column_typing.rules import (
    as_feature,
    date_number,
    date_text,
    free_text,
    is_prose,
    mostly_distinct,
)
from linserve.schema.roles import CATEGORY, DATE, NUMBER, TEXT, Role
from linserve_core.errors import quote
from linserve_core.options import FitOptions, refuse_option

_FEATURE_TYPE_LISTS = ("categorical", "numeric", "verbatim", "dates", "text")
TYPE_LISTS = ("ignore", *_FEATURE_TYPE_LISTS)
_LISTS = ("features", *TYPE_LISTS)
ABOUT_ROWS = ("weights", "group_by", "order_by")


@dataclass(frozen=True)
class Inherited:
    """What `like` brings, besides options."""

    roles: Mapping[str, Role] = field(default_factory=dict)
    """By header key."""
    optional_columns: Collection[str] = ()
    """Named by the earlier version's options, so it is no slip if the table lacks them."""
    has_target: bool = False

    def present(self, names: list[str], table: Table) -> list[str]:
        """Without the optional columns that the table lacks."""
        found = match_headers(names, table.columns)
        return [name for name in names if name in found or name not in self.optional_columns]

    def target(self, options: ColumnOptions, table: Table) -> str | None:
        """The target's name, unless it was inherited and labels are sent apart."""
        return None if self.has_target and table.labels is not None else options.target


class TypingOptions(FitOptions, ColumnOptions):
    """Those of fitting have a say in the columns' types, as `text` and `flexible` do."""


class Overrides:
    """The options that name columns, checked against one table and against each other."""

    def __init__(
        self, table: Table, options: TypingOptions, target: str | None, inherited: Inherited
    ) -> None:
        def headers(option: str, names: list[str]) -> list[str]:
            names = inherited.present(names, table)
            found = find_columns(table, names, f"`{option}` names")
            return [found[name] for name in names]

        found = {option: headers(option, getattr(options, option) or []) for option in _LISTS}
        self.features = found["features"]
        ids = headers("id_column", [options.id_column] if options.id_column else [])
        self.id_column = ids[0] if ids else None
        self.about_rows = {
            option: find_column(table, name, f"`{option}` names")
            for option in ABOUT_ROWS
            if isinstance(name := getattr(options, option), str)
        }
        self._listed = {option: set(names) for option, names in found.items()}
        self.verbatim = self._listed["verbatim"]
        self.is_flexible, self.day_first = bool(options.flexible), options.day_first
        shaped = {
            "splines": options.splines or [],
            "monotone": list(options.monotone or ()),
            "interactions": [name for pair in options.interactions or () for name in pair],
        }
        self._shaped = {name for option, names in shaped.items() for name in headers(option, names)}
        self._inherited = inherited.roles
        self._has_features = options.features is not None
        self._refuse_contradictions(target)
        reads_dates = options.order_by or options.dates or options.flexible
        if options.day_first is not None and not reads_dates:
            refuse_option("`day_first` applies only with `order_by`, `dates` or `flexible`.")

    def role(self, table: Table, name: str) -> Role | None:
        """The role that the options or `like` give a column, or None to have it inferred."""
        if name in self._listed["ignore"]:
            return Role("ignored", "It is in `ignore`.")
        if name in self._listed["categorical"] or name in self.verbatim:
            return CATEGORY
        if name in self._listed["numeric"]:
            return NUMBER
        if name in self._listed["dates"] | self._listed["text"]:
            return DATE if name in self._listed["dates"] else TEXT
        inherited = self._inherited.get(header_key(name))
        if name in self._listed["features"]:
            is_feature = inherited and inherited.type != "ignored"
            return inherited if is_feature else self._as_feature(ColumnProfile(table, name))
        for option, header in self.about_rows.items():
            if name == header:
                return Role("ignored", f"It is the column of `{option}`.")
        if name == self.id_column:
            return Role("ignored", "It is the `id_column`.")
        return Role("ignored", "It is not in `features`.") if self._has_features else inherited

    def needed_role(self, column: ColumnProfile, inferred: Role) -> Role | None:
        """For a column that would be left out, though it is to have a curve or be in a pair."""
        if column.name not in self._shaped or inferred.type != "ignored":
            return None
        return DATE if inferred.could_be == "date" else as_feature(column)

    def _as_feature(self, column: ColumnProfile) -> Role:
        is_text = column.content == "text"
        if self.is_flexible and (
            date_text(column) if is_text else column.content == "integers" and date_number(column)
        ):
            return DATE
        is_varied = is_text and (free_text(column) or mostly_distinct(column))
        return TEXT if is_varied and is_prose(column) else as_feature(column)

    def _refuse_contradictions(self, target: str | None) -> None:
        listed = self._listed
        if target is not None and target == self.id_column:
            refuse_option(f"{quote(target)} is the target, so it can't be the `id_column`.")
        for option, header in self.about_rows.items():
            if header == target:
                refuse_option(f"{quote(target)} is the target, so it can't be `{option}`.")
        for option in ("features", "ignore", "numeric", "dates", "text"):
            if target in listed[option]:
                refuse_option(f"{quote(target)} is the target, so it can't be in `{option}`.")
        for first, second in combinations(_LISTS, 2):
            can_combine = (first, second) == ("categorical", "verbatim")
            if not can_combine and (first != "features" or second == "ignore"):
                for name in listed[first] & listed[second]:
                    refuse_option(f"{quote(name)} is in both `{first}` and `{second}`. Keep one.")
        for option in _FEATURE_TYPE_LISTS if self._has_features else ():
            for name in listed[option] - listed["features"] - {target}:
                refuse_option(f"{quote(name)} is in `{option}` but not in `features`. Add it.")
