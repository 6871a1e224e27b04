"""Typing a partition's rows as the source's first rows were, and splitting them by fold."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linserve.readers.cells import Value, compact, count_rows
from linserve.readers.formats import finish_table
from linserve.readers.spelling import grouped, header_key, match_headers
from linserve.readers.table import Reading, Table, find_columns
from linserve.requests import TrainOptions
from linserve.schema.infer import read_features
from linserve.schema.layout import Layout
from linserve.schema.levels import level_order
from linserve.schema.roles import ColumnRoles, Role
from linserve.schema.segments import segment_cells
from linserve.schema.target import Labelled, refuse_far_too_many, split_labels
from linserve.schema.weights import weigh
from linserve.sources.folds import FoldAssigner
from linserve.sources.partitions import Partition, about, blaming
from linserve.sources.recheck import ProvisionalRole, final_roles, gather_evidence
from linserve.sources.summary import FEW_GROUPS, Dialects, LabelKey, SourceSummary
from linserve_core.data.columns import Category
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels
from linserve_core.data.splits import first_of_each_class_in_group
from linserve_core.data.stray_labels import MOST_STRAY_ROWS
from linserve_core.errors import LinserveError, Notice, quote, quote_some
from linserve_core.records import Floats, Indices, Mask

_TABLES_PER_PARTITION = 2**20


@dataclass(frozen=True)
class Typed:
    """One table's rows, typed, with what they add to the source's summary."""

    summary: SourceSummary
    pieces: dict[int, MemoryDataset]
    """By bucket. Their labels and levels are still as this table spelt them."""

    def __sizeof__(self) -> int:
        """Dask goes by this in deciding what to move to disk."""
        return sum(
            p.features.numbers.nbytes + len(p) * (8 + len(p.features.categories))
            for p in self.pieces.values()
        )


@dataclass(frozen=True)
class Recipe:
    """How every partition is to be typed and split into folds. Each worker is sent a copy."""

    options: TrainOptions
    n_first_rows: int
    """How many rows the roles were inferred from."""
    roles: ColumnRoles
    provisional: dict[str, ProvisionalRole]
    layout: Layout
    verbatim: set[str]
    assigner: FoldAssigner

    def overturned_by(self, summary: SourceSummary) -> dict[str, Role]:
        """The roles that all the rows give another type than the first rows did."""
        if summary.n_rows <= self.n_first_rows:
            return {}
        roles = self.roles.all
        final = final_roles(self.provisional, summary.evidence, summary.categories())
        changes = {name: role for name, role in final.items() if role.type != roles[name].type}
        # As with posted rows, the only feature is kept whatever it looks like.
        return changes if any(r.type != "ignored" for r in (roles | changes).values()) else {}

    def with_roles(self, changes: dict[str, Role]) -> "Recipe":
        """The recipe for reading again, once all the rows have settled these roles."""
        roles = self.roles.with_inferred(changes)
        layout = self.layout.revised(columns=roles.columns({}), id_column=roles.id_column)
        provisional = {name: own for name, own in self.provisional.items() if name not in changes}
        return replace(self, roles=roles, layout=layout, provisional=provisional)

    def read(self, number: int, partition: Partition) -> Iterator[Typed]:
        """Types a partition, a table at a time, so that only one is in memory as cells."""
        options = self.options
        named = [options.target, options.weights, options.group_by, self.assigner.repeating_id]
        named += [*self.layout.features, *self.provisional, *(options.segment_by or ())]
        wanted = {header_key(name) for name in named if isinstance(name, str)}
        with blaming(partition.file):
            for part, table in enumerate(partition.tables(wanted), number * _TABLES_PER_PARTITION):
                table = finish_table(table, options.na_values, self.layout.expected)
                typed = self._typed(partition.file.name, table, part)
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
        own = replace(table, columns={n: table.needed(headers[n]) for n in layout.features})
        is_alike = table.reading.has_dialect_of(layout.reading)
        decimal = self.options.decimal or (layout.reading.decimal if is_alike else None)
        features, numbers = read_features(own, self.roles, decimal)
        categories = [
            Category(n, *own.column(n).texts(), level_order(table, headers[n]))
            for n in self.roles.names_of("category")
        ]

        refuse_far_too_many(labelled)
        values, codes = labelled.cells.distinct()
        raw: list[Any] = values
        keys: list[LabelKey] = [(type(value), value) for value in values]
        features = replace(features, categories=categories)
        segments = segment_cells(labelled, self.options.segment_by)
        dataset = MemoryDataset(features, Labels(raw, codes), weights, segments=segments)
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
            evidence=gather_evidence(table, self.provisional),
            notices={(n.code, n.column): n for n in [*table.notices, *self._extra_columns(table)]},
        )
        buckets, first = self.assigner.buckets(dataset, part), part * self.assigner.n_buckets
        pieces = {k: _piece(dataset, buckets == k, first + k) for k in np.unique(buckets).tolist()}
        return Typed(summary, pieces)

    def _extra_columns(self, table: Table) -> list[Notice]:
        known = set(match_headers(self.layout.sent_order, table.columns).values())
        extra = [name for name in table.columns if name not in known]
        message = f"Left out {quote_some(extra)}, which the source's first rows don't have."
        return [Notice(code="ignored_column", message=message)] if extra else []


def with_labels(sent: Table, options: TrainOptions) -> tuple[Labelled, Floats | None] | None:
    """The rows with a label and a weight, or None, since one partition may well have none."""
    try:
        labelled = split_labels(sent, options.target, options.classes, is_whole=False)
        return weigh(labelled, options.weights, len(sent), options.decimal)
    except LinserveError as error:
        if error.code == "no_rows" or (error.code == "invalid_weights" and error.row is None):
            return None
        raise


def _dialect(file: str, reading: Reading, decimal: str | None) -> Dialects:
    """What was detected, and could have come out otherwise from the whole source."""
    # A byte-order mark leaves no doubt.
    encoding = None if reading.encoding in ("ascii", "utf-8-sig", "utf-16") else reading.encoding
    found = {("decimal", reading.delimiter): decimal, ("encoding", None): encoding}
    return {key: (value, file) for key, value in found.items() if value}


def _locations_of_rare(
    file: str, table: Table, labels: list[LabelKey], codes: Indices
) -> dict[LabelKey, list[str]]:
    rare = np.flatnonzero(np.bincount(codes)[codes] <= MOST_STRAY_ROWS).tolist()
    return grouped((labels[codes[r]], f"{table.locate(r)} in {quote(file[-60:])}") for r in rare)


def _group_labels(dataset: MemoryDataset) -> set[tuple[int, type, Value]] | None:
    if dataset.groups is None:
        return None
    rows = first_of_each_class_in_group(dataset.groups, dataset.labels.codes)
    if len(rows) > FEW_GROUPS:
        return None
    pairs = zip(dataset.groups[rows].tolist(), dataset.labels.codes[rows].tolist(), strict=True)
    return {(group, type(dataset.classes[code]), dataset.classes[code]) for group, code in pairs}


def joined_pieces(pieces: list[MemoryDataset]) -> MemoryDataset:
    """As one. Each keeps its own list of labels, since those are not yet spelt alike."""
    labels, parts, start = [label for piece in pieces for label in piece.classes], [], 0
    for piece in pieces:
        parts.append(replace(piece, labels=Labels(labels, piece.labels.codes + np.int32(start))))
        start += len(piece.classes)
    return replace(MemoryDataset.joined(parts), part=pieces[0].part) if pieces[1:] else pieces[0]


def _piece(dataset: MemoryDataset, rows: Mask, part: int) -> MemoryDataset:
    """With only the levels that it has, since every pass looks them up."""
    piece = dataset if rows.all() else dataset.subset(np.flatnonzero(rows))
    categories = []
    for column in piece.features.categories:
        used, codes = compact(column.codes, len(column.levels))
        categories.append(
            replace(column, levels=[column.levels[c] for c in used.tolist()], codes=codes)
        )
    return replace(piece, features=replace(piece.features, categories=categories), part=part)
