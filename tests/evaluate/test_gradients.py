from dataclasses import dataclass

import numpy as np
import pytest
from support import T

from plainlearn import MLPRegressor, check_gradient, nn
from plainlearn.core.probabilities import sigmoid

X = np.random.default_rng(0).normal(size=(20, 3))
Y = X[:, 0] + X[:, 1] ** 2 > 0.5


def logistic(theta, X, y, penalise_bias_by_mistake=False):
    z = X @ theta
    cost = np.mean(np.logaddexp(0, z) - y * z) + theta[1:] @ theta[1:] / 200
    penalty_slope = theta / 100 * [penalise_bias_by_mistake, 1, 1]
    return cost, X.T @ (sigmoid(z) - y) / len(y) + penalty_slope


def test_a_right_gradient_passes_and_a_small_slip_is_pointed_at():
    assert check_gradient(logistic, [0.1, 2, 3], X, Y).relative_difference < 1e-8
    result = check_gradient(logistic, [0.1, 2, 3], X, Y, True)
    assert not result
    assert result.wrong.tolist() == [0]
    assert "parameters[0]" in str(result)


@pytest.mark.parametrize("unit", [100, 1e6, T])
def test_unscaled_columns_raise_no_false_alarm(unit):
    assert check_gradient(logistic, [0.1, 2 / unit, 3], X * [1, unit, 1], Y)
    assert not check_gradient(logistic, [0.1, 2 / unit, 3], X * [1, unit, 1], Y, True)


@pytest.mark.parametrize("size", [1e-12, 1, 1e12])
@pytest.mark.parametrize("mistake", [0, 1.001, -1, np.nan, np.inf])
def test_one_wrong_entry_of_a_matrix_at_any_scale(size, mistake):
    def cost(W):
        slope = size * np.cos(W)
        slope[1, 2] *= mistake
        return size * np.sin(W).sum(), slope

    result = check_gradient(cost, X[:2])
    assert (result.worst, len(result.wrong)) == ("parameters[1, 2]", 1)


def test_a_corner_within_one_step_raises_no_false_alarm():
    assert check_gradient(lambda w: (np.abs(w).sum(), np.sign(w)), [3e-7, -2e-5, 1])


def test_a_faulty_layer_is_named_by_weight_even_in_a_sample():
    @dataclass
    class Faulty(nn.Dense):
        def forward(self, x, run, W, b):
            return x @ W + b, lambda dy: (dy @ W.T, x.T @ dy, dy.mean(axis=0))

    result = check_gradient(Faulty(2), np.ones((5, 400)), max_entries=30)
    assert len(result.entries) == 30
    assert len(result.wrong) == 2
    assert result.worst.startswith("bias[")


def test_a_model_at_parameters_of_your_choice():
    result = check_gradient(MLPRegressor(hidden_layer_sizes=()), X, Y, parameters=np.zeros(4))
    np.testing.assert_allclose(result.numeric, -np.c_[X, np.ones(20)].T @ Y / 20)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((lambda w: w.sum(), [1.0]), TypeError, "two things"),
        ((lambda w: (w.sum(), [1]), [1.0, 2.0]), ValueError, "2 parameters, but 1"),
        ((lambda w: (np.inf, w), [1.0]), ValueError, "cost is inf"),
        (("a tree", X, Y), TypeError, "cost_and_gradient"),
    ],
)
def test_mistakes_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        check_gradient(*arguments)


def test_a_slope_of_zero_where_the_cost_is_zero():
    assert check_gradient(lambda theta: ((theta**3).sum(), 3 * theta**2), np.zeros(2))
    assert not check_gradient(lambda theta: (1e-30 * theta.sum(), 0 * theta), np.zeros(2))


def test_a_model_with_sample_weights():
    assert check_gradient(MLPRegressor(hidden_layer_sizes=3, random_state=0), X, Y, np.arange(20))
