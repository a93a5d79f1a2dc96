import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from plainlearn import PCA, BernoulliNB, MultinomialNB, Ridge, StandardScaler


@pytest.mark.parametrize("columns", [[2, 0, 1, 2, 1, 0], [2, 0, 2, 1, 1, 0]], ids=["", "repeats"])
@pytest.mark.parametrize(
    "model", [BernoulliNB(binarize=2.5), MultinomialNB(), StandardScaler(with_mean=False)], ids=str
)
def test_unsorted_columns_give_the_dense_answer_and_stay_unsorted(model, columns):
    X = sparse.csr_array((np.array([1.0, 3, 2, 2, 2, 4]), columns, [0, 3, 5, 6]))

    def answer(X):
        model.fit(X, [0, 1, 1])
        return sparse.csr_array((getattr(model, "predict_proba", None) or model.transform)(X))

    assert_allclose(answer(X).toarray(), answer(X.toarray()).toarray())
    assert_array_equal(X.indices, columns)


@pytest.mark.parametrize("shape", [(6000, 200), (3000, 500), (500, 3000)])
def test_unsorted_columns_fit_alike(shape):
    X = sparse.random_array(shape, density=0.01, rng=0).toarray()
    X[:, 0] += 1e6
    y, backwards = np.sin(np.arange(len(X))), sparse.csr_array(X[:, ::-1])
    columns = shape[1] - 1 - backwards.indices
    given = sparse.csr_array((backwards.data, columns.copy(), backwards.indptr), shape)
    assert_allclose(Ridge().fit(given, y).coef_, Ridge().fit(X, y).coef_, atol=1e-7)
    assert_allclose(PCA(2).fit(given).components_, PCA(2).fit(X).components_, atol=1e-7)
    assert_array_equal(given.indices, columns)
