"""What every network estimator has in common: fitting, looking inside, and model files.

A concrete estimator adds an architecture (``mlp.py``, ``custom.py``) and a task (``tasks.py``).
"""

import copy
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from plainlearn.core.arrays import Data, Floats
from plainlearn.core.blas import one_blas_thread
from plainlearn.core.checks import all_finite, check_weights
from plainlearn.core.csr import kernel_csr
from plainlearn.core.estimator import fitting
from plainlearn.core.stored import require
from plainlearn.nn.cost import Cost
from plainlearn.nn.inputs import Examples, Inputs, require_finite_inputs
from plainlearn.nn.layer import Layer, Shape
from plainlearn.nn.network import Network
from plainlearn.nn.objectives import Objective
from plainlearn.nn.trainable import Trainable
from plainlearn.nn.training import Trainer

OUTPUT_OVERFLOWS = "X holds numbers so large that the network's output overflows."


class NeuralModel(Trainable):
    """The base of the network estimators."""

    stored_form = Trainable.stored_form | {
        "layers_": "list[Layer]",
        "input_shape_": "plain",
        "parameters_": "float[_] | float32[_]",
        "n_outputs_": "int",
        "out_activation_": "str",
    }

    @fitting
    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        X_val: Data = None,
        y_val: Data = None,
        initial_weights: Data = None,
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        X_val, y_val : array-like, optional
            Held-out rows. Their loss is kept in ``history_``, and ``early_stopping`` watches them
            instead of setting training rows aside.
        initial_weights : array or list of arrays, optional
            Where to start: a flat vector, or each layer's weights and then its bias, in order.
            With ``max_iter=0`` they are taken as they are.
        """
        resume = self.warm_start and hasattr(self, "layers_")
        random = check_random_state(self.random_state)
        rows = self._check_examples(X, y, sample_weight, first=not resume)
        parameters = self._starting_point(rows, random, resume, initial_weights)
        rows, held_out = self._hold_out(rows, X_val, y_val, random)
        self._reset_progress(parameters, resume)
        with self._training(X, y, self.max_iter, resume=resume) as record:
            if self.max_iter:
                Trainer(self, parameters, rows, held_out, random, record).train()
        return self

    def _partial_fit(self, X: Data, y: Data, sample_weight: Data, classes: Data = None) -> Self:
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True.")
        resume = hasattr(self, "layers_")
        random = check_random_state(self.random_state)
        rows = self._check_examples(X, y, sample_weight, first=not resume, classes=classes)
        parameters = self._starting_point(rows, random, resume)
        self._reset_progress(parameters, resume, keep_optimizer=resume)
        with self._training(X, y, 1, resume=resume) as record:
            Trainer(self, parameters, rows, None, random, record).train_one_epoch()
        return self

    def _check_examples(
        self,
        X: Data,
        y: Data,
        sample_weight: Data,
        first: bool,
        classes: Data = None,
        dtype: Data = None,
    ) -> Examples:
        """The rows that count. The ``first`` ones decide the shapes of the network."""
        inputs = self._check_inputs(X, first, dtype or (None if first else self._weights[0].dtype))
        require_finite_inputs(self, inputs)
        if sparse.issparse(inputs):
            inputs = kernel_csr(inputs).astype(inputs.dtype, copy=False)  # in column order
        weight = check_weights(sample_weight, inputs.shape[0])
        rows = self._check_targets(inputs, y, weight, first, classes)
        return rows if rows.weight.all() else rows.take(np.flatnonzero(rows.weight))

    def _starting_point(
        self, rows: Examples, random: np.random.RandomState, resume: bool, given: Data = None
    ) -> Floats:
        """A new flat vector to train. The fitted weights become views of it."""
        if not resume:
            self.input_shape_: Shape = rows.inputs.shape[1:]
        self.layers_ = self._choose_layers()
        self._network = Network(self.layers_, self.input_shape_)
        if given is None:
            given = self._weights if resume else self._draw_weights(random)
        parameters = self._network.join(given, rows.inputs.dtype)
        if not all_finite(parameters):
            raise ValueError("The initial weights hold NaN or infinity.")
        self.__dict__.update(self._weight_attributes(parameters))
        return parameters

    def _hold_out(
        self, rows: Examples, X_val: Data, y_val: Data, random: np.random.RandomState
    ) -> tuple[Examples, Examples | None]:
        """The rows to train on, and those to watch."""
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        if X_val is not None:
            held_out = self._check_examples(X_val, y_val, None, first=False)
            if self.early_stopping and len(held_out.weight) < 2:
                raise ValueError("The validation set is too small: early stopping needs two rows.")
            return rows, held_out
        return self._set_aside(rows, random)

    # The network in the open

    def initial_parameters(self, X: Data, y: Data) -> Floats:
        """The flat vector that ``fit`` would start from."""
        model = copy.copy(self)
        model._validate_params()
        rows = model._check_examples(X, y, None, first=True)
        random = check_random_state(copy.deepcopy(self.random_state))
        return model._starting_point(rows, random, resume=False).astype(np.float64)

    def cost_and_gradient(
        self, parameters: Data, X: Data, y: Data, sample_weight: Data = None
    ) -> tuple[float, Floats]:
        """The mean loss plus the penalty, and its gradient, in float64 and with no dropout.

        ``parameters`` is laid out like ``initial_weights`` of ``fit``. The model need not be
        fitted, and is not changed.
        """
        model, is_fitted = copy.copy(self), hasattr(self, "layers_")
        model._validate_params()
        rows = model._check_examples(X, y, sample_weight, not is_fitted, dtype=np.float64)
        flat = model._starting_point(rows, np.random.RandomState(0), is_fitted, parameters)
        cost = Cost(model._network, rows, model._objective, self.alpha, rows.weight.mean())
        with one_blas_thread(), np.errstate(all="ignore"):
            return cost.and_gradient(flat)

    def activations(self, X: Data, layer: int = -1) -> Floats:
        """The output of ``layers_[layer]`` for each row; by default, the final scores."""
        inputs = self._inputs_to_predict(X)
        require_finite_inputs(self, inputs)
        n_layers = range(len(self.layers_))[layer] + 1
        return Network(self.layers_[:n_layers], self.input_shape_).scores(self._weights, inputs)

    def summary(self) -> str:
        """A table of the fitted layers, with their output shapes and numbers of parameters."""
        self._require_fitted()
        return self._network.summary()

    @property
    def parameters_(self) -> Floats:
        """Every weight, as one flat vector."""
        return np.concatenate(self._weights, axis=None)

    # Prediction

    def _require_fitted(self) -> None:
        if not hasattr(self, "layers_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call 'fit' first.")

    def _inputs_to_predict(self, X: Data) -> Inputs:
        self._require_fitted()
        return self._check_inputs(X, False, self._weights[0].dtype)

    def _scores(self, X: Data) -> Floats:
        inputs, weights = self._inputs_to_predict(X), self._weights
        if not self._network.predicts_compiled(weights, inputs):
            require_finite_inputs(self, inputs)
        scores = self._network.scores(weights, inputs)
        if not all_finite(scores):
            require_finite_inputs(self, inputs)
            raise ValueError(OUTPUT_OVERFLOWS)
        return scores

    # Model files

    def _from_stored(self, fields: dict[str, Any]) -> None:
        parameters, shape = fields.pop("parameters_"), fields["input_shape_"]
        self.__dict__.update(fields)
        sizes = shape[1:] if shape[:1] == (None,) else shape
        require(all(type(size) is int and size > 0 for size in sizes), "its input shape is invalid")
        require(prod(sizes) == self.n_features_in_, "its input shape and its features disagree")
        self._network = Network(self.layers_, shape)
        require(self._network.output_shape == (self.n_outputs_,), "its last layer has a wrong size")
        require(np.isfinite(parameters).all(), "its weights are not finite")
        require(
            not self.optimizer_ or self.optimizer_.fits(parameters), "its optimizer is another's"
        )
        self.__dict__.update(
            self._weight_attributes(self._network.join(parameters, parameters.dtype))
        )

    # Left to the architecture

    def _check_inputs(self, X: Data, first: bool, dtype: DTypeLike | None) -> Inputs:
        raise NotImplementedError

    def _choose_layers(self) -> list[Layer]:
        """The whole stack, from ``input_shape_`` to ``n_outputs_`` scores."""
        raise NotImplementedError

    def _draw_weights(self, random: np.random.RandomState) -> list[Floats]:
        return [weight.draw(random) for weight in self._network.weights]

    def _weight_attributes(self, parameters: Floats) -> dict[str, Any]:
        """The fitted attributes that hold the weights, as views of ``parameters``."""
        raise NotImplementedError

    @property
    def _weights(self) -> list[Floats]:
        raise NotImplementedError

    # Left to the task

    def _check_targets(
        self, inputs: Inputs, y: Data, weight: Floats, first: bool, classes: Data
    ) -> Examples:
        """The rows with y in the form that the loss takes. The ``first`` set ``n_outputs_``."""
        raise NotImplementedError

    @property
    def _objective(self) -> Objective:
        raise NotImplementedError
