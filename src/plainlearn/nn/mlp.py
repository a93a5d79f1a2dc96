"""The multi-layer perceptron: dense layers with an activation between each and the next.

    a₀ = x        aₗ = g(aₗ₋₁ Wₗ + bₗ)        scores = a_L W + b

Without g, the layers would collapse into one linear map. With it, one wide enough hidden layer can
come as close as you like to any continuous function (Cybenko, 1989).

This file only chooses the layers. They are in ``dense.py``, backpropagation is in ``layer.py``,
the cost in ``cost.py`` and the loop in ``training.py``. Except on tiny tables or with dropout,
``compiled_cost.py`` takes the same steps in one kernel, which is 1.5 to 3 times as fast.
"""

from dataclasses import KW_ONLY, dataclass
from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from plainlearn.core.arrays import Data, Floats
from plainlearn.core.estimator import one_of, real, whole
from plainlearn.nn.dense import Dense, Dropout, ReLU, Sigmoid, Tanh
from plainlearn.nn.inputs import Inputs, check_table
from plainlearn.nn.layer import Layer
from plainlearn.nn.model import NeuralModel
from plainlearn.nn.tasks import NeuralClassifier, NeuralRegressor

_ACTIVATIONS: dict[str, type[Layer]] = {"relu": ReLU, "logistic": Sigmoid, "tanh": Tanh}
_CONSTRAINTS = {
    "hidden_layer_sizes": ["array-like", whole(1)],
    "activation": [one_of("identity", *_ACTIVATIONS)],
    "dropout": [real(0, 1)],
}


class DenseStack(NeuralModel):
    """The architecture of both MLPs, with its weights under scikit-learn's names."""

    hidden_layer_sizes: Any
    activation: str
    dropout: float
    coefs_: list[Floats]
    intercepts_: list[Floats]

    def _choose_layers(self) -> list[Layer]:
        sizes = np.ravel(self.hidden_layer_sizes).tolist()
        if not all(isinstance(size, int) and size > 0 for size in sizes):
            raise ValueError(f"hidden_layer_sizes must be > 0 and whole, got {sizes}.")
        layers: list[Layer] = []
        for size in sizes:
            layers.append(Dense(size))
            if self.activation != "identity":
                layers.append(_ACTIVATIONS[self.activation]())
            if self.dropout:
                layers.append(Dropout(self.dropout))
        return [*layers, Dense(self.n_outputs_)]

    def _draw_weights(self, random: np.random.RandomState) -> list[Floats]:
        """As scikit-learn draws them, so that one seed gives the same network in both."""
        weights = []
        for n_in, n_out in (matrix.shape for matrix in self._network.weights[::2]):
            bound = sqrt((2 if self.activation == "logistic" else 6) / (n_in + n_out))
            weights += [random.uniform(-bound, bound, shape) for shape in ((n_in, n_out), (n_out,))]
        return weights

    def _check_inputs(self, X: Data, first: bool, dtype: DTypeLike | None) -> Inputs:
        return check_table(self, X, first, dtype, keep_sparse=True)

    def _weight_attributes(self, parameters: Floats) -> dict[str, Any]:
        weights = self._network.split(parameters)
        return {"coefs_": weights[::2], "intercepts_": weights[1::2]}

    @property
    def _weights(self) -> list[Floats]:
        pairs = zip(self.coefs_, self.intercepts_, strict=True)
        dtype = np.promote_types(np.asarray(self.coefs_[0]).dtype, np.float32)  # they may be edited
        return [np.asarray(array, dtype) for pair in pairs for array in pair]

    @property
    def n_layers_(self) -> int:
        """The number of layers of units, counting the input and the output."""
        return len(self.coefs_) + 1


@dataclass(eq=False, repr=False)
class MLPClassifier(DenseStack, NeuralClassifier):
    """A classic neural network for classes, or for several yes-or-no labels at once.

    It trains in float32 if X is float32, and keeps a sparse X sparse. Scale the columns first.

    Parameters
    ----------
    hidden_layer_sizes : tuple of int, default=(100,)
        The units in each hidden layer.
    activation : {"relu", "logistic", "tanh", "identity"}, default="relu"
    dropout : float, default=0.0
        The share of hidden units that each step silences.
    output : {"softmax", "sigmoid"}, default="softmax"
        "sigmoid" trains an independent output for each class, as Ng's course does.
        ``predict_proba`` then divides them by their sum.
    class_weight : dict or "balanced", optional
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
        L-BFGS is often the best for a few thousand rows or fewer.
    alpha : float, default=0.0001
        The penalty λ in λ/2m · Σ W², where m is the number of rows in a batch.
    batch_size : int or "auto", default="auto"
        "auto" is 200 rows.
    learning_rate_init : float, default=0.001
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        For "sgd": divide the rate by (rows seen) ** ``power_t``, or by 5 when progress stalls.
    power_t : float, default=0.5
    momentum : float, default=0.9
    nesterovs_momentum : bool, default=True
    beta_1, beta_2, epsilon : float, default=0.9, 0.999, 1e-8
        Adam's constants.
    max_iter : int, default=200
        The most epochs, or L-BFGS steps.
    max_fun : int, default=15000
        The most times that L-BFGS may evaluate the cost.
    tol : float or None, default=1e-4
        None runs all of ``max_iter``, without a warning.
    n_iter_no_change : int, default=10
        Stop when more than this many epochs in a row have each gained less than ``tol``.
    early_stopping : bool, default=False
        For "adam" and "sgd": judge by the score on held-out rows, and keep the best epoch.
    validation_fraction : float, default=0.1
        The share to hold out, unless ``fit`` is given ``X_val``.
    shuffle : bool, default=True
    warm_start : bool, default=False
        Let ``fit`` go on from the present weights.
    random_state : int, RandomState or None
    verbose : bool, default=False

    Attributes
    ----------
    classes_ : array
    coefs_, intercepts_ : list of arrays
        Each layer's weights, of shape (inputs, units), and its biases.
    parameters_ : array
        The same numbers as one flat vector.
    layers_ : list of Layer
    history_ : History
    loss_, best_loss_, loss_curve_, validation_scores_, best_validation_score_
        The course of training.
    n_iter_, t_ : int
        Epochs in the latest call, and rows seen in all.

    Examples
    --------
    >>> X, xor = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> MLPClassifier((8,), "tanh", solver="lbfgs", random_state=0).fit(X, xor).predict(X)
    array([0, 1, 1, 0])
    """

    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    _: KW_ONLY
    dropout: float = 0.0

    _parameter_constraints = NeuralClassifier._parameter_constraints | _CONSTRAINTS


@dataclass(eq=False, repr=False)
class MLPRegressor(DenseStack, NeuralRegressor):
    """A classic neural network for one amount, or several at once.

    Its other parameters and its attributes are those of ``MLPClassifier``, less the ones about
    classes. Scale the columns first, and the targets if they are far from 1.

    Parameters
    ----------
    loss : {"squared_error", "poisson"}, default="squared_error"
        "poisson" suits counts, and never predicts below zero.
    hidden_layer_sizes : tuple of int, default=(100,)
    activation : {"relu", "logistic", "tanh", "identity"}, default="relu"

    Examples
    --------
    >>> x = np.linspace(-3, 3, 50)[:, None]
    >>> model = MLPRegressor(hidden_layer_sizes=10, activation="tanh", solver="lbfgs", tol=1e-3)
    >>> model.set_params(random_state=0).fit(x, np.sin(x).ravel()).predict([[np.pi / 2]]).round(1)
    array([1.])
    """

    loss: str = "squared_error"
    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    _: KW_ONLY
    dropout: float = 0.0

    _parameter_constraints = NeuralRegressor._parameter_constraints | _CONSTRAINTS
