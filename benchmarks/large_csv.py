"""Memory and time to train from a large CSV, beside pandas and scikit-learn doing the same."""

import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.environments import PEERS, print_header, print_row, programs_of
from benchmarks.tables import make_table
from tests.calls import ModelCalls
from tests.servers import running

# Name: (rows, number columns, category columns, levels in each, letters before a level's number)
TABLES = {
    "30 numbers": (200_000, 30),
    "10 numbers, 10 categories of 20 levels": (600_000, 10, 10),
    "10 categories of 100 levels": (2_400_000, 0, 10, 100, "c"),
}
RUNS = 3


def watch(pid, work):
    """The work's result and seconds, and the peak MB of the process and its children together."""
    root, peak = psutil.Process(pid), 0
    with ThreadPoolExecutor(1) as pool:
        started = time.perf_counter()
        future = pool.submit(lambda: (work(), time.perf_counter() - started))
        while not future.done():
            with suppress(psutil.NoSuchProcess):
                family = [root, *root.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
            time.sleep(0.05)
    return *future.result(), peak / 1e6


def run_linserve(body, folder):
    """On a server that has just started, so the time includes starting a training process."""
    with running(folder / "data") as server:
        model = ModelCalls(server.client, "benchmark")
        return watch(server.process.pid, lambda: model.train(body, target="y")["metrics"]["auc"])


def run_peer(body, folder):
    (folder / "table.csv").write_bytes(body)
    command = [programs_of("fitting") / "python", PEERS / "train.py", "validated", "table.csv"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        return watch(process.pid, lambda: float(process.communicate()[0]))


def quickest(run, body):
    results = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as folder:
            results.append(run(body, Path(folder)))
    return min(results, key=lambda result: result[1])


def main():
    print_header(
        "Table", "Rows", "MB", "linserve, s", "Peer, s", "Ratio", "linserve, MB", "Peer, MB"
    )
    for name, shape in TABLES.items():
        body = make_table(*shape).to_csv(index=False).encode()
        (auc, seconds, peak), (their_auc, their_seconds, their_peak) = (
            quickest(run, body) for run in (run_linserve, run_peer)
        )
        assert abs(auc - their_auc) < 1e-3
        times = f"{seconds:.1f}", f"{their_seconds:.1f}", f"{their_seconds / seconds:.1f}×"
        print_row(
            name,
            f"{shape[0]:,}",
            f"{len(body) / 1e6:.0f}",
            *times,
            f"{peak:,.0f}",
            f"{their_peak:,.0f}",
        )


if __name__ == "__main__":
    main()
