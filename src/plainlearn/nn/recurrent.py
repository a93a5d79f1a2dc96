"""Layers that read a sequence one step at a time, carrying a state h along.

The simple recurrent network (Elman, 1990) rewrites its whole state at every step:

    hₜ = tanh([xₜ, hₜ₋₁] W + b)

Its gradient fades over long gaps. The LSTM (Hochreiter and Schmidhuber, 1997) adds a memory c
that is changed only as far as three gates allow: i lets in, f keeps, and o lets out.

    i, f, o, g = σ, σ, σ, tanh of the four parts of [xₜ, hₜ₋₁] W + b
    cₜ = f · cₜ₋₁ + i · g        hₜ = o · tanh cₜ

Backpropagation through time walks the steps in reverse. All steps share W, so its gradient is one
matrix product at the end.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plainlearn.core.arrays import Floats, Ints, aligned
from plainlearn.core.estimator import whole
from plainlearn.core.kernels import kernel, step
from plainlearn.core.simd import Vector, splat
from plainlearn.core.threads import row_blocks
from plainlearn.nn.instructions import get, put, sigmoid, tanh
from plainlearn.nn.layer import Gradients, Layer, Output, Plan, Run, Shape, Weight, matrix
from plainlearn.nn.products import TILE_ROWS, Grid, grid, multiply, new_panel, rows_of
from plainlearn.nn.sequences import step_size

_UNINTERRUPTED_WORK = 2_000_000_000  # multiplications; then back to Python, which notices Ctrl-C
_MANY_WEIGHTS = 100_000  # for a single row, copying these into panels would outlast the product


@dataclass
class Recurrent(Layer):
    """What both layers share. Inside, arrays are (steps, rows, features): a step is one block."""

    units: int
    every_step: bool = False
    _parameter_constraints = {"units": [whole(1, 2**15)], "every_step": ["boolean"]}

    def _plan(self, shape: Shape, n_sums: int, bias: float | Floats = 0.0) -> Plan:
        W = matrix("weights", step_size(shape) + self.units, n_sums)
        output_shape = (shape[0], self.units) if self.every_step else (self.units,)
        return Plan(output_shape, [W, Weight("bias", (n_sums,), bias)])

    def _tape(self, x: Floats) -> tuple[Floats, Floats]:
        """[xₜ, hₜ₋₁, 1] for every step, to multiply by [W; b]; and a view of h₁, h₂, ... in it."""
        n_rows, n_steps, size = x.shape
        tape = np.zeros((n_steps + 1, n_rows, size + self.units + 1), x.dtype)
        tape[:-1, :, :size], tape[:, :, -1] = x.swapaxes(0, 1), 1
        return tape[:-1], tape[1:, :, size:-1]

    def _answer(self, h: Floats, run: Run) -> Floats:
        return h.swapaxes(0, 1).copy() if self.every_step else h[_last_steps(h, run)]

    def _answer_backward(self, dy: Floats, h: Floats, run: Run) -> Floats:
        if self.every_step:
            return dy.swapaxes(0, 1).astype(h.dtype, order="C")
        dh = np.zeros(h.shape, h.dtype)
        dh[_last_steps(h, run)] = dy
        return dh

    def _gradients(self, dsums: Floats, tape: Floats, W: Floats, run: Run) -> Gradients:
        """dx, dW and db, from the slopes of every step's weighted sums."""
        (n_steps, n_rows, _), dsums = dsums.shape, dsums.reshape(-1, W.shape[1])
        dW = tape.reshape(len(dsums), -1).T @ dsums
        if not run.needs_dx:
            return None, dW[:-1], dW[-1]
        dx = (dsums @ W[: -self.units].T).reshape(n_steps, n_rows, -1)
        return dx.swapaxes(0, 1), dW[:-1], dW[-1]


def _last_steps(h: Floats, run: Run) -> tuple[Ints | int, Ints]:
    return -1 if run.lengths is None else run.lengths - 1, np.arange(h.shape[1])


@dataclass
class RNN(Recurrent):
    """The simple recurrent layer.

    Parameters
    ----------
    units : int
        The size of the state.
    every_step : bool, default=False
        Give the state after every step, as another recurrent layer needs, not only the last.
    """

    def plan(self, shape: Shape) -> Plan:
        return self._plan(shape, self.units)

    def forward(self, x: Floats, run: Run, W: Floats, b: Floats) -> Output:
        (tape, h), Wb = self._tape(x), np.vstack([W, b])
        for t in range(len(h)):
            h[t] = np.tanh(tape[t] @ Wb)

        def backward(dy: Floats) -> Gradients:
            dh, dsums = self._answer_backward(dy, h, run), 1 - h * h
            back_to_h, from_later = W[-self.units :].T.copy(), 0
            for t in reversed(range(len(h))):
                dsums[t] *= dh[t] + from_later
                from_later = dsums[t] @ back_to_h
            return self._gradients(dsums, tape, W, run)

        return self._answer(h, run), backward


@dataclass
class LSTM(Recurrent):
    """Long short-term memory.

    Parameters
    ----------
    units : int
        The size of the state.
    every_step : bool, default=False
        Give the state after every step, as another recurrent layer needs, not only the last.
    """

    def plan(self, shape: Shape) -> Plan:
        start_by_keeping = np.repeat([0.0, 1.0, 0.0, 0.0], self.units)  # the bias of i, f, o, g
        return self._plan(shape, 4 * self.units, start_by_keeping)

    def forward(self, x: Floats, run: Run, W: Floats, b: Floats) -> Output:
        tape, h = self._tape(x)
        n_steps, n_rows, units = h.shape
        Wb = np.ascontiguousarray(np.vstack([W, b]), x.dtype)
        gates = aligned((n_steps, n_rows, 4 * units), x.dtype)
        c = np.zeros((n_steps + 1, n_rows, units), x.dtype)
        spans = row_blocks(n_steps, 1 + _UNINTERRUPTED_WORK // (max(n_rows, TILE_ROWS) * Wb.size))
        if n_rows == 1 and Wb.size > _MANY_WEIGHTS:
            for t in range(n_steps):
                np.matmul(tape[t], Wb, out=gates[t])
                _remember(gates, c, h, t)
        else:
            inputs = _by_row(tape)
            for span in spans:
                _read_forward(inputs, Wb, gates, c, h, span, new_panel(x.dtype))

        def backward(dy: Floats) -> Gradients:
            dh, dsums = self._answer_backward(dy, h, run), aligned(gates.shape, x.dtype)
            slopes = _Slopes(dsums, _by_row(dsums), dh, *np.zeros((2, n_rows, units), x.dtype))
            back_to_h = Wb[-units - 1 : -1].T.copy()
            for span in reversed(spans):
                _read_backward(back_to_h, gates, c, slopes, span, new_panel(x.dtype))
            return self._gradients(dsums, tape, W, run)

        return self._answer(h, run), backward


def _by_row(steps: Floats) -> Grid:
    return grid(steps.reshape(-1, steps.shape[2]))


class _Slopes(NamedTuple):
    sums: Floats  # of the four weighted sums, at every step
    sums_grid: Grid
    h: Floats  # through the layer's output, at every step
    h_later: Floats  # through the later steps
    c: Floats


@kernel(borrows=True)
def _read_forward(
    tape: Grid, Wb: Floats, gates: Floats, c: Floats, h: Floats, span: slice, panel: Floats
) -> None:
    """Each h goes onto the tape, where the next step's product finds it."""
    n_rows = h.shape[1]
    for t in range(span.start, span.stop):
        inputs = rows_of(tape, slice(t * n_rows, (t + 1) * n_rows))
        multiply(inputs, Wb[:, :], Wb[:0, :], gates[t, :, :], panel)
        _remember(gates, c, h, t)


@kernel(borrows=True)
def _remember(gates: Floats, c: Floats, h: Floats, t: int) -> None:
    """Turn a step's four sums into its gates, and find its c and h."""
    i_of, f_of, o_of, g_of = _four_parts(gates[t])
    for row in range(h.shape[1]):
        for j in range(0, h.shape[2], len(splat(c, 0))):
            i, f = sigmoid(get(i_of, row, j)), sigmoid(get(f_of, row, j))
            o, g = sigmoid(get(o_of, row, j)), tanh(get(g_of, row, j))
            memory = f * get(c[t], row, j) + i * g
            put(c[t + 1], row, j, memory)
            put(h[t], row, j, o * tanh(memory))
            _put_four(gates[t], row, j, (i, f, o, g))


@kernel(borrows=True)
def _read_backward(
    back_to_h: Floats, gates: Floats, c: Floats, d: _Slopes, span: slice, panel: Floats
) -> None:
    (n_rows, units), one = d.c.shape, splat(panel, 1)
    for t in range(span.stop - 1, span.start - 1, -1):
        i_of, f_of, o_of, g_of = _four_parts(gates[t])
        for row in range(n_rows):
            for j in range(0, units, len(one)):
                i, f = get(i_of, row, j), get(f_of, row, j)
                o, g = get(o_of, row, j), get(g_of, row, j)
                tanh_c = tanh(get(c[t + 1], row, j))
                dh = get(d.h[t], row, j) + get(d.h_later, row, j)
                dc = get(d.c, row, j) + dh * o * (one - tanh_c * tanh_c)
                di = dc * g * i * (one - i)
                df = dc * get(c[t], row, j) * f * (one - f)
                do = dh * tanh_c * o * (one - o)
                dg = dc * i * (one - g * g)
                _put_four(d.sums[t], row, j, (di, df, do, dg))
                put(d.c, row, j, dc * f)
        if t:
            dsums = rows_of(d.sums_grid, slice(t * n_rows, (t + 1) * n_rows))
            multiply(dsums, back_to_h[:, :], back_to_h[:0, :], d.h_later[:, :], panel)


@step
def _four_parts(table: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    n = table.shape[1] // 4
    return table[:, :n], table[:, n : 2 * n], table[:, 2 * n : 3 * n], table[:, 3 * n :]


@step
def _put_four(table: Floats, row: int, j: int, vectors: tuple[Vector, ...]) -> None:
    parts = _four_parts(table)
    for k in range(4):
        put(parts[k], row, j, vectors[k])
