"""Collaborative filtering: a rating is the match between a user's tastes and an item's traits.

Nobody says what the tastes and traits are. Each user and each item gets a few numbers, its
factors, chosen so that their dot products reproduce the ratings that exist. The same products
then fill in the ratings that do not. ``objective.py`` has the cost, ``als.py`` lowers it, and
``recommender.py`` answers questions with the result.
"""

import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from plainlearn.core.arrays import Data, Floats, Matrix
from plainlearn.core.checks import check_targets
from plainlearn.core.estimator import NOT_NEGATIVE, fitting, one_of, whole
from plainlearn.core.history import Iterative
from plainlearn.recommend import objective
from plainlearn.recommend.als import solve_side
from plainlearn.recommend.objective import FixedPenalty, LearnedPenalty, Side, blank_side
from plainlearn.recommend.ratings import (
    UNKNOWN,
    Ids,
    as_ids,
    column_names,
    overwritten,
    rating_matrix,
    save_memory,
    split_pairs,
    spread_of,
)
from plainlearn.recommend.recommender import Recommender


class MatrixFactorization(RegressorMixin, Iterative, Recommender):
    """Predicts ratings, and recommends items, from the ratings that users have given.

    Users and items are ids of any type. A pair that was rated several times counts once, with its
    mean rating. An unknown user gets each item's standing, and an unknown item the user's usual
    rating. Andrew Ng's model is ``MatrixFactorization(alpha=λ, center="item", biases=False)``.

    Parameters
    ----------
    n_factors : int, default=10
        How many numbers describe each user and each item.
    alpha : "auto" or float, default="auto"
        The penalty on the factors. "auto" learns one for each factor, on any rating scale.
    center : "global", "item" or None, default="global"
        The mean that is taken out first: of all ratings, of each item's own, or none. With
        "item", a film with a single five-star rating stands at five stars. With None, an unknown
        user's ratings lie near zero, which is why the mean is taken out.
    biases : bool, default=True
        Whether to learn how generous each user is, and how well liked each item.
    bias_alpha : float, default=5.0
        The penalty on the biases: as if each user and item had this many more, average ratings.
    clip : bool, default=True
        Whether to keep predictions between the lowest and the highest rating seen.
    max_iter : int, default=200
        The most sweeps, each over all items and then all users.
    tol : float, default=5e-4
        Stop when a sweep improves the fit by less than this share.
    random_state : int, RandomState or None, default=None
        Seeds the starting factors.

    Attributes
    ----------
    users_, items_ : ndarray
        The ids, in the order of the rows below.
    user_factors_, item_factors_ : ndarray of shape (n_users or n_items, n_factors)
    user_biases_, item_biases_ : ndarray of shape (n_users or n_items,)
    item_means_ : ndarray of shape (n_items,)
        What ``center`` took out.
    item_variances_ : ndarray of shape (n_items, n_factors)
        How uncertain each item's factors are. Zero unless ``alpha="auto"``.
    alpha_ : ndarray of shape (n_factors,)
        The penalty on each of a user's factors.
    ratings_ : sparse matrix of shape (n_users, n_items)
        Who rated what. It is saved with the model, to leave out what a user has seen.
    global_mean_ : float
    rating_range_ : ndarray of shape (2,)
    pair_names_ : list of str
        The names of the user and item columns, if ``X`` had any.
    n_iter_ : int
    history_ : History
        The loss per rating after each sweep: the cost, or with ``alpha="auto"`` a bound on the
        negative log-likelihood.

    Examples
    --------
    >>> ratings = {
    ...     "Ann": {"Amélie": 5, "Notting Hill": 5, "Die Hard": 1, "Heat": 1},
    ...     "Bob": {"Amélie": 5, "Notting Hill": 4, "Die Hard": 1, "Heat": 2},
    ...     "Cat": {"Amélie": 1, "Notting Hill": 1, "Die Hard": 5, "Heat": 5},
    ...     "Dan": {"Amélie": 1, "Die Hard": 5},
    ... }
    >>> pairs = [(user, film) for user in ratings for film in ratings[user]]
    >>> stars = [ratings[user][film] for user, film in pairs]
    >>> model = MatrixFactorization(random_state=0).fit(pairs, stars)
    >>> [film for film, rating in model.recommend("Dan")]
    ['Heat', 'Notting Hill']
    >>> model.similar_items("Heat", 1)
    [('Die Hard', ...)]
    >>> model.fold_in([("Eve", "Amélie")], [5]).recommend("Eve", 1)
    [('Notting Hill', ...)]
    """

    _parameter_constraints = {
        "n_factors": [whole(1)],
        "alpha": [one_of("auto"), NOT_NEGATIVE],
        "center": [one_of("global", "item"), None],
        "biases": ["boolean"],
        "bias_alpha": [NOT_NEGATIVE],
        "clip": ["boolean"],
        "max_iter": [whole(1)],
        "tol": [NOT_NEGATIVE],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_factors: int = 10,
        *,
        alpha: float | str = "auto",
        center: str | None = "global",
        biases: bool = True,
        bias_alpha: float = 5.0,
        clip: bool = True,
        max_iter: int = 200,
        tol: float = 5e-4,
        random_state: Any = None,
    ) -> None:
        self.n_factors = n_factors
        self.alpha = alpha
        self.center = center
        self.biases = biases
        self.bias_alpha = bias_alpha
        self.clip = clip
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    @fitting
    def fit(self, X: Data, y: Data, *, X_val: Data = None, y_val: Data = None) -> Self:
        """Learn from ``X``, one (user, item) pair a row, and ``y``, their ratings.

        ``X`` is a list of pairs, or an array or data frame with two columns. ``X_val`` and
        ``y_val`` add a validation loss to ``history_``.
        """
        self._users, self._items, by_user = self._read(X, y)
        self.pair_names_ = column_names(X)
        users, items = self._start(by_user)
        penalty = self._penalty(by_user)
        self._adopt(by_user, users, items)  # the sweeps work in place
        save_memory(by_user)
        by_item = by_user.T.tocsr()

        def sweep() -> float:
            """Solve the items, then the users. Return the squared error that is left."""
            self.alpha_, noise = penalty.user_alpha, penalty.noise
            exactly = self.center is None  # a mean left in would dwarf the tastes, and hide them
            solve_side(by_item, items, users, self._and_bias(penalty.item_alpha), noise, exactly)
            return solve_side(by_user, users, items, self._and_bias(self.alpha_), noise, exactly)

        with self._training(X, y, self.max_iter) as training:
            validation_error = self._validator(X_val, y_val)
            for _ in range(penalty.head_start):
                sweep()
            before = np.inf
            for step in range(self.max_iter):
                loss = penalty.review(users, items, sweep(), by_user.nnz)
                self.n_iter_ = step + 1
                held_out = validation_error and penalty.loss_of_errors(validation_error())
                stop = training.step(loss, validation_loss=held_out)
                if stop or penalty.has_settled(before, loss, self.tol):
                    break
                before = loss
            else:
                advice = f"The factors were still improving after max_iter={self.max_iter} sweeps."
                warnings.warn(advice, ConvergenceWarning, stacklevel=3)
        return self

    @fitting
    def fold_in(self, X: Data, y: Data) -> Self:
        """Add new users, or new ratings by known users, without a refit.

        Only these users change. A new rating replaces the same pair's old one. Ratings of unknown
        items are skipped with a warning, since an item's factors take a refit.
        """
        check_is_fitted(self)
        user, item = split_pairs(X, self.pair_names_)
        y = check_targets(self, y, len(user))
        self._users = self._users.extended(user)
        rows, columns = self._users.positions(user), self._items.positions(item)
        known = columns != UNKNOWN
        if not known.any():
            raise ValueError(
                "None of these items was seen in fit, so they say nothing of the user."
            )
        if not known.all():
            warnings.warn(f"Skipped {np.sum(~known)} rating(s) of unknown items.", stacklevel=3)
        shape = len(self._users), len(self._items)
        new = rating_matrix(rows[known], columns[known], y[known], shape)
        self.users_ = self._users.labels
        self._keep_ratings(overwritten(self.ratings_, new))

        changed = np.unique(rows)
        solved = blank_side(len(changed), len(self.alpha_))
        items, penalties = self._sides()[1], self._and_bias(self.alpha_)
        solve_side(self.ratings_[changed], solved, items, penalties, 0, exactly=True)
        added = shape[0] - len(self.user_biases_)
        self.user_factors_ = np.pad(self.user_factors_, [(0, added), (0, 0)])
        self.user_biases_ = np.pad(self.user_biases_, (0, added))
        self.user_factors_[changed], self.user_biases_[changed] = solved.factors, solved.bias
        return self

    def cost_and_gradient(
        self, parameters: Data, X: Data, y: Data, *, users: Iterable = (), items: Iterable = ()
    ) -> tuple[float, Floats]:
        """The cost J at any parameters, and its gradient. The model need not be fitted.

        ``parameters`` is flat: the items' factors row by row, then the users', and with ``biases``
        the items' and the users' biases. Ids are in sorted order; ``users`` and ``items`` add
        ids that have no rating. With ``alpha="auto"``, J has the α that a fit starts from.
        """
        self._validate_params()
        *_, ratings = self._read(X, y, users, items)
        sides = self._start(ratings)
        objective.unflatten(np.asarray(parameters, np.float64), *sides, biases=self.biases)
        penalty = self._penalty(ratings)
        return objective.cost_and_gradient(
            ratings, *sides, penalty.user_alpha[0], penalty.bias_alpha
        )

    def initial_parameters(
        self, X: Data, y: Data, *, users: Iterable = (), items: Iterable = ()
    ) -> Floats:
        """The random parameters that a fit starts from, laid out for ``cost_and_gradient``."""
        self._validate_params()
        *_, ratings = self._read(X, y, users, items)
        return objective.flatten(*self._start(ratings), biases=self.biases)

    def _read(
        self, X: Data, y: Data, more_users: Iterable = (), more_items: Iterable = ()
    ) -> tuple[Ids, Ids, Matrix]:
        user, item = split_pairs(X)
        y = check_targets(self, y, len(user))
        users = Ids.found_in("user", user, as_ids(more_users))
        items = Ids.found_in("item", item, as_ids(more_items))
        shape = len(users), len(items)
        return users, items, rating_matrix(users.positions(user), items.positions(item), y, shape)

    def _start(self, ratings: Matrix) -> tuple[Side, Side]:
        """Random factors: equal ones would stay equal."""
        users, items = (blank_side(size, self.n_factors) for size in ratings.shape)
        deviation = objective.first_variance(spread_of(ratings), self.n_factors) ** 0.5
        random = check_random_state(self.random_state)
        for side in (users, items):
            for factor in side.factors.T:  # one at a time, to need no second copy
                factor[:] = random.normal(0, deviation, len(factor))
        items.mean[:] = objective.item_means(ratings, self.center)
        return users, items

    def _penalty(self, ratings: Matrix) -> FixedPenalty:
        bias_alpha = self.bias_alpha if self.biases else None
        if isinstance(self.alpha, str):
            return LearnedPenalty(spread_of(ratings), bias_alpha, self.n_factors)
        return FixedPenalty(self.alpha, bias_alpha, self.n_factors)

    def _and_bias(self, alphas: Floats) -> Floats:
        """The penalty on each unknown of one user or item."""
        return np.append(alphas, self.bias_alpha) if self.biases else alphas

    def _adopt(self, ratings: Matrix, users: Side, items: Side) -> None:
        self.users_, self.items_ = self._users.labels, self._items.labels
        self.user_factors_, _, self.user_biases_, _ = users
        self.item_factors_, self.item_variances_, self.item_biases_, self.item_means_ = items
        self._keep_ratings(ratings)
        self.global_mean_ = float(ratings.data.mean())
        self.rating_range_ = np.array([ratings.data.min(), ratings.data.max()])

    def _validator(self, X: Data, y: Data) -> Any:
        """A function that gives the current mean squared error on these ratings, if any."""
        if (X is None) != (y is None):
            raise ValueError("X_val and y_val go together: give both, or neither.")
        if X is None:
            return None
        user, item = split_pairs(X, self.pair_names_)
        y = check_targets(self, y, len(user))
        rows, columns = self._users.positions(user), self._items.positions(item)
        return lambda: np.mean((self._ratings_at(rows, columns) - y) ** 2)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.two_d_array = False  # pairs of ids, not features
        return tags
