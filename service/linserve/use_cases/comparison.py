"""The answer to a comparison, apart from the fitting so that the server needn't load SciPy."""

from typing import Any

from linserve.readers.table import Reading
from linserve_core.errors import Notice, counted
from linserve_core.metrics.results import Difference, EvaluatedOn, Headline, Intervals
from linserve_core.options import CRITERION_NAMES, Criterion, Kind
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


def verdict(candidates: list[Candidate], criterion: Criterion, common: list[Notice]) -> str:
    """Says in a sentence or two which candidate won, and how far the rows bear that out."""
    best, *others = sorted(candidates, key=lambda candidate: candidate.rank)
    figure, what = getattr(best, criterion), CRITERION_NAMES[criterion]
    if figure is None:
        return f"These rows give no {what}, so the candidates are ranked by log loss."
    tied = [other for other in others if getattr(other, criterion) == figure]
    close = [other for other in others if not other.clearly_worse and other not in tied]
    worse = [other for other in others if other.clearly_worse]
    sentences = [
        f"{_names([best, *tied])} {'share' if tied else 'has'} the best {what}, {figure:.3f}."
    ]
    if close:
        them = "them" if tied else "it"
        sentences += [f"But {counted(best.n_rows, 'row')} can't tell {them} from {_names(close)}."]
    if worse:
        sentences += [f"That is clearly better than {_names(worse)}."]
    for other_criterion, name in CRITERION_NAMES.items():
        gaps = (other.difference_from_best[other_criterion] for other in tied + close)
        if any(gap and gap.is_clear for gap in gaps):
            sentences += [f"They do differ in {name}: see `rank_by` '{other_criterion}'."]
            break
    else:
        if tied and not close:
            sentences += [f"{counted(best.n_rows, 'row')} can't tell them apart."]
    if not any(c.intervals.auc and c.intervals.auc[0] > 0.5 for c in candidates):
        sentences += ["None is clearly better than chance."]
    if any(notice.code == "leakage" for notice in common + best.warnings):
        sentences += ["A column may give the label away: see `leakage` in the warnings."]
    if best.evaluated_on == "training":
        sentences += ["These are the training rows, which favour a model that memorises them."]
    return " ".join(sentences)


def _names(candidates: list[Candidate]) -> str:
    *first, last = (repr(candidate.name) for candidate in candidates)
    return f"{', '.join(first)} and {last}" if first else last
