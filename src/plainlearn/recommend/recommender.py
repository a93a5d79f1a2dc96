"""What factors are good for once they are learned: ratings, recommendations and likenesses."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from plainlearn.core.arrays import Data, Floats, Ints, Matrix
from plainlearn.core.estimator import Estimator
from plainlearn.core.stored import require
from plainlearn.recommend.objective import Side, blank_side, estimates
from plainlearn.recommend.ratings import UNKNOWN, Ids, split_pairs


class Recommender(Estimator):
    """The fitted half of ``MatrixFactorization``, which documents the attributes."""

    user_factors_: Floats
    user_biases_: Floats

    stored_form = {
        "users_": "label[users]",
        "items_": "label[items]",
        "user_factors_": "float[users, factors]",
        "item_factors_": "float[items, factors]",
        "user_biases_": "float[users]",
        "item_biases_": "float[items]",
        "item_means_": "float[items]",
        "item_variances_": "float[items, factors]",
        "alpha_": "float[factors]",
        "ratings_": "sparse[users, items]",
        "global_mean_": "float",
        "rating_range_": "float[2]",
        "pair_names_": "plain",
        "n_iter_": "int",
        "history_": "History",
    }

    def predict(self, X: Data) -> Floats:
        """The rating that each (user, item) pair would get."""
        check_is_fitted(self)
        user, item = split_pairs(X, self.pair_names_)
        return self._ratings_at(self._users.positions(user), self._items.positions(item))

    def recommend(self, user: Any, n: int = 10, *, min_ratings: int = 1) -> list[tuple[Any, float]]:
        """The ``n`` best items that the user has not rated, as (item, predicted rating).

        Items with fewer than ``min_ratings`` ratings are left out.
        """
        check_is_fitted(self)
        row = self._users.position(user)
        scores, seen = self.item_means_ + self.item_biases_, []
        if row != UNKNOWN:
            taste = np.einsum("nk,k->n", self.item_factors_, self.user_factors_[row])
            scores = scores + taste + self.user_biases_[row]
            seen = self.ratings_.indices[self.ratings_.indptr[row] : self.ratings_.indptr[row + 1]]
        best = self._lowest(-scores, n, seen, min_ratings)  # ranked before clipping makes ties
        return self._listed(best, self._clipped(scores[best]))

    def similar_items(
        self, item: Any, n: int = 10, *, min_ratings: int = 1
    ) -> list[tuple[Any, float]]:
        """The ``n`` items whose factors are nearest to this one's, as (item, distance).

        Uncertainty counts as distance, so little-known items do not turn up by chance.
        """
        check_is_fitted(self)
        row = self._items.position(item)
        if row == UNKNOWN:
            raise ValueError(
                f"Nobody has rated the item {item!r}, so nothing is known to be like it."
            )
        gaps = (self.item_factors_ - self.item_factors_[row]) ** 2
        distances = np.sqrt((gaps + self.item_variances_ + self.item_variances_[row]).sum(axis=1))
        best = self._lowest(distances, n, [row], min_ratings)
        return self._listed(best, distances[best])

    def _keep_ratings(self, ratings: Matrix) -> None:
        self.ratings_ = ratings
        self._counts = np.bincount(ratings.indices, minlength=ratings.shape[1])

    def _sides(self) -> tuple[Side, Side]:
        users = blank_side(0, 0)._replace(factors=self.user_factors_, bias=self.user_biases_)
        items = Side(self.item_factors_, self.item_variances_, self.item_biases_, self.item_means_)
        return users, items

    def _ratings_at(self, rows: Ints, columns: Ints) -> Floats:
        known = estimates(*self._sides(), rows, columns)
        return self._clipped(known + self.global_mean_ * (columns == UNKNOWN))

    def _clipped(self, ratings: Floats) -> Floats:
        return np.clip(ratings, *self.rating_range_) if self.clip else ratings

    def _lowest(self, values: Floats, n: int, left_out: Data, min_ratings: int) -> Ints:
        """The ``n`` eligible items of lowest value. Of equals, the more often rated comes first."""
        if not isinstance(n, int | np.integer) or n < 0:
            raise ValueError(f"n is how many items to list, a whole number from 0 up; got {n!r}.")
        eligible = self._counts >= min_ratings
        eligible[left_out] = False
        if n < eligible.sum():  # sort only the contenders
            eligible &= values <= np.partition(values[eligible], n)[n]
        contenders = np.flatnonzero(eligible)
        return contenders[np.lexsort([-self._counts[contenders], values[contenders]])[:n]]

    def _listed(self, items: Ints, values: Floats) -> list[tuple[Any, float]]:
        return list(zip(self.items_[items].tolist(), values.tolist(), strict=True))

    def _from_stored(self, fields: dict[str, Any]) -> None:
        super()._from_stored(fields)
        require(len(self.users_) and len(self.items_), "A recommender needs users and items.")
        names = self.pair_names_
        is_text = isinstance(names, list) and all(isinstance(name, str) for name in names)
        require(is_text, "pair_names_ must be a list of names.")
        self._users, self._items = Ids("user", self.users_), Ids("item", self.items_)
        self._keep_ratings(self.ratings_)
