"""Choosing the threshold from out-of-fold probabilities."""

import numpy as np

from linserve_core.errors import Notice
from linserve_core.metrics.tally import Tally
from linserve_core.options import ThresholdRule
from linserve_core.records import Floats, Mask

# So that 9 right of 10 meets a floor of 0.9.
_ROUNDING = 1e-12


def choose_threshold(
    rule: ThresholdRule, probabilities: Floats, is_positive: Mask, weights: Floats
) -> tuple[float, list[Notice]]:
    """The threshold that serves the rule best.

    Halfway between the last row that the best cut takes and the first that it leaves.
    """
    tally = Tally.exact(probabilities, is_positive, weights)
    # Cut k takes the k highest probabilities, from none to all.
    true = np.cumsum([0, *tally.positives[::-1]])
    false = np.cumsum([0, *tally.negatives[::-1]])
    merit, notices = _merit(rule, true, false)
    edges = np.concatenate([[1], tally.probabilities[::-1], [0]])
    if edges[1] == 1:
        merit[0] = -np.inf  # No threshold leaves out a probability of 1.
    cut = int(merit.argmax())
    taken, left = edges[cut], edges[cut + 1]
    halfway = (taken + left) / 2
    return float(halfway if halfway > left else taken), notices


def _merit(rule: ThresholdRule, true: Floats, false: Floats) -> tuple[Floats, list[Notice]]:
    """Of equally good cuts the first, and so the strictest, is taken."""
    missed = true[-1] - true
    precision = true / np.where(true, true + false, 1)
    if isinstance(rule, str):
        return 2 * true / np.where(true, 2 * true + false + missed, 1), []
    if "cost_fp" in rule:
        return -(rule["cost_fp"] * false + rule["cost_fn"] * missed), []
    if "min_recall" in rule:
        meets = true >= (rule["min_recall"] - _ROUNDING) * true[-1]
        return _most_found(meets & (precision == precision[meets].max()), true), []
    floor = rule["min_precision"]
    if (meets := (true > 0) & (precision >= floor - _ROUNDING)).any():
        return _most_found(meets, true), []
    message = (
        f"Out of fold, no threshold reached a precision of {floor:g}. The most precise one was "
        f"taken, at {precision.max():.3g}. Lower `min_precision`, or add better columns."
    )
    notice = Notice(code="threshold_unmet", message=message)
    return _most_found(precision == precision.max(), true), [notice]


def _most_found(is_allowed: Mask, true: Floats) -> Floats:
    return np.where(is_allowed, true, -np.inf)
