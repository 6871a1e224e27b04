"""Rows that belong together though no `group_by` says so: copies, and those that share an ID."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from linserve_core.copies import find_copies
from linserve_core.errors import Notice, counted, quote
from linserve_core.records import Indices, Mask
from linserve_core.sample import Sample

_LARGE_SHARE, _TIMES_USUAL_SIZE = 0.1, 10
_LARGEST_CHAIN = 0.25


@dataclass(frozen=True)
class RepeatingId:
    column: str
    groups: Indices


def keep_together(sample: Sample, ids: RepeatingId | None = None) -> tuple[Sample, list[Notice]]:
    """With groups that keep such rows in one fold.

    In order of time there are none, since a model in use has also seen a customer's earlier rows.
    """
    if sample.times is not None:
        return sample, []
    groups, notices = sample.groups, []
    if groups is None and ids is not None:
        groups, notices = _without_placeholders(ids.groups), [id_notice(ids.column)]
    if (copies := find_copies(sample)) is not None:
        notices.append(copies_notice(copies))
        copies = _without_placeholders(copies)
        groups = copies if groups is None else _joined(groups, copies)
    return replace(sample, groups=groups, are_groups_inferred=sample.groups is None), notices


def are_placeholders(groups: Indices) -> Mask:
    """The rows of a group far larger than the others, such as a guest's ID or a row of zeros."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    largest = max(_LARGE_SHARE * len(groups), _TIMES_USUAL_SIZE * float(np.median(sizes)))
    is_large: Mask = (sizes > largest)[codes]
    return is_large


def id_notice(column: str) -> Notice:
    message = (
        f"Rows that share a value of {quote(column)} were kept in one fold, so the metrics are for "
        "values that the model has not seen. Any standard errors take the rows as independent."
    )
    return Notice(code="repeated_rows", message=message, column=column)


def copies_notice(copies: Indices) -> Notice:
    n_rows, n_copies = len(copies), len(copies) - int(copies.max()) - 1
    message = (
        f"Of {counted(n_rows, 'row')} looked at, {n_copies:,} are copies of others. Each was kept "
        "in its original's fold, so the metrics hold, but the fit and any standard errors count "
        "every copy. If they are there by mistake, remove them."
    )
    return Notice(code="repeated_rows", message=message)


def _without_placeholders(groups: Indices) -> Indices:
    return np.where(are_placeholders(groups), groups.max() + 1 + np.arange(len(groups)), groups)


def _joined(groups: Indices, copies: Indices) -> Indices:
    """Groups that share a copy become one, unless that chains much of the table together."""
    first_copy = int(groups.max()) + 1
    size = first_copy + int(copies.max()) + 1
    links = sparse.coo_array((np.ones(len(groups)), (groups, first_copy + copies)), (size, size))
    joined: Indices = connected_components(links, directed=False)[1][groups]
    return joined if np.bincount(joined).max() <= _LARGEST_CHAIN * len(groups) else groups
