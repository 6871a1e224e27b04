from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from linserve_core.data.columns import Category, Features
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels
from linserve_core.defaults import resolve_fit
from linserve_core.features.encoder import EarlierRows
from linserve_core.incremental.update import summarise, warn_if_rough
from linserve_core.options import FitOptions
from linserve_core.pipeline import run_pipeline
from linserve_core.solvers.blocks import Blocks
from linserve_core.solvers.sufficient_statistics import EarlierLoss, Quadratic
from tests.core.judging import learn_encoder
from tests.datasets import noisy_classes


def in_batches(dataset, batches, **given):
    options = resolve_fit(FitOptions(**given), dataset.classes)
    parent = None
    for rows in batches:
        batch = dataset.subset(rows)
        done = run_pipeline(batch, options, earlier=parent and parent[1])
        parent = done.model, summarise(done, batch, options, parent)
    return *parent, run_pipeline(dataset, options).model


def awkward(seed, n_rows=400, n_classes=3, n_levels=6):
    """The first rows have no blank, a constant column, a blank one and only the later levels."""
    rng = np.random.default_rng(seed)
    X, y = noisy_classes(seed, n_rows, 6, n_classes)
    X[:100, 1], X[:100, 2] = X[0, 1], np.nan
    X[100:, 0][rng.random(n_rows - 100) < 0.2] = np.nan
    X[rng.random(n_rows) < 0.1, 4:] = np.nan
    X[:, 3] += 1e9 * np.abs(X[:, 3]).mean()
    codes = rng.integers(0, n_levels, n_rows)
    codes[:100] = np.maximum(codes[:100], 2)
    levels = Category("c", [f"l{n}" for n in range(n_levels)], codes)
    features = Features(["a", "b", "d", "e", "v", "v"], X, [levels], {"v"})
    return MemoryDataset(features, Labels.from_array(y), rng.integers(1, 4, n_rows).astype(float))


@given(seed=st.integers(0, 1000), n_levels=st.sampled_from([6, 130, 900]))
def test_old_terms_map_to_new_ones_exactly(seed, n_levels):
    dataset = awkward(seed, n_levels=n_levels)
    first, rest = dataset.subset(np.arange(200)), dataset.subset(np.arange(200, 400))
    old = learn_encoder(first.features, first.weights)
    new = EarlierRows(old, 200, first.weights.sum()).encoder_with(rest)

    # Rows that were pooled stay so, even if their level now has a term.
    (column,) = first.features.categories
    known = [level if level in old.categories[0].levels else "?" for level in column.levels]
    first = replace(
        first, features=replace(first.features, categories=[replace(column, levels=known)])
    )

    def terms(encoder):
        return Blocks(encoder, first)[0].matrix.toarray()

    np.testing.assert_allclose(terms(old) @ new.term_map(old).T, terms(new), atol=1e-9)
    whole = learn_encoder(dataset.features, dataset.weights)
    for merged, direct in zip(new.numbers, whole.numbers, strict=True):
        assert (merged.mean, merged.scale, merged.blank_share) == pytest.approx(
            (direct.mean, direct.scale, direct.blank_share), rel=1e-6
        )


@given(
    seed=st.integers(0, 1000),
    n_classes=st.integers(2, 4),
    options=st.sampled_from([{}, {"shrinkage": 0.2}, {"shrinkage": 0.2, "class_weight": {"1": 3}}]),
)
def test_lda_in_batches_equals_a_refit(seed, n_classes, options):
    dataset = awkward(seed, n_classes=n_classes)
    later = 100 + np.argsort(dataset.labels.codes[100:], kind="stable")
    model, _, refit = in_batches(
        dataset, [np.arange(100), *np.split(later, [1, 80])], kind="lda", **options
    )
    np.testing.assert_allclose(
        model.predict_proba(dataset.features), refit.predict_proba(dataset.features), atol=1e-6
    )
    assert [(n.code, n.column) for n in model.warnings] == [
        (n.code, n.column) for n in refit.warnings
    ]


def test_lda_in_batches_has_scikit_learns_coefficients():
    X, y = noisy_classes(0, 300)
    model, *_ = in_batches(
        MemoryDataset.from_arrays(X, y, None), np.split(np.arange(300), 3), kind="lda"
    )
    oracle = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y).coef_[0] * 298 / 300
    np.testing.assert_allclose(
        (model.weights[0] * model.encoder.multipliers)[1:], oracle, rtol=1e-8
    )


@pytest.mark.parametrize(("seed", "n_classes"), [(0, 2), (1, 2), (2, 3), (3, 5)])
def test_ten_batches_stay_within_a_hundredth_of_scikit_learns_refit(seed, n_classes):
    X, y = noisy_classes(seed, 2000, 8, n_classes)
    dataset = MemoryDataset.from_arrays(X, y, None)
    model, earlier, _ = in_batches(
        dataset, np.split(np.random.default_rng(0).permutation(2000), 10)
    )
    oracle = LogisticRegression(tol=1e-8).fit(scale(X), y).predict_proba(scale(X))
    assert log_loss(y, model.predict_proba(X)) < 1.002 * log_loss(y, oracle)
    assert warn_if_rough(earlier, model) == []


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l2": 0},
        {"l1": 5},
        {"kind": "logistic"},
        {"l2": 300},
        {"standardize": False},
        {"class_weight": {"0": 4}},
    ],
    ids=str,
)
def test_options_and_awkward_columns_are_carried(options):
    dataset = awkward(0, 3000)
    first = 600 if options.get("l2") == 0 else 100
    batches = np.split(np.arange(3000), np.linspace(first, 2700, 9).astype(int))
    model, _, refit = in_batches(dataset, batches, **options)
    own, best = (
        log_loss(dataset.labels.codes, m.predict_proba(dataset.features)) for m in (model, refit)
    )
    assert own == pytest.approx(best, rel=0.01)
    assert model.std_errors is None


@pytest.mark.parametrize("options", [{}, {"l1": 1}, {"kind": "logistic"}], ids=str)
def test_nearly_separable_classes_end_near_a_refit_on_held_out_rows(options):
    X, y = load_wine(return_X_y=True)
    dataset, ratios = MemoryDataset.from_arrays(X, y, None), []
    for seed in range(3):
        known, held = np.split(np.random.default_rng(seed).permutation(len(y)), [125])
        model, _, refit = in_batches(dataset.subset(known), np.split(np.arange(125), 5), **options)
        own, best = (log_loss(y[held], m.predict_proba(X[held])) for m in (model, refit))
        ratios.append(own / best)
    assert np.mean(ratios) < 1.05


def test_the_past_loss_of_copies_of_one_row_is_exact_at_any_weights():
    row, fitted, chance = np.array([1.0, 2.0]), np.array([-1.0, -1.0]), 1 / (1 + np.exp(3))
    hessian = 7 * chance * (1 - chance) * np.outer(row, row)
    expansion = Quadratic.about(fitted, 7 * np.logaddexp(0, -3), 7 * chance * row, hessian)
    loss = EarlierLoss.about(fitted, expansion, 7)
    for point in (3 * fitted, -fitted, np.array([5.0, -3.0])):
        assert loss.value_and_gradient(point)[0] == pytest.approx(7 * np.logaddexp(0, row @ point))


@pytest.mark.parametrize("steepness", [0, 0.3, 2])
def test_a_past_loss_meets_its_expansion_and_is_convex_with_true_derivatives(steepness):
    """The steepest needs more copies than there are rows, to stay convex."""
    rng = np.random.default_rng(0)
    fitted, gradient, direction, *rows = rng.normal(size=(9, 4))
    hessian = np.transpose(rows) @ rows
    expansion = Quadratic.about(fitted, 3, steepness * gradient, hessian)
    loss = EarlierLoss.about(fitted, expansion, 100)
    for own, kept in zip(astuple(loss.expanded(fitted)), astuple(expansion), strict=True):
        np.testing.assert_allclose(own, kept, atol=1e-9)
    downhill = fitted - 2 * np.linalg.solve(hessian, gradient)
    for point in (downhill, *(fitted + rng.normal(size=(5, 4)))):
        above, below = (loss.value_and_gradient(point + by * direction) for by in (1e-5, -1e-5))
        slope, bend = ((high - low) / 2e-5 for high, low in zip(above, below, strict=True))
        assert loss.value_and_gradient(point)[1] @ direction == pytest.approx(slope, abs=1e-6)
        assert loss.hessian(point) @ direction == pytest.approx(bend, abs=1e-6)
        assert loss.hessian_times(point, direction) == pytest.approx(bend, abs=1e-6)
        assert loss.hessian_diagonal(point) == pytest.approx(loss.hessian(point).diagonal())
        assert np.linalg.eigvalsh(loss.hessian(point)).min() > -1e-9


def test_softmax_does_not_follow_rounding_in_its_past():
    """Adding one number to every intercept changes nothing, but in stored sums it may seem to."""
    dataset = MemoryDataset.from_arrays(*noisy_classes(0, 200, 4, 3), None)
    first, rest = dataset.subset(np.arange(100)), dataset.subset(np.arange(100, 200))
    parent, earlier, _ = in_batches(first, [np.arange(100)])
    (loss,), intercepts = earlier.losses, np.tile(np.eye(5)[0], 3)
    rounding = Quadratic(0, 1e-10 * intercepts, -1e-13 * np.outer(intercepts, intercepts))
    rounded = EarlierLoss.about(parent.weights.ravel(), loss.expansion + rounding, 100)
    options = resolve_fit(FitOptions(), dataset.classes)
    clean, model = (
        run_pipeline(rest, options, earlier=replace(earlier, losses=[own])).model
        for own in (loss, rounded)
    )
    assert model.fit.converged
    np.testing.assert_allclose(model.weights, clean.weights, atol=1e-6)


def test_a_summary_of_many_classes_is_small_convex_and_close_to_the_softmax_hessian():
    rng, y = np.random.default_rng(0), np.arange(600) % 40
    X = rng.normal(0, 0.6, (40, 18))[y] + rng.normal(size=(600, 18))
    dataset = MemoryDataset.from_arrays(X, y, weights := rng.uniform(0.5, 2, 600))
    model, earlier, _ = in_batches(dataset, [np.arange(600)])
    terms, p = (
        Blocks(model.encoder, dataset).take(slice(None)).matrix.toarray(),
        model.predict_proba(X),
    )
    doubts = weights[:, None, None] * (p[:, :, None] * np.eye(40) - p[:, :, None] * p[:, None])
    exact = np.tensordot(doubts, terms[:, :, None] * terms[:, None], axes=(0, 0))

    kept = earlier.losses[0].expansion.curvature
    assert len(kept.blocks) == 3 * 40
    by_pair = kept.whole.reshape(40, 19, 40, 19).swapaxes(1, 2)
    np.testing.assert_allclose(by_pair[:, :, 0], exact[:, :, 0], atol=1e-9)
    closest = np.unravel_index(exact[:, :, 0, 0].argmin(), (40, 40))
    np.testing.assert_allclose(by_pair[closest], exact[closest], atol=1e-9)
    np.testing.assert_allclose(by_pair.sum(axis=1), 0, atol=1e-9)
    np.testing.assert_allclose(kept.whole, kept.whole.T, atol=1e-9)
    assert np.linalg.eigvalsh(kept.whole).min() > -1e-9
    assert np.linalg.norm(by_pair - exact) < 0.2 * np.linalg.norm(exact)


def classes_in_pairs(rng, n_rows):
    y = np.arange(n_rows) % 40
    means = rng.normal(0, 1.5, (20, 18)).repeat(2, axis=0) + rng.normal(0, 0.3, (40, 18))
    return means[y] + rng.normal(size=(n_rows, 18)), y


def classes_in_order(rng, n_rows):
    X = rng.normal(size=(n_rows, 18))
    amounts = X @ rng.normal(size=18) + rng.normal(0, 0.6, n_rows)
    return X, amounts.argsort().argsort() * 40 // n_rows


@pytest.mark.slow
@pytest.mark.parametrize("table", [classes_in_pairs, classes_in_order])
def test_an_update_of_many_classes_knows_which_are_mistaken_for_which(table):
    X, y = table(np.random.default_rng(0), 16_000)
    dataset = MemoryDataset.from_arrays(X, y, None)
    model, _, _ = in_batches(dataset, np.split(np.arange(16_000), [8000]))
    refit = LogisticRegression(solver="newton-cg", tol=1e-6).fit(scale(X), y)
    best = log_loss(y, refit.predict_proba(scale(X)))
    assert log_loss(y, model.predict_proba(X)) == pytest.approx(best, rel=0.005)
