"""The best world of a ground network, with a bound that proves how good it is."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from feint.mln.arrays import Ints, Mask
from feint.mln.deadlines import expired, part_way
from feint.mln.network import OPEN, Infeasible, Network
from feint.mln.solvers.milp import integer_program
from feint.mln.solvers.presolve import dominated, forced, reduced
from feint.mln.solvers.roof import roof_dual
from feint.mln.solvers.scaling import LARGEST_COST, TOLERANCE, cost_unit, hardened, oversized
from feint.mln.solvers.walk import Walk

# Components under the first size are solved together, up to the second, to spare solver calls.
_SMALL, _BUNDLE = 30, 1000
_QUICK_SECONDS, _KICKS = 2.0, 2000
_RELAXATION_SECONDS = 0.5
_RELATIVE_ROUNDING = 1e-14
_MOST_ROUNDING = 1e-4


@dataclass(frozen=True)
class Solution:
    """The penalty is infinite if time ran out before a legal world was found.

    Attributes:
        gap: How much lower another world's penalty could be. It is kept apart from `bound`, as a
            large penalty would swallow it.
        tolerance: A gap within this is a proof.
    """

    world: Mask
    penalty: float
    bound: float
    gap: float
    tolerance: float

    @property
    def proved(self) -> bool:
        return self.gap <= self.tolerance


def best_world(
    network: Network, deadline: float = np.inf, gap: float = 0.0, seed: int = 0
) -> Solution:
    """Raises `Infeasible`. With the deadline past, it gives what presolving and a descent find."""
    constant = math.fsum(network.cost[network.sizes == 0])
    if constant == math.inf:
        raise Infeasible
    varying = network.keeping(network.sizes > 0)
    unit = cost_unit(varying.cost)
    if (large := oversized(varying, unit)).any():
        found = _solve_by_size(varying, large, deadline, gap, seed)
    else:
        found = _solve(varying, unit, deadline, gap, seed)
    return replace(found, penalty=found.penalty + constant, bound=found.bound + constant)


def conflict(network: Network, values: Ints | None = None, deadline: float = np.inf) -> list[int]:
    """The origins of some hard rules that no world keeps. Given the time, none can be spared."""

    def is_infeasible(origins: Ints) -> bool:
        terms, counts = np.isin(network.origin, origins), np.isin(network.counts.origin, origins)
        try:
            some = network.keeping(network.hard & terms, counts)
            best_world(some if values is None else some.given(values), deadline)
        except Infeasible:
            return True
        return False

    suspects = np.union1d(network.origin[network.hard], network.counts.origin)
    step = len(suspects)
    while step > 1:
        step = (step + 1) // 2
        for block in np.split(suspects, np.arange(step, len(suspects), step)):
            fewer = np.setdiff1d(suspects, block)
            if not expired(deadline) and is_infeasible(fewer):
                suspects = fewer
    return suspects.tolist()


def _solve(network: Network, unit: float, deadline: float, gap: float, seed: int) -> Solution:
    scaled = replace(network, cost=network.cost / unit)
    values, rest = reduced(scaled.merged(), [forced, dominated])
    rest = rest.merged()
    decided, floor = roof_dual(rest)
    more, rest = reduced(rest.given(decided).merged(), [forced, dominated])
    decided[decided == OPEN] = more
    values[values == OPEN] = decided

    rest = rest.merged()
    random = np.random.default_rng(seed)
    found = np.zeros(rest.atoms, bool)
    bound = float(rest.cost[0])
    parts = sorted(rest.parts(_bundles(rest.components())), key=lambda part: len(part[1]))
    for done, (atoms, _, part) in enumerate(parts):
        part_deadline = part_way(deadline, min(2 / (len(parts) - done), 1))
        found[atoms], part_bound = _solve_part(part, part_deadline, gap, random)
        bound += part_bound
    values[values == OPEN] = _preferring_false(rest, found)

    # The answer is checked on the network as it was given, and not taken from the solvers.
    world = values == 1
    penalty = network.penalty(world)
    magnitude = float(np.abs(scaled.cost[~scaled.hard]).sum())
    tolerance = unit * (TOLERANCE + min(_RELATIVE_ROUNDING * magnitude, _MOST_ROUNDING))
    bounds = [unit * bound, unit * floor, float(np.minimum(network.cost, 0).sum())]
    bound = min(max(each for each in bounds if each <= penalty + tolerance), penalty)
    return Solution(world, penalty, bound, penalty - bound, tolerance)


def _solve_by_size(
    network: Network, large: Mask, deadline: float, gap: float, seed: int
) -> Solution:
    """The large costs decide first, and the others settle what they leave open.

    That is a proof if every large term can have its way, and none is worth giving up.
    """
    wishes = network.cost < 0
    with suppress(Infeasible):
        found = best_world(hardened(network, large, wishes), deadline, gap, seed)
        floor = np.abs(network.cost[large]).min() + np.minimum(network.cost[~large], 0).sum()
        if found.penalty <= floor:
            rewards = math.fsum(network.cost[large & wishes])
            return replace(found, penalty=found.penalty + rewards, bound=found.bound + rewards)

    coarse_unit = np.abs(network.cost[large]).max() / LARGEST_COST**0.5
    coarse = _solve(network, coarse_unit, part_way(deadline, 0.5), gap, seed)
    if coarse.penalty == np.inf:
        return coarse
    fine = best_world(hardened(network, large, network.holding(coarse.world)), deadline, gap, seed)
    world = min(fine.world, coarse.world, key=network.penalty)
    penalty = network.penalty(world)
    bound = coarse.bound - coarse.tolerance
    return Solution(world, penalty, bound, penalty - bound, tolerance=0.0)


def _solve_part(
    part: Network, deadline: float, gap: float, random: np.random.Generator
) -> tuple[Mask, float]:
    """The linear relaxation, then a short integer search, then a long one from a local optimum."""
    walk = Walk(part, random)
    world = np.zeros(part.atoms, bool)
    bound = float(np.minimum(part.cost, 0).sum())
    if expired(deadline):
        return walk.descend(world), bound
    program = integer_program(part)
    for attempt in ("relaxed", "quick", "full"):
        if attempt == "full":
            soon = time.monotonic() + _QUICK_SECONDS
            world = walk.search(world, min(part_way(deadline, 0.25), soon), _KICKS)
        if expired(deadline):
            continue
        seconds = {"relaxed": _RELAXATION_SECONDS, "quick": _QUICK_SECONDS, "full": np.inf}[attempt]
        start = world if attempt == "full" and part.penalty(world) < np.inf else None
        end = min(deadline, time.monotonic() + seconds)
        outcome = program.solve(end, gap, start, relaxed=attempt == "relaxed")
        bound = max(bound, outcome.bound)
        if outcome.world is not None and part.penalty(outcome.world) <= part.penalty(world):
            world = outcome.world
        penalty = part.penalty(world)
        if penalty < np.inf and penalty - bound <= max(TOLERANCE, gap * abs(penalty)):
            break
    return walk.descend(world), bound


def _bundles(components: Ints) -> Ints:
    sizes = np.bincount(components)
    small = sizes < _SMALL
    labels = np.where(
        small, np.cumsum(sizes * small) // _BUNDLE, len(components) + np.arange(len(sizes))
    )
    return np.unique(labels, return_inverse=True)[1][components]


def _preferring_false(network: Network, world: Mask) -> Mask:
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
