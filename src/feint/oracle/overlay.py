"""Many edits in one call of an unchanged model.

An edit changes few hidden states that its target reads. Each query gets copies of just those
nodes, and the copies read from one shared clean graph along one-way edges. Copies that depend on
the wiring but not on the fakes' rows are made once for a run of queries with the same wiring.
This is exact for local models that normalise by in-degree, if at all.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from feint.core.edits import Edits
from feint.core.graph import Graph
from feint.core.plural import counted
from feint.core.ragged import find, indices, spans, starts, unroll, where
from feint.core.threat import Direction
from feint.oracle.edited import Edited
from feint.oracle.paths import BATCH_CELLS, EDGE_CELLS, Batch, LocalPath, renumbered
from feint.oracle.reach import Reach


class Overlay(LocalPath):
    name = "overlay"

    def __init__(self, graph: Graph, direction: Direction, reach: Reach) -> None:
        super().__init__(graph, direction)
        self._reach = reach
        self._hops = max(reach.presence - 1, 1), max(reach.presence - 2, 1)

    def describe(self) -> str:
        return (
            "Queries ran in batches on an overlay, which shows the model features from "
            f"{counted(self._reach.features, 'hop')} away and degrees from {self._reach.presence}."
        )

    def _budget(self, edited: Edited) -> int:
        """Where the clean context is large, so are the batches that share it."""
        graph, targets = self.graph, edited.split(edited.targets)[1].unique()
        rows = int(graph.incoming.walks(self._reach.features).take(targets).sum())
        edges = int(graph.incoming.walks(self._reach.presence).take(targets).sum())
        context = min(rows, graph.size) * graph.width + min(edges, graph.edge_count) * EDGE_CELLS
        return max(self.batch_cells, min(context // 2, 16 * BATCH_CELLS))

    def edges_met(self, edits: Edits) -> Tensor:
        return self._around_ends(edits, self.graph.incoming, *self._hops)

    def _local_batches(self, edits: Edits, edges: Tensor) -> Iterator[Batch]:
        wirings = torch.cat(
            [edits.targets[:, None], edits.like[:, None], edits.links.flatten(1)], 1
        )
        fresh = torch.ones_like(edits.targets, dtype=torch.bool)
        fresh[1:] = (wirings[1:] != wirings[:-1]).any(1)
        at_once = max(self.batch_cells // 8, min(8 * self.graph.edge_count, BATCH_CELLS))
        for span in spans(edges * fresh + 1, at_once):
            numbers = indices(len(edits), edges)[span]
            leads = fresh[span].clone()
            leads[0] = True
            edited = Edited(self.graph.incoming, edits[numbers[leads]], self.direction)
            layout, wiring = _Layout(self.graph, edited, self._reach), leads.cumsum(0) - 1
            rows, arcs = layout.sizes(wiring, leads)
            for part in spans(rows * self.graph.width + arcs * EDGE_CELLS, self._budget(edited)):
                yield from renumbered(iter([layout.batch(wiring[part])]), numbers[part])


class _Layout:
    """For each wiring, the nodes to copy and the edges into them, private ones first.

    The first query of a wiring copies all of them, and later queries only the private ones.
    """

    def __init__(self, graph: Graph, edited: Edited, reach: Reach) -> None:
        self._graph, self._blind_rim = graph, reach.presence > reach.features
        keys, to_target = edited.ball(max(reach.presence - 1, 0))
        detour = to_target + _hops_from_fakes(edited, keys, to_target, reach.presence)
        always = (to_target == 0) | (edited.split(keys)[1] >= graph.size)
        private = always | (detour <= reach.features)
        copied = where(private | (detour <= reach.presence))
        keys, to_target, private = keys[copied], to_target[copied], private[copied]

        view, nodes = edited.split(keys)
        order = (2 * view + ~private).argsort(stable=True)
        self._nodes = nodes[order]
        self._node_count, self._private_count = view.bincount(), view[private].bincount()
        self._first_node = starts(self._node_count)
        place = torch.empty_like(order)
        place[order] = indices(len(order), order) - self._first_node[view]
        self._target_place = place[to_target == 0]

        readers = order[to_target[order] < reach.presence]
        owner, sources, self._edge_ids = edited.entering(keys[readers])
        sink = readers.take(owner)
        source, self._from_copy = find(sources, keys)
        self._from_private = self._from_copy & private.take(source)
        self._sink = place.take(sink)
        self._source = place.take(source).where(self._from_copy, edited.split(sources)[1])
        self._hops_left = reach.presence - 1 - to_target.take(sink)
        edge_view, views = view.take(sink), len(self._node_count)
        self._edge_count = edge_view.bincount(minlength=views)
        self._private_edge_count = edge_view[private.take(sink)].bincount(minlength=views)
        self._first_edge = starts(self._edge_count)

    def sizes(self, wiring: Tensor, leads: Tensor) -> tuple[Tensor, Tensor]:
        """The rows and edges that each query adds."""
        return (
            self._node_count.take(wiring).where(leads, self._private_count.take(wiring)),
            self._edge_count.take(wiring).where(leads, self._private_edge_count.take(wiring)),
        )

    def batch(self, wiring: Tensor) -> Batch:
        leads = wiring.diff(prepend=wiring[:1] - 1) != 0
        row_counts, edge_counts = self.sizes(wiring, leads)
        reads = self._clean_reads(int(wiring[0]), int(wiring[-1]))
        clean = _CleanContext(self._graph, *reads, self._blind_rim)
        first_row = len(clean.nodes) + starts(row_counts)
        lead_row = first_row[leads].take(wiring - wiring[0])

        row_query, place = unroll(row_counts)
        nodes = self._nodes.take(self._first_node.take(wiring).take(row_query) + place)
        fakes = where(nodes >= self._graph.size)

        query, place = unroll(edge_counts)
        edge = self._first_edge.take(wiring).take(query) + place
        own_row, source = first_row.take(query), self._source.take(edge)
        from_copy = self._from_copy.take(edge)
        copy = source + own_row.where(self._from_private.take(edge), lead_row.take(query))
        sources = copy.where(from_copy, clean.row_of.take(source * ~from_copy))
        edge_index = torch.stack([sources, own_row + self._sink.take(edge)])
        return Batch(
            edits=indices(len(wiring), wiring),
            outputs=first_row + self._target_place.take(wiring),
            nodes=torch.cat([clean.nodes, nodes]),
            fakes=len(clean.nodes) + fakes,
            makers=row_query.take(fakes),
            edge_index=torch.cat([clean.edge_index, edge_index], 1),
            edge_ids=torch.cat([clean.edge_ids, self._edge_ids.take(edge)]),
        )

    def _clean_reads(self, first: int, last: int) -> tuple[Tensor, Tensor]:
        """The clean nodes that these wirings read, and how far each must see."""
        edges = slice(self._first_edge[first], self._first_edge[last] + self._edge_count[last])
        clean = where(~self._from_copy[edges])
        return self._source[edges].take(clean), self._hops_left[edges].take(clean)


def _hops_from_fakes(edited: Edited, keys: Tensor, to_target: Tensor, reach: int) -> Tensor:
    """Hops from the nearest fake to each key, exact for keys that are within reach."""
    hops = torch.full_like(keys, reach + 1)
    touched, in_ball = find(edited.new_sinks, keys)
    hops[touched[in_ball]] = 1
    hops[find(edited.fakes, keys)[0]] = 0
    inner = where(to_target < reach - 1)
    owner, sources, _ = edited.entering(keys[inner])
    sinks, sources = inner.take(owner), find(sources, keys)[0]
    for _ in range(reach - 1):
        hops.scatter_reduce_(0, sinks, hops.take(sources) + 1, "amin")
    return hops


class _CleanContext:
    """The part of the clean graph that lets each of `nodes` see its number of hops.

    With `blind_rim`, the farthest nodes matter only by being there, so one row stands for them all.
    """

    def __init__(self, graph: Graph, nodes: Tensor, hops: Tensor, blind_rim: bool) -> None:
        incoming = graph.incoming
        sight = torch.full_like(incoming.degree, -1).scatter_reduce_(0, nodes, hops, "amax")
        sinks, places = [nodes[:0]], [nodes[:0]]
        for level in range(int(sight.max()), 0, -1):
            readers = where(sight == level)
            owner, place = incoming.entering(readers)
            met = incoming.sources.take(place)
            if level > 1 or not blind_rim:
                sight[met] = sight.take(met).clamp_(min=level - 1)
            sinks.append(readers.take(owner))
            places.append(place)
        place = torch.cat(places)
        self.nodes = torch.cat([graph.nodes[: int(blind_rim)], where(sight >= blind_rim)])
        self.row_of, own = (
            torch.zeros_like(sight),
            indices(len(self.nodes), sight)[int(blind_rim) :],
        )
        self.row_of[self.nodes[own]] = own
        ends = torch.stack([incoming.sources.take(place), torch.cat(sinks)])
        self.edge_index, self.edge_ids = self.row_of.take(ends), incoming.edge_ids.take(place)
