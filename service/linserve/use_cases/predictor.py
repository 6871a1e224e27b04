"""The one place where rows are scored, whichever protocol brought them.

A protocol decodes its request into `InputRows`, and encodes the `Scores` that it gets back. What
must hold for every prediction, such as being counted, is therefore written once, as an observer.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from linserve.logs import fault_fields, log, note
from linserve.registry.store import Stored
from linserve.schema.apply import InputRows, ScoringSet
from linserve_core.features.base import Coded
from linserve_core.limits import check_probabilities
from linserve_core.model import Model
from linserve_core.records import Floats, Indices

# With more rows, numpy's fixed cost is too small a part to repay copying them into a batch.
_MOST_ROWS_BATCHED = 100


@dataclass(slots=True)
class Scores:
    """One request's rows, and what the model made of them."""

    rows: InputRows
    values: Floats
    """Rows × classes of probabilities, or from `transform`, rows × discriminants."""
    predicted: Indices | None = None
    """Each row's index among the classes. None from `transform`, which predicts nothing."""


# Is given a version, and the requests that it scored as one batch, before they are answered. It is
# called on the event loop and in other threads, so it must be quick and thread-safe.
Observer = Callable[[Stored, Sequence[Scores]], None]


class Predictor:
    """Scores decoded rows, and shows each request's to every observer exactly once."""

    def __init__(self, observers: Sequence[Observer]) -> None:
        self.observers = list(observers)
        self._open_batches: dict[object, tuple[list[InputRows], list[Scores]]] = {}

    def predict(self, stored: Stored, rows: InputRows, threshold: float | None) -> Scores:
        """Scores the rows at once, in the calling thread."""
        return self._score(stored, _admit(stored, rows, threshold), [rows])[0]

    async def predict_batched(
        self, stored: Stored, rows: InputRows, threshold: float | None
    ) -> Scores:
        """Scores the rows on the event loop, with those of other small requests if there are any.

        numpy takes about as long over sixteen rows as over one. No request waits for others to
        come: a batch is those that the loop already had in hand. A row scores the same in any.
        """
        if len(rows.features) > _MOST_ROWS_BATCHED:
            return self.predict(stored, rows, threshold)
        model, key = _admit(stored, rows, threshold), (id(stored), threshold)
        requests, scored = self._open_batches.setdefault(key, ([], []))
        index = len(requests)
        requests.append(rows)
        try:
            await asyncio.sleep(0)  # One turn of the loop, in which the others join.
        finally:
            # The first to join is the first to resume, even if it was cancelled.
            if index == 0:
                del self._open_batches[key]
        if not scored:
            scored += self._score(stored, model, requests)
        return scored[index]

    def transform(self, stored: Stored, rows: ScoringSet) -> Scores:
        """Projects the rows on LDA's discriminants, in the calling thread."""
        scores = Scores(rows, _admit(stored, rows, None).transform(rows.features))
        self._notify(stored, [scores])
        return scores

    def _score(self, stored: Stored, model: Model, requests: list[InputRows]) -> list[Scores]:
        inputs = requests[0].features if len(requests) == 1 else _stacked(model, requests)
        probabilities = model.predict_proba(inputs)
        predicted, batch, end = model.decide(probabilities), [], 0
        for rows in requests:
            start, end = end, end + len(rows.features)
            batch.append(Scores(rows, probabilities[start:end], predicted[start:end]))
        self._notify(stored, batch)
        return batch

    def _notify(self, stored: Stored, batch: list[Scores]) -> None:
        for observer in self.observers:
            try:
                observer(stored, batch)
            except Exception as error:
                log("An observer failed, and was passed over.", "error", **fault_fields(error))


def _admit(stored: Stored, rows: InputRows, threshold: float | None) -> Model:
    """The model to use. Any refusal comes now, so that it fails no other request of a batch."""
    model, n_rows = stored.artifact.model.with_threshold(threshold), len(rows.features)
    check_probabilities(n_rows, len(model.classes))
    note(version=stored.identity.version, rows=n_rows)
    return model


def _stacked(model: Model, requests: list[InputRows]) -> Coded:
    given = (rows.features for rows in requests)
    parts = [part if isinstance(part, Coded) else model.encoder.coded(part) for part in given]
    numbers = np.concatenate([part.numbers for part in parts])
    texts = [list(chain(*own)) for own in zip(*(part.texts for part in parts), strict=True)]
    return Coded(numbers, np.concatenate([part.levels for part in parts]), texts)
