"""Roles that a source's first rows suggested, and that its other rows may overturn."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from linserve.readers.cells import Cells, ListCells
from linserve.readers.numerals import Form
from linserve.readers.spelling import match_headers
from linserve.readers.table import Table
from linserve.schema import roles
from linserve.schema.roles import Role

_CELLS_TO_BE_SURE = 1_000


@dataclass
class Evidence:
    inferred: dict[str, tuple[int, Role]] = field(default_factory=dict)
    """As inferred from the table that had the most cells to go by, with their number."""
    runs: dict[str, roles.Run | None] = field(default_factory=dict)
    """None once a table has shown the column not to be distinct whole numbers."""

    def include(self, other: "Evidence") -> None:
        self.inferred |= {
            n: own for n, own in other.inferred.items() if own[0] > self.inferred.get(n, (0,))[0]
        }
        for name, run in other.runs.items():
            known = self.runs.get(name)
            self.runs[name] = known and run and known + run if name in self.runs else run


@dataclass(frozen=True)
class Doubts:
    sparse: dict[str, int]
    """Left out on the strength of only this many cells."""
    numbers: list[str]
    """Which may turn out to be codes with leading zeros."""
    runs: list[str]
    """Those of them that may turn out to be row numbers."""
    categories: list[str]
    """Which may turn out to be numbers with a word among them."""

    @classmethod
    def of(cls, table: Table, inferred: dict[str, Role]) -> Self:
        ignored = (
            name
            for name, role in inferred.items()
            if role.type == "ignored" and role != roles.NESTED
        )
        filled = {name: _count_filled(table.columns[name]) for name in ignored}
        numbers = [name for name, role in inferred.items() if role == roles.NUMBER]
        return cls(
            {name: count for name, count in filled.items() if count < _CELLS_TO_BE_SURE},
            numbers,
            [name for name in numbers if roles.run_of(table.column(name))],
            [name for name, role in inferred.items() if role == roles.CATEGORY],
        )

    def without(self, settled: set[str]) -> "Doubts":
        lists = (
            [name for name in names if name not in settled]
            for names in (self.numbers, self.runs, self.categories)
        )
        return Doubts(
            {name: count for name, count in self.sparse.items() if name not in settled}, *lists
        )

    def evidence(self, table: Table) -> Evidence:
        found, headers = Evidence(), match_headers([*self.sparse, *self.numbers], table.columns)
        for name, header in headers.items():
            cells = table.columns[header]
            if name in self.sparse:
                if (count := _count_filled(cells)) > self.sparse[name]:
                    found.inferred[name] = count, roles.infer_role(table, header)
            elif (cells.numerals.forms == Form.PADDED.value).any():
                if (role := roles.infer_role(table, header)).type == "category":
                    found.inferred[name] = len(table), role
            elif name in self.runs and cells.numerals.is_number.any():
                found.runs[name] = roles.run_of(cells)
        return found

    def verdicts(self, evidence: Evidence, levels: dict[str, Cells]) -> dict[str, Role]:
        """`levels` has cells that stand for each whole category."""
        runs = (name for name, run in evidence.runs.items() if run and run.numbers_rows(name))
        return {
            **{name: role for name, (_, role) in evidence.inferred.items()},
            **dict.fromkeys(runs, roles.ROW_NUMBER),
            **{
                name: roles.NUMBER
                for name in self.categories
                if roles.is_mostly_numbers(levels[name])
            },
        }


def _count_filled(cells: Cells) -> int:
    if isinstance(cells, ListCells):
        return int(np.count_nonzero(cells.lengths != ListCells.BLANK))
    return cells.numerals.count_rows(cells.numerals.forms > Form.MISSING.value)
