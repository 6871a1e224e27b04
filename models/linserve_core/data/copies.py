"""Telling copies of a row from rows that match by chance.

A fit that is judged on a copy of a row that it learnt looks better than it is. But in a table of a
few coarse columns, rows match without being copies. There, a row with one cell changed is about as
likely to be in the table as a real row is to be there twice, and among copies it is not.
"""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from linserve_core.data.columns import Features
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.records import Floats, Indices

Digests = NDArray[np.uint64]

_COLUMNS_GLANCED_AT = 4
_ROWS_TRIED, _CELLS_TRIED = 10_000, 1_000_000
_TIMES_CHANCE, _SPARE_MATCHES, _SPARE_ROWS = 3, 2, 3
_LONG_TEXT = 20


def find_copies(dataset: MemoryDataset) -> Indices | None:
    """A number for each row, which equal rows share; None unless more are equal than by chance."""
    features = dataset.features
    if _are_distinct(_hashed(features.numbers[:, :_COLUMNS_GLANCED_AT]).sum(axis=1)):
        return None
    hashes = fingerprints(features)
    if (of_texts := _copies_of_long_texts(features, hashes)) is not None:
        return of_texts
    # A copy has its original's label too.
    width = features.width
    labels = _hashed(dataset.labels.codes[:, None].astype(np.float64), width)
    known, firsts, counts = np.unique(hashes + labels[:, 0], return_index=True, return_counts=True)
    if not (n_repeated := np.count_nonzero(counts > 1)):
        return None

    random = np.random.RandomState(0)
    tried, typical = (_some(rows, width, random) for rows in (firsts, np.arange(len(dataset))))
    cells, others = (np.hstack([_cells(features.take(r)), labels[r]]) for r in (tried, typical))
    whole, n_found, log_chances = cells.sum(axis=1), 0, np.zeros(len(tried))
    for own, column in zip(cells.T, others.T, strict=True):
        changed, shares = _other_values(own, column, random)
        n_found = max(n_found, _count_among((whole - own + changed)[changed != own], known))
        log_chances += np.log(np.maximum(shares, 1 / len(dataset)))
    # Columns that depend on each other admit no change of one cell, but common values still recur.
    n_common = int((log_chances >= np.log(2 / len(dataset))).sum())
    # Where chance explains no match at all, a few may still be luck, but not a few many times over.
    spare = _SPARE_MATCHES * (len(dataset) - len(known) <= _SPARE_ROWS * n_repeated)
    by_chance = _TIMES_CHANCE * max(n_found, n_common) + spare
    if n_repeated / len(known) <= by_chance / len(tried):
        return None
    return np.unique(hashes, return_inverse=True)[1]


def fingerprints(features: Features) -> Digests:
    """The same for equal rows, in any process and any part of a table."""
    hashes: Digests = _of_levels(features).sum(axis=1)
    for rows in features.row_blocks():
        hashes[rows] += _hashed(features.numbers[rows]).sum(axis=1)
    return hashes


def text_hashes(texts: Iterable[str]) -> Digests:
    digests = (blake2b(text.encode(errors="surrogatepass"), digest_size=8) for text in texts)
    return np.frombuffer(b"".join(digest.digest() for digest in digests), "<u8")


def _copies_of_long_texts(features: Features, hashes: Digests) -> Indices | None:
    """No two people write the same sentence by chance, as they do "Thanks"."""
    is_long = np.zeros(len(features), bool)
    for column in features.texts:
        is_long |= np.array([len(text) >= _LONG_TEXT for text in column.levels])[column.codes]
    if _are_distinct(hashes[is_long]):
        return None
    return np.unique(
        np.where(is_long, hashes, np.arange(len(hashes), dtype=np.uint64)), return_inverse=True
    )[1]


def _cells(features: Features) -> Digests:
    return np.hstack([_hashed(features.numbers), _of_levels(features)])


def _of_levels(features: Features) -> Digests:
    columns = [*features.categories, *features.texts]
    hashes = np.empty((len(features), len(columns)), np.uint64)
    for index, column in enumerate(columns):
        hashes[:, index] = text_hashes(f"{index} {level}" for level in column.levels)[column.codes]
    return hashes


def _hashed(numbers: Floats, first_index: int = 0) -> Digests:
    """Each cell by its value and its column, so that a row's hash is the sum of its cells'."""
    cells = np.where(np.isnan(numbers), np.inf, numbers + 0.0).view(np.uint64)
    cells += mixed(np.arange(1, numbers.shape[1] + 1, dtype=np.uint64) + first_index)
    return mixed(cells)


def mixed(hashes: Digests) -> Digests:
    """In place, after MurmurHash3's finaliser. Stored hashes use it, so it must never change."""
    for _ in range(2):
        hashes ^= hashes >> 33
        hashes *= np.uint64(0xFF51AFD7ED558CCD)
    return hashes


def _are_distinct(hashes: Digests) -> bool:
    ordered = np.sort(hashes)
    return bool((ordered[1:] != ordered[:-1]).all())


def _some(rows: Indices, width: int, random: np.random.RandomState) -> Indices:
    most = min(_ROWS_TRIED, _CELLS_TRIED // width)
    return rows if len(rows) <= most else random.choice(rows, most, replace=False)


def _other_values(
    own: Digests, column: Digests, random: np.random.RandomState
) -> tuple[Digests, Floats]:
    """For each of `own`, another value drawn from the column, if it has one, and its own share."""
    ordered = np.sort(column)
    start = np.searchsorted(ordered, own)
    count = np.searchsorted(ordered, own, side="right") - start
    drawn = (random.random_sample(len(own)) * (len(ordered) - count)).astype(np.intp)
    return ordered[(start + count + drawn) % len(ordered)], count / len(ordered)


def _count_among(hashes: Digests, ordered: Digests) -> int:
    return int((ordered[np.searchsorted(ordered, hashes) % len(ordered)] == hashes).sum())
