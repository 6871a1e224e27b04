"""Flexible fits beside boosting, and text beside a tuned scikit-learn pipeline, on your own tables.

TABLES is a folder of files whose last column is the target. IGNORE lists columns to leave out, with
commas between. A file named *_train is judged on its *_test, and any other on 30% of its rows.
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import train_test_split

import linserve_core
from benchmarks.environments import PEERS, print_header, print_row, programs_of
from linserve.readers.formats import detect_format, read_file
from linserve.readers.options import Expected
from linserve.requests import TrainOptions
from linserve.schema.column_typing.overrides import Inherited
from linserve.schema.infer import training_set
from linserve_core.data.labels import label_text


def read(path):
    """As the service types it, so that every contender gets the same columns."""
    body = path.read_bytes()
    table = read_file(body, detect_format(body, "", path.name), TrainOptions(), Expected())
    ignore = [name for name in os.environ.get("IGNORE", "").split(",") if name in table.columns]
    options = TrainOptions(target=list(table.columns)[-1], ignore=ignore)
    rows = training_set(table, options, None, None, Inherited()).dataset
    frame = pd.DataFrame(rows.features.numbers, columns=rows.features.number_names)
    for column in [*rows.features.categories, *rows.features.texts]:
        frame[column.name] = pd.Categorical(np.array(column.levels, object)[column.codes])
    labels = np.array(list(map(label_text, rows.classes)))[rows.labels.codes]
    return frame, labels, [column.name for column in rows.features.texts]


def split(path):
    X, y, texts = read(path)
    if path.stem.endswith("_train"):
        X_test, y_test, _ = read(path.with_stem(path.stem.removesuffix("_train") + "_test"))
        return X, X_test, y, y_test, texts
    return *train_test_split(X, y, test_size=0.3, random_state=0, stratify=y), texts


def ours(X, X_test, y, **options):
    started = time.perf_counter()
    model = linserve_core.fit(X, y, **options)
    return time.perf_counter() - started, model.predict_proba(X_test)


def peer(who, X, X_test, y):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pd.concat([X, X_test]).to_parquet(folder / "rows.parquet")
        # As indices, since LightGBM takes no text as the labels to stop early by.
        np.save(folder / "labels.npy", np.unique(y, return_inverse=True)[1])
        command = [programs_of("accuracy") / "python", PEERS / "accuracy.py", who, folder]
        return json.loads(subprocess.check_output(command)), np.load(folder / "probabilities.npy")


def auc(y, probabilities):
    scores = probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
    return roc_auc_score(y, scores, multi_class="ovr")


def main():
    if "TABLES" not in os.environ:
        raise SystemExit("Name a folder of tables: make bench BENCH=accuracy TABLES=folder")
    linserve_core.fit([[0], [1]], [0, 1])  # Loads SciPy.
    of_text, figures = [], []
    print_header(
        "Table", "Plain", "Flexible", "EBM", "LightGBM", "Flexible, s", "EBM, s", "LightGBM, s"
    )
    for path in sorted(Path(os.environ["TABLES"]).iterdir()):
        if path.stem.endswith("_test"):
            continue
        *rows, y_test, texts = split(path)
        if texts:
            fits = ours(*rows, text=texts), peer("text", *rows)
            scores = [accuracy_score(y_test, np.unique(rows[2])[own.argmax(1)]) for _, own in fits]
            of_text.append(
                [path.stem, *(f"{own:.4f}" for own in scores), *(f"{own:.1f}" for own, _ in fits)]
            )
            continue
        fits = ours(*rows), ours(*rows, flexible=True), peer("ebm", *rows), peer("lightgbm", *rows)
        figures.append([auc(y_test, own) for _, own in fits] + [seconds for seconds, _ in fits[1:]])
        print_row(path.stem, *_written(figures[-1]))
    if figures:
        print_row(
            "Mean AUC, total time", *_written([*np.mean(figures, 0)[:4], *np.sum(figures, 0)[4:]])
        )
    print_header("Text", "Accuracy", "scikit-learn", "linserve, s", "scikit-learn, s")
    for row in of_text:
        print_row(*row)


def _written(figures):
    return [f"{own:.4f}" for own in figures[:4]] + [f"{own:.1f}" for own in figures[4:]]


if __name__ == "__main__":
    main()
