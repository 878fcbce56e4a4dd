"""A network as an integer program, solved by HiGHS."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from feint.mln.arrays import Floats, Ints, Mask, unroll
from feint.mln.network import Matrix, Network, entry_rows
from feint.mln.solvers.highs import LinearProgram, Outcome, minimise

_SMALLEST_CLIQUE = 3


class Program:
    """Columns and rows, added in blocks. The first columns are the atoms."""

    def __init__(self, atoms: int) -> None:
        self.atoms, self.offset = atoms, 0.0
        self._costs: list[Floats] = [np.zeros(atoms)]
        self._rows: list[tuple[Matrix, Floats, Floats]] = []

    def columns(self, costs: Floats) -> Ints:
        """New variables between 0 and 1."""
        first = sum(map(len, self._costs))
        self._costs.append(costs)
        return first + np.arange(len(costs))

    def charge(self, lists: Matrix, costs: Floats) -> None:
        """Add the cost of each row for each of its true literals."""
        each = lists.T @ costs
        self._costs[0] += each[1::2] - each[::2]
        self.offset += float(each[::2].sum())

    def rows(
        self,
        lists: Matrix,
        least: Floats | float,
        most: Floats | float,
        minus: tuple[Ints, Ints] | None = None,
    ) -> None:
        """Bound each row's true literals, less the variables in `minus`, by row and column."""
        rows, sign = entry_rows(lists), lists.indices % 2
        base = np.bincount(rows, 1 - sign, lists.shape[0])
        extra_rows, extra_columns = minus or (rows[:0], rows[:0])
        values = np.append(2.0 * sign - 1, np.full(len(extra_rows), -1.0))
        places = np.append(rows, extra_rows), np.append(lists.indices // 2, extra_columns)
        block = sparse.csr_array((values, places), (lists.shape[0], sum(map(len, self._costs))))
        self._rows.append((block, least - base, most - base))

    def solve(
        self, deadline: float, gap: float, start: Mask | None, relaxed: bool = False
    ) -> Outcome:
        costs = np.concatenate(self._costs)
        for block, _, _ in self._rows:
            block.resize(block.shape[0], len(costs))
        blocks, least, most = zip(*self._rows, strict=True)
        program = LinearProgram(
            costs,
            self.offset,
            sparse.vstack(blocks, "csr"),
            np.concatenate(least),
            np.concatenate(most),
            whole=np.arange(len(costs)) < (0 if relaxed else self.atoms),
        )
        found = minimise(program, deadline, gap, start)
        return Outcome(None if found.values is None else found.values[: self.atoms], found.bound)


def integer_program(network: Network, aggregate: bool = True) -> Program:
    """Each soft term gets a variable that is 1 when the term holds."""
    program = Program(network.atoms)
    cliques = None
    if aggregate:
        network, cliques = _with_cliques_counted(network, program)
    terms, cost, sizes, hard = network.terms, network.cost, network.sizes, network.hard
    program.offset += float(cost[sizes == 0].sum())
    program.charge(terms[~hard & (sizes == 1)], cost[~hard & (sizes == 1)])
    program.rows(terms[hard], -np.inf, sizes[hard] - 1.0)
    program.rows(network.counts.literals, network.counts.least, network.counts.most)

    costly = ~hard & (sizes > 1) & (cost > 0)
    own = np.arange(costly.sum()), program.columns(cost[costly])
    program.rows(terms[costly], -np.inf, sizes[costly] - 1.0, own)
    rewards = terms[(sizes > 1) & (cost < 0)]
    columns, each = program.columns(cost[(sizes > 1) & (cost < 0)]), np.arange(rewards.nnz + 1)
    singly = sparse.csr_array((rewards.data, rewards.indices, each), (rewards.nnz, terms.shape[1]))
    program.rows(singly, 0.0, np.inf, (each[:-1], columns[entry_rows(rewards)]))
    if cliques:
        _tie_rewards_to_counts(program, cliques, rewards, columns)
    return program


@dataclass(frozen=True)
class _Cliques:
    """`steps` has the program's variable for each entry of the [cliques, literals] `members`."""

    members: Matrix
    steps: Ints


def _tie_rewards_to_counts(
    program: Program, cliques: _Cliques, rewards: Matrix, columns: Ints
) -> None:
    """A reward that needs a whole clique to be false excludes each step of its count.

    Otherwise the relaxation could spread one true atom thinly, and keep most of the reward.
    """
    members = cliques.members
    sizes = np.diff(members.indptr)
    false = sparse.csr_array((members.data, members.indices ^ 1, members.indptr), members.shape)
    overlaps = (false @ rewards.T).tocoo()
    is_whole = overlaps.data == sizes[overlaps.row]
    clique, reward = overlaps.row[is_whole], overlaps.col[is_whole]
    pair, step = unroll(sizes[clique])
    both = np.append(cliques.steps[members.indptr[clique[pair]] + step], columns[reward[pair]])
    empty = sparse.csr_array((len(pair), members.shape[1]))
    program.rows(empty, -1.0, np.inf, (np.tile(np.arange(len(pair)), 2), both))


def _with_cliques_counted(network: Network, program: Program) -> tuple[Network, _Cliques]:
    """Where all pairs of some atoms cost q, the k-th true one costs (k - 1) q.

    That takes one row in place of one a pair, and its relaxation is far tighter. It needs a merged
    network, which has each pair once. Returns the network without those pairs.
    """
    all_true = network.holding(np.ones(network.atoms, bool))
    pairs = np.flatnonzero((network.sizes == 2) & all_true & ~network.hard & (network.cost > 0))
    costs, level = np.unique(network.cost[pairs].round(9), return_inverse=True)
    ends = network.terms[pairs].indices.reshape(-1, 2) + level[:, None] * 2 * network.atoms
    nodes, ends = np.unique(ends, return_inverse=True)
    left, right = ends.reshape(-1, 2).T
    links = sparse.coo_array((np.ones(len(left)), (left, right)), (len(nodes), len(nodes)))
    count, group = connected_components(links, directed=False)
    members, edges = np.bincount(group, minlength=count), np.bincount(group[left], minlength=count)
    complete = (members >= _SMALLEST_CLIQUE) & (2 * edges == members * (members - 1))

    inside = np.flatnonzero(complete[group])
    inside = inside[np.argsort(group[inside], kind="stable")]
    rows = (np.cumsum(complete) - 1)[group[inside]]
    level, literals = np.divmod(nodes[inside], 2 * network.atoms)
    steps = program.columns(costs[level] * (np.arange(len(rows)) - np.searchsorted(rows, rows)))
    lists = sparse.csr_array(
        (np.ones(len(rows)), (rows, literals)), (complete.sum(), 2 * network.atoms)
    )
    program.rows(lists, 0.0, 0.0, (rows, steps))
    kept = np.ones(len(network.cost), bool)
    kept[pairs[complete[group[left]]]] = False
    return network.keeping(kept), _Cliques(lists, steps)
