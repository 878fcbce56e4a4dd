"""Many edited graphs at once, none of them built."""

import torch
from torch import Tensor

from feint.core.edits import Edits
from feint.core.graph import Adjacency
from feint.core.ragged import find, indices, unroll, where
from feint.core.threat import Direction


class Edited:
    """One view of the graph for each edit. Node v of view i has the key i * stride + v."""

    def __init__(self, real: Adjacency, edits: Edits, direction: Direction) -> None:
        self._real, self._like = real, edits.like
        self.size = len(real.degree)
        self.stride = self.size + edits.links.shape[1]
        self.targets = indices(len(edits), edits.targets) * self.stride + edits.targets
        edit, fake = edits.degrees(self.size).nonzero(as_tuple=True)
        self.fakes = edit * self.stride + self.size + fake
        edit, source, sink = edits.arcs(self.size, direction)
        self.new_sinks, order = (edit * self.stride + sink).sort(stable=True)
        self._new_sources = (edit * self.stride + source)[order]

    def split(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """The view and the node of each key."""
        view = keys // self.stride
        return view, keys - view * self.stride

    def new_edges(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Where each key's new edges start among all new ones, and how many it has."""
        first = torch.searchsorted(self.new_sinks, keys)
        return first, torch.searchsorted(self.new_sinks, keys + 1) - first

    def new_sources(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """The new edges into these keys: which they enter, and their source."""
        first, gained = self.new_edges(keys)
        owner, place = unroll(gained)
        return owner, self._new_sources[first[owner] + place]

    def entering(self, keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The edges into these keys, in order: which they enter, their source, and their id."""
        view, node = self.split(keys)
        real_node = node.clamp(max=self.size - 1)
        old = self._real.degree.take(real_node) * (node < self.size)
        first_new, gained = self.new_edges(keys)
        owner, place = unroll(old + gained)
        if len(self._real.sources):
            at = self._real.first.take(real_node).take(owner) + place
            at.clamp_(max=len(self._real.sources) - 1)
            sources = self._real.sources.take(at) + (keys - node).take(owner)
            edge_ids = self._real.edge_ids.take(at)
        else:
            sources, edge_ids = torch.empty_like(owner), torch.empty_like(owner)
        new = where(place >= old.take(owner))
        sources[new] = self._new_sources[(first_new - old)[owner[new]] + place[new]]
        edge_ids[new] = self._like[view[owner[new]]]
        return owner, sources, edge_ids

    def ball(self, hops: int) -> tuple[Tensor, Tensor]:
        """Sorted keys within `hops` of each target, with their distances to it.

        Fakes that lie farther out are listed too, at `hops + 1`: the model sees every edit whole.
        """
        keys = frontier = self.targets
        distance = torch.zeros_like(keys)
        for hop in range(1, hops + 2):
            met = self.entering(frontier)[1].unique() if hop <= hops else self.fakes
            frontier = met[~find(met, keys)[1]]
            keys, order = torch.cat([keys, frontier]).sort()
            distance = torch.cat([distance, torch.full_like(frontier, hop)]).take(order)
        return keys, distance
