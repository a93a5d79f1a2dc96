"""Mahalanobis neighbours, by a Euclidean search. "seuclidean" is the case of a diagonal VI.

If VI = L L', then  (q - x)' VI (q - x) = |q L - x L|²,  so the *whitened* rows x L can go in a
tree. Whitening rounds, so it only gives a shortlist, which the metric itself then measures. While
a neighbour could still lie beyond the shortlist, the list grows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from plainlearn.core.arrays import Floats, Ints, kernel_ready
from plainlearn.core.distances import SMALLEST
from plainlearn.core.sketch import frame_of, frame_positions
from plainlearn.core.sparse_distances import slack
from plainlearn.core.threads import row_blocks
from plainlearn.neighbors.found import Found, forget
from plainlearn.neighbors.metrics import BLOCK_PAIRS, AnyMetric, offer_all

_MAX_FEATURES = 500  # beyond this, factoring VI could take longer than a search
_MOST_DOUBT = 1e-3
_WIDEST_UNIT = 1e80  # within this, whitened rows can be squared
_GROWTH = 8


def whitening_of(plain: AnyMetric) -> tuple[Floats, float] | None:
    """L, and a bound on all rounding as a share of the whitened rows' lengths, if there is one."""
    n_features, options = plain.points.shape[1], plain.options
    if n_features > _MAX_FEATURES:
        return None
    with np.errstate(all="ignore"):
        if plain.metric == "seuclidean" and np.shape(options.get("V")) == (n_features,):
            VI = np.diag(1 / np.asarray(options["V"], float))
        elif plain.metric == "mahalanobis" and np.shape(options.get("VI")) == (n_features,) * 2:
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
        n_rows, n_features = self.plain.points.shape
        unsure = np.arange(len(queries))
        length = 1 + (2 * _GROWTH if found.within_radius else found.rows.shape[1])
        while len(unsure) and length * _GROWTH < n_rows:
            parts = row_blocks(len(unsure), 1 + BLOCK_PAIRS // (length * n_features))
            unsure = np.concatenate([self._try(queries, unsure[p], length, found) for p in parts])
            forget(found, unsure)
            length *= _GROWTH
        for part in row_blocks(len(unsure), self.plain.block_queries):
            self.plain.search(queries, found, unsure[part])

    def _try(self, queries: Floats, chosen: Ints, length: int, found: Found) -> Ints:
        """Offer a shortlist to each chosen query, and return those that may need a longer one."""
        whitened = kernel_ready((queries[chosen] - self.origin) @ self.factor)
        rough, rows = self.index.nearest(whitened, length, 1)
        rows.sort()
        gaps = (queries[chosen, None] - self.plain.points[rows]).reshape(rows.size, -1)
        distances = self.plain.measure(np.zeros_like(gaps[:1]), gaps).reshape(rows.shape)
        offer_all(chosen, kernel_ready(distances), rows, found)
        error = 2 * self.doubt * (np.linalg.norm(whitened, axis=1) + rough[:, -1]) + SMALLEST
        return chosen[rough[:, -1] - error <= found.distances[chosen, 0]]
