"""The docs' example of a feature kind, added to a copy of the mathematics, as they say to."""

import json
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from tests.calls import ModelCalls, estimates, ok, problem
from tests.datasets import ROOT
from tests.onnx_runs import run_onnx
from tests.servers import running

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    age, plan = rng.normal(40, 10, 600), rng.choice(["a", "b", "c"], 600)
    score = ((age - 40) / 7) ** 2 - 2 + (plan == "b")
    return pd.DataFrame({"age": age, "plan": plan, "y": 1 * (score > rng.logistic(size=600))})


@pytest.fixture(scope="module")
def client(tmp_path_factory, frame):
    folder = tmp_path_factory.mktemp("squares")
    core = shutil.copytree(ROOT / "models/linserve_core", folder / "linserve_core")
    section = (
        (ROOT / "docs/architecture.md").read_text("utf-8").split("## Adding a feature kind")[1]
    )
    file, line = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
    (core / "features/squares.py").write_text(file, "utf-8")
    encoder, last = core / "features/encoder.py", "    categories: Categorical\n"
    source = encoder.read_text("utf-8").replace(last, last + line)
    imports = "from .squares import Squares\nfrom ..records import OPTIONAL_LIST\n"
    encoder.write_text(imports + source, "utf-8")
    frame.to_csv(folder / "rows.csv", index=False)
    path = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    with running(folder / "data", PYTHONPATH=path, LINSERVE_SOURCE_ROOT=str(folder)) as server:
        yield server.client


@pytest.fixture
def model(client, request):
    return ModelCalls(client, f"m{abs(hash(request.node.name))}")


@pytest.mark.parametrize("is_source", [False, True])
def test_it_trains_and_cross_validates_as_the_textbook_quadratic(model, frame, is_source):
    rows = {"source": "rows.csv"} if is_source else {"rows": frame.to_dict("records")}
    version = model.train({**rows, "target": "y", "l2": 0})
    frame = frame.assign(square=(frame.age / frame.age.std(ddof=0)) ** 2)
    oracle = smf.logit("y ~ age + square + plan", frame).fit(disp=0)
    (square,) = [own for own in version["coefficients"] if own["term"] == "age²"]
    assert square["estimate"] == pytest.approx(oracle.params["square"])
    assert square["std_error"] == pytest.approx(oracle.bse["square"])
    assert estimates(version)["plan=b"] == pytest.approx(oracle.params["plan[T.b]"])
    assert version["metrics"]["evaluated_on"] == "cross_validation"
    assert version["metrics"]["auc"] > 0.8
    assert "age²" in model.get("report").text


def test_it_explains_and_exports(model, frame, client):
    rows = frame.to_dict("records")
    version = model.train({"rows": rows, "target": "y"})
    rows = [*rows[:20], {"age": None, "plan": "new"}, {"age": 1e200, "plan": "a"}]
    scored = model.score({"rows": rows})["probabilities"]

    explained = ok(model.post("explain", {"rows": rows[:21]}))["explanations"]
    parts = [{c["column"]: c["contribution"] for c in own["contributions"]} for own in explained]
    totals = np.array([sum(own.values()) for own in parts]) + explained[0]["baseline"]
    assert 1 / (1 + np.exp(-totals)) == pytest.approx(np.array(scored)[:21, 1])
    # A blank takes the mean, where the square is about 0, and 1 below its own mean.
    assert parts[-1] == pytest.approx({"age": -estimates(version)["age²"], "plan": 0})

    probabilities = run_onnx(model.get("export", format="onnx").content, rows)[2]
    np.testing.assert_allclose(probabilities, scored, atol=1e-12)

    export, twin = ok(model.get("export", format="json")), ModelCalls(client, "twin")
    assert export["format"] == 2
    assert list(export["model"]["encoder"]) == ["numbers", "categories", "squares"]
    ok(twin.post("import", json.dumps(export), "text/plain"))
    assert twin.score({"rows": rows})["probabilities"] == scored
    export["model"]["encoder"]["squares"][0]["name"] = "other"
    problem(twin.post("import", json.dumps(export), "text/plain"), 422, "invalid_export")


def test_it_is_not_thrown_by_a_code_for_a_blank(model, frame):
    coded = frame.assign(age=frame.age.where(frame.index % 20 > 0, -999))
    assert model.train({"rows": coded.to_dict("records"), "target": "y"})["metrics"]["auc"] > 0.8


def test_a_model_without_it_is_exported_as_before(model, frame):
    model.train({"rows": frame.to_dict("records"), "target": "y", "features": ["plan"]})
    export = ok(model.get("export", format="json"))
    assert (export["format"], list(export["model"]["encoder"])) == (1, ["numbers", "categories"])


@pytest.mark.parametrize(("kind", "tolerance"), [("lda", 1e-9), ("logistic", 0.02)])
def test_an_update_scores_as_a_refit_does(model, frame, kind, tolerance):
    rows = frame.to_dict("records")
    model.train({"rows": rows[:400], "target": "y", "kind": kind})
    ok(model.post("update", {"rows": rows[400:]}))
    updated = model.score({"rows": rows})["probabilities"]
    model.train({"rows": rows, "target": "y", "kind": kind})
    np.testing.assert_allclose(
        updated, model.score({"rows": rows})["probabilities"], atol=tolerance
    )
