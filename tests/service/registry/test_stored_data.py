"""Databases as released code wrote them. Add fixtures; never write one again."""

import gzip
import json
import math
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.calls import ModelCalls, estimates, ok, problem
from tests.datasets import B
from tests.servers import running

STORED = Path(__file__).with_name("stored")
RELEASED = json.loads((STORED / "schema_0003.json").read_text())
STORED_PROBABILITIES = {
    1: [0.20575317368960785, 0.7942468263103921],
    2: [0.2294470320091561, 0.7705529679908438],
}


def restored(folder, fixture):
    (data_dir := folder / "data").mkdir()
    opened = gzip.open if fixture.endswith(".gz") else open
    with (
        opened(STORED / fixture, "rt") as script,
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


def test_what_format_1_kept_beside_its_artifacts_still_serves(tmp_path):
    """Both versions learnt B, and a constant category: one with no penalty, and one by LDA."""
    batch = B | {"rows": [[x, "a"] for (x,) in B["rows"]]}
    with running(restored(tmp_path, "format_1_kept.sql")) as server:
        model = ModelCalls(server.client, "kept")
        # The slope is 2 ln 3 for any number of copies; LDA's is 0.5 / (3 / 14) for two.
        for version, slope in ((1, 2 * math.log(3)), (2, 7 / 3)):
            updated = ok(model.post("update", batch, version=version))
            assert (updated["n_rows"], estimates(updated)["x0"]) == (16, pytest.approx(slope))
        assert "The points are 8 rows" in model.get("report", version=2).text


def test_a_database_in_format_1_opens_whole_and_ready_notices_its_loss(tmp_path):
    data_dir = restored(tmp_path, "format_1.sql")
    row = {"rows": [{"id": "z", "age": None, "plan": "PRO"}]}
    with running(data_dir) as server:
        model = ModelCalls(server.client, "stored")
        assert [v["kind"] for v in ok(model.get("versions"))["versions"]] == ["logistic", "lda"]
        for version, expected in STORED_PROBABILITIES.items():
            assert ok(model.get(version=version))["n_rows"] == 12
            scores = model.score(row, version=version)
            assert scores["ids"] == ["z"]
            assert_allclose(scores["probabilities"], [expected], rtol=1e-12)
            (explanation,) = ok(model.post("explain", row, version=version))["explanations"]
            assert explanation["score"] == pytest.approx(math.log(expected[1] / expected[0]))

        assert [r["version"] for r in ok(model.get("history"))["history"]] == [1, 2]
        assert ok(model.rollback())["version"] == 1
        problem(model.post("drift", row), 409, "no_profile")

        (data_dir / "linserve.db").write_bytes(b"not a database" * 100)
        problem(server.client.get("/ready"), 503, "storage_unavailable")
        ok(server.client.get("/health"))
