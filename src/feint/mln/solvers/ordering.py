"""Which components can be summed out exactly, and in what order."""

import heapq
import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from feint.mln.arrays import Ints, Mask, starts
from feint.mln.solvers.factors import Factors

MOST_CELLS = 2**24
_WIDEST = 22
# Tables of up to this many cells cost no more than their variable does anyway.
_FREE_CELLS = 64

Scope = tuple[int, ...]


@dataclass
class Plan:
    """For some components: each variable, in turn, with those it is tied to when its turn comes."""

    cliques: dict[int, Scope] = field(default_factory=dict)
    cells: int = 0


def elimination_plans(
    factors: Factors, components: Ints, most_cells: int
) -> tuple[list[Plan], Mask]:
    """Plans of at most about `most_cells` each, and the [components] that are too wide for one.

    Args:
        components: [variables]
    """
    count = int(components.max(initial=-1)) + 1
    too_wide = np.zeros(count, bool)
    first_piece = starts(factors.spans)
    too_wide[components[factors.piece_variable[first_piece[factors.spans > _WIDEST]]]] = True
    scopes: list[list[list[int]]] = [[] for _ in range(count)]
    for span in np.unique(factors.spans[(factors.spans > 1) & (factors.spans <= _WIDEST)]):
        table = factors.piece_variable[first_piece[factors.spans == span, None] + np.arange(span)]
        if span == 2:
            keys = np.unique(table @ [len(components), 1])
            table = np.stack(np.divmod(keys, len(components)), 1)
            pairs = np.bincount(components[table[:, 0]], minlength=count)
            too_wide |= pairs > _WIDEST * np.bincount(components, minlength=count)
        table = table[~too_wide[components[table[:, 0]]]]
        for component, scope in zip(components[table[:, 0]].tolist(), table.tolist(), strict=True):
            scopes[component].append(scope)

    widths = factors.widths.tolist()
    plans: list[Plan] = []
    for component in np.flatnonzero(~too_wide).tolist():
        if not scopes[component]:
            continue
        if (plan := _by_fewest_neighbours(widths, scopes[component], most_cells)) is None:
            too_wide[component] = True
        elif plans and plans[-1].cells + plan.cells <= most_cells:
            plans[-1].cliques |= plan.cliques
            plans[-1].cells += plan.cells
        else:
            plans.append(plan)
    return plans, too_wide


def _by_fewest_neighbours(widths: list[int], scopes: list[list[int]], most: int) -> Plan | None:
    around: dict[int, set[int]] = defaultdict(set)
    for scope in scopes:
        for variable in scope:
            around[variable].update(scope)
    queue = [(len(others), variable) for variable, others in around.items()]
    heapq.heapify(queue)
    order: dict[int, set[int]] = {}
    cells = 0
    while queue:
        degree, variable = heapq.heappop(queue)
        if variable in order or degree != len(around[variable]):
            continue
        clique = order[variable] = around[variable]
        cells += max(math.prod(map(widths.__getitem__, clique)) - _FREE_CELLS, 0)
        if cells > most:
            return None
        for other in clique - {variable}:
            around[other] |= clique
            around[other].discard(variable)
            heapq.heappush(queue, (len(around[other]), other))
    turn = {variable: i for i, variable in enumerate(order)}.__getitem__
    return Plan({v: tuple(sorted(clique, key=turn)) for v, clique in order.items()}, cells)
