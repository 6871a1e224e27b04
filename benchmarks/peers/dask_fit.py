"""Fits dask-ml's logistic regression to a folder of Parquet files. Prints JSON."""

import json
import sys
import time
import warnings

import dask
import dask.dataframe as dd
import numpy as np
from dask_ml.linear_model import LogisticRegression
from distributed import Client, wait


def main(address, folder, solver, tolerance):
    warnings.simplefilter("ignore")
    with Client(address):
        began = time.perf_counter()
        frame = dd.read_parquet(folder).persist()
        table = frame.to_dask_array(lengths=True).astype(np.float64)
        X, y = table[:, :-1], table[:, -1]
        means, scales = dask.compute(X.mean(axis=0), X.std(axis=0))
        X, y = dask.persist((X - means) / scales, y)
        wait([X, y])
        loaded = time.perf_counter()
        model = LogisticRegression(solver=solver, tol=float(tolerance), max_iter=100).fit(X, y)
        ended = time.perf_counter()
    slopes = model.coef_ / scales
    weights = [float(model.intercept_ - slopes @ means), *slopes.tolist()]
    print(json.dumps({"seconds": ended - began, "fitting": ended - loaded, "weights": weights}))


if __name__ == "__main__":
    main(*sys.argv[1:])
