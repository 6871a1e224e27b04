import numpy as np
import pytest
from scipy.special import expit

from linserve_core.data.columns import Category
from linserve_core.metrics.classification import measure
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.metrics.segments import with_segments


def marked(seed, n_rows, n_values, offset, noise_in_first=0):
    rng = np.random.default_rng(seed)
    scores, codes = 1.5 * rng.normal(size=n_rows) - offset, rng.integers(n_values, size=n_rows)
    actual = 1 * (rng.random(n_rows) < expit(scores))
    p = expit(scores + noise_in_first * (codes == 0) * rng.normal(size=n_rows))
    probabilities = np.column_stack([1 - p, p])
    outcomes = Outcomes("posted", [0, 1], 1, probabilities, 1 * (p > 0.5), actual, codes)
    column = Category("shop", list(map(str, range(n_values))), codes)
    segments = with_segments(measure(outcomes, 0.5), outcomes, [column]).segments
    return [own.value for own in segments if own.clearly_worse]


@pytest.mark.parametrize(("n_rows", "n_values", "offset"), [(2_000, 15, 3), (300, 6, 0)])
def test_few_segments_are_marked_by_chance(n_rows, n_values, offset):
    assert sum(bool(marked(seed, n_rows, n_values, offset)) for seed in range(30)) <= 3


def test_a_segment_with_blurred_scores_is_marked():
    assert marked(0, 4_000, 4, 0, noise_in_first=2) == ["0"]
