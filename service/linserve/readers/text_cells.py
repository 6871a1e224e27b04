"""A column of text held by Arrow, so that a large file costs no Python object per cell."""

import math
import re
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linserve.readers.cells import Cells, Value, ValueCells, compact, factorize
from linserve.readers.limits import MAX_CELL_LENGTH
from linserve.readers.numerals import Form, Numerals, read_numeral
from linserve_core.records import Floats, Indices, Mask

_FEWEST_VALUES_FOR_BULK = 100
_FEWEST_ROWS_TO_REPEAT = 1_000
_CELLS_TO_PROVE_POINT = 50
_LONGEST_PLAIN = 50
_POWERS_OF_TEN = 10.0 ** np.arange(1, 16)
_WHOLE = re.compile(r"-?[0-9]*")
_LONGEST_EXPONENT = 3
_PLAIN = r"^-?(0|[1-9][0-9]{0,20})([.,][0-9]{1,40})?([eE][-+]?[0-9]{1,3})?$"
_MAY_BE_GROUPED = r"^-?[1-9][0-9]{0,2}[.,][0-9]{3}([eE]|$)"


class TextCells(Cells):
    """Text of any kind, as Arrow's array of its distinct values."""

    def __init__(self, values: pa.Array, codes: Indices) -> None:
        self._values = values
        self._codes = codes

    @classmethod
    def from_arrow(cls, column: pa.ChunkedArray) -> "TextCells":
        """From text, plain or dictionary-encoded, in which null is a blank."""
        encoded = column.dictionary_encode().combine_chunks()
        values = pa.concat_arrays([encoded.dictionary.cast(pa.string()), pa.array([""])])
        codes = encoded.indices.cast(pa.int32()).fill_null(len(values) - 1).to_numpy()
        used, codes = compact(codes, len(values))
        return cls(values.take(used), codes)

    def distinct(self) -> tuple[list[Value], Indices]:
        return self._values.to_pylist(), self._codes

    def _long_values(self) -> list[int]:
        if self._values.nbytes <= MAX_CELL_LENGTH:
            return []
        return np.flatnonzero(pc.utf8_length(self._values).to_numpy() > MAX_CELL_LENGTH).tolist()

    def blanks(self) -> Mask:
        return _mask(pc.equal(pc.utf8_trim_whitespace(self._values), ""))[self._codes]

    def take(self, rows: Indices) -> Cells:
        used, codes = compact(self._codes[rows], len(self._values))
        return TextCells(self._values.take(used), codes)

    def blanked(self, rows: Mask) -> Cells:
        indices = pa.array(self._codes.astype(np.int32), mask=rows | self.blanks())
        return self.from_arrow(
            pa.chunked_array([pa.DictionaryArray.from_arrays(indices, self._values)])
        )

    @cached_property
    def numerals(self) -> Numerals:
        """Plain numerals are read in bulk, to the same result as `read_numeral` gives the rest."""
        if len(self._values) < _FEWEST_VALUES_FOR_BULK:
            return super().numerals
        text = pc.utf8_trim_whitespace(self._values)
        is_plain = _mask(pc.match_substring_regex(text, _PLAIN))
        plain = text.filter(is_plain)
        as_decimal = pc.replace_substring(plain, ",", ".").cast(pa.float64()).to_numpy()
        may_be_grouped = _mask(pc.match_substring_regex(plain, _MAY_BE_GROUPED))
        ungrouped = pc.replace_substring_regex(plain.filter(may_be_grouped), "[.,]", "")
        as_grouped = np.full(len(plain), np.nan)
        as_grouped[may_be_grouped] = ungrouped.cast(pa.float64()).to_numpy()

        rest = text.filter(~is_plain).to_pylist()
        others = Numerals.of(list(map(read_numeral, rest)), self._codes)
        forms = np.full(len(text), Form.NUMBER, dtype=np.uint8)
        units = np.zeros_like(forms)
        with_point, with_comma = np.empty((2, len(text)))
        forms[~is_plain], units[~is_plain] = others.forms, others.units
        with_point[~is_plain], with_comma[~is_plain] = others.with_point, others.with_comma
        for readings, group_mark in ((with_point, ","), (with_comma, ".")):
            has_mark = _mask(pc.match_substring(plain, group_mark))
            readings[is_plain] = np.where(has_mark, as_grouped, as_decimal)
        return Numerals(forms, with_point, with_comma, units, self._codes)


class DecimalCells(Cells):
    """Text that is all plain numbers, as measurements are. Nearly all differ, so they are parsed
    where they lie, and only listed if something asks for their spellings."""

    plain: Floats

    def __init__(self, text: pa.ChunkedArray, numbers: Floats, mark: Literal["."] | None) -> None:
        self._text, self.plain, self.mark = text, numbers, mark

    def distinct(self) -> tuple[list[Value], Indices]:
        return self._spellings.distinct()

    def blanks(self) -> Mask:
        return np.isnan(self.plain)

    def take(self, rows: Indices) -> Cells:
        return cells_from_text([self._text.take(rows)])[0]

    def blanked(self, rows: Mask) -> Cells:
        return cells_from_text([pc.if_else(rows, "", self._text)])[0]

    @cached_property
    def numerals(self) -> Numerals:
        """Where a cell proves the point, no reading with a decimal comma is wanted."""
        with_comma = np.broadcast_to(np.nan, len(self.plain)) if self.mark else self.plain
        return Numerals.of_rows(self.plain, with_comma)

    @cached_property
    def _spellings(self) -> Cells:
        return TextCells.from_arrow(self._text)


def cells_from_text(columns: list[pa.ChunkedArray], *, parses: bool = True) -> list[Cells]:
    """Columns of one length. Unless a `decimal` was stated, it `parses` those of plain numbers.

    Each call to Arrow takes as long as hundreds of cells do, so short columns go together.
    """
    n_rows, n_first = len(columns[0]), min(len(columns[0]), _CELLS_TO_PROVE_POINT)
    firsts = _end_to_end(
        [own[:n_first] for own in columns] if n_rows > n_first else columns
    ).to_pylist()
    heads = [firsts[index * n_first : (index + 1) * n_first] for index in range(len(columns))]
    marks: dict[int, Literal["."] | None] = {}
    for index, head in enumerate(heads if parses else ()):
        if any(map(_proves_point, head)):
            marks[index] = "."
        # In a long column, whole numbers mostly repeat, and are better read once each.
        elif n_rows < _FEWEST_ROWS_TO_REPEAT and any(head) and all(map(_WHOLE.fullmatch, head)):
            marks[index] = None
    parsed = _parsed([columns[index] for index in marks], list(marks.values())) if marks else []
    found = dict(zip(marks, parsed, strict=True))
    return [
        found.get(index)
        or (ValueCells(*factorize(head)) if n_rows == n_first else TextCells.from_arrow(column))
        for index, (column, head) in enumerate(zip(columns, heads, strict=True))
    ]


def _proves_point(text: str) -> bool:
    if "." not in text:
        return False
    numeral = read_numeral(text)
    return numeral.with_point % 1 > 0 and math.isnan(numeral.with_comma)


def _parsed(columns: list[pa.ChunkedArray], marks: list[Literal["."] | None]) -> list[Cells | None]:
    """None for a column with any cell that Arrow might read otherwise than `read_numeral` does."""
    text = _end_to_end(columns)
    lengths = pc.binary_length(text).to_numpy().reshape(len(columns), -1)
    try:
        filled = text if lengths.all() else pc.if_else(lengths.ravel() == 0, None, text)
        numbers: Floats = filled.cast(pa.float64()).to_numpy().reshape(lengths.shape)
    except pa.ArrowInvalid:
        pairs = zip(columns, marks, strict=True)
        return [_parsed([own], [mark])[0] for own, mark in pairs] if columns[1:] else [None]
    # Arrow also takes "inf", "nan", and numerals and exponents longer than ours may be.
    is_odd = (lengths > _LONGEST_PLAIN) | (np.isfinite(numbers) != (lengths > 0))
    is_whole = np.array([mark is None for mark in marks])
    n_digits = np.concatenate(list(map(_exponent_digits, filter(len, text.chunks)))).reshape(
        lengths.shape
    )
    # A whole number's length can't show an exponent: 1.234e6 is as long as 1234000.
    is_odd |= n_digits > np.where(is_whole, 0, _LONGEST_EXPONENT)[:, None]
    if None in marks:
        is_odd[is_whole] |= _differ_from_whole(numbers[is_whole], lengths[is_whole])
    rows = zip(columns, numbers, marks, is_odd.any(axis=1).tolist(), strict=True)
    return [None if odd else DecimalCells(column, own, mark) for column, own, mark, odd in rows]


def _exponent_digits(numerals: pa.StringArray) -> Indices:
    """How many each has. Few have any, so only the letters among the bytes are looked at."""
    _, ends, content = numerals.buffers()
    ends = np.frombuffer(ends, np.int32, len(numerals) + 1, 4 * numerals.offset)
    text = np.frombuffer(content or b"", np.uint8)
    letters = ends[0] + np.flatnonzero(text[ends[0] : ends[-1]] > ord("9"))
    cells, counts = np.searchsorted(ends, letters, "right") - 1, np.zeros(len(numerals), np.int32)
    has_sign = text.take(letters + 1, mode="clip") < ord("0")
    counts[cells] = ends[cells + 1] - letters - 1 - has_sign
    return counts


def _differ_from_whole(numbers: Floats, lengths: Indices) -> Mask:
    """Whether each is written with more than its digits and its minus, or has too many to hold."""
    sizes = np.abs(np.nan_to_num(numbers))
    n_digits = np.searchsorted(_POWERS_OF_TEN, sizes, side="right") + 1
    is_plain = (
        (lengths == n_digits + (numbers < 0)) & (sizes % 1 == 0) & (sizes < _POWERS_OF_TEN[-1])
    )
    return ~is_plain & (lengths > 0)


def _end_to_end(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    if not columns[1:]:
        return columns[0]
    return pa.chunked_array([pa.concat_arrays([chunk for own in columns for chunk in own.chunks])])


def _mask(booleans: pa.Array) -> Mask:
    return booleans.to_numpy(zero_copy_only=False)
