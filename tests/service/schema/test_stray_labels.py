"""Labels and last rows that are not data, and those that only look so."""

import numpy as np
import pandas as pd
import pytest

import linserve
from linserve_core import fit
from tests.calls import estimates, ok, problem, warned
from tests.datasets import mixed_rows, noisy_classes

CLEAN = pd.DataFrame(mixed_rows(0, 200))


def as_csv(frame):
    return frame.to_csv(index=False)


def with_labels(frame, **by_row):
    labels = frame.y.astype(object)
    for row, label in by_row.items():
        labels[int(row[1:])] = label
    return frame.assign(y=labels)


def message(version, code):
    return next(warning["message"] for warning in version["warnings"] if warning["code"] == code)


@pytest.mark.parametrize(
    ("clean", "strays"),
    [
        (CLEAN, {"r16": "yse"}),
        (CLEAN.assign(y=np.where(CLEAN.index % 14, "no", "yes")), {"r16": "yse"}),
        (CLEAN, {"r16": "yse", "r40": "YSE", "r199": "All"}),
        (CLEAN.assign(y=(CLEAN.y == "yes") * 1), {"r16": "l"}),
        (CLEAN.assign(y=(CLEAN.y == "yes") * 1), {"r16": 0.265, "r199": 87}),
    ],
)
def test_a_label_of_a_row_or_two_is_left_out_counted_and_named(model, source_root, clean, strays):
    expected = model.train(as_csv(clean.drop([int(row[1:]) for row in strays])), target="y")
    file = as_csv(with_labels(clean, **strays))
    (source_root / f"{model.name}.csv").write_text(file)
    for version in (
        model.train(file, target="y"),
        model.train({"source": f"{model.name}.csv", "target": "y"}),
    ):
        assert repr(version["classes"]) == repr(expected["classes"])
        assert estimates(version) == pytest.approx(estimates(expected), abs=1e-7)
        assert version["input"]["left_out_rows"] == len(strays)
        assert "row 17 (line 18 of the file)" in message(version, "stray_labels")
    previewed = ok(model.client.post("/preview", content=file))["columns"][-1]["classes"]
    assert sorted(previewed) == expected["classes"]


@pytest.mark.parametrize(
    ("counts", "weight"),
    [((6, 6, 1), 1), ((99, 2), 1), ((99, 99, 3), 1), ((99, 99, 8, 1), 1), ((99, 99, 1), 50)],
)
def test_other_small_classes_are_learnt(model, counts, weight):
    labels = [label for label, count in enumerate(counts) for _ in range(count)]
    rows, weights = [[n % 7] for n in range(len(labels))], [1] * (len(labels) - 1) + [weight]
    version = model.train({"rows": rows, "labels": labels, "weights": weights})
    assert version["classes"] == list(range(len(counts)))


def test_classes_says_which_labels_are_learnt_judged_and_updated_with(model):
    file = as_csv(with_labels(CLEAN, r5="rare", **{f"r{n}": "open" for n in range(10, 40)}))
    assert model.train(file, target="y", classes=["no", "yes", "rare"])["classes"] == [
        "no",
        "rare",
        "yes",
    ]
    version = model.train(file, target="y", classes=["No", "yes"])
    assert (version["classes"], version["input"]["left_out_rows"]) == (["no", "yes"], 31)
    assert ok(model.post("metrics", file))["n_rows"] == 169
    assert ok(model.post("update", file))["n_rows"] == 2 * 169
    refusal = problem(
        model.post("train", file, target="y", classes=["no", "ja"]), 422, "invalid_option"
    )
    assert "'ja'" in refusal["detail"]


def test_the_client_sends_classes_of_any_type(server, model):
    frame = CLEAN.assign(y=np.arange(len(CLEAN)) % 3)
    with linserve.Client(server.url) as client:
        assert client.train(model.name, frame, target="y", classes=np.array([0, 2]))["classes"] == [
            0,
            2,
        ]


def test_the_library_leaves_them_out_too():
    X, y = noisy_classes(0)
    y[7] = 10
    assert (fit(X, y).classes, fit(X, y, classes=[0, 1, 10]).classes) == ([0, 1], [0, 1, 10])
    assert "row 8" in fit(X, y).warnings[0].message


PEOPLE = CLEAN.assign(who=[f"name {n}" for n in range(len(CLEAN))])[
    ["who", "age", "plan", "bill", "y"]
]


@pytest.mark.parametrize(
    ("last", "is_data"),
    [
        ("Sum,41,gold,60,yes", True),
        ("Total,41,,60,no", True),
        ("Total,,,,", False),
        ("Total,40.2,,60.1,200", False),
        (f"Sum,{CLEAN.age.sum():.1f},gold,{CLEAN.bill.sum():.0f},yes", False),
    ],
)
def test_a_last_row_is_totals_only_if_its_other_cells_say_so(model, last, is_data):
    version = model.train(f"{as_csv(PEOPLE)}{last}\n", target="y")
    assert version["n_rows"] == len(PEOPLE) + is_data
    assert (("totals_row", None) in warned(version)) != is_data


def test_a_level_that_the_model_knows_never_opens_a_row_of_totals(model):
    model.train("loss,x,y\n" + "total,1,a\npartial,2,a\nnone,3,b\ntotal,4,b\n" * 3, target="y")
    batch = "loss,x,y\npartial,1,a\nnone,2,a\nTotal,3,b\n"
    assert ok(model.post("metrics", batch))["n_rows"] == 3
    assert ("totals_row", None) not in warned(model.score(batch))
    assert ok(model.post("update", batch))["n_rows"] == 15
