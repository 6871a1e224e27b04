"""Values that few rows have: what is kept of them, and what is made of new ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.calls import estimates, ok, problem, warned
from tests.onnx_runs import run_onnx


def job_rows(seed, n_rows, first=0):
    """A few titles are common, and most are rare."""
    random = np.random.default_rng(seed)
    ranks, ages = random.zipf(1.3, n_rows), random.normal(40, 10, n_rows)
    labels = (ages - 40) / 10 + (ranks == 1) + random.logistic(size=n_rows) > 0
    return [
        {"title": f"post-{first + rank}-x", "age": age, "y": label}
        for rank, age, label in zip(ranks.tolist(), ages.tolist(), labels.tolist(), strict=True)
    ]


def test_no_rare_level_is_stored_by_training_or_by_an_update(model):
    rows, batch = job_rows(0, 1500), job_rows(1, 300)
    for own, secret in ((rows, "first secret"), (batch, "second secret")):
        own[0]["title"], own[1]["title"] = secret, secret.upper()
    model.train({"rows": rows, "target": "y"})
    updated = ok(model.post("update", {"rows": batch}))
    assert ("pooled_levels", "title") in warned(updated)
    titles = [row["title"] for row in rows + batch]
    rare = {title for title in titles if titles.count(title) < 3}
    for version in (1, 2):
        export = model.get("export", format="json", version=version)
        assert export.json()["format"] == 2
        assert [title for title in rare if title in export.text] == []

    scores = model.score({"rows": [{"title": t, "age": 40} for t in ("first secret", "new")]})
    assert scores["probabilities"][0] == scores["probabilities"][1]
    graph = model.get("export", format="onnx").content
    assert_allclose(run_onnx(graph, [{"title": "new", "age": 40}])[2], scores["probabilities"][1:])
    ok(model.post("import", export.json()))
    assert model.score({"rows": [{"title": "new", "age": 40}]})["probabilities"] == [
        scores["probabilities"][1]
    ]


def test_a_level_that_becomes_common_gets_a_coefficient_in_an_update(model):
    rows = job_rows(0, 600)
    batch = [row | {"title": "pilot"} for row in job_rows(1, 40)]
    model.train({"rows": rows, "target": "y", "kind": "lda"})
    updated = ok(model.post("update", {"rows": batch}))
    refit = estimates(model.train({"rows": rows + batch, "target": "y", "kind": "lda"}))
    assert ("new_levels", "title") in warned(updated)
    assert estimates(updated) == pytest.approx(refit)


def test_a_category_with_no_common_level_trains_and_reports(model):
    rows = [row | {"title": f"t{index}"} for index, row in enumerate(job_rows(0, 150))]
    version = model.train({"rows": rows, "target": "y", "categorical": ["title"]})
    alone = model.train({"rows": rows, "target": "y", "features": ["age"]})
    assert ("constant", "title") in warned(version)
    assert_allclose(estimates(version)["age"], estimates(alone)["age"])
    assert model.get("report", version=1).is_success
    graph = model.get("export", format="onnx", version=1).content
    assert_allclose(
        run_onnx(graph, rows)[2], model.score({"rows": rows}, version=1)["probabilities"]
    )


@pytest.mark.parametrize("n_rows", [150, 4000])
def test_the_usual_share_of_new_levels_is_no_drift_but_more_is(model, n_rows):
    def title_drift(rows):
        columns = ok(model.post("drift", {"rows": rows}))["columns"]
        return next(shift["level"] for shift in columns if shift["column"] == "title")

    model.train({"rows": job_rows(0, n_rows), "target": "y"})
    assert [title_drift(job_rows(seed, n_rows)) for seed in range(1, 6)] == ["stable"] * 5
    assert title_drift(job_rows(1, n_rows, first=10_000)) == "large"


def test_addresses_are_not_learnt_even_where_nothing_else_is(model):
    rows = [{"to": f"u{index % 60}@example.com", "y": index % 2} for index in range(240)]
    refusal = problem(model.post("train", {"rows": rows, "target": "y"}), 422, "no_features")
    assert "names or addresses" in refusal["detail"]
    assert "to=u1@example.com" in estimates(
        model.train({"rows": rows, "target": "y"}, features="to")
    )


def test_no_sentence_or_address_of_one_row_is_stored_among_few_levels_or_for_its_weight(model):
    rows = [
        row | {"title": f"t{n % 3}", "w": 100 + 9 * (n % 90)}
        for n, row in enumerate(job_rows(0, 300))
    ]
    for n in range(20):
        rows[n]["title"] = f"Mrs Secret{n} rang about her results"
    rows[20] |= {"title": "nurse"}
    rows[21] |= {"y": "Secret 555-0100-22"}
    rows = [row | {"y": str(row["y"])} for row in rows]
    model.train({"rows": rows, "target": "y", "weights": "w"})
    batch = [row | {"title": f"Secret{n}@example.com"} for n, row in enumerate(rows[30:60])]
    ok(model.post("update", {"rows": batch}, promote=True))
    assert "title=nurse" in estimates(ok(model.get(version=1)))
    for version in (1, 2):
        assert "Secret" not in model.get("export", format="json", version=version).text


def towns(n_levels, n_rows):
    random = np.random.default_rng(0)
    codes, effects = random.integers(n_levels, size=n_rows), random.normal(0, 2, n_levels)
    labels = effects[codes] + random.logistic(size=n_rows) > 0
    return [{"town": f"T{c}", "y": y} for c, y in zip(codes.tolist(), labels.tolist(), strict=True)]


def test_thousands_of_levels_keep_their_coefficients(model):
    rows = towns(1_500, 30_000)
    model.train({"rows": rows, "target": "y", "folds": 0})
    cells, labels = [[row["town"]] for row in rows], [row["y"] for row in rows]
    peer = make_pipeline(OneHotEncoder(), LogisticRegression(tol=1e-10, max_iter=1_000))
    expected = peer.fit(cells, labels).predict_proba(cells[:200])
    assert_allclose(model.score({"rows": rows[:200]})["probabilities"], expected, atol=1e-4)
    graph = model.get("export", format="onnx").content
    assert_allclose(run_onnx(graph, rows[:200])[2], expected, atol=1e-4)
    assert len(ok(model.post("update", {"rows": rows[:50]}))["coefficients"]) == 1_501
    assert ok(model.post("drift", {"rows": rows[:500]}))["columns"][0]["level"] == "stable"


def test_a_fit_that_needs_a_full_matrix_pools_what_would_not_fit(model):
    version = model.train({"rows": towns(1_300, 13_000), "target": "y", "kind": "lda", "folds": 0})
    assert (len(version["coefficients"]), ("pooled_levels", "town") in warned(version)) == (
        1_002,
        True,
    )
