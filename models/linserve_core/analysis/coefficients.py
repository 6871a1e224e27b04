"""A model's weights in the columns' own units, for people to read."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from linserve_core.features.encoder import Encoder, rebase
from linserve_core.model import Model
from linserve_core.records import (
    OPTIONAL_FLAG,
    Z_95,
    Floats,
    Interval,
    Label,
    Record,
    finite_or_none,
)

_LARGEST_EXPONENT = 709


class Coefficient(Record):
    """One term's effect on one class's score."""

    label: Label = Field(alias="class")
    """The class whose score this adds to. A two-class model lists the positive class only."""
    term: str
    """`(intercept)`, a number such as `age`, or a level such as `rank=2` or `age=(blank)`."""
    estimate: float | None
    """The change in the score for one more unit of the term, or for a level in place of its
    column's first, which is the reference and has 0. Null if too large for a number."""
    odds_ratio: float | None
    """e raised to the estimate; null if too large for a number."""
    separated: bool = OPTIONAL_FLAG
    """Present and true if no finite estimate is best, so that its size is arbitrary."""
    std_error: float | None
    """The Wald standard error, which with `group_by` is cluster-robust. Null under a penalty or
    rebalancing, for LDA, and for a term that is `separated` or rests on a group or two."""
    p_value: float | None
    """The two-sided Wald p-value against an estimate of 0. Null when `std_error` is."""
    interval: Interval | None
    """The 95% Wald interval of the estimate. Null when `std_error` is."""
    odds_ratio_interval: Interval | None
    """The 95% interval of the odds ratio. Null when `std_error` is, or if too large."""


class Directions(Record):
    """LDA's Fisher discriminants."""

    terms: list[str]
    """The term that each entry of a direction multiplies."""
    directions: list[list[float | None]]
    """A direction per discriminant, in the columns' own units, scaled so that the projections
    have a variance of 1 within the classes."""
    explained: list[float]
    """Each discriminant's share of the variance between the classes."""
    shrinkage: float
    """The shrinkage that was applied to the covariance."""


def coefficients(model: Model, column_order: Sequence[str] = ()) -> list[Coefficient]:
    """Each class's coefficients in the columns' own units, with the columns in this order."""
    encoder = model.encoder
    weights = _against_references(
        encoder, -model.weights if model.positive_index == 0 else model.weights
    )
    with np.errstate(over="ignore"):
        estimates = weights * encoder.multipliers
    estimates[:, 0] = weights @ encoder.at_zero
    errors = np.zeros_like(estimates) if model.std_errors is None else model.std_errors
    indices = [0, *_shown_terms(model, column_order)]
    shown = [(index, encoder.terms[index].name) for index in indices]
    unbounded = set(model.unbounded)
    return [
        _coefficient(
            label,
            term,
            float(estimates[score, index]),
            float(errors[score, index]),
            separated=score * encoder.width + index in unbounded,
        )
        for score, label in enumerate(model.reported_classes)
        for index, term in shown
    ]


def directions(model: Model, column_order: Sequence[str] = ()) -> Directions | None:
    """LDA's discriminants in the columns' own units. None for any other kind."""
    if model.discriminants is None:
        return None
    shown = _shown_terms(model, column_order)
    weights = model.discriminants.weights.reshape(-1, model.weights.shape[1])
    with np.errstate(over="ignore"):
        rows = _against_references(model.encoder, weights) * model.encoder.multipliers
    return Directions(
        terms=[model.encoder.terms[index].name for index in shown],
        directions=[[finite_or_none(row[index]) for index in shown] for row in rows],
        explained=model.discriminants.explained,
        shrinkage=model.discriminants.shrinkage,
    )


def _against_references(encoder: Encoder, weights: Floats) -> Floats:
    """The same scores, with each category's first level at 0.

    A penalty gives every level a weight, and only the differences between those are odds ratios.
    """
    weights = weights.copy()
    for levels in encoder.factors:
        rebase(weights, levels, weights[:, levels.start])
    return weights


def _shown_terms(model: Model, column_order: Sequence[str]) -> list[int]:
    """All that are listed but the intercept. Pairs come last."""
    terms = model.encoder.terms
    listed = np.flatnonzero(model.encoder.is_listed)[1:].tolist()
    rank = {column: index for index, column in enumerate(column_order)}
    return sorted(listed, key=lambda index: rank.get(terms[index].column, len(rank)))


def _coefficient(
    label: Label, term: str, estimate: float, error: float, *, separated: bool
) -> Coefficient:
    estimate += 0.0  # Turns the −0.0 of a dropped term into 0.0.
    low, high = estimate - Z_95 * error, estimate + Z_95 * error
    has_interval = error > 0 and math.isfinite(high - low)
    has_odds_interval = has_interval and high < _LARGEST_EXPONENT
    return Coefficient(
        label=label,
        term=term,
        estimate=finite_or_none(estimate),
        odds_ratio=math.exp(estimate) if estimate < _LARGEST_EXPONENT else None,
        separated=separated,
        std_error=error or None,
        p_value=math.erfc(abs(estimate / error) / math.sqrt(2)) if error else None,
        interval=[low, high] if has_interval else None,
        odds_ratio_interval=[math.exp(low), math.exp(high)] if has_odds_interval else None,
    )
