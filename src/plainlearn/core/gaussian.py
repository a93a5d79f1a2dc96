"""The distance that a Gaussian with independent columns measures: Σ ((x - mean) / deviation)²."""

import numpy as np

from plainlearn.core.arrays import Array, Floats, kernel_ready, shared_rows
from plainlearn.core.kernels import kernel
from plainlearn.core.threads import map_blocks


def standard_distances(X: Array, means: Floats, sharpness: Floats) -> Floats:
    """Each row's squared distance from each of the means; ``sharpness`` is 1 / deviation.

    >>> standard_distances(np.array([[7.0, 1.0]]), np.array([[1.0, 1.0]]), np.array([[0.5, 9.0]]))
    array([[9.]])
    """
    distances = np.empty((len(X), len(means)))
    means, sharpness = kernel_ready(means), kernel_ready(sharpness)

    def fill(rows: slice) -> None:
        _fill_distances(kernel_ready(X[rows]), means, sharpness, distances[rows])

    map_blocks(fill, len(X), shared_rows(len(X), (X.shape[1] + 8) * len(means)))
    return distances


@kernel(reorder=True, borrows=True)
def _fill_distances(X: Floats, means: Floats, sharpness: Floats, distances: Floats) -> None:
    """One sweep over X, where array expressions would make three copies of it for each mean."""
    for row in range(len(X)):
        for group in range(len(means)):
            total = 0.0
            for j in range(X.shape[1]):
                z = (X[row, j] - means[group, j]) * sharpness[group, j]
                total += z * z
            distances[row, group] = total
