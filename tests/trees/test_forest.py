import pickle
import threading

import numpy as np
import pytest
from scipy import sparse
from sklearn import ensemble as reference
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import mean_absolute_error
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import T, assert_same, assert_survives_saving

from plainlearn import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor
from plainlearn.trees.growing import growth

BOTH = [RandomForestClassifier, RandomForestRegressor]
RANDOMISED = {
    f"check_sample_weight_equivalence_on_{form}_data": "copies are drawn differently from weights"
    for form in ("dense", "sparse")
}


@parametrize_with_checks([kind(5) for kind in BOTH], expected_failed_checks=lambda _: RANDOMISED)
def test_scikit_learn_protocol(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def data():
    X, y = make_classification(900, 8, n_informative=5, n_classes=3, random_state=0)
    return np.round(X * 256) / 256, y


def test_as_accurate_as_scikit_learn():
    X, y = make_friedman1(2000, noise=1, random_state=0)
    for forest, target in [(RandomForestRegressor, y), (RandomForestClassifier, y > 14)]:
        ours, theirs = (
            kind(30, random_state=0).fit(X[:600], target[:600]).score(X[600:], target[600:])
            for kind in (forest, getattr(reference, forest.__name__))
        )
        assert ours > theirs - 0.015


def test_each_tree_is_a_tree_of_its_sample_and_the_forest_is_their_mean(data):
    X, y = data
    forest = RandomForestClassifier(4, max_samples=0.5, random_state=0).fit(X, y)
    assert (len(forest), forest[-1]) == (4, forest.estimators_[3])
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert len(rows) == 450
        alone = DecisionTreeClassifier(**tree.get_params()).fit(X[rows], y[rows])
        np.testing.assert_array_equal(alone.apply(X), tree.apply(X))
    for _ in range(2):
        mean = np.mean([tree.predict_proba(X) for tree in forest.estimators_], axis=0)
        np.testing.assert_allclose(forest.predict_proba(X), mean)
        np.testing.assert_array_equal(forest.apply(X)[:, -1], forest.estimators_[-1].apply(X))
        paths, starts = forest.decision_path(X)
        assert paths[:, starts[:-1]].toarray().all()
        del forest.estimators_[0]  # people do thin out a forest


def test_trees_of_another_shape_are_refused(data):
    X, y = data
    narrow = RandomForestClassifier(1).fit(X[:, :2], y)
    narrow.estimators_ += RandomForestClassifier(1).fit(X, y).estimators_
    with pytest.raises(ValueError, match="do not match"):
        narrow.predict(X[:, :2])


def test_out_of_bag_answers_come_from_the_trees_that_did_not_draw_the_row(data):
    X, y = data
    forest = RandomForestRegressor(5, oob_score=mean_absolute_error, random_state=0)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest.fit(X, y)
    drawn = [np.isin(np.arange(len(X)), rows) for rows in forest.estimators_samples_]
    expected = np.ma.array([tree.predict(X) for tree in forest.estimators_], mask=drawn).mean(0)
    np.testing.assert_allclose(forest.oob_prediction_, expected.filled(np.nan))
    assert forest.oob_score_ == pytest.approx(np.abs(expected - y).mean())
    assert not hasattr(forest.set_params(oob_score=False).fit(X, y), "oob_score_")


def test_several_targets_with_out_of_bag_answers(data):
    X, Y = data[0][:, 2:], data[0][:, :2]
    ours, theirs = (
        kind(25, oob_score=True, random_state=0).fit(X, Y)
        for kind in (RandomForestRegressor, reference.RandomForestRegressor)
    )
    assert ours.predict(X).shape == ours.oob_prediction_.shape == Y.shape
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.03)
    assert_survives_saving(ours, X)
    with pytest.raises(ValueError, match="warm_start"):
        ours.set_params(warm_start=True, n_estimators=26).fit(X, Y[:, 0])


def test_several_columns_of_classes_with_out_of_bag_answers(data):
    X, Y = data[0][:, 2:], (data[0][:, :2] > 0) * 7
    ours, theirs = (
        kind(25, oob_score=True, class_weight="balanced_subsample", random_state=0).fit(X, Y)
        for kind in (RandomForestClassifier, reference.RandomForestClassifier)
    )
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.03)
    assert np.abs(ours.oob_decision_function_ - theirs.oob_decision_function_).mean() < 0.15
    assert (ours.predict(X) == Y).mean() > 0.99
    assert_survives_saving(ours, X)


def test_sparse_input_gives_the_same_forest():
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(500, 60)) * (rng.random((500, 60)) < np.geomspace(0.01, 0.3, 60))
    X[:, 5], y = rng.integers(5, size=500), X[:, 30:].sum(axis=1) > 3
    forest = RandomForestClassifier(
        25, max_bins=20, categorical_features=[5], oob_score=True, random_state=0
    )
    dense = pickle.loads(pickle.dumps(forest.fit(X, y)))
    assert_same(forest.fit(sparse.csr_array(X), y), dense)


def test_max_bins_limits_thresholds_and_routes_rows_as_in_training(data):
    X, y = data
    settings = {"n_estimators": 3, "bootstrap": False, "random_state": 0}
    forest = RandomForestClassifier(max_bins=8, **settings).fit(X, y)
    for model in forest.estimators_:
        tree = model.tree_
        sides = {int(np.sum(X[:, 0] <= cut)) for cut in tree.threshold[tree.feature == 0]}
        assert len(sides) >= 5
        np.testing.assert_array_equal(model.decision_path(X).sum(axis=0).A1, tree.n_node_samples)
    x = np.c_[:800]
    steps = RandomForestRegressor(max_bins=8, **settings).fit(x, x[:, 0]).predict(x)
    assert np.unique(steps, return_counts=True)[1].tolist() == [100] * 8
    few = np.round(X)
    exact, binned = (RandomForestClassifier(max_bins=n, **settings).fit(few, y) for n in (None, 20))
    assert_same(binned.estimators_, exact.estimators_)


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
@pytest.mark.parametrize("bootstrap", [True, False])
def test_balanced_classes_weigh_the_same(data, class_weight, bootstrap):
    forest = RandomForestClassifier(5, class_weight=class_weight, bootstrap=bootstrap)
    forest.set_params(random_state=0).fit(data[0], np.arange(900) < 90)
    for tree in forest.estimators_:
        np.testing.assert_allclose(tree.tree_.value[0, 0], 0.5, atol=0.06)


def test_warm_start_gives_the_forest_of_one_fit(data):
    X, y = data
    warm = RandomForestClassifier(3, warm_start=True, random_state=0).fit(X, y)
    warm.predict(X)
    whole = RandomForestClassifier(6, random_state=0).fit(X, y)
    assert_same(warm.set_params(n_estimators=6).fit(X, y).predict_proba(X), whole.predict_proba(X))
    with pytest.raises(ValueError, match="same features and classes"):
        warm.set_params(n_estimators=9).fit(X[:, :2], y)
    assert_same(warm.predict_proba(X), whole.predict_proba(X))


@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize("max_bins", [None, 16])
def test_offset_unit_threads_and_weightless_rows_change_nothing(data, kind, max_bins):
    X, y = data
    forest = kind(6, max_bins=max_bins, random_state=0)
    expected = forest.fit(X, y).predict(X)
    for same in (X + T, X * 2.0**-30):
        np.testing.assert_array_equal(forest.fit(same, y).predict(same), expected)
    np.testing.assert_array_equal(forest.set_params(n_jobs=1).fit(X, y).predict(X), expected)
    forest.fit(np.r_[X * 3, X], np.r_[y[::-1], y], np.repeat([0, 1], len(y)))
    np.testing.assert_array_equal(forest.predict(X), expected)


@pytest.mark.parametrize("kind", BOTH)
def test_saving_and_pickling(data, kind):
    X, y = np.c_[np.floor(np.abs(data[0][:, :1]) * 9), data[0]][:200], data[1][:200]
    forest = kind(25, oob_score=True, categorical_features=[0], random_state=0).fit(X, y)
    size = len(pickle.dumps(forest))
    assert_same(assert_survives_saving(forest, X).feature_importances_, forest.feature_importances_)
    assert len(pickle.dumps(forest)) == size


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), RandomForestClassifier(2)], ids=str)
def test_ctrl_c_stops_in_the_middle_of_a_tree(model, monkeypatch):
    X, y = np.c_[:30_000], np.arange(30_000) % 2  # so deep a tree needs dozens of calls
    calls, split_nodes = [], growth.split_nodes

    def interrupted(*arguments):
        calls.append(1)
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt  # a real SIGINT is ignored when the tests run in the background
        return split_nodes(*arguments)

    monkeypatch.setattr(growth, "split_nodes", interrupted)
    if isinstance(model, RandomForestClassifier):
        model.set_params(bootstrap=False)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert len(calls) < 8
    assert not hasattr(model, "n_features_in_")
