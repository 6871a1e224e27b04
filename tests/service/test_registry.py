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
from linserve.registry.database import metadata, open_database
from linserve_core import LinserveError
from tests.calls import ModelCalls, ok, problem
from tests.datasets import WATERMELON
from tests.servers import running

ROW = {"rows": [[0.7, 0.4]]}
STORED_PROBABILITIES = {
    1: [0.20575317368960785, 0.7942468263103921],
    2: [0.2294470320091561, 0.7705529679908438],
}


def sql(data_dir, statement, *values):
    with closing(sqlite3.connect(data_dir / "linserve.db")) as database, database:
        return database.execute(statement, values).fetchall()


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
    server, model, tmp_path, damage, fix_checksum
):
    model.train(WATERMELON)
    model.train(WATERMELON)
    which = "WHERE model = ? AND version = 2"
    ((dump,),) = sql(server.data_dir, f"SELECT artifact FROM versions {which}", model.name)
    damaged = damage(dump, tmp_path / "ran")
    values = damaged, checksum(damaged if fix_checksum else dump), model.name
    sql(server.data_dir, f"UPDATE versions SET artifact = ?, sha256 = ? {which}", *values)

    for response in [model.post("predict", ROW), model.get(), model.get("export")]:
        assert "Version 2" in problem(response, 409, "damaged_artifact")["detail"]
    assert not (tmp_path / "ran").exists()
    assert model.score(ROW, version=1)["predictions"] == ["yes"]
    assert len(ok(model.get("versions"))["versions"]) == 2
    assert model.train(WATERMELON)["version"] == 3


def test_a_damaged_summary_spoils_only_its_own_entry(server, model):
    model.train(WATERMELON)
    model.train(WATERMELON)
    which = "WHERE model = ? AND version = 2"
    sql(server.data_dir, f"UPDATE versions SET summary = CAST(x'ff' AS TEXT) {which}", model.name)
    listed = ok(model.get("versions"))["versions"]
    assert ["error" in entry for entry in listed] == [False, True]
    assert listed[1] in ok(server.client.get("/models"))["models"]


def test_a_failed_write_leaves_nothing_behind(server, model):
    model.train(WATERMELON)
    sql(
        server.data_dir,
        f"CREATE TRIGGER fails BEFORE INSERT ON versions WHEN NEW.model = '{model.name}' "
        "BEGIN SELECT RAISE(FAIL, 'disk is full'); END",
    )
    problem(model.post("train", WATERMELON), 503, "storage_unavailable")
    assert model.score(ROW)["version"] == 1
    sql(server.data_dir, "DROP TRIGGER fails")
    assert model.train(WATERMELON)["version"] == 2


def test_migrations_build_the_declared_tables(tmp_path):
    engine = open_database(tmp_path)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    engine.dispose()


def test_a_database_from_a_newer_release_is_refused(tmp_path):
    open_database(tmp_path).dispose()
    sql(tmp_path, "UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(LinserveError, match="newer linserve"):
        open_database(tmp_path)


def test_a_database_in_format_1_opens_whole_and_ready_notices_its_loss(tmp_path):
    """The fixture stands for what users have stored. Add to it; never write it again."""
    data_dir = tmp_path / "data"
    data_dir.mkdir()
    with closing(sqlite3.connect(data_dir / "linserve.db")) as database:
        database.executescript(Path(__file__).with_name("format_1.sql").read_text())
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

        (data_dir / "linserve.db").write_bytes(b"not a database" * 100)
        problem(server.client.get("/ready"), 503, "storage_unavailable")
        ok(server.client.get("/health"))
