import pickle
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import sparse
from sklearn import tree as reference
from sklearn.datasets import load_iris, make_classification, make_friedman1
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import T, assert_same, assert_survives_saving

import plainlearn
from plainlearn import DecisionTreeClassifier, DecisionTreeRegressor, export_text
from plainlearn.trees import Tree, export_graphviz, plot_tree

BOTH = [DecisionTreeClassifier, DecisionTreeRegressor]
ERRORS = ["squared_error", "absolute_error"]


@parametrize_with_checks([kind() for kind in BOTH])
def test_scikit_learn_protocol(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def friedman():
    X, y = make_friedman1(600, 6, noise=1, random_state=0)
    return X.astype(np.float32).astype(float), y - y.min()


def messy(n_rows=500):
    """Numbers, gaps and categories, and a target that is a class or an amount."""
    X, y = make_classification(n_rows, 6, n_informative=4, n_classes=3, random_state=0)
    X[:, 0], X[:, 1:] = np.floor(np.abs(X[:, 0]) * 5), np.round(X[:, 1:] * 256) / 256
    X[::9, :2] = np.nan
    return X, y


@pytest.mark.parametrize(
    "rule",
    [
        {"max_depth": 4},
        {"min_samples_split": 0.1},
        {"min_samples_leaf": 0.03},
        {"min_weight_fraction_leaf": 0.04},
        {"min_impurity_decrease": 0.1},
        {"ccp_alpha": 0.1},
        {"max_leaf_nodes": 20},
        {"criterion": "poisson", "min_impurity_decrease": 0.005},
        {"criterion": "absolute_error", "max_depth": 2},
        {"monotonic_cst": [1, 1, 0, -1, 1, 0]},
        {"monotonic_cst": [1, 0, -1, 1, 1, 0], "criterion": "poisson", "max_leaf_nodes": 20},
    ],
    ids=str,
)
def test_stopping_rules_agree_with_scikit_learn(friedman, rule):
    X, y = friedman
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    rule = {"min_samples_leaf": 8, "random_state": 0} | rule
    ours = DecisionTreeRegressor(**rule).fit(X, y, weight)
    theirs = reference.DecisionTreeRegressor(**rule).fit(X, y, weight)
    np.testing.assert_allclose(ours.predict(X + 0.01), theirs.predict(X + 0.01))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 1, 1: 2.5, 2: 0.3}])
def test_nodes_paths_and_text_agree_with_scikit_learn(friedman, class_weight):
    X, y = friedman[0], np.digitize(friedman[1], [8, 14])
    settings = {"max_depth": 3, "criterion": "entropy", "class_weight": class_weight}
    ours = DecisionTreeClassifier(**settings, random_state=0).fit(X, y)
    theirs = reference.DecisionTreeClassifier(**settings, random_state=0).fit(X, y)
    for name in set(Tree.stored_form) - {"categories", "n_categories", "missing_go_to_left"}:
        np.testing.assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name), 0, 1e-9)
    np.testing.assert_array_equal(ours.apply(X), theirs.apply(X))
    assert (ours.decision_path(X) != theirs.decision_path(X)).nnz == 0
    for options in [{}, {"max_depth": 1, "spacing": 2}, {"show_weights": True, "decimals": 1}]:
        assert export_text(ours, **options) == reference.export_text(theirs, **options)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
def test_several_targets_agree_with_scikit_learn(friedman, criterion):
    X, y = friedman
    Y, weight = np.c_[y, 20 * X[:, 5], y * X[:, 0]], np.random.default_rng(0).uniform(1, 3, len(y))
    settings = {"min_samples_leaf": 8, "min_impurity_decrease": 0.02, "random_state": 0}
    settings["criterion"] = criterion
    ours = DecisionTreeRegressor(**settings).fit(X, Y, weight)
    theirs = reference.DecisionTreeRegressor(**settings).fit(X, Y, weight)
    for name in ("value", "impurity", "n_classes", "n_outputs"):
        np.testing.assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name))
    assert export_text(ours) == reference.export_text(theirs)
    assert_survives_saving(ours, X)
    offset = np.array([0, T * (criterion != "poisson"), 0])
    moved = DecisionTreeRegressor(**settings).fit(X, Y + offset, weight)
    np.testing.assert_allclose(moved.predict(X) - offset, theirs.predict(X), atol=1e-5)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("class_weight", [None, "balanced", [{"a": 3, "b": 1}, {"b": 2}]], ids=str)
def test_several_columns_of_classes_agree_with_scikit_learn(friedman, criterion, class_weight):
    X, y = friedman
    Y = np.array(list("abcd"))[np.c_[X[:, 5] > X[:, 1], np.digitize(y, [8, 12, 16])]]
    weight = None if class_weight else np.linspace(0.5, 2, len(y))
    settings = {"criterion": criterion, "class_weight": class_weight, "min_samples_leaf": 20}
    settings |= {"min_impurity_decrease": 0.01, "random_state": 0}
    ours = DecisionTreeClassifier(**settings).fit(X, Y.tolist(), weight)
    theirs = reference.DecisionTreeClassifier(**settings).fit(X, Y, weight)
    for name in ("value", "impurity", "n_classes", "max_n_classes"):
        np.testing.assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name), 0, 1e-9)
    np.testing.assert_array_equal(ours.n_classes_, [2, 4])
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    for found, expected in zip(ours.predict_proba(X), theirs.predict_proba(X), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)
    assert f"class: {', '.join(ours.predict(X)[0])}" in ours.export_text()
    assert plainlearn.plot.tree(ours).texts[-1].get_text().count("%") == 2
    pyplot.close()
    assert_survives_saving(ours, X)


@pytest.mark.parametrize(
    "model",
    [DecisionTreeClassifier(), *(DecisionTreeRegressor(criterion=c) for c in ERRORS)],
    ids=str,
)
def test_constrained_answers_only_rise_or_fall(model):
    X, y = messy()
    model.set_params(monotonic_cst=[0, 1, -1, 0, 0, 0], random_state=0).fit(X, y % 2)
    assert model.score(X, y % 2) > 0.3
    for feature, direction in [(1, 1), (2, -1)]:
        swept = np.repeat(X[:50], 200, axis=0)
        swept[:, feature] = np.tile(np.linspace(-4, 4, 200), 50)
        answers = model.tree_.predict(swept)[:, -1].reshape(50, 200)
        assert (direction * np.diff(answers) >= 0).all()
    assert_survives_saving(model, X)


def test_categories_are_ordered_by_each_target():
    codes = np.arange(60) % 6
    Y = np.c_[codes * 0.01, codes % 2]
    stump = DecisionTreeRegressor(max_depth=1, categorical_features=[0]).fit(np.c_[codes], Y)
    np.testing.assert_array_equal(stump.predict(np.c_[codes])[:, 1], codes % 2)


def test_drawings_agree_with_scikit_learn(friedman):
    X, y = friedman[0], friedman[1] > 12
    ours = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y)
    theirs = reference.DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y)
    assert export_graphviz(ours, filled=True) == reference.export_graphviz(theirs, filled=True)
    drawn, expected = (
        [box.get_text() for box in draw(model, filled=True, ax=pyplot.gca())]
        for draw, model in [(plot_tree, ours), (reference.plot_tree, theirs)]
    )
    pyplot.close()
    assert drawn == expected
    with pytest.raises(ValueError, match="cannot show splits on categories"):
        export_graphviz(DecisionTreeClassifier(categorical_features=[0]).fit([[0], [1]], [0, 1]))


def test_pruning_path_agrees_with_scikit_learn_and_each_alpha_prunes(friedman):
    ours, theirs = (
        kind(min_samples_leaf=10, random_state=0).cost_complexity_pruning_path(*friedman)
        for kind in (DecisionTreeRegressor, reference.DecisionTreeRegressor)
    )
    np.testing.assert_allclose(ours.ccp_alphas, theirs.ccp_alphas)
    np.testing.assert_allclose(ours.impurities, theirs.impurities)
    X, y = friedman
    for alpha, impurity in zip(ours.ccp_alphas, ours.impurities, strict=True):
        pruned = DecisionTreeRegressor(min_samples_leaf=10, ccp_alpha=alpha, random_state=0)
        assert np.mean((pruned.fit(X, y).predict(X) - y) ** 2) == pytest.approx(impurity)


@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize(
    "x",
    [
        T + np.arange(0, 60, 10),
        [1e-9, 2e-9, 8e-9, 9e-9],
        [-1.7e308, 1.7e308],
        [1.6e308, 1.7e308],
        [0, 5e-324],
        [np.nextafter(1, 0), 1],
    ],
)
def test_one_split_halfway_at_any_scale(kind, x):
    X, y = np.c_[x], np.arange(len(x)) * 2 // len(x)
    model = kind().fit(X, y)
    assert model.get_n_leaves() == 2
    np.testing.assert_array_equal(model.predict(X), y)


def test_input_is_checked_whatever_check_input_says():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1], check_input=False)
    assert not model.get_metadata_routing().predict.requests
    for method in (model.predict, model.predict_proba, model.apply, model.decision_path):
        with pytest.raises(ValueError, match="expecting 1 features"):
            method(np.zeros((1, 2)), check_input=False)
    with pytest.raises(ValueError, match="the tree has 1"):
        model.tree_.apply([[0, 1]])


def test_identical_rows_give_the_majority():
    model = DecisionTreeClassifier().fit([[1], [1], [1]], [0, 0, 1])
    assert model.predict([[1]]) == [0]
    np.testing.assert_allclose(model.predict_proba([[1]]), [[2 / 3, 1 / 3]])


@pytest.mark.parametrize("y", [[1e300, 1, 2, -1e300], [1e-300, 3e-300, 2e-300, 0], T + np.r_[:4]])
@pytest.mark.parametrize("weight", [1e-300, 1e300])
def test_extreme_targets_and_weights(y, weight):
    X = np.c_[:4]
    model = DecisionTreeRegressor().fit(X, y, weight)
    np.testing.assert_array_equal(model.predict(X), y)
    assert model.feature_importances_ == [1]


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_the_mean_of_a_leaf_with_one_very_light_row(criterion):
    model = DecisionTreeRegressor(criterion=criterion).fit([[0], [0]], [1, 0], [1e-30, 1])
    np.testing.assert_allclose(model.predict([[0]]), 1e-30)
    assert 0 < model.tree_.impurity[0] < 1e-27


def test_splits_that_gain_nothing_at_first():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    for categorical in (None, [0, 1]):
        assert DecisionTreeClassifier(categorical_features=categorical).fit(X, y).score(X, y) == 1


def test_a_tree_deeper_than_the_recursion_limit():
    X, y = np.c_[:2500], np.arange(2500) % 2
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, y)))
    assert model.get_depth() > sys.getrecursionlimit()
    assert model.score(X, y) == 1
    assert export_text(model, max_depth=None).count("class") == 2500


def test_a_gap_can_be_the_signal_and_an_unforeseen_gap_follows_the_weight():
    model = DecisionTreeClassifier().fit(np.c_[[1, 2, np.nan, np.nan]], list("aabb"))
    assert model.predict([[1e9], [-1e9], [np.nan]]).tolist() == list("aab")
    assert "feature_0 is missing" in model.export_text()
    for weight, heavier in [([5, 1, 1], 0), ([1, 1, 1], 1)]:
        model = DecisionTreeClassifier().fit([[1], [2], [3]], [0, 1, 1], weight)
        assert model.predict([[np.nan]]) == [heavier]


@pytest.mark.parametrize("chosen", [[1], [False, True], ["shop"], pd.Index(["shop"])], ids=str)
def test_thousands_of_categories_take_one_split(chosen):
    rng = np.random.default_rng(0)
    shop, is_open = rng.integers(3000, size=9000), rng.random(3000) < 0.7
    X = pd.DataFrame({"noise": rng.random(9000), "shop": shop})
    model = DecisionTreeClassifier(categorical_features=chosen).fit(X, is_open[shop])
    assert model.get_n_leaves() == 2
    assert model.score(X, is_open[shop]) == 1
    np.testing.assert_array_equal(model.tree_.left_categories(0), np.unique(shop[~is_open[shop]]))
    unseen = pd.DataFrame({"noise": 0.0, "shop": [3000, 1e18, -1, 0.5, np.nan]})
    assert model.predict(unseen).all()


def test_categories_with_many_classes():
    codes = np.tile(np.arange(40), 5)
    model = DecisionTreeClassifier(categorical_features=[0]).fit(np.c_[codes], codes % 5)
    assert (model.get_n_leaves(), model.score(np.c_[codes], codes % 5)) == (5, 1)


@pytest.mark.parametrize(
    ("settings", "X", "y", "message"),
    [
        ({"categorical_features": [0]}, [[0.5], [1]], [0, 1], "column 0 holds 0.5"),
        ({"categorical_features": [0]}, [[-1], [1]], [0, 1], "column 0 holds -1"),
        ({"categorical_features": [1]}, [[0], [1]], [0, 1], "indices from 0 to 0"),
        ({"categorical_features": ["a"]}, [[0], [1]], [0, 1], "no such columns"),
        ({"criterion": "poisson"}, [[0], [1]], [-1, 1], "negative"),
        ({"monotonic_cst": [1, 0]}, [[0], [1]], [0, 1], "each of the 1 features"),
        ({"monotonic_cst": [2]}, [[0], [1]], [0, 1], "-1, 0 or 1"),
        ({"monotonic_cst": [1]}, [[0], [1]], np.eye(2), "multiple outputs"),
        ({"monotonic_cst": [1], "categorical_features": [0]}, [[0], [1]], [0, 1], "no order"),
        ({"min_samples_split": 1}, [[0], [1]], [0, 1], "min_samples_split"),
        ({}, [[0], [np.inf]], [0, 1], "infinity"),
    ],
)
def test_bad_input_is_named(settings, X, y, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeRegressor(**settings).fit(X, y)


@pytest.mark.parametrize("kind", BOTH)
def test_offset_and_unit_change_nothing(kind):
    X, y = messy()
    expected = kind(random_state=0).fit(X, y).apply(X)
    for moved in (X + T, X * [1, 1e-9, 1e9, 1e-300, 1e300, 1]):
        np.testing.assert_array_equal(kind(random_state=0).fit(moved, y).apply(moved), expected)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *product(BOTH, [{}, {"categorical_features": [0]}, {"max_features": 2}]),
        (DecisionTreeRegressor, {"criterion": "absolute_error"}),
        (DecisionTreeRegressor, {"monotonic_cst": [1, -1, 0, 1, 0, 0]}),
    ],
)
def test_a_weight_is_so_many_copies(kind, settings):
    X, y = messy()
    rng = np.random.default_rng(0)
    y = y + rng.normal(size=len(y)) if kind is DecisionTreeRegressor else y
    weight = rng.integers(4, size=len(y))
    copies = rng.permutation(np.arange(len(y)).repeat(weight))
    weighted = kind(random_state=0, **settings).fit(X, y, weight * 0.1)
    copied = kind(random_state=0, **settings).fit(X[copies], y[copies])
    np.testing.assert_allclose(weighted.predict(X), copied.predict(X))


@pytest.mark.parametrize("categorical", [None, [0]])
def test_rounding_does_not_decide_which_child_is_heavier(categorical):
    stump = DecisionTreeClassifier(categorical_features=categorical)
    for x in ([0, 0, 1], [1, 1, 0]):
        y = [0, 0, 1]
        whole, tenths = (
            stump.fit(np.c_[x], y, weight).predict([[np.nan]])
            for weight in ([1, 2, 3], [0.1, 0.2, 0.3])
        )
        assert whole == tenths


def test_threads_and_containers_change_nothing():
    X, y = make_classification(20_000, 12, n_informative=6, random_state=0)
    X = np.round(X * 100)
    with plainlearn.threads(1):
        expected = DecisionTreeClassifier(random_state=0).fit(X, y).tree_
    for same in (np.asfortranarray(X, np.float32), X.astype(int), sparse.csr_array(X)):
        assert_same(DecisionTreeClassifier(random_state=0).fit(same, y).tree_, expected)


@pytest.mark.parametrize("bad", [None, np.nan, np.inf])
def test_every_layout_is_routed_alike_and_infinity_is_refused(bad):
    X, y = make_classification(9000, 12, n_informative=6, random_state=0)
    X = np.round(X * 4)
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    X[-1, 0] = bad or 0
    unsorted = sparse.csr_array(X[:, ::-1])
    halves = np.repeat(unsorted.data / 2, 2), np.repeat(11 - unsorted.indices, 2)
    stored_twice = sparse.csr_array((*halves, unsorted.indptr * 2), X.shape)
    for same in (X, np.asfortranarray(X), np.float32(X), np.c_[X, X][:, :12], stored_twice):
        if bad == np.inf:
            with pytest.raises(ValueError, match="infinity"):
                model.predict(same)
        else:
            np.testing.assert_array_equal(model.predict(same)[:-1], y[:-1])
            np.testing.assert_array_equal(model.apply(same), model.tree_.apply(X))


@pytest.mark.parametrize("kind", BOTH)
def test_saving(kind):
    X, y = messy()
    assert_survives_saving(kind(categorical_features=[0]).fit(X, y), X)


@pytest.mark.parametrize(
    ("field", "value"),
    [("children_right", 0), ("children_right", 99), ("feature", 4), ("n_categories", 1)],
)
def test_a_damaged_tree_is_refused(field, value):
    tree = DecisionTreeClassifier().fit(*load_iris(return_X_y=True)).tree_
    fields = tree._to_stored() | {field: np.r_[value, getattr(tree, field)[1:]]}
    with pytest.raises(ValueError, match=r"form a tree|out of range|do not match"):
        object.__new__(Tree)._from_stored(fields)
