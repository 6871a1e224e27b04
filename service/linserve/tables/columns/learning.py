"""Typing a training table: what the user said first, then what the columns look like."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from linserve.tables.cells import NestedCells
from linserve.tables.columns import roles
from linserve.tables.columns.headers import is_named_as_id, may_be_id
from linserve.tables.columns.layout import Column, Layout
from linserve.tables.columns.levels import learn_category
from linserve.tables.columns.lookup import find_columns
from linserve.tables.columns.numbers import read_numbers
from linserve.tables.columns.roles import Role
from linserve.tables.columns.target import learn_labels, split_labels
from linserve.tables.options import ColumnOptions
from linserve.tables.table import DecimalMark, Table
from linserve_core.errors import LinserveError, Notice, counted, notices_for, quote
from linserve_core.features.columns import Features
from linserve_core.labels import Labels
from linserve_core.options import refuse_option

_LISTS = ("features", "ignore", "categorical", "numeric", "verbatim")


@dataclass(frozen=True)
class TrainingSet:
    features: Features
    labels: Labels
    layout: Layout
    notices: list[Notice]


def training_set(sent: Table, options: ColumnOptions, decimal: DecimalMark | None) -> TrainingSet:
    labelled = split_labels(sent, options.target)
    listed = {name: _find(sent, getattr(options, name) or [], name) for name in _LISTS}
    id_column = next(
        iter(_find(sent, [options.id_column] if options.id_column else [], "id_column")), None
    )
    _check_lists(listed, labelled.target, id_column, has_features=options.features is not None)
    labels, label_notices = learn_labels(labelled, verbatim=labelled.target in listed["verbatim"])

    table = labelled.table
    stated = {name: _stated_role(table, name, listed, id_column, options) for name in table.columns}
    inferred = {name: roles.infer_role(table, name) for name, role in stated.items() if not role}
    if len(table) < len(sent):
        # Leaving rows out puts gaps in a row number.
        numbers_as_sent = [n for n, role in inferred.items() if role == roles.NUMBER]
        inferred |= {
            n: roles.ROW_NUMBER for n in numbers_as_sent if roles.is_row_number(n, sent.column(n))
        }
    inferred |= _rescued(table, stated, inferred)
    all_roles = {n: stated[n] or inferred[n] for n in [*listed["features"], *table.columns]}
    if all(role.type == "ignored" for role in all_roles.values()):
        reasons = " ".join(f"{quote(n)}: {role.reason}" for n, role in list(all_roles.items())[:5])
        raise LinserveError(
            "no_features",
            f"No column is left to learn from. {reasons} Add columns, or name some in `features`.",
        )

    number_names = [name for name, role in all_roles.items() if role.type == "number"]
    numbers = read_numbers(table, number_names, decimal, learnt={})
    notices = [*table.notices, *label_notices, *_role_notices(inferred)]
    blanks = dict(zip(number_names, np.isnan(numbers.matrix).sum(axis=0).tolist(), strict=True))
    notices += notices_for(
        "blank_values",
        [name for name in number_names if blanks[name]],
        lambda name: (
            f"{quote(name)} is blank in {counted(blanks[name], 'row')}. A blank takes the "
            "training mean, plus a coefficient for being blank."
        ),
    )
    categories = []
    for name in (name for name, role in all_roles.items() if role.type == "category"):
        category, merges = learn_category(
            name, table.column(name), verbatim=name in listed["verbatim"]
        )
        categories.append(category)
        notices += merges

    layout = Layout(
        columns=[
            Column(name=n, type=role.type, reason=role.reason, unit=numbers.units.get(n))
            for n, role in all_roles.items()
        ],
        sent_order=list(table.columns),
        target=labelled.target,
        id_column=id_column or _likeliest_id(table, all_roles),
        reading=table.reading.model_copy(update={"decimal": numbers.decimal}),
    )
    return TrainingSet(Features(number_names, numbers.matrix, categories), labels, layout, notices)


def _find(table: Table, names: list[str], option: str) -> dict[str, None]:
    """The headers as a set that keeps the order of `names`."""
    found = find_columns(table, names, f"`{option}` names")
    return dict.fromkeys(found[name] for name in names)


def _check_lists(
    listed: dict[str, dict[str, None]],
    target: str | None,
    id_column: str | None,
    *,
    has_features: bool,
) -> None:
    if target is not None and target == id_column:
        refuse_option(f"{quote(target)} is the target, so it can't be the `id_column`.")
    for option in ("features", "ignore", "numeric"):
        if target in listed[option]:
            refuse_option(f"{quote(target)} is the target, so it can't be in `{option}`.")
    for first, second in combinations(_LISTS, 2):
        if {"ignore", "numeric"} & {first, second} and (first, second) != ("features", "numeric"):
            for name in listed[first].keys() & listed[second]:
                refuse_option(f"{quote(name)} is in both `{first}` and `{second}`. Keep one.")
    for option in ("categorical", "numeric", "verbatim") if has_features else ():
        for name in listed[option].keys() - listed["features"] - {target}:
            refuse_option(f"{quote(name)} is in `{option}` but not in `features`. Add it there.")


def _stated_role(
    table: Table,
    name: str,
    listed: dict[str, dict[str, None]],
    id_column: str | None,
    options: ColumnOptions,
) -> Role | None:
    if name in listed["ignore"]:
        return Role("ignored", "It is in `ignore`.")
    if name in listed["categorical"] or name in listed["verbatim"]:
        return roles.CATEGORY
    if name in listed["numeric"]:
        return roles.NUMBER
    if name in listed["features"]:
        return roles.forced_role(table.column(name))
    if name == id_column:
        return Role("ignored", "It is the `id_column`.")
    return None if options.features is None else Role("ignored", "It is not in `features`.")


def _rescued(
    table: Table, stated: dict[str, Role | None], inferred: dict[str, Role]
) -> dict[str, Role]:
    """A table's only feature is kept whatever it looks like, as x = 1, 2, 3, … would not be."""
    doubted = [
        n
        for n, role in inferred.items()
        if role.type == "ignored" and role not in (roles.EMPTY, roles.NESTED)
    ]
    if len(doubted) > 1:
        doubted = [name for name in doubted if not may_be_id(name)]
    if len(doubted) != 1:
        return {}
    kept = (n for n, role in stated.items() if (role or inferred[n]).type != "ignored")
    if any(len(table.column(name).distinct()[0]) > 1 for name in kept):
        return {}
    return {doubted[0]: roles.forced_role(table.column(doubted[0]))}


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
        lambda name: (
            f"{quote(name)} was left out. {inferred[name].reason} To learn from it anyway, list "
            "it in `numeric`, `categorical` or `features`."
        ),
    ) + notices_for(
        "codes_as_category",
        [name for name, role in inferred.items() if role.type == "category" and role.reason],
        lambda name: (
            f"{quote(name)} was learnt as a category. {inferred[name].reason} If it holds "
            "quantities, list it in `numeric`."
        ),
    )
