import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import T, assert_survives_saving

from plainlearn import LinearRegression, Ridge, threads


def table(n_rows=60, n_features=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(-20, 20, (n_rows, n_features)).astype(float)
    return X, X @ rng.normal(size=n_features) + rng.normal(5, 3, n_rows), rng.integers(0, 4, n_rows)


def shortest_fit(X, y, weight, alpha=0, fit_intercept=True):
    """By the pseudo-inverse, with the penalty as extra rows."""
    both = np.column_stack([X, y])
    both = (both - fit_intercept * np.average(both, 0, weight)) * np.sqrt(weight)[:, None]
    both = np.vstack([both, np.sqrt(alpha) * np.eye(X.shape[1], both.shape[1])])
    return np.linalg.pinv(both[:, :-1], rcond=1e-11) @ both[:, -1]


@parametrize_with_checks([LinearRegression(), Ridge()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(60, 4), (12, 30), (7, 7), (2, 1), (30_000, 20)])
@pytest.mark.parametrize("alpha", [0, 1e-7, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("awkward", [False, True])
def test_the_fit_is_the_pseudo_inverses(shape, alpha, fit_intercept, awkward):
    X, y, weight = table(*shape)
    if awkward:
        X = np.column_stack([X, 3 * X[:, 0] + X[:, -1], np.full(len(X), 0.1), 0 * y])
    weight = weight + (not awkward or len(X) == 2)
    model = Ridge(alpha, fit_intercept=fit_intercept).fit(X, y, weight)
    expected = shortest_fit(X, y, weight, alpha, fit_intercept)
    assert_allclose(model.coef_, expected, atol=1e-7 if alpha != 1e-7 else 1e-4)
    if fit_intercept:
        assert np.average(model.predict(X) - y, weights=weight) == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("shape", [(60, 4), (12, 30)])
@pytest.mark.parametrize("n_targets", [1, 3])
def test_several_targets_match_scikit_learn(shape, n_targets):
    X, _, _ = table(*shape)
    Y, alpha = table(shape[0], n_targets, seed=1)[0], [1, 100, 1][:n_targets]
    for ours, theirs in [
        (Ridge(alpha), linear_model.Ridge(np.array(alpha))),
        (LinearRegression(), linear_model.LinearRegression()),
    ]:
        ours.fit(X, Y), theirs.fit(X, Y)
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-10, strict=True)
        assert_allclose(ours.intercept_, theirs.intercept_, strict=True)
        assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9, strict=True)
        assert_survives_saving(ours, X)
    assert ours.rank_ == theirs.rank_
    assert_allclose(ours.singular_[: ours.rank_], theirs.singular_[: ours.rank_])


def test_longley_to_the_certified_digits():
    data = sm.datasets.longley.load_pandas()
    summary = LinearRegression().fit(data.exog, data.endog).summary()
    certified = [  # NIST Statistical Reference Datasets: each estimate and its standard deviation
        (-3482258.63459582, 890420.383607373),
        (15.0618722713733, 84.9149257747669),
        (-0.358191792925910e-01, 0.334910077722432e-01),
        (-2.02022980381683, 0.488399681651699),
        (-1.03322686717359, 0.214274163161675),
        (-0.511041056535807e-01, 0.226073200069370),
        (1829.15146461355, 455.478499142212),
    ]
    assert_allclose(np.c_[summary.coefficients, summary.standard_errors], certified, rtol=1e-10)
    assert summary.facts["residual std error"] == pytest.approx(304.854073561965, rel=1e-10)
    assert summary.facts["R²"] == pytest.approx(0.995479004577296, rel=1e-12)


@pytest.mark.parametrize(("degree", "tolerance"), [(5, 1e-9), (7, 1e-5), (10, 1e-1)])
def test_raw_powers_are_not_mistaken_for_collinear(degree, tolerance):
    X = np.arange(21.0)[:, None] ** np.arange(1, degree + 1)  # degree 5 is NIST's Wampler1
    model = LinearRegression().fit(X, 1 + X.sum(axis=1))
    assert model.rank_ == degree
    assert_allclose(model.coef_, 1, rtol=tolerance)


@pytest.mark.parametrize("gap", [1e-3, 1e-5, 1e-7, 1e-9])
def test_nearly_equal_columns_are_told_apart(gap):
    a, b = table(2000, 2)[0].T
    X = np.column_stack([a, a + gap * b])
    assert_allclose(LinearRegression().fit(X, X @ [2, -1]).coef_, [2, -1], atol=1e-14 / gap)


@pytest.mark.parametrize("model", [LinearRegression, Ridge])
@pytest.mark.parametrize(("first", "last", "degree"), [(0, 100, 30), (1950, 2020, 18)])
def test_more_raw_powers_than_float64_can_tell_apart_still_fit(model, first, last, degree):
    x = np.linspace(first, last, 500)
    X, y = x[:, None] ** np.arange(1, degree + 1), np.sin(np.linspace(0, 10, 500))
    assert model().fit(X, y).score(X, y) > 0.99


def test_a_large_column_does_not_hide_a_small_one():
    X = np.column_stack([[1e6, 1e6, 3e6, 3e6, 8e6, 8e6], [0, 1, 0, 1, 0, 1]])
    assert_allclose(LinearRegression().fit(X, X @ [1e-6, 20]).coef_, [1e-6, 20])


@pytest.mark.parametrize("offset", [273.15, T])
@pytest.mark.parametrize("noise", [0, 1])
def test_celsius_beside_kelvin(offset, noise):
    celsius, error = np.random.default_rng(0).normal(size=(2, 50))
    y = 2 * celsius + 1 + noise * error
    model = LinearRegression().fit(np.column_stack([celsius, celsius + offset]), y)
    assert model.rank_ == 1
    assert_allclose(model.coef_, np.polyfit(celsius, y, 1)[0] / 2, rtol=1e-6)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), Ridge(positive=True)], ids=repr)
@pytest.mark.parametrize("shape", [(60, 4), (20, 30)])
def test_offset_weights_and_containers_change_nothing(model, shape):
    X, y, weight = table(*shape)
    expected = model.fit(X.repeat(weight, axis=0), y.repeat(weight)).coef_
    far = X + T * (np.arange(shape[1]) == 0)
    for same in X.astype(np.int8), np.asfortranarray(X, np.float32), pd.DataFrame(X), far:
        assert_allclose(model.fit(same, y, weight).coef_, expected, atol=1e-6)
    assert_allclose(model.fit(sparse.csr_array(far), y, weight).coef_, expected, atol=1e-6)


def test_units_change_nothing_even_beside_duplicates():
    X, y, _ = table()
    X, units = np.column_stack([X, X[:, 3]]), np.array([1e-9, 1e9, 1, 1, 1])
    expected = LinearRegression().fit(X, y).coef_
    assert_allclose(LinearRegression().fit(X * units, y).coef_ * units, expected, rtol=1e-9)


def test_wide_data_with_a_huge_column():
    X, y, _ = table(12, 30)
    X[:, 0] *= 1e9
    assert_allclose(LinearRegression().fit(X, y).predict(X), y, atol=1e-9)
    as_tall = Ridge(3).fit(X.repeat(3, axis=0), y.repeat(3))
    assert_allclose(Ridge(1).fit(X, y).coef_, as_tall.coef_, rtol=1e-6)


def test_threads_give_the_same_bits():
    X, y, weight = table(40_000, 20)
    with threads(1):
        alone = LinearRegression().fit(X, y, weight).coef_
    assert_array_equal(LinearRegression().fit(X, y, weight).coef_, alone)


@pytest.mark.parametrize("shape", [(4000, 300), (1000, 1100)])
@pytest.mark.parametrize("alpha", [0, 2])
def test_large_sparse_input_gives_the_dense_answer(shape, alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < 0.02)
    X[:, 0], X[:, 1] = T + rng.normal(size=len(X)), X[:, 2]
    Y = np.column_stack([rng.normal(size=len(X)), np.ones(len(X))])
    expected = Ridge(alpha).fit(X, Y).coef_
    assert_allclose(Ridge(alpha).fit(sparse.csr_array(X), Y).coef_, expected, atol=1e-6)


def test_stopping_short_warns():
    X = sparse.random_array((1000, 2000), density=0.01, rng=0)
    with pytest.warns(ConvergenceWarning):
        assert Ridge(max_iter=2).fit(X, np.arange(1000)).n_iter_ == [2]


@pytest.mark.parametrize("shape", [(60, 10), (12, 30), (40, 40)])
@pytest.mark.parametrize("seed", range(4))
def test_positive_coefficients_reach_the_optimum(shape, seed):
    X, y, _ = table(*shape, seed)
    X[:, 1] = X[:, 0]
    model = LinearRegression(positive=True).fit(X, y)
    _, least = optimize.nnls(X - X.mean(axis=0), y - y.mean())
    assert model.coef_.min() >= 0
    assert np.linalg.norm(model.predict(X) - y) == pytest.approx(least, abs=1e-7)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("noise", [1, 1e-7])
def test_summary_is_statsmodels(fit_intercept, noise):
    X, y, weight = table()
    y = X[:, 0] + noise * y
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y, weight)
    ours = assert_survives_saving(model, X).summary(0.9)
    design = (sm.add_constant(X) if fit_intercept else X).repeat(weight, axis=0)
    theirs = sm.OLS(y.repeat(weight), design).fit()
    assert_allclose(ours.standard_errors, theirs.bse, rtol=1e-6)
    assert_allclose(ours.p_values, theirs.pvalues, rtol=1e-4, atol=1e-300)
    assert_allclose(ours.intervals, theirs.conf_int(0.1), rtol=1e-6)
    assert ours.facts["R²"] == pytest.approx(theirs.rsquared)


def test_summary_gives_no_error_for_terms_that_cannot_be_told_apart():
    X, y, group = table()
    frame = pd.get_dummies(pd.DataFrame({"age": X[:, 0], "town": group.astype(str)}))
    summary = LinearRegression().fit(frame, y).summary()
    assert summary.terms == ["intercept", *frame.columns]
    assert_array_equal(np.isnan(summary.standard_errors), [1, 0, 1, 1, 1, 1])
    without_last = sm.OLS(y, sm.add_constant(frame.to_numpy(float)[:, :-1])).fit()
    assert summary.standard_errors[1] == pytest.approx(without_last.bse[1])
    assert "combination of other terms" in repr(summary)


def test_summary_says_when_it_does_not_apply():
    X, y, _ = table()
    for model, cause in [
        (Ridge().fit(X, y), "no penalty"),
        (LinearRegression().fit(X[:5], y[:5]), "too few"),
        (LinearRegression().fit(X, X), "which target"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.summary()


@pytest.mark.parametrize("X", [[[3.0]], [[3.0, 4.0]], [[0.1]] * 3, [[0.0, 1e300]] * 3])
@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), Ridge(positive=True)], ids=repr)
@pytest.mark.filterwarnings("error")
def test_constant_columns_predict_the_mean(model, X):
    y = np.arange(len(X)) + 5
    assert_allclose(model.fit(X, y).predict(X), y.mean())


@pytest.mark.parametrize("unit", [1e300, 1e-300])
def test_values_beyond_squaring_are_refused(unit):
    X, y, _ = table()
    with pytest.raises(ValueError, match="column 0 of X"):
        LinearRegression().fit(X * unit, y)
    with pytest.raises(ValueError, match="values in y"):
        LinearRegression().fit(X, y * unit)


@pytest.mark.parametrize("units", [1, np.logspace(-2, 2, 300)], ids=["iterates", "gives up"])
def test_sparse_columns_keep_their_summary_but_not_their_rows(units):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 300)) * (rng.random((4000, 300)) < 0.02) * units
    y, given = rng.normal(size=4000), sparse.csr_array(X)
    model, dense = LinearRegression().fit(given, y), LinearRegression().fit(X, y)
    secret = given.data[:4].tobytes()
    given.data[:] = 0
    assert secret not in pickle.dumps(model)
    assert model.rank_ == 300
    assert_allclose(model.coef_, dense.coef_, rtol=1e-5)
    assert_allclose(model.summary().standard_errors, dense.summary().standard_errors)


def words_beside(*columns, n_words):
    words = sparse.random_array((len(columns[0]), n_words), density=0.02, rng=0)
    coef = np.random.default_rng(1).normal(size=n_words)
    return sparse.hstack([words, np.column_stack(columns)], "csr"), words @ coef, coef


@pytest.mark.parametrize("n_words", [300, 1100])
@pytest.mark.parametrize(("unit", "effect"), [(1e6, 1e-6), (1e6, 1), (1, 1e6), (1e-9, 1e6)])
def test_one_sparse_column_does_not_hide_the_others(n_words, unit, effect):
    size, flag = unit * np.resize([1, 1, 3, 3, 8, 8], 4000), np.arange(4000) % 2
    X, y, coef = words_beside(size, flag, n_words=n_words)
    model = LinearRegression().fit(X, y + effect * size + 20 * flag)
    assert_allclose(model.coef_[:-2], coef, atol=1e-4)
    assert_allclose(model.coef_[-2:], [effect, 20], rtol=1e-4)


@pytest.mark.parametrize(("unit", "offset"), [(1, 273.15), (1.8, 32), (1e4, 0)])
def test_sparse_columns_that_say_the_same_share_the_shortest_answer(unit, offset):
    celsius = np.random.default_rng(0).normal(15, 8, 4000)
    X, y, coef = words_beside(celsius, unit * celsius + offset, n_words=300)
    model = LinearRegression().fit(X, y + celsius)
    assert_allclose(model.coef_, [*coef, 1 / (1 + unit**2), unit / (1 + unit**2)], atol=1e-7)
    assert model.rank_ == 301


@pytest.mark.parametrize("unit", [1.8, 1e4])
def test_iteration_does_not_follow_rounding_along_dependent_columns(unit):
    celsius = np.random.default_rng(0).normal(15, 8, 4000)
    X, y, coef = words_beside(celsius, unit * celsius + 32, n_words=1100)
    model = LinearRegression().fit(X, y + 1e5 * celsius)
    assert_allclose(model.coef_[:-2], coef, atol=1e-5)
    assert np.abs(model.coef_).max() < 1e5
    unexplained = np.random.default_rng(1).normal(size=4000)
    for _ in range(3):
        unexplained -= model.fit(X, unexplained).predict(X)
    assert np.abs(model.coef_).max() < 1e-9


@pytest.mark.parametrize("least", [1e-3, 2e-5, 1e-7])
def test_wide_rows_that_are_nearly_dependent(least):
    rng = np.random.default_rng(0)
    U, _, V = np.linalg.svd(rng.normal(size=(20, 30)), full_matrices=False)
    X, coef = U * np.geomspace(1, least, 20) @ V, rng.normal(size=20) @ V
    model = LinearRegression(fit_intercept=False).fit(X, X @ coef)
    assert_allclose(model.coef_, coef, atol=1e-14 / least)
