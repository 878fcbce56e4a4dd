"""A network over variables with several values, which is how marginals and likelihoods see it.

Atoms of which at most one is true form one variable, and any other atom is its own. A variable's
values have consecutive slots: first that none of its atoms is true, then one for each atom.
"""

import numpy as np
from scipy import sparse

from feint.mln.arrays import Floats, Ints, Mask, starts, sums, unroll
from feint.mln.network import Network, entry_rows


class Factors:
    """Rows are the network's terms, and then the counts that did not become variables.

    A piece is the part of a row on one variable. It has a cell for each of that variable's values,
    which holds how many of the piece's literals the value makes true.
    """

    def __init__(self, network: Network) -> None:
        self.network, counts = network, network.counts
        is_block, owner = find_blocks(network)
        blocks, self.variable_of = np.unique(owner, return_inverse=True)
        self.widths = 1 + np.bincount(self.variable_of, minlength=len(blocks))
        self.first_slot, self.slot_variable = starts(self.widths), unroll(self.widths)[0]
        self.slot_of = np.empty(network.atoms, np.int64)
        self.slot_of[np.argsort(self.variable_of, kind="stable")] = np.flatnonzero(
            unroll(self.widths)[1]
        )
        self.barred = np.zeros(len(self.slot_variable), bool)
        needed = np.isin(blocks, np.flatnonzero(is_block & (counts.least > 0)))
        self.barred[self.first_slot[needed]] = True

        self.term_count, others = len(network.cost), counts[~is_block]
        lists = sparse.vstack([network.terms, others.literals], "csr")
        self.sizes = np.diff(lists.indptr)
        self.hard = np.append(network.hard, np.ones(len(others), bool))
        # A row is broken, or for a soft term paid, when its true literals fall outside these.
        self.least = np.append(np.zeros(self.term_count), others.least)
        self.most = np.append(network.sizes - 1, others.most)

        atoms, signs = np.divmod(lists.indices, 2)
        keys = entry_rows(lists) * max(len(blocks), 1) + self.variable_of[atoms]
        keys, piece = np.unique(keys, return_inverse=True)
        self.piece_row, self.piece_variable = np.divmod(keys, max(len(blocks), 1))
        self.spans = np.bincount(self.piece_row, minlength=len(self.sizes))
        self.first_cell = starts(self.widths[self.piece_variable])
        self.cell_piece, value = unroll(self.widths[self.piece_variable])
        self.cell_slot = self.first_slot[self.piece_variable][self.cell_piece] + value
        own_cell = (
            self.first_cell[piece] + self.slot_of[atoms] - self.first_slot[self.variable_of[atoms]]
        )
        negatives = np.bincount(piece, 1 - signs, len(keys))[self.cell_piece]
        self.cells = (negatives + np.bincount(own_cell, 2 * signs - 1, len(value))).astype(np.int32)

        rows = self.piece_row[self.cell_piece]
        paid = (self.spans[rows] == 1) & self.outside(rows, self.cells)
        self.barred[self.cell_slot[paid & self.hard[rows]]] = True
        paid &= ~self.hard[rows]
        self._unary_rows, self._unary_slots = rows[paid], self.cell_slot[paid]

    def outside(self, rows: Ints | slice, totals: Ints | Floats) -> Mask:
        return (totals < self.least[rows]) | (totals > self.most[rows])

    def fields(self, cost: Floats) -> Floats:
        """Each slot's cost from the rows that concern its variable alone."""
        paid = sums(self._unary_slots, cost[self._unary_rows], len(self.barred))
        return np.where(self.barred, np.inf, paid)

    def unary_chances(self, slots: Floats) -> Floats:
        """Given the slots' probabilities, those of the terms on at most one variable."""
        held = sums(self._unary_rows, slots[self._unary_slots], self.term_count)
        return held + (self.spans[: self.term_count] == 0)

    def values(self, world: Mask) -> Ints:
        values = np.zeros(len(self.widths), np.int64)
        true = self.variable_of[world]
        values[true] = self.slot_of[world] - self.first_slot[true]
        return values

    def paid_given(self, values: Ints) -> tuple[Ints, Ints]:
        """The rows that would be paid or broken if one variable took one slot, with those slots."""
        now = self.cells[self.first_cell + values[self.piece_variable]]
        totals, rows = sums(self.piece_row, now, len(self.sizes)), self.piece_row[self.cell_piece]
        paid = self.outside(rows, totals[rows] - now[self.cell_piece] + self.cells)
        return rows[paid], self.cell_slot[paid]

    def costs_given(self, values: Ints, cost: Floats | None = None) -> Floats:
        """Each slot's cost while all other variables keep these values."""
        rows, slots = self.paid_given(values)
        cost = np.append(
            self.network.cost if cost is None else cost,
            np.full(len(self.sizes) - self.term_count, np.inf),
        )
        return np.where(self.barred, np.inf, sums(slots, cost[rows], len(self.barred)))

    def softmax(self, costs: Floats) -> tuple[Floats, Floats]:
        """The probability of each slot, and each variable's log of the sum of exp(-cost)."""
        if not len(costs):
            return costs, costs
        lowest = np.minimum.reduceat(costs, self.first_slot)
        with np.errstate(invalid="ignore"):
            weights = np.exp(lowest[self.slot_variable] - costs)
        totals = np.add.reduceat(weights, self.first_slot)
        return weights / totals[self.slot_variable], np.log(totals) - lowest


def find_blocks(network: Network) -> tuple[Mask, Ints]:
    """Which counts become variables, and a label for each atom: its count's row, or one beyond."""
    counts = network.counts
    rows, (atoms, signs) = entry_rows(counts.literals), np.divmod(counts.literals.indices, 2)
    is_block = (counts.most == 1) & (counts.least <= 1) & (counts.sizes > 1)
    is_block[rows[signs == 0]] = False
    first = np.full(network.atoms, len(counts))
    np.minimum.at(first, atoms[is_block[rows]], rows[is_block[rows]])
    is_block[rows[first[atoms] != rows]] = False
    owner = len(counts) + np.arange(network.atoms)
    owner[atoms[is_block[rows]]] = rows[is_block[rows]]
    return is_block, owner
