import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from plainlearn.core import losses, probabilities
from plainlearn.core.lbfgs import minimise

rng = np.random.default_rng(0)
SCORES = 3 * rng.normal(size=(40, 3))
CODES = rng.integers(3, size=40)
ONE_HOT = np.eye(3, dtype=bool)[CODES]
MARGINS = np.where(ONE_HOT, SCORES, -SCORES)
CASES = [
    (losses.squared_loss, ONE_HOT, 0.5 * (SCORES - ONE_HOT) ** 2),
    (losses.log_loss, ONE_HOT, -special.log_expit(MARGINS)),
    (losses.softmax_loss, CODES, -special.log_softmax(SCORES, axis=1) * ONE_HOT),
    (losses.hinge_loss, ONE_HOT, np.maximum(0, 1 - MARGINS)),
    (losses.squared_hinge_loss, ONE_HOT, np.maximum(0, 1 - MARGINS) ** 2),
]


@pytest.mark.parametrize(("loss", "y", "expected"), CASES)
def test_value_slope_and_type(loss, y, expected):
    value, slope = loss(SCORES, y)
    assert_allclose(value, expected.sum(axis=1))
    for k, nudge in enumerate(1e-6 * np.eye(3)):
        change = loss(SCORES + nudge, y).loss - loss(SCORES - nudge, y).loss
        assert_allclose(slope[:, k], change / 2e-6, atol=1e-6)
    assert {part.dtype.name for part in loss(SCORES.astype("float32"), y)} == {"float32"}


def test_log_loss_is_exact_at_the_extremes():
    value, slope = losses.log_loss(np.array([1e300, -1e300, 50, -0.0]), np.ones(4))
    assert_allclose(value, [0, 1e300, np.exp(-50), np.log(2)])
    assert_allclose(slope, [0, -1, -np.exp(-50), -0.5])


def test_softmax_matches_scipy_in_any_order():
    scores = np.asfortranarray(300 * SCORES)
    assert_allclose(probabilities.softmax(scores), special.softmax(scores, axis=1), atol=1e-300)
    assert_allclose(
        probabilities.log_softmax(scores), special.log_softmax(scores, axis=1), atol=1e-14
    )


def test_lbfgs_reports_each_step_and_why_it_ended():
    def quartic(x):
        return np.sum(x**4), 4 * x**3

    start, seen = np.array([1.0, 2.0]), []
    found = minimise(quartic, start, max_steps=3, gradient_tol=0, on_step=lambda *s: seen.append(s))
    assert found.stopped_short
    assert [cost for _, cost in seen] == [quartic(x)[0] for x, _ in seen]
    assert len(seen) == found.n_steps == 3
    found = minimise(quartic, start, max_steps=3, gradient_tol=0, on_step=lambda *_: True)
    assert (found.n_steps, found.stopped_short) == (1, False)
