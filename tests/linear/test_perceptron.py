import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import linear_model
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import assert_survives_saving

from plainlearn import Perceptron
from plainlearn.core.row_access import shuffle
from plainlearn.linear.batches import shuffle_seed

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = make_classification(200, 8, n_informative=5, n_classes=3, random_state=0)
ORDER_MATTERS = "each visit to a row changes the next, so a weight is not a repeat"


@parametrize_with_checks(
    [Perceptron(max_iter=20)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": ORDER_MATTERS,
        "check_sample_weight_equivalence_on_sparse_data": ORDER_MATTERS,
    },
)
def test_scikit_learn_protocol(estimator, check):
    check(estimator)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"class_weight": {0: 3, 2: 0.5}},
        {"penalty": "l2", "alpha": 0.01},
        {"fit_intercept": False, "eta0": 0.3},
    ],
)
def test_matches_scikit_learn_in_row_order(options, container):
    options = {"shuffle": False, "tol": None, "max_iter": 5, **options}
    weight = np.linspace(0.1, 2, len(y))
    ours = Perceptron(**options).fit(container(X), y, sample_weight=weight)
    theirs = linear_model.Perceptron(**options).fit(X, y, sample_weight=weight)
    assert_allclose(ours.coef_, theirs.coef_)
    assert_allclose(ours.intercept_, theirs.intercept_)


def test_damps_the_intercept_on_words_however_they_are_stored():
    words = sparse.random_array((200, 1000), density=0.005, format="csr", rng=0) / 2
    options = {"shuffle": False, "tol": None, "max_iter": 3}
    expected = linear_model.Perceptron(**options).fit(words, y).intercept_
    with_stored_zeros = sparse.csr_array(np.ones(words.shape))
    with_stored_zeros.data[:] = words.toarray().ravel()
    for stored in words, words.toarray(), with_stored_zeros:
        assert_allclose(Perceptron(**options).fit(stored, y).intercept_, expected, atol=1e-12)
    padded, weight = np.vstack([words.toarray(), np.ones(words.shape)]), np.repeat([1, 0], 200)
    model = Perceptron(**options).fit(padded, np.tile(y, 2), sample_weight=weight)
    assert_allclose(model.intercept_, expected, atol=1e-12)


def test_separates_words_beside_a_column_that_needs_a_large_intercept():
    age = np.random.default_rng(0).integers(18, 80, (1000, 1))
    rows = sparse.hstack([age, sparse.random_array((1000, 1000), density=0.003, rng=0)], "csr")
    assert Perceptron().fit(rows, age[:, 0] > 49).history_.loss[-1] == 0


@pytest.mark.parametrize("seed", range(20))
def test_separates_for_any_seed(seed):
    x = np.arange(1, 11)[:, None]
    model = Perceptron(random_state=seed).fit(x, x[:, 0] >= 8)
    assert model.score(x, x[:, 0] >= 8) == 1
    assert model.history_.loss.index(0) == model.n_iter_ - 1


def test_says_so_when_it_never_settles_unless_told_to_give_up():
    with pytest.warns(ConvergenceWarning, match="still makes mistakes"):
        assert Perceptron(max_iter=50).fit(X, y).n_iter_ == 50
    assert Perceptron(tol=1e-3).fit(X, y).n_iter_ < 50
    stopped = Perceptron(early_stopping=True).fit(X, y)
    assert len(stopped.history_.validation_loss) == stopped.n_iter_ < 50


def test_l1_penalty_drops_columns_that_say_nothing():
    noise = np.random.default_rng(0).normal(size=(200, 30))
    model = Perceptron(penalty="l1", alpha=0.02).fit(np.column_stack([2 * y - 1, noise]), y > 0)
    assert model.coef_[0, 0] > 0
    assert np.count_nonzero(model.coef_) < 15


def test_partial_fit_goes_on_after_saving():
    online = Perceptron(shuffle=False).partial_fit(X[:1], y[:1], classes=[0, 1, 2])
    online = assert_survives_saving(online, X).partial_fit(X[1:], y[1:])
    assert_array_equal(online.coef_, Perceptron(shuffle=False, max_iter=1).fit(X, y).coef_)
    with pytest.raises(ValueError, match="classes must be passed"):
        Perceptron().partial_fit(X, y)


def test_the_shuffle_makes_every_order_equally_likely():
    orders = np.tile(np.arange(4), (4800, 1))
    for random_state, order in enumerate(orders):
        shuffle(order, shuffle_seed(random_state))
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 24 and stats.chisquare(counts).pvalue > 0.001
