"""The one place where rows are scored, whichever protocol brought them.

A protocol decodes its request into `InputRows`, and encodes the `Scores` that it gets back. What
must hold for every prediction, such as being counted, is therefore written once, as an observer.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linserve.logs import fault_fields, log, note
from linserve.readers.limits import BYTES_PER_CELL, check_allowance
from linserve.registry.store import Stored
from linserve.schema.apply import InputRows, ScoringSet, features_of
from linserve_core.data.columns import Features
from linserve_core.features.base import Coded
from linserve_core.limits import check_probabilities
from linserve_core.model import Model
from linserve_core.records import Floats, Indices

# With more rows, numpy's fixed cost is too small a part to repay copying them into a batch.
_MOST_ROWS_BATCHED = 100
_CELLS_PER_PIECE, _MOST_ROWS_PER_PIECE = 2**18, 2**13
_MOST_VALUES_KEPT = 2**21
_WHOLE = [slice(0, None)]


@dataclass(frozen=True)
class Recomputed:
    """Stands for a matrix that is too large to hold, and works out any run of its rows again."""

    features: Features | Coded
    compute: Callable[[Any], Floats]

    def __getitem__(self, some: slice) -> Floats:
        return self.compute(features_of(self.features, some))


@dataclass(slots=True)
class Scores:
    """One request's rows, and what the model made of them."""

    rows: InputRows
    values: Floats | Recomputed
    """Rows × classes of probabilities, or from `transform`, rows × discriminants."""
    predicted: Indices | None = None
    """Each row's index among the classes. None from `transform`, which predicts nothing."""
    pieces: list[slice] = field(default_factory=lambda: _WHOLE)
    """Runs of the rows, each small enough to write at once."""


# Is given a version, and the requests that it scored as one batch, before they are answered. It is
# called on the event loop and in other threads, so it must be quick and thread-safe. A large
# request comes a piece at a time.
Observer = Callable[[Stored, Sequence[Scores]], None]


class Predictor:
    """Scores decoded rows, and shows each request's to every observer exactly once."""

    def __init__(self, observers: Sequence[Observer]) -> None:
        self.observers = list(observers)
        self._open_batches: dict[object, tuple[list[InputRows], list[Scores]]] = {}

    def predict(self, stored: Stored, rows: InputRows, threshold: float | None) -> Scores:
        """Scores the rows at once, in the calling thread."""
        model = _admit(stored, rows, threshold)
        return self._in_pieces(stored, rows, model.predict_proba, model.decide)

    async def predict_batched(
        self, stored: Stored, rows: InputRows, threshold: float | None
    ) -> Scores:
        """Scores the rows on the event loop, with those of other small requests if there are any.

        numpy takes about as long over sixteen rows as over one. No request waits on a clock: a
        batch is those of one or two turns of the loop. A row scores the same in any.
        """
        if len(rows.features) > _MOST_ROWS_BATCHED:
            return self.predict(stored, rows, threshold)
        model, key = _admit(stored, rows, threshold), (id(stored), threshold)
        requests, scored = batch = self._open_batches.setdefault(key, ([], []))
        index = len(requests)
        requests.append(rows)
        if index == 0:
            try:
                await asyncio.sleep(0)  # One turn of the loop, in which the others join.
                if requests[1:]:
                    # Under load, callers would otherwise stay in groups that are a turn apart.
                    await asyncio.sleep(0)
            finally:
                del self._open_batches[key]
        while self._open_batches.get(key) is batch:
            await asyncio.sleep(0)
        if not scored:
            scored += self._score(stored, model, requests)
        return scored[index]

    def transform(self, stored: Stored, rows: ScoringSet) -> Scores:
        """Projects the rows on LDA's discriminants, in the calling thread."""
        return self._in_pieces(stored, rows, _admit(stored, rows, None).transform, None)

    def notify(self, stored: Stored, batch: Sequence[Scores]) -> None:
        """Shows the observers what was scored, here or in another process."""
        for observer in self.observers:
            try:
                observer(stored, batch)
            except Exception as error:
                log("An observer failed, and was passed over.", "error", **fault_fields(error))

    def _in_pieces(
        self,
        stored: Stored,
        rows: InputRows,
        compute: Callable[[Any], Floats],
        decide: Callable[[Floats], Indices] | None,
    ) -> Scores:
        n_rows, n_classes = len(rows.features), len(stored.artifact.model.classes)
        pieces = in_pieces(rows, stored.artifact.bytes_per_row // 8)
        kept, predicted = [], []
        for some in pieces:
            piece = rows.piece(some) if pieces[1:] else rows
            values = compute(piece.features)
            scores = Scores(piece, values, decide(values) if decide else None)
            self.notify(stored, [scores])
            kept += [values] if n_rows * n_classes <= _MOST_VALUES_KEPT else []
            predicted += [] if scores.predicted is None else [scores.predicted]
        if not pieces[1:]:
            return scores
        whole = np.concatenate(kept) if kept else Recomputed(rows.features, compute)
        return Scores(rows, whole, np.concatenate(predicted) if decide else None, pieces)

    def _score(self, stored: Stored, model: Model, requests: list[InputRows]) -> list[Scores]:
        inputs = requests[0].features if len(requests) == 1 else _stacked(model, requests)
        probabilities = model.predict_proba(inputs)
        predicted, batch, end = model.decide(probabilities), [], 0
        for rows in requests:
            start, end = end, end + len(rows.features)
            batch.append(Scores(rows, probabilities[start:end], predicted[start:end]))
        self.notify(stored, batch)
        return batch


def in_pieces(rows: InputRows, width: int) -> list[slice]:
    """Runs of rows, of which each takes a few megabytes and a few milliseconds."""
    n_rows = len(rows.features)
    width += rows.text_size // n_rows // 8
    size = min(max(_CELLS_PER_PIECE // width, 1), _MOST_ROWS_PER_PIECE)
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def _admit(stored: Stored, rows: InputRows, threshold: float | None) -> Model:
    """The model to use. Any refusal comes now, so that it fails no other request of a batch."""
    model, n_rows = stored.artifact.model.with_threshold(threshold), len(rows.features)
    if n_rows > _MOST_ROWS_BATCHED:
        check_probabilities(n_rows, len(model.classes))
        check_allowance(min(n_rows * len(model.classes), _MOST_VALUES_KEPT) * BYTES_PER_CELL)
    note(version=stored.identity.version, rows=n_rows)
    return model


def _stacked(model: Model, requests: list[InputRows]) -> Coded:
    given = (rows.features for rows in requests)
    return Coded.joined(
        [own if isinstance(own, Coded) else model.encoder.coded(own) for own in given]
    )
