import json
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import psutil
import pytest
from numpy.testing import assert_allclose

from tests.calls import ModelCalls, ok, problem
from tests.datasets import B_P, B_X, B_Y, WATERMELON
from tests.servers import LINSERVE, environment, running, wait_until

B = {"rows": B_X.tolist(), "labels": B_Y}


def linserve(data_dir, *arguments, **settings):
    env = environment(data_dir, **settings)
    return subprocess.run([LINSERVE, *arguments], env=env, capture_output=True, text=True)


def test_it_listens_on_loopback_and_models_survive_a_kill(tmp_path):
    far = {"rows": (B_X + 1.7e12).tolist()}
    with running(tmp_path / "data") as first:
        sockets = psutil.Process(first.process.pid).net_connections()
        assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        assert str(tmp_path / "data") in first.log.read_text()
        model = ModelCalls(first.client, "far")
        version, scores = model.train(B | far | {"l2": 0}), model.score(far)
        trainers = first.children()
        first.process.kill()
        wait_until(lambda: not any(map(is_alive, trainers)))
    with running(tmp_path / "data") as second:
        model = ModelCalls(second.client, "far")
        assert (ok(model.get()), model.score(far)) == (version, scores)
    assert_allclose([p for _, p in scores["probabilities"]], B_P)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_two_servers_start_together_and_never_give_a_stale_answer(tmp_path):
    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        starting = [running(tmp_path / "data"), running(tmp_path / "data", "--workers", "2")]
        both = [ModelCalls(s.client, "m") for s in pool.map(stack.enter_context, starting)]
        numbers = pool.map(lambda model: model.train(B)["version"], both * 3)
        assert sorted(numbers) == [1, 2, 3, 4, 5, 6]
        assert all(model.score({"rows": [[1]]})["predictions"] == [1] for model in both * 5)
        both[0].train(B | {"labels": [1 - label for label in B_Y]})
        assert all(model.score({"rows": [[1]]})["predictions"] == [0] for model in both * 5)


def test_a_stuck_killed_or_abandoned_training_stores_nothing_and_holds_up_nothing(tmp_path):
    with running(tmp_path / "data") as server, ThreadPoolExecutor(1) as pool:
        model = ModelCalls(server.client, "m")
        model.train(B)
        (trainer,) = server.children()
        trainer.suspend()
        stuck = pool.submit(model.post, "train", B)
        for _ in range(20):
            assert model.score({"rows": [[1]]})["version"] == 1
        assert not stuck.done()
        trainer.kill()
        problem(stuck.result(), 503, "training_stopped")
        assert model.train(B)["version"] == 2

        (trainer,) = server.children()
        trainer.suspend()
        with pytest.raises(httpx.ReadTimeout):
            server.client.post("/models/m/train", json=B, timeout=0.5)
        wait_until(lambda: not is_alive(trainer))
        assert model.train(B)["version"] == 3


def test_beyond_loopback_a_key_is_generated_kept_and_never_logged(tmp_path):
    data_dir = tmp_path / "data"
    assert "There is no key" in linserve(data_dir, "key").stderr
    with running(data_dir, "--host", "0.0.0.0", LINSERVE_ADMIN_KEY="") as server:
        problem(server.client.get("/models"), 401, "unauthorized")
        key = linserve(data_dir, "key").stdout.strip()
    assert len(key) >= 40
    assert "linserve key" in server.log.read_text()
    assert key not in server.log.read_text()
    assert stat.S_IMODE((data_dir / "admin.key").stat().st_mode) == 0o600
    with running(data_dir, "--host", "0.0.0.0") as server:
        ok(server.client.get("/models", headers={"authorization": f"Bearer {key}"}))


@pytest.mark.parametrize(
    ("folder", "settings", "words"),
    [("file/data", {}, "Not a directory"), ("data", {"LINSERVE_MAX_BODY_MB": "lots"}, "above 0")],
)
def test_a_bad_setting_stops_the_start_with_one_line(tmp_path, folder, settings, words):
    (tmp_path / "file").touch()
    result = linserve(tmp_path / folder, "serve", **settings)
    assert result.returncode == 1
    assert words in result.stderr
    assert result.stderr.count("\n") == 1


def test_scoring_json_loads_no_heavy_package(server, model):
    model.train(WATERMELON)
    script = f"""
import sys, anyio, httpx
from linserve.app import app_from_environment
client = httpx.AsyncClient(transport=httpx.ASGITransport(app_from_environment()))
url = "http://localhost/models/{model.name}/predict"
print(anyio.run(lambda: client.post(url, json={{"rows": [[0.7, "0.4"]]}})).text)
assert not {{"scipy", "pyarrow", "pandas", "sklearn", "joblib"}} & set(sys.modules)
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=environment(server.data_dir)
    )
    assert json.loads(printed)["predictions"] == ["yes"]
