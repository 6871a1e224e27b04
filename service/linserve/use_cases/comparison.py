"""The answer to a comparison, apart from the fitting so that the server needn't load SciPy."""

from typing import Any

from linserve.readers.table import Reading
from linserve_core.analysis.findings import LikelihoodRatio
from linserve_core.errors import Notice, counted
from linserve_core.metrics.results import Difference, EvaluatedOn, Headline, Intervals, Segment
from linserve_core.options import CRITERION_NAMES, Criterion, Kind
from linserve_core.records import OPTIONAL, Label, Record

_MOST_TESTS_TOLD, _SIGNIFICANT = 3, 0.05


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
    aic: float | None
    """Of its fit to all the rows. Null unless that is by plain maximum likelihood."""
    bic: float | None
    """Null when `aic` is."""
    segments: list[Segment] | None = OPTIONAL
    """With `segment_by`, its main figures for each value of those columns."""
    warnings: list[Notice]
    """What to know about this candidate alone."""


class NestedTest(LikelihoodRatio):
    """The likelihood-ratio test of one candidate against another that is nested in it."""

    smaller: str
    """The name of the one with fewer terms."""
    larger: str
    """The name of the one that adds to them."""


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
    tests: list[NestedTest]
    """One for each two candidates with an `aic`, of which one is nested in the other."""
    plot: str | None
    """For two columns, the rows and each candidate's decision boundary, as an SVG file's text."""
    input: Reading
    """How the posted rows were read."""
    warnings: list[Notice]
    """What holds for every candidate."""


def verdict(
    candidates: list[Candidate], criterion: Criterion, common: list[Notice], tests: list[NestedTest]
) -> str:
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
        them, by = "them" if tied else "it", f" by {what}" * bool(tests)
        rows = counted(best.n_rows, "row")
        sentences += [f"But {rows} can't tell {them} from {_names(close)}{by}."]
    if worse:
        sentences += [f"That is clearly better than {_names(worse)}."]
    for other_criterion, name in CRITERION_NAMES.items():
        gaps = (other.difference_from_best[other_criterion] for other in tied + close)
        if any(gap and gap.is_clear for gap in gaps):
            sentences += [f"They do differ in {name}."]
            break
    else:
        if tied and not (close or tests):
            sentences.insert(1, f"{counted(best.n_rows, 'row')} can't tell them apart.")
    of_best = [own for own in tests if best.name in (own.smaller, own.larger)]
    sentences += map(_finding, (of_best or tests)[:_MOST_TESTS_TOLD])
    if not any(c.intervals.auc and c.intervals.auc[0] > 0.5 for c in candidates):
        sentences += ["None is clearly better than chance."]
    if any(notice.code == "leakage" for notice in common + best.warnings):
        sentences += ["A column may give the label away: see the warnings."]
    if best.evaluated_on == "training":
        sentences += ["These are the training rows, which favour a model that memorises them."]
    return " ".join(sentences)


def _finding(test: NestedTest) -> str:
    p_value = test.p_value or 0
    fits = "fits clearly better" if p_value < _SIGNIFICANT else "is not shown to fit better"
    figure = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    return f"By the likelihood-ratio test, {test.larger!r} {fits} than {test.smaller!r} ({figure})."


def _names(candidates: list[Candidate]) -> str:
    *first, last = (repr(candidate.name) for candidate in candidates)
    return f"{', '.join(first)} and {last}" if first else last
