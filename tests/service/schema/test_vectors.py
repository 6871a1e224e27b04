import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from tests.calls import ModelCalls, estimates, ok, problem, types, warned
from tests.datasets import noisy_classes
from tests.onnx_runs import run_onnx

X, Y = noisy_classes(0, 120, 6)
ROWS = [
    {"text": x[:5], "age": x[5], "plan": "ab"[n % 2], "y": y}
    for n, (x, y) in enumerate(zip(X.tolist(), Y.tolist(), strict=True))
]
WITH_BLANKS = [row | {"text": None} if n % 10 == 3 else row for n, row in enumerate(ROWS)]


def parquet(rows, type=None):
    table = pa.Table.from_pylist(rows)
    file = io.BytesIO()
    pq.write_table(
        table.set_column(0, "text", table["text"].cast(type or table["text"].type)), file
    )
    return file.getvalue()


@pytest.fixture(scope="module")
def mixed(server):
    calls = ModelCalls(server.client, "with-vector")
    calls.train({"rows": WITH_BLANKS, "target": "y"})
    return calls


def test_alone_it_is_scikit_learns_fit_to_its_elements(model):
    version = model.train({"rows": [[x] for x in X.tolist()], "labels": Y.tolist()})
    assert (types(version), version["inputs"][0]["size"]) == ({"x0": "vector"}, 6)
    oracle = LogisticRegression(tol=1e-10).fit(scale(X), Y).predict_proba(scale(X))
    np.testing.assert_allclose(
        model.score({"rows": [[x] for x in X.tolist()]})["probabilities"], oracle, atol=1e-6
    )
    tensor = {"name": "any", "datatype": "FP64", "shape": list(X.shape), "data": X.tolist()}
    answer = ok(model.client.post(f"/v2/models/{model.name}/infer", json={"inputs": [tensor]}))
    np.testing.assert_allclose(answer["outputs"][1]["data"], oracle.ravel(), atol=1e-6)


def test_parquet_gives_the_same_model_as_json(model, mixed):
    expected = ok(mixed.get())
    assert [term for term in estimates(expected) if "blank" in term] == ["text=(blank)"]
    assert warned(expected) == {("blank_values", "text")}
    for type in (None, pa.large_list(pa.float64())):
        version = model.train(
            parquet(WITH_BLANKS, type), "application/parquet", target="y", folds=0
        )
        assert estimates(version) == estimates(expected)
    single = mixed.score(parquet(ROWS, pa.list_(pa.float32(), 5)), "application/parquet")
    np.testing.assert_allclose(
        single["probabilities"], mixed.score({"rows": ROWS})["probabilities"], atol=1e-5
    )


def test_it_is_one_column_everywhere(mixed, model):
    terms = estimates(ok(mixed.get()))
    explained = ok(mixed.post("explain", {"rows": WITH_BLANKS}))["explanations"]
    parts = [{c["column"]: c["contribution"] for c in own["contributions"]} for own in explained]
    assert parts[0].keys() == {"text", "age", "plan"}
    slopes = [terms[f"text[{index}]"] for index in range(5)]
    assert parts[0]["text"] - parts[1]["text"] == pytest.approx((X[0, :5] - X[1, :5]) @ slopes)
    assert [own["score"] for own in explained] == pytest.approx(
        [np.log(own["probability"] / (1 - own["probability"])) for own in explained]
    )
    assert {own["column"] for own in ok(mixed.post("drift", {"rows": ROWS}))["columns"]} == parts[
        0
    ].keys()
    page = mixed.get("report").text
    assert "5 numbers" in page
    assert "text[" not in page

    expected = mixed.score({"rows": WITH_BLANKS})["probabilities"]
    as_nan = [row | {"text": row["text"] or [None] * 5} for row in WITH_BLANKS]
    np.testing.assert_allclose(
        run_onnx(mixed.get("export", format="onnx").content, as_nan)[2], expected
    )
    ok(model.post("import", mixed.get("export", format="json").content))
    assert model.score({"rows": WITH_BLANKS})["probabilities"] == expected


@pytest.mark.parametrize(
    "cell", [[0.5] * 4, [], [0.5] * 4 + [None], [0.5] * 4 + ["a"], "[1]", 3, [1e301] * 5]
)
def test_a_faulty_cell_is_named_in_training_and_scoring(model, mixed, cell):
    rows = [*ROWS[:30], ROWS[0] | {"text": cell}]
    for response in (
        model.post("train", {"rows": rows, "target": "y"}),
        mixed.post("predict", {"rows": rows}),
    ):
        assert (response.status_code, response.json()["row"], response.json()["column"]) == (
            422,
            31,
            "text",
        )


def test_lists_of_codes_of_any_length_are_left_out(model, mixed):
    rows = [row | {"text": list(range(2 + (n % 4 == 0)))} for n, row in enumerate(ROWS)]
    assert types(model.train({"rows": rows, "target": "y"}))["text"] == "ignored"
    assert (
        "Parquet"
        in problem(mixed.post("predict", "text,age,plan\n[1],2,a"), 422, "invalid_cell")["detail"]
    )
