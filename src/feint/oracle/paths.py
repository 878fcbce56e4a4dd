"""Ways to lay edits out as graphs for the model. These two build ordinary graphs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from feint.core.edits import Edits
from feint.core.graph import Graph
from feint.core.ragged import find, indices, spans, where
from feint.core.threat import Direction
from feint.oracle.edited import Edited

# Memory is counted in cells: one for each feature of a row, and this many for an edge's messages.
EDGE_CELLS = 48
BATCH_CELLS = 2**23
# Below this many edges, calling the model costs more than its work, so batching always pays.
_SMALL_GRAPH = 4096


@dataclass(frozen=True)
class Batch:
    """One call of the model.

    Attributes:
        edits: Which edits it answers.
        outputs: The row that holds each one's answer.
        nodes: For each row, the real node it copies, or `graph.size + j` for fake j.
        fakes: The rows that are fakes.
        makers: The edit that each of those belongs to.
        edge_ids: For each edge, the real edge whose values it carries.
    """

    edits: Tensor
    outputs: Tensor
    nodes: Tensor
    fakes: Tensor
    makers: Tensor
    edge_index: Tensor
    edge_ids: Tensor


class Path(ABC):
    name: str

    def __init__(self, graph: Graph, direction: Direction) -> None:
        self.graph, self.direction = graph, direction

    @abstractmethod
    def batches(self, edits: Edits) -> Iterator[Batch]: ...

    @abstractmethod
    def describe(self) -> str: ...


class FullGraph(Path):
    """One edit a call, on the whole graph. Exact for any model."""

    name = "full graph"

    def batches(self, edits: Edits) -> Iterator[Batch]:
        graph, real_edges = self.graph, indices(self.graph.edge_count, edits.targets)
        for index, present in enumerate(edits.degrees(graph.size) > 0):
            edit, slots = edits.single(index, graph, self.direction), where(present)
            yield Batch(
                edits=slots.new_tensor([index]),
                outputs=slots.new_tensor([edit.target]),
                nodes=torch.cat([graph.nodes, graph.size + slots]),
                fakes=graph.size + indices(len(slots), slots),
                makers=torch.full_like(slots, index),
                edge_index=torch.cat([graph.edge_index, edit.edges], 1),
                edge_ids=torch.cat([real_edges, torch.full_like(edit.edges[0], edit.like)]),
            )

    def describe(self) -> str:
        return "Each query ran alone on the full graph."


class LocalPath(Path):
    """A path for models of bounded reach. An edit that reaches most of the graph runs on it all."""

    def batches(self, edits: Edits) -> Iterator[Batch]:
        edges = self._edges_met(edits)
        wide = edges >= max(self.graph.edge_count, _SMALL_GRAPH)
        if not wide.any():
            yield from self._local_batches(edits, edges)
            return
        full, near, far = FullGraph(self.graph, self.direction), where(~wide), where(wide)
        yield from renumbered(self._local_batches(edits[near], edges[near]), near)
        yield from renumbered(full.batches(edits[far]), far)

    @abstractmethod
    def _edges_met(self, edits: Edits) -> Tensor:
        """A bound on the edges that laying out each edit will visit."""

    @abstractmethod
    def _local_batches(self, edits: Edits, edges: Tensor) -> Iterator[Batch]: ...

    def _around_ends(self, edits: Edits, at_target: Tensor, at_link: Tensor) -> Tensor:
        """Add up a cost for each edit's target and one for each other real node that it links."""
        links = edits.links.flatten(1)
        counts = (links >= 0) & (links < self.graph.size) & (links != edits.targets[:, None])
        linked = (at_link.take(links * counts) * counts).sum(1)
        return at_target.take(edits.targets) + linked + 2 * links.shape[1]


class Neighbourhoods(LocalPath):
    """Each edit gets its own copy of all within reach of its target. Exact for any local model."""

    name = "neighbourhoods"

    def __init__(self, graph: Graph, direction: Direction, hops: int) -> None:
        super().__init__(graph, direction)
        self._hops = hops
        self._walks = graph.around.walks(hops), graph.around.walks(max(hops - 2, 0))

    def describe(self) -> str:
        return f"Queries ran in batches, each on its own copy of a {self._hops}-hop neighbourhood."

    def _edges_met(self, edits: Edits) -> Tensor:
        return self._around_ends(edits, *self._walks)

    def _local_batches(self, edits: Edits, edges: Tensor) -> Iterator[Batch]:
        graph = self.graph
        cells = edges * EDGE_CELLS + (edges.clamp(max=graph.size) + 1) * graph.width
        for span in spans(cells, 2 * BATCH_CELLS):
            keys, _ = Edited(graph.around, edits[span], "both").ball(self._hops)
            edited = Edited(graph.incoming, edits[span], self.direction)
            sinks, sources, edge_ids = edited.entering(keys)
            sources, inside = find(sources, keys)
            view, nodes = edited.split(keys)
            fakes = where(nodes >= graph.size)
            yield Batch(
                edits=indices(len(edits), keys)[span],
                outputs=find(edited.targets, keys)[0],
                nodes=nodes,
                fakes=fakes,
                makers=span.start + view[fakes],
                edge_index=torch.stack([sources[inside], sinks[inside]]),
                edge_ids=edge_ids[inside],
            )


def renumbered(batches: Iterator[Batch], numbers: Tensor) -> Iterator[Batch]:
    """Batches for a selection of edits, under the numbers that they had before it."""
    for batch in batches:
        yield replace(batch, edits=numbers.take(batch.edits), makers=numbers.take(batch.makers))
