"""Telling which rows a model was trained on, without keeping them.

A row is hashed as the model's encoder sees it, so its format, its label and its other columns don't
matter. A false match, which four bytes make rare, only keeps one more row out of a comparison.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from linserve_core.data.columns import Features
from linserve_core.data.copies import find_copies, mixed, text_hashes
from linserve_core.data.dataset import Dataset
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.statistic import Statistic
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
_MOST_CHANCE, _DEVIATIONS = 0.5, 3


class _RowHashes(Statistic[MemoryDataset, list[Hashes]]):
    encoder: Encoder

    def of(self, part: MemoryDataset) -> list[Hashes]:
        return [row_hashes(self.encoder, part.features)]


@dataclass(frozen=True)
class LearntRows:
    """The rows that a version has learnt, known only by their hashes."""

    encoder: Encoder
    """The first training's. Updates hash by it too, so that the earlier rows' hashes still hold."""
    hashes: Hashes
    """Sorted, so that nothing is kept of the rows' order."""

    @classmethod
    def of(cls, encoder: Encoder, rows: Dataset) -> Self:
        """Copies count once, so that the hashes which repeat are those that match by chance."""
        hashes = np.sort(np.concatenate(rows.aggregate(_RowHashes(encoder))))
        is_repeat = np.append(False, hashes[1:] == hashes[:-1])
        has_copies = is_repeat.any() and find_copies(rows.sample) is not None
        return cls(encoder, hashes[~is_repeat] if has_copies else hashes)

    @classmethod
    def from_bytes(cls, encoder: Encoder, stored: bytes) -> Self:
        return cls(encoder, np.frombuffer(stored, _STORED))

    def including(self, new: Dataset) -> Self:
        hashes = np.append(self.hashes, self.of(self.encoder, new).hashes)
        return type(self)(self.encoder, np.sort(hashes))

    def matches(self, hashes: Hashes) -> Mask:
        nearest = np.searchsorted(self.hashes, hashes) % len(self.hashes)
        return self.hashes[nearest] == hashes

    def recognise(self, features: Features) -> Mask | None:
        """Which rows were learnt, as far as `beyond_chance` can tell."""
        return self.beyond_chance(self.matches(row_hashes(self.encoder, features)))

    def beyond_chance(self, is_match: Mask) -> Mask | None:
        """These rows, but none if no more match than by chance, and None if most would.

        New rows match the training rows about as often as those match each other.
        """
        is_twin = self.hashes[1:] == self.hashes[:-1]
        chance = np.mean(np.append(is_twin, False) | np.append(False, is_twin))
        if chance > _MOST_CHANCE:
            return None
        expected = chance * len(is_match)
        spread = math.sqrt(expected * (1 - chance) * (1 + 2 * len(is_match) / len(self.hashes)))
        return is_match & bool(is_match.sum() > expected + _DEVIATIONS * spread or is_match.all())


def are_repeated(first: Hashes, second: Hashes, groups: Indices | None) -> Mask:
    """The rows that two models both see as the copy of another, in another group."""
    _, kinds = np.unique(first.astype(np.uint64) << 32 | second, return_inverse=True)
    counted = kinds if groups is None else np.unique(np.column_stack([kinds, groups]), axis=0)[:, 0]
    return np.bincount(counted)[kinds] > 1


def row_hashes(encoder: Encoder, features: Features) -> Hashes:
    """A hash of each row. They are stored, so what this gives for a row must never change."""
    hashes = np.empty(len(features), _STORED)
    bits = np.clip(_BITS_PER_ROW // (len(encoder.numbers) or 1), _FEWEST_BITS, _MOST_BITS)
    levels = encoder.coded(features).levels
    # As floats, 52 of a text's 64 bits are kept.
    texts = [(text_hashes(own.levels) >> 12)[own.codes] for own in features.texts]
    levels = np.column_stack([levels, *texts]) if texts else levels
    for rows in features.row_blocks():
        numbers = np.rint(encoder.numbers.encoded(features.numbers[rows]) * 2.0**bits) + 0.0
        cells = np.hstack([numbers, levels[rows]]).view(np.uint64)
        cells += _STEP * np.arange(1, cells.shape[1] + 1, dtype=np.uint64)
        hashes[rows] = mixed(cells).sum(axis=1) >> 32
    return hashes
