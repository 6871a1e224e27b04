"""`like`: a retraining that doesn't have to repeat its options."""

import numpy as np
import pandas as pd
import pytest

from tests.calls import estimates, ok, problem, types, warned
from tests.datasets import B, mixed_rows


def month(seed):
    frame = pd.DataFrame(mixed_rows(seed, 300))
    return frame.assign(rank=np.arange(300) % 4, refund=(frame.y == "yes") * 9, row=np.arange(300))


def as_csv(frame, **style):
    return frame.to_csv(index=False, **style)


CHOICES = {"target": "y", "ignore": "refund", "categorical": "rank", "threshold": 0.3, "l2": 4}


@pytest.mark.parametrize("way", ["file", "json", "source"])
def test_it_gives_what_the_same_options_would(model, source_root, way):
    first = model.train(as_csv(month(0)), **CHOICES)
    expected = model.train(as_csv(month(1)), **CHOICES, promote=False)
    (source_root / f"{model.name}.csv").write_text(as_csv(month(1)))
    rows = month(1).astype(object).where(month(1).notna(), None).to_dict("records")
    bodies = {
        "file": as_csv(month(1)),
        "json": {"rows": rows},
        "source": {"source": f"{model.name}.csv"},
    }
    version = model.train(bodies[way], like="live")
    assert estimates(version) == pytest.approx(estimates(expected), abs=1e-7)
    assert (version["threshold"], version["id_column"], version["live"]) == (0.3, "row", True)
    assert {name: version["options"][name] for name in first["options"]} == first["options"]
    assert "breaks_callers" not in {code for code, _ in warned(version)}
    forgetful = model.train(as_csv(month(1)), target="y")
    assert ("breaks_callers", "refund") in warned(forgetful)
    assert model.train(as_csv(month(2)), like=3)["options"]["like"] == 3


def test_inferred_types_hold_and_a_column_that_has_gone_is_no_fault(model):
    first = month(0).assign(zip=["00123", "40100"] * 150, note=None)
    model.train(as_csv(first, sep=";", decimal=","), **CHOICES, delimiter="semicolon")
    later = month(1).assign(zip=["10123", "40100"] * 150, note=["a", "b"] * 150, new=month(2).age)
    version = model.train(as_csv(later.drop(columns="refund"), sep=";", decimal=","), like="live")
    assert [types(version)[name] for name in ("zip", "note", "new")] == [
        "category",
        "ignored",
        "number",
    ]
    assert (
        types(model.train(as_csv(later, sep=";", decimal=","), like="live"))["refund"] == "ignored"
    )


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"threshold": 0.6}, {"threshold": 0.6, "l2": 4}),
        ({"kind": "lda"}, {"kind": "lda", "l2": None, "threshold": 0.3}),
        ({"firth": True, "holdout": 0.2}, {"l2": 0, "folds": None}),
        ({"l2": None}, {"l2": 1}),
        ({"ignore": ["age"]}, {"ignore": ["refund", "age"]}),
        ({"ignore": []}, {"ignore": []}),
        ({"numeric": ["rank", "refund"]}, {"ignore": None, "categorical": None}),
        ({"features": ["age", "refund"]}, {"ignore": None, "categorical": None}),
        ({"target": "refund", "ignore": ["y"]}, {"ignore": ["y"], "positive": 9}),
    ],
)
def test_other_options_override_it(model, given, expected):
    model.train(as_csv(month(0)), **CHOICES)
    rows = month(1).astype(object).where(month(1).notna(), None).to_dict("records")
    options = model.train({"rows": rows, "like": 1, **given})["options"]
    assert {name: options.get(name) for name in expected} == expected


def test_it_follows_an_update_and_labels_sent_apart(model):
    model.train(
        {
            "rows": [{"x0": x, "y": y} for (x,), y in zip(B["rows"], B["labels"], strict=True)],
            "target": "y",
            "l2": 3,
        }
    )
    ok(model.post("update", B))
    assert model.train(B, like="live")["options"]["l2"] == 3


def test_it_needs_a_version(model):
    problem(model.post("train", B, like="live"), 404, "no_live_version")
    model.train(B | {"kind": "lda"})
    problem(model.post("train", B, like=7), 404, "version_not_found")
    problem(model.post("train", B, like="last"), 422, "invalid_option")
    problem(model.post("train", B, like=1, l2=2), 422, "invalid_option")


def test_a_column_of_groups_that_has_gone_is_named_though_it_held_the_ids_too(model):
    model.train(as_csv(month(0)), target="y", group_by="row", id_column="row")
    refused = model.post("train", as_csv(month(1).drop(columns="row")), like="live")
    assert "`group_by`" in problem(refused, 422, "missing_column")["detail"]


@pytest.mark.parametrize("way", ["file", "source"])
def test_a_column_of_segments_that_has_gone_is_passed_over(model, source_root, way):
    model.train(as_csv(month(0).assign(shop=["a", "b"] * 150)), **CHOICES, segment_by="shop")
    (source_root / f"{model.name}.csv").write_text(later := as_csv(month(1)))
    body = later if way == "file" else {"source": f"{model.name}.csv"}
    assert not model.train(body, like="live")["metrics"].get("segments")
