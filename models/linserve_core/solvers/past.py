"""What is carried forward of rows that are gone: sums, which new rows add to."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from linserve_core.features.encoder import Encoder
from linserve_core.features.recoding import term_map
from linserve_core.records import Floats, Mask


@dataclass(frozen=True)
class Moments:
    """All that LDA learns from rows."""

    totals: Floats
    means: Floats
    """Classes × terms; 0 for a class with no rows."""
    scatter: Floats
    """About the class means."""

    def __add__(self, other: Self) -> Self:
        """Chan, Golub and LeVeque's (1979) pairwise update, which loses no digits."""
        totals, gaps = self.totals + other.totals, other.means - self.means
        shares = other.totals / totals
        between = (gaps.T * (self.totals * shares)) @ gaps
        means = self.means + gaps * shares[:, None]
        return type(self)(totals, means, self.scatter + other.scatter + between)

    def mapped(self, terms: sparse.csr_array) -> Self:
        return type(self)(self.totals, self.means @ terms.T, terms @ self.scatter @ terms.T)


@dataclass(frozen=True)
class Quadratic:
    """A loss to second order, in weights w laid out score after score: c + b·w + w·H·w / 2."""

    constant: float
    linear: Floats
    hessian: Floats

    @classmethod
    def about(cls, point: Floats, value: float, gradient: Floats, hessian: Floats) -> Self:
        pull = hessian @ point
        return cls(float(value - gradient @ point + point @ pull / 2), gradient - pull, hessian)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.constant + other.constant, self.linear + other.linear, self.hessian + other.hessian
        )

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        pull = self.hessian @ point
        return float(self.constant + (self.linear + pull / 2) @ point), self.linear + pull

    def restricted(self, free: Mask) -> Self:
        """With the other weights held at 0."""
        return type(self)(self.constant, self.linear[free], self.hessian[np.ix_(free, free)])

    def mapped(self, terms: sparse.csr_array) -> Self:
        each = sparse.block_diag([terms] * (len(self.linear) // terms.shape[1]), format="csr")
        return type(self)(self.constant, each @ self.linear, each @ self.hessian @ each.T)


@dataclass(frozen=True)
class Past:
    encoder: Encoder
    n_rows: int
    weight: float
    """Of the rows as they were sent, without class weights."""
    class_totals: Floats
    moments: Moments | None
    losses: list[Quadratic]
    """One, or for one-vs-rest one for each class; none for LDA."""
    strain: float = 0
    """How much loss the updates so far may have cost, by trusting the quadratics too far."""

    def on(self, encoder: Encoder) -> "Past":
        terms = term_map(self.encoder, encoder)
        return replace(
            self,
            encoder=encoder,
            moments=self.moments and self.moments.mapped(terms),
            losses=[loss.mapped(terms) for loss in self.losses],
        )

    def products(self) -> Floats:
        """Xᵀ·X under some positive row weights, which is enough to tell the terms' rank."""
        if moments := self.moments:
            products: Floats = moments.scatter + (moments.means.T * moments.totals) @ moments.means
            return products
        width = 1 + len(self.encoder.terms)
        by_score = (
            loss.hessian.reshape(2 * (len(loss.linear) // width, width)) for loss in self.losses
        )
        return sum((own.trace(axis1=0, axis2=2) for own in by_score), np.zeros((width, width)))
