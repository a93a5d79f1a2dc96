import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import T, assert_survives_saving

from plainlearn import LogisticRegression, threads

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def table(n_classes=2, n_rows=300, n_columns=6):
    shape = {"n_informative": 4, "n_redundant": 0, "n_classes": n_classes}
    return make_classification(n_rows, n_columns, flip_y=0.1, random_state=0, **shape)


def theta(model):
    return np.column_stack([model.intercept_, model.coef_])


def unmet_pull(model, X, y):
    """The largest standardised gradient that the L1 penalty does not account for."""
    error = model.predict_proba(X) - (y[:, None] == model.classes_)
    error = error[:, 1:] if len(model.classes_) == 2 else error
    l1, w = model.l1_ratio / model.C, model.coef_
    pull = error.T @ X + (1 / model.C - l1) * w
    pull += np.where(w == 0, -np.clip(pull, -l1, l1), l1 * np.sign(w))
    return np.abs(np.append(pull / (X.std(axis=0) + 1e-3), error.sum(axis=0))).max() / len(y)


@parametrize_with_checks([LogisticRegression()])
def test_scikit_learn_protocol(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"fit_intercept": False}, {"class_weight": "balanced", "C": 0.1}, {"C": np.inf}],
)
def test_matches_scikit_learn(n_classes, options):
    X, y = table(n_classes)
    weight = np.random.default_rng(0).uniform(0, 2, len(y))
    ours = LogisticRegression(**options).fit(X, y, weight)
    theirs = linear_model.LogisticRegression(solver="newton-cg", tol=1e-12, **options)
    expected = theta(theirs.fit(X, y, weight))
    if n_classes > 2:  # adding one vector to every class changes no probability
        expected -= expected.mean(axis=0)
    assert_allclose(theta(ours), expected, atol=1e-6)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-5)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("load", [load_breast_cancer, load_iris])
def test_defaults_reach_the_optimum_of_unscaled_data(load, l1_ratio):
    X, y = load(return_X_y=True)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    assert unmet_pull(model, X, y) < 1e-7
    assert (model.coef_ == 0).any() == (l1_ratio > 0)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(
    "data", [table(2, 100, 3000), table(3, 100, 1000), load_digits(n_class=6, return_X_y=True)]
)
def test_approximate_curvature_reaches_the_optimum(data, l1_ratio):
    assert unmet_pull(LogisticRegression(l1_ratio=l1_ratio).fit(*data), *data) < 1e-4


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 0), (2, 0.5), (2, 1), (5, 0), (3, 1)])
def test_word_counts_with_empty_columns(n_classes, l1_ratio, fit_intercept):
    random = np.random.default_rng(0)
    y = np.arange(300) % n_classes
    rates = 8 / np.arange(5, 905) * random.lognormal(0, 0.5, (n_classes, 900))
    X = np.zeros((300, 2700))
    X[:, ::3] = random.poisson(rates[y])
    model = LogisticRegression(l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    dense_cost = model.fit(X, y).history_.loss[-1]
    assert model.fit(sparse.csr_array(X), y).history_.loss[-1] == pytest.approx(dense_cost, 1e-7)
    assert not model.coef_[:, 1::3].any()
    _, gradient = model.cost_and_gradient(model.history_.path[-1], X, y)
    slack = l1_ratio / 300 * (model.history_.path[-1] == 0)
    assert (np.abs(gradient) - slack).max() < 1e-4


def test_l1_on_many_correlated_columns_with_offsets():
    X, y = table(2, 200, 400)
    X += 30 * X[:, :1]
    model = LogisticRegression(l1_ratio=1).fit(X, y)
    assert unmet_pull(model, X, y) < 1e-6
    expected = model.predict_proba(X)
    assert_allclose(model.fit(X + T, y).predict_proba(X + T), expected, atol=1e-3)


def test_many_rows_start_from_a_sample_and_end_alike_on_any_threads():
    X, y = table(n_rows=60_000)
    model = LogisticRegression().fit(X, y)
    assert unmet_pull(model, X, y) < 1e-9
    with threads(1):
        assert_array_equal(theta(LogisticRegression().fit(X, y)), theta(model))


def test_one_wild_value_does_not_hide_its_column():
    X, y = table()
    plain = LogisticRegression().fit(X, y)
    column = np.abs(plain.coef_).argmax()
    wild = 999_999_999 * np.sign(plain.coef_[0, column]) * np.eye(6)[column]
    model = LogisticRegression().fit(np.vstack([X, wild]), np.append(y, 1))
    assert_allclose(theta(model), theta(plain), atol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_offset_and_unit_change_nothing(n_classes, container):
    X, y = table(n_classes)
    for C, moved in (1, X + T), (np.inf, X * [1e9, 1e-9, 1, 1, 1, 1]):
        expected = LogisticRegression(C=C).fit(X, y).predict_proba(X)
        model = LogisticRegression(C=C).fit(container(moved), y)
        assert_allclose(model.predict_proba(container(moved)), expected, atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_summary_matches_statsmodels(n_classes):
    X, y = table(n_classes)
    X[:, 0] += 500
    summary = LogisticRegression(C=np.inf).fit(X, y).summary(level=0.9)
    theirs = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0)
    assert_allclose(summary.coefficients, theirs.params.T.ravel(), rtol=1e-6)
    assert_allclose(summary.standard_errors, theirs.bse.T.ravel(), rtol=1e-6)
    assert_allclose(summary.p_values, theirs.pvalues.T.ravel(), rtol=1e-4)
    assert_allclose(summary.intervals, theirs.conf_int(0.1).reshape(-1, 2), rtol=1e-5)
    assert summary.facts["pseudo R²"] == pytest.approx(theirs.prsquared)


def test_summary_marks_terms_that_cannot_be_told_apart():
    X, y = table()
    expected = LogisticRegression(C=np.inf).fit(X, y).summary().standard_errors
    expected[1] = np.nan
    model = LogisticRegression(C=np.inf).fit(np.column_stack([X, X[:, 0], np.full(300, 0.1)]), y)
    assert_allclose(model.summary().standard_errors, [*expected, np.nan, np.nan], rtol=1e-6)
    with pytest.raises(ValueError, match=r"C=np\.inf"):
        LogisticRegression().fit(X, y).summary()


@pytest.mark.parametrize("wholly", [True, False])
def test_separable_classes_are_reported(wholly):
    X, y = table()
    X[:, 0] = y if wholly else y * (X[:, 1] > 1)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert model.predict(X[X[:, 0] == 1]).all()
    with pytest.raises(ValueError, match="separable"):
        model.summary()


def test_history_warm_start_and_stopping_short():
    X, y = table(3)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = LogisticRegression(max_iter=1, warm_start=True).fit(X[:200], y[:200])
    model.set_params(max_iter=100).fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    history = model.history_
    assert len(history.loss) == len(history.validation_loss) == model.n_iter_[0]
    assert np.diff(history.loss).max() < 1e-12
    assert history.validation_loss[-1] == pytest.approx(
        log_loss(y[200:], model.predict_proba(X[200:]))
    )
    cost, gradient = model.cost_and_gradient(history.path[-1], X[:200], y[:200])
    assert cost == pytest.approx(history.loss[-1])
    assert_allclose(gradient, 0, atol=1e-9)
    assert model.fit(X[:200], y[:200]).n_iter_ == [1]
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, :2], y)


@pytest.mark.parametrize("C", [1, np.inf])
def test_saving(C):
    X, y = table(3)
    assert_survives_saving(LogisticRegression(C=C).fit(X, y), X)


def test_warm_start_from_another_penalty_reaches_the_same_optimum():
    X, y = table(3)
    model = LogisticRegression(l1_ratio=1, C=0.1, warm_start=True).fit(X, y)
    model.set_params(l1_ratio=0).fit(X, y)
    assert_allclose(theta(model), theta(LogisticRegression(C=0.1).fit(X, y)), atol=1e-8)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_wild_values_and_rare_columns_that_a_sample_would_miss(n_classes):
    X, y = table(n_classes, n_rows=30_000)
    X[:4, 0], X[:, 5] = [1e9, 1e9, -1e9, -1e9], np.arange(30_000) % 10_000 == 7
    assert unmet_pull(LogisticRegression().fit(X, y), X, y) < 1e-8


@pytest.mark.parametrize("n_columns", [1, 3, 15, 16, 17, 33, 128])
def test_plain_newton_ends_where_the_search_of_sparse_rows_does(n_columns):
    random = np.random.default_rng(n_columns)
    X, weight = random.normal(size=(400, n_columns)), random.integers(3, size=400)
    y = X[:, 0] + random.logistic(size=400) > 1
    expected = LogisticRegression(tol=1e-7).fit(sparse.csr_array(X), y, weight)
    X[weight == 0] *= 1e100
    model = LogisticRegression().fit(X, y, weight)
    assert model.n_iter_ < 10
    assert_allclose(theta(model), theta(expected), atol=1e-6)
    assert model.history_.loss[-1] == pytest.approx(expected.history_.loss[-1], rel=1e-12)


@pytest.mark.parametrize("unit", [1, 1e9])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_fewer_rows_than_columns(n_classes, unit):
    X, y = table(n_classes, 40, 400)
    X[:, 0], X[1], X[2] = 5, X[3], X[3]
    X[:, 2] += 100
    X[:, 1] *= unit  # the rows' products would then hide every other column
    model = LogisticRegression(warm_start=True).fit(X, y)
    _, gradient = model.cost_and_gradient(theta(model), X, y)
    assert_allclose(gradient.reshape(-1, 401) / np.append(1, 1 + X.std(axis=0)), 0, atol=1e-5)
    assert not model.coef_[:, 0].any()
    assert model.fit(X, y).n_iter_ <= 2


@pytest.mark.parametrize("change", [{"shift": T}, {"scale": 1e9}])
def test_a_warm_start_that_no_longer_fits_the_columns_is_dropped(change):
    X, y = table()
    moved = X * change.get("scale", 1) + change.get("shift", 0)
    model = LogisticRegression(warm_start=True).fit(X, y).fit(moved, y)
    assert_allclose(model.coef_, LogisticRegression().fit(moved, y).coef_)


def test_l1_on_many_columns_ignores_rows_without_weight():
    X, y = table(2, 100, 900)
    weight, model = np.arange(100) % 2, LogisticRegression(l1_ratio=1)
    expected = theta(model.fit(X[1::2], y[1::2]))
    X[::2] = 1e9
    assert_allclose(theta(model.fit(X, y, weight)), expected, atol=1e-3)


def test_one_heavy_row_does_not_use_up_the_rounds():
    X, y = table(2, 200, 400)
    weight = np.append(1e10, np.ones(199))
    model = LogisticRegression().fit(X, y, weight)
    pulls = weight * (y - model.predict_proba(X)[:, 1])
    assert_allclose(model.coef_[0], pulls @ X, atol=1e-3)


def test_many_columns_in_wild_units_outlast_conjugate_gradients():
    X, y = table(2, 600, 200)
    X = (X + 20 * X[:, :3] @ np.random.default_rng(0).normal(size=(3, 200))) * np.logspace(
        0, 6, 200
    )
    assert unmet_pull(LogisticRegression().fit(X, y), X, y) < 1e-7


@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_hot_rows_give_the_answer_of_dense_ones(n_classes):
    random = np.random.default_rng(0)
    X = np.eye(20)[random.integers(20, size=(500, 3))].reshape(500, 60)
    y = (X @ random.normal(size=(60, n_classes)) + random.gumbel(size=(500, n_classes))).argmax(1)
    dense, csr = (LogisticRegression().fit(one, y) for one in (X, sparse.csr_array(X)))
    assert_allclose(theta(csr), theta(dense), atol=1e-6)
