"""Fits one peer to the labelled rows in a folder, and scores the others. It prints its seconds."""

import sys
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline, make_union


def ebm(X, y):
    return ExplainableBoostingClassifier(outer_bags=2, n_jobs=2).fit(X, y)


def boosting(X, y):
    """Refitted at the number of trees that early stopping chose."""
    options = {"learning_rate": 0.05, "verbose": -1}
    known, held, y_known, y_held = train_test_split(X, y, test_size=0.2, random_state=0, stratify=y)
    stopping = lightgbm.early_stopping(50, verbose=False)
    trial = lightgbm.LGBMClassifier(n_estimators=5_000, **options)
    trial.fit(known, y_known, eval_X=held, eval_y=y_held, callbacks=[stopping])
    return lightgbm.LGBMClassifier(n_estimators=trial.best_iteration_, **options).fit(X, y)


def text(X, y):
    shared = {"sublinear_tf": True, "min_df": 2}
    words = TfidfVectorizer(ngram_range=(1, 2), **shared)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), **shared)
    return make_pipeline(make_union(words, letters), LogisticRegression(C=10, max_iter=1_000)).fit(
        X, y
    )


if __name__ == "__main__":
    who, folder = sys.argv[1], Path(sys.argv[2])
    rows, labels = pd.read_parquet(folder / "rows.parquet"), np.load(folder / "labels.npy")
    rows = rows.set_axis([f"x{index}" for index in range(rows.shape[1])], axis=1)
    if who == "text":
        rows = rows.astype(str).agg(" ".join, axis=1)
    started = time.perf_counter()
    model = {"ebm": ebm, "lightgbm": boosting, "text": text}[who](rows.iloc[: len(labels)], labels)
    print(time.perf_counter() - started)
    np.save(folder / "probabilities.npy", model.predict_proba(rows.iloc[len(labels) :]))
