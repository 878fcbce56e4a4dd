"""Atoms that stand for parts of formulas, whose values follow from those of the others.

`heads` is [terms]: for a hard term of a definition, the atom that it defines, and otherwise -1.
An inner definition has a greater origin than the one that uses it.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from feint.mln.arrays import Ints, Mask
from feint.mln.network import Matrix, Network, entry_rows, literal_truth


def with_definitions_kept(network: Network, heads: Ints, world: Mask) -> Mask:
    """The world, with the right value for each defined atom."""
    world = world.copy()
    world[heads[heads >= 0]] = False
    for terms in _innermost_first(network, heads):
        world[heads[terms][network.keeping(terms).holding(world)]] = True
    return world


def effects_of(network: Network, heads: Ints, world: Mask, flips: Matrix) -> tuple[Matrix, Matrix]:
    """What each of several changes to a legal world does, with the definitions kept.

    Args:
        flips: [changes, atoms] 1 for the atoms that each change flips.

    Returns:
        [changes, terms] 1 where a term comes to hold, and -1 where it no longer does.
        [changes, counts] 1 where a count is broken.
    """
    for terms in _innermost_first(network, heads):
        broken = _term_effects(network.keeping(terms), world, flips)
        flipped = sparse.csr_array(
            (broken.data, (entry_rows(broken), heads[terms][broken.indices])), flips.shape
        )
        flips = flips + (flipped > 0)
    counts = network.counts
    steps, totals = _steps(counts.literals, world, flips)
    rows = steps.indices
    after = totals[rows] + steps.data
    steps.data = 1.0 * ((after < counts.least[rows]) | (after > counts.most[rows]))
    steps.eliminate_zeros()
    return _term_effects(network, world, flips), steps


def _term_effects(network: Network, world: Mask, flips: Matrix) -> Matrix:
    steps, totals = _steps(network.terms, world, flips)
    missing = (network.sizes - totals)[steps.indices]
    steps.data = 1.0 * (missing == steps.data) - (missing == 0)
    steps.eliminate_zeros()
    return steps


def _steps(lists: Matrix, world: Mask, flips: Matrix) -> tuple[Matrix, Ints]:
    """[changes, rows] How each change moves each row's true literals, and [rows] what they are."""
    truth = literal_truth(world)
    signed = 1 - 2 * truth[lists.indices]
    by_atom = sparse.csr_array(
        (signed, lists.indices // 2, lists.indptr), (lists.shape[0], len(world))
    )
    return sparse.csr_array(flips @ by_atom.T), (lists @ truth).astype(int)


def _innermost_first(network: Network, heads: Ints) -> Iterator[Ints]:
    for origin in np.unique(network.origin[heads >= 0])[::-1]:
        yield np.flatnonzero((heads >= 0) & (network.origin == origin))
