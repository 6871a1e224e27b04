"""Fitting a sum of effects one at a time, while learning how firmly to penalise each.

Each effect's strength follows the Fellner–Schall update (Wood and Fasiolo, 2017), which climbs the
marginal likelihood. So no rows are set aside, and an effect that the rows don't bear out shrinks
to nothing. Each is judged as if the others were known, which spares the full Hessian.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import linalg

from linserve_core.matrices.base import Matrix
from linserve_core.records import Floats, Indices
from linserve_core.solvers.linear_systems import BlockInverse
from linserve_core.solvers.losses import Curvature, Loss

_WEAKEST, _STRONGEST, _LARGEST_CHANGE = 1e-3, 1e6, 10
# The update converges slowly, so it is overdone a little.
_HASTE = 1.3
# Effects that overlap each count the freedom that they share, which smooths large ones too much.
_SHARED_FREEDOM, _LARGE_FREEDOM = 0.3, 10
_FACTORS = 0.3, 1, 3
_SWEEPS, _HALVINGS = 2, 8
# Each score is solved for as if the others stood still, and so would overshoot.
_STEP_OF_SEVERAL_SCORES = 0.75


@dataclass(eq=False)
class Effect:
    """Some terms, with a penalty of strength / 2 · βᵀ·roughness·β on each score's weights."""

    matrix: Matrix
    roughness: Floats
    """A matrix, or for terms that seldom meet in a row, the diagonal of one."""
    strength: float
    weights: Floats
    """Terms × scores."""
    is_learnt: bool = True
    grams: Floats = field(default_factory=lambda: np.empty(0))
    """For each score, the loss's curvature, laid out as `roughness`."""

    @property
    def penalty(self) -> Floats:
        return self.strength * self.roughness

    @property
    def freedom(self) -> float:
        """About how many weights' worth of the rows it fits."""
        return float(np.vdot(self.inverse.inverses, self.grams))

    def penalty_gradient(self) -> Floats:
        return (
            self.penalty @ self.weights
            if self.penalty.ndim == 2
            else self.penalty[:, None] * self.weights
        )

    def prepare(self, curvatures: Floats | None) -> None:
        """Inverts its block of the Hessian. With None, it reuses the last Gram matrices."""
        if curvatures is not None and self.roughness.ndim == 2:
            self.grams = self.matrix.grams(curvatures)
        elif curvatures is not None:
            self.grams = self.matrix.squared().transposed_times(curvatures).T
        self.inverse = BlockInverse(self.grams + self.penalty)

    def learn_strength(self) -> None:
        """Its freedom over its roughness, with a weak prior against large effects."""
        if self.is_learnt:
            freedom, large = self.freedom, _LARGE_FREEDOM * self.weights.shape[1]
            freedom *= 1 - _SHARED_FREEDOM * freedom / (freedom + large)
            change = (freedom + self.strength**-0.5) / (
                np.vdot(self.weights, self.penalty_gradient()) + 1e-12
            )
            change = np.clip(change**_HASTE, 1 / _LARGEST_CHANGE, _LARGEST_CHANGE)
            self.strength = float(np.clip(self.strength * change, _WEAKEST, _STRONGEST))

    def choose_roughness(self, choices: list[Floats]) -> None:
        """The one with most evidence, at a few strengths. The first is favoured by one nat."""
        tried = [(self.strength * factor, own) for own in choices for factor in _FACTORS]
        evidence = np.array([self.evidence(strength * own) for strength, own in tried])
        evidence[: len(_FACTORS)] += 1
        self.strength, self.roughness = tried[evidence.argmax()]

    def evidence(self, penalty: Floats | None = None) -> float:
        """How much likelier the labels are with it than without, in nats, by Laplace's method.

        That is under its own penalty, or under another.
        """
        penalty = self.penalty if penalty is None else penalty
        # Softmax has one score more than it needs, and its scores' own curvatures say too little.
        n_scores = self.weights.shape[1]
        needed = max(n_scores - 1, 1) / n_scores
        grams = self.grams / needed
        slopes = (grams + self.penalty) @ self.weights.T[:, :, None]
        factors = np.linalg.cholesky(grams + penalty)
        fitted = linalg.solve_triangular(factors, slopes, lower=True, check_finite=False)
        occam = np.log(factors.diagonal(axis1=1, axis2=2) / np.linalg.cholesky(penalty).diagonal())
        return float(np.vdot(fitted, fitted) / 2 - needed * occam.sum())


@dataclass(eq=False)
class LinearEffect(Effect):
    """The numbers' straight parts, each with a strength of its own between two bounds."""

    bounds: tuple[Floats, Floats] | None = None

    def learn_strength(self) -> None:
        if self.bounds:
            freedoms = np.vecdot(self.inverse.inverses, self.grams).sum(axis=0)
            wanted = freedoms / (np.vecdot(self.weights, self.weights) + 1e-12)
            self.roughness = np.diag(np.clip(wanted, *self.bounds))


class Backfitting:
    """Rows in memory, and their scores under the effects so far."""

    def __init__(self, loss: Loss, classes: Indices, row_weights: Floats) -> None:
        self._loss, self._classes, self._row_weights = loss, classes, row_weights
        self._scores: Floats | float = 0
        self.effects: list[Effect] = []

    def add(self, effect: Effect) -> None:
        self._scores = np.ascontiguousarray(self._scores + effect.matrix.times(effect.weights))
        self.effects.append(effect)

    def remove(self, effect: Effect) -> None:
        self._scores = self._scores - effect.matrix.times(effect.weights)
        self.effects.remove(effect)

    def derivatives(self) -> tuple[Floats, Curvature]:
        """Of each row's weighted loss, in its scores."""
        scores = np.asarray(self._scores)
        slopes = self._loss.values_and_slopes(scores, self._classes)[1] * self._row_weights[:, None]
        return slopes, self._loss.curvature(scores, self._classes).scaled(self._row_weights)

    def run(self, n_steps: int) -> None:
        """Newton's steps, each followed by an update of the strengths."""
        for step in range(n_steps):
            slopes, curvature = self.derivatives()
            diagonal = None if step % 2 else curvature.diagonal
            for effect in self.effects:
                effect.prepare(diagonal)
            self._step(slopes, curvature)
            for effect in self.effects:
                effect.learn_strength()

    def _step(self, slopes: Floats, curvature: Curvature) -> None:
        """Gauss–Seidel on the loss's quadratic model, cut short until the loss agrees."""
        starts, moves = [effect.weights for effect in self.effects], np.zeros_like(slopes)
        value = self._value(moves)
        damping = 1 if slopes.shape[1] == 1 else _STEP_OF_SEVERAL_SCORES
        for effect in self.effects * _SWEEPS:
            step = -damping * effect.inverse(
                effect.matrix.transposed_times(slopes) + effect.penalty_gradient()
            )
            effect.weights = effect.weights + step
            moves += (move := effect.matrix.times(step))
            slopes += curvature.times(move)
        for halving in range(_HALVINGS, -1, -1):
            if self._value(moves) <= value:
                break
            share = 0.5 if halving else 0
            moves *= share
            for effect, start in zip(self.effects, starts, strict=True):
                effect.weights = start + share * (effect.weights - start)
        self._scores = self._scores + moves

    def _value(self, moves: Floats) -> float:
        losses, _ = self._loss.values_and_slopes(self._scores + moves, self._classes)
        penalty = (
            sum(np.vdot(effect.weights, effect.penalty_gradient()) for effect in self.effects) / 2
        )
        return float(losses @ self._row_weights + penalty)
