"""The answer to a comparison."""

from typing import Any

from linserve.tables.table import Reading
from linserve_core.errors import Notice
from linserve_core.evaluation.report import Difference, EvaluatedOn, Headline, Intervals
from linserve_core.options import Criterion, Kind
from linserve_core.records import Label, Record


class Candidate(Headline):
    """One option set, and how it did."""

    name: str
    """The name that it was given, or else its kind and its own options."""
    rank: int
    """1 for the best by `rank_by`."""
    kind: Kind
    """The kind of classifier."""
    options: dict[str, Any]
    """Its options of fitting and of features, defaults included."""
    fit_seconds: float
    """The mean time of one fit, with any tuning."""
    intervals: Intervals
    """How sure its own figures are."""
    difference_from_best: dict[Criterion, Difference | None]
    """Its figure less the best candidate's, on the same rows. Null where a figure is."""
    clearly_worse: bool
    """Whether the interval of its difference in `rank_by` leaves out 0."""
    warnings: list[Notice]
    """What to know about this candidate alone."""


class Comparison(Record):
    """Several candidates, judged on the same rows."""

    verdict: str
    """The result in a sentence or two."""
    best: str
    """The name of the best candidate."""
    rank_by: Criterion
    """The figure that picked it."""
    evaluated_on: EvaluatedOn
    """Which rows the figures describe."""
    n_rows: int
    """How many rows were evaluated."""
    folds: int | None
    """How many folds were used; null unless cross-validated."""
    classes: list[Label]
    """The classes, sorted."""
    positive: Label | None
    """The class that precision, recall and F1 describe; null with three or more classes."""
    candidates: list[Candidate]
    """In the order given."""
    input: Reading
    """How the posted rows were read."""
    warnings: list[Notice]
    """What holds for every candidate."""
