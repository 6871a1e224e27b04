"""A preview says of each column what training then makes of it."""

import pytest

from tests.calls import ok, types
from tests.datasets import ROOT
from tests.files import NAMES, as_csv, customers
from tests.messages import messages

CUSTOMERS = (ROOT / "examples/customers.csv").read_bytes()
PROSE = as_csv([["note", "Churn"], *zip(*messages(40, n_subjects=2), strict=True)])


def columns(model, body, **query):
    answer = ok(model.client.post("/preview", content=body, params=query))
    return {column["name"]: column for column in answer["columns"]}


@pytest.mark.parametrize(
    ("body", "options"),
    [(CUSTOMERS, {}), (CUSTOMERS, {"flexible": True}), (PROSE, {})],
    ids=["plain", "flexible", "text alone"],
)
def test_the_types_are_those_of_training(model, body, options):
    previewed = columns(model, body, target="Churn", **options)
    version = model.train(body, target="Churn", folds=0, **options)
    assert {name: own["type"] for name, own in previewed.items()} == types(version) | {
        "Churn": None
    }


def test_a_column_that_would_be_refused_costs_the_others_nothing(model):
    rows = [[*row, f"{n} kg"] for n, row in enumerate(customers())]
    rows[0][2], rows[1][2], rows[2][2] = "", "x" * 99, "pro"
    previewed = columns(model, as_csv([[*NAMES, "weight"], *rows]))
    assert (previewed["age"]["type"], previewed["weight"]["type"]) == ("number", None)
    assert "Remove the unit" in previewed["weight"]["reason"]
    assert previewed["plan"]["values"][:2] == ["x" * 60 + "…", "pro"]
