"""Checking the roles inferred from a source's first rows against the rest of its rows.

The rules are those for posted rows. As no process holds a whole column, they are given what stands
for it: the partition with the most to go by, the extent of its integers, or its levels' counts.
"""

from dataclasses import dataclass, field

from linserve.readers.cells import Cells
from linserve.readers.numerals import Form
from linserve.readers.spelling import match_headers
from linserve.readers.table import Table
from linserve.schema.column_typing.identifiers import are_row_numbers
from linserve.schema.column_typing.profile import ColumnProfile, DistinctIntegers
from linserve.schema.column_typing.router import infer_role
from linserve.schema.roles import CATEGORY, NESTED, NUMBER, ROW_NUMBER, Role

_CELLS_TO_BE_SURE = 1_000


@dataclass(frozen=True)
class ProvisionalRole:
    """A role that later rows may overturn, with what it was inferred from."""

    role: Role
    n_filled: int
    may_be_row_number: bool = False


@dataclass
class RoleEvidence:
    """What some partitions show of the columns whose roles are provisional."""

    inferred: dict[str, ProvisionalRole] = field(default_factory=dict)
    """From the table that had the most cells to go by."""
    integers: dict[str, DistinctIntegers | None] = field(default_factory=dict)
    """None once a table has shown the column not to be distinct integers."""

    def include(self, later: "RoleEvidence") -> None:
        """Adds the evidence of the rows that follow."""
        for name, found in later.inferred.items():
            if found.n_filled > self.inferred.setdefault(name, found).n_filled:
                self.inferred[name] = found
        for name, own in later.integers.items():
            known = self.integers.get(name)
            self.integers[name] = known and own and known + own if name in self.integers else own


def provisional_roles(table: Table, inferred: dict[str, Role]) -> dict[str, ProvisionalRole]:
    """The plain numbers and categories, and the columns left out on the strength of few cells."""
    found = {}
    for name, role in inferred.items():
        column = ColumnProfile(table, name)
        is_sparse = role.type == "ignored" and column.n_filled < _CELLS_TO_BE_SURE
        if column.is_marked_as_category and role == CATEGORY:
            continue
        if role in (NUMBER, CATEGORY) or (is_sparse and role != NESTED):
            is_distinct = role == NUMBER and column.distinct_integers is not None
            found[name] = ProvisionalRole(role, column.n_filled, is_distinct)
    return found


def gather_evidence(table: Table, provisional: dict[str, ProvisionalRole]) -> RoleEvidence:
    """What one table shows: a sparse column filled in, leading zeros, or a row number going on."""
    evidence = RoleEvidence()
    for name, header in match_headers(list(provisional), table.columns).items():
        first, column = provisional[name], ColumnProfile(table, header)
        if first.role.type == "ignored" and column.n_filled > first.n_filled:
            evidence.inferred[name] = ProvisionalRole(infer_role(column), column.n_filled)
        elif first.role == NUMBER and (column.numerals.forms == Form.PADDED.value).any():
            if (role := infer_role(column)).type == "category":
                evidence.inferred[name] = ProvisionalRole(role, len(table))
        elif first.may_be_row_number and column.n_filled:
            evidence.integers[name] = column.distinct_integers
    return evidence


def final_roles(
    provisional: dict[str, ProvisionalRole], evidence: RoleEvidence, levels: dict[str, Cells]
) -> dict[str, Role]:
    """The roles that all the rows point to. `levels` has cells that stand for each category."""
    roles = {name: found.role for name, found in evidence.inferred.items()}
    roles |= {n: ROW_NUMBER for n, own in evidence.integers.items() if are_row_numbers(n, own)}
    for name, first in provisional.items():
        if first.role == CATEGORY and ColumnProfile.of(name, levels[name]).is_mostly_numbers:
            roles[name] = NUMBER
    return roles
