"""What learning minimises. A term's cost here is how often it counts its origin's weight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from feint.mln.arrays import Floats, Ints, starts, sums
from feint.mln.deadlines import OutOfTime
from feint.mln.grounding.definitions import effects_of, with_definitions_kept
from feint.mln.network import OPEN, Matrix, Network, entry_rows, side_by_side
from feint.mln.solvers.distribution import Distribution
from feint.mln.solvers.factors import Factors

_CELLS_EACH_ITERATION = 2**18


@dataclass(frozen=True)
class Example:
    """
    Attributes:
        values: [atoms] The truth, which is `OPEN` where it is missing, and for defined atoms.
        heads: [terms] As in `feint.mln.grounding.definitions`.
    """

    network: Network
    values: Ints
    heads: Ints


def together(examples: Sequence[Example]) -> Example:
    firsts = starts(np.array([example.network.atoms for example in examples]))
    heads = [
        np.where(example.heads < 0, -1, example.heads + first)
        for example, first in zip(examples, firsts, strict=True)
    ]
    return Example(
        side_by_side([example.network for example in examples]),
        np.concatenate([example.values for example in examples]),
        np.concatenate(heads),
    )


def weighted(network: Network, weights: Floats) -> Network:
    soft = ~network.hard
    cost = network.cost.copy()
    cost[soft] *= weights[network.origin[soft]]
    return replace(network, cost=cost)


def feature_matrix(network: Network, weights: int) -> Matrix:
    """[weights, terms] How often each term counts each weight."""
    soft = np.flatnonzero(~network.hard)
    entries = network.cost[soft], (network.origin[soft], soft)
    return sparse.csr_array(entries, (weights, len(network.cost)))


class PseudoLikelihood:
    """The sum over variables of the log-probability of the true value, given all the others."""

    def __init__(self, example: Example, weights: int) -> None:
        network, heads = example.network, example.heads
        factors = self._factors = Factors(network)
        world = with_definitions_kept(network, heads, example.values == 1)
        self._true_slots = factors.first_slot + factors.values(world)

        # [slots, atoms] Taking a slot flips its own atom, and the one that is true now.
        size = len(factors.slot_variable), network.atoms
        atoms = np.arange(network.atoms)
        own = sparse.csr_array((np.ones(network.atoms), (factors.slot_of, atoms)), size)
        flips = abs(own - own[self._true_slots[factors.slot_variable]])
        effects, broken_counts = effects_of(network, heads, world, flips)
        barred = factors.barred | (effects @ (1.0 * network.hard) > 0)
        barred[entry_rows(broken_counts)] = True
        barred[np.isin(factors.slot_variable, factors.variable_of[example.values == OPEN])] = True
        barred[self._true_slots] = False
        self._base = np.where(barred, np.inf, 0)
        self._features = sparse.csr_array(effects @ feature_matrix(network, weights).T)
        self._features.data[barred[entry_rows(self._features)]] = 0

    def curvatures(self) -> Floats:
        """[weights] Roughly the most that the loss's second derivative can be."""
        return sums(self._features.indices, self._features.data**2, self._features.shape[1])

    def loss(self, weights: Floats, deadline: float) -> tuple[float, Floats]:
        chances, log_totals = self._factors.softmax(self._base + self._features @ weights)
        return float(log_totals.sum()), -(self._features.T @ chances)


class ConditionalLikelihood:
    """The log-probability of the labels given the evidence. Missing labels are summed out.

    Attributes:
        free, labelled: The distributions without the labels, and given them.
    """

    def __init__(self, example: Example, weights: int) -> None:
        self.free = Distribution(example.network, _CELLS_EACH_ITERATION)
        self.labelled = Distribution(example.network.given(example.values), _CELLS_EACH_ITERATION)
        self.exact = not (self.free.wide.any() or self.labelled.wide.any())
        self._features = {
            each: feature_matrix(each.network, weights) for each in (self.free, self.labelled)
        }

    def curvatures(self) -> Floats:
        """[weights] The order of the loss's second derivative."""
        return self._features[self.free] ** 2 @ (1.0 * (self.free.network.sizes > 0))

    def loss(self, weights: Floats, deadline: float) -> tuple[float, Floats]:
        """It must be `exact`."""
        free_total, free_counts = self.expected_counts(self.free, weights, deadline)
        labelled_total, labelled_counts = self.expected_counts(self.labelled, weights, deadline)
        return free_total - labelled_total, labelled_counts - free_counts

    def expected_counts(
        self, distribution: Distribution, weights: Floats, deadline: float
    ) -> tuple[float, Floats]:
        """The log of the partition function, and [weights] how often each is paid."""
        found = distribution.expect(weighted(distribution.network, weights).cost, deadline)
        if np.isnan(found.atoms).any():
            raise OutOfTime
        return found.log_total, self._features[distribution] @ found.terms
