"""Attention: every step of a sequence looks at all the others at once (Vaswani et al., 2017).

Each step makes a query, a key and a value from its own features. It then takes the mean of all
the values, weighted by how well their keys match its query:

    A = softmax(Q Kᵀ / √d)        y = A V

Several heads do this side by side, each with d of the features, so that they can look for
different things. A last dense layer mixes what they found.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

from plainlearn.core.arrays import Floats
from plainlearn.core.estimator import real, whole
from plainlearn.core.kernels import kernel
from plainlearn.core.probabilities import softmax
from plainlearn.nn.dense import Dense, Dropout, ReLU, fully_connected
from plainlearn.nn.layer import (
    Chain,
    Gradients,
    Layer,
    Output,
    Plan,
    Residual,
    Run,
    Shape,
    Weight,
    expect,
    matrix,
)
from plainlearn.nn.normalization import LayerNorm
from plainlearn.nn.sequences import step_size


@dataclass
class SelfAttention(Layer):
    """Multi-head self-attention. Put ``PositionalEncoding`` before it if order matters.

    Parameters
    ----------
    heads : int, default=4
        It must divide the number of features.
    """

    heads: int = 4
    _parameter_constraints = {"heads": [whole(1)]}

    def plan(self, shape: Shape) -> Plan:
        size = step_size(shape)
        expect(size % self.heads == 0, f"(steps, a multiple of {self.heads})", shape)
        into = matrix("qkv_weights", size, 3 * size), Weight("qkv_bias", (3 * size,))
        out_of = matrix("mix_weights", size, size), Weight("mix_bias", (size,))
        return Plan(shape, into + out_of)

    def forward(self, x: Floats, run: Run, *weights: Floats) -> Output:
        W, b, mix_W, mix_b = weights
        qkv, qkv_backward = fully_connected(x, W, b, run.needs_dx)
        Q, K, V = self._by_head(qkv, 3)
        scale = 1 / sqrt(Q.shape[-1])
        match = Q @ K.mT
        match *= scale
        if run.lengths is not None:  # padding gets no attention
            match += np.where(run.real_steps(x), 0, -np.inf).astype(x.dtype)[:, None, None, :]
        A = softmax(match.reshape(-1, x.shape[1])).reshape(match.shape)
        found = np.empty(x.shape, x.dtype)
        np.matmul(A, V, out=self._by_head(found)[0])
        y, mix_backward = fully_connected(found, mix_W, mix_b)

        def backward(dy: Floats) -> Gradients:
            dfound, *mix_gradients = mix_backward(dy)
            dheads, dqkv = self._by_head(dfound)[0], np.empty_like(qkv)
            dQ, dK, dV = self._by_head(dqkv, 3)
            np.matmul(A.mT, dheads, out=dV)
            dmatch = dheads @ V.mT
            _softmax_backward(A.reshape(-1, x.shape[1]), scale, dmatch.reshape(-1, x.shape[1]))
            np.matmul(dmatch, K, out=dQ)
            np.matmul(dmatch.mT, Q, out=dK)
            return *qkv_backward(dqkv), *mix_gradients

        return y, backward

    def _by_head(self, x: Floats, n_parts: int = 1) -> Floats:
        """A view of (rows, steps, features) as (parts, rows, heads, steps, d)."""
        return x.reshape(*x.shape[:2], n_parts, self.heads, -1).transpose(2, 0, 3, 1, 4)


@kernel(reorder=True)
def _softmax_backward(A: Floats, scale: float, slope: Floats) -> None:
    """Turn dA into the slope before scaling and softmax: scale · A · (dA - Σ A dA)."""
    number = A.dtype.type
    for i in range(A.shape[0]):
        expected = number(0)
        for j in range(A.shape[1]):
            expected += A[i, j] * slope[i, j]
        for j in range(A.shape[1]):
            slope[i, j] = number(scale) * A[i, j] * (slope[i, j] - expected)


@dataclass
class TransformerBlock(Chain):
    """A transformer's encoder block: attention between the steps, then a small MLP on each.

    Each half is residual and normalises its input first, which trains without a warm-up of the
    learning rate (Xiong et al., 2020).

    Parameters
    ----------
    heads : int, default=4
    hidden : int, optional
        The units of the MLP; by default, four times the number of features.
    dropout : float, default=0.0
        Applied to the output of each half.
    """

    heads: int = 4
    hidden: int | None = None
    dropout: float = 0.0
    _parameter_constraints = {
        "heads": [whole(1)],
        "hidden": [None, whole(1)],
        "dropout": [real(0, 1)],
    }

    def inner_layers(self, shape: Shape) -> Sequence[Layer]:
        size = step_size(shape)
        expect(size % self.heads == 0, f"(steps, a multiple of {self.heads})", shape)
        dropout = [Dropout(self.dropout)] if self.dropout else []
        return [
            Residual([LayerNorm(), SelfAttention(self.heads), *dropout]),
            Residual([LayerNorm(), Dense(self.hidden or 4 * size), ReLU(), Dense(size), *dropout]),
        ]
