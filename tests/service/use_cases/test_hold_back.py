"""With `promote` unset, a broken version doesn't replace a sound one, and any other does."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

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


@pytest.mark.parametrize("kind", ["logistic", "lda"])
def test_an_update_that_wipes_out_what_was_learnt_is_held_back(model, kind):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"bill": random.normal(60, 20, 1300)})
    rows["y"] = (rows.bill + random.normal(0, 15, 1300) > 80) * 1
    model.train(as_csv(rows[:1000]), target="y", kind=kind)
    in_cents = ok(model.post("update", as_csv(rows[1000:].assign(bill=rows.bill * 100))))
    assert (in_cents["live"], ("out_of_range", "bill") in warned(in_cents)) == (False, True)

    model.train(as_csv(rows[:100]), target="y", kind=kind)
    sound = model.score({"rows": [[20], [110]]})["probabilities"]
    for start in range(100, 200, 4):
        ok(model.post("update", as_csv(shifted(rows)[start : start + 4])))
    low, high = model.score({"rows": [[20], [110]]})["probabilities"]
    assert sound[0][1] < low[1] < 0.3 < 0.6 < high[1] < sound[1][1]


def test_a_batch_with_two_of_many_classes_swapped_is_held_back(model):
    X, y = load_digits(return_X_y=True)
    model.train({"rows": X[::2].tolist(), "labels": y[::2].tolist(), "kind": "lda"})
    swapped = np.array([0, 7, 2, 3, 4, 5, 6, 1, 8, 9])[y]
    version = ok(model.post("update", {"rows": X[1::2].tolist(), "labels": swapped[1::2].tolist()}))
    assert "batch's 1, 7." in version["promotion"]["reason"]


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
