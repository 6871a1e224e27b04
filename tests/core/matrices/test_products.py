from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from linserve_core.matrices.dense import DenseMatrix, StandardisedMatrix
from linserve_core.matrices.sparse import OneHotMatrix, SparseMatrix
from linserve_core.matrices.split import side_by_side

N = 40


def dense(rng):
    array = rng.normal(size=(N, 3))
    return DenseMatrix(array), array


def standardised(rng):
    numbers, centres, multipliers = rng.normal(5, 2, (N, 2)), np.array([4, 6.0]), np.array([2, 0.5])
    array = np.column_stack([np.ones(N), (numbers - centres) * multipliers])
    return StandardisedMatrix(numbers, centres, multipliers), array


def real_valued(rng):
    array = rng.normal(size=(N, 6)) * (rng.random((N, 6)) < 0.3)
    return SparseMatrix(sparse.csr_array(array)), array


def one_hot(rng):
    # No row has the levels 0, 3, 4 or 9.
    terms = np.column_stack([rng.integers(1, 3, N), rng.integers(5, 7, N), rng.integers(7, 9, N)])
    return OneHotMatrix(terms, 10), np.eye(10)[terms].sum(axis=1)


KINDS = [dense, standardised, real_valued, one_hot]
MIXES = [[kind] for kind in KINDS] + list(product(KINDS, repeat=2)) + [KINDS]


@pytest.fixture(params=MIXES, ids=lambda mix: "+".join(kind.__name__ for kind in mix))
def mix(request):
    rng = np.random.default_rng(0)
    parts, arrays = zip(*(kind(rng) for kind in request.param), strict=True)
    is_dense = np.concatenate([np.full(part.width, part.is_dense) for part in parts])
    return side_by_side(parts), np.hstack(arrays), is_dense


def test_any_mix_has_the_products_of_its_array(mix):
    matrix, X, _ = mix
    rng = np.random.default_rng(1)
    weights, values = rng.normal(size=(X.shape[1], 3)), rng.normal(size=(N, 3))
    assert_allclose(matrix.times(weights), X @ weights, atol=1e-12)
    assert_allclose(matrix.transposed_times(values), X.T @ values, atol=1e-12)
    assert_allclose(matrix.gram(), X.T @ X, atol=1e-12)
    assert_allclose(matrix.for_reuse().toarray(), X, atol=1e-12)
    for row_weights in (rng.random(N), rng.normal(size=N)):
        expected = (X.T * row_weights) @ X
        assert_allclose(matrix.gram(row_weights), expected, atol=1e-12)
        assert_allclose(matrix.in_single_precision().gram(row_weights), expected, atol=1e-3)
    for several in (rng.normal(size=(N, 2)), rng.normal(size=(N, 30))):
        expected = np.einsum("nk,ni,nj->kij", several, X, X)
        assert_allclose(matrix.grams(several), expected, atol=1e-12)


def test_any_mix_is_squared_selected_and_centred_as_its_array_is(mix):
    matrix, X, is_dense = mix
    rng = np.random.default_rng(2)
    some, classes = np.arange(X.shape[1]) % 3 != 1, rng.integers(0, 2, N)
    means = rng.normal(size=(2, X.shape[1]))
    assert_allclose(matrix.squared().toarray(), X**2)
    assert_allclose(matrix.select(some).gram(), X[:, some].T @ X[:, some], atol=1e-12)
    assert_allclose(matrix.centred(means, classes).toarray(), X - (means * is_dense)[classes])
