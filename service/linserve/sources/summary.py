"""What the partitions hold between them, which settles the classes and each level's spelling."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Self

import numpy as np

from linserve.readers.cells import Cells, Value, ValueCells
from linserve.readers.table import Reading, Table
from linserve.schema.levels import spell_levels
from linserve.schema.target import Labelled, learn_labels, split_labels, stray_values
from linserve.sources.recheck import RoleEvidence
from linserve_core.data.columns import Category
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels
from linserve_core.data.stray_labels import MOST_STRAY_ROWS, stray_notice
from linserve_core.errors import LinserveError, Notice, quote
from linserve_core.limits import check_limit
from linserve_core.records import Label

# A label with its type, since True is 1 to a dictionary.
LabelKey = tuple[type, Value]
# For an option that was detected, and for `decimal` a delimiter: its value, and a file.
Dialects = dict[tuple[str, str | None], tuple[str, str]]

FEW_GROUPS = 1_000
_MOST_LEVELS = 200_000
_STAND_IN_ROWS = 100_000


@dataclass
class SourceSummary:
    """Counts and findings that add up over partitions, so that no process needs all the rows."""

    n_rows: int = 0
    left_out_rows: int = 0
    empty_rows: int = 0
    labels: Counter[LabelKey] = field(default_factory=Counter)
    label_weights: dict[LabelKey, float] = field(default_factory=dict)
    label_locations: dict[LabelKey, list[str]] = field(default_factory=dict)
    """Where a label's rows are, if they may be few enough to be a slip."""
    is_sheet: bool = False
    levels: dict[str, Counter[str]] = field(default_factory=dict)
    """As they were spelt."""
    blanks: Counter[str] = field(default_factory=Counter)
    units: dict[str, str] = field(default_factory=dict)
    dialects: Dialects = field(default_factory=dict)
    groups: set[tuple[int, type, Value]] | None = field(default_factory=set)
    """Each group with each of its labels; None if they are many."""
    evidence: RoleEvidence = field(default_factory=RoleEvidence)
    notices: dict[tuple[str, str | None], Notice] = field(default_factory=dict)
    """The first of each code and column."""

    def categories(self) -> dict[str, Cells]:
        """For each category, cells that have its levels in about their true shares."""
        return {name: _stand_in(list(own), own.values()) for name, own in self.levels.items()}

    def include(self, other: "SourceSummary") -> None:
        """Adds the rows that follow, refusing any that were read otherwise than these."""
        self.n_rows += other.n_rows
        self.left_out_rows += other.left_out_rows
        self.empty_rows += other.empty_rows
        self.is_sheet |= other.is_sheet
        self.labels += other.labels
        for label, weight in other.label_weights.items():
            self.label_weights[label] = self.label_weights.get(label, 0) + weight
        for label, later in other.label_locations.items():
            locations = self.label_locations.get(label, []) + later
            self.label_locations[label] = locations[:MOST_STRAY_ROWS]
        self.blanks += other.blanks
        self.evidence.include(other.evidence)
        if self.groups is not None and other.groups is not None:
            self.groups |= other.groups
        if other.groups is None or len(self.groups or ()) > FEW_GROUPS:
            self.groups = None
        self.notices |= {key: own for key, own in other.notices.items() if key not in self.notices}
        check_limit(len(self.labels), _MOST_LEVELS, "labels or more", "Name another target.")
        for name, counts in other.levels.items():
            self.levels.setdefault(name, Counter()).update(counts)
            what = f"levels or more in {quote(name)}"
            check_limit(len(self.levels[name]), _MOST_LEVELS, what, "List it in `ignore`.")
        for key, (value, file) in other.dialects.items():
            first, first_file = self.dialects.setdefault(key, (value, file))
            if first != value:
                raise LinserveError(
                    "unreadable_file",
                    f"The `{key[0]}` seems to be {first!r} in {quote(first_file)}, but {value!r} "
                    f"in {quote(file)}. Name it, or save the files alike.",
                )
        for name, unit in other.units.items():
            if self.units.setdefault(name, unit) != unit:
                detail = f"{quote(name)} is in {self.units[name]} and later in {unit}. Convert it."
                raise LinserveError("invalid_number", detail, name)


@dataclass(frozen=True)
class Spellings:
    """Turns a part as it was read into one with the whole source's classes and levels."""

    classes: list[Label]
    class_indices: dict[LabelKey, int]
    """It lacks those, such as NA among integers, that turn out to be no label."""
    levels: dict[str, dict[str, str]]
    """Only those that change."""

    @classmethod
    def of(
        cls,
        summary: SourceSummary,
        target: str,
        wanted: list[Label] | None,
        verbatim: set[str],
        reading: Reading,
    ) -> tuple[Self, list[Notice]]:
        """Settles the classes and levels by the rules for posted rows, from stand-in columns."""
        keys = list(summary.labels)
        cells = _stand_in([value for _, value in keys], summary.labels.values())
        codes = cells.distinct()[1]
        reading = reading.model_copy(update={"format": "csv" if summary.is_sheet else "parquet"})
        table = Table({}, np.arange(1, len(codes) + 1), reading, labels=cells)
        labelled = replace(split_labels(table, None, wanted), target=target)
        labelled = _without_strays(labelled, summary, wanted, target in verbatim)
        try:
            labels, notices = learn_labels(labelled, verbatim=target in verbatim)
        except LinserveError as error:
            if error.code != "mixed_labels":
                raise
            detail = f"The files hold {quote(target)} as different types. Write it as one."
            raise LinserveError(error.code, detail, target) from None
        kept = codes[labelled.table.row_numbers - 1].tolist()
        pairs = set(zip(kept, labels.codes.tolist(), strict=True))
        indices = {keys[code]: index for code, index in pairs}

        notices += [notice for notice in labelled.table.notices if notice.code == "stray_labels"]
        levels = {}
        for name, column in summary.categories().items():
            spelt, merges = spell_levels(name, column, verbatim=name in verbatim)
            texts = zip(summary.levels[name], spelt, strict=True)
            levels[name] = {text: level for text, level in texts if text != level}
            notices += merges
        return cls(labels.classes, indices, levels), notices

    def __call__(self, part: MemoryDataset) -> MemoryDataset:
        indices = [self.class_indices.get((type(label), label), -1) for label in part.classes]
        codes = np.array(indices, dtype=np.int32)[part.labels.codes]
        categories = list(map(self._respelt, part.features.categories))
        features = replace(part.features, categories=categories)
        part = replace(part, features=features, labels=Labels(self.classes, codes))
        return part if min(indices) >= 0 else part.subset(np.flatnonzero(codes >= 0))

    def _respelt(self, column: Category) -> Category:
        if not (changes := self.levels[column.name]):
            return column
        return replace(column, levels=[changes.get(text, text) for text in column.levels])


def _without_strays(
    labelled: Labelled, summary: SourceSummary, wanted: list[Label] | None, is_verbatim: bool
) -> Labelled:
    """By the true counts, since rare labels have more than their share of the standing-in rows."""
    values, codes = labelled.cells.distinct()
    keys = [(type(value), value) for value in values]
    counts = np.array([summary.labels[key] for key in keys])
    weights = np.array([summary.label_weights[key] for key in keys])
    is_stray = stray_values(labelled, counts, weights, wanted, verbatim=is_verbatim)
    if not (strays := list(compress(keys, is_stray))):
        return labelled
    labels, n_rows = [value for _, value in strays], int(counts[is_stray].sum())
    locations = [own for key in strays for own in summary.label_locations.get(key, ())]
    notice = stray_notice(labels, n_rows, locations, labelled.target, is_wanted=wanted is not None)
    return labelled.without(is_stray[codes], notice)


def _stand_in(values: list[Value], counts: Collection[int]) -> ValueCells:
    """Each value at least once, and in about its true share."""
    scale = min(_STAND_IN_ROWS / sum(counts), 1)
    repeats = np.ceil(np.multiply(list(counts), scale)).astype(np.intp)
    return ValueCells(values, np.repeat(np.arange(len(values)), repeats))
