"""MC-SAT, on many chains at once.

Each step keeps a random set of the soft rows as they are, as MC-SAT does. In place of SampleSAT,
which is only roughly uniform, a random part of the variables then makes a reversible move
that may break those rows. Each independent region keeps its move only if it ends unbroken,
so the chain has exactly the network's distribution.
"""

import time

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from feint.mln.arrays import Floats, Ints, Mask, starts, sums
from feint.mln.solvers.best import best_world
from feint.mln.solvers.factors import Factors
from feint.mln.solvers.walk import Walk

_PIECES_AT_ONCE, _FEWEST_CHAINS, _MOST_CHAINS = 60_000, 4, 64
_MOVES = 6


class Sampler:
    """Chains that carry on from one call to the next, for the rows on several variables given."""

    def __init__(self, factors: Factors, rows: Ints, seed: int) -> None:
        self._factors, self.rows, self._random = factors, rows, np.random.default_rng(seed)
        pieces = np.flatnonzero(np.isin(factors.piece_row, rows))
        self._row = np.searchsorted(rows, factors.piece_row[pieces])
        self.variables, self._variable = np.unique(
            factors.piece_variable[pieces], return_inverse=True
        )
        self._first_cell, self._first_piece = (
            factors.first_cell[pieces],
            starts(factors.spans[rows]),
        )
        self._first_slot, self._widths = (
            factors.first_slot[self.variables],
            factors.widths[self.variables],
        )
        cells, first = factors.cells, factors.first_cell
        self._lowest, self._highest = (
            each.reduceat(cells, first)[pieces] for each in (np.minimum, np.maximum)
        )
        chains = int(np.clip(_PIECES_AT_ONCE // len(pieces), _FEWEST_CHAINS, _MOST_CHAINS))
        self._state = self._starts(chains)[:, self.variables]

    def run(
        self, cost: Floats, fields: Floats, steps: int, burn_in: int, deadline: float
    ) -> tuple[Floats, Floats]:
        """Each chain's frequency of each slot, and the rows' mean frequency of being paid."""
        slots = np.zeros((len(self._state), len(fields)))
        paid, chains, counted = np.zeros(len(self.rows)), np.arange(len(slots))[:, None], 0
        now = time.monotonic()
        warm = now + (deadline - now) / 4
        chances = self._factors.softmax(fields)[0]
        while counted < steps and not (counted and time.monotonic() > deadline):
            self._step(cost[self.rows], fields, chances)
            if (burn_in := burn_in - 1) < 0 or time.monotonic() > warm:
                slots[chains, self._first_slot + self._state] += 1
                paid += self._factors.outside(self.rows, self._totals()[1]).mean(0)
                counted += 1
        return slots / counted, paid / counted

    def _starts(self, chains: int) -> Ints:
        """Legal worlds that lie far apart, so that chains which fail to mix disagree."""
        network, factors = self._factors.network, self._factors
        hard = network.keeping(network.hard)
        legal, walk, states = best_world(hard).world, Walk(network, self._random), []
        for _ in range(chains):
            world = walk.descend(self._random.random(network.atoms) < self._random.random())
            states.append(
                factors.values(world if hard.penalty(world) == 0 else walk.descend(legal))
            )
        return np.stack(states)

    def _totals(self) -> tuple[Ints, Ints]:
        """The true literals of each piece and of each row, for each chain."""
        pieces = self._factors.cells[self._first_cell + self._state[:, self._variable]]
        return pieces, np.add.reduceat(pieces, self._first_piece, 1)

    def _step(self, cost: Floats, fields: Floats, chances: Floats) -> None:
        factors, random, state = self._factors, self._random, self._state
        pieces, totals = self._totals()
        paid = factors.outside(self.rows, totals)
        kept = (paid == (cost < 0)) & (
            random.standard_exponential(totals.shape, np.float32) < np.abs(cost)
        )
        free = random.random(state.shape) < random.choice([1, 0.6, 0.3], (len(state), 1))

        chain, piece = np.nonzero(kept[:, self._row] & free[:, self._variable])
        rows, row = np.unique(chain * len(cost) + self._row[piece], return_inverse=True)
        local, base = (
            rows % len(cost),
            totals.ravel()[rows] - sums(row, pieces[chain, piece], len(rows)),
        )
        stays_paid, given = cost[local] < 0, self.rows[local]
        least = np.where(stays_paid, factors.sizes[given], factors.least[given]) - base
        most = np.where(stays_paid, np.inf, factors.most[given]) - base
        binding = (sums(row, self._lowest[piece], len(rows)) < least) | (
            sums(row, self._highest[piece], len(rows)) > most
        )
        live = binding[row]
        region = _Region(
            factors.cells,
            self._first_cell[piece[live]],
            (np.cumsum(binding) - 1)[row[live]],
            chain[live] * state.shape[1] + self._variable[piece[live]],
            least[binding],
            most[binding],
            state.size,
        )
        first_slot, widths = (
            np.tile(each, len(state)) for each in (self._first_slot, self._widths)
        )
        old, free, edges = state.ravel(), free.ravel(), np.cumsum(chances)

        def drawn(which: Ints) -> Ints:
            """Values by the fields alone. Each variable's chances add 1 to the running sum."""
            before = factors.slot_variable[first_slot[which]]
            slot = np.searchsorted(edges, before + random.uniform(1e-9, 1 - 1e-9, len(which)))
            return np.clip(slot - first_slot[which], 0, widths[which] - 1)

        new = old.copy()
        loose = np.flatnonzero(free & ~region.tied)
        new[loose] = drawn(loose)
        tied, labels = np.flatnonzero(region.tied), region.labels()
        refused = np.zeros(state.size, bool)
        if (
            move := random.random()
        ) < 0.2:  # Turning a whole region over crosses what strong ties divide.
            new[tied] = np.where(widths[tied] == 2, 1 - old[tied], old[tied])
            rise = fields[first_slot[tied] + new[tied]] - fields[first_slot[tied] + old[tied]]
            refused = sums(labels[tied], rise, state.size) > random.standard_exponential(state.size)
            refused |= random.random(state.size) < 0.5
        elif move < 0.6:  # A small region can simply be drawn afresh until it is unbroken.
            for _ in range(_MOVES):
                tried = old.copy()
                tried[tied] = drawn(tied)
                new = np.where(region.tied & ~region.broken(tried, labels)[labels], tried, new)
        else:
            coldness = random.choice([1.0, 2.5, 50.0])
            for _ in range(_MOVES):
                movers, tried = region.apart(random), new.copy()
                tried[movers] = drawn(movers)
                rise = coldness * region.rises(new, tried)[movers]
                taken = movers[rise <= random.standard_exponential(len(movers))]
                new[taken] = tried[taken]
        refused |= region.broken(new, labels)
        self._state = np.where(region.tied & refused[labels], old, new).reshape(state.shape)


class _Region:
    """The rows that bind the free variables in one step. Rows and variables are by piece."""

    def __init__(
        self,
        cells: Ints,
        first_cell: Ints,
        row: Ints,
        variable: Ints,
        least: Floats,
        most: Floats,
        size: int,
    ) -> None:
        self._cells, self._first_cell, self._row, self._variable = cells, first_cell, row, variable
        self._least, self._most, self._size = least, most, size
        self._first_piece = np.searchsorted(row, np.arange(len(least)))
        self.tied = np.bincount(variable, minlength=size) > 0

    def labels(self) -> Ints:
        ends = self._variable[self._first_piece][self._row], self._variable
        links = sparse.coo_array((np.ones(len(self._row), bool), ends), (self._size, self._size))
        return connected_components(links, directed=False)[1]

    def apart(self, random: np.random.Generator) -> Ints:
        """Random variables of which no two share a row."""
        luck, chosen = random.random(self._size)[self._variable], self.tied.copy()
        if len(luck):
            chosen[
                self._variable[luck < np.maximum.reduceat(luck, self._first_piece)[self._row]]
            ] = False
        return np.flatnonzero(chosen)

    def rises(self, state: Ints, tried: Ints) -> Floats:
        """For each variable, how much more broken its rows are in the second state."""
        return sums(
            self._variable, (self._excess(tried) - self._excess(state))[self._row], self._size
        )

    def broken(self, state: Ints, labels: Ints) -> Mask:
        """Which labels have a broken row."""
        variables = self._variable[self._first_piece[self._excess(state) > 0]]
        return np.bincount(labels[variables], minlength=self._size) > 0

    def _excess(self, state: Ints) -> Floats:
        totals = sums(
            self._row, self._cells[self._first_cell + state[self._variable]], len(self._least)
        )
        return np.maximum(np.maximum(self._least - totals, totals - self._most), 0)
