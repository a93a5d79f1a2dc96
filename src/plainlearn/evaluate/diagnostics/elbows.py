"""How many clusters? Look for the elbow of the distortion curve.

Distortion is the mean squared distance from a row to its centre. One more centre always lowers
it: by a large factor while true clusters still share a centre, and by little afterwards. So the
elbow is the k whose gain in log(distortion) most outweighs every later one.

Thorndike, "Who belongs in the family?", Psychometrika, 1953.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

import plainlearn
from plainlearn.core.arrays import Data, Floats, Ints
from plainlearn.core.checks import check_features
from plainlearn.evaluate.display import Block, Grid, Result, bar

CLEAR_BEND = 3  # the step to the elbow gains this many times as much as any later step
LEAST_GAIN = 0.02  # smaller gains are noise, and their ratios mean nothing
NEGLIGIBLE = 1e-12  # of the first distortion: what is left below this is rounding


@dataclass(frozen=True, repr=False)
class Elbow(Result):
    """The suggested ``k``, whether the bend there ``is_clear``, and the curve."""

    k: int
    is_clear: bool
    ks: Ints
    distortions: Floats

    def blocks(self) -> list[Block]:
        top = self.distortions[0] or 1
        rows = [(k, d, bar(d / top)) for k, d in zip(self.ks, self.distortions, strict=True)]
        return [
            f"The elbow is at k = {self.k}."
            if self.is_clear
            else f"There is no clear elbow. The curve bends most at k = {self.k}.",
            Grid(("k", "Distortion", ""), rows, "rrl", stressed_row=self.k - 1),
        ]


def elbow(X: Data, max_k: int = 10, *, random_state: Any = 0) -> Elbow:
    """Run k-means for k from 1 to ``max_k``, and suggest one. Scale the columns of X first.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(200, centers=[(0, 0), (9, 0), (0, 9), (9, 9)], random_state=0)
    >>> elbow(X).k
    4
    """
    if max_k < 2:
        raise ValueError(f"max_k must be at least 2; got {max_k}.")
    X = check_features(plainlearn.KMeans(), X, fitting=True)
    distortions: list[float] = []
    # A bend is judged by the steps after it. Past a centre for every two rows, they mean nothing.
    for k in range(1, min(max_k + 3, max(len(X) // 2, min(len(X), 3))) + 1):
        model = plainlearn.KMeans(n_clusters=k, random_state=random_state).fit(X)
        distortions.append(model.inertia_ / len(X))
        if distortions[-1] <= NEGLIGIBLE * distortions[0]:
            break
    k, is_clear = _sharpest_bend(np.array(distortions), len(X), max_k)
    shown = np.array(distortions[:max_k])
    return Elbow(k, is_clear, np.arange(1, len(shown) + 1), shown)


def _sharpest_bend(distortions: Floats, n_rows: int, max_k: int) -> tuple[int, bool]:
    if distortions[-1] <= NEGLIGIBLE * distortions[0]:  # every row sits on a centre
        return min(len(distortions), max_k), len(distortions) <= min(n_rows - 1, max_k)
    gains = -np.diff(np.log(distortions))  # gains[i] is that of going to k = i + 2
    steps = range(min(len(gains), max_k) - 1)
    later = np.array([max(*gains[i + 1 :], LEAST_GAIN) for i in steps])
    # Clusters of clusters give several clear bends, and the last one has parted them all.
    if clear := [i for i in steps if gains[i] > CLEAR_BEND * later[i]]:
        return clear[-1] + 2, True
    return int(np.argmax(gains[: len(later)] - later)) + 2, False
