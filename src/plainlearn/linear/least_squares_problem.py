"""The least-squares problem as its solvers see it, and what they hand back.

The best line passes through the mean of the data. So the solvers work on Z = [X y] - mean, which
needs no intercept, and the intercept follows at the end.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Floats
from plainlearn.core.moments import Moments, block_rows_for, shifted
from plainlearn.core.rows import Block, MemoryRows, Rows, add_each
from plainlearn.core.sparse_scatter import SparseScatter, far_part
from plainlearn.linear.summary import FitErrors

_ROUNDING = 1e-13  # a generous bound on what rounding does to a column, as a share of its length


class Details(NamedTuple):
    """What a direct fit with no penalty learns beside the coefficients."""

    rank: int | None = None
    root: Any = None  # a small matrix with the singular values of the centred X
    errors: FitErrors | None = None


class Solution(NamedTuple):
    """Coefficients of shape (features, targets), and whatever else the solver found out."""

    coef: Floats
    solver: str
    n_iter: int = 1
    has_converged: bool = True
    details: Any = Details()


class Problem:
    """The rows, and what one pass over them tells about each column of Z."""

    @np.errstate(over="ignore")
    def __init__(self, rows: Rows, moments: Moments, fit_intercept: bool) -> None:
        self.rows, self.moments, self.fit_intercept = rows, moments, fit_intercept
        self.n_features = rows.n_features
        self.n_targets = len(moments.mean) - rows.n_features
        self.origin = moments.mean * fit_intercept
        root_weight = np.sqrt(moments.weight)
        left_over = root_weight * (moments.mean - self.origin)
        self.length = np.hypot(np.sqrt(moments.squares), left_over)
        if self.length.max() > 1e153 or ((self.length > 0) & (self.length < 1e-150)).any():
            raise ValueError("X or y is too large or too small to square. Change its unit.")
        # A part of a column shorter than this says nothing. Kelvin rounds more than Celsius does.
        self.noise = _ROUNDING * self.length + _ROUNDING / 64 * root_weight * np.abs(self.origin)
        self.varies = (self.length > self.noise)[: self.n_features]  # more than a constant
        self.gram = moments.scatter  # ZᵀZ, if the pass was asked for it
        if self.gram is not None and not fit_intercept:
            self.gram = self.gram + np.outer(left_over, left_over)

    def multiply(self, mixes: Floats) -> tuple[Floats, ...]:
        """For the residuals r = Z · mixes: Xᵀr and Σ r², from the rows and not the Gram matrix."""
        shift = far_part(self.origin, self.moments.weight, self.length)
        summarise = partial(_multiply_block, shift, self.origin - shift, mixes)
        block_rows = block_rows_for(self.rows, 4 * mixes.size)
        return self.rows.reduce(summarise, add_each, block_rows)

    def times_gram(self) -> Callable[[Floats], Floats]:
        """A function that multiplies each row of its argument by XᵀX, without forming that."""
        rows, of_X = self.rows, slice(self.n_features)
        if isinstance(rows, MemoryRows) and sparse.issparse(rows.X):
            return SparseScatter(rows.X, rows.weight, self.origin[of_X], self.length[of_X]).times
        no_targets = (0, self.n_targets), (0, 0)
        return lambda vectors: self.multiply(np.pad(vectors.T, no_targets))[0].T


def _multiply_block(
    shift: Floats, rest: Floats, mixes: Floats, block: Block
) -> tuple[Floats, Floats]:
    n_features, weight = block.X.shape[1], block.weight
    X, y = shifted(block.X, shift[:n_features]), block.y.reshape(len(weight), -1)
    # np.dot, unlike @, stays fast when there is only one target.
    residuals = np.dot(y - shift[n_features:], mixes[n_features:]) - np.dot(rest, mixes)
    residuals += X @ mixes[:n_features]
    products = X.T @ (residuals * weight[:, None])
    products -= rest[:n_features, None] * np.dot(weight, residuals)
    return products, np.dot(weight, residuals**2)
