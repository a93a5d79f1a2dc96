"""A weighted vote: each model picks one class for a row, and the pick counts by its say.

votes[k] = the say of the models that picked class k / the say of all of them
"""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from plainlearn.core.arrays import Array, Data, Floats, Ints, Matrix
from plainlearn.core.checks import check_features, check_labels
from plainlearn.trees.decision_tree import DecisionTreeClassifier
from plainlearn.trees.growing.examples import check_columns
from plainlearn.trees.routing import Router, check_rows


class WeightedVote(ClassifierMixin):
    """The answers of a classifier whose ``estimators_`` have the says ``estimator_weights_``."""

    def _check(self, X: Data, fitting: bool = False) -> Matrix:
        if self.estimator is None or type(self.estimator) is DecisionTreeClassifier:
            return check_columns(self, X, self.estimator) if fitting else check_rows(self, X)
        checked = check_features(self, X, fitting=fitting, keep_sparse=True, finite=False)
        if not sparse.issparse(X):
            return checked
        # Other models get the kind of sparse matrix that the user chose for them.
        checked = sparse.csr_matrix(checked) if isinstance(X, sparse.spmatrix) else checked
        return checked.tocsc() if X.format == "csc" else checked

    def _choices(self, model: Any, X: Floats) -> Ints:
        """The position in ``classes_`` of the model's answer for each row."""
        return check_labels(self, model.predict(X), X.shape[0], self.classes_)[1]

    def _staged_votes(self, X: Floats) -> Iterator[Floats]:
        """Each class's share of the vote on each row, after every round."""
        votes, total = np.zeros((X.shape[0], self.n_classes_)), 0.0
        for model, say in zip(self.estimators_, self.estimator_weights_, strict=False):
            votes[np.arange(len(votes)), self._choices(model, X)] += say
            total += say
            yield votes / total

    def _votes(self, X: Data) -> Floats:
        """The last of the staged votes. Trees are walked all together, as in a forest."""
        X = self._check(X)
        if any(type(model) is not DecisionTreeClassifier for model in self.estimators_):
            return deque(self._staged_votes(X), maxlen=1)[0]
        trees = [model.tree_ for model in self.estimators_]
        says = self.estimator_weights_[: len(trees)].tolist()

        def build() -> Router:
            ballots, shares = np.eye(self.n_classes_), np.divide(says, np.mean(says))
            winners = [tree.value[:, 0].argmax(axis=1) for tree in trees]
            return Router(
                trees, (share * ballots[w] for share, w in zip(shares, winners, strict=True))
            )

        return self._router_cache.get([trees, says], build).mean(self, X)

    def _as_scores(self, votes: Floats) -> Floats:
        """A vote counts 1 for its class and -1 / (K - 1) for every other."""
        scores = votes - (1 - votes) / max(self.n_classes_ - 1, 1)
        return scores[:, 1] - scores[:, 0] if self.n_classes_ == 2 else scores

    def _as_probabilities(self, votes: Floats) -> Floats:
        odds = _settled(votes)
        odds *= self.n_classes_ / max(self.n_classes_ - 1, 1) ** 2  # at most 2, so exp is safe
        np.exp(odds, out=odds)
        odds /= np.einsum("ij->i", odds)[:, np.newaxis]
        return odds

    def _as_classes(self, votes: Floats) -> Array:
        return self.classes_[_settled(votes).argmax(axis=1)]

    def decision_function(self, X: Data) -> Floats:
        """Each class's score; for two classes, one score that is positive for the second."""
        return self._as_scores(self._votes(X))

    def predict_proba(self, X: Data) -> Floats:
        """The softmax of the scores. It ranks rows well, but stays close to 1 / K."""
        return self._as_probabilities(self._votes(X))

    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of ``predict_proba``."""
        return np.log(self.predict_proba(X))

    def predict(self, X: Data) -> Array:
        """The class that wins the vote on each row."""
        return self._as_classes(self._votes(X))

    def staged_decision_function(self, X: Data) -> Iterator[Floats]:
        """``decision_function`` after each round."""
        return map(self._as_scores, self._staged_votes(self._check(X)))

    def staged_predict_proba(self, X: Data) -> Iterator[Floats]:
        """``predict_proba`` after each round."""
        return map(self._as_probabilities, self._staged_votes(self._check(X)))

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """``predict`` after each round."""
        return map(self._as_classes, self._staged_votes(self._check(X)))

    def staged_score(self, X: Data, y: Data, sample_weight: Data = None) -> Iterator[float]:
        """The accuracy after each round."""
        for predicted in self.staged_predict(X):
            yield accuracy_score(y, predicted, sample_weight=sample_weight)


def _settled(votes: Floats) -> Floats:
    """Round in place, so that votes a hair apart tie, in the classes as in the probabilities."""
    votes += 2.0**20  # leaves 32 bits after the point
    votes -= 2.0**20
    return votes


class Tally:
    """The running vote on some rows whose classes are known."""

    def __init__(self, labels: Ints, weight: Floats, n_classes: int) -> None:
        self.labels, self.weight = labels, weight / weight.sum()
        self.votes = np.zeros((len(labels), n_classes))
        self.row_starts = np.arange(len(labels)) * n_classes

    def add(self, chosen: Ints, say: float) -> float:
        """Count one more model's votes. Return the share of the weight that is now wrong."""
        self.votes.ravel()[self.row_starts + chosen] += say
        return float(self.weight @ (self.votes.argmax(axis=1) != self.labels))
