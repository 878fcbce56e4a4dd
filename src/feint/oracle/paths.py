"""Ways to lay edits out as graphs for the model. These two build ordinary graphs."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from feint.core.edits import Edits
from feint.core.graph import Adjacency, Graph
from feint.core.ragged import indices, spans, where
from feint.core.threat import Direction
from feint.oracle.edited import Edited

# Memory is counted in cells: one for each feature of a row, and this many for an edge's messages.
EDGE_CELLS = 48
BATCH_CELLS = 2**23
# Below this many edges, calling the model costs more than its work, so batching always pays.
_SMALL_GRAPH = 4096
_REVERSED: dict[Direction, Direction] = {"both": "both", "out": "in", "in": "out"}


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
        formula: If given, it takes the model's place, and gives the answers from the rows.
        is_whole: Whether its rows are all the real nodes in order, followed by the fakes.
    """

    edits: Tensor
    outputs: Tensor
    nodes: Tensor
    fakes: Tensor
    makers: Tensor
    edge_index: Tensor
    edge_ids: Tensor
    formula: Callable[[Tensor], Tensor] | None = None
    is_whole: bool = False


class Path(ABC):
    name: str

    def __init__(self, graph: Graph, direction: Direction) -> None:
        self.graph, self.direction = graph, direction

    def moved_to(self, graph: Graph) -> "Path":
        path = copy.copy(self)
        path.graph = graph
        return path

    @property
    def batch_cells(self) -> int:
        return self.graph.at_once(BATCH_CELLS)

    def edges_met(self, edits: Edits) -> Tensor:
        """A bound on the edges that laying out each edit will visit."""
        return torch.full_like(edits.targets, self.graph.edge_count)

    @abstractmethod
    def batches(self, edits: Edits) -> Iterator[Batch]: ...

    @abstractmethod
    def describe(self) -> str: ...


class FullGraph(Path):
    """One edit a call, on the whole graph. Exact for any model."""

    name = "full graph"

    def batches(self, edits: Edits) -> Iterator[Batch]:
        for number in indices(len(edits), edits.targets).split(1):
            yield self._batch(edits[number], number)

    def describe(self) -> str:
        return "Each query ran alone on the full graph."

    def _batch(self, edits: Edits, numbers: Tensor) -> Batch:
        graph, present = self.graph, edits.degrees(self.graph.size) > 0
        maker, slot = present.nonzero(as_tuple=True)
        row_of = graph.size - 1 + present.flatten().cumsum(0).view_as(present)
        owner, *ends = edits.arcs(graph.size, self.direction)
        edges = torch.stack(ends)
        edges = row_of[owner, (edges - graph.size).clamp(min=0)].where(edges >= graph.size, edges)
        return Batch(
            edits=numbers,
            outputs=edits.targets,
            nodes=torch.cat([graph.nodes, graph.size + slot]),
            fakes=graph.size + indices(len(slot), slot),
            makers=numbers[maker],
            edge_index=torch.cat([graph.edge_index, edges], 1),
            edge_ids=torch.cat([indices(graph.edge_count, slot), edits.like[owner]]),
            is_whole=True,
        )


class SharedFullGraph(FullGraph):
    """All edits at once on the whole graph, where each may disturb the others."""

    def batches(self, edits: Edits) -> Iterator[Batch]:
        yield self._batch(edits, indices(len(edits), edits.targets))


class LocalPath(Path):
    """A path for models of bounded reach. An edit that reaches most of the graph runs on it all."""

    def batches(self, edits: Edits) -> Iterator[Batch]:
        edges = self.edges_met(edits)
        wide = edges >= max(self.graph.edge_count, _SMALL_GRAPH)
        if not wide.any():
            yield from self._local_batches(edits, edges)
            return
        full, near, far = FullGraph(self.graph, self.direction), where(~wide), where(wide)
        yield from renumbered(self._local_batches(edits[near], edges[near]), near)
        yield from renumbered(full.batches(edits[far]), far)

    @abstractmethod
    def _local_batches(self, edits: Edits, edges: Tensor) -> Iterator[Batch]: ...

    def _around_ends(self, edits: Edits, adjacency: Adjacency, hops: int, link_hops: int) -> Tensor:
        """The edges within some hops of each target, and of each other real node that it links."""
        at_target, at_link = adjacency.walks(hops), adjacency.walks(link_hops)
        links = edits.links.flatten(1)
        counts = (links >= 0) & (links < self.graph.size) & (links != edits.targets[:, None])
        linked = (at_link.take(links * counts) * counts).sum(1)
        return at_target.take(edits.targets) + linked + 2 * links.shape[1]


class Neighbourhoods(LocalPath):
    """Each edit gets its own copy of all within reach of its target. Exact for any local model."""

    name = "neighbourhoods"

    def __init__(self, graph: Graph, direction: Direction, hops: int) -> None:
        super().__init__(graph, direction)
        self.hops = hops

    def describe(self) -> str:
        return f"Queries ran in batches, each on its own copy of a {self.hops}-hop neighbourhood."

    def edges_met(self, edits: Edits) -> Tensor:
        return self._around_ends(edits, self.graph.around, self.hops, max(self.hops - 2, 0))

    def _local_batches(self, edits: Edits, edges: Tensor) -> Iterator[Batch]:
        graph = self.graph
        cells = edges * EDGE_CELLS + (edges.clamp(max=graph.size) + 1) * graph.width
        for span in spans(cells, 2 * self.batch_cells):
            # Edges along the rim are out of reach, and would far outnumber the rest.
            inner, distance = Edited(graph.around, edits[span], "both").ball(max(self.hops - 1, 0))
            inner = inner[distance < self.hops]
            edited = Edited(graph.incoming, edits[span], self.direction)
            sinks, sources, edge_ids = edited.entering(inner)
            leaving, ends, leaving_ids = sinks, sources[:0], edge_ids
            if not (
                mirrored := graph.symmetric and self.direction == "both" and not graph.edge_values
            ):
                backwards = Edited(graph.outgoing, edits[span], _REVERSED[self.direction])
                leaving, ends, leaving_ids = backwards.entering(inner)
            met = inner, sources, ends, edited.targets, edited.fakes
            keys, rows = torch.cat(met).unique(return_inverse=True)
            inner, sources, ends, outputs, _ = rows.split([len(each) for each in met])
            ends = sources if mirrored else ends
            out = where(
                torch.ones_like(keys, dtype=torch.bool).index_fill_(0, inner, False).take(ends)
            )
            sources = torch.cat([sources, inner.take(leaving.take(out))])
            view, nodes = edited.split(keys)
            fakes = where(nodes >= graph.size)
            yield Batch(
                edits=indices(len(edits), keys)[span],
                outputs=outputs,
                nodes=nodes,
                fakes=fakes,
                makers=span.start + view[fakes],
                edge_index=torch.stack([sources, torch.cat([inner.take(sinks), ends.take(out)])]),
                edge_ids=torch.cat([edge_ids, leaving_ids.take(out)]),
            )


def renumbered(batches: Iterator[Batch], numbers: Tensor) -> Iterator[Batch]:
    """Batches for a selection of edits, under the numbers that they had before it."""
    for batch in batches:
        yield replace(batch, edits=numbers.take(batch.edits), makers=numbers.take(batch.makers))
