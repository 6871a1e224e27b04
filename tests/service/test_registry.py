import math
import os
import pickle
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from numpy.testing import assert_allclose

from linserve.registry.artifact import checksum
from linserve.registry.schema import REVISION, metadata
from linserve_core import LinserveError
from tests.calls import ModelCalls, estimates, ok, problem
from tests.datasets import WATERMELON, B
from tests.servers import running

ROW = {"rows": [[0.7, 0.4]]}
STORED_PROBABILITIES = {
    1: [0.20575317368960785, 0.7942468263103921],
    2: [0.2294470320091561, 0.7705529679908438],
}


@pytest.fixture(scope="module")
def storage(new_storage):
    return new_storage()


@pytest.fixture(scope="module")
def server(storage):
    with storage.serving() as started:
        yield started


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def with_short_weights(dump):
    data = pickle.loads(dump)
    data["model"]["weights"][0].pop()
    return pickle.dumps(data)


@pytest.mark.parametrize(
    ("damage", "fix_checksum"),
    [
        (lambda dump, _: dump[:200] + bytes([dump[200] ^ 1]) + dump[201:], False),
        (lambda dump, _: "overwritten with text", False),
        (lambda dump, _: dump[:100], True),
        (lambda dump, _: with_short_weights(dump), True),
        (lambda dump, _: pickle.dumps(pickle.loads(dump) | {"format": 99}), True),
        (lambda _, path: pickle.dumps(MakesFolder(path)), True),
    ],
    ids=["bit flip", "text", "cut short", "wrong shape", "unknown format", "code"],
)
def test_a_damaged_version_fails_alone_and_runs_nothing(
    storage, model, tmp_path, damage, fix_checksum
):
    model.train(WATERMELON)
    model.train(WATERMELON, promote=False)
    which = "WHERE model = :model AND version = 2"
    ((dump,),) = storage.sql(f"SELECT artifact FROM versions {which}", model=model.name)
    damaged = damage(dump, tmp_path / "ran")
    values = {
        "dump": damaged,
        "sum": checksum(damaged if fix_checksum else dump),
        "model": model.name,
    }
    storage.sql(f"UPDATE versions SET artifact = :dump, sha256 = :sum {which}", **values)

    responses = [model.get(action, version=2) for action in ("", "export")]
    for response in [*responses, model.post("predict", ROW, version=2), model.promote(2)]:
        assert "Version 2" in problem(response, 409, "damaged_artifact")["detail"]
    assert not (tmp_path / "ran").exists()
    assert model.score(ROW)["version"] == 1
    assert model.train(WATERMELON)["version"] == 3
    assert model.numbers() == [1, 2, 3]


def test_a_damaged_summary_spoils_only_its_own_entry(storage, server, model):
    model.train(WATERMELON)
    model.train(WATERMELON)
    junk = "'{'" if storage.url else "CAST(x'ff' AS TEXT)"
    storage.sql(
        f"UPDATE versions SET summary = {junk} WHERE model = :m AND version = 2", m=model.name
    )
    listed = ok(model.get("versions"))["versions"]
    assert ["error" in entry for entry in listed] == [False, True]
    assert listed[1] in ok(server.client.get("/models"))["models"]


def test_a_write_that_fails_half_way_leaves_nothing_behind(storage, model):
    model.train(WATERMELON)
    storage.sql("ALTER TABLE releases RENAME TO hidden")
    problem(model.post("train", WATERMELON), 503, "storage_unavailable")
    storage.sql("ALTER TABLE hidden RENAME TO releases")
    assert (model.score(ROW)["version"], model.numbers()) == (1, [1])
    assert model.train(WATERMELON)["version"] == 2


def test_any_text_survives_storage(server):
    model = ModelCalls(server.client, "模型.é-1")
    labels = ["a\\b'", '%s"😀:x']
    model.train({"rows": [[0], [1]], "labels": labels})
    assert ok(model.get("versions"))["versions"][0]["classes"] == sorted(labels)
    problem(server.client.get("/jobs/%00"), 404, "job_not_found")


def test_migrations_build_the_declared_tables_and_refuse_a_newer_schema(new_storage):
    storage = new_storage()
    with closing(storage.database()) as database:
        database.migrate()
        with database.engine.connect() as connection:
            assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert storage.sql("SELECT version_num FROM alembic_version") == [(REVISION,)]
        storage.sql("UPDATE alembic_version SET version_num = '9999'")
        with pytest.raises(LinserveError, match="newer linserve"):
            database.migrate()


def restored(folder, fixture):
    """A fixture stands for what users have stored. Add others; never write one again."""
    (data_dir := folder / "data").mkdir()
    with closing(sqlite3.connect(data_dir / "linserve.db")) as database:
        database.executescript(Path(__file__).with_name(fixture).read_text())
    return data_dir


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
