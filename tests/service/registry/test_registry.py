import asyncio
import json
import os
import pickle
import time
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command, config
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from linserve.registry import job_records
from linserve.registry.artifact import checksum
from linserve.registry.schema import REVISION, metadata
from linserve_core import LinserveError
from tests.calls import ModelCalls, ok, problem
from tests.databases import Storage
from tests.datasets import FLIPPED_B, WATERMELON, B
from tests.servers import free_port

ROW = {"rows": [[0.7, 0.4]]}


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


def test_of_two_trainings_the_one_sent_later_stays_live(server, model):
    def slow_upload():
        yield b" "
        # A round trip, after which the server has surely seen this request's headers.
        ok(server.client.get("/ready"))
        time.sleep(0.2)  # A time of arrival is only as exact as the database is quick.
        assert model.train(B)["live"]
        yield json.dumps(FLIPPED_B).encode()

    earlier = ok(server.client.post(f"/models/{model.name}/train", content=slow_upload()))
    assert (earlier["version"], earlier["live"], ok(model.get())["version"]) == (2, False, 1)
    assert "sent later" in earlier["promotion"]["reason"]
    assert model.train(FLIPPED_B)["live"]


def test_a_heartbeat_stops_only_the_jobs_that_came_to_nothing(new_storage):
    with closing(new_storage().database()) as database:
        database.migrate()
        with database.engine.begin() as connection:
            running, succeeded, cancelled, given_up = ids = [
                job_records.open_job(connection, "m", None, None, False, 1)[0].id for _ in range(4)
            ]
            job_records.succeed(connection, succeeded, 1)
            job_records.cancel(connection, cancelled)
            job_records.fail(connection, given_up, job_records.lost())
            states = dict.fromkeys([*ids, "deleted"], ("running", 0.5))
            assert job_records.report(connection, states) == [cancelled, given_up, "deleted"]
            jobs = [job_records.read(connection, id) for id in (running, succeeded)]
    assert [(job.status, job.progress) for job in jobs] == [("running", 0.5), ("succeeded", 1)]


def test_a_replica_that_freezes_in_a_heartbeat_holds_no_job_locked(new_storage):
    storage = new_storage()

    def frozen_heartbeat(connection, id):
        job_records.report(connection, {id: ("running", 0.5)})
        return storage.sql("SELECT progress FROM jobs" + " FOR UPDATE NOWAIT" * bool(storage.url))

    def failing_write(connection, id):
        job_records.cancel(connection, id)
        raise job_records.lost()

    async def trial(database):
        job, _ = await database.write(job_records.open_job, "m", None, None, False, 1)
        assert await database.write_unlocked(frozen_heartbeat, job.id) == [(0.5,)]
        # The same connection has its transactions back.
        with pytest.raises(LinserveError):
            await database.write(failing_write, job.id)
        assert (await database.read(job_records.read, job.id)).status == "running"

    with closing(storage.database()) as database:
        database.migrate()
        asyncio.run(trial(database))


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
            assert (
                compare_metadata(
                    MigrationContext.configure(
                        connection, opts={"version_table": "linserve_alembic_version"}
                    ),
                    metadata,
                )
                == []
            )
        assert storage.sql("SELECT version_num FROM linserve_alembic_version") == [(REVISION,)]
        storage.sql("UPDATE linserve_alembic_version SET version_num = '9999'")
        with pytest.raises(LinserveError, match="newer linserve"):
            database.migrate()


def test_a_url_may_list_several_hosts(postgres, tmp_path):
    url = postgres.new_database().replace("@", f"@127.0.0.1:{free_port()},")
    assert Storage(tmp_path, url).sql("SELECT inet_server_port()") == [(postgres.port,)]


@pytest.mark.parametrize("password", ["s3c@ret", "s3c/ret", "s3c%ret", "12/s3cret"])
def test_a_password_that_needs_escaping_is_refused_and_not_repeated(tmp_path, password):
    with pytest.raises(LinserveError, match="%40") as refusal:
        Storage(tmp_path, f"postgresql://user:{password}@localhost/name").database()
    assert "s3c" not in str(refusal.value)


def test_another_programs_alembic_table_is_left_alone(new_storage):
    storage = new_storage()
    storage.sql("CREATE TABLE alembic_version (version_num TEXT)")
    storage.sql("INSERT INTO alembic_version VALUES ('ae1027a6acf')")
    for _ in range(2):
        with closing(storage.database()) as database:
            database.migrate()
    assert storage.sql("SELECT * FROM models") == []
    assert storage.sql("SELECT * FROM alembic_version") == [("ae1027a6acf",)]


def test_the_released_version_table_is_moved_out_of_other_programs_way(new_storage):
    with closing((storage := new_storage()).database()) as database:
        settings = config.Config()
        settings.set_main_option("script_location", "linserve.registry:migrations")
        with database.engine.begin() as settings.attributes["connection"]:
            command.upgrade(settings, "0003")
        database.migrate()
        assert "alembic_version" not in sa.inspect(database.engine).get_table_names()
    assert storage.sql("SELECT * FROM linserve_alembic_version") == [(REVISION,)]
