import re
from html.parser import HTMLParser

import numpy as np
import pytest

from linserve.report.wording import shortened
from linserve_core import fit
from linserve_core.analysis.points import MOST_POINTS, sample_points
from linserve_core.data.in_memory import MemoryDataset
from tests.calls import ok, problem
from tests.datasets import ROOT, WATERMELON, B, mixed_rows, noisy_classes

OF_METRICS = ["ROC curve", "Precision-recall curve", "Calibration", "Gains"]


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        assert response.headers["content-type"] == "text/html; charset=utf-8", response.text
        self.tags, self.texts, self.charts, self.links = [], [], [], []
        self.feed(response.text)
        self.text = " ".join(" ".join(text for _, text in self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.charts += [dict(attributes)["aria-label"]] if tag == "svg" else []
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append((self.tags[-1] if self.tags else None, data))

    def within(self, tag):
        return [text.strip() for own, text in self.texts if own == tag and text.strip()]


def test_it_opens_with_a_verdict_and_its_figures_are_the_apis(model):
    version = model.train({"rows": mixed_rows(0, 400), "target": "y", "l2": 0})
    page, metrics = Page(model.get("report", cost_fn=5)), version["metrics"]
    assert re.fullmatch("This model tells “yes” from “no” .*well.", page.within("h2")[0])
    opening = page.text[: page.text.index("Confusion matrix")]
    for part in [
        "400 rows in 5 folds",
        f"AUC is {metrics['auc']:.3f}",
        f"would get {metrics['baseline_accuracy']:.1%}",
        version["warnings"][0]["message"],
    ]:
        assert part in opening
    assert page.charts == [
        *OF_METRICS,
        "Cost of each threshold",
        "Largest effects on “yes”",
        "Loss curve",
    ]
    assert all(link.startswith("#") for link in page.links)
    (_, alarms), (missed, found) = ok(model.get("metrics", threshold=0.3))["confusion_matrix"]
    assert re.search(rf"0\.3 {alarms + 5 * missed} {missed} {alarms} \S+ {found} ", page.text)
    low, high = (f"{end:.4g}".replace("-", "−") for end in version["coefficients"][1]["interval"])
    assert f"{low} to {high}" in page.text


def test_labels_stay_text(model):
    labels = ["<script>alert(1)</script>", "$x$", "好瓜", "_a & \\frac{"]
    X, y = noisy_classes(0, 80, 2, 4)
    columns = ["</text><img src=x>", "$密度^{$"]
    model.train(
        {"columns": columns, "rows": X.tolist(), "labels": [labels[c] for c in y], "kind": "lda"}
    )
    page = Page(model.get("report"))
    assert not {"script", "img"} & set(page.tags)
    assert {*labels[1:], *columns, shortened(labels[0], 20)} <= set(page.within("text"))
    assert set(labels) <= set(page.within("th"))
    assert page.charts[:2] == ["Decision boundary", "Discriminant plane"]
    problem(model.get("report", cost_fp=2), 422, "invalid_option")


@pytest.mark.parametrize(
    ("body", "verdict", "chart"),
    [
        (WATERMELON, "don't show that this model is better than chance", "Decision boundary"),
        (B | {"folds": 0, "kind": "lda"}, "not been tried", "Discriminant plane"),
        (
            {
                "rows": [[x * 1e298, "ab"[x % 2]] for x in range(60)],
                "labels": [x > 30 for x in range(60)],
            },
            "give the label away",
            "Decision boundary",
        ),
    ],
    ids=["few", "unjudged", "leaking"],
)
def test_a_doubtful_model_is_called_so(model, body, verdict, chart):
    model.train(body)
    page = Page(model.get("report"))
    assert verdict in page.within("h2")[0]
    assert chart in page.charts[:2]


def test_the_points_are_capped_real_rows_and_show_a_rare_class():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    y = np.arange(len(X)) < 30
    points = sample_points(fit(X, y), MemoryDataset.from_arrays(X, y, None))
    assert 0.8 * MOST_POINTS < len(points.classes) <= MOST_POINTS
    assert sorted(points.columns[np.array(points.classes) == 1].tolist()) == sorted(X[y].tolist())
    wide = np.hstack([X, X[::-1]])
    assert sample_points(fit(wide, y), MemoryDataset.from_arrays(wide, y, None)) is None


def test_a_columns_details_are_sentences_apart(model):
    model.train((ROOT / "examples/customers.csv").read_bytes(), target="Churn", folds=0)
    assert "Written with $. Blanks" in Page(model.get("report")).text


def test_a_report_that_was_kept_gives_way_to_its_prices_its_release_and_its_log(model):
    for promote in (True, False):
        model.train(B, promote=promote, folds=0)
    first = model.get("report").text
    assert model.get("report").text == first != model.get("report", cost_fn=9).text
    model.log(1)
    assert "On live traffic" in model.get("report").text
    model.delete("log")
    assert model.get("report").text == first
    model.promote(2)
    assert "version 2" in model.get("report").text
