"""A whole epoch of an MLP as one kernel: the same cost and steps as in ``cost.py``, sooner.

The step for a batch has two stages, and each is cut into tasks for the threads:

1. By rows. Go forward to the scores and back again, and keep each unit's output a and slope δ.
2. By weights. For a block of W, the gradient is aᵀδ over the whole batch. The penalty and the
   optimiser use it at once, while it is in the cache, so the full gradient never exists.

Each number is worked out by one task alone, so the bits are the same on any number of threads.
A stage may last only microseconds, far less than it takes to wake a thread. So the threads stay in
the kernel, and claim the tasks in order by counting them off.
"""

import time
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from plainlearn.core.arrays import Floats, Ints, kernel_ready
from plainlearn.core.kernels import kernel, step
from plainlearn.core.simd import if_less, multiply_add, splat
from plainlearn.core.threads import map_items, row_blocks, thread_count
from plainlearn.nn.compiled import (
    RELU,
    SIGMOID,
    TANH,
    DenseChain,
    Feed,
    Units,
    columns_of,
    forward,
    weights_of,
)
from plainlearn.nn.compiled_losses import OUTPUTS, judge
from plainlearn.nn.cost import Cost, Noise, Result, add_penalty
from plainlearn.nn.instructions import advance, get, put, read
from plainlearn.nn.optimizers import Rule, adding_to, move
from plainlearn.nn.products import TILE_ROWS, Grid, multiply, new_panel

_BLOCK_WEIGHTS, _BLOCK_ROWS = 16_000, 72  # a block stays in the cache, yet repays reading all of δ
_SHARD_ROWS = 4 * TILE_ROWS  # fewer do not repay copying the panels of a product
_SUMMED_ROWS = 480  # at a time, for the gradient over all rows
_HANDOVER_WORK = 24  # multiplications that take as long as passing an a and a δ to another core
_THREAD_WORK = 150_000  # multiplications of a step's forward pass that repay one more thread
_WAKING_WORK = 1_000_000  # and of the whole epoch's
_UNINTERRUPTED_WORK = 1_000_000_000
_PATIENCE = 200_000  # looks at the counters, before a thread leaves its core to others for a while


class Epoch(NamedTuple):
    """The rows of an epoch, in order, and how their cost is reckoned."""

    X: Feed
    targets: Floats
    share: Floats  # of each row in the cost of its batch
    strength: Floats  # of the penalty, at each step
    output: int


class Job(NamedTuple):
    """What the threads share."""

    chain: DenseChain
    theta: Floats
    epoch: Epoch
    units: Units  # a, for a batch
    slopes: Units  # δ
    rule: Rule
    rates: Floats
    blocks: Ints  # each is a layer, and the start and end of some rows of its W
    losses: Floats  # of each row
    squares: Floats  # Σ W², at each step for each block


class CompiledCost(Cost):
    """The cost of a network that is a ``DenseChain``."""

    def descend(
        self, parameters: Floats, order: Ints, rule: Rule, rates: Floats, noise: Noise = None
    ) -> Floats:
        starts = np.arange(0, len(order), self.batch_size)
        m = np.minimum(len(order) - starts, self.batch_size) * self.mean_weight
        share = self.rows.weight[order] / m.repeat(self.batch_size)[: len(order)]
        epoch = self._epoch(order, share, self.alpha / m)
        losses, penalties = self._run(parameters, epoch, self.batch_size, rule, rates)
        return np.add.reduceat(losses, starts) + penalties

    def and_gradient(
        self, parameters: Floats, batch: Ints | None = None, noise: Noise = None
    ) -> Result:
        order = np.arange(len(self.rows.weight)) if batch is None else batch
        m, n_parts = len(order) * self.mean_weight, ceil(len(order) / _SUMMED_ROWS)
        strength = np.full(n_parts, self.alpha / m / n_parts)
        epoch = self._epoch(order, self.rows.weight[order] / m, strength)
        gradient, part_rows = np.zeros_like(parameters), min(len(order), _SUMMED_ROWS)
        costs = self._run(parameters, epoch, part_rows, adding_to(gradient), np.zeros(n_parts))
        return float(sum(each.sum() for each in costs)), gradient

    def _epoch(self, order: Ints, share: Floats, strength: Floats) -> Epoch:
        targets = kernel_ready(self.rows.targets.take(order, 0).reshape(len(order), -1))
        output = OUTPUTS.index(self.objective.output)
        return Epoch(Feed.of(self.rows.inputs, order), targets, share, strength, output)

    @cached_property
    def _blocks(self) -> Ints:
        blocks = []
        for layer, (n_inputs, n_units) in enumerate(w.shape for w in self.network.weights[::2]):
            most_rows = max(_BLOCK_WEIGHTS / n_units, _BLOCK_ROWS)
            n_rows = _whole_tiles(n_inputs / (2 * ceil(n_inputs / most_rows / 2)))
            blocks += [(layer, rows.start, rows.stop) for rows in row_blocks(n_inputs, n_rows)]
        return np.array(blocks, np.intp)

    def _run(
        self, theta: Floats, epoch: Epoch, batch_size: int, rule: Rule, rates: Floats
    ) -> tuple[Floats, Floats]:
        """Take every step. Returns each row's part in the cost, and each step's penalty."""
        chain, blocks, dtype = self.network.compiled, self._blocks, theta.dtype
        assert chain is not None
        units, slopes = (chain.new_units(batch_size, dtype) for _ in range(2))
        losses, squares = np.empty(len(epoch.share)), np.empty((len(rates), len(blocks)))
        job = Job(chain, theta, epoch, units, slopes, rule, rates, blocks, losses, squares)

        work = self.network.work(self.rows.inputs, batch_size) + 8 * len(theta)
        n_threads = self._threads_for(work, batch_size, len(rates))
        shard_rows = max(_whole_tiles(batch_size / n_threads), 2 * TILE_ROWS)
        step_tasks = ceil(batch_size / shard_rows) + len(blocks)
        n_tasks, stint = len(rates) * step_tasks, ceil(step_tasks * _UNINTERRUPTED_WORK / work)
        claimed, finished = np.zeros(1, np.int64), np.zeros(1, np.int64)
        most_cells = ((blocks[:, 2] - blocks[:, 1] + 1) * chain.sizes[blocks[:, 0] + 1]).max()

        def help_out(_: int) -> None:
            room = np.empty(most_cells, dtype), new_panel(dtype)
            try:
                while not _work(job, shard_rows, claimed, finished, stint, *room):
                    time.sleep(0)
            finally:
                claimed[0] = n_tasks  # after Ctrl-C, the others must not go on

        map_items(help_out, range(n_threads))
        return losses, 0.5 * epoch.strength * squares.sum(axis=1)

    def _threads_for(self, work: int, batch_size: int, n_steps: int) -> int:
        work -= _HANDOVER_WORK * batch_size * sum(bias.size for bias in self.network.weights[1::2])
        worthwhile = min(work // _THREAD_WORK, work * n_steps // _WAKING_WORK)
        return max(1, min(thread_count(), worthwhile, 2 + batch_size // _SHARD_ROWS))


def _whole_tiles(n_rows: float) -> int:
    return TILE_ROWS * ceil(n_rows / TILE_ROWS)


@kernel(borrows=True)
def _work(
    job: Job, shard_rows: int, claimed: Ints, finished: Ints, stint: int, g: Floats, panel: Floats
) -> bool:
    """Do up to ``stint`` tasks, unless the wait is too long. Returns whether none is left."""
    batch_size = len(job.units.table)
    n_shards = -(-batch_size // shard_rows)
    step_tasks, looks = n_shards + len(job.blocks), 0
    while stint and looks < _PATIENCE:
        task = read(claimed)
        batch, place = divmod(task, step_tasks)
        if batch >= len(job.rates):
            return True
        looks += 1
        in_earlier_stages = task - (place if place < n_shards else place - n_shards)
        if read(finished) < in_earlier_stages or not advance(claimed, task):
            continue
        first = batch * batch_size
        n_rows = min(batch_size, len(job.losses) - first)
        if place < n_shards:
            rows = slice(min(place * shard_rows, n_rows), min((place + 1) * shard_rows, n_rows))
            _forward_and_back(job, first, rows, panel)
        else:
            _move_block(job, batch, place - n_shards, n_rows, g, panel)
        while not advance(finished, read(finished)):
            pass
        stint, looks = stint - 1, 0
    return False


# Stage 1


@kernel(inline="source", borrows=True)
def _forward_and_back(job: Job, first: int, rows: slice, panel: Floats) -> None:
    chain, epoch, slopes, last = job.chain, job.epoch, job.slopes, len(job.chain.activations) - 1
    forward(chain, job.theta, epoch.X, first, job.units, rows, panel)
    top = columns_of(chain, last)
    scores, delta = job.units.table[rows, top], slopes.table[rows, top]
    fed = slice(first + rows.start, first + rows.stop)
    y, share = epoch.targets[fed], epoch.share[fed]
    judge(epoch.output, scores, y, share, job.losses[fed], delta, panel)
    for layer in range(last, 0, -1):
        (W, b), below = weights_of(chain, job.theta, layer), columns_of(chain, layer - 1)
        own = slopes.grid.columns[columns_of(chain, layer)]
        delta = slopes.table[rows, below]
        multiply(Grid(slopes.grid.values, slopes.grid.rows[rows], own), W.T, b[:0], delta, panel)
        _activate_backward(chain.activations[layer - 1], job.units.table[rows, below], delta, panel)


@step
def _activate_backward(activation: int, outputs: Floats, delta: Floats, panel: Floats) -> None:
    zero, one = splat(panel, 0), splat(panel, 1)
    for i in range(len(delta)):
        for j in range(0, delta.shape[1], len(zero)):
            a, slope = get(outputs, i, j), get(delta, i, j)
            if activation == RELU:
                slope = if_less(zero, a, slope, zero)
            elif activation == SIGMOID:
                slope = slope * a * (one - a)
            elif activation == TANH:
                slope = slope * (one - a * a)
            put(delta, i, j, slope)


# Stage 2


@kernel(inline="source", borrows=True)
def _move_block(job: Job, batch: int, block: int, n_rows: int, room: Floats, panel: Floats) -> None:
    """A layer's last block takes its bias along, which lies right after it."""
    chain, X, first = job.chain, job.epoch.X, batch * len(job.units.table)
    layer, top, end = job.blocks[block]
    n_units, has_bias = chain.sizes[layer + 1], end == chain.sizes[layer]
    gradient = room[: (end - top + has_bias) * n_units]
    table = gradient.reshape(-1, n_units)
    dW, delta = table[: end - top, :], job.slopes.table[:n_rows, columns_of(chain, layer)]
    if layer == 0 and len(X.ends):
        _multiply_sparse_columns(X, first, top, delta, dW)
    else:
        a, rows, columns = X.grid.values, X.grid.rows[first:], X.grid.columns
        if layer > 0:
            a, rows, columns = job.units.grid
            columns = columns[columns_of(chain, layer - 1)]
        multiply(Grid(a, columns[top:end], rows[:n_rows]), delta, delta[:0], dW, panel)
    for j in range(0, n_units * has_bias, panel.shape[1]):
        total = splat(panel, 0)
        for i in range(n_rows):
            total = total + get(delta, i, j)
        put(table, end - top, j, total)

    start, strength = chain.starts[layer] + top * n_units, job.epoch.strength[batch]
    job.squares[batch, block] = add_penalty(gradient, job.theta[start : start + dW.size], strength)
    move(job.rule, job.rates[batch], job.theta, gradient, start)


@step
def _multiply_sparse_columns(X: Feed, first: int, top: int, delta: Floats, dW: Floats) -> None:
    """Xᵀδ, for as many of X's columns from ``top`` on as dW has rows."""
    values, zero = X.grid.values, splat(X.grid.values, 0)
    for feature in range(len(dW)):
        for j in range(0, dW.shape[1], len(zero)):
            put(dW, feature, j, zero)
    for i in range(len(delta)):
        at, end = X.grid.rows[first + i], X.ends[first + i]
        beyond = end
        while at < beyond:  # bisect for the first of those columns
            middle = (at + beyond) >> 1
            at, beyond = (middle + 1, beyond) if X.features[middle] < top else (at, middle)
        while at < end and X.features[at] < top + len(dW):
            feature, x = X.features[at] - top, splat(values, values[at])
            for j in range(0, dW.shape[1], len(zero)):
                put(dW, feature, j, multiply_add(x, get(delta, i, j), get(dW, feature, j)))
            at += 1
