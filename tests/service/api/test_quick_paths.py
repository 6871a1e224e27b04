"""A quick path may decline, but whatever it answers, the ordinary one must answer too."""

import asyncio
import json

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linserve.app import create_app
from linserve.prediction_log.inputs import Inputs
from linserve.readers import text_cells
from linserve.readers.numerals import read_numeral
from linserve.readers.table import Reading, numbered_table
from linserve.registry.artifact import load_artifact
from linserve.registry.store import Stored
from linserve.requests import ScoreOptions, Upload
from linserve.schema import plain_rows
from linserve.schema.column_typing.profile import ColumnProfile
from linserve.schema.column_typing.router import infer_role
from linserve.schema.numbers import read_numbers
from linserve.settings import Settings
from linserve.use_cases import predict as scoring
from linserve_core import LinserveError
from tests.calls import ModelCalls, ok
from tests.datasets import noisy_classes

GOOD = {
    "id": st.sampled_from(["A1", 7, ""]),
    "age": st.floats(-30, 110) | st.integers(0, 100),
    "fee": st.none() | st.floats(-1, 2),
    "plan": st.sampled_from(["basic", "Pro", None]),
    "paid": st.booleans(),
    "rank": st.sampled_from([1, 2, "1"]),
    "day": st.sampled_from(["2026-01-20", "2026-01-21T08:00Z", "20 Jan 2026", None]),
    "note": st.sampled_from(["x", [1], {"a": 1}, None]),
}
ODD = st.sampled_from(
    [
        None,
        True,
        1,
        1.0,
        -0.0,
        2**53 + 1,
        10**30,
        999,
        1e305,
        "",
        " ",
        "1",
        "1,5",
        "pro",
        "true",
        [],
        [1],
        {},
    ]
)
ODD_NAMES = st.sampled_from(["age ", "Age", "ID", "id ", "", "fee", "x0"])
EXTRA_KEYS = [{"threshold": 0.9}, {"columns": None}, {"labels": [1]}, {"rows": "ab"}, {"rows": {}}]


@pytest.fixture(scope="module")
def artifacts(server):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": [f"C{n}" for n in range(90)],
            "plan": rng.choice(["basic", "Pro", None], 90),
            "age": rng.normal(40, 9, 90),
            "fee": np.where(rng.random(90) < 0.2, np.nan, rng.random(90)),
            "paid": rng.random(90) < 0.5,
            "rank": rng.integers(1, 3, 90),
            "y": rng.integers(0, 2, 90),
        }
    )
    trainings = [
        (frame, {"categorical": "rank", "calibration": "platt"}),
        (frame[["age", "fee"]].assign(y=np.arange(90) % 3), {}),
        (frame[["id", "age", "y"]], {"id_column": "age", "features": "age"}),
        (frame[["plan", "y"]], {}),
        (frame[["plan", "age", "y"]], {"na_values": [999, "pro"]}),
        (
            frame[["age", "y"]].assign(day=[f"2026-01-{n % 20 + 10}" for n in range(90)]),
            {"dates": "day"},
        ),
        (frame[["age", "y"]].assign(fee="12%"), {}),
    ]
    model, found = ModelCalls(server.client, "quick"), []
    for table, options in trainings:
        model.train(table.to_csv(index=False), target="y", **options)
        found.append(load_artifact(model.get("export").content))
    return found


@st.composite
def documents(draw, features):
    def rarely():
        return draw(st.integers(0, 11)) == 11

    shape, names = draw(st.sampled_from(["records", "columns", "bare"])), features
    if shape != "bare":
        names = draw(
            st.permutations(sorted({*features, *draw(st.sets(st.sampled_from(sorted(GOOD))))}))
        )
    rows = [[draw(GOOD[name]) for name in names] for _ in range(draw(st.integers(1, 3)))]
    while rarely() or rarely() or rarely():
        draw(st.sampled_from(rows))[draw(st.integers(0, len(names) - 1))] = draw(ODD)
    if rarely():
        names, rows = [*names, draw(ODD_NAMES)], [[*row, draw(ODD)] for row in rows]
    if rarely():
        rows[0].append(rows[-1].pop())
    if shape == "records":
        rows = [dict(zip(names, row, strict=False)) for row in rows]
    if rarely():
        rows.append(draw(ODD))
    document = {"rows": rows} | ({"columns": names} if shape == "columns" else {})
    if shape == "records" and rarely():
        return rows
    return document | (draw(st.sampled_from(EXTRA_KEYS)) if rarely() else {})


def test_plain_json_is_scored_just_as_the_ordinary_path_scores_it(artifacts, monkeypatch):
    monkeypatch.setattr(plain_rows, "_BYTES_FOR_BULK", 0)
    taken, mended = [], []

    @settings(max_examples=350)
    @given(st.data())
    def check(data):
        artifact = data.draw(st.sampled_from(artifacts))
        body = json.dumps(data.draw(documents(artifact.layout.features))).encode()
        upload = Upload(body, "application/json", "", ScoreOptions())
        stored = Stored(None, artifact, None, 0)
        rows = scoring.read_if_plain(stored, upload)
        taken.append(rows is not None)
        if rows:
            _, ordinary = scoring.read_rows(stored, upload)
            score = artifact.model.predict_proba
            assert score(rows.features).tolist() == score(ordinary.features).tolist()
            assert list(rows.notices) == ordinary.notices
            assert (rows.unseen or {}, rows.out_of_range or {}) == (
                ordinary.unseen,
                ordinary.out_of_range,
            )
            assert (rows.reading and rows.reading.decimal) == ordinary.reading.decimal
            logged = [Inputs.of(artifact.model.encoder, [own]).listed() for own in (rows, ordinary)]
            assert logged[0] == logged[1]
            mended.append(rows.reading is not None)
            assert rows.blanks == ordinary.blanks
            assert repr(rows.ids) == repr(ordinary.ids)

    check()
    assert 0.25 < np.mean(taken) < 0.9
    assert sum(mended) > 10


@pytest.mark.parametrize(
    "rows",
    ["[[1, [2]], [3, 4]]", "[[1], [2, 3, 4]]", '["ab", "cd"]', "[[1, true]]", '[{"a": 1, "b": 2}]'],
)
def test_the_bulk_reader_is_not_fooled_by_numbers_that_flatten_to_the_right_count(artifacts, rows):
    assert artifacts[1].plain_reader.read(f'{{"rows": {rows}}}'.encode() + b" " * 5000) is None


def test_requests_that_are_scored_together_each_get_their_own_answer(server, model):
    X, y = noisy_classes(0)
    for labels in (y, 1 - y):
        model.train({"rows": X.tolist(), "labels": labels.tolist()})
    calls = [
        (
            {"rows": X[n : n + 1 + n % 3].tolist()},
            [{}, {"threshold": 0.9}, {"version": 1}][n % 4 % 3],
        )
        for n in range(40)
    ]
    app = create_app(Settings(data_dir=server.data_dir))

    async def together():
        # In process, where they are sure to arrive in one turn of the event loop.
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
        path = f"/models/{model.name}/predict_proba"
        async with app.router.lifespan_context(app):
            answers = await asyncio.gather(*(client.post(path, json=b, params=q) for b, q in calls))
            return list(map(ok, answers)), (await client.get("/metrics")).text

    answers, metrics = asyncio.run(together())
    # `decimal` sends them the ordinary way.
    assert answers == [model.score(body, **query, decimal=".") for body, query in calls]
    assert f'rows_scored_total{{model="{model.name}"}} 79.0' in metrics


@given(st.from_regex(r"-?[0-9]{1,5}(\.[0-9]{1,5})?", fullmatch=True) | st.floats().map(repr))
def test_a_plain_numeral_is_read_as_a_padded_one_is(text):
    assert repr(read_numeral(text)) == repr(read_numeral(f" {text}"))


def test_a_column_of_decimals_is_read_just_as_any_other_text_is(monkeypatch):
    monkeypatch.setattr(text_cells, "_CELLS_TO_PROVE_POINT", 2)
    whole = st.integers(-3, 3).map(str) | st.integers(-(10**17), 10**17).map(str) | st.just("")
    usual = st.floats(-1e9, 1e9).map(repr) | st.sampled_from(["0.5", "1.234", "12", "007", ""])
    odd = st.text("0123456789.,eE+- ", max_size=8) | st.sampled_from(
        [
            "nan",
            "inf",
            "NA",
            "1e999",
            "1e0001",
            "0x10",
            "1_0",
            "1" * 70 + ".5",
            "5.",
            ".5",
            "$1",
            "1d2",
            "1.234e6",
            "-0",
            "01",
        ]
    )
    taken = []

    def outcome(cells):
        table = numbered_table(
            ["x"], [cells], len(cells.blanks()), Reading(format="csv", delimiter=";")
        )
        try:
            role = infer_role(ColumnProfile(table, "x"))
            numbers = read_numbers(table, ["x"], None, {})
        except LinserveError as error:
            return error.args
        return role, repr(numbers.matrix.tolist()), numbers.decimal, cells.distinct()[0]

    @settings(max_examples=200)
    @given(
        st.lists(usual, min_size=2, max_size=6) | st.lists(whole, min_size=2, max_size=6),
        st.lists(odd, max_size=1),
    )
    def check(cells, odd_cells):
        text = pa.chunked_array([cells, odd_cells], pa.string())
        beside = [pa.chunked_array([[cell] * len(text)]) for cell in ("0.5", "7")]
        quick = text_cells.cells_from_text([beside[0], text, beside[1]])[1]
        plain = text_cells.TextCells.from_arrow(text)
        taken.append(isinstance(quick, text_cells.DecimalCells))
        assert outcome(quick) == outcome(plain)
        assert outcome(quick.take(np.array([1])))[:3] == outcome(plain.take(np.array([1])))[:3]

    check()
    assert np.mean(taken) > 0.2
