"""Real `linserve serve` processes."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

TOOLS = Path(sys.executable).parent
LINSERVE = os.environ.get("LINSERVE_UNDER_TEST", TOOLS / "linserve")


@dataclass
class Server:
    process: subprocess.Popen
    client: httpx.Client
    url: str
    data_dir: Path
    log: Path

    def events(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)


def environment(data_dir, **settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("LINSERVE_")}
    # Dozens of processes start, and each would compile the whole project again.
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)
    return inherited | {"LINSERVE_DATA_DIR": str(data_dir), **settings}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(data_dir, *arguments, port=None, **settings):
    port = port or free_port()
    url, log = f"http://127.0.0.1:{port}", data_dir.with_name(f"{data_dir.name}-{port}.log")
    with log.open("wb") as output:
        process = subprocess.Popen(
            [LINSERVE, "serve", "--port", str(port), *arguments],
            env=environment(data_dir, **settings),
            cwd=data_dir.parent,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    # No connection is kept, so none can be closed by the server just as it is reused.
    limits = httpx.Limits(max_keepalive_connections=0)
    try:
        with httpx.Client(base_url=url, timeout=600, limits=limits, trust_env=False) as client:
            wait_until(lambda: process.poll() is not None or _answers(client))
            assert process.poll() is None, log.read_text()
            yield Server(process, client, url, data_dir, log)
    finally:
        process.terminate()
        process.wait(30)


def connect(server, sent=b""):
    connection = socket.create_connection(("127.0.0.1", server.client.base_url.port), timeout=60)
    connection.sendall(sent)
    return connection


def posting(server, path, length, start):
    """A socket on which the start of a body of this length has been sent."""
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    return connect(server, head.encode() + start)


def script(folder, start):
    """A program that runs this much shell, and ends it with its own arguments."""
    (path := folder / "wrapped").write_text(f'#!/bin/sh\n{start} "$@"\n')
    path.chmod(0o755)
    return path


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _answers(client):
    try:
        return client.get("/v2/health/ready").is_success
    except httpx.TransportError:
        return False
