"""Fixing atoms that the hard rules force, or whose best value does not depend on the others."""

from collections.abc import Callable, Sequence

import numpy as np

from feint.mln.arrays import Floats, Ints, Mask, sums
from feint.mln.network import OPEN, Infeasible, Network, entry_rows

_MOST_ROUNDS = 30

Fixer = Callable[[Network], Ints]


def reduced(network: Network, fixers: Sequence[Fixer]) -> tuple[Ints, Network]:
    """Apply the fixers while they get anywhere. Returns the values, and the network on the rest."""
    values = np.full(network.atoms, OPEN)
    network = network.given(values)
    for _ in range(_MOST_ROUNDS):
        before = network.atoms
        for fixer in fixers:
            if ((found := fixer(network)) != OPEN).any():
                values[values == OPEN], network = found, network.given(found)
        if network.atoms >= 0.99 * before:
            break
    return values, network


def values_of(true_literals: Mask) -> Ints:
    false, true = true_literals.reshape(-1, 2).T
    if (false & true).any():
        raise Infeasible
    return np.where(true, 1, np.where(false, 0, OPEN))


def forced(network: Network) -> Ints:
    """One round of unit propagation."""
    counts, true = network.counts, np.zeros(2 * network.atoms, bool)
    true[network.terms[network.hard & (network.sizes == 1)].indices ^ 1] = True
    true[counts.literals[counts.most <= 0].indices ^ 1] = True
    true[counts.literals[counts.least >= counts.sizes].indices] = True
    return values_of(true)


def dominated(network: Network) -> Ints:
    """Atoms that never gain by being true, and those that always do."""
    least, most = literal_cost_ranges(network)
    return np.where(least[1::2] >= most[::2], 0, np.where(most[1::2] < least[::2], 1, OPEN))


def literal_cost_ranges(network: Network) -> tuple[Floats, Floats]:
    """[literals] The least and the most that making each true can cost."""
    width, literals = 2 * network.atoms, network.terms.indices
    rows = entry_rows(network.terms)
    cost, alone = network.cost[rows], network.sizes[rows] == 1
    alone &= np.isfinite(cost)
    least = sums(literals, np.where(alone, cost, np.minimum(cost, 0)), width)
    most = sums(literals, np.where(alone, cost, np.maximum(cost, 0)), width)
    most[bounded_literals(network)] = np.inf
    return least, most


def bounded_literals(network: Network) -> Ints:
    """The literals whose truth can break a count."""
    counts = network.counts
    too_many = counts.literals[counts.most < counts.sizes].indices
    return np.append(too_many, counts.literals[counts.least > 0].indices ^ 1)


def softened(network: Network) -> tuple[Floats, float]:
    """The costs with infinity replaced by one that no gain can outweigh, and that cost."""
    large = float(np.abs(network.cost[~network.hard & (network.sizes > 0)]).sum()) + 1
    return np.where(network.hard, large, network.cost), large
