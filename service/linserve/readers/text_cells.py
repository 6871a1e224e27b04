"""A column of text held by Arrow, so that a large file costs no Python object per cell."""

import math
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linserve.readers.cells import Cells, Value, compact
from linserve.readers.limits import MAX_CELL_LENGTH
from linserve.readers.numerals import Form, Numerals, read_numeral
from linserve_core.records import Floats, Indices, Mask

_FEWEST_VALUES_FOR_BULK = 100
_FEWEST_ROWS_FOR_DECIMALS = 1_000
_CELLS_TO_PROVE_POINT = 50
_LONGEST_PLAIN = 50
_LONG_EXPONENT = r"[eE][-+]?[0-9]{4}"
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
    """Text that is all plain decimals with a point, as measurements are. Nearly all differ, so
    they are parsed where they lie, and only listed if something asks for their spellings."""

    def __init__(self, text: pa.ChunkedArray, numbers: Floats) -> None:
        self._text, self._numbers = text, numbers

    def distinct(self) -> tuple[list[Value], Indices]:
        return TextCells.from_arrow(self._text).distinct()

    def blanks(self) -> Mask:
        return np.isnan(self._numbers)

    def take(self, rows: Indices) -> Cells:
        return cells_from_text(self._text.take(rows))

    def blanked(self, rows: Mask) -> Cells:
        return cells_from_text(pc.if_else(rows, "", self._text))

    @cached_property
    def numerals(self) -> Numerals:
        """A cell proves the point, so no reading with a decimal comma is wanted."""
        return Numerals.of_rows(self._numbers, np.broadcast_to(np.nan, len(self._numbers)))


def cells_from_text(text: pa.ChunkedArray) -> Cells:
    """A column of text, parsed at once if it is plain decimals. Not for a stated `decimal`."""
    numbers = _plain_decimals(text) if len(text) >= _FEWEST_ROWS_FOR_DECIMALS else None
    return TextCells.from_arrow(text) if numbers is None else DecimalCells(text, numbers)


def _plain_decimals(text: pa.ChunkedArray) -> Floats | None:
    first = map(read_numeral, text[:_CELLS_TO_PROVE_POINT].to_pylist())
    if not any(numeral.with_point % 1 > 0 and math.isnan(numeral.with_comma) for numeral in first):
        return None
    shortest, longest = pc.min_max(pc.binary_length(text)).as_py().values()
    filled = text if shortest else pc.if_else(pc.equal(text, ""), None, text)
    try:
        numbers: Floats = filled.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    # Arrow also takes "inf", "nan", and numerals and exponents longer than ours may be.
    if longest > _LONGEST_PLAIN or np.count_nonzero(~np.isfinite(numbers)) > filled.null_count:
        return None
    buffers = (np.frombuffer(chunk.buffers()[2], np.uint8) for chunk in text.chunks)
    has_exponents = any(buffer.max(initial=0) > ord("9") for buffer in buffers)
    if has_exponents and pc.any(pc.match_substring_regex(text, _LONG_EXPONENT)).as_py():
        return None
    return numbers


def _mask(booleans: pa.Array) -> Mask:
    return booleans.to_numpy(zero_copy_only=False)
