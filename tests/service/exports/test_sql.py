"""The SQL export, run by real databases and judged by the server's own scores."""

import csv
import io
import itertools
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import psycopg
import pytest
import sqlglot
from sqlglot import exp

from tests.calls import problem
from tests.datasets import mixed_rows

ENGINES = ["postgres", "sqlite", "duckdb"]
DIALECTS = [*ENGINES, "mysql", "bigquery", "snowflake"]
TYPES = {
    str: "TEXT",
    int: "BIGINT",
    float: "DOUBLE PRECISION",
    Decimal: "NUMERIC(12, 2)",
    bool: "BOOLEAN",
    date: "DATE",
    datetime: "TIMESTAMPTZ",
}
QUICK = {"target": "y", "folds": 2}
slow = pytest.mark.slow


def quoted(name):
    return '"{}"'.format(name.replace('"', '""'))


def as_text(rows):
    return [{key: "" if own is None else str(own) for key, own in row.items()} for row in rows]


def as_csv(rows, delimiter=","):
    writer = csv.DictWriter(file := io.StringIO(), list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(as_text(rows))
    return file.getvalue()


class Engines:
    def __init__(self, url):
        self.url = url

    def connect(self, engine):
        if engine == "sqlite":
            return sqlite3.connect(":memory:")
        connection = duckdb.connect() if engine == "duckdb" else psycopg.connect(self.url)
        connection.execute("SET TIME ZONE 'Asia/Kolkata'")
        return connection

    def run(self, engine, statement, rows, table):
        """The names and rows of the answer. Each column has the type of its cells."""
        kinds = {k: next((type(r[k]) for r in rows if r[k] is not None), str) for k in rows[0]}
        columns = ", ".join(f"{quoted(name)} {TYPES[kind]}" for name, kind in kinds.items())
        values = [list(row.values()) for row in rows]
        with closing(self.connect(engine)) as database:
            database.execute(f"CREATE TABLE {quoted(table)} ({columns})")
            if engine == "postgres":
                with database.cursor().copy(f"COPY {quoted(table)} FROM STDIN") as copy:
                    for row in values:
                        copy.write_row(row)
            else:
                cells = [str(c) if isinstance(c, date | Decimal) else c for r in values for c in r]
                slots = ", ".join([f"({', '.join('?' * len(kinds))})"] * len(rows))
                database.execute(f"INSERT INTO {quoted(table)} VALUES {slots}", cells)
            answer = database.execute(statement)
            return [column[0] for column in answer.description], answer.fetchall()

    def answers(self, model, rows, table="t", engines=ENGINES):
        for engine in engines:
            yield engine, *self.run(engine, export(model, engine, table=table), rows, table)

    def agree(self, model, rows, scored=None, **where):
        """With the server, which is sent the same rows as text unless it has scored them."""
        scored = scored or model.score({"rows": as_text(rows)})
        width = len(scored["classes"])
        for engine, _, answer in self.answers(model, rows, **where):
            probabilities = np.array([row[-width:] for row in answer], float)
            wrong = ~(np.abs(probabilities - scored["probabilities"]) < 1e-11).all(axis=1)
            assert list(itertools.compress(rows, wrong)) == [], engine
            assert [row[-width - 1] for row in answer] == scored["predictions"], engine

    def leave_null(self, model, rows):
        for engine, _, answer in self.answers(model, rows):
            scored = [row for row, own in zip(rows, answer, strict=True) if set(own) != {None}]
            assert scored == [], engine


@pytest.fixture(scope="module")
def engines(postgres):
    return Engines(postgres.new_database())


def export(model, dialect, **query):
    response = model.get("export", format="sql", dialect=dialect, **query)
    assert response.is_success, response.text
    return response.text


def parsed(model, dialect, **query):
    (tree,) = sqlglot.parse(export(model, dialect, **query), dialect)
    assert isinstance(tree, exp.Select)
    assert not any(node.comments for node in tree.walk())
    return tree


def labelled(column, cells, copies=1):
    """Rows in which each of these cells has a risk of its own."""
    chance = np.random.default_rng(0)
    risks = np.linspace(0.1, 0.9, len(cells))
    return [
        {column: cell, "y": bool(chance.random() < risk)}
        for cell, risk in zip(cells, risks, strict=True)
        for _ in range(copies)
    ]


def column_of(name, cells):
    return [{name: cell} for cell in cells]


AWKWARD = [
    {"age": None, "plan": None, "bill": None},
    {"age": 1e300, "plan": "never seen", "bill": -1e200},
    {"age": -1e6, "plan": "GOLD", "bill": 5e-324},
    {"age": 1e4, "plan": "  tRiAl".ljust(26), "bill": float("nan")},
    {"age": 0.1 + 0.2, "plan": " ", "bill": 0.0},
]


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (["no", "是"], {"threshold": 0.3, "positive": "no", "interactions": [["age", "plan"]]}),
        (["a", "b", "c"], {"calibration": "isotonic"}),
        pytest.param([False, True], {"calibration": "isotonic", "threshold": "f1"}, marks=slow),
        pytest.param([3, 7], {"calibration": "platt", "kind": "lda"}, marks=slow),
        pytest.param(["a", "b", "c"], {"l2": 0, "interactions": [["age", "bill"]]}, marks=slow),
        pytest.param(["a", "b", "c"], {"kind": "lda", "calibration": "platt"}, marks=slow),
        pytest.param([1, 2, 3], {"kind": "logistic"}, marks=slow),
        pytest.param([1, 2, 3], {"kind": "logistic", "calibration": "platt"}, marks=slow),
        pytest.param([1, 2, 3], {"l1": 1e6, "features": ["plan"]}, marks=slow),
        pytest.param([0, 1], {"l1": 1e6, "calibration": "isotonic"}, marks=slow),
    ],
    ids=str,
)
def test_every_kind_of_model_scores_as_on_the_server(engines, model, classes, options):
    rows = mixed_rows(0, 200, classes)
    model.train({"rows": rows, **QUICK, **options})
    engines.agree(model, AWKWARD + [{key: row[key] for key in AWKWARD[0]} for row in rows[:50]])


def flexible_rows(n_rows, classes):
    chance, rows = np.random.default_rng(1), []
    for _ in range(n_rows):
        (a, b), kind = chance.normal(size=2).tolist(), int(chance.integers(3))
        when = datetime(2023, 1, 1, tzinfo=UTC) + timedelta(minutes=int(chance.integers(10**6)))
        score = a * a - 1 + 2 * a * b + b * (kind - 1) + (when.weekday() > 4) - (when.hour < 7)
        rows.append(
            {
                "a": None if chance.random() < 0.05 else a,
                "b": -999.0 if chance.random() < 0.05 else b,
                "kind": "pqr"[kind] if chance.random() > 0.01 else f"rare {len(rows)}",
                "when": when if chance.random() > 0.05 else None,
                "y": classes[int(np.clip(score + chance.logistic() + 1, 0, len(classes) - 1))],
            }
        )
    return rows


@pytest.mark.parametrize("classes", ["ny", pytest.param("abc", marks=slow)])
def test_a_flexible_model_scores_typed_and_text_columns_alike(engines, model, classes):
    rows = flexible_rows(1_000, classes)
    pairs = [["a", "b"], ["b", "kind"]]
    model.train({"rows": as_text(rows), **QUICK, "flexible": True, "interactions": pairs})
    encoder = model.get("export", format="json").json()["model"]["encoder"]
    assert any("cycle" in axis for grid in encoder["smooths"] for axis in grid["axes"])
    assert any("sentinels" in number for number in encoder["numbers"])
    rows = [*rows[:100], rows[0] | {"a": 1e300, "b": -1e300, "kind": "new"}]
    engines.agree(model, rows)
    if len(classes) > 2:
        engines.agree(model, as_text(rows))
        for dialect in DIALECTS:
            assert parsed(model, dialect).named_selects[0] == "prediction"


def test_numbers_are_read_as_the_server_reads_them_or_else_the_score_is_null(engines, model):
    cells = [f"${n * 37.5:,.2f}" for n in range(60)] + [""] * 5
    model.train(as_csv(labelled("x", cells)), **QUICK, na_values=["-1", "Néant"])
    blanks = [None, "", " \t", "\xa0", "NA", "nan", "#N/A", "\\N", "?", "-1", "-1.00", "NÉANT"]
    numbers = [
        "5",
        " +5. ",
        ".5",
        "1E3",
        "-2e-2",
        "007",
        "1,234.5",
        "-1,234,567",
        "12345678901234567",
    ]
    money = ["$80.58", "$ 1,200", "-$5", "$-5", "5 $"]
    engines.agree(model, column_of("x", blanks + numbers + money))
    words = ["abc", "12abc", "1 2", "0x10", "1_000", "inf", "1e301", "-", "$", "true", "1e", "--1"]
    marks = ["1,5", "1,23.4", "0,123", "1,2345", "1.2.3", "1.234,5", ",", "€5", "5%", "1$2", "$5$"]
    engines.leave_null(model, column_of("x", words + marks))


@slow
@pytest.mark.parametrize(
    ("trained", "read", "unread"),
    [
        ([f"{n},5 €" for n in range(40)], ["3,25", "1.234,5 €", "1.234", "€7"], ["1,2,3", "1;5"]),
        ([f"{n}.5%" for n in range(40)], ["12%", "12.3 %", "-5%", "0.15"], ["15", "%", "1%%"]),
        ([0, 1] * 20, ["true", "No", " Y", "f", "1.0", "0"], ["maybe"]),
    ],
    ids=["comma", "percent", "flag"],
)
def test_numbers_are_spelt_as_in_training(engines, model, trained, read, unread):
    model.train(as_csv(labelled("x", trained, 2), ";"), **QUICK, numeric="x")
    rows = [{"x": cell, "other": "a"} for cell in read]
    engines.agree(model, rows, model.score(as_csv(rows, ";")))
    engines.leave_null(model, column_of("x", unread))
    for cells in ([0.125, 1.0], [Decimal("0.50")], [1, None]):
        sent = [[cell and float(cell)] for cell in cells]
        engines.agree(model, column_of("x", cells), model.score({"rows": sent}))
    for dialect in DIALECTS:
        parsed(model, dialect)


@slow
@pytest.mark.parametrize(
    "levels",
    [
        ["Month-to-month", "Fiber optic", "Top 10 of", "1 2", "", "it's", "a\\b", "100%", "--"],
        ["AA", "Aa", "aa", "mW", "MW", "kWh", "A", "a", "UK", "n/a", "No"],
        ["Zürich", "Москва", "ΟΔΟΣ", "Straße", "İzmir", "istanbul", "Iğdır", "µg", "是", "😀"],
        ["съешь же ещё этих мягких", "французских булок да выпей чаю", "ξεσκεπάζω την ψυχοφθόρα"],
        ["Yes", "No", ""],
        ["1", "10", "0", "-7", "1.5", "007"],
    ],
    ids=["words", "codes", "letters", "alphabets", "answers", "numbers"],
)
def test_levels_match_where_the_server_matches_them(engines, model, levels):
    options = {"categorical": ["x"], "na_values": ["Unknown", -99]}
    model.train({"rows": labelled("x", levels, 30), **QUICK, **options})
    others = ["12", "100", "1.50", "10.00", "7", "İstanbul", "zurich", "NULL", "true", "N"]
    others += ["UNKNOWN", "-99.0", "fiber  optic", "Fiberoptic", "new"]
    spellings = str, str.lower, str.upper, str.title, str.swapcase, "\u3000 {}\r\n".format
    cells = [spelt(level) for level in levels + others for spelt in spellings]
    engines.agree(model, column_of("x", [None, *cells]))
    for cells in ([1, 0, None], [1.0, 1.5, 10.0], [Decimal("10.00"), Decimal("1.50")]):
        engines.agree(model, column_of("x", cells))
    if "Yes" in levels:
        engines.agree(model, column_of("x", [True, False, None]))


ISO = ["2024-02-29", " 2023-12-31T23:59:59Z", "2024-03-01 05:06", "2023-06-01 01:02:03.456789"]
ISO += ["2024-01-01T00:30:00-05:30", "2024-01-01 12:00:00+02", "2024-01-01 12:00:00.000 -0800"]
NO_DATES = ["2023-02-29", "2024-13-01", "2024-00-10", "2024-01-01 25:00", "2024-01-01 10:61"]
NO_DATES += ["today", "2024-01-01 03:00 pm", "2024-01-01 10:00 est", "2024-01-011", "12", "1/2/24"]


@slow
@pytest.mark.parametrize(
    ("spelt", "read", "unread"),
    [
        (str, ["2024/1/5", "2024.01.15 7:05", "20240131"], ["03/04/2024"]),
        ("{:%d/%m/%Y %H:%M}".format, ["03/04/2024", "3.4.2024 9:30", "13-1-2024"], ["1/13/2024"]),
        ("{:%m/%d/%Y %H:%M}".format, ["03/04/2024", "1/13/2024 9:30"], ["13/1/2024"]),
        (lambda when: int(when.timestamp()), ["1700000000", "1.69e9"], ["1700000000000"]),
    ],
    ids=["iso", "day first", "month first", "epoch"],
)
def test_dates_are_read_in_utc_or_else_the_score_is_null(engines, model, spelt, read, unread):
    rows = [row for row in flexible_rows(600, "ny") if row["when"]]
    trained = [{"when": spelt(row["when"]), "y": row["y"]} for row in rows]
    model.train({"rows": trained, **QUICK, "dates": ["when"]})
    for cells in ([*ISO, "", None, "NA"], read, [date(2023, 5, 6), None], [rows[0]["when"]]):
        engines.agree(model, column_of("when", cells))
    engines.leave_null(model, column_of("when", NO_DATES + unread))
    for dialect in DIALECTS:
        parsed(model, dialect)


HOSTILE = ["a'b\"c", "d\\", "e`; DROP TABLE t; --", "/* %s ? :f $1 _0", "名 前", "c1", "t"]


def test_names_and_levels_stay_data(engines, model):
    chance, table = np.random.default_rng(0), "step0'\"`\\\n--%?"
    rows = [
        {"id\\'": f"row {n}", "y": HOSTILE[n % 3]}
        | {name: HOSTILE[chance.integers(5)] for name in HOSTILE[:3]}
        | {name: chance.normal() for name in HOSTILE[3:]}
        for n in range(120)
    ]
    model.train({"rows": rows, **QUICK, "id_column": "id\\'", "categorical": HOSTILE[:3]})
    scored = model.post("predict_proba", {"rows": rows[:9]}, accept="text/csv").text
    header = next(csv.reader(io.StringIO(scored.removeprefix("\ufeff"))))
    engines.agree(model, rows[:9], table=table)
    for dialect in DIALECTS:
        tree = parsed(model, dialect, table=f"my schema.{table}")
        assert tree.named_selects == header
        source = tree.ctes[0].this
        assert [part.name for part in source.find(exp.Table).parts] == ["my schema", table]
        assert {column.name for column in source.find_all(exp.Column)} == {"id\\'", *HOSTILE}
        assert {"a'b\"c", "d\\"} <= {literal.name for literal in tree.find_all(exp.Literal)}


def test_the_defaults_and_the_refusals(engines, model):
    rows = [row | {"AGE": row["age"] % 7} for row in mixed_rows(0, 60)]
    model.train({"rows": rows, **QUICK})
    response = model.get("export", format="sql")
    assert response.text == export(model, "postgres", table=model.name)
    assert f'"{model.name}-v1.sql"' in response.headers["content-disposition"]
    engines.agree(model, rows, engines=["postgres"])
    same = problem(model.get("export", format="sql", dialect="sqlite"), 422, "cannot_export")
    assert "'age' and 'AGE'" in same["detail"]
    for table in ("a\0b", "a..b"):
        problem(model.get("export", format="sql", table=table), 422, "cannot_export")
    for option in ({"dialect": "sqlite"}, {"table": "t"}):
        refusal = problem(model.get("export", format="json", **option), 422, "invalid_option")
        assert refusal["option"] in option


@slow
def test_a_missing_column_is_an_error_and_not_a_string(engines, model):
    model.train({"rows": mixed_rows(0, 60), **QUICK})
    with pytest.raises(sqlite3.OperationalError, match="plan"):
        list(engines.answers(model, [{"age": 1, "bill": 2}], engines=["sqlite"]))


@slow
def test_what_has_no_sql_is_refused(model):
    for column, cell, options, cause in [
        ("v", lambda n: [n, n % 3], {}, "vectors"),
        ("t", lambda n: f"some words, {n % 5} of them", {"text": ["t"]}, "text"),
    ]:
        rows = [{column: cell(n), "y": n % 2} for n in range(60)]
        version = model.train({"rows": rows, **QUICK, **options})["version"]
        refusal = problem(model.get("export", format="sql", version=version), 422, "cannot_export")
        assert cause in refusal["detail"]


@slow
def test_a_wide_model_runs_up_to_the_limit_of_columns(engines, model):
    chance = np.random.default_rng(0)
    rows = [
        {f"x{n}": cell for n, cell in enumerate(chance.normal(size=1_700).tolist())} | {"y": y % 2}
        for y in range(30)
    ]
    model.train({"rows": rows, **QUICK})
    assert "1,664" in problem(model.get("export", format="sql"), 422, "cannot_export")["detail"]
    engines.agree(model, rows[:2], engines=["sqlite", "duckdb"])


def test_a_model_with_no_id_can_be_given_the_tables(model):
    model.train("x,y\n1,a\n2,b\n3,a\n5,b", **QUICK)
    select = model.get("export", format="sql", dialect="sqlite", table="t", id_column="key").text
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t AS SELECT 'k' AS key, 9 AS x")
        assert database.execute(select).fetchone()[:2] == ("k", "b")
