"""How much rows count as evidence for a curve, if they are weighted, copied or grouped."""

from typing import NamedTuple

import numpy as np

from linserve_core.data.copies import find_copies, fingerprints
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.records import Floats, Indices

_MOSTLY, _HEAVIEST = 0.75, 0.95


class Worth(NamedTuple):
    """In independent rows."""

    of_rows: Floats
    of_weight: float
    """That of one unit of an ordinary row's weight."""


def worth(rows: MemoryDataset) -> Worth:
    """Each row's effective sample size.

    Weights count in full only in an aggregated table, with a row for each pattern and label.
    """
    weights, patterns = (
        rows.weights_or_ones,
        np.unique(fingerprints(rows.features), return_inverse=True)[1],
    )
    n_lines = len(np.unique(patterns * len(rows.classes) + rows.labels.codes))
    scale = 1.0
    if patterns.max() + 1 >= _MOSTLY * n_lines or (weights % 1).any():
        # Kish's formula, without the few heaviest rows, which would leave the others worth nothing.
        weights = np.minimum(weights, np.quantile(weights, _HEAVIEST, method="lower"))
        scale = float(weights.sum() / (weights @ weights))
        if n_lines < _MOSTLY**2 * len(rows) and find_copies(rows) is not None:
            scale *= n_lines / len(rows)
    if rows.groups is not None:
        groups = np.unique(rows.groups, return_inverse=True)[1]
        _, distinct = np.unique(groups * (patterns.max() + 1) + patterns, return_index=True)
        scale /= _design_effect(groups[distinct], rows.labels.codes[distinct])
    return Worth(scale * weights, scale)


def _design_effect(groups: Indices, classes: Indices) -> float:
    """1 + (m − 1)·ρ, where ρ is how much likelier than chance two rows of a group share a class."""
    sizes, n_rows = np.bincount(groups).astype(np.float64), len(groups)
    together = np.unique(groups * (classes.max() + 1) + classes, return_counts=True)[1].astype(
        np.float64
    )
    n_pairs, by_chance = sizes @ (sizes - 1), np.sum((np.bincount(classes) / n_rows) ** 2)
    if not n_pairs or by_chance == 1:
        return 1
    correlation = (together @ (together - 1) / n_pairs - by_chance) / (1 - by_chance)
    return 1 + float(n_pairs / n_rows) * max(float(correlation), 0)
