"""The target column: which rows have a label to learn from, and what the classes are."""

from dataclasses import dataclass, replace

import numpy as np

from linserve.readers.cells import Cells, NestedCells, Value, factorize, value_text
from linserve.readers.numerals import EXCEL_ERRORS, Form, read_numeral
from linserve.readers.spelling import Vocabulary, plain_level, tidy
from linserve.readers.synonyms import is_missing_word
from linserve.readers.table import Reading, Table, find_columns, respelt_headers
from linserve.schema.levels import merged_texts
from linserve.schema.na_values import na_rows, with_blanks
from linserve.schema.stray_rows import IsKnown, repeated_headers, totals_rows
from linserve_core.data.labels import Labels, label_text, too_many_values
from linserve_core.data.stray_labels import are_stray, stray_notice
from linserve_core.errors import (
    MOST_LISTED,
    LinserveError,
    Notice,
    Remedy,
    counted,
    quote,
    quote_some,
)
from linserve_core.limits import MAX_CLASSES
from linserve_core.records import Floats, Indices, Label, Mask

# How databases and pandas write a blank in a text file.
_NULLS = {"NULL", "\\N", "<NA>", "NaN", "nan"}
_FAR_TOO_MANY_CLASSES = 10 * MAX_CLASSES
_MANY_INTEGER_CLASSES = 20
_LONGEST_INTEGER = 18
NAME_TARGET = Remedy(goal="name the column of labels", option="target")
_AS_CLASS = Remedy(goal="learn such a word as one of the classes", option="classes")


@dataclass(frozen=True)
class Labelled:
    """A table without its target column, cut down to the rows that have a label."""

    table: Table
    target: str | None
    cells: Cells

    @property
    def name(self) -> str:
        """What messages call the labels."""
        return self.target or "labels"

    def without(self, rows: Mask, notice: Notice) -> "Labelled":
        """The other rows, with these counted as left out for the reason in `notice`."""
        kept = np.flatnonzero(~rows)
        return Labelled(self.table.leaving(kept, notice), self.target, self.cells.take(kept))


def required_target(target: str | None) -> str:
    """For rows that lie elsewhere, whose labels can't be sent apart."""
    if target is None:
        raise LinserveError("invalid_labels", "No labels were given.", remedies=[NAME_TARGET])
    return target


def split_labels(
    table: Table,
    target: str | None,
    classes: list[Label] | None = None,
    *,
    is_whole: bool = True,
    is_known: IsKnown | None = None,
) -> Labelled:
    """Parts the labels from the table, leaving out totals, repeated headers and unlabelled rows.

    `classes` are a model's, or the option's. Without them only a whole table can show whether NA is
    a class, so `is_whole` is false for a partition.
    """
    if table.labels is not None and target is not None:
        raise LinserveError("invalid_labels", "Name a `target` or send `labels`, not both.")
    notices = list(table.notices)
    if target is not None:
        found = find_columns(table, [target], "should hold the labels")
        notices += respelt_headers(found)
        target = found[target]
    cells = table.labels if target is None else table.column(target)
    if cells is None:
        raise LinserveError(
            "invalid_labels",
            f"No labels were given. The columns are {quote_some(list(table.columns))}.",
            remedies=[NAME_TARGET, Remedy(goal="give them apart", request="`labels` in JSON")],
        )
    if isinstance(cells, NestedCells):
        table.refuse("invalid_labels", "labels", cells.first_row, "is not a single label.")

    totals, headers = totals_rows(table, target, is_known), repeated_headers(table, target)
    kept = np.delete(np.arange(len(table)), totals + headers)
    for code, rows, what in [
        ("totals_row", totals, "of totals"),
        ("repeated_header", headers, "repeating the header"),
    ]:
        if rows:
            message = f"Left out {counted(len(rows), 'row')} {what}, from {table.locate(rows[0])}."
            notices.append(Notice(code=code, message=message))
    unlabelled, words = _unlabelled(table.reading, cells.take(kept), classes, is_whole=is_whole)
    if n_unlabelled := int(unlabelled.sum()):
        but = f" but {quote_some(words)}" * bool(words)
        first = table.locate(kept[unlabelled.argmax()])
        message = f"Left out {counted(n_unlabelled, 'row')} with no label{but}, from {first}."
        notice = Notice(code="unlabelled_rows", message=message, column=target)
        notices.append(notice.offering(_AS_CLASS) if words and is_known is None else notice)
    kept = kept[~unlabelled]
    if not len(kept):
        raise LinserveError("no_rows", "No row has a label. Check the target.", column=target)

    reading = table.reading.model_copy(update={"left_out_rows": len(table) - len(kept)})
    columns = {name: column for name, column in table.columns.items() if name != target}
    table = replace(table, columns=columns, labels=None, reading=reading, notices=notices)
    if reading.left_out_rows:
        table, cells = table.take(kept), cells.take(kept)
    return Labelled(with_blanks(table), target, cells)


def learn_labels(labelled: Labelled, *, verbatim: bool) -> tuple[Labels, list[Notice]]:
    """The classes and each row's class, with slips of spelling merged, and warnings."""
    refuse_far_too_many(labelled)
    values, codes = labelled.cells.distinct()
    if labelled.table.reading.is_sheet:
        values = _typed(values)
    notices: list[Notice] = []
    if all(isinstance(value, str) for value in values):
        texts, notices = merged_texts(labelled.name, labelled.cells, verbatim=verbatim)
        values = list(texts)
    _check_one_type(labelled, values, codes)
    try:
        labels = Labels.from_values(values, codes)
        labels.check_learnable()
    except LinserveError as error:
        raise replace(error, column=labelled.target) from None
    if type(labels.classes[0]) is int and len(labels.classes) > _MANY_INTEGER_CLASSES:
        message = (
            f"{quote(labelled.name)} has {len(labels.classes)} different whole numbers, each "
            "learnt as a class of its own. If they are measurements, group them first."
        )
        notices.append(Notice(code="many_classes", message=message, column=labelled.target))
    return labels, notices


def refuse_far_too_many(labelled: Labelled) -> None:
    """Refuses a target of measurements or IDs, before any work is spent on each value."""
    values, codes = labelled.cells.distinct()
    if len(values) > _FAR_TOO_MANY_CLASSES:
        raise too_many_values(len(values), len(codes), labelled.target)


def probability_columns(classes: list[Label]) -> list[str]:
    """The names of the classes' probabilities, wherever scores are given as a table."""
    return [f"probability_{label_text(label)}" for label in classes]


def label_indices(labelled: Labelled, classes: list[Label]) -> Indices:
    """Each row's index among a model's classes, or −1."""
    indices = {label_text(label): index for index, label in enumerate(classes)}
    known = Vocabulary(indices)
    values, codes = labelled.cells.distinct()
    if labelled.table.reading.is_sheet and not isinstance(classes[0], str):
        values = _typed(values)
    found = [known.find(value_text(value)) for value in values]
    return np.array([-1 if text is None else indices[text] for text in found])[codes]


def match_labels(labelled: Labelled, classes: list[Label]) -> Indices:
    """As `label_indices`, but refuses a label that the model doesn't know."""
    actual = label_indices(labelled, classes)
    fault = (
        f"is not one of the model's classes, which are {quote_some(classes)}. Correct it, or "
        "train a new version that knows it, or whose `classes` leave it out."
    )
    labelled.table.refuse_any("unknown_label", labelled.name, actual < 0, fault)
    return actual


def _unlabelled(
    reading: Reading, cells: Cells, classes: list[Label] | None, *, is_whole: bool
) -> tuple[Mask, list[str]]:
    """The rows with a blank label or a word for one, and those words."""
    values, codes = cells.distinct()
    if not 0 < len(values) <= _FAR_TOO_MANY_CLASSES:
        return cells.blanks(), []
    texts = [tidy(value_text(value)) for value in values]
    known = list(map(label_text, classes or ()))
    words = {text for text in texts if is_missing_word(text, [*texts, *known])}
    if reading.na_values:
        words |= {texts[code] for code in np.unique(codes[na_rows(cells, reading.na_values)])}
    if classes is not None:
        words -= {text for text in words if text.casefold() in map(str.casefold, known)}
    elif not is_whole or len({text.casefold() for text in texts if text and text not in words}) < 2:
        # A word that may be one of only two labels is a class, unless a program wrote it.
        nulls = _NULLS if reading.is_sheet else set()
        words = {text for text in texts if text in nulls or text.lower() in EXCEL_ERRORS}
    return np.array([not text or text in words for text in texts])[codes], sorted(words)


def _typed(values: list[Value]) -> list[Value]:
    """Booleans or numbers if every label is one, as JSON would have sent them; else all text."""
    raw = list(map(value_text, values))
    if len(raw) <= _MANY_INTEGER_CLASSES and any(text.rstrip().endswith(",000") for text in raw):
        return list(raw)  # 1,000 could be 1 or 1000, so as a label it stays as written.
    texts = [plain_level(tidy(text)) for text in raw]
    if set(texts) <= {"true", "false"}:
        return [text == "true" for text in texts]
    numerals = list(map(read_numeral, texts))
    if all(numeral.form == Form.NUMBER for numeral in numerals):
        if all(text.lstrip("+-").isdecimal() for text in texts):
            if max(map(len, texts)) <= _LONGEST_INTEGER:
                return [int(text) for text in texts]
        elif len(texts) > _MANY_INTEGER_CLASSES or not any(numeral.unit for numeral in numerals):
            return [float(np.fmin(n.with_point, n.with_comma)) for n in numerals]
    return list(raw)


def _check_one_type(labelled: Labelled, values: list[Value], codes: Indices) -> None:
    words = {str: "text", bool: "a boolean", int: "a number", float: "a number"}
    kinds = [words[type(value)] for value in values]
    first = kinds[codes[0]]
    if (differs := np.array([kind != first for kind in kinds])[codes]).any():
        row = int(np.argmax(differs))
        fault = f"is {kinds[codes[row]]}, but the first label is {first}. Use one type for all."
        labelled.table.refuse("mixed_labels", labelled.name, row, fault)


def stray_values(
    labelled: Labelled,
    counts: Indices,
    weights: Floats,
    wanted: list[Label] | None,
    *,
    verbatim: bool,
) -> Mask:
    """Which distinct labels are not `wanted`, or by their counts and weights look like slips.

    They are judged as text, since one stray word would make text of all the others.
    """
    if wanted is None:
        refuse_far_too_many(labelled)
    texts, _ = merged_texts(labelled.name, labelled.cells, verbatim=verbatim)
    labels, merged = factorize(map(plain_level, texts))
    totals = np.bincount(merged, counts).astype(np.intp), np.bincount(merged, weights).astype(float)
    return are_stray(labels, *totals, wanted)[merged]


def keep_classes(
    labelled: Labelled, weights: Floats | None, wanted: list[Label] | None, *, verbatim: bool
) -> tuple[Labelled, Floats | None]:
    """Leaves out the rows with stray labels, and their weights."""
    codes = labelled.cells.distinct()[1]
    totals = np.bincount(codes, weights).astype(np.float64)
    is_stray = stray_values(labelled, np.bincount(codes), totals, wanted, verbatim=verbatim)
    return without_labels(labelled, weights, is_stray[codes], is_wanted=wanted is not None)


def without_unknown_labels(
    labelled: Labelled, weights: Floats | None, classes: list[Label]
) -> tuple[Labelled, Floats | None]:
    """For a model trained with `classes`. If no row would be left, `match_labels` is to refuse."""
    is_unknown = label_indices(labelled, classes) < 0
    if is_unknown.all():
        return labelled, weights
    return without_labels(labelled, weights, is_unknown, is_wanted=True)


def without_labels(
    labelled: Labelled, weights: Floats | None, is_stray: Mask, *, is_wanted: bool
) -> tuple[Labelled, Floats | None]:
    """Leaves out these rows and their weights, with a warning that names their labels."""
    if not len(rows := np.flatnonzero(is_stray)):
        return labelled, weights
    labels = labelled.cells.take(rows).distinct()[0]
    locations = [labelled.table.locate(row) for row in rows[:MOST_LISTED].tolist()]
    notice = stray_notice(labels, len(rows), locations, labelled.target, is_wanted=is_wanted)
    return labelled.without(is_stray, notice), None if weights is None else weights[~is_stray]
