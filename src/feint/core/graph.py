"""A graph without labels, indexed for looking up neighbours."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from feint.core.dice import Dice
from feint.core.errors import InputError
from feint.core.ragged import indices, starts, unroll, where
from feint.core.sparse import Sparse


@dataclass(frozen=True)
class Adjacency:
    """Edges grouped by the node that they enter."""

    first: Tensor
    degree: Tensor
    sources: Tensor
    edge_ids: Tensor

    @classmethod
    def of(cls, edge_index: Tensor, size: int) -> Self:
        order = edge_index[1].argsort(stable=True)
        degree = edge_index[1].bincount(minlength=size)
        return cls(starts(degree), degree, edge_index[0, order], order)

    def entering(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """For each edge into these nodes: which of them it enters, and its place in `sources`."""
        owner, place = unroll(self.degree.take(nodes))
        return owner, place + self.first.take(nodes).take(owner)

    def step(self, nodes: Tensor, dice: Dice) -> Tensor:
        """A random neighbour of each node, or the node itself if it has none."""
        degree = self.degree[nodes]
        place = self.first[nodes] + dice.below(degree.clamp(min=1))
        return nodes.masked_scatter(degree > 0, self.sources[place[degree > 0]])

    def walks(self, length: int) -> Tensor:
        """For each node, a bound on the edges met within `length` hops of it."""
        entered = torch.repeat_interleave(self.degree)
        count = torch.zeros_like(self.degree)
        for _ in range(length):
            count = self.degree.index_add(0, entered, count.take(self.sources))
            count.clamp_(max=len(self.sources))
        return count


@dataclass(frozen=True)
class Graph:
    x: Tensor
    edge_index: Tensor
    edge_values: Mapping[str, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Any) -> Self:
        """Read and check a PyG `Data`. The tensors are shared with it, and never written to."""
        if hasattr(data, "node_types"):
            raise InputError("data is heterogeneous; feint audits graphs with one type of node")
        x, edge_index = getattr(data, "x", None), getattr(data, "edge_index", None)
        if not isinstance(x, Tensor) or x.dim() != 2 or 0 in x.shape or x.layout != torch.strided:
            raise InputError("data.x must be a dense tensor with one row of features a node")
        if not x.is_floating_point():
            raise InputError(f"data.x holds {x.dtype}; convert it with data.x.float()")
        if not x.sum().isfinite() and len(bad := (~x.isfinite()).nonzero()):
            raise InputError("data.x is not finite at node {}, column {}".format(*bad[0].tolist()))
        if (
            not isinstance(edge_index, Tensor)
            or edge_index.shape[:-1] != (2,)
            or edge_index.dtype not in (torch.int32, torch.int64)
        ):
            raise InputError("data.edge_index must be an integer tensor of shape (2, edges)")
        if len(outside := edge_index[(edge_index < 0) | (edge_index >= len(x))]):
            raise InputError(
                f"data.edge_index names node {int(outside[0])}, but data.x has {len(x)} rows"
            )
        edge_values = {}
        for name in ("edge_weight", "edge_attr"):
            if (values := getattr(data, name, None)) is not None:
                if len(values) != edge_index.shape[1] or not len(values):
                    raise InputError(
                        f"data.{name} has {len(values)} entries for {edge_index.shape[1]} edges"
                    )
                edge_values[name] = values.detach()
        return cls(x.detach(), edge_index.long(), edge_values)

    @property
    def size(self) -> int:
        return self.x.shape[0]

    @property
    def width(self) -> int:
        return self.x.shape[1]

    @property
    def edge_count(self) -> int:
        return self.edge_index.shape[1]

    @property
    def nodes(self) -> Tensor:
        return indices(self.size, self.x)

    @cached_property
    def features(self) -> Sparse | Tensor:
        """`x` in the form that multiplies fastest."""
        return Sparse.of(self.x) if self.x.count_nonzero() < self.x.numel() / 5 else self.x.float()

    @cached_property
    def edge_keys(self) -> Tensor:
        """Each distinct edge as sink * size + source, sorted."""
        return (self.edge_index[1] * self.size + self.edge_index[0]).unique()

    @cached_property
    def undirected(self) -> bool:
        backwards = self.edge_index[0] * self.size + self.edge_index[1]
        return torch.equal(self.edge_keys, backwards.unique())

    @cached_property
    def smoothing(self) -> Sparse:
        """A GCN's normalised adjacency, loops included."""
        sources, sinks = torch.cat([self.edge_index, self.nodes.expand(2, -1)], 1)
        degree, order = self.incoming.degree + 1, sinks.argsort(stable=True)
        weights = (degree[sinks] * degree[sources]).rsqrt()
        return Sparse(sources[order], weights[order], degree, self.size)

    @cached_property
    def incoming(self) -> Adjacency:
        return Adjacency.of(self.edge_index, self.size)

    @cached_property
    def around(self) -> Adjacency:
        """Neighbours, whichever way the edge runs."""
        if self.undirected:
            return self.incoming
        return Adjacency.of(torch.cat([self.edge_index, self.edge_index.flip(0)], 1), self.size)

    @cached_property
    def heaviest_edge(self) -> int:
        """The real edge whose values a fake's edges carry unless an attack picks another."""
        for values in self.edge_values.values():
            return int(values.reshape(self.edge_count, -1).abs().sum(1).argmax())
        return 0

    def distances(self, sources: Tensor, limit: int) -> Tensor:
        """Hops from the nearest source to each node, ignoring direction, capped at `limit`."""
        distance = torch.full_like(self.around.degree, limit).index_fill_(0, sources, 0)
        for hop in range(1, limit):
            met = self.around.sources[self.around.entering(where(distance == hop - 1))[1]]
            distance[met[distance[met] > hop]] = hop
        return distance

    def extended(self, rows: Tensor, edges: Tensor, like: int) -> "Graph":
        """A copy with these nodes and edges appended. The edges carry the values of edge `like`."""
        edge_values = {
            name: torch.cat([values, values[like].expand(edges.shape[1], *values.shape[1:])])
            for name, values in self.edge_values.items()
        }
        return Graph(torch.cat([self.x, rows]), torch.cat([self.edge_index, edges], 1), edge_values)

    def select(self, nodes: Any, name: str) -> Tensor:
        """Node indices from the user's mask or indices, in the order given, without repeats."""
        try:
            listed = sorted(nodes) if isinstance(nodes, set | frozenset) else nodes
            chosen = torch.atleast_1d(torch.as_tensor(listed, device=self.x.device))
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{name} must be a mask or node indices: {error}") from error
        if chosen.dtype == torch.bool:
            if chosen.shape != (self.size,):
                raise InputError(
                    f"{name} is a mask of shape {tuple(chosen.shape)}, "
                    f"but the graph has {self.size} nodes"
                )
            return where(chosen)
        if chosen.dim() != 1 or (chosen.is_floating_point() and len(chosen)):
            raise InputError(f"{name} must be a boolean mask or a flat list of whole numbers")
        chosen = chosen.long()
        if len(outside := chosen[(chosen < 0) | (chosen >= self.size)]):
            raise InputError(
                f"{name} is out of range: it names node {int(outside[0])}, "
                f"and the nodes are 0 to {self.size - 1}"
            )
        return chosen.new_tensor(list(dict.fromkeys(chosen.tolist())))
