"""Logged rows' inputs: as the version that answered read them, and again as a table of cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
import orjson

from linserve.readers.cells import Cells, ListCells, NumberCells, ValueCells, cells_from_values
from linserve.readers.table import Reading, Table, numbered_table
from linserve.schema.apply import InputRows
from linserve.schema.dates import SECONDS_IN_DAY
from linserve_core.data.columns import Category, Features
from linserve_core.features.base import Coded
from linserve_core.features.encoder import Encoder
from linserve_core.records import Floats, Indices

_LENGTH_BYTES = 8
_MILLISECONDS_IN_DAY = 1_000 * SECONDS_IN_DAY


@dataclass(frozen=True)
class Inputs:
    """Some rows' columns. Levels are kept by name, so that any version can read them."""

    features: Features
    """Without its texts."""
    cells: dict[str, list[Any]]
    """The texts, and the columns that the version didn't use, as they were sent."""

    @classmethod
    def of(cls, encoder: Encoder, requests: Sequence[InputRows]) -> Self:
        """Of requests that were all read alike: coded, or not."""
        parts: list[Any] = [rows.features for rows in requests]
        if isinstance(parts[0], Coded):
            coded = Coded.joined(parts)
            pairs = zip(encoder.categories, coded.levels.T, strict=True)
            coding = [Category(own.name, own.levels, codes) for own, codes in pairs]
            categories = _with_mended(coding, requests)
            numbers, texts = coded.numbers, list(map(list, coded.texts))
        else:
            whole = Features.joined(parts)
            numbers, categories = whole.numbers, list(whole.categories)
            texts = [[own.levels[code] for code in own.codes.tolist()] for own in whole.texts]
        names = [number.name for number in encoder.numbers]
        dates = [number.name for number in encoder.numbers if number.is_date]
        others = _joined([rows.logged or {} for rows in requests])
        return cls(
            Features(names, numbers, categories, list(encoder.vector_sizes), dates=dates),
            dict(zip(encoder.texts.columns, texts, strict=True)) | others,
        )

    @classmethod
    def joined(cls, parts: Sequence["Inputs"]) -> Self:
        features = Features.joined([part.features for part in parts])
        return cls(features, _joined([part.cells for part in parts]))

    @classmethod
    def from_bytes(cls, stored: bytes, n_rows: int) -> Self:
        end = _LENGTH_BYTES + int.from_bytes(stored[:_LENGTH_BYTES], "little")
        head = orjson.loads(stored[_LENGTH_BYTES:end])
        numbers = np.frombuffer(stored, "<f8", n_rows * len(head["numbers"]), end)
        codes = np.frombuffer(stored, "<u2", offset=end + numbers.nbytes).reshape(-1, n_rows)
        pairs = zip(head["levels"].items(), codes, strict=True)
        categories = [Category(name, levels, own) for (name, levels), own in pairs]
        matrix = numbers.reshape(n_rows, -1)
        features = Features(
            head["numbers"], matrix, categories, head["vectors"], dates=head["dates"]
        )
        return cls(features, head["cells"])

    def to_bytes(self) -> bytes:
        """The length of some JSON, that JSON, the numbers row by row, and each category's codes."""
        features = Features.joined([self.features])  # Drops the levels that no row has.
        head = orjson.dumps(
            {
                "numbers": features.number_names,
                "vectors": features.vectors,
                "dates": features.dates,
                "levels": {own.name: own.levels for own in features.categories},
                "cells": self.cells,
            }
        )
        arrays = [features.numbers.astype("<f8", copy=False)]
        arrays += [own.codes.astype("<u2") for own in features.categories]
        length = len(head).to_bytes(_LENGTH_BYTES, "little")
        return b"".join([length, head, *(array.tobytes() for array in arrays)])

    @property
    def names(self) -> list[str]:
        categories = [own.name for own in self.features.categories]
        return [*self.features.number_spans, *categories, *self.cells]

    def take(self, rows: Indices) -> Self:
        listed = rows.tolist()
        cells = {name: [own[row] for row in listed] for name, own in self.cells.items()}
        return type(self)(self.features.take(rows), cells)

    def listed(self) -> dict[str, list[Any]]:
        """Each column's values."""
        return {
            name: self.cells.get(name) or own.listed() for name, own in self.table().columns.items()
        }

    def table(self) -> Table:
        """As a workbook would give the rows: there too, a code may have lost its leading zeros."""
        features = Features.joined([self.features])  # Drops the levels that no row has.
        columns: list[Cells] = []
        for name, span in features.number_spans.items():
            numbers = features.numbers[:, span]
            if name in features.vectors:
                columns.append(_vectors(numbers))
            else:
                columns.append((_dates if name in features.dates else NumberCells)(numbers[:, 0]))
        for own in features.categories:
            columns.append(ValueCells([level or None for level in own.levels], own.codes))
        columns += map(cells_from_values, self.cells.values())
        return numbered_table(self.names, columns, len(features), Reading(format="xlsx"))


def _with_mended(categories: list[Category], requests: Sequence[InputRows]) -> list[Category]:
    """With the names of the levels for which no code stood."""
    levels = {own.name: list(own.levels) for own in categories}
    codes, end = {own.name: own.codes for own in categories}, 0
    for rows in requests:
        start, end = end, end + len(rows.features.numbers)
        for own in rows.mended:
            codes[own.name][start:end] = own.codes + len(levels[own.name])
            levels[own.name] += own.levels
    return [Category(name, levels[name], codes[name]) for name in levels]


def _joined(parts: Sequence[dict[str, list[Any]]]) -> dict[str, list[Any]]:
    return {name: list(chain.from_iterable(part[name] for part in parts)) for name in parts[0]}


def _vectors(numbers: Floats) -> Cells:
    is_blank = np.isnan(numbers[:, 0])
    lengths = np.where(is_blank, ListCells.BLANK, numbers.shape[1])
    return ListCells(lengths, numbers[~is_blank].ravel(), is_throughout=True)


def _dates(days: Floats) -> Cells:
    """In ISO 8601, which every version reads, to the millisecond."""
    distinct, codes = np.unique(days, return_inverse=True)
    moments = np.rint(distinct * _MILLISECONDS_IN_DAY).astype("datetime64[ms]")
    texts = (own.removesuffix(".000").removesuffix("T00:00:00") for own in map(str, moments))
    return ValueCells([None if text == "NaT" else text for text in texts], codes)
