"""Learning what a flexible fit is made of: its curves and pairs, and the penalty on its text."""

from dataclasses import replace

import numpy as np

from linserve_core.data.dataset import Dataset
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.independence import worth
from linserve_core.data.statistic import Statistic
from linserve_core.features.encoder import Encoder
from linserve_core.options import FitOptions
from linserve_core.records import Floats
from linserve_core.selection.smoothing import Smoothing
from linserve_core.selection.text_penalty import with_text
from linserve_core.solvers.structure import Structure

_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS, _FEWEST_OF_CLASS = 100_000, 3_000_000, 2_000, 50


def learn_structure(
    rows: Dataset, encoder: Encoder, options: FitOptions, l2: float
) -> Structure | None:
    """None if the plain fit is all that was asked for, or all that the rows bear out."""
    if not (
        options.flexible or options.splines or options.dates or options.surfaces or encoder.texts
    ):
        return None
    sample, rates = _sample(rows)
    of_rows = sample.weights_or_ones / rates[sample.labels.codes]
    has_only_text = encoder.width == len(encoder.texts.terms) + 1
    weights, scale = (sample.weights_or_ones, 1) if has_only_text else worth(sample)
    sample = replace(sample, weights=weights)
    smoothing = Smoothing(sample, of_rows, encoder.revised(texts=[]), options, scale * l2)
    if not ((smooths := smoothing.run()) or encoder.texts):
        return None
    effects = smoothing.effects
    # Drawing the classes at other rates moves only the intercepts.
    start, shifts = np.vstack([effect.weights for effect in effects]), np.log(rates)
    start[0] -= shifts[1:] - shifts[0] if len(rates) == 2 else shifts
    growth = _curvature(rows.class_totals) / _curvature(sample.class_totals)
    structure = Structure(
        encoder.revised(smooths=smooths),
        penalties=[effect.penalty / scale for effect in effects],
        curvatures=[growth * effect.grams for effect in effects],
        start=start,
    )
    return with_text(structure, rows, options) if encoder.texts else structure


def _sample(rows: Dataset) -> tuple[MemoryDataset, Floats]:
    """As many rows as are quick to search, with all of a rare class, and each class's rate."""
    width = rows.sample.features.width + 4 * len(rows.classes)
    most = min(_MOST_ROWS, max(_MOST_CELLS // width, _FEWEST_ROWS))
    if rows.in_memory and len(rows) <= most:
        return rows.in_memory, np.ones(len(rows.classes))
    counts = rows.class_totals * len(rows) / rows.class_totals.sum()
    each = most / len(counts)
    for _ in counts[:10]:
        is_large = counts > each
        each = max(each, (most - counts[~is_large].sum()) / max(is_large.sum(), 1))
    rates = np.minimum(np.maximum(each, _FEWEST_OF_CLASS) / counts, 1)
    return MemoryDataset.joined(rows.aggregate(_Drawn(rates))), rates


class _Drawn(Statistic[MemoryDataset, list[MemoryDataset]]):
    rates: Floats

    def of(self, part: MemoryDataset) -> list[MemoryDataset]:
        return [part.subset(part.drawn(self.rates[part.labels.codes]))]


def _curvature(class_totals: Floats) -> float:
    """Of the loss, in a fit that knows only how common the classes are."""
    return float(class_totals @ (1 - class_totals / class_totals.sum()))
