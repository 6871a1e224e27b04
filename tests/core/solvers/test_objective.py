import numpy as np
import pytest
from numpy.testing import assert_allclose

from linserve_core.data import columns
from linserve_core.data.columns import Category, Features
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels
from linserve_core.solvers.design import Design
from linserve_core.solvers.losses import BinomialLoss, FocalLoss, SoftmaxLoss
from linserve_core.solvers.objective import Objective, Penalty
from tests.core.judging import learn_encoder

losses = pytest.mark.parametrize("loss", [BinomialLoss(1), SoftmaxLoss()])


def objective_and_point(loss):
    rng = np.random.default_rng(0)
    numbers = np.where(rng.random((50, 2)) < 0.1, np.nan, rng.normal(size=(50, 2)))
    categories = [Category(name, "abc", rng.integers(0, 3, 50)) for name in "cd"]
    features = Features("xz", numbers, categories)
    dataset = MemoryDataset(
        features, Labels.from_array(rng.integers(0, 3, 50)), rng.uniform(0.5, 2, 50)
    )
    design = Design(learn_encoder(features), dataset)
    free = np.arange(design.width) != 5
    objective = Objective(design, loss, Penalty(l2=0.7, standardize=False), free)
    return objective, rng.normal(size=len(objective.start))


def central_differences(function, point):
    steps = 1e-5 * np.eye(len(point))
    return np.array([function(point + step) - function(point - step) for step in steps]) / 2e-5


@losses
def test_derivatives_match_numerical_ones(loss):
    objective, point = objective_and_point(loss)
    gradient = central_differences(lambda p: objective.value_and_gradient(p)[0], point)
    hessian = central_differences(lambda p: objective.value_and_gradient(p)[1], point)
    assert_allclose(objective.value_and_gradient(point)[1], gradient, atol=1e-7)
    assert_allclose(objective.hessian(point), hessian, atol=1e-7)
    assert_allclose(objective.hessian_diagonal(point), hessian.diagonal(), atol=1e-7)
    assert_allclose(objective.hessian_times(point, point[::-1]), hessian @ point[::-1], atol=1e-6)


@losses
@pytest.mark.parametrize("gamma", [0.3, 2])
def test_focal_loss_has_its_true_slope_and_a_curvature_that_is_never_negative(loss, gamma):
    objective, point = objective_and_point(FocalLoss(loss, gamma))
    gradient = central_differences(lambda p: objective.value_and_gradient(p)[0], point)
    assert_allclose(objective.value_and_gradient(point)[1], gradient, atol=1e-7)
    # Near even odds the loss is convex, and the curvature exact.
    hessian = central_differences(lambda p: objective.value_and_gradient(p)[1], point / 20)
    assert_allclose(objective.hessian(point / 20), hessian, atol=1e-7)

    rng = np.random.default_rng(1)
    scores, changes = rng.normal(size=(2, 2000, len(loss.start(np.ones(3)))))
    scores *= np.logspace(-1, 3, 2000)[:, None]
    curvature = FocalLoss(loss, gamma).curvature(scores, rng.integers(0, 3, 2000))
    assert np.vecdot(changes, curvature.times(changes)).min() > -1e-12


@losses
def test_the_size_of_the_blocks_changes_no_sum(loss, monkeypatch):
    objective, point = objective_and_point(loss)
    (value, gradient), hessian = objective.value_and_gradient(point), objective.hessian(point)
    monkeypatch.setattr(columns, "CELLS_PER_BLOCK", 1)
    monkeypatch.setattr(columns, "_FEWEST_ROWS_PER_BLOCK", 7)
    objective, _ = objective_and_point(loss)
    assert objective.value_and_gradient(point)[0] == pytest.approx(value)
    assert_allclose(objective.value_and_gradient(point)[1], gradient)
    assert_allclose(objective.hessian(point), hessian, atol=1e-12)
