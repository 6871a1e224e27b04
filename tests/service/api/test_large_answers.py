"""Large requests are answered in pieces, from another process, just as small ones are whole."""

import asyncio
import io
import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import psutil
import pytest

from linserve.jobs import memory
from linserve.jobs.memory import Budget, Reservation
from linserve_core.errors import LinserveError
from tests.calls import ModelCalls, ok, problem
from tests.servers import is_alive, posting, running, wait_until

pytestmark = pytest.mark.slow

N_CLASSES, N_DISTINCT, N_ROWS = 60, 50, 36_000
SMALL = "ref,x\n" + "".join(f"é{value},{value}\n" for value in range(N_DISTINCT))
LARGE = SMALL + SMALL.partition("\n")[2] * (N_ROWS // N_DISTINCT - 1)


def many_classes(client):
    model = ModelCalls(client, "many-classes")
    rows = [[index % N_CLASSES + index / 200] for index in range(3 * N_CLASSES)]
    labels = [f"c{index % N_CLASSES}" for index in range(len(rows))]
    model.train({"columns": ["x"], "rows": rows, "labels": labels, "kind": "lda", "folds": 0})
    return model


@pytest.fixture(scope="module")
def wide(server):
    return many_classes(server.client)


@pytest.mark.parametrize(("action", "query"), [("predict_proba", {"top": 2}), ("explain", {})])
def test_pieces_add_up_to_the_answer_of_the_rows_alone(wide, action, query):
    small, large = (wide.post(action, own, id_column="ref", **query) for own in (SMALL, LARGE))
    assert large.headers["transfer-encoding"] == "chunked"
    times = N_ROWS // N_DISTINCT
    of_rows = {"ids", "predictions", "top", "probabilities", "explanations"}
    assert ok(large) == {k: own * times if k in of_rows else own for k, own in ok(small).items()}
    small, large = (
        wide.post(action, own, accept="text/csv", id_column="ref", **query).content
        for own in (SMALL, LARGE)
    )
    assert large == small + small.partition(b"\n")[2] * (times - 1)


def test_empty_lines_stay_level_across_pieces(wide):
    lines = ["x,z", *("" if index % 7 < 2 else f"{index % 50},a" for index in range(2, 20_000))]
    answer = wide.post("predict", "\n".join([*lines, "1,a"]), accept="text/csv")
    assert [bool(own) for own in answer.text.splitlines()] == [*map(bool, lines), True]


@pytest.mark.parametrize("is_binary", [False, True])
def test_tensors_come_in_pieces_too_and_are_counted_and_logged(wide, is_binary):
    values = np.arange(N_ROWS) % N_DISTINCT
    tensor = {"name": "x", "datatype": "INT64", "shape": [N_ROWS, 1], "data": values.tolist()}
    body = {"inputs": [tensor], "parameters": {"binary_data_output": is_binary}}
    expected = np.array(wide.score(SMALL)["probabilities"])[values].ravel()
    ok(wide.log(1))
    answer = wide.client.post(f"/v2/models/{wide.name}/infer", json=body)
    assert ok(wide.get("performance"))["n_predictions"] == N_ROWS
    wide.delete("log")
    stream = io.BytesIO(answer.content)
    length = int(answer.headers.get("inference-header-content-length", -1))
    outputs = json.loads(stream.read(length))["outputs"]
    data = [
        own.get("data") or stream.read(own["parameters"]["binary_data_size"]) for own in outputs
    ]
    assert np.array_equal(np.frombuffer(data[1]) if is_binary else data[1], expected)
    assert stream.read() == b""


def test_a_large_request_is_refused_as_a_small_one_is(wide):
    refusal = problem(wide.post("predict", LARGE * 6 + "a,b"), 422, "invalid_number")
    assert refusal["row"] == N_ROWS + 1


def test_a_budget_admits_what_fits_and_refuses_the_rest_after_a_wait(monkeypatch):
    monkeypatch.setattr(memory, "_SECONDS_TO_WAIT", 0.05)

    async def trial():
        budget = Budget(100)
        huge, other, small, cancelled = (Reservation(budget) for _ in range(4))
        await huge.resize(1_000)
        await small.resize(20)
        with pytest.raises(LinserveError, match="Try again"):
            await other.resize(1_000)
        waiting = [asyncio.create_task(own.resize(70)) for own in (cancelled, other)]
        await asyncio.sleep(0)
        huge.release()
        waiting[0].cancel()
        await waiting[1]
        for own in (other, small):
            own.release()
        await huge.resize(75)
        await small.resize(25)

    asyncio.run(trial())


def test_memory_stays_bounded_and_a_caller_that_hangs_up_frees_its_share(tmp_path):
    with running(tmp_path / "data", LINSERVE_REQUEST_MEMORY_MB="256") as server:
        model, body = many_classes(server.client), b"x\n" + b"1\n" * 1_000_000
        trainers = server.children()
        with posting(server, f"/models/{model.name}/predict_proba", len(body), body) as slow:
            assert slow.recv(12) == b"HTTP/1.1 200"
            (scorer,) = set(server.children()) - set(trainers)
            # The whole answer would be over a gigabyte.
            for own in (scorer, psutil.Process(server.process.pid)):
                assert own.memory_info().rss < 350 * 2**20
            assert len(model.score(SMALL)["predictions"]) == N_DISTINCT
        wait_until(lambda: not is_alive(scorer))
        file = pd.DataFrame({"x": np.zeros(300_000)}).to_parquet()
        assert len(ok(model.post("predict", file))["predictions"]) == 300_000

        # The first holds the trainings' share, so the second is not read until that has gone.
        path, size = "/models/half/train?target=y", 100 * 2**20
        with (
            posting(server, path, size, b"x" * 2**24) as first,
            posting(server, path, size, b"") as second,
        ):
            second.settimeout(1)
            with pytest.raises(TimeoutError):
                second.sendall(b"x" * 2**25)
            assert len(model.score(LARGE)["predictions"]) == N_ROWS
            first.close()
            second.settimeout(20)
            second.sendall(b"x" * 2**25)


@pytest.mark.parametrize("action", ["predict", "explain"])
def test_a_long_text_that_a_small_file_repeats_is_written_in_pieces(server, model, action):
    notes = ["late bill", "happy again"] * 10
    model.train({"rows": [[note] for note in notes], "labels": notes, "text": ["x0"], "folds": 0})
    ok(model.log(1))
    long = pd.Categorical(["late " + "x" * 50_000] * 400)
    for file, query in [({"x0": long}, {}), ({"x0": "late", "ref": long}, {"id_column": "ref"})]:
        answer = model.post(action, pd.DataFrame(file).to_parquet(), **query)
        assert (answer.headers["transfer-encoding"], len(ok(answer)["ids"])) == ("chunked", 400)
    assert ok(model.get("performance"))["n_predictions"] == 800
    with closing(sqlite3.connect(server.data_dir / "log.db")) as log:
        assert log.execute("SELECT max(size) FROM log_blocks").fetchone()[0] < 8 * 2**20
    model.delete()
