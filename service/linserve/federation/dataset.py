"""The sites' rows as one dataset, which answers the pipeline's statistics with masked totals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from linserve.federation.messages import MOST_TERMS, Schema
from linserve.federation.rounds import Rounds
from linserve.federation.statistics import Query
from linserve_core.data.partitioned import PartitionedDataset, Request
from linserve_core.data.splits import Result, Splits
from linserve_core.limits import check_limit
from linserve_core.metrics.binned import OutcomeCounts, stand_ins
from linserve_core.records import Floats, Indices
from linserve_core.selection.cross_validation import Predictions
from linserve_core.solvers.derivatives import Hessian, LossAndGradient
from linserve_core.solvers.design import Encoded


class FederatedParts:
    """The `Parts` of a federation. A bucket is one fold of every site."""

    def __init__(self, rounds: Rounds, schema: Schema) -> None:
        self.rounds, self._schema = rounds, schema
        self._latest: dict[tuple[int, ...], tuple[str, list[Floats]]] = {}

    def sum(self, request: Request[Any]) -> Any:
        assert request.view
        asked: Any = request.statistic
        query = Query(self._schema, sorted(request.buckets), request.view, asked)
        if isinstance(asked, Predictions):
            (counts,) = self.rounds.ask([query.asking(OutcomeCounts(asked.model))])
            classes = list(compress(self._schema.classes, request.view.has_class))
            knows_all = len(asked.model.classes) == len(classes)
            return [stand_ins(counts, classes, asked.model.positive if knows_all else None)]
        if isinstance(asked, Encoded):
            query = replace(query, statistic=asked.statistic, encoder=asked.encoder)
        if isinstance(own := query.statistic, LossAndGradient | Hessian):
            value_and_gradient, hessian = self._derivatives(query, own)
            if isinstance(own, LossAndGradient):
                return value_and_gradient
            free = np.tile(own.free, own.weights.shape[1])
            return hessian[np.ix_(free, free)]
        return self.rounds.ask([query])[0]

    def _derivatives(self, query: Query, at: LossAndGradient | Hessian) -> list[Floats]:
        """Newton's method asks for one and then the other, so one round brings both."""
        check_limit(at.weights.size, MOST_TERMS, "coefficients", "List fewer columns in `schema`.")
        gradient = query.asking(LossAndGradient(at.loss, at.weights))
        hessian = query.asking(Hessian(at.loss, at.weights, np.ones(len(at.weights), bool), False))
        fit, point = tuple(query.folds), gradient.question().model_dump_json()
        if fit not in self._latest or self._latest[fit][0] != point:
            self._latest[fit] = point, self.rounds.ask([gradient, hessian])
        return self._latest[fit][1]


@dataclass(frozen=True)
class FederatedDataset(PartitionedDataset):
    parts: FederatedParts

    @property
    def is_private(self) -> bool:
        return True

    def map_folds(self, work: Callable[[Indices, Indices], Result], splits: Splits) -> list[Result]:
        return self.parts.rounds.together([partial(work, *split) for split in splits])

    def scoring_rates(self, splits: Splits | None) -> None:
        """Every row is scored, since only their counts come back."""
