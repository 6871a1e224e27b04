from math import nan

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from linserve.readers.cells import cells_from_values
from linserve.readers.numerals import Form, read_numeral
from linserve.readers.text_cells import TextCells


@pytest.mark.parametrize(
    ("text", "with_point", "with_comma"),
    [
        (" 12 ", 12, 12),
        ("-.5", -0.5, nan),
        ("0,125", nan, 0.125),
        ("1,234", 1234, 1.234),
        ("1.234.567", nan, 1234567),
        ("1'234.5", 1234.5, nan),
        ("1\xa0234,5 €", nan, 1234.5),
        ("12,34,567", 1234567, nan),
        ("($1,200.50)", -1200.5, nan),
        ("-$5", -5, -5),
        (" $-   ", 0, 0),
        ("Rs. 250", 250, 250),
        ("'42", 42, 42),
        ("12.5-", -12.5, nan),
        ("−7", -7, -7),
        ("１２", 12, 12),
        ("12.3%", 0.123, nan),
        ("1.5E-3", 0.0015, nan),
    ],
)
def test_numerals(text, with_point, with_comma):
    assert_array_equal(read_numeral(text)[:3], [Form.NUMBER, with_point, with_comma])


@pytest.mark.parametrize(
    "text", ["1,2,3", "1 2", "--1", "(1", "$5%", "10²", "1_000", "0x1F", "inf", "-", "None", "1e"]
)
def test_words(text):
    assert read_numeral(text).form == Form.WORD


@given(st.floats(-1e15, 1e15), st.integers(0, 6))
def test_pythons_own_formatting_reads_back(number, decimals):
    english = f"{number:,.{decimals}f}"
    assert read_numeral(english).with_point == round(number, decimals)
    german = english.translate(str.maketrans(",.", ".,"))
    assert read_numeral(german).with_comma == round(number, decimals)
    assert read_numeral(repr(number)).with_point == number


@settings(max_examples=300)
@given(
    st.lists(
        st.from_regex(r" ?-?[0-9]{1,4}([.,][0-9]{0,4})?(e-?[0-9]{1,3})?%?|NA|", fullmatch=True),
        min_size=1,
    )
)
def test_the_bulk_reader_agrees_with_the_plain_one(texts):
    texts += map(str, range(100))  # Fewer values than this are not read in bulk.
    bulk = TextCells.from_arrow(pa.chunked_array([texts])).numerals
    plain = cells_from_values(texts).numerals
    for name in ("forms", "with_point", "with_comma", "units"):
        assert_array_equal(getattr(bulk, name)[bulk.codes], getattr(plain, name)[plain.codes])
