import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import T, assert_survives_saving, saved_and_loaded

from plainlearn import GDClassifier, GDRegressor, LinearSVC, LogisticRegression

may_stop_short = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
converges = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
X = rng.normal(1, 1, (53, 4)) * (rng.random((53, 4)) < 0.6)
AMOUNT = X @ [1, -2, 0.5, 0] + rng.normal(size=53)
LABEL = (AMOUNT > 0).astype(int)
SLOPES = {
    "squared_error": lambda z, t: z - t,
    "log_loss": lambda z, t: -t / (1 + np.exp(t * z)),
    "hinge": lambda z, t: -t * (t * z < 1),
    "squared_hinge": lambda z, t: -2 * t * np.maximum(1 - t * z, 0),
}


def theta(model):
    return np.append(model.intercept_, model.coef_)


def cost(model, X, y):
    return model.cost_and_gradient(model.history_.path[-1], X, y)[0]


@parametrize_with_checks([GDRegressor(), GDClassifier()])
@may_stop_short
def test_scikit_learn_protocol(estimator, check):
    check(estimator)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("batch_size", [None, 1, 10])
@pytest.mark.parametrize("loss", SLOPES)
def test_a_numeric_rate_gives_the_textbook_update(loss, batch_size, container):
    rows, side, size = np.column_stack([np.ones(53), X]), 2 * LABEL - 1, batch_size or 53
    expected, step = np.zeros(5), 0
    for _ in range(4):
        for start in range(0, 53, size):
            batch, t = rows[start : start + size], side[start : start + size]
            gradient = batch.T @ SLOPES[loss](batch @ expected, t) / len(t)
            gradient[1:] += 3 / 53 * expected[1:]
            expected, step = expected - 0.03 / (1 + 0.01 * step) * gradient, step + 1

    options = {"learning_rate": 0.03, "decay": 0.01, "alpha": 3, "shuffle": False, "tol": None}
    model = GDClassifier(loss, batch_size=batch_size, max_iter=4, **options)
    assert_allclose(theta(model.fit(container(X), LABEL)), expected, rtol=1e-11)
    assert (model.n_iter_, model.n_steps_) == (4, step)
    assert_array_equal(model.history_.path[0], 0)
    assert model.history_.loss[-1] == pytest.approx(cost(model, X, LABEL))

    online = GDClassifier(**model.get_params())
    for _ in range(4):
        online = saved_and_loaded(online.partial_fit(container(X), LABEL, classes=[0, 1]))
    assert_allclose(theta(online), expected, rtol=1e-11)
    assert_allclose(online.history_.loss, model.history_.loss)


def test_tol_only_stops():
    stopped = GDRegressor(learning_rate=0.1, tol=1e-3).fit(X, AMOUNT)
    counted = GDRegressor(learning_rate=0.1, tol=None, max_iter=stopped.n_iter_).fit(X, AMOUNT)
    assert stopped.n_iter_ < 1000
    assert_array_equal(theta(stopped), theta(counted))
    with pytest.warns(ConvergenceWarning):
        assert GDRegressor(learning_rate=1e-9).fit(X, AMOUNT).n_iter_ == 1000


@pytest.mark.parametrize("batch_size", [None, 1, 8])
@converges
def test_defaults_fit_an_unscaled_line(batch_size):
    x = np.arange(150.0, 250, 5)[:, None]
    model = GDRegressor(batch_size=batch_size, random_state=0).fit(x, 3 * x[:, 0] + 2)
    assert_allclose(theta(model), [2, 3], rtol=1e-2)


@pytest.mark.parametrize("alpha", [0, 100])
@pytest.mark.parametrize(("batch_size", "slack"), [(None, 1e-8), (1, 0.01), (32, 0.01)])
@may_stop_short
def test_default_rate_reaches_the_ridge_optimum_of_unscaled_data(batch_size, slack, alpha):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = GDRegressor(batch_size=batch_size, alpha=alpha, random_state=0).fit(X, y)
    least = model.cost_and_gradient(theta(Ridge(alpha).fit(X, y)), X, y)[0]
    assert cost(model, X, y) == pytest.approx(least, rel=slack)


@pytest.mark.parametrize("batch_size", [None, 1, 16])
@pytest.mark.parametrize(
    ("loss", "solved"), [("log_loss", LogisticRegression()), ("hinge", LinearSVC(loss="hinge"))]
)
def test_default_rate_comes_near_the_solved_classifier(loss, solved, batch_size):
    model = GDClassifier(loss, alpha=1, batch_size=batch_size, random_state=0).fit(100 * X, LABEL)
    assert cost(model, 100 * X, LABEL) == pytest.approx(
        solved.fit(100 * X, LABEL).history_.loss[-1], rel=0.003
    )


@pytest.mark.parametrize("batch_size", [None, 16])
@converges
def test_the_hinge_does_not_stall_at_its_corners(batch_size):
    X, y = load_wine(return_X_y=True)
    model = GDClassifier("hinge", alpha=1, batch_size=batch_size, max_iter=3000, random_state=0)
    least = LinearSVC(loss="hinge").fit(X, y).history_.loss[-1]
    assert cost(model.fit(X, y), X, y) == pytest.approx(least, rel=0.003)
    assert model.history_.loss[-1] == pytest.approx(cost(model, X, y))
    assert GDClassifier("hinge").fit(X, y).history_.loss[-1] < 1e-6  # a line separates each class
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_iter=40).fit(X, y)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@may_stop_short
def test_default_classifier_on_raw_tables(load):
    X, y = load(return_X_y=True)
    model = GDClassifier().fit(X, y)
    assert model.score(X, y) > 0.98
    assert np.diff(model.history_.loss).max() < 1e-12


@converges
def test_default_rate_ignores_offset_and_unit():
    expected = GDRegressor().fit(X, AMOUNT).predict(X)
    for moved in X + T, X * [1e9, 1e-9, 1, 1], sparse.csr_array(X + T):
        assert_allclose(GDRegressor().fit(moved, AMOUNT).predict(moved), expected, atol=1e-4)
    assert_allclose(GDRegressor().fit(X, AMOUNT + T).predict(X) - T, expected, atol=1e-3)


@pytest.mark.parametrize("batch_size", [1, 16])
def test_a_few_stochastic_epochs_come_near_the_optimum_of_noisy_rows(batch_size):
    random = np.random.default_rng(2)
    X = random.normal(size=(5000, 10))
    y = X[:, 0] + 2 * random.normal(size=5000) > 0
    model = GDClassifier(batch_size=batch_size, max_iter=8, tol=None, random_state=0).fit(X, y)
    least = LogisticRegression(C=np.inf).fit(X, y).history_.loss[-1]
    assert model.history_.loss[-1] == pytest.approx(least, rel=0.002)


def test_one_long_row_does_not_slow_the_others_down():
    random = np.random.default_rng(3)
    X = np.column_stack([random.normal(size=2000), np.eye(2000, 1) @ np.ones((1, 300))])
    model = GDRegressor(batch_size=1, random_state=0).partial_fit(X, X[:, 0])
    assert model.score(X, X[:, 0]) > 0.9


def test_small_batches_respect_a_heavy_class():
    random = np.random.default_rng(4)
    y = np.arange(4000) % 50 == 0
    X = random.normal(size=(4000, 3)) + y[:, None]
    model = GDClassifier(batch_size=1, class_weight={True: 49}, random_state=0)
    assert model.partial_fit(X, y, classes=[False, True]).predict(X[y]).mean() > 0.6


def test_small_batches_leave_sparse_rows_as_they_were():
    rows = sparse.csr_array(5 * np.eye(53))
    GDRegressor(batch_size=4, max_iter=2, tol=None).fit(rows, AMOUNT)
    assert (rows.data == 5).all()


@pytest.mark.parametrize("chunk", [1, 50])
def test_online_learning_on_unscaled_rows(chunk):
    X = np.random.default_rng(1).normal([200, 0, T], [30, 0.01, 1e5], (400, 3))
    y = X @ [0.1, 300, 2e-5]
    model = GDRegressor()
    for start in range(0, 400, chunk):
        model.partial_fit(X[start : start + chunk], y[start : start + chunk])
    assert model.score(X, y) > 0.99


@pytest.mark.parametrize("batch_size", [None, 1, 13])
def test_divergence_names_a_rate_that_works(batch_size):
    model = GDRegressor(learning_rate=0.1, batch_size=batch_size, tol=None, random_state=0)
    with pytest.raises(ValueError, match="diverged") as error:
        model.fit(20 * X, AMOUNT)
    assert not hasattr(model, "coef_")
    safe = float(re.search(r"=(\S+) is safe", str(error.value))[1])
    assert model.set_params(learning_rate=safe).fit(20 * X, AMOUNT).score(20 * X, AMOUNT) > 0.5


def test_oscillation_and_a_rate_that_decays_in_time_are_not_divergence():
    swinging = GDClassifier(learning_rate=50, tol=None, max_iter=100).fit(X, LABEL)
    assert np.diff(swinging.history_.loss).max() > 0.1
    recovered = GDRegressor(learning_rate=3, decay=0.2, tol=None).fit(X, AMOUNT)
    assert max(recovered.history_.loss) > 1e4 > 1 > recovered.history_.loss[-1]


def test_shuffling_follows_the_seed_and_long_paths_are_thinned():
    def fitted(seed, **options):
        return GDRegressor(batch_size=5, random_state=seed, tol=None, **options).fit(X, AMOUNT)

    assert_array_equal(theta(fitted(1, max_iter=3)), theta(fitted(1, max_iter=3)))
    assert (theta(fitted(1, max_iter=3)) != theta(fitted(2, max_iter=3))).all()
    model = fitted(0, max_iter=2500, learning_rate=0.01)
    assert len(model.history_.path) < 2050
    assert_array_equal(model.history_.path[-1], theta(model))
    assert_survives_saving(model, X)
