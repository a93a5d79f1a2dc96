import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster as reference
from sklearn.callback import FitCallback
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import T, assert_survives_saving

import plainlearn
from plainlearn import Batches, KMeans
from plainlearn.core.threads import row_blocks


def noise(n_rows, n_features):
    return np.random.default_rng(0).normal(size=(n_rows, n_features))


def grid_of_blobs(side, rows_each, spacing=10):
    truth = np.repeat(np.arange(side**2), rows_each)
    return spacing * np.column_stack(divmod(truth, side)) + noise(len(truth), 2), truth


def same_groups(labels, truth):
    return len(set(zip(labels, truth, strict=True))) == len(set(labels)) == len(set(truth))


@parametrize_with_checks(
    [KMeans(2)],
    expected_failed_checks=lambda model: {
        f"check_sample_weight_equivalence_on_{kind}_data": "the start is random"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("tol", [0, 1e-2])
@pytest.mark.parametrize(("shape", "k"), [((50, 1), 1), ((700, 3), 7), ((2500, 40), 37)])
def test_the_same_start_gives_scikit_learns_result(shape, k, tol):
    X, weight = noise(*shape), np.arange(shape[0]) % 3 + 0.5
    ours = KMeans(k, init=X[:k], tol=tol).fit(X, sample_weight=weight)
    theirs = reference.KMeans(k, init=X[:k], tol=tol).fit(X, sample_weight=weight)
    assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-12)
    assert ours.score(X + 1) == pytest.approx(theirs.score(X + 1), rel=1e-12)
    assert_allclose(ours.transform(X + 1), theirs.transform(X + 1))


@pytest.mark.parametrize(
    ("side", "rows_each", "n_seeds"), [(3, 15, 200), (10, 15, 20), (5, 400, 20)]
)
def test_the_default_finds_clear_clusters_for_any_seed(side, rows_each, n_seeds):
    X, truth = grid_of_blobs(side, rows_each)
    for seed in range(n_seeds):
        assert same_groups(KMeans(side**2, random_state=seed).fit_predict(X), truth), seed


@pytest.mark.parametrize("sizes", [[1500] + [15] * 8, [500, 10, 100] * 3])
def test_small_clusters_are_found_beside_large_ones(sizes):
    X, truth = grid_of_blobs(3, sizes, spacing=15)
    for seed in range(40):
        assert same_groups(KMeans(9, random_state=seed).fit_predict(X), truth), seed


def test_clusters_are_found_among_many_noisy_columns():
    truth = np.repeat(np.arange(20), 30)
    X = 9 * np.eye(20, 100)[truth] + noise(600, 100)
    for seed in range(20):
        assert same_groups(KMeans(20, random_state=seed).fit_predict(X), truth), seed


@pytest.mark.parametrize("far_groups", [[(3, 1e3)], [(700, 1e6)], [(30, 1e9), (10, 300)]])
def test_a_few_far_rows_are_not_lost_in_sampling(far_groups):
    X, truth = grid_of_blobs(2, 50_000, spacing=15)
    for group, (size, distance) in enumerate(far_groups):
        rows = 1000 * group + np.arange(size)
        X[rows], truth[rows] = X[rows] + distance, 4 + group
    k = 4 + len(far_groups)
    for seed in range(12):
        labels = KMeans(k, random_state=seed).fit_predict(X)
        assert np.count_nonzero(np.bincount(k * labels + truth)) == k, seed


def test_small_clusters_are_found_among_many_rows_and_columns():
    truth = np.repeat(np.arange(10), [3000, 1000] + [10] * 8)
    X = 25 * np.eye(10, 200)[truth] + noise(len(truth), 200)
    for seed in range(15):
        assert same_groups(KMeans(10, random_state=seed).fit_predict(X), truth), seed


@pytest.mark.parametrize("init", ["k-means++", "random", [[0], [0], [0]], [[1e9], [2e9], [3e9]]])
def test_empty_clusters_are_given_rows(init):
    for seed in range(5):
        model = KMeans(3, init=init, n_init=1, random_state=seed).fit([[0]] * 8 + [[5], [9]])
        assert sorted(model.cluster_centers_.ravel()) == [0, 5, 9]
        assert model.inertia_ == 0


def test_a_centre_that_starts_very_far_away_lands_exactly_on_a_row():
    model = KMeans(2, init=[[0], [1e30]]).fit([[0], [0.1]])
    assert model.history_.path[1].tolist() == [[0], [0.1]]


def test_an_empty_cluster_is_mended_as_in_scikit_learn():
    X, start = noise(200, 2), np.array([[0, 0], [1, 1], [50, 50]])
    expected = reference.KMeans(3, init=start).fit(X).cluster_centers_
    assert_allclose(KMeans(3, init=start).fit(X).cluster_centers_, expected)


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("copies", [4, 3000])
def test_too_few_different_rows_warn(init, copies):
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model = KMeans(4, init=init, random_state=0).fit([[0.1], [0.7]] * copies)
    assert model.inertia_ == 0
    assert model.n_iter_ < 10


@pytest.mark.parametrize("far", [1e6, 1e12, 1e60])
def test_an_outlier_leaves_the_other_clusters_as_they_were(far):
    X = noise(600, 3)
    alone = KMeans(4, init=X[:4], tol=0).fit(X)
    both = np.vstack([X, np.full(3, far)])
    model = KMeans(5, init=both[[0, 1, 2, 3, -1]]).fit(both)
    assert model.inertia_ == pytest.approx(alone.inertia_, rel=1e-3)
    passing_through = KMeans(5, init=X[:5], tol=0).fit(both)
    means = [both[passing_through.labels_ == j].mean(axis=0) for j in range(5)]
    assert_allclose(passing_through.cluster_centers_, means, rtol=1e-10)
    assert passing_through.inertia_ == pytest.approx(-passing_through.score(both), rel=1e-10)


@pytest.mark.parametrize("kind", ["ties", "near ties", "far groups", "every scale"])
def test_labels_are_those_of_exact_distances(kind):
    X, some = noise(900, 4), np.linspace(0, 1, 900)[:, None]
    X = {
        "ties": np.round(X),
        "near ties": np.round(X) + 1e-9 * X,
        "far groups": X + T * (some < 0.5),
        "every scale": X * 10 ** (60 * some - 30),
    }[kind]
    model = KMeans(19, random_state=0).fit(X)
    assert_array_equal(model.labels_, cdist(X, model.cluster_centers_, "sqeuclidean").argmin(1))
    model.cluster_centers_ = X[::50].copy()
    assert_array_equal(model.predict(X), cdist(X, X[::50], "sqeuclidean").argmin(1))


@pytest.mark.parametrize(("offset", "unit"), [(T, 1), (0, 2.0**-200), (0, 2.0**200)])
def test_an_offset_or_a_common_unit_changes_nothing(offset, unit):
    X = np.round(noise(3000, 3) * 1024) / 1024
    plain, moved = KMeans(random_state=0).fit(X), KMeans(random_state=0).fit(X * unit + offset)
    assert_array_equal(moved.labels_, plain.labels_)
    assert_allclose((moved.cluster_centers_ - offset) / unit, plain.cluster_centers_, atol=1e-6)
    assert_allclose(moved.transform(X * unit + offset) / unit, plain.transform(X), atol=1e-6)


def test_a_weight_is_that_many_copies():
    X, copies = noise(300, 2), np.arange(300) % 4
    X[0], start = 1e6, np.vstack([X[1:4], [[40, 40], [50, 50]]])
    weighted = KMeans(5, init=start).fit(X, sample_weight=copies)
    repeated = KMeans(5, init=start).fit(X.repeat(copies, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("n_rows", [30, 9000])
def test_rows_without_weight_are_never_centres(init, n_rows):
    X, weight = noise(n_rows, 1), np.arange(n_rows) < 3
    model = KMeans(3, init=init, random_state=0).fit(X, sample_weight=weight)
    assert_array_equal(np.sort(model.cluster_centers_, axis=0), np.sort(X[:3], axis=0))


def test_threads_and_containers_change_no_bit():
    X = np.round(8 * noise(15_000, 30))
    with plainlearn.threads(1):
        expected = KMeans(30, tol=0.1, random_state=0).fit(X)
    for convert in (np.float32, np.int8, np.asfortranarray, sparse.csr_array):
        model = KMeans(30, tol=0.1, random_state=0).fit(convert(X))
        assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
        assert model.inertia_ == expected.inertia_


def documents(kind, n_rows=1500):
    """Counts of a few words each, so that many distances tie, and some rows are empty."""
    random = np.random.default_rng(0)
    X = random.poisson(
        random.permuted(np.tile(1 / np.arange(2, 302), (5, 1)), axis=1)[np.arange(n_rows) % 5]
    )
    lengths = np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1)
    times = T + random.integers(0, 3, (n_rows, 1))
    return {"counts": 1.0 * X, "unit": X / lengths, "offset": np.hstack([X, times])}[kind]


@pytest.mark.parametrize("init", ["k-means++", "random", lambda X, k, random_state: X[[0] * k]])
@pytest.mark.parametrize("kind", ["counts", "unit", "offset"])
def test_sparse_rows_give_the_fit_of_dense_ones(kind, init):
    X, weight = documents(kind), np.arange(1500) % 3
    csr, settings = sparse.csr_array(X), {"init": init, "n_init": 1, "random_state": 0}
    dense = KMeans(18, **settings).fit(X, sample_weight=weight)
    model = KMeans(18, **settings).fit(csr, sample_weight=weight)
    assert_array_equal(model.labels_, dense.labels_)
    assert_allclose(model.cluster_centers_, dense.cluster_centers_, rtol=1e-14, atol=1e-12)
    assert model.inertia_ == pytest.approx(dense.inertia_, rel=1e-9)
    model.cluster_centers_ = X[:18]
    for rows in (slice(None), slice(2, 4)):
        assert_array_equal(model.predict(csr[rows]), model.predict(X[rows]))
        assert_allclose(model.transform(csr[rows]), model.transform(X[rows]), rtol=1e-9)
        assert model.score(csr[rows]) == pytest.approx(model.score(X[rows]), rel=1e-9)


def test_many_rare_topics_are_found_beside_a_common_one():
    truth = np.repeat(np.arange(60), [12_000] + [6] * 59)
    random = np.random.default_rng(0)
    words = sparse.random_array((len(truth), 1000), density=0.005, rng=random) / 4
    X = sparse.hstack([10 * sparse.eye_array(60, format="csr")[truth], words], format="csr")
    for seed in range(3):
        assert same_groups(KMeans(60, random_state=seed).fit_predict(X), truth), seed


def test_unsorted_and_repeated_columns_are_added_up():
    X = documents("counts")
    twice = sparse.csr_array(np.hstack([2 * X, -X]))
    csr = sparse.csr_array((twice.data, twice.indices % 300, twice.indptr), X.shape)
    model = KMeans(9, random_state=0).fit(csr)
    model.cluster_centers_ = X[:9]
    assert_array_equal(model.predict(csr), model.predict(X))
    assert_allclose(model.transform(csr), model.transform(X))


def test_rows_too_wide_to_be_dense():
    X = sparse.hstack([documents("unit", 4000), sparse.csr_array((4000, 200_000))], format="csr")
    model = KMeans(5, random_state=0).fit(X)
    assert model.inertia_ == pytest.approx(KMeans(5, random_state=0).fit(X[:, :300]).inertia_, 1e-2)
    assert model.history_.path_steps == [0, model.n_iter_]
    assert_array_equal(model.history_.path[-1], model.cluster_centers_)
    batches = Batches(lambda: [(X[rows],) for rows in row_blocks(4000, 1500)])
    assert_array_equal(KMeans(5, random_state=0).fit(batches).labels_, model.labels_)


@pytest.mark.parametrize("sparse_parts", [[0], [1], [2]])
def test_chunks_may_mix_sparse_and_dense_rows(sparse_parts):
    X = documents("unit")
    parts = enumerate(np.split(X, [700, 1495]))  # the last is too small to help choose the frame
    chunks = [(sparse.csr_array(part) if i in sparse_parts else part,) for i, part in parts]
    model, expected = (KMeans(5, random_state=0).fit(A) for A in (Batches(lambda: chunks), X))
    assert_array_equal(model.labels_, expected.labels_)
    assert model.score(Batches(lambda: chunks)) == pytest.approx(-expected.inertia_)


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("n_kinds", [0, 3])
def test_too_few_different_sparse_rows_warn(init, n_kinds):
    X = sparse.csr_array(np.eye(4, 20)[np.arange(3000) % 4] * 0.1 * (np.arange(20) < n_kinds))
    with pytest.warns(ConvergenceWarning, match=rf"distinct clusters \({n_kinds + 1}\)"):
        assert KMeans(6, init=init, random_state=0).fit(X).inertia_ == 0


@pytest.mark.parametrize("init", ["k-means++", "random", np.zeros((5, 2))])
@pytest.mark.parametrize("batch_rows", [701, 4000])
def test_batches_of_any_size_give_the_fit_in_memory(init, batch_rows):
    X, weight = noise(5000, 2), np.arange(5000) // 1000
    batches = Batches(
        lambda: [(X[rows], None, weight[rows]) for rows in row_blocks(5000, batch_rows)]
    )
    settings = {"init": init, "n_init": 2, "tol": 0, "random_state": 0}
    expected = KMeans(5, **settings).fit(X, sample_weight=weight)
    model = KMeans(5, **settings).fit(batches)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert_array_equal(model.labels_, expected.labels_)
    assert model.n_iter_ == expected.n_iter_


def test_history_follows_the_winning_run():
    X = noise(500, 2)
    model = KMeans(6, init="random", random_state=0).fit(X)
    history = model.history_
    assert history.path_steps == list(range(model.n_iter_ + 1))
    assert_array_equal(history.path[-1], model.cluster_centers_)
    inertias = [cdist(X, centres, "sqeuclidean").min(axis=1).sum() for centres in history.path]
    assert_allclose(history.loss, inertias[1:], rtol=1e-12)
    assert np.all(np.diff(inertias) <= 0)
    assert model.inertia_ < KMeans(6, init="random", n_init=1, random_state=0).fit(X).inertia_


class StopAtThirdStep(FitCallback):
    def setup(self, estimator, context):
        self.scores = []

    def teardown(self, estimator, context):
        pass

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context, *, X=None, fitted_estimator=None):
        if context.task_name == "step":
            self.scores.append(fitted_estimator.score(X))
        return len(self.scores) == 3


def test_a_callback_sees_each_step_and_can_stop_the_fit():
    callback = StopAtThirdStep()
    model = KMeans(init="random", random_state=0).set_callbacks(callback).fit(noise(500, 2))
    assert model.n_iter_ == 3
    assert_allclose(callback.scores, -np.array(model.history_.loss))


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (KMeans(3), [[0], [1]], "n_samples=2 should be >= n_clusters=3"),
        (KMeans(2, init=[[0, 0], [1, 1]]), [[0], [1]], "shape of the initial centers"),
        (KMeans(2, init=lambda X, k, random_state: X[:1]), [[0], [1]], "shape of the initial"),
        (KMeans(2), [[0], [np.nan]], "NaN"),
        (KMeans(2), [[0], [1e300]], "Rescale"),
        (KMeans(2), [[0], [1e-300]], "Rescale"),
    ],
)
def test_bad_input_is_named(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


@pytest.mark.parametrize("weight", [1e-300, 1e300])
def test_weights_that_would_overflow_or_vanish_are_refused(weight):
    with pytest.raises(ValueError, match="sample_weight"):
        KMeans(1).fit([[0], [1]], sample_weight=weight)


def test_predict_names_nan_even_beside_a_larger_value():
    with pytest.raises(ValueError, match="NaN"):
        KMeans(1).fit([[0], [1]]).predict([[1e200], [-np.nan]])


@pytest.mark.parametrize("container", [np.float32, np.float64, sparse.csr_array])
@pytest.mark.parametrize("method", ["fit", "predict", "transform", "score"])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_every_method_refuses_what_is_not_finite(container, method, value, message):
    X = np.eye(40)
    model = KMeans(3, random_state=0).fit(X)
    X[-1, -1] = value
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(container(X))


def test_saving():
    assert_survives_saving(KMeans(3, random_state=0).fit(noise(60, 2)), noise(9, 2))
