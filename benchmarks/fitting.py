"""`linserve_core.fit` beside the quickest solver of scikit-learn and glum."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.environments import PEERS, print_header, print_row, programs_of

# Name: (kind, rows, number columns, classes, categories of 20 levels)
CASES = {
    "logistic, 1,000,000 × 50": ("logistic", 1_000_000, 50, 2, 0),
    "logistic, 100,000 × 300": ("logistic", 100_000, 300, 2, 0),
    "softmax, 100,000 × 50, 10 classes": ("softmax", 100_000, 50, 10, 0),
    "LDA, 1,000,000 × 50": ("lda", 1_000_000, 50, 2, 0),
    "logistic, 500,000 × 10 numbers and 10 categories": ("logistic", 500_000, 10, 2, 10),
}
ROUNDS = 3
LEVELS = 20
NEIGHBOURS_CORRELATION = 0.9


def make_rows(n_rows, n_numbers, n_classes, n_categories):
    """Already standardised, so that the peers needn't spend time on that."""
    rng = np.random.default_rng(0)
    indices = np.arange(n_numbers)
    mixing = np.linalg.cholesky(NEIGHBOURS_CORRELATION ** np.abs(indices - indices[:, None]))
    numbers = rng.normal(size=(n_rows, n_numbers)) @ mixing.T
    numbers -= numbers.mean(axis=0)
    numbers /= numbers.std(axis=0)
    codes = rng.integers(0, LEVELS, (n_rows, n_categories), dtype=np.int16)
    scores = numbers @ rng.normal(size=(n_numbers, n_classes)) / np.sqrt(n_numbers)
    for column in codes.T:
        scores += rng.normal(0, 0.3, (LEVELS, n_classes))[column]
    return {
        "numbers": numbers,
        "codes": codes,
        "y": np.argmax(scores + rng.gumbel(size=scores.shape), 1),
    }


def run(who, kind, folder, *solver):
    python = sys.executable if who == "linserve" else programs_of("fitting") / "python"
    return json.loads(
        subprocess.check_output([python, PEERS / "fit.py", who, kind, folder, *map(str, solver)])
    )


def main():
    print_header(
        "Fit", "Rows", "linserve, s", "Peer, s", "Peer", "Times as quick", "Excess", "Extra memory"
    )
    for name, (kind, *shape) in CASES.items():
        rows = make_rows(*shape)
        solver = best = None
        for order in ("shuffled", "sorted by label"):
            if order != "shuffled":
                rows = {
                    key: values[np.argsort(rows["y"], kind="stable")]
                    for key, values in rows.items()
                }
            with tempfile.TemporaryDirectory() as folder:
                for key, values in rows.items():
                    np.save(Path(folder, key), values)
                # The order of the rows changes neither the minimum nor who reaches it first.
                if solver is None:
                    solver = run("search", kind, folder)
                    best = np.load(Path(folder, "best.npy"))
                np.save(Path(folder, "best.npy"), best)
                # In turns, since the machine's own speed drifts.
                rounds = [
                    (run("linserve", kind, folder), run("peer", kind, folder, *solver))
                    for _ in range(ROUNDS)
                ]
            ours, _ = rounds[0]
            size = 8 * (rows["numbers"].size + rows["codes"].size)
            print_row(
                name,
                order,
                f"{median(own['seconds'] for own, _ in rounds):.2f}",
                f"{median(peer for _, peer in rounds):.2f}",
                solver[0],
                f"{median(peer / own['seconds'] for own, peer in rounds):.1f}×",
                f"{ours['excess']:.0e}",
                f"{ours['memory'] / size:.0%}",
            )


if __name__ == "__main__":
    main()
