"""The closed set of statistics that a site works out, and how each is written in a message."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, TypeAdapter

from linserve.federation.messages import MOST_TERMS, Question, Schema, decline
from linserve.federation.survey import Counts, Deviations, Remarks
from linserve_core.analysis.drift import BinCounts
from linserve_core.analysis.importance import ContributionSizes
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.partitioned import View
from linserve_core.data.statistic import Statistic
from linserve_core.features.encoder import Encoder
from linserve_core.limits import MAX_CLASSES
from linserve_core.metrics.binned import OutcomeCounts, size_of_counts
from linserve_core.model import Model
from linserve_core.records import Array, Floats, Mask
from linserve_core.solvers.blocks import Blocks
from linserve_core.solvers.derivatives import (
    Hessian,
    LossAndGradient,
    LossesAndGradients,
    LossValue,
)
from linserve_core.solvers.inference import Gains
from linserve_core.solvers.lda import FourthPowers
from linserve_core.solvers.losses import BinomialLoss, Loss, SoftmaxLoss
from linserve_core.solvers.moments import ClassSums, Scatter
from linserve_core.solvers.rank import TermProducts

# The shape of each one's sums, given the statistic and its `Query`.
_Shapes = dict[type, Callable[[Any, Any], tuple[int, ...]]]
_OF_COLUMNS: _Shapes = {
    Remarks: lambda _, query: (sum(Remarks.sizes(query.schema)),),
    Counts: lambda _, query: (sum(Counts.sizes(query.schema)),),
    Deviations: lambda _, query: (2, len(query.schema.numbers)),
    BinCounts: lambda own, _: (len(own.edges), own.edges.shape[1] + 2),
    ContributionSizes: lambda _, query: (len(query.schema.features),),
    OutcomeCounts: lambda _, query: (size_of_counts(int(query.view.has_class.sum())),),
}
_OF_TERMS: _Shapes = {
    LossValue: lambda *_: (),
    LossAndGradient: lambda own, _: (1 + own.weights.size,),
    LossesAndGradients: lambda own, _: (own.weights.shape[1], 1 + own.weights[:, 0].size),
    Hessian: lambda own, _: (own.weights.size,) * 2,
    Gains: lambda *_: (2,),
    TermProducts: lambda own, _: (int(own.terms.sum()),) * 2,
    ClassSums: lambda own, query: (query.encoder.width, own.n_classes),
    Scatter: lambda _, query: (query.encoder.width,) * 2,
    FourthPowers: lambda *_: (),
}
_SHAPES = _OF_COLUMNS | _OF_TERMS
_BY_NAME = {kind.__name__: kind for kind in _SHAPES}
_SYMMETRIC = Hessian, TermProducts, Scatter
_PLAIN_KINDS = "numbers", "categories"
_MOST_BINS = 11

_SMALL_INTEGER = TypeAdapter[int](Annotated[int, Field(ge=0, le=MAX_CLASSES)]).validate_python
_READERS: dict[object, Callable[[Any], Any]] = {
    Floats: TypeAdapter(Array).validate_python,
    Mask: lambda plain: np.array(plain, dtype=bool),
    Loss: lambda target: SoftmaxLoss() if target is None else BinomialLoss(_SMALL_INTEGER(target)),
    Model: Model.model_validate,
    int: _SMALL_INTEGER,
    bool: bool,
}


@dataclass(frozen=True)
class Query:
    """A `Question` as the objects that it stands for."""

    schema: Schema
    folds: list[int]
    view: View
    statistic: Statistic[Any, Floats]
    encoder: Encoder | None = None

    @classmethod
    def of(cls, question: Question, schema: Schema) -> Self:
        """For a site, which declines any that linserve itself would not ask."""
        if not (kind := _BY_NAME.get(question.statistic)):
            decline("It was asked for a statistic that is not in the closed set.")
        own = kind(**{f.name: _READERS[f.type](question.arguments[f.name]) for f in fields(kind)})
        weights = question.class_weights
        view = View(np.array(question.has_class), np.array(weights) if weights else None)
        query = cls(schema, sorted(set(question.folds)), view, own, question.encoder)
        encoder = own.model.encoder if hasattr(own, "model") else question.encoder
        if (
            (kind in _OF_TERMS) != (question.encoder is not None)
            or len(question.has_class) != len(schema.classes)
            or (encoder and not _is_plain(encoder, schema))
            or (hasattr(own, "weights") and not query._takes(own.weights))
            or (kind is BinCounts and query.shape[1] > _MOST_BINS)
            or math.prod(query.shape) > MOST_TERMS**2
        ):
            decline("It was asked for sums of other terms than the schema's.")
        return query

    def question(self) -> Question:
        weights = self.view.class_weights
        return Question(
            statistic=type(self.statistic).__name__,
            arguments={name: _plain(value) for name, value in vars(self.statistic).items()},
            encoder=self.encoder,
            folds=self.folds,
            has_class=self.view.has_class.tolist(),
            class_weights=None if weights is None else weights.tolist(),
        )

    def asking(self, statistic: Statistic[Any, Floats]) -> Self:
        return replace(self, statistic=statistic)

    @property
    def shape(self) -> tuple[int, ...]:
        return _SHAPES[type(self.statistic)](self.statistic, self)

    @cached_property
    def is_sent(self) -> Mask:
        """Which of the sums. Half of a symmetric matrix is enough."""
        every = np.ones(self.shape, dtype=bool)
        return np.triu(every) if isinstance(self.statistic, _SYMMETRIC) else every

    def of_part(self, part: MemoryDataset) -> Floats:
        """The sums that are sent."""
        rows = self.view(part)
        if self.encoder is None:
            return self.statistic.of(rows)[self.is_sent]
        for own, column in zip(self.encoder.categories, rows.features.categories, strict=True):
            # A sparse matrix would not check that each row's term exists.
            if own.lookup(column)[column.codes].max() >= len(own.shares):
                raise ValueError("a level has no term")
        return np.asarray(self.statistic.of(Blocks(self.encoder, rows)))[self.is_sent]

    def unpacked(self, sent: Floats) -> Floats:
        sums = np.zeros(self.shape)
        sums[self.is_sent] = sent
        return sums + np.triu(sums, 1).T if isinstance(self.statistic, _SYMMETRIC) else sums

    def _takes(self, weights: Floats) -> bool:
        """Whether these weights fit the encoder: one model's, or one for each column tested."""
        width, *n_fits, n_scores = weights.shape
        is_wide_enough = self.encoder is not None and width == self.encoder.width
        are_few = math.prod(n_fits) <= len(self.schema.features)
        return is_wide_enough and are_few and n_scores in (1, self.view.has_class.sum())


def _plain(value: object) -> object:
    match value:
        case np.ndarray():
            return value.tolist()
        case BinomialLoss(target):
            return target
        case SoftmaxLoss():
            return None
    return value


def _is_plain(encoder: Encoder, schema: Schema) -> bool:
    """A term for one value, or a number cut to a narrow range, could single out a row."""
    return (
        [number.name for number in encoder.numbers] == schema.numbers
        and encoder.categories.columns == list(schema.levels)
        and not any(kind for name, kind in encoder.by_name.items() if name not in _PLAIN_KINDS)
        and not any(n.sentinels or n.range or n.element is not None for n in encoder.numbers)
        and all(set(own.indices) <= set(schema.levels[own.name]) for own in encoder.categories)
        and all(holds for holds, _ in encoder.rules())
    )
