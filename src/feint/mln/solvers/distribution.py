"""A network's distribution, as far as it can be worked out exactly."""

from dataclasses import dataclass

import numpy as np

from feint.mln.arrays import Floats, Mask
from feint.mln.deadlines import OutOfTime
from feint.mln.network import OPEN, Infeasible, Network
from feint.mln.solvers.elimination import Elimination
from feint.mln.solvers.factors import Factors
from feint.mln.solvers.ordering import MOST_CELLS, elimination_plans
from feint.mln.solvers.presolve import forced, reduced


@dataclass(frozen=True)
class Expectation:
    """All of it leaves out the components that are too wide.

    Attributes:
        atoms: [atoms] The probability of each, or NaN where time ran out.
        terms: [terms] That of each of `Distribution.network`'s terms.
    """

    atoms: Floats
    terms: Floats
    log_total: float


class Distribution:
    """Raises `Infeasible`.

    Attributes:
        network: The network without the atoms that hard rules decide.
        wide: [atoms] Those of the original network in components too wide for elimination.
    """

    def __init__(self, network: Network, most_cells: int = MOST_CELLS) -> None:
        self._values, self.network = reduced(network, [forced])
        factors = self._factors = Factors(self.network)
        components = np.zeros(len(factors.widths), np.int64)
        components[factors.variable_of] = self.network.components()
        plans, too_wide = elimination_plans(factors, components, most_cells)
        self._eliminations = [Elimination(factors, plan) for plan in plans]
        self._alone = np.ones(len(factors.widths), bool)
        self._alone[factors.piece_variable[factors.spans[factors.piece_row] > 1]] = False
        self._wide_slots = too_wide[components][factors.slot_variable]
        self.wide: Mask = np.zeros(network.atoms, bool)
        self.wide[self._values == OPEN] = self._wide_slots[factors.slot_of]

    def part(self, atoms: Mask) -> Network:
        """The network on these original atoms, which make up whole components."""
        return self.network.restricted(atoms[self._values == OPEN])

    def expect(self, cost: Floats | None = None, deadline: float = np.inf) -> Expectation:
        """`cost` replaces that of `network`."""
        factors = self._factors
        cost = self.network.cost if cost is None else cost
        log_total = -float(cost[self.network.sizes == 0].sum())
        cost = np.append(cost, np.full(len(factors.sizes) - len(cost), np.inf))
        fields = factors.fields(cost)
        slots, log_totals = factors.softmax(fields)
        if np.isnan(slots).any():
            raise Infeasible
        slots[self._wide_slots] = 0
        log_total += float(log_totals[self._alone].sum())
        chances = np.zeros(len(cost))
        for elimination in self._eliminations:
            try:
                log_total += elimination.run(cost, fields, slots, chances, deadline)
            except OutOfTime:
                slots[elimination.slots] = np.nan
        atoms = self._values.astype(float)
        atoms[self._values == OPEN] = slots[factors.slot_of]
        terms = chances[: factors.term_count] + factors.unary_chances(slots)
        return Expectation(atoms, terms, log_total)
