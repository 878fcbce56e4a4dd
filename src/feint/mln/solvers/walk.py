"""Local search: MaxWalkSAT's random and greedy moves, made on many atoms at a time."""

import numpy as np

from feint.mln.arrays import Floats, Mask
from feint.mln.deadlines import expired
from feint.mln.network import Network, literal_truth
from feint.mln.solvers.presolve import softened

# Each true atom costs this much, so one that gains nothing ends up false.
_THRIFT = 1e-9


class Walk:
    def __init__(self, network: Network, random: np.random.Generator) -> None:
        self._network, self._random = network.keeping(network.sizes > 0), random
        self._cost, self._large = softened(self._network)
        self._by_literal = self._network.terms.T.tocsr().astype(float)

    def descend(self, world: Mask) -> Mask:
        """Flip a random share of the atoms that would each help, and fewer when they clash."""
        (energy, changes), share = self._assess(world), 1.0
        while len(helpful := np.flatnonzero(changes < -_THRIFT / 2)):
            count = int(np.ceil(share * len(helpful)))
            tried = world.copy()
            tried[self._random.choice(helpful, count, replace=False)] ^= True
            if (after := self._assess(tried))[0] < energy:
                world, (energy, changes), share = tried, after, min(2 * share, 1)
            elif count == 1:  # Its gain is lost in rounding.
                changes[tried != world] = 0
            else:
                share /= 4
        return world

    def search(self, world: Mask, deadline: float, kicks: int) -> Mask:
        """Flip an atom in each of a few costly terms, descend, and keep the result if no worse."""
        terms, world = self._network.terms, self.descend(world)
        energy = self._assess(world)[0]
        for _ in range(kicks):
            holding = self._network.holding(world)
            costly = np.flatnonzero(np.where(holding, self._cost > 0, self._cost < 0))
            if not len(costly) or expired(deadline):
                break
            chosen, tried = self._random.choice(costly, self._random.integers(1, 6)), world.copy()
            entries = terms.indptr[chosen] + self._random.integers(self._network.sizes[chosen])
            tried[terms.indices[entries] // 2] ^= True
            if (after := self._assess(tried := self.descend(tried))[0]) <= energy:
                world, energy = tried, after
        return world

    def _assess(self, world: Mask) -> tuple[float, Floats]:
        """The world's cost, and how flipping each atom alone would change it."""
        counts, truth = self._network.counts, literal_truth(world)
        false = self._network.terms @ (1 - truth)
        paid, near = self._cost * (false == 0), self._cost * (false == 1)
        totals = counts.literals @ truth
        excess = counts.excess(totals)
        more, fewer = (self._large * (counts.excess(totals + step) - excess) for step in (1, -1))
        losing = counts.literals.T @ fewer - self._by_literal @ paid
        gaining = counts.literals.T @ more + self._by_literal @ near
        changes = np.where(truth, losing, gaining).reshape(-1, 2).sum(1) + _THRIFT * (
            1 - 2.0 * world
        )
        return paid.sum() + self._large * excess.sum() + _THRIFT * world.sum(), changes
