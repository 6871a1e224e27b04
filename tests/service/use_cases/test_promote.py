import asyncio
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from linserve.registry import releases
from linserve.registry.artifact import checksum, load_artifact
from linserve.registry.entries import Promotion
from linserve.registry.trained import Trained
from linserve_core.analysis.row_hashes import row_hashes
from linserve_core.data.columns import Category, Features
from tests.calls import ok, problem, warned
from tests.core.judging import learn_encoder
from tests.databases import Storage

IF_BETTER = {"target": "y", "promote": "if_better"}


def rows(seed, n_rows=400):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.normal(size=n_rows), "b": rng.normal(size=n_rows)})
    frame["plan"] = rng.choice(["basic", "pro"], n_rows)
    return frame.assign(
        y=np.where(0.5 * frame.a + 2 * frame.b + rng.logistic(size=n_rows) > 0, "y", "n")
    )


def csv(frame):
    return frame.to_csv(index=False)


def test_a_better_version_goes_live_judged_only_on_rows_that_the_live_one_never_saw(model):
    old, new = rows(0), rows(1, 300)
    first = model.train(old.to_parquet(), "application/octet-stream", **IF_BETTER, ignore="b")
    assert (first["live"], first["promotion"]["against"]) == (True, None)
    # The old rows come again: shuffled, in another format, with their columns in another order.
    both = pd.concat([old, new]).sample(frac=1, random_state=0).iloc[:, ::-1]
    live_loss = log_loss(new.y, model.score(csv(new))["probabilities"])
    version = model.train(csv(both), **IF_BETTER, promote_by="log_loss")
    promotion = version["promotion"]
    assert (version["live"], promotion["against"], promotion["n_rows"]) == (True, 1, 300)
    assert promotion["live_figure"] == pytest.approx(live_loss)
    assert promotion["difference"]["interval"][1] < 0
    assert "clearly better" in promotion["reason"]
    assert "must now send 'b'" in promotion["reason"]
    assert ok(model.get()) == version


@pytest.mark.parametrize(
    ("newcomer", "options", "words"),
    [
        (rows(1), {"ignore": "b"}, "clearly worse"),
        (rows(1), {}, "within chance"),
        (rows(1).assign(y=rows(2).y), {}, "within chance"),
        (rows(0), {}, "400 of the 400 rows"),
        (rows(0).assign(y=lambda f: f.y.map({"y": "n", "n": "y"})), {}, "400 of the 400 rows"),
        (pd.concat([rows(0), rows(1)]).assign(g=[*range(400)] * 2), {"group_by": "g"}, "800 of"),
        (pd.concat([rows(1, 100)] * 4), {}, "within chance"),
        (rows(0).astype({"a": "float32"}).round({"b": 10}), {}, "of the 400 rows judged repeat"),
        (rows(1).assign(z=lambda f: f.y), {}, "'z', which gives the label away"),
        (rows(1).rename(columns={"y": "z"}), {"target": "z"}, "another column, 'y'"),
        (rows(1), {"target": "plan"}, "another column, 'y'"),
        (rows(1), {"folds": 0}, "its own training rows"),
        (rows(1).drop(columns="a"), {}, "no column 'a'"),
        (rows(1).assign(y=lambda f: f.y == "y"), {}, "other classes"),
    ],
    ids=[
        "worse",
        "equal",
        "noise",
        "same",
        "relabelled",
        "groups",
        "copies",
        "rounded",
        "leak",
        "target",
        "feature as target",
        "unsplit",
        "columns",
        "classes",
    ],
)
def test_otherwise_the_live_version_stays_and_the_answer_says_why(model, newcomer, options, words):
    model.train(csv(rows(0)), target="y")
    version = model.train(csv(newcomer), **IF_BETTER | options)
    assert (version["version"], version["live"], ok(model.get())["version"]) == (2, False, 1)
    assert words in version["promotion"]["reason"]
    assert ("not_promoted", None) in warned(version)


def test_a_verdict_against_a_version_that_is_no_longer_live_is_void(server, model):
    for _ in range(2):
        model.train(csv(rows(0)), target="y")
    dump = model.get("export").content

    def store(against):
        verdict = Promotion(promoted=True, reason="Better.", against=against)
        trained = Trained(dump, checksum(dump), verdict, {})
        with closing(Storage(server.data_dir, None).database()) as database:
            return asyncio.run(
                database.write(releases.add, model.name, trained, load_artifact(dump))
            )

    assert "changed during" in store(against=1).promotion.reason
    assert store(against=2).identity.live
    assert [release["version"] for release in ok(model.get("history"))["history"]] == [1, 2, 4]


def test_options_of_release_are_checked(model):
    problem(model.post("train", csv(rows(0)), target="y", promote_by="f1"), 422, "invalid_option")
    for body in ({}, {"version": "1"}, {"version": 0}):
        problem(model.client.put(f"/models/{model.name}/live", json=body), 422, "invalid_option")
    problem(model.post("rollback", {"to": 1}), 422, "unknown_option")
    problem(model.delete("versions/first"), 422, "invalid_option")
    problem(model.rollback(), 404, "model_not_found")


def test_the_hashes_that_are_stored_never_change():
    numbers = np.array([[1.5, 0], [np.nan, 2], [-3, 2]])
    features = Features("xz", numbers, [Category("c", "ab", np.array([0, 1, 1]))])
    hashes = np.sort(row_hashes(learn_encoder(features), features))
    assert hashes.tobytes().hex() == "a4eb267e54c19c98765d5ef1"


def breaks(version):
    return [w["message"] for w in version["warnings"] if w["code"] == "breaks_callers"]


@pytest.mark.parametrize(
    ("newcomer", "options", "words"),
    [
        (rows(1).rename(columns={"a": "A"}).drop(columns="plan"), {"ignore": "b"}, None),
        (rows(1), {}, "needs 'b'"),
        (rows(1).drop(columns="b").rename(columns={"y": "z"}), {"target": "z"}, "predicts 'z'"),
        (rows(1).drop(columns="b").assign(y=lambda f: f.y == "y"), {}, "answers False, True"),
        (rows(1).drop(columns="b").assign(plan=np.arange(400) % 2), {}, "cells of 'plan'"),
    ],
)
def test_a_new_live_version_says_what_it_breaks(model, newcomer, options, words):
    model.train(csv(rows(0)), target="y", ignore="b")
    options = {"target": "y"} | options
    assert breaks(model.train(csv(newcomer), **options, promote=False)) == []
    version = model.train(csv(newcomer), **options, promote=True)
    assert ok(model.get()) == version
    ok(model.promote(1))
    for answer in (version, ok(model.promote(2))):
        assert [words in message for message in breaks(answer)] == [True] * bool(words)
