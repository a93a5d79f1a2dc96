"""Polynomial features: products of columns, with which a linear model can draw curves.

For the columns a and b, the terms up to degree 3 are

    1 | a  b | aa  ab  bb | aaa  aab  abb  bbb

The terms that begin with a column are that column times a run of the degree before: the run from
the first term that begins with it, to the end. Above, a·(aa ab bb) and b·(bb). So each term costs
one multiplication, and two small tables say where every run starts.
"""

from collections.abc import Iterator
from itertools import combinations, combinations_with_replacement, groupby
from math import comb
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from plainlearn.core.arrays import (
    Array,
    Data,
    Floats,
    Ints,
    Matrix,
    cached_rows,
    kernel_ready,
    shared_rows,
)
from plainlearn.core.checks import check_features
from plainlearn.core.estimator import Estimator, fitting, one_of, whole
from plainlearn.core.kernels import kernel
from plainlearn.core.outputs import float_type
from plainlearn.core.threads import map_blocks

MAX_DEGREE = 1000
MAX_OUTPUT_VALUES = 1 << 31  # 16 GiB of float64


class _Runs(NamedTuple):
    """Column j times the terms from ``source[k, j]`` on gives those from ``target[k, j]`` on.

    Terms are numbered from the constant, 0, and row k makes those of degree k + 1.
    """

    source: Ints
    target: Ints
    first_kept: int  # the terms before this one, but for the constant, are only stepping stones
    has_bias: int


class PolynomialFeatures(TransformerMixin, Estimator):
    """Every product of the columns up to a degree, in order of degree.

    Sparse input gives sparse output. Output of over 2³¹ values is refused.

    Parameters
    ----------
    degree : int or (int, int), default=2
        The highest degree, up to 1000; or the lowest and the highest.
    interaction_only : bool, default=False
        Use no column twice in one product.
    include_bias : bool, default=True
        Begin with a column of ones.
    order : {"C", "F"}, default="C"
        The memory order of dense output.

    Attributes
    ----------
    n_output_features_ : int

    Examples
    --------
    >>> expand = PolynomialFeatures(2)
    >>> expand.fit_transform([[2, 3]])
    array([[1., 2., 3., 4., 6., 9.]])
    >>> expand.get_feature_names_out(["a", "b"]).tolist()
    ['1', 'a', 'b', 'a^2', 'a b', 'b^2']
    """

    _parameter_constraints = {
        "degree": [whole(0), "array-like"],
        "interaction_only": ["boolean"],
        "include_bias": ["boolean"],
        "order": [one_of("C", "F")],
    }
    stored_form = {"n_features_in_": "int"}

    def __init__(
        self,
        degree: Any = 2,
        *,
        interaction_only: bool = False,
        include_bias: bool = True,
        order: Any = "C",
    ) -> None:
        self.degree = degree
        self.interaction_only = interaction_only
        self.include_bias = include_bias
        self.order = order

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Count the terms. Only the number and names of X's columns are used."""
        check_features(self, X, fitting=True, keep_sparse=True, dtype=None)
        self._plan()
        return self

    def _plan(self) -> None:
        self._degrees, self._distinct = self._checked_degrees(), bool(self.interaction_only)
        self._has_bias = int(self.include_bias)
        self.n_output_features_ = self._has_bias + self._n_terms(self.n_features_in_, self._degrees)
        if self._n_terms(self.n_features_in_, range(self._degrees.stop)) >= 2**62:
            raise ValueError(
                f"degree={self.degree} makes too many terms from {self.n_features_in_} columns "
                "to number them. Lower the degree."
            )

    def _checked_degrees(self) -> range:
        limits: Any = [0, self.degree] if isinstance(self.degree, Integral) else [*self.degree]
        are_whole = len(limits) == 2 and all(isinstance(limit, Integral) for limit in limits)
        if not (are_whole and 0 <= limits[0] <= limits[1] <= MAX_DEGREE):
            raise ValueError(
                "degree must be a non-negative int or tuple (min_degree, max_degree) with "
                f"min_degree <= max_degree <= {MAX_DEGREE}, got {self.degree}."
            )
        if limits[1] == 0 and not self.include_bias:
            raise ValueError("A degree of zero without the bias would result in an empty output.")
        return range(max(limits[0], 1), limits[1] + 1)

    def _n_terms(self, n_columns: int, degrees: range) -> int:
        repeats = not self._distinct
        return sum(comb(n_columns + repeats * max(k - 1, 0), k) for k in degrees)

    def transform(self, X: Data) -> Matrix:
        """The terms of each row."""
        checked = check_features(self, X, keep_sparse=True, dtype=None)
        if not sparse.issparse(checked):
            return self._expand_dense(checked)
        kind = sparse.csr_matrix if sparse.isspmatrix(X) else sparse.csr_array
        shape = checked.shape[0], self.n_output_features_
        expanded = kind(self._expand_sparse(checked, float_type(X)), shape)
        return expanded.tocsc() if X.format == "csc" else expanded

    def _expand_dense(self, X: Array) -> Floats:
        n_terms = 1 + self._n_terms(X.shape[1], range(1, self._degrees.stop))
        _require_room(max(len(X) * self.n_output_features_, n_terms))
        runs, dtype = self._runs(), float_type(X)
        expanded = np.empty((len(X), self.n_output_features_), dtype, self.order)

        def expand(rows: slice) -> bool:
            block = np.ascontiguousarray(expanded[rows])  # the output itself, in C order
            is_finite = _fill_dense(kernel_ready(X[rows]), runs, np.ones(n_terms), block)
            if not expanded.flags.c_contiguous:
                expanded[rows] = block
            return is_finite

        _require_no_overflow(all(map_blocks(expand, len(X), shared_rows(len(X), 2 * n_terms + 20))))
        return expanded

    def _expand_sparse(self, X: Matrix, dtype: Any) -> tuple[Floats, Ints, Ints]:
        stored = np.diff(X.indptr)
        lengths, length_of_row, n_rows = np.unique(stored, return_inverse=True, return_counts=True)
        sizes = [self._has_bias + self._n_terms(n, self._degrees) for n in lengths.tolist()]
        room = 1 + self._n_terms(int(lengths[-1]), range(1, self._degrees.stop))
        _require_room(max(np.dot(np.array(sizes, float), n_rows), room))
        starts = np.append(0, np.cumsum(np.array(sizes)[length_of_row]))
        index_type = sparse.get_index_dtype(maxval=max(self.n_output_features_, starts[-1]))
        values, terms = np.empty(starts[-1], dtype), np.empty(starts[-1], index_type)
        given = kernel_ready(X.data), kernel_ready(X.indices, np.intp)
        runs, row_starts = self._runs(), kernel_ready(X.indptr, np.intp)

        def expand(rows: slice) -> None:
            made = slice(starts[rows.start], starts[rows.stop])
            edges = row_starts[rows.start : rows.stop + 1]
            scratch = np.ones(room), np.zeros(room, np.int64)
            _fill_sparse(given, edges, runs, scratch, (values[made], terms[made]))

        map_blocks(expand, X.shape[0], 4 * cached_rows(len(values) // X.shape[0]))
        _require_no_overflow(np.isfinite(values).all())
        return values, terms, starts.astype(index_type)

    def _runs(self) -> _Runs:
        n_features, highest = self.n_features_in_, self._degrees.stop - 1
        _require_room(highest * n_features)
        source = np.zeros((highest, n_features), np.int64)
        target = np.zeros((highest, n_features + 1), np.int64)
        n_terms = 1
        for k in range(highest):
            if k > 0:
                source[k] = target[k - 1, 1:] if self._distinct else target[k - 1, :-1]
            target[k] = n_terms + np.append(0, np.cumsum(n_terms - source[k]))
            n_terms = target[k, -1]
        first_kept = 1 + self._n_terms(n_features, range(1, self._degrees.start))
        return _Runs(source, target, first_kept, self._has_bias)

    def _factors(self) -> Iterator[tuple[int, ...]]:
        """The columns that are multiplied to make each term."""
        check_is_fitted(self)
        _require_room(self.n_output_features_ * min(self.n_features_in_, 64))  # a name takes room
        choose = combinations if self._distinct else combinations_with_replacement
        for degree in [0] * self._has_bias + [*self._degrees]:
            yield from choose(range(self.n_features_in_), degree)

    @property
    def powers_(self) -> Ints:
        """The exponent of each column in each term, of shape (n_output_features_, n_features)."""
        check_is_fitted(self)
        _require_room(self.n_output_features_ * self.n_features_in_)
        terms = [np.array(term, np.intp) for term in self._factors()]
        return np.array([np.bincount(term, minlength=self.n_features_in_) for term in terms])

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Names such as ``a^2 b``."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)

        def spell(term: tuple[int, ...]) -> str:
            powers = ((names[column], len([*same])) for column, same in groupby(term))
            return " ".join(f"{name}^{n}" if n > 1 else f"{name}" for name, n in powers) or "1"

        return np.array([spell(term) for term in self._factors()], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _from_stored(self, fields: dict[str, Any]) -> None:
        self.n_features_in_: int = fields["n_features_in_"]
        self._plan()


def _require_room(n_values: float) -> None:
    if n_values > MAX_OUTPUT_VALUES:
        raise ValueError(
            f"These polynomial terms would take {n_values:.3g} values; the limit is "
            f"{MAX_OUTPUT_VALUES:.3g}. Lower the degree, or use fewer rows or columns."
        )


def _require_no_overflow(is_finite: Any) -> None:
    if not is_finite:
        raise ValueError("X is too large for these powers, which overflow. Scale it first.")


@kernel(borrows=True)
def _fill_dense(X: Floats, runs: _Runs, terms: Floats, expanded: Floats) -> bool:
    """Build each row in ``terms``, which stays in the cache, and copy out the part that is kept."""
    is_finite = True
    kept = terms[runs.first_kept :]
    for row in range(len(X)):
        for k in range(len(runs.source)):
            for j in range(X.shape[1]):
                # Unsigned positions spare the test for counting from the end, so this vectorises.
                x, source, target = X[row, j], runs.source[k, j], runs.target[k, j]
                for at in range(runs.target[k, j + 1] - target):
                    terms[np.uint64(target + at)] = x * terms[np.uint64(source + at)]
        if runs.has_bias:
            expanded[row, 0] = 1
        for at in range(len(kept)):
            expanded[row, np.uint64(runs.has_bias + at)] = kept[at]
            is_finite &= abs(expanded[row, np.uint64(runs.has_bias + at)]) < np.inf
    return is_finite


@kernel(borrows=True)
def _fill_sparse(
    given: tuple[Floats, Ints],
    edges: Ints,
    runs: _Runs,
    scratch: tuple[Floats, Ints],
    output: tuple[Floats, Ints],
) -> None:
    """The same runs, over the stored values only: a product with a zero need not be made."""
    (data, columns), (values, terms), (kept_values, kept_terms) = given, scratch, output
    n_kept = 0
    for row in range(len(edges) - 1):
        first, n_made = 0, 1  # the constant is there already
        for k in range(len(runs.source)):
            stop = n_made
            for stored in range(edges[row], edges[row + 1]):
                source, target = runs.source[k, columns[stored]], runs.target[k, columns[stored]]
                while first < stop and terms[first] < source:
                    first += 1
                for at in range(first, stop):
                    values[n_made] = data[stored] * values[at]
                    terms[n_made] = target + terms[at] - source
                    n_made += 1
            first = stop
        for at in range(1 - runs.has_bias, n_made):
            if at == 0 or terms[at] >= runs.first_kept:
                kept_values[n_kept] = values[at]
                kept_terms[n_kept] = max(terms[at] - runs.first_kept + runs.has_bias, 0)
                n_kept += 1
