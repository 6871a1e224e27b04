"""What the prediction log costs a busy server, and how soon a million logged rows answer."""

import re
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx

from benchmarks.environments import print_header, print_row
from benchmarks.memory import watch
from benchmarks.serving import Contender, as_json, load, ratio, serving
from benchmarks.tables import make_table
from tests.calls import ModelCalls, ok
from tests.databases import Postgres, Storage
from tests.servers import LINSERVE

ROUNDS, N_ROWS = 7, 1_000_000


def table(n_rows, part=0):
    rows = make_table(n_rows, 10, 10, part=part)
    return rows.assign(customer_id=[f"C{part}-{index}" for index in range(n_rows)])


def cost(kind, storage):
    """Two models of one server, on one core, take turns: one with its log on."""
    rows = table(5_000)
    with storage.serving() as server:
        for name in ("on", "off"):
            ModelCalls(server.client, name).train(rows.to_csv(index=False), target="y")
        ok(ModelCalls(server.client, "on").log(1))
    records = rows.drop(columns="y").to_dict("records")
    bodies = {
        "1 record with its ID": records[:1],
        "1 record with none": rows.drop(columns=["y", "customer_id"])[:1].to_dict("records"),
        "100 records": records[:100],
        "1,000 records": records[:1000],
    }
    command = [LINSERVE, "serve", "--port", "{port}"]
    first = {"": as_json("/models/on/predict", {"rows": records[:1]})}
    contender = Contender(command, first, {"LINSERVE_DATABASE_URL": storage.url or ""})
    folder = storage.data_dir.parent
    with (
        serving(contender, folder) as (url, _, _),
        httpx.Client(base_url=url, trust_env=False) as client,
    ):
        for work, sent in bodies.items():
            rates = {"on": [], "off": []}
            for _ in range(ROUNDS):
                for name, own in rates.items():
                    call = as_json(f"/models/{name}/predict_proba", {"rows": sent})
                    own.append(load(call, folder, url)[0])
                    time.sleep(0.3)  # For the last rows to be written.
            dropped = re.search(
                r'log_dropped_rows_total{model="on"} (.*)', client.get("/metrics").text
            )
            on, off = rates.values()
            figures = f"{median(off):,.0f}", f"{median(on):,.0f}", f"{1 - ratio(on, off):.0%}"
            print_row(kind, work, *figures, f"{float(dropped[1]):,.0f}")


def million(kind, storage):
    traffic, training = table(N_ROWS, part=1), table(5_000).to_csv(index=False)
    scored, known = (
        traffic.drop(columns="y").to_csv(index=False),
        traffic[["customer_id", "y"]].to_csv(index=False),
    )
    with storage.serving() as server:
        model = ModelCalls(server.client, "m")
        model.train(training, target="y")
        model.train(training, target="y", l2=1000, promote=False)
        ok(model.log(1))
    steps = {
        "Scoring them, with no log": lambda: model.post("predict", scored, log=False),
        "Scoring them": lambda: model.post("predict", scored),
        "Sending their outcomes": lambda: model.post("outcomes", known),
        "Sending one outcome": lambda: model.post("outcomes", "customer_id,y\nC1-0,1"),
        "Performance": lambda: model.get("performance"),
        "Performance of another version": lambda: model.get("performance", version=2),
        "Downloading the log": lambda: model.get("log"),
    }
    for name, step in steps.items():
        with storage.serving() as server:
            model = ModelCalls(server.client, "m")
            answer, seconds, peak = watch(server.process.pid, step)
            answer.raise_for_status()
            if name.startswith("Performance"):
                assert answer.json()["metrics"]["n_rows"] == N_ROWS
        print_row(kind, name, f"{seconds:.1f}", f"{peak:,.0f}")


def main():
    with tempfile.TemporaryDirectory() as folder, Postgres.running() as postgres:
        for trial, *header in [
            (cost, "Request", "Requests a second, log off", "Log on", "Cost", "Rows dropped"),
            (million, "A million rows of 20 columns", "Seconds", "Peak MB"),
        ]:
            print_header("Database", *header)
            for kind, url in [("SQLite", None), ("PostgreSQL", postgres.new_database())]:
                (own := Path(folder, kind + trial.__name__)).mkdir()
                trial(kind, Storage(own / "data", url))


if __name__ == "__main__":
    main()
