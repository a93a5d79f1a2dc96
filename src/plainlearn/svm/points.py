"""A kernel's parameters, and the rows as that kernel sees them: shifted, and scaled by √γ.

Rows like texts are held as CSR, and all others as an array. Only the numbers decide which, so the
answer does not depend on the container that they came in.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Floats, Ints, Matrix, as_csr, cached_rows, kernel_ready
from plainlearn.core.objective import measured_from
from plainlearn.core.row_access import kernel_rows
from plainlearn.core.threads import map_blocks


def cheapest_form(X: Matrix) -> Matrix:
    """CSR with no stored zeros for 100 columns or more that are three quarters zeros."""
    values, n_cells = X.data if sparse.issparse(X) else X, X.shape[0] * X.shape[1]
    if X.shape[1] < 100 or 4 * np.count_nonzero(values != 0) >= n_cells:
        return kernel_ready(X.toarray()) if sparse.issparse(X) else X
    if not (X := as_csr(X)).data.all():
        X = X.copy()
        X.eliminate_zeros()
    return X


class Kernel(NamedTuple):
    """A kernel's name and parameters. With "precomputed", a row holds its own kernel values."""

    name: str
    gamma: float
    coef0: float
    degree: int

    def origin(self, X: Matrix, rows: Ints) -> Floats | None:
        """A typical one of these rows, if measuring from it leaves the decisions unchanged.

        Products of rows that lie far from zero, such as dates, would lose all their digits.
        """
        if self.name not in ("rbf", "linear") or len(rows) == 0:
            return None
        sample, origin = X[rows[:: len(rows) // 64 + 1]], np.zeros(X.shape[1])
        columns: Any = slice(None)
        if sparse.issparse(X):  # a shift fills a column up, so only the full ones may move
            columns = np.flatnonzero(np.bincount(sample.indices) > 0.9 * sample.shape[0])
            sample = sample[:, columns].toarray()
        sample.sort(axis=0)
        origin[columns] = sample[len(sample) // 2]  # a median, which no outlier can drag away
        return origin if origin.any() else None


class Points:
    """The rows of X. Dense ones are shifted and scaled only when taken, which saves a copy.

    ``is_sparse`` is the form to hold them in, which for queries is that of the support vectors.
    """

    def __init__(self, kernel: Kernel, X: Matrix, origin: Floats | None, is_sparse: bool) -> None:
        self.kernel, self.X, self.origin, self.is_sparse = kernel, X, origin, is_sparse
        self.scale = 1.0 if kernel.name in ("linear", "precomputed") else kernel.gamma**0.5
        self.values_per_row = X.shape[1]
        if is_sparse:
            self.X, self.origin = measured_from(origin, as_csr(X)), None
            self.stored, self.values_per_row = kernel_rows(self.X), self.X.nnz // max(X.shape[0], 1)

    def take(self, rows: Ints) -> Floats:
        """These rows, in a new array."""
        taken = self.X[rows].toarray() if sparse.issparse(self.X) else self.X.take(rows, axis=0)
        if self.origin is not None:
            taken -= self.origin
        if self.scale != 1:
            taken *= self.scale
        return taken

    def combine(self, rows: Ints, weights: Floats) -> Floats:
        """Σ weight · row, for the linear and precomputed kernels."""
        if self.is_sparse:
            return weights @ self.X[rows]
        block = cached_rows(self.values_per_row)
        sums = map_blocks(lambda part: weights[part] @ self.take(rows[part]), len(rows), block)
        return sum(sums, np.zeros(self.X.shape[1]))

    def products(self, rows: Ints, w: Floats) -> Floats:
        """row · w, for the linear kernel."""
        if self.is_sparse:
            return self.X[rows] @ w
        block = cached_rows(self.values_per_row)
        return np.concatenate(map_blocks(lambda part: self.take(rows[part]) @ w, len(rows), block))
