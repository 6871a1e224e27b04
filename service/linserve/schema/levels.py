"""Cells as the levels of a category."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from linserve.readers import spelling
from linserve.readers.cells import Cells, count_rows, factorize, recode, value_text
from linserve.readers.numerals import EXCEL_ERRORS
from linserve.readers.spelling import Vocabulary, grouped, plain_level, tidy
from linserve.readers.table import Table
from linserve_core.data.columns import BLANK_LEVEL, Category, level_name
from linserve_core.data.rare_levels import common_levels
from linserve_core.errors import MOST_LISTED, Notice, Remedy, counted, quote, quote_some
from linserve_core.features.categorical import CategoryEncoding


def merged_texts(name: str, cells: Cells, *, verbatim: bool) -> tuple[list[str], list[Notice]]:
    """What each of a column's texts is read as, once slips of spacing and case are merged."""
    texts, codes = cells.texts()
    if verbatim:
        return list(map(tidy, texts)), []
    counts = count_rows(texts, codes)
    merged = spelling.merge_spellings(counts)
    sizes: Counter[str] = Counter()
    for text, level in merged.items():
        sizes[level] += counts[text]
    # Warnings are stored, so they name no level that the model wouldn't.
    named = set(common_levels(sizes)) - {BLANK_LEVEL}
    spellings = grouped((level, text) for text, level in merged.items() if level in named)
    merges = {level: texts for level, texts in spellings.items() if len(texts) > 1}
    remedy = Remedy(goal="keep the column's spellings apart", option="verbatim", lists_column=True)
    notices = _merge_notice(name, merges, remedy)
    if alike := spelling.differing_only_in_case(spellings):
        message = (
            f"In {quote(name)}, {quote_some(alike)} were kept apart, as codes whose case has a "
            "meaning. If they are slips, correct them."
        )
        notices.append(Notice(code="similar_spellings", message=message, column=name))
    return [merged[text] for text in texts], notices


def spell_levels(name: str, cells: Cells, *, verbatim: bool) -> tuple[list[str], list[Notice]]:
    """The level of each distinct value, as a model stores it."""
    levels, notices = merged_texts(name, cells, verbatim=verbatim)
    if verbatim:
        return levels, notices
    return [
        BLANK_LEVEL if own.lower() in EXCEL_ERRORS else plain_level(own) for own in levels
    ], notices


def learn_category(name: str, cells: Cells, *, verbatim: bool) -> tuple[Category, list[Notice]]:
    """A training column as a category, with warnings of the spellings that were merged."""
    spelt, notices = spell_levels(name, cells, verbatim=verbatim)
    levels, indices = factorize(spelt)
    return Category(name, levels, recode(cells.distinct()[1], indices)), notices


def level_order(table: Table, name: str) -> list[str]:
    """The order that the file gives a column's levels, if any, spelt as a model stores them."""
    return [plain_level(tidy(level)) for level in table.categories.get(name, ())]


def match_category(
    encoding: CategoryEncoding, cells: Cells, known: Vocabulary, *, may_hide_zeros: bool
) -> tuple[Category, list[Notice], int]:
    """A column in a model's own levels, with warnings and the number of rows with unseen ones.

    `may_hide_zeros` is for Excel, which holds the 00123 that it shows as the number 123.
    """
    name, (values, codes) = encoding.name, cells.distinct()
    texts = list(map(value_text, values))
    found = list(map(known.find, texts))
    if may_hide_zeros:
        found = [
            known.find_padded(value) if level is None and type(value) is int else level
            for value, level in zip(values, found, strict=True)
        ]
    respelt = grouped(
        (level, text)
        for text, level in zip(texts, found, strict=True)
        if level is not None and plain_level(tidy(text)) != plain_level(level)
    )
    notices, n_rows = _merge_notice(name, respelt), 0
    if unseen := [tidy(text) for text, level in zip(texts, found, strict=True) if level is None]:
        n_rows = int(np.count_nonzero(np.array([level is None for level in found])[codes]))
        seen, score = "never saw", "the column's training average"
        if encoding.pools_the_rest:
            seen, score = "saw seldom or never", "'(other)'"
        message = (
            f"In {counted(n_rows, 'row')}, {quote(name)} has a level that training {seen} "
            f"({quote_some(list(map(level_name, unseen)))}), which scores as {score}."
        )
        notices.append(Notice(code="unseen_category", message=message, column=name))
    levels = [
        text.strip() if level is None else level for text, level in zip(texts, found, strict=True)
    ]
    return Category(name, levels, codes), notices, n_rows


def with_new_levels(
    matched: Category, cells: Cells, known: Collection[str], *, verbatim: bool
) -> tuple[Category, list[Notice]]:
    """What `match_category` gave, with its unseen levels spelt as training would, for an update."""
    if verbatim:
        return learn_category(matched.name, cells, verbatim=True)
    spelt, notices = spell_levels(matched.name, cells, verbatim=False)
    levels = [old if old in known else new for old, new in zip(matched.levels, spelt, strict=True)]
    respelt = Category(matched.name, levels, matched.codes)
    return respelt, notices if levels != matched.levels else []


def _merge_notice(name: str, merges: dict[str, list[str]], *remedies: Remedy) -> list[Notice]:
    if not merges:
        return []
    listed = [f"{quote_some(texts)} as {quote(level)}" for level, texts in merges.items()]
    more = f"; and {len(listed) - MOST_LISTED:,} more" if len(listed) > MOST_LISTED else ""
    message = f"In {quote(name)}, read {'; '.join(listed[:MOST_LISTED])}{more}."
    return [Notice(code="merged_spellings", message=message, column=name).offering(*remedies)]
