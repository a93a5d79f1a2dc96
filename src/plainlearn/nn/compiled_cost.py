"""A whole epoch of an MLP as one kernel: the same cost and steps as in ``cost.py``, sooner.

The step for a batch has two stages, and each is cut into tasks for the threads:

1. By rows. Take a shard of the batch forward and back, and keep each unit's output a and slope δ.
2. By weights. Work out a block of the gradient aᵀδ, add the penalty, and move those weights while
   the block is still in the cache.

The cuts depend on the data alone, so the bits are the same on any number of threads. A stage may
last only microseconds, far less than it takes to wake a thread. So the threads stay in the kernel,
and claim the tasks in order by counting them off.
"""

import time
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from plainlearn.core.arrays import Array, Floats, Ints, kernel_ready
from plainlearn.core.kernels import kernel, step
from plainlearn.core.threads import map_items, row_blocks, thread_count
from plainlearn.nn.compiled_backward import backward, find_gradient
from plainlearn.nn.compiled_forward import DenseChain, Feed, Units, forward, layer_of
from plainlearn.nn.compiled_losses import OUTPUTS, judge
from plainlearn.nn.cost import Cost, Noise, Result, add_penalty
from plainlearn.nn.instructions import advance, read
from plainlearn.nn.optimizers import Rule, adding_to, move
from plainlearn.nn.products import TILE_ROWS, new_panel

_BLOCK_WEIGHTS, _BLOCK_ROWS = 16_000, 72  # a block stays in the cache, yet repays reading all of δ
_SHARD_ROWS = 126
_SUMMED_ROWS = 480  # at a time, for the gradient over all rows
_THREAD_WORK = 200_000  # multiplications of a step's forward pass that repay one more thread
_WAKING_WORK = 1_000_000  # and of the whole epoch's
_UNINTERRUPTED_WORK = 200_000_000  # then a thread goes back to Python, which notices Ctrl-C
_MOVE_WORK, _STEP_WORK = 8, 10_000  # moving a weight, and a step's upkeep, in multiplications
_PATIENCE = 20_000  # looks at the counters, before a waiting thread takes a nap
_SHORTEST_NAP, _LONGEST_NAP = 0.0001, 0.004  # in seconds

# The rows of a layer's W from top to bottom. They are theta[start:stop], with b if it comes next.
_BLOCK = np.dtype([(name, np.intp) for name in ("layer", "top", "bottom", "start", "stop")])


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
    rule: Rule
    rates: Floats
    batch_rows: int
    shard_rows: int
    blocks: Array
    a: Units  # for the rows of one batch
    delta: Units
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
    def _blocks(self) -> Array:
        blocks, start = [], 0
        for layer, (n_inputs, n_units) in enumerate(w.shape for w in self.network.weights[::2]):
            most = max(_BLOCK_WEIGHTS / n_units, _BLOCK_ROWS)
            for rows in row_blocks(n_inputs, _even_cut(n_inputs, most)):
                stop = start + (rows.stop - rows.start + (rows.stop == n_inputs)) * n_units
                blocks.append((layer, rows.start, rows.stop, start, stop))
                start = stop
        return np.array(blocks, _BLOCK)

    def _run(
        self, theta: Floats, epoch: Epoch, batch_rows: int, rule: Rule, rates: Floats
    ) -> tuple[Floats, Floats]:
        """Take every step. Returns each row's part in the cost, and each step's penalty."""
        chain, blocks = self.network.compiled, self._blocks
        assert chain is not None
        shard_rows = max(_even_cut(batch_rows, _SHARD_ROWS), 2 * TILE_ROWS)
        units = chain.new_units(batch_rows, theta.dtype), chain.new_units(batch_rows, theta.dtype)
        costs = np.empty(len(epoch.share)), np.empty((len(rates), len(blocks)))
        job = Job(chain, theta, epoch, rule, rates, batch_rows, shard_rows, blocks, *units, *costs)
        work = self.network.work(self.rows.inputs, batch_rows) + _MOVE_WORK * len(theta)
        _share_out(job, ceil(batch_rows / shard_rows) + len(blocks), work + _STEP_WORK)
        return job.losses, 0.5 * epoch.strength * job.squares.sum(axis=1)


def _even_cut(n_rows: int, most: float) -> int:
    """The rows in each of an even number of pieces, in whole tiles."""
    return TILE_ROWS * ceil(n_rows / (2 * ceil(n_rows / most / 2)) / TILE_ROWS)


def _share_out(job: Job, step_tasks: int, step_work: int) -> None:
    """A thread that waits in vain naps, ever longer: the one it waits for may need its core."""
    n_steps, dtype = len(job.rates), job.theta.dtype
    worthwhile = min(step_work // _THREAD_WORK, n_steps * step_work // _WAKING_WORK, step_tasks)
    stint = ceil(step_tasks * _UNINTERRUPTED_WORK / step_work)
    claimed, finished = np.zeros(1, np.int64), np.zeros(1, np.int64)

    def help_out(_: int) -> None:
        room, nap = np.empty((job.blocks["stop"] - job.blocks["start"]).max(), dtype), 0.0
        try:
            while claimed[0] < n_steps * step_tasks:
                if nap:
                    time.sleep(nap)
                n_done = _work(job, claimed, finished, stint, room, new_panel(dtype))
                nap = 0.0 if n_done else min(2 * nap or _SHORTEST_NAP, _LONGEST_NAP)
        finally:
            claimed[0] = n_steps * step_tasks  # after Ctrl-C, the others must not go on

    map_items(help_out, range(max(1, min(thread_count(), worthwhile))))


@kernel(borrows=True)
def _work(job: Job, claimed: Ints, finished: Ints, stint: int, room: Floats, panel: Floats) -> int:
    """Do up to ``stint`` tasks, unless the wait is too long, and return how many were done."""
    n_shards, n_done, looks = ceil(job.batch_rows / job.shard_rows), 0, 0
    while n_done < stint and looks < _PATIENCE:
        task, looks = read(claimed), looks + 1
        turn, place = divmod(task, n_shards + len(job.blocks))
        if turn >= len(job.rates):
            break
        in_earlier_stages = task - (place if place < n_shards else place - n_shards)
        if read(finished) < in_earlier_stages or not advance(claimed, task):
            continue
        batch = slice(turn * job.batch_rows, min((turn + 1) * job.batch_rows, len(job.losses)))
        if place >= n_shards:
            _move_block(job, turn, batch, place - n_shards, room, panel)
        elif batch.start + place * job.shard_rows < batch.stop:  # the last batch may be short
            _backpropagate(job, batch, place * job.shard_rows, panel)
        while not advance(finished, read(finished)):
            pass
        n_done, looks = n_done + 1, 0
    return n_done


@step
def _backpropagate(job: Job, batch: slice, top: int, panel: Floats) -> None:
    """Stage 1, for the shard that begins at the batch's row ``top``."""
    chain, epoch, last = job.chain, job.epoch, len(job.chain.activations) - 1
    rows = slice(top, min(top + job.shard_rows, batch.stop - batch.start))
    fed = slice(batch.start + rows.start, batch.start + rows.stop)

    forward(chain, job.theta, epoch.X, fed, job.a, rows, panel)
    z, slope = layer_of(job.a, last, rows).table, layer_of(job.delta, last, rows).table
    judge(epoch.output, z, epoch.targets[fed], epoch.share[fed], job.losses[fed], slope, panel)
    backward(chain, job.theta, job.a, job.delta, rows, panel)


@step
def _move_block(job: Job, turn: int, batch: slice, index: int, room: Floats, panel: Floats) -> None:
    """Stage 2."""
    block = job.blocks[index]
    layer, inputs, start = block["layer"], slice(block["top"], block["bottom"]), block["start"]
    gradient = room[: block["stop"] - start]
    delta = layer_of(job.delta, layer, slice(0, batch.stop - batch.start)).table

    find_gradient(job.epoch.X, batch, job.a, layer, inputs, delta, gradient, panel)
    weights = job.theta[start : start + (inputs.stop - inputs.start) * delta.shape[1]]
    job.squares[turn, index] = add_penalty(gradient, weights, job.epoch.strength[turn])
    move(job.rule, job.rates[turn], job.theta, gradient, start)
