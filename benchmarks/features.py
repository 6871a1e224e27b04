"""Each feature's time through HTTP, the client and the command line, beside what it should cost."""

import io
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from statistics import median

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import linserve
from benchmarks.environments import print_header, print_row
from benchmarks.tables import make_table
from tests.calls import ModelCalls, ok
from tests.servers import LINSERVE, environment, running

ROUNDS, SECONDS_PER_TURN, N_MODELS = 7, 0.1, 1_000
SIZES = 100, 100_000
CSV = {"content-type": "text/csv", "accept": "text/csv"}


def seconds(work):
    """Of one call, from as many as fit in a turn."""
    count, began = 0, time.perf_counter()
    while (taken := time.perf_counter() - began) < SECONDS_PER_TURN:
        work()
        count += 1
    return taken / count


def beside(name, work, other_name, other):
    """They take turns, since the machine's own speed drifts."""
    work(), other()
    rounds = [(seconds(work), seconds(other)) for _ in range(ROUNDS)]
    milliseconds = (f"{1000 * median(own):,.2f}" for own in zip(*rounds, strict=True))
    ratio = median(own / theirs for own, theirs in rounds)
    print_row(name, next(milliseconds), other_name, next(milliseconds), f"{ratio:.2f}×")


def caller(server):
    """By the standard library, whose own share of the time is small."""
    connection = HTTPConnection("127.0.0.1", server.client.base_url.port)

    def call(path, body=None, headers=None):
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()

        def send():
            own = path if isinstance(path, str) else next(path)
            connection.request("GET" if body is None else "POST", own, body, headers or {})
            answer = connection.getresponse()
            content = answer.read()
            assert answer.status < 300, content

        return send

    return call


def as_csv(table):
    return table.to_csv(index=False).encode()


def off_the_quick_path(server):
    tables = {"mixed": make_table(5_000, 10, 10), "wide": make_table(300, 2_000)}
    for name, table in tables.items():
        ModelCalls(server.client, name).train(as_csv(table), target="y", folds=0)
    mixed, wide = (table.drop(columns="y") for table in tables.values())
    record, wide_record = (table[:1].to_dict("records")[0] for table in (mixed, wide))
    call, path, wide_path = (
        caller(server),
        "/models/mixed/predict_proba",
        "/models/wide/predict_proba",
    )
    print_header("Scoring", "ms", "Baseline", "ms", "Times as long")
    clean = "a clean row", call(path, {"rows": [record]})
    beside("A row with an unseen level", call(path, {"rows": [record | {"c3": "new"}]}), *clean)
    beside("A row with a number as text", call(path, {"rows": [record | {"n3": "1.25"}]}), *clean)
    beside("A row in a bare list", call(path, [record]), *clean)
    beside("A row as CSV", call(path, as_csv(mixed[:1]), CSV), *clean)
    mended, plain = (call(wide_path, {"rows": [wide_record | own]}) for own in ({"n3": "1.25"}, {}))
    beside("A row of 2,000 columns, one a number as text", mended, "a clean one", plain)
    file = as_csv(wide)
    beside(
        "300 × 2,000 as CSV",
        call(wide_path, file, CSV),
        "`read_csv` alone",
        lambda: pd.read_csv(io.BytesIO(file)),
    )

    numbers = StandardScaler(), make_column_selector(dtype_include="number")
    columns = make_column_transformer(numbers, remainder=OneHotEncoder(handle_unknown="ignore"))
    peer = make_pipeline(columns, LogisticRegression()).fit(mixed, tables["mixed"].y)
    many = as_csv(make_table(100_000, 10, 10, part=1).drop(columns="y"))

    def by_peer():
        scores = pd.DataFrame(peer.predict_proba(pd.read_csv(io.BytesIO(many))))
        scores.assign(prediction=scores[1] >= 0.5).to_csv(index=False)

    beside(
        "100,000 rows, CSV in and out", call(path, many, CSV), "pandas and scikit-learn", by_peer
    )
    client, frame = linserve.Client(server.url), mixed[:1]
    beside(
        "A one-row frame through the client",
        lambda: client.predict_proba("mixed", frame),
        "a dictionary",
        lambda: client.predict_proba("mixed", record),
    )
    export = ModelCalls(server.client, "mixed").get("export", format="json").content
    paths = [f"/models/copy{number}/predict_proba" for number in range(N_MODELS)]
    for own in paths:
        call(own.replace("predict_proba", "import"), export)()
    in_turn = call(cycle(paths), {"rows": [record]})
    for _ in paths:
        in_turn()
    beside(f"{N_MODELS:,} models in turn", in_turn, "one model", clean[1])


def every_feature(server):
    call, client = caller(server), linserve.Client(server.url)
    variables = environment(server.data_dir, LINSERVE_URL=server.url)
    print_header("Feature", "Rows", "HTTP, ms", "Client, ms", "Command line, ms")
    for n_rows in SIZES:
        table = make_table(n_rows, 10, 5, part=2).assign(id=[f"C{n}" for n in range(n_rows)])
        (file := server.data_dir.with_name("rows.csv")).write_bytes(body := as_csv(table))
        name, labelled = f"rows{n_rows}", {"target": "y"}
        client.train(name, table, **labelled)
        ok(ModelCalls(server.client, name).log(1))
        client.predict(name, table)
        unlogged = {"log": False}
        # Each with its options, or None if it takes no rows.
        features = {
            "train": labelled | {"promote": False},
            "update": {"promote": False},
            "predict": unlogged,
            "explain": unlogged,
            "metrics": {},
            "drift": {},
            "match": {},
            "outcomes": {},
            "performance": None,
            "report": None,
            "export": None,
        }
        for feature, options in features.items():
            rows = [] if options is None else [table]
            texts = {key: str(own).lower() for key, own in (options or {}).items()}
            query = "&".join(f"{key}={own}" for key, own in texts.items())
            command = [LINSERVE, feature, name, *([file] if rows else [])]
            command += [f"--{key}={own}" for key, own in texts.items()]
            command += ["--output", file.with_name("saved")] * (feature in ("report", "export"))
            works = [
                call(f"/models/{name}/{feature}?{query}", body if rows else None, CSV),
                partial(getattr(client, feature), name, *rows, **options or {}),
                partial(subprocess.run, command, env=variables, check=True, capture_output=True),
            ]
            works[0]()
            print_row(feature, f"{n_rows:,}", *(f"{1000 * seconds(work):,.0f}" for work in works))


def main():
    for trial in (off_the_quick_path, every_feature):
        if trial.__name__ in (sys.argv[1:] or [trial.__name__]):
            with tempfile.TemporaryDirectory() as folder, running(Path(folder, "data")) as server:
                trial(server)


if __name__ == "__main__":
    main()
