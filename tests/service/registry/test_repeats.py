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


def test_of_trainings_that_want_a_new_name_only_one_gets_it(model):
    def create(_=None):
        headers = {"if-none-match": "*"}
        return model.client.post(f"/models/{model.name}/train", json=B, headers=headers)

    with ThreadPoolExecutor(3) as pool:
        assert sorted(own.status_code for own in pool.map(create, range(3))) == [201, 412, 412]
    problem(create(), 412, "model_exists")
    model.delete()
    assert ok(create())["version"] == 2
