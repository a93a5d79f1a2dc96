"""From scores to probabilities and classes. The highest score always has the highest probability.

One score z a row is the log-odds of the second of two classes. Several are one for each class.
"""

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints, read_only, shared_rows
from plainlearn.core.kernels import kernel
from plainlearn.core.threads import map_blocks

_FEW_CLASSES = 16  # for more, NumPy's vectorised argmax is faster than a loop


def sigmoid(scores: Floats) -> Floats:
    """The probability whose log-odds are the scores.

    >>> sigmoid(np.array([-1000.0, 0.0, 1000.0]))
    array([0. , 0.5, 1. ])
    """
    with np.errstate(over="ignore"):  # 1 / inf is the right answer
        return 1 / (1 + np.exp(-scores))


def softmax(scores: Floats) -> Floats:
    """Each row of scores as probabilities: exp(z) / Σ exp(z).

    >>> softmax(np.array([[1000.0, 1000.0, -np.inf]]))
    array([[0.5, 0.5, 0. ]])
    """
    probability = np.empty(scores.shape, scores.dtype)

    def convert(rows: slice) -> None:
        part = shifted(scores[rows], probability[rows])
        normalise(np.exp(part, out=part))

    map_blocks(convert, len(scores), shared_rows(len(scores), 8 * scores.shape[1]))
    return probability


def log_softmax(scores: Floats) -> Floats:
    """The logarithm of ``softmax``, which stays exact where the probability would round to 0."""
    logarithm = np.empty(scores.shape, scores.dtype)

    def convert(rows: slice) -> None:
        part = shifted(scores[rows], logarithm[rows])
        part -= np.log(normalise(np.exp(part)))[:, None]

    map_blocks(convert, len(scores), shared_rows(len(scores), 8 * scores.shape[1]))
    return logarithm


def probabilities(scores: Floats) -> Floats:
    """σ(-z) and σ(z) for a vector of scores; the softmax of a matrix.

    >>> probabilities(np.array([1e-300])).argmax()  # though σ(z) rounds to one half
    np.int64(1)
    """
    if scores.ndim == 2:
        return softmax(scores)
    pairs = np.empty((len(scores), 2), scores.dtype)

    def convert(rows: slice) -> None:
        z = read_only(np.ascontiguousarray(scores[rows]))
        _pair_up(z, np.exp(-np.abs(z)), 1 - _least_gap(z), pairs[rows].reshape(-1))

    map_blocks(convert, len(scores), shared_rows(len(scores), 8))
    return pairs


def one_vs_all_probabilities(scores: Floats) -> Floats:
    """Each σ(z) over their sum, for scores that were each trained against all other classes.

    >>> one_vs_all_probabilities(np.array([[800.0, 900.0]])).argmax()  # both σ round to 1
    np.int64(1)
    """
    if scores.ndim == 1:
        return probabilities(scores)
    logarithm = -np.logaddexp(0, -scores)
    winners = np.arange(len(scores)), scores.argmax(axis=1)
    logarithm[winners] = np.nextafter(logarithm[winners], 1)
    return softmax(logarithm)


def best_classes(classes: Array, scores: Floats) -> Array:
    """The class that each row's scores favour; of equals, the first."""
    labels = np.empty(len(scores), classes.dtype)

    def choose(rows: slice) -> None:
        classes.take(_winners(scores[rows]), out=labels[rows], mode="clip")  # "raise" would copy

    map_blocks(choose, len(scores), shared_rows(len(scores), 4 * scores[:1].size))
    return labels


def _winners(scores: Floats) -> Ints:
    if scores.ndim == 1:
        return scores > 0
    if scores.shape[1] > _FEW_CLASSES:
        return scores.argmax(axis=1)
    winners = np.empty(len(scores), np.intp)
    _find_largest(read_only(np.ascontiguousarray(scores)), winners)
    return winners


def shifted(scores: Floats, out: Floats | None = None) -> Floats:
    """The scores less their row's largest: softmax is unchanged, and exp cannot overflow."""
    out = np.empty(scores.shape, scores.dtype) if out is None else out
    _subtract_largest(read_only(np.ascontiguousarray(scores)), _least_gap(scores), out)
    return out


def normalise(odds: Floats) -> Floats:
    """Divide each row by its total, in place, and return the totals."""
    totals = np.empty(len(odds), odds.dtype)
    _divide_by_totals(odds, totals)
    return totals


def _least_gap(scores: Floats) -> float:
    """Scores closer than this could round to the same probability, so they are held this apart."""
    return 4 * np.finfo(scores.dtype).eps


# NumPy is several times slower than these loops on rows as short as the number of classes.


@kernel(borrows=True)
def _pair_up(z: Floats, lesser_odds: Floats, most_odds: float, pairs: Floats) -> None:
    for i in range(len(z)):
        odds = most_odds if z[i] > 0 and lesser_odds[i] > most_odds else lesser_odds[i]
        greater = 1 / (1 + odds)
        pairs[2 * i] = odds * greater if z[i] > 0 else greater
        pairs[2 * i + 1] = greater if z[i] > 0 else odds * greater


@kernel(borrows=True)
def _find_largest(scores: Floats, winners: Ints) -> None:
    for i in range(scores.shape[0]):
        winner, largest = 0, scores[i, 0]
        for k in range(1, scores.shape[1]):
            winner += (k - winner) * (scores[i, k] > largest)  # a branch would be guessed wrong
            largest = scores[i, k] if scores[i, k] > largest else largest
        winners[i] = winner


@kernel(borrows=True)
def _subtract_largest(scores: Floats, least_gap: float, out: Floats) -> None:
    for i in range(scores.shape[0]):
        largest = scores[i, 0]
        for k in range(1, scores.shape[1]):
            largest = scores[i, k] if scores[i, k] > largest else largest
        for k in range(scores.shape[1]):
            gap = scores[i, k] - largest
            gap = -least_gap if gap > -least_gap else gap
            out[i, k] = 0 if scores[i, k] == largest else gap  # inf - inf would be NaN


@kernel(reorder=True, borrows=True)
def _divide_by_totals(odds: Floats, totals: Floats) -> None:
    for i in range(odds.shape[0]):
        total = odds[i, 0]
        for k in range(1, odds.shape[1]):
            total += odds[i, k]
        for k in range(odds.shape[1]):
            odds[i, k] /= total
        totals[i] = total
