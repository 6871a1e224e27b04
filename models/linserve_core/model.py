"""The one fitted model. Logistic regression, softmax and LDA all end as this."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import model_validator

from linserve_core.data.columns import Features, check_magnitudes
from linserve_core.data.labels import count_scores, reported_indices
from linserve_core.defaults import refuse_many_classes
from linserve_core.errors import LinserveError, Notice, Remedy, quote_some
from linserve_core.features.base import Coded
from linserve_core.features.encoder import Encoder
from linserve_core.options import Kind, Share
from linserve_core.prediction import links
from linserve_core.prediction.calibrator import Calibrator
from linserve_core.prediction.scorer import Scorer
from linserve_core.records import OPTIONAL, OPTIONAL_LIST, Array, Floats, Indices, Label, Record


class FitSummary(Record):
    """How the solver fared on all the training rows."""

    converged: bool
    """Whether the best coefficients were reached."""
    iterations: int
    """Newton steps, or the epochs of `gd` and `sgd`; 0 for LDA, which needs none."""
    seconds: float
    """The time taken by this fit, with any tuning, but without reading or judging the rows."""
    log_likelihood: float | None
    """The log-probability of the training labels, summed as the fit weighed them, without the
    penalty or calibration. For one-vs-rest, the sum over its two-class fits. Null after an
    update."""
    aic: float | None = None
    """Akaike's information criterion; lower is better. Null unless this is a plain
    maximum-likelihood fit to independent rows, with one score or by softmax."""
    bic: float | None = None
    """The Bayesian information criterion, which is harder on each coefficient. Null as `aic` is."""
    n_clusters: int | None = OPTIONAL
    """If the standard errors are cluster-robust, how many groups of `group_by` they rest on."""
    loss_history: list[float]
    """The objective divided by the rows' total weight, after each iteration."""
    l2: float | None
    """The penalty that applied, which is the chosen one if the option was `auto`."""
    l1: float | None
    """The same for `l1`. Both are null for LDA."""


class Discriminants(Record):
    """LDA's Fisher directions, along which the classes lie furthest apart."""

    weights: Array
    """Discriminants × terms, laid out as the model's weights."""
    explained: list[float]
    shrinkage: float


class Model(Record):
    """A fitted classifier, as `linserve_core.fit` returns it. It never changes.

    Its methods take X as `fit` did, with the same columns in the same order. `model_dump` gives
    plain data, from which `Model.model_validate` makes it again.

    Attributes:
        kind: `logistic`, `softmax` or `lda`.
        classes: The labels, sorted. Probabilities come in this order.
        positive: Of two classes, the one to detect; otherwise None.
        threshold: The probability from which a row is `positive`.
        encoder: How the columns become the terms that `weights` multiply.
        link: How scores become probabilities, unless there is a `calibrator`.
        fit: How the solver fared.
        warnings: What to know about this fit, such as that the classes separate.

    Example:
        >>> import linserve_core
        >>> model = linserve_core.fit([[1], [2], [3], [4]], ["no", "yes", "no", "yes"], l2=0)
        >>> model.classes, model.positive
        (['no', 'yes'], 'yes')
        >>> model.predict_proba([[2.5], [2]]).round(2).tolist()
        [[0.5, 0.5], [0.61, 0.39]]
        >>> model.with_threshold(0.3).predict([[2]]).tolist()
        ['yes']
    """

    kind: Kind
    classes: list[Label]
    positive: Label | None
    threshold: Share | None
    encoder: Encoder
    weights: Array
    """Scores × terms, on the encoder's scale, each row starting with its intercept. Two classes
    have one score: the log-odds of the second."""
    link: links.Link
    calibrator: Calibrator | None
    drops_first_levels: bool
    """Whether the fit held each category's first level at 0. Only the stored format needs it."""
    std_errors: Array | None
    """Laid out as `weights`, but in the columns' own units; 0 where a term has no estimate."""
    unbounded: list[int] = OPTIONAL_LIST
    """Where the classes separate, the weights that have no finite best, counted row after row."""
    discriminants: Discriminants | None
    fit: FitSummary
    warnings: list[Notice]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        two_classes = len(self.classes) == 2
        width = self.encoder.width
        agreements = [
            self.weights.shape == (count_scores(len(self.classes)), width),
            (self.link == "sigmoid") == two_classes,
            (self.positive in self.classes) == two_classes,
            (self.threshold is not None) == two_classes,
            self.calibrator is None or len(self.calibrator.curves) == len(self.weights),
            self.std_errors is None or self.std_errors.shape == self.weights.shape,
            self.discriminants is None
            or not self.discriminants.explained
            or self.discriminants.weights.shape == (len(self.discriminants.explained), width),
        ]
        if not all(agreements):
            raise ValueError("the model's parts don't agree")
        return self

    @cached_property
    def positive_index(self) -> int | None:
        return None if self.positive is None else self.classes.index(self.positive)

    @property
    def reported_classes(self) -> list[Label]:
        """The positive class, or else all of them."""
        indices = reported_indices(len(self.classes), self.positive_index)
        return [self.classes[index] for index in indices]

    def predict_proba(self, X: ArrayLike | Features | Coded) -> Floats:
        """The probability of each class: rows × classes, in the order of `classes`."""
        scores = self._scorer(X if isinstance(X, Coded) else self._coded(X))
        if self.calibrator is None:
            return links.probabilities(scores, self.link)
        return self.calibrator.probabilities(links.class_log_odds(scores, self.link))

    def log_odds(self, features: Features) -> Floats:
        """Rows × classes: each class against the rest, before any calibration."""
        return links.class_log_odds(self._scorer(self._coded(features)), self.link)

    def predict(self, X: ArrayLike | Features) -> NDArray[Any]:
        """The label of each row: by `threshold` for two classes, and otherwise the likeliest."""
        return np.array(self.classes)[self.decide(self.predict_proba(X))]

    def decide(self, probabilities: Floats) -> Indices:
        """The index in `classes` of each row's prediction."""
        positive = self.positive_index
        if positive is None or self.threshold is None:
            return probabilities.argmax(axis=1)
        if positive:
            return (probabilities[:, 1] >= self.threshold).astype(np.intp)
        return (probabilities[:, 0] < self.threshold).astype(np.intp)

    def with_threshold(self, threshold: float | None) -> Self:
        """A copy that decides at another threshold. None keeps the model's own."""
        if threshold is None:
            return self
        if self.threshold is None:
            refuse_many_classes("threshold", len(self.classes))
        return self.model_copy(update={"threshold": threshold})

    def transform(self, X: ArrayLike | Features) -> Floats:
        """Each row's position along LDA's Fisher directions: rows × discriminants."""
        if self.discriminants is None:
            raise LinserveError(
                "not_lda",
                f"Only LDA has discriminants to project on, and this model is {self.kind}.",
                remedies=[Remedy(goal="train one that has them", option="kind", value="lda")],
            )
        weights = self.discriminants.weights.reshape(-1, self.weights.shape[1])
        return Scorer(self.encoder, weights)(self._coded(X))

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.encoder, self.weights)

    def _coded(self, X: ArrayLike | Features) -> Coded:
        if isinstance(X, Features):
            return self.encoder.coded(X)
        features = Features.from_array(X).with_texts(self.encoder.texts.columns)
        check_magnitudes(features.numbers)
        expected = len(self.encoder.numbers), len(self.encoder.categories)
        if (len(features.number_names), len(features.categories)) != expected or len(
            features.texts
        ) != len(self.encoder.texts):
            raise LinserveError(
                "invalid_rows",
                f"X has {len(features.number_names)} columns of numbers, but the model was fitted "
                f"on {expected[0]} of numbers and {expected[1]} of categories.",
            )
        names = self.encoder.columns
        given = [*features.number_names, *(c.name for c in [*features.categories, *features.texts])]
        if hasattr(X, "columns") and names != given and set(names) == set(given):
            raise LinserveError(
                "invalid_rows", f"X's columns must be in the order {quote_some(names)}."
            )
        return self.encoder.coded(features)
