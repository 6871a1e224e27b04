"""What each threshold of a two-class version would cost, in misses and false alarms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from linserve.registry.artifact import Artifact
from linserve.registry.store import Stored
from linserve.requests import ReportOptions
from linserve_core.errors import LinserveError
from linserve_core.metrics.tally import Tally
from linserve_core.options import refuse_option
from linserve_core.records import Record

_LISTED = [0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]


class Cut(Record):
    """How the rows that judged a version fare at one threshold."""

    threshold: float
    """The least probability predicted as positive."""
    flagged: float
    """The share of the rows that are predicted as positive."""
    found: float
    """How many positive rows are predicted so."""
    missed: float
    """How many are not."""
    false_alarms: float
    """How many other rows are predicted as positive."""
    precision: float | None
    """Null if no row is flagged."""
    recall: float | None
    """Null if no row is positive."""
    cost: float
    """Of the misses and the false alarms together."""


class Thresholds(Record):
    """A version's thresholds, priced."""

    model: str
    """The model's name."""
    version: int
    """The version."""
    cost_fp: float
    """The price of a false alarm."""
    cost_fn: float
    """That of a miss."""
    cheapest: float
    """The threshold that costs least, of the version's own and those of two digits."""
    thresholds: list[Cut]
    """Some round ones, the version's own and the cheapest, rising."""


@dataclass(frozen=True)
class Pricing:
    """The rows that judged a version, with a price on each kind of mistake."""

    tally: Tally
    own: float
    """The version's threshold."""
    of_false_alarm: float
    of_miss: float
    is_stated: bool
    """Whether anyone gave a price."""

    @classmethod
    def of(cls, artifact: Artifact, options: ReportOptions) -> Self | None:
        """None for a version with no threshold, or no counts of its rows."""
        counts, own = artifact.threshold_counts, artifact.model.threshold
        if counts is None or own is None:
            return None
        rule = artifact.options.get("threshold")
        stated = (rule if isinstance(rule, dict) else {}) | options.model_dump(exclude_none=True)
        is_stated = "cost_fp" in stated or "cost_fn" in stated
        return cls(counts.tally, own, stated.get("cost_fp", 1), stated.get("cost_fn", 1), is_stated)

    def cut(self, threshold: float) -> Cut:
        counts = self.tally.confusion(self.tally.nearest_threshold(threshold))
        (passed, false_alarms), (missed, found) = counts.tolist()
        flagged = found + false_alarms
        return Cut(
            threshold=threshold,
            flagged=flagged / (flagged + passed + missed),
            found=found,
            missed=missed,
            false_alarms=false_alarms,
            precision=found / flagged if flagged else None,
            recall=found / (found + missed) if found + missed else None,
            cost=self.of_false_alarm * false_alarms + self.of_miss * missed,
        )

    @cached_property
    def cheapest(self) -> float:
        """Of the version's own and those of two digits, from 0.00001 up."""
        typed = [float(f"{digits}e{power}") for power in range(-6, -1) for digits in range(10, 100)]
        return min([self.own, *typed], key=lambda t: (self.cut(t).cost, abs(t - self.own)))

    @property
    def cuts(self) -> list[Cut]:
        return list(map(self.cut, sorted({*_LISTED, self.own, self.cheapest})))


def thresholds(stored: Stored, options: ReportOptions) -> Thresholds:
    """The report's table of thresholds, as data."""
    if (n_classes := len(stored.artifact.model.classes)) > 2:
        cause = f"Only a version of two classes has a threshold, and this has {n_classes}."
        raise LinserveError("not_two_classes", cause)
    if (pricing := Pricing.of(stored.artifact, options)) is None:
        refuse_option("This version kept no counts for other thresholds. Train it again.")
    return Thresholds(
        model=stored.identity.model,
        version=stored.identity.version,
        cost_fp=pricing.of_false_alarm,
        cost_fn=pricing.of_miss,
        cheapest=pricing.cheapest,
        thresholds=pricing.cuts,
    )
