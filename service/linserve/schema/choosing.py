"""Settling each column's role: what the user said first, then what the columns look like."""

from collections.abc import Mapping
from dataclasses import dataclass

from linserve.readers.cells import ListCells, NestedCells
from linserve.readers.table import Table
from linserve.schema import roles
from linserve.schema.headers import is_named_as_id, may_be_id
from linserve.schema.layout import Column, Layout
from linserve.schema.numbers import Numbers
from linserve.schema.overrides import Overrides
from linserve.schema.roles import Role
from linserve.schema.target import Labelled
from linserve_core.errors import (
    AS_CATEGORY,
    AS_NUMBERS,
    LinserveError,
    Notice,
    Remedy,
    notices_for,
    quote,
)


@dataclass(frozen=True)
class Chosen:
    all: dict[str, Role]
    inferred: dict[str, Role]
    id_column: str | None

    def with_inferred(self, found: dict[str, Role]) -> "Chosen":
        id_column = self.id_column
        if id_column is None or id_column in found:
            id_column = next((name for name, role in found.items() if role.id_rank), None)
        return Chosen(self.all | found, self.inferred | found, id_column)

    @property
    def vector_sizes(self) -> dict[str, int]:
        return {name: role.size for name, role in self.all.items() if role.size}

    @property
    def notices(self) -> list[Notice]:
        return _role_notices(self.inferred)

    def columns(self, units: Mapping[str, str | None]) -> list[Column]:
        return [
            Column(name=name, type=role.type, reason=role.reason, unit=units.get(name))
            for name, role in self.all.items()
        ]

    def layout(self, labelled: Labelled, numbers: Numbers) -> Layout:
        return Layout(
            columns=self.columns(numbers.units),
            sent_order=list(labelled.table.columns),
            target=labelled.target,
            id_column=self.id_column,
            reading=labelled.table.reading.model_copy(update={"decimal": numbers.decimal}),
        )


def choose_roles(sent: Table, table: Table, overrides: Overrides) -> Chosen:
    """`table` has the rows that are learnt from, and no target."""
    stated = {name: overrides.role(table, name) for name in table.columns}
    inferred = {name: roles.infer_role(table, name) for name, role in stated.items() if not role}
    if len(table) < len(sent):
        # Leaving rows out puts gaps in a row number.
        numbers_as_sent = [n for n, role in inferred.items() if role == roles.NUMBER]
        inferred |= {
            n: roles.ROW_NUMBER for n in numbers_as_sent if roles.is_row_number(n, sent.column(n))
        }
    inferred |= _rescued(table, stated, inferred)
    all_roles = {n: stated[n] or inferred[n] for n in [*overrides.features, *table.columns]}
    if all(role.type == "ignored" for role in all_roles.values()):
        reasons = " ".join(f"{quote(n)}: {role.reason}" for n, role in list(all_roles.items())[:5])
        raise LinserveError(
            "no_features",
            f"No column is left to learn from. {reasons} Add columns.",
            remedies=[Remedy(goal="learn from some of these anyway", option="features")],
        )
    return Chosen(all_roles, inferred, overrides.id_column or _likeliest_id(table, all_roles))


def _rescued(
    table: Table, stated: dict[str, Role | None], inferred: dict[str, Role]
) -> dict[str, Role]:
    """A table's only feature is kept whatever it looks like, as x = 1, 2, 3, … would not be."""
    doubted = [
        n
        for n, role in inferred.items()
        if role.type == "ignored" and role not in (roles.EMPTY, roles.NESTED)
    ]
    if len(table.columns) > 1:
        doubted = [name for name in doubted if not may_be_id(name)]
    if len(doubted) != 1 or roles.holds_people(doubted[0], table.column(doubted[0])):
        return {}
    kept = (n for n, role in stated.items() if (role or inferred[n]).type != "ignored")
    if any(isinstance(c, ListCells) or len(c.distinct()[0]) > 1 for c in map(table.needed, kept)):
        return {}
    return {doubted[0]: roles.forced_role(table, doubted[0])}


def _likeliest_id(table: Table, all_roles: dict[str, Role]) -> str | None:
    """Also among the columns that the user left out, where the name says that one is an ID."""
    ranks = {
        name: role.id_rank or is_named_as_id(name) * roles.ID.id_rank
        for name, role in all_roles.items()
        if role.type == "ignored"
        and not isinstance(table.columns[name], NestedCells)
        and name not in table.repeated_names
    }
    best = max(ranks, key=ranks.__getitem__, default=None)
    return best if best and ranks[best] else None


def _role_notices(inferred: dict[str, Role]) -> list[Notice]:
    return notices_for(
        "ignored_column",
        [name for name, role in inferred.items() if role.type == "ignored"],
        lambda name: f"{quote(name)} was left out. {inferred[name].reason}",
        AS_CATEGORY,
        AS_NUMBERS,
    ) + notices_for(
        "codes_as_category",
        [name for name, role in inferred.items() if role.type == "category" and role.reason],
        lambda name: f"{quote(name)} was learnt as a category. {inferred[name].reason}",
        AS_NUMBERS,
    )
