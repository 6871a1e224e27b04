"""Filling in the options' defaults, and refusing those that can't be honoured together."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from linserve_core.data.labels import find_class, label_text
from linserve_core.errors import quote, quote_some
from linserve_core.limits import MAX_WEIGHT
from linserve_core.options import EvaluationOptions, FitOptions, Kind, refuse_option
from linserve_core.records import Label

AnyFitOptions = TypeVar("AnyFitOptions", bound=FitOptions)
AnyEvaluation = TypeVar("AnyEvaluation", bound=EvaluationOptions)

DEFAULT_L2 = 1.0
DEFAULT_THRESHOLD = 0.5
DEFAULT_FOLDS = 5

_DESCENT = {
    "auto": {},
    "gd": {"learning_rate": 0.1, "epochs": 1_000},
    "sgd": {"learning_rate": 0.1, "epochs": 100, "batch_size": 32},
}
OF_STRUCTURE = ["flexible", "splines", "dates", "text", "monotone"]
_OF_DESCENT = ["learning_rate", "epochs", "batch_size"]
_OF_REGRESSION = ["l2", "l1", "solver", *_OF_DESCENT, "firth", "focal_gamma"]
# Leaves room for priors typed as 0.33, 0.33, 0.33.
_PRIOR_SUM_TOLERANCE = 0.011


def resolve_fit(options: AnyFitOptions, classes: Sequence[Label]) -> AnyFitOptions:
    """Checks options against each other and the classes, and fills in every default.

    Those that don't apply are left as None.
    """
    kind = options.kind or ("logistic" if len(classes) == 2 else "softmax")
    if options.firth and kind == "softmax" and len(classes) > 2:
        refuse_option(
            f"`firth` fits two classes at a time, and there are {len(classes)}. Set `kind` to "
            "'logistic' for one-vs-rest, or leave it out."
        )
    _check_structure(options, kind, len(classes))
    filled = {
        "kind": kind,
        "standardize": options.standardize is not False,
        "far_values": options.far_values or "auto",
        "seed": options.seed or 0,
        "class_weight": _class_weights(options, classes),
        **(_of_lda(options, classes) if kind == "lda" else _of_regression(options)),
        **_decision(options, classes),
    }
    return options.model_copy(update=filled)


def resolve_evaluation(options: AnyEvaluation) -> AnyEvaluation:
    """Checks how the rows are to be set aside, and fills in the default number of folds."""
    if options.folds == 1:
        refuse_option("`folds` must be 2 or more, or 0 to score the training rows.")
    if options.holdout is not None and options.folds is not None:
        refuse_option("`holdout` replaces the folds, so give `holdout` or `folds`, not both.")
    if options.folds is None and options.holdout is None:
        return options.model_copy(update={"folds": DEFAULT_FOLDS})
    return options


def _refuse(options: FitOptions, names: Sequence[str], reason: str) -> None:
    """A value that asks for nothing, such as an `l2` of 0 with LDA, holds and is let through."""
    for name in names:
        if getattr(options, name) not in (None, "auto" if name == "solver" else 0):
            refuse_option(f"`{name}` {reason}.")


def _check_structure(options: FitOptions, kind: Kind, n_classes: int) -> None:
    if options.monotone and n_classes > 2:
        refuse_many_classes("monotone", n_classes)
    for first, second in options.interactions or ():
        if first == second:
            refuse_option(f"`interactions` pairs {quote(first)} with itself. List it in `splines`.")
    for name in filter(lambda name: getattr(options, name), OF_STRUCTURE):
        if kind == "lda":
            refuse_option(f"`{name}` applies to logistic and softmax, not to LDA.")
        _refuse(options, ["l1", "firth", "solver"], f"can't go with `{name}`. Leave one out")


def _of_regression(options: FitOptions) -> dict[str, object]:
    _refuse(options, ["shrinkage", "priors"], "applies only with `kind` set to 'lda'")
    if options.firth:
        _refuse(options, ["l2", "l1"], "can't go with `firth`, which is a penalty of its own")
        _refuse(options, ["solver", "focal_gamma"], "can't go with `firth`. Leave one out")
    solver = options.solver or "auto"
    if solver == "auto":
        _refuse(options, _OF_DESCENT[:2], "applies only with `solver` set to 'gd' or 'sgd'")
    if solver != "sgd":
        _refuse(options, ["batch_size"], "applies only with `solver` set to 'sgd'")
    defaults = {
        "l2": 0.0 if options.firth else DEFAULT_L2,
        "l1": 0.0,
        "solver": solver,
        "firth": False,
        "focal_gamma": 0.0,
        **_DESCENT[solver],
    }
    unset = {name: value for name, value in defaults.items() if getattr(options, name) is None}
    return unset | {"shrinkage": None}


def _of_lda(options: FitOptions, classes: Sequence[Label]) -> dict[str, object]:
    _refuse(options, ["l2", "l1"], "applies to logistic and softmax; LDA has `shrinkage`")
    _refuse(options, _OF_REGRESSION, "applies to logistic and softmax, not to LDA")
    if options.priors is not None:
        _refuse(options, ["class_weight", "resample"], "would be undone by `priors`. Keep one")
    own = {"shrinkage": options.shrinkage or 0.0, "priors": _priors(options.priors, classes)}
    return dict.fromkeys(_OF_REGRESSION) | own


def _decision(options: FitOptions, classes: Sequence[Label]) -> dict[str, object]:
    positive, threshold = options.positive, options.threshold
    if len(classes) > 2:
        if positive is not None or threshold is not None:
            refuse_many_classes("threshold" if positive is None else "positive", len(classes))
        return {}
    if isinstance(threshold, dict):
        _check_rule(threshold)
    return {
        "positive": classes[1 if positive is None else find_class(classes, positive, "positive")],
        "threshold": DEFAULT_THRESHOLD if threshold is None else threshold,
    }


def refuse_many_classes(option: str, n_classes: int) -> None:
    refuse_option(f"`{option}` needs two classes, and there are {n_classes}. Leave it out.")


def _check_rule(rule: dict[str, float]) -> None:
    if rule.keys() == {"cost_fp", "cost_fn"}:
        if not all(0 < cost <= MAX_WEIGHT for cost in rule.values()):
            refuse_option(
                f"In `threshold`, both costs must be above 0, and {MAX_WEIGHT:g} at most."
            )
    elif list(rule) in (["min_precision"], ["min_recall"]):
        if not all(0 < floor <= 1 for floor in rule.values()):
            refuse_option("In `threshold`, a floor must be above 0 and at most 1, such as 0.9.")
    else:
        refuse_option(
            'As a mapping, `threshold` must be one of {"min_precision": 0.9}, '
            '{"min_recall": 0.9} or {"cost_fp": 1, "cost_fn": 5}.'
        )


def _class_weights(options: FitOptions, classes: Sequence[Label]) -> str | dict[str, float] | None:
    if not isinstance(options.class_weight, dict):
        return options.class_weight
    given = _by_index(options.class_weight, classes, "class_weight")
    if not all(1 / MAX_WEIGHT <= weight <= MAX_WEIGHT for weight in given.values()):
        refuse_option(
            f"Each `class_weight` must be above 0: from {1 / MAX_WEIGHT:g} to {MAX_WEIGHT:g}."
        )
    if set(given.values()) <= {1}:
        return None
    return {label_text(label): given.get(index, 1.0) for index, label in enumerate(classes)}


def _priors(
    priors: dict[str, float] | list[float] | None, classes: Sequence[Label]
) -> dict[str, float] | None:
    if priors is None:
        return None
    if isinstance(priors, dict):
        given = _by_index(priors, classes, "priors")
    else:
        given = dict(enumerate(priors))
    if len(given) != len(classes):
        refuse_option(f"`priors` needs one number for each class: {quote_some(classes)}.")
    if min(given.values()) <= 0:
        refuse_option("Each of the `priors` must be above 0.")
    total = sum(given.values())
    if abs(total - 1) > _PRIOR_SUM_TOLERANCE:
        refuse_option(f"`priors` must add up to 1, not {total:g}.")
    return {label_text(label): given[index] / total for index, label in enumerate(classes)}


def _by_index(
    by_label: Mapping[str, float], classes: Sequence[Label], option: str
) -> dict[int, float]:
    by_index: dict[int, float] = {}
    for label, value in by_label.items():
        index = find_class(classes, label, option)
        if index in by_index:
            refuse_option(f"`{option}` names one class twice. Give each once.")
        by_index[index] = value
    return by_index
