"""Prometheus metrics: the traffic of all the workers together, and each live model's figures."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from linserve.monitoring.served_gauges import Samples, ServedGauges
from linserve.registry.catalog import Catalog
from linserve.registry.entries import Identity
from linserve.registry.store import Stored
from linserve.use_cases.predictor import Scores
from linserve_core.data.labels import label_text
from linserve_core.errors import LinserveError
from linserve_core.records import Label

_OTHER = "(other)"
_MOST_SERIES = 2_000
_MOST_CLASSES = 20
_LONGEST_LABEL = 100
_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS", "PATCH"}
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300)
_OF_LATEST = "of the latest logged predictions that have an outcome"
# Each with its meaning, and its labels besides the model.
_GAUGES: dict[str, tuple[str, ...]] = {
    "model_version": ("The live version's number.",),
    "model_f1": ("The live version's F1, as measured at training.",),
    "model_auc": ("The live version's AUC, as measured at training.",),
    "model_confusion": ("Its confusion matrix, as measured at training.", "actual", "predicted"),
    "served_outcomes": (f"The number {_OF_LATEST}.",),
    "served_auc": (f"The AUC {_OF_LATEST}.",),
    "served_f1": (f"The F1 {_OF_LATEST}.",),
    "served_accuracy": (f"The accuracy {_OF_LATEST}.",),
    "served_log_loss": (f"The log loss {_OF_LATEST}.",),
    "served_calibration_error": (f"The expected calibration error {_OF_LATEST}.",),
    "drift_rows": ("How many of the latest logged rows the drift is measured on.",),
    "score_drift": ("The population stability index of their scores.",),
    "column_drift": ("The population stability index of a column of theirs.", "column"),
}


class _Series:
    """A metric's children, up to a limit past which all new labels share one."""

    def __init__(self, metric: Counter | Histogram) -> None:
        self._metric = metric
        self._children: dict[tuple[object, ...], Any] = {}

    def __getitem__(self, labels: tuple[object, ...]) -> Any:
        child = self._children.get(labels)
        if child is None:
            if len(self._children) >= _MOST_SERIES:
                return self._metric.labels(*[_OTHER] * len(labels))
            texts = (str(label)[:_LONGEST_LABEL] for label in labels)
            child = self._children[labels] = self._metric.labels(*texts)
        return child


class Monitor:
    """This process's counters, and the text that a scrape gets."""

    def __init__(self, catalog: Catalog, served: ServedGauges) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._catalog, self._served = catalog, served
        self._registry = CollectorRegistry()
        self._samples: dict[Identity, Samples] = {}

        def counter(name: str, meaning: str, *labels: str) -> _Series:
            return _Series(Counter(f"linserve_{name}", meaning, labels, registry=self._registry))

        self._requests = counter("requests", "Requests answered.", "route", "method", "status")
        self._rows = counter("rows_scored", "Rows scored.", "model")
        self._predictions = counter("predictions", "Rows by predicted class.", "model", "class")
        self._blanks = counter("blank_values", "Blank cells scored.", "model", "column")
        self._unseen = counter("unseen_categories", "Levels new to the model.", "model", "column")
        self._far = counter("out_of_range", "Numbers far beyond those learnt.", "model", "column")
        self._logged = counter("logged_rows", "Predictions written to the log.", "model")
        self._dropped = counter("log_dropped_rows", "Predictions that it had to drop.", "model")
        self._latency = _Series(
            Histogram(
                "linserve_request_duration_seconds",
                "Time to answer.",
                ["route"],
                buckets=_SECONDS,
                registry=self._registry,
            )
        )

    def count_request(self, route: str, method: str, status: int, seconds: float) -> None:
        self._requests[route, method if method in _METHODS else _OTHER, status].inc()
        self._latency[route,].observe(seconds)

    def count_rows(self, stored: Stored, batch: Sequence[Scores]) -> None:
        """The predictor's observer: counts rows, predicted classes and unusual cells."""
        name, classes = stored.identity.model, stored.artifact.model.classes
        self._rows[name,].inc(sum([len(scores.rows.features) for scores in batch]))
        if predicted := [scores.predicted for scores in batch if scores.predicted is not None]:
            for index, count in enumerate(np.bincount(np.concatenate(predicted)).tolist()):
                if count:
                    self._predictions[name, _class_label(classes, index)].inc(count)
        for scores in batch:
            for series, counts in (
                (self._blanks, scores.rows.blanks),
                (self._unseen, scores.rows.unseen),
                (self._far, scores.rows.out_of_range),
            ):
                for column, count in counts.items() if counts else ():
                    series[name, column].inc(count)

    def count_logged(self, name: str, is_kept: bool, n_rows: int) -> None:
        # Both series start together, so that the first drop shows as an increase.
        self._logged[name,].inc(n_rows * is_kept)
        self._dropped[name,].inc(n_rows * (not is_kept))

    async def model_gauges(self) -> list[Metric]:
        """The live versions' figures, read at each scrape so that workers agree on them."""
        is_up = await self._catalog.is_reachable()
        known, current = self._samples, {}
        for identity in self._catalog.live_identities():
            with suppress(LinserveError):
                current[identity] = known.get(identity) or _samples(
                    await self._catalog.get(identity.model, identity.version)
                )
        self._samples = current
        up = GaugeMetricFamily("linserve_database_up", "1 if the database answers.", is_up)
        return [up, *_families([*current.values(), *await self._served.samples()])]

    def exposition(self, gauges: list[Metric]) -> bytes:
        """The gauges, and every worker's counters added up, in Prometheus's text format."""
        traffic = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            traffic = CollectorRegistry()
            MultiProcessCollector(traffic)  # type: ignore[no-untyped-call]
        return generate_latest(SimpleNamespace(collect=lambda: [*traffic.collect(), *gauges]))


def _class_label(classes: list[Label], index: int) -> str:
    return label_text(classes[index])[:_LONGEST_LABEL] if index < _MOST_CLASSES else _OTHER


def _samples(stored: Stored) -> Samples:
    metrics, name = stored.artifact.metrics, stored.identity.model
    figures = {"version": stored.identity.version, "f1": metrics.f1, "auc": metrics.auc}
    samples: Samples = {
        (f"model_{gauge}", name): own for gauge, own in figures.items() if own is not None
    }
    labels = [_class_label(metrics.classes, index) for index in range(len(metrics.classes))]
    for actual, row in zip(labels, metrics.confusion_matrix, strict=True):
        for predicted, count in zip(labels, row, strict=True):
            cell = "model_confusion", name, actual, predicted
            samples[cell] = samples.get(cell, 0) + count
    return samples


def _families(models: Iterable[Samples]) -> Iterable[Metric]:
    gauges = {
        name: GaugeMetricFamily(f"linserve_{name}", meaning, labels=["model", *by])
        for name, (meaning, *by) in _GAUGES.items()
    }
    for samples in models:
        for (name, *labels), value in samples.items():
            gauges[name].add_metric(labels, value)
    return gauges.values()
