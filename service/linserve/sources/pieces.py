"""Typing a partition's rows as the source's first rows were typed, and dealing them into folds."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linserve.requests import TrainOptions
from linserve.sources.census import Census
from linserve.sources.partitions import Partition, about, blaming
from linserve.tables.cells import compact, value_text
from linserve.tables.columns import roles
from linserve.tables.columns.groups import group_keys
from linserve.tables.columns.layout import Layout
from linserve.tables.columns.learning import read_features
from linserve.tables.columns.lookup import find_columns
from linserve.tables.columns.target import Labelled, refuse_far_too_many, split_labels
from linserve.tables.columns.weights import weigh
from linserve.tables.spelling import header_key, match_headers
from linserve.tables.table import Table
from linserve_core.errors import LinserveError, Notice, quote_some
from linserve_core.evaluation.partitioned_validation import HELD_OUT
from linserve_core.features.columns import Category
from linserve_core.labels import Labels
from linserve_core.records import Floats, Indices
from linserve_core.sample import Sample

_TABLES_PER_PARTITION = 2**20


@dataclass(frozen=True)
class Typed:
    """One table's rows."""

    census: Census
    pieces: dict[int, Sample]
    """By fold. Their labels and levels are still as this table spelt them."""

    def __sizeof__(self) -> int:
        """Dask goes by this in deciding what to move to disk."""
        return sum(
            p.features.numbers.nbytes + len(p) * (8 + len(p.features.categories))
            for p in self.pieces.values()
        )


@dataclass(frozen=True)
class Recipe:
    options: TrainOptions
    layout: Layout
    vector_sizes: dict[str, int]
    empty: list[str]
    """The columns that the first rows left empty, which later ones may fill."""

    @property
    def n_folds(self) -> int:
        return 2 if self.options.holdout else self.options.folds or 1

    def read(self, number: int, partition: Partition) -> Iterator[Typed]:
        options = self.options
        named = [
            options.target,
            options.weights,
            options.group_by,
            *self.layout.features,
            *self.empty,
        ]
        wanted = {header_key(name) for name in named if isinstance(name, str)}
        with blaming(partition.file):
            for place, table in enumerate(partition.tables(wanted)):
                typed = self._typed(
                    partition.file.name, table, number * _TABLES_PER_PARTITION + place
                )
                typed.census.notices = {
                    key: notice.model_copy(
                        update={"message": about(partition.file, notice.message)}
                    )
                    for key, notice in typed.census.notices.items()
                }
                del table
                yield typed

    def _typed(self, file: str, sent: Table, part: int) -> Typed:
        census = Census(left_out_rows=len(sent), empty_rows=sent.reading.empty_rows)
        if not (found := with_labels(sent, self.options)):
            return Typed(census, {})
        labelled, weights = found
        table, layout = labelled.table, self.layout
        headers = find_columns(table, layout.features, "the source's first rows have")
        own = replace(
            table, columns={name: table.needed(headers[name]) for name in layout.features}
        )
        is_alike = (table.reading.format, table.reading.delimiter) == (
            layout.reading.format,
            layout.reading.delimiter,
        )
        decimal = self.options.decimal or (layout.reading.decimal if is_alike else None)
        types = {column.name: column.type for column in layout.columns}
        features, numbers = read_features(own, types, decimal, self.vector_sizes)
        categories = [_as_spelt(own, name) for name in layout.features if types[name] == "category"]

        refuse_far_too_many(labelled)
        values, codes = labelled.cells.distinct()
        raw: list[Any] = values
        groups = self._groups(table)
        sample = Sample(
            replace(features, categories=categories), Labels(raw, codes), weights, groups
        )
        census = replace(
            census,
            n_rows=len(table),
            left_out_rows=len(sent) - len(table),
            labels=Counter(
                dict(
                    zip(((type(v), v) for v in values), sample.labels.counts.tolist(), strict=True)
                )
            ),
            is_sheet=table.reading.is_sheet,
            levels={column.name: _counts(column) for column in categories},
            blanks=Counter(features.blank_counts()),
            units={name: unit for name, unit in numbers.units.items() if unit},
            decimals={file: numbers.decimal} if numbers.decimal else {},
            late_roles=self._late_roles(table),
            notices={(n.code, n.column): n for n in [*table.notices, *self._extra_columns(table)]},
        )
        folds = self._folds(sample, part)
        rows = {fold: np.flatnonzero(folds == fold) for fold in np.unique(folds).tolist()}
        return Typed(
            census,
            {fold: _piece(sample, own, part * self.n_folds + fold) for fold, own in rows.items()},
        )

    def _groups(self, table: Table) -> Indices | None:
        """A hash is the one name for a group that every partition agrees on."""
        if (name := self.options.group_by) is None:
            return None
        keys, codes = group_keys(table, find_columns(table, [name], "`group_by` names")[name])
        salted = (f"{self.options.seed or 0} {key}".encode() for key in keys)
        digests = b"".join(hashlib.blake2b(key, digest_size=8).digest() for key in salted)
        return np.frombuffer(digests, "<u8")[codes]

    def _folds(self, sample: Sample, part: int) -> Indices:
        """Within each class the rows are spread evenly from 0 to 1, in random order."""
        if self.n_folds == 1:
            return np.zeros(len(sample), np.intp)
        if sample.groups is not None:
            places = (sample.groups >> 11) / 2**53
        else:
            random, codes = (
                np.random.default_rng([self.options.seed or 0, part]),
                sample.labels.codes,
            )
            order = random.permutation(len(sample))
            order = order[np.argsort(codes[order], kind="stable")]
            counts, ranks = sample.labels.counts, np.empty(len(sample))
            ranks[order] = np.arange(len(sample))
            places = (ranks / counts[codes] + random.random(len(counts))[codes]) % 1
        if self.options.holdout:
            return np.where(places < self.options.holdout, HELD_OUT, HELD_OUT + 1)
        return (places * self.n_folds).astype(np.intp)

    def _late_roles(self, table: Table) -> dict[str, roles.Role]:
        found = {
            name: roles.infer_role(table, header)
            for name, header in match_headers(self.empty, table.columns).items()
        }
        return {name: role for name, role in found.items() if role != roles.EMPTY}

    def _extra_columns(self, table: Table) -> list[Notice]:
        known = match_headers(self.layout.sent_order, table.columns).values()
        extra = [name for name in table.columns if name not in set(known)]
        message = f"Left out {quote_some(extra)}, which the source's first rows don't have."
        return [Notice(code="ignored_column", message=message)] if extra else []


def with_labels(sent: Table, options: TrainOptions) -> tuple[Labelled, Floats | None] | None:
    """None if no row has both a label and a weight, which in one partition is no fault."""
    try:
        return weigh(
            split_labels(sent, options.target), options.weights, len(sent), options.decimal
        )
    except LinserveError as error:
        if error.code == "no_rows" or (error.code == "invalid_weights" and error.row is None):
            return None
        raise


def _as_spelt(table: Table, name: str) -> Category:
    values, codes = table.column(name).distinct()
    return Category(name, list(map(value_text, values)), codes)


def _counts(column: Category) -> Counter[str]:
    counts: Counter[str] = Counter()
    for text, count in zip(
        column.levels, np.bincount(column.codes, minlength=len(column.levels)).tolist(), strict=True
    ):
        counts[text] += count
    return counts


def _piece(sample: Sample, rows: Indices, part: int) -> Sample:
    """With only the levels that it has, since every pass looks them up."""
    piece = sample if len(rows) == len(sample) else sample.subset(rows)
    categories = []
    for column in piece.features.categories:
        used, codes = compact(column.codes, len(column.levels))
        categories.append(
            Category(column.name, [column.levels[code] for code in used.tolist()], codes)
        )
    return replace(piece, features=replace(piece.features, categories=categories), part=part)
