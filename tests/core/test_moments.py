from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import T

from plainlearn.core.moments import block_moments, measure
from plainlearn.core.rows import MemoryRows

MODEL = SimpleNamespace(n_features_in_=20)


def table(n_rows=30_000):
    """Mostly zeros, beside a date."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 20)) * (rng.random((n_rows, 20)) < 0.03)
    X[:, 0] = T + rng.integers(0, 100, n_rows)
    return X, rng.normal(size=n_rows), rng.integers(0, 4, n_rows).astype(float)


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_moments_are_those_of_numpy(container):
    X, y, weight = table()
    X[:, 7] += 1000
    moments = measure(MODEL, MemoryRows(container(X), y, weight), full=True, targets=True)
    both = np.column_stack([X, y])
    covariance = np.cov(both - both[0], rowvar=False, aweights=weight, ddof=0)
    assert_allclose(moments.mean, np.average(both, axis=0, weights=weight), rtol=1e-13, atol=1e-13)
    assert_allclose(moments.variance, np.diag(covariance), rtol=1e-9)
    assert_allclose(moments.scatter / moments.weight, covariance, rtol=1e-9, atol=1e-9)


def test_classes_may_be_absent_from_a_block_or_from_all():
    X, _, weight = table()
    codes = np.arange(len(X)) // 10_000
    moments = measure(MODEL, MemoryRows(X, codes, weight, np.arange(4)), full=True, by_class=True)
    scatter = 0
    for code in range(3):
        rows, w = X[codes == code] - X[0], weight[codes == code]
        covariance = np.cov(rows, rowvar=False, aweights=w, ddof=0)
        assert_allclose(moments.variance[code], np.diag(covariance), rtol=1e-8)
        scatter += w.sum() * covariance
    assert_allclose(moments.scatter, scatter, rtol=1e-7, atol=1e-3)
    assert moments.weight[3] == 0
    assert_allclose(moments.overall().squares, measure(MODEL, MemoryRows(X, None, weight)).squares)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_constant_has_no_variance_at_all(container):
    X, _, weight = table()
    X[:, 1] = np.where(weight > 0, 0.1, 1e200)
    moments = measure(MODEL, MemoryRows(container(X), None, weight / 7))
    assert_array_equal([moments.mean[1], moments.squares[1]], [0.1, 0])


def test_a_light_outlier_in_the_first_row_costs_no_digits():
    X, weight = np.array([[1e12], [1.0], [2.0], [3.0]]), np.array([1e-40, 1, 1, 1])
    assert_allclose(block_moments(MemoryRows(X, None, weight).block(slice(0, 4))).squares, 2)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("value", "cause"),
    [(np.nan, "NaN"), (np.inf, "infinity"), (1e300, "too large"), (1e-300, "too small")],
)
@pytest.mark.filterwarnings("error")
def test_values_that_cannot_be_squared_are_named(container, value, cause):
    X = np.array([[1, 0], [2, value], [3, -value]])
    with pytest.raises(ValueError, match=cause):
        measure(MODEL, MemoryRows(container(X), None, np.ones(3)), full=True)


@pytest.mark.parametrize("n_columns", [1, 4, 17, 24, 25, 128, 129, 512, 513])
@pytest.mark.parametrize("n_rows", [1, 48, 300])
def test_the_scatter_of_any_shape(n_rows, n_columns):
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns))
    centred = X - X.mean(axis=0)
    scatter = measure(MODEL, MemoryRows(X, None, np.ones(n_rows)), full=True).scatter
    assert_allclose(scatter, centred.T @ centred, atol=1e-11)


@pytest.mark.parametrize("n_columns", [3, 40])
def test_order_and_float_type_change_no_bit(n_columns):
    X = np.random.default_rng(0).normal(size=(15_000, n_columns)).astype(np.float32)
    first, *others = (
        measure(MODEL, MemoryRows(same, None, np.ones(len(X))), full=True)
        for same in (X.astype(float), X, np.asfortranarray(X, float), X.astype(">f8"))
    )
    for other in others:
        assert_array_equal(other.mean, first.mean)
        assert_array_equal(other.scatter, first.scatter)


def test_light_outliers_in_all_the_first_rows_cost_no_digits():
    X, weight = np.array([[1e12]] * 3 + [[1], [2], [3]]), np.array([1e-40] * 3 + [1] * 3)
    assert_allclose(measure(MODEL, MemoryRows(X, None, weight)).squares, 2)
