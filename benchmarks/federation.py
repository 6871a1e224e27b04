"""Rounds, bytes and time of a federated training, beside one on the same rows pooled."""

import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.environments import print_header, print_row
from benchmarks.tables import make_table
from tests.calls import ModelCalls, coefficients
from tests.federations import SITES, federation_in

N_ROWS, N_NUMBERS = 100_000, 50
OPTIONS = {"default": {}, "`l2` of 0": {"l2": 0}, "LDA": {"kind": "lda"}}


def timed(train, *arguments, **options):
    started = time.perf_counter()
    return train(*arguments, **options), time.perf_counter() - started


def main():
    tables = [make_table(N_ROWS, N_NUMBERS, 0, part=part) for part in range(len(SITES))]
    schema = dict.fromkeys(tables[0], "number") | {"y": tables[0]["y"].unique().tolist()}
    pooled = pd.concat(tables).to_csv(index=False).encode()
    request = {"federated": "patients", "target": "y", "schema": schema}
    figures = (
        "Rounds",
        "MB to a site",
        "MB from it",
        "Seconds",
        "Pooled, seconds",
        "Times as long",
        "Gap",
    )
    print_header("Fit", *figures)
    with tempfile.TemporaryDirectory() as folder, federation_in(Path(folder)) as sites:
        sites.put(tables)
        for name in SITES:
            sites.configure(name, columns=list(schema))
        model = ModelCalls(sites.servers["north"].client, "benchmark")
        model.train(request | {"folds": 0})  # Starts the processes.
        for name, options in OPTIONS.items():
            sites.recorded.clear()
            version, seconds = timed(model.train, request | options)
            expected, of_pooled = timed(model.train, pooled, target="y", **options)
            ours, theirs = coefficients(version), coefficients(expected)
            gap = max(abs(ours[term] - estimate) for term, estimate in theirs.items())
            sizes = (f"{sum(map(len, own)) / 1e6:.1f}" for own in zip(*sites.recorded, strict=True))
            times = f"{seconds:.1f}", f"{of_pooled:.1f}", f"{seconds / of_pooled:.1f}×"
            print_row(name, str(len(sites.recorded)), *sizes, *times, f"{gap:.0e}")


if __name__ == "__main__":
    main()
