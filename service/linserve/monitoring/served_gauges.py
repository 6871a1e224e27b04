"""How each logged model has done lately, as Prometheus's gauges."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from linserve.logs import fault_fields, log
from linserve.prediction_log.store import LogStore, Span
from linserve.registry.catalog import Catalog
from linserve.registry.store import Stored
from linserve.use_cases.performance import logged_drift, served_metrics
from linserve.use_cases.served import LogReader
from linserve_core.errors import LinserveError

# A model's values, by the gauge's name and then its labels.
Samples = dict[tuple[str, ...], float]

_OUTCOMES_JUDGED, _ROWS_FOR_DRIFT, _BYTES_FOR_DRIFT = 10_000, 2_000, 2**21
_MOST_COLUMNS = 20
_SECONDS_FRESH, _SECONDS_TO_WAIT = 60, 2
_FIGURES = ["auc", "f1", "accuracy", "log_loss", "expected_calibration_error"]


@dataclass
class _Measured:
    state: object = None
    """What would make the samples outdated at once."""
    at: float = 0
    samples: Samples = field(default_factory=dict)


class ServedGauges:
    """Measures again when outcomes have come, and otherwise at most once a minute."""

    def __init__(self, store: LogStore, catalog: Catalog) -> None:
        self._store, self._catalog = store, catalog
        self._measured: dict[str, _Measured] = {}
        self._measuring: asyncio.Task[None] | None = None

    async def samples(self) -> list[Samples]:
        """If measuring takes long, a scrape gets the earlier figures."""
        if self._measuring is None or self._measuring.done():
            self._measuring = asyncio.create_task(self._renew())
        await asyncio.wait([self._measuring], timeout=_SECONDS_TO_WAIT)
        return [own.samples for own in self._measured.values()]

    async def _renew(self) -> None:
        self._measured = {
            name: self._measured.get(name) or _Measured() for name in await self._catalog.logs()
        }
        for name, measured in self._measured.items():
            try:
                with suppress(LinserveError):
                    stored = await self._catalog.get(name, None)
                    await asyncio.to_thread(self._measure, stored, measured)
            except Exception as error:
                log("A log couldn't be measured.", "error", **fault_fields(error))

    def _measure(self, stored: Stored, measured: _Measured) -> None:
        if stored.log is None:
            return
        totals = self._store.totals(Span(stored.log))
        # A young log is measured again whenever it has doubled.
        state = stored.log, stored.identity, totals.labelled_at, totals.n_rows.bit_length()
        if state != measured.state or time.monotonic() - measured.at > _SECONDS_FRESH:
            measured.samples = dict(self._samples(stored))
            measured.state, measured.at = state, time.monotonic()

    def _samples(self, stored: Stored) -> Iterator[tuple[tuple[str, ...], float]]:
        assert stored.log
        name, reader = stored.identity.model, LogReader(self._store, stored)
        judged = reader.judged(self._store.latest(stored.log, _OUTCOMES_JUDGED, with_outcomes=True))
        yield ("served_outcomes", name), judged.confusion.sum() if judged else 0
        if judged:
            metrics = served_metrics(judged.outcomes, judged.confusion)
            for figure in _FIGURES:
                if (value := getattr(metrics, figure)) is not None:
                    yield (f"served_{figure.removeprefix('expected_')}", name), value
        latest = self._store.latest(stored.log, _ROWS_FOR_DRIFT, with_outcomes=False)
        sample = reader.traffic(latest, _ROWS_FOR_DRIFT, _BYTES_FOR_DRIFT).sample
        if drift := logged_drift(stored, sample, _MOST_COLUMNS):
            yield ("drift_rows", name), drift.n_rows
            yield ("score_drift", name), drift.score.psi
            yield from ((("column_drift", name, own.column), own.psi) for own in drift.columns)
