"""Requests a second, latency, memory and time to start, beside other servers. Needs wrk."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import httpx
import psutil

from benchmarks.environments import PEERS, print_header, print_row, programs_of
from benchmarks.tables import make_table
from tests.calls import ModelCalls
from tests.servers import LINSERVE, environment, free_port, running, wait_until

SERVER_CORE, WRK_CORE = "0", "1"
ROUNDS, SECONDS, CONNECTIONS = 3, 5, 16
ONE_ROW, MANY_ROWS, BINARY = "1 row × 30", "1,000 rows × 30, as lists", "1,000 rows × 30, binary"
RECORD = "1 record, 10 numbers and 10 categories"
# The peer that each ratio is to, and what it was sent.
BESIDE = {
    ONE_ROW: ("MLServer", ONE_ROW),
    MANY_ROWS: ("MLServer", MANY_ROWS),
    BINARY: ("MLServer", MANY_ROWS),
    RECORD: ("FastAPI", RECORD),
}
SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("body", "rb"):read("*a")
{headers}
function done(summary, latency)
  local e = summary.errors
  local rate, failed = summary.requests / summary.duration * 1e6, e.status + e.read + e.write + e.connect
  print(string.format("RESULT %f %f %d", rate, latency:percentile(99) / 1e3, failed))
end
"""


@dataclass
class Call:
    path: str
    body: bytes
    headers: dict = field(default_factory=lambda: {"content-type": "application/json"})


@dataclass
class Contender:
    command: list
    calls: dict
    settings: dict = field(default_factory=dict)


def as_json(path, body):
    return Call(path, json.dumps(body).encode())


def prepare(folder, port):
    numeric, mixed = make_table(5_000, 30), make_table(5_000, 10, 10)
    with running(folder / "data") as server:
        for name, table in [("numeric", numeric), ("mixed", mixed)]:
            table.to_csv(folder / f"{name}.csv", index=False)
            ModelCalls(server.client, name).train(table.to_csv(index=False), target="y")
    for peer, purpose, table in [
        ("mlserver", "bare", "numeric"),
        ("fastapi", "pipeline", "mixed"),
        ("mlflow", "mlflow", "numeric"),
    ]:
        command = [programs_of(peer) / "python", PEERS / "train.py", purpose, f"{table}.csv"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    model = {
        "name": "m",
        "implementation": "mlserver_sklearn.SKLearnModel",
        "parameters": {"uri": "./bare.joblib"},
    }
    ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
    settings = {"parallel_workers": 0, "debug": False, "host": "127.0.0.1", **ports}
    (folder / "model-settings.json").write_text(json.dumps(model))
    (folder / "settings.json").write_text(json.dumps(settings))

    matrix = numeric.drop(columns="y").to_numpy()[:1000].copy()
    batches = {ONE_ROW: matrix[:1], MANY_ROWS: matrix}
    record = {"rows": mixed.drop(columns="y").head(1).to_dict("records")}

    def calls(path, body_of):
        return {work: as_json(path, body_of(rows)) for work, rows in batches.items()}

    def inference(rows, **content):
        tensor = {"name": "input", "datatype": "FP64", "shape": rows.shape, **content}
        return {"inputs": [tensor], "outputs": [{"name": "predict_proba"}]}

    head = inference(matrix, parameters={"binary_data_size": matrix.nbytes})
    head = json.dumps(head | {"parameters": {"binary_data_output": True}}).encode()
    binary = Call(
        "/v2/models/numeric/infer",
        head + matrix.tobytes(),
        {"inference-header-content-length": str(len(head))},
    )
    address, from_peers = ["--host", "127.0.0.1", "--port", str(port)], {"PYTHONPATH": str(PEERS)}
    return {
        "linserve": Contender(
            [LINSERVE, "serve", *address],
            calls("/models/numeric/predict_proba", lambda rows: {"rows": rows.tolist()})
            | {BINARY: binary, RECORD: as_json("/models/mixed/predict_proba", record)},
        ),
        "MLServer": Contender(
            [programs_of("mlserver") / "mlserver", "start", "."],
            calls("/v2/models/m/infer", lambda rows: inference(rows, data=rows.ravel().tolist())),
        ),
        "FastAPI": Contender(
            [
                programs_of("fastapi") / "uvicorn",
                "fastapi_service:app",
                "--no-access-log",
                *address,
            ],
            {RECORD: as_json("/predict_proba", record)},
            from_peers,
        ),
        "BentoML": Contender(
            [programs_of("bentoml") / "bentoml", "serve", "bentoml_service:Scorer", *address],
            calls("/predict_proba", lambda rows: {"rows": rows.tolist()}),
            from_peers | {"BENTOML_HOME": str(folder / "bentoml"), "BENTOML_DO_NOT_TRACK": "true"},
        ),
        "MLflow": Contender(
            [
                programs_of("mlflow") / "mlflow",
                "models",
                "serve",
                "-m",
                "mlflow",
                "--env-manager",
                "local",
                *address,
            ],
            calls("/invocations", lambda rows: {"inputs": rows.tolist()}),
            {"MLFLOW_DISABLE_TELEMETRY": "true"},
        ),
    }


@contextmanager
def serving(contender, folder, url):
    """Yields the process, and the seconds until it first scored."""
    call, programs = next(iter(contender.calls.values())), Path(contender.command[0]).parent
    settings = environment(folder / "data", **contender.settings)
    settings["PATH"] = f"{programs}{os.pathsep}{settings['PATH']}"
    with httpx.Client(base_url=url, trust_env=False) as client, (folder / "log").open("wb") as log:

        def scores():
            with suppress(httpx.TransportError):
                return client.post(call.path, content=call.body, headers=call.headers).is_success

        began = time.perf_counter()
        command = ["taskset", "-c", SERVER_CORE, *contender.command]
        process = psutil.Popen(
            command, cwd=folder, env=settings, stdout=log, stderr=log, process_group=0
        )
        try:
            wait_until(lambda: process.poll() is not None or scores())
            assert process.poll() is None, (folder / "log").read_text()
            yield process, time.perf_counter() - began
        finally:
            for member in (
                [*process.children(recursive=True), process] if process.is_running() else []
            ):
                member.send_signal(signal.SIGKILL)
            process.wait()


def load(call, folder, url, seconds):
    (folder / "body").write_bytes(call.body)
    headers = "\n".join(
        f'wrk.headers["{name}"] = "{value}"' for name, value in call.headers.items()
    )
    (folder / "script.lua").write_text(SCRIPT.format(headers=headers))
    wrk = [
        "wrk",
        "-t1",
        f"-c{CONNECTIONS}",
        f"-d{seconds}s",
        "--timeout",
        "9s",
        "-s",
        "script.lua",
        url + call.path,
    ]
    printed = subprocess.check_output(["taskset", "-c", WRK_CORE, *wrk], cwd=folder, text=True)
    rate, p99, failed = map(float, re.search("RESULT (.*)", printed)[1].split())
    assert not failed, printed
    return rate, p99


def measure(contender, folder, url):
    with serving(contender, folder, url) as (process, start):
        figures = {}
        for work, call in contender.calls.items():
            load(call, folder, url, 1)
            figures[work] = load(call, folder, url, SECONDS)
        memory = sum(p.memory_info().rss for p in [process, *process.children(recursive=True)])
        return figures | {"process": (memory / 1e6, start)}


def main():
    port = free_port()
    with tempfile.TemporaryDirectory() as name:
        folder, url = Path(name), f"http://127.0.0.1:{port}"
        contenders = prepare(folder, port)
        # In turns, so that a slow spell of the machine falls on all alike.
        rounds = [
            {who: measure(c, folder, url) for who, c in contenders.items()} for _ in range(ROUNDS)
        ]

    def middle(who, work):
        return list(map(median, zip(*(figures[who][work] for figures in rounds), strict=True)))

    print_header("Request", "Server", "Requests a second", "p99, ms", "Ratio")
    for work, beside in BESIDE.items():
        for who in (who for who, contender in contenders.items() if work in contender.calls):
            rate, p99 = middle(who, work)
            print_row(work, who, f"{rate:,.0f}", f"{p99:.1f}", f"{rate / middle(*beside)[0]:.1f}×")
    print_header("Server", "Memory, MB", "Ratio", "Seconds to start", "Ratio")
    their_memory, their_start = middle("MLServer", "process")
    for who in contenders:
        memory, start = middle(who, "process")
        print_row(
            who,
            f"{memory:.0f}",
            f"{memory / their_memory:.2f}",
            f"{start:.2f}",
            f"{start / their_start:.2f}",
        )


if __name__ == "__main__":
    main()
