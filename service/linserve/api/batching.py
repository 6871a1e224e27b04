"""Scoring together the small requests that arrive together.

numpy takes about as long over sixteen rows as over one. No request waits for others to come: a
batch is those that the event loop already had in hand. A row scores the same in any batch.
"""

import asyncio
from dataclasses import dataclass, field

import numpy as np

from linserve.monitoring.prometheus import Monitor
from linserve.registry.store import Stored
from linserve.schema.plain_rows import PlainRows
from linserve.use_cases.predict import Posted, Scores
from linserve_core.features.base import Coded
from linserve_core.model import Model


@dataclass(slots=True)
class _Batch:
    stored: Stored
    model: Model
    rows: list[PlainRows] = field(default_factory=list)
    answers: list[asyncio.Future[Scores]] = field(default_factory=list)


class Batcher:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._batches: dict[tuple[int, float | None], _Batch] = {}

    def score(
        self, stored: Stored, rows: PlainRows, threshold: float | None
    ) -> asyncio.Future[Scores]:
        """The rows are counted for monitoring too."""
        loop, key = asyncio.get_running_loop(), (id(stored), threshold)
        batch = self._batches.get(key)
        if batch is None:
            batch = self._batches[key] = _Batch(
                stored, stored.artifact.model.with_threshold(threshold)
            )
            loop.call_soon(self._finish, key)
        answer = loop.create_future()
        batch.rows.append(rows)
        batch.answers.append(answer)
        return answer

    def _finish(self, key: tuple[int, float | None]) -> None:
        batch = self._batches.pop(key)
        try:
            self._answer(batch)
        except Exception as error:
            for answer in batch.answers:
                if not answer.done():
                    answer.set_exception(error)

    def _answer(self, batch: _Batch) -> None:
        coded = batch.rows[0].coded
        if len(batch.rows) > 1:
            numbers = np.concatenate([rows.coded.numbers for rows in batch.rows])
            coded = Coded(numbers, np.concatenate([rows.coded.levels for rows in batch.rows]))
        probabilities = batch.model.predict_proba(coded)
        predicted, start, blanks = batch.model.decide(probabilities), 0, dict[str, int]()
        for rows, answer in zip(batch.rows, batch.answers, strict=True):
            end = start + len(rows.coded.numbers)
            for column, count in rows.blanks.items():
                blanks[column] = blanks.get(column, 0) + count
            if not answer.cancelled():
                posted = Posted(end - start, rows.ids, rows.blanks)
                answer.set_result(Scores(posted, probabilities[start:end], predicted[start:end]))
            start = end
        self._monitor.count_rows(batch.stored, Posted(start, None, blanks), predicted)
