"""What all the trees of an ensemble learn from: the ranked columns, and the targets."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import (
    Array,
    Data,
    Floats,
    Ints,
    Matrix,
    as_csr,
    kernel_ready,
    usual_floats,
)
from plainlearn.core.checks import check_features
from plainlearn.trees.growing.ranks import RankedColumns
from plainlearn.trees.growing.sparse_ranks import SparseColumns

MAX_ROWS = 1 << 30  # so that 32 bits can number every node
QUIET = 1 / 32  # dense X is made sparse if most of its columns have fewer than this
FEW_CELLS = 1 << 17  # too few to be worth it
SAMPLED_ROWS = 128


class Examples:
    """The data of a fit, read as the parameters of ``model`` say. ``names`` are those of X.

    ``y`` holds amounts, or positions among the ``n_classes`` of each of its columns.

    Several columns of classes become one column of zeros and ones for each class. Their mean in a
    node is the class's share, their squared error is gini, and their Poisson loss is entropy.
    """

    def __init__(
        self,
        model: Any,
        X: Matrix,
        y: Array,
        weight: Floats,
        n_classes: list[int],
        names: list[str],
    ) -> None:
        self.X, self.y, self.n_classes = X, y, n_classes
        self.n_rows, self.n_features = X.shape
        if self.n_rows > MAX_ROWS:
            raise ValueError(f"X has {self.n_rows} rows, and trees take at most {MAX_ROWS}.")
        self.n_jobs = getattr(model, "n_jobs", None)
        self.is_categorical = _categorical_mask(model.categorical_features, X.shape[1], names)
        self.directions = _directions(model.monotonic_cst, self.is_categorical, y, n_classes)
        self.is_constrained = self.directions.any()
        self.columns = _rank_columns(model, X, weight, self.is_categorical)

        self.are_indicators = len(n_classes) > 1
        target = np.atleast_2d(y.T)
        if self.are_indicators:
            target = np.vstack([y[:, k] == np.c_[:n] for k, n in enumerate(n_classes)])
        self.target_unit = 1.0 if n_classes else power_of_two(np.abs(y).max())
        self.target = kernel_ready(target / self.target_unit)
        self.n_slots = sum(n_classes) or len(self.target)
        self.failure: BaseException | None = None  # makes every thread drop its tree

    @cached_property
    def target_ranks(self) -> Ints:
        """Each row's place in the order of each target."""
        return self.target.argsort(kind="stable").argsort().astype(np.uint32)

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """After Ctrl-C or an error in here, the other threads do not finish their trees."""
        try:
            yield
        except BaseException as failure:
            self.failure = failure
            raise


def check_columns(model: Any, X: Data, tree: Any) -> Matrix:
    """X for a fit of ``model``, which grows trees like this one. Ranks need no copy of it."""
    if _needs_values(tree):
        return check_features(model, X, fitting=True, finite="allow-nan")
    X = check_features(model, X, fitting=True, keep_sparse=True, dtype=None, finite="allow-nan")
    return X if sparse.issparse(X) else usual_floats(X)


def _rank_columns(model: Any, X: Matrix, weight: Floats, is_categorical: Array) -> Any:
    """Rank every cell; or if most are zero, only the others. The trees are the same."""
    max_bins, n_jobs = getattr(model, "max_bins", None), getattr(model, "n_jobs", None)
    if not sparse.issparse(X):
        if _needs_values(model) or max_bins or not _is_mostly_zero(X):
            return RankedColumns(X, weight, is_categorical, max_bins, n_jobs)
        X = as_csr(X)
    return SparseColumns(X, weight, is_categorical, max_bins, n_jobs)


def _needs_values(tree: Any) -> bool:
    """Random thresholds are drawn among the values of X, and not among their ranks."""
    return getattr(tree, "splitter", "best") == "random"


def _is_mostly_zero(X: Floats) -> bool:
    """A guess from some of the rows. It changes only the time that the fit takes."""
    sample = X[:: max(len(X) // SAMPLED_ROWS, 1)]
    return X.size >= FEW_CELLS and bool(np.median((sample != 0).mean(axis=0)) < QUIET)


def power_of_two(number: float) -> float:
    """The one at or just under this number. Dividing by it rounds nothing."""
    return math.ldexp(1.0, math.frexp(number)[1] - 1)


def _categorical_mask(chosen: Any, n_features: int, names: list[str]) -> Array:
    """Which columns are categorical, given indices, names or a boolean mask."""
    mask = np.zeros(n_features, bool)
    chosen = np.asarray([] if chosen is None else list(chosen))
    if chosen.size == 0:
        return mask
    if chosen.dtype.kind == "U":
        if unknown := [name for name in chosen.tolist() if name not in names]:
            raise ValueError(f"categorical_features names {unknown}, but X has no such columns.")
        return np.isin(names, chosen)
    is_mask = chosen.dtype.kind == "b" and chosen.shape == mask.shape
    are_indices = chosen.dtype.kind in "iu" and 0 <= chosen.min() <= chosen.max() < n_features
    if not (is_mask or are_indices):
        raise ValueError(
            f"categorical_features must be column names, indices from 0 to {n_features - 1}, "
            f"or {n_features} booleans; got {chosen}."
        )
    mask[chosen] = True
    return mask


def _directions(given: Any, is_categorical: Array, y: Array, n_classes: list[int]) -> Ints:
    """``monotonic_cst`` as an array; all zeros by default."""
    if given is None:
        return np.zeros(len(is_categorical), np.int64)
    if y.ndim > 1 or sum(n_classes) > 2:
        problem = "multiple outputs" if y.ndim > 1 else "multiclass classification"
        raise ValueError(f"Monotonicity constraints are not supported with {problem}.")
    directions = np.asarray(given)
    if directions.shape != is_categorical.shape or not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must hold -1, 0 or 1 for each of the {len(is_categorical)} features; "
            f"got {directions}."
        )
    if directions[is_categorical].any():
        raise ValueError("Categories have no order, so monotonic_cst must be 0 for them.")
    return directions.astype(np.int64)
