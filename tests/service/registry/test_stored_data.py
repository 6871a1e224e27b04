"""Databases as released code wrote them. Add fixtures; never write one again."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from tests.calls import ModelCalls, ok, problem
from tests.servers import running

STORED = Path(__file__).with_name("stored")
RELEASED = json.loads((STORED / "schema_0003.json").read_text())


def restored(folder, fixture):
    (data_dir := folder / "data").mkdir()
    with (
        gzip.open(STORED / fixture, "rt") as script,
        closing(sqlite3.connect(data_dir / "linserve.db")) as database,
    ):
        database.executescript(script.read())
    return data_dir


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Every kind and calibration, pooled levels, a far value, two updates and a rollback."""
    with running(restored(tmp_path_factory.mktemp("released"), "schema_0003.sql.gz")) as server:
        yield server


@pytest.mark.parametrize("name", RELEASED["models"])
def test_released_versions_score_as_they_did_and_so_do_their_exports(released, name):
    model, copy = ModelCalls(released.client, name), ModelCalls(released.client, f"{name}-copy")
    stored = RELEASED["models"][name]
    history = ok(model.get("history"))["history"]
    assert [[release["version"], release["action"]] for release in history] == stored["history"]
    for entry in ok(model.get("versions"))["versions"]:
        version = ok(model.get(version=entry["version"]))
        assert (entry["target"], entry["intervals"], entry["promotion"]) == (
            version["target"],
            version["metrics"]["intervals"],
            version["promotion"],
        )
    for number, expected in stored["versions"].items():
        export = ok(model.get("export", version=number, format="json"))
        assert export["format"] == 1
        ok(copy.post("import", export, promote=True))
        for scores in (
            model.score({"rows": RELEASED["scored"]}, version=number),
            copy.score({"rows": RELEASED["scored"]}),
        ):
            assert scores["predictions"] == expected["predictions"]
            assert_allclose(scores["probabilities"], expected["probabilities"], rtol=1e-12)
        assert ok(model.get(version=number))["metrics"]["auc"] == expected["auc"]


@pytest.mark.parametrize("name", ["pooled", "three"])
def test_a_released_version_keeps_its_figures_through_small_updates(released, name):
    model, number = ModelCalls(released.client, name), {"pooled": 1, "three": 3}[name]
    expected = RELEASED["models"][name]["versions"][str(number)]
    for age in (30, 60):
        batch = [row | {"age": age} for row in RELEASED["trained_on"][:3]]
        version = ok(model.post("update", {"rows": batch}, version=number, promote=False))
        assert (version["metrics"]["auc"], version["metrics"]["batch"]["n_rows"]) == (
            expected["auc"],
            3,
        )
        number = version["version"]
    assert (
        ok(model.post("metrics", {"rows": RELEASED["trained_on"]}, version=number))["n_seen"] == 40
    )
    scores = model.score({"rows": RELEASED["scored"][:12]}, version=number)["probabilities"]
    assert np.abs(np.subtract(scores, expected["probabilities"][:12])).mean() < 0.05


def test_a_released_update_is_guarded_though_its_figures_are_a_batchs(released):
    model = ModelCalls(released.client, "three")
    turned = {"low": "high", "mid": "mid", "high": "low"}
    rows = [row | {"tier": turned[row["tier"]]} for row in RELEASED["trained_on"]] * 10
    assert not ok(model.post("update", {"rows": rows}))["live"]


def test_a_released_version_knows_its_rows(released):
    model = ModelCalls(released.client, "two")
    assert ok(model.post("metrics", {"rows": RELEASED["trained_on"]}))["n_seen"] == 40


def test_a_released_version_is_explained_reported_and_measured_for_drift(released):
    model, rows = ModelCalls(released.client, "two"), {"rows": RELEASED["trained_on"]}
    plain = next(
        n for n in model.numbers() if "calibration" not in ok(model.get(version=n))["options"]
    )
    explanations = ok(model.post("explain", rows, version=plain))["explanations"]
    for own in explanations:
        assert own["probability"] == pytest.approx(expit(own["score"]))
    assert "The points are " in model.get("report", version=2).text
    assert ok(model.post("drift", rows))["n_rows"] == len(explanations) == 40


def test_an_import_with_no_profile_or_counts_opens_as_the_release_let_it(released):
    source, model = ModelCalls(released.client, "two"), ModelCalls(released.client, "bare")
    export, rows = ok(source.get("export", format="json")), {"rows": RELEASED["scored"]}
    ok(model.post("import", export | {"profile": None, "threshold_counts": None}))
    assert model.score(rows)["probabilities"] == source.score(rows)["probabilities"]
    assert "`profile`" in problem(model.post("drift", rows), 409, "damaged_artifact")["detail"]
    problem(model.get("metrics", threshold=0.3), 422, "invalid_option")


def test_ready_notices_the_loss_of_the_database(tmp_path):
    with running(restored(tmp_path, "schema_0003.sql.gz")) as server:
        ok(server.client.get("/ready"))
        (server.data_dir / "linserve.db").write_bytes(b"not a database" * 100)
        problem(server.client.get("/ready"), 503, "storage_unavailable")
        ok(server.client.get("/health"))
