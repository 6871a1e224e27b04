"""A site's limits on how few rows a sum may rest on.

A level has a term of its own, whose sums are over that level's rows alone, and so has a class. Of
one or two rows, such sums are the rows.
"""

from collections.abc import Iterator

import numpy as np

from linserve.federation.members import Share
from linserve.federation.messages import Schema, decline
from linserve.federation.shared_table import SharedTable
from linserve_core.errors import quote
from linserve_core.records import Indices

# Beyond these, sums of squares would not fit fixed point, or would lose their digits in it.
_SMALLEST, _LARGEST = 1e-10, 1e16


def check_rows(rows: SharedTable, share: Share, schema: Schema) -> None:
    """Declines rows that are too few, or that the schema doesn't describe."""
    if len(rows.codes) < share.min_rows:
        decline(f"It has fewer labelled rows than its min_rows, {share.min_rows:,}.")
    if schema.n_terms > share.max_terms_per_row * len(rows.codes):
        decline(
            f"The schema has {schema.n_terms:,} terms, too many for its rows: its "
            f"max_terms_per_row is {share.max_terms_per_row:g}."
        )
    # Before the schema's say, or trying one list of levels after another would find a rare value.
    for name, what, counts in _group_sizes(rows, schema):
        if (counts[counts > 0] < share.min_count).any():
            decline(
                f"In {quote(name)}, fewer rows than its min_count, {share.min_count}, {what}. "
                "Leave the column out, or ask the site to merge or drop those rows."
            )
    for name, codes in zip([*schema.levels, schema.target], rows.codes.T, strict=True):
        if codes.min() < 0:
            decline(f"The column {quote(name)} has a value that the schema doesn't list.")
    sizes = np.fmax.reduce(np.abs(rows.numbers), axis=0).tolist()
    for name, size in zip(schema.numbers, sizes, strict=True):
        if 0 < size < _SMALLEST or size > _LARGEST:
            decline(f"The numbers of {quote(name)} are too large or too small for the sums' range.")


def check_folds(sizes: Indices, share: Share) -> None:
    """A fold's own sums are the difference between those of the fits with and without it."""
    if sizes.min() < share.min_count:
        decline(
            f"A fold would have fewer of its rows than its min_count, {share.min_count}. Ask for "
            "fewer `folds`, or a `holdout` nearer to a half."
        )


def _group_sizes(rows: SharedTable, schema: Schema) -> Iterator[tuple[str, str, Indices]]:
    """How many rows each of a column's terms has. The coordinator judges blanks, by their total."""
    for name, codes in zip(schema.levels, rows.codes.T, strict=False):
        counts = np.unique(codes[codes != 0], return_counts=True)[1]
        yield name, "have one of its values, which the schema takes for levels", counts
    yield (
        schema.target,
        "have one of the classes",
        np.unique(rows.codes[:, -1], return_counts=True)[1],
    )
    for name, values in zip(schema.numbers, rows.numbers.T, strict=True):
        # A flag, or a column that is nearly always 0, parts the rows as a level does.
        if len(filled := values[~np.isnan(values)]):
            n_usual = np.count_nonzero(filled == np.median(filled))
            sizes = [len(filled), (len(filled) - n_usual) * (2 * n_usual > len(filled))]
            yield name, "are filled in, or differ from the usual number", np.array(sizes)
