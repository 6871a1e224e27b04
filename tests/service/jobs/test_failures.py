"""What happens when processes die, queues fill, memory or disk runs out, or the database goes."""

import asyncio
import os
import resource
import shutil
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import httpx
import numpy as np
import psutil
import pytest

from linserve.registry import releases, store
from linserve.use_cases.describe import describe
from tests import servers
from tests.calls import ModelCalls, job_in, ok, problem
from tests.databases import PASSWORD, Storage
from tests.datasets import ENDLESS, FLIPPED_B, B
from tests.servers import is_alive, running, wait_until
from tests.trials import ROW

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    limits = {"LINSERVE_TRAINERS": "1", "LINSERVE_QUEUE": "1", "LINSERVE_TRAINING_MEMORY_MB": "350"}
    with running(tmp_path_factory.mktemp("limited") / "data", **limits) as started:
        yield started


def test_a_full_queue_answers_429_and_holds_up_no_scoring(server, model):
    model.submit(B, "first", wait=True)
    endless, waiting = ok(model.submit(ENDLESS)), ok(model.submit(FLIPPED_B))
    for refused in (
        model.submit(B),
        model.submit(B, "new"),
        server.client.post("/compare", json=B),
    ):
        problem(refused, 429, "queue_full")
        assert int(refused.headers["retry-after"]) > 0
    assert ok(model.submit(B, "first", wait=True))["version"] == 1
    job_in(server.client, endless, "running")
    assert ok(server.client.get(f"/jobs/{waiting['id']}"))["status"] == "queued"
    assert model.score(ROW)["version"] == 1
    server.client.delete(f"/jobs/{endless['id']}")
    assert job_in(server.client, waiting, "succeeded")["version"] == 2


def test_a_killed_or_abandoned_training_stores_nothing(server, model):
    model.train(B)
    (trainer,) = filter(is_alive, server.children())
    assert trainer.nice() > psutil.Process(server.process.pid).nice()
    job = job_in(server.client, ok(model.submit(ENDLESS)), "running")
    trainer.kill()
    assert job_in(server.client, job, "failed")["error"]["code"] == "training_stopped"
    assert model.train(B)["version"] == 2

    (trainer,) = filter(is_alive, server.children())
    with pytest.raises(httpx.ReadTimeout):
        server.client.post(f"/models/{model.name}/train", json=ENDLESS, timeout=0.5)
    wait_until(lambda: not is_alive(trainer))
    assert model.train(B)["version"] == 3


def test_with_a_key_a_training_outlives_its_caller_for_the_retry_to_find(server, model):
    model.train(B)
    (trainer,) = filter(is_alive, server.children())
    trainer.suspend()
    path, key = f"/models/{model.name}/train", {"idempotency-key": "k"}
    with pytest.raises(httpx.ReadTimeout):
        server.client.post(path, json=B, headers=key, timeout=0.3)
    wait_until(lambda: server.client.get("/jobs").text.count(f'"{model.name}"') == 2)
    retry = model.submit(B, "k")
    trainer.resume()
    assert retry.headers["idempotent-replayed"] == "true"
    assert job_in(server.client, ok(retry), "succeeded")["version"] == 2


def test_a_fit_that_runs_out_of_memory_takes_nothing_else_down(server, model):
    model.train(B)
    # A small body, whose covariance matrices take hundreds of megabytes each.
    rows = np.random.default_rng(0).integers(0, 9, (8, 4900)).tolist()
    refusal = problem(model.post("train", B | {"rows": rows, "kind": "lda"}), 503, "out_of_memory")
    assert "350 MB" in refusal["detail"]
    assert model.score(ROW)["version"] == 1
    assert model.train(B)["version"] == 2


def test_a_full_disk_gives_a_clear_error_and_harms_nothing(server, model):
    model.train(B)
    process, size = (
        psutil.Process(server.process.pid),
        (server.data_dir / "linserve.db").stat().st_size,
    )
    rows = np.random.default_rng(0).random((8, 1000)).tolist()
    # No file may grow past the database's present size.
    process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    refused = model.post("train", B | {"rows": rows, "folds": 0})
    scores = model.score(ROW)
    process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert "disk is full" in problem(refused, 507, "storage_full")["detail"]
    assert (scores["version"], model.train(B)["version"]) == (1, 2)
    assert Storage(server.data_dir, None).sql("PRAGMA integrity_check") == [("ok",)]


def test_sigterm_finishes_what_is_in_hand_and_a_killed_servers_job_ends_as_failed(tmp_path):
    storage = Storage(tmp_path / "data", None)
    with storage.serving(LINSERVE_TRAINERS="1") as server, ThreadPoolExecutor(1) as pool:
        model = ModelCalls(server.client, "m")
        model.train(B)
        (trainer,) = server.children()
        trainer.suspend()
        waited_for = pool.submit(model.train, B)
        wait_until(lambda: len(ok(server.client.get("/jobs"))["jobs"]) == 2)
        queued = ok(model.submit(FLIPPED_B))
        server.process.terminate()
        wait_until(lambda: "Shutting down" in server.log.read_text())
        trainer.resume()
        assert waited_for.result()["version"] == 2
        assert server.process.wait(30) in (0, -signal.SIGTERM)

    with storage.serving() as other, storage.serving(LINSERVE_TRAINERS="1") as doomed:
        assert job_in(other.client, queued, "succeeded")["version"] == 3
        endless = ok(ModelCalls(doomed.client, "m").submit(ENDLESS))
        job = ok(ModelCalls(doomed.client, "m").submit(B, "k"))
        wait_until(lambda: job_in(other.client, endless, "running")["progress"])
        (trainer,) = doomed.children()
        doomed.process.kill()
        wait_until(lambda: not is_alive(trainer))
        storage.sql("UPDATE jobs SET last_heard = last_heard - 11")  # Spares most of the wait.
        assert ok(ModelCalls(other.client, "m").submit(B, "k", wait=True))["version"] == 4
        assert job_in(other.client, job, "failed")["error"]["code"] == "training_stopped"


def test_loaded_models_outlast_the_database_and_all_recovers_by_itself(postgres, tmp_path):
    with Storage(tmp_path / "data", postgres.new_database()).serving() as server:
        model = ModelCalls(server.client, "m")
        model.train(B)
        model.score(ROW)
        (trainer,) = server.children()
        trainer.suspend()
        job = ok(model.submit(B | {"promote": False}))
        postgres.stop()
        trainer.resume()
        try:
            for write in (model.post("train", B), model.rollback(), model.delete()):
                problem(write, 503, "storage_unavailable")
            problem(server.client.get("/ready"), 503, "storage_unavailable")
            assert ok(server.client.get("/v2/health/ready")) == {"ready": True}
            problem(ModelCalls(server.client, "other").get(), 503, "storage_unavailable")
            assert "linserve_database_up 0" in server.client.get("/metrics").text
            assert model.score(ROW)["version"] == 1
        finally:
            postgres.start()
        assert job_in(server.client, job, "succeeded", "failed")["version"] == 2
        assert model.train(FLIPPED_B)["version"] == model.score(ROW)["version"] == 3

        postmaster = psutil.Process(postgres.pid)
        postmaster.suspend()  # First, so that no child comes or goes once they are listed.
        frozen = [postmaster, *postmaster.children()]
        for process in frozen:
            process.suspend()
        try:
            problem(server.client.get("/ready"), 503, "storage_unavailable")
            assert [model.score(ROW)["version"] for _ in range(20)] == [3] * 20
        finally:
            for process in frozen:
                process.resume()
        wait_until(lambda: server.client.get("/ready").is_success)
        assert ok(model.rollback())["version"] == model.score(ROW)["version"] == 1
    assert PASSWORD not in server.log.read_text()
    assert not (tmp_path / "data").exists()


@contextmanager
def suspended(pid):
    process = psutil.Process(pid)
    process.suspend()
    try:
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        process.resume()


def test_neither_a_stopped_replica_nor_its_stopped_connection_gives_an_old_answer(
    postgres, tmp_path
):
    storage = Storage(tmp_path / "data", postgres.new_database())
    named = Storage(storage.data_dir, f"{storage.url}?application_name=replica")
    sessions = "SELECT pid FROM pg_stat_activity WHERE application_name = 'replica'"
    with (
        storage.serving() as server,
        named.serving() as replica,
        closing(storage.database()) as database,
        database.engine.connect() as blocker,
        ThreadPoolExecutor(1) as pool,
    ):
        first, second = (ModelCalls(one.client, "m") for one in (server, replica))
        for _ in range(3):
            first.train(B)
        assert [second.score(ROW, version=n)["version"] for n in (1, 2, 3)] == [1, 2, 3]

        def held_reading():
            blocker.exec_driver_sql("LOCK TABLE models")
            return wait_until(lambda: storage.sql(f"{sessions} AND wait_event_type = 'Lock'"))[
                0
            ].pid

        held_reading()
        with suspended(replica.process.pid):
            blocker.rollback()
            assert ok(first.rollback())["version"] == 2
            answer = pool.submit(second.score, ROW)
            # The database is then slow, so that the reading can't win by a race.
            blocker.exec_driver_sql("LOCK TABLE versions")
            time.sleep(2.1)
        time.sleep(0.3)
        blocker.rollback()
        assert answer.result()["version"] == 2

        backend = held_reading()
        with suspended(backend):
            blocker.rollback()
            assert ok(first.rollback())["version"] == second.score(ROW)["version"] == 1


def test_a_backup_taken_while_serving_restores_whole(new_storage, request):
    source, target = new_storage(), new_storage()
    with source.serving() as server:
        model = ModelCalls(server.client, "m")
        versions = [model.train(B), model.train(FLIPPED_B)]
        if source.url:
            postgres = request.getfixturevalue("postgres")
            postgres.run("pg_dump", "--format=custom", "--file=backup", source.url)
            postgres.run("pg_restore", "--no-owner", f"--dbname={target.url}", "backup")
        else:
            target.data_dir.mkdir()
            files = (sqlite3.connect(own.data_dir / "linserve.db") for own in (source, target))
            with closing(next(files)) as live, closing(next(files)) as copy:
                live.backup(copy)
    with closing(target.database()) as database:
        database.migrate()
        restored = [asyncio.run(database.read(store.open_version, "m", n)) for n in (1, 2)]
        assert [describe(stored).model_dump()["metrics"] for stored in restored] == [
            v["metrics"] for v in versions
        ]
        assert [stored.identity.live for stored in restored] == [False, True]
        assert asyncio.run(database.write(releases.roll_back, "m"))[0].identity.version == 1


def test_neither_a_stall_nor_a_step_of_the_clock_fails_a_healthy_training(new_storage):
    storage = new_storage()
    with storage.serving("--workers", "2") as server, storage.serving() as other:
        wait_until(lambda: server.log.read_text().count("startup complete") == 2)
        workers = [own for own in server.children() if "spawn_main" in " ".join(own.cmdline())]
        job = ok(ModelCalls(server.client, "m").submit(ENDLESS))
        wait_until(lambda: job_in(other.client, job, "running")["progress"])

        def statuses(*servers):
            return {ok(own.client.get(f"/jobs/{job['id']}"))["status"] for own in servers}

        # The database's clock can't be set, but to it, this is the same as a step forward.
        for step in (15, 3600, -3600):
            storage.sql("UPDATE jobs SET last_heard = last_heard - :step", step=step)
            assert statuses(other, server) == {"running"}
        with ExitStack() as frozen:
            # Under the lock, so that neither is stopped while it holds that itself.
            with closing(storage.database()) as database, database.engine.begin() as connection:
                connection.exec_driver_sql("LOCK TABLE jobs" if storage.url else "BEGIN EXCLUSIVE")
                for worker in workers:
                    frozen.enter_context(suspended(worker.pid))
            time.sleep(6)  # Longer than uvicorn's own patience.
            storage.sql("UPDATE jobs SET last_heard = last_heard - 60")
            assert statuses(other) == {"running"}
        assert statuses(server, other) == {"running"}
        assert all(map(is_alive, workers))

        with suspended(server.process.pid):
            for worker in workers:
                worker.kill()
            assert job_in(other.client, job, "failed")["error"]["code"] == "training_stopped"
    assert not list(storage.data_dir.glob("*.lock"))


def test_ready_follows_the_data_folder_and_a_read_only_start_recovers(tmp_path, monkeypatch):
    storage, away = Storage(tmp_path / "data", None), tmp_path / "away"
    with storage.serving() as server:
        ModelCalls(server.client, "m").train(B)
    if os.geteuid() == 0:
        # Root may write to anything, unless it gives that up.
        command = f'setpriv --bounding-set -dac_override "{servers.LINSERVE}"'
        monkeypatch.setattr(servers, "LINSERVE", servers.script(tmp_path, f"exec {command}"))
    file = storage.data_dir / "linserve.db"
    file.chmod(0o400)
    with storage.serving() as server:
        model = ModelCalls(server.client, "m")

        def check_only_scores():
            problem(server.client.get("/ready"), 503, "storage_unavailable")
            problem(model.post("train", B), 503, "storage_unavailable")
            assert ok(server.client.get("/v2/health/ready"))["ready"]
            assert model.score(ROW)["predictions"] == [1]

        check_only_scores()
        file.chmod(0o600)
        ok(server.client.get("/ready"))
        assert model.train(B)["version"] == model.score(ROW)["version"] == 2
        wait_until(lambda: not list(storage.data_dir.glob("*.lock")))
        storage.data_dir.chmod(0o500)
        check_only_scores()
        storage.data_dir.chmod(0o700)
        shutil.copytree(storage.data_dir, away)
        shutil.rmtree(storage.data_dir)
        check_only_scores()
        away.rename(storage.data_dir)
        ok(server.client.get("/ready"))
        assert model.train(B)["version"] == 3


def test_the_log_stalls_no_prediction_and_is_written_at_shutdown(new_storage):
    storage = new_storage()
    with storage.serving("--workers", "2") as server:
        model = ModelCalls(server.client, "m")
        model.train(B)
        ok(model.log(1))
        ok(model.get("performance"))
        with closing(storage.database()) as database, ExitStack() as held:
            if storage.url:
                held.enter_context(database.engine.connect()).exec_driver_sql("LOCK log_blocks")
            else:
                file = held.enter_context(closing(sqlite3.connect(storage.data_dir / "log.db")))
                file.execute("BEGIN EXCLUSIVE")
            ids = [id for _ in range(50) for id in model.score(ROW)["ids"]]
            assert model.train(B)["version"] == 2
        ids += model.score(ROW)["ids"]
    with storage.serving() as server:
        assert {row[0] for row in ok(ModelCalls(server.client, "m").get("log"))["rows"]} == set(ids)
