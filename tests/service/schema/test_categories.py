"""Digits that are codes, and categories that a frame declares."""

import numpy as np
import pandas as pd
import pytest

import linserve
import linserve_core
from tests.calls import estimates, types

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "region": pd.Categorical(RNG.choice([1, 2, 3], 90), [3, 1, 9, 2]),
        "size": pd.Categorical(RNG.choice(["low", "mid", "high"], 90), ["low", "mid", "high"]),
        "y": pd.Categorical(RNG.choice([0, 1], 90)),
    }
)
SIZES = ["size=low", "size=mid", "size=high"]


@pytest.mark.parametrize("as_source", [False, True])
def test_parquet_keeps_a_frames_categories(model, source_root, as_source):
    FRAME.to_parquet(path := source_root / f"{model.name}.parquet", row_group_size=2)
    version = model.train({"source": path.name} if as_source else path.read_bytes(), target="y")
    assert list(estimates(version))[1:] == ["region=1", "region=2", "region=3", *SIZES]


def test_the_client_and_fit_keep_the_order_of_the_levels(server, model):
    terms = ["(intercept)", "region=3", "region=1", "region=2", *SIZES]
    with linserve.Client(str(server.client.base_url)) as client:
        version = client.train(model.name, FRAME, target="y")
        assert (list(estimates(version)), version["classes"]) == (terms, [0, 1])
        assert client.predict(model.name, FRAME)["warnings"] == []
        assert list(estimates(client.update(model.name, FRAME[:9].astype(object)))) == terms
    fitted = linserve_core.fit(FRAME[["region", "size"]], FRAME["y"])
    assert [term.name for term in fitted.encoder.terms] == terms


def test_codes_are_told_from_amounts_by_their_names(model):
    codes = ["zip_code", "Postcode", "PLZ", "countyFIPS", "naics2", "MCC", "region_code", "邮编"]
    amounts = ["zip_population", "lines_of_code", "income_by_zip", "music"]
    rows = [
        dict.fromkeys(codes + amounts, 10_001 + n % 6 * 977) | {"y": n % 6 % 2} for n in range(60)
    ]
    version = model.train({"rows": rows, "target": "y"})
    assert types(version) == dict.fromkeys(codes, "category") | dict.fromkeys(amounts, "number")
