"""Alternating least squares: the step that lowers a matrix factorisation's cost.

With the items held still, the cost falls apart into one small ridge regression for each user,
whose rows are the items that the user rated:

    (AᵀA + penalties) w = Aᵀt      A: a row (q_i, 1) for each rated item    w: (p_u, b_u)
                                   t: the ratings, less what the items explain alone

The same holds with the roles swapped. Each half is solved exactly, so there is no learning rate
and the cost never rises. That takes factors³ operations a row, so with many factors a few steps of
conjugate gradients stand in for it. They never raise the cost either.

If the items' factors are uncertain, their variances join the diagonal of AᵀA, so a user leans
less on items that few have rated. The user's own variances are the noise over that diagonal.

Zhou, Wilkinson, Schreiber and Pan, "Large-scale parallel collaborative filtering for the Netflix
Prize", 2008; Takács, Pilászy and Tikk, "Applications of the conjugate gradient method for implicit
feedback collaborative filtering", 2011.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from plainlearn.core.arrays import Floats, Ints, Matrix, kernel_ready
from plainlearn.core.kernels import kernel, step
from plainlearn.core.threads import map_items
from plainlearn.recommend.objective import Side

_GATHERED = 128  # ratings copied side by side at a time; they stay in the first-level cache
_TASK_RATINGS = 1 << 15
_SOLVE_COST = 40  # solving one system takes about as long as adding this many ratings to it
_MOST_SOLVED = 16  # factors; with more, conjugate gradients are faster
_LEAST_GAIN = 1e-4  # the share of its row's cost that a step must gain for another to follow
_ROUNDING = 1e-12


class _Lists(NamedTuple):
    """Row r has ``ratings[starts[r]:starts[r + 1]]``, shared with those ``partners``."""

    starts: Ints
    partners: Ints
    ratings: Floats


def solve_side(
    ratings: Matrix, side: Side, other: Side, penalties: Floats, noise: float, exactly: bool
) -> float:
    """Give each row of ``ratings`` its best values in ``side``; return the squared error left.

    ``penalties`` has an entry for each factor, and one more if there is a bias to learn.
    ``exactly`` rules conjugate gradients out.
    """
    lists = _Lists(
        kernel_ready(ratings.indptr, np.int64),
        kernel_ready(ratings.indices, np.int32),
        kernel_ready(ratings.data, ratings.dtype),
    )
    other, penalties = Side(*map(kernel_ready, other)), kernel_ready(penalties)

    solver = _solve_rows if exactly or side.factors.shape[1] <= _MOST_SOLVED else _improve_rows

    def solve(rows: tuple[int, int]) -> float:
        return solver(lists, side, other, penalties, float(noise), *rows)

    # Some rows have thousands of ratings and most have few, so tasks are cut by work, not by rows.
    work = lists.starts + _SOLVE_COST * np.arange(len(lists.starts))
    edges = np.unique([*np.searchsorted(work, range(0, work[-1], _TASK_RATINGS)), len(work) - 1])
    return sum(map_items(solve, list(pairwise(edges.tolist()))))


@kernel
def _solve_rows(
    lists: _Lists, side: Side, other: Side, penalties: Floats, noise: float, start: int, stop: int
) -> float:
    """Solve the ridge regressions of some rows, and return their expected squared error."""
    size, n_factors = len(penalties), side.factors.shape[1]
    gathered = np.empty((size + 1, _GATHERED))
    products = np.empty((size + 1, size + 1))
    solution = np.empty(size)
    squared_error = 0.0
    for row in range(start, stop):
        _sum_products(lists, row, side.mean[row], other, gathered, products)
        for a in range(n_factors):
            if noise > 0:
                side.variances[row, a] = noise / (products[a, a] + penalties[a])
                squared_error += side.variances[row, a] * products[a, a]
        for a in range(size):
            products[a, a] += penalties[a]
        row_cost = _solve_in_place(products, solution)
        for a in range(size):
            row_cost -= penalties[a] * solution[a] * solution[a]
        squared_error += row_cost if row_cost > 0 else 0.0
        for a in range(n_factors):
            side.factors[row, a] = solution[a]
        side.bias[row] = solution[n_factors] if size > n_factors else 0.0
    return squared_error


@kernel(reorder=True)
def _sum_products(
    lists: _Lists, row: int, mean: float, other: Side, gathered: Floats, products: Floats
) -> None:
    """The lower triangle of [A t]ᵀ[A t], which holds AᵀA, Aᵀt and tᵀt.

    The partners lie scattered in memory. Gathered into columns, they give dot products of
    contiguous vectors, which use vector instructions.
    """
    last, n_factors = len(products) - 1, other.factors.shape[1]
    for a in range(last + 1):
        for b in range(a + 1):
            products[a, b] = 0.0
    first, stop = lists.starts[row], lists.starts[row + 1]
    while first < stop:
        count = min(_GATHERED, stop - first)
        for n in range(count):
            partner = lists.partners[first + n]
            for a in range(n_factors):
                gathered[a, n] = other.factors[partner, a]
                products[a, a] += other.variances[partner, a]
            gathered[n_factors, n] = 1.0  # a bias is one more factor, whose partner is always 1
            gathered[last, n] = _target(lists, first + n, mean, other)
        for a in range(last + 1):
            for b in range(a + 1):
                total = 0.0
                for n in range(count):
                    total += gathered[a, n] * gathered[b, n]
                products[a, b] += total
        first += count


@kernel
def _solve_in_place(products: Floats, solution: Floats) -> float:
    """Solve the normal equations by Cholesky's method, and return the least cost.

    Aᵀt is the last row of ``products``, so factorising carries out the forward substitution too,
    and leaves the cost in the corner. An unknown that nothing determines is set to zero.
    """
    size = len(solution)
    for a in range(size):
        pivot = products[a, a]
        for k in range(a):
            pivot -= products[a, k] * products[a, k]
        inverse = 1 / np.sqrt(pivot) if pivot > _ROUNDING * products[a, a] else 0.0
        products[a, a] = inverse
        for b in range(a + 1, size + 1):
            entry = products[b, a]
            for k in range(a):
                entry -= products[b, k] * products[a, k]
            products[b, a] = entry * inverse
        products[size, size] -= products[size, a] * products[size, a]
    for a in range(size - 1, -1, -1):
        solution[a] = products[size, a] * products[a, a]
        for k in range(a):
            products[size, k] -= products[a, k] * solution[a]
    return products[size, size]


class _Search(NamedTuple):
    """Room for one row's vectors. The bias comes last, and stays 0 if there is none."""

    w: Floats
    ridge: Floats  # the penalties, and the partners' variances
    ease: Floats  # 1 over the diagonal of the whole system
    slope: Floats  # of half the cost
    way: Floats  # the direction of a step
    bend: Floats  # how the slope changes along it


@kernel(reorder=True)
def _improve_rows(
    lists: _Lists, side: Side, other: Side, penalties: Floats, noise: float, start: int, stop: int
) -> float:
    """As ``_solve_rows``, but from each row's present values, and without forming AᵀA."""
    size, n_factors = len(penalties), side.factors.shape[1]
    room = np.zeros((6, n_factors + 1))
    search = _Search(room[0], room[1], room[2], room[3], room[4], room[5])
    w, ridge, ease, squared_error = search.w, search.ridge, search.ease, 0.0
    for row in range(start, stop):
        _sum_diagonal(lists, row, other, ridge, ease)
        for a in range(size):
            ridge[a] += penalties[a]
            ease[a] = 1 / (ease[a] + ridge[a]) if ease[a] + ridge[a] > 0 else 0.0
        for a in range(n_factors):
            w[a], side.variances[row, a] = side.factors[row, a], noise * ease[a]
            squared_error += noise * (1 - ease[a] * penalties[a])  # variance · diagonal
        w[n_factors] = side.bias[row]
        cost = _descend(lists, row, side.mean[row], other, search, size)
        for a in range(n_factors):  # a faded factor would end in subnormal numbers, which are slow
            side.factors[row, a] = w[a] if w[a] * w[a] > 1e-40 * cost * ease[a] else 0.0
        side.bias[row] = w[n_factors]
        for a in range(size):
            cost -= penalties[a] * w[a] * w[a]
        squared_error += cost if cost > 0 else 0.0
    return squared_error


@kernel(reorder=True, borrows=True, inner=True)
def _descend(
    lists: _Lists, row: int, mean: float, other: Side, search: _Search, size: int
) -> float:
    """Conjugate gradients: go downhill, by ways that spoil no earlier step. Returns the cost."""
    w, ridge, ease, slope, way, bend = search
    cost = _pull(lists, row, mean, other, w, ridge, slope, True)
    before, flat = np.inf, _ROUNDING**2 * cost  # a slope that is only rounding leads astray
    for taken in range(size):
        steepness = 0.0
        for a in range(size):
            steepness += ease[a] * slope[a] * slope[a]
        if not steepness > flat:
            break
        for a in range(size):
            way[a] = way[a] * (steepness / before) - ease[a] * slope[a]
        curvature = _pull(lists, row, mean, other, way, ridge, bend, False)
        length = steepness / curvature if curvature > _ROUNDING * steepness else 0.0
        for a in range(size):
            w[a] += length * way[a]
            slope[a] += length * bend[a]
        cost, before = cost - length * steepness, steepness
        if taken > 0 and length * steepness < _LEAST_GAIN * cost:
            break  # never after the first step, which one strong factor can keep short
    return cost


@step
def _sum_diagonal(lists: _Lists, row: int, other: Side, variances: Floats, squares: Floats) -> None:
    """The sums of the partners' variances, and the diagonal of AᵀA."""
    n_factors = other.factors.shape[1]
    for a in range(n_factors + 1):
        variances[a] = squares[a] = 0.0
    for at in range(lists.starts[row], lists.starts[row + 1]):
        partner = lists.partners[at]
        for a in range(n_factors):
            variances[a] += other.variances[partner, a]
            squares[a] += other.factors[partner, a] ** 2
        squares[n_factors] += 1


@kernel(reorder=True, borrows=True, inner=True)
def _pull(
    lists: _Lists,
    row: int,
    mean: float,
    other: Side,
    w: Floats,
    ridge: Floats,
    out: Floats,
    aims: bool,
) -> float:
    """Set ``out`` to Aᵀe + ridge · w, and return ‖e‖² + ridge · w².

    The errors e are Aw - t if it ``aims`` at the ratings, and otherwise Aw.
    """
    n_factors, total = other.factors.shape[1], 0.0
    for a in range(n_factors + 1):
        out[a] = ridge[a] * w[a]
        total += out[a] * w[a]
    for at in range(lists.starts[row], lists.starts[row + 1]):
        partner, error = lists.partners[at], 0.0
        for a in range(n_factors):
            error += other.factors[partner, a] * w[a]
        error += float(w[n_factors])
        if aims:
            error -= _target(lists, at, mean, other)
        for a in range(n_factors):
            out[a] += error * other.factors[partner, a]
        out[n_factors] += error
        total += error * error
    return total


@step
def _target(lists: _Lists, at: int, mean: float, other: Side) -> float:
    """t: a rating, less what the partner explains alone."""
    partner = lists.partners[at]
    return lists.ratings[at] - (other.mean[partner] + mean) - other.bias[partner]
