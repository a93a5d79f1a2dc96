import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import T, assert_survives_saving

from plainlearn.features.scaling import StandardScaler


@parametrize_with_checks([StandardScaler(), StandardScaler(with_mean=False)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def gappy_table():
    rng = np.random.default_rng(0)
    X = rng.normal(3, 2, (200, 5)) * (rng.random((200, 5)) < 0.6)
    X[rng.random(200) < 0.2, 1] = X[:120, 2] = np.nan
    X[:, 3] = 0.1
    return X, rng.integers(0, 4, 200)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csc_matrix])
def test_batches_with_gaps_and_weights_agree_with_scikit_learn(container):
    X, weight = gappy_table()
    with_mean = container is np.asarray
    theirs = preprocessing.StandardScaler(with_mean=with_mean).fit(X, sample_weight=weight)
    ours = StandardScaler(with_mean=with_mean)
    for rows in slice(100), slice(100, None):
        ours.partial_fit(container(X[rows]), sample_weight=weight[rows])
    for name in "mean_", "var_", "scale_", "n_samples_seen_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-14)
    scaled = ours.transform(container(X))
    assert sparse.issparse(scaled) != with_mean
    assert_allclose(sparse.csr_array(scaled).toarray(), theirs.transform(X), atol=1e-13)
    assert_allclose(sparse.csr_array(ours.inverse_transform(scaled)).toarray(), X, atol=1e-13)


@pytest.mark.parametrize(("offset", "unit"), [(T, 1), (0, 1e-9), (0, 1e9)])
def test_offset_and_unit_change_nothing(offset, unit):
    X = np.random.default_rng(0).integers(0, 3, (100_000, 2))
    scaled = StandardScaler().fit_transform(offset + unit * X)
    assert_allclose(scaled, (X - X.mean(axis=0)) / X.std(axis=0), atol=1e-6)


def test_rounding_noise_is_not_blown_up():
    assert_array_equal(StandardScaler().fit([[0.1 + 0.2], [0.3]]).scale_, [1])


def test_shares_that_add_up_to_one_make_a_constant():
    shares = np.random.default_rng(0).dirichlet(np.ones(300), 500)
    totals = shares[:, ::-1].cumsum(axis=1)[:, -1:]
    assert totals.std() > np.finfo(float).eps
    assert StandardScaler().fit(totals).scale_ == 1


def test_ddof():
    X, _ = gappy_table()
    assert_allclose(StandardScaler(ddof=1).fit(X).var_, np.nanvar(X, axis=0, ddof=1), atol=1e-14)
    with pytest.raises(ValueError, match="total row weight"):
        StandardScaler(ddof=1).fit([[1], [2]], sample_weight=[0.5, 0.5])


@pytest.mark.filterwarnings("error")
def test_arrays_go_back_through_a_scaler_that_was_fitted_on_a_frame():
    frame = pd.DataFrame({"age": [20, 30, 70]})
    scaler = StandardScaler().fit(frame)
    assert_allclose(scaler.inverse_transform(scaler.transform(frame)), frame)


def test_infinity_is_refused():
    with pytest.raises(ValueError, match="infinity"):
        StandardScaler().fit([[1.0], [np.inf]])
    with pytest.raises(ValueError, match="infinity"):
        StandardScaler().fit([[1.0], [2.0]]).transform([[np.inf]])


def test_a_saved_scaler_goes_on_learning():
    X, _ = gappy_table()
    loaded = assert_survives_saving(StandardScaler().fit(X[:150]), X)
    assert_allclose(loaded.partial_fit(X[150:]).scale_, StandardScaler().fit(X).scale_)


def test_callbacks_see_the_fitted_scaler():
    from sklearn.callback.tests._utils import RecordingCallback

    seen = RecordingCallback()
    StandardScaler().set_callbacks(seen).fit([[1.0], [3.0]])
    hooks = [call["name"] for call in seen.record]
    assert hooks == ["setup", "on_fit_task_begin", "on_fit_task_end", "teardown"]
    assert seen.record[2]["kwargs"]["fitted_estimator"].mean_ == 2


def test_columns_in_fortran_order_are_scaled_alike():
    X = np.random.default_rng(0).normal(size=(30_000, 5))
    scaler, by_column = StandardScaler().fit(X), np.asfortranarray(X)
    np.testing.assert_array_equal(scaler.transform(by_column), scaler.transform(X))
    by_column[-1, -1] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        scaler.transform(by_column)
