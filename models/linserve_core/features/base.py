"""What a kind of feature must do, so that everything else can work on any mix of kinds."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import ConfigDict, RootModel

from linserve_core.checks import Rule
from linserve_core.data.dataset import Dataset
from linserve_core.errors import LinserveError, Notice
from linserve_core.features.expression import Expression
from linserve_core.matrices.base import Matrix
from linserve_core.options import FitOptions
from linserve_core.records import Floats, Indices, Record

Feature = TypeVar("Feature", bound=Record)


class Term(NamedTuple):
    """What one weight multiplies: (a value − centre) / scale."""

    column: str
    """The contribution that it is a part of: a column's, or another, such as a pair's."""
    name: str
    role: Literal["intercept", "amount", "flag", "level", "product", "node", "ngram"]
    """A flag is 0 or 1. So are a column's levels, of which each row has exactly one. The nodes of a
    curve and the n-grams of a text mean little singly, and have a penalty of their own."""
    mean: float
    """Of the term, over the training rows."""
    centre: float = 0
    scale: float = 1
    """0 for a constant, whose term is then 0."""


@dataclass(slots=True)
class Coded:
    """Rows whose levels have been looked up, which is what every kind makes its terms of."""

    numbers: Floats
    """As they were sent. `Numeric.amounts` deals with blanks, sentinels and far values."""
    levels: Indices
    """Rows × categories: each level's term within its category; one past the last if unseen."""
    texts: Sequence[Sequence[str]] = ()
    """For each text column, each row's."""

    @classmethod
    def joined(cls, parts: Sequence["Coded"]) -> "Coded":
        numbers = np.concatenate([part.numbers for part in parts])
        texts = [list(chain(*own)) for own in zip(*[part.texts for part in parts], strict=True)]
        return cls(numbers, np.concatenate([part.levels for part in parts]), texts)

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: slice) -> "Coded":
        return Coded(self.numbers[rows], self.levels[rows], [own[rows] for own in self.texts])


class FeatureKind(RootModel[list[Feature]], Generic[Feature]):
    """All of a model's features of one kind, which are stored as a list of records.

    A kind handles them in one array operation, so that a single row stays quick. It counts its
    terms from 0, and is given only its own weights, as scores × terms.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    @abstractmethod
    def learn(cls, dataset: Dataset, options: FitOptions) -> Self:
        """From the dataset's statistics alone, so that it works wherever the rows lie."""

    @cached_property
    @abstractmethod
    def terms(self) -> list[Term]: ...

    @abstractmethod
    def transform(self, rows: Coded) -> Matrix:
        """Rows × terms."""

    @abstractmethod
    def expressions(self, weights: Floats) -> Iterator[Expression]:
        """For exports: the parts that add up to this kind's share of the scores."""

    @abstractmethod
    def rules(self, columns: list[str]) -> Iterator[Rule]:
        """What an import must satisfy to be scored safely. `columns` names each coded number."""

    def updated(self, dataset: Dataset, n_rows: int, weight: float) -> Self:
        """With more rows than the `n_rows`, of that `weight`, that it learnt.

        A kind must say how, since an update rescales the numbers and may renumber the levels.
        """
        if self:
            raise LinserveError("cannot_update", "Its features can't be updated. Train it afresh.")
        return self

    def term_map(self, older: Self) -> Iterable[tuple[int, int, float]]:
        """Each (own term, older term, factor): its values, unscaled, as sums of an older one's."""
        return ((index, index, 1) for index in range(len(older.terms)))

    def notices(self) -> list[Notice]:
        return []

    @property
    def export_format(self) -> int:
        """The oldest whose readers score it rightly."""
        return 2

    def scorer(self, weights: Floats) -> Callable[[Coded], Floats]:
        """Gives rows × scores, with all that doesn't depend on the rows worked out beforehand."""
        return partial(self._scores, np.ascontiguousarray(weights))

    def contributions(self, rows: Coded, weights: Floats, explained: Indices) -> Floats:
        """Rows × `columns`: how far each moves a row's `explained` score from the average row's."""
        order, starts, means = self._by_column
        parts = (self.transform(rows).toarray() - means) * weights[explained]
        return np.add.reduceat(parts[:, order], starts, axis=1)

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(term.column for term in self.terms if term.role != "intercept"))

    def __iter__(self) -> Iterator[Feature]:  # type: ignore[override]
        return iter(self.root)

    def __len__(self) -> int:
        return len(self.root)

    def __getitem__(self, index: int) -> Feature:
        return self.root[index]

    def _scores(self, weights: Floats, rows: Coded) -> Floats:
        # A matrix product rounds a row differently according to its place in the batch, which
        # would break ties between equal rows. One dot product per row doesn't.
        return np.vecdot(self.transform(rows).toarray()[:, None, :], weights)

    @cached_property
    def _by_column(self) -> tuple[Indices, Indices, Floats]:
        """The terms in order of their columns, where each column's start, and the terms' means."""
        indices = {column: index for index, column in enumerate(self.columns)}
        owners = np.array([indices.get(term.column, -1) for term in self.terms])
        order = np.argsort(owners, kind="stable")
        starts = np.searchsorted(owners[order], np.arange(len(indices)))
        return order, starts, np.array([term.mean for term in self.terms])
