"""Pick a bounded number of rows in one pass, the same ones however the rows are cut into blocks.

Every row gets a priority, and the highest are kept. For a random sample, the priority is the row's
importance divided by a uniform random number that depends only on its position. If t is the
highest priority left out, a row had the chance min(1, importance / t) of getting in, and dividing
its weight by that chance makes sums over the sample unbiased.

Duffield, Lund and Thorup, "Priority sampling for estimation of arbitrary subset sums" (2007).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from plainlearn.cluster.assign import Assigner, squared_errors
from plainlearn.core.arrays import Floats, Ints, Matrix
from plainlearn.core.rows import Block, Rows


class Picks(NamedTuple):
    """The rows of highest priority so far, in row order."""

    positions: Ints
    priorities: Floats
    importances: Floats


def sample_by_weight(rows: Rows, size: int, seed: int) -> Block:
    """At most ``size`` rows, weighted so that they stand for all."""

    def pick(block: Block) -> Picks:
        return _draw(size + 1, seed, block, block.weight)

    return _reweighted(rows, size, rows.reduce(pick, partial(_merge, size + 1)))


def sample_by_error(
    assigner: Assigner,
    centres: Floats,
    importance: Callable[[Floats, Ints, Floats], Floats],
    size: int,
    seed: int,
) -> Block:
    """Like ``sample_by_weight``, but favours rows by ``importance(weights, labels, errors)``."""

    def pick(block: Block, labels: Ints) -> Picks:
        errors = squared_errors(block.X, centres, labels)
        return _draw(size + 1, seed, block, importance(block.weight, labels, errors))

    picks = assigner.reduce(centres, pick, partial(_merge, size + 1))
    return _reweighted(assigner.rows, size, picks)


def farthest_rows(assigner: Assigner, centres: Floats, size: int) -> Ints:
    """The positions of the rows farthest from their centre, worst first. None lies on a centre."""

    def pick(block: Block, labels: Ints) -> Picks:
        errors = squared_errors(block.X, centres, labels) * (block.weight > 0)
        fractions, exponents = np.frexp(errors)
        errors = np.ldexp(fractions.round(8), exponents)  # so that rounding does not decide a tie
        return _highest(size, Picks(block.start + np.arange(len(errors)), errors, errors))

    picks = assigner.reduce(centres, pick, partial(_merge, size))
    return picks.positions[np.argsort(-picks.priorities, kind="stable")]


def dense_rows(X: Matrix, rows: Ints) -> Floats:
    """A few rows, to serve as centres."""
    return X[rows].toarray() if sparse.issparse(X) else X[rows]


def _draw(size: int, seed: int, block: Block, importances: Floats) -> Picks:
    stream = np.random.Generator(np.random.PCG64(seed).advance(int(block.start)))
    priorities = importances / (1 - stream.random(len(importances)))
    return _highest(size, Picks(block.start + np.arange(len(priorities)), priorities, importances))


def _merge(size: int, first: Picks, second: Picks) -> Picks:
    return _highest(size, Picks(*map(np.concatenate, zip(first, second, strict=True))))


def _highest(size: int, picks: Picks) -> Picks:
    """The ``size`` highest priorities above zero. Ties go to the earlier row."""
    priorities = picks.priorities
    bar = np.partition(priorities, -size)[-size] if len(priorities) > size else 0
    kept = priorities > bar
    if bar > 0:
        kept[np.flatnonzero(priorities == bar)[: size - np.count_nonzero(kept)]] = True
    positions = np.flatnonzero(kept)
    return Picks(*(values[positions] for values in picks))


def _reweighted(rows: Rows, size: int, picks: Picks) -> Block:
    left_out = picks.priorities.min() if len(picks.priorities) > size else 0
    kept = picks.priorities > left_out
    sample = rows.take(picks.positions[kept])
    return sample._replace(weight=sample.weight * np.maximum(1, left_out / picks.importances[kept]))
