"""Integer programs whose rows are polynomials in the atoms."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations, pairwise

import numpy as np
from scipy import sparse

from feint.mln.arrays import Ints, Mask
from feint.mln.network import Matrix, Network
from feint.mln.solvers.highs import LinearProgram, Outcome, minimise

Term = tuple[int, ...]
"""Literals, in order. Variables beyond the atoms have literals too."""
Polynomial = dict[Term, float]

_MOST_EXPANDED = 3
_USUAL_ENTRY = 2.0**7
_MARGIN = 1e-5


def listed(lists: Matrix) -> list[Term]:
    literals, bounds = lists.indices.tolist(), lists.indptr.tolist()
    return [tuple(sorted(literals[a:b])) for a, b in pairwise(bounds)]


def polynomial(terms: Iterable[tuple[Term, float]]) -> Polynomial:
    """Negations are multiplied out where that is short, so that rows share their products."""
    total: Polynomial = defaultdict(float)
    for term, factor in terms:
        false = [literal + 1 for literal in term if not literal % 2]
        if not false or len(false) > _MOST_EXPANDED:
            total[term] += factor
            continue
        true = [literal for literal in term if literal % 2]
        for count in range(len(false) + 1):
            for some in combinations(false, count):
                total[tuple(sorted([*true, *some]))] += (-1) ** count * factor
    return {term: factor for term, factor in total.items() if abs(factor) > 1e-12}


def restricted(term: Term, values: Mapping[int, bool]) -> Term | None:
    """What is left of the term once these atoms are set, or `None` if it is then false."""
    if any(values.get(literal // 2, literal % 2) != literal % 2 for literal in term):
        return None
    return tuple(literal for literal in term if literal // 2 not in values)


def greatest(poly: Polynomial) -> float:
    return sum(factor if not term else max(factor, 0) for term, factor in poly.items())


class Model:
    """Starts as a network's hard rules, and grows by rows."""

    def __init__(self, network: Network) -> None:
        self._atoms, self._whole = network.atoms, [True] * network.atoms
        self._columns: dict[Term, int] = {(2 * atom + 1,): atom for atom in range(network.atoms)}
        self._implied: dict[int, int] = {}
        self._held: set[tuple[Term, bool]] = set()
        self._entries: tuple[list[int], list[int], list[float]] = [], [], []
        self._limits: list[float] = []
        for term in listed(network.terms[network.hard]):
            self.at_most(len(term) - 1, total(term))
        counts = network.counts
        for row, least, most in zip(
            listed(counts.literals), counts.least, counts.most, strict=True
        ):
            if most < len(row):
                self.at_most(most, total(row))
            if least > 0:
                self.at_most(-least, total(row, -1))

    def implies(self, atom: int, literal: int) -> None:
        """Demand this of the atom, which also spares later rows the product of the two."""
        self.at_most(1, total((2 * atom + 1, literal ^ 1)))
        self._implied[2 * atom + 1] = literal

    def variable(self, whole: bool = True) -> Term:
        """A new one, from 0 to 1."""
        self._whole.append(whole)
        self._columns[2 * len(self._whole) - 1,] = len(self._whole) - 1
        return (2 * len(self._whole) - 1,)

    def at_most(self, limit: float, poly: Polynomial) -> None:
        poly = self._shortened(poly)
        columns = {self._column(term, factor > 0): factor for term, factor in poly.items() if term}
        self._row(columns, limit - poly.get((), 0))

    def exclude(self, atoms: Ints, world: Mask) -> None:
        """These atoms may not all be as they are in the world."""
        self.at_most(len(atoms) - 1, total(tuple((2 * atoms + world[atoms]).tolist())))

    def maximise(
        self,
        poly: Polynomial,
        deadline: float,
        gap: float = 0.0,
        start: Mask | None = None,
        relaxed: bool = False,
        fixed: Ints | None = None,
    ) -> Outcome:
        """The outcome's bound is an upper one. Raises `Infeasible`."""
        poly = self._shortened(poly)
        used = {self._column(term, factor < 0): -factor for term, factor in poly.items() if term}
        costs, (rows, columns, values) = np.zeros(len(self._whole)), self._entries
        costs[list(used)] = list(used.values())
        table = sparse.csr_array(
            (values, (rows, columns)), (len(self._limits), len(costs)), dtype=float
        )
        # HiGHS can cut off a solution that only just keeps a row of large entries. Every answer
        # is replayed, so letting a few more in is safe.
        largest = np.zeros(len(self._limits))
        np.maximum.at(largest, np.array(rows, int), np.abs(values))
        margins = np.where(largest > _USUAL_ENTRY, _MARGIN * largest, 0)
        program = LinearProgram(
            costs,
            -poly.get((), 0),
            table,
            least=np.full(len(self._limits), -np.inf),
            most=np.array(self._limits, float) + margins,
            whole=np.array(self._whole) & (not relaxed),
        )
        options = {"solver": "ipm", "run_crossover": "off"} if relaxed else {}
        found = minimise(program, deadline, gap, start, fixed, options)
        return Outcome(None if found.values is None else found.values[: self._atoms], -found.bound)

    def _shortened(self, poly: Polynomial) -> Polynomial:
        shorter: Polynomial = defaultdict(float)
        for term, factor in poly.items():
            sure = {self._implied[each] for each in term if each in self._implied}
            if not any(each ^ 1 in sure for each in term):
                shorter[tuple(each for each in term if each not in sure)] += factor
        return {term: factor for term, factor in shorter.items() if abs(factor) > 1e-12}

    def _column(self, term: Term, held_up: bool) -> int:
        """The variable for a product, tied to its literals on the side that would gain by slack."""
        if term not in self._columns:
            self._columns[term] = len(self._whole)
            self._whole.append(False)
        column = self._columns[term]
        if len(term) > 1 and (term, held_up) not in self._held:
            self._held.add((term, held_up))
            for literals, sign in [(term, 1)] if held_up else [((each,), -1) for each in term]:
                row = {literal // 2: sign * (1.0 if literal % 2 else -1.0) for literal in literals}
                false = sum(not literal % 2 for literal in literals)
                self._row(row | {column: -sign}, held_up * (len(term) - 1) - sign * false)
        return column

    def _row(self, columns: Mapping[int, float], limit: float) -> None:
        self._entries[0].extend([len(self._limits)] * len(columns))
        self._entries[1].extend(columns)
        self._entries[2].extend(columns.values())
        self._limits.append(limit)


def total(literals: Term, factor: float = 1.0) -> Polynomial:
    """How many of the literals are true, times the factor."""
    return polynomial(((literal,), factor) for literal in literals)


def gains_of(network: Network, gains: Iterable[float]) -> Polynomial:
    return polynomial(
        (term, gain) for term, gain in zip(listed(network.terms), gains, strict=True) if gain
    )
