"""The cost that every linear model minimises, and its gradient.

A linear model has one row of parameters θ = (b, w) for each output, and scores a row x as
z = b + w·x. The models differ only in their loss L and their penalty:

    cost(θ)  = Σ weight · L(z, y)  +  ½ l2 Σ w²  +  l1 Σ |w|
    ∂cost/∂b = Σ weight · L'(z, y)
    ∂cost/∂w = Σ weight · L'(z, y) · x  +  l2 w  +  l1 sign(w)

The intercept b is never penalised. Both sums come from one pass: each block of rows is scored,
and is multiplied by its slopes while it is still in the cache.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import CACHED_CELLS, Array, Data, Floats, Ints, Matrix, kernel_ready
from plainlearn.core.blas import one_blas_thread
from plainlearn.core.losses import Loss, RowLosses
from plainlearn.core.moments import Moments, block_rows_for, shifted
from plainlearn.core.row_access import add_each_row, kernel_rows, score_each
from plainlearn.core.rows import Block, MemoryRows, Rows, add_each

# What else to sum in the same pass, from a block, its scores and their slopes.
Extra = Callable[[Block, Floats, Floats], Floats]

FAR = 30  # a column this many standard deviations from zero is measured from its mean


class Point(NamedTuple):
    """Parameters of shape (outputs, 1 + features), and what one pass found there.

    ``gradient`` leaves out the L1 penalty, which has no derivative at zero.
    """

    theta: Floats
    cost: float
    gradient: Floats
    extra: Any = None


@dataclass(frozen=True)
class Objective:
    """A loss and a penalty on some rows.

    ``free`` marks the entries of (b, w) that may move. If there is an ``origin``, θ scores
    x - origin, which changes only the meaning of b.
    """

    rows: Rows
    loss: Loss
    n_outputs: int
    free: Array
    l2: Any = 0.0
    l1: float = 0.0
    origin: Any = None

    def zeros(self) -> Floats:
        """The parameters that score every row 0."""
        return np.zeros((self.n_outputs, len(self.free)))

    def at(self, theta: Floats, extra: Extra | None = None, block_rows: int | None = None) -> Point:
        """One pass over the rows."""
        block_rows = block_rows or self._block_rows
        summarise = partial(_sum_block, theta, self.loss, self.origin, extra)
        with np.errstate(over="ignore", invalid="ignore"):  # callers look at the cost
            loss, gradient, extras = self.rows.reduce(summarise, add_each, block_rows)
            gradient[:, 1:] += self.l2 * theta[:, 1:]
            gradient *= self.free
            return Point(theta, float(loss + self.penalty(theta)), gradient, extra and extras)

    def loss_at(self, theta: Floats) -> float:
        """The weighted sum of the losses alone."""
        return float(self.rows.reduce(partial(_sum_loss, theta, self.loss, self.origin)))

    def scores(self, theta: Floats) -> Floats:
        """b + w·x for every row and output."""
        parts = self.rows.reduce(lambda block: [score(theta, measured_from(self.origin, block.X))])
        return np.concatenate(parts)

    def penalty(self, theta: Floats) -> float:
        """The part of the cost that does not depend on the rows."""
        weights = theta[:, 1:]
        squares = 0.5 * np.vecdot(self.l2 * weights, weights).sum()
        return float(squares + self.l1 * np.abs(weights).sum() if self.l1 else squares)

    def centred(self, moments: Moments) -> "Objective":
        """The same problem, made safe for columns such as dates.

        In b + w·x their offset would cancel against b and leave mostly rounding error, so they
        are measured from their mean. A constant column can add nothing to b, and stays at zero.
        """
        has_intercept = self.free[0]
        useful = moments.varies if has_intercept else moments.varies | (moments.mean != 0)
        far = has_intercept & (np.abs(moments.mean) > FAR * np.sqrt(moments.variance))
        origin = np.where(far, moments.mean, 0.0) if far.any() else None
        return replace(self, free=np.append(has_intercept, useful), origin=origin)

    def to_user(self, theta: Floats) -> Floats:
        """The parameters that give the same scores from x itself."""
        return theta if self.origin is None else move_origin(theta, -self.origin)

    def from_user(self, theta: Floats) -> Floats:
        """The reverse of ``to_user``."""
        return theta if self.origin is None else move_origin(theta, self.origin)

    @property
    def sparse_X(self) -> Matrix | None:
        """All of X, if it is sparse and in memory."""
        rows = self.rows
        return rows.X if isinstance(rows, MemoryRows) and sparse.issparse(rows.X) else None

    @cached_property
    def _block_rows(self) -> int | None:
        """Each block returns a whole gradient, which must not be more work than its rows."""
        n_rows, width = self.rows.n_rows, len(self.free)
        if self.sparse_X is not None:
            return block_rows_for(self.rows, 2 * width)
        return max(256, -(-n_rows // 4)) if self.n_outputs * width > 1 << 15 else None


def move_origin(theta: Floats, origin: Floats) -> Floats:
    """The parameters that give the same scores from x - origin."""
    moved = theta.copy()
    moved[:, 0] += theta[:, 1:] @ origin
    return moved


def measured_from(origin: Floats | None, X: Matrix) -> Matrix:
    """``X - origin``. Sparse X fills up only in the columns whose origin is not zero."""
    return X if origin is None else shifted(X, origin)


def squared(X: Matrix) -> Matrix:
    """Each value's square. SciPy's own product would copy and merge the indices."""
    if not sparse.issparse(X):
        return X**2
    squares = copy(X)
    squares.data = X.data**2
    return squares


def score(theta: Floats, X: Matrix) -> Floats:
    """b + w·x for each row and output."""
    if _goes_by_output(X, len(theta)):
        scores = np.empty((X.shape[0], len(theta)))
        score_each(kernel_rows(X), kernel_ready(theta), scores)
        return scores
    if len(theta) > 1 and X.shape[1] > 256 and not sparse.issparse(X):
        scores = np.dot(theta[:, 1:], X.T).T.copy()  # BLAS is 1.5 times as fast this way round
    else:
        scores = X.dot(theta[:, 1:].T)
    scores += theta[:, 0]
    return scores


def sum_rows(X: Matrix, factors: Floats) -> Floats:
    """Σ factor · (1, x), for each column of factors."""
    sums = np.zeros((factors.shape[1], 1 + X.shape[1]))
    if _goes_by_output(X, len(sums)):
        add_each_row(kernel_rows(X), kernel_ready(factors), sums)
        return sums
    sums[:, 0] = np.einsum("ik->k", factors)
    sums[:, 1:] = X.T.dot(factors).T if sparse.issparse(X) else np.dot(factors.T, X)
    return sums


def _goes_by_output(X: Matrix, n_outputs: int) -> bool:
    """SciPy takes all outputs at once, which pays only if they are many and fit in the cache."""
    return sparse.issparse(X) and (n_outputs < 4 or n_outputs * X.shape[1] > 2 * CACHED_CELLS)


@np.errstate(over="ignore", invalid="ignore")
def _sum_block(
    theta: Floats, loss: Loss, origin: Floats | None, extra: Extra | None, block: Block
) -> tuple[float, Floats, Any]:
    block = block._replace(X=measured_from(origin, block.X))
    scores = score(theta, block.X)
    if not block.weight.all():  # a row that does not count must not overflow either
        scores[block.weight == 0] = 0
    losses, slopes = loss(scores, block.y)
    gradient = sum_rows(block.X, block.weight[:, None] * slopes)
    return block.weight.dot(losses), gradient, extra(block, scores, slopes) if extra else 0


@np.errstate(over="ignore", invalid="ignore")
def _sum_loss(theta: Floats, loss: Loss, origin: Floats | None, block: Block) -> float:
    return block.weight.dot(loss(score(theta, measured_from(origin, block.X)), block.y).loss)


def positive_classes(n_classes: int) -> Ints:
    """The class that each output speaks for. Two classes need only one output."""
    return np.array([1]) if n_classes == 2 else np.arange(n_classes)


def one_vs_all(loss: Loss, positives: Ints, scores: Floats, codes: Ints) -> RowLosses:
    """A yes-or-no loss for each output: is this row of the output's class?"""
    return loss(scores, codes[:, None] == positives)


def total_weight(rows: Rows) -> float:
    """The m of the course's formulas: how many rows there are, if weight k is k rows."""
    return float(rows.reduce(lambda block: block.weight.sum()))


class CostInTheOpen:
    """Gives a linear model ``cost_and_gradient``, from the objective that it would minimise."""

    fit_intercept: bool

    def _objective_on(self, X: Data, y: Data) -> Objective:
        """Check the data, and state the problem that ``fit`` would solve on it."""
        raise NotImplementedError

    def _all_free(self, rows: Rows) -> Array:
        return np.append(bool(self.fit_intercept), np.ones(rows.n_features, bool))

    def initial_parameters(self, X: Data, y: Data) -> Floats:
        """Zeros, as many as ``cost_and_gradient`` takes for this data."""
        objective = copy(self)._objective_on(X, y)
        return objective.zeros()[:, objective.free].ravel()

    def cost_and_gradient(self, parameters: Data, X: Data, y: Data) -> tuple[float, Floats]:
        """The cost on m rows at parameters of your choice. The model need not be fitted.

        The cost is the mean loss plus λ/2m · Σw², where λ is ``alpha``, or ``1 / C``.

        Parameters
        ----------
        parameters : array of shape (n_parameters,)
            The intercept, if the model fits one, then a weight for each column. With several
            outputs, one such run after another.
        X, y : the rows and their targets, as in ``fit``.

        Returns
        -------
        cost : float
        gradient : ndarray of shape (n_parameters,)
        """
        objective = copy(self)._objective_on(X, y)  # checking X would rename a model's columns
        theta, free = objective.zeros(), objective.free
        parameters = np.asarray(parameters, np.float64)
        if parameters.size != theta[:, free].size:
            raise ValueError(
                f"{type(self).__name__} has {theta[:, free].size} parameters on this data "
                f"({free.sum()} for each output, any intercept first); got {parameters.size}."
            )
        theta[:, free] = parameters.reshape(len(theta), -1)
        with one_blas_thread():
            _, cost, gradient, _ = objective.at(theta)
        gradient[:, 1:] += objective.l1 * np.sign(theta[:, 1:])
        m = total_weight(objective.rows)
        return cost / m, gradient[:, free].ravel() / m
