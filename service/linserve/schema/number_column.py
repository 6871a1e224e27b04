"""A column that is being read as numbers, and what a model already knows about it."""

from dataclasses import dataclass

from linserve.readers.numerals import Numerals
from linserve.readers.table import Reading, Table
from linserve_core.errors import Remedy
from linserve_core.records import Mask


@dataclass(frozen=True)
class Learnt:
    reading: Reading
    unit: str | None
    size: float
    """The root mean square of the training values."""


@dataclass(frozen=True)
class NumberColumn:
    table: Table
    name: str
    learnt: Learnt | None

    @property
    def numerals(self) -> Numerals:
        return self.table.column(self.name).numerals

    def refuse_any(
        self, values: Mask, fault: str, *remedies: Remedy, code: str = "invalid_number"
    ) -> None:
        if values.any():
            self.table.refuse(code, self.name, self.numerals.first_row(values), fault, *remedies)
