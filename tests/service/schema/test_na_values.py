"""Words and codes that mean a blank: among the labels, and by the option `na_values`."""

import numpy as np
import pytest

from tests.calls import estimates, ok, problem, warned
from tests.files import NAMES, as_csv, as_parquet, customers
from tests.onnx_runs import run_onnx


def with_gaps(number, word, label, n_rows=60):
    rows = customers(n_rows)
    for index, row in enumerate(rows):
        gaps = [number, number, word, label]
        row[:] = [gap if index % 11 == own else row[own] for own, gap in enumerate(gaps)]
    return [NAMES, *rows]


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def labelled(*labels):
    return [["x", "y"], *([n % 7, labels[n % len(labels)]] for n in range(60))]


@pytest.mark.parametrize("word", ["NA", "?", "n/a", "null", "#N/A"])
@pytest.mark.parametrize("save", [as_csv, lambda rows: {"rows": records(rows)}])
def test_a_word_for_a_blank_is_no_label(model, save, word):
    expected = model.train(as_csv(labelled("no", "yes", None)), target="y")
    version = model.train(body := save(labelled("no", "yes", word)), target="y")
    assert (version["coefficients"], version["input"]["left_out_rows"]) == (
        expected["coefficients"],
        20,
    )
    assert ("unlabelled_rows", "y") in warned(version)
    assert ok(model.post("metrics", body))["n_rows"] == 40
    assert ok(model.post("metrics", save(labelled("no", word))))["n_rows"] == 30


@pytest.mark.parametrize(
    "labels", [["APAC", "EMEA", "NA"], ["DE", "NA", "ZA"], ["High", "Low", "None"], ["NA", "ok"]]
)
def test_a_label_that_only_looks_blank_is_learnt(model, labels):
    assert model.train(as_csv(labelled(*labels)), target="y")["classes"] == labels
    assert ok(model.post("metrics", as_csv(labelled(*labels))))["n_rows"] == 60


def test_classes_can_keep_such_a_word(model):
    labels = ["NA", "NO", "YES"]
    assert model.train(as_csv(labelled(*labels)), target="y")["classes"] == ["NO", "YES"]
    assert model.train(as_csv(labelled(*labels)), target="y", classes=labels)["classes"] == labels
    assert ok(model.post("metrics", as_csv(labelled(*labels))))["n_rows"] == 60


def test_a_dash_among_numbers_is_refused_with_the_way_out(model):
    refused = model.post("train", as_csv(with_gaps("-", "pro", "no")), target="left")
    assert "set `na_values` to '-'" in problem(refused, 422, "invalid_number")["detail"]


@pytest.mark.parametrize(
    ("save", "number", "na_values", "n_rows"),
    [
        (as_csv, "-", ["-", "unknown"], 60),
        (as_csv, "55.0", ["55", "unknown"], 1_200),
        (as_parquet, 55, [55, "unknown"], 60),
        (lambda rows: {"rows": records(rows)}, 55.5, [55.5, "unknown"], 60),
    ],
)
def test_na_values_are_blanks_in_training_and_ever_after(model, save, number, na_values, n_rows):
    sent = with_gaps(number, "Unknown", "UNKNOWN", n_rows)
    gaps = {number, "Unknown", "UNKNOWN", 55 if number == "55.0" else number}
    clean = [[None if cell in gaps else cell for cell in row] for row in sent]
    expected = model.train(as_csv(clean), target="left", folds=0)
    scores = model.score(as_csv(clean))["probabilities"]
    version = model.train(save(sent), target="left", folds=0, na_values=na_values)
    assert estimates(version) == estimates(expected)
    assert model.score(save(sent))["probabilities"] == scores
    assert model.score({"rows": [sent[1][:3]]})["probabilities"] == scores[:1]
    assert ok(model.post("metrics", save(sent)))["log_loss"] == expected["metrics"]["log_loss"]
    assert estimates(model.train(save(sent), like="live")) == estimates(expected)


def test_na_values_hold_in_a_source_and_in_the_exports(model, source_root):
    rows = with_gaps(-1, "unknown", "NA")
    (source_root / "gaps.csv").write_bytes(as_csv(rows))
    options = {"target": "left", "na_values": [-1, "unknown"]}
    expected = model.train({"rows": records(rows), **options})
    version = model.train({"source": "gaps.csv", **options})
    assert estimates(version) == pytest.approx(estimates(expected))
    assert ok(model.get("export", format="json"))["format"] == 2
    _, _, probabilities, _ = run_onnx(model.get("export", format="onnx").content, records(rows))
    np.testing.assert_allclose(probabilities, model.score(as_csv(rows))["probabilities"])


def test_na_values_spare_one_of_two_classes_and_can_be_given_when_scoring(model):
    assert model.train(as_csv(labelled(0, 1)), target="y", na_values=0)["classes"] == [0, 1]
    assert ok(model.post("metrics", as_csv(labelled(0, 1))))["n_rows"] == 60
    scores = model.score("x,n\n0,a\n--,a\n,a\n", na_values="--")["probabilities"]
    assert scores == [scores[0]] * 3
