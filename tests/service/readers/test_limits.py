import io
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.calls import problem

LONG = "x" * 1_000_001


def zipped_workbook(change):
    book, plain, packed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in [("x", "y"), (1, 0), (2, 1)]:
        book.active.append(row)
    book.save(plain)
    with (
        zipfile.ZipFile(plain) as source,
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as out,
    ):
        members = {name: source.read(name) for name in source.namelist()}
        for name, content in change(members).items():
            out.writestr(name, content)
    return packed.getvalue()


def with_rows(members, rows):
    sheet = "xl/worksheets/sheet1.xml"
    return members | {sheet: members[sheet].replace(b"</sheetData>", rows + b"</sheetData>")}


def with_far_cell(members):
    return with_rows(members, b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>')


def with_stray_note(members):
    return with_rows(members, b'<row r="1000000"><c r="W1000000"><v>1</v></c></row>')


def with_repeated_string(members):
    rows = b"".join(b'<row><c r="A%d" t="s"><v>0</v></c></row>' % n for n in range(4, 3000))
    strings = b"<sst><si><t>" + b"x" * 2**20 + b"</t></si></sst>"
    return with_rows(members, rows) | {"xl/sharedStrings.xml": strings}


def claiming_two_gigabytes():
    body = zipped_workbook(dict)
    size_field = body.rindex(b"PK\x01\x02") + 24
    return body[:size_field] + (2**31).to_bytes(4, "little") + body[size_field + 4 :]


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def many_levels():
    names = [f"c{n}" for n in range(210)]
    lines = [",".join([f"v{n % 100}"] * len(names) + [str(n % 2)]) for n in range(300)]
    return "\n".join([",".join([*names, "y"]), *lines])


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (lambda: "x,y\n" + "\n" * 10_000_001, 422, "rows, and the limit is 10,000,000"),
        (lambda: "x," * 10_000 + "y\n1", 422, "columns, and the limit is 10,000"),
        (lambda: "x," * 999 + "y" + "\n" * 200_000, 422, "cells, and the limit"),
        (lambda: "[" + "[]," * 10_000_100, 422, "rows, and the limit"),
        (lambda: {"rows": [{f"k{n}": 1} for n in range(10_001)]}, 422, "columns, and the limit"),
        (lambda: "x,y\n" + "".join(f"1,c{n % 501}\n" for n in range(2000)), 422, "501 classes"),
        (many_levels, 422, "21,000 terms"),
        (lambda: zipped_workbook(with_far_cell), 422, "stray cells"),
        (lambda: zipped_workbook(with_stray_note), 422, "A1 to W1000000"),
        (lambda: f"x,y\n1,0\n{LONG},1", 422, "row 2, column 'x' is over the limit of 1,000,000"),
        (lambda: {"rows": [{"x": LONG, "y": 1}]}, 422, "1,000,000 characters"),
        (lambda: "x,y\n1,0\n" + "a b " * 1_100_000, 422, "Line 3 is over the limit of 4 MB"),
        (lambda: parquet(x=[LONG], y=[1]), 422, "1,000,000 characters"),
        (lambda: zipped_workbook(with_repeated_string), 413, "unpacks"),
        (claiming_two_gigabytes, 413, "unpacks"),
        (lambda: parquet(y=pa.nulls(10_000_001, pa.int8())), 422, "rows, and the limit"),
    ],
)
def test_input_past_a_limit_is_refused(model, body, status, words):
    response = model.post("train", body(), "application/octet-stream", target="y")
    code = "body_too_large" if status == 413 else "limit_exceeded"
    assert words in problem(response, status, code)["detail"]


def test_an_empty_formatted_cell_far_away_costs_nothing(model):
    far = b'<row r="1048576"><c r="XFD1048576" s="0"/></row>'
    assert (
        model.train(zipped_workbook(lambda members: with_rows(members, far)), target="y")["n_rows"]
        == 2
    )


def test_a_long_value_repeated_in_parquet_counts_once_against_the_limit(model):
    """Written out in every row, it would be 5 GB, and refused."""
    indices = pa.array([0, 1] * 50_000)
    note = pa.DictionaryArray.from_arrays(indices, ["x" * 100_000, "z"])
    assert model.train(parquet(note=note, y=indices), target="y", folds=0)["metrics"]["auc"] == 1


def test_the_quick_path_keeps_the_limit_on_rows(model):
    model.train({"rows": [[0], [1]], "labels": [0, 1]})
    body = b'{"rows": [' + b"[1]," * 10_000_000 + b"[1]]}"
    refusal = problem(model.post("predict", body, "application/json"), 422, "limit_exceeded")
    assert "10,000,001 rows" in refusal["detail"]
