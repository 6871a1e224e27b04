import json
import os
import stat
import subprocess
import sys

import psutil
import pytest
from numpy.testing import assert_allclose

from tests.calls import ModelCalls, ok, problem
from tests.datasets import B_P, B_X, WATERMELON, B
from tests.servers import LINSERVE, environment, is_alive, running, wait_until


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


@pytest.mark.slow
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
    [
        ("file/data", {}, "Not a directory"),
        ("data", {"LINSERVE_MAX_BODY_MB": "lots"}, "LINSERVE_MAX_BODY_MB should be a valid number"),
        ("data", {"LINSERVE_ADMIN_KEY": "s3cret", "LINSERVE_PREDICT_KEY": "s3cret"}, "same key"),
        ("data", {"LINSERVE_DATABASE_URL": "mysql://u:s3cret@localhost/d"}, "postgresql://"),
        (
            "data",
            {"LINSERVE_DATABASE_URL": "postgresql://u:s3cret@/d?host=/nonexistent"},
            "Can't use",
        ),
        (
            "data",
            {"LINSERVE_DATABASE_URL": "postgresql:///d", "LINSERVE_PREDICT_KEY": "p"},
            "ADMIN",
        ),
    ],
)
def test_a_bad_setting_stops_the_start_with_one_line(tmp_path, folder, settings, words):
    (tmp_path / "file").touch()
    result = linserve(tmp_path / folder, "serve", **settings)
    assert result.returncode == 1
    assert words in result.stderr
    assert "s3cret" not in result.stderr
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


@pytest.mark.skipif(sys.platform != "linux", reason="looks in /proc")
def test_no_thread_of_a_training_waits_on_standard_input(server, model):
    model.train(WATERMELON)
    trainers = [own for own in server.children() if "linserve.use_cases.train" in own.cmdline()]
    assert {os.readlink(f"/proc/{own.pid}/fd/0") for own in trainers} == {os.devnull}
