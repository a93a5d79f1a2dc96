"""A stack of layers, fitted to the shape of its input, with its weights in one flat vector.

Optimisers see only that vector, so they need to know nothing about layers. Each layer sees its own
weights, as views of the vector.
"""

from collections.abc import Sequence
from itertools import accumulate, compress, pairwise
from math import ceil, prod

import numpy as np
from scipy import sparse

from plainlearn.core.arrays import Data, Floats
from plainlearn.core.blas import one_blas_thread
from plainlearn.core.threads import map_items, row_blocks
from plainlearn.nn.compiled_forward import DenseChain
from plainlearn.nn.inputs import Inputs, Sequences, padded
from plainlearn.nn.layer import Layer, Run, Sequential, Shape

MAX_PARAMETERS = 1 << 30
_WORK_FOR_TWO = 8_000_000  # multiplications in a forward pass that repay waking another thread
_SHARD_WORK = 128_000_000  # beyond two shards; small ones make for slow matrix products
_WORK_PER_PARAMETER = 32  # in a shard; with less, adding up the gradients would take the time
_MAX_SHARD_ROWS = 2048
_COMPILED_ROWS, _COMPILED_WORK = 24, 1_000_000  # with less, NumPy is done sooner


class Network:
    """Layers fitted to an input shape, and where each weight lies in the flat vector."""

    def __init__(self, layers: Sequence[Layer], input_shape: Shape) -> None:
        self.stack, self.input_shape = Sequential(layers), input_shape
        self.output_shape, self.weights = self.stack.plan(input_shape)
        edges = list(accumulate((weight.size for weight in self.weights), initial=0))
        self.size = edges[-1]
        if self.size > MAX_PARAMETERS:
            raise ValueError(f"{self.size:,} parameters are too many; the limit is 2**30.")
        self._places = [slice(*ends) for ends in pairwise(edges)]
        self.penalised = list(compress(self._places, (w.penalised for w in self.weights)))
        self.is_random = any(layer.is_random for layer in self.stack.all_layers())
        self.mixes_rows = any(layer.mixes_rows for layer in self.stack.all_layers())
        self._work_per_row = self._count_multiplications()
        self.compiled = DenseChain.of(layers, input_shape)

    def split(self, parameters: Floats) -> list[Floats]:
        """Each weight, as a view of the flat vector."""
        pairs = zip(self._places, self.weights, strict=True)
        return [parameters[place].reshape(weight.shape) for place, weight in pairs]

    def join(self, given: Data, dtype: Data = np.float64) -> Floats:
        """A new flat vector, from a flat vector or from one array for each weight."""
        shapes = [weight.shape for weight in self.weights]
        if isinstance(given, list | tuple) and len(given) and np.ndim(given[0]):
            found = [np.shape(array) for array in given]
            if found == shapes:
                return np.concatenate(given, axis=None, dtype=dtype)
        else:
            found = [np.shape(given)]
            if found == [(self.size,)]:
                return np.array(given, dtype)
        raise ValueError(
            f"This network takes {self.size} parameters, as one vector or as arrays of shapes "
            f"{shapes}, but got {found}."
        )

    def _viewed(self, weights: Sequence[Floats]) -> Floats | None:
        """The flat vector that these are the ``split`` of, unless some have been replaced."""
        flat = weights[0].base
        if not isinstance(flat, np.ndarray) or flat.shape != (self.size,):
            return None
        found = [[w.__array_interface__ for w in each] for each in (weights, self.split(flat))]
        return flat if found[0] == found[1] else None

    def trains_compiled(self, inputs: Inputs, batch_size: int) -> bool:
        """Whether an epoch is one kernel. Three small batches are as quick without it."""
        n_rows = inputs.shape[0]
        is_brief = self.work(inputs, n_rows) < _COMPILED_WORK and n_rows <= 3 * batch_size
        return self.compiled is not None and not self.is_random and not is_brief

    def predicts_compiled(self, weights: Sequence[Floats], inputs: Inputs) -> bool:
        """Whether ``scores`` takes the compiled route, which passes on any NaN or infinity."""
        n_rows = inputs.shape[0]
        if n_rows < _COMPILED_ROWS or self.work(inputs, n_rows) < _COMPILED_WORK:
            return False
        is_unpruned = [w.shape for w in weights] == [planned.shape for planned in self.weights]
        return is_unpruned and self.compiled is not None

    def scores(self, weights: Sequence[Floats], inputs: Inputs) -> Floats:
        """The output of the last layer."""

        def score(rows: slice) -> Floats:
            x, lengths = padded(inputs[rows])
            with np.errstate(all="ignore"):  # callers look at the result
                return self.stack.forward(x, Run(lengths=lengths), *weights)[0]

        n_rows = inputs.shape[0]
        if self.compiled and self.predicts_compiled(weights, inputs):
            parameters = self._viewed(weights)
            parameters = self.join(weights, inputs.dtype) if parameters is None else parameters
            return self.compiled.scores(parameters, inputs, self.work(inputs, n_rows))
        with one_blas_thread(self.work(inputs, n_rows)):
            if n_rows == 1 or None in self.output_shape:  # shards would be padded unequally
                return score(slice(None))
            return np.concatenate(map_items(score, self.shards(inputs, n_rows)))

    def shards(self, inputs: Inputs, n_rows: int) -> list[slice]:
        """That many rows in equal parts, one for a thread. A power of two shares out evenly."""
        work = self.work(inputs, n_rows)
        worthwhile = max(work // _SHARD_WORK, 2 if work >= _WORK_FOR_TWO else 1)
        affordable = work // (_WORK_PER_PARAMETER * max(self.size, 1))
        wanted = max(min(worthwhile, affordable), 1 + 2 * n_rows // _MAX_SHARD_ROWS)
        return row_blocks(n_rows, ceil(n_rows / 2 ** (wanted.bit_length() - 1)))

    def work(self, inputs: Inputs, n_rows: int) -> int:
        """Roughly how many multiplications take that many of these rows to their scores."""
        if isinstance(inputs, sparse.csr_array):  # the first layer skips the zeros
            n_zeros = inputs.shape[1] - inputs.nnz // inputs.shape[0]
            return n_rows * (self._work_per_row - n_zeros * self.weights[0].shape[1])
        n_steps = inputs.mean_length if isinstance(inputs, Sequences) else 1
        return n_rows * n_steps * self._work_per_row

    def _count_multiplications(self) -> int:
        """Roughly, for one row or step: every connection is used once at every position."""
        work, shape = 0, self.input_shape
        for _, plan, _ in self.stack.links:
            positions = prod(size or 1 for size in (plan.shape[:-1] or shape[:-1]))
            work += positions * sum(weight.size for weight in plan.weights if weight.penalised)
            shape = plan.shape
        return work

    def summary(self) -> str:
        """A table of each layer's output shape and number of trained parameters."""
        rows = [("Layer", "Output shape", "Parameters"), ("Input", str(self.input_shape), "")]
        for layer, plan, _ in self.stack.links:
            count = sum(weight.size for weight in plan.weights if weight.trained)
            name = type(layer).__name__ if isinstance(layer, Sequential) else repr(layer)
            rows.append((name, str(plan.shape), f"{count:,}"))
        total = sum(weight.size for weight in self.weights if weight.trained)
        rows.append(("Total", "", f"{total:,}"))
        left, middle, right = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(f"{a:{left}}  {b:{middle}}  {c:>{right}}".rstrip() for a, b, c in rows)
