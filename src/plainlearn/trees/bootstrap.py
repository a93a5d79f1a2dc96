"""Samples drawn with replacement, kept as counts: a row drawn twice is a row of weight 2.

A sample of n rows holds about 63% of them, so its tree has that much less to search. The other
rows are *out of its bag*, and test it.
"""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from plainlearn.core.arrays import Array, Floats, Ints
from plainlearn.trees.growing.examples import Examples
from plainlearn.trees.routing import Router

MAX_DRAWS = 1 << 53
FEW_DRAWS = 10


class Bootstrap:
    """Draws rows with chances in proportion to their weights. A seed always gives one sample."""

    def __init__(self, weight: Floats, max_samples: float | None) -> None:
        self._n_rows = len(weight)
        self._rows = slice(None) if weight.all() else np.flatnonzero(weight)
        relative = weight[self._rows] / weight.max()
        self._n_candidates = len(relative)
        self._n_draws = _count_draws(max_samples, weight)
        is_plain = relative.min() == 1 and self._n_draws <= 4 * len(relative)
        self._chances = None if is_plain else relative / relative.sum()

    def counts(self, seed: int) -> Ints:
        """How often each row is drawn."""
        generator, counts = np.random.default_rng(seed), np.zeros(self._n_rows, np.int64)
        if self._chances is None:
            draws = generator.integers(self._n_candidates, size=self._n_draws)
            counts[self._rows] = np.bincount(draws, minlength=self._n_candidates)
        else:
            counts[self._rows] = generator.multinomial(self._n_draws, self._chances)
        return counts


def _count_draws(max_samples: float | None, weight: Floats) -> int:
    if max_samples is None:
        return int(np.count_nonzero(weight))
    is_count = isinstance(max_samples, Integral)
    n_draws = max_samples if is_count else max_samples * weight.sum()
    if n_draws > MAX_DRAWS:
        raise ValueError(f"max_samples={max_samples} asks for {n_draws:.3g} draws: too many.")
    if not is_count and n_draws < max(FEW_DRAWS, len(weight) ** (1 / 3)):
        warnings.warn(
            f"max_samples={max_samples} is a share of the total weight, {weight.sum():g}, which "
            f"leaves each tree only {max(int(n_draws), 1)} rows. Give a whole number instead.",
            stacklevel=5,
        )
    return max(int(n_draws), 1)


def score_out_of_bag(forest: Any, examples: Examples, has_weight: Array) -> dict[str, Any]:
    """A forest's ``oob_`` attributes. Each row is answered by the trees that did not draw it."""
    total = np.zeros((examples.n_rows, forest[0].tree_.value[0].size))
    n_trees = np.zeros((examples.n_rows, 1))
    for tree in forest:
        unseen = forest._bootstrap.counts(tree.random_state)[:, np.newaxis] == 0
        total += unseen * Router([tree.tree_]).mean(forest, examples.X)
        n_trees += unseen
    if not n_trees.all():
        warnings.warn(
            "Some inputs do not have OOB scores, because every tree drew them. Their answers "
            "are NaN, and oob_score_ leaves them out. Use more trees.",
            stacklevel=4,
        )
    answers = total / np.where(n_trees > 0, n_trees, np.nan)
    if examples.n_classes:
        answers = answers.reshape(*examples.y.shape, -1)
        y, predicted = forest._labels(examples.y), forest._labels(answers.argmax(axis=-1))
        found, metric = {"oob_decision_function_": answers.swapaxes(1, -1)}, _all_right
    else:
        y, predicted = examples.y, answers.reshape(examples.y.shape)
        found, metric = {"oob_prediction_": predicted}, r2_score
    metric = forest.oob_score if callable(forest.oob_score) else metric
    scored = has_weight & (n_trees[:, 0] > 0)
    return found | {"oob_score_": metric(y[scored], predicted[scored]) if scored.any() else np.nan}


def _all_right(y: Array, predicted: Array) -> float:
    """The accuracy. With several columns of y, a row counts if all of them are right."""
    return float((y == predicted).reshape(len(y), -1).all(axis=1).mean())
