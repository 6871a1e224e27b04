import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from linserve_core import fit
from linserve_core.analysis.importance import _bounded, importance
from linserve_core.model import Model
from tests.core.judging import codes, dataset_of


@pytest.fixture(scope="module")
def separated():
    """Three classes, of which one is never found with the level `c`."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.normal(size=600), "plan": rng.choice(["a", "b", "c"], 600, p=[0.3, 0.6, 0.1])}
    )
    scores = np.outer(frame.x, [0, 0.3, -1]) + np.outer(frame.plan == "b", [0, 2, -1])
    scores[frame.plan == "c", 2] = -np.inf
    y = (scores + rng.gumbel(size=(600, 3))).argmax(axis=1)
    model = fit(frame, y, l2=0)
    assert codes(model) == ["separation"]
    return model, frame, y


def test_importance_is_the_same_for_a_model_that_has_scored_and_for_its_copy(separated):
    model, frame, y = separated
    model.predict(frame)
    copy = Model.model_validate(model.model_dump())
    assert importance(copy, dataset_of(frame, y)) == importance(model, dataset_of(frame, y))


def test_bounding_a_separated_level_leaves_the_other_levels_probabilities(separated):
    model, frame, _ = separated
    others, bounded = frame[frame.plan != "c"], _bounded(Model.model_validate(model.model_dump()))
    assert_allclose(bounded.predict_proba(others), model.predict_proba(others), atol=1e-12)
