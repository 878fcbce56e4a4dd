"""A small graph that stands in for a large one."""

import torch
from torch import Tensor

from feint.core.dice import Dice
from feint.core.graph import Graph

_MOST_SEEDS, _FEWEST_SEEDS, _CELLS = 512, 32, 2**23
_FAN_OUT = (3, 2)
_MOST_EDGES = 2**16


def miniature(graph: Graph, dice: Dice) -> tuple[Graph, Tensor]:
    """Random nodes, some of what lies within two hops of them, and their numbers in the graph."""
    rings = [
        dice.each(min(max(_CELLS // (10 * graph.width), _FEWEST_SEEDS), _MOST_SEEDS)).below(
            graph.size
        )
    ]
    for count in _FAN_OUT:
        origins = rings[-1].repeat(count)
        rings.append(graph.around.step(origins, dice.each(len(origins))))
    nodes = torch.cat(rings).unique()
    number = torch.full_like(graph.nodes, -1)
    number[nodes] = graph.nodes[: len(nodes)]
    sinks, places = graph.incoming.entering(nodes)
    edges = torch.stack([number[graph.incoming.sources[places]], sinks])
    kept = edges[0] >= 0
    # An edge and its reverse draw the same number, so they stay or go together.
    kept &= dice.split(edges.amin(0), edges.amax(0)).below(max(int(kept.sum()), 1)) < _MOST_EDGES
    ids = graph.incoming.edge_ids[places[kept]]
    values = {name: each[ids] for name, each in graph.edge_values.items()}
    return Graph(graph.rows(nodes), edges[:, kept], values), nodes
