"""A real Dask scheduler and workers, each a process."""

import os
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import distributed

from tests.servers import TOOLS, free_port


@dataclass
class Cluster:
    address: str
    scheduler: subprocess.Popen
    workers: list[subprocess.Popen]


@contextmanager
def running_cluster(folder, n_workers=2, programs=TOOLS, restarting=False):
    port = free_port()
    address, variables = f"tcp://127.0.0.1:{port}", os.environ | {"OMP_NUM_THREADS": "1"}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        log = stack.enter_context((folder / "cluster.log").open("wb"))

        def start(*words):
            command = [programs / "dask", *words, *local]
            process = subprocess.Popen(command, env=variables, cwd=folder, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", str(port))
        options = ["--nthreads", "1", "--memory-limit", "0", "--local-directory", "."]
        options.append("--nanny" if restarting else "--no-nanny")
        workers = [start("worker", address, *options) for _ in range(n_workers)]
        with distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(n_workers, timeout=60)
        yield Cluster(address, scheduler, workers)
