import inspect
import io
import pickle
import re
import subprocess
import sys
import textwrap
import typing
from datetime import UTC, date, datetime

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest

import linserve
from linserve.client import responses
from tests.calls import estimates, ok
from tests.datasets import ENDLESS, MELON_X, MELON_Y, ROOT, mixed_rows
from tests.servers import free_port, running

ROWS = mixed_rows(0, 200)
FRAME = pd.DataFrame(ROWS)


@pytest.fixture(scope="module")
def client(server):
    with linserve.Client(server.url) as client:
        client.train("mixed", ROWS, target="y", folds=0)
        yield client


@pytest.fixture
def posts(monkeypatch):
    """Every POST that is sent, with batches made small."""
    sent, send = [], httpx.Client.send

    def recording(self, request, **rest):
        sent.extend([request] * (request.method == "POST"))
        return send(self, request, **rest)

    monkeypatch.setattr(httpx.Client, "send", recording)
    monkeypatch.setattr("linserve.client.scores._BYTES_PER_BATCH", 3_000)
    monkeypatch.setattr("linserve.client.scores._LARGEST_WHOLE_FILE", 3_000)
    return sent


def every_form(folder):
    FRAME.to_csv(folder / "rows.csv", index=False)
    FRAME.to_parquet(folder / "rows.parquet")
    lines = pl.DataFrame(ROWS).write_ndjson()
    (folder / "rows.jsonl").write_text(lines)
    notes = FRAME.assign(note='two\n"lines"').to_csv(index=False, sep=";", decimal=",")
    return [
        FRAME,
        FRAME.convert_dtypes().astype({"plan": "category"}).set_index("plan")[["age", "bill", "y"]],
        pl.DataFrame(ROWS),
        FRAME.to_dict("records"),
        str(folder / "rows.csv"),
        folder / "rows.parquet",
        folder / "rows.jsonl",
        io.BytesIO(f'Export of 5" disks\n\n{notes}'.encode()),
    ]


def test_every_form_of_rows_trains_the_same_model(client, model, tmp_path):
    expected = estimates(client.version("mixed"))
    for rows in every_form(tmp_path):
        version = client.train(
            model.name, rows, target="y", folds=0, features=["age", "plan", "bill"]
        )
        assert estimates(version) == pytest.approx(expected, abs=1e-12)


def test_many_rows_go_in_batches_and_score_as_one_call(client, server, posts, tmp_path):
    whole = ok(server.client.post("/models/mixed/predict_proba", json={"rows": ROWS}))
    for rows in every_form(tmp_path):
        posts.clear()
        shares = []
        answer = client.predict_proba("mixed", rows, progress=shares.append)
        assert (answer["predictions"], answer["probabilities"]) == (
            whole["predictions"],
            whole["probabilities"],
        )
        assert len(shares) > 2
        assert shares[-1] == 1
        assert posts[-1].url.params["version"] == "1"


def test_csv_scores_in_batches_are_the_servers_own_file(client, server, posts):
    body = FRAME.assign(plan="新").to_csv(index=False).replace("no\n", "no\n\n").encode()
    whole = server.client.post(
        "/models/mixed/predict", content=body, headers={"accept": "text/csv"}
    )
    scores = client.predict_csv("mixed", io.BytesIO(body))
    assert (scores.content, scores.version) == (whole.content, 1)
    assert "unseen_category" in scores.warnings
    assert len(posts) > 3


@pytest.mark.parametrize(
    ("early", "late", "option", "value"),
    [('"2,5",gold', '"41,250",gold', "decimal", ","), ("40,北京上海", "40,女", "encoding", "gbk")],
)
def test_batches_that_are_read_differently_are_refused(client, posts, early, late, option, value):
    lines = ["age,plan,bill", *[f"{early},1"] * 400, *[f"{late},1"] * 800]
    body = "\n".join(lines).encode("gbk")
    with pytest.raises(linserve.Error, match=f"`{option}`"):
        client.predict_csv("mixed", io.BytesIO(body))
    assert len(client.predict("mixed", io.BytesIO(body), **{option: value})["predictions"]) == 1200


def test_ids_stay_level_when_only_some_rows_have_them(client, posts):
    client.train(
        "keyed", [row | {"id": f"c{n}"} for n, row in enumerate(ROWS)], target="y", folds=0
    )
    assert client.predict("keyed", [*ROWS, ROWS[0] | {"id": "last"}])["ids"] == [None] * 200 + [
        "last"
    ]


def test_awkward_frames(client, model):
    frame = FRAME.assign(band=pd.cut(FRAME.age, 3)).rename(columns={"bill": 7})
    version = client.train(model.name, frame, labels=frame.y, ignore=[7], folds=0)
    assert [column["name"] for column in version["inputs"]] == ["age", "plan", "band"]
    assert sorted(version["inputs"][2]["levels"]) == sorted(map(str, frame.band.unique()))
    mixed = frame.assign(other=[1, "a"] * 100)
    assert (
        client.predict_proba(model.name, mixed)["probabilities"]
        == client.predict_proba(model.name, frame)["probabilities"]
    )


def test_a_fault_in_a_later_batch_names_its_row_among_them_all(client, posts):
    rows = [*ROWS[:150], ROWS[0] | {"age": "old"}]
    with pytest.raises(linserve.ServerError, match=r"not a number.*row 151") as caught:
        client.predict("mixed", rows)
    assert (caught.value.code, caught.value.row, caught.value.column) == (
        "invalid_number",
        151,
        "age",
    )


def test_arrays_and_labels_apart_from_the_rows(client, model):
    weights = np.arange(1, 18)
    plain = model.train({"rows": MELON_X.tolist(), "labels": MELON_Y, "weights": weights.tolist()})
    for rows in (np.asfortranarray(MELON_X), pd.DataFrame(MELON_X).add_prefix("x")):
        version = client.train(model.name, rows, labels=np.array(MELON_Y), weights=weights)
        assert estimates(version) == estimates(plain)
    assert client.predict(model.name, {"x0": np.float32(0.7), "x1": np.nan}, threshold=0)[
        "predictions"
    ] == ["yes"]
    assert client.explain(model.name, MELON_X[:1], class_="no")["explanations"][0]["class"] == "no"
    assert client.metrics(model.name, MELON_X, labels=MELON_Y)["n_rows"] == 17
    with pytest.raises(linserve.Error, match="infinite"):
        client.predict(model.name, np.array([[np.inf, 1]]))
    with pytest.raises(linserve.ServerError, match="Use one type"):
        client.train(model.name, pd.DataFrame({"x": [1, 2, 3], "y": [1, "a", "a"]}), target="y")


def test_errors_carry_the_servers_sentence(client, server):
    sentence = server.client.post("/models/m/train", json={"rows": ROWS, "target": "z"}).json()
    with pytest.raises(linserve.ServerError) as caught:
        client.train("m", ROWS, target="z")
    assert (str(caught.value), caught.value.status) == (sentence["detail"], 422)
    with pytest.raises(linserve.Error, match="not a model's name"):
        client.delete("mixed/versions/1")
    with linserve.Client(f"127.0.0.1:{free_port()}") as absent, pytest.raises(linserve.Unreachable):
        absent.models()


def test_an_interrupted_training_is_cancelled(client, server, model):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        client.train(model.name, progress=interrupt, **ENDLESS)
    jobs = ok(server.client.get("/jobs"))["jobs"]
    assert [job["status"] for job in jobs if job["model"] == model.name] == ["cancelled"]


@pytest.mark.slow
def test_previews_thresholds_and_the_history(client, model):
    assert [own["type"] for own in client.preview(FRAME, target="y")["columns"]] == [
        "number",
        "category",
        "number",
        None,
    ]
    for exist_ok in (False, True):
        client.train(model.name, ROWS, target="y", folds=0, exist_ok=exist_ok)
    with pytest.raises(linserve.ServerError, match="already"):
        client.train(model.name, ROWS, target="y", exist_ok=False)
    assert client.thresholds(model.name, cost_fn=5) == ok(model.get("thresholds", cost_fn=5))
    previous = client.history(model.name)["previous"]
    assert [client.rollback(model.name, previous)["version"] for _ in range(2)] == [1, 1]


@pytest.mark.slow
def test_it_keeps_a_proxys_prefix_and_waits_out_a_busy_server(client, server, monkeypatch):
    send, seen = httpx.HTTPTransport.handle_request, []

    def proxy(transport, request):
        seen.append(request.read())
        assert request.url.raw_path.startswith(b"/ml/")
        if len(seen) == 1:
            return httpx.Response(429, headers={"Retry-After": "0"})
        request.url = request.url.copy_with(raw_path=request.url.raw_path.removeprefix(b"/ml"))
        return send(transport, request)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", proxy)
    with linserve.Client(f"{server.url}/ml") as behind:
        file = io.BytesIO(FRAME.to_csv(index=False).encode())
        assert behind.train("behind", file, target="y", folds=0)["n_rows"] == len(ROWS)
    assert file.getvalue() in seen[1]


@pytest.mark.slow
def test_rows_in_batches_are_logged_once_and_can_be_trained_on(client, model, posts):
    client.train(model.name, ROWS, target="y", folds=0)
    assert client.start_log(model.name, 7)["days"] == 7
    body = FRAME.to_csv(index=False).replace("no\n", "no\n\n").encode()
    answer = client.predict(model.name, io.BytesIO(body))
    assert (len(set(answer["ids"])), answer["id_column"]) == (len(ROWS), None)
    assert answer["gaps"] == model.score(body, log=False)["gaps"]

    outcomes = pd.DataFrame({"id": answer["ids"], "y": FRAME.y})
    assert client.outcomes(model.name, outcomes, before=datetime.now(UTC))["matched"] == len(ROWS)
    measured = client.performance(model.name, since=date(2020, 1, 1), by="day")
    assert measured["n_predictions"] == len(ROWS)
    assert measured["metrics"]["accuracy"] == np.mean(FRAME.y == answer["predictions"])
    again = client.train(model.name, like="live", **client.log(model.name))
    assert estimates(again) == pytest.approx(estimates(client.version(model.name, 1)))
    assert len(pd.read_csv(io.BytesIO(client.log_csv(model.name)))) == len(ROWS)
    client.stop_log(model.name)
    assert model.get("log").status_code == 409


def test_it_sends_its_key_and_keeps_within_a_small_limit(client, tmp_path):
    settings = {"LINSERVE_ADMIN_KEY": "s3cret", "LINSERVE_MAX_BODY_MB": "0.1"}
    with (
        running(tmp_path / "data", **settings) as other,
        linserve.Client(other.url, "s3cret") as keyed,
    ):
        keyed.import_json("copy", client.export("mixed"))
        assert (
            keyed.predict_proba("copy", ROWS * 20)["probabilities"]
            == client.predict_proba("mixed", ROWS)["probabilities"] * 20
        )
        with (
            linserve.Client(other.url) as keyless,
            pytest.raises(linserve.ServerError, match="key"),
        ):
            keyless.train("m", io.BytesIO(b"x" * 2**24))


def test_the_example_in_its_docstring_runs(server, monkeypatch, capsys):
    example = re.search(r"Usage:\n(.*?)\nArgs:", inspect.getdoc(linserve.Client), re.DOTALL)[1]
    monkeypatch.chdir(ROOT)
    exec(textwrap.dedent(example).replace("http://localhost:8000", server.url), {})
    assert 0.5 < float(capsys.readouterr().out) < 1


def test_a_refusal_has_its_option_and_its_remedies_as_data(client, model):
    with pytest.raises(linserve.ServerError) as caught:
        client.train(model.name, ROWS, target="y", l2=-1)
    assert (caught.value.option, caught.value.remedies) == ("l2", ())
    with pytest.raises(linserve.ServerError) as caught:
        client.train(model.name, [*ROWS, ROWS[0] | {"age": "old"}], target="y")
    error = pickle.loads(pickle.dumps(caught.value))
    assert [remedy["option"] for remedy in error.remedies] == ["na_values", "categorical", "ignore"]
    assert (error.column, "`" in error.cause) == ("age", False)
    assert str(error).startswith(error.cause)
    assert str(error).endswith("list it in `ignore`.")


def test_its_types_have_the_fields_of_the_api(server):
    schemas = ok(server.client.get("/openapi.json"))["components"]["schemas"]
    typed = {name: type for name, type in vars(responses).items() if typing.is_typeddict(type)}
    assert typed.keys() - schemas.keys() == {"ScoreResponse", "Identity"}
    for name in typed.keys() & schemas.keys():
        assert (
            typed[name].__annotations__.keys() - {"error"} == schemas[name]["properties"].keys()
        ), name


def test_importing_it_loads_no_server_code():
    code = "import sys, linserve; linserve.Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"fastapi", "sqlalchemy", "numpy", "pydantic", "linserve_core"} & set(loaded)
    assert {name.split(".")[1] for name in loaded if name.startswith("linserve.")} == {"client"}


@pytest.mark.parametrize("as_rows", [pd.DataFrame, list])
@pytest.mark.parametrize(("blanks", "stored"), [(["?", -1], ["?", "-1"]), ("n/k", ["n/k"])])
def test_blanks_may_be_words_and_numbers_or_just_one(client, model, as_rows, blanks, stored):
    version = client.train(model.name, as_rows(ROWS), target="y", folds=0, na_values=blanks)
    assert version["choices"]["na_values"] == stored
