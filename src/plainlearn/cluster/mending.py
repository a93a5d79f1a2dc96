"""Mend a start that has two centres in one cluster, and one centre for two others.

Lloyd's steps cannot carry a centre across empty space, but a merge and a split can. Joining two
groups of rows, with weights W1 and W2 and means m1 and m2, raises the inertia by exactly

    W1 W2 / (W1 + W2) * |m1 - m2|²

and parting them lowers it by as much. So whenever the best split saves more than the cheapest
merge costs, do both. A restart must get all k clusters right at once, and rarely does when k is
large or their sizes differ; this mends each mistake by itself.

Ward, "Hierarchical grouping to optimize an objective function" (1963).
Boley, "Principal direction divisive partitioning" (1998).
"""

from typing import Any, NamedTuple

import numpy as np

from plainlearn.cluster.assign import squared_errors
from plainlearn.cluster.lloyd import Clusters
from plainlearn.core.arrays import Floats, Ints, read_only
from plainlearn.core.distances import fill_distances, pack
from plainlearn.core.kernels import kernel, step
from plainlearn.core.row_access import add_row, dot_row, kernel_rows
from plainlearn.core.rows import MemoryRows
from plainlearn.core.threads import map_blocks

CLEARLY = 1 + 1e-9  # a choice must win by this factor, so that rounding does not decide a tie
_SPARE_ROUNDS = 20
_PATIENCE = 3  # rounds without a gain, after which the trades are going in circles
_POWER_STEPS = 3
_BINS = 32
_BLOCK_VALUES = 1 << 16


class Members(NamedTuple):
    """The sample, and its rows listed by cluster. Those of cluster j begin at ``starts[j]``."""

    X: Any
    shares: Floats
    errors: Floats  # squared distances from their cluster's mean
    rows: Ints
    starts: Ints


class Groups(NamedTuple):
    """What is known of each cluster."""

    means: Floats
    weights: Floats
    axes: Floats  # the direction along which it would be split, of length one
    halves: Floats  # how far along the axis the means of its two halves lie
    savings: Floats  # from that split
    partners: Ints  # the cluster that it is cheapest to merge with
    costs: Floats  # of that merge


def mend(sample: MemoryRows, clusters: Clusters) -> Floats:
    """Take Lloyd steps on a sample, trading merges for splits, and return the best means seen.

    A large cluster that hides many small ones may give up only one a round, so k can be needed.
    """
    best, least, best_round = clusters.centres, np.inf, 0
    for round_ in range(_SPARE_ROUNDS + len(best)):
        groups, distortion = _study(sample, clusters)
        if CLEARLY * distortion < least:
            best, least, best_round = groups.means.copy(), distortion, round_
        if groups.savings.max() <= CLEARLY * groups.costs.min() or round_ >= best_round + _PATIENCE:
            break
        _trade(groups)
        clusters.assign(groups.means)
    return best


def _study(sample: MemoryRows, clusters: Clusters) -> tuple[Groups, float]:
    """Find each cluster's mean, its best split and its cheapest merge, and the mean error."""
    means, labels = clusters.means()[0], clusters.labels()
    k, n_features = means.shape
    order = labels.astype(np.min_scalar_type(k)).argsort(kind="stable")  # a radix sort
    errors = squared_errors(sample.X, means, labels)
    starts = labels[order].searchsorted(np.arange(k + 1))
    shares = sample.weight / clusters.total_weight
    members = Members(kernel_rows(sample.X), shares, errors, order, starts)
    axes, halves, partners = np.zeros(means.shape), np.zeros((k, 2)), np.zeros(k, np.int64)
    weights, savings, costs = clusters.weights / clusters.total_weight, np.zeros(k), np.zeros(k)
    groups, panels = Groups(means, weights, axes, halves, savings, partners, costs), pack(means)

    def study_some(some: slice) -> None:
        pull, bins = np.empty(n_features), np.empty((2, _BINS))
        _find_splits(members, some.start, some.stop, groups, pull, bins)
        distances = np.empty((some.stop - some.start, k))
        fill_distances(read_only(means[some]), panels, distances)
        _find_partners(some.start, distances, groups)

    map_blocks(study_some, k, 1 + k * _BLOCK_VALUES // (sample.X.size + means.size + k * k))
    return groups, float((shares * errors).sum())


@kernel(borrows=True)
def _find_splits(
    members: Members, first: int, stop: int, groups: Groups, pull: Floats, bins: Floats
) -> None:
    X, shares, errors, listed, starts = members
    for j in range(first, stop):
        rows, mean, axis = listed[starts[j] : starts[j + 1]], groups.means[j], groups.axes[j]
        farthest, square = 0, 0.0
        for row in rows:
            if errors[row] > CLEARLY * square and shares[row] > 0:
                farthest, square = row, errors[row]
        if square > 0:
            _find_axis(X, shares, rows, farthest, mean, axis, pull)
            _fill_bins(X, shares, rows, mean, axis, np.sqrt(square), bins)
            groups.savings[j] = _best_cut(bins, groups.halves[j])


@step
def _find_axis(
    X: Any, shares: Floats, rows: Ints, farthest: int, mean: Floats, axis: Floats, pull: Floats
) -> None:
    """Point at the farthest row, then turn toward the first principal axis by power iteration."""
    add_row(X, farthest, 1.0, axis)
    reach = _point_along(axis, 1.0, mean, axis)
    for _ in range(_POWER_STEPS):
        middle, total = _dot(mean, axis), 0.0
        for f in range(len(pull)):
            pull[f] = 0.0
        for row in rows:
            factor = shares[row] * (dot_row(X, row, axis) - middle) / reach
            add_row(X, row, factor, pull)
            total += factor
        _point_along(pull, total, mean, axis)


@kernel(reorder=True, borrows=True, inner=True)
def _point_along(pull: Floats, weight: float, mean: Floats, axis: Floats) -> float:
    """Turn a weighted sum of rows into a direction from the mean, and return how long it was."""
    for f in range(len(axis)):
        axis[f] = pull[f] - weight * mean[f]
    length = np.sqrt(_dot(axis, axis))
    shrink = 1 / length if length > 0 else 0.0
    for f in range(len(axis)):
        axis[f] *= shrink
    return length


@kernel(reorder=True, borrows=True, inner=True)
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for f in range(len(a)):
        total += a[f] * b[f]
    return total


@step
def _fill_bins(
    X: Any, shares: Floats, rows: Ints, mean: Floats, axis: Floats, reach: float, bins: Floats
) -> None:
    """A histogram along the axis. Each bin sums its rows' weights, and weights x positions."""
    for b in range(_BINS):
        bins[0, b] = bins[1, b] = 0.0
    middle = _dot(mean, axis)
    for row in rows:
        along = dot_row(X, row, axis) - middle
        position = (along / reach + 1) * _BINS / 2 * CLEARLY
        b = int(min(position, _BINS - 1.0)) if position > 0 else 0
        bins[0, b] += shares[row]
        bins[1, b] += shares[row] * along


@step
def _best_cut(bins: Floats, halves: Floats) -> float:
    """Try a cut after each bin that has rows, and return the greatest saving."""
    best = 0.0
    weight, moment = 0.0, 0.0
    for cut in range(1, _BINS):
        if bins[0, cut - 1] == 0:
            continue
        weight, moment = weight + bins[0, cut - 1], moment + bins[1, cut - 1]
        beyond, moment_beyond = 0.0, 0.0
        for b in range(cut, _BINS):
            beyond, moment_beyond = beyond + bins[0, b], moment_beyond + bins[1, b]
        if beyond > 0:
            low, high = moment / weight, moment_beyond / beyond
            saving = _merging_cost(weight, beyond, (high - low) ** 2)
            if saving > CLEARLY * best:
                best, halves[0], halves[1] = saving, low, high
    return best


@kernel(borrows=True)
def _find_partners(first: int, distances: Floats, groups: Groups) -> None:
    weights, costs = groups.weights, groups.costs
    for j in range(first, first + len(distances)):
        costs[j] = np.inf
        for other in range(len(weights)):
            cost = _merging_cost(weights[j], weights[other], distances[j - first, other])
            if CLEARLY * cost < costs[j] and other != j:
                groups.partners[j], costs[j] = other, cost


@kernel(borrows=True)
def _trade(groups: Groups) -> None:
    """Make the trades that pay, each cluster in one at most."""
    means, weights, axes, halves, savings, partners, costs = groups
    for _ in range(len(costs)):
        freed = split = 0
        for j in range(len(costs)):
            freed = j if CLEARLY * costs[j] < costs[freed] else freed
            split = j if savings[j] > CLEARLY * savings[split] else split
        if not savings[split] > CLEARLY * costs[freed]:
            return
        freed, kept = (partners[freed], freed) if freed == split else (freed, partners[freed])
        # If the cluster to split is one of the pair, its nearer half takes in the other's rows.
        is_merge = kept != split and weights[freed] > 0
        share = weights[freed] / (weights[freed] + weights[kept]) if is_merge else 0.0
        for f in range(means.shape[1]):
            means[kept, f] += share * (means[freed, f] - means[kept, f])
            means[freed, f] = means[split, f] + halves[split, 0] * axes[split, f]
            means[split, f] += halves[split, 1] * axes[split, f]
        savings[freed] = savings[kept] = savings[split] = 0.0
        for j in range(len(costs)):
            for used in (freed, kept, split):
                costs[j] = np.inf if j == used or partners[j] == used else costs[j]


@step
def _merging_cost(weight: float, other_weight: float, squared_distance: float) -> float:
    return weight * other_weight / (weight + other_weight) * squared_distance if weight > 0 else 0.0
