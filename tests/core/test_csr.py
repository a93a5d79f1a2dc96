import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from plainlearn import LogisticRegression
from plainlearn.core.csr import kernel_csr


def jumbled(lengths, n_columns, index_type=np.int32):
    """Rows of these lengths, with columns in any order and some of them twice."""
    random = np.random.default_rng(0)
    starts = np.cumsum([0, *lengths], dtype=index_type)
    columns = random.integers(n_columns, size=starts[-1], dtype=index_type)
    values = random.integers(1, 9, size=starts[-1])
    return sparse.csr_array((values, columns, starts), shape=(len(lengths), n_columns))


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("lengths", [[0, 5, 1, 0, 40], [3, 5000, 7], [70] * 600])
def test_rows_are_sorted_and_summed_as_scipy_would(lengths, index_type):
    X = jumbled(lengths, 300, index_type)
    before, expected = X.copy(), X.astype(float)
    expected.sum_duplicates()
    ready = kernel_csr(X)
    for part in "data", "indices", "indptr":
        assert_array_equal(getattr(ready, part), getattr(expected, part))
        assert_array_equal(getattr(X, part), getattr(before, part))


@pytest.mark.parametrize("n_classes", [2, 3, 7])
def test_prediction_takes_any_order_and_format(n_classes):
    X = jumbled([9] * 70, 12)
    model = LogisticRegression().fit(X, np.arange(70) % n_classes)
    for same in X, X.tocsc(), X.tocoo(), X.copy().tolil():
        np.testing.assert_allclose(model.predict_proba(same), model.predict_proba(X.toarray()))


@pytest.mark.parametrize(
    ("form", "part", "value"),
    [
        *[("csr", "indptr", 99), ("csr", "indices", 12), ("csr", "indices", -1)],
        *[("csc", "indptr", 99), ("csc", "indices", 4), ("coo", "row", 4), ("coo", "col", -1)],
    ],
)
def test_indices_that_point_outside_are_refused(form, part, value):
    X, y = jumbled([3] * 4, 12).asformat(form), [0, 1, 0, 1]
    model = LogisticRegression().fit(X, y)
    getattr(X, part)[1] = value
    for method in model.fit, model.score:
        with pytest.raises(ValueError, match="sparse matrix X"):
            method(X, y)
