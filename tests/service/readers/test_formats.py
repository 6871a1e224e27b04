"""One table, saved in every way that people save one, must give one model and the same scores."""

import csv
import datetime
import gzip
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from linserve.readers.formats import read_file
from linserve.readers.options import Expected, ReadOptions
from linserve_core.errors import LinserveError
from tests.calls import ModelCalls, estimates, ok, problem, types, warned
from tests.files import XLSX, as_ods, as_xls, sheets, zipped

HEADER = ["ref", "joined", "spend", "rate", "visits", "city", "zip", "vip", "left"]


def make_rows():
    rng = np.random.default_rng(0)
    rows = []
    for number in range(60):
        spend = round(float(rng.normal(1500, 900)), 2)
        rows.append(
            [
                f"C-{number * 7919 % 1000:03}",
                datetime.date(2024, 1, 1) + datetime.timedelta(number * 5),
                None if number % 11 == 5 else spend,
                int(rng.integers(1, 999)) / 1000,
                int(rng.integers(0, 2500)),
                str(rng.choice(["Zürich", "New York", "None", 'a, "b"; c', ""])) or None,
                str(rng.choice(["00123", "123", "04560"])),
                bool(rng.random() < 0.4),
                "yes" if spend + rng.normal(0, 900) > 1500 else "no",
            ]
        )
    return rows


ROWS = make_rows()


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


def delimited(rows, delimiter=",", end="\n", encoding="utf-8", above="", spell=None, **dialect):
    spell = spell or {}
    file = io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, lineterminator=end, **dialect)
    writer.writerow(HEADER)
    for row in rows:
        cells = zip(HEADER, row, strict=True)
        writer.writerow(["" if v is None else spell.get(name, str)(v) for name, v in cells])
    return (above + file.getvalue()).encode(encoding), "text/csv"


def by_line(change, **options):
    def write(rows):
        lines = delimited(rows, **options)[0].decode().splitlines()
        return "\n".join(change(lines)).encode(), "text/csv"

    return write


def records(rows):
    return json.loads(
        json.dumps([dict(zip(HEADER, row, strict=True)) for row in rows], default=str)
    )


def parquet(rows, encodings=None, **casts):
    columns = {name: pa.array([row[index] for row in rows]) for index, name in enumerate(HEADER)}
    columns |= {name: columns[name].cast(type) for name, type in casts.items()}
    file = io.BytesIO()
    options = {"column_encoding": encodings, "use_dictionary": not encodings}
    pq.write_table(pa.table(columns), file, row_group_size=25, **options)
    return file.getvalue(), "application/vnd.apache.parquet"


EUROPEAN = {
    "spend": lambda v: german(f"{v:,.2f} €"),
    "rate": lambda v: german(f"{v * 100:.1f} %"),
    "visits": lambda v: german(f"{v:,}"),
    "joined": lambda v: v.strftime("%d.%m.%Y"),
}
AMERICAN = {
    "spend": lambda v: f"(${-v:,.2f})" if v < 0 else f"${v:,.2f}",
    "rate": lambda v: f"{v:.1%}",
    "visits": lambda v: f"{v:,}",
    "joined": lambda v: v.strftime("%b %d, %Y"),
    "vip": lambda v: str(v).upper(),
}
FRENCH = {
    "spend": lambda v: f"{v:,.2f}".replace(",", "\u202f").replace(".", ","),
    "rate": lambda v: german(str(v)),
}
WAYS = {
    "comma": delimited,
    "crlf": lambda rows: delimited(rows, end="\r\n"),
    "cr": lambda rows: delimited(rows, end="\r"),
    "tab": lambda rows: delimited(rows, "\t"),
    "pipe": lambda rows: delimited(rows, "|"),
    "space": lambda rows: delimited(rows, " ", quoting=csv.QUOTE_ALL),
    "bom": lambda rows: delimited(rows, encoding="utf-8-sig"),
    "utf-16": lambda rows: delimited(rows, "\t", "\r\n", "utf-16"),
    "utf-16-be": lambda rows: delimited(rows, encoding="utf-16-be", above="\ufeff"),
    "german excel": lambda rows: delimited(rows, ";", "\r\n", "cp1252", spell=EUROPEAN),
    "american excel": lambda rows: delimited(rows, end="\r\n", spell=AMERICAN),
    "french": lambda rows: delimited(rows, ";", spell=FRENCH),
    "exponents": lambda rows: delimited(rows, spell={"spend": "{:.6e}".format, "visits": float}),
    "sep line": lambda rows: delimited(rows, ";", above="sep=;\r\n"),
    "titles": lambda rows: delimited(rows, above="Customers, 2024\nTarget:,left\n,,,,,,,,\n\n"),
    "empty rows": by_line(lambda lines: [*lines[:2], "", ",,,,,,,,", *lines[2:], ",,,,,,,,", ""]),
    "spaces-only line": by_line(lambda lines: [lines[0], "  ", *lines[1:]]),
    "trailing delimiters": by_line(lambda lines: [lines[0], *(f"{line}," for line in lines[1:])]),
    "padded": by_line(
        lambda lines: [line.replace('"\t"', '", "') for line in lines],
        delimiter="\t",
        quoting=csv.QUOTE_ALL,
    ),
    "pandas index": by_line(
        lambda lines: [f",{lines[0]}", *(f"{n},{line}" for n, line in enumerate(lines[1:]))]
    ),
    "r row names": by_line(
        lambda lines: [lines[0], *(f'"{n}" {line}' for n, line in enumerate(lines[1:], 1))],
        delimiter=" ",
        quoting=csv.QUOTE_ALL,
    ),
    "xlsx": lambda rows: (sheets(Data=[HEADER, *rows]), XLSX),
    "xlsx with titles": lambda rows: (
        sheets(Cover=[["left"]], Data=[["Customers"], [], HEADER, *rows]),
        XLSX,
    ),
    "xls": lambda rows: (as_xls([HEADER, *rows]), "application/vnd.ms-excel"),
    "ods": lambda rows: (as_ods([HEADER, *rows]), "application/octet-stream"),
    "gzip": lambda rows: (gzip.compress(delimited(rows)[0]), "application/gzip"),
    "zip": lambda rows: (
        zipped({"a/rows.csv": delimited(rows)[0], "README.txt": "", "__MACOSX/._rows.csv": ""}),
        "application/zip",
    ),
    "parquet": parquet,
    "parquet narrow": lambda rows: parquet(
        rows, rate=pa.float32(), visits=pa.int16(), city=pa.large_string()
    ),
    "parquet with deltas": lambda rows: parquet(
        rows,
        {"zip": "DELTA_BYTE_ARRAY", "left": "DELTA_LENGTH_BYTE_ARRAY", "ref": "DELTA_BYTE_ARRAY"},
    ),
    "json lines": lambda rows: (
        "\r\n".join(map(json.dumps, records(rows))),
        "application/x-ndjson",
    ),
    "json list with bom": lambda rows: (
        json.dumps(records(rows)).encode("utf-8-sig"),
        "application/json",
    ),
    "json in utf-16": lambda rows: (json.dumps({"rows": records(rows)}).encode("utf-16"), ""),
}
ways = pytest.mark.parametrize("write", WAYS.values(), ids=WAYS)


@pytest.fixture(scope="module")
def reference(server):
    model = ModelCalls(server.client, "reference")
    version = model.train({"rows": records(ROWS), "target": "left"})
    return model, version, model.score({"rows": records(ROWS)})


def test_the_reference_is_typed_as_meant(reference):
    _, version, scores = reference
    assert types(version) == {
        **dict.fromkeys(["ref", "joined"], "ignored"),
        **dict.fromkeys(["spend", "rate", "visits"], "number"),
        **dict.fromkeys(["city", "zip", "vip"], "category"),
    }
    terms = {"spend=(blank)", "city=None", "city=(blank)", "zip=00123", "zip=123", "vip=true"}
    assert terms <= estimates(version).keys()
    assert scores["ids"] == [row[0] for row in ROWS]


@ways
def test_trains_the_same_model(model, reference, write):
    _, expected, scores = reference
    version = model.train(*write(ROWS), target="left")
    assert version["coefficients"] == expected["coefficients"]
    assert version["metrics"] == expected["metrics"]
    assert model.score({"rows": records(ROWS)})["probabilities"] == scores["probabilities"]


@ways
def test_scores_the_same_together_and_alone(reference, write):
    model, _, expected = reference
    scores = model.score(*write(ROWS))
    assert (scores["ids"], scores["probabilities"]) == (expected["ids"], expected["probabilities"])
    judged = ok(model.post("metrics", *write(ROWS)))
    assert judged["log_loss"] == ok(model.post("metrics", {"rows": records(ROWS)}))["log_loss"]
    for index in (0, 5, 17):
        alone = model.score(*write([ROWS[index]]))
        assert alone["probabilities"] == [expected["probabilities"][index]]


@pytest.mark.parametrize(
    ("way", "filename", "media_type"),
    [
        ("german excel", "Kunden.CSV", "application/vnd.ms-excel"),
        ("xlsx", "客户.xlsx", "application/octet-stream"),
        ("gzip", "rows.csv.gz", "application/x-gzip"),
        ("parquet", "part-0", "application/octet-stream"),
        ("json lines", "rows.jsonl", "application/octet-stream"),
    ],
)
def test_multipart_uploads(model, reference, way, filename, media_type):
    files = {"file": (filename, WAYS[way](ROWS)[0], media_type)}
    path = f"/models/{model.name}"
    version = ok(model.client.post(f"{path}/train", files=files, data={"target": "left"}))
    assert version["coefficients"] == reference[1]["coefficients"]
    scores = ok(model.client.post(f"{path}/predict", files=files))
    assert scores["predictions"] == reference[2]["predictions"]


def test_the_answer_says_how_the_file_was_read(model):
    body, _ = delimited(ROWS, ";", "\r\n", "cp1252", "Kunden\r\n", EUROPEAN)
    reading = {
        "format": "csv",
        "encoding": "cp1252",
        "delimiter": ";",
        "decimal": ",",
        "sheet": None,
        "header_line": 2,
        "empty_rows": 1,
        "left_out_rows": 0,
    }
    assert model.train(body + b";;;;;;;;", target="left")["input"] == reading
    assert model.score(body + b";;;;;;;;")["input"] == reading


def test_sheets_that_could_have_been_meant_are_named(model):
    file = sheets(
        April=[("x", "y"), (1, "a"), (5, "b")], March=[("x", "y"), (1, "a"), ("one", "b")]
    )
    assert ("other_sheets", None) in warned(model.train(file, XLSX, target="y"))
    broken = model.post("train", file, XLSX, target="y", sheet="March")
    assert "row 2 (line 3 of the file)" in problem(broken, 422, "invalid_number")["detail"]
    problem(model.post("train", file, XLSX, target="y", sheet="May"), 422, "invalid_option")


@pytest.mark.parametrize(("number", "look"), [(1.7e9, "[h]:mm:ss"), (-1.7e12, "yyyy-mm-dd")])
def test_a_number_too_large_for_its_date_format_gets_its_line_named(number, look):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for row in [(), (None, "x", "y"), (None, 1, "a"), (None, number, "b"), (None, 2, "b")]:
        workbook.active.append(row)
    workbook.active["B4"].number_format = look
    workbook.save(file)
    with pytest.raises(
        LinserveError, match=r"Line 4 of the sheet 'Sheet' .* Format it as a number"
    ):
        read_file(file.getvalue(), "xlsx", ReadOptions(), Expected())


@pytest.mark.parametrize("way", ["xlsx", "xls", "ods", "gzip", "zip", "parquet"])
def test_a_damaged_binary_file_never_crashes(reference, way):
    body, media_type = WAYS[way](ROWS)
    model, rng = reference[0], np.random.default_rng(0)
    problem(model.post("predict", body[: len(body) // 2], media_type), 422, "unreadable_file")
    for index in rng.integers(4, len(body) - 4, 60):
        damaged = body[:index] + rng.bytes(4) + body[index + 4 :]
        assert model.post("predict", damaged, media_type).status_code in (200, 413, 415, 422)


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ('x,n,y\n1,"a,p\n2,b,q\n3,"c",p\n4,d,q\n', "unreadable_file", "quote in row 1 (line 2"),
        ('x,n,y\n1,a,p\n2,b,"q\n3,c,p\n', "unreadable_file", "quote in row 2 (line 3"),
        ("x,y\n1,a\n\n2,5,b\n3,a\n", "invalid_rows", "Row 2 (line 4 of the file) has 3 cells"),
        ("x,z,y\n1,2,a\n2,2,b\n3,1", "invalid_rows", "Row 3 (line 4 of the file) has 2 cells"),
        ("x,y\n1,100,a\n2,300,b\n", "invalid_rows", "Put quotes"),
        ("1,2,a\n3,4,b\n", "missing_column", "row of column names"),
        ("x,y", "no_rows", "--data-binary"),
        ("x,y\n,\n", "no_rows", "no rows"),
        (" \n\n", "no_rows", "empty"),
        ("x;y\n1.234;a\n2.345;b\n", "ambiguous_number", "`decimal`"),
        ("x;y\n1,234;a\n2,345;b\n", "ambiguous_number", "`decimal`"),
        ("x\ty\n950\ta\n12.500\tb\n", "ambiguous_number", "row 2"),
        ('x,n,y\n950,1,a\n"1,234","1,2",b\n', "ambiguous_number", "'x'"),
        ("x;n;y\n950;1.5;a\n1.234;2.1;b\n", "ambiguous_number", "'x'"),
        ("x,y\n45.000 €,a\n46.500 €,b\n", "ambiguous_number", "'x'"),
        ('x,y\n1,a\n2,"b\n', "unreadable_file", "quote in row 2"),
        ("x,z,Flag y\n1,2,a\n2,3,b", "missing_column", "'Flag y'"),
        ("x;y\n1,5;a\n2.5;b\n3,5;b\n", "invalid_number", "row 2"),
        ("x,y\n$5,a\n€6,b\n", "invalid_number", "another unit"),
        ("x,y\n5%,a\n6,b\n", "invalid_number", "no % sign"),
        ("x,y\n5,a\n1e999,b\n", "invalid_number", "infinite"),
    ],
)
def test_broken_or_ambiguous_text_gets_its_cause_named(model, text, code, words):
    assert words in problem(model.post("train", text, target="y"), 422, code)["detail"]


def test_a_stated_decimal_mark_is_used_and_remembered(model):
    file = "x;y\n1,234;a\n2,345;b\n"
    model.train(file, target="y", decimal=",")
    expected = model.score({"rows": [[1.234], [2.345]]})
    assert expected["predictions"] == ["a", "b"]
    assert model.score(file)["probabilities"] == expected["probabilities"]
    assert model.score("x\n1,234\n2,345")["probabilities"] == expected["probabilities"]
    assert model.score("x,n\n1.234,a\n2.345,b\n40,c\n2.500,d")["predictions"] == list("abbb")
    assert model.score(file, decimal=".")["predictions"] == ["b", "b"]


@pytest.mark.parametrize(
    ("spell", "delimiter", "right", "doubtful"),
    [
        ("{}000", ",", ["x\n45000", "x,n\n45000.0,a"], ["x\tn\n45.000\ta", "x;n\n45.000;a"]),
        ("{}.000,50", ";", ["x;n\n45.000;a", "x\n45000"], ["x\tn\n45.000\ta", "x,n\n45.000,a"]),
        ("{}.5%", ",", ["x\n45%", "x\n0.45"], ["x\n45"]),
        ("0.{}", ",", ["x\n45%", "x\n0.45"], []),
        ("{}", ",", ["x\n45", "x\tn\n45.000\ta", "x\n$45"], ["x\n45%"]),
        ("{},5", ";", ["x;n\n45,000;a", "x,n\n45.000,a"], ["x;n\n45.000;a", 'x,n\n"45,000",a']),
        ("${}", ",", ["x\n45", "x\n45 USD"], ["x\n¥45"]),
    ],
)
def test_a_lone_row_is_read_as_training_was_or_refused(model, spell, delimiter, right, doubtful):
    rows = "".join(f"{spell.format(n)}{delimiter}{n // 5 % 2}\n" for n in [41, 47, 52, 38, 44, 58])
    model.train(f"x{delimiter}y\n{rows}", target="y")
    assert len({str(model.score(file)["probabilities"]) for file in right}) == 1
    assert [model.post("predict", file).status_code for file in doubtful] == [422] * len(doubtful)


def test_csv_scores_without_an_id_stay_level_with_the_rows_sent(model):
    model.train("x,y\n1,a\n5,b\n", target="y")
    lines = model.post("predict", "x,n,n\n1,,\n,,\n5,,\n,,\n", accept="text/csv").text.splitlines()
    assert [line[:1] for line in lines] == ["p", "a", "", "b"]


def test_excel_may_hold_a_padded_code_as_a_number(model):
    model.train("zip,y\n00123,a\n04560,b\n", target="y")
    scores = model.score(sheets(Sheet=[["zip"], [123], [4560]]))
    assert (scores["predictions"], warned(scores)) == (["a", "b"], {("merged_spellings", "zip")})


def test_a_summary_sheet_gives_way_to_the_data(model):
    data = [["x", "y"], *([n % 7, n % 2] for n in range(40))]
    assert model.train(sheets(Pivot=data[:3], Data=data), target="y")["input"]["sheet"] == "Data"


def test_parquet_leaves_out_the_pandas_index_and_lists(model):
    frame = pd.DataFrame({"x": np.arange(90) % 7, "tags": [["a"]] * 90, "y": np.arange(90) // 45})
    frame["month"] = pd.period_range("2020-01", periods=90, freq="M")
    version = model.train(frame.sample(frac=0.3, random_state=0).to_parquet(), target="y")
    assert types(version) == {
        "(unnamed 1)": "ignored",
        "x": "number",
        "tags": "ignored",
        "month": "ignored",
    }


def test_a_time_zone_that_the_machine_lacks_still_orders_the_rows(model):
    def train(zone):
        at = pa.array(np.arange(60) * 7919 % 60 * 3600, pa.timestamp("s", zone))
        table = pa.table({"at": at, "x": np.arange(60) % 7, "y": np.arange(60) % 3 > 0})
        pq.write_table(table, file := io.BytesIO())
        return model.train(file.getvalue(), target="y", order_by="at")["metrics"]

    assert train("Mars/Olympus") == train("UTC")


def test_a_line_break_inside_quotes_stays_in_its_cell(model):
    version = model.train('x,y\n1,"a\nb"\n2,c\n3,"a\r\nb"\n', target="y")
    assert (version["n_rows"], version["classes"]) == (3, ["a b", "c"])


def test_a_blank_line_in_a_single_column_is_a_row(model):
    model.train("city,y\nNew York,a\nSan Jose,b\n,c\n" + "New York,a\n", target="y")
    assert len(model.score("city\nNew York\n\nSan Jose\n\n")["predictions"]) == 3
    assert len(model.score('city\nNew York\n""\n')["predictions"]) == 2


def test_csv_scores_keep_formulas_as_text(model):
    rows = [{"id": "a", "x": n % 2, "y": ["=1+1", "是"][n % 2]} for n in range(6)]
    model.train({"rows": rows, "target": "y", "id_column": "id"})
    ids = ["=cmd|' /C calc'!A0", "+1", " @x", "-5", "a;=b", 'say "hi"\n', None]
    body = {"rows": [{"id": id, "x": 0} for id in ids] + [{"id": -7, "x": None}]}
    response = model.post("predict", body, accept="text/csv, */*")
    header, *lines = csv.reader(io.StringIO(response.content.decode("utf-8-sig"), newline=""))
    assert header == ["id", "prediction", "probability_=1+1", "probability_是"]
    safe = ["'=cmd|' /C calc'!A0", "'+1", "' @x", "-5", "a;=b", 'say "hi"\n', "", "-7"]
    assert [line[0] for line in lines] == safe
    assert lines[0][1] == "'=1+1"
    assert [list(map(float, line[2:])) for line in lines] == model.score(body)["probabilities"]
    assert response.headers["linserve-warnings"] == "blank_values"
    assert (
        ok(model.post("predict", body, accept="text/csv;q=0.5, application/json"))["ids"][-1] == -7
    )
