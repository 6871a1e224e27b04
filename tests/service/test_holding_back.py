"""With `promote` unset, a broken version doesn't replace a sound one, and any other does."""

import subprocess

import numpy as np
import pandas as pd
import pytest

import linserve
from tests.calls import ok, warned
from tests.datasets import noisy_classes
from tests.servers import LINSERVE


def table(n_classes=2):
    X, y = noisy_classes(3, 2000, 6, n_classes)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def as_csv(frame):
    return frame.to_csv(index=False)


def scrambled(frame):
    return frame.assign(y=np.random.default_rng(0).permutation(frame.y))


def shifted(frame):
    return frame.assign(y=(frame.y + 1) % (frame.y.max() + 1))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("action", "spoil", "n_rows"),
    [
        ("train", scrambled, 1000),
        ("update", scrambled, 500),
        ("update", shifted, 1000),
        ("update", shifted, 60),
    ],
)
def test_a_broken_version_is_stored_with_the_reason(model, action, spoil, n_rows, n_classes):
    rows = table(n_classes)
    model.train(as_csv(rows[:1000]), target="y")
    file = as_csv(spoil(rows[-n_rows:]))
    version = ok(model.post(action, file, target="y"))
    assert (version["version"], version["live"], ok(model.get())["version"]) == (2, False, 1)
    assert "looks broken" in version["promotion"]["reason"]
    assert ("not_promoted", None) in warned(version)
    assert ok(model.post(action, file, target="y", promote=True))["live"]


def test_other_versions_go_live(model):
    rows = table()
    first, rest = rows[:1000], rows[1000:]
    model.train(as_csv(first), target="y")
    chances = np.array(model.score(as_csv(rest))["probabilities"])[:, 1]
    missed = rest[(chances > 0.5) != rest.y]
    for action, frame, options in [
        ("train", shifted(rest), {"target": "y"}),
        ("train", rest[:12], {"target": "y"}),
        ("train", scrambled(rest).rename(columns={"y": "z"}), {"target": "z"}),
        ("update", rest[np.abs(chances - 0.5) < 0.1], {}),
        ("update", missed.groupby("y").head(2), {}),
        ("update", rest[rest.y == 1], {}),
    ]:
        assert ok(model.post(action, as_csv(frame), **options))["live"], (action, len(frame))
        ok(model.promote(1))


@pytest.mark.parametrize("flatter", [lambda f: f.assign(leak=f.y), scrambled])
def test_a_live_version_that_is_not_sound_holds_nothing_back(model, flatter):
    model.train(as_csv(flatter(table())), target="y")
    assert model.train(as_csv(scrambled(table()[:1000])), target="y")["live"]


def test_the_client_the_command_and_the_report_say_so(server, model, tmp_path, caplog):
    model.train(as_csv(table()), target="y")
    (path := tmp_path / "rows.csv").write_text(as_csv(scrambled(table())))
    with linserve.Client(server.url) as client:
        assert not client.train(model.name, path, target="y")["live"]
    assert "Version 2" in caplog.text
    assert "looks broken" in caplog.text
    command = [LINSERVE, "train", model.name, path, "--target", "y", "--url", server.url]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "was held back, and is not live" in done.stdout
    assert "looks broken" in done.stderr
    assert "This version is not live." in model.get("report", version=2).text
