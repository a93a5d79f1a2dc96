"""What networks are fed: tables, images, and sequences of unequal length."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from plainlearn.core.arrays import Array, Data, Floats, Ints, Matrix, csr_from, kernel_ready
from plainlearn.core.checks import check_features, is_chunked, require_finite
from plainlearn.core.outputs import float_type
from plainlearn.nn.layer import Shape


@dataclass(frozen=True)
class Sequences:
    """Sequences laid end to end. Only a batch is ever padded, and only to its own longest."""

    steps: Floats
    starts: Ints
    lengths: Ints

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: Ints | slice) -> "Sequences":
        return Sequences(self.steps, self.starts[rows], self.lengths[rows])

    @cached_property
    def mean_length(self) -> int:
        return round(self.lengths.mean())

    @property
    def shape(self) -> Shape:
        return len(self), None, *self.steps.shape[1:]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.steps.dtype


Inputs: TypeAlias = Matrix | Sequences  # a CSR table only for a stack that starts with Dense


def padded(inputs: Inputs) -> tuple[Floats, Ints | None]:
    """The inputs as one array, and the sequences' lengths if they differ.

    A short sequence repeats its last step, which is sure to be a valid token. Layers ignore it.
    """
    if not isinstance(inputs, Sequences):
        return inputs, None
    lengths, longest = inputs.lengths, inputs.lengths.max()
    positions = inputs.starts[:, None] + np.minimum(np.arange(longest), lengths[:, None] - 1)
    return inputs.steps[positions], lengths if lengths.min() < longest else None


class Examples(NamedTuple):
    """Rows to learn from."""

    inputs: Inputs
    targets: Array
    weight: Floats

    def take(self, rows: Ints | slice) -> "Examples":
        inputs, targets, weight = self
        if isinstance(rows, slice) or not isinstance(inputs, np.ndarray):
            return Examples(inputs[rows], targets[rows], weight[rows])
        return Examples(inputs.take(rows, 0), targets.take(rows, 0), weight[rows])  # twice as fast


def as_rows(X: Data) -> tuple[Data, Shape]:
    """X as an array, frame or list of unequal sequences, and the shape of one row."""
    if is_chunked(X):  # check_table refuses it
        return X, ()
    if len(getattr(X, "shape", ())) >= 2:
        return X, X.shape[1:]
    if not hasattr(X, "__iter__"):
        return np.asarray(X), np.shape(np.asarray(X))[1:]
    rows = [np.asarray(row) for row in X]
    shapes = {row.shape for row in rows}
    if len(shapes) <= 1:
        return np.array(rows), next(iter(shapes), ())
    _require_steps([row.size for row in rows])
    step_shapes = {shape[1:] for shape in shapes}
    if len(step_shapes) > 1 or {len(shape) for shape in shapes} not in ({1}, {2}):
        raise ValueError(
            "Rows may differ only in length, as sequences of tokens or of equal vectors, "
            f"but X has rows of shapes {sorted(shapes)[:5]}."
        )
    return rows, (None, *step_shapes.pop())


def _require_steps(sizes: list[int]) -> None:
    if 0 in sizes:
        raise ValueError(f"Sequence {sizes.index(0)} is empty. Each needs at least one step.")


def check_table(
    model: Any, X: Data, fitting: bool, dtype: DTypeLike | None, keep_sparse: bool = False
) -> Matrix:
    """X as a matrix of ``dtype``; by default float32 if it is that already, else float64.

    Its values have yet to pass ``require_finite_inputs``.
    """
    kept: Any = keep_sparse and "any order"
    table = check_features(model, X, fitting=fitting, keep_sparse=kept, dtype=None, finite=False)
    if dtype is None:
        dtype = float_type(X if sparse.issparse(X) else table)
    values = table.data if sparse.issparse(table) else table  # SciPy's max would sort X in place
    if values.dtype.itemsize > np.dtype(dtype).itemsize and values.dtype.kind == "f":
        largest = max(values.max(initial=0), -values.min(initial=0))
        if not largest <= np.finfo(dtype).max:
            require_finite(model, table)
            raise ValueError(f"X holds {largest:.3g}, too large for a {np.dtype(dtype)} network.")
    if sparse.issparse(table):
        return csr_from(values.astype(dtype, copy=False), table.indices, table.indptr, table.shape)
    return kernel_ready(table, dtype)


def require_finite_inputs(model: Any, inputs: Inputs) -> None:
    """Raise a ValueError that names NaN or infinity, if the inputs hold one."""
    require_finite(model, inputs.steps if isinstance(inputs, Sequences) else inputs)


def check_rows(model: Any, X: Data, shape: Shape, fitting: bool, dtype: DTypeLike | None) -> Inputs:
    """The result of ``as_rows``, as checked inputs whose rows have this shape."""
    if None not in shape:
        if len(shape) <= 1:
            return check_table(model, X, fitting, dtype)
        table = np.reshape(X, (len(X), np.prod(shape, dtype=int)))
        return check_table(model, table, fitting, dtype).reshape(-1, *shape)
    if isinstance(X, list):
        steps, lengths = np.concatenate(X), np.array([len(row) for row in X])
    else:
        X = X.toarray() if hasattr(X, "toarray") else np.asanyarray(X)
        steps, lengths = X.reshape(-1, *shape[1:]), np.full(len(X), X.shape[1])
    table = check_table(model, steps if steps.ndim == 2 else steps[:, None], fitting, dtype)
    return Sequences(table.reshape(steps.shape), np.cumsum(lengths) - lengths, lengths)
