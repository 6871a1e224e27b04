import os
import re
import signal
import time

import distributed
import pytest

from linserve.sources.cluster import on_cluster
from linserve_core.errors import LinserveError
from tests.calls import ModelCalls, coefficients, job_in, ok, problem
from tests.clusters import running_cluster
from tests.servers import running, wait_until
from tests.sources import uneven_folder


@pytest.mark.slow
def test_a_cluster_gives_one_machines_fit_until_its_scheduler_is_gone(model, source_root, tmp_path):
    rows = uneven_folder(source_root / "spread")
    (source_root / "faulty.csv").write_text("x,y\n1.5,a\n2.5,b\n3.5,a\nfour,b\n")
    with running_cluster(tmp_path) as cluster:
        settings = {
            "LINSERVE_SOURCE_ROOT": str(source_root),
            "LINSERVE_DASK_ADDRESS": cluster.address,
        }
        with running(tmp_path / "data", **settings) as server:
            spread, body = ModelCalls(server.client, "m"), {"source": "spread", "target": "y"}

            def assert_same(version, **options):
                posted = model.train({"rows": rows, "target": "y", **options})
                assert coefficients(version) == pytest.approx(
                    coefficients(posted), rel=1e-6, abs=1e-9
                )
                alone = model.train(body | options)["metrics"]
                assert version["metrics"]["confusion_matrix"] == alone["confusion_matrix"]

            for options in ({"kind": "lda", "folds": 2}, {"l2": 0, "folds": 0}):
                assert_same(spread.train(body | options), **options)
            tuned = body | {"kind": "lda", "calibration": "isotonic", "folds": 0}
            losses = [own.train(tuned)["metrics"]["log_loss"] for own in (spread, model)]
            assert losses[0] == pytest.approx(losses[1])
            assert (
                problem(
                    spread.post("train", body | {"source": "faulty.csv"}), 422, "invalid_number"
                )["row"]
                == 4
            )

            with distributed.Client(cluster.address, set_as_default=False) as watcher:
                wait_until(lambda: not watcher.who_has())
                job = ok(spread.submit(body | {"folds": 3}))
                # At the first sums, the rows are loaded and nearly all the fitting is to come.
                wait_until(lambda: "_sum-" in str(watcher.processing()))
                cluster.workers[0].kill()
                # A job's record says "queued" until its first report.
                assert ok(server.client.get(f"/jobs/{job['id']}"))["status"] in (
                    "queued",
                    "running",
                )
            job = job_in(server.client, job, "succeeded", "failed")
            assert job["error"] is None
            assert_same(job["result"], folds=3)
            assert re.search(r"Removing worker .* lose", (tmp_path / "cluster.log").read_text())

            cluster.scheduler.send_signal(signal.SIGSTOP)
            assert (
                "can't be reached"
                in problem(spread.post("train", body), 503, "cluster_unavailable")["detail"]
            )
            assert spread.numbers() == [1, 2, 3, 4]
            assert [event for event in server.events() if "exception" in event] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("restarting", "limit", "lowered", "cause"),
    [
        (False, "_SECONDS_WITHOUT_WORKERS", 5, "has had no worker"),
        (True, "_LOSSES_IN_ONE_STEP", 2, "keeps losing workers"),
    ],
)
def test_a_result_that_kills_the_worker_who_sends_it_is_no_endless_wait(
    tmp_path, monkeypatch, restarting, limit, lowered, cause
):
    class FatalToSend:
        def __init__(self, seconds):
            time.sleep(seconds)

        def __reduce__(self):
            os._exit(1)

    with (
        running_cluster(tmp_path, n_workers=1, restarting=restarting) as started,
        on_cluster(started.address) as cluster,
    ):
        monkeypatch.setattr(f"linserve.sources.cluster.{limit}", lowered)
        with pytest.raises(LinserveError, match=cause):
            cluster.each(FatalToSend, [1])
