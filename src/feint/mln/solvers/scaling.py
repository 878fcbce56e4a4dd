"""Costs of any size, brought into the range where floating-point solvers can be trusted."""

import math
from dataclasses import replace

import numpy as np

from feint.mln.arrays import Floats, Mask
from feint.mln.network import Counts, Network

TOLERANCE = 1e-6
"""In units. Penalties that are closer than this count as equal."""
LARGEST_COST = 1e8
"""In units. Beside a larger cost, rounding could hide a difference of `TOLERANCE`."""

_USUAL_DIGITS = 2
_MOST_DIGITS = 12
# A difference that must be told from zero is scaled to at least 1 / this.
_HEADROOM = 1e3
_ROUNDING = 2 * np.finfo(float).eps


def cost_unit(costs: Floats) -> float:
    """The power of ten to measure these costs in.

    It brings the largest between 1 and 100. It is finer if the smallest would get lost, and is
    above 1 only if the costs are such round numbers that no two sums of them get confused.
    """
    sizes = np.abs(costs[np.isfinite(costs) & (costs != 0)])
    if not len(sizes):
        return 1.0
    exponent = max(math.floor(math.log10(sizes.max())), -300)
    if exponent >= _USUAL_DIGITS:
        coarsest = 10.0 ** (exponent - _USUAL_DIGITS + 1)
        unit = max(min(coarsest, _HEADROOM * _common_step(sizes, exponent)), 1.0)
    else:
        unit = 10.0 ** min(exponent, 0)
    finest = max(sizes.min() * _HEADROOM, 10.0**exponent / _HEADROOM)
    return min(unit, 10.0 ** math.ceil(math.log10(finest)))


def oversized(network: Network, unit: float) -> Mask:
    """The soft terms whose costs are too large to add up with the rest."""
    return ~network.hard & (network.sizes > 0) & (np.abs(network.cost) > LARGEST_COST * unit)


def hardened(network: Network, terms: Mask, holding: Mask) -> Network:
    """With these terms at no cost, but made to hold where `holding` says so, and else not to."""
    needed = terms & holding
    sizes = network.sizes[needed].astype(float)
    counts = Counts(network.terms[needed], sizes, sizes, network.origin[needed])
    cost = np.where(terms, np.where(holding, 0.0, np.inf), network.cost)
    demands = replace(network.keeping(np.zeros(0, int)), counts=counts)
    return replace(network, cost=cost).joined(demands)


def _common_step(sizes: Floats, exponent: int) -> float:
    """The largest power of ten of which all are multiples, or 0."""
    distinct = np.unique(sizes)
    for digits in range(_MOST_DIGITS):
        step = 10.0 ** (exponent - digits)
        multiples = distinct / step
        if (np.abs(multiples - multiples.round()) <= _ROUNDING * multiples).all():
            return step
    return 0.0
