"""Telling which rows a model was trained on, without keeping them.

A row is hashed as the model's encoder sees it, so its format, its label and its other columns don't
matter. A false match, which four bytes make rare, only keeps one more row out of a comparison.
"""

import numpy as np
from numpy.typing import NDArray

from linserve_core.copies import mixed
from linserve_core.features.columns import Features
from linserve_core.features.encoder import Encoder
from linserve_core.records import Indices, Mask

Hashes = NDArray[np.uint32]

BYTES_PER_ROW = 4

_STORED = np.dtype(f"<u{BYTES_PER_ROW}")
# 2⁶⁴ over the golden ratio.
_STEP = np.uint64(0x9E3779B97F4A7C15)
# Numbers are rounded, so that one written twice with other digits is the same. Each is a chance to
# round apart, so the more columns there are to tell rows by, the coarser it is.
_BITS_PER_ROW, _FEWEST_BITS, _MOST_BITS = 32, 8, 18


def as_stored(hashes: Hashes) -> bytes:
    """Sorted, so that nothing is kept of the rows' order."""
    return np.sort(hashes).tobytes()


def are_among(hashes: Hashes, stored: bytes) -> Mask:
    return np.isin(hashes, np.frombuffer(stored, _STORED))


def are_repeated(first: Hashes, second: Hashes, groups: Indices | None) -> Mask:
    """The rows that two models both see as the copy of another, in another group."""
    _, kinds = np.unique(first.astype(np.uint64) << 32 | second, return_inverse=True)
    counted = kinds if groups is None else np.unique(np.column_stack([kinds, groups]), axis=0)[:, 0]
    repeated: Mask = np.bincount(counted)[kinds] > 1
    return repeated


def row_hashes(encoder: Encoder, features: Features) -> Hashes:
    """Part of the stored format: what this gives for a row must never change."""
    hashes = np.empty(len(features), _STORED)
    bits = np.clip(_BITS_PER_ROW // (len(encoder.numbers) or 1), _FEWEST_BITS, _MOST_BITS)
    levels = encoder.coded(features).levels
    for rows in features.row_blocks():
        numbers = np.rint(encoder.bounded_terms(features.numbers[rows]) * 2.0**bits) + 0.0
        cells = np.hstack([numbers, levels[rows]]).view(np.uint64)
        cells += _STEP * np.arange(1, cells.shape[1] + 1, dtype=np.uint64)
        hashes[rows] = mixed(cells).sum(axis=1) >> 32
    return hashes
