"""Gradient descent on the mean loss, from zero: over all the rows, or in shuffled mini-batches."""

import math

import numpy as np

from linserve_core.errors import LinserveError
from linserve_core.limits import MAX_DESCENT_STEPS, check_limit
from linserve_core.options import FitOptions
from linserve_core.records import Floats
from linserve_core.solvers.objective import Objective

# How far above its start the loss may end. Mini-batches jitter even at a sound rate.
_RISE_OF_FULL_BATCHES = 1 + 1e-9
_RISE_OF_MINI_BATCHES = 1.5
_EPOCHS_JUDGED = 2


class _Axes:
    """Descent takes another path on other axes, so it must move on those that the user expects.

    There, each term is the encoder's term · stretch + offset.
    """

    def __init__(self, objective: Objective, standardize: bool | None) -> None:
        encoder = objective.design.encoder
        stretch, offset = encoder.scales, encoder.centres
        if standardize:
            stretch, offset = np.ones(encoder.width), -encoder.means * encoder.has_role("amount")
        self._stretch, self._offset = stretch[objective.free], offset[objective.free]

    def point(self, position: Floats) -> Floats:
        scores = position.reshape(-1, len(self._stretch))
        weights = scores * self._stretch
        weights[:, 0] += scores @ self._offset
        return weights.ravel()

    def along(self, gradient: Floats) -> Floats:
        scores = gradient.reshape(-1, len(self._stretch))
        return (scores * self._stretch + scores[:, :1] * self._offset).ravel()


class _Shrinker:
    """Applies the l1 penalty after each step, stopping at zero.

    Mini-batch noise would lift every weight off zero again, so there a weight that couldn't pay
    its penalty goes on owing it (Tsuruoka, Tsujii and Ananiadou, 2009).
    """

    def __init__(self, per_step: Floats, *, keeps_debts: bool) -> None:
        self._per_step = per_step
        self._keeps_debts = keeps_debts
        self._due, self._paid = np.zeros((2, len(per_step)))

    def __call__(self, position: Floats) -> Floats:
        signs, owed = np.sign(position), self._per_step
        if self._keeps_debts:
            self._due += self._per_step
            owed = self._due - signs * self._paid
        shrunk: Floats = signs * np.maximum(np.abs(position) - owed, 0)
        self._paid += position - shrunk
        return shrunk


def descend(objective: Objective, l1: float, options: FitOptions) -> tuple[Floats, list[float]]:
    """Runs the epochs. Gives the last point, and the objective at the start and after each."""
    assert options.epochs
    assert options.learning_rate
    design, size = objective.design, options.batch_size
    if size is not None and size >= design.n_rows:
        size = None
    n_steps = options.epochs * math.ceil(design.n_rows / (size or design.n_rows))
    remedy = "Lower `epochs` or raise `batch_size`, or leave `solver` out."
    check_limit(n_steps, MAX_DESCENT_STEPS, "steps (epochs × batches)", remedy)

    axes, random = _Axes(objective, options.standardize), np.random.RandomState(options.seed)
    rate = options.learning_rate / design.total_weight
    position = np.zeros_like(objective.start)
    value, gradient = objective.value_and_gradient(position)
    values = [value]
    with np.errstate(all="ignore"):
        shrink = _Shrinker(np.where(objective.l1 > 0, rate * l1, 0), keeps_debts=size is not None)
        while len(values) <= options.epochs and math.isfinite(value):
            for batch in (
                design.batches(random.permutation(design.n_rows), size) if size else [None]
            ):
                if batch is not None:
                    gradient = objective.estimated_gradient(axes.point(position), batch)
                position = position - rate * axes.along(gradient)
                if l1:
                    position = shrink(position)
            value, gradient = objective.value_and_gradient(axes.point(position))
            values.append(value)
    allowed = values[0] * (_RISE_OF_MINI_BATCHES if size else _RISE_OF_FULL_BATCHES)
    if not all(last <= allowed for last in values[-_EPOCHS_JUDGED:]):
        raise _diverged(options, values[0] / design.total_weight, value / design.total_weight)
    return axes.point(position), values


def _diverged(options: FitOptions, first: float, last: float) -> LinserveError:
    ending = f"went to {last:.3g}" if math.isfinite(last) else "overflowed"
    scaling = "" if options.standardize else ", set `standardize` to true"
    return LinserveError(
        "diverged",
        f"Gradient descent diverged: from {first:.3g}, the mean loss "
        f"{'swung up and down' if last <= first else ending}. Lower `learning_rate` from "
        f"{options.learning_rate:g}{scaling}, or leave `solver` out.",
    )
