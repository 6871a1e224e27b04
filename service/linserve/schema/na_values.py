"""The words and numbers that the option `na_values` says are blanks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from linserve.readers.cells import Cells, NestedCells
from linserve.readers.numerals import Form, read_numeral
from linserve.readers.spelling import tidy
from linserve.readers.table import Table
from linserve_core.records import Mask


def with_blanks(table: Table) -> Table:
    """With a blank in every cell that holds one of its reading's `na_values`."""
    if not (na_values := table.reading.na_values):
        return table
    columns = {
        name: cells.blanked(rows) if (rows := na_rows(cells, na_values)).any() else cells
        for name, cells in table.columns.items()
    }
    return replace(table, columns=columns)


def na_rows(cells: Cells, na_values: Sequence[str]) -> Mask:
    """A number matches however it is written, and a word in any case."""
    numerals = cells.numerals
    if isinstance(cells, NestedCells):
        return np.zeros(len(numerals.codes), dtype=bool)
    numbers = np.where(np.isnan(numerals.with_point), numerals.with_comma, numerals.with_point)
    is_na = np.isin(numbers, na_numbers(na_values)) & (numerals.forms == Form.NUMBER.value)
    rows = is_na[numerals.codes]
    if (numerals.forms >= Form.PADDED.value).any():
        words, (texts, codes) = {tidy(own).casefold() for own in na_values}, cells.texts()
        rows |= np.array([tidy(text).casefold() in words for text in texts])[codes]
    return rows


def na_numbers(na_values: Sequence[str] | None) -> list[float]:
    """Those that are numbers."""
    numerals = map(read_numeral, na_values or ())
    return [own.with_point for own in numerals if own.form == Form.NUMBER]
