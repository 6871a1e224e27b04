"""Cells as the levels of a category."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from linserve.readers.cells import Cells, count_rows, recode, value_text
from linserve.readers.spelling import (
    Vocabulary,
    doubtful_cases,
    grouped,
    merge_spellings,
    plain_level,
    tidy,
)
from linserve_core.data.columns import BLANK_LEVEL, Category, level_name
from linserve_core.data.rare_levels import common_levels
from linserve_core.errors import MOST_LISTED, Notice, Remedy, counted, quote, quote_some
from linserve_core.features.categorical import CategoryEncoding
from linserve_core.records import Indices


def merged_texts(
    name: str, texts: list[str], codes: Indices, *, verbatim: bool
) -> tuple[list[str], list[Notice]]:
    """What each of a column's texts is read as, once slips of spacing and case are merged."""
    if verbatim:
        return list(map(tidy, texts)), []
    counts = count_rows(texts, codes)
    merged = merge_spellings(counts)
    sizes: Counter[str] = Counter()
    for text, level in merged.items():
        sizes[level] += counts[text]
    # Warnings are stored, so they name no level that the model wouldn't.
    named = set(common_levels(sizes)) - {BLANK_LEVEL}
    spellings = grouped((level, text) for text, level in merged.items() if level in named)
    merges = {level: texts for level, texts in spellings.items() if len(texts) > 1}
    remedy = Remedy(goal="keep the column's spellings apart", option="verbatim", lists_column=True)
    notices = _merge_notice(name, merges, remedy)
    if alike := doubtful_cases(spellings):
        message = (
            f"In {quote(name)}, {quote_some(alike)} were kept apart, as codes whose case has a "
            "meaning. If they are slips, correct them."
        )
        notices.append(Notice(code="similar_spellings", message=message, column=name))
    return [merged[text] for text in texts], notices


def learn_category(name: str, cells: Cells, *, verbatim: bool) -> tuple[Category, list[Notice]]:
    values, codes = cells.distinct()
    levels, notices = merged_texts(name, list(map(value_text, values)), codes, verbatim=verbatim)
    indices: dict[str, int] = {}
    renumbered = [
        indices.setdefault(level if verbatim else plain_level(level), len(indices))
        for level in levels
    ]
    return Category(name, list(indices), recode(codes, np.array(renumbered))), notices


def match_category(
    encoding: CategoryEncoding, cells: Cells, known: Vocabulary, *, may_hide_zeros: bool
) -> tuple[Category, list[Notice], int]:
    """With the number of rows whose level is unseen.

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
    """`matched` is from `match_category`. Its unseen levels are spelt as training would."""
    learnt, notices = learn_category(matched.name, cells, verbatim=verbatim)
    if verbatim:
        return learnt, notices
    spelt = np.empty(len(matched.levels), dtype=np.intp)
    spelt[matched.codes] = learnt.codes
    used = np.unique(matched.codes).tolist()
    levels = list(matched.levels)
    for code in used:
        if levels[code] not in known:
            levels[code] = learnt.levels[spelt[code]]
    respelt = Category(matched.name, levels, matched.codes)
    return respelt, (notices if levels != matched.levels else [])


def _merge_notice(name: str, merges: dict[str, list[str]], *remedies: Remedy) -> list[Notice]:
    if not merges:
        return []
    listed = [f"{quote_some(texts)} as {quote(level)}" for level, texts in merges.items()]
    more = f"; and {len(listed) - MOST_LISTED:,} more" if len(listed) > MOST_LISTED else ""
    message = f"In {quote(name)}, read {'; '.join(listed[:MOST_LISTED])}{more}."
    return [Notice(code="merged_spellings", message=message, column=name).offering(*remedies)]
