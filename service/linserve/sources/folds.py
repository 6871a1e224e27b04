"""Giving a source's rows their folds, a table at a time.

A row's bucket gives both its fold for the metrics and its fold for any tuning. Five folds or more
can serve for both. Fewer are each cut in five, by another draw.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from linserve.readers.cells import Cells, Value, cells_from_values
from linserve.readers.spelling import match_headers
from linserve.readers.table import Table, find_column
from linserve.requests import TrainOptions
from linserve.schema.groups import group_by_cells, group_keys
from linserve.sources.summary import Spellings
from linserve_core.data.columns import Features
from linserve_core.data.copies import Digests, fingerprints, mixed, text_hashes
from linserve_core.data.grouping import are_placeholders
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels
from linserve_core.data.partitioned import HELD_OUT, PartitionedDataset
from linserve_core.data.splits import TUNING_FOLDS
from linserve_core.errors import LinserveError
from linserve_core.records import Floats, Indices

_MOST_ATTEMPTS = 12


@dataclass(frozen=True)
class FoldAssigner:
    options: TrainOptions
    repeating_id: str | None = None
    keeps_copies_together: bool = False
    """Where there is no `group_by`, one of these two may make the groups."""
    attempt: int = 0
    group_buckets: dict[int, int] = field(default_factory=dict)
    """For groups so few that to assign them by chance would be uneven."""

    @property
    def n_folds(self) -> int:
        return self.options.n_folds

    @property
    def n_buckets(self) -> int:
        are_too_few = self.options.tuned and self.n_folds < TUNING_FOLDS
        return self.n_folds * (TUNING_FOLDS if are_too_few else 1)

    def grouped(self, dataset: MemoryDataset, table: Table, part: int) -> MemoryDataset:
        """A hash is the one name for a group that every partition agrees on."""
        salt = f"{self._seed} {self.attempt}"
        if name := self.options.group_by:
            cells = group_by_cells(table, find_column(table, name, "`group_by` names"))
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

    def buckets(self, dataset: MemoryDataset, part: int) -> Indices:
        buckets = np.zeros(len(dataset), np.intp)
        if dataset.groups is not None and self.group_buckets:
            groups, codes = np.unique(dataset.groups, return_inverse=True)
            return np.array([self.group_buckets.get(group, 0) for group in groups.tolist()])[codes]
        draws = _draws(dataset, self._random(part))
        if self.options.holdout:
            buckets += np.where(next(draws) < self.options.holdout, HELD_OUT, HELD_OUT + 1)
        elif self.n_folds > 1:
            buckets += (next(draws) * self.n_folds).astype(np.intp)
        if self.n_buckets > self.n_folds:
            buckets += (next(draws) * TUNING_FOLDS).astype(np.intp) * self.n_folds
        return buckets

    def with_groups(
        self, labels: set[tuple[int, type, Value]], spellings: Spellings
    ) -> "FoldAssigner":
        """Splits the groups as posted rows' are, from each one's number with each of its labels."""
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
        share, buckets = self.options.holdout, np.zeros(len(pairs), np.intp)
        if self.n_folds > 1:
            if not (splits := dataset.splits(self.n_folds, share, self._seed)):
                raise _cannot_split(dataset.why_no_split())
            folds = splits.fold_of_unit
            buckets += np.where(folds == 0, HELD_OUT, HELD_OUT + 1) if share else folds
        # With the same seed, these would be the same folds.
        if self.n_buckets > self.n_folds and (splits := dataset.tuning_splits(self._seed ^ 1)):
            buckets += splits.fold_of_unit * self.n_folds
        assigned = dict(zip(groups.tolist(), buckets.tolist(), strict=True))
        return replace(self, group_buckets=assigned)

    def has_unusable_folds(self, rows: PartitionedDataset) -> bool:
        """Whether rows that could be set aside would not be, as when a fold has all of a class."""
        if np.sort(rows.class_counts)[-2] < 2 and rows.sample.groups is None:
            return False
        outer, inner = rows.splits(self.n_folds, self.options.holdout, 0), rows.tuning_splits(0)
        wanted = 1 if self.options.holdout else len(set(outer.fold_of_unit))
        lacks_inner = bool(self.options.tuned) and len(inner) < len(set(inner.fold_of_unit))
        return lacks_inner or (self.n_folds > 1 and len(outer) < wanted)

    def again(self) -> "FoldAssigner":
        if self.group_buckets or self.attempt + 1 == _MOST_ATTEMPTS:
            raise _cannot_split(
                "a class's rows keep falling in one fold. They may be of one group, or too few "
                "for this many files"
            )
        return replace(self, attempt=self.attempt + 1)

    @property
    def _seed(self) -> int:
        return self.options.seed or 0

    def _random(self, part: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, self.attempt, part])


def _draws(dataset: MemoryDataset, random: np.random.Generator) -> Iterator[Floats]:
    """Each is a number from 0 to 1 for each row: its group's, or else evenly spread by class."""
    hashes = dataset.groups
    while hashes is not None:
        yield (hashes >> 11) / 2**53
        hashes = mixed(hashes.astype(np.uint64))
    codes, counts = dataset.labels.codes, dataset.labels.counts
    while True:
        order, ranks = random.permutation(len(dataset)), np.empty(len(dataset))
        ranks[order[np.argsort(codes[order], kind="stable")]] = np.arange(len(dataset))
        yield (ranks / counts[codes] + random.random(len(counts))[codes]) % 1


def _group_hashes(salt: str, cells: Cells) -> Digests:
    keys, codes = group_keys(cells)
    return text_hashes(f"{salt} {key}" for key in keys)[codes]


def _cannot_split(why: str) -> LinserveError:
    return LinserveError("cannot_split", f"No rows can be set aside, because {why}.")
