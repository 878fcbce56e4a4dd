"""Stored graph features: columns that follow from the edges, and so change with every edit."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import torch
from torch import Tensor

from feint.core.features import sparse_tensor
from feint.core.ragged import indices

Statistic = Literal["degree", "sum", "mean"]
Gaps = Literal["zero", "skip", "spread"]


@dataclass(frozen=True)
class Aggregation:
    """A statistic of each node's neighbours.

    Attributes:
        edges: Whether neighbours are the other ends of the edges into a node, out of it, or both.
        with_own: Whether a node counts among its own neighbours.
        gaps: Whether a missing value counts as zero, is left out, or makes the result missing.
    """

    statistic: Statistic
    edges: Literal["in", "out", "both"]
    with_own: bool
    gaps: Gaps = "zero"

    def pairs(self, edge_index: Tensor, size: int) -> Tensor:
        """[2, pairs] Each node above a neighbour of it."""
        parts = [] if self.edges == "out" else [edge_index.flip(0)]
        if self.edges != "in":
            parts.append(edge_index)
        if self.with_own:
            parts.append(indices(size, edge_index).expand(2, -1))
        return torch.cat(parts, 1)

    def of(self, values: Tensor, edge_index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[nodes, columns] each: the statistic, that of absolute values, and the terms in it."""
        size, values = len(values), values.double()
        pairs = self.pairs(edge_index, size)
        counts = pairs[0].bincount(minlength=size).double()[:, None].expand_as(values)
        if self.statistic == "degree":
            return counts, counts, counts
        ones = values.new_ones(pairs.shape[1])
        adjacency = sparse_tensor(pairs, ones, (size, size), coalesce=False)
        if self.gaps == "skip":
            counts = adjacency @ (~values.isnan()).double()
        if self.gaps != "spread":
            values = values.nan_to_num()
        totals = adjacency @ values
        sizes = adjacency @ values.detach().abs() if (values < 0).any() else totals.detach()
        if self.statistic == "mean":
            return totals / counts.clamp(min=1), sizes / counts.clamp(min=1), counts
        return totals, sizes, counts


@dataclass(frozen=True)
class DerivedColumn:
    """A column that holds an aggregation of the column `source`.

    Attributes:
        relative, absolute: How far rounding takes the stored values from the exact ones.
        without_neighbours: What it holds where there is nothing to aggregate. `None` is NaN.
    """

    column: int
    source: int
    aggregation: Aggregation
    relative: float
    absolute: float
    without_neighbours: float | None

    def describe(self, names: list[str]) -> str:
        aggregation, name = self.aggregation, names[self.column]
        if aggregation.statistic == "degree":
            return f"{name} (the degree)"
        return f"{name} (the neighbours' {aggregation.statistic} of {names[self.source]})"


def recomputed(x: Tensor, edge_index: Tensor, derived: Sequence[DerivedColumn]) -> Tensor:
    """`x` with these columns brought up to date. Each must be listed after its source.

    A stored value that is right to within its rounding stays, so the clean graph is unchanged.
    """
    by_column = {each.column: each for each in derived}

    def depth(each: DerivedColumn) -> int:
        is_chained = each.source != each.column and each.source in by_column
        return 1 + depth(by_column[each.source]) if is_chained else 0

    for (_, aggregation), members in groupby(derived, lambda each: (depth(each), each.aggregation)):
        group = list(members)
        columns = edge_index.new_tensor([each.column for each in group])
        sources = edge_index.new_tensor([each.source for each in group])
        exact, sizes, counts = aggregation.of(x[:, sources], edge_index)
        relative, absolute = exact.new_tensor([(e.relative, e.absolute) for e in group]).T
        stored = x[:, columns].detach()
        is_current = (exact - stored).abs() <= relative * sizes + absolute
        with_gradient = stored + (exact - exact.detach()).to(x.dtype)
        updated = with_gradient.where(is_current, exact.to(x.dtype))
        x = x.index_copy(1, columns, updated.where(counts > 0, stored))
    return x


def with_placeholders(x: Tensor, derived: Sequence[DerivedColumn]) -> Tensor:
    """The rows as they would be before they had any edge, which is how fakes are made."""
    if not derived:
        return x
    x = x.clone()
    for each in derived:
        value = each.without_neighbours
        x[:, each.column] = torch.nan if value is None else value
    return x
