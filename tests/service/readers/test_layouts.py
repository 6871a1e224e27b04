"""Whatever stands above, beside or beneath a table, it gives the model of the table alone."""

import io

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linserve.readers.formats import read_file
from linserve.readers.options import Expected, ReadOptions
from tests.calls import ModelCalls, estimates, ok, problem, types, warned
from tests.files import NAMES, as_csv, customers, sheets

ROWS = customers()
SAVERS = {
    "csv": as_csv,
    "padded csv": lambda rows: as_csv(rows, ";", padded=True),
    "xlsx": lambda rows: sheets(Data=rows),
}
savers = pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
TITLES = [["Customers by plan"], ["Exported:", "2024-05-01"], ["Year", 2024], []]
SUBHEADINGS = [
    [["years", "EUR", "", ""]],
    [["", "", "Response", "Response"]],
    [["How old?", "Monthly bill", "Which plan?", "Did you leave?"], [f"QID{n}" for n in range(4)]],
    [["---", "-----", "----", "----"]],
]
NOTES = [
    [[], ["(60 rows affected)"]],
    [["Source: the billing system"], ["* Provisional"]],
    [[], [], ["Generated on", "2024-05-01"], ["Confidential"], []],
    [[], ['Of 5" pipes only']],
    [["Notes"], ['The column "left" is as of May,\nand may change.']],
]


@pytest.fixture(scope="module")
def plain(server):
    model = ModelCalls(server.client, "plain-layout")
    return (
        model,
        model.train(as_csv([NAMES, *ROWS]), target="left"),
        model.score(as_csv([NAMES, *ROWS])),
    )


def preview(model, body, **query):
    return ok(model.client.post("/preview", content=body, params=query))


def read(body, *names):
    format = "xlsx" if body.startswith(b"PK") else "csv"
    return read_file(body, format, ReadOptions(), Expected(names))


@settings(max_examples=150)
@given(
    titles=st.lists(st.sampled_from(TITLES), max_size=3),
    subheadings=st.sampled_from([[], [], *SUBHEADINGS]),
    notes=st.sampled_from([[], *NOTES]),
    unnamed=st.sampled_from([None, 0, 1, 2]),
    noted_row=st.sampled_from([None, 0, 1, 30]),
    form=st.sampled_from([",", ";", "\t", "first sheet", "second sheet"]),
    seed=st.integers(0, 1000),
)
def test_a_preview_finds_the_table_that_training_does(
    titles, subheadings, notes, unnamed, noted_row, form, seed
):
    rows, names = customers(seed=seed), list(NAMES)
    if unnamed is not None and not subheadings:
        names[unnamed] = ""
    if noted_row is not None:
        rows[noted_row].append("check this one")
    grid = [*titles, names, *subheadings, *rows, *notes]
    about = [["Column", "Meaning"], *([name, f"The {name}"] for name in NAMES)]
    if form.endswith("sheet"):
        body = sheets(Data=grid, About=about) if "first" in form else sheets(About=about, Data=grid)
    else:
        body = as_csv(grid, form, padded=noted_row is not None or seed % 2)
    previewed = read(body)
    assert list(previewed.columns)[:4] == [n or f"(unnamed {i})" for i, n in enumerate(names, 1)]
    assert previewed.columns["left"].listed() == [row[3] for row in rows]
    for target in previewed.columns:
        trained = read(body, target)
        assert (trained.reading, list(trained.columns)) == (
            previewed.reading,
            list(previewed.columns),
        )


@savers
@pytest.mark.parametrize("notes", NOTES)
def test_notes_beneath_are_passed_over_and_reported(model, plain, save, notes):
    body = save([NAMES, *ROWS, *notes])
    version, scores = model.train(body, target="left"), model.score(body)
    assert version["coefficients"] == plain[1]["coefficients"]
    assert scores["probabilities"] == plain[2]["probabilities"]
    assert ("footer_notes", None) in warned(version) & warned(scores)
    assert preview(model, body)["n_rows"] == len(ROWS)


@pytest.mark.parametrize(
    "rows",
    [
        [["plan", "age"], ["pro", 3], ["plus", 4], ["No internet service", ""]],
        [["name", "age", "a", "b"], ["Ann Lee", 3, 1, 1], ["Mary Ann de la Cruz", 4, "", ""]],
        [["text", "n"], ["Is my card on its way?", 1], ["Note: it never came, and I am cross", ""]],
        [["plan"], ["pro"], [], ["(none)"]],
        [["name", "age", "a", "b"], ["Ann Lee", 3, 1, 1], ["Maria de la Cruz Lopez", "", "", ""]],
        [["plan", "age", "a", "b"], ["pro", 3, 1, 1], ["", "n.a.", "", ""]],
        [["x", "text"], [1, "a"], [2, "one\n\nSource: inside a cell"]],
    ],
)
def test_a_last_row_that_is_nearly_blank_is_still_a_row(rows):
    assert len(read(as_csv(rows), rows[0][0])) == len(rows) - 1


@savers
@pytest.mark.parametrize("subheadings", SUBHEADINGS)
def test_further_rows_of_names_are_no_data(model, plain, save, subheadings):
    version = model.train(save([NAMES, *subheadings, *ROWS]), target="left")
    assert version["coefficients"] == plain[1]["coefficients"]
    assert version["input"]["last_header_line"] == 1 + len(subheadings)
    for rows in (ROWS, ROWS[:1]):
        for above in ([NAMES, *subheadings], [NAMES]):
            scores = model.score(save([*above, *rows]))
            assert scores["probabilities"] == plain[2]["probabilities"][: len(rows)]


def test_a_first_row_with_a_typo_is_named_and_not_lost(plain):
    body = as_csv([NAMES, ["forty", "?", "pro", "no"], *ROWS])
    assert problem(plain[0].post("predict", body), 422, "invalid_number")["row"] == 1


@savers
@pytest.mark.parametrize("target", [0, 3])
def test_a_file_with_no_header_loses_no_row(model, plain, save, target):
    rows = [[*row[:target], row[3], *row[target:3]] for row in ROWS]
    previewed = preview(model, save(rows))
    assert [column["name"] for column in previewed["columns"]] == ["x0", "x1", "x2", "x3"]
    version = model.train(save(rows), target=f"x{target}")
    assert (version["n_rows"], version["input"]["header_line"]) == (previewed["n_rows"], None)
    assert list(estimates(version).values()) == list(estimates(plain[1]).values())
    for sent in (rows, rows[:1], [row[:3] for row in ROWS], [ROWS[0][:3]]):
        assert model.score(save(sent))["probabilities"] == plain[2]["probabilities"][: len(sent)]
    assert ok(model.post("metrics", save(rows)))["n_rows"] == len(rows)


@pytest.mark.parametrize(
    "names",
    [
        [1, 2, 3, 4],
        [0, 1, 2, 3],
        [2019, 2020, 2022, 2023],
        [2020, 2021, 2022, "class"],
        ["a", 7, "b", "y"],
        [71570, 67200, 19560, "y"],
    ],
)
def test_numbers_may_be_names(names):
    rows = [[age, spend, age % 7, int(left == "yes")] for age, spend, _, left in ROWS]
    assert list(read(as_csv([names, *rows])).columns) == list(map(str, names))
    assert len(read(as_csv(rows))) == len(rows)


def test_header_overrides_what_is_detected(model):
    body = as_csv([[7, 3.5, "pro", "no"], *ROWS])
    refused = problem(model.post("train", body, target="no"), 422, "missing_column")
    assert refused["remedies"][0]["option"] == "header"
    assert model.train(body, target="no", header=True)["n_rows"] == len(ROWS)
    assert preview(model, as_csv([NAMES, *ROWS]), header=False)["n_rows"] == len(ROWS) + 1


def test_named_columns_are_taken_in_order_only_when_that_is_asked(plain):
    model, _, expected = plain
    body = as_csv([row[:3] for row in ROWS])
    assert (
        "`header` to false" in problem(model.post("predict", body), 422, "missing_column")["detail"]
    )
    assert model.score(body, header=False)["probabilities"] == expected["probabilities"]


def test_a_preview_lists_the_sheets(model):
    body = sheets(
        About=[["Made in May"]], Train=[NAMES, *ROWS[:20]], Test=[NAMES[:3], *(r[:3] for r in ROWS)]
    )
    previewed = preview(model, body)
    assert (previewed["sheets"], previewed["input"]["sheet"]) == (
        ["About", "Train", "Test"],
        "Train",
    )
    assert preview(model, body, sheet="Test")["n_rows"] == len(ROWS)
    assert preview(model, as_csv([NAMES, *ROWS]))["sheets"] is None


def test_a_merged_cell_counts_in_every_row_that_it_covers(model):
    frame = pd.DataFrame(ROWS, columns=NAMES).sort_values(["plan", "left"])
    frame = frame.set_index(["plan", "left", "age"])
    frame.to_excel(file := io.BytesIO())
    expected = model.train(frame.to_csv(), target="left")
    assert model.train(file.getvalue(), target="left")["coefficients"] == expected["coefficients"]
    assert (
        model.score(file.getvalue())["probabilities"]
        == model.score(frame.to_csv())["probabilities"]
    )


def test_a_title_merged_across_the_table_stays_a_title(model, plain):
    groups = ["age", "Account", None, "left"]
    body = sheets(
        ["A1:D1", "A2:A3", "B2:C2", "D2:D3", "A64:D64"],
        Data=[["Customers"], groups, [None, "spend", "plan", None], *ROWS, ["Source: billing"]],
    )
    assert list(read(body).columns) == NAMES
    assert model.train(body, target="left")["coefficients"] == plain[1]["coefficients"]


def test_a_delimiter_inside_the_cells_does_not_hide_the_header():
    body = as_csv([["tags", "y"], *([f"a{n % 3}|b|c", n % 2] for n in range(20))])
    assert list(read(body).columns) == ["tags", "y"]
    assert list(read(b'a;"b\t";y\n' + b"1;2;x\n" * 5).columns) == ["a", "b", "y"]


def test_a_note_beside_one_row_is_not_learnt(model, plain):
    body = sheets(Data=[NAMES, [*ROWS[0], "check this"], *ROWS[1:]])
    version = model.train(body, target="left")
    assert types(version)["(unnamed 5)"] == "ignored"
    assert version["coefficients"] == plain[1]["coefficients"]


@pytest.mark.parametrize("first", [[None, None, "gold"], [None, None, "basic"]])
def test_an_odd_first_row_to_score_gets_its_score(plain, first):
    rows = [[*NAMES[:3], "region"], [*first, "west"], *[[30, 50, "pro", "north"]] * 60]
    assert len(plain[0].score(as_csv(rows))["predictions"]) == 61


def test_no_cell_of_a_further_header_row_is_stored(model):
    model.train(as_csv([NAMES, ["secret", "secret", "", ""], *ROWS]), target="left")
    assert "secret" not in model.get("export", format="json").text
