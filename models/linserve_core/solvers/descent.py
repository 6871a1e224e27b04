"""Gradient descent on the mean loss, from zero: over all the rows, or in shuffled mini-batches."""

import math
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

import numpy as np
from scipy.linalg.blas import dgemm

from linserve_core.errors import LinserveError
from linserve_core.limits import MAX_DESCENT_STEPS, check_limit
from linserve_core.matrices.base import Matrix
from linserve_core.options import FitOptions
from linserve_core.records import Floats, Indices
from linserve_core.solvers.derivatives import LossAndGradient, LossesAndGradients
from linserve_core.solvers.objective import Objective

# How far above its start the loss may end. Mini-batches jitter even at a sound rate.
_RISE_OF_FULL_BATCHES = 1 + 1e-9
_RISE_OF_MINI_BATCHES = 1.5
_EPOCHS_JUDGED, _EPOCHS_AT_ONCE = 2, 25
_CELLS_AT_ONCE, _MOST_CELLS_KEPT = 2**17, 2**23


class _Coordinates:
    """Descent's path depends on its coordinates, so it must use those that the user expects.

    There, each term is the encoder's term · stretch + offset.
    """

    def __init__(self, objective: Objective, standardize: bool | None) -> None:
        encoder = objective.design.encoder
        stretch, offset = encoder.scales, encoder.centres
        if standardize:
            stretch, offset = np.ones(encoder.width), -encoder.means * encoder.has_role("amount")
        self._free = objective.free
        self._stretch, self._offset = stretch[self._free], offset[self._free]

    def terms(self, matrix: Matrix) -> Floats:
        terms = np.multiply(matrix.select(self._free).toarray(), self._stretch, order="C")
        terms += self._offset
        return terms

    def point(self, position: Floats) -> Floats:
        scores = position.reshape(-1, len(self._stretch))
        weights = scores * self._stretch
        weights[:, 0] += scores @ self._offset
        return weights.ravel()

    def gradient(self, gradient: Floats) -> Floats:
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


class _MiniBatches:
    """An epoch's steps. Each is so small that calls to numpy are its cost, so it makes few."""

    def __init__(
        self, objective: Objective, coordinates: _Coordinates, size: int, rate: float
    ) -> None:
        self._objective, self._coordinates = objective, coordinates
        self._design, self._loss = objective.design, objective.loss
        self._size, self._rate, self._width = size, rate, int(objective.free.sum())
        # In these coordinates the l2 penalty's Hessian is diagonal, so ones give that diagonal.
        ones = coordinates.point(np.ones_like(objective.l2))
        self._decay = 1 - rate * coordinates.gradient(objective.l2 * ones)
        self._n_classes = len(self._design.class_totals)
        n_rows, width = self._design.n_rows, self._design.width + self._n_classes
        self._at_once = size * (_CELLS_AT_ONCE // (size * width))
        is_kept = self._at_once and n_rows * width <= _MOST_CELLS_KEPT
        self._kept = self._encoded(np.arange(n_rows)) if is_kept else None

    def run(self, position: Floats, order: Indices, shrink: _Shrinker | None) -> None:
        """Moves the position in place."""
        if not self._at_once:
            return self._run_large(position, order, shrink)
        slopes_of, decay, pace = self._loss.slopes, self._decay, -self._rate * len(order)
        by_score = position.reshape(-1, self._width).T
        for start in range(0, len(order), self._at_once):
            for terms, targets, weights in self._batches(order[start : start + self._at_once]):
                slopes = slopes_of(terms.dot(by_score), targets)
                if weights is not None:
                    slopes *= weights
                position *= decay
                # by_score += pace · termsᵀ · slopes / rows, in one call.
                dgemm(pace / len(terms), terms.T, slopes, 1.0, by_score, False, False, True)
                if shrink:
                    position[:] = shrink(position)

    def _run_large(self, position: Floats, order: Indices, shrink: _Shrinker | None) -> None:
        """The same steps, for batches too large to write out with all their zeros."""
        objective, coordinates = self._objective, self._coordinates
        for rows in _split(order, self._size):
            weights = objective.as_weights(coordinates.point(position))
            sums = LossAndGradient(self._loss, weights).of_block(self._design.take(rows))
            gradient = coordinates.gradient(objective.unpacked(sums)[1])
            position *= self._decay
            position -= self._rate * len(order) / len(rows) * gradient
            if shrink:
                position[:] = shrink(position)

    def _batches(self, rows: Indices) -> Iterator[tuple[Any, Any, Any]]:
        """Each one's terms, targets and weights, which may be None."""
        terms, targets = (
            (own.take(rows, axis=0) for own in self._kept) if self._kept else self._encoded(rows)
        )
        weights = self._design.rows.sample.weights
        of_weights = repeat(None) if weights is None else _split(weights[rows, None], self._size)
        return zip(_split(terms, self._size), _split(targets, self._size), of_weights, strict=False)

    def _encoded(self, rows: Indices) -> tuple[Any, Any]:
        block = self._design.take(rows)
        return self._coordinates.terms(block.matrix), self._loss.targets(
            block.classes, self._n_classes
        )


def _split(array: Any, size: int) -> Iterator[Any]:
    """As `np.split` would, in a tenth of the time."""
    end = len(array) - len(array) % size
    whole = array[:end].reshape(-1, size, *array.shape[1:])
    return chain(whole, [array[end:]] if end < len(array) else [])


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

    coordinates = _Coordinates(objective, options.standardize)
    random, rate = np.random.RandomState(options.seed), options.learning_rate / design.total_weight
    position = np.zeros_like(objective.start)
    value, gradient = objective.value_and_gradient(position)
    values = [value]
    with np.errstate(all="ignore"):
        shrink = _Shrinker(np.where(objective.l1 > 0, rate * l1, 0), keeps_debts=size is not None)
        batches = _MiniBatches(objective, coordinates, size, rate) if size else None
        at_once = min(_CELLS_AT_ONCE // len(position) + 1, _EPOCHS_AT_ONCE)
        while (n_left := options.epochs + 1 - len(values)) and math.isfinite(values[-1]):
            if batches:
                points = []
                for _ in range(min(n_left, at_once)):
                    batches.run(position, random.permutation(design.n_rows), shrink if l1 else None)
                    points.append(coordinates.point(position))
                values += _values_at(objective, points)
            else:
                position = position - rate * coordinates.gradient(gradient)
                position = shrink(position) if l1 else position
                value, gradient = objective.value_and_gradient(coordinates.point(position))
                values.append(value)
    allowed = values[0] * (_RISE_OF_MINI_BATCHES if size else _RISE_OF_FULL_BATCHES)
    if not all(last <= allowed for last in values[-_EPOCHS_JUDGED:]):
        raise _diverged(options, values[0] / design.total_weight, values[-1] / design.total_weight)
    return coordinates.point(position), values


def _values_at(objective: Objective, points: list[Floats]) -> list[float]:
    """The objective at each, in one pass over the rows."""
    weights = np.stack(list(map(objective.as_weights, points)), axis=1)
    losses = objective.design.sum(LossesAndGradients(objective.loss, weights))[:, 0]
    return (losses + list(map(objective.penalty, points))).tolist()


def _diverged(options: FitOptions, first: float, last: float) -> LinserveError:
    ending = f"went to {last:.3g}" if math.isfinite(last) else "overflowed"
    scaling = "" if options.standardize else ", set `standardize` to true"
    return LinserveError(
        "diverged",
        f"Gradient descent diverged: from {first:.3g}, the mean loss "
        f"{'swung up and down' if last <= first else ending}. Lower `learning_rate` from "
        f"{options.learning_rate:g}{scaling}, or leave `solver` out.",
    )
