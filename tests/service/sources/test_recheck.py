"""Roles from a source's first rows, checked against later tables."""

import pytest

from linserve.readers.cells import cells_from_values
from linserve.schema.column_typing.profile import ColumnProfile
from linserve.schema.column_typing.router import infer_role
from linserve.sources.recheck import RoleEvidence, final_roles, gather_evidence, provisional_roles


def column(values):
    return ColumnProfile.of("c", cells_from_values(list(values)))


@pytest.mark.parametrize(
    "parts",
    [
        [range(1, 200, 9), [n for n in range(1, 200) if n % 9 != 1]],
        [[12345, 12345], [12345, 54321], ["01234", "12345"] * 3],
        [[None, None], [None, 0.5], [None, None]],
        [["none", "none"], [1, 2, 3]],
    ],
    ids=["row number", "leading zeros", "filled later", "numbers after a word"],
)
def test_later_tables_give_the_role_of_the_whole_column(parts):
    first, whole = column(parts[0]), column(value for part in parts for value in part)
    provisional = provisional_roles(first.table, {"c": infer_role(first)})
    evidence = RoleEvidence()
    for part in parts:
        evidence.include(gather_evidence(column(part).table, provisional))
    final = final_roles(provisional, evidence, {"c": whole.cells})
    assert final["c"] == infer_role(whole) != infer_role(first)
