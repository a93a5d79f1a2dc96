"""The support vector machine: the widest street between two classes, in a kernel's space.

    minimise  ½ ‖w‖² + C Σ weight_i · max(0, 1 − y_i f(x_i))

    f(x) = Σ β_i K(x_i, x) + b

    y_i  the label, +1 or −1      K  the kernel: how alike two rows are (``similarity.py``)
    b    the intercept            β  the coefficients, found from the dual problem (``smo.py``)

Only rows on the street's edge or on the wrong side of it have β ≠ 0. These are the support
vectors, and the model keeps nothing else. With more classes, one machine is trained for each
pair of them (``machine.py``), and the machines vote. Wide rows that are mostly zeros are compared
only where both have a value (``rare_columns.py``).

Cortes and Vapnik, "Support-vector networks", 1995.
"""

import warnings
from collections.abc import Callable
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from plainlearn.core import checks
from plainlearn.core.arrays import Data, Floats, Ints, Matrix
from plainlearn.core.estimator import (
    CLASS_WEIGHT,
    INFINITY,
    NOT_NEGATIVE,
    POSITIVE,
    fitting,
    one_of,
    real,
    whole,
)
from plainlearn.core.history import Iterative, Training
from plainlearn.core.moments import block_moments, require_squarable
from plainlearn.core.rows import Block
from plainlearn.core.threads import map_items
from plainlearn.svm import voting
from plainlearn.svm.decisions import LocalCache, SupportVectors
from plainlearn.svm.machine import Machine, Problem, side_by_side
from plainlearn.svm.points import Points, cheapest_form

_MEGABYTE = 2**17  # in float64 values


class SVC(ClassifierMixin, Iterative, SupportVectors):
    """A support vector classifier with a kernel.

    Training time grows with rows × support vectors; beyond a few hundred thousand rows, use
    ``LinearSVC``.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a row on the wrong side of the margin. Lower values smooth more.
    kernel : "rbf", "linear", "poly", "sigmoid", "precomputed" or callable, default="rbf"
        With "precomputed", X is the kernel between its rows and the training rows. A callable
        takes two sets of rows, of any type, and returns that matrix.
    degree : int, default=3
        The power of the "poly" kernel.
    gamma : "scale", "auto" or float, default="scale"
        A Gaussian of width σ has ``gamma = 1 / (2σ²)``. "scale" is one over the sum of the
        columns' variances, and "auto" one over their number.
    coef0 : float, default=0.0
        The constant in the "poly" and "sigmoid" kernels.
    shrinking : bool, default=True
        A hint, with no effect on the answer.
    tol : float, default=1e-3
        How far, in units of the margin, rows may be from where the optimum requires.
    cache_size : float, default=200
        The most megabytes of kernel values to hold.
    class_weight : dict, "balanced" or None, default=None
        Multiplies C for each class.
    verbose : bool, default=False
        Whether to print the loss after each round.
    max_iter : int, default=-1
        The most steps for each pair of classes. -1 allows ten million, or 100 a row if more.
    decision_function_shape : "ovr" or "ovo", default="ovr"
        Whether ``decision_function`` has a column for each class, or for each pair of classes.
    break_ties : bool, default=False
        Whether a tied vote goes to the more confident class, and not to the first.
    random_state : int, RandomState or None, default=None
        Unused, since the fit is deterministic.

    Attributes
    ----------
    classes_, class_weight_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_support,)
        Which training rows are support vectors, class by class.
    support_vectors_ : ndarray of shape (n_support, n_features)
        A CSR array if X was sparse. Empty for a precomputed or callable kernel.
    n_support_ : ndarray of shape (n_classes,)
    dual_coef_ : ndarray of shape (n_classes - 1, n_support)
        Each support vector's β against each of the other classes.
    intercept_ : ndarray of shape (n_pairs,)
    coef_ : ndarray of shape (n_pairs, n_features)
        The weights w. Only with the linear kernel.
    gamma_ : float
    n_iter_ : ndarray of shape (n_pairs,)
    fit_status_ : int
        0, or 1 if the fit stopped short.
    shape_fit_ : tuple of int
    history_ : History
        Minus the dual objective after each round, summed over the pairs of classes.

    Examples
    --------
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "differ", "differ"]
    >>> SVC().fit(X, y).predict([[0.9, 0.8], [0.1, 0.9]]).tolist()
    ['same', 'differ']
    >>> SVC(kernel="linear", C=10).fit([[0], [1], [3], [4]], [0, 0, 1, 1]).support_vectors_
    array([[1.],
           [3.]])
    """

    _parameter_constraints = {
        "C": [POSITIVE, INFINITY],
        "kernel": [one_of("linear", "poly", "rbf", "sigmoid", "precomputed"), callable],
        "degree": [whole(0, 1000)],
        "gamma": [one_of("scale", "auto"), NOT_NEGATIVE],
        "coef0": [real(None, closed="neither")],
        "shrinking": ["boolean"],
        "tol": [POSITIVE],
        "cache_size": [POSITIVE],
        "class_weight": CLASS_WEIGHT,
        "verbose": ["verbose"],
        "max_iter": [whole(-1)],
        "decision_function_shape": [one_of("ovr", "ovo")],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train one machine for each pair of classes, and keep their support vectors."""
        given, X = X, self._check_training_rows(X)
        self.classes_, codes = checks.check_labels(self, y, X.shape[0])
        weight = checks.check_weights(sample_weight, X.shape[0])
        members, costs = self._weigh(codes, weight)

        points, origin = self._place(X, weight, np.flatnonzero(costs))
        problem = Problem(points, costs, self.tol, self.cache_size * _MEGABYTE, self.max_iter)
        machines = [Machine(problem, *pair) for pair in combinations(members, 2)]

        with self._training(given, y, None) as training:
            self._train(machines, training, lambda: self._model_of(machines, X, codes, origin))
            self.__dict__.update(self._model_of(machines, X, codes, origin))
        return self

    def _check_training_rows(self, X: Data) -> Matrix:
        """X as numbers; for a callable kernel, its kernel matrix."""
        for stale in "coef_", "_callable", "n_features_in_", "feature_names_in_":
            self.__dict__.pop(stale, None)
        if callable(self.kernel):
            self._callable = self.kernel, X
            matrix = self._call_kernel(X)
            self.shape_fit_: Any = getattr(X, "shape", (len(matrix),))
            if len(self.shape_fit_) == 2:
                self.n_features_in_ = self.shape_fit_[1]
            return matrix
        if self.kernel == "precomputed" and sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        X = checks.check_features(self, X, fitting=True, keep_sparse=True)
        self.shape_fit_ = X.shape
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"Precomputed matrix must be a square matrix; its shape is {X.shape}.")
        return X

    def _weigh(self, codes: Ints, weight: Floats) -> tuple[list[Ints], Floats]:
        """Each class's rows, without those of no weight; and each row's own C."""
        totals = np.bincount(codes, weight)
        self.class_weight_ = checks.class_factors(self.class_weight, self.classes_, totals)
        weight = weight * self.class_weight_[codes]
        members = [np.flatnonzero((codes == code) & (weight > 0)) for code in range(len(totals))]
        if sum(len(rows) > 0 for rows in members) < 2:
            raise ValueError("SVC needs two classes or more with some weight, but got 1 class.")
        return members, np.multiply(weight, self.C, out=weight, where=weight > 0)

    def _place(self, X: Matrix, weight: Floats, counted: Ints) -> tuple[Points, Floats | None]:
        """The rows in the kernel's space, and where they are measured from."""
        if isinstance(self.kernel, str) and self.kernel != "precomputed":
            X = cheapest_form(X)
        self.gamma_ = self._choose_gamma(X, weight)
        self._kernel = self._chosen_kernel()
        origin = self._kernel.origin(X, counted)
        return Points(self._kernel, X, origin, sparse.issparse(X)), origin

    def _choose_gamma(self, X: Matrix, weight: Floats) -> float:
        if self.kernel not in ("rbf", "poly", "sigmoid"):
            return 0.0
        if self.gamma != "scale":
            return 1 / X.shape[1] if self.gamma == "auto" else float(self.gamma)
        moments = block_moments(Block(X, None, weight))
        require_squarable(self, moments)
        return float(1 / (moments.variance[moments.varies].sum() or 1))

    def _train(self, machines: list[Machine], training: Training, fitted: Callable) -> None:
        """Advance the machines round by round, until all are done."""
        at_once = side_by_side(machines)
        while unfinished := [machine for machine in machines if not machine.done]:
            map_items(Machine.improve, unfinished, at_once)
            for machine in unfinished:
                if machine.is_stuck:
                    machine.rescue()  # one at a time, since each copies its rows
            loss = sum(machine.loss for machine in machines)
            if self.verbose:
                print(f"Round {len(training.history.loss) + 1}: loss {loss:.8g}")
            if training.step(loss, fitted=fitted):
                return
        if short := [machine for machine in machines if not machine.converged]:
            warnings.warn(
                f"Solver terminated early, after {short[0].steps} steps. Scale the columns with "
                "StandardScaler, lower C, or raise max_iter.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _model_of(self, machines: list[Machine], X: Matrix, codes: Ints, origin: Any) -> dict:
        """The fitted attributes, in scikit-learn's layout."""
        n_classes, kernel = len(self.classes_), self._kernel
        sign = -1 if n_classes == 2 else 1  # a lone machine is positive for the second class
        support, dual_coef = voting.gather_coefficients(machines, codes, n_classes)
        fitted = {
            "support_": support.astype(np.int32),
            "support_vectors_": np.empty((0, 0)) if kernel.name == "precomputed" else X[support],
            "n_support_": np.bincount(codes[support], minlength=n_classes).astype(np.int32),
            "dual_coef_": sign * dual_coef,
            "intercept_": sign * np.array([machine.intercept for machine in machines]),
            "n_iter_": np.array([machine.steps for machine in machines], np.int64),
            "fit_status_": int(not all(machine.converged for machine in machines)),
            "_packed": LocalCache(),
        }
        if kernel.name == "linear":
            order: Any = "F" if sparse.issparse(X) else "C"  # sparse rows read it by column
            coef = fitted["coef_"] = np.empty((len(machines), X.shape[1]), order=order)
            for pair, machine in enumerate(machines):
                coef[pair] = sign * machine.weights()
            fitted["intercept_"] -= 0 if origin is None else coef @ origin
        return fitted

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags
