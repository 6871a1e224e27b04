"""From Parquet files to coefficients on a local Dask cluster, beside dask-ml on one like it."""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.environments import PEERS, print_header, print_row, programs_of
from benchmarks.tables import make_table
from tests.calls import ModelCalls
from tests.clusters import running_cluster
from tests.servers import running

N_FILES, ROWS_PER_FILE, N_NUMBERS = 16, 125_000, 50
ROUNDS = 3
# Solver and tolerance: its default, and a loose one. Its `newton` takes no penalty, and its `admm`
# takes minutes.
PEER_SETTINGS = [("lbfgs", 1e-4), ("lbfgs", 100), ("newton", 1e-4)]


def objective_on(folder):
    frame = pd.read_parquet(folder)
    y, X = frame.pop("y").to_numpy(), frame.to_numpy()
    scales = X.std(axis=0)

    def objective(weights):
        scores, slopes = weights[0] + X @ weights[1:], weights[1:] * scales
        return float(np.logaddexp(0, scores).sum() - y @ scores + slopes @ slopes / 2)

    return objective


def run_linserve(server, folds):
    began = time.perf_counter()
    body = {"source": "table", "target": "y", "folds": folds}
    version = ModelCalls(server.client, "benchmark").train(body)
    weights = [coefficient["estimate"] for coefficient in version["coefficients"]]
    return {
        "seconds": time.perf_counter() - began,
        "fitting": version["fit"]["seconds"],
        "weights": weights,
    }


def run_peer(cluster, folder, solver, tolerance):
    command = [programs_of("dask") / "python", PEERS / "dask_fit.py", cluster.address]
    return json.loads(subprocess.check_output([*command, folder, solver, str(tolerance)]))


def measure(folder):
    (table := folder / "table").mkdir()
    for part in range(N_FILES):
        make_table(ROWS_PER_FILE, N_NUMBERS, part=part).to_parquet(table / f"{part:02}.parquet")
    with (
        running_cluster(folder) as own,
        running_cluster(folder, programs=programs_of("dask")) as theirs,
        running(
            folder / "data", LINSERVE_SOURCE_ROOT=str(folder), LINSERVE_DASK_ADDRESS=own.address
        ) as server,
    ):
        runs = {
            "linserve": lambda: run_linserve(server, 0),
            "linserve, with five folds": lambda: run_linserve(server, 5),
        }
        for setting in PEER_SETTINGS:
            runs["dask-ml {}, tol {:g}".format(*setting)] = lambda s=setting: run_peer(
                theirs, table, *s
            )
        # Each side's workers load their libraries first.
        for name in ("linserve", list(runs)[-1], "linserve"):
            runs[name]()
        rounds = [{who: run() for who, run in runs.items()} for _ in range(ROUNDS)]
    return rounds, objective_on(table)


def main():
    with tempfile.TemporaryDirectory() as folder:
        rounds, objective = measure(Path(folder))
    least = objective(np.array(rounds[0]["linserve"]["weights"]))
    print_header(
        "Fitted by", "Seconds", "Times as long", "Of which fitting", "Times as long", "Excess"
    )
    for who in rounds[0]:
        cells = []
        for part in ("seconds", "fitting"):
            ratio = median(results[who][part] / results["linserve"][part] for results in rounds)
            cells += [f"{median(results[who][part] for results in rounds):.1f}", f"{ratio:.1f}×"]
        print_row(who, *cells, f"{objective(np.array(rounds[0][who]['weights'])) / least - 1:.0e}")


if __name__ == "__main__":
    main()
