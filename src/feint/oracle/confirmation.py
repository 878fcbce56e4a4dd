"""Replaying edits by a way that owes nothing to the model's measured reach."""

import math
from collections.abc import Callable, Iterator
from enum import IntEnum

import torch
from torch import Tensor

from feint.core.edits import Edits
from feint.core.graph import Graph
from feint.core.ragged import indices, spans, where
from feint.oracle.calibration import Setting
from feint.oracle.engine import Engine
from feint.oracle.paths import EDGE_CELLS, FullGraph, Path, SharedFullGraph

# Up to this size, a pass over the full graph costs little more than any other call of the model.
_CHEAP_CELLS = 2**21
_EDGES_AT_ONCE = 2**19
_FEWEST_SHARING, _SHARED_TRIES, _ALWAYS_ALONE = 3, 8, 4
# Scores that this share of the clean graph has could match by chance, as labels do.
_COMMON = 0.01
# Beyond this many edges in all, even neighbourhoods of known reach give way to shared passes.
_AFFORDABLE_EDGES = 2**25
# There, other edits may move an edit's scores by this share of the margin that it made.
_INTERFERENCE = 0.5


class Way(IntEnum):
    UNCONFIRMED = 0
    FULL_GRAPH = 1
    SHARED_PASS = 2
    KNOWN_REACH = 3
    KNOWN_REACH_SHARED = 4


Replayed = Iterator[tuple[Tensor, Tensor, Way]]
"""The numbers of some edits, their outputs, and how those were confirmed."""


def is_cheap(graph: Graph) -> bool:
    """Whether every edit can have a pass over the full graph to itself."""
    return graph.x.numel() + EDGE_CELLS * graph.edge_count <= _CHEAP_CELLS and not graph.is_large


def replayed(setting: Setting, edits: Edits, asked: Tensor) -> Replayed:
    """`asked` is what the oracle answered. It yields often, so a deadline loses little."""
    if isinstance(setting.ordinary, FullGraph) or is_cheap(setting.rules.graph):
        return _alone(setting, setting.paths[-1], edits, indices(len(edits), asked))
    if setting.reach_is_known:
        return _by_known_reach(setting, edits, asked)
    return _on_the_full_graph(setting, edits, asked)


def _alone(setting: Setting, path: Path, edits: Edits, numbers: Tensor) -> Replayed:
    engine = Engine(setting.victim, path)
    way = Way.FULL_GRAPH if isinstance(path, FullGraph) else Way.KNOWN_REACH
    costs = path.edges_met(edits[numbers]).clamp(max=path.graph.edge_count)
    for span in spans(costs, 0 if way is Way.FULL_GRAPH else _EDGES_AT_ONCE):
        yield numbers[span], engine.outputs(edits[numbers[span]]), way


def _by_known_reach(setting: Setting, edits: Edits, asked: Tensor) -> Replayed:
    victim, graph, copies = setting.victim, setting.rules.graph, setting.ordinary
    waiting = torch.ones_like(edits.targets, dtype=torch.bool)
    costs = copies.edges_met(edits).clamp(max=graph.edge_count)
    if graph.is_large and costs.sum() > _AFFORDABLE_EDGES:
        # Near hubs a neighbourhood is most of the graph, and no edit is clear of all others.
        allowed = _INTERFERENCE * victim.margins(asked)

        def agree(numbers: Tensor, found: Tensor) -> Tensor:
            shifts = found - asked[numbers]
            if shifts.shape[1] == 1:
                return shifts[:, 0].abs() <= allowed[numbers]
            return shifts.abs().topk(2).values.sum(1) <= allowed[numbers]

        def pays(numbers: Tensor) -> bool:
            return bool(costs[numbers].sum() >= 4 * graph.edge_count)

        for numbers in _sharing(setting, edits, where(~victim.nearly_tied(asked)), agree, pays):
            waiting[numbers] = False
            yield numbers, asked[numbers], Way.KNOWN_REACH_SHARED
    yield from _alone(setting, copies, edits, where(waiting))


def _on_the_full_graph(setting: Setting, edits: Edits, asked: Tensor) -> Replayed:
    """Edits may share a pass if each gets there the very scores that it got alone.

    For a wrong answer to pass, the other edits would have to make up its error exactly.
    """
    victim = setting.victim
    waiting = torch.ones_like(edits.targets, dtype=torch.bool)
    sharing = where(~victim.is_common(asked, _COMMON) & ~victim.nearly_tied(asked))
    if not setting.rules.graph.is_large:  # A model may react to the number of fakes in a call.
        sharing = sharing[_ALWAYS_ALONE:]

    def agree(numbers: Tensor, found: Tensor) -> Tensor:
        return ~victim.differ(found, asked[numbers])

    for numbers in _sharing(setting, edits, sharing, agree, lambda numbers: len(numbers) > 1):
        waiting[numbers] = False
        yield numbers, asked[numbers], Way.SHARED_PASS
    yield from _alone(setting, setting.paths[-1], edits, where(waiting))


def _sharing(
    setting: Setting,
    edits: Edits,
    waiting: Tensor,
    agree: Callable[[Tensor, Tensor], Tensor],
    pays: Callable[[Tensor], bool],
) -> Iterator[Tensor]:
    """The numbers of the edits that agree, pass by pass. The others are tried again later."""
    path = SharedFullGraph(setting.rules.graph, setting.rules.direction)
    engine, tries = Engine(setting.victim, path), torch.zeros_like(edits.targets)
    size, generator = len(waiting), torch.Generator().manual_seed(0)
    while size >= _FEWEST_SHARING and pays(waiting[:size]):
        company, waiting = waiting[:size], waiting[size:]
        agreed = agree(company, engine.outputs(edits[company]))
        yield company[agreed]
        tries[company] += 1
        waiting = torch.cat([waiting, company[~agreed & (tries[company] < _SHARED_TRIES)]])
        order = torch.randperm(len(waiting), generator=generator, device="cpu")
        waiting = waiting[order.to(waiting.device)]
        # The share that agree falls as exp(-size / s), so most are confirmed at a size of s.
        share = (int(agreed.sum()) + 0.5) / (len(company) + 1)
        size = min(round(len(company) / -math.log(share)), 2 * len(company))
