"""Two servers that share a database and nothing else."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.calls import ModelCalls, job_in, ok, problem
from tests.datasets import ENDLESS, FLIPPED_B, B
from tests.servers import is_alive, wait_until
from tests.trials import ROW, kill_while_training, switch_under_load

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def servers(new_storage):
    """Started together, on an empty database."""
    storage = new_storage()
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        yield list(pool.map(stack.enter_context, [storage.serving(), storage.serving()]))


@pytest.fixture
def both(servers, request):
    return [ModelCalls(server.client, request.node.originalname[:60]) for server in servers]


def test_racing_trainings_get_gapless_versions(both):
    with ThreadPoolExecutor(12) as pool:
        versions = list(pool.map(lambda model: model.train(B), both * 6))
    assert sorted(version["version"] for version in versions) == list(range(1, 13))
    last_live = max(version["version"] for version in versions if version["live"])
    assert [model.score(ROW)["version"] for model in both] == [last_live] * 2


def test_switches_under_load_give_no_failed_and_no_stale_answer(servers):
    assert switch_under_load(servers, "switched", 9) > 9


def test_a_release_from_its_first_version_to_its_deletion(both):
    first, second = both
    assert first.train(B, promote=False)["live"] is False
    problem(second.post("predict", ROW), 404, "no_live_version")
    assert second.score(ROW, version=1)["predictions"] == [1]
    listed = {entry["model"]: entry for entry in ok(second.client.get("/models"))["models"]}
    assert (listed[first.name]["version"], listed[first.name]["live"]) == (1, False)
    problem(first.rollback(), 409, "no_earlier_version")

    assert ok(first.promote(1))["live"] is ok(second.get(version=1))["live"] is True
    for body in (FLIPPED_B, B, FLIPPED_B):
        first.train(body)
    ok(first.promote(4))
    problem(first.promote(9), 404, "version_not_found")
    problem(first.delete("versions/4"), 409, "version_is_live")
    second.score(ROW, version=3)
    assert first.delete("versions/3").status_code == 204
    problem(second.post("predict", ROW, version=3), 404, "version_not_found")

    assert [ok(model.rollback())["version"] for model in both] == [2, 1]
    problem(first.rollback(), 409, "no_earlier_version")
    ok(first.promote(4))
    assert ok(first.rollback())["version"] == second.score(ROW)["version"] == 1
    history = [(r["action"], r["version"]) for r in ok(second.get("history"))["history"]]
    trained, undone = [("train", n) for n in (2, 3, 4)], [("rollback", n) for n in (2, 1)]
    assert history == [("promote", 1), *trained, *undone, ("promote", 4), ("rollback", 1)]

    assert first.delete().status_code == 204
    problem(second.post("predict", ROW), 404, "model_not_found")
    assert second.train(B)["version"] == first.score(ROW)["version"] == 5
    problem(first.rollback(), 409, "no_earlier_version")


def test_a_retry_makes_no_second_version_even_when_it_races_or_lands_elsewhere(both):
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda model: model.submit(B, "k", wait=True), both * 3))
    assert {(answer.status_code, ok(answer)["version"]) for answer in answers} == {(201, 1)}
    assert sum("idempotent-replayed" in answer.headers for answer in answers) == 5
    assert ok(both[1].submit(B, "k"))["result"] == ok(answers[0])
    problem(both[0].submit(FLIPPED_B, "k"), 422, "idempotency_key_reused")
    assert both[0].numbers() == [1]

    problem(both[0].submit(B | {"folds": 1}, "refused", wait=True), 422, "invalid_option")
    assert ok(both[1].submit(B, "refused", wait=True))["version"] == 2
    both[0].delete()
    assert ok(both[1].submit(B, "k", wait=True))["version"] == 3


def test_a_job_is_followed_from_another_server(both):
    first, second = both
    first.train(FLIPPED_B)
    second.score(ROW)
    accepted = first.submit(B)
    job = ok(accepted)
    assert (accepted.status_code, accepted.headers["location"]) == (202, f"/jobs/{job['id']}")
    done = job_in(second.client, job, "succeeded")
    assert second.score(ROW)["version"] == 2
    assert (done["progress"], done["error"], done["result"]) == (1, None, ok(first.get()))
    assert ok(second.client.delete(f"/jobs/{job['id']}")) == done
    assert job["id"] in [listed["id"] for listed in ok(second.client.get("/jobs"))["jobs"]]

    failed = job_in(second.client, ok(first.submit(B | {"labels": [1] * 8})), "failed")
    assert (failed["error"]["status"], failed["error"]["code"]) == (422, "one_class")


def test_a_job_is_cancelled_from_another_server(servers, both):
    first, second = both
    job = ok(first.submit(ENDLESS))
    wait_until(lambda: 0 < job_in(second.client, job, "running")["progress"] < 1)
    trainers = servers[0].children()
    assert ok(second.client.delete(f"/jobs/{job['id']}"))["status"] == "cancelled"
    wait_until(lambda: not all(map(is_alive, trainers)))
    assert ok(first.client.get(f"/jobs/{job['id']}"))["status"] == "cancelled"
    problem(first.get(), 404, "model_not_found")


def test_a_training_that_races_a_deletion_leaves_no_stale_answer(both):
    first, second = both
    first.train(B)
    with ThreadPoolExecutor(1) as pool:
        for _ in range(3):
            second.score(ROW)
            deleting = pool.submit(first.delete)
            wait_until(lambda: first.get("versions").is_error)
            assert first.train(B, folds=0)["version"] == second.score(ROW)["version"]
            deleting.result()


def test_a_training_in_hand_undoes_no_rollback_and_no_deletion(servers, both):
    first, second = both
    first.train(B)
    first.train(B)

    def overtaken(change, ending):
        trainers = list(filter(is_alive, servers[0].children()))
        for trainer in trainers:
            trainer.suspend()
        job = ok(first.submit(B))
        assert change().is_success
        for trainer in trainers:
            with suppress(psutil.NoSuchProcess):  # A cancelled job's is killed.
                trainer.resume()
        return job_in(second.client, job, ending)["result"]

    result = overtaken(second.rollback, "succeeded")
    assert (result["live"], result["warnings"][0]["code"]) == (False, "not_promoted")
    assert first.score(ROW)["version"] == 1
    assert overtaken(second.delete, "cancelled") is None


def test_kills_during_training_lose_nothing_acknowledged_and_leave_nothing_half_written(
    new_storage,
):
    assert min(kill_while_training(new_storage(), 2)) >= 2
