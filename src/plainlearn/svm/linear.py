"""The linear support vector machine: the boundary with the widest margin.

Give each row a side t, 1 or -1, and a score z = b + w·x. The margin is the band where |z| < 1,
and its width is 2 / ‖w‖. The fit trades that width against the rows that stray into it:

    ½ Σ w²  +  C · Σ weight · max(0, 1 - tz)^p        p = 1 (hinge) or 2 (squared hinge)

The intercept b is free, so moving the data moves the boundary with it. The squared hinge is a
parabola in pieces, and Newton's method (``core/newton.py``) ends once it has found which rows are
inside the margin. With many columns, sweeps over the rows' pulls are quicker. The hinge's corner
and nearly hard margins need the method of multipliers. Both are in ``linear_dual.py``, and
``_quickest_first`` chooses. One margin for all classes is in ``crammer_singer.py``.

Sources: Cortes and Vapnik, "Support-vector networks" (1995); Keerthi and DeCoste, "A modified
finite Newton method for fast solution of large scale linear SVMs" (2005).
"""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np

from plainlearn.core.arrays import Data, Floats, Ints
from plainlearn.core.estimator import CLASS_WEIGHT, POSITIVE, fitting, one_of, whole
from plainlearn.core.linear_classifier import LinearClassifier
from plainlearn.core.losses import RowLosses, hinge_loss, squared_hinge_loss
from plainlearn.core.moments import measure
from plainlearn.core.newton import Round, has_few_columns, is_plain, until_optimal
from plainlearn.core.objective import CostInTheOpen, Objective, one_vs_all, positive_classes
from plainlearn.core.rows import Rows
from plainlearn.core.subspace import Space, smallest_space
from plainlearn.core.threads import map_items
from plainlearn.svm.crammer_singer import all_classes_at_once, worst_shortfall
from plainlearn.svm.linear_dual import PATIENCE, CentredRows, Margin, by_coordinates, by_multipliers

LOSSES = {"hinge": hinge_loss, "squared_hinge": squared_hinge_loss}
MANY_COLUMNS = 100  # beyond which a Hessian is no longer cheap


class LinearSVC(CostInTheOpen, LinearClassifier):
    """A linear support vector machine. With more than two classes, each faces all the others.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default "l2"
        "l1" puts Σ|w| in place of ½Σw², and sets some weights to zero. It needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default "squared_hinge"
        The hinge gives the same model as ``SVC(kernel="linear")`` on two classes.
    tol : float, default 1e-4
        The cost ends within ``tol**2`` of its least value, relatively; for the hinge, ``tol/100``.
    C : float, default 1.0
        The price of straying into the margin.
    multi_class : {"ovr", "crammer_singer"}, default "ovr"
        "crammer_singer" fits all classes together, and ignores ``penalty`` and ``loss``.
    fit_intercept : bool, default True
        The intercept is never penalised.
    class_weight : dict or "balanced", optional
        Multiplies C for each class's rows; where one class faces several, in that contest only.
    max_iter : int, default 1000
        The most rounds for each class.
    dual, intercept_scaling, random_state, verbose
        Accepted for scikit-learn's sake. Every route leads to the same optimum.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : int
        The most rounds that any class took.
    history_ : History
        The cost (as in ``cost_and_gradient``) after each round, of one class or of all.

    Examples
    --------
    >>> model = LinearSVC(loss="hinge", C=100).fit([[101], [102], [106], [109]], [0, 0, 1, 1])
    >>> model.decision_function([[102], [104], [106]]).round(3) + 0
    array([-1.,  0.,  1.])
    """

    _parameter_constraints = {
        "penalty": [one_of("l1", "l2")],
        "loss": [one_of(*LOSSES)],
        "dual": ["boolean", one_of("auto")],
        "tol": [POSITIVE],
        "C": [POSITIVE],
        "multi_class": [one_of("ovr", "crammer_singer")],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [POSITIVE],
        "class_weight": CLASS_WEIGHT,
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "max_iter": [whole(0)],
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter

    @fitting
    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        X_val: Data = None,
        y_val: Data = None,
    ) -> Self:
        """Find each class's boundary. ``X_val`` and ``y_val`` are only for ``history_``."""
        options = {} if self._is_joint else {"class_weight": None}  # or each contest applies it
        rows = self._labelled_rows(X, y, sample_weight, finite=False, **options)
        held_out = self._validation_rows(X_val, y_val, target="labels", classes=self.classes_)
        self._require_weighted_classes(rows, sample_weight)
        moments = measure(self, rows)
        objective = self._objective(rows).centred(moments)
        space = smallest_space(objective, moments)

        theta, is_optimal, self.n_iter_ = objective.zeros(), False, 0
        with self._training(X, y, None) as training:
            record = self._recorder(training, objective, moments.weight, held_out)
            for reached in space.follow(self._rounds(space)):
                theta, is_optimal = reached.theta, reached.is_optimal
                if record(theta, reached.cost) or is_optimal:
                    break
            else:
                self._warn_stopped_short("Raise max_iter, lower C, or scale the columns.")
            self.__dict__.update(self._attributes(objective.to_user(theta)))
            self.n_iter_ = min(self.n_iter_, len(training.history.loss))
        return self

    @property
    def _is_joint(self) -> bool:
        return self.multi_class == "crammer_singer"

    def _rounds(self, space: Space) -> Iterator[Round]:
        if not self._is_joint or space.objective.n_outputs == 1:
            return self._each_against_the_rest(space)
        self.n_iter_ = self.max_iter  # until the history says how many it took
        rounds = all_classes_at_once(space.objective, space.moments, self.tol)
        return until_optimal(rounds, self.max_iter)

    def _each_against_the_rest(self, space: Space) -> Iterator[Round]:
        """The outputs go side by side, unless one alone keeps the cores busy. Then they queue."""
        objective: Any = space.objective
        is_small = is_plain(objective) and has_few_columns(objective)
        centred = None if is_small or not _is_broad(objective) else CentredRows.of(space)
        factors, outputs = self._contest_factors(objective.rows), range(objective.n_outputs)
        searches = [_quickest_first(self._margin(space, k, factors[k]), centred) for k in outputs]
        n_jobs = None if objective.rows.X.size > 1 << 14 else 1  # waking a thread takes time too
        theta, is_optimal = objective.zeros(), [False for _ in outputs]
        costs = [space.moments.weight for _ in outputs]  # at zero, every row falls short by 1
        for group in [list(outputs)] if is_small or centred else [[one] for one in outputs]:
            for n_rounds in range(1, self.max_iter + 1):
                news = map_items(next, [searches[output] for output in group], n_jobs)
                for output, reached in zip(group, news, strict=True):
                    theta[output], costs[output], is_optimal[output] = reached
                    if is_optimal[output] or n_rounds == self.max_iter:
                        searches[output].close()  # which frees its memory
                self.n_iter_ = max(self.n_iter_, n_rounds)
                yield Round(theta.copy(), sum(costs), all(is_optimal))
                if not (group := [output for output in group if not is_optimal[output]]):
                    break

    def _margin(self, space: Space, output: int, factors: Floats) -> Margin:
        """The contest of one output's class with the rest, whose rows weigh by ``factors``."""
        rows: Any = space.objective.rows
        positives = positive_classes(len(self.classes_))[output : output + 1]
        if self.class_weight is not None and not self._is_joint:
            rows = replace(rows, weight=rows.weight * factors[rows.y])
        is_squared = self.loss == "squared_hinge" and not self._is_joint
        loss = partial(one_vs_all, squared_hinge_loss if is_squared else hinge_loss, positives)
        alone = replace(space.objective, rows=rows, loss=loss, n_outputs=1)
        return Margin(alone, space.moments, positives[0], is_squared, self.tol)

    def _objective(self, rows: Rows) -> Objective:
        positives, free = positive_classes(len(rows.classes)), self._all_free(rows)
        if self._is_joint and len(positives) > 1:
            return Objective(rows, worst_shortfall, len(positives), free, 1 / self.C)
        if self._is_joint:  # two classes get w/2 and -w/2: the hinge, with half the penalty
            hinge = partial(one_vs_all, hinge_loss, positives)
            return Objective(rows, hinge, 1, free, 0.5 / self.C)
        if self.penalty == "l1" and self.loss == "hinge":
            raise ValueError(
                'penalty="l1" with loss="hinge" is not supported; use "squared_hinge".'
            )
        loss = partial(one_vs_all, LOSSES[self.loss], positives)
        return Objective(rows, loss, len(positives), free, **{self.penalty: 1 / self.C})

    def _objective_on(self, X: Data, y: Data) -> Objective:
        if self._is_joint:
            return self._objective(self._rows_to_score(X, y))
        rows = self._rows_to_score(X, y, class_weight=None)
        positives, factors = positive_classes(len(rows.classes)), self._contest_factors(rows).T

        def loss(scores: Floats, codes: Ints) -> RowLosses:
            each, slope = LOSSES[self.loss](scores.ravel(), (codes[:, None] == positives).ravel())
            weighted = factors[codes] * np.reshape([each, slope], (2, *scores.shape))
            return RowLosses(weighted[0].sum(axis=1), weighted[1])

        return replace(self._objective(rows), loss=loss)


def _quickest_first(margin: Margin, centred: CentredRows | None) -> Generator[Round, None, None]:
    """The quickest method first; if it has not arrived in good time, a surer one."""
    objective: Any = margin.objective
    is_wide = centred is not None and _is_broad(objective, rows_per_column=2)
    if centred and is_wide:
        yield from islice(by_coordinates(margin, centred), 200)
    elif centred and not (margin.is_squared and objective.rows.X.size < 1 << 18):
        # Sweeps crawl if far more rows pull than there are weights to hold them.
        yield from islice(by_coordinates(margin, centred, 3 * objective.rows.n_features), 50)
    if margin.is_squared and not is_wide:
        is_loose = is_plain(objective) and not has_few_columns(objective)  # and so needs more
        patience = None if objective.l1 else PATIENCE * (4 if is_loose else 1)
        yield from islice(margin.by_newton(0.0, 1.0, None), patience)
    yield from by_multipliers(margin)


def _is_broad(objective: Any, rows_per_column: int = 50) -> bool:
    """Whether sweeps suit the problem: it has many columns, and values for few rows of them."""
    n_features = objective.rows.n_features
    filled_rows = objective.rows.X.size / n_features
    return not objective.l1 and n_features > max(MANY_COLUMNS, filled_rows / rows_per_column)
