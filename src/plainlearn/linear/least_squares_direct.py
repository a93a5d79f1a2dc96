"""Solving the normal equation (XᵀX + αI) w = Xᵀy without losing digits. X and y are centred.

Forming XᵀX is fast, but it squares the problem's sensitivity to rounding. So the work is done in
up to three stages, and most data stops at the first:

1. Factor XᵀX + αI = RᵀR (Cholesky), and solve.
2. If few digits are left, take the residuals from the rows again and solve for a correction.
3. If none are left, get R from a QR factorisation of the rows, which squares nothing.

Both factorisations take the most independent column next, judged on scaled columns so that units
do not matter. Any columns left at the end are mixes of the others. Then many w fit equally well,
and we return the shortest, as the pseudo-inverse does.

Björck, "Numerical Methods for Least Squares Problems" (1996), chapters 2 and 6.
"""

from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from plainlearn.core.arrays import Floats, Ints, cached_rows
from plainlearn.core.products import centred_copy, column_products
from plainlearn.core.rows import Block, MemoryRows
from plainlearn.linear.least_squares_problem import Details, Problem, Solution
from plainlearn.linear.summary import FitErrors

# Each bounds a reciprocal condition number: at 1e-5, a solve loses five of its sixteen digits.
_TRUSTED = 1e-5
_CORRECTABLE = 1e-11
_DOUBTFUL = 1e-9  # a column with less than this share of its own may be a mix of the others


class _Elimination(NamedTuple):
    """The dependent columns, and then the targets, each as a mix of the independent columns."""

    independent: Ints
    dependent: Ints
    triangle: Floats  # R, for the independent columns
    mixes: Floats
    residual_squares: Floats


def solve_tall(problem: Problem, alpha: float) -> Solution:
    """Solve from the Gram matrix, going back to the rows only if that is not enough."""
    if found := _by_cholesky(problem, alpha):
        return _conclude(problem, found, alpha, "cholesky")
    root = _root_of_rows(problem)
    if alpha:  # the penalty is the error on one made-up row for each column
        root = np.vstack([root, np.sqrt(alpha) * np.eye(problem.n_features, root.shape[1])])
    X, y = np.hsplit(root, [problem.n_features])
    return _conclude(problem, _by_qr(X, y, problem.noise, problem.varies), alpha, "qr")


def _by_cholesky(problem: Problem, alpha: float) -> _Elimination | None:
    """Stages 1 and 2, or None if they cannot be trusted."""
    gram, columns = problem.gram, np.flatnonzero(problem.varies)
    if not len(columns):
        return None
    size = np.sqrt(problem.length[columns] ** 2 + alpha)
    scaled = gram.take(columns, axis=0).take(columns, axis=1)
    scaled /= size
    scaled /= size[:, None]
    np.fill_diagonal(scaled, 1)
    norm = lapack.dlange("1", scaled.T)
    factor, order, rank, _ = lapack.dpstrf(scaled.T, _DOUBTFUL, overwrite_a=True)
    factor, order = np.tril(factor.T[:rank, :rank]).T, order - 1
    health = lapack.dpocon(factor, norm)[0]
    drowned = factor[-1, -1] < 10 * (problem.noise[columns] / size).max()  # in rounding error
    if health < _CORRECTABLE or drowned or (alpha and rank < len(columns)):
        return None

    independent, dependent = columns[order[:rank]], columns[order[rank:]]
    explained = np.concatenate([dependent, np.arange(problem.n_features, len(gram))])
    factor *= size[order[:rank]]
    products, total = gram[independent[:, None], explained], problem.length[explained] ** 2
    mixes = lapack.dpotrs(factor, products)[0]
    left = total - (mixes * products).sum(axis=0)
    found = _Elimination(independent, dependent, factor, mixes, left)
    # What a close fit leaves over is the difference of two nearly equal sums, so it is unsure too.
    if health < _TRUSTED or (not alpha and (left < _TRUSTED * total).any()):
        found = _corrected(problem, found, explained, alpha)
    unexplained = np.sqrt(found.residual_squares[: len(dependent)].clip(0))
    return found if (unexplained <= _slack(found, problem.noise)).all() else None


def _corrected(
    problem: Problem, found: _Elimination, explained: Ints, alpha: float
) -> _Elimination:
    """Fit the residuals with the same R and add that on. Each round gains five digits or more."""
    independent, mixes = found.independent, found.mixes
    length = problem.length[independent]
    to_residuals = np.zeros((len(problem.length), len(explained)))
    to_residuals[explained, range(len(explained))] = 1
    for _ in range(3):
        to_residuals[independent] = -mixes
        products, squares = problem.multiply(to_residuals)
        downhill = products[independent] - alpha * mixes
        step = lapack.dpotrs(found.triangle, downhill)[0]
        mixes = mixes + step
        if (length @ np.abs(step) <= 1e-8 * length @ np.abs(mixes)).all():
            break
    return found._replace(mixes=mixes, residual_squares=squares - (step * downhill).sum(axis=0))


def _slack(found: _Elimination, noise: Floats) -> Floats:
    """How far rounding alone can put each dependent column from its mix."""
    recipes = found.mixes[:, : len(found.dependent)]
    return noise[found.dependent] + np.sqrt(noise[found.independent] ** 2 @ recipes**2)


def _root_of_rows(problem: Problem) -> Floats:
    """R of Z = QR. Two blocks' triangles, stacked, have the same R as all their rows."""
    summarise = partial(_root_of_block, problem.origin, problem.fit_intercept)
    block_rows = max(cached_rows(problem.n_features), 4 * problem.n_features)
    root = problem.rows.reduce(summarise, _root_of_both, block_rows)
    return root[1:, 1:] if problem.fit_intercept else root


def _root_of_block(origin: Floats, fit_intercept: bool, block: Block) -> Floats:
    X = block.X.toarray() if sparse.issparse(block.X) else block.X
    centred = np.column_stack([X, block.y]) - origin
    if fit_intercept:  # a leading column of ones takes up the rounding of the mean
        centred = np.column_stack([np.ones(len(X)), centred])
    return np.asarray(np.linalg.qr(centred * np.sqrt(block.weight)[:, None], "r"))


def _root_of_both(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack([first, second]), "r"))


def _by_qr(X: Floats, y: Floats, noise: Floats, varies: Any) -> _Elimination:
    """Stage 3. In units of its own noise, a column is independent if more than 1 of it is left."""
    columns = np.flatnonzero(varies)
    Q, R, order = linalg.qr(X[:, columns] / noise[columns], mode="economic", pivoting=True)
    rank, columns = np.count_nonzero(np.abs(R.diagonal()) > 1), columns[order]
    Q, R = Q[:, :rank], R[:rank] * noise[columns]
    reached = Q.T @ y
    mixes = linalg.solve_triangular(R[:, :rank], np.hstack([R[:, rank:], reached]))
    left = np.append(np.zeros(len(columns) - rank), ((y - Q @ reached) ** 2).sum(axis=0))
    return _Elimination(columns[:rank], columns[rank:], R[:, :rank], mixes, left)


def _conclude(problem: Problem, found: _Elimination, alpha: float, solver: str) -> Solution:
    coef = _steadiest(found, problem.length, problem.noise)[: problem.n_features]
    if alpha:
        return Solution(coef, solver)
    rank, n_dependent, weight = len(found.independent), len(found.dependent), problem.moments.weight
    errors = FitErrors(
        total_weight=float(weight),
        degrees_of_freedom=float(weight) - rank - problem.fit_intercept,
        residual_squares=found.residual_squares[n_dependent:].clip(0),
        total_squares=problem.length[problem.n_features :] ** 2,
        variance_factors=_variance_factors(problem, found),
    )
    root = np.hstack([found.triangle, found.triangle @ found.mixes[:, :n_dependent]])
    return Solution(coef, solver, details=Details(rank, root, errors))


def _steadiest(found: _Elimination, length: Floats, noise: Floats) -> Floats:
    """The shortest w, unless its terms are so large that rounding would spoil the fit.

    The shortest leans on the columns in the largest units. Among raw powers such as x²⁰, those
    nearly cancel each other, and it is better to leave the dependent columns out.
    """
    shortest = _shortest(found, length, noise)
    if not len(found.dependent):
        return shortest
    alone, n_targets = np.zeros_like(shortest), shortest.shape[1]
    alone[found.independent] = found.mixes[:, len(found.dependent) :]
    too_large = np.maximum(10 * length @ np.abs(alone), 1e10 * length[-n_targets:])
    return np.where(length @ np.abs(shortest) > too_large, alone, shortest)


def _shortest(found: _Elimination, length: Floats, noise: Floats) -> Floats:
    """Share each coefficient with the columns that can stand in for it, so that ‖w‖ is least."""
    recipes, alone = np.hsplit(found.mixes, [len(found.dependent)])
    coef = np.zeros((len(length), alone.shape[1]))
    coef[found.independent] = alone
    if recipes.size:
        recipes = recipes * (
            np.abs(recipes) * length[found.independent, None] > _slack(found, noise)
        )
        used = recipes.any(axis=1)
        # Every w with [I recipes] w = alone fits. The shortest is a mix of that matrix's rows.
        Q, R = np.linalg.qr(np.vstack([np.eye(used.sum()), recipes[used].T]))
        shared = Q[used.sum() :] @ linalg.solve_triangular(R, alone[used], trans="T")
        coef[found.dependent] = shared
        coef[found.independent] -= recipes @ shared
    return coef


def _variance_factors(problem: Problem, found: _Elimination) -> Floats:
    """The diagonal of (XᵀX)⁻¹ = R⁻¹R⁻ᵀ; NaN for a term that other terms can stand in for."""
    factors = np.full(problem.n_features, np.nan)
    inverse = lapack.dtrtri(found.triangle)[0] if len(found.triangle) else found.triangle
    own = np.einsum("ij,ij->i", inverse, inverse)
    at_origin = problem.origin[found.independent] @ inverse
    intercept = 1 / problem.moments.weight + at_origin @ at_origin
    if len(found.dependent):
        recipes, slack = found.mixes[:, : len(found.dependent)], _slack(found, problem.noise)
        own[(np.abs(recipes) > np.outer(np.sqrt(own), slack)).any(axis=1)] = np.nan
        constants = problem.origin[found.dependent] - problem.origin[found.independent] @ recipes
        if (np.abs(constants) > np.sqrt(intercept) * slack).any():
            intercept = np.nan
    factors[found.independent] = own
    return np.append(intercept, factors)


def solve_wide(problem: Problem, alpha: float) -> Solution:
    """With fewer rows than columns, solve the smaller system (XXᵀ + αI) a = y; then w = Xᵀa."""
    rows = cast(MemoryRows, problem.rows)
    n_features, root_weight = problem.n_features, np.sqrt(rows.weight)
    X = rows.X.toarray() if sparse.issparse(rows.X) else rows.X
    X = centred_copy(X, problem.origin[:n_features])
    y = (rows.y.reshape(len(X), -1) - problem.origin[n_features:]) * root_weight[:, None]
    if (root_weight != 1).any():
        X *= root_weight[:, None]

    products = column_products(X.T)
    if problem.fit_intercept:  # centring empties one direction, which y lacks too; fill it in
        empty = root_weight / np.linalg.norm(root_weight)
        products += np.outer(empty * products.diagonal().mean(), empty)
    products.flat[:: len(X) + 1] += alpha
    factor, failed = lapack.dpotrf(products.T)
    drowned = factor.diagonal().min() < 10 * problem.noise[:n_features].max()
    health = 0 if failed else lapack.dpocon(factor, lapack.dlange("1", products.T))[0]
    if drowned or health < _CORRECTABLE:
        return _wide_by_qr(problem, X, y, alpha)
    shares = lapack.dpotrs(factor, y)[0]
    coef = X.T @ shares
    for _ in range(1 if health > _DOUBTFUL else 3):  # as in stage 2
        step = lapack.dpotrs(factor, y - X @ coef - alpha * shares)[0]
        shares, coef = shares + step, coef + X.T @ step
    if alpha:
        return Solution(coef, "cholesky")
    root = factor - np.outer(factor @ empty, empty) if problem.fit_intercept else factor
    return Solution(coef, "cholesky", details=Details(len(X) - problem.fit_intercept, root))


def _wide_by_qr(problem: Problem, X: Floats, y: Floats, alpha: float) -> Solution:
    if not alpha:
        return _conclude(problem, _by_qr(X, y, problem.noise, problem.varies), alpha, "qr")
    # Give each row a column of its own to take up its error. The shortest exact fit is the ridge.
    n_rows, n_features = X.shape
    length = np.append(problem.length[:n_features], np.full(n_rows, np.sqrt(alpha)))
    noise = np.append(problem.noise[:n_features], 1e-13 * length[n_features:])
    found = _by_qr(np.hstack([X, np.sqrt(alpha) * np.eye(n_rows)]), y, noise, length > noise)
    return Solution(_shortest(found, length, noise)[:n_features], "qr")
