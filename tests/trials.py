"""Trials of real servers. The tests run them briefly, and `benchmarks/resilience.py` in full."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from tests.calls import ModelCalls, ok
from tests.datasets import FLIPPED_B, B
from tests.servers import is_alive, wait_until

ROW = {"rows": [[1]]}


def switch_under_load(servers, name, n_switches):
    """Returns how many answers were checked. Version n predicts n % 2."""
    models = [ModelCalls(server.client, name) for server in servers]
    models[0].train(B)
    models[0].train(FLIPPED_B)
    ok(models[0].log(1))
    # The versions that were live, or were being made so. All but the last have been answered.
    timeline, answered, is_over = [2], 0, threading.Event()

    def load(server):
        count = 0
        with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
            while not is_over.is_set():
                first = answered
                scores = ModelCalls(client, name).score(ROW)
                assert scores["version"] in timeline[first:], "a stale answer"
                assert scores["predictions"] == [scores["version"] % 2]
                count += 1
        return count

    with ThreadPoolExecutor(2 * len(servers)) as pool:
        loads = [pool.submit(load, server) for server in servers * 2]
        try:
            latest = 2
            for switch in range(n_switches):
                model = models[switch % len(models)]
                if switch % 3 == 0:
                    latest += 1
                    timeline.append(latest)
                    model.train(B if latest % 2 else FLIPPED_B)
                elif switch % 3 == 1:
                    timeline.append(timeline[-2])
                    ok(model.rollback())
                else:
                    timeline.append(2 if timeline[-1] == 1 else 1)
                    ok(model.promote(timeline[-1]))
                answered = len(timeline) - 1
                for other in models:
                    assert other.score(ROW)["version"] == timeline[-1], "a stale answer"
                if switch % 3 == 1:
                    assert model.delete(f"versions/{latest}").status_code == 204
        finally:
            is_over.set()
        n_answers = sum(running.result() for running in loads) + n_switches * len(models)
    wait_until(lambda: ok(models[0].get("performance"))["n_predictions"] == n_answers)
    return n_answers


def kill_while_training(storage, n_kills):
    """Returns how many versions, and how many outcomes, were acknowledged."""
    chance, acknowledged, labelled = random.Random(0), {}, {}
    # Wide and not validated, so that much of the time goes on storing.
    rows = [[chance.random() for _ in range(100)] for _ in range(6)]
    body = {"rows": rows, "labels": [0, 1] * 3, "folds": 0, "promote": True}

    def keep_training(model):
        with suppress(httpx.TransportError):
            while True:
                version = model.train(body)
                acknowledged[version["version"]] = version["coefficients"]

    def keep_labelling(model):
        with suppress(httpx.TransportError):
            while True:
                ids = model.score({"rows": rows})["ids"]
                labels = [chance.randrange(2) for _ in ids]
                joined = ok(
                    model.post("outcomes", {"rows": [[id] for id in ids], "labels": labels})
                )
                assert joined["matched"] == len(ids)
                labelled.update(zip(ids, labels, strict=True))

    with storage.serving() as server:
        ModelCalls(server.client, "m").train(body)
        ok(ModelCalls(server.client, "m").log(1))
    for _ in range(n_kills):
        with storage.serving() as server, ThreadPoolExecutor(6) as pool:
            before = len(acknowledged), len(labelled)
            works = [keep_training] * 4 + [keep_labelling] * 2
            callers = [pool.submit(work, ModelCalls(server.client, "m")) for work in works]
            wait_until(
                lambda before=before: len(acknowledged) > before[0] and len(labelled) > before[1]
            )
            time.sleep(chance.uniform(0, 0.6))
            trainers = server.children()
            server.process.kill()
            for caller in callers:
                caller.result()
            wait_until(lambda trainers=trainers: not any(map(is_alive, trainers)))

    with storage.serving() as server:
        model = ModelCalls(server.client, "m")
        numbers = model.numbers()
        assert numbers == list(range(1, len(numbers) + 1))
        assert set(acknowledged) <= set(numbers)
        for number in numbers:
            stored = ok(model.get(version=number))["coefficients"]
            assert stored == acknowledged.get(number, stored)
        went_live = [n for n in numbers if ok(model.get(version=n))["promotion"] is None]
        assert [release["version"] for release in ok(model.get("history"))["history"]] == went_live
        assert ok(model.get())["version"] == went_live[-1]
        logged = ok(model.get("log"))["rows"]
        assert len({row[0] for row in logged}) == len(logged)
        assert labelled.items() <= {row[0]: row[-1] for row in logged}.items()
    return len(acknowledged), len(labelled)
