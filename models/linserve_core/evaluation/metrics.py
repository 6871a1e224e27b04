"""Metrics from probabilities and the actual classes."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from linserve_core.errors import Notice, quote_some
from linserve_core.evaluation.ranking import Ranking, ranking_scores
from linserve_core.evaluation.report import (
    Averages,
    ClassFigures,
    Curves,
    EvaluatedOn,
    Figures,
    Metrics,
    PooledFigures,
)
from linserve_core.model import Model
from linserve_core.records import Floats, Indices, Label, finite_or_none

_FEWEST_ROWS_TO_JUDGE = 10
_POINTS_PER_CURVE = 300
_POINTS_IN_ALL_CURVES = 6_000
# As in scikit-learn: one row that is certain and wrong costs 36, not infinity.
_LEAST_PROBABILITY = np.finfo(np.float64).eps


def measure(
    model: Model,
    probabilities: Floats,
    actual: Indices,
    evaluated_on: EvaluatedOn,
    notices: Sequence[Notice] = (),
    fold_sizes: Sequence[int] = (),
) -> Metrics:
    """`model` supplies the classes and the decision rule; the rows come fold after fold."""
    classes, positive, n_rows = model.classes, model.positive_place, len(actual)
    cells = actual * len(classes) + model.decide(probabilities)
    confusion = np.bincount(cells, minlength=len(classes) ** 2).reshape(len(classes), -1)
    right, support, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    auc, average_precision, curves = _rank(model, probabilities, actual, fold_sizes)
    with np.errstate(invalid="ignore"):
        by_class = {
            "precision": right / predicted,
            "recall": right / support,
            "f1": 2 * right / (support + predicted),
            "auc": auc,
            "average_precision": average_precision,
        }
    figures = [
        {name: finite_or_none(values[place]) for name, values in by_class.items()}
        for place in range(len(classes))
    ]
    macro = _average(by_class, np.ones(len(classes)))
    accuracy = right.sum() / n_rows
    of_actual = probabilities[np.arange(n_rows), actual]
    squared_error = np.mean(np.vecdot(probabilities, probabilities) - 2 * of_actual + 1)
    return Metrics(
        **(macro.model_dump() if positive is None else figures[positive]),
        evaluated_on=evaluated_on,
        n_rows=n_rows,
        folds=len(fold_sizes) or None,
        classes=classes,
        positive=model.positive,
        threshold=model.threshold,
        confusion_matrix=confusion.tolist(),
        accuracy=accuracy,
        baseline_accuracy=support.max() / n_rows,
        log_loss=-np.log(np.maximum(of_actual, _LEAST_PROBABILITY)).mean(),
        brier=max(squared_error, 0) / (1 if positive is None else 2),
        per_class=[
            ClassFigures(label=label, support=int(count), **own)
            for label, count, own in zip(classes, support, figures, strict=True)
        ],
        averages=Averages(
            macro=macro,
            micro=PooledFigures(precision=accuracy, recall=accuracy, f1=accuracy),
            weighted=_average(by_class, support.astype(np.float64)),
        ),
        curves=curves,
        warnings=[*notices, *_caveats(classes, support, predicted)],
    )


def _rank(
    model: Model, probabilities: Floats, actual: Indices, fold_sizes: Sequence[int]
) -> tuple[Floats, Floats, Curves]:
    auc, average_precision = np.empty((2, len(model.classes)))
    points = min(_POINTS_PER_CURVE, _POINTS_IN_ALL_CURVES // len(model.classes))
    folds = [slice(*ends) for ends in pairwise(accumulate(fold_sizes, initial=0))]
    roc, precision_recall = [], []
    for place, label in enumerate(model.classes):
        scores, is_own = ranking_scores(probabilities, place), actual == place
        ranking = Ranking(scores, is_own)
        # Each fold's model has its own intercept, so a pair from two folds would measure that.
        within = [Ranking(scores[rows], is_own[rows]) for rows in folds] or [ranking]
        right, pairs = np.sum([fold.pairs() for fold in within], axis=0)
        auc[place] = right / pairs if pairs else np.nan
        average_precision[place] = ranking.average_precision()
        if ranking.positives and model.positive_place in (None, place):
            precision_recall.append(ranking.precision_recall(label, points))
            if ranking.negatives:
                roc.append(ranking.roc(label, points))
    return auc, average_precision, Curves(roc=roc, precision_recall=precision_recall)


def _average(by_class: dict[str, Floats], weights: Floats) -> Figures:
    def of_defined(values: Floats) -> float | None:
        defined = ~np.isnan(values)
        total = weights[defined].sum()
        return float(values[defined] @ weights[defined] / total) if total else None

    # Leaving out a class that has rows but is never predicted would reward the model for that.
    has_rows = ~np.isnan(by_class["recall"])
    precision = np.where(has_rows, np.nan_to_num(by_class["precision"]), by_class["precision"])
    counted = by_class | {"precision": precision}
    return Figures(**{name: of_defined(values) for name, values in counted.items()})


def _caveats(classes: list[Label], support: Indices, predicted: Indices) -> list[Notice]:
    caveats = [
        (
            "few_examples",
            (support > 0) & (support < _FEWEST_ROWS_TO_JUDGE),
            f"Fewer than {_FEWEST_ROWS_TO_JUDGE} of the evaluated rows are {{}}, too few to judge "
            "by: one row more or less would move the figures a lot.",
        ),
        (
            "undefined_metric",
            support == 0,
            "No evaluated row is {}, so recall, AUC and average precision are undefined there and "
            "left out of the averages.",
        ),
        (
            "undefined_metric",
            support == support.sum(),
            "Every evaluated row is {}, so with nothing to rank it against, AUC is undefined.",
        ),
        (
            "undefined_metric",
            predicted == 0,
            "No row was predicted as {}, so precision is undefined there. If it has rows, the "
            "averages count that as 0.",
        ),
    ]
    return [
        Notice(code=code, message=text.format(quote_some([classes[p] for p in places])))
        for code, applies, text in caveats
        if len(places := np.flatnonzero(applies))
    ]
