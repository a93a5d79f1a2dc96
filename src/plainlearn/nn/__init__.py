"""Neural networks: a small engine of layers, and the estimators that train them.

To read it, start with ``layer.py`` and ``dense.py``, then ``cost.py`` and ``training.py``. The
files named ``compiled_*`` are a faster route to the same numbers, for dense layers only.
"""

from plainlearn.nn.attention import SelfAttention, TransformerBlock
from plainlearn.nn.convolution import Conv2D, MaxPool2D
from plainlearn.nn.custom import NetworkClassifier, NetworkRegressor
from plainlearn.nn.dense import Dense, Dropout, Flatten, ReLU, Reshape, Sigmoid, Tanh
from plainlearn.nn.layer import Layer, Plan, Residual, Run, Sequential, Weight
from plainlearn.nn.mlp import MLPClassifier, MLPRegressor
from plainlearn.nn.normalization import BatchNorm, LayerNorm
from plainlearn.nn.recurrent import LSTM, RNN
from plainlearn.nn.sequences import Embedding, MeanPool, PositionalEncoding
from plainlearn.nn.stacks import alexnet, lenet

__all__ = [
    "LSTM",
    "RNN",
    "BatchNorm",
    "Conv2D",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "Layer",
    "LayerNorm",
    "MLPClassifier",
    "MLPRegressor",
    "MaxPool2D",
    "MeanPool",
    "NetworkClassifier",
    "NetworkRegressor",
    "Plan",
    "PositionalEncoding",
    "ReLU",
    "Reshape",
    "Residual",
    "Run",
    "SelfAttention",
    "Sequential",
    "Sigmoid",
    "Tanh",
    "TransformerBlock",
    "Weight",
    "alexnet",
    "lenet",
]
