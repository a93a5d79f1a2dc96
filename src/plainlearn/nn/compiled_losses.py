"""The losses of ``objectives.py`` and their slopes, for use inside the kernel of an epoch.

Each loss belongs to its output function in such a way that its slope with respect to the scores z
is simply the prediction less the target. Both are multiplied by the row's share of the cost.
"""

import numpy as np

from plainlearn.core.arrays import Floats
from plainlearn.core.kernels import kernel, step
from plainlearn.core.simd import splat
from plainlearn.nn.instructions import exp, get, put

OUTPUTS = ("softmax", "logistic", "exp", "identity")
_SOFTMAX, _LOGISTIC, _EXP, _IDENTITY = range(4)


@kernel(borrows=True, inner=True)
def judge(
    output: int, z: Floats, y: Floats, share: Floats, loss: Floats, slope: Floats, like: Floats
) -> None:
    """Fill in each row's loss and slopes. ``like`` is any array in C order of z's type."""
    if output == _LOGISTIC:
        for i in range(len(z)):
            for k in range(0, z.shape[1], len(splat(like, 0))):
                put(slope, i, k, exp(splat(like, -1) * abs(get(z, i, k))))
    for i in range(len(z)):
        if output == _SOFTMAX:
            loss[i] = share[i] * _one_class(z, i, int(y[i, 0]), share[i], slope, like)
        elif output == _LOGISTIC:
            loss[i] = share[i] * _yes_or_no(z, i, y, share[i], slope)
        else:
            loss[i] = share[i] * _amounts(z, i, y, share[i], slope, output == _EXP)


@kernel(borrows=True, reorder=True, inner=True)
def _one_class(z: Floats, i: int, right: int, share: float, slope: Floats, like: Floats) -> float:
    largest, total = z[i, 0], 0.0
    for k in range(z.shape[1]):
        largest = z[i, k] if z[i, k] > largest else largest
    shift = splat(like, largest)
    for k in range(0, z.shape[1], len(shift)):
        put(slope, i, k, exp(get(z, i, k) - shift))
    for k in range(z.shape[1]):
        total += slope[i, k]
    for k in range(0, z.shape[1], len(shift)):
        put(slope, i, k, get(slope, i, k) * splat(like, share / total))
    slope[i, right] -= share
    return np.log(total) + (largest - z[i, right])


@step
def _yes_or_no(z: Floats, i: int, y: Floats, share: float, slope: Floats) -> float:
    """``slope`` comes with the lesser odds, exp(-|z|). One log serves for Σ log(1 + odds)."""
    loss = excess = 0.0  # Π (1 + odds) is 1 + excess
    for k in range(z.shape[1]):
        odds, mistake = np.float64(slope[i, k]), (z[i, k] > 0) - y[i, k]
        slope[i, k] = share * (mistake + (1 - 2 * (z[i, k] > 0)) * odds / (1 + odds))
        loss, excess = loss + mistake * z[i, k], excess * (1 + odds) + odds
        if excess > 1e300:
            loss, excess = loss + np.log(excess), 0.0
    return loss + np.log1p(excess)


@step
def _amounts(z: Floats, i: int, y: Floats, share: float, slope: Floats, are_counts: bool) -> float:
    loss = 0.0
    for k in range(z.shape[1]):
        error = (np.exp(z[i, k]) if are_counts else z[i, k]) - y[i, k]
        slope[i, k] = share * error
        if are_counts:
            loss += error + (y[i, k] * (np.log(y[i, k]) - z[i, k]) if y[i, k] else 0)
        else:
            loss += 0.5 * error * error
    return loss
