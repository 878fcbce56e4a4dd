"""Roof duality: one maximum flow gives a lower bound, and the values of many atoms in a best world.

Each literal is a node. A term c * u * v is the arcs from u to not-v and from v to not-u. Once the
flow is greatest, any set of literals that no arc with room leaves can be made true at no loss.
"""

import math

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from feint.mln.arrays import Ints, Mask
from feint.mln.network import Matrix, Network, entry_rows
from feint.mln.solvers.presolve import bounded_literals, softened, values_of

_TINY = 1e-9
_MOST_UNITS = 2**29


def roof_dual(network: Network) -> tuple[Ints, float]:
    """Values for some atoms of a merged network, and a lower bound on its penalty."""
    arcs, constant, risky = _implications(network)
    source, sink = arcs.shape[0] - 1, arcs.shape[0] - 2
    residual, flow = _residual(arcs, source, sink)
    needed = _reached(residual, np.array([source]))
    # Beyond what every best world needs, only falsehoods are taken, which settles ties.
    barred = ~needed & (np.arange(len(needed)) % 2 == 1)
    barred[risky] = barred[sink] = True
    safe = ~_reached(residual.T.tocsr(), np.flatnonzero(barred))
    return values_of(safe[: 2 * network.atoms]), constant + flow / 2


def _implications(network: Network) -> tuple[Matrix, float, Ints]:
    """The arcs, the constant beside them, and the literals that may harm what is left out."""
    cost, sizes, terms = softened(network)[0], network.sizes, network.terms
    first, single, double = terms.indptr[:-1], sizes == 1, (sizes == 2) & (cost > 0)
    # A long reward c * l1 * l2 ... is the least, over a new atom z, of c * z * (1 - false ones).
    long = (sizes >= 2) & (cost < 0)
    rewards, helpers = terms[long], 2 * (network.atoms + np.arange(long.sum())) + 1
    true = 2 * (network.atoms + len(helpers)) + 1
    units = np.append(terms.indices[first[single]], helpers)
    unit_cost, rows = np.append(cost[single], cost[long]), entry_rows(rewards)

    left = np.concatenate([np.full(len(units), true), terms.indices[first[double]], helpers[rows]])
    right = np.concatenate(
        [units ^ (unit_cost < 0), terms.indices[first[double] + 1], rewards.indices ^ 1]
    )
    capacity = np.concatenate([np.abs(unit_cost), cost[double], -cost[long][rows]])
    ends = np.append(left, right), np.append(right ^ 1, left ^ 1)
    arcs = sparse.csr_array((np.tile(capacity, 2), ends), (true + 1, true + 1))
    constant = cost[sizes == 0].sum() + np.minimum(unit_cost, 0).sum()
    return (
        arcs,
        constant,
        np.append(terms[(sizes > 2) & (cost > 0)].indices, bounded_literals(network)),
    )


def _residual(arcs: Matrix, source: int, sink: int) -> tuple[Matrix, float]:
    """The room that a maximum flow leaves, and its size.

    SciPy takes 32-bit capacities, so each pass rounds down and the next sends what that left.
    The units are powers of ten, so weights with few decimals need one pass.
    """
    limit, total = float(arcs[[source]].sum()), 0.0
    while limit > _TINY:
        capacity = np.minimum(arcs.data, limit)
        scale = 10.0 ** math.floor(math.log10(_MOST_UNITS / capacity.max()))
        units = np.floor(capacity * scale + 1e-6).astype(np.int32)
        whole = sparse.csr_array((units, arcs.indices, arcs.indptr), arcs.shape)
        flow = maximum_flow(whole, source, sink).flow
        total += float(flow[[source]].data.sum(dtype=np.int64)) / scale
        near = _reached(whole - flow, np.array([source]))
        arcs = arcs - flow / scale
        arcs.data[arcs.data < _TINY] = 0
        arcs.eliminate_zeros()
        limit = float(arcs.data[near[entry_rows(arcs)] & ~near[arcs.indices]].sum())
    return arcs, total


def _reached(arcs: Matrix, starts: Ints) -> Mask:
    size = arcs.shape[0]
    arcs.eliminate_zeros()
    rooted = sparse.csr_array(
        (
            np.ones(arcs.nnz + len(starts)),
            np.append(arcs.indices, starts),
            np.append(arcs.indptr, arcs.nnz + len(starts)),
        ),
        (size + 1, size + 1),
    )
    reached = np.zeros(size + 1, bool)
    reached[breadth_first_order(rooted, size, return_predecessors=False)] = True
    return reached[:size]
