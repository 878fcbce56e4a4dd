"""The most violated margin constraint: the worst action, and the worst labelling to go with it.

The adversary picks both, so its game is one MAP problem. That has two copies of the network, which
share the actions: one on the free labels, and one with negated costs on the true labels.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from feint.mln.arrays import Floats, Ints, Mask, sums, unroll
from feint.mln.deadlines import OutOfTime, expired
from feint.mln.learning.likelihoods import weighted
from feint.mln.network import OPEN, Counts, Matrix, Network, entry_rows, matrix
from feint.mln.solvers.best import best_world


@dataclass(frozen=True)
class Exposed:
    """A training network whose soft terms count their origin's weight.

    Attributes:
        values: The truth, which is `OPEN` for the fakes' labels and for parts of formulas.
        labels: The atoms to predict.
        scored: Those that cost 1 if wrong. Of a block with one true atom, only that one does.
        shared: The atoms that the adversary sets: its actions, and its fakes' labels.
        groups: For each atom, the budget that flipping it draws on, or -1.
    """

    network: Network
    values: Ints
    labels: Mask
    scored: Mask
    shared: Mask
    groups: Ints
    budgets: Ints


class Violations:
    """The last of the weights is 1, and multiplies the number of wrong labels."""

    def __init__(self, example: Exposed, weights: int) -> None:
        self._size = weights + 1
        network, values, groups = _doubled(example, weights)
        private = _private(network, groups)
        self._flips = _Flips(
            network, values, np.where(private, groups, -1), example.budgets, self._size
        )
        self._place = np.cumsum(~private) - 1
        public = np.flatnonzero((groups >= 0) & ~private)
        budgets, none = example.budgets.astype(float), network.keeping(np.zeros(0, int))
        changed = matrix(
            groups[public], 2 * public + 1 - values[public], len(budgets), network.atoms
        )
        limits = Counts(changed, 0 * budgets, budgets, np.zeros(len(budgets), int))
        self._network = network.joined(replace(none, counts=limits)).given(
            np.where(private, values, OPEN)
        )

    def worst(self, weights: Floats, deadline: float = np.inf) -> Floats:
        """The row whose product with the weights is the greatest violation. Raises `OutOfTime`."""
        network, soft = self._network, ~self._network.hard
        cost = weighted(network, weights).cost
        changes, (atoms, extra) = self._flips.priced(weights)
        units = matrix(np.arange(len(atoms)), 2 * self._place[atoms] + 1, len(atoms), network.atoms)
        priced = replace(
            network,
            terms=sparse.vstack([network.terms, units], "csr"),
            cost=np.append(cost, extra),
            origin=np.append(network.origin, 0 * atoms),
        )
        found = best_world(priced, deadline)
        if expired(deadline):
            raise OutOfTime
        world = found.world
        paid = soft & network.holding(world)
        features = sums(network.origin[paid], network.cost[paid], self._size)
        return -features - self._flips.features(changes, world[self._place[atoms]])


def _doubled(example: Exposed, loss_origin: int) -> tuple[Network, Ints, Ints]:
    network, values, size = example.network, example.values, example.network.atoms
    alike = network.terms @ np.repeat(~example.shared, 2) == 0
    network = network.keeping(~alike | network.hard)  # The two copies of the others cancel.
    rest = np.flatnonzero(~example.labels)
    own = ~example.shared[rest]
    atoms = size + int(own.sum())
    true = network.given(np.where(example.labels, values, OPEN))
    true = replace(true, cost=np.where(true.hard, np.inf, -true.cost))
    scored = np.flatnonzero(example.scored)
    wrong = Network(
        matrix(np.arange(len(scored)), 2 * scored + 1 - values[scored], len(scored), atoms),
        np.full(len(scored), -1.0),
        np.full(len(scored), loss_origin),
        network.within(np.arange(size), atoms).counts[scored[:0]],
    )
    whole = network.within(np.arange(size), atoms).joined(wrong)
    whole = whole.joined(true.within(np.where(own, size + np.cumsum(own) - 1, rest), atoms))
    blank = np.full(atoms - size, -1)
    return whole, np.append(values, blank), np.append(example.groups, blank)


def _pairs(network: Network, groups: Ints) -> tuple[Ints, Ints, Ints]:
    """For each literal of an action: its term, itself, and the term's other literal or -1."""
    rows, literals = entry_rows(network.terms), network.terms.indices
    at = np.flatnonzero(groups[literals // 2] >= 0)
    term = rows[at]
    other = literals[np.minimum(2 * network.terms.indptr[term] + 1 - at, len(literals) - 1)]
    return term, literals[at], np.where(network.sizes[term] == 2, other, -1)


def _private(network: Network, groups: Ints) -> Mask:
    """The actions of budgets that bear on one label alone, such as a page's words."""
    term, literal, other = _pairs(network, groups)
    group, paired = groups[literal // 2], other >= 0
    public = np.zeros(groups.max(initial=-1) + 2, bool)
    tangled = network.hard[term] | (network.sizes[term] > 2) | (paired & (groups[other // 2] >= 0))
    public[group[tangled]] = public[groups[network.counts.literals.indices // 2]] = public[-1] = (
        True
    )

    variable, exclusive = (
        np.arange(network.atoms),
        network.counts[network.counts.most <= 1].literals,
    )
    true = exclusive.indices % 2 == 1
    variable[exclusive.indices[true] // 2] = network.atoms + entry_rows(exclusive)[true]
    met, some = variable[other[paired] // 2], np.zeros(len(public), int)
    some[group[paired]] = met
    public[group[paired][some[group[paired]] != met]] = True
    return ~public[groups]


class _Flips:
    """For each value of a label, the best flips are simply the cheapest few. No search is needed.

    An option is a budget with one of its label's atoms true, or with none.
    """

    def __init__(
        self, network: Network, values: Ints, groups: Ints, budgets: Ints, size: int
    ) -> None:
        term, literal, other = _pairs(network, groups)
        group, paired, count = groups[literal // 2], other >= 0, len(budgets)
        keys, option = np.unique(
            group[paired] * network.atoms + other[paired] // 2, return_inverse=True
        )
        self._owner, self._atoms = np.divmod(keys, max(network.atoms, 1))
        actions = np.flatnonzero(groups >= 0)
        actions = actions[np.argsort(groups[actions], kind="stable")]
        members, slot = np.bincount(groups[actions], minlength=count), np.zeros(network.atoms, int)
        slot[actions] = unroll(members)[1]
        self._width = width = int(members.max(initial=1))

        # A flip changes a term's cost by this much, if its other literal holds.
        change = network.cost[term] * np.where(values[literal // 2] == literal % 2, -1, 1)
        slot, origin, always = slot[literal // 2], network.origin[term], ~paired | (other % 2 == 0)

        def table(rows: Ints, kept: Mask, entries: Floats, height: int) -> Matrix:
            places = rows * width + slot[kept], origin[kept]
            return sparse.csr_array((entries, places), (height * width, size))

        none = table(group[always], always, change[always], count)
        extra = table(option, paired, change[paired] * (2 * (other[paired] % 2) - 1), len(keys))
        every = sparse.vstack([none, none[self._cells(self._owner)] + extra], "csr")
        every.eliminate_zeros()
        self._options = count + len(keys)
        self._live = np.flatnonzero(np.diff(every.indptr[::width]))
        self._changes = every[self._cells(self._live)]
        self._budgets = np.minimum(np.append(budgets, budgets[self._owner])[self._live], width)

    def priced(self, weights: Floats) -> tuple[Floats, tuple[Ints, Floats]]:
        """What each flip costs, and what each label atom then costs for being true."""
        changes = (self._changes @ weights).reshape(-1, self._width)
        best, count = np.zeros(self._options), self._options - len(self._atoms)
        best[self._live] = self._cheapest(changes, self._budgets)[1].sum(1)
        return changes, (self._atoms, best[count:] - best[self._owner])

    def features(self, changes: Floats, true: Mask) -> Floats:
        """How the best flips change each weight's count, if these label atoms are true."""
        none = np.ones(self._options - len(true), bool)
        none[self._owner[true]] = False
        taken = np.flatnonzero(np.append(none, true)[self._live])
        slots, gains = self._cheapest(changes[taken], self._budgets[taken])
        return self._changes[(taken[:, None] * self._width + slots)[gains < 0]].sum(0)

    def _cheapest(self, changes: Floats, budgets: Ints) -> tuple[Ints, Floats]:
        most = max(int(budgets.max(initial=1)), 1)
        slots = np.argpartition(changes, most - 1, 1)[:, :most]
        slots = np.take_along_axis(slots, np.take_along_axis(changes, slots, 1).argsort(1), 1)
        affordable = np.arange(most) < budgets[:, None]
        return slots, np.minimum(np.take_along_axis(changes, slots, 1), 0) * affordable

    def _cells(self, rows: Ints) -> Ints:
        return (rows[:, None] * self._width + np.arange(self._width)).ravel()
