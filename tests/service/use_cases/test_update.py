import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from tests.calls import ModelCalls, coefficients, ok, problem, warned
from tests.datasets import B, mixed_rows
from tests.servers import running


def start(model, rows, **options):
    return model.train({"rows": rows, "target": "y", "folds": 0, **options})


def test_an_update_names_its_parent_and_is_judged_before_it_learns(model):
    rows = mixed_rows(0, 600)
    start(model, rows[:400])
    before = ok(model.post("metrics", {"rows": rows[400:]}))
    response = model.post("update", {"rows": rows[400:]})
    version = ok(response)
    assert (response.status_code, version["version"], version["parent"]) == (201, 2, 1)
    assert (version["live"], version["n_rows"]) == (True, 600)
    same = before.keys() - {"warnings", "input", "n_seen", "unseen"}
    assert {key: version["metrics"]["batch"][key] for key in same} == {
        key: before[key] for key in same
    }
    assert ("scored_before_learning", None) in warned(version["metrics"])
    assert [entry["parent"] for entry in ok(model.get("versions"))["versions"]] == [None, 1]
    assert ok(model.post("drift", {"rows": rows}))["columns"][0]["psi"] < 1e-9

    branch = ok(model.post("update", {"rows": rows[:1]}, version=1, promote=False))
    assert (branch["parent"], branch["n_rows"], branch["live"]) == (1, 401, False)
    assert ("branched", None) in warned(ok(model.post("update", {"rows": rows[:1]}, version=1)))


@pytest.mark.parametrize("classes", [["no", "yes"], ["a", "b", "c"]])
@pytest.mark.parametrize("split", [{}, {"holdout": 0.5}, {"group_by": "g"}])
def test_the_metrics_rest_on_the_training_and_every_batch(model, classes, split):
    rows = [row | {"g": n // 2} for n, row in enumerate(mixed_rows(0, 903, classes))]
    parts = [model.train({"rows": rows[:600], "target": "y", **split})["metrics"]]
    for batch in (rows[600:603], rows[603:]):
        ok(model.post("update", {"rows": batch}))
        metrics = ok(model.get("metrics"))
        parts.append(metrics["batch"])
        sizes = [part["n_rows"] for part in parts]
        assert (metrics["n_rows"], sizes[-1]) == (sum(sizes), len(batch))
        assert (
            metrics["confusion_matrix"]
            == np.sum([p["confusion_matrix"] for p in parts], 0).tolist()
        )
        for figure, tolerance in (("log_loss", 1e-6), ("auc", 0.01)):
            mean = np.average([part[figure] or 0 for part in parts], weights=sizes)
            assert metrics[figure] == pytest.approx(mean, abs=tolerance)
        gauge = f'linserve_model_auc{{model="{model.name}"}} {metrics["auc"]}'
        assert gauge in model.client.get("/metrics").text

    # Rows that it has learnt are no evidence.
    for _ in range(2):
        assert ok(model.post("update", {"rows": rows}))["metrics"]["n_rows"] == sum(sizes)
    ok(model.post("import", model.get("export", format="json").content))


def test_the_stored_summary_of_many_classes_updates_near_a_refit(model):
    rng = np.random.default_rng(0)
    y = np.arange(1200) % 40
    X = rng.normal(0, 0.3, (40, 18))[y] + rng.normal(size=(1200, 18))
    rows = [{f"x{i}": x for i, x in enumerate(row)} for row in X.tolist()]
    labelled = [row | {"y": f"c{label:02}"} for row, label in zip(rows, y, strict=True)]
    start(model, labelled[:800])
    ok(model.post("update", {"rows": labelled[800:]}))
    refit = LogisticRegression(tol=1e-8, max_iter=1000).fit(scale(X), y).predict_proba(scale(X))
    updated = ok(model.post("metrics", {"rows": labelled}))["log_loss"]
    assert updated == pytest.approx(log_loss(y, refit), rel=0.005)


def test_lda_through_the_api_equals_a_refit_as_levels_and_blanks_arrive(model):
    rows = [row | {"w": 1 + n % 3} for n, row in enumerate(mixed_rows(1, 300, ["a", "b", "c"]))]
    plain = [row for row in rows if row["bill"] and row["plan"] in ("gold", "Trial")]
    others = [row for row in rows if row not in plain]
    start(model, plain, kind="lda", weights="w")
    respelt = [
        row | {"plan": {"gold": "GOLD ", "basic": "Basic"}.get(row["plan"], row["plan"])}
        for row in others[:5]
    ]
    batches = (
        [r for r in others[5:] if r["y"] == "b"],
        [r for r in others[5:] if r["y"] != "b"] + respelt,
    )
    versions = [ok(model.post("update", {"rows": batch})) for batch in batches]
    assert ("new_levels", "plan") in warned(versions[0])
    assert coefficients(versions[-1]) == pytest.approx(
        coefficients(start(model, rows, kind="lda", weights="w")), rel=1e-9
    )


def test_a_far_move_of_one_level_is_rough_too(model):
    rows = mixed_rows(0, 2000)
    segment = [row | {"plan": "new"} for row in rows if row["y"] == "no"][:100]
    start(model, rows + segment)
    flipped = [row | {"y": "yes"} for row in segment]
    assert ("rough_update", None) in warned(ok(model.post("update", {"rows": flipped})))


def test_weighted_rows_need_a_weighted_batch(model):
    model.train(B | {"weights": [1000] * 8, "folds": 0})
    problem(model.post("update", B), 422, "invalid_weights")
    assert ok(model.post("update", B | {"weights": [1000] * 8}))["n_rows"] == 16


def test_a_rough_update_says_so(model):
    X, y = load_breast_cancer(return_X_y=True)
    first, second, _ = np.split(np.random.default_rng(0).permutation(len(y)), [57, 400])
    model.train({"rows": X[first].tolist(), "labels": y[first].tolist(), "folds": 0})
    version = ok(model.post("update", {"rows": X[second].tolist(), "labels": y[second].tolist()}))
    assert ("rough_update", None) in warned(version)


@pytest.mark.parametrize(
    "options",
    [
        {"resample": "smote"},
        {"calibration": "platt"},
        {"threshold": "f1"},
        {"class_weight": "balanced"},
        {"firth": True},
        {"focal_gamma": 1},
        {"solver": "gd", "epochs": 5},
        {"shrinkage": "auto", "kind": "lda"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_option_that_needs_the_old_rows_is_named(model, options):
    model.train(B | options | {"folds": 0})
    assert (
        f"`{next(iter(options))}`"
        in problem(model.post("update", B), 422, "cannot_update")["detail"]
    )


def test_other_refusals_store_nothing(model, server):
    problem(model.post("update", B), 404, "model_not_found")
    model.train(B)
    assert (
        problem(model.post("update", {"rows": [[0], [1]], "labels": [1, 2]}), 422, "unknown_label")[
            "row"
        ]
        == 2
    )
    problem(model.post("update", B | {"l2": 3}), 422, "unknown_option")
    ok(model.post("import", model.get("export", format="json").content))
    assert "imported" in problem(model.post("update", B), 422, "cannot_update")["detail"]
    with closing(sqlite3.connect(server.data_dir / "linserve.db")) as database, database:
        where = "WHERE model = ? AND version = 1"
        (earlier,) = database.execute(f"SELECT past FROM versions {where}", [model.name]).fetchone()
        flipped = earlier.replace(np.float64(8).tobytes(), np.float64(9).tobytes(), 1)
        database.execute(f"UPDATE versions SET past = ? {where}", [flipped, model.name])
    assert "damaged" in problem(model.post("update", B, version=1), 422, "cannot_update")["detail"]
    assert model.numbers() == [1, 2]


@pytest.mark.slow
def test_updates_at_once_on_two_servers_lose_no_batch(server, model):
    rows = mixed_rows(2, 900)
    start(model, rows[:100], kind="lda")
    with running(server.data_dir) as other, ThreadPoolExecutor(8) as threads:
        callers = [model, ModelCalls(other.client, model.name)] * 4
        ok(callers[1].post("update", {"rows": rows[:1]}, promote=False))  # Starts its process.
        versions = list(
            threads.map(
                lambda caller, n: ok(caller.post("update", {"rows": rows[n : n + 100]})),
                callers,
                range(100, 900, 100),
            )
        )
    assert sorted(version["n_rows"] for version in versions) == list(range(200, 901, 100))
    last = ok(model.get())
    assert coefficients(last) == pytest.approx(
        coefficients(start(model, rows, kind="lda")), rel=1e-9
    )
