"""Naive Bayes for counts, such as the words of a message.

Both models count how often each word occurs in each class, and add α to every count so that a
word never seen in a class does not rule that class out.

    multinomial   p = (count + α) / Σ (count + α)     log P(x | class) = Σ x log p
    Bernoulli     p = (count + α) / (rows + 2α)       log P(x | class) = Σ x log p + (1-x) log(1-p)

The first sees a message as so many draws of a word. The second asks only whether each word is
there, and also learns from the words that are not. Either score is linear in x, so predicting is
one matrix product, and sparse rows stay sparse.

McCallum and Nigam, "A comparison of event models for naive Bayes text classification" (1998).
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from plainlearn.bayes.rule import NaiveBayes
from plainlearn.core.affine import affine
from plainlearn.core.arrays import Data, Floats, Ints, Matrix, cached_rows, csr_from, kernel_ready
from plainlearn.core.blas import one_blas_thread
from plainlearn.core.checks import check_features
from plainlearn.core.estimator import NOT_NEGATIVE
from plainlearn.core.kernels import kernel
from plainlearn.core.moments import block_rows_for
from plainlearn.core.outputs import require_finite_answer
from plainlearn.core.priors import check_priors, log_priors
from plainlearn.core.row_access import kernel_rows
from plainlearn.core.rows import Block, Rows, add_each
from plainlearn.core.threads import map_blocks

_NEXT_TO_NOTHING = 1e-300  # stands in for α = 0, since 0 · log 0 would be NaN


class _CountNB(NaiveBayes):
    alpha: Data
    force_alpha: bool
    fit_prior: bool
    class_prior: Data
    class_count_: Floats
    feature_count_: Floats

    _parameter_constraints = {
        "alpha": [NOT_NEGATIVE, "array-like"],
        "force_alpha": ["boolean"],
        "fit_prior": ["boolean"],
        "class_prior": [None, "array-like"],
    }
    stored_form = {
        "classes_": "label[classes]",
        "class_count_": "float[classes]",
        "class_log_prior_": "float[classes]",
        "feature_count_": "float[classes, features]",
        "feature_log_prob_": "float[classes, features]",
    }

    def _estimate(self, alpha: Data) -> None:
        """Turn the counts into ``feature_log_prob_``."""
        raise NotImplementedError

    def _learn(self, rows: Rows, first: bool) -> None:
        counts = self._count(rows)
        if not first:
            counts = add_each(counts, (self.class_count_, self.feature_count_))
        self.class_count_, self.feature_count_ = counts
        seen = self.class_count_ if self.fit_prior else np.ones(len(self.classes_))
        self.class_log_prior_ = log_priors(check_priors(self.class_prior, seen))
        self._estimate(self._checked_alpha())

    def _count(self, rows: Rows) -> tuple[Floats, ...]:
        n_classes, threshold = len(rows.classes), getattr(self, "binarize", None)
        summarise = partial(_count_block, n_classes, np.nan if threshold is None else threshold)
        block_rows = block_rows_for(rows, n_classes * rows.n_features)
        class_counts, feature_counts, n_negative = rows.reduce(summarise, add_each, block_rows)
        with np.errstate(over="ignore", invalid="ignore"):
            if not np.isfinite(feature_counts.sum()):
                rows.require_finite(self)
                raise ValueError("X holds counts too large to add up in float64.")
        if n_negative:
            raise ValueError(
                f"Negative values in data passed to {type(self).__name__}, which takes counts. "
                "For measurements, use GaussianNB."
            )
        return class_counts, feature_counts

    def _checked_alpha(self) -> Floats:
        alpha, n_features = np.asarray(self.alpha, np.float64), self.feature_count_.shape[1]
        if alpha.shape not in [(), (n_features,)]:
            raise ValueError(
                f"alpha must be one number, or one for each of the {n_features} columns; "
                f"got shape {alpha.shape}."
            )
        if not (np.isfinite(alpha).all() and alpha.min() >= 0):
            raise ValueError("All values in alpha must be finite and not negative.")
        if alpha.min() < 1e-10 and not self.force_alpha:
            message = "alpha too small: setting alpha = 1.0e-10. force_alpha=True would keep it."
            warnings.warn(message, stacklevel=2)
        return np.maximum(alpha, _NEXT_TO_NOTHING if self.force_alpha else 1e-10)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on measurements, which it is not meant for
        return tags


class MultinomialNB(_CountNB):
    """Naive Bayes for how often each word, or other event, occurs.

    Parameters
    ----------
    alpha : float or array of shape (n_features,), default=1.0
        Added to every count.
    force_alpha : bool, default=True
        If False, an alpha below 1e-10 is raised to that.
    fit_prior : bool, default=True
        Take each class's probability from its share of the rows. If False, all are equal.
    class_prior : array of shape (n_classes,), default=None
        The probability of each class, if you know it.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)

    Examples
    --------
    >>> counts = [[3, 0], [0, 3]]  # of "prize" and "meeting"
    >>> MultinomialNB().fit(counts, ["spam", "work"]).predict_proba([[2, 1]])
    array([[0.8, 0.2]])
    """

    _keeps_sparse = "any order"

    def __init__(
        self,
        *,
        alpha: Data = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Data = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    def _estimate(self, alpha: Data) -> None:
        smoothed = np.add(self.feature_count_, alpha, order="F")  # the order that products want
        log_totals = np.log(smoothed.sum(axis=1, keepdims=True))
        self.feature_log_prob_ = _log_share(smoothed, log_totals)

    def predict_joint_log_proba(self, X: Data) -> Floats:
        """log P(class) + log P(x | class), for each row and class."""
        X = check_features(self, X, keep_sparse="any format", dtype=None, finite=False)
        scores = affine(X, self.feature_log_prob_.T, self.class_log_prior_)
        return require_finite_answer(self, X, scores, ruled_out=np.isinf(self.class_log_prior_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _from_stored(self, fields: dict[str, Any]) -> None:
        super()._from_stored(fields)
        self.feature_log_prob_ = np.asfortranarray(self.feature_log_prob_)


class BernoulliNB(_CountNB):
    """Naive Bayes for whether each word, or other event, occurs at all.

    Parameters
    ----------
    alpha : float or array of shape (n_features,), default=1.0
        Added to every count, of presence and of absence.
    force_alpha : bool, default=True
        If False, an alpha below 1e-10 is raised to that.
    binarize : float or None, default=0.0
        A value above this counts as present. With None, X must lie from 0 to 1 already.
    fit_prior : bool, default=True
        Take each class's probability from its share of the rows. If False, all are equal.
    class_prior : array of shape (n_classes,), default=None
        The probability of each class, if you know it.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)

    Examples
    --------
    >>> counts = [[3, 0], [0, 3]]  # of "prize" and "meeting"
    >>> BernoulliNB().fit(counts, ["spam", "work"]).predict_proba([[2, 0], [2, 1]])
    array([[0.8, 0.2],
           [0.5, 0.5]])
    """

    _keeps_sparse = "distinct"  # two entries for one word meet the threshold together
    _parameter_constraints = _CountNB._parameter_constraints | {"binarize": [None, NOT_NEGATIVE]}
    stored_form = _CountNB.stored_form | {"absence_log_prob_": "float[classes, features]"}

    def __init__(
        self,
        *,
        alpha: Data = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Data = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.binarize = binarize
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    def _estimate(self, alpha: Data) -> None:
        n_rows = self.class_count_[:, None]
        absences = n_rows - self.feature_count_
        if (absences < -1e-9 * n_rows).any():
            raise ValueError("With binarize=None, X must hold values from 0 to 1.")
        log_totals = np.log(n_rows + 2 * alpha)
        self.feature_log_prob_ = _log_share(self.feature_count_ + alpha, log_totals)
        self.absence_log_prob_ = _log_share(absences.clip(0, out=absences) + alpha, log_totals)
        self._prepare_scores()

    def _prepare_scores(self) -> None:
        """Start from a row with every word absent, and change the terms of those that are there."""
        self._all_absent = self.absence_log_prob_.sum(axis=1)
        self._log_odds = kernel_ready((self.feature_log_prob_ - self.absence_log_prob_).T)

    def predict_joint_log_proba(self, X: Data) -> Floats:
        """log P(class) + log P(x | class), for each row and class."""
        X = check_features(self, X, keep_sparse="distinct", dtype=None)
        log_odds, all_absent = self._log_odds, self.class_log_prior_ + self._all_absent
        if sparse.issparse(X):
            return affine(self._presence(X), log_odds, all_absent)
        scores = np.empty((len(X), len(all_absent)))

        def score(rows: slice) -> None:
            scores[rows] = affine(self._presence(X[rows]), log_odds, all_absent)

        with one_blas_thread(len(X) * log_odds.size):
            map_blocks(score, len(X), 2 * cached_rows(X.shape[1] + 2 * len(all_absent)))
        return scores

    def _presence(self, X: Matrix) -> Matrix:
        if self.binarize is None:
            return X
        if sparse.issparse(X):
            return csr_from(self._presence(X.data), X.indices, X.indptr, X.shape)
        return np.greater(X, np.float64(self.binarize), out=np.empty_like(X, np.float64))

    def _from_stored(self, fields: dict[str, Any]) -> None:
        super()._from_stored(fields)
        self._prepare_scores()


def _log_share(counts: Floats, log_totals: Floats) -> Floats:
    """log(counts / totals), in place."""
    return np.subtract(np.log(counts, out=counts), log_totals, out=counts)


def _count_block(n_classes: int, threshold: float, block: Block) -> tuple[Floats, Floats, int]:
    """The weight of each class, its count in each column, and how many counts were negative."""
    X, codes, weight = block.X, kernel_ready(block.y, np.intp), kernel_ready(block.weight)
    counts, threshold = np.zeros((n_classes, X.shape[1])), float(threshold)
    if sparse.issparse(X):
        n_negative = _count_sparse(kernel_rows(X), codes, weight, threshold, counts)
    else:
        n_negative = _count_dense(X, codes, weight, threshold, counts)
    return np.bincount(codes, weight, n_classes), counts, n_negative


@kernel
def _count_dense(X: Floats, codes: Ints, weight: Floats, threshold: float, counts: Floats) -> int:
    """Add each row to its own class alone; a product with 0/1 labels would visit every class."""
    n_negative = 0
    for row in range(len(X)):
        code, w = codes[row], weight[row]
        for j in range(X.shape[1]):
            count = _as_count(X[row, j], threshold)
            counts[code, j] += w * count
            n_negative += count < 0
    return n_negative


@kernel
def _count_sparse(X: Any, codes: Ints, weight: Floats, threshold: float, counts: Floats) -> int:
    values, columns, starts = X
    n_negative = 0
    for row in range(len(codes)):
        code, w = codes[row], weight[row]
        for at in range(starts[row], starts[row + 1]):
            count = _as_count(values[at], threshold)
            counts[code, columns[at]] += w * count
            n_negative += count < 0
    return n_negative


@kernel(inline=True)
def _as_count(x: float, threshold: float) -> float:
    """x itself if the threshold is NaN; else 0 or 1. Adding 0 · x lets NaN and infinity show."""
    return x if np.isnan(threshold) else (x > threshold) + 0 * x
