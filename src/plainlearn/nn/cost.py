"""The cost that training lowers, and its gradient by backpropagation.

    cost = (Σ wᵢ · loss(scoresᵢ, yᵢ) + ½ α Σ W²) / m

Here wᵢ is the weight of row i, and W are the connection weights; biases are not penalised. m is
the number of rows in the batch times the mean weight of all rows. Dividing by the batch's own
weight instead would let a batch of light rows pull as hard as a batch of heavy ones.

The cost is a sum over rows, so a large batch is cut into shards that go through the whole network
on different threads. The cuts depend on the data alone and the shards' gradients are added in
order, so any number of threads gives the same bits.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from plainlearn.core.arrays import Floats, Ints
from plainlearn.core.kernels import kernel
from plainlearn.core.threads import map_items, row_blocks, thread_count
from plainlearn.nn.inputs import Examples, padded
from plainlearn.nn.layer import Run
from plainlearn.nn.network import Network
from plainlearn.nn.objectives import Objective
from plainlearn.nn.optimizers import Rule, take_step

_WAITING_GRADIENT_CELLS = 1 << 24

Result = tuple[float, Floats]
Noise = np.random.Generator | None


@dataclass
class Cost:
    """A network's cost on these rows, as a function of its flat vector of parameters."""

    network: Network
    rows: Examples
    objective: Objective
    alpha: float
    mean_weight: float
    batch_size: int = 200

    def descend(
        self, parameters: Floats, order: Ints, rule: Rule, rates: Floats, noise: Noise = None
    ) -> Floats:
        """Take a step for each batch of the rows in this order, and return the batches' costs."""
        costs = []
        for batch, rate in zip(row_blocks(len(order), self.batch_size), rates, strict=True):
            cost, gradient = self.and_gradient(parameters, order[batch], noise)
            take_step(rule, rate, parameters, gradient)
            costs.append(cost)
        return np.array(costs)

    def and_gradient(
        self, parameters: Floats, batch: Ints | None = None, noise: Noise = None
    ) -> Result:
        """The cost and its gradient, on a batch or on all rows. ``noise`` drives dropout."""
        network, n_rows = self.network, len(self.rows.weight if batch is None else batch)
        weights, m = network.split(parameters), n_rows * self.mean_weight
        shards = [slice(None)] if network.mixes_rows else network.shards(self.rows.inputs, n_rows)
        randoms = noise.spawn(len(shards)) if noise else [None] * len(shards)

        def backpropagate(index: int) -> Result:
            shard = shards[index]
            inputs, targets, weight = self.rows.take(shard if batch is None else batch[shard])
            x, lengths = padded(inputs)
            run = Run(training=True, random=randoms[index], lengths=lengths, needs_dx=False)
            with np.errstate(all="ignore"):  # callers look at the result
                scores, backward = network.stack.forward(x, run, *weights)
                row_losses, slope = self.objective.loss(scores, targets)
                share = weight / m
                slope *= share[:, None]
                _, *gradients = backward(slope)
                gradient = np.concatenate(gradients, axis=None, out=np.empty_like(parameters))
                return float(share @ row_losses), gradient

        cost, gradient = _sum_in_order(backpropagate, len(shards), network.size)
        strength = self.alpha / m
        for place in network.penalised if strength else ():
            cost += 0.5 * strength * add_penalty(gradient[place], parameters[place], strength)
        return float(cost), gradient


def _sum_in_order(backpropagate: Callable[[int], Result], n_shards: int, size: int) -> Result:
    """Shards go in waves, so that few gradients wait in memory at once."""
    if n_shards == 1:
        return backpropagate(0)
    waves = row_blocks(n_shards, max(thread_count(), _WAITING_GRADIENT_CELLS // size))
    results = (each for wave in waves for each in map_items(backpropagate, range(n_shards)[wave]))
    cost, gradient = next(results)
    for shard_cost, shard_gradient in results:
        cost += shard_cost
        gradient += shard_gradient
    return cost, gradient


@kernel(reorder=True, borrows=True)
def add_penalty(gradient: Floats, weights: Floats, strength: float) -> float:
    """Add the penalty's slope to the gradient, and return Σ W² from the same pass."""
    squares = 0.0
    for i in range(len(weights)):
        weight = np.float64(weights[i])
        gradient[i] += strength * weight
        squares += weight * weight
    return squares
