"""Feature scaling, done to the parameters instead of the data, and the safe rate that it allows.

Descent is stable only if rate < 2 / L, where L is the sharpest bend of the cost in any direction.
A column in large units makes L huge, and a rate small enough for it leaves the others at a crawl.
Standardised columns, z = (x - shift) · unit, all bend the cost alike. The same scores come from

    w' = w / unit        b' = b + w · shift

so descent can step in (b', w') while the model, and its penalty, stay in the user's units.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Floats, Ints, Matrix, csr_from
from plainlearn.core.losses import RowLosses, squared_loss
from plainlearn.core.moments import Moments
from plainlearn.core.objective import Objective, measured_from, move_origin


class ScaledView(NamedTuple):
    """The columns as (x - shift) · unit. A unit of zero hides a column."""

    shift: Floats
    unit: Floats

    def rows(self, X: Matrix) -> Matrix:
        """A scaled copy of X."""
        X = measured_from(self.shift, X)
        if sparse.issparse(X):
            values = self.unit.take(X.indices)
            return csr_from(np.multiply(values, X.data, out=values), X.indices, X.indptr, X.shape)
        return np.multiply(X, self.unit, out=X if self.shift.any() else None)

    def enter(self, theta: Floats) -> Floats:
        """(b', w') from (b, w)."""
        scaled = move_origin(theta, self.shift)
        scaled[:, 1:] /= np.where(self.unit > 0, self.unit, np.inf)
        return scaled

    def leave(self, scaled: Floats) -> Floats:
        """(b, w) from (b', w')."""
        return move_origin(scaled * np.append(1, self.unit), -self.shift)

    def gradient(self, gradient: Floats) -> Floats:
        """The gradient with respect to (b', w'), by the chain rule."""
        scaled = gradient.copy()
        scaled[:, 1:] = (gradient[:, 1:] - gradient[:, :1] * self.shift) * self.unit
        return scaled


def unscaled(n_features: int) -> ScaledView:
    """The columns as they are."""
    return ScaledView(np.zeros(n_features), np.ones(n_features))


def standardised(
    objective: Objective, moments: Moments, penalty_bend: float, *, keep_zeros: bool
) -> ScaledView:
    """Columns of mean 0, scaled so that their spread and the penalty together bend by 1.

    ``keep_zeros`` leaves alone the means that are small anyway. That covers every column with over
    80% zeros, so a scaled copy of sparse rows stays sparse.
    """
    mean = moments.mean if objective.origin is None else moments.mean - objective.origin
    shift, variance = mean * objective.free[0], moments.variance
    if keep_zeros:
        is_off_centre = mean**2 > variance / 4
        # A few common words among thousands are not worth a shift, unless they lie far out.
        shift *= is_off_centre if is_off_centre.mean() > 0.01 else mean**2 > 4 * variance
    spread = np.hypot(np.sqrt(variance + penalty_bend), mean - shift)
    unit = np.divide(1, spread, out=np.zeros(len(mean)), where=objective.free[1:] & (spread > 0))
    return ScaledView(shift, unit)


def sharpest_bend(objective: Objective, view: ScaledView, weight: float, n_passes: int) -> float:
    """The largest eigenvalue of the mean of z̃z̃ᵀ, where z̃ = (1, z), by power iteration."""
    bowl = replace(objective, loss=_half_square, n_outputs=1, l2=0.0)  # its gradient is Σ x̃x̃ᵀθ
    direction = _irregular(len(bowl.free))[None] * bowl.free
    bend = 0.0
    for _ in range(n_passes):
        direction = direction / (np.linalg.norm(direction) or 1)
        direction = view.gradient(bowl.at(view.leave(direction)).gradient) / weight
        before, bend = bend, float(np.linalg.norm(direction))
        if bend <= 1.001 * before:
            break
    return bend


@lru_cache(1)  # on wide rows it would be half the work of each ``partial_fit``
def _irregular(size: int) -> Floats:
    return np.cos(np.arange(size) ** 2.0)


def _half_square(scores: Floats, y: Ints) -> RowLosses:
    return squared_loss(scores, np.zeros(1))
