"""A graph without labels, indexed for looking up neighbours."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from feint.core.dice import Dice, scrambled
from feint.core.errors import InputError
from feint.core.features import USUAL_ROWS, as_tensor, checked_features, density
from feint.core.ragged import find, indices, starts, unroll, where
from feint.core.sparse import Sparse

_LARGE_CELLS, _LARGE_EDGES = 2**25, 2**19


@dataclass(frozen=True)
class Adjacency:
    """Edges grouped by the node that they enter."""

    first: Tensor
    degree: Tensor
    sources: Tensor
    edge_ids: Tensor
    _walks: dict[int, Tensor] = field(default_factory=dict)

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
        if length < 2:
            return self.degree * length
        if length not in self._walks:
            totals = pad(self.walks(length - 1).take(self.sources).cumsum(0), (1, 0))
            onward = totals.take(self.first + self.degree) - totals.take(self.first)
            self._walks[length] = (self.degree + onward).clamp(max=len(self.sources))
        return self._walks[length]


@dataclass(frozen=True)
class Graph:
    """`x` is sparse only if it is too large to be dense, so `rows` is the way to read it.

    It has NaN for missing values, as the model must see them. `features` and `some_rows` do not.
    """

    x: Tensor
    edge_index: Tensor
    edge_values: Mapping[str, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Any) -> Self:
        """Read and check a PyG `Data`. The tensors are shared with it, and never written to."""
        if hasattr(data, "node_types"):
            raise InputError("data is heterogeneous; feint audits graphs with one type of node")
        if not hasattr(data, "x"):
            raise InputError(
                f"data must be a PyG Data, not {type(data).__name__}; feint.load_graph makes one"
            )
        x, (edge_index, weights) = checked_features(data.x), _edges(data)
        if (
            not isinstance(edge_index, Tensor)
            or edge_index.shape[:-1] != (2,)
            or edge_index.dtype not in (torch.int32, torch.int64)
        ):
            raise InputError("data.edge_index must be an integer tensor of shape (2, edges)")
        if edge_index.numel() and (edge_index.min() < 0 or edge_index.max() >= len(x)):
            outside = edge_index[(edge_index < 0) | (edge_index >= len(x))]
            raise InputError(
                f"data.edge_index names node {int(outside[0])}, but data.x has {len(x)} rows"
            )
        edge_values = {}
        for name in ("edge_weight", "edge_attr"):
            values = as_tensor(getattr(data, name, None))
            if (
                values := weights if values is None and name == "edge_weight" else values
            ) is not None:
                if len(values) != edge_index.shape[1] or not len(values):
                    raise InputError(
                        f"data.{name} has {len(values)} entries for {edge_index.shape[1]} edges"
                    )
                edge_values[name] = values.detach()
        return cls(x, edge_index.long(), edge_values)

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
    def is_large(self) -> bool:
        """Whether a pass over it all is too slow to make often."""
        return self.x.numel() > _LARGE_CELLS or self.edge_count > _LARGE_EDGES

    @cached_property
    def nodes(self) -> Tensor:
        return indices(self.size, self.x)

    @cached_property
    def features(self) -> Sparse | Tensor:
        """`x` in the form that multiplies fastest."""
        x = self.filled(self.x)
        return Sparse.of(x) if x.is_sparse or density(x) < 0.2 else x.float()

    @cached_property
    def has_gaps(self) -> bool:
        return not self.x.is_sparse and bool(self.x.sum().isnan() and self.x.isnan().any())

    @cached_property
    def column_means(self) -> Tensor:
        return self.x.nanmean(0).nan_to_num()

    def filled(self, rows: Tensor) -> Tensor:
        """Dense rows with each missing value replaced by its column's mean."""
        return self.column_means.where(rows.isnan(), rows) if self.has_gaps else rows

    def rows(self, nodes: Tensor) -> Tensor:
        """The dense rows of these nodes."""
        if not self.x.is_sparse:
            return self.x[nodes]
        chosen = self.features[nodes.flatten()].to_dense()
        return chosen.view(*nodes.shape, self.width).to(self.x.dtype)

    @cached_property
    def with_zero_row(self) -> Tensor:
        """Copying zeros from its last row is much faster than writing them."""
        return pad(self.x, (0, 0, 0, 1))

    @cached_property
    def some_rows(self) -> Tensor:
        """A few thousand from all over the graph, for estimating what a usual row is."""
        return self.filled(self.rows(self.nodes[:: max(self.size // USUAL_ROWS, 1)]))

    def at_once(self, usual: int) -> int:
        """A batch size: the usual one, or on a GPU that many for each GiB of free memory."""
        if not self.x.is_cuda:
            return usual
        return max(usual * torch.cuda.mem_get_info(self.x.device)[0] >> 30, 1)

    def to(self, device: torch.device) -> "Graph":
        values = {name: each.to(device) for name, each in self.edge_values.items()}
        return Graph(self.x.to(device), self.edge_index.to(device), values)

    @cached_property
    def edge_keys(self) -> Tensor:
        """Each distinct edge as sink * size + source, sorted."""
        return (self.edge_index[1] * self.size + self.edge_index[0]).unique()

    @cached_property
    def symmetric(self) -> bool:
        """Whether each edge is listed as often as its reverse. It compares sums of hashes."""
        (sources, sinks), size = self.edge_index, self.size
        return bool(
            scrambled(sinks * size + sources).sum() == scrambled(sources * size + sinks).sum()
        )

    @cached_property
    def undirected(self) -> bool:
        if self.symmetric:
            return True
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
    def outgoing(self) -> Adjacency:
        """Edges grouped by the node that they leave."""
        return Adjacency.of(self.edge_index.flip(0), self.size)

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

    def has_edge(self, sources: Tensor, sinks: Tensor) -> Tensor:
        """False where an end is not a real node."""
        real = (sources >= 0) & (sources < self.size) & (sinks >= 0)
        keys = (sinks * self.size + sources).contiguous()
        return real & find(keys, self.edge_keys)[1] if self.edge_count else real & False

    def values_of(self, edge: int) -> dict[str, Tensor]:
        return {name: values[edge] for name, values in self.edge_values.items()}

    def extended(self, rows: Tensor, edges: Tensor, carried: Mapping[str, Tensor]) -> "Graph":
        """A copy with these nodes and edges appended. Each of the edges carries the same values."""
        edge_values = {
            name: torch.cat(
                [values, carried[name].to(values).expand(edges.shape[1], *values.shape[1:])]
            )
            for name, values in self.edge_values.items()
        }
        rows, edges = rows.to(self.x.device), edges.to(self.x.device)
        x = (
            torch.cat([self.x, rows.to_sparse()]).coalesce()
            if self.x.is_sparse
            else torch.cat([self.x, rows])
        )
        return Graph(x, torch.cat([self.edge_index, edges], 1), edge_values)

    def select(self, nodes: Any, name: str) -> Tensor:
        """Node indices from the user's mask or indices, in the order given, without repeats."""
        try:
            listed = sorted(nodes) if isinstance(nodes, set | frozenset) else nodes
            if hasattr(listed, "to_numpy"):
                listed = listed.to_numpy().tolist()
            chosen = torch.atleast_1d(torch.as_tensor(listed, device=self.x.device))
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{name} must be a mask or node indices: {error}") from error
        if _is_mask(chosen, name):
            if chosen.shape not in ((self.size,), (self.size, 1)):
                raise InputError(
                    f"{name} is a mask of shape {tuple(chosen.shape)}, "
                    f"but the graph has {self.size} nodes"
                )
            return where(chosen.flatten() != 0)
        if chosen.dim() != 1 or (chosen.is_floating_point() and len(chosen)):
            raise InputError(f"{name} must be a mask of 0 and 1, or a flat list of whole numbers")
        chosen = chosen.long()
        if len(outside := chosen[(chosen < 0) | (chosen >= self.size)]):
            raise InputError(
                f"{name} is out of range: it names node {int(outside[0])}, "
                f"and the nodes are 0 to {self.size - 1}"
            )
        distinct = list(dict.fromkeys(chosen.tolist()))
        if len(chosen) == self.size and 2 * len(distinct) < self.size:
            raise InputError(
                f"{name} has an entry for each node, as a mask does, but holds other values than "
                "0 and 1; compare it with something, as in values == 1"
            )
        return chosen.new_tensor(distinct)


def _is_mask(given: Tensor, name: str) -> bool:
    """Of any dtype. Only the shortest lists of 0 and 1 can be meant as indices."""
    if given.dtype == torch.bool:
        return True
    shortest = 2 if name.endswith("_mask") else 3
    return given.numel() >= shortest and bool(((given == 0) | (given == 1)).all())


def _edges(data: Any) -> tuple[Any, Tensor | None]:
    """`edge_index`, or else the edges of the sparse `adj_t`, with weights unless all are 1."""
    edge_index, matrix = (as_tensor(getattr(data, name, None)) for name in ("edge_index", "adj_t"))
    if edge_index is not None or not isinstance(matrix, Tensor):
        return edge_index, None
    matrix = matrix.to_sparse_coo().coalesce()
    return matrix.indices().flip(0), matrix.values() if (matrix.values() != 1).any() else None
