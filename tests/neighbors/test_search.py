import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors as reference
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import haversine_distances
from support import T, assert_survives_saving

import plainlearn
from plainlearn import NearestNeighbors
from plainlearn.neighbors.brute import BruteForce
from plainlearn.neighbors.inverted import InvertedIndex
from plainlearn.neighbors.kdtree import KDTree
from plainlearn.neighbors.whitened import Whitened

ALGORITHMS = ["brute", "kd_tree"]


def awkward_rows(kind, n_rows=1500, n_features=5):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_features))
    some = random.random((n_rows, 1))
    return {
        "normal": X,
        "offset": X + T,
        "tiny": X * 1e-60,
        "huge": X * 1e60,
        "few values": np.round(X),
        "two rows": np.repeat(some < 0.5, n_features, axis=1) * 0.1,
        "constant": np.ones_like(X),
        "tenths": np.round(X, 1) / 3,
        "outliers": np.where(some < 0.02, X * 1e40, X),
        "far groups": X + T * (some < 0.5),
        "every scale": X * 10 ** (60 * some - 30),
        "near ties": np.round(X) + 1e-9 * random.normal(size=X.shape),
        "sorted": np.sort(X, axis=0),
    }[kind]


KINDS = ["normal", "offset", "tiny", "huge", "few values", "two rows", "constant", "tenths"]
KINDS += ["outliers", "far groups", "every scale", "near ties", "sorted"]


def all_distances(queries, X, p):
    """Summed in feature order, so that ties are ties to the bit."""
    return sum(np.abs(queries[:, None, f] - X[:, f]) ** p for f in range(X.shape[1]))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_neighbours_are_those_of_a_stable_sort(kind, p, algorithm):
    rows = awkward_rows(kind)
    X, queries = rows[7:], rows[::41]
    model = NearestNeighbors(algorithm=algorithm, p=p).fit(X)
    exact = all_distances(queries, X, p)
    order = np.argsort(exact, axis=1, kind="stable")
    for k in (1, 6, 16, 40, 100, len(X)):
        distances, found = model.kneighbors(queries, k)
        assert_array_equal(found, order[:, :k])
        assert_array_equal(distances, np.take_along_axis(exact, found, 1) ** (1 / p))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_radius_includes_its_rim(kind, algorithm):
    X = awkward_rows(kind)
    exact = np.sqrt(all_distances(X[::97], X, 2))
    model = NearestNeighbors(algorithm=algorithm).fit(X)
    for rank in (0, 9, 700):
        radii = np.sort(exact, axis=1)[:, rank]
        distances, found = model.radius_neighbors(X[::97], radii)
        for q, radius in enumerate(radii):
            assert_array_equal(found[q], np.flatnonzero(exact[q] <= radius))
            assert_array_equal(distances[q], exact[q, found[q]])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "shape", [(1, 1), (2, 3), (64, 1), (65, 2), (129, 2), (257, 9), (300, 800)]
)
def test_shapes_at_the_edges_of_panels_and_leaves(shape, algorithm):
    X = awkward_rows("normal", *shape)
    queries, k = X[:5] + 0.3, min(3, len(X))
    found = NearestNeighbors(algorithm=algorithm).fit(X).kneighbors(queries, k, False)
    assert_array_equal(found, np.argsort(cdist(queries, X), axis=1)[:, :k])


@pytest.mark.parametrize(
    "settings",
    [
        {"metric": "cosine"},
        {"metric": "manhattan"},
        {"metric": "sqeuclidean"},
        {"p": np.inf, "algorithm": "kd_tree"},
        {"p": 3},
        {"p": 1.5, "algorithm": "kd_tree"},
        {"metric": "mahalanobis", "metric_params": {"V": np.eye(5) + 0.5}},
        {"p": np.inf},
        {"metric_params": {"w": np.arange(1.0, 6)}},
        {"metric": "seuclidean", "metric_params": {"V": np.arange(1.0, 6)}},
        {"metric": DistanceMetric.get_metric("canberra"), "algorithm": "brute"},
        {"metric": lambda a, b: np.abs(a - b).sum()},
    ],
)
def test_other_metrics_match_scikit_learn(settings):
    X = awkward_rows("normal", 400)
    ours, theirs = NearestNeighbors(**settings), reference.NearestNeighbors(**settings)
    distances, found = ours.fit(X[9:]).kneighbors(X[:9])
    expected_distances, expected = theirs.fit(X[9:]).kneighbors(X[:9])
    assert_array_equal(found, expected)
    assert_allclose(distances, expected_distances)
    assert ours.effective_metric_ == theirs.effective_metric_


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_high_power_neither_overflows_nor_vanishes(unit):
    X = awkward_rows("normal", 300)
    distances, found = NearestNeighbors(p=50).fit(X * unit).kneighbors(X[:9] * unit)
    exact = cdist(X[:9], X, "minkowski", p=50)
    assert_array_equal(found, exact.argsort(axis=1)[:, :5])
    assert_allclose(distances / unit, np.sort(exact, axis=1)[:, :5])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_places_on_the_globe(algorithm):
    X = np.random.default_rng(0).uniform(-1, 1, (900, 2)) * [np.pi / 2, np.pi]
    model = NearestNeighbors(metric="haversine", algorithm=algorithm).fit(X[20:])
    exact = haversine_distances(X[:20], X[20:])
    distances, found = model.kneighbors(X[:20], 880)
    assert_array_equal(found, exact.argsort(axis=1))
    assert_allclose(distances, np.sort(exact, axis=1), rtol=1e-12)
    for rank in (3, 500, 879):
        within = model.radius_neighbors(X[:20], distances[:, rank], return_distance=False)
        assert [len(rows) for rows in within] == [rank + 1] * 20
    assert len(model.radius_neighbors(X[:1], np.inf)[0][0]) == 880
    with pytest.raises(ValueError, match="latitude"):
        model.fit(np.ones((9, 3)))


@pytest.mark.parametrize("metric", ["mahalanobis", "seuclidean"])
@pytest.mark.parametrize("kind", ["offset", "few values", "constant", "far groups", "near ties"])
def test_whitening_changes_no_bit(kind, metric):
    X = awkward_rows(kind)
    options = {"VI": np.eye(5) + 0.3} if metric == "mahalanobis" else {"V": np.arange(3.0, 8)}
    model = NearestNeighbors(metric=metric, metric_params=options).fit(X)
    exact = cdist(X[::41], X, metric, **options)
    distances, found = model.kneighbors(X[::41], 20)
    assert isinstance(model._index.searcher, Whitened)
    assert_array_equal(found, np.argsort(exact, axis=1, kind="stable")[:, :20])
    assert_array_equal(distances, np.sort(exact, axis=1)[:, :20])
    graph = model.radius_neighbors_graph(X[::41], distances[:, -1])
    assert_array_equal(graph.toarray(), exact <= distances[:, -1:])


def test_a_singular_matrix_is_not_whitened():
    X, VI = awkward_rows("few values"), np.ones((5, 5))
    model = NearestNeighbors(metric="mahalanobis", metric_params={"VI": VI}).fit(X)
    assert_array_equal(model.kneighbors(X[:9])[0], np.sort(cdist(X[:9], X, "mahal", VI=VI))[:, :5])


def test_precomputed_distances():
    X = awkward_rows("normal", 50)
    model = NearestNeighbors(metric="precomputed").fit(cdist(X, X))
    assert_array_equal(model.kneighbors()[1], NearestNeighbors().fit(X).kneighbors()[1])
    with pytest.raises(ValueError, match="Negative"):
        model.kneighbors(-cdist(X, X))
    with pytest.raises(ValueError, match="square"):
        model.fit(X)


def test_a_sparse_graph_offers_only_what_it_stores():
    X = np.round(9 * awkward_rows("normal", 80, 2)).repeat(2, axis=0)  # some distances are zero
    plain = NearestNeighbors(n_neighbors=4, radius=1.5).fit(X)
    graph = plain.kneighbors_graph(X, 20, mode="distance")
    model = NearestNeighbors(n_neighbors=4, radius=1.5, metric="precomputed").fit(graph)
    assert_array_equal(model.kneighbors(), plain.kneighbors())
    within = model.radius_neighbors_graph(graph), plain.radius_neighbors_graph(X)
    assert_array_equal(within[0].toarray(), within[1].toarray())
    assert_survives_saving(model, graph)
    with pytest.raises(ValueError, match=r"21 neighbors .* only 20"):
        model.kneighbors(graph, 21)
    with pytest.raises(TypeError, match="zero"):
        model.fit(graph.todok())


def test_missing_values_are_skipped_by_nan_euclidean():
    X = awkward_rows("normal", 60)
    X[::3, 1] = X[::4, 2] = np.nan
    ours = NearestNeighbors(metric="nan_euclidean").fit(X)
    theirs = reference.NearestNeighbors(metric="nan_euclidean").fit(X)
    assert_allclose(ours.kneighbors(), theirs.kneighbors())
    distances, found = ours.fit([[np.nan, 1], [2, 2]]).kneighbors([[2, np.nan]], 2)
    assert (distances.tolist(), found.tolist()) == ([[0, np.inf]], [[1, 0]])
    with pytest.raises(ValueError, match="infinity"):
        ours.fit([[np.nan, np.inf]])


def sparse_rows(kind):
    X = awkward_rows(kind.removesuffix(" column"), 500, 90)
    is_stored = np.random.default_rng(1).random(X.shape) < 2 / np.arange(5, 95)
    is_stored[:, 3] |= kind.endswith("column")
    return X * is_stored


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("kind", [*KINDS, "offset column"])
def test_sparse_rows_give_the_bits_of_dense_ones(kind, metric):
    X = sparse_rows(kind)
    dense = NearestNeighbors(metric=metric).fit(X[9:])
    model = NearestNeighbors(metric=metric).fit(sparse.csr_array(X[9:]))
    assert isinstance(model._index.searcher, InvertedIndex)
    queries = X[::13]
    for k in (1, 7, 491):
        expected = dense.kneighbors(queries, k)
        assert_array_equal(model.kneighbors(sparse.csr_array(queries), k), expected)
    assert_array_equal(model.kneighbors(queries, k), expected)
    assert_array_equal(dense.kneighbors(sparse.coo_array(queries), k), expected)
    radii = expected[0][:, 20]
    ours, theirs = (m.radius_neighbors_graph(queries, radii, "distance") for m in (model, dense))
    assert_array_equal([ours.indices, ours.data], [theirs.indices, theirs.data])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_rows_too_wide_to_be_dense(metric):
    used = sparse.random_array((3000, 2000), density=0.01, rng=0)
    X = sparse.hstack([used, sparse.csr_array((3000, 10**6))], format="csr")
    model = NearestNeighbors(metric=metric).fit(X)
    expected = reference.NearestNeighbors(metric=metric).fit(X).kneighbors(X[:9] * 1.1)
    assert_allclose(model.kneighbors(X[:9] * 1.1), expected, atol=1e-12)
    assert_array_equal(
        assert_survives_saving(model, X[:9]).kneighbors(X[:9]), model.kneighbors(X[:9])
    )


@pytest.mark.parametrize("metric", ["manhattan", "precomputed"])
def test_unsorted_and_repeated_columns_are_added_up(metric):
    X = np.round(np.abs(9 * sparse_rows("normal")[:90])) + np.eye(90)
    twice = sparse.csr_array(np.hstack([X, X]) / 2)
    csr = sparse.csr_array((twice.data, twice.indices % 90, twice.indptr), X.shape)
    model = NearestNeighbors(n_neighbors=1, metric=metric)
    expected = model.fit(sparse.csr_array(X)).kneighbors(sparse.csr_array(X))
    assert_array_equal(model.fit(csr).kneighbors(csr), expected)
    assert_array_equal(assert_survives_saving(model.fit(csr), csr).kneighbors(csr), expected)
    assert_array_equal(csr.indices, twice.indices % 90)


def test_cosine_resolves_tiny_angles_and_rows_of_zeros():
    model = NearestNeighbors(n_neighbors=3, metric="cosine").fit([[0, 0], [5, 1e-9], [1, 1e-10]])
    distances, found = model.kneighbors([[2, 0], [0, 0]])
    assert found[0].tolist() == [2, 1, 0]
    assert_allclose(distances, [[5e-21, 2e-20, 1], [1, 1, 1]])


def test_a_training_row_is_not_its_own_neighbour_even_among_copies():
    distances, found = NearestNeighbors(n_neighbors=2).fit(np.zeros((5, 1))).kneighbors()
    assert found.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]
    assert not distances.any()


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("graph", ["kneighbors_graph", "radius_neighbors_graph"])
def test_graphs_match_scikit_learn(graph, mode):
    X = awkward_rows("normal", 300, 3)
    for queries in (None, X[:20] + 0.1):
        ours = getattr(NearestNeighbors().fit(X), graph)(queries, mode=mode)
        theirs = getattr(reference.NearestNeighbors().fit(X), graph)(queries, mode=mode)
        assert type(ours) is type(theirs)
        assert_allclose(ours.toarray(), theirs.toarray())


def test_radius_results_can_be_sorted_or_empty():
    model = NearestNeighbors(radius=3).fit([[3], [0], [1], [50]])
    distances, found = model.radius_neighbors(sort_results=True)
    assert [rows.tolist() for rows in found] == [[2, 1], [2, 0], [1, 0], []]
    assert distances[0].tolist() == [2, 3]
    assert len(model.radius_neighbors([[20]], return_distance=False)[0]) == 0
    assert len(model.radius_neighbors([[20]], np.inf, return_distance=False)[0]) == 4


def test_the_tree_is_chosen_where_the_data_are_thin():
    X = awkward_rows("normal", 20_000, 14)
    flat = X[:, :2] @ X[:2]
    assert isinstance(NearestNeighbors().fit(flat)._index.searcher, KDTree)
    assert isinstance(NearestNeighbors().fit(X)._index.searcher, BruteForce)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_threads_containers_and_pickling_change_nothing(algorithm):
    X = np.round(4 * awkward_rows("normal", 17_000, 3))
    model = NearestNeighbors(algorithm=algorithm)
    with plainlearn.threads(1):
        expected = model.fit(X).kneighbors(X[:200])
    assert_array_equal(pickle.loads(pickle.dumps(model)).kneighbors(X[:200]), expected)
    for convert in (np.float32, np.int8, np.asfortranarray, sparse.csr_array):
        assert_array_equal(model.fit(convert(X)).kneighbors(convert(X[:200])), expected)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_changing_the_training_array_does_not_change_the_model(container, algorithm):
    X = container(np.eye(9))
    model = NearestNeighbors(n_neighbors=1, algorithm=algorithm).fit(X)
    X *= 9
    assert model.kneighbors(np.eye(9)[:1])[0] == 0
    assert_array_equal(model.kneighbors()[0], np.sqrt(2))


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "NaN"), (-np.inf, "infinity"), (1e300, "Rescale"), (1e-300, "Rescale")],
)
def test_unmeasurable_values_are_refused(value, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors().fit([[0], [value]])


def test_impossible_requests_are_refused():
    model = NearestNeighbors(n_neighbors=2).fit([[0], [1]])
    with pytest.raises(ValueError, match="n_neighbors < n_samples_fit"):
        model.kneighbors()
    with pytest.raises(ValueError, match="n_neighbors > 0"):
        model.kneighbors([[0]], 0)
    with pytest.raises(ValueError, match="Rescale"):
        model.kneighbors([[1e300]])
    with pytest.raises(ValueError, match="radius"):
        model.radius_neighbors([[0]], -1)
    with pytest.raises(ValueError, match="mode"):
        model.kneighbors_graph([[0]], mode="both")
