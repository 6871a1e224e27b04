"""The options of fitting and of evaluation, declared once for Python, JSON and OpenAPI."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NoReturn, Self, TypeVar

from pydantic import Field, ValidationError, field_validator

from linserve_core.errors import LinserveError, did_you_mean, quote, quote_some
from linserve_core.labels import find_class, label_text
from linserve_core.records import Label, Record

Kind = Literal["logistic", "softmax", "lda"]
Share = Annotated[float, Field(ge=0, le=1)]
Options = TypeVar("Options", bound=Record)

DEFAULT_L2 = 1.0
DEFAULT_THRESHOLD = 0.5
DEFAULT_FOLDS = 5
# Leaves room for priors typed as 0.33, 0.33, 0.33.
_PRIOR_SUM_TOLERANCE = 0.011


class FitOptions(Record):
    kind: Kind | None = None
    """Default: `logistic` for two classes, else `softmax`. `logistic` on three or more classes
    is one-vs-rest."""
    l2: Annotated[float, Field(ge=0, le=1e12)] | None = None
    """Logistic and softmax minimise the summed loss + l2/2·‖β‖² on standardised columns.
    Default 1; 0 is the plain maximum-likelihood fit."""
    shrinkage: Share | Literal["auto"] | None = None
    """LDA: how far the covariance is drawn towards a multiple of the identity, from 0 (the
    default) to 1, or `auto` for the Ledoit-Wolf estimate."""
    priors: dict[str, float] | list[float] | None = None
    """LDA: each class's prior probability, by label or in the order of `classes`. Default: the
    classes' shares of the rows."""
    positive: Label | None = None
    """With two classes, the one to detect. Default: the last in sorted order."""
    threshold: Share | None = None
    """With two classes, a row is positive when its probability is at least this. Default 0.5."""

    @field_validator("priors", mode="before")
    @classmethod
    def _keys_as_text(cls, priors: Any) -> Any:
        if isinstance(priors, Mapping):
            return {label_text(label): prior for label, prior in priors.items()}
        return priors

    @field_validator("positive", mode="before")
    @classmethod
    def _fraction_as_text(cls, positive: Any) -> Any:
        return label_text(positive) if isinstance(positive, float) else positive

    def resolved(self, classes: Sequence[Label]) -> Self:
        """With every default filled in, and None for the options that don't apply."""
        kind = self.kind or ("logistic" if len(classes) == 2 else "softmax")
        filled: dict[str, object] = {"kind": kind}
        if kind == "lda":
            self._refuse(["l2"], "applies to logistic and softmax; LDA has `shrinkage`")
            filled |= {"l2": None, "shrinkage": self.shrinkage or 0.0}
            filled |= {"priors": self._priors_by_label(classes)}
        else:
            self._refuse(["shrinkage", "priors"], "applies only with `kind` set to 'lda'")
            filled |= {"l2": DEFAULT_L2 if self.l2 is None else self.l2, "shrinkage": None}
        if len(classes) == 2:
            place = 1 if self.positive is None else find_class(classes, self.positive, "positive")
            threshold = DEFAULT_THRESHOLD if self.threshold is None else self.threshold
            filled |= {"positive": classes[place], "threshold": threshold}
        elif self.positive is not None or self.threshold is not None:
            name = "positive" if self.positive is not None else "threshold"
            refuse_option(
                f"`{name}` needs two classes, and there are {len(classes)}. Leave it out."
            )
        return self.model_copy(update=filled)

    def _refuse(self, names: list[str], reason: str) -> None:
        for name in names:
            if getattr(self, name) not in (None, 0):
                refuse_option(f"`{name}` {reason}.")

    def _priors_by_label(self, classes: Sequence[Label]) -> dict[str, float] | None:
        if self.priors is None:
            return None
        if isinstance(self.priors, dict):
            given = {find_class(classes, label, "priors"): p for label, p in self.priors.items()}
        else:
            given = dict(enumerate(self.priors))
        if not len(given) == len(self.priors) == len(classes):
            refuse_option(f"`priors` needs one number for each class: {quote_some(classes)}.")
        if min(given.values()) <= 0:
            refuse_option("Each of the `priors` must be above 0.")
        total = sum(given.values())
        if abs(total - 1) > _PRIOR_SUM_TOLERANCE:
            refuse_option(f"`priors` must add up to 1, not {total:g}.")
        return {label_text(label): given[place] / total for place, label in enumerate(classes)}


class EvaluationOptions(Record):
    folds: Annotated[int, Field(ge=0, le=100)] | None = None
    """The number of stratified cross-validation folds. Default 5; 0 scores the training rows."""
    holdout: Annotated[float, Field(gt=0, lt=1)] | None = None
    """In place of folds, the share of each class to set aside for the metrics. The stored model
    is still fitted on all the rows."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] | None = None
    """Seeds the split. The folds are those of scikit-learn's `StratifiedKFold` with
    `shuffle=True` and this `random_state`. Default 0."""

    def resolved_split(self) -> Self:
        if self.folds == 1:
            refuse_option("`folds` must be 2 or more, or 0 to score the training rows.")
        if self.holdout is not None and self.folds is not None:
            refuse_option("`holdout` replaces the folds, so give `holdout` or `folds`, not both.")
        folds = DEFAULT_FOLDS if self.folds is None and self.holdout is None else self.folds
        return self.model_copy(update={"folds": folds, "seed": self.seed or 0})


def refuse_option(detail: str) -> NoReturn:
    raise LinserveError("invalid_option", detail)


def refuse_unknown_options(given: Sequence[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            hint = did_you_mean(name, known) or f" It takes: {', '.join(known) or 'none'}."
            raise LinserveError(
                "unknown_option", f"{quote(name)} is not an option of this call.{hint}"
            )


def parse_options(schema: type[Options], given: Mapping[str, Any], *, strict: bool) -> Options:
    """`strict` is for JSON, whose types are meant; a query string holds only text."""
    refuse_unknown_options(list(given), list(schema.model_fields))
    try:
        return schema.model_validate(given, strict=strict)
    except ValidationError as error:
        faults = error.errors(include_input=False)
        name = faults[0]["loc"][0]
        # A union reports one fault for each of its members.
        needs = dict.fromkeys(
            fault["msg"].removeprefix("Input should be ")
            for fault in faults
            if fault["loc"][0] == name
        )
        refuse_option(f"`{name}` should be {', or '.join(needs)}.")
