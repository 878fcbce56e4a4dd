"""Graph convolutions in closed form, in double precision."""

from dataclasses import dataclass, replace
from enum import Enum

import torch
from torch import Tensor

from feint.core.graph import Adjacency, Graph
from feint.core.sparse import Sparse


class Scheme(Enum):
    """How an edge is weighted: by one factor from the in-degree of each of its ends."""

    SYMMETRIC = "symmetric"
    MEAN = "mean"
    SUM = "sum"

    @property
    def loops(self) -> int:
        return int(self is Scheme.SYMMETRIC)

    def at_sink(self, degree: Tensor) -> Tensor:
        return 1 / degree.clamp(min=1) if self is Scheme.MEAN else self.at_source(degree)

    def at_source(self, degree: Tensor) -> Tensor:
        return degree.rsqrt() if self is Scheme.SYMMETRIC else torch.ones_like(degree)

    def adjacency(self, graph: Graph) -> Adjacency:
        if not self.loops:
            return graph.incoming
        edges = graph.edge_index[:, graph.edge_index[0] != graph.edge_index[1]]
        return Adjacency.of(torch.cat([edges, graph.nodes.expand(2, -1)], 1), graph.size)


@dataclass(frozen=True)
class Layer:
    """x @ kept + bias, plus the weighted sum of the neighbours' x @ passed + offset."""

    passed: Tensor
    offset: Tensor
    kept: Tensor
    bias: Tensor
    rectified: bool = False

    @classmethod
    def of(cls, passed: Tensor | None, kept: Tensor | None, bias: Tensor | None) -> "Layer":
        like = next(each for each in (passed, kept) if each is not None).double()
        blank = torch.zeros_like(like)
        return cls(
            blank if passed is None else passed.double(),
            blank[0],
            blank if kept is None else kept.double(),
            blank[0] if bias is None else bias.double(),
        )

    @property
    def propagates(self) -> bool:
        return bool(self.passed.any() or self.offset.any())

    def then(self, other: "Layer") -> "Layer":
        """Both as one layer. At most one of them may propagate."""
        return Layer(
            self.passed @ other.kept + self.kept @ other.passed,
            self.offset @ other.kept + self.bias @ other.passed + other.offset,
            self.kept @ other.kept,
            self.bias @ other.kept + other.bias,
        )

    def with_constant_unit(self) -> "Layer":
        """One more output, always 1, which lets the next layer do without its offset."""
        passed, offset, kept = (
            torch.nn.functional.pad(each, (0, 1)) for each in (self.passed, self.offset, self.kept)
        )
        bias = torch.nn.functional.pad(self.bias, (0, 1), value=1)
        return replace(self, passed=passed, offset=offset, kept=kept, bias=bias)


class Field:
    """A layer's values on the clean graph.

    Attributes:
        messages: What each node passes on, before weighting.
        sums: What each node receives, weighted at the source only.
        own: Each node's term for itself, bias included.
    """

    def __init__(self, layer: Layer, scheme: Scheme, adjacency: Adjacency, x: Tensor) -> None:
        both = torch.cat([layer.passed, layer.kept], 1)
        parts = (
            [Sparse.of(x) @ both]
            if x.is_sparse
            else (rows.double() @ both for rows in x.split(2**12))
        )
        product = torch.cat(list(parts))
        passed, kept = product.chunk(2, 1)
        self.degree = adjacency.degree.double()
        self.messages, self.own = passed + layer.offset, kept + layer.bias
        weights = scheme.at_source(self.degree)[adjacency.sources]
        self.sums = Sparse(adjacency.sources, weights, adjacency.degree, len(x)) @ self.messages
        before = self.own + scheme.at_sink(self.degree)[:, None] * self.sums
        self.outputs = before.relu() if layer.rectified else before


def relaxed(weights: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """Slopes and lifts such that weights * (slope * z + lift) <= weights * relu(z) on the range."""
    bent = (low < 0) & (high > 0)
    chorded, chord = bent & (weights < 0), high / (high - low).clamp(min=1e-300)
    return chord.where(chorded, (high > -low).double()), (-chord * low).where(chorded, 0)
