"""Cutting planes: solve what is ground, ground what that world violates, and repeat."""

import time
from dataclasses import dataclass

import numpy as np

from feint.mln.arrays import Ints
from feint.mln.grounding.grounder import Grounder
from feint.mln.solvers.best import best_world


@dataclass(frozen=True)
class Search:
    true_ids: Ints
    penalty: float
    bound: float


def search(grounder: Grounder, deadline: float, gap: float, seed: int) -> Search:
    """Terms that wait can only add cost, so each round's bound holds for the whole network."""
    best, bound, exact = (
        Search(np.zeros(0, np.int64), np.inf, -np.inf),
        -np.inf,
        not grounder.is_lazy,
    )
    while True:
        start, (ids, network) = time.monotonic(), grounder.network()
        # Rounds without the integer program come first, as they find most violations cheaply.
        share = 1 if not grounder.is_lazy else 0.5 if exact else 0
        solution = best_world(
            network, start + share * (deadline - start) if share else start, gap, seed
        )
        added, cost = grounder.add_violated(ids[solution.world])
        bound = max(bound, solution.bound)
        if solution.penalty + cost < best.penalty:
            best = Search(ids[solution.world], solution.penalty + cost, bound)
        is_proved = best.penalty < np.inf and best.penalty - bound <= max(
            gap * abs(best.penalty), 1e-6
        )
        if is_proved or not grounder.is_lazy or time.monotonic() > deadline:
            return Search(best.true_ids, best.penalty, min(bound, best.penalty))
        if (
            exact
            and not added
            and (
                deadline - time.monotonic() < 1
                or solution.penalty - solution.bound <= gap * abs(solution.penalty) + 1e-6
            )
        ):
            return Search(best.true_ids, best.penalty, min(bound, best.penalty))
        exact |= not added
