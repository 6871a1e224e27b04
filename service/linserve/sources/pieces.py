"""Typing a partition's rows as the source's first rows were typed, and dealing them into folds."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linserve.readers.cells import Value, compact, count_rows, value_text
from linserve.readers.spelling import header_key, match_headers
from linserve.readers.table import Reading, Table
from linserve.requests import TrainOptions
from linserve.schema.choosing import Chosen
from linserve.schema.infer import read_features
from linserve.schema.layout import Layout
from linserve.schema.lookup import find_columns
from linserve.schema.roles import Role
from linserve.schema.target import Labelled, refuse_far_too_many, split_labels
from linserve.schema.weights import weigh
from linserve.sources.doubts import Doubts
from linserve.sources.folds import FoldAssigner
from linserve.sources.partitions import Partition, about, blaming
from linserve.sources.summary import FEW_GROUPS, SourceSummary
from linserve_core.data.columns import Category
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels
from linserve_core.data.splits import first_of_each_class_in_group
from linserve_core.data.stray_labels import MOST_STRAY_ROWS
from linserve_core.errors import LinserveError, Notice, quote, quote_some
from linserve_core.records import Floats, Indices

_TABLES_PER_PARTITION = 2**20


@dataclass(frozen=True)
class Typed:
    """One table's rows."""

    summary: SourceSummary
    pieces: dict[int, MemoryDataset]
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
    chosen: Chosen
    layout: Layout
    doubts: Doubts
    assigner: FoldAssigner

    def with_roles(self, changes: dict[str, Role]) -> "Recipe":
        chosen = self.chosen.with_inferred(changes)
        layout = self.layout.revised(columns=chosen.columns({}), id_column=chosen.id_column)
        return replace(self, chosen=chosen, layout=layout, doubts=self.doubts.without(set(changes)))

    def read(self, number: int, partition: Partition) -> Iterator[Typed]:
        options = self.options
        named = [
            options.target,
            options.weights,
            options.group_by,
            self.assigner.repeating_id,
            *self.layout.features,
            *self.doubts.sparse,
        ]
        wanted = {header_key(name) for name in named if isinstance(name, str)}
        with blaming(partition.file):
            for index, table in enumerate(partition.tables(wanted)):
                typed = self._typed(
                    partition.file.name, table, number * _TABLES_PER_PARTITION + index
                )
                typed.summary.notices = {
                    key: notice.prefixed(about(partition.file, ""))
                    for key, notice in typed.summary.notices.items()
                }
                del table
                yield typed

    def _typed(self, file: str, sent: Table, part: int) -> Typed:
        summary = SourceSummary(left_out_rows=len(sent), empty_rows=sent.reading.empty_rows)
        if not (found := with_labels(sent, self.options)):
            return Typed(summary, {})
        labelled, weights = found
        table, layout = labelled.table, self.layout
        headers = find_columns(table, layout.features, "the source's first rows have")
        own = replace(
            table, columns={name: table.needed(headers[name]) for name in layout.features}
        )
        is_alike = table.reading.has_dialect_of(layout.reading)
        decimal = self.options.decimal or (layout.reading.decimal if is_alike else None)
        types = {column.name: column.type for column in layout.columns}
        features, numbers = read_features(own, types, decimal, self.chosen.vector_sizes)
        categories = [_as_spelt(own, name) for name in layout.features if types[name] == "category"]

        refuse_far_too_many(labelled)
        values, codes = labelled.cells.distinct()
        raw: list[Any] = values
        keys: list[tuple[type, Value]] = [(type(value), value) for value in values]
        dataset = MemoryDataset(
            replace(features, categories=categories), Labels(raw, codes), weights
        )
        dataset = self.assigner.grouped(dataset, table, part)
        summary = replace(
            summary,
            n_rows=len(table),
            left_out_rows=len(sent) - len(table),
            labels=count_rows(keys, codes),
            label_weights=dict(zip(keys, dataset.class_totals.tolist(), strict=True)),
            label_locations=_locations_of_rare(file, table, keys, codes),
            is_sheet=table.reading.is_sheet,
            levels={column.name: count_rows(column.levels, column.codes) for column in categories},
            blanks=Counter(features.blank_counts()),
            units={name: unit for name, unit in numbers.units.items() if unit},
            dialects=_dialect(file, table.reading, numbers.decimal),
            groups=_group_labels(dataset),
            evidence=self.doubts.evidence(table),
            notices={(n.code, n.column): n for n in [*table.notices, *self._extra_columns(table)]},
        )
        folds = self.assigner.folds(dataset, part)
        pieces = {
            fold: _piece(
                dataset, np.flatnonzero(folds == fold), part * self.assigner.n_folds + fold
            )
            for fold in np.unique(folds).tolist()
        }
        return Typed(summary, pieces)

    def _extra_columns(self, table: Table) -> list[Notice]:
        known = set(match_headers(self.layout.sent_order, table.columns).values())
        extra = [name for name in table.columns if name not in known]
        message = f"Left out {quote_some(extra)}, which the source's first rows don't have."
        return [Notice(code="ignored_column", message=message)] if extra else []


def with_labels(sent: Table, options: TrainOptions) -> tuple[Labelled, Floats | None] | None:
    """None if no row has both a label and a weight, which in one partition is no fault."""
    try:
        return weigh(
            split_labels(sent, options.target, is_whole=False),
            options.weights,
            len(sent),
            options.decimal,
        )
    except LinserveError as error:
        if error.code == "no_rows" or (error.code == "invalid_weights" and error.row is None):
            return None
        raise


def _dialect(
    file: str, reading: Reading, decimal: str | None
) -> dict[tuple[str, str | None], tuple[str, str]]:
    """What was detected, and could have come out otherwise from the whole source."""
    # A byte-order mark leaves no doubt.
    encoding = None if reading.encoding in ("ascii", "utf-8-sig", "utf-16") else reading.encoding
    found = {("decimal", reading.delimiter): decimal, ("encoding", None): encoding}
    return {key: (value, file) for key, value in found.items() if value}


def _locations_of_rare(
    file: str, table: Table, labels: list[tuple[type, Value]], codes: Indices
) -> dict[tuple[type, Value], list[str]]:
    indices: dict[tuple[type, Value], list[str]] = {}
    for row in np.flatnonzero(np.bincount(codes)[codes] <= MOST_STRAY_ROWS).tolist():
        indices.setdefault(labels[codes[row]], []).append(
            f"{table.locate(row)} in {quote(file[-60:])}"
        )
    return indices


def _group_labels(dataset: MemoryDataset) -> set[tuple[int, type, Value]] | None:
    if dataset.groups is None:
        return None
    rows = first_of_each_class_in_group(dataset.groups, dataset.labels.codes)
    if len(rows) > FEW_GROUPS:
        return None
    labels = (dataset.classes[code] for code in dataset.labels.codes[rows].tolist())
    return {
        (group, type(label), label)
        for group, label in zip(dataset.groups[rows].tolist(), labels, strict=True)
    }


def _as_spelt(table: Table, name: str) -> Category:
    values, codes = table.column(name).distinct()
    return Category(name, list(map(value_text, values)), codes)


def _piece(dataset: MemoryDataset, rows: Indices, part: int) -> MemoryDataset:
    """With only the levels that it has, since every pass looks them up."""
    piece = dataset if len(rows) == len(dataset) else dataset.subset(rows)
    categories = []
    for column in piece.features.categories:
        used, codes = compact(column.codes, len(column.levels))
        categories.append(
            Category(column.name, [column.levels[code] for code in used.tolist()], codes)
        )
    return replace(piece, features=replace(piece.features, categories=categories), part=part)
