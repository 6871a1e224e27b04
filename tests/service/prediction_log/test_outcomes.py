"""The prediction log, from turning it on to trying a candidate on it, on each kind of database."""

import csv
import io
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sklearn import metrics as oracle

from tests.calls import ModelCalls, ok, problem, warned
from tests.databases import Storage
from tests.datasets import B, mixed_rows
from tests.files import as_csv
from tests.servers import running, wait_until

pytestmark = pytest.mark.slow

TRAINING, TRAFFIC = (
    [{"customer_id": f"{letter}{index}"} | row for index, row in enumerate(mixed_rows(seed, 300))]
    for seed, letter in enumerate("TC")
)


@pytest.fixture(scope="module")
def served(new_storage):
    storage = new_storage()
    with storage.serving() as server:
        yield server
    assert [event for event in server.events() if "exception" in event] == []


@pytest.fixture
def logged(served, request):
    model = ModelCalls(served.client, request.node.originalname[:60])
    model.train({"rows": TRAINING, "target": "y", "ignore": ["bill"], "folds": 0})
    ok(model.log(30))
    return model


def file_of(rows):
    return as_csv([list(rows[0]), *(row.values() for row in rows)])


def outcomes(rows):
    return {"rows": [{"customer_id": row["customer_id"], "y": row["y"]} for row in rows]}


def table(model, **query):
    log = ok(model.get("log", **query))
    return [dict(zip(log["columns"], row, strict=True)) for row in log["rows"]]


def test_the_metrics_are_those_of_the_answers_that_were_given(logged):
    answers = [logged.score({"rows": [row]}) for row in TRAFFIC[:20]]
    answers.append(logged.score(file_of(TRAFFIC[20:]), threshold=0.3))
    logged.score({"rows": TRAFFIC[:5]}, log=False)
    known = outcomes([*TRAFFIC[:250], {"customer_id": "nobody", "y": "no"}])
    wrong = outcomes([TRAFFIC[0] | {"y": "no" if TRAFFIC[0]["y"] == "yes" else "yes"}])
    ok(logged.post("outcomes", wrong))
    joined = ok(logged.post("outcomes", file_of(known["rows"])))
    assert (joined["matched"], joined["unmatched"]) == (250, 1)

    found = ok(logged.get("performance"))
    actual = [row["y"] for row in TRAFFIC[:250]]
    predicted = [label for own in answers for label in own["predictions"]][:250]
    scores = [row[1] for own in answers for row in own["probabilities"]][:250]
    assert (found["n_predictions"], found["n_outcomes"]) == (300, 250)
    for own in (found["metrics"], found["periods"][0]["metrics"]):
        assert own["confusion_matrix"] == oracle.confusion_matrix(actual, predicted).tolist()
        assert own["f1"] == pytest.approx(oracle.f1_score(actual, predicted, pos_label="yes"))
        assert own["auc"] == pytest.approx(oracle.roc_auc_score(actual, scores))
    posted = ok(logged.post("drift", {"rows": TRAFFIC}))
    assert (found["drift"]["score"], found["drift"]["columns"]) == (
        posted["score"],
        posted["columns"],
    )


def test_an_outcome_joins_the_latest_prediction_before_it(logged):
    logged.score({"rows": [TRAFFIC[0] | {"customer_id": 7}]})
    between = datetime.now(UTC).isoformat()
    logged.score(
        file_of([TRAFFIC[1] | {"customer_id": "7.0"}, TRAFFIC[2] | {"customer_id": "007"}])
    )
    sent = {"rows": [["7", "yes"], [7, "no"]], "columns": ["who", "y"]}
    assert ("conflicting_outcomes", None) in warned(ok(logged.post("outcomes", sent)))
    ok(logged.post("outcomes", "customer_id,y\n7,YES\n", before=between))
    assert [(row["customer_id"], row["y"]) for row in table(logged)] == [
        ("7", "yes"),
        ("7", "no"),
        ("007", None),
    ]


def test_a_candidate_is_compared_on_the_rows_that_it_never_learnt(logged):
    logged.score({"rows": TRAFFIC[:10]})
    ok(logged.post("outcomes", outcomes(TRAFFIC)))
    logged.train({"rows": TRAINING + TRAFFIC[:100], "target": "y", "promote": False, "folds": 0})
    assert "'bill'" in problem(logged.get("performance", version=2), 422, "no_rows")["detail"]

    served = logged.score({"rows": TRAFFIC[10:]})["probabilities"]
    ok(logged.post("outcomes", outcomes(TRAFFIC)))
    found = ok(logged.get("performance", version=2))
    trial, actual = found["comparison"], [row["y"] for row in TRAFFIC[100:]]
    assert (trial["n_rows"], trial["n_seen"], found["metrics"]["n_rows"]) == (200, 90, 290)
    assert warned(found) == {("left_out_rows", None), ("seen_rows", None)}
    own = logged.score({"rows": TRAFFIC[100:]}, version=2, log=False)["probabilities"]
    aucs = [oracle.roc_auc_score(actual, np.array(each)[:, 1]) for each in (own, served[90:])]
    assert [trial["candidate"]["auc"], trial["served"]["auc"]] == pytest.approx(aucs)
    low, high = trial["difference"]["auc"]["interval"]
    assert low < trial["difference"]["auc"]["estimate"] == pytest.approx(aucs[0] - aucs[1])
    assert aucs[0] - aucs[1] < high
    logged.delete("versions/2")
    assert "bill" not in ok(logged.log(30))["columns"]


def test_stopping_the_log_or_deleting_the_model_erases_it(logged, served):
    secret = {"rows": [TRAFFIC[0] | {"customer_id": "Zq9-private", "note": "Zq9-unused"}]}
    for erase in (lambda: logged.delete("log"), logged.delete):
        ok(logged.log(1))
        logged.score(secret)
        assert [row["customer_id"] for row in table(logged)] == ["Zq9-private"]
        assert not any(b"Zq9-unused" in file.read_bytes() for file in served.data_dir.glob("*.db"))
        logged.score(secret)
        assert erase().status_code == 204
        assert not any(b"Zq9" in file.read_bytes() for file in served.data_dir.glob("*.db"))
    logged.train(B)
    for refused in (logged.get("log"), logged.get("performance"), logged.post("outcomes", secret)):
        problem(refused, 409, "log_is_off")
    assert "ids" not in logged.score({"rows": [[1]]})


def test_erasing_waits_for_a_write_that_has_begun(tmp_path):
    with running(tmp_path / "data") as server, ThreadPoolExecutor() as threads:
        model, file = ModelCalls(server.client, "m"), server.data_dir / "log.db"
        model.train(B)
        ok(model.log(1))
        assert table(model) == []
        with closing(sqlite3.connect(file, isolation_level=None, timeout=60)) as other_writer:
            other_writer.execute("BEGIN IMMEDIATE")
            model.score("x0,ref\n1,Zq9-private", id_column="ref")
            reading = threads.submit(model.get, "log")
            assert not wait([reading], timeout=1).done
            erasing = threads.submit(model.delete, "log")
            assert not wait([erasing], timeout=1).done
        assert erasing.result().status_code == 204
        assert b"Zq9" not in file.read_bytes()


def test_reports_and_deletions_are_answered_while_the_log_cannot_be_written(postgres, tmp_path):
    storage = Storage(tmp_path / "data", postgres.new_database())
    with storage.serving() as server, closing(storage.database()) as database:
        model, other = (ModelCalls(server.client, name) for name in ("m", "other"))
        other.train(B)
        model.train(B)
        ok(model.log(1))
        assert table(model) == []
        with ThreadPoolExecutor() as threads, database.engine.begin() as connection:
            connection.exec_driver_sql("LOCK TABLE log_blocks IN SHARE MODE")
            model.score({"rows": [[1]]})
            calls = threads.submit(model.get, "report"), threads.submit(other.delete)
            assert [own.result(60).status_code for own in calls] == [200, 204]
        assert len(table(model)) == 1


def test_every_protocol_gives_ids_and_is_logged(model):
    model.train(B)
    tensor = {"inputs": [{"name": "x", "datatype": "FP64", "shape": [2, 1], "data": [0, 1]}]}
    infer = f"/v2/models/{model.name}/infer"
    assert model.client.post(infer, json=tensor | {"outputs": [{"name": "ids"}]}).status_code == 400
    ok(model.log(1))
    unlogged = ok(model.client.post(infer, json=tensor | {"parameters": {"log": False}}))
    assert len(unlogged["outputs"]) == 2
    rows = {"rows": [[0], [1]]}
    ids = [id for action in ("predict", "explain") for id in ok(model.post(action, rows))["ids"]]
    ids += ok(model.client.post(infer, json=tensor))["outputs"][2]["data"]
    lines = model.post("predict", "x0,z\n0,a\n\n1,b", accept="text/csv").text.splitlines()
    assert (lines[0][:3], lines[2]) == ("id,", "")
    ids += [lines[1].split(",")[0], lines[3].split(",")[0]]
    ids += model.score("x0,ref\n0,own\n1,", id_column="ref")["ids"]
    assert (len(set(ids)), ids[8]) == (10, "own")
    labels = {"rows": [{"id": id} for id in ids], "labels": [0, 1] * 5}
    assert ok(model.post("outcomes", labels))["matched"] == 10
    found = ok(model.get("performance"))
    assert (found["n_predictions"], found["metrics"]["confusion_matrix"]) == (10, [[5, 0], [0, 5]])


def test_the_log_gives_back_every_kind_of_column_as_a_table_to_train_on(model):
    rng = np.random.default_rng(0)
    rows = [
        {
            "share": f"{rng.integers(100)}%",
            "joined": f"2026-0{rng.integers(1, 10)}-1{rng.integers(10)}T08:30:15",
            "plan": ["=1+1", "gold", None][index % 3],
            "note": " ".join(rng.choice(["late", "bill", "happy", "ß"], 5)),
            "place": rng.normal(size=3).tolist() if index % 7 else None,
            "y": bool(rng.integers(2)),
        }
        for index in range(60)
    ]
    options = {"target": "y", "dates": ["joined"], "text": ["note"], "folds": 0}
    model.train({"rows": rows} | options)
    ok(model.log(2, columns=["shop"]))
    assert "shop" in ok(model.log(1))["columns"]
    answer = model.score({"rows": [row | {"shop": 4} for row in rows]})
    labels = [{"id": id, "y": row["y"]} for id, row in zip(answer["ids"], rows, strict=True)]
    ok(model.post("outcomes", {"rows": labels}))
    log = ok(model.get("log"))
    assert log["columns"] == ["id", "share", "joined", "plan", "note", "place", "shop", "y"]
    assert model.score(log, log=False)["probabilities"] == answer["probabilities"]
    model.train(log | options | {"ignore": ["shop"]})
    assert model.score({"rows": rows}, log=False)["probabilities"] == answer["probabilities"]

    text = model.client.get(
        f"/models/{model.name}/log", params={"details": True}, headers={"accept": "text/csv"}
    ).content.decode("utf-8-sig")
    first = next(csv.DictReader(io.StringIO(text)))
    assert (first["plan"], first["version"]) == ("'=1+1", "1")
    assert float(first["probability_true"]) == answer["probabilities"][0][1]


def test_bad_calls_are_refused_with_their_cause(model):
    problem(model.log(1), 404, "model_not_found")
    model.train({"rows": TRAINING, "target": "y", "promote": False, "folds": 0})
    problem(model.log(0), 422, "invalid_option")
    ok(model.log(1))
    for query in (
        {"since": "1.2.2027"},
        {"by": "year"},
        {"since": "2027-02-01", "until": "2027-01-01"},
    ):
        problem(model.get("performance", **query), 422, "invalid_option")
    assert "such as 2027-01-31" in model.get("log", since="2027-01").json()["detail"]
    problem(model.post("outcomes", "a,b,y\nx,z,no"), 422, "missing_column")
    problem(model.post("outcomes", "customer_id,y\nC1,maybe"), 422, "unknown_label")
    empty = ok(model.get("performance"))
    assert (empty["n_predictions"], empty["metrics"], empty["periods"]) == (0, None, [])


def test_prometheus_and_the_report_show_what_was_served(logged):
    moved = [row | {"age": row["age"] + 25} for row in TRAFFIC]
    assert "has no prediction by this version yet" in logged.get("report").text
    logged.score({"rows": moved})
    assert "The log has 300 " in logged.get("report").text
    ok(logged.post("outcomes", outcomes(moved)))
    found, gauges = ok(logged.get("performance")), wait_until(lambda: scraped(logged))
    assert (gauges["served_auc",], gauges["served_outcomes",]) == (found["metrics"]["auc"], 300)
    assert gauges["column_drift", "age"] == found["drift"]["columns"][0]["psi"] > 0.25
    assert (gauges["logged_rows_total",], gauges["log_dropped_rows_total",]) == (300, 0)
    section = logged.get("report").text.partition("On live traffic")[2].partition("<h2>")[0]
    assert f"{found['metrics']['auc']:.3f}" in section
    assert "age" in section

    rules = (Path(__file__).parents[3] / "deploy/alerts.yml").read_text()
    text = logged.client.get("/metrics").text
    assert [own for own in re.findall(r"linserve_\w+", rules) if f"\n{own}" not in text] == []


def scraped(model):
    """Its samples, once they are of its outcomes."""
    families = text_string_to_metric_families(model.client.get("/metrics").text)
    samples = {
        (own.name.removeprefix("linserve_"), *own.labels.values()): own.value
        for family in families
        for own in family.samples
        if own.labels.pop("model", None) == model.name
    }
    return ("served_auc",) in samples and samples


def test_long_ids_stay_apart_and_none_is_taken_for_a_blank(model):
    model.train(B, na_values=999)
    ok(model.log(1))
    ids, file = [999, 2**60, 2**60 + 1, 10**30, 10**30 + 1], io.BytesIO()
    column = pa.array(map(Decimal, ids), pa.decimal128(38, 0))
    pq.write_table(pa.table({"x0": [0, 0, 1, 0, 1], "id": column}), file)
    assert list(map(int, model.score(file.getvalue(), id_column="id")["ids"])) == ids
    labels = as_csv([("id", "label"), *zip(ids, [0, 0, 1, 0, 1], strict=True)])
    assert ok(model.post("outcomes", labels))["matched"] == 5
    assert ok(model.get("performance"))["metrics"]["accuracy"] == 1
    rounded = {"rows": [{"x0": 0, "id": id} for id in ids[3:]]}
    assert len(set(model.score(rounded, id_column="id")["ids"])) == 2


def test_a_candidate_reads_the_rows_in_its_own_way_and_loses_only_those_that_it_cannot(model):
    rows = [
        row | {"zip": f"00{501 + (row['y'] == 'yes') + n % 2}"} for n, row in enumerate(TRAINING)
    ]
    options = {"target": "y", "folds": 0, "id_column": "customer_id"}
    model.train({"rows": rows[:150], "numeric": ["zip"], "ignore": ["bill"]} | options)
    model.train({"rows": rows[:150], "categorical": ["zip"], "promote": False} | options)
    ok(model.log(1))
    model.score({"rows": [*(row | {"bill": "oops"} for row in rows[150:153]), *rows[153:]]})
    ok(model.post("outcomes", outcomes(rows)))
    found, posted = (
        ok(model.get("performance", version=2)),
        ok(model.post("metrics", {"rows": rows[153:]}, version=2)),
    )
    assert (found["metrics"]["n_rows"], found["metrics"]["auc"]) == (147, posted["auc"])
    assert warned(found) == {("left_out_rows", None), ("retyped_column", "zip")}


def test_an_outcome_finds_a_prediction_that_another_server_has_just_answered(new_storage):
    storage = new_storage()
    with storage.serving() as first, storage.serving() as second:
        scoring, labelling = (ModelCalls(own.client, "shared") for own in (first, second))
        scoring.train({"rows": TRAINING, "target": "y", "folds": 0})
        ok(scoring.log(1))
        n_matched = 0
        for row in TRAFFIC[:6]:
            scoring.score({"rows": [row]})
            n_matched += ok(labelling.post("outcomes", outcomes([row])))["matched"]
        # A busy machine may stall a write past the wait. With no wait, hardly any would match.
        assert n_matched >= 4
        wait_until(lambda: ok(labelling.post("outcomes", outcomes(TRAFFIC[:6])))["matched"] == 6)
