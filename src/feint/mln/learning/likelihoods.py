"""What learning maximises. A term's cost here is how often it counts its origin's weight."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from feint.mln.arrays import Floats, Ints, sums
from feint.mln.network import Network, side_by_side
from feint.mln.solvers.distribution import Distribution
from feint.mln.solvers.factors import Factors

_CELLS_EACH_ITERATION = 2**18
_STEPS_EACH_ITERATION = 3


@dataclass(frozen=True)
class Example:
    """A network and its atoms' true values, which are `OPEN` where they are missing."""

    network: Network
    values: Ints


class PseudoLikelihood:
    """The sum over variables of the log-probability of the true value, given all the others."""

    exact = True

    def __init__(self, examples: Sequence[Example], weights: int) -> None:
        network = side_by_side([example.network for example in examples])
        factors = self._factors = Factors(network)
        values = factors.values(np.concatenate([example.values for example in examples]) == 1)
        self._true_slots = factors.first_slot + values
        self._base = factors.costs_given(values, np.where(network.hard, np.inf, 0))
        rows, slots = factors.paid_given(values)
        rows, slots = rows[~factors.hard[rows]], slots[~factors.hard[rows]]
        entries = network.cost[rows], (slots, network.origin[rows])
        self._features = sparse.csr_array(entries, (len(self._base), weights))

    def loss(self, weights: Floats) -> tuple[float, Floats]:
        costs = self._base + self._features @ weights
        chances, log_totals = self._factors.softmax(costs)
        chances[self._true_slots] -= 1
        return costs[self._true_slots].sum() + log_totals.sum(), -(self._features.T @ chances)


class ConditionalLikelihood:
    """The log-probability of the labels given the evidence. Missing labels are summed out."""

    def __init__(self, examples: Sequence[Example], weights: int, seed: int) -> None:
        free = side_by_side([example.network for example in examples])
        labelled = free.given(np.concatenate([example.values for example in examples]))
        self._free, self._labelled = (
            Distribution(each, seed, _CELLS_EACH_ITERATION) for each in (free, labelled)
        )
        self.exact = not (self._free.sampled.any() or self._labelled.sampled.any())

    def loss(self, weights: Floats) -> tuple[float, Floats]:
        """If it is not exact, the gradient is a sample and the value means nothing."""
        free, labelled = (self._side(each, weights) for each in (self._free, self._labelled))
        return free[0] - labelled[0], labelled[1] - free[1]

    @staticmethod
    def _side(distribution: Distribution, weights: Floats) -> tuple[float, Floats]:
        network = distribution.network
        soft, cost = ~network.hard, network.cost.copy()
        cost[soft] *= weights[network.origin[soft]]
        found = distribution.expect(cost, _STEPS_EACH_ITERATION, burn_in=0)
        return found.log_total, sums(
            network.origin[soft], network.cost[soft] * found.terms[soft], len(weights)
        )
