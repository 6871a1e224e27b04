"""The encoder: the kinds of feature that a model has, with their terms laid side by side."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, groupby
from typing import Any, Self, cast

import numpy as np

from linserve_core.checks import Rule
from linserve_core.data.columns import Features, consecutive_slices
from linserve_core.data.dataset import Dataset
from linserve_core.errors import Notice, notices_for, quote
from linserve_core.features.base import Coded, FeatureKind, Term
from linserve_core.features.categorical import Categorical
from linserve_core.features.expression import Expression
from linserve_core.features.numeric import Numeric
from linserve_core.features.product import Products
from linserve_core.features.smooth import Smooths
from linserve_core.features.text import Texts
from linserve_core.limits import MAX_SCALE, MAX_TERMS
from linserve_core.matrices.base import Matrix
from linserve_core.matrices.split import side_by_side
from linserve_core.options import FitOptions
from linserve_core.records import OPTIONAL_LIST, Floats, Mask, Record


class Encoder(Record):
    """Each field is a kind of feature. Terms, and so weights, come in the order of the fields.

    The first term is the intercept. Any other fact about a term is asked of the encoder.
    """

    numbers: Numeric
    categories: Categorical
    products: Products = OPTIONAL_LIST
    smooths: Smooths = OPTIONAL_LIST
    texts: Texts = OPTIONAL_LIST

    @classmethod
    def learn(cls, dataset: Dataset, options: FitOptions, without: Collection[str] = ()) -> Self:
        fields = cls.model_fields
        kinds = {name: cast(Any, fields[name].annotation) for name in fields if name not in without}
        return cls(**{name: kind.learn(dataset, options) for name, kind in kinds.items()})

    @property
    def columns(self) -> list[str]:
        """Those that it reads: the numbers and vectors, the categories, and then the texts."""
        return self.numbers.columns + self.categories.columns + self.texts.columns

    @property
    def vector_sizes(self) -> dict[str, int]:
        return self.numbers.vector_sizes

    @property
    def by_name(self) -> dict[str, FeatureKind[Any]]:
        return self.field_values

    @cached_property
    def kinds(self) -> list[FeatureKind[Any]]:
        """Those that have terms."""
        return [kind for kind in self.by_name.values() if kind.terms]

    @cached_property
    def terms(self) -> list[Term]:
        return [term for kind in self.kinds for term in kind.terms]

    @property
    def width(self) -> int:
        return len(self.terms)

    @cached_property
    def is_listed(self) -> Mask:
        """The terms whose weights are coefficients to read. The others make up curves and text."""
        return ~self.has_role("node", "ngram")

    @cached_property
    def means(self) -> Floats:
        """The average training row."""
        return np.array([term.mean for term in self.terms], dtype=np.float64)

    @cached_property
    def centres(self) -> Floats:
        return np.array([term.centre for term in self.terms], dtype=np.float64)

    @cached_property
    def scales(self) -> Floats:
        return np.array([term.scale for term in self.terms], dtype=np.float64)

    @cached_property
    def multipliers(self) -> Floats:
        return np.array([1 / term.scale if term.scale else 0.0 for term in self.terms])

    @property
    def at_zero(self) -> Floats:
        """The terms of a row of zeros, whose score is the intercept in the columns' own units."""
        return np.append(1, -(self.centres * self.multipliers)[1:])

    @cached_property
    def is_dense(self) -> Mask:
        none = Coded(
            np.empty((0, len(self.numbers))),
            np.empty((0, len(self.categories)), int),
            [[]] * len(self.texts),
        )
        matrices = (kind.transform(none) for kind in self.kinds)
        return np.concatenate([np.full(matrix.width, matrix.is_dense) for matrix in matrices])

    @cached_property
    def factors(self) -> list[slice]:
        """The runs of terms that are one column's levels. The first of each is its reference."""
        runs = groupby(self.terms, lambda term: term.role == "level" and [term.column])
        is_factor, sizes = zip(*((key, len(list(run))) for key, run in runs), strict=True)
        return list(compress(consecutive_slices(sizes), is_factor))

    def has_role(self, *roles: str) -> Mask:
        return np.array([term.role in roles for term in self.terms])

    def varying_terms(self) -> Mask:
        """The intercept, and every term but those of constant columns."""
        varies: Mask = self.scales != 0
        varies[[own.start for own in self.factors if own.stop - own.start == 1]] = False
        return varies

    def unpenalised_terms(self) -> Mask:
        """Those that may get a weight with no penalty: they vary, and are no factor's reference."""
        terms = self.varying_terms()
        terms[[levels.start for levels in self.factors]] = False
        return terms

    def penalty_sizes(self, standardize: bool) -> Floats:
        """How large a unit of each term looks to a penalty.

        The terms are always standardised, which keeps the sums accurate. To penalise the columns
        as they are is the same as to scale each term's penalty.
        """
        if standardize:
            return np.ones(self.width)
        return np.clip(np.where(self.scales, self.scales, 1), 1 / MAX_SCALE, MAX_SCALE)

    def notices(self) -> list[Notice]:
        varying = {term.column for term in compress(self.terms, self.varying_terms())}
        constant = notices_for(
            "constant",
            [column for column in self.columns if column not in varying],
            lambda name: f"{quote(name)} never changes, so it has no effect on the score.",
        )
        return constant + [notice for kind in self.kinds for notice in kind.notices()]

    def rules(self) -> Iterator[Rule]:
        """What an import must satisfy."""
        n_listed = self.is_listed.sum()
        yield (
            self.width > 1 and n_listed <= 1 + MAX_TERMS,
            f"a model has from 1 to {MAX_TERMS:,} terms",
        )
        for kind in self.by_name.values():
            yield from kind.rules([number.name for number in self.numbers])
        axes = [axis for grid in [*self.products, *self.smooths] for axis in grid.axes]
        are_sound = all(axis.is_sound(self.numbers, self.categories) for axis in axes)
        yield are_sound, "each axis must have rising knots, or levels, of a column of the model's"

    def coded(self, features: Features) -> Coded:
        return self.categories.coder(features)(slice(None))

    def transform(self, rows: Coded, *, is_unscaled: bool = False) -> Matrix:
        """Training rows × terms. `is_unscaled` spares a copy of numbers that can do without."""
        numbers = self.numbers.unscaled(rows) if is_unscaled else self.numbers.transform(rows)
        return side_by_side([numbers, *(kind.transform(rows) for kind in self.kinds[1:])])

    def split(self, weights: Floats) -> Iterator[tuple[FeatureKind[Any], Floats]]:
        """Each kind with its own of the weights, which are scores × terms."""
        ends = np.cumsum([len(kind.terms) for kind in self.kinds])
        return zip(self.kinds, np.hsplit(weights, ends[:-1]), strict=True)

    def weights_of(self, kind: FeatureKind[Any], weights: Floats) -> Floats:
        return next((own for other, own in self.split(weights) if other is kind), weights[:, :0])

    def expression(self, weights: Floats) -> Expression:
        """The scores, for an export."""
        parts = (part for kind, own in self.split(weights) for part in kind.expressions(own))
        return Expression("add", *parts, weights[:, 0])

    def term_map(self, older: Self) -> Any:
        """A sparse T, such that a row which `older` learnt has these terms: T · its older ones."""
        # Imported here so that a process that only scores never loads SciPy.
        from scipy import sparse

        entries, start, older_start = [], 0, 0
        for now, was in zip(self.by_name.values(), older.by_name.values(), strict=True):
            entries += [(start + own, older_start + old, by) for own, old, by in now.term_map(was)]
            start, older_start = start + len(now.terms), older_start + len(was.terms)
        rows, columns, factors = map(np.array, zip(*entries, strict=True))
        # The kinds map unscaled values, and what the centres leave over falls on the intercept.
        shifts = np.bincount(rows, factors * older.centres[columns], self.width) - self.centres
        values = np.append(factors * older.scales[columns], shifts)
        rows, columns = np.append(rows, np.arange(self.width)), np.pad(columns, (0, self.width))
        shape = self.width, older.width
        return sparse.csr_array((values * self.multipliers[rows], (rows, columns)), shape)


def rebase(weights: Floats, levels: slice, base: Floats) -> None:
    """Moves `base`, one for each score, from a factor's levels to the intercept, in place.

    No score changes, since each row has exactly one of the levels.
    """
    weights[:, 0] += base
    weights[:, levels] = weights[:, levels] - base[:, None]


@dataclass(frozen=True)
class EarlierRows:
    """Rows that are gone, as far as the encoder that learnt them tells."""

    encoder: Encoder
    n_rows: int
    weight: float
    """Of the rows as they were sent, without class weights."""

    def encoder_with(self, dataset: Dataset) -> Encoder:
        """That of these rows and the dataset's together."""
        kinds, counts = self.encoder.by_name.items(), (self.n_rows, self.weight)
        return Encoder(**{name: kind.updated(dataset, *counts) for name, kind in kinds})
