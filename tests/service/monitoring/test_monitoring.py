import asyncio
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from prometheus_client import CollectorRegistry, Counter
from prometheus_client.parser import text_string_to_metric_families

from linserve.jobs.pool import Pool, Task
from linserve.logs import fault_fields, request_fields
from linserve.monitoring import prometheus as monitoring
from linserve.settings import Settings
from tests.calls import ModelCalls, ok, problem, warned
from tests.datasets import noisy_classes
from tests.servers import is_alive, running, wait_until

KEYS = {"LINSERVE_ADMIN_KEY": "admin-s3cret", "LINSERVE_PREDICT_KEY": "predict-s3cret"}


def accounts(seed, n_rows=2000):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "spend": rng.normal(100, 20, n_rows),
            "calls": rng.poisson(0.3, n_rows).astype(float),
            "plan": rng.choice(["basic", "plus", "pro"], n_rows, p=[0.6, 0.3, 0.1]),
        }
    )
    return frame.assign(y=np.where(frame.spend + rng.normal(0, 20, n_rows) > 110, 'a "b"\\', "no"))


def scrape(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (
            sample.name.removeprefix("linserve_"),
            *(v for _, v in sorted(sample.labels.items())),
        ): sample.value
        for family in families
        for sample in family.samples
    }


def psi(then, now):
    return (now - then) @ np.log(now / then)


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with running(tmp_path_factory.mktemp("keyed") / "data", "--workers", "2", **KEYS) as server:
        server.client.headers["authorization"] = "Bearer admin-s3cret"
        wait_until(lambda: server.log.read_text().count("startup complete") == 2)
        yield server


def test_the_counts_of_all_workers_add_up_and_the_gauges_follow_the_live_version(keyed):
    model, file = ModelCalls(keyed.client, "counted"), accounts(0).to_csv(index=False)
    first, _ = (
        model.train(file, target="y"),
        model.train(file, target="y", ignore="spend", promote=True),
    )
    ok(model.rollback())
    rows = {"rows": [[200, 0, "basic"], [0, None, "gold"], [0, None, None]]}
    workers = [child for child in keyed.children() if "spawn_main" in " ".join(child.cmdline())]
    for resting in workers:
        resting.suspend()
        for _ in range(5):
            model.score(rows)
        resting.resume()
    keyed.client.request("PURGE", "/no/such/place")
    problem(ModelCalls(keyed.client, "absent").post("predict", rows), 404, "model_not_found")

    found, route = scrape(keyed.client), "/models/{name}/predict_proba"
    assert found["requests_total", "POST", route, "200"] == 10
    assert found["request_duration_seconds_count", route] == 10
    assert found["requests_total", "(other)", "(none)", "404"] == 1
    assert found["rows_scored_total", "counted"] == 30
    assert [found["predictions_total", label, "counted"] for label in first["classes"]] == [10, 20]
    assert [found["blank_values_total", name, "counted"] for name in ("calls", "plan")] == [20, 10]
    assert found["unseen_categories_total", "plan", "counted"] == 20
    assert not [key for key in found if "absent" in key]
    metrics, classes = first["metrics"], first["classes"]
    gauges = [found[f"model_{name}", "counted"] for name in ("version", "f1", "auc")]
    assert gauges == [1, metrics["f1"], metrics["auc"]]
    confusion = [[found["model_confusion", a, "counted", p] for p in classes] for a in classes]
    assert confusion == metrics["confusion_matrix"]
    model.delete()
    assert ("model_auc", "counted") not in scrape(keyed.client)


def test_labels_are_bounded(server, model, monkeypatch):
    X, y = noisy_classes(0, n_rows=300, n_classes=30)
    model.train({"rows": X.tolist(), "labels": y.tolist()}, folds=0)
    cells = [
        v for k, v in scrape(server.client).items() if k[0] == "model_confusion" and model.name in k
    ]
    assert (len(cells), sum(cells)) == (21**2, 300)

    monkeypatch.setattr(monitoring, "_MOST_SERIES", 3)
    counter = Counter("n", "A count.", ["model"], registry=CollectorRegistry())
    series = monitoring._Series(counter)
    for number in range(50):
        series[number,].inc()
    totals = [s.value for s in counter.collect()[0].samples if s.name == "n_total"]
    assert totals == [1, 1, 1, 47]


def test_logs_are_json_with_a_request_id_and_hold_no_key_and_no_cell(keyed):
    model = ModelCalls(keyed.client, "logged")
    model.train(accounts(0, 100).to_csv(index=False), target="y")
    headers = {"x-request-id": "trace-1", "authorization": "Bearer predict-s3cret"}
    body = {"rows": [[123.456789, 0, "s3cret-level"]]}
    answer = keyed.client.post("/models/logged/predict", json=body, headers=headers)
    assert (answer.status_code, answer.headers["x-request-id"]) == (200, "trace-1")
    refused = [
        model.post("predict", {"rows": [["s3cret-cell", 0, "pro"]]}),
        model.post("train", "x,y\n1,a\n2,b\ns3cret-cell,a\n", target="y"),
        keyed.client.get("/models?key=admin-s3cret", headers={"authorization": "Bearer s3cret"}),
        keyed.client.get("/admin-s3cret", headers={"x-request-id": "not usable: s3cret"}),
    ]
    assert [response.status_code for response in refused] == [422, 422, 401, 404]
    for text in [keyed.log.read_text(), *(response.text for response in refused)]:
        assert "s3cret" not in text
        # A request may happen to take that many milliseconds.
        assert "123.45" not in re.sub(r'"ms":[\d.]+', "", text)
    requests = {e["request_id"]: e for e in keyed.events() if e["message"] == "request"}
    expected = {"model": "logged", "version": 1, "rows": 1, "status": 200}
    assert expected.items() <= requests["trace-1"].items()
    assert requests[refused[0].headers["x-request-id"]]["code"] == "invalid_number"


def test_a_training_process_logs_as_the_server_does_whatever_its_libraries_say(monkeypatch, capfd):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]))

    async def run_two_tasks():
        pool = Pool(Settings(), 1, "tests.noisy")
        for id in ("first", "second"):
            request_fields.set({"request_id": id})
            await pool.run(Task("tests.noisy:chatter", id))
        pool.close()

    asyncio.run(run_two_tasks())
    events = [json.loads(line) for line in capfd.readouterr().err.splitlines()]
    assert [(e["request_id"], e["level"], e["message"].split(": ")[-1]) for e in events] == [
        (id, level, message)
        for id in ("first", "second")
        for level, message in [("warning", "A message"), ("warning", id), ("info", "Our own")]
    ]


def test_a_fault_is_logged_by_its_index_and_not_its_message():
    cell = "s3cret"
    with pytest.raises(ValueError, match=cell) as fault:
        float(cell)
    logged = json.dumps(fault_fields(fault.value))
    assert (cell in logged, "test_monitoring.py" in logged, "ValueError" in logged) == (
        False,
        True,
        True,
    )


def test_numbers_in_another_unit_and_columns_gone_blank_are_warned_of_and_counted(model):
    then, now = accounts(0), accounts(1, 300)
    for frame in (then, now):
        frame.loc[::10, ["calls", "plan"]] = None
    model.train(then.to_csv(index=False), target="y")

    def warnings_on(frame):
        """As a file and as plain JSON, which go different ways."""
        frame = frame.drop(columns="y")
        of_file = warned(model.score(frame.to_csv(index=False)))
        assert warned(model.score({"rows": json.loads(frame.to_json(orient="records"))})) == of_file
        return of_file

    assert warnings_on(now) == warnings_on(now[:1]) == set()
    assert warnings_on(now.assign(spend=now.spend * 100)) == {("out_of_range", "spend")}
    assert warnings_on(now[1:2].assign(calls=999)) == {("out_of_range", "calls")}
    assert warnings_on(now[1:2].assign(spend=None)) == {("blank_values", "spend")}
    for column in ("calls", "plan"):
        assert warnings_on(now[:9].assign(**{column: None})) == {("blank_values", column)}
    found = scrape(model.client)
    assert found["out_of_range_total", "spend", model.name] == 2 * 300
    assert found["out_of_range_total", "calls", model.name] == 2


def test_drift_is_the_population_stability_index_of_each_column_and_the_score(model):
    then, now = accounts(0), accounts(1, 1000)
    model.train(then.to_csv(index=False), target="y")
    same = ok(model.post("drift", then.to_csv(index=False)))
    assert [shift["psi"] for shift in [same["score"], *same["columns"]]] == [0] * 4
    fresh = ok(model.post("drift", now.to_csv(index=False)))
    assert {shift["level"] for shift in [fresh["score"], *fresh["columns"]]} == {"stable"}

    now = now.assign(
        spend=now.spend + 15, plan=now.plan.replace({"basic": "plus", "plus": "basic"})
    )
    moved = ok(model.post("drift", now.to_csv(index=False)))
    assert [(c["column"], c["level"]) for c in moved["columns"]] == [
        ("spend", "large"),
        ("plan", "large"),
        ("calls", "stable"),
    ]

    def by_decile(old, new):
        bins = np.searchsorted(np.quantile(old, np.arange(1, 10) / 10), new)
        return psi(np.full(10, 0.1), np.bincount(bins) / len(new))

    scores = (np.array(model.score(f.to_csv())["probabilities"])[:, 1] for f in (then, now))
    shares = (f.plan.value_counts(normalize=True).sort_index().to_numpy() for f in (then, now))
    expected = [by_decile(*scores), by_decile(then.spend, now.spend), psi(*shares)]
    found = [shift["psi"] for shift in [moved["score"], *moved["columns"][:2]]]
    assert found == pytest.approx(expected, rel=0.01)


def test_drift_sees_new_blanks_new_levels_and_a_constant_that_moves_but_not_mere_chance(model):
    model.train(accounts(0).assign(fee=5).to_csv(index=False), target="y")
    now = accounts(1, 300).assign(fee=6)
    now.loc[::3, "calls"], now.loc[::4, "plan"] = np.nan, "gold"
    levels = {c["column"]: c["level"] for c in ok(model.post("drift", now.to_csv()))["columns"]}
    assert levels == {"spend": "stable", "calls": "large", "plan": "large", "fee": "large"}
    few = ok(model.post("drift", accounts(2, 15).assign(fee=5).to_csv()))
    assert (few["score"]["psi"] > 0.1, few["score"]["level"]) == (True, "stable")
    assert ("few_examples", None) in warned(few)


def test_drift_sees_a_code_beyond_a_columns_end_and_allows_for_weights(model):
    then, now = (
        accounts(seed).assign(w=np.random.default_rng(seed).lognormal(0, 2.5, 2000))
        for seed in (0, 1)
    )
    model.train(then.to_csv(index=False), target="y", weights="w")
    answer = ok(
        model.post("drift", now.assign(calls=now.calls.replace(0, -999)).to_csv(), weights="w")
    )
    levels = {shift["column"]: shift["level"] for shift in answer["columns"]}
    assert levels == {"spend": "stable", "calls": "large", "plan": "stable"}


def test_the_workers_of_a_killed_server_stop_too(keyed):
    """Last, since it ends the module's server."""
    family = keyed.children()
    counts = family[-1].environ()["PROMETHEUS_MULTIPROC_DIR"]
    keyed.process.kill()
    wait_until(lambda: not any(map(is_alive, family)))
    shutil.rmtree(counts)
