"""Where k-means starts. Lloyd's steps only refine, so a cluster with no seed stays unfound.

k-means++ draws each new seed from the rows in proportion to their squared distance from the seeds
so far, and keeps the best of a few such draws. Now and then it still puts two seeds in one cluster
and none in another, which ``mending`` puts right.

Large data are seeded from a sample, so this cost does not grow with the rows. A plain sample can
miss a small cluster altogether. So the start is mended again, on a sample that favours the rows it
serves badly, and all the rows judge whether that helped. If they are hardly more than that
sample, the start is simply mended on all of them.

Arthur and Vassilvitskii, "k-means++: the advantages of careful seeding" (2007).
Bachem, Lucic and Krause, "Practical coreset constructions for machine learning" (2017).
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from plainlearn.cluster.assign import Assigner
from plainlearn.cluster.lloyd import Clusters
from plainlearn.cluster.mending import CLEARLY, mend
from plainlearn.cluster.sample import dense_rows, sample_by_error, sample_by_weight
from plainlearn.cluster.sparse_rows import squared_distances
from plainlearn.core.arrays import Floats, Ints, Matrix, read_only
from plainlearn.core.distances import SMALLEST, fill_distances, pack
from plainlearn.core.kernels import kernel
from plainlearn.core.rows import Block, MemoryRows, Rows
from plainlearn.core.sketch import Frame

_UNREACHED = 1e250  # farther than any distance, yet safe to add up
_ROWS_PER_FEATURE = 16
_MOST_VARYING, _MOST_CELLS = 1 << 23, 1 << 25  # in a sample: one bounds its time, one its memory
_CLEAR_GAIN = 0.01  # a mistake this large may have hidden others


def starting_sample(rows: Rows, k: int, random: np.random.RandomState) -> Block:
    """Rows that stand for all the data; all of them, if they are few."""
    if rows.n_rows > 2 * _sample_size(k):
        return sample_by_weight(rows, _sample_size(k), _seed(random))
    return _all_of(rows)


def random_rows(rows: Rows, k: int, random: np.random.RandomState) -> Floats:
    """k different rows, drawn by weight."""
    sample = starting_sample(rows, k, random)
    too_few = int(np.count_nonzero(sample.weight)) < k
    return dense_rows(sample.X, random.choice(len(sample.weight), k, too_few, _shares(sample)))


def careful_start(assigner: Assigner, k: int, random: np.random.RandomState) -> Clusters:
    """k-means++, with its mistakes mended."""
    rows = assigner.rows
    if rows.n_rows <= 2 * _sample_size(k):
        return _mended_on_all(assigner, _plus_plus(_all_of(rows), k, random))
    sample = starting_sample(rows, k, random)
    centres = _mended_on(sample, _plus_plus(sample, k, random), assigner.frame)
    size = _telling_size(sample, k)
    if rows.n_rows <= 2 * size:
        return _mended_on_all(assigner, centres)
    best = Clusters(assigner, centres)
    while k > 1:
        telling = _telling_sample(best, size, random)
        trial = Clusters(assigner, _mended_on(telling, best.centres, assigner.frame))
        before, after = best.inertia_at_means(), trial.inertia_at_means()
        best = trial if after < before else best
        if not 0 < after < before * (1 - _CLEAR_GAIN):
            break
    return best


def _mended_on(sample: Block, centres: Floats, frame: Frame | None) -> Floats:
    rows = MemoryRows(sample.X, None, sample.weight)
    return mend(rows, Clusters(Assigner(rows, len(centres), frame), centres))


def _mended_on_all(assigner: Assigner, centres: Floats) -> Clusters:
    if not isinstance(assigner.rows, MemoryRows):
        return Clusters(assigner, _mended_on(_all_of(assigner.rows), centres, assigner.frame))
    clusters = Clusters(assigner, centres)
    clusters.assign(mend(assigner.rows, clusters))
    return clusters


def _all_of(rows: Rows) -> Block:
    if isinstance(rows, MemoryRows):
        return rows.block(slice(0, rows.n_rows))
    return rows.take(np.arange(rows.n_rows))


def _telling_size(sample: Block, k: int) -> int:
    """Without many rows for each feature, a sample of one round cloud looks worth splitting."""
    n_features, n_pairs = sample.X.shape[1], 16
    X = sample.X[np.arange(2 * n_pairs) % len(sample.weight)]
    n_varying = 1 + int((X[:n_pairs] != X[n_pairs:]).sum()) // n_pairs  # few, if most are zero
    most = _MOST_VARYING // n_varying
    most = most if sparse.issparse(X) else min(most, _MOST_CELLS // n_features)
    return _sample_size(k) + min(_ROWS_PER_FEATURE * n_features, most)


def _telling_sample(clusters: Clusters, size: int, random: np.random.RandomState) -> Block:
    """A sample with rows from every cluster, however small, and the rows that stick out of each."""
    usual_errors = np.maximum(clusters.errors(), SMALLEST**2)
    smallness = 1 + clusters.weights.mean() / np.where(clusters.weights > 0, clusters.weights, 1)

    def importance(weight: Floats, labels: Ints, errors: Floats) -> Floats:
        # Within a cloud of d features, errors differ from the usual by only about 1 / √d of it.
        excess = np.maximum(weight * errors / usual_errors[labels] - weight, 0)
        return smallness[labels] * (weight + math.sqrt(clusters.centres.shape[1]) * excess)

    return sample_by_error(clusters.assigner, clusters.centres, importance, size, _seed(random))


def _sample_size(k: int) -> int:
    """Some rows for each cluster, and never so few that chance decides."""
    return 512 + 16 * k


def _seed(random: np.random.RandomState) -> int:
    return int(random.randint(2**31 - 1))


def _shares(sample: Block) -> Floats:
    return read_only(sample.weight / sample.weight.sum())


def _plus_plus(sample: Block, k: int, random: np.random.RandomState) -> Floats:
    """k rows, each the best of a few candidates."""
    shares, measure, n_candidates = _shares(sample), _measuring(sample.X), 2 + int(math.log(k))
    errors = np.full(len(shares), _UNREACHED)  # each row's squared distance from the nearest seed
    candidates, running_cost, seeds = np.zeros(n_candidates, np.int64), np.empty(len(shares)), []
    for draws in random.random_sample((k, n_candidates)):
        _draw_candidates(shares, errors, draws, running_cost, candidates)
        distances = measure(dense_rows(sample.X, candidates))
        seeds.append(candidates[_take_most_useful(shares, errors, distances)])
    return dense_rows(sample.X, np.array(seeds))


def _measuring(X: Matrix) -> Callable[[Floats], Floats]:
    """A function that gives the squared distances from a few points to all rows of X."""
    if sparse.issparse(X):
        return lambda points: np.ascontiguousarray(squared_distances(X, read_only(points)).T)
    panels = pack(X)

    def measure(points: Floats) -> Floats:
        fill_distances(read_only(points), panels, distances := np.empty((len(points), len(X))))
        return distances

    return measure


@kernel(borrows=True)
def _draw_candidates(
    shares: Floats, errors: Floats, draws: Floats, running: Floats, candidates: Ints
) -> None:
    """Lay the rows' costs end to end, and see on which row each random number falls."""
    total = 0.0
    for row in range(len(shares)):
        total += shares[row] * errors[row]
        running[row] = total
    if total == 0:  # every row is a seed already, so the last candidates will do again
        return
    for c in range(len(draws)):
        low, high = 0, len(shares) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if running[middle] <= draws[c] * total else (low, middle)
        candidates[c] = low


@kernel(reorder=True, borrows=True)
def _take_most_useful(shares: Floats, errors: Floats, distances: Floats) -> int:
    """Find the candidate that lowers the cost most, and lower the errors by it."""
    best, greatest = 0, 0.0
    for c in range(len(distances)):
        gain = 0.0
        for row in range(len(shares)):
            saved = errors[row] - distances[c, row]
            gain += shares[row] * (saved if saved > 0 else 0.0)
        if gain > CLEARLY * greatest:
            best, greatest = c, gain
    for row in range(len(shares)):
        errors[row] = min(errors[row], distances[best, row])
    return best
