"""Rows that belong together though no `group_by` says so: copies, and those that share an ID."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from linserve_core.data.copies import find_copies
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.errors import Notice, counted, quote
from linserve_core.records import Indices, Mask

_LARGE_SHARE, _TIMES_USUAL_SIZE = 0.1, 10
_LARGEST_CHAIN = 0.25


@dataclass(frozen=True)
class RepeatingId:
    """A column such as `patient_id`, and the group that it gives each row."""

    column: str
    groups: Indices


def keep_together(
    dataset: MemoryDataset, ids: RepeatingId | None = None
) -> tuple[MemoryDataset, list[Notice]]:
    """Gives the rows groups that keep copies, and those that share an ID, in one fold.

    In order of time there are none, since a model in use has also seen a customer's earlier rows.
    """
    if dataset.times is not None:
        return dataset, []
    groups, notices, classes = dataset.groups, [], dataset.labels.codes
    if groups is None and ids is not None:
        groups, notices = _without_placeholders(ids.groups, classes), [id_notice(ids.column)]
    if (copies := find_copies(dataset)) is not None:
        own = _without_placeholders(copies, classes)
        joined = own if groups is None else _joined(groups, own)
        # Where one must give way, copies come before an ID, and `group_by` before copies.
        if joined is None and dataset.groups is None:
            joined, notices = own, []
        groups = groups if joined is None else joined
        notices.append(copies_notice(copies, are_together=joined is not None))
    return replace(dataset, groups=groups, are_groups_inferred=dataset.groups is None), notices


def are_placeholders(groups: Indices, classes: Indices) -> Mask:
    """The rows of a group that is far larger than the others and of several classes.

    Those are a guest's ID or a row of zeros, and not one customer or one row many times over.
    """
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    is_large = sizes > max(_LARGE_SHARE * len(groups), _TIMES_USUAL_SIZE * float(np.median(sizes)))
    for group in np.flatnonzero(is_large):
        is_large[group] = np.ptp(classes[codes == group]) > 0
    return is_large[codes]


def id_notice(column: str) -> Notice:
    message = (
        f"Rows that share a value of {quote(column)} were kept in one fold, so the metrics are for "
        "values that the model has not seen. Any standard errors take the rows as independent."
    )
    return Notice(code="repeated_rows", message=message, column=column)


def copies_notice(copies: Indices, *, are_together: bool = True) -> Notice:
    n_rows, n_copies = len(copies), len(copies) - int(copies.max()) - 1
    effect = (
        "Each was kept in its original's fold, but the fit and any standard errors count every one"
        if are_together
        else "They lie across the groups of `group_by`, and so across the folds, which flatters "
        "the metrics"
    )
    message = (
        f"Of {counted(n_rows, 'row')} looked at, {n_copies:,} repeat another in every feature "
        f"column. {effect}. If they are copies by mistake, remove them."
    )
    return Notice(code="repeated_rows", message=message)


def _without_placeholders(groups: Indices, classes: Indices) -> Indices:
    own = groups.max() + 1 + np.arange(len(groups))
    return np.where(are_placeholders(groups, classes), own, groups)


def _joined(groups: Indices, copies: Indices) -> Indices | None:
    """Groups that share a copy become one. None if that would chain much of the table together."""
    first_copy = int(groups.max()) + 1
    size = first_copy + int(copies.max()) + 1
    links = sparse.coo_array((np.ones(len(groups)), (groups, first_copy + copies)), (size, size))
    joined: Indices = connected_components(links, directed=False)[1][groups]
    largest = max(
        _LARGEST_CHAIN * len(groups), np.bincount(groups).max(), np.bincount(copies).max()
    )
    return joined if np.bincount(joined).max() <= largest else None
