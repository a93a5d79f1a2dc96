import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_blobs, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import T, assert_survives_saving

from plainlearn import LinearSVC, threads

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

TALL = make_classification(200, 6, flip_y=0.1, random_state=0)
WIDE = make_classification(80, 150, weights=[0.7], shift=1.0, scale=0.2, random_state=0)
LOSSES = ["hinge", "squared_hinge"]


def theta(model):
    return np.append(model.intercept_, model.coef_)


@parametrize_with_checks([LinearSVC()])
def test_scikit_learn_protocol(estimator, check):
    check(estimator)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("X", "y"), [TALL, WIDE])
def test_hinge_matches_libsvm(X, y, container):
    weight = np.linspace(0.2, 2, len(y))
    ours = LinearSVC(loss="hinge", C=0.5, tol=1e-7).fit(container(X), y, weight)
    theirs = svm.SVC(kernel="linear", C=0.5, tol=1e-9).fit(X, y, weight)
    assert_allclose(theta(ours), theta(theirs), atol=1e-4)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize(("X", "y"), [TALL, WIDE])
def test_squared_hinge_matches_liblinear_without_an_intercept(X, y, penalty):
    options = {"penalty": penalty, "fit_intercept": False, "C": 0.1, "tol": 1e-8, "dual": False}
    ours, theirs = (
        LinearSVC(**options).fit(X, y),
        svm.LinearSVC(max_iter=10**5, **options).fit(X, y),
    )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)


@pytest.mark.parametrize(("X", "y"), [TALL, WIDE])
def test_squared_hinge_leaves_no_gradient(X, y):
    model = LinearSVC().fit(X, y)
    cost, gradient = model.cost_and_gradient(theta(model), X, y)
    assert cost == pytest.approx(model.history_.loss[-1])
    assert_allclose(gradient, 0, atol=1e-4)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("X", "y"), [TALL, WIDE])
def test_offset_and_weights(X, y, loss):
    copies = np.arange(len(y)) % 3
    model = LinearSVC(loss=loss, tol=1e-7)
    expected = model.fit(X.repeat(copies, axis=0), y.repeat(copies)).decision_function(X)
    for moved in X, X + T, sparse.csr_array(X + T):
        assert_allclose(model.fit(moved, y, copies).decision_function(moved), expected, atol=1e-3)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("C", "unit"), [(1e10, 1), (1, 1e9)])
def test_a_hard_margin_is_still_the_widest(C, unit, loss):
    X, y = make_blobs(60, 3, centers=2, random_state=1)
    widest = svm.SVC(kernel="linear", C=1e3, tol=1e-9).fit(X, y)
    assert_allclose(
        LinearSVC(loss=loss, C=C).fit(unit * X, y).coef_ * unit, widest.coef_, rtol=1e-4
    )


@pytest.mark.parametrize("unit", [1e7, 1e8, 1e9])
def test_a_hard_margin_on_many_columns(unit):
    random = np.random.default_rng(0)
    y = random.permutation(300) % 2
    X = random.normal(size=(300, 140)) + random.normal(size=(2, 140))[y] * 0.7
    widest = svm.SVC(kernel="linear", C=1e3, tol=1e-9).fit(X, y)
    assert_allclose(LinearSVC().fit(unit * X, y).coef_ * unit, widest.coef_, atol=1e-6)


def test_wild_values_do_not_hide_their_columns():
    random = np.random.default_rng(0)
    y = random.permutation(300) % 2
    X = random.normal(size=(300, 140)) + random.normal(size=(2, 140))[y] * 0.5 / 35**0.5
    costs = []
    for wild in 1e5, 1e9:
        X[0, 0], X[1, 1] = wild, -wild
        costs.append(LinearSVC().fit(X, y).history_.loss[-1])
    assert costs[1] == pytest.approx(costs[0], rel=1e-4)


def test_each_class_faces_the_rest():
    X, y = make_classification(150, 5, n_informative=3, n_classes=3, random_state=0)
    model = LinearSVC().fit(X, y)
    assert_allclose(model.coef_, [LinearSVC().fit(X, y == k).coef_[0] for k in range(3)])
    assert_survives_saving(model, X)
    with pytest.warns(ConvergenceWarning):
        assert LinearSVC(max_iter=2).fit(X, y).n_iter_ == 2


@pytest.mark.parametrize("loss", LOSSES)
def test_word_counts_take_few_rounds_on_any_threads(loss):
    random = np.random.default_rng(0)
    X = sparse.csr_array(random.poisson(30 / np.arange(5, 1505), (600, 1500)).astype(float))
    y = random.integers(3, size=600)
    model = LinearSVC(loss=loss).fit(X, y)
    assert model.n_iter_ < 100
    with threads(1):
        assert (theta(LinearSVC(loss=loss).fit(X, y)) == theta(model)).all()
    assert_allclose(model.coef_[1], LinearSVC(loss=loss).fit(X, y == 1).coef_[0])


@pytest.mark.parametrize("flip_y", [0, 0.5])
def test_many_columns_reach_the_optimum_whether_few_rows_pull_or_most(flip_y):
    X, y = make_classification(900, 110, class_sep=3, flip_y=flip_y, random_state=0)
    model = LinearSVC().fit(X, y)
    assert model.n_iter_ < 30
    assert_allclose(model.cost_and_gradient(theta(model), X, y)[1], 0, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_class_weights_mean_what_they_do_in_liblinear(n_classes):
    X, y = make_classification(150, 5, n_informative=3, n_classes=n_classes, random_state=0)
    options = {"class_weight": {0: 4, 1: 0.5}, "fit_intercept": False, "tol": 1e-9}
    model = LinearSVC(**options).fit(X, y)
    assert_allclose(model.coef_, svm.LinearSVC(**options).fit(X, y).coef_, atol=1e-6)
    assert_allclose(model.cost_and_gradient(model.coef_, X, y)[1], 0, atol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_crammer_singer_matches_liblinear(n_classes, container):
    X, y = make_classification(120, 6, n_informative=4, n_classes=n_classes, random_state=0)
    options = {"multi_class": "crammer_singer", "class_weight": {0: 3}, "fit_intercept": False}
    model = LinearSVC(C=0.3, **options).fit(container(X), y)
    theirs = svm.LinearSVC(C=0.3, tol=1e-6, max_iter=10**6, random_state=0, **options).fit(X, y)
    assert_allclose(model.coef_, theirs.coef_, atol=2e-3)
    assert model.cost_and_gradient(theirs.coef_, X, y)[0] == pytest.approx(model.history_.loss[-1])


def test_crammer_singer_offset_weights_and_saving():
    X, y = make_classification(120, 6, n_informative=4, n_classes=3, random_state=0)
    copies, model = np.arange(120) % 3, LinearSVC(multi_class="crammer_singer")
    expected = model.fit(X.repeat(copies, axis=0), y.repeat(copies)).decision_function(X)
    assert_allclose(model.fit(X + T, y, copies).decision_function(X + T), expected, atol=1e-2)
    assert_survives_saving(model, X)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [(300, 8), (40, 400)])
def test_dense_shortcuts_end_where_sparse_rows_do(shape, loss):
    X, y = make_classification(*shape, n_informative=4, n_classes=3, random_state=0)
    X[:, 0], X[1] = 5, X[2]
    dense, csr = (LinearSVC(loss=loss, tol=1e-6).fit(one, y) for one in (X, sparse.csr_array(X)))
    assert_allclose(theta(dense), theta(csr), atol=1e-4)
    assert not dense.coef_[:, 0].any()
