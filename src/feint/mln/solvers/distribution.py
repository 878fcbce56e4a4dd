"""A network's distribution: exact for each component where that is feasible, and else sampled."""

from dataclasses import dataclass

import numpy as np

from feint.mln.arrays import Floats, Mask, grouped, starts
from feint.mln.network import OPEN, Infeasible, Network
from feint.mln.solvers.elimination import MOST_CELLS, Elimination, cliques
from feint.mln.solvers.factors import Factors
from feint.mln.solvers.mcsat import Sampler
from feint.mln.solvers.presolve import forced, reduced


@dataclass(frozen=True)
class Expectation:
    """Probabilities of atoms, with standard errors, and of `Distribution.network`'s terms."""

    atoms: Floats
    errors: Floats
    terms: Floats
    log_total: float


class Distribution:
    """Raises `Infeasible`.

    Attributes:
        network: The network without the atoms that hard rules decide.
        sampled: Which of the original atoms are sampled.
    """

    def __init__(self, network: Network, seed: int = 0, most_cells: int = MOST_CELLS) -> None:
        self._values, self.network = reduced(network, [forced])
        factors = self._factors = Factors(self.network)
        component = np.zeros(len(factors.widths), np.int64)
        component[factors.variable_of] = self.network.components()
        rows, first_piece = np.flatnonzero(factors.spans > 1), starts(factors.spans)
        labels = np.unique(
            component[factors.piece_variable[first_piece[rows]]], return_inverse=True
        )[1]
        variables = factors.piece_variable.tolist()
        exact, too_wide = [], []
        for group in grouped(labels, int(labels.max(initial=-1)) + 1):
            own = rows[group]
            firsts, lasts = (
                first_piece[own].tolist(),
                (first_piece[own] + factors.spans[own]).tolist(),
            )
            scopes = [
                tuple(variables[first:last]) for first, last in zip(firsts, lasts, strict=True)
            ]
            if found := cliques(factors, set(scopes), most_cells):
                exact.append((dict(zip(own.tolist(), scopes, strict=True)), found))
            else:
                too_wide.append(own)
        self._exact = [Elimination(factors, *each) for each in exact]
        self._sampler = (
            Sampler(factors, np.sort(np.concatenate(too_wide)), seed) if too_wide else None
        )
        self._alone = np.ones(len(factors.widths), bool)
        self._alone[factors.piece_variable[factors.spans[factors.piece_row] > 1]] = False
        self.sampled: Mask = np.zeros(network.atoms, bool)
        if self._sampler:
            self.sampled[self._values == OPEN] = np.isin(
                factors.variable_of, self._sampler.variables
            )

    def expect(
        self,
        cost: Floats | None = None,
        steps: int = 1000,
        burn_in: int = 100,
        deadline: float = np.inf,
    ) -> Expectation:
        """`cost` replaces that of `network`. `log_total` leaves out the sampled components."""
        factors, cost = self._factors, self.network.cost if cost is None else cost
        log_total = -float(cost[self.network.sizes == 0].sum())
        cost = np.append(cost, np.full(len(factors.sizes) - len(cost), np.inf))
        fields = factors.fields(cost)
        slots, log_totals = factors.softmax(fields)
        if np.isnan(slots).any():
            raise Infeasible
        log_total += float(log_totals[self._alone].sum())
        chances, errors = np.zeros(len(cost)), np.zeros(len(slots))
        for elimination in self._exact:
            log_total += elimination.run(cost, fields, slots, chances)
        if self._sampler:
            by_chain, chances[self._sampler.rows] = self._sampler.run(
                cost, fields, steps, burn_in, deadline
            )
            own = np.isin(factors.slot_variable, self._sampler.variables)
            slots[own], errors = (
                by_chain.mean(0)[own],
                by_chain.std(0, ddof=1) / len(by_chain) ** 0.5,
            )
        atoms, atom_errors = self._values.astype(float), np.zeros(len(self._values))
        atoms[self._values == OPEN] = slots[factors.slot_of]
        atom_errors[self._values == OPEN] = errors[factors.slot_of]
        terms = chances[: factors.term_count] + factors.unary_chances(slots)
        return Expectation(atoms, atom_errors, terms, log_total)
