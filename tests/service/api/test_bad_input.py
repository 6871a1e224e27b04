import pytest

from tests.calls import ModelCalls, ok, problem
from tests.datasets import WATERMELON

JSON = "application/json"
GOOD = {"rows": [[0], [1], [0], [1]], "labels": [0, 1, 0, 1]}


@pytest.fixture(scope="module")
def melon(server):
    calls = ModelCalls(server.client, "survives-bad-input")
    version = calls.train(WATERMELON)
    yield calls
    assert ok(calls.get()) == version


@pytest.mark.parametrize("action", ["train", "predict", "metrics"])
@pytest.mark.parametrize(
    ("body", "status", "code", "words"),
    [
        (b'{"rows": [[NaN, 1]]}', 400, "malformed_body", "write null"),
        (b'{"rows": [[1e999, 1]]}', 400, "malformed_body", "column 12"),
        (b'{"rows": [["\\ud800", 1]]}', 400, "malformed_body", "surrogate"),
        (b'{"rows": [["\xe9", 1]]}', 400, "malformed_body", "UTF-8"),
        (b"[" * 5000 + b"]" * 5000, 400, "malformed_body", "depth"),
        (b'{"a": 1}\n{"a": 2}', 400, "malformed_body", "x-ndjson"),
        (b"", 422, "no_rows", "empty"),
        (b"7", 422, "invalid_rows", "object"),
        (b"{}", 422, "invalid_rows", "`rows`"),
        (b'{"rows": []}', 422, "no_rows", "no rows"),
        (b'{"rows": [0.7, 0.4]}', 422, "invalid_rows", "Row 1"),
        (b'{"rows": [[1, 2], [3]]}', 422, "invalid_rows", "Row 2 has 1 value"),
        (b'{"rows": [[1, 2], {"a": 3}]}', 422, "invalid_rows", "Row 2"),
        (b'{"rows": [[1, 2]], "columns": "ab"}', 422, "invalid_rows", "`columns`"),
        (b'{"row": [[1, 2]]}', 422, "unknown_option", "Did you mean 'rows'"),
        (b'{"' + b"k" * 100_000 + b'": 1}', 422, "unknown_option", "kkk…"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_broken_json(melon, action, body, status, code, words):
    assert words in problem(melon.post(action, body, JSON), status, code)["detail"]


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"labels": [True, 1, "1", 0]}, "mixed_labels", "row 2"),
        ({"labels": [1, 1, 1, 1]}, "one_class", "one class"),
        ({"labels": [0.5, 1.2, 3.1, 2]}, "continuous_target", "measurements"),
        ({"labels": [0, 1]}, "invalid_rows", "each of 4 rows"),
        ({"labels": [0, [1], 0, 1]}, "invalid_labels", "row 2"),
        ({"labels": [None] * 4}, "no_rows", "No row has a label"),
        ({"labels": None}, "invalid_labels", "`target`"),
        ({"target": "x0"}, "invalid_labels", "not both"),
        ({"labels": None, "target": "x9"}, "missing_column", "'x9'"),
        ({"rows": [[0], [1], [{"a": 1}], [1]]}, "invalid_cell", "row 3"),
        ({"rows": [[0], [1], [1e308], [1]]}, "invalid_number", "row 3"),
        ({"rows": [[], [], [], []]}, "no_features", "No column"),
        ({"fold": 3}, "unknown_option", "Did you mean 'folds'"),
        ({"folds": 1}, "invalid_option", "2 or more"),
        ({"folds": True}, "invalid_option", "integer"),
        ({"folds": 3, "holdout": 0.3}, "invalid_option", "not both"),
        ({"l2": "1"}, "invalid_option", "number"),
        ({"kind": "svm"}, "invalid_option", "'lda'"),
        ({"threshold": 1.5}, "invalid_option", "equal to 1"),
        ({"positive": "yes"}, "invalid_option", "classes are 0, 1"),
        ({"priors": [0.5, 0.5]}, "invalid_option", "'lda'"),
        ({"sheet": "Data"}, "invalid_option", "xlsx"),
        ({"ignore": ["nope"]}, "missing_column", "`ignore`"),
        ({"ignore": ["x0"], "features": ["x0"]}, "invalid_option", "both"),
        ({"ignore": ["x0"]}, "no_features", "`ignore`"),
    ],
    ids=str,
)
def test_bad_training(melon, change, code, words):
    assert words in problem(melon.post("train", GOOD | change), 422, code)["detail"]


@pytest.mark.parametrize(
    ("body", "code", "row", "column"),
    [
        ({"rows": [{"density": 1}]}, "missing_column", None, "sugar"),
        ({"rows": [{"density": 1, "sugar": 1}, {"density": 1}]}, "missing_column", 2, "sugar"),
        ({"rows": [[1, 2, 3]]}, "invalid_rows", None, None),
        ({"rows": [[1, 2], [1, "secret"]]}, "invalid_number", 2, "sugar"),
        ({"rows": [[True, 2]]}, "invalid_number", 1, "density"),
        ({"rows": [[1, 2]], "target": "ripe"}, "invalid_option", None, None),
    ],
)
def test_bad_scoring_names_the_index_but_not_the_value(melon, body, code, row, column):
    found = problem(melon.post("predict", body), 422, code)
    assert (found.get("row"), found.get("column")) == (row, column)
    assert "secret" not in found["detail"]


def test_bad_query_strings(melon):
    problem(melon.get(verison=1), 422, "unknown_option")
    misspelt = problem(melon.post("predict", {"rows": [[1, 2]]}, verison=1), 422, "unknown_option")
    assert "Did you mean 'version'" in misspelt["detail"]
    problem(melon.post("predict", {"rows": [[1, 2]], "version": 1}), 422, "invalid_option")
    for version in ["0", "x", "9" * 30, ["1", "2"]]:
        problem(melon.get(version=version), 422, "invalid_option")
    for query in [{"l2": "nan"}, {"priors": "{"}, {"folds": 3}]:
        problem(melon.post("train", GOOD | {"folds": 2}, **query), 422, "invalid_option")


def test_unknown_paths_methods_and_types(melon):
    problem(melon.client.get("/nowhere"), 404, "not_found")
    response = melon.client.put("/models/x/metrics")
    problem(response, 405, "method_not_allowed")
    assert response.headers["allow"] == "GET, POST"
    problem(melon.post("train", b"<a/>", "application/xml"), 415, "unsupported_format")
    problem(melon.post("train", b"\x1f\x8b\x08"), 422, "unreadable_file")
    problem(melon.post("train", b"x", "multipart/form-data"), 400, "malformed_body")
    problem(melon.post("train", b"x", "multipart/form-data; boundary=b"), 400, "malformed_body")
    two_files = melon.client.post("/models/x/train", files={"a": b"x", "b": b"y"})
    problem(two_files, 400, "malformed_body")


@pytest.mark.parametrize("body", [{"density": 0.5, "sugar": 0.2}, {"density": [0.5], "target": 1}])
def test_a_row_that_is_not_in_a_list_is_told_the_shape(melon, body):
    assert '{"rows": [{' in problem(melon.post("predict", body), 422, "unknown_option")["detail"]
