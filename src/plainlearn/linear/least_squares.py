"""Least squares: the line, or plane, that comes closest to the data.

Choose the coefficients w and the intercept b that minimise

    Σ (b + w·x - y)²  +  α Σ w²

With α = 0 this is linear regression (Legendre, 1805). With α > 0 it is ridge regression (Hoerl and
Kennard, 1970), which gives up a little fit for smaller and steadier coefficients.

At the minimum the gradient is zero. For centred X and y, that is the normal equation

    (XᵀX + αI) w = Xᵀy,    b = mean(y) - w · mean(x)

XᵀX and Xᵀy are moments, so one pass over the rows is enough, however many there are. That is the
route for *tall* data. *Wide* data has a smaller equation, with a number for each pair of rows. With
many sparse columns either matrix would dwarf X itself, so the answer is reached by *iteration*.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from plainlearn.core.affine import affine
from plainlearn.core.arrays import Data, Floats
from plainlearn.core.blas import one_blas_thread
from plainlearn.core.checks import check_features
from plainlearn.core.estimator import N_JOBS, NOT_NEGATIVE, Estimator, fitting, one_of, whole
from plainlearn.core.moments import MAX_SCATTER_COLUMNS, measure
from plainlearn.core.outputs import require_finite_answer
from plainlearn.core.rows import MemoryRows, Rows, training_rows
from plainlearn.core.stored import require
from plainlearn.linear.least_squares_direct import solve_tall, solve_wide
from plainlearn.linear.least_squares_iterative import (
    solve_by_conjugate_gradients,
    solve_quickly_or_directly,
)
from plainlearn.linear.least_squares_positive import solve_positive
from plainlearn.linear.least_squares_problem import Details, Problem, Solution
from plainlearn.linear.objective import SquaredCost
from plainlearn.linear.summary import FitErrors, Summary, least_squares_summary

_MAX_SPARSE_GRAM = 1024  # columns
_SMALL_ENOUGH_TO_DENSIFY = 1 << 20  # cells


class _LeastSquares(MultiOutputMixin, RegressorMixin, SquaredCost, Estimator):
    fit_intercept: bool
    positive: bool
    tol: float
    n_features_in_: int

    fits_in_chunks = True
    _parameter_constraints = {
        "fit_intercept": ["boolean"],
        "copy_X": ["boolean"],
        "tol": [NOT_NEGATIVE],
        "positive": ["boolean"],
    }
    stored_form = {
        "coef_": "float[features] | float[targets, features]",
        "intercept_": "float | float[targets]",
        "total_weight": "float | absent",
        "degrees_of_freedom": "float | absent",
        "residual_squares": "float[targets] | absent",
        "total_squares": "float[targets] | absent",
        "variance_factors": "float[_] | absent",
    }

    def _fit(self, X: Data, y: Data, sample_weight: Data, alpha: Data) -> Solution:
        rows = training_rows(
            self, X, y, sample_weight, target="numbers", keep_sparse="distinct", finite=False
        )
        route = self._route(rows)
        moments = measure(self, rows, full=route in ("tall", "positive"), targets=True)
        problem = Problem(rows, moments, self.fit_intercept)
        solution = _solve_each_target(partial(self._solve, problem, route), problem, alpha)
        self._details: Details = solution.details
        if not solution.has_converged:
            message = "Least squares had not converged by its last step. A larger alpha would help."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

        x_mean, y_mean = problem.origin[: rows.n_features], problem.origin[rows.n_features :]
        self.coef_: Any = np.ascontiguousarray(solution.coef.T)
        self.intercept_: Any = y_mean - self.coef_ @ x_mean
        if not np.isfinite(self.intercept_).all():
            raise ValueError("The coefficients are too large for float64. Change the unit of y.")
        if problem.n_targets == 1 and _y_is_a_vector(rows):
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return solution

    def _route(self, rows: Rows) -> str:
        """The cheapest way to the answer, for data of this shape."""
        n_rows, n_features = rows.n_rows, rows.n_features
        if self.positive:
            return "positive"
        if isinstance(rows, MemoryRows):
            if sparse.issparse(rows.X) and n_rows * n_features > _SMALL_ENOUGH_TO_DENSIFY:
                most = np.clip(rows.X.nnz**0.5, 256, _MAX_SPARSE_GRAM)  # XᵀX is no larger than X
                return "tall" if n_features <= most else "iterative"
            if n_rows < n_features:
                return "wide"
        return "tall" if n_features <= MAX_SCATTER_COLUMNS else "iterative"

    def _solve(self, problem: Problem, route: str, alpha: float) -> Solution:
        if route == "positive":
            return solve_positive(problem, alpha)
        if route == "iterative" and not alpha and problem.n_features <= _MAX_SPARSE_GRAM:
            return solve_quickly_or_directly(problem, self.tol)
        if route == "iterative":
            max_iter = getattr(self, "max_iter", None)
            return solve_by_conjugate_gradients(problem, alpha, self.tol, max_iter)
        return (solve_wide if route == "wide" else solve_tall)(problem, alpha)

    def predict(self, X: Data) -> Floats:
        """``X @ coef_.T + intercept_``."""
        X = check_features(self, X, keep_sparse="any format", dtype=None, finite=False)
        return require_finite_answer(self, X, affine(X, self.coef_.T, self.intercept_))

    def summary(self, level: float = 0.95, *, target: int | None = None) -> Summary:
        """Standard errors, confidence intervals and p-values, for a fit with no penalty.

        They assume independent errors of equal variance. A sample weight counts as that many
        rows. With several targets, ``target`` is the position of the one to describe.
        """
        check_is_fitted(self)
        errors = self._details.errors
        if errors is None:
            raise ValueError(
                "summary() needs a fit with no penalty, positive=False and more rows than "
                f"columns (of which sparse X may have {_MAX_SPARSE_GRAM})."
            )
        return least_squares_summary(self, errors, level, target)

    def _to_stored(self) -> dict[str, Any]:
        errors = self._details.errors
        return super()._to_stored() | (errors._asdict() if errors else {})

    def _from_stored(self, fields: dict[str, Any]) -> None:
        errors = {name: fields.pop(name) for name in FitErrors._fields if name in fields}
        require(len(errors) in (0, len(FitErrors._fields)), "its summary is cut")
        rank, root = fields.pop("rank_", None), fields.pop("singular_", None)
        self._details = Details(rank, root, FitErrors(**errors) if errors else None)
        n_targets = len(np.atleast_2d(fields["coef_"]))
        if errors:
            sizes = len(errors["variance_factors"]), len(errors["total_squares"])
            require(sizes == (self.n_features_in_ + 1, n_targets), "its summary is cut")
        require(np.size(fields["intercept_"]) == n_targets, "it lacks an intercept for each target")
        super()._from_stored(fields)


def _solve_each_target(
    solve: Callable[[float], Solution], problem: Problem, alpha: Data
) -> Solution:
    """Targets with the same α share one solve."""
    alphas = np.asarray(alpha, np.float64).ravel().tolist()
    if len(alphas) not in (1, problem.n_targets):
        raise ValueError(
            "Number of targets and number of penalties do not correspond: "
            f"{len(alphas)} != {problem.n_targets}"
        )
    if not all(0 <= one < np.inf for one in alphas):
        raise ValueError(f"Each alpha must be finite and not negative; got {alpha!r}.")
    solutions = {one: solve(one) for one in set(alphas)}
    if len(solutions) == 1:
        return solutions[alphas[0]]
    coef = np.column_stack([solutions[one].coef[:, at] for at, one in enumerate(alphas)])
    slowest = max(solutions.values(), key=lambda found: (not found.has_converged, found.n_iter))
    return Solution(coef, slowest.solver, slowest.n_iter, slowest.has_converged)


def _y_is_a_vector(rows: Rows) -> bool:
    if isinstance(rows, MemoryRows):
        return rows.y.ndim == 1
    return rows.reduce(lambda block: block.y.ndim == 1, max)


class LinearRegression(_LeastSquares):
    """Ordinary least squares. Of several equally good fits, the one with the least ‖coef_‖.

    Parameters
    ----------
    fit_intercept : bool, default=True
        If False, the line passes through the origin.
    copy_X : bool, default=True
        A hint only: the input is never changed.
    tol : float, default=1e-6
        Sparse X with many columns is solved by iteration, to this tolerance or to 1e-9,
        whichever is tighter.
    n_jobs : int, default=None
        The number of threads; None is all cores.
    positive : bool, default=False
        Allow no negative coefficient.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        None if the fit was ``positive``, or X had too many columns for a ``summary``.

    Examples
    --------
    >>> model = LinearRegression().fit([[1], [2], [3], [4]], [3.1, 4.9, 7.1, 8.9])
    >>> model.predict([[10]])
    array([20.7])
    >>> model.summary()
    Least squares
    term       coefficient  std error      t   p-value     2.5%   97.5%
    intercept          1.1    0.15492    7.1    0.0193  0.43344  1.7666
    x0                1.96   0.056569  34.65  0.000832   1.7166  2.2034
    rows 4, degrees of freedom 2, residual std error 0.12649, R² 0.99834
    """

    _parameter_constraints = _LeastSquares._parameter_constraints | {"n_jobs": N_JOBS}
    stored_form = _LeastSquares.stored_form | {
        "rank_": "int | none",
        "singular_": "float[_] | none",
    }

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Find the coefficients; y may have a column for each of several targets."""
        self._fit(X, y, sample_weight, alpha=0.0)
        return self

    @property
    def rank_(self) -> int | None:
        """The number of independent columns, judged apart from their units."""
        return self._details.rank

    @property
    def singular_(self) -> Floats | None:
        """The singular values of the centred X, worked out when asked for; None with ``rank_``."""
        root = self._details.root
        if root is None or root.ndim == 1:
            return root
        with one_blas_thread():
            return np.linalg.svd(root, compute_uv=False)


class Ridge(_LeastSquares):
    """Least squares with a penalty on the squared coefficients. The intercept is free.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
        The strength of the penalty: λ in Ng's course.
    fit_intercept : bool, default=True
        If False, the line passes through the origin.
    max_iter : int, default=None
    tol : float, default=1e-4
        Sparse X with many columns is solved by at most ``max_iter`` steps (ten a column by
        default), to this tolerance or to 1e-9, whichever is tighter.
    positive : bool, default=False
        Allow no negative coefficient.
    copy_X, solver, random_state
        Hints only: the input is never changed, and the data decides how it is solved.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    solver_ : {"cholesky", "qr", "sparse_cg", "active_set"}
    n_iter_ : ndarray of shape (n_targets,)
        The steps of "sparse_cg"; otherwise 1.

    Examples
    --------
    >>> Ridge(alpha=5).fit([[1], [2], [3], [4]], [2, 4, 6, 8]).coef_
    array([1.])
    """

    _parameter_constraints = _LeastSquares._parameter_constraints | {
        "alpha": [NOT_NEGATIVE, "array-like"],
        "max_iter": [None, whole(1)],
        "solver": [one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")],
        "random_state": ["random_state"],
    }
    stored_form = _LeastSquares.stored_form | {"solver_": "str", "n_iter_": "int[_]"}

    def __init__(
        self,
        alpha: Data = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Find the coefficients; y may have a column for each of several targets."""
        solution = self._fit(X, y, sample_weight, self.alpha)
        n_targets = solution.coef.shape[1]
        if n_targets == 1:  # even for a column of targets, as in scikit-learn's Ridge
            self.coef_ = self.coef_.ravel()
        self.solver_, self.n_iter_ = solution.solver, np.full(n_targets, solution.n_iter)
        return self
