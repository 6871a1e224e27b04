"""A site's limits on how few rows a sum may rest on, for all its rows and for each fold.

A level has a term of its own, whose sums are over that level's rows alone. So have a class and a
blank. Of one or two rows, such sums are the rows.
"""

from collections.abc import Iterator

import numpy as np

from linserve.federation.members import Share
from linserve.federation.messages import Schema, decline
from linserve.federation.shared_rows import SharedRows
from linserve_core.errors import quote
from linserve_core.records import Indices

# Beyond these, sums of squares would not fit fixed point, or would lose their digits in it.
_SMALLEST, _LARGEST = 1e-10, 1e16


def check_rows(rows: SharedRows, share: Share, schema: Schema) -> None:
    """Declines rows that are too few, or that the schema doesn't describe."""
    if len(rows.codes) < share.min_rows:
        decline(f"It has fewer labelled rows than its min_rows, {share.min_rows:,}.")
    if schema.n_terms > share.max_terms_per_row * len(rows.codes):
        decline(
            f"The schema has {schema.n_terms:,} terms, too many for its rows: its "
            f"max_terms_per_row is {share.max_terms_per_row:g}."
        )
    # Before the schema's say, or trying one list of levels after another would find a rare value.
    for name, what, codes in _groupings(rows, schema):
        if ((counts := np.bincount(codes)) < share.min_count)[counts > 0].any():
            decline(
                f"In {quote(name)}, {what} is in fewer rows than its min_count, {share.min_count}."
            )
    for name, codes in zip([*schema.levels, schema.target], rows.codes.T, strict=True):
        if codes.min() < 0:
            decline(f"The column {quote(name)} has a value that the schema doesn't list.")
    sizes = np.fmax.reduce(np.abs(rows.numbers), axis=0).tolist()
    for name, size in zip(schema.numbers, sizes, strict=True):
        if 0 < size < _SMALLEST or size > _LARGEST:
            decline(f"The numbers of {quote(name)} are too large or too small for the sums' range.")


def without_small_groups(
    folds: Indices, spare: int, rows: SharedRows, share: Share, schema: Schema
) -> Indices:
    """Moves rows to the `spare` fold, until each fold has none of a level or `min_count` rows.

    A fold's own sums are the difference between those of the fits with and without it.
    """
    folds, n_folds, is_settled = folds.copy(), max(folds.max(), spare) + 1, False
    groupings = [codes for _, _, codes in _groupings(rows, schema)]
    while not is_settled:
        is_settled = True
        for codes in groupings:
            cells = np.bincount(codes * n_folds + folds, None, (codes.max() + 1) * n_folds)
            counts = cells.reshape(-1, n_folds)
            is_moved = (counts > 0) & (counts < share.min_count)
            # If the spare fold is the only one that is short, it takes the next smallest's rows.
            is_short, is_moved[:, spare] = is_moved[:, spare].copy(), False
            others = np.where((counts > 0) & (np.arange(n_folds) != spare), counts, np.inf)
            lacking = np.flatnonzero(is_short & ~is_moved.any(axis=1))
            is_moved[lacking, others[lacking].argmin(axis=1)] = True
            if is_moved.any():
                folds[is_moved[codes, folds]], is_settled = spare, False
    return folds


def _groupings(rows: SharedRows, schema: Schema) -> Iterator[tuple[str, str, Indices]]:
    """Each way in which a column's terms part the rows, with a code for each row's part."""
    for name, codes in zip([*schema.levels, schema.target], rows.codes.T, strict=True):
        what = "a class" if name == schema.target else "a level or the blank"
        yield name, what, (codes - codes.min()).astype(np.intp)
    for name, values in zip(schema.numbers, rows.numbers.T, strict=True):
        if (is_blank := np.isnan(values)).any():
            yield name, "the blank or the filled part", is_blank.astype(np.intp)
        # A flag, or a column that is nearly always 0, parts them as a level does.
        filled = values[~is_blank]
        if len(filled) and 2 * np.sum(filled == (usual := np.median(filled))) > len(filled):
            yield name, "any but the usual value", (~is_blank & (values != usual)).astype(np.intp)
