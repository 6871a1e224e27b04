"""A site's rows for one job: checked, dealt into folds, and saved for its rounds to sum."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from linserve.federation.disclosure import check_folds, check_rows
from linserve.federation.members import Share
from linserve.federation.messages import Job
from linserve.federation.shared_table import SharedTable
from linserve.federation.statistics import Query
from linserve.federation.survey import Remarks
from linserve_core.data.grouping import keep_together
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.partitioned import HELD_OUT
from linserve_core.data.splits import dealt_folds
from linserve_core.features.far_values import treat_far_values
from linserve_core.options import FitOptions
from linserve_core.records import Floats, Indices

_SHARES_OF_HOLDOUT = 100


@dataclass(frozen=True)
class JobRows:
    """In order of their folds."""

    numbers: Floats
    codes: Indices
    fold_starts: Indices
    remarks: Floats

    @classmethod
    def of(cls, rows: SharedTable, share: Share, job: Job) -> Self:
        schema = job.columns
        check_rows(rows, share, schema)
        dataset = schema.dataset(rows.numbers, rows.codes)
        dataset, of_groups = keep_together(dataset, rows.ids)
        folds = _folds(dataset, job)
        check_folds(np.bincount(folds, None, job.n_folds), share)
        far = {notice.column for notice in treat_far_values(dataset, FitOptions())[1]}
        remarks = [rows.n_unlabelled, bool(of_groups), *(name in far for name in schema.numbers)]
        order = np.argsort(folds, kind="stable")
        starts = np.searchsorted(folds[order], np.arange(job.n_folds + 1))
        return cls(rows.numbers[order], rows.codes[order], starts, np.append(remarks, rows.units))

    def save(self, folder: Path) -> None:
        for name, array in vars(self).items():
            np.save(folder / f"{name}.npy", array)

    @classmethod
    def load(cls, folder: Path) -> Self:
        files = folder.glob("*.npy")
        return cls(**{file.stem: np.asarray(np.load(file, mmap_mode="r")) for file in files})

    def sums(self, query: Query) -> Floats:
        if isinstance(query.statistic, Remarks):
            return query.statistic.of(self)
        sums = np.zeros(np.count_nonzero(query.is_sent))
        for fold, (start, end) in enumerate(pairwise(self.fold_starts)):
            if fold in query.folds and end > start:
                rows = query.schema.dataset(self.numbers[start:end], self.codes[start:end])
                sums += query.of_part(rows)
        return sums


def _folds(dataset: MemoryDataset, job: Job) -> Indices:
    if not job.holdout:
        return dealt_folds(dataset, job.n_folds, job.seed)
    places = dealt_folds(dataset, _SHARES_OF_HOLDOUT, job.seed)
    # Evenly spaced, since the places are dealt in turn to one class after another.
    is_held = np.diff(np.floor(job.holdout * np.arange(_SHARES_OF_HOLDOUT + 1) + 0.5)) > 0
    return np.where(is_held[places], HELD_OUT, 1)
