import pickle
import tracemalloc
import weakref
from unittest.mock import Mock, patch

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import T, assert_survives_saving

from plainlearn import SVC, threads
from plainlearn.svm.interior import InteriorPoint
from plainlearn.svm.machine import Machine
from plainlearn.svm.points import Kernel, Points
from plainlearn.svm.similarity import kernel_matrix

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def blobs(n_rows=200, n_classes=2, n_features=6):
    return datasets.make_classification(
        n_rows, n_features, n_informative=4, n_redundant=0, n_classes=n_classes, random_state=0
    )


def texts(n_rows=200, n_classes=2, n_words=400):
    """Rows of a few common words and many rare ones."""
    random, y = np.random.default_rng(0), np.arange(n_rows) % n_classes
    words = (random.zipf(1.3, (n_rows, 20)) + y[:, None]) % n_words
    places = np.arange(n_rows).repeat(20).astype("i4"), words.ravel().astype("i4")
    return sparse.csr_array((random.random(words.size) / 3, places), (n_rows, n_words)), y


def excused(model):
    if model.kernel == "precomputed":
        return {"check_estimators_nan_inf": "its matrix is refused for its width first"}
    checks = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    return dict.fromkeys(checks, "equal only to tol; test_a_weight_is_so_many_copies is tighter")


@parametrize_with_checks(
    [SVC(), SVC(kernel="linear"), SVC(kernel="precomputed")], expected_failed_checks=excused
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("n_rows", [1, 3, 37, 150])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_kernel_values(name, n_rows, is_sparse):
    X = texts()[0][:n_rows].toarray() if is_sparse else 3 * blobs()[0][:n_rows]
    points = Points(Kernel(name, 0.2, 0.5, 3), X, None, is_sparse)
    ours = kernel_matrix(points, np.arange(n_rows))[:, :n_rows]
    expected = pairwise_kernels(X, metric=name, filter_params=True, gamma=0.2, coef0=0.5, degree=3)
    np.testing.assert_allclose(ours, expected, rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "rbf", "gamma": 0.3, "C": 5},
        {"kernel": "rbf", "gamma": "auto", "class_weight": {0: 3}, "cache_size": 0.01},
        {"kernel": "linear", "C": 0.5},
        {"kernel": "poly", "gamma": 0.2, "coef0": 1, "degree": 2, "class_weight": "balanced"},
        {"kernel": "sigmoid", "gamma": 0.005, "coef0": -0.2},
    ],
)
def test_agrees_with_libsvm(settings, n_classes):
    X, y = blobs(300, n_classes)
    ours, theirs = (svc(tol=1e-7, **settings).fit(X[:230], y[:230]) for svc in (SVC, svm.SVC))
    for name in "support_", "support_vectors_", "n_support_", "class_weight_", "shape_fit_":
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), name)
    assert hasattr(ours, "coef_") == hasattr(theirs, "coef_")
    for name in ["dual_coef_", "intercept_"] + ["coef_"] * hasattr(ours, "coef_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=5e-3)
    for shape, break_ties in ("ovo", False), ("ovr", False), ("ovr", True):
        for model in ours, theirs:
            model.set_params(decision_function_shape=shape, break_ties=break_ties)
        np.testing.assert_allclose(
            ours.decision_function(X), theirs.decision_function(X), atol=1e-3
        )
        np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_every_row_meets_the_conditions_of_the_optimum(kernel):
    X, y = blobs(3000)
    model = SVC(kernel=kernel, C=2).fit(X, y)
    margin, alpha = (2 * y - 1) * model.decision_function(X), np.zeros(len(X))
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    assert margin[alpha < 2].min() > 1 - 1e-3
    assert margin[alpha > 0].max() < 1 + 1e-3
    assert alpha.max() == 2
    assert model.dual_coef_.sum() == pytest.approx(0, abs=1e-6)
    assert len(model.history_.loss) > 1
    assert np.all(np.diff(model.history_.loss) < 1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_precomputed_and_callable_kernels(n_classes):
    X, y = blobs(1300, n_classes)
    expected = SVC(gamma=1 / 6, tol=1e-8).fit(X, y).decision_function(X[:50])
    given = SVC(kernel="precomputed", tol=1e-8).fit(rbf_kernel(X), y)
    np.testing.assert_allclose(given.decision_function(rbf_kernel(X[:50], X)), expected, atol=1e-6)
    called = SVC(kernel=rbf_kernel, tol=1e-8).fit(X, y)
    np.testing.assert_allclose(called.decision_function(X[:50]), expected, atol=1e-6)
    assert cross_val_score(given, rbf_kernel(X[:300]), y[:300], cv=2).mean() > 0.6


@pytest.mark.parametrize("later", ["precomputed", "linear", "poly", rbf_kernel])
def test_new_parameters_wait_for_a_refit(later):
    X, y = blobs()
    model = SVC().fit(X, y)
    expected = model.decision_function(X)
    np.testing.assert_array_equal(model.set_params(kernel=later).decision_function(X), expected)


def test_a_kernel_on_strings():
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    model = SVC(kernel=shared_letters).fit(["abba", "cab", "xyz", "zzy"], [0, 0, 1, 1])
    assert model.predict(["bab", "yz"]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="shape"):
        SVC(kernel=lambda A, B: np.ones(3)).fit(["a", "b"], [0, 1])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_unix_times(kernel):
    X, y = T + np.arange(8.0)[:, None], [0] * 4 + [1] * 4
    assert SVC(kernel=kernel).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_an_offset_changes_nothing(kernel):
    X, y = blobs()
    moved = X + np.eye(6)[2] * T
    scores = [SVC(kernel=kernel, tol=1e-7).fit(Z, y).decision_function(Z) for Z in (X, moved)]
    np.testing.assert_allclose(*scores, atol=1e-4)


@pytest.mark.parametrize("unit", [1e-100, 1e-9, 1e9, 1e100])
def test_the_default_gamma_follows_the_unit(unit):
    X, y = blobs()
    scores = [SVC(tol=1e-9).fit(Z, y).decision_function(Z) for Z in (X, X * unit)]
    np.testing.assert_allclose(*scores, atol=1e-7)


def test_a_narrow_gaussian_on_groups_far_apart():
    X, y = blobs()
    group = np.eye(6)[0] * (np.arange(len(X)) % 2)[:, None]
    near, far = (X + distance * group for distance in (50, 1e9))
    scores = [SVC(gamma=0.5, tol=1e-8).fit(Z, y).decision_function(Z) for Z in (near, far)]
    np.testing.assert_allclose(*scores, atol=1e-5)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_a_weight_is_so_many_copies(kernel):
    X, y = blobs(120, 3)
    weight = np.random.default_rng(0).integers(0, 4, len(X))
    model = SVC(kernel=kernel, tol=1e-9, class_weight="balanced", decision_function_shape="ovo")
    copied = model.fit(X.repeat(weight, axis=0), y.repeat(weight)).decision_function(X)
    np.testing.assert_allclose(model.fit(X, y, weight).decision_function(X), copied, atol=1e-6)
    assert weight[model.support_].all()


@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_of_no_weight_is_never_predicted(absent):
    X, y = blobs(150, 3)
    without = SVC().fit(X[y != absent], y[y != absent])
    np.testing.assert_array_equal(SVC().fit(X, y, y != absent).predict(X), without.predict(X))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_same_bits_on_any_threads_and_from_any_container(n_classes):
    X, y = blobs(2500, n_classes)
    X = np.round(10 * X)
    with threads(1):
        expected = SVC().fit(X, y).decision_function(X)
    for Z in (
        X,
        X.astype(np.int16),
        np.asfortranarray(X, "f4"),
        pd.DataFrame(X),
        sparse.csr_array(X),
    ):
        np.testing.assert_array_equal(SVC().fit(Z, y).decision_function(Z), expected)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(("n_rows", "n_classes"), [(300, 3), (1300, 2)])
def test_sparse_rows_agree_with_libsvm_and_with_dense_ones(kernel, n_rows, n_classes):
    X, y = texts(n_rows, n_classes)
    settings = {"kernel": kernel, "gamma": 0.5, "tol": 1e-7, "decision_function_shape": "ovo"}
    model = SVC(**settings).fit(X, y)
    scores = model.decision_function(X)
    expected = svm.SVC(**settings).fit(X, y).decision_function(X)
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    np.testing.assert_allclose(model.decision_function(X.toarray()), scores, atol=1e-12)
    with threads(1):
        dense = SVC(**settings).fit(X.toarray(), y)
    np.testing.assert_array_equal(dense.dual_coef_, model.dual_coef_)
    np.testing.assert_array_equal(dense.support_vectors_, model.support_vectors_.toarray())
    assert_survives_saving(model, X)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_sparse_rows_stay_sparse_and_ignore_an_offset(kernel):
    X, y = texts(1300, n_words=1_000_000)  # 10 GB if it were dense
    column = np.arange(1300)[:, None] % 3 / 4
    near, far = (sparse.hstack([X, sparse.csr_array(column + t)], "csr") for t in (0, T))
    scores = [SVC(kernel=kernel, tol=1e-7).fit(Z, y).decision_function(Z) for Z in (near, far)]
    np.testing.assert_allclose(*scores, atol=1e-4)


def test_stored_zeros_change_nothing():
    X, y = texts()
    padded = sparse.csr_array(np.ones(X.shape))
    padded.data[:] = X.toarray().ravel()
    np.testing.assert_array_equal(SVC().fit(padded, y).dual_coef_, SVC().fit(X, y).dual_coef_)
    assert padded.nnz == np.prod(X.shape)


def test_a_narrow_gaussian_on_sparse_groups_far_apart():
    X, y = texts()
    group = sparse.csr_array(np.eye(20)[np.arange(200) // 10])
    near, far = (sparse.hstack([X, distance * group], "csr") for distance in (50, 1e9))
    scores = [SVC(gamma=0.5, tol=1e-8).fit(Z, y).decision_function(Z) for Z in (near, far)]
    np.testing.assert_allclose(*scores, atol=1e-5)


def duality_gap(model, X, y):
    """The primal objective less the dual's, as a share: zero only at the optimum."""
    half_square = np.sum(model.coef_**2) / 2
    hinge = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)).sum()
    primal = half_square + model.C * hinge
    return (primal - np.abs(model.dual_coef_).sum() + half_square) / primal


@pytest.mark.parametrize("unit", [1, 1e4, 1e9])
@pytest.mark.parametrize("repeated", [False, True])
def test_the_linear_kernel_solves_unscaled_data(unit, repeated):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    X[:, 0] *= unit
    if repeated:
        X, y = np.tile(X, (3, 2)), np.tile(y, 3)
    model = SVC(kernel="linear").fit(X, y)
    assert abs(duality_gap(model, X, y)) < 1e-6
    assert model.n_iter_ < 50_000
    assert model.n_support_.sum() < len(X) / 8


def test_a_huge_column_does_not_drown_a_small_one():
    y = np.arange(60) % 2
    X = np.column_stack([1e10 * (np.arange(60) % 3), y])
    assert SVC(kernel="linear").fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("settings", [{"C": 1e7}, {"kernel": "poly", "degree": 2, "gamma": "auto"}])
def test_other_kernels_do_not_crawl_on_unscaled_data(settings):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model = SVC(**settings).fit(X, y)
    assert model.n_iter_ < 200_000
    assert model.score(X, y) > 0.99


def test_a_large_newton_system_is_not_built_while_smo_is_quicker():
    X, y = datasets.make_classification(4000, 20, random_state=0)
    with patch("plainlearn.svm.machine.InteriorPoint", side_effect=AssertionError):
        assert SVC(C=1e3, gamma=0.01).fit(X[:2000], y[:2000]).n_iter_ > 50_000


def test_a_hard_margin():
    model = SVC(kernel="linear", C=np.inf).fit([[0], [1], [3], [9]], [0, 0, 1, 1])
    assert (model.coef_.item(), model.intercept_.item()) == pytest.approx((1, -2))


def test_a_hard_margin_that_does_not_exist_is_reported():
    with pytest.warns(ConvergenceWarning):
        SVC(C=np.inf).fit([[0], [0], [1]], [0, 1, 1])


@pytest.mark.parametrize("max_iter", [0, 5])
def test_stopping_short_warns(max_iter):
    with pytest.warns(ConvergenceWarning):
        model = SVC(max_iter=max_iter).fit(*blobs())
    assert (model.fit_status_, model.n_iter_.item()) == (1, max_iter)
    assert model.predict(blobs()[0]).shape == (200,)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_identical_rows_give_the_majority(kernel):
    assert SVC(kernel=kernel).fit(np.ones((3, 2)), [1, 1, 0]).predict([[1, 1]]) == 1


@pytest.mark.parametrize(
    ("settings", "unit", "cause"),
    [
        ({}, 1e300, "too large"),
        ({}, 1e-300, "too small"),
        ({"kernel": "linear"}, 1e300, "too large"),
        ({"kernel": "poly", "gamma": 1}, 1e100, "too large"),
        ({"kernel": "precomputed"}, 1, "square"),
        ({}, np.nan, "NaN"),
        ({"class_weight": {0: 0}}, 1, "two classes"),
    ],
)
def test_bad_input_names_its_cause(settings, unit, cause):
    X, y = blobs()
    with pytest.raises(ValueError, match=cause):
        SVC(**settings).fit(X * unit, y)


def test_a_row_far_from_everything():
    X, y = blobs()
    model = SVC().fit(X, y)
    assert model.decision_function(X[:1] * 1e300) == model.intercept_
    with pytest.raises(ValueError, match="overflow"):
        SVC(kernel="poly").fit(X, y).predict(X * 1e300)


def test_the_cache_is_bounded():
    X, y = blobs(4000)
    SVC().fit(X[:1300], y[:1300])  # compiles
    tracemalloc.start()
    with threads(1):
        SVC(cache_size=2, gamma=3).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 2**20  # the whole matrix would take 122 MiB


def test_stuck_machines_do_not_all_copy_their_rows_at_once():
    X, y = blobs(1200)[0] * np.logspace(0, 6, 6), np.arange(1200) % 4
    alive, most = weakref.WeakSet(), []

    def counted(*problem):
        alive.add(solver := InteriorPoint(*problem))
        most.append(len(alive))
        return solver

    with patch("plainlearn.svm.machine.InteriorPoint", counted):
        SVC(kernel="linear").fit(X, y)
    assert most == [1] * 6


def test_an_interrupted_fit_leaves_the_model_as_it_was(monkeypatch):
    X, y = blobs(200)
    model = SVC().fit(X, y)
    before = model.decision_function(X)
    monkeypatch.setattr(Machine, "improve", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        model.fit(*blobs(300, 3, 7))
    np.testing.assert_array_equal(model.decision_function(X), before)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid", "precomputed"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_saving(kernel, n_classes):
    X, y = blobs(100, n_classes)
    X = X @ X.T if kernel == "precomputed" else X
    model = SVC(kernel=kernel).fit(X, np.array(["a", "b", "c"])[y])
    size = len(pickle.dumps(model))
    assert_survives_saving(model, X)
    assert len(pickle.dumps(model)) == size  # predicting packed the vectors, but not for export


@pytest.mark.parametrize(
    ("name", "spoil"),
    [("n_support_", lambda counts: counts + 1), ("dual_coef_", lambda coef: coef[:1])],
)
def test_a_stored_model_that_does_not_add_up_is_refused(name, spoil):
    fields = SVC().fit(*blobs(100, 3))._to_stored()
    with pytest.raises(ValueError, match=name):
        SVC()._from_stored(fields | {name: spoil(fields[name])})
