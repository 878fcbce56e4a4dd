"""Summing out atoms that depend on at most two others.

An unknown `Friends(x, y)` then becomes a plain coupling of `Smokes(x)` and `Smokes(y)`, which
cluster moves can see. The chain is smaller too.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from feint.mln.arrays import Floats, Ints, Mask, sums
from feint.mln.network import Network, entry_rows, matrix

_MOST_PARENTS = 2
# [cases, parents] The values of the two parents.
_CASES = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


@dataclass(frozen=True)
class Leaves:
    """
    Attributes:
        atoms, core: The atoms that are summed out, and those that stay.
        parents: [leaves, 2] Places in `core`. A leaf with one parent has it twice.
        chances: [leaves, cases] Of being true.
    """

    atoms: Ints
    core: Ints
    parents: Ints
    chances: Floats

    def given(self, worlds: Mask) -> Floats:
        """[..., core] -> [..., leaves] The chance of each leaf."""
        values = worlds.view(np.uint8)
        cases = 2 * values[..., self.parents[:, 0]] + values[..., self.parents[:, 1]]
        return self.chances.ravel()[len(_CASES) * np.arange(len(self.atoms)) + cases]


def without_leaves(network: Network) -> tuple[Leaves, Network]:
    """The network on the core has the same distribution there."""
    leaves, parents = _find_leaves(network)
    number = np.full(network.atoms, -1)
    number[leaves] = np.arange(len(leaves))
    rows = entry_rows(network.terms)
    atoms, signs = np.divmod(network.terms.indices, 2)
    is_leaf = number[atoms] >= 0
    terms, leaf, own_sign = rows[is_leaf], number[atoms[is_leaf]], signs[is_leaf]

    # [terms with a leaf, cases] Whether the parents make the term's other literals true.
    place = np.full(len(network.cost), -1)
    place[terms] = np.arange(len(terms))
    others = np.flatnonzero((place[rows] >= 0) & ~is_leaf)
    term = place[rows[others]]
    which = (atoms[others] != parents[leaf[term], 0]).astype(int)
    holds = np.ones((len(terms), len(_CASES)), bool)
    for case, values in enumerate(_CASES):
        holds[term[values[which] != signs[others]], case] = False

    # [leaves, own value, cases]
    cells = (2 * leaf + own_sign)[:, None] * len(_CASES) + np.arange(len(_CASES))
    paid = holds * network.cost[terms, None]
    costs = sums(cells.ravel(), paid.ravel(), 2 * len(_CASES) * len(leaves))
    costs = costs.reshape(-1, 2, len(_CASES))
    free_energy = -np.logaddexp(-costs[:, 0], -costs[:, 1])
    chances = np.exp(free_energy - costs[:, 1])

    possible = (parents[:, :1] != parents[:, 1:]) | (_CASES[:, 0] == _CASES[:, 1])
    literals = (2 * parents[:, None, :] + _CASES)[possible]
    count = len(literals)
    summed = Network(
        matrix(np.repeat(np.arange(count), 2), literals.ravel(), count, network.atoms),
        free_energy[possible],
        np.zeros(count, int),
        network.counts[np.zeros(0, int)],
    )
    core = np.flatnonzero(number < 0)
    rest = network.keeping(place < 0).joined(summed.merged()).on(core)
    return Leaves(leaves, core, np.searchsorted(core, parents), chances), rest


def _find_leaves(network: Network) -> tuple[Ints, Ints]:
    """Atoms in soft terms alone, none of them another's parent, and their [leaves, 2] parents."""
    barred = np.zeros(network.atoms, bool)
    barred[network.terms[network.hard | (network.sizes > _MOST_PARENTS + 1)].indices // 2] = True
    barred[network.counts.literals.indices // 2] = True
    short = network.terms[(network.sizes > 1) & (network.sizes <= _MOST_PARENTS + 1)]
    members = sparse.csr_array(
        (short.data, short.indices // 2, short.indptr), (short.shape[0], network.atoms)
    )
    candidates = np.flatnonzero(~barred)
    near = sparse.csr_array(members[:, candidates].T @ members)
    atom, other = candidates[entry_rows(near)], near.indices
    atom, other = atom[atom != other], other[atom != other]
    degrees = np.bincount(atom, minlength=network.atoms)
    is_leaf = ~barred & (degrees >= 1) & (degrees <= _MOST_PARENTS)
    # Of two neighbours, the one with fewer parents is the leaf, or else the later one.
    rank = degrees * network.atoms - np.arange(network.atoms)
    is_leaf[atom[is_leaf[other] & (rank[other] < rank[atom])]] = False
    leaves = np.flatnonzero(is_leaf)
    first = np.searchsorted(atom, leaves)
    return leaves, np.stack([other[first], other[first + degrees[leaves] - 1]], 1)
