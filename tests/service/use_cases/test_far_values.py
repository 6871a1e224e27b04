"""Far values, by every way in which rows are learnt and a model is used."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.calls import estimates, ok, warned
from tests.datasets import mixed_rows
from tests.onnx_runs import run_onnx

CLEAN = pd.DataFrame(mixed_rows(0, 1200))
SPOILT = CLEAN.assign(
    age=CLEAN.age.mask((CLEAN.index % 20 == 0) & (CLEAN.index >= 400), -999),
    bill=CLEAN.bill.mask(CLEAN.index == 1100, 987_654),
)
FAR = {("far_values", "age"), ("far_values", "bill")}


def as_csv(frame):
    return frame.to_csv(index=False)


def test_a_version_names_them_judges_as_without_them_and_scores_a_code_everywhere(model):
    clean, version = (model.train(as_csv(frame), target="y") for frame in (CLEAN, SPOILT))
    assert warned(version) - warned(clean) == FAR
    assert version["metrics"]["auc"] == pytest.approx(clean["metrics"]["auc"], abs=0.01)

    assert model.score(as_csv(SPOILT[395:405]))["warnings"] == []
    rows = SPOILT[1090:1110].drop(columns="y")
    scores = model.score(as_csv(rows))
    assert warned(scores) == {("out_of_range", "bill")}
    records = rows.fillna({"plan": ""}).to_dict("records")
    graph = model.get("export", format="onnx").content
    assert_allclose(run_onnx(graph, records)[2], scores["probabilities"], atol=1e-12)
    export = ok(model.get("export", format="json"))
    assert export["format"] == 2
    ok(model.post("import", export))
    assert model.score(as_csv(rows))["probabilities"] == scores["probabilities"]
    assert "-999 (3.3% of the rows) is a code" in model.get("report").text

    candidates = '[{"name": "auto"}, {"name": "keep", "far_values": "keep"}]'
    compared = ok(
        model.client.post(
            "/compare", content=as_csv(SPOILT), params={"target": "y", "candidates": candidates}
        )
    )["candidates"]
    assert compared[0]["auc"] == version["metrics"]["auc"]
    assert compared[1]["clearly_worse"]


def test_a_source_finds_those_that_posted_rows_do(model, source_root):
    (folder := source_root / model.name).mkdir()
    for index, rows in enumerate(np.array_split(np.arange(len(SPOILT)), 40)):
        SPOILT.iloc[rows].to_parquet(folder / f"{index:02}.parquet", index=False)
    posted = model.train(as_csv(SPOILT), target="y")
    version = model.train({"source": model.name, "target": "y"})
    assert warned(version) >= FAR
    assert estimates(version) == pytest.approx(estimates(posted), abs=1e-6)


def test_updates_find_new_ones_and_keep_the_codes(model):
    refit = estimates(model.train(as_csv(SPOILT), target="y", kind="lda"))
    model.train(as_csv(SPOILT[:400]), target="y", kind="lda")
    batches = SPOILT[400:1099], SPOILT[1099:1102], SPOILT[1102:]
    versions = [ok(model.post("update", as_csv(batch))) for batch in batches]
    assert [warned(version) & FAR for version in versions] == [
        {("far_values", "age")},
        {("far_values", "bill")},
        set(),
    ]
    assert estimates(versions[-1]) == pytest.approx(refit, rel=0.05)
