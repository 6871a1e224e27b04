import json

import pytest

from linserve.readers.table import column_names
from tests.calls import estimates, ok, problem, types, warned
from tests.files import NAMES, as_csv, as_parquet, customers, sheets

ROWS = customers()
SAVERS = {
    "csv": as_csv,
    "xlsx": lambda rows: sheets(Data=rows),
    "parquet": as_parquet,
    "json": lambda rows: json.dumps({"columns": rows[0], "rows": rows[1:]}).encode(),
}
savers = pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)


def test_each_gets_a_name_that_no_other_has():
    assert column_names(["a", "a", "a.1", "a ", "", "b"]) == [
        "a",
        "a.2",
        "a.1",
        "a.3",
        "(unnamed 5)",
        "b",
    ]


@savers
def test_identical_ones_are_one_column(model, save):
    expected = model.train(save([NAMES, *ROWS]), "", target="left")
    body = save([[*row, row[0], row[3]] for row in [NAMES, *ROWS]])
    version = model.train(body, "", target="left")
    assert (version["columns"], estimates(version)) == (expected["columns"], estimates(expected))
    assert [c["name"] for c in ok(model.client.post("/preview", content=body))["columns"]] == NAMES
    assert (
        model.score(body, "")["predictions"] == model.score(as_csv([NAMES, *ROWS]))["predictions"]
    )
    differing = save([["age", "spend", "plan", "age"], [30, 50, "pro", 60]])
    problem(model.post("predict", differing, ""), 422, "duplicate_column")


@savers
def test_others_are_told_apart_by_their_order(model, save):
    expected = model.train(as_csv([NAMES, *ROWS]), target="left")
    scores = model.score({"rows": [[30, 60, "pro"], [40, 40, "pro"]]})["probabilities"]
    names = ["age", "age", "plan", "left"]
    version = model.train(save([names, *ROWS]), "", target="left")
    assert list(types(version)) == ["age", "age.1", "plan"]
    assert list(estimates(version).values()) == list(estimates(expected).values())
    assert ("shared_name", "age.1") in warned(version)
    for row, own in zip([[30, 60, "pro"], [40, 40, "pro"]], scores, strict=True):
        assert model.score(save([names[:3], row]), "")["probabilities"] == [own]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_source_reads_them_alike(model, source_root, suffix):
    body = SAVERS[suffix](
        [["age", "age", "plan", "left", "plan"], *([*row, row[2]] for row in ROWS)]
    )
    (source_root / f"namesakes.{suffix}").write_bytes(body)
    version = model.train({"source": f"namesakes.{suffix}", "target": "left"})
    assert estimates(version) == pytest.approx(estimates(model.train(body, target="left")))
    assert "ignored_column" not in dict(warned(version))
