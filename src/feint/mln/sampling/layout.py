"""A network as the arrays that the kernels read, with the moves that its structure suggests."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from feint.mln.arrays import Floats, Ints, Mask, sums, unroll
from feint.mln.network import Arguments, Matrix, Network, entry_rows
from feint.mln.sampling.records import Energy, Exclusions, Lists, Moves, Scratch, State, Symmetries
from feint.mln.solvers.factors import find_blocks

# One atom at a time seldom gets past a term that costs this much.
_STRICT_COST = 4.0
# A variable never takes two values, however soft the other hard rules are made.
_BLOCK_VIOLATIONS = 2.0**20
_RIVAL_COST = 2.0
_HARD_BOND = 1e6
_LARGEST_GROUP = 256
_FEW_CONSTANTS = 16
_LONGEST_WALK = 1024
_MOST_CONFLICTS = 2e7
_BALANCING_ROUNDS = 50


class Layout:
    """
    Attributes:
        has_hard_rules: Whether it has any besides those that make variables of atoms.
    """

    def __init__(self, network: Network) -> None:
        is_row = network.hard | (network.sizes > 2)
        is_row |= (network.sizes == 2) & (network.cost >= _STRICT_COST)
        _, self._linear, pairs = network.keeping(~is_row).quadratic()
        self._pairs = sparse.csr_array(pairs + pairs.T)
        self._pairs.eliminate_zeros()
        is_block, owner = find_blocks(network)
        variable_of = np.unique(owner, return_inverse=True)[1]

        terms = network.keeping(is_row)
        counts = network.counts
        self._rows = sparse.vstack([terms.terms, counts.literals], "csr")
        least = np.append(np.zeros(len(terms.cost)), np.maximum(counts.least, 0))
        most = np.append(terms.sizes - 1, np.minimum(counts.most, counts.sizes))
        cost = np.append(np.where(terms.hard, 0, terms.cost), np.zeros(len(counts)))
        violations = np.append(terms.hard, np.where(is_block, _BLOCK_VIOLATIONS, 1))
        is_strict = (violations > 0) | (cost >= _STRICT_COST)

        rows = entry_rows(self._rows)
        atoms, signs = np.divmod(self._rows.indices, 2)
        order = np.argsort(2 * atoms + ~is_strict[rows], kind="stable")
        literals = _lists(np.bincount(atoms, minlength=network.atoms), (2 * rows + signs)[order])
        strict_counts = np.bincount(atoms[is_strict[rows]], minlength=network.atoms)
        self.energy = Energy(
            _lists_of(self._pairs),
            self._pairs.data.astype(float),
            literals,
            literals.starts[:-1] + strict_counts,
            np.stack([least, most], 1).astype(np.int32),
            np.stack([cost, violations], 1).astype(float),
        )

        is_stiff = np.zeros(network.atoms, bool)
        is_stiff[atoms[(is_strict & (violations != _BLOCK_VIOLATIONS))[rows]]] = True
        variables = _grouped(variable_of, np.arange(network.atoms), 0)
        products = network.quadratic()[2]
        bonds = _bonds(network, products, variables, variable_of)
        symmetries = _symmetries(network.arguments, is_stiff)
        groups = _groups(symmetries.atoms, is_stiff)
        rivals = _rivals(counts[~is_block & (counts.least > 0)].literals, products)
        self.moves = Moves(
            variables,
            _lists_of(bonds),
            bonds.data.astype(float),
            rivals,
            groups,
            np.bincount(groups.items, minlength=network.atoms),
            np.zeros((len(groups.starts) - 1, 2), np.int64),
            np.zeros(len(rivals.starts) - 1, np.int64),
            symmetries,
            _exclusions(network, is_block, variable_of, self._linear),
        )
        self.has_hard_rules = bool((violations == 1).any())

    @property
    def size(self) -> int:
        """About how many steps a sweep takes."""
        strict = self.energy.strict_ends - self.energy.literals.starts[:-1]
        searched = len(strict) + int(strict @ self.moves.memberships)
        return 10 * searched + self._pairs.nnz // 4 + self._rows.nnz + len(self.moves.strengths)

    def states(self, worlds: Mask) -> State:
        """[replicas, atoms]"""
        values = worlds.astype(float)
        coupled = (self._pairs @ values.T).T
        truth = np.stack([~worlds, worlds], 2).reshape(len(worlds), -1).astype(np.float32)
        totals = np.ascontiguousarray((self._rows @ truth.T).T, np.int32)
        least, most = self.energy.bounds.T
        excess = np.maximum(np.maximum(least - totals, totals - most), 0)
        score = excess @ self.energy.prices
        score[:, 0] += (values * (self._linear + coupled / 2)).sum(1)
        fields = np.ascontiguousarray(self._linear + coupled)
        return State(np.array(worlds, order="C"), fields, totals, score)

    def scratch(self) -> Scratch:
        size = len(self._linear) + 1
        return Scratch(
            flips=np.zeros(max(size, _LONGEST_WALK), np.int64),
            queue=np.zeros(size, np.int64),
            values=np.zeros(size, np.int64),
            marks=np.zeros(size, np.int64),
            weights=np.zeros(size),
            violations=np.zeros(size),
            room=np.zeros((len(self.energy.bounds), 3), np.int32),
            live=Lists(np.zeros(size, np.int64), np.zeros(self._rows.nnz + 1, np.int32)),
        )

    def worlds_at(self, positions: Floats) -> Mask:
        """[worlds, variables] -> [worlds, atoms] From 0, each variable's first value, to 1."""
        variables = self.moves.variables
        widths = np.diff(variables.starts)
        variable, place = unroll(widths)
        # A block always gets a true atom, and a single atom is false in the lower half.
        choices = np.maximum(widths, 2)
        values = np.minimum((positions * choices).astype(int), choices - 1) - (widths == 1)
        worlds = np.zeros((len(positions), len(self._linear)), bool)
        worlds[:, variables.items] = values[:, variable] == place
        return worlds

    def broken_atoms(self, states: State) -> Mask:
        """[replicas, atoms] Those in a hard row that is broken."""
        least, most = self.energy.bounds.T
        broken = ((states.totals < least) | (states.totals > most)) & (self.energy.prices[:, 1] > 0)
        touched = self._rows.T @ broken.T.astype(np.float32)
        return (touched[::2] + touched[1::2]).T > 0

    def drop_large_groups(self, tries: int) -> None:
        """Those that mostly had too many assignments to list."""
        self._keep_groups(self.moves.group_tallies[:, 0] <= tries / 2)

    def drop_idle_moves(self) -> None:
        """Those that have never had anywhere to go."""
        self._keep_groups(self.moves.group_tallies[:, 1] > 0)
        if not self.moves.rival_tallies.any():
            none = np.zeros(0, np.int64)
            self.moves = self.moves._replace(rivals=_lists(none, none))

    def _keep_groups(self, kept: Mask) -> None:
        sizes = np.diff(self.moves.groups.starts)
        groups = _lists(sizes[kept], self.moves.groups.items[np.repeat(kept, sizes)])
        tallies = self.moves.group_tallies[kept]
        memberships = np.bincount(groups.items, minlength=len(self._linear))
        self.moves = self.moves._replace(
            groups=groups, memberships=memberships, group_tallies=tallies
        )


def _lists(sizes: Ints, items: Ints) -> Lists:
    return Lists(np.append(0, np.cumsum(sizes)).astype(np.int64), items.astype(np.int32))


def _lists_of(table: Matrix) -> Lists:
    return _lists(np.diff(table.indptr), table.indices)


def _grouped(labels: Ints, items: Ints, count: int) -> Lists:
    return _lists(np.bincount(labels, minlength=count), items[np.argsort(labels, kind="stable")])


def _rivals(counted: Matrix, products: Matrix) -> Lists:
    repels = products.data >= _RIVAL_COST
    pairs = np.stack([entry_rows(products)[repels], products.indices[repels]], 1)
    sizes = np.append(np.diff(counted.indptr), np.full(len(pairs), 2))
    return _lists(sizes, np.append(counted.indices // 2, pairs))


def _bonds(network: Network, products: Matrix, variables: Lists, variable_of: Ints) -> Matrix:
    """[variables, variables] What each pair gains by taking the same value."""
    widths = np.diff(variables.starts)
    place = np.empty(network.atoms, int)
    place[variables.items] = unroll(widths)[1]
    hard = network.keeping(network.hard & (network.sizes == 2))
    if len(hard.cost):
        # Two atoms that must be equal, or must differ, have two distinct hard terms on them.
        distinct = np.unique(np.sort(hard.terms.indices.reshape(-1, 2)), axis=0)
        signs = 2 * (distinct % 2) - 1
        tied = sparse.csr_array((signs.prod(1), tuple(distinct.T // 2)), products.shape)
        products = products + _HARD_BOND * tied * (abs(tied) > 1)
    a, b = entry_rows(products), products.indices
    left, right = variable_of[a], variable_of[b]
    alike = (place[a] == place[b]) & (widths[left] == widths[right]) & (left != right)
    gains = -products.data / np.maximum(widths[left], 2)
    shape = len(widths), len(widths)
    bonds = sparse.csr_array((gains[alike], (left[alike], right[alike])), shape)
    bonds = sparse.csr_array(bonds + bonds.T)

    # Repulsion helps only where flipping some atoms would turn it all into attraction.
    left, right = entry_rows(bonds), bonds.indices
    repels = bonds.data < 0
    ends = np.append(2 * left, 2 * left + 1), np.append(2 * right + repels, 2 * right + 1 - repels)
    cover = sparse.coo_array((np.ones(len(ends[0]), bool), ends), (2 * len(widths),) * 2)
    sides = connected_components(cover, directed=False)[1]
    is_frustrated = (sides[::2] == sides[1::2]) | (widths > 1)
    bonds.data[
        repels & is_frustrated[left] & ((bonds.data > -_HARD_BOND / 2) | (widths[left] > 1))
    ] = 0
    bonds.eliminate_zeros()
    return bonds


def _exclusions(network: Network, is_block: Mask, variable_of: Ints, linear: Floats) -> Exclusions:
    counts = network.counts
    pairs = network.terms[network.hard & (network.sizes == 2)]
    sets = sparse.vstack([pairs, counts.literals[~is_block & (counts.most == 1)]], "csr")[:, 1::2]
    count = int(variable_of.max()) + 1
    conflicts = sparse.csr_array((network.atoms, network.atoms))
    if is_block.any() and (np.diff(sets.indptr) ** 2.0).sum() <= _MOST_CONFLICTS:
        conflicts = sparse.csr_array(sets.T @ sets)
        conflicts.data[:] = variable_of[entry_rows(conflicts)] != variable_of[conflicts.indices]
        conflicts.eliminate_zeros()
    none_costs = np.zeros(count)
    none_costs[variable_of[counts.literals[is_block & (counts.least > 0)].indices // 2]] = np.inf

    # Sinkhorn's scaling. A value that many variables want gets dearer, or walks would stay there.
    costs = linear.copy()
    for _ in range(_BALANCING_ROUNDS if conflicts.nnz else 0):
        lowest = none_costs.copy()
        np.minimum.at(lowest, variable_of, costs)
        weights = np.exp(lowest[variable_of] - costs)
        totals = sums(variable_of, weights, count) + np.exp(lowest - none_costs)
        chances = weights / totals[variable_of]
        costs += np.log(np.maximum(chances + conflicts @ chances, 1))
    lowest = none_costs.copy()
    np.minimum.at(lowest, variable_of, costs)
    return Exclusions(
        _lists_of(conflicts),
        np.unique(variable_of[conflicts.indices]).astype(np.int64),
        variable_of.astype(np.int64),
        costs - lowest[variable_of],
        none_costs - lowest,
    )


def _symmetries(arguments: Arguments | None, is_stiff: Mask) -> Symmetries:
    """Constants trade places if their type is small, or strict rows hold their atoms in place."""
    if arguments is None:
        none = np.zeros((len(is_stiff), 0), np.int64)
        arguments = Arguments(0, np.arange(len(is_stiff)), none, none, np.zeros(0, np.int64))
    atoms, places = np.nonzero(arguments.constants >= 0)
    keys = np.unique(arguments.constants[atoms, places] * len(is_stiff) + atoms)
    constants, atoms = np.divmod(keys, max(len(is_stiff), 1))
    present = np.unique(constants)
    kinds = arguments.types[present]
    sizes = np.bincount(kinds)[kinds]
    is_wanted = (sizes <= _FEW_CONSTANTS) | np.isin(present, constants[is_stiff[atoms]])
    drawn = is_wanted & (sizes > 1)
    return Symmetries(
        np.ascontiguousarray(arguments.ids, np.int64),
        np.ascontiguousarray(arguments.constants, np.int64),
        np.ascontiguousarray(arguments.strides, np.int64),
        _grouped(constants, atoms, len(arguments.types)),
        _grouped(np.unique(kinds[drawn], return_inverse=True)[1], present[drawn], 0),
    )


def _groups(mentions: Lists, is_stiff: Mask) -> Lists:
    """For each constant, the atoms in strict rows that mention it."""
    constants = unroll(np.diff(mentions.starts))[0][is_stiff[mentions.items]]
    atoms = mentions.items[is_stiff[mentions.items]]
    sizes = np.bincount(constants)
    wanted = (sizes > 1) & (sizes <= _LARGEST_GROUP)
    return _lists(sizes[wanted], atoms[wanted[constants]])
