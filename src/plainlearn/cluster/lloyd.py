"""The two halves of a k-means step: assign rows to centres, and move centres to their rows.

A cluster is known by three sums over its rows x with weights w, taken around a fixed *anchor* a
near the cluster so that nothing large cancels:

    W = sum of w        S = sum of w (x - a)        Q = sum of w |x - a|²

Its mean is a + S / W, and its inertia around a centre c is Q - 2 (c - a)·S + W |c - a|².

After the first steps, few rows change cluster. So rows in memory remember their label, and only
those that move are taken out of one cluster's sums and put into another's. Rows kept elsewhere
are summed afresh on each pass, which gives the same sums up to rounding.

Sparse rows add their stored values one by one, and all their zeros at the end: if a weight Z of a
cluster has nothing stored in a column, that adds -Z a to S and Z a² to Q.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from plainlearn.cluster.assign import Assigner
from plainlearn.cluster.sample import dense_rows, farthest_rows
from plainlearn.core.arrays import Floats, Ints, Matrix, read_only
from plainlearn.core.kernels import kernel
from plainlearn.core.row_access import kernel_rows
from plainlearn.core.rows import Block, MemoryRows

W, Q = -2, -1  # a cluster's sums are one row of a matrix: first S, then these two
_NO_CLUSTER = -1
_MOST_CANCELLATION = 1e4  # sums that shrink more than this are taken again, around new anchors
_SPARE_FAR_ROWS = 64  # in case the farthest rows are copies of each other


class Clusters:
    """Some centres, and the sums of the rows nearest to each."""

    anchors: Floats
    sums: Floats
    peaks: Floats  # the largest W and Q since the sums were last taken afresh
    held: Ints | None  # the labels that the sums reflect, for rows in memory

    def __init__(self, assigner: Assigner, centres: Floats) -> None:
        self.assigner, self.centres = assigner, centres
        self._sum_afresh()
        self.total_weight = float(self.weights.sum())

    @property
    def weights(self) -> Floats:
        return self.sums[:, W]

    def assign(self, centres: Floats) -> None:
        """Give each row to the nearest of these centres."""
        self.centres = centres
        changes = self.assigner.reduce(centres, partial(_changes, self.anchors, self.held))
        self.sums = changes if self.held is None else np.add(self.sums, changes, out=changes)
        self.inertia, is_worn = _inertia(self.sums, self.anchors, centres, self.peaks)
        if is_worn:
            self._sum_afresh()

    def means(self) -> tuple[Floats, float]:
        """Each cluster's mean (without rows, its centre), and how far the centres are from them."""
        means = np.empty(self.centres.shape)
        return means, _fill_means(self.sums, self.anchors, self.centres, means)

    def next_centres(self) -> tuple[Floats, float]:
        """Like ``means``, but a centre without rows jumps to a row that is badly served."""
        if np.count_nonzero(self.weights) == len(self.sums):
            return self.means()
        empty = np.flatnonzero(self.weights == 0)
        far_rows, their_sums = self._farthest(len(empty))
        sums = self.sums - their_sums
        has_rows = sums[:, W] > self.weights / _MOST_CANCELLATION
        means = self.centres.copy()  # with too few different rows, some centres stay put
        means[has_rows] = self.anchors[has_rows] + sums[has_rows, :W] / sums[has_rows, W, None]
        means[empty[: len(far_rows)]] = far_rows
        return means, float(np.square(means - self.centres).sum())

    def labels(self) -> Ints:
        return self.assigner.labels(self.centres) if self.held is None else self.held

    def errors(self) -> Floats:
        """Each cluster's mean squared distance from its anchor."""
        return self.sums[:, Q] / np.where(self.weights > 0, self.weights, 1)

    def inertia_at_means(self) -> float:
        """The inertia that these clusters would have if each centre stood at its mean."""
        return _inertia(self.sums, self.anchors, self.means()[0], self.peaks)[0]

    def total_scatter(self) -> float:
        """The inertia that one cluster would have."""
        pull = self.sums[:, :W].sum(axis=0) + self.weights @ (self.anchors - self.anchors[0])
        mean = self.anchors[0] + pull / self.total_weight
        return _inertia(self.sums, self.anchors, np.tile(mean, (len(self.sums), 1)), self.peaks)[0]

    def _sum_afresh(self) -> None:
        rows = self.assigner.rows
        in_memory = isinstance(rows, MemoryRows)
        self.held = np.full(rows.n_rows, _NO_CLUSTER, np.int32) if in_memory else None
        self.anchors = self.centres
        self.sums = self.assigner.reduce(self.centres, partial(_changes, self.anchors, self.held))
        self.peaks = self.sums[:, W:].copy()
        self.inertia = float(self.sums[:, Q].sum())

    def _farthest(self, count: int) -> tuple[Floats, Floats]:
        """The worst-served distinct rows, and their part (with their copies') in the sums."""
        positions = farthest_rows(self.assigner, self.centres, count + _SPARE_FAR_ROWS)
        if len(positions) == 0:
            return self.centres[:0], np.zeros_like(self.sums)
        X, _, weight, _ = self.assigner.rows.take(positions)
        firsts: dict[bytes, int] = {}
        originals = [firsts.setdefault(_spelling(X, row), row) for row in range(len(weight))]
        chosen = np.array(list(firsts.values())[:count])
        leaving = MemoryRows(X, None, read_only(weight * np.isin(originals, chosen)))
        assigner = Assigner(leaving, len(self.centres), self.assigner.frame)
        sums = assigner.reduce(self.centres, partial(_changes, self.anchors, None))
        return dense_rows(X, chosen), sums


def _spelling(X: Matrix, row: int) -> bytes:
    """The same for equal rows, and only for those."""
    values = dense_rows(X, np.array([row]))[0]
    columns = np.flatnonzero(values != 0)
    return columns.tobytes() + values[columns].tobytes()


def _changes(anchors: Floats, held: Ints | None, block: Block, labels: Ints) -> Floats:
    """What a block adds to the sums, given the labels ``held`` so far. It updates those too."""
    if held is None:
        before = np.full(len(labels), _NO_CLUSTER, np.int32)
    else:
        before = held[block.start : block.start + len(labels)]
    changes = np.zeros((len(anchors), anchors.shape[1] + 2))
    if sparse.issparse(block.X):
        stored = np.zeros(anchors.shape)
        _move_values(kernel_rows(block.X), block.weight, before, labels, anchors, changes, stored)
        _add_zeros(stored, anchors, changes)
    else:
        _move_rows(block.X, block.weight, before, labels, anchors, changes)
    before[:] = labels
    return changes


@kernel(reorder=True, borrows=True)
def _move_rows(
    X: Floats, weight: Floats, before: Ints, after: Ints, anchors: Floats, sums: Floats
) -> None:
    for row in range(len(X)):
        if before[row] == after[row]:
            continue
        for cluster, w in ((before[row], -weight[row]), (after[row], weight[row])):
            if cluster != _NO_CLUSTER:
                square = 0.0
                for f in range(X.shape[1]):
                    gap = X[row, f] - anchors[cluster, f]
                    sums[cluster, f] += w * gap
                    square += gap * gap
                sums[cluster, W] += w
                sums[cluster, Q] += w * square


@kernel(borrows=True)
def _move_values(
    X: Any, weight: Floats, before: Ints, after: Ints, anchors: Floats, sums: Floats, stored: Floats
) -> None:
    """``stored`` sums, for each cluster and column, the weight of the rows with a value there."""
    for row in range(len(weight)):
        for cluster, w in ((before[row], -weight[row]), (after[row], weight[row])):
            if cluster != _NO_CLUSTER and before[row] != after[row]:
                square = 0.0
                for at in range(X.starts[row], X.starts[row + 1]):
                    f = X.columns[at]
                    gap = X.values[at] - anchors[cluster, f]
                    sums[cluster, f] += w * gap
                    stored[cluster, f] += w
                    square += gap * gap
                sums[cluster, W] += w
                sums[cluster, Q] += w * square


@kernel(reorder=True, borrows=True)
def _add_zeros(stored: Floats, anchors: Floats, sums: Floats) -> None:
    for j in range(len(sums)):
        weight, square = sums[j, W], 0.0
        for f in range(anchors.shape[1]):
            pull = (weight - stored[j, f]) * anchors[j, f]
            sums[j, f] -= pull
            square += pull * anchors[j, f]
        sums[j, Q] += square


@kernel(reorder=True, borrows=True)
def _fill_means(sums: Floats, anchors: Floats, centres: Floats, means: Floats) -> float:
    """Returns the sum of the squared moves from the centres to the means."""
    move = 0.0
    for j in range(len(sums)):
        weight = sums[j, W]
        for f in range(means.shape[1]):
            means[j, f] = anchors[j, f] + sums[j, f] / weight if weight > 0 else centres[j, f]
            move += (means[j, f] - centres[j, f]) ** 2
    return move


@kernel(reorder=True, borrows=True)
def _inertia(sums: Floats, anchors: Floats, centres: Floats, peaks: Floats) -> tuple[float, bool]:
    """The inertia, and whether the sums are worn: far smaller than they have been.

    An outlier or a heavy row that passes through a cluster leaves its rounding error behind.
    """
    inertia, peak, is_worn = 0.0, 0.0, False
    for j in range(len(sums)):
        weight, own = sums[j, W], sums[j, Q]
        for f in range(centres.shape[1]):
            shift = centres[j, f] - anchors[j, f]
            own += shift * (weight * shift - 2 * sums[j, f])
        inertia += own
        peaks[j, W], peaks[j, Q] = max(peaks[j, W], sums[j, W]), max(peaks[j, Q], sums[j, Q])
        is_worn |= peaks[j, W] > _MOST_CANCELLATION * sums[j, W]
        peak += peaks[j, Q]
    return inertia, is_worn or peak > _MOST_CANCELLATION * inertia
