import numpy as np
import pytest
from scipy import sparse
from sklearn import ensemble as reference
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import T, assert_survives_saving

from plainlearn import AdaBoostClassifier, DecisionTreeClassifier


@parametrize_with_checks([AdaBoostClassifier(n_estimators=5)])
def test_scikit_learn_protocol(estimator, check):
    check(estimator)


def blobs(n_classes=3):
    X, y = make_classification(400, 6, n_informative=4, n_classes=n_classes, random_state=0)
    return np.round(X * 4096) / 4096, np.array(list("abc"))[y]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("weak", [None, GaussianNB()], ids=str)
def test_agrees_with_scikit_learn(n_classes, weak):
    X, y = blobs(n_classes)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    ours, theirs = (
        kind(weak, n_estimators=12, learning_rate=0.7, random_state=0).fit(X, y, weight)
        for kind in (AdaBoostClassifier, reference.AdaBoostClassifier)
    )
    np.testing.assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)
    np.testing.assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    for method in ("decision_function", "predict_proba"):
        np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), 0, 1e-9)
        staged = [list(getattr(model, f"staged_{method}")(X)) for model in (ours, theirs)]
        np.testing.assert_allclose(*staged, atol=1e-9)
    if weak is None:
        np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_)


@pytest.mark.parametrize("y", [[0, 0, 1, 1], [1, 1, 0, 0], [1, 1, 1, 1]])
def test_a_perfect_stump_ends_the_rounds(y):
    model = AdaBoostClassifier().fit(np.c_[:4], y)
    assert (len(model.estimators_), model.score(np.c_[:4], y)) == (1, 1)


def test_a_perfect_model_outvotes_those_before_it():
    X, y = np.c_[np.arange(40) % 7, :40], np.arange(40) >= 20
    weak = DecisionTreeClassifier(max_depth=1, max_features=1)
    fits = [AdaBoostClassifier(weak, random_state=seed).fit(X, y) for seed in range(8)]
    assert max(len(model.estimators_) for model in fits) > 1
    assert all(model.score(X, y) == 1 for model in fits)


def test_history_holds_the_error_after_each_round():
    X, y = blobs()
    model = AdaBoostClassifier(n_estimators=10).fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:])
    history = model.history_
    for errors, rows in [(history.loss, slice(300)), (history.validation_loss, slice(300, None))]:
        np.testing.assert_allclose(1 - np.array(errors), list(model.staged_score(X[rows], y[rows])))


def test_offset_unit_and_copies_change_nothing():
    X, y = blobs()
    weight = np.random.default_rng(0).integers(3, size=len(y))
    model = AdaBoostClassifier(n_estimators=20, random_state=0)
    expected = model.fit(X.repeat(weight, axis=0), y.repeat(weight)).predict_proba(X)
    for same in (X, X + T, X * 2.0**-30):
        np.testing.assert_allclose(model.fit(same, y, weight).predict_proba(same), expected)


def test_a_huge_learning_rate_does_not_overflow():
    X, y = blobs()
    assert np.isfinite(AdaBoostClassifier(learning_rate=1e3).fit(X, y).predict_proba(X)).all()


def test_sparse_input_reaches_the_weak_model():
    X, y = blobs()
    model = AdaBoostClassifier(MultinomialNB(), n_estimators=3)
    X, counts = np.maximum(X, 0), sparse.csr_array(np.maximum(X, 0))
    expected = model.fit(X, y).predict_proba(X)
    model.fit(counts, y, X_val=counts, y_val=y)
    np.testing.assert_allclose(model.predict_proba(counts), expected)


@pytest.mark.parametrize("container", [sparse.csc_matrix, sparse.csr_matrix, sparse.csr_array])
def test_the_weak_model_gets_the_users_kind_of_sparse_matrix(container):
    class Witness(MultinomialNB):
        def fit(self, X, y, sample_weight):
            self.saw_ = type(X)
            return super().fit(X, y, sample_weight)

    X, y = blobs()
    assert AdaBoostClassifier(Witness()).fit(container(np.maximum(X, 0)), y)[0].saw_ is container


def test_a_stored_vote_with_no_say_is_refused():
    model = AdaBoostClassifier(n_estimators=2).fit(*blobs())
    with pytest.raises(ValueError, match="no say"):
        model._from_stored(model._to_stored() | {"estimator_weights_": np.zeros(2)})


def test_models_that_cannot_be_boosted():
    with pytest.raises(ValueError, match="doesn't support sample_weight"):
        AdaBoostClassifier(KNeighborsClassifier()).fit(*blobs())
    with pytest.raises(ValueError, match="no better than random"):
        AdaBoostClassifier().fit([[0], [0]], [0, 1])


def test_saving_with_gaps_and_categories():
    X, y = blobs()
    X[:, 0], X[::5, :2] = np.floor(np.abs(X[:, 0]) * 4), np.nan
    weak = DecisionTreeClassifier(max_depth=2, categorical_features=[0])
    assert_survives_saving(AdaBoostClassifier(weak, n_estimators=8).fit(X, y), X)
