"""A few rows of a frame go as JSON, and must score as they do in Parquet."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import linserve
from linserve.client import frames
from tests.calls import ModelCalls

_rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "id": np.arange(60) + 2**60,
        "age": np.where(np.arange(60) % 7, _rng.normal(40, 9, 60), np.nan),
        "dose": _rng.choice([0.1, 0.2, 0.3], 60),
        "plan": pd.Categorical(_rng.choice(["basic", "pro", None], 60)),
        "paid": _rng.random(60) < 0.5,
    }
)


@pytest.fixture(scope="module")
def client(server):
    labelled = FRAME.assign(y=_rng.integers(0, 2, 60)).to_parquet()
    ModelCalls(server.client, "framed").train(
        labelled, target="y", categorical="dose", id_column="id", folds=0
    )
    with linserve.Client(server.url) as connected:
        yield connected


@pytest.mark.parametrize(
    ("frame", "is_json"),
    [
        (FRAME, True),
        (pl.from_pandas(FRAME), True),
        (FRAME.astype({"dose": "float32"}), False),
        (FRAME.astype({"dose": "float32[pyarrow]"}), False),
        (FRAME.set_index("id"), False),
        (FRAME.assign(unused=np.inf), False),
        (FRAME.assign(day=pd.Timestamp("2026-01-01")), False),
    ],
)
def test_it_scores_alike(client, monkeypatch, frame, is_json):
    small = client.predict_proba("framed", frame)
    monkeypatch.setattr(frames, "_MOST_ROWS_AS_JSON", 0)
    large = client.predict_proba("framed", frame)
    assert ("input" not in small) == is_json
    assert [small[key] for key in ("ids", "probabilities", "warnings")] == [
        large[key] for key in ("ids", "probabilities", "warnings")
    ]


def test_a_series_is_one_row_or_holds_rows(client):
    whole = client.predict_proba("framed", FRAME[3:5])["probabilities"]
    assert client.predict_proba("framed", FRAME.iloc[3])["probabilities"] == whole[:1]
    records = pd.Series(FRAME[3:5].to_dict("records"), index=[7, 8])
    assert client.predict_proba("framed", records)["probabilities"] == whole
    with pytest.raises(linserve.Error, match="a column or a row"):
        client.predict("framed", FRAME["dose"])


def test_a_series_of_single_precision_keeps_its_levels(client):
    doses = pd.DataFrame({"dose": [0.1, 0.2, 0.3] * 20, "x": range(60)}, dtype="float32")
    client.train("doses", doses, labels=doses.dose > 0.15, categorical="dose", folds=0)
    row, frame = (client.predict_proba("doses", own) for own in (doses.iloc[1], doses[1:2]))
    assert (row["probabilities"], row["warnings"]) == (frame["probabilities"], [])
