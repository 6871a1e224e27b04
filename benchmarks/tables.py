"""Generated tables."""

import numpy as np
import pandas as pd


def make_table(n_rows, n_numbers, n_categories=0, n_levels=20, part=0):
    """Each `part` has other rows, of the same model."""
    rng = np.random.default_rng(0)
    slopes, effects = rng.normal(0, 0.3, n_numbers), rng.normal(0, 0.3, n_levels)
    rng = np.random.default_rng(part) if part else rng
    numbers = rng.normal(size=(n_rows, n_numbers)) + rng.normal(size=(n_rows, 1))
    codes = rng.integers(0, n_levels, (n_rows, n_categories))
    score = numbers @ slopes + effects[codes].sum(axis=1)
    frame = pd.DataFrame(numbers.round(6)).add_prefix("n")
    levels = [f"level{level}" for level in range(n_levels)]
    for index in range(n_categories):
        frame[f"c{index}"] = pd.Categorical.from_codes(codes[:, index], levels)
    return frame.assign(y=(score + rng.logistic(size=n_rows) > 0).astype(int))
