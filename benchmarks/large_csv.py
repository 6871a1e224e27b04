"""Memory and time to train from a large CSV, beside pandas and scikit-learn doing the same.

Run from the project's root with `make bench`, while nothing else runs.
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from tests.calls import ModelCalls
from tests.servers import running

# Name: (number columns, levels in each of the 10 category columns, letters before a level's number)
TABLES = {
    "10 numbers, 10 categories of 20 levels": (10, 20, "level"),
    "10 categories of 100 levels, short codes": (0, 100, "c"),
}
PEER = """
import sys
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

X = pd.read_csv(sys.argv[1])
y = X.pop("y")
numbers = make_column_selector(dtype_include="number")
columns = make_column_transformer((StandardScaler(), numbers), remainder=OneHotEncoder())
pipeline = make_pipeline(columns, LogisticRegression(max_iter=1000))
folds = StratifiedKFold(5, shuffle=True, random_state=0)
print(roc_auc_score(y, cross_val_predict(pipeline, X, y, cv=folds, method="predict_proba")[:, 1]))
pipeline.fit(X, y)
"""


def make_csv(n_rows, n_numbers, n_levels, prefix):
    rng = np.random.default_rng(0)
    slopes, effects = rng.normal(0, 0.3, n_numbers), rng.normal(0, 0.3, n_levels)
    numbers = rng.normal(size=(n_rows, n_numbers)) + rng.normal(size=(n_rows, 1))
    codes = rng.integers(0, n_levels, (n_rows, 10))
    score = numbers @ slopes + effects[codes].sum(axis=1)
    frame = pd.DataFrame(numbers.round(4)).add_prefix("n")
    levels = [f"{prefix}{level}" for level in range(n_levels)]
    for place in range(10):
        frame[f"c{place}"] = pd.Categorical.from_codes(codes[:, place], levels)
    frame["y"] = (score + rng.logistic(size=n_rows) > 0).astype(int)
    return frame.to_csv(index=False).encode()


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
            time.sleep(0.02)
    return *future.result(), peak / 1e6


def run_linserve(body, folder):
    with running(folder / "data") as server:
        model = ModelCalls(server.client, "benchmark")
        # Starts the training process, so that the smaller run isn't flattering the ratio.
        model.train("x,y\n1,0\n2,1\n", target="y")
        return watch(server.process.pid, lambda: model.train(body, target="y")["metrics"]["auc"])


def run_peer(body, folder):
    (folder / "table.csv").write_bytes(body)
    with subprocess.Popen(
        [sys.executable, "-c", PEER, folder / "table.csv"], stdout=subprocess.PIPE
    ) as process:
        return watch(process.pid, lambda: float(process.communicate()[0]))


def main():
    print("| Table | MB | Rows | Trained by | Seconds | Peak MB | AUC |\n" + "|---" * 7 + "|")
    for name, shape in TABLES.items():
        n_rows = round(100e6 / len(make_csv(10_000, *shape)) * 10_000, -4)
        runs = [
            ("linserve", run_linserve, 10),
            ("linserve", run_linserve, 1),
            ("peer", run_peer, 1),
        ]
        for who, run, divisor in runs:
            body = make_csv(int(n_rows) // divisor, *shape)
            with tempfile.TemporaryDirectory() as folder:
                auc, seconds, peak = run(body, Path(folder))
            size = f"{len(body) / 1e6:.0f} | {n_rows / divisor:,.0f}"
            print(
                f"| {name} | {size} | {who} | {seconds:.1f} | {peak:,.0f} | {auc:.4f} |", flush=True
            )


if __name__ == "__main__":
    main()
