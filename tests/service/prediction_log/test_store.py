"""The log over months and under strain, which a test can't wait for: here it sets the clock."""

import asyncio
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import orjson
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

from linserve.monitoring import log_writer
from linserve.prediction_log.store import Merged, Span, log_store, new_row
from linserve.registry import store as registry
from linserve.registry.entries import Log
from linserve.registry.neighbours import Neighbours
from linserve.requests import PerformanceOptions, ScoreOptions, Upload
from linserve.schema.dates import SECONDS_IN_DAY
from linserve.settings import Settings
from linserve.use_cases import served
from linserve.use_cases.performance import performance
from linserve.use_cases.predict import read_if_plain
from linserve.use_cases.predictor import Predictor
from linserve_core.errors import LinserveError
from tests.calls import ModelCalls
from tests.databases import Storage
from tests.datasets import noisy_classes

X, Y = noisy_classes(0, n_rows=3_000)
LOG = Log(id=1, days=100, columns=[], asked=[])


@pytest.fixture(scope="module")
def stored(server):
    ModelCalls(server.client, "blocks").train({"rows": X[:99].tolist(), "labels": Y[:99].tolist()})
    with closing(Storage(server.data_dir, None).database()) as database:
        return replace(asyncio.run(database.read(registry.open_version, "blocks", 1)), log=LOG)


@pytest.fixture
def settings(new_storage):
    storage = new_storage()
    settings = Settings(data_dir=storage.data_dir, database_url=storage.url)
    with closing(log_store(settings)):
        yield settings


def scored(stored, rows):
    upload = Upload(
        orjson.dumps({"rows": X[rows].tolist()}), "application/json", "", ScoreOptions()
    )
    return Predictor([]).predict(stored, read_if_plain(stored, upload), None)


def append(store, stored, rows, at):
    block = log_writer._Run(stored, LOG.id, [scored(stored, rows)], [at]).block()
    row = new_row(LOG.id, replace(block, outcomes=list(map(str, Y[rows]))))
    store.append(row)
    return row


def contents(store, log=LOG):
    blocks = list(store.blocks(Span(log), with_inputs=True))
    return sorted(
        row
        for own in blocks
        for row in zip(
            own.times, own.ids, own.outcomes, own.inputs.features.numbers.tolist(), strict=True
        )
    )


def test_merging_keeps_every_row_and_expired_rows_go(settings, stored):
    store, now = log_store(settings), time.time()
    rows = [append(store, stored, [n], now - 3 * n * SECONDS_IN_DAY - 1) for n in range(30)]
    store.append(rows[0])
    before = contents(store)
    reader = store.blocks(Span(LOG), with_inputs=False)
    store.tidy(LOG)
    assert (contents(store), len(before), sum(map(len, reader))) == (before, 30, 30)
    with pytest.raises(Merged):
        store.label([(rows[0]["key"], [(0, "1")])])

    shorter = LOG.model_copy(update={"days": 50})
    assert contents(store, shorter) == before[-17:]
    store.tidy(shorter)
    assert contents(store) == before[-17:]


@pytest.mark.parametrize("most_probabilities", [10**6, 2_000])
def test_periods_are_counted_exactly_even_when_the_rest_is_sampled(
    settings, stored, monkeypatch, most_probabilities
):
    monkeypatch.setattr(served, "_MOST_PROBABILITIES", most_probabilities)
    moments = time.time() - np.linspace(1, 70 * SECONDS_IN_DAY, 15)
    for rows, at in zip(np.split(np.arange(len(X)), 15), moments, strict=True):
        append(log_store(settings), stored, rows, at)
    days = [datetime.fromtimestamp(at, UTC).date() for at in np.repeat(moments, len(X) // 15)]
    model = stored.artifact.model
    for by, starts in {
        "week": [day.fromisocalendar(*day.isocalendar()[:2], 1) for day in days],
        "month": [day.replace(day=1) for day in days],
    }.items():
        found = performance(settings, stored, PerformanceOptions(by=by), {})
        assert [own.start for own in found.periods] == [
            f"{s}T00:00:00Z" for s in sorted(set(starts))
        ]
        for period, start in zip(found.periods, sorted(set(starts)), strict=True):
            own = np.array(starts) == start
            assert (
                period.metrics.confusion_matrix
                == confusion_matrix(Y[own], model.predict(X[own])).tolist()
            )
    is_sampled = "sampled_rows" in [own.code for own in found.warnings]
    auc = roc_auc_score(Y, model.predict_proba(X)[:, 1])
    assert (is_sampled, found.metrics.n_rows) == (most_probabilities < Y.size * 2, len(X))
    assert found.metrics.auc == pytest.approx(auc, abs=0.03 if is_sampled else 1e-12)
    span = {
        "since": datetime.fromtimestamp(moments[4] - 1, UTC),
        "until": datetime.fromtimestamp(moments[1] - 1, UTC),
    }
    assert performance(settings, stored, PerformanceOptions(**span), {}).n_predictions == 600


def test_while_the_database_is_away_the_buffer_fills_and_what_it_drops_is_counted(
    tmp_path, stored, monkeypatch
):
    monkeypatch.setattr(log_writer, "_BUFFER_BYTES", 50_000)
    settings, counts = Settings(data_dir=tmp_path), {True: 0, False: 0}

    def count(_, is_kept, n_rows):
        counts[is_kept] += n_rows

    async def logs():
        return {"blocks": LOG}

    async def trial():
        catalog, neighbours = SimpleNamespace(logs=logs), Neighbours(settings)
        writer = log_writer.LogWriter(log_store(settings), None, catalog, neighbours, count)
        (tmp_path / "log.db").mkdir()
        for _ in range(10):
            writer.observe(stored, [scored(stored, slice(100))])
            with pytest.raises(LinserveError):
                await writer.flush()
        (tmp_path / "log.db").rmdir()
        await writer.close()

    asyncio.run(trial())
    with closing(log_store(settings)):
        found = performance(settings, stored, PerformanceOptions(), {})
    assert found.n_predictions == counts[True] == 1_000 - counts[False] == 300
    assert "700 predictions" in found.warnings[0].message


def test_each_outage_of_the_database_is_logged_once(tmp_path, capfd):
    path = tmp_path / "log.db"
    with closing(log_store(Settings(data_dir=tmp_path))) as store:
        for _ in range(2):
            path.mkdir()
            for _ in range(3):
                with pytest.raises(LinserveError):
                    store.totals(Span(LOG))
            path.rmdir()
            assert store.totals(Span(LOG)).n_rows == 0
            store.close()
            path.unlink()
    assert "".join(capfd.readouterr()).count("The prediction log's database failed.") == 2
