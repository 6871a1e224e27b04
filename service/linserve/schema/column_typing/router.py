"""Giving each column its role: the one that the options state, or else the rules' verdict."""

from dataclasses import replace

import numpy as np

from linserve.readers.cells import Cells, ListCells
from linserve.readers.table import Table
from linserve.schema.column_typing import rules
from linserve.schema.column_typing.names import is_named_as_id, may_be_id
from linserve.schema.column_typing.overrides import Overrides
from linserve.schema.column_typing.profile import ColumnProfile
from linserve.schema.date_columns import date_role
from linserve.schema.roles import EMPTY, ID, NESTED, NUMBER, TEXT, ColumnRoles, Role
from linserve_core.errors import AS_CATEGORY, AS_NUMBERS, LinserveError, Remedy, quote

_AS_DATES = Remedy(
    goal="learn its trend, weekday, season and hour", option="dates", lists_column=True
)
_AS_TEXT = Remedy(goal="learn from its words", option="text", lists_column=True)
_ROWS_TRIED_AS_DATES = 500
_FIRST_ROWS = 100


def infer_role(column: ColumnProfile) -> Role:
    """The verdict of the first rule that has one."""
    own_rules, default = rules.RULES[column.content]
    role = next(filter(None, (rule(column) for rule in own_rules)), default)
    if role.type != "ignored" or role in (EMPTY, NESTED):
        return role
    remedies = [AS_NUMBERS]
    if column.content == "text":
        # Levels of one row each would all be pooled.
        remedies = [] if column.is_all_distinct else [AS_CATEGORY]
        if not role.could_be and role != ID and rules.is_prose(column):
            return replace(role, could_be="text", remedies=[_AS_TEXT])
    if role.could_be == "date":
        rows = np.arange(0, len(column.table), len(column.table) // _ROWS_TRIED_AS_DATES + 1)
        some = replace(column.table, columns={column.name: column.cells}).take(rows)
        if _dates_if_plain(some, column.name, None).type == "date":
            remedies = [_AS_DATES, *(own for own in remedies if own != AS_CATEGORY)]
    return replace(role, remedies=remedies)


def assign_roles(sent: Table, table: Table, overrides: Overrides) -> ColumnRoles:
    """Every column's role. `table` is what is left of `sent` to learn from, without the target."""
    stated = {name: role for name in table.columns if (role := overrides.role(table, name))}
    inferred = {n: infer_role(ColumnProfile(table, n)) for n in table.columns if n not in stated}
    if len(table) < len(sent):
        # Leaving rows out puts gaps in a row number.
        for name in [name for name, role in inferred.items() if role == NUMBER]:
            inferred[name] = rules.row_number(ColumnProfile(sent, name)) or NUMBER
    for name, role in list(inferred.items()):
        if needed := overrides.needed_role(ColumnProfile(table, name), role):
            stated[name] = needed
            del inferred[name]
    for name in [name for name, role in stated.items() if role.type == "date"]:
        stated[name] = date_role(table, name, overrides.day_first)
    if overrides.is_flexible or not _has_feature(table, stated | inferred):
        inferred |= {name: TEXT for name, role in inferred.items() if role.could_be == "text"}
    if overrides.is_flexible:
        dated = (name for name, role in inferred.items() if role.could_be == "date")
        inferred |= {name: _dates_if_plain(table, name, overrides.day_first) for name in dated}
    inferred |= _only_feature(table, stated, inferred)
    roles = {n: stated.get(n) or inferred[n] for n in [*overrides.features, *table.columns]}
    if all(role.type == "ignored" for role in roles.values()):
        reasons = " ".join(f"{quote(n)}: {role.reason}" for n, role in list(roles.items())[:5])
        raise LinserveError(
            "no_features",
            f"No column is left to learn from. {reasons} Add columns.",
            remedies=[Remedy(goal="learn from some of these anyway", option="features")]
            * any(role.remedies for role in inferred.values()),
        )
    return ColumnRoles(roles, inferred, overrides.id_column or _likeliest_id(table, roles))


def _only_feature(
    table: Table, stated: dict[str, Role], inferred: dict[str, Role]
) -> dict[str, Role]:
    """A table's only feature is kept whatever it looks like, as x = 1, 2, 3, … would not be."""
    left_out = [n for n, r in inferred.items() if r.type == "ignored" and r not in (EMPTY, NESTED)]
    if len(table.columns) > 1:
        left_out = [name for name in left_out if not may_be_id(name)]
    if len(left_out) != 1 or rules.personal(column := ColumnProfile(table, left_out[0])):
        return {}
    return {} if _has_feature(table, stated | inferred) else {column.name: rules.as_feature(column)}


def _has_feature(table: Table, roles: dict[str, Role]) -> bool:
    """Whether any column that is learnt from varies."""
    kept = (table.needed(name) for name, role in roles.items() if role.type != "ignored")
    return any(isinstance(cells, ListCells) or _varies(cells, len(table)) for cells in kept)


def _varies(cells: Cells, n_rows: int) -> bool:
    """Its first rows nearly always show it, and to list all of a column's values is slow."""
    first = cells.take(np.arange(min(n_rows, _FIRST_ROWS)))
    return any(len(own.distinct()[0]) > 1 for own in (first, cells))


def _dates_if_plain(table: Table, name: str, day_first: bool | None) -> Role:
    """Nobody named the column, so a fault in it leaves it out and stops nothing."""
    try:
        return date_role(table, name, day_first)
    except LinserveError as error:
        return Role("ignored", error.cause, remedies=error.remedies)


def _likeliest_id(table: Table, roles: dict[str, Role]) -> str | None:
    """The column to echo. It may be one that the user left out, if it is named as an ID."""
    ranks = {
        name: role.id_rank or is_named_as_id(name) * ID.id_rank
        for name, role in roles.items()
        if role.type == "ignored" and table.is_readable(name)
    }
    return max(filter(ranks.get, ranks), key=ranks.__getitem__, default=None)
