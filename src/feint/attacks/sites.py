"""Where a fake can usefully attach."""

import torch
from torch import Tensor

from feint.core.edits import NO_LINK
from feint.core.graph import Adjacency
from feint.core.ragged import starts, unroll
from feint.core.rules import Rules

_DEGREE_RANKS = 1024


def quiet_neighbours(adjacency: Adjacency, nodes: Tensor, count: int) -> Tensor:
    """(nodes, count) Each node's neighbours of lowest degree, where a fake weighs most.

    Rows are padded with `NO_LINK`, which also has no neighbours.
    """
    size = len(adjacency.degree)
    distinct, back = nodes.unique(return_inverse=True)
    owner, place = adjacency.entering(distinct.clamp(min=0))
    met = adjacency.sources[place]
    rank = adjacency.degree[met].clamp(max=_DEGREE_RANKS - 1)
    keys = (owner * _DEGREE_RANKS + rank) * size + met
    keys = keys[(met != distinct[owner]) & (distinct[owner] >= 0)].unique()
    owner = keys // (_DEGREE_RANKS * size)
    counts = owner.bincount(minlength=len(distinct))
    row, slot = unroll(counts.clamp(max=count))
    table = nodes.new_full((len(distinct), count), NO_LINK)
    table[row, slot] = keys[starts(counts)[row] + slot] % size
    return table[back]


def packed(nodes: Tensor, count: int) -> Tensor:
    """The first `count` distinct nodes of each row, padded with `NO_LINK`."""
    ordered, order = nodes.sort(dim=-1, stable=True)
    repeat = torch.nn.functional.pad(ordered.diff(dim=-1) == 0, (1, 0))
    nodes = nodes.masked_fill(repeat.scatter(-1, order, repeat), NO_LINK)
    nodes = nodes.gather(-1, (nodes == NO_LINK).argsort(dim=-1, stable=True))
    return torch.nn.functional.pad(nodes, (0, count - nodes.shape[-1]), value=NO_LINK)


def nearby(rules: Rules, targets: Tensor, count: int) -> Tensor:
    """(targets, count) The closest nodes that a fake may link to, the target itself first."""
    graph = rules.graph
    wanted = count + (256 if rules.protected.any() else 0)
    rings = [targets[:, None], quiet_neighbours(graph.incoming, targets, wanted)]
    if not graph.undirected:
        rings.append(quiet_neighbours(graph.around, targets, wanted))
    rings.append(quiet_neighbours(graph.around, rings[1][:, :16], min(wanted, 16)).flatten(1))
    nodes = torch.cat(rings, 1)
    return packed(nodes.where(rules.may_link(targets, nodes), NO_LINK), count)


def anchors(rules: Rules, targets: Tensor) -> Tensor:
    """The best single node for a fake to link to: the target, unless that is protected."""
    if rules.may_link(targets, targets).all():
        return targets
    return nearby(rules, targets, 1)[:, 0]
