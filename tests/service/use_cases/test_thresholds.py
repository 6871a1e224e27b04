"""Pricing a version's thresholds."""

from tests.calls import ok, problem
from tests.datasets import mixed_rows


def test_each_cost_is_that_of_the_metrics_at_that_threshold(model):
    rule = {"cost_fp": 2, "cost_fn": 3}
    version = model.train({"rows": mixed_rows(0, 200), "target": "y", "threshold": rule})
    priced = ok(model.get("thresholds", cost_fn=9))
    assert (priced["cost_fp"], priced["cost_fn"]) == (2, 9)
    costs = {}
    for cut in priced["thresholds"]:
        metrics = ok(model.get("metrics", threshold=cut["threshold"]))
        (_, false_alarms), (missed, _) = metrics["confusion_matrix"]
        assert (cut["cost"], cut["recall"]) == (2 * false_alarms + 9 * missed, metrics["recall"])
        costs[cut["threshold"]] = cut["cost"]
    assert costs[priced["cheapest"]] == min(costs.values()) < costs[version["threshold"]]


def test_three_classes_have_none(model):
    model.train({"rows": mixed_rows(0, 60, "abc"), "target": "y", "folds": 0})
    problem(model.get("thresholds"), 422, "not_two_classes")
