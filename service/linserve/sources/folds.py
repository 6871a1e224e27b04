"""Dealing a source's rows into folds, a table at a time."""

from dataclasses import dataclass, field, replace

import numpy as np

from linserve.readers.cells import Cells, Value, cells_from_values
from linserve.readers.spelling import match_headers
from linserve.readers.table import Table
from linserve.requests import TrainOptions
from linserve.schema.groups import group_by_cells, group_keys
from linserve.schema.lookup import find_columns
from linserve.sources.summary import Spellings
from linserve_core.data.columns import Features
from linserve_core.data.copies import Digests, fingerprints, mixed, text_hashes
from linserve_core.data.grouping import are_placeholders
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels
from linserve_core.data.partitioned import HELD_OUT, PartitionedDataset
from linserve_core.data.splits import cross_validation, holdout
from linserve_core.errors import LinserveError
from linserve_core.records import Floats, Indices

_MOST_ATTEMPTS = 6


@dataclass(frozen=True)
class FoldAssigner:
    options: TrainOptions
    repeating_id: str | None = None
    keeps_copies_together: bool = False
    """Where there is no `group_by`, one of these two may make the groups."""
    attempt: int = 0
    group_folds: dict[int, int] = field(default_factory=dict)
    """For groups so few that to deal them by chance would be uneven."""

    @property
    def n_folds(self) -> int:
        return 2 if self.options.holdout else self.options.folds or 1

    def grouped(self, dataset: MemoryDataset, table: Table, part: int) -> MemoryDataset:
        """A hash is the one name for a group that every partition agrees on."""
        salt = f"{self._seed} {self.attempt}"
        if name := self.options.group_by:
            cells = group_by_cells(table, find_columns(table, [name], "`group_by` names")[name])
            return replace(dataset, groups=_group_hashes(salt, cells))
        if name := self.repeating_id:
            header = match_headers([name], table.columns).get(name)
            cells = table.column(header) if header else cells_from_values([None] * len(table))
            groups, is_alone = _group_hashes(salt, cells), cells.blanks()
        elif self.keeps_copies_together:
            groups = mixed(fingerprints(dataset.features) + text_hashes([salt]))
            is_alone = np.zeros(len(dataset), dtype=bool)
        else:
            return dataset
        own = self._random(part).integers(0, 2**64, len(dataset), dtype=np.uint64)
        groups = np.where(is_alone | are_placeholders(groups, dataset.labels.codes), own, groups)
        return replace(dataset, groups=groups, are_groups_inferred=True)

    def folds(self, dataset: MemoryDataset, part: int) -> Indices:
        if self.n_folds == 1:
            return np.zeros(len(dataset), np.intp)
        if dataset.groups is not None and self.group_folds:
            groups, codes = np.unique(dataset.groups, return_inverse=True)
            return np.array([self.group_folds.get(group, 0) for group in groups.tolist()])[codes]
        indices = (
            self._spread(dataset, part)
            if dataset.groups is None
            else (dataset.groups >> 11) / 2**53
        )
        if self.options.holdout:
            return np.where(indices < self.options.holdout, HELD_OUT, HELD_OUT + 1)
        return (indices * self.n_folds).astype(np.intp)

    def with_groups(
        self, labels: set[tuple[int, type, Value]], spellings: Spellings
    ) -> "FoldAssigner":
        """From each group's number with each of its labels, as posted rows' groups are dealt."""
        indices, classes = spellings.class_indices, spellings.classes
        pairs = [
            (group, indices[kind, own]) for group, kind, own in labels if (kind, own) in indices
        ]
        groups, codes = np.array(sorted(pairs), dtype=np.uint64).T
        dataset = MemoryDataset(
            Features([], np.empty((len(pairs), 0))),
            Labels(classes, codes.astype(np.intp)),
            groups=groups,
            are_groups_inferred=not self.options.group_by,
        )
        if share := self.options.holdout:
            splits = holdout(dataset, share, self._seed)
            folds = np.where(splits.fold_of_unit == 0, HELD_OUT, HELD_OUT + 1)
        else:
            folds = (splits := cross_validation(dataset, self.n_folds, self._seed)).fold_of_unit
        if not splits:
            raise _cannot_split(dataset.why_no_split())
        return replace(self, group_folds=dict(zip(groups.tolist(), folds.tolist(), strict=True)))

    def has_unusable_folds(self, rows: PartitionedDataset) -> bool:
        """Whether rows that could be judged would not be, as when a fold has all of a class."""
        can_be_split = np.sort(rows.class_counts)[-2] > 1 or rows.sample.groups is not None
        splits = rows.splits(self.n_folds, self.options.holdout, self._seed)
        wanted = 1 if self.options.holdout else len(set(splits.fold_of_unit))
        return bool(self.n_folds > 1 and can_be_split and len(splits) < wanted)

    def again(self) -> "FoldAssigner":
        if self.group_folds or self.attempt + 1 == _MOST_ATTEMPTS:
            raise _cannot_split(
                "a class's rows keep falling in one fold. It may have one `group_by` group, or "
                "too few rows for this many files"
            )
        return replace(self, attempt=self.attempt + 1)

    @property
    def _seed(self) -> int:
        return self.options.seed or 0

    def _random(self, part: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, self.attempt, part])

    def _spread(self, dataset: MemoryDataset, part: int) -> Floats:
        """Within each class the rows lie evenly from 0 to 1, in random order."""
        random, codes = self._random(part), dataset.labels.codes
        order = random.permutation(len(dataset))
        order = order[np.argsort(codes[order], kind="stable")]
        counts, ranks = dataset.labels.counts, np.empty(len(dataset))
        ranks[order] = np.arange(len(dataset))
        indices: Floats = (ranks / counts[codes] + random.random(len(counts))[codes]) % 1
        return indices


def _group_hashes(salt: str, cells: Cells) -> Digests:
    keys, codes = group_keys(cells)
    return text_hashes(f"{salt} {key}" for key in keys)[codes]


def _cannot_split(why: str) -> LinserveError:
    return LinserveError(
        "cannot_split", f"No rows can be set aside for the metrics, because {why}."
    )
