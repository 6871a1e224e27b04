"""How much each column moves the score, over the training rows."""

import numpy as np

from linserve_core.analysis.contributions import contributions, contributors
from linserve_core.analysis.findings import Importance
from linserve_core.data.dataset import Dataset
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.statistic import Statistic
from linserve_core.features.encoder import rebase
from linserve_core.model import Model
from linserve_core.parallel import one_blas_thread
from linserve_core.records import Floats

_MOST_CELLS, _MOST_TEXTS = 2_000_000, 2_000
_LARGE_WEIGHT = 4


class ContributionSizes(Statistic[MemoryDataset, Floats]):
    """For each of the `contributors`, to the score of the class that a row is given."""

    model: Model

    def of(self, part: MemoryDataset) -> Floats:
        explained = np.zeros(len(part), np.intp)
        # Of two classes, each one's score is minus the other's.
        if len(self.model.classes) > 2:
            explained = self.model.predict_proba(part.features).argmax(axis=1)
        values = contributions(self.model, part.features, explained).values
        return part.weights_or_ones @ np.abs(values)


@one_blas_thread
def importance(model: Model, rows: Dataset) -> list[Importance]:
    """The largest first. Of many rows, a sample serves."""
    columns = contributors(model.encoder)
    if not rows.is_private:
        sample, width = rows.sample, len(columns) + len(model.encoder.numbers) + len(model.classes)
        most = _MOST_TEXTS if model.encoder.texts else _MOST_CELLS / width
        rows = (
            sample.subsample(np.full(len(sample), most / len(sample)))
            if most < len(sample)
            else sample
        )
    means = rows.aggregate(ContributionSizes(_bounded(model))) / rows.class_totals.sum()
    return _ranked(dict(zip(columns, means.tolist(), strict=True)))


def grown_importance(
    then: list[Importance], share: float, now: list[Importance]
) -> list[Importance]:
    """After an update, whose rows make up `share` of the whole. The others' is as it last was."""
    before = {own.column: own.importance for own in then}
    return _ranked(
        {
            own.column: share * own.importance + (1 - share) * before.get(own.column, 0)
            for own in now
        }
    )


def _bounded(model: Model) -> Model:
    """A level with no events has an arbitrary weight, so it counts as one that is merely large."""
    weights, is_unbounded = model.weights.copy(), np.zeros(model.weights.shape, dtype=bool)
    is_unbounded.flat[model.unbounded] = True
    if not is_unbounded.any() or model.std_errors is None:
        return model
    for levels in model.encoder.factors:
        if is_unbounded[:, levels].any():
            commonest = levels.start + int(model.encoder.means[levels].argmax())
            rebase(weights, levels, weights[:, commonest])
            is_unbounded[:, 0] |= is_unbounded[:, commonest]
            is_unbounded[:, levels] = True
    weights[is_unbounded] = weights[is_unbounded].clip(-_LARGE_WEIGHT, _LARGE_WEIGHT)
    return model.revised(weights=weights)


def _ranked(by_column: dict[str, float]) -> list[Importance]:
    listed = [Importance(column=name, importance=own) for name, own in by_column.items()]
    return sorted(listed, key=lambda own: -own.importance)
