"""Whichever protocol brings rows, the observers see them once, as they were answered."""

import asyncio
import gzip
import json

import httpx
import numpy as np
import pytest

from linserve.app import create_app
from linserve.settings import Settings
from linserve.use_cases.predictor import Predictor
from tests.calls import ModelCalls, ok
from tests.datasets import noisy_classes

X, Y = noisy_classes(0)
WIDTH = X.shape[1]
NAMES = [f"x{index}" for index in range(WIDTH)]


@pytest.fixture(scope="module")
def serve(server):
    """Sends requests in one turn of an event loop. Gives the answers, and the batches observed."""
    rows = [[f"C{index}", *row] for index, row in enumerate(X.tolist())]
    training = {"columns": ["id", *NAMES], "rows": rows, "labels": Y.tolist(), "kind": "lda"}
    ModelCalls(server.client, "observed").train(training)

    async def together(calls, first_observers):
        app, batches = create_app(Settings(data_dir=server.data_dir)), []
        services = app.state["services"]
        services.predictor.observers += [*first_observers, lambda *seen: batches.append(seen)]
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
        async with app.router.lifespan_context(app):
            await services.catalog.get("observed", None)
            return await asyncio.gather(*(client.post(**call) for call in calls)), batches

    return lambda *calls, observers=(): asyncio.run(together(calls, observers))


def native(rows, action="predict_proba", **query):
    return {"url": f"/models/observed/{action}", "json": {"rows": rows.tolist()}, "params": query}


def as_csv(rows):
    lines = [NAMES, *(map(repr, row) for row in rows.tolist())]
    text, headers = "\n".join(map(",".join, lines)), {"content-type": "text/csv"}
    return {"url": "/models/observed/predict", "content": text, "headers": headers}


def tensor(name, values):
    return {"name": name, "datatype": "FP64", "shape": values.shape, "data": values.tolist()}


def v2(rows, **fields):
    return {"url": "/v2/models/observed/infer", "json": {"inputs": [tensor("X", rows)]} | fields}


def v2_columns(rows):
    return v2(rows, inputs=list(map(tensor, NAMES, rows.T)))


def v2_binary(rows):
    described = tensor("X", rows) | {"data": None, "parameters": {"binary_data_size": rows.nbytes}}
    head = json.dumps({"inputs": [described]}).encode()
    headers = {"inference-header-content-length": str(len(head))}
    return {"url": v2(rows)["url"], "content": head + rows.tobytes(), "headers": headers}


def v2_gzip(rows):
    body = gzip.compress(json.dumps(v2(rows)["json"]).encode())
    return {"url": v2(rows)["url"], "content": body, "headers": {"content-encoding": "gzip"}}


PROTOCOLS = {
    "predict": lambda rows: native(rows, "predict"),
    "predict_proba": native,
    "not plain": lambda rows: native(rows, decimal="."),
    "csv": as_csv,
    "explain": lambda rows: native(rows, "explain"),
    "transform": lambda rows: native(rows, "transform"),
    "v2": v2,
    "v2 columns": v2_columns,
    "v2 binary": v2_binary,
    "v2 gzip": v2_gzip,
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_protocol_reaches_an_observer_once_for_each_request(serve, protocol, monkeypatch):
    monkeypatch.setattr("linserve.api.context._BULK_BYTES_ON_LOOP", 2**16)
    # Batched, alone on the event loop, and in a thread.
    sent = [np.resize(X, (n_rows, WIDTH)) for n_rows in (1, 2, 150, 5000)]
    answers, batches = serve(*map(PROTOCOLS[protocol], sent))
    assert [answer.status_code for answer in answers] == [200] * len(sent)
    seen = [scores.rows.features.numbers.tolist() for _, batch in batches for scores in batch]
    assert sorted(seen, key=len) == [rows.tolist() for rows in sent]


def test_protocols_share_a_batch_and_each_is_observed_as_it_was_answered(serve):
    record = {"id": "C-new", **dict(zip(NAMES, X[0].tolist(), strict=True))}
    calls = [native(X) | {"json": {"rows": [record]}}, v2(X[1:3]), v2_columns(X[3:6])]
    answers, ((stored, batch),) = serve(*calls)
    first, *others = map(ok, answers)
    assert stored.identity.version == first["version"]
    assert [scores.rows.ids for scores in batch] == [("id", ["C-new"]), None, None]
    answered = [first["probabilities"][0], *(other["outputs"][1]["data"] for other in others)]
    assert [scores.values.ravel().tolist() for scores in batch] == answered
    alone = stored.artifact.model.predict_proba(X[:6])
    assert np.concatenate(answered).tolist() == alone.ravel().tolist()


def test_a_refused_request_is_not_observed_and_spoils_no_other(serve):
    unknown = {"content_type": "unknown"}
    answers, batches = serve(
        v2(X[:1], outputs=[{"name": "predict", "parameters": unknown}]),
        v2(X[:1], parameters=unknown),
        v2(X[:1], parameters={"threshold": 2}),
        native(X[:1], "explain", **{"class": "unknown"}),
        native(X[:2]),
    )
    assert [answer.status_code for answer in answers] == [400, 400, 400, 422, 200]
    assert [len(scores.values) for _, batch in batches for scores in batch] == [2]


def test_an_observer_that_fails_costs_no_answer_and_no_other_observer(serve, capfd):
    answers, batches = serve(native(X[:1]), as_csv(X[:1]), observers=[lambda *_: 1 / 0])
    assert ([answer.status_code for answer in answers], len(batches)) == ([200, 200], 2)
    assert capfd.readouterr().err.count("ZeroDivisionError") == 2


@pytest.mark.parametrize("cancelled", [{0}, {1}, {0, 1, 2}])
def test_a_cancelled_request_spoils_neither_its_batch_nor_the_next(serve, cancelled):
    _, ((stored, batch),) = serve(*(native(X[n : n + 1]) for n in range(3)))
    sizes = []
    predictor = Predictor([lambda _, batch: sizes.append(len(batch))])

    async def score(cancelled):
        calls = [predictor.predict_batched(stored, scores.rows, None) for scores in batch]
        tasks = list(map(asyncio.create_task, calls))
        await asyncio.sleep(0)
        for index in cancelled:
            tasks[index].cancel()
        await asyncio.wait(tasks)
        for index in {0, 1, 2} - cancelled:
            assert tasks[index].result().values.tolist() == batch[index].values.tolist()

    asyncio.run(score(cancelled))
    asyncio.run(score(set()))
    assert sizes == ([3] if len(cancelled) == 3 else [3, 3])
