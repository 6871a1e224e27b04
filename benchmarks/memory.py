"""Watching a process's memory while it works."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil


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
            time.sleep(0.05)
    return *future.result(), peak / 1e6
