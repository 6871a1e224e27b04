"""The trials that the tests run briefly, at full length; and scoring's latency beside training."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np

from benchmarks.tables import make_table
from tests.calls import ModelCalls
from tests.databases import Postgres, Storage
from tests.datasets import B
from tests.trials import ROW, kill_while_training, switch_under_load

KILLS, SWITCHES = 200, 1_000
SECONDS_BETWEEN_REQUESTS = 0.01


def latencies(url, keep_going):
    """In milliseconds, from when each request was due, so that a stall counts against them all."""
    with httpx.Client(base_url=url, trust_env=False) as client:
        model, times, due = ModelCalls(client, "scored"), [], time.perf_counter()
        while keep_going(len(times)):
            time.sleep(max(due - time.perf_counter(), 0))
            model.score(ROW)
            times.append(1000 * (time.perf_counter() - due))
            due += SECONDS_BETWEEN_REQUESTS
    return times


def summary(times):
    return f"p50 {np.median(times):.1f} ms, p99 {np.quantile(times, 0.99):.1f} ms of {len(times):,}"


def score_beside_training(storage):
    file = storage.data_dir.with_name("table.csv")
    make_table(400_000, 30).to_csv(file, index=False)
    with storage.serving() as server:
        ModelCalls(server.client, "scored").train(B)
        ModelCalls(server.client, "scored").log(1)
        print("  idle:", summary(latencies(server.url, lambda count: count < 1000)))
        # From other processes, which can't stall this one's clock. One raw, and one multipart.
        curl = ["curl", "--silent", "--fail", "--output", os.devnull]
        trainings = [
            subprocess.Popen([*curl, *body, f"{server.url}/models/{name}/train?target=y"])
            for name, body in [("a", ["--data-binary", f"@{file}"]), ("b", ["-F", f"file=@{file}"])]
        ]
        busy = latencies(server.url, lambda _: any(each.poll() is None for each in trainings))
        assert [each.returncode for each in trainings] == [0, 0]
        print(f"  beside two trainings of {file.stat().st_size / 1e6:.0f} MB:", summary(busy))


def main():
    with tempfile.TemporaryDirectory() as folder, Postgres.running() as postgres:
        for kind, new_url in [("SQLite", lambda: None), ("PostgreSQL", postgres.new_database)]:
            print(kind, flush=True)
            scored, switched, killed = (Storage(Path(folder, kind + n), new_url()) for n in "123")
            score_beside_training(scored)
            with switched.serving() as first, switched.serving("--workers", "2") as second:
                answers = switch_under_load([first, second], "m", SWITCHES)
            print(
                f"  {SWITCHES:,} switches: all {answers:,} answers fresh and logged",
                flush=True,
            )
            versions, outcomes = kill_while_training(killed, KILLS)
            print(
                f"  {KILLS} kills: all {versions:,} versions and {outcomes:,} outcomes kept",
                flush=True,
            )


if __name__ == "__main__":
    main()
