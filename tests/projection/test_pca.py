import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import decomposition
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import T, assert_survives_saving, saved_and_loaded

from plainlearn import PCA, threads
from plainlearn.projection.axes import axes_of_scatter


def table(n_rows=80, n_features=8):
    """Three strong directions, and noise."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(n_rows, 3)) @ rng.normal(0, 9, (3, n_features))
    return np.round(signal + rng.normal(0, 2, signal.shape))


@parametrize_with_checks([PCA()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(80, 8), (10, 30), (20, 300), (400, 120)])
@pytest.mark.parametrize("n_components", [2, 6, 0.9])
@pytest.mark.parametrize("whiten", [False, True])
def test_answers_are_scikit_learns(shape, n_components, whiten):
    X = table(*shape)
    ours = PCA(n_components, whiten=whiten).fit(X)
    theirs = decomposition.PCA(n_components, whiten=whiten, svd_solver="full").fit(X)
    for name, value in vars(theirs).items():
        if name.endswith("_"):
            assert_allclose(getattr(ours, name), value, atol=1e-9, err_msg=name)
    Z = theirs.transform(X)
    assert_allclose(ours.transform(X), Z, atol=1e-8)
    assert_allclose(ours.inverse_transform(Z), theirs.inverse_transform(Z), atol=1e-8)
    theirs.whiten = False  # whitening the output does not change the data's density
    assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-8)
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-10)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X))
    assert_survives_saving(ours, X)


def test_the_data_can_choose_the_dimension():
    assert PCA("mle").fit(table()).n_components_ == 3
    for seed in range(5):
        X = np.random.default_rng(seed).normal(size=(60, 9)) * np.linspace(1, 3, 9)
        assert PCA("mle").fit(X).n_components_ == decomposition.PCA("mle").fit(X).n_components_


@pytest.mark.parametrize("shape", [(10, 30), (20, 300)])
@pytest.mark.parametrize("copies", [1, 2])
def test_all_components_of_wide_data_are_orthonormal(shape, copies):
    X = table(*shape).repeat(copies, axis=0) + T
    pca = PCA(whiten=True).fit(X)
    assert np.count_nonzero(pca.explained_variance_) == shape[0] - 1
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(pca.n_components_), atol=1e-9)
    assert_allclose(pca.inverse_transform(pca.transform(X)) - T, X - T, atol=1e-5)


def test_an_offset_does_not_swap_the_axes():
    pca = PCA().fit(T + np.array([[3, 1], [3, -1], [-3, 1], [-3, -1]] * 10))
    assert_allclose(pca.components_, np.eye(2), atol=1e-12)
    assert_allclose(pca.explained_variance_ratio_, [0.9, 0.1])


def test_whitening_works_beside_a_huge_column():
    X = table() * [1, 1e-3, 1, 1e9, 1, 1, 1, 1]
    assert_allclose(np.cov(PCA(whiten=True).fit_transform(X).T), np.eye(8), atol=1e-8)


@pytest.mark.parametrize("spectrum", [0.9 ** np.arange(1000), [5.0] * 4 + [1.0] * 996])
def test_a_few_axes_of_many_columns(spectrum):
    mirror = np.eye(1000) - 2 / 1000
    scatter = mirror * spectrum @ mirror
    squares, axes = axes_of_scatter(scatter, 5)
    assert_allclose(squares, spectrum[:5])
    assert_allclose(axes @ scatter, squares[:, None] * axes, atol=1e-8)
    assert_allclose(axes @ axes.T, np.eye(5), atol=1e-12)


def test_batches_of_any_size_give_the_same_components():
    X, pca = table(), PCA(3)
    for batch in np.split(X, [1, 2, 30]):
        pca = saved_and_loaded(pca.partial_fit(batch))
    assert_allclose(pca.transform(X), PCA(3).fit_transform(X), atol=1e-9)
    with pytest.raises(ValueError, match="first batch too"):
        PCA(3).fit(table(20, 300)).partial_fit(table(20, 300))


def test_containers_and_threads_change_nothing():
    X = table(3000, 300)
    with threads(1):
        expected = PCA(3).fit(X).components_
    for same in X, np.int16(X), np.asfortranarray(X, "f"), pd.DataFrame(X), sparse.csr_array(X):
        assert_array_equal(PCA(3).fit(same).components_, expected)


@pytest.mark.parametrize("n_components", [None, 1, 0.5])
@pytest.mark.parametrize("shape", [(1, 3), (5, 3), (3, 300)])
@pytest.mark.filterwarnings("error")
def test_rows_that_never_vary(n_components, shape):
    X = np.full(shape, 0.1)
    pca = PCA(n_components, whiten=True).fit(X)
    assert not pca.transform(X).any()
    assert not pca.explained_variance_ratio_.any()
    with pytest.raises(ValueError, match="no density"):
        pca.score(X)


def test_sparse_rows_give_the_dense_answer():
    X = sparse.random_array((500, 40), density=0.05, rng=0, dtype=np.float32)
    projected = PCA(3).fit_transform(X)
    assert_allclose(projected, PCA(3).fit_transform(X.toarray()), atol=1e-6, strict=True)


@pytest.mark.parametrize("shape", [(900, 400), (300, 900)])
@pytest.mark.parametrize("count", [1, 3, 20])
def test_many_sparse_columns_stay_sparse(shape, count, monkeypatch):
    X = sparse.random_array(shape, density=0.02, rng=0).toarray()
    X[:, 0] += T
    expected = PCA(count).fit(X)
    monkeypatch.setattr("plainlearn.projection.pca.axes_of_scatter", None)
    monkeypatch.setattr("plainlearn.projection.pca.axes_of_rows", None)
    model = PCA(count).fit(sparse.csr_array(X))
    assert_allclose(model.explained_variance_, expected.explained_variance_, rtol=1e-10)
    assert_allclose(model.components_, expected.components_, atol=1e-10)
    assert model.noise_variance_ == pytest.approx(expected.noise_variance_)


@pytest.mark.parametrize("unit", [1e-120, 1e120])
def test_sparse_columns_in_extreme_units(unit):
    X = sparse.random_array((500, 400), density=0.02, rng=0)
    assert_allclose(PCA(3).fit(X * unit).components_, PCA(3).fit(X).components_, atol=1e-7)


@pytest.mark.parametrize("n_categories", [1, 3, 500])
def test_equal_variances_of_sparse_columns_are_all_found(n_categories):
    codes = np.append(np.arange(1000) % n_categories, np.arange(700) % min(n_categories, 7))
    X = np.eye(500)[codes]
    model = PCA(9).fit(sparse.csr_array(X))
    expected = np.linalg.eigvalsh(np.cov(X.T))[::-1][:9]
    assert_allclose(model.explained_variance_, expected, atol=1e-12)
    assert_allclose(model.components_ @ model.components_.T, np.eye(9), atol=1e-9)


def test_many_sparse_columns_are_added_to_only_after_partial_fit():
    X = sparse.random_array((600, 300), density=0.02, rng=0, format="csr")
    whole = PCA(2).fit(X)
    with pytest.raises(ValueError, match="partial_fit for the first batch"):
        whole.partial_fit(X)
    in_batches = PCA(2).partial_fit(X[:400]).partial_fit(X[400:])
    assert_allclose(in_batches.components_, whole.components_, atol=1e-10)
