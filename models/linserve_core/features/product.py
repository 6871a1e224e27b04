"""The textbook interaction: the products of two columns' terms, as `a:b` is in R."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from linserve_core.checks import Rule, within
from linserve_core.data.columns import level_term
from linserve_core.data.dataset import Dataset
from linserve_core.features.axes import Axis
from linserve_core.features.base import Coded, Term
from linserve_core.features.categorical import Categorical
from linserve_core.features.expression import Expression
from linserve_core.features.grids import Grid, GridKind
from linserve_core.features.numeric import Numeric
from linserve_core.limits import MAX_SCALE, MAX_TERMS, check_limit
from linserve_core.options import FitOptions
from linserve_core.records import Floats, Indices


class Product(Grid):
    scale: float
    """What each product is divided by, so that a penalty sees it as it sees a number."""

    def node_means(self, categories: Categorical) -> list[list[float]]:
        """For each axis, the average training row's weight on each node."""
        return [
            [categories[axis.index].shares[term] for term in axis.terms] or [axis.mean or 0]
            for axis in self.axes
        ]


class Products(GridKind[Product]):
    """A category's first level is the reference, and has no term. A blank number takes its mean."""

    @classmethod
    def learn(cls, dataset: Dataset, options: FitOptions) -> Self:
        if not options.products:
            return cls([])
        numbers, categories = Numeric.learn(dataset, options), Categorical.learn(dataset, options)
        sample, learnt = dataset.sample, []
        coded = categories.coder(sample.features)(slice(None))
        shares = sample.weights_or_ones / sample.class_totals.sum()
        for pair in options.products:
            if (
                len(axes := [own for name in pair if (own := _axis(name, numbers, categories))])
                == 2
            ):
                unscaled = Product(axes=axes, means=[], scale=1)
                check_limit(unscaled.size, MAX_TERMS, "terms in a pair", "Merge some levels.")
                (terms,), (values,) = cls([unscaled]).entries(coded)
                spread = math.sqrt(shares @ (values - shares @ values) ** 2)
                scale = spread if spread > 1 / MAX_SCALE and not all(a.levels for a in axes) else 1
                means = np.bincount(terms, shares * values / scale, unscaled.size).tolist()
                learnt.append(Product(axes=axes, means=means, scale=scale))
        return cls(learnt)

    @cached_property
    def terms(self) -> list[Term]:
        return [
            Term(own.contribution, ":".join(names), "product", mean, 0, own.scale)
            for own in self
            for names, mean in zip(product(*map(_names, own.axes)), own.means, strict=True)
        ]

    def entries(self, rows: Coded) -> tuple[Indices, Floats]:
        terms, values = super().entries(rows)
        return terms, values / self._scales

    def expressions(self, weights: Floats) -> Iterator[Expression]:
        return super().expressions(weights / [term.scale for term in self.terms])

    def rules(self, columns: list[str]) -> Iterator[Rule]:
        yield from super().rules(columns)
        yield (
            all(len(own.axes) == 2 and not any(axis.knots for axis in own.axes) for own in self)
            and within(self._scales, 1 / MAX_SCALE, np.inf),
            "a product needs two axes with no knots, and a `scale` above 0",
        )

    @cached_property
    def _scales(self) -> Floats:
        return np.array([own.scale for own in self])[:, None]


def _axis(column: str, numbers: Numeric, categories: Categorical) -> Axis | None:
    """None for a category of one level."""
    if column in numbers.spans:
        number = numbers[index := numbers.spans[column].start]
        ends = np.clip(number.ends if number.capped else [-np.inf, np.inf], -MAX_SCALE, MAX_SCALE)
        mean, sentinels = np.clip(number.mean, *ends), number.codes
        return Axis(column=column, index=index, sentinels=sentinels, mean=mean, range=ends.tolist())
    n_terms = len(categories[index := categories.columns.index(column)].shares)
    return Axis.of_levels(categories, index, range(1, n_terms)) if n_terms > 1 else None


def _names(axis: Axis) -> list[str]:
    return [level_term(axis.column, level) for level in axis.levels] or [axis.column]
