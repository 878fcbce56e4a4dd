"""Cutting planes: solve what is ground, ground what that world violates, and repeat."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from feint.mln.arrays import Ints
from feint.mln.deadlines import expired, part_way, report, seconds_left
from feint.mln.grounding.grounder import Grounder
from feint.mln.solvers.best import best_world
from feint.mln.solvers.scaling import TOLERANCE

_SECONDS_FOR_A_ROUND = 1.0


@dataclass(frozen=True)
class Search:
    true_ids: Ints
    penalty: float
    bound: float
    proved: bool


def search(
    grounder: Grounder, deadline: float, gap: float, seed: int, on_round: Callable[[Search], None]
) -> Search:
    """Terms that wait can only add cost, so each round's bound holds for the whole network."""
    best = Search(np.zeros(0, np.int64), math.inf, -math.inf, proved=False)
    # Rounds without the integer program come first, as they find most violations cheaply.
    share = 0.0 if grounder.is_lazy else 1.0
    while True:
        ids, network = grounder.network()
        report("searching", f"penalty {best.penalty:.6g}" if best.penalty < math.inf else "")
        round_deadline = part_way(deadline, share)
        solution = best_world(network, round_deadline, gap, seed)
        added, cost = grounder.add_violated(ids[solution.world])
        bound = max(best.bound, solution.bound)
        if solution.proved and not cost:
            return Search(ids[solution.world], solution.penalty, solution.penalty, proved=True)
        if solution.penalty + cost < best.penalty:
            best = Search(ids[solution.world], solution.penalty + cost, bound, proved=False)
        best = replace(best, bound=min(bound, best.penalty))
        if best.penalty < math.inf:
            slack = best.penalty - best.bound + math.ulp(best.penalty)
            if cost and slack <= min(solution.tolerance, TOLERANCE * cost):
                return replace(best, bound=best.penalty, proved=True)
            if slack <= gap * abs(best.penalty):
                return best
            on_round(best)
        if not grounder.is_lazy or expired(deadline):
            return best
        if not added:
            had_time = not expired(round_deadline)
            if share and (had_time or seconds_left(deadline) < _SECONDS_FOR_A_ROUND):
                return best
            share = 0.5
