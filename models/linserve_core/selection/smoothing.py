"""Choosing a model's curves and pairs, and how smooth each is, from rows in memory."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from linserve_core.data.in_memory import MemoryDataset
from linserve_core.features.axes import Axis
from linserve_core.features.encoder import Encoder
from linserve_core.features.grids import Grid
from linserve_core.features.smooth import Smooths
from linserve_core.matrices.base import Matrix
from linserve_core.matrices.sparse import OneHotMatrix
from linserve_core.options import FitOptions
from linserve_core.records import Floats
from linserve_core.selection.knots import column_axes
from linserve_core.selection.screening import Finding, Screen
from linserve_core.solvers.backfitting import Backfitting, Effect, LinearEffect
from linserve_core.solvers.losses import plain_loss
from linserve_core.solvers.roughness import TEXTURES, Texture, roughness

_MOST_CURVES, _MOST_AXES_PAIRED, _MOST_NUMBERS_TOGETHER = 200, 60, 400
_ROUNDS, _PAIRS_IN_ROUND, _PAIRS_OF_AXIS_IN_ROUND = 4, 16, 6
_MOST_WEIGHTS_OF_PAIRS, _MOST_CELLS_SCREENED = 200_000, 2e8
_FIRST_STRENGTH, _LEAST_L2 = 3, 1e-3
_LEAST_FREEDOM = 0.1
# The screen's evidence is rough, so a pair gets in on a part of the odds against it.
_LENIENCE = 0.4
# In nats: what it costs to choose an effect, what all need between them, and what is plenty.
_COST_OF_CHOICE, _EVIDENCE_TO_LEAVE_PLAIN, _AMPLE_EVIDENCE = 1, 5, 50


class Smoothing:
    """A search that starts from the plain fit, adds curves and then pairs, and prunes them.

    `stands_for` is how many training rows each of these stands for.
    """

    def __init__(
        self,
        rows: MemoryDataset,
        stands_for: Floats,
        encoder: Encoder,
        options: FitOptions,
        l2: float,
    ) -> None:
        self._rows, self._encoder, self._options = rows, encoder, options
        self._coded, self._shares = encoder.coded(rows.features), stands_for / stands_for.sum()
        loss = plain_loss(len(rows.classes))
        self._intercepts = loss.start(rows.class_totals)
        self._fit = Backfitting(loss, rows.labels.codes, rows.weights_or_ones)
        self._penalties = l2 / encoder.penalty_sizes(bool(options.standardize)) ** 2
        self._grids: dict[Effect, Grid] = {}
        self._named: set[Effect] = set()
        self._n_pairs = 0

    @property
    def effects(self) -> list[Effect]:
        """In the order of the encoder's terms."""
        return self._fit.effects

    def run(self) -> Smooths:
        """The curves and pairs that were named, and with `flexible`, those that earn a place."""
        self._add_plain_effects()
        # The rows' worth, since a weight counts copies.
        n_rows = max(float(self._rows.class_totals.sum()), len(self._rows))
        n_nodes = min(max(n_rows**0.4, 4), 16) / len(self._intercepts) ** 0.15
        coarse = column_axes(self._encoder, self._rows.features, max(int(n_nodes), 3))
        ranked = self._by_importance(coarse) if self._options.flexible else []
        self._fit.run(2)
        self._add_curves(int(min(max(n_rows**0.5 / 2, 8), 48)), ranked[:_MOST_CURVES])
        self._add_named_pairs(coarse)
        self._fit.run(4 if self._grids else 0)
        self._add_pairs(
            [axis for axis in ranked if axis.column not in (self._options.monotone or ())]
        )
        if self._grids:
            for effect, grid in self._grids.items():
                effect.choose_roughness([self._roughness(grid, own) for own in TEXTURES])
            self._fit.run(2)
            self._prune(self._evidence())
            self._fit.run(2)
        return Smooths(list(self._grids.values()))

    def _add_plain_effects(self) -> None:
        encoder, is_flexible = self._encoder, bool(self._options.flexible)
        numbers, start = encoder.numbers.transform(self._coded), len(encoder.numbers.terms)
        least, weights = np.append(0, self._penalties[1:start]), self._zeros(numbers)
        weights[0] = self._intercepts
        # Where a number has far values, its straight part may fade in favour of its curve.
        kurtoses = np.maximum((numbers.array**4).mean(axis=0) / 3, 1)
        is_narrow = numbers.width <= _MOST_NUMBERS_TOGETHER
        bounds = (least, least * kurtoses**2) if is_flexible and is_narrow else None
        self._fit.add(
            LinearEffect(numbers, np.diag(least) if is_narrow else least, 1, weights, bounds=bounds)
        )
        of_levels = self._penalties[encoder.has_role("level")].max(initial=_LEAST_L2)
        for category, levels in zip(encoder.categories, self._coded.levels.T, strict=True):
            matrix = OneHotMatrix(levels[:, None].astype(np.int32), len(category.shares))
            effect = Effect(
                matrix,
                np.ones(matrix.width),
                of_levels,
                self._zeros(matrix),
                is_flexible,
            )
            self._fit.add(effect)
        if encoder.products:
            products = encoder.products.transform(self._coded)
            own = self._penalties[encoder.has_role("product")]
            self._fit.add(Effect(products, own, 1, self._zeros(products), is_learnt=False))

    def _by_importance(self, axes: list[Axis]) -> list[Axis]:
        """By what each alone says of the labels, if there are more than can all be tried."""
        if len(axes) <= self._most_axes_paired:
            return axes
        singles = [(index,) for index in range(len(axes))]
        return [axes[own.axes[0]] for own in self._test(Screen(axes, self._coded), singles)]

    @property
    def _most_axes_paired(self) -> int:
        n_pairs = _MOST_CELLS_SCREENED / (len(self._rows) * len(self._intercepts))
        return min(_MOST_AXES_PAIRED, max(int((2 * n_pairs) ** 0.5), 10))

    def _add_curves(self, n_knots: int, tried: list[Axis]) -> None:
        named = {*(self._options.splines or ()), *(self._options.dates or ())}
        names, monotone = {axis.name for axis in tried}, self._options.monotone or ()
        for axis in column_axes(self._encoder, self._rows.features, n_knots):
            can_bend = len(axis.knots) > 2 and not (axis.cycle and axis.column in monotone)
            if can_bend and (axis.column in named or axis.name in names):
                self._add([axis], _FIRST_STRENGTH, is_named=axis.column in named)

    def _add_named_pairs(self, axes: list[Axis]) -> None:
        by_column = {axis.column: axis for axis in axes if not axis.cycle}
        for pair in self._options.surfaces:
            if set(pair) <= by_column.keys():
                self._add([by_column[column] for column in pair], _FIRST_STRENGTH, is_named=True)

    def _add_pairs(self, axes: list[Axis]) -> None:
        """In rounds, since a pair in the fit takes away the evidence for its look-alikes."""
        screen = Screen(axes := axes[: self._most_axes_paired], self._coded)
        named = [set(pair) for pair in self._options.surfaces]
        left = {
            (first, second)
            for first, second in combinations(range(len(axes)), 2)
            if {axes[first].name, axes[second].name} not in named
        }
        self._n_pairs = n_pairs = len(left)
        for _ in range(_ROUNDS):
            if not (chosen := self._choose(self._test(screen, sorted(left)), n_pairs)):
                return
            for finding in chosen:
                self._add([axes[index] for index in finding.axes], 1 / finding.variance)
            left -= {finding.axes for finding in chosen}
            self._fit.run(2)
            for effect in [own for own in self._grids if own.freedom < _LEAST_FREEDOM]:
                self._remove(effect)

    def _choose(self, findings: list[Finding], n_pairs: int) -> list[Finding]:
        """The odds against a pair fall as more prove to be real."""
        pairs = [effect for effect, grid in self._grids.items() if len(grid.axes) == 2]
        if sum(effect.weights.size for effect in pairs) > _MOST_WEIGHTS_OF_PAIRS:
            return []
        chosen, uses = list[Finding](), Counter[int]()
        for rank, finding in enumerate(findings, len(pairs) + 1):
            if (
                finding.evidence <= _LENIENCE * math.log(n_pairs / rank)
                or len(chosen) == _PAIRS_IN_ROUND
            ):
                break
            if all(uses[index] < _PAIRS_OF_AXIS_IN_ROUND for index in finding.axes):
                chosen.append(finding)
                uses.update(finding.axes)
        return chosen

    def _evidence(self) -> dict[Effect, float]:
        return {effect: effect.evidence() for effect in self._grids if effect not in self._named}

    def _prune(self, evidence: dict[Effect, float]) -> None:
        """If all that was found could be luck, the plain fit stands."""
        pairs = sorted(
            (own for own in evidence if self._grids[own].axes[1:]), key=evidence.__getitem__
        )
        odds = {own: math.log(self._n_pairs / rank) for rank, own in enumerate(reversed(pairs), 1)}
        net = {own: gain - odds.get(own, 0) - _COST_OF_CHOICE for own, gain in evidence.items()}
        total = sum(max(gain, 0) for gain in net.values())
        for effect, gain in evidence.items():
            # Beside much that is real, a doubtful pair does more good than harm.
            is_spared = effect in odds and total > _AMPLE_EVIDENCE and gain > _COST_OF_CHOICE / 2
            if total < _EVIDENCE_TO_LEAVE_PLAIN or not (net[effect] > 0 or is_spared):
                self._remove(effect)

    def _test(self, screen: Screen, tried: Sequence[tuple[int, ...]]) -> list[Finding]:
        slopes, curvature = self._fit.derivatives()
        return screen.test(tried, slopes, curvature.diagonal)

    def _add(self, axes: list[Axis], strength: float, *, is_named: bool = False) -> None:
        matrix = Smooths([Grid(axes=axes, means=[])]).transform(self._coded)
        grid = Grid(axes=axes, means=matrix.transposed_times(self._shares).tolist())
        effect = Effect(matrix, self._roughness(grid, "usual"), strength, self._zeros(matrix))
        self._fit.add(effect)
        self._grids[effect] = grid
        self._named |= {effect} if is_named else set()

    def _roughness(self, grid: Grid, texture: Texture) -> Floats:
        # Each part of a monotone effect is held to that, so a surface must carry its own slope.
        is_held = any(axis.column in (self._options.monotone or ()) for axis in grid.axes)
        return roughness(grid, texture, has_main_effects=is_held and len(grid.axes) == 2)

    def _remove(self, effect: Effect) -> None:
        if effect not in self._named:
            self._fit.remove(effect)
            del self._grids[effect]

    def _zeros(self, matrix: Matrix) -> Floats:
        return np.zeros((matrix.width, len(self._intercepts)))
