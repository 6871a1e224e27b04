"""Each row's weight, from a column or a list."""

from dataclasses import replace

import numpy as np

from linserve.readers.numerals import Form
from linserve.readers.table import DecimalMark, Table, find_column
from linserve.schema.numbers import read_numbers
from linserve.schema.target import Labelled
from linserve_core.data.in_memory import WEIGHT_RULE, invalid_weights, weighed_rows, weight_list
from linserve_core.errors import Notice, counted
from linserve_core.records import Floats


def weigh(
    labelled: Labelled, given: str | list[float] | None, n_sent: int, decimal: DecimalMark | None
) -> tuple[Labelled, Floats | None]:
    """As `weigh_table`, for labelled rows. It warns if a whole class has no weight."""
    table, weights = weigh_table(labelled.table, given, n_sent, decimal)
    if len(table) == len(labelled.table):
        return labelled, weights
    kept = labelled.table.positions_of(table)
    cells = labelled.cells.take(kept)
    if len(cells.distinct()[0]) < len(labelled.cells.distinct()[0]):
        message = "Every row with some label has a weight of 0, so that label was left out too."
        table.notices.append(Notice(code="weightless_rows", message=message))
    return replace(labelled, table=table, cells=cells), weights


def weigh_table(
    table: Table, given: str | list[float] | None, n_sent: int, decimal: DecimalMark | None
) -> tuple[Table, Floats | None]:
    """The rows that have any weight, and their weights. A list has one for each row sent."""
    if given is None:
        return table, None
    if isinstance(given, str):
        header = find_column(table, given, "`weights` names")
        weights = _from_column(table, header, decimal)
    else:
        weights = weight_list(given, n_sent)[table.row_numbers - 1]
    kept = weighed_rows(weights)
    if not (n_weightless := len(table) - len(kept)):
        return table, weights
    message = f"Left out {counted(n_weightless, 'row')} with a weight of 0."
    return table.leaving(kept, Notice(code="weightless_rows", message=message)), weights[kept]


def _from_column(table: Table, name: str, decimal: DecimalMark | None) -> Floats:
    numerals = table.column(name).numerals
    is_word = (numerals.forms == Form.WORD)[numerals.codes]
    table.refuse_any("invalid_weights", name, is_word, f"is not a number. {WEIGHT_RULE}")
    weights = read_numbers(table, [name], decimal, learnt={}).matrix[:, 0]
    invalid = invalid_weights(weights)
    fault = "blank" if np.isnan(weights[invalid.argmax()]) else "out of range"
    table.refuse_any("invalid_weights", name, invalid, f"is {fault}. {WEIGHT_RULE}")
    return weights
