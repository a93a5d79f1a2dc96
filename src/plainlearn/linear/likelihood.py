"""What the likelihood of an unpenalised logistic regression says about its coefficients.

The more sharply the cost bends at its bottom, the better the data pin a coefficient down: the
covariance of the coefficients is the inverse of the Hessian there.

There may be no bottom. If a line separates a class, or part of one, from the rest, then scaling
that line up lowers the cost for ever. The search stops once the gain is negligible, and the
predictions are sound, but the size of the coefficients means nothing.

Source: Albert and Anderson, "On the existence of maximum likelihood estimates in logistic
regression models" (1984).
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from plainlearn.core.arrays import Floats
from plainlearn.core.linear_classifier import class_totals
from plainlearn.core.losses import log_loss_bend
from plainlearn.core.objective import Objective, measured_from, score
from plainlearn.core.quasi_newton.curvature import PerOutput, Softmax, factorise
from plainlearn.core.rows import Block
from plainlearn.core.stored import Storable, require
from plainlearn.linear.summary import Summary, term_names

MAX_PARAMETERS = 1024  # of a summary, whose Hessian takes their square in time and memory
SEPARATED = (
    "The classes are separable, wholly or in part, so without a penalty no best fit exists: some "
    "coefficients would grow for ever. Predictions are usable, but those coefficients' sizes are "
    "arbitrary. Set C to a finite number."
)


class Likelihood(Storable):
    """What ``summary`` needs from the training rows, kept as ``likelihood_``.

    Attributes
    ----------
    n_rows : float
        The rows' total weight.
    log_likelihood, null_log_likelihood : float
        Those of the fit, and of always predicting the classes' shares.
    separated : bool
        Whether some coefficients have no finite optimum.
    standard_errors : ndarray of shape (n_classes - 1, 1 + n_features), or None
        Of each class's intercept and weights, relative to the first class.
    """

    n_rows: float
    log_likelihood: float
    null_log_likelihood: float
    separated: bool
    standard_errors: Floats | None
    stored_form = {
        "n_rows": "float",
        "log_likelihood": "float",
        "null_log_likelihood": "float",
        "separated": "bool",
        "standard_errors": "float[_, _] | none",
    }

    def summary(self, model: Any, theta: Floats, level: float) -> Summary:
        """The table for the model that this was found for."""
        if self.separated:
            raise ValueError(f"There are no standard errors. {SEPARATED}")
        if self.standard_errors is None:
            raise ValueError(f"summary() takes at most {MAX_PARAMETERS} coefficients.")
        first, *others = model.classes_.tolist()
        terms, title = term_names(model), f"Log-odds of {others[0]} against {first}"
        if len(others) > 1:
            terms = [f"{label}: {term}" for label in others for term in terms]
            theta, title = theta[1:] - theta[0], f"Log-odds of each class against {first}"
        shown = slice(0 if model.fit_intercept else 1, None)
        facts = {
            "rows": self.n_rows,
            "log-likelihood": self.log_likelihood,
            "pseudo R²": 1 - self.log_likelihood / self.null_log_likelihood,
        }
        errors = self.standard_errors[:, shown].ravel()
        return Summary(title, terms, theta[:, shown].ravel(), errors, None, level, facts)

    def _from_stored(self, fields: dict[str, Any]) -> None:
        require(fields["null_log_likelihood"] < 0, "null_log_likelihood is not negative")
        super()._from_stored(fields)


def examine(objective: Objective, theta: Floats) -> Likelihood:
    """Study the point where an unpenalised search ended, and warn if it is no optimum."""
    found, totals = Likelihood(), class_totals(objective.rows)
    found.n_rows, found.standard_errors = float(totals.sum()), None
    found.null_log_likelihood = float(special.xlogy(totals, totals / totals.sum()).sum())
    if theta.size > MAX_PARAMETERS:
        cost = objective.loss_at(theta)
        found.separated = bool(cost < -1e-8 * found.null_log_likelihood)
    else:
        curvature = (Softmax if len(theta) > 1 else PerOutput)(log_loss_bend, *theta.shape)
        _, cost, gradient, sums = objective.at(theta, curvature.measure, curvature.block_rows())
        # At a true bottom, another Newton step goes nowhere. On an endless slope it goes on.
        hessian = curvature.hessians(sums, objective)[0]
        step = factorise(hessian.copy())(gradient.ravel()).reshape(theta.shape)
        found.separated = objective.rows.reduce(partial(_reach, step, objective.origin), max) > 0.01
        if not found.separated:
            found.standard_errors = _standard_errors(hessian, objective)
    found.log_likelihood = -cost
    if found.separated:
        warnings.warn(SEPARATED, ConvergenceWarning, stacklevel=4)
    return found


def _reach(step: Floats, origin: Floats | None, block: Block) -> float:
    """The most that a step changes the log-odds of any row that counts."""
    change = score(step, measured_from(origin, block.X))[block.weight > 0]
    return float(np.abs(change[:, 1:] - change[:, :1] if len(step) > 1 else change).max(initial=0))


def _standard_errors(hessian: Floats, objective: Objective) -> Floats:
    """The roots of the diagonal of H⁻¹; NaN for a term that the data cannot tell from others."""
    width = len(objective.free)
    if objective.n_outputs > 1:  # hold the first class at zero, to compare the others with
        hessian = hessian[width:, width:]
    scale = np.sqrt(hessian.diagonal())
    scale[scale == 0] = 1
    bends, axes = np.linalg.eigh(hessian / np.outer(scale, scale))
    is_flat = bends < 1e-13 * bends.max()
    # Each axis is a change of θ, so it moves to the user's origin as θ does.
    moves = objective.to_user((axes.T / scale).reshape(-1, width)).reshape(len(axes), -1)
    errors = np.sqrt((moves[~is_flat] ** 2 / bends[~is_flat, None]).sum(axis=0))
    errors[(axes[:, is_flat] ** 2).sum(axis=1) > 1e-10] = np.nan
    return errors.reshape(-1, width)
