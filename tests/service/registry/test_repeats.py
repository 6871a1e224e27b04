"""Calls that people and proxies repeat, or make with an outdated view of the model."""

from concurrent.futures import ThreadPoolExecutor

from tests.calls import ok, problem
from tests.datasets import B


def test_a_rollback_with_a_key_or_a_version_goes_back_once(model):
    for _ in range(4):
        model.train(B, folds=0)
    path, key = f"/models/{model.name}/rollback", {"idempotency-key": "undo"}
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda _: model.client.post(path, headers=key), range(3)))
        assert [ok(answer)["version"] for answer in answers] == [3] * 3
        assert sum("idempotent-replayed" in answer.headers for answer in answers) == 2
        problem(
            model.client.post(path, headers=key, json={"version": 2}), 422, "idempotency_key_reused"
        )

        assert ok(model.get("history"))["previous"] == 2
        problem(model.post("rollback", {"version": 1}), 409, "rollback_differs")
        answers = list(pool.map(lambda _: model.post("rollback", {"version": 2}), range(3)))
        assert [ok(answer)["version"] for answer in answers] == [2] * 3
    replayed = ok(model.client.post(path, headers=key))
    assert (replayed["version"], replayed["live"], ok(model.get())["version"]) == (3, False, 2)
    assert (ok(model.rollback())["version"], ok(model.get("history"))["previous"]) == (1, None)
