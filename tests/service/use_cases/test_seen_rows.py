"""Metrics on posted rows, some of which the version has learnt."""

import numpy as np
import pandas as pd
import pytest

from tests.calls import ok, warned
from tests.datasets import mixed_rows

ROWS = pd.DataFrame(mixed_rows(0, 500))


def as_csv(frame):
    return frame.to_csv(index=False)


@pytest.mark.parametrize("way", ["posted", "copies", "source", "updates"])
def test_learnt_rows_are_counted_and_the_others_measured_apart(model, source_root, way):
    learnt = ROWS[:300].assign(bill=ROWS.bill.mask(ROWS.index == 5, 999_999))
    if way == "source":
        learnt.to_parquet(source_root / f"{model.name}.parquet")
        model.train({"source": f"{model.name}.parquet", "target": "y"})
    elif way == "updates":
        model.train(as_csv(learnt[:100]), target="y")
        for batch in (learnt[100:200], learnt[200:]):
            ok(model.post("update", as_csv(batch)))
    else:
        model.train(
            as_csv(pd.concat([learnt] * (3 if way == "copies" else 1))), target="y", folds=0
        )

    fresh = ok(model.post("metrics", as_csv(ROWS[300:])))
    assert (fresh["n_seen"], fresh["unseen"]["auc"]) == (0, fresh["auc"])
    mixed = ok(model.post("metrics", as_csv(pd.concat([ROWS[300:], learnt[::-1]]))))
    assert (mixed["n_rows"], mixed["n_seen"], mixed["unseen"]) == (500, 300, fresh["unseen"])
    assert ("seen_rows", None) in warned(mixed) - warned(fresh)
    one = ok(model.post("metrics", as_csv(learnt[:1])))
    assert (one["n_seen"], one["unseen"]) == (1, None)


@pytest.mark.parametrize(("n_values", "of_fresh", "of_learnt"), [(3, None, None), (15, 0, 500)])
def test_rows_that_match_by_chance_are_not_taken_for_learnt(model, n_values, of_fresh, of_learnt):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, n_values, (1000, 3)), columns=list("abc"))
    frame["y"] = random.integers(0, 2, 1000)
    model.train(as_csv(frame[:500]), target="y")
    found = [
        ok(model.post("metrics", as_csv(part)))["n_seen"] for part in (frame[500:], frame[:500])
    ]
    assert found == [of_fresh, of_learnt]


def test_an_import_cannot_tell(model):
    model.train(as_csv(ROWS), target="y")
    ok(model.post("import", model.get("export", format="json").content))
    metrics = ok(model.post("metrics", as_csv(ROWS)))
    assert (metrics["n_seen"], metrics["unseen"]) == (None, None)
