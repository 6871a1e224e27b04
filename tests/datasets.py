"""Rows that several test modules share."""

import json
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
WATERMELON = json.loads((ROOT / "examples/watermelon.json").read_text())
MELON_X = np.array([row[:2] for row in WATERMELON["rows"]])
MELON_Y = [row[2] for row in WATERMELON["rows"]]

# One 0/1 column whose exact fit is known: p = 0.25 at x = 0, and 0.75 at x = 1.
B_X = np.array([[0.0]] * 4 + [[1.0]] * 4)
B_Y = [0, 0, 0, 1, 0, 1, 1, 1]
B = {"rows": B_X.tolist(), "labels": B_Y}
FLIPPED_B = B | {"labels": [1 - label for label in B_Y]}
# Trains for minutes, so that there is time to do things to it.
ENDLESS = B | {"solver": "sgd", "batch_size": 1, "epochs": 100_000}
B_P = [0.25] * 4 + [0.75] * 4


def tutorial_blobs():
    random, covariance = np.random.RandomState(42), [[1, 0.3], [0.3, 1]]
    X = np.vstack([random.multivariate_normal([c, c], covariance, 100) for c in (2, 5)])
    return X, np.repeat([0, 1], 100)


def noisy_classes(seed, n_rows=200, n_columns=4, n_classes=2):
    """Correlated columns of very different scales, and classes that overlap."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))
    scores = X @ rng.normal(size=(n_columns, n_classes)) / np.sqrt(n_columns)
    y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    y[: 2 * n_classes] = np.arange(2 * n_classes) % n_classes
    return (X + rng.normal(size=n_columns)) * 10.0 ** rng.integers(-3, 4, n_columns), y


def mixed_rows(seed, n_rows, classes=("no", "yes")):
    """Records with two numbers and a category, some of them blank, and the label `y`."""
    rng = np.random.default_rng(seed)
    ages, bills = rng.normal(40, 12, n_rows), rng.gamma(2, 30, n_rows)
    plans = rng.choice(4, n_rows, p=[0.45, 0.3, 0.15, 0.1])
    signal = np.column_stack([(ages - 40) / 12, (bills - 60) / 42, plans == 1, plans == 2])
    slopes = np.random.default_rng(len(classes)).normal(size=(4, len(classes)))
    labels = np.argmax(signal @ slopes + rng.gumbel(size=(n_rows, len(classes))), axis=1)
    return [
        {
            "age": age,
            "plan": ["basic", "gold", "Trial", None][plan],
            "bill": None if is_blank else bill,
            "y": classes[label],
        }
        for age, plan, bill, is_blank, label in zip(
            ages.tolist(), plans, bills.tolist(), rng.random(n_rows) < 0.1, labels, strict=True
        )
    ]
