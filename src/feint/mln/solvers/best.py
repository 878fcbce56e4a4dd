"""The best world of a ground network, with a bound that proves how good it is."""

import time
from dataclasses import dataclass

import numpy as np

from feint.mln.arrays import Ints, Mask
from feint.mln.network import OPEN, Infeasible, Network
from feint.mln.solvers.milp import integer_program
from feint.mln.solvers.presolve import dominated, forced, reduced
from feint.mln.solvers.roof import roof_dual
from feint.mln.solvers.walk import Walk

# Components under the first size are solved together, up to the second, to spare solver calls.
_SMALL, _BUNDLE = 30, 1000
_QUICK_SECONDS, _KICKS = 2.0, 2000


@dataclass(frozen=True)
class Solution:
    """The penalty is infinite if time ran out before a legal world was found."""

    world: Mask
    penalty: float
    bound: float


def best_world(
    network: Network, deadline: float = np.inf, gap: float = 0.0, seed: int = 0
) -> Solution:
    """Raises `Infeasible`. With the deadline past, it gives what presolving and a descent find."""
    values, rest = reduced(network.merged(), [forced, dominated])
    rest = rest.merged()
    decided, floor = roof_dual(rest)
    more, rest = reduced(rest.given(decided).merged(), [forced, dominated])
    decided[decided == OPEN] = more
    values[values == OPEN] = decided

    rest, random = rest.merged(), np.random.default_rng(seed)
    found, bound = np.zeros(rest.atoms, bool), float(rest.cost[0])
    parts = sorted(rest.parts(_bundles(rest.components())), key=lambda part: len(part[1]))
    for done, (atoms, _, part) in enumerate(parts):
        share = (deadline - time.monotonic()) * min(2 / (len(parts) - done), 1)
        found[atoms], part_bound = _solve_part(part, time.monotonic() + share, gap, random)
        bound += part_bound
    values[values == OPEN] = _thrifty(rest, found)
    penalty = network.penalty(values == 1)
    return Solution(values == 1, penalty, min(max(bound, floor), penalty))


def conflict(network: Network, values: Ints | None = None) -> list[int]:
    """The origins of some hard rules that no world keeps, and of which none can be spared."""

    def is_infeasible(origins: Ints) -> bool:
        terms, counts = np.isin(network.origin, origins), np.isin(network.counts.origin, origins)
        try:
            some = network.keeping(network.hard & terms, counts)
            best_world(some if values is None else some.given(values))
        except Infeasible:
            return True
        return False

    suspects = np.union1d(network.origin[network.hard], network.counts.origin)
    step = len(suspects)
    while step > 1:
        step = (step + 1) // 2
        for block in np.split(suspects, np.arange(step, len(suspects), step)):
            if is_infeasible(fewer := np.setdiff1d(suspects, block)):
                suspects = fewer
    return suspects.tolist()


def _solve_part(
    part: Network, deadline: float, gap: float, random: np.random.Generator
) -> tuple[Mask, float]:
    """HiGHS gets a short try alone. If that proves nothing, local search gives it a start."""
    walk, program = Walk(part, random), integer_program(part)
    world, bound = np.zeros(part.atoms, bool), float(np.minimum(part.cost, 0).sum())
    for start in (False, True):
        if start:
            now = time.monotonic()
            world = walk.search(world, now + min((deadline - now) / 4, _QUICK_SECONDS), _KICKS)
        if (seconds := deadline - time.monotonic()) <= 0:
            continue
        outcome = program.solve(
            seconds if start else min(seconds, _QUICK_SECONDS), gap, world if start else None
        )
        bound = max(bound, outcome.bound)
        if outcome.world is not None and part.penalty(outcome.world) <= part.penalty(world):
            world = outcome.world
        if (penalty := part.penalty(world)) < np.inf and penalty - bound <= max(
            gap * abs(penalty), 1e-6
        ):
            break
    return walk.descend(world), bound


def _bundles(components: Ints) -> Ints:
    sizes = np.bincount(components)
    small = sizes < _SMALL
    labels = np.where(
        small, np.cumsum(sizes * small) // _BUNDLE, len(components) + np.arange(len(sizes))
    )
    return np.unique(labels, return_inverse=True)[1][components]


def _thrifty(network: Network, world: Mask) -> Mask:
    """The world, with every component made false that would do as well that way."""
    labels, empty = network.components(), np.zeros_like(world)
    count, real = int(labels.max(initial=-1)) + 1, network.keeping(network.sizes > 0)
    owner = labels[real.terms.indices[real.terms.indptr[:-1]] // 2]
    now, then = (
        np.bincount(owner, np.where(real.holding(each), real.cost, 0), count)
        for each in (world, empty)
    )
    counts = network.counts
    broken = counts.literals[counts.excess(counts.literals @ np.resize([1, 0], 2 * len(world))) > 0]
    then = then.astype(float)
    then[labels[broken.indices // 2]] = np.inf
    return world & (then > now + 1e-9)[labels]
