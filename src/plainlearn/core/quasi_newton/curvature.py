"""How a linear model's cost bends: its Hessian, and two cheaper stand-ins for it.

With h = weight · L''(z) for each row, and x̃ = (1, x), the Hessian of one output is

    H = Σ h x̃ x̃ᵀ + l2 I

Dividing the gradient by H undoes the columns' units, offsets and correlations, which are what
make plain descent slow. The more of H is measured, the fewer steps a fit needs and the more each
costs, so there is a ladder to choose from. The choice changes the route, never the answer.

    Diagonal    each column's mean and spread          d numbers for each of K outputs
    PerOutput   also the correlations of columns       K d²
    Softmax     also the competition between classes   K² d²

PerRow stands beside the ladder. It keeps only h, for steps that read the columns themselves.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from plainlearn.core.arrays import Floats, Ints, Matrix, cached_rows
from plainlearn.core.conjugate import LOSS_SHARE
from plainlearn.core.hessian import DAMPING, FEW_COLUMNS, sum_hessians
from plainlearn.core.objective import Objective, squared, sum_rows
from plainlearn.core.rows import Block
from plainlearn.core.threads import map_items, row_blocks

Bend = Callable[[Floats], Floats]  # a loss's second derivative, from its first
Divide = Callable[[Floats], Floats]  # multiplies a gradient by the inverse of the curvature

MAX_VALUES = 1 << 23  # in the matrices of one measurement


@dataclass(frozen=True)
class Curvature:
    """One rung of the ladder. ``measure`` joins a pass over the rows; ``inverse`` uses its sums."""

    bend: Bend
    n_outputs: int
    width: int  # 1 + the number of columns
    stored: float = np.inf  # values in a sparse row
    dtype: Any = np.float64  # of the matrices

    def measure(self, block: Block, scores: Floats, slopes: Floats) -> Floats:
        raise NotImplementedError

    def inverse(self, sums: Floats, objective: Objective) -> Divide:
        raise NotImplementedError

    @property
    def matrices(self) -> tuple[int, int]:
        """How many square matrices are measured, and their side."""
        return 0, 0

    @property
    def is_exact(self) -> bool:
        """Whether this is the whole Hessian."""
        return self.matrices == (1, self.n_outputs * self.width)

    def price(self, n_rows: int) -> float:
        """Roughly how many plain passes a measurement and its inversion take as long as.

        The figures are nanoseconds. Only their ratios matter, and they hold well enough elsewhere.
        """
        count, side = self.matrices
        if count * side**2 > MAX_VALUES:
            return np.inf
        width, n_outputs = self.width, self.n_outputs
        per_row = min(width, 3 * self.stored) * (4 + n_outputs) / 12 + 4 * (1 + n_outputs)
        n_sums = count if side == width else count * n_outputs * (n_outputs - 1) / 2
        per_sum = 3 + min(width * (0.3 + width / 75), 0.5 * self.stored**2)
        return (n_rows * n_sums * per_sum + count * side**3 / 80) / (100_000 + n_rows * per_row)

    def block_rows(self) -> int | None:
        """Blocks tall enough that their matrices, all held at once, stay smaller than X."""
        (count, side), per_row = self.matrices, int(min(self.width, 1 + self.stored))
        rows = 4 * count * side**2 // per_row
        return rows if rows > 4 * cached_rows(per_row) else None


class PerRow(Curvature):
    """h itself, block by block. With X at hand, that is the whole Hessian of one output."""

    @property
    def is_exact(self) -> bool:
        return True

    def measure(self, block: Block, scores: Floats, slopes: Floats) -> Any:
        return [block.weight * self.bend(slopes[:, 0])]


class Diagonal(Curvature):
    """As if the columns were uncorrelated, which is what standardising them would achieve."""

    def measure(self, block: Block, scores: Floats, slopes: Floats) -> Floats:
        X, h = block.X, block.weight[:, None] * self.bend(slopes)
        return np.stack([sum_rows(X, h), sum_rows(squared(X), h)])

    def inverse(self, sums: Floats, objective: Objective) -> Divide:
        total, firsts, seconds = _positive(sums[0, :, :1]), sums[0, :, 1:], sums[1, :, 1:]
        mean = firsts / total * objective.free[0]
        spread = np.maximum(seconds - mean * firsts, DAMPING * seconds)
        spread = _positive(spread + objective.l2 / LOSS_SHARE)

        def divide(gradient: Floats) -> Floats:
            step = np.empty_like(gradient)
            weights = np.multiply(mean, -gradient[:, :1], out=step[:, 1:])
            weights += gradient[:, 1:]
            weights /= spread
            step[:, 0] = gradient[:, 0] / total[:, 0] - np.vecdot(mean, weights)
            return step

        return divide


class PerOutput(Curvature):
    """The Hessian of each output by itself. With one output, that is all of it."""

    @property
    def matrices(self) -> tuple[int, int]:
        return self.n_outputs, self.width

    def measure(self, block: Block, scores: Floats, slopes: Floats) -> Floats:
        h = block.weight[:, None] * self.bend(slopes)
        if not self.is_exact:  # most rows are plainly not of most classes, and can be skipped
            h *= h > 0.01 * h.mean(axis=0)
        return sum_products(block.X, h.T, self.dtype)

    def hessians(self, sums: Floats, objective: Objective) -> Floats:
        """Add the penalty, and cut loose the parameters that may not move. ``sums`` is reused."""
        diagonals = np.einsum("kii->ki", sums).reshape(len(sums), -1, self.width)
        if not objective.free.all():
            fixed = ~np.tile(objective.free, diagonals.shape[1])
            sums[:, fixed], sums[:, :, fixed] = 0, 0
        diagonals[:, :, 1:] += objective.l2
        return sums

    def inverse(self, sums: Floats, objective: Objective) -> Divide:
        hessians = self.hessians(sums, objective)
        solvers = map_items(factorise, list(hessians), None if self.width > 200 else 1)

        def divide(gradient: Floats) -> Floats:
            parts = zip(solvers, gradient.reshape(len(solvers), -1), strict=True)
            return np.reshape([solve(part) for solve, part in parts], gradient.shape)

        return divide


class Softmax(PerOutput):
    """The whole Hessian of a softmax: classes j and k are coupled by -p[j] p[k] x̃ x̃ᵀ."""

    @property
    def matrices(self) -> tuple[int, int]:
        return 1, self.n_outputs * self.width

    def measure(self, block: Block, scores: Floats, slopes: Floats) -> Floats:
        n_outputs, width = self.n_outputs, self.width
        shares = slopes.T.copy()
        shares[slopes.argmin(axis=1), np.arange(len(slopes))] += 1  # the own class's is p - 1
        shares *= np.sqrt(block.weight)
        blocks = np.zeros((n_outputs, width, n_outputs, width))
        for k in range(1, n_outputs):
            couplings = -sum_products(block.X, shares[:k] * shares[k])
            blocks[:k, :, k], blocks[k, :, :k] = couplings, couplings.swapaxes(0, 1)
        # Raising every class's score alike changes nothing, so each row of blocks sums to zero.
        np.einsum("kikj->kij", blocks)[:] = -blocks.sum(axis=2)
        return blocks.reshape(1, n_outputs * width, n_outputs * width)


def sum_products(X: Matrix, bends: Floats, dtype: Any = np.float64) -> Floats:
    """Σ h x̃ x̃ᵀ, for each row h of ``bends``."""
    width, is_sparse = 1 + X.shape[1], sparse.issparse(X)
    is_thin = is_sparse and X.nnz < 0.15 * X.shape[0] * X.shape[1]
    if is_thin or width <= FEW_COLUMNS:
        X = X.toarray() if is_sparse and not is_thin else X
        return sum_hessians(X, bends).astype(dtype, copy=False)
    sums = np.zeros((len(bends), width, width), dtype)

    def add_up(one: int) -> None:
        bent = np.flatnonzero(bends[one])
        for part in row_blocks(len(bent), max(512, cached_rows(width))):
            sums[one] += _gram(X, bent[part], np.sqrt(bends[one, bent[part]]), dtype)

    map_items(add_up, range(len(bends)))
    return sums


def _gram(X: Matrix, rows: Ints, root: Floats, dtype: Any) -> Floats:
    """ZᵀZ, where Z holds these rows' root · x̃."""
    Z = np.empty((len(rows), 1 + X.shape[1]), dtype)
    Z[:, 0] = root
    for part in row_blocks(len(rows), cached_rows(X.shape[1])):
        taken = X[rows[part]].toarray() if sparse.issparse(X) else X.take(rows[part], axis=0)
        taken *= root[part, None]
        Z[part, 1:] = taken
    return np.dot(Z.T, Z)


def factorise(hessian: Floats) -> Divide:
    """A function that solves H · step = gradient, by Cholesky's method. H is overwritten."""
    diagonal = hessian.diagonal().copy()
    is_halved = hessian.dtype == np.float32
    potrf, trsv = (lapack.spotrf, blas.strsv) if is_halved else (lapack.dpotrf, blas.dtrsv)
    least = 1.2e-6 if is_halved else DAMPING
    for attempt in range(8):  # rounding can make H look like a saddle
        np.fill_diagonal(hessian, diagonal + least * 100**attempt * _positive(diagonal))
        factor, failed = potrf(hessian.T, lower=True, clean=False, overwrite_a=True)
        if not failed:
            return lambda g: trsv(factor, trsv(factor, g, lower=1), lower=1, trans=1).astype(float)
        hessian = np.tril(hessian) + np.tril(hessian, -1).T  # the half that LAPACK left alone
    raise ValueError("The curvature of the cost is not finite. Bring X and the weights nearer 1.")


def _positive(curvature: Floats) -> Floats:
    """Where the cost does not bend, any scale will do: the line search finds the distance."""
    return np.where(curvature > 1e-300, curvature, 1.0)
