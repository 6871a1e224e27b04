"""Requests a second, latency, memory and time to start, beside other servers. Needs wrk."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from statistics import median

import httpx
import psutil

from benchmarks.environments import PEERS, print_header, print_row, programs_of
from benchmarks.tables import make_table
from tests.calls import ModelCalls
from tests.servers import LINSERVE, environment, free_port, running, wait_until

SERVER_CORE, WRK_CORE = "0", "1"
STARTS, ROUNDS, SECONDS, CONNECTIONS = 5, 9, 2, 16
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
  local rate = summary.requests / summary.duration * 1e6
  local failed = e.status + e.read + e.write + e.connect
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


def prepare(folder):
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
    ports = {"grpc_port": free_port(), "metrics_port": free_port()}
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
    address, from_peers = ["--host", "127.0.0.1", "--port", "{port}"], {"PYTHONPATH": str(PEERS)}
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
def serving(contender, folder):
    """Yields its URL, its process, and the seconds until it first scored."""
    port = str(free_port())
    url = f"http://127.0.0.1:{port}"
    call, programs = next(iter(contender.calls.values())), Path(contender.command[0]).parent
    settings = environment(folder / "data", MLSERVER_HTTP_PORT=port, **contender.settings)
    settings["PATH"] = f"{programs}{os.pathsep}{settings['PATH']}"
    with (
        httpx.Client(base_url=url, trust_env=False) as client,
        (folder / f"{port}.log").open("wb") as log,
    ):

        def scores():
            with suppress(httpx.TransportError):
                return client.post(call.path, content=call.body, headers=call.headers).is_success

        began = time.perf_counter()
        command = [
            "taskset",
            "-c",
            SERVER_CORE,
            *(port if part == "{port}" else part for part in contender.command),
        ]
        process = psutil.Popen(
            command, cwd=folder, env=settings, stdout=log, stderr=log, process_group=0
        )
        try:
            wait_until(lambda: process.poll() is not None or scores())
            assert process.poll() is None, (folder / f"{port}.log").read_text()
            yield url, process, time.perf_counter() - began
        finally:
            for member in family(process):
                member.send_signal(signal.SIGKILL)
            process.wait()


def family(process):
    return [*process.children(recursive=True), process] if process.is_running() else []


def is_idle(process):
    def used():
        return sum(sum(member.cpu_times()[:2]) for member in family(process))

    before = used()
    time.sleep(0.1)
    return used() - before < 0.03


def load(call, folder, url):
    (folder / "body").write_bytes(call.body)
    headers = "\n".join(
        f'wrk.headers["{name}"] = "{value}"' for name, value in call.headers.items()
    )
    (folder / "script.lua").write_text(SCRIPT.format(headers=headers))
    wrk = [
        "wrk",
        "-t1",
        f"-c{CONNECTIONS}",
        f"-d{SECONDS}s",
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


def seconds_to_start(contender, folder):
    with serving(contender, folder) as (_, _, seconds):
        return seconds


def ratio(ours, theirs):
    """Round by round, since the machine's own speed drifts."""
    return median(own / other for own, other in zip(ours, theirs, strict=True))


def main():
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        contenders, starts, runs = prepare(folder), defaultdict(list), defaultdict(list)
        for _, who in product(range(STARTS), contenders):
            starts[who].append(seconds_to_start(contenders[who], folder))
        servers = {who: stack.enter_context(serving(c, folder)) for who, c in contenders.items()}
        for _, work, who in product(range(ROUNDS), BESIDE, contenders):
            if call := contenders[who].calls.get(work):
                url, process, _ = servers[who]
                runs[who, work].append(load(call, folder, url))
                # It is still answering the requests that wrk left behind.
                wait_until(lambda process=process: is_idle(process))
        memory = {who: sum(p.memory_info().rss for p in family(s[1])) for who, s in servers.items()}

    print_header("Request", "Server", "Requests a second", "p99, ms", "Times as quick")
    for (who, work), figures in runs.items():
        rates, p99s = zip(*figures, strict=True)
        times = ratio(rates, [rate for rate, _ in runs[BESIDE[work]]])
        print_row(work, who, f"{median(rates):,.0f}", f"{median(p99s):.1f}", f"{times:.1f}×")
    print_header("Server", "Memory, MB", "Times as much", "Seconds to start", "Times as long")
    for who in contenders:
        of_memory = f"{memory[who] / 1e6:.0f}", f"{memory[who] / memory['MLServer']:.2f}"
        of_start = f"{median(starts[who]):.2f}", f"{ratio(starts[who], starts['MLServer']):.2f}"
        print_row(who, *of_memory, *of_start)


if __name__ == "__main__":
    main()
