"""The rules that infer a column's role. Each gives a role, or None to leave it to the next.

To add one, write a function of a `ColumnProfile` and list it in `RULES`, at the end of this file.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from linserve.readers.cells import NestedCells
from linserve.readers.numerals import Form
from linserve.schema.column_typing import identifiers, names
from linserve.schema.column_typing.identifiers import FEWEST_IDS, FEWEST_REPEATED_IDS
from linserve.schema.column_typing.personal import are_personal
from linserve.schema.column_typing.profile import ColumnProfile, Content, are_whole
from linserve.schema.dates import are_date_numbers, is_date
from linserve.schema.roles import CATEGORY, EMPTY, ID, NESTED, NUMBER, ROW_NUMBER, Role
from linserve_core.errors import AS_CATEGORY, IGNORE_COLUMN
from linserve_core.features.ngrams import WORDS_IN_PHRASE, word_counts

_PERSONAL = Role("ignored", "It holds names or addresses, which a model should not store.")
_PADDED_CODES = Role("category", "Its leading zeros mark it as codes, not quantities.")
_NAMED_CODES = Role("category", "Its name marks it as codes, not quantities.")
_DATES = Role("ignored", "It holds dates.", could_be="date")
_NOTES = Role("ignored", "It has no name and few cells, like notes in the margin.")
_NEARLY_IDS = Role("ignored", "Most rows have a value of their own, as with an ID or a name.")
_DISTINCT_NAMES = Role("ignored", "Every row has a value of its own, as with a name.", id_rank=1)
_DISTINCT_CODES = Role("ignored", "Every row has a value of its own, as with an ID.", id_rank=3)

_NUMBER_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?([^\W\d_]{1,12}(?:/[^\W\d_]{1,12})?[²³]?|°[CF]?)")
_NEARLY_ALL, _FEW_ROWS = 0.8, 0.1
_FEWEST_MEASUREMENTS = 10
_WORDS_IN_FREE_TEXT, _WORDS_IN_ADDRESS = 5, 7


def vector(column: ColumnProfile) -> Role | None:
    """Lists of numbers of one length, or mostly so, since a faulty embedding must be named.

    Lists of integers may be codes, of any length, so there all must agree.
    """
    if not (lists := column.lists) or not (size := lists.usual_length):
        return None
    share = np.count_nonzero(lists.lengths == size) / column.n_filled
    is_embedding = share >= 0.5 and size > 1 and not are_whole(lists.numbers)
    return as_feature(column) if share == 1 or is_embedding else None


def partly_nested(column: ColumnProfile) -> None:
    """Refuses a list or an object among single values, as it is more likely a fault than meant."""
    if isinstance(column.cells, NestedCells) and not column.cells.is_throughout:
        column.table.column(column.name)


def data_frame_index(column: ColumnProfile) -> Role | None:
    """The row labels that pandas and R write with a table."""
    return ROW_NUMBER if names.is_index(column.name) else None


def margin_notes(column: ColumnProfile) -> Role | None:
    """A few cells in a column with no name, which later tables won't have."""
    has_few = column.n_filled <= max(1, _FEW_ROWS * len(column.table)) < len(column.table) / 2
    return _NOTES if names.is_unnamed(column.name) and has_few else None


def row_number(column: ColumnProfile) -> Role | None:
    """Integers that count the rows. One that is named as an ID is the first choice to echo."""
    if not identifiers.are_row_numbers(column.name, column.distinct_integers):
        return None
    is_id = names.is_named_as_id(column.name)
    return replace(ROW_NUMBER, id_rank=ID.id_rank) if is_id else ROW_NUMBER


def integer_id(column: ColumnProfile) -> Role | None:
    """Integers whose name hints at an ID, if they are many, or all distinct and of one width."""
    if not names.may_be_anyones_id(column.name):
        return None
    if identifiers.are_ids(column.name, column.n_values, column.n_filled):
        return ID
    is_fixed_width = column.n_values >= column.n_filled > 2 and (column.n_digits or 0) >= 3
    return ID if is_fixed_width and not names.is_named_as_id(column.name) else None


def named_codes(column: ColumnProfile) -> Role | None:
    """Postcodes and the like, and the IDs of a few things, are levels. Of digits, say so."""
    # Among text, such as 94105-1234, only what would otherwise be refused as a faulty number.
    is_code = names.is_named_as_code(column.name) and (
        column.content == "integers" or (column.is_mostly_numbers and not column.is_mostly_distinct)
    )
    if not (is_code or names.is_named_as_id(column.name)):
        return None
    return _NAMED_CODES if column.content == "integers" else CATEGORY


def marked_category(column: ColumnProfile) -> Role | None:
    """Numbers that their file marks as a category."""
    return CATEGORY if column.is_marked_as_category else None


def date_number(column: ColumnProfile) -> Role | None:
    """A spreadsheet's day numbers, Unix times, or dates such as 20240131."""
    return _DATES if are_date_numbers(names.name_words(column.name), column.numbers) else None


def serial_number(column: ColumnProfile) -> Role | None:
    """IDs issued in order. Shorter numbers may be sorted amounts, and longer ones Unix times."""
    is_serial = column.n_digits in (7, 8, 9) and column.n_filled >= FEWEST_REPEATED_IDS
    is_id = is_serial and column.rises and not names.is_named_as_quantity(column.name)
    return _DISTINCT_CODES if is_id else None


def date_text(column: ColumnProfile) -> Role | None:
    """Dates, however they are spelt, with room for a few cells such as 'unknown'."""
    return _DATES if np.mean(list(map(is_date, column.text_sample))) >= _NEARLY_ALL else None


def text_id(column: ColumnProfile) -> Role | None:
    """Many hashes, or many codes under the name of an ID or a person."""
    counts = column.n_texts, column.n_filled
    return ID if identifiers.are_text_ids(column.name, column.text_sample, *counts) else None


def hinted_id(column: ColumnProfile) -> Role | None:
    """Mostly distinct text under a name such as `ticket`, which only may be an ID's."""
    if not (names.may_be_id(column.name) and column.is_mostly_distinct and column.n_filled > 2):
        return None
    return ID if column.is_all_distinct else _NEARLY_IDS


def number_with_typos(column: ColumnProfile) -> Role | None:
    """Numbers with a few words among them, which reading will name. They must not pass for levels.

    Not so integers among many codes such as 'PC 17599'.
    """
    if not column.is_mostly_numbers:
        return None
    words = column.texts_where(column.numerals.forms == Form.WORD)
    codes = [w for w in words if any(map(str.isdigit, w)) and not _NUMBER_WITH_UNIT.fullmatch(w)]
    has_many_codes = len(codes) > max(5, len(column.numerals.forms) / 10)
    are_codes = has_many_codes and column.is_mostly_distinct and are_whole(column.numbers)
    return None if are_codes else NUMBER


def number_with_unit(column: ColumnProfile) -> None:
    """Refuses measurements such as '12 kg', which would otherwise pass for levels or IDs."""
    if column.n_texts <= _FEWEST_MEASUREMENTS or column.is_marked_as_category:
        return
    sample = column.text_sample
    units = Counter(found[1] for found in map(_NUMBER_WITH_UNIT.fullmatch, sample) if found)
    for unit, count in units.most_common(1):
        # Distinct values that end in one capital, as 1234X does, are IDs.
        is_check_letter = column.is_all_distinct and len(unit) == 1 and unit.isupper()
        if count >= _NEARLY_ALL * len(sample) and not is_check_letter:
            column.table.refuse(
                "invalid_number",
                column.name,
                column.numerals.first_row(column.numerals.forms == Form.WORD),
                "is text, in a column of numbers with a unit after them. Remove the unit.",
                AS_CATEGORY,
                IGNORE_COLUMN,
            )


def free_text(column: ColumnProfile) -> Role | None:
    """Sentences that seldom repeat. A survey's few long answers are levels."""
    are_long = np.median([len(text.split()) for text in column.text_sample]) >= _WORDS_IN_FREE_TEXT
    are_many = identifiers.are_too_many_levels(column.n_texts, column.n_filled)
    is_varied = column.is_all_distinct or (are_many and column.n_texts > 10)
    return Role("ignored", "It holds free text.") if are_long and is_varied else None


def all_distinct(column: ColumnProfile) -> Role | None:
    """A value of its own in every row, and no blank, so that it can identify the row."""
    if not column.n_texts == len(column.table) >= FEWEST_IDS:
        return None
    return _DISTINCT_NAMES if any(" " in text for text in column.text_sample) else _DISTINCT_CODES


def mostly_distinct(column: ColumnProfile) -> Role | None:
    """Values that repeat too seldom to learn from."""
    fewest = FEWEST_IDS if column.is_all_distinct else FEWEST_REPEATED_IDS
    return _NEARLY_IDS if column.is_mostly_distinct and column.n_texts >= fewest else None


def personal(column: ColumnProfile) -> Role | None:
    """People's names and addresses, which as levels would be stored with the model."""
    texts = column.row_sample
    return _PERSONAL if texts and are_personal(column.name, texts) else None


def padded_codes(column: ColumnProfile) -> Role | None:
    """Digits that are text only for their leading zeros."""
    return None if column.has_words else _PADDED_CODES


def is_prose(column: ColumnProfile) -> bool:
    """Whether text that seldom repeats is made of words, and not of codes or of people's names."""
    texts = column.row_sample
    counts = word_counts(texts)
    may_be_personal = np.median(counts) <= _WORDS_IN_ADDRESS and are_personal(column.name, texts)
    return bool(np.mean(counts) >= WORDS_IN_PHRASE and not may_be_personal)


def as_feature(column: ColumnProfile) -> Role:
    """The role of a column that is to be learnt from, whatever the rules would make of it."""
    if column.lists and column.lists.usual_length:
        return Role("vector", size=column.lists.usual_length)
    return NUMBER if column.is_mostly_numbers else CATEGORY


# For each content, its rules in the order in which they are tried, and the role if none applies.
RULES: dict[Content, tuple[list[Callable[[ColumnProfile], Role | None]], Role]] = {
    "blanks": ([], EMPTY),
    "nested": ([vector, partly_nested], NESTED),
    "decimals": ([margin_notes, marked_category, date_number], NUMBER),
    "integers": (
        [
            data_frame_index,
            margin_notes,
            row_number,
            integer_id,
            marked_category,
            named_codes,
            date_number,
            serial_number,
        ],
        NUMBER,
    ),
    "text": (
        [
            # What the name or the spelling settles.
            margin_notes,
            date_text,
            text_id,
            named_codes,
            hinted_id,
            # Measurements with something wrong in them.
            number_with_typos,
            number_with_unit,
            # How often the values repeat.
            free_text,
            all_distinct,
            mostly_distinct,
            personal,
            padded_codes,
        ],
        CATEGORY,
    ),
}
