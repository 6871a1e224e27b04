"""The options of fitting and of evaluation, declared once for Python, JSON and OpenAPI."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NoReturn, TypeVar

from pydantic import Field, ValidationError, field_validator
from pydantic_core import ErrorDetails

from linserve_core.data.labels import label_text
from linserve_core.errors import LinserveError, did_you_mean, quote
from linserve_core.limits import MAX_CLASSES
from linserve_core.records import Label, Record

Kind = Literal["logistic", "softmax", "lda"]
Share = Annotated[float, Field(ge=0, le=1)]
Strength = Annotated[float, Field(ge=0, le=1e12)]
Columns = Annotated[list[str], Field(max_length=200)]
Pair = Annotated[list[str], Field(min_length=2, max_length=2)]
ThresholdRule = Literal["f1"] | dict[str, float]
Criterion = Literal["auc", "log_loss", "f1", "accuracy"]
Options = TypeVar("Options", bound=Record)

CRITERION_NAMES: dict[Criterion, str] = {
    "auc": "AUC",
    "f1": "F1",
    "accuracy": "accuracy",
    "log_loss": "log loss",
}


class FitOptions(Record):
    kind: Kind | None = None
    """Default: `logistic` for two classes, else `softmax`. `logistic` on three or more classes
    is one-vs-rest."""
    flexible: bool | None = None
    """Logistic and softmax: choose curves for the numbers, the pairs of columns that interact, the
    parts of dates, and the words of free text, all from the data. Default false."""
    splines: Columns | None = None
    """Numbers whose effect is a smooth curve, and not a straight line."""
    interactions: Annotated[list[Pair], Field(max_length=100)] | None = None
    """Pairs of columns that interact, such as [["age", "sex"]]. Each is the textbook product of
    their terms, or with `flexible`, a smooth surface."""
    dates: Columns | None = None
    """Columns of dates, whose trend, weekday, season and hour are learnt."""
    text: Columns | None = None
    """Columns of free text, whose words and runs of letters are learnt."""
    monotone: dict[str, Literal["increasing", "decreasing"]] | None = None
    """With two classes, numbers that may move the positive one's probability only one way, such
    as {"debt": "increasing"}."""
    reference: dict[str, Label] | None = None
    """For a category, the level that the others are set against, such as {"plan": "Yearly"}.
    Default: its first."""
    l2: Strength | Literal["auto"] | None = None
    """Logistic and softmax minimise the summed loss + l2/2·‖β‖² + l1·‖β‖₁. Default 1; 0 is the
    plain maximum-likelihood fit; `auto` picks it by cross-validation."""
    l1: Strength | Literal["auto"] | None = None
    """The penalty that sets weak coefficients to exactly 0. Default 0; `auto` picks it by
    cross-validation. It adds to `l2`, so the pure lasso needs `l2` set to 0."""
    standardize: bool | None = None
    """Whether penalties, shrinkage and gradient descent see the number columns scaled to mean 0
    and standard deviation 1. Default true."""
    far_values: Literal["auto", "keep"] | None = None
    """With `auto`, the default, a value that a wide gap parts from the rest of its column doesn't
    decide the fit: a repeated code such as −999 gets a term of its own, and a lone one is capped.
    `keep` learns from every number as it is."""
    solver: Literal["auto", "gd", "sgd"] | None = None
    """`auto`, the default, finds the best coefficients exactly. `gd` and mini-batch `sgd` descend
    the mean loss from zero, for a set number of epochs."""
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    """`gd` and `sgd`: the constant step size. Default 0.1."""
    epochs: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """`gd` and `sgd`: passes over the rows. Default 1,000 for `gd` and 100 for `sgd`."""
    batch_size: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    """`sgd`: rows in each step. Default 32."""
    firth: bool | None = None
    """Logistic: Firth's bias-reduced fit, in place of the default penalty. It stays finite when
    the classes separate, and keeps standard errors. Default false."""
    shrinkage: Share | Literal["auto"] | None = None
    """LDA: how far the covariance is drawn towards a multiple of the identity, from 0 (the
    default) to 1, or `auto` for the Ledoit-Wolf estimate."""
    priors: dict[str, float] | list[float] | None = None
    """LDA: each class's prior probability, by label or in the order of `classes`. Default: the
    classes' shares of the rows."""
    class_weight: Literal["balanced"] | dict[str, float] | None = None
    """`balanced` gives every class the same total weight. A mapping such as {"yes": 5} multiplies
    the weight of a label's rows; labels that it leaves out keep 1."""
    resample: Literal["smote"] | None = None
    """`smote` adds synthetic rows to the smaller classes, until they match the largest. The
    metrics count real rows only."""
    focal_gamma: Annotated[float, Field(ge=0, le=10)] | None = None
    """Logistic and softmax: multiplies each row's loss by (1 − p)^γ, so that easy rows count for
    less. Default 0, the ordinary loss."""
    calibration: Literal["platt", "isotonic"] | None = None
    """Corrects the probabilities with a curve fitted to out-of-fold scores. `isotonic` needs about
    a thousand rows."""
    classes: Annotated[list[Label], Field(min_length=2, max_length=MAX_CLASSES)] | None = None
    """The labels to learn. Rows with any other are left out and counted. Default: all, except a
    label of a row or two beside classes that are all far larger."""
    positive: Label | None = None
    """With two classes, the one to detect. Default: the last in sorted order."""
    threshold: Share | ThresholdRule | None = None
    """With two classes, a row is positive when its probability is at least this. Default 0.5.
    These choose it out of fold: `f1`, {"min_precision": 0.9}, {"min_recall": 0.9}, or
    {"cost_fp": 1, "cost_fn": 5}."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] | None = None
    """Seeds the splits, SMOTE and `sgd`. The folds are those of scikit-learn's `StratifiedKFold`
    with `shuffle=True` and this `random_state`. Default 0."""

    @field_validator("priors", "class_weight", mode="before")
    @classmethod
    def _keys_as_text(cls, by_label: Any) -> Any:
        if isinstance(by_label, Mapping):
            return {label_text(label): value for label, value in by_label.items()}
        return by_label

    @field_validator("reference", mode="before")
    @classmethod
    def _levels_as_text(cls, by_column: Any) -> Any:
        """A null is the blank."""
        if isinstance(by_column, Mapping):
            pairs = by_column.items()
            return {k: "" if own is None else cls._fraction_as_text(own) for k, own in pairs}
        return by_column

    @field_validator("positive", mode="before")
    @classmethod
    def _fraction_as_text(cls, positive: Any) -> Any:
        return label_text(positive) if isinstance(positive, float) else positive

    @field_validator("classes", mode="before")
    @classmethod
    def _fractions_as_text(cls, classes: Any) -> Any:
        return list(map(cls._fraction_as_text, classes)) if isinstance(classes, list) else classes

    @property
    def surfaces(self) -> list[list[str]]:
        """The named pairs that are smooth. No product can be held to one direction everywhere."""
        return [
            pair for pair in self._pairs if self.flexible or set(pair) & set(self.monotone or ())
        ]

    @property
    def products(self) -> list[list[str]]:
        """The other named pairs."""
        return [pair for pair in self._pairs if pair not in self.surfaces]

    @property
    def _pairs(self) -> list[list[str]]:
        return list({frozenset(pair): pair for pair in self.interactions or ()}.values())

    @property
    def tuned(self) -> list[str]:
        """The options whose values are learnt on folds of the training rows."""
        is_tuned = {
            "l2": self.l2 == "auto",
            "l1": self.l1 == "auto",
            "calibration": self.calibration is not None,
            "threshold": isinstance(self.threshold, str | dict),
        }
        return [name for name, applies in is_tuned.items() if applies]

    @property
    def is_rebalanced(self) -> bool:
        """Whether the fit sees the classes in other shares than the rows have."""
        return bool(self.class_weight or self.resample)

    @property
    def distorts_probabilities(self) -> bool:
        return self.is_rebalanced or bool(self.focal_gamma)


class EvaluationOptions(Record):
    folds: Annotated[int, Field(ge=0, le=100)] | None = None
    """The number of stratified cross-validation folds. Default 5; 0 scores the training rows."""
    holdout: Annotated[float, Field(gt=0, lt=1)] | None = None
    """In place of folds, the share of each class to set aside for the metrics. The stored model
    is still fitted on all the rows."""


def refuse_option(cause: str) -> NoReturn:
    """The option at fault is the first that the sentence sets in backticks."""
    named = re.search(r"`(\w+)`", cause)
    raise LinserveError("invalid_option", cause, option=named[1] if named else None)


def refuse_unknown_options(given: Sequence[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            takes = f" It takes: {', '.join(known)}." if known else " It takes no options."
            hint = did_you_mean(name, known) or takes
            cause = f"{quote(name)} is not an option of this call.{hint}"
            raise LinserveError("unknown_option", cause)


def option_names(schema: type[Record]) -> list[str]:
    return [field.alias or name for name, field in schema.model_fields.items()]


def parse_options(schema: type[Options], given: Mapping[str, Any], *, strict: bool) -> Options:
    """Validates options, and words the first fault as a refusal.

    `strict` is for JSON, whose types are meant; a query string holds only text.
    """
    refuse_unknown_options(list(given), option_names(schema))
    try:
        return schema.model_validate(given, strict=strict)
    except ValidationError as error:
        faults = error.errors(include_input=False)
        name = faults[0]["loc"][0]
        # A union reports one fault for each of its members.
        needs = dict.fromkeys(_need(fault) for fault in faults if fault["loc"][0] == name)
        refuse_option(f"`{name}` should {', or '.join(needs)}.")


def _need(fault: ErrorDetails) -> str:
    """Completes "It should …"."""
    if fault["type"] == "missing":
        return "be given"
    need = fault["msg"].partition(" should ")[2].partition(" after validation")[0]
    need = need.partition(", unable to parse")[0]
    if isinstance(index := fault["loc"][-1], int):
        return f"have {need.removeprefix('be ')} as item {index + 1}"
    return need.replace("valid dictionary", "mapping") or "be valid"
