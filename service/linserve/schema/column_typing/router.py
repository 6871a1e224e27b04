"""Giving each column its role: the one that the options state, or else the rules' verdict."""

from dataclasses import replace

from linserve.readers.cells import ListCells
from linserve.readers.table import Table
from linserve.schema.column_typing import rules
from linserve.schema.column_typing.names import is_named_as_id, may_be_id
from linserve.schema.column_typing.overrides import Overrides
from linserve.schema.column_typing.profile import ColumnProfile
from linserve.schema.roles import EMPTY, ID, NESTED, NUMBER, ColumnRoles, Role
from linserve_core.errors import AS_CATEGORY, AS_NUMBERS, LinserveError, Remedy, quote


def infer_role(column: ColumnProfile) -> Role:
    """The verdict of the first rule that has one."""
    own_rules, default = rules.RULES[column.content]
    role = next(filter(None, (rule(column) for rule in own_rules)), default)
    if role.type != "ignored" or role in (EMPTY, NESTED):
        return role
    if column.content != "text":
        return replace(role, remedies=[AS_NUMBERS])
    # Levels of one row each would all be pooled.
    return role if column.is_all_distinct else replace(role, remedies=[AS_CATEGORY])


def assign_roles(sent: Table, table: Table, overrides: Overrides) -> ColumnRoles:
    """Every column's role. `table` is what is left of `sent` to learn from, without the target."""
    stated = {name: role for name in table.columns if (role := overrides.role(table, name))}
    inferred = {n: infer_role(ColumnProfile(table, n)) for n in table.columns if n not in stated}
    if len(table) < len(sent):
        # Leaving rows out puts gaps in a row number.
        for name in [name for name, role in inferred.items() if role == NUMBER]:
            inferred[name] = rules.row_number(ColumnProfile(sent, name)) or NUMBER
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
    kept = (n for n in table.columns if (stated.get(n) or inferred[n]).type != "ignored")
    if any(isinstance(c, ListCells) or len(c.distinct()[0]) > 1 for c in map(table.needed, kept)):
        return {}
    return {column.name: rules.as_feature(column)}


def _likeliest_id(table: Table, roles: dict[str, Role]) -> str | None:
    """The column to echo. It may be one that the user left out, if it is named as an ID."""
    ranks = {
        name: role.id_rank or is_named_as_id(name) * ID.id_rank
        for name, role in roles.items()
        if role.type == "ignored" and table.is_readable(name)
    }
    return max(filter(ranks.get, ranks), key=ranks.__getitem__, default=None)
