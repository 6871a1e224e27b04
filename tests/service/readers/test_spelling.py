import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linserve.readers.spelling import Vocabulary, match_headers, merge_spellings


@pytest.mark.parametrize(
    ("counts", "levels"),
    [
        ({"Yes": 9, "yes": 8, "YES ": 7, "No": 9, "no": 8, "NO": 7}, {"Yes", "No"}),
        ({"Y": 9, "y": 8, "N": 9, "n": 8, "": 1}, {"Y", "N", ""}),
        ({"M": 9, "m": 8, "F": 9, "f": 8, "Other": 1, "NA": 1}, {"M", "F", "Other", "NA"}),
        ({"S": 9, "M": 9, "m": 8, "XL": 9, "xl": 8}, {"S", "M", "XL"}),
        ({"x" * 99 + "1": 2, "X" * 99 + "1": 1}, {"x" * 99 + "1"}),
        ({"NY": 9, "ny": 8, "Ca": 3, "CA": 9}, {"NY", "CA"}),
        ({"S": 99, "s": 1, "C": 50}, {"S", "C"}),
        ({"New York": 9, "new  york": 1, "NewYork": 1, "New\xa0York.": 1}, {"New York"}),
        ({"iPhone": 9, "Iphone": 8, "Café": 2, "Cafe\u0301": 1}, {"iPhone", "Café"}),
        ({"2": 5, "2.0": 1, "02": 1, "1.10": 1, "1.1": 1}, {"2", "02", "1.10", "1.1"}),
        ({"1": 5, "1,000": 5, "1,0": 1}, {"1", "1,000"}),
        ({"AA": 990, "Aa": 9, "aa": 1, " aa": 1}, {"AA", "Aa", "aa"}),
        ({"AABB": 9, "aabb": 9, "Aabb": 9}, {"AABB", "aabb", "Aabb"}),
        ({"A": 99, "a": 1}, {"A", "a"}),
        ({"A": 9, "a": 5, "B": 99, "b": 1, "none": 2, "None": 1}, {"A", "a", "B", "b", "none"}),
        ({"mW": 5, "MW": 5}, {"mW", "MW"}),
        ({"aB3x": 5, "Ab3X": 5}, {"aB3x", "Ab3X"}),
    ],
)
def test_merging(counts, levels):
    assert set(merge_spellings(counts).values()) == levels


@settings(max_examples=400)
@given(
    st.dictionaries(st.text("aAbBnNoO .10", max_size=3), st.sampled_from([1, 5, 99]), max_size=12)
)
def test_scoring_finds_every_spelling_where_training_put_it(counts):
    merged = merge_spellings(counts)
    known = Vocabulary(set(merged.values()))
    assert {text: known.find(text) for text in counts} == merged


@pytest.mark.parametrize(
    ("text", "level"),
    [("PRO ", "Pro"), ("1,50", "1.5"), ("aa", None), ("b", None), ("123", None), ("", None)],
)
def test_new_spellings_at_scoring(text, level):
    assert Vocabulary({"Pro", "1.5", "AA", "Aa", "B", "00123"}).find(text) == level


def test_headers_match_loosely_only_where_that_is_unambiguous():
    wanted = ["TotalCharges", "a", "A", "age"]
    present = ["total_charges", "a", "Age", "AGE"]
    assert match_headers(wanted, present) == {"TotalCharges": "total_charges", "a": "a"}
