import numpy as np
import pytest

import linserve_core
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.metrics.binned import OutcomeCounts, stand_ins
from linserve_core.metrics.classification import at_threshold, measure, threshold_counts
from linserve_core.metrics.outcomes import Outcomes


@pytest.mark.parametrize(
    ("n_classes", "strength", "offset"), [(2, 0.2, 0), (2, 1, 5), (2, 8, 0), (3, 1, 0), (6, 2, 0)]
)
def test_counts_of_two_parts_give_the_metrics_of_the_rows(n_classes, strength, offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6_000, n_classes))
    y = (strength * X + rng.gumbel(size=X.shape) - offset * np.arange(n_classes)).argmax(axis=1)
    model, rows = linserve_core.fit(X, y), MemoryDataset.from_arrays(X, y, None)
    counts = sum(OutcomeCounts(model).of(rows.subset(own)) for own in np.split(np.arange(6_000), 2))
    both = (
        stand_ins(counts, model.classes, model.positive),
        Outcomes.of_model(model, rows, "training"),
    )
    found, exact = (measure(own, model.threshold) for own in both)
    assert found.confusion_matrix == exact.confusion_matrix
    for name in ("log_loss", "brier", "top_3_accuracy"):
        assert getattr(found, name) == pytest.approx(getattr(exact, name))
    assert found.auc == pytest.approx(exact.auc, abs=5e-4)
    assert found.average_precision == pytest.approx(exact.average_precision, abs=0.01)
    assert (
        0.98
        < np.ptp(found.intervals.auc) / np.ptp(exact.intervals.auc)
        < (1.02 if n_classes == 2 else 1.7)
    )
    if n_classes == 2:
        found, exact = (at_threshold(found, threshold_counts(own), 0.07) for own in both)
        assert found.confusion_matrix == exact.confusion_matrix
