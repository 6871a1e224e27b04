"""Eight costly requests at once: all the processes' memory, and a small request's latency."""

import gzip
import io
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

from benchmarks.environments import print_header, print_row
from benchmarks.memory import watch
from benchmarks.resilience import latencies
from benchmarks.tables import make_table
from tests.calls import ModelCalls
from tests.datasets import B
from tests.servers import posting, running

AT_ONCE, HALF_SENT, MEGABYTE = 8, 16, 2**20


def stray_note():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [("x0", "z"), (1, 0), (2, 1)]:
        book.active.append(row)
    book.active["W1000000"] = "check this"
    book.save(file)
    return file.getvalue()


def tensor_in_gzip(n_rows):
    tensor = {"name": "x0", "datatype": "FP64", "shape": [n_rows, 1], "data": [1] * n_rows}
    return gzip.compress(json.dumps({"inputs": [tensor]}).encode())


# Each is a path, its body, and any header.
REQUESTS = {
    "CSV of a million rows, 100 classes, `predict_proba`": lambda: (
        "/models/classes/predict_proba",
        b"x0\n" + b"1\n" * 1_000_000,
    ),
    "Parquet of a million rows, `explain`": lambda: (
        "/models/scored/explain",
        pd.DataFrame({"x0": np.ones(1_000_000)}).to_parquet(),
    ),
    "xlsx with a stray note in W1000000": lambda: ("/models/scored/predict", stray_note()),
    "gzip of 4 million rows at `/v2`": lambda: (
        "/v2/models/scored/infer",
        tensor_in_gzip(4_000_000),
        "content-encoding: gzip",
    ),
    "One text cell of 120 MB": lambda: ("/models/scored/predict", b"x0\n" + b"a b " * 30_000_000),
    "CSV of 250,000 × 20 numbers and 10 categories": lambda: (
        "/models/mixed/predict_proba",
        make_table(250_000, 20, 10).to_csv(index=False).encode(),
    ),
    "JSON of 150,000 such records": lambda: (
        "/models/mixed/predict_proba",
        make_table(150_000, 20, 10).to_json(orient="records").encode(),
    ),
}


def train(server):
    ModelCalls(server.client, "scored").train(B)
    rows = np.random.default_rng(0).normal(np.arange(1000) % 100)[:, None].tolist()
    labels = [index % 100 for index in range(1000)]
    ModelCalls(server.client, "classes").train({"rows": rows, "labels": labels, "kind": "lda"})
    ModelCalls(server.client, "mixed").train(make_table(2000, 20, 10).to_csv(), target="y")


def together(server, path, body, *headers):
    """From other processes, which can't stall this one's clock."""
    (file := server.data_dir.with_name("body")).write_bytes(body)
    curl = ["curl", "--silent", "--output", os.devnull, "--write-out", "%{http_code}"]
    curl += [f"-H{header}" for header in headers] + ["--data-binary", f"@{file}", server.url + path]
    calls = [subprocess.Popen(curl, stdout=subprocess.PIPE, text=True) for _ in range(AT_ONCE)]
    times = latencies(server.url, lambda count: count < 100 or any(c.poll() is None for c in calls))
    statuses = Counter(own.communicate()[0] for own in calls)
    assert {own.returncode for own in calls} == {0}
    return times, ", ".join(f"{count} × {status}" for status, count in sorted(statuses.items()))


def half_sent(server):
    with ExitStack() as stack:
        for _ in range(HALF_SENT):
            caller = stack.enter_context(posting(server, "/models/m/train", 200 * MEGABYTE, b""))
            caller.settimeout(0.5)
            with suppress(TimeoutError):
                for _ in range(100):
                    caller.sendall(b"1" * MEGABYTE)
        return latencies(server.url, lambda count: count < 300), "left waiting"


def main():
    print_header(
        "Eight at once", "Body, MB", "Answers", "Seconds", "Peak MB", "Small request's p99, ms"
    )
    wanted = [
        own
        for own in [*REQUESTS, f"{HALF_SENT} half-sent trainings"]
        if " ".join(sys.argv[1:]) in own
    ]
    for name in wanted:
        request = REQUESTS[name]() if name in REQUESTS else None
        with tempfile.TemporaryDirectory() as folder, running(Path(folder, "data")) as server:
            train(server)
            work = partial(together, server, *request) if request else partial(half_sent, server)
            (times, answers), seconds, peak = watch(server.process.pid, work)
        size = f"{len(request[1]) / 1e6:.3g}" if request else "200"
        print_row(
            name, size, answers, f"{seconds:.0f}", f"{peak:,.0f}", f"{np.quantile(times, 0.99):.0f}"
        )


if __name__ == "__main__":
    main()
