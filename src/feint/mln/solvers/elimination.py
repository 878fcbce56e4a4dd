"""Exact marginals of one component, by variable elimination and a pass back."""

import heapq
import math
from collections import defaultdict
from functools import reduce

import numpy as np
from scipy import sparse

from feint.mln.arrays import Floats, Ints, starts
from feint.mln.network import Infeasible
from feint.mln.solvers.factors import Factors

MOST_CELLS = 2**24
_WIDEST = 22

Scope = tuple[int, ...]


def cliques(factors: Factors, scopes: set[Scope], most_cells: int) -> dict[int, Scope] | None:
    """Each variable with those it is tied to when its turn comes, or `None` if that is too much.

    Variables go by fewest neighbours, and each clique lists its own in that order.
    """
    around: dict[int, set[int]] = defaultdict(set)
    for scope in scopes:
        if len(scope) > _WIDEST:
            return None
        for variable in scope:
            around[variable].update(scope)
    queue, order, cells = (
        [(len(others), v) for v, others in around.items()],
        dict[int, set[int]](),
        0,
    )
    heapq.heapify(queue)
    while queue:
        degree, variable = heapq.heappop(queue)
        if variable in order or degree != len(around[variable]):
            continue
        clique = order[variable] = around[variable]
        size = math.prod(int(factors.widths[each]) for each in clique)
        if (cells := cells + max(size - 64, 0)) > most_cells:
            return None
        for other in clique - {variable}:
            around[other] |= clique
            around[other].discard(variable)
            heapq.heappush(queue, (len(around[other]), other))
    turn = {variable: i for i, variable in enumerate(order)}
    return {
        variable: tuple(sorted(clique, key=turn.__getitem__)) for variable, clique in order.items()
    }


class Elimination:
    """Laid out once, and then run for any costs.

    Args:
        rows: The rows on several variables, with the variables of each.
    """

    def __init__(self, factors: Factors, rows: dict[int, Scope], order: dict[int, Scope]) -> None:
        self._factors, self._order = factors, order
        turn, first_piece = {variable: i for i, variable in enumerate(order)}, starts(factors.spans)
        self._tables: dict[int, dict[Scope, slice]] = defaultdict(dict)
        paid, size = [], 0
        for row, variables in rows.items():
            axes = sorted(range(len(variables)), key=lambda i: turn[variables[i]])
            scope = tuple(variables[i] for i in axes)
            firsts = factors.first_cell[first_piece[row] + np.array(axes)]
            parts = [
                factors.cells[first : first + width]
                for first, width in zip(firsts, self._shape(scope), strict=True)
            ]
            totals = reduce(np.add.outer, parts).ravel()
            if scope not in self._tables[scope[0]]:
                self._tables[scope[0]][scope] = slice(size, size := size + len(totals))
            outside = (totals < factors.least[row]) | (totals > factors.most[row])
            paid.append(self._tables[scope[0]][scope].start + np.flatnonzero(outside))
        self.rows = np.fromiter(rows, np.int64)
        cells, bounds = np.concatenate(paid), np.cumsum([0, *map(len, paid)])
        self._paid = sparse.csr_array((np.ones(len(cells)), cells, bounds), (len(rows), size))

    def run(self, cost: Floats, fields: Floats, slots: Floats, chances: Floats) -> float:
        """Fill in `slots` and the rows' `chances`. Returns the log of the partition function."""
        energies, log_total = self._paid.T @ cost[self.rows], 0.0
        inbox: dict[int, list[tuple[Scope, Floats]]] = defaultdict(list)
        given_rest = {}
        for variable, clique in self._order.items():
            table = np.zeros(self._shape(clique))
            own = [(scope, energies[cells]) for scope, cells in self._tables[variable].items()]
            for scope, part in [
                ((variable,), fields[self._slots(variable)]),
                *own,
                *inbox.pop(variable, ()),
            ]:
                table += part.reshape(
                    [n if v in scope else 1 for v, n in zip(clique, table.shape, strict=True)]
                )
            lowest = table.min(0)
            with np.errstate(invalid="ignore", divide="ignore"):
                weights = np.exp(np.where(np.isinf(lowest), 0, lowest) - table)
                total = weights.sum(0)
                message = lowest - np.log(total)
            given_rest[variable] = weights / np.maximum(total, 1)
            if len(clique) > 1:
                inbox[clique[1]].append((clique[1:], message))
            else:
                log_total -= float(message)
        if log_total == -np.inf:
            raise Infeasible

        beliefs, cell_chances = given_rest, np.zeros(len(energies))
        for variable, clique in reversed(self._order.items()):
            if len(clique) > 1:
                beliefs[variable] *= _marginal(
                    beliefs[clique[1]], self._order[clique[1]], clique[1:]
                )
            slots[self._slots(variable)] = _marginal(beliefs[variable], clique, (variable,))
            for scope, cells in self._tables[variable].items():
                cell_chances[cells] = _marginal(beliefs[variable], clique, scope).ravel()
        chances[self.rows] = self._paid @ cell_chances
        return log_total

    def _shape(self, scope: Scope) -> Ints:
        return self._factors.widths[list(scope)]

    def _slots(self, variable: int) -> slice:
        first = self._factors.first_slot[variable]
        return slice(first, first + self._factors.widths[variable])


def _marginal(table: Floats, clique: Scope, scope: Scope) -> Floats:
    return table.sum(tuple(axis for axis, variable in enumerate(clique) if variable not in scope))
