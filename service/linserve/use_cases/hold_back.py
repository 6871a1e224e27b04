"""With `promote` unset, keeping a version that is clearly broken from replacing a sound one.

A model's skill here is its AUC above 0.5. Only its loss counts: a version may well be a little
worse, or have learnt that the world has changed.
"""

from typing import NamedTuple

import numpy as np

from linserve.registry.artifact import Artifact
from linserve.registry.compatibility import has_other_classes, has_other_target
from linserve.registry.entries import Promotion
from linserve.registry.store import Stored
from linserve_core.errors import counted, quote_some
from linserve_core.metrics.results import Metrics
from linserve_core.records import Label

_CHANCE = 0.5
# Shares of the live version's skill: at most this seems left, and not even this is sure.
_SKILL_LEFT, _SKILL_SHOWN = 0.5, 0.1
_ROWS_PER_TERM = 10
# Batches come often and may be small, so theirs is a 99.9% interval.
_WIDER_FOR_BATCHES = 1.7
_WORSE_THAN_GUESSING = 1.05
_FEWEST_ROWS_OF_CLASS, _RECALL_SOUND, _RECALL_LOST = 10, 0.7, 0.1
_LEAST_SIGNAL = 1 / 3


class _Auc(NamedTuple):
    low: float
    estimate: float
    high: float


def why_held_back(live: Stored, new: Artifact) -> Promotion | None:
    """The verdict that keeps a broken version from going live; None if it may."""
    old, number = live.artifact, live.identity.version
    is_unnamed = not (old.layout.target and new.layout.target)
    if (
        has_other_target(old.layout, new.layout)
        or (is_unnamed and has_other_classes(old, new))
        or not _is_sound(old)
    ):
        return None
    batch = new.metrics.batch if new.parent else None
    if batch and _contradicts(batch, old.metrics):
        metrics, whose = batch, f"On this batch of {counted(batch.n_rows, 'row')}, its parent's"
    elif _has_learnt_nothing(new.metrics, old.metrics):
        metrics, whose = new.metrics, "Its"
    elif batch and (lost := _lost_classes(batch, old.metrics)):
        evidence = f"Its parent found hardly any of this batch's {quote_some(lost)}."
        return _held_back(number, evidence)
    else:
        return None
    figures = {
        "criterion": "auc",
        "figure": _auc(metrics).estimate,
        "live_figure": _auc(old.metrics).estimate,
    }
    evidence = (
        f"{whose} AUC is {figures['figure']:.3f}, where chance gives 0.5 and version {number} has "
        f"{figures['live_figure']:.3f}."
    )
    return _held_back(number, evidence).model_copy(update=figures)


def follow_signal(parent: Artifact, signal_left: float) -> tuple[float, Promotion | None]:
    """Holds back updates that have worn away what told the old rows apart.

    That catches what no one batch's labels show: many small bad ones, or amounts in another unit.
    Gives the share to store with the update, and the verdict if too little is left. A version that
    is made live all the same is a new start, and so is one whose parent had nothing sure to lose.
    """
    # An update that schema 0003 stored has only its batch's figures, which can't show it sound.
    is_sound = _is_sound(parent) or parent.metrics.evaluated_on == "posted"
    if not is_sound or _has_few_rows(parent):
        return 1, None
    if signal_left >= _LEAST_SIGNAL:
        return min(signal_left, 1), None
    share = f"{max(signal_left, 0):.0%}"
    return 1, _held_back(None, f"The updates would leave {share} of what told the old rows apart.")


def _held_back(live: int | None, evidence: str) -> Promotion:
    staying = f" and version {live} stays live" if live else ""
    return Promotion(
        promoted=False,
        reason=f"This version looks broken, so it was held back{staying}. {evidence} Check that "
        "the labels are neither swapped nor out of step with their rows, and that no unit has "
        "changed. If all is well, make it live, or set `promote` to true.",
        against=live,
    )


def _has_few_rows(artifact: Artifact) -> bool:
    return bool(artifact.n_rows < _ROWS_PER_TERM * artifact.model.weights.size)


def _is_sound(artifact: Artifact) -> bool:
    """Figures that a leak or the training rows flatter are no bar for another version."""
    metrics = artifact.metrics
    return (
        _auc(metrics).low > _CHANCE
        and not (metrics.evaluated_on == "training" and _has_few_rows(artifact))
        and not any(notice.code == "leakage" for notice in artifact.warnings)
    )


def _has_learnt_nothing(new: Metrics, live: Metrics) -> bool:
    return _has_lost_skill(new, live, 1) and _share_of_skill(_auc(new).low, live) < _SKILL_SHOWN


def _contradicts(batch: Metrics, live: Metrics) -> bool:
    """Rows picked for middling scores have a low AUC too, but there the probabilities hold."""
    support = np.array([own.support for own in batch.per_class if own.support])
    # A few of many classes may be just those that are hard to tell apart.
    if 3 * len(support) <= 2 * len(batch.classes):
        return False
    guessing = -float(support @ np.log(support / support.sum()) / support.sum())
    is_misjudged = batch.log_loss > _WORSE_THAN_GUESSING * guessing
    return is_misjudged and _has_lost_skill(batch, live, _WIDER_FOR_BATCHES)


def _lost_classes(batch: Metrics, live: Metrics) -> list[Label]:
    """Two swapped among many leave the mean AUC high."""
    if len(batch.classes) == 2 or batch.classes != live.classes:
        return []
    return [
        now.label
        for was, now in zip(live.per_class, batch.per_class, strict=True)
        if min(was.support, now.support) >= _FEWEST_ROWS_OF_CLASS
        and (now.recall or 0) <= _RECALL_LOST
        and (was.recall or 0) >= _RECALL_SOUND
    ]


def _has_lost_skill(new: Metrics, live: Metrics, widening: float) -> bool:
    _, auc, high = _auc(new)
    is_clear = auc + widening * (high - auc) < _auc(live).low
    return is_clear and _share_of_skill(auc, live) < _SKILL_LEFT


def _share_of_skill(auc: float, live: Metrics) -> float:
    return (auc - _CHANCE) / (_auc(live).estimate - _CHANCE)


def _auc(metrics: Metrics) -> _Auc:
    """The AUC within its 95% interval. One that is undefined could be anything."""
    if metrics.auc is None or metrics.intervals.auc is None:
        return _Auc(0, _CHANCE, 1)
    low, high = metrics.intervals.auc
    return _Auc(min(low, metrics.auc), metrics.auc, max(high, metrics.auc))
