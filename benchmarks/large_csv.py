"""Memory and time to train from a large CSV, beside pandas and scikit-learn doing the same."""

import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.environments import PEERS, print_header, print_row, programs_of
from benchmarks.memory import watch
from benchmarks.tables import make_table
from tests.calls import ModelCalls
from tests.servers import running

# Name: (rows, number columns, category columns)
TABLES = {
    "30 numbers": (200_000, 30),
    "10 numbers, 10 categories of 20 levels": (600_000, 10, 10),
}
ROUNDS = 3
SECONDS_TO_SETTLE = 2


def run_linserve(body, folder, *, is_first=False, pause=SECONDS_TO_SETTLE):
    with running(folder / "data") as server:
        model = ModelCalls(server.client, "benchmark")
        if not is_first:
            model.train(body, target="y")
        time.sleep(pause)
        return watch(server.process.pid, lambda: model.train(body, target="y")["metrics"]["auc"])


def run_peer(body, folder):
    (folder / "table.csv").write_bytes(body)
    command = [programs_of("fitting") / "python", PEERS / "train.py", "validated", "table.csv"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        return watch(process.pid, lambda: float(process.communicate()[0]))


def in_new_folder(run, body):
    with tempfile.TemporaryDirectory() as folder:
        return run(body, Path(folder))


def main():
    runs = {
        "linserve": run_linserve,
        "linserve, first training": partial(run_linserve, is_first=True),
        "linserve, the moment it starts": partial(run_linserve, is_first=True, pause=0),
        "peer": run_peer,
    }
    print_header("Table", "Trained by", "Seconds", "Times as quick", "Peak MB")
    for name, shape in TABLES.items():
        body = make_table(*shape).to_csv(index=False).encode()
        rounds = [
            {who: in_new_folder(run, body) for who, run in runs.items()} for _ in range(ROUNDS)
        ]
        for who in runs:
            assert all(abs(results[who][0] - results["peer"][0]) < 1e-3 for results in rounds)
            _, seconds, peak = map(median, zip(*(results[who] for results in rounds), strict=True))
            ratio = median(results["peer"][1] / results[who][1] for results in rounds)
            table = f"{shape[0]:,} rows of {name}, {len(body) / 1e6:.0f} MB"
            print_row(table, who, f"{seconds:.1f}", f"{ratio:.1f}×", f"{peak:,.0f}")


if __name__ == "__main__":
    main()
