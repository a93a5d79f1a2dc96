"""Every split of a grown tree, against a search that tries all cuts and subsets."""

from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.special import xlogy
from support import assert_same

from plainlearn import DecisionTreeClassifier, DecisionTreeRegressor

CLASS_CRITERIA = ["gini", "entropy", "misclassification"]
CRITERIA = [*CLASS_CRITERIA, "squared_error", "absolute_error", "poisson"]


def costs(sides, y, weight, criterion):
    """Weight times the textbook impurity, for each row of the boolean matrix ``sides``."""
    weights = sides * weight
    total = weights.sum(axis=1)
    if criterion in CLASS_CRITERIA:
        p = weights @ (y[:, None] == np.unique(y)) / total[:, None]
        if criterion == "entropy":
            return -total * xlogy(p, p).sum(axis=1) / np.log(2)
        return total * (1 - ((p**2).sum(axis=1) if criterion == "gini" else p.max(axis=1)))
    if criterion == "absolute_error":  # some value of y is always a median
        return (weights @ np.abs(y[:, None] - np.unique(y))).min(axis=1)
    mean = weights @ y / total
    if criterion == "squared_error":
        return (weights * (y - mean[:, None]) ** 2).sum(axis=1)
    return np.where(mean > 0, weights @ xlogy(y, y) - xlogy(mean * total, mean), np.inf)


def all_left_sides(column, is_categorical=False):
    if is_categorical:
        codes = np.nan_to_num(column, nan=-1)
        seen = np.unique(codes)
        subsets = (subset for k in range(len(seen)) for subset in combinations(seen, k))
        return np.array([np.isin(codes, subset) for subset in subsets])
    cuts = column <= np.unique(column)[:, None]
    return np.r_[cuts, cuts | np.isnan(column)] if np.isnan(column).any() else cuts


def least_cost(sides, y, weight, criterion, least_rows=1):
    sides = sides[np.minimum(sides.sum(axis=1), (~sides).sum(axis=1)) >= least_rows]
    both = costs(sides, y, weight, criterion) + costs(~sides, y, weight, criterion)
    return both.min(initial=np.inf)


def assert_every_split_is_best(model, X, y, weight, categorical=()):
    tree, criterion = model.tree_, model.criterion
    in_node = model.decision_path(X).toarray().T.astype(bool)
    np.testing.assert_array_equal(in_node.sum(axis=1), tree.n_node_samples)
    np.testing.assert_allclose(in_node @ weight, tree.weighted_n_node_samples)
    cost = costs(in_node, y, weight, criterion)
    np.testing.assert_allclose(tree.impurity * (in_node @ weight), cost, atol=1e-9)
    assert tree.node_count > 3
    for node in np.flatnonzero(tree.children_left >= 0):
        rows = in_node[node]
        least, luck = np.zeros((2, X.shape[1]))
        for feature, column in enumerate(X[rows].T):
            sides = all_left_sides(column, feature in categorical)
            least[feature] = least_cost(
                sides, y[rows], weight[rows], criterion, model.min_samples_leaf
            )
            if feature in categorical:
                luck[feature] = (len(np.unique(column)) - 2) * 1.5 * weight.mean()
        luck *= tree.impurity[node]
        found, chosen = (
            cost[tree.children_left[node]] + cost[tree.children_right[node]],
            tree.feature[node],
        )
        assert found == pytest.approx(least[chosen], abs=1e-8)
        assert found + luck[chosen] == pytest.approx(np.min(least + luck), abs=1e-8)


def problem(criterion, signal, rng, n_classes):
    signal = signal + rng.normal(size=len(signal))
    if criterion in CLASS_CRITERIA:
        edges = np.quantile(signal, np.linspace(0, 1, n_classes + 1)[1:-1])
        return DecisionTreeClassifier, np.digitize(signal, edges)
    return DecisionTreeRegressor, rng.poisson(np.exp(signal / 2)).astype(float)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(("n_classes", "min_samples_leaf"), [(2, 1), (20, 1), (3, 7)])
def test_numeric_splits_are_exact(criterion, n_classes, min_samples_leaf):
    rng = np.random.default_rng(n_classes)
    X = rng.normal(size=(400, 4))
    X[:, 1], X[:, 2] = X[:, 1].round(), X[:, 2].round(2)
    kind, y = problem(criterion, X[:, 0] + X[:, 1] * X[:, 2] + X[:, 3], rng, n_classes)
    X[:, 1:][rng.random((400, 3)) < [0.1, 0, 0.3]] = np.nan
    weight = rng.exponential(size=400)
    model = kind(criterion=criterion, min_samples_leaf=min_samples_leaf, random_state=0)
    assert_every_split_is_best(model.fit(X, y, weight), X, y, weight)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_category_subsets_are_exact(criterion):
    rng = np.random.default_rng(0)
    codes = rng.integers(7, size=(300, 2))
    kind, y = problem(criterion, rng.normal(size=7)[codes].sum(axis=1), rng, n_classes=2)
    X = np.c_[np.where(codes == 3, np.nan, codes * 1000), rng.normal(size=300)]
    weight = rng.exponential(size=300)
    model = kind(criterion=criterion, categorical_features=[0, 1], random_state=0)
    assert_every_split_is_best(model.fit(X, y, weight), X, y, weight, categorical=[0, 1])


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_many_categories_must_beat_luck(criterion):
    """Subsets of a column of noise lose nothing against plain codes, and of a signal they win."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(2000, size=9000), rng.integers(100, size=9000), rng.normal(size=9000)]
    signal = 2 * X[:, 2] + 2 * rng.normal(size=100)[X[:, 1].astype(int)] + rng.normal(size=9000)
    kind, y = (
        (DecisionTreeClassifier, signal > 0)
        if criterion == "gini"
        else (DecisionTreeRegressor, signal)
    )
    codes, noise, both = (
        kind(min_samples_leaf=20, categorical_features=chosen, random_state=0)
        .fit(X[:6000], y[:6000])
        .score(X[6000:], y[6000:])
        for chosen in (None, [0], [0, 1])
    )
    assert noise > codes - 0.01
    assert both > codes + 0.05


@pytest.mark.parametrize("criterion", ["gini", "squared_error", "absolute_error"])
@pytest.mark.parametrize("settings", [{}, {"min_samples_leaf": 4, "max_features": 9}], ids=str)
@pytest.mark.parametrize("with_dense_columns", [False, True])
def test_skipping_zeros_changes_nothing(criterion, settings, with_dense_columns):
    rng = np.random.default_rng(0)
    X = rng.integers(-4, 5, size=(600, 40)) * (rng.random((600, 40)) < np.linspace(0, 0.1, 40))
    kind, y = problem(criterion, X @ rng.normal(size=40), rng, n_classes=3)
    X, weight = X * 2.0, rng.exponential(size=600) * (np.arange(600) > 3)
    X[10:15, 20] = np.nan
    X[:, 1] = rng.integers(9, size=600) * 2 * with_dense_columns
    stored = sparse.csr_array(X)
    stored.data[stored.data == 4] = X[X == 4] = 0
    model = kind(criterion=criterion, random_state=0, **settings)
    assert_same(model.fit(stored, y, weight).tree_, model.fit(X, y, weight).tree_)


@pytest.mark.parametrize("wild", [1e15, -1e200])
def test_the_size_of_a_wild_target_does_not_move_the_absolute_error(wild):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    y = X[:, 0] + rng.normal(size=500)
    model = DecisionTreeRegressor(criterion="absolute_error", min_samples_leaf=20, random_state=0)
    expected = model.fit(X, np.r_[np.sign(wild) * 100, y[1:]]).predict(X)
    np.testing.assert_array_equal(model.fit(X, np.r_[wild, y[1:]]).predict(X), expected)


def test_float32_that_is_mostly_zero_gives_the_tree_of_its_values():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(1500, 100)) * (rng.random((1500, 100)) < 0.01)).astype(np.float32)
    y, model = X.sum(axis=1) > 0, DecisionTreeClassifier(random_state=0)
    assert_same(model.fit(X, y).tree_, model.fit(sparse.csr_array(X, dtype=float), y).tree_)


def test_sparse_input_is_never_made_dense():
    """Dense, this X would take 160 GB."""
    rng = np.random.default_rng(0)
    y, words = rng.integers(2, size=20_000), rng.integers(1, 1_000_000, size=(20_000, 5))
    words[:, 0] = y
    X = sparse.csr_array((np.ones(words.size), words.ravel(), np.arange(20_001) * 5))
    assert DecisionTreeClassifier(random_state=0).fit(X, y).score(X, y) == 1


def test_random_thresholds_are_even_over_the_range_and_still_fit():
    x = np.r_[np.linspace(0, 1, 200), 4, np.nan]
    stumps = (
        DecisionTreeRegressor(splitter="random", max_depth=1, random_state=s) for s in range(200)
    )
    cuts = np.array([stump.fit(np.c_[x[:-1]], x[:-1]).tree_.threshold[0] for stump in stumps])
    assert np.mean(cuts > 1) == pytest.approx(0.75, abs=0.08)
    deep = DecisionTreeRegressor(splitter="random", random_state=0).fit(np.c_[x], np.arange(202))
    np.testing.assert_array_equal(deep.predict(np.c_[x]), np.arange(202))


@pytest.mark.parametrize("n_classes", [2, 4, 12, None])
@pytest.mark.parametrize("signal", [0, 0.2])
def test_the_best_cut_of_a_large_noisy_node(n_classes, signal):
    """Here many cuts are nearly as good, and the best lies inside a bin of dozens of rows."""
    rng = np.random.default_rng(0)
    for _ in range(5):
        x = rng.permutation(30_000)
        y = signal * x / len(x) + rng.normal(size=len(x))
        y = np.digitize(y, np.r_[1.5, 0, -1:-2:9j][: n_classes - 1]) if n_classes else y
        weight = rng.exponential(size=len(x))
        amounts = weight[:, None] * (np.eye(n_classes)[y] if n_classes else y[:, None])
        sums, weights = amounts[x.argsort()].cumsum(axis=0), weight[x.argsort()].cumsum()
        left, right = (sums[:-1] ** 2).sum(axis=1), ((sums[-1] - sums[:-1]) ** 2).sum(axis=1)
        best = np.argmax(left / weights[:-1] + right / (weights[-1] - weights[:-1]))
        kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
        assert kind(max_depth=1).fit(np.c_[x], y, weight).tree_.threshold[0] == best + 0.5


def test_more_distinct_values_than_sixteen_bits_can_rank():
    x = np.random.default_rng(0).permutation(70_000)
    stump = DecisionTreeClassifier().fit(x[:, None], x > 66_000)
    assert stump.tree_.threshold.tolist() == [66_000.5, -2, -2]


def test_a_search_that_pauses_finds_the_same_split():
    """With this many classes and features, the root's search is long enough to pause."""
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(1100, 400)), rng.integers(500, size=1100)
    best = least_cost(np.vstack([all_left_sides(x) for x in X.T]), y, np.ones(1100), "gini")
    for seed, limit in enumerate([{"max_depth": 1}, {"max_leaf_nodes": 2}] * 2):
        tree = DecisionTreeClassifier(random_state=seed, **limit).fit(X, y).tree_
        assert tree.impurity[1:] @ tree.n_node_samples[1:] == pytest.approx(best, abs=1e-8)
