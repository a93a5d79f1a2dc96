"""Mahalanobis neighbours, by a Euclidean search. "seuclidean" is the case of a diagonal VI.

If VI = L L', then  (q - x)' VI (q - x) = |q L - x L|²,  so the *whitened* rows x L can go in a
tree. Whitening rounds, so it only gives a shortlist, which the metric itself then measures. While
a neighbour could still lie beyond the shortlist, the list grows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from plainlearn.core.arrays import Floats, Ints, kernel_ready, read_only
from plainlearn.core.distances import SMALLEST
from plainlearn.core.sketch import frame_of, frame_positions
from plainlearn.core.sparse_distances import slack
from plainlearn.core.threads import row_blocks
from plainlearn.neighbors.found import Found, forget
from plainlearn.neighbors.metrics import BLOCK_PAIRS, AnyMetric, offer_all

_MAX_FEATURES = 500  # beyond this, factoring VI could take longer than a search
_MOST_DOUBT = 1e-3
_WIDEST_UNIT = 1e80  # within this, whitened rows can be squared
_GROWTH = 8  # of a shortlist; one as long as this share of the rows saves nothing


def whitening_of(plain: AnyMetric) -> tuple[Floats, float] | None:
    """L, and a bound on all rounding as a share of the whitened rows' lengths, if there is one."""
    n_features, options = plain.points.shape[1], plain.options
    if n_features > _MAX_FEATURES:
        return None
    square = (n_features, n_features)
    with np.errstate(all="ignore"):
        if plain.metric == "seuclidean" and np.shape(options.get("V", ())) == (n_features,):
            VI = np.diag(1 / np.asarray(options["V"], float))
        elif plain.metric == "mahalanobis" and np.shape(options.get("VI", ())) == square:
            VI = (np.asarray(options["VI"], float) + np.transpose(options["VI"])) / 2
        else:
            return None
    units = np.diag(VI)
    if not (np.all(units > 1 / _WIDEST_UNIT) and np.all(np.abs(VI) < _WIDEST_UNIT)):
        return None
    least = np.linalg.eigvalsh(VI / np.sqrt(np.outer(units, units)))[0]
    rounding = n_features * slack(n_features)  # nearly dependent columns magnify it
    return (np.linalg.cholesky(VI), rounding / least) if rounding < _MOST_DOUBT * least else None


class Whitened:
    """Gives the very answers of the ``plain`` search. ``index_of`` makes a Euclidean index."""

    block_queries = 1024

    def __init__(
        self, plain: AnyMetric, whitening: tuple[Floats, float], index_of: Callable[[Floats], Any]
    ) -> None:
        self.plain, (self.factor, self.doubt) = plain, whitening
        self.origin = frame_of(plain.points[frame_positions(len(plain.points))]).origin
        self.index = index_of((plain.points - self.origin) @ self.factor)

    def search(self, queries: Floats, found: Found) -> None:
        whitened = kernel_ready((queries - self.origin) @ self.factor)
        unsure, length = np.arange(len(queries)), found.rows.shape[1] + 1
        if found.within_radius:
            _, rows, counts = self.index.within(whitened, self._reach(whitened, found), 1)
            return self._offer(queries, unsure.repeat(counts), rows, found)
        last = np.empty(len(queries))  # the whitened distance at which each shortlist ends
        while len(unsure) and length * _GROWTH < self.index.n_rows:
            for part in row_blocks(len(unsure), 1 + BLOCK_PAIRS // length):
                distances, rows = self.index.nearest(read_only(whitened[unsure[part]]), length, 1)
                self._offer(queries, unsure[part].repeat(length), rows.ravel(), found)
                last[unsure[part]] = distances[:, -1]
            unsure, length = np.flatnonzero(last <= self._reach(whitened, found)), length * _GROWTH
            forget(found, unsure)
        for part in row_blocks(len(unsure), self.plain.block_queries):
            self.plain.search(queries, found, unsure[part])
        return None

    def _reach(self, whitened: Floats, found: Found) -> Floats:
        """The farthest that a whitened row can be, and still clear the query's bar."""
        bars = found.distances[:, 0]
        return bars + 4 * self.doubt * (np.linalg.norm(whitened, axis=1) + bars) + SMALLEST

    def _offer(self, queries: Floats, askers: Ints, rows: Ints, found: Found) -> None:
        """Measure pairs of a query and a row. Only the gap between them matters."""
        for part in row_blocks(len(rows), BLOCK_PAIRS // queries.shape[1]):
            gaps = queries[askers[part]] - self.plain.points[rows[part]]
            distances = self.plain.measure(np.zeros_like(gaps[:1]), gaps).reshape(-1, 1)
            offer_all(askers[part], kernel_ready(distances), rows[part].reshape(-1, 1), found)
