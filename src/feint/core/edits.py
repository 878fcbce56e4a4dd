"""Edits: fake nodes with their rows and links, in batches and one at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from feint.core.derived import DerivedColumn, recomputed
from feint.core.errors import InputError
from feint.core.graph import Graph
from feint.core.ragged import indices
from feint.core.threat import Direction

NO_LINK = -1


@dataclass(frozen=True)
class Rows:
    """Sparse feature rows. The last axis lists a row's entries; a zero value is an empty slot."""

    columns: Tensor
    values: Tensor

    @classmethod
    def of(cls, dense: Tensor) -> "Rows":
        """With a slot for every column."""
        return cls(indices(dense.shape[-1], dense).expand_as(dense).contiguous(), dense)

    def __getitem__(self, index: Any) -> "Rows":
        return Rows(self.columns[index], self.values[index])

    def __setitem__(self, index: Any, other: "Rows") -> None:
        self.columns[index], self.values[index] = other.columns, other.values

    def dense(self, width: int) -> Tensor:
        blank = self.values.new_zeros(*self.values.shape[:-1], width)
        return blank.scatter_add_(-1, self.columns, self.values)

    def filled(self, graph: Graph) -> "Rows":
        """With each missing value replaced by its column's mean, for arithmetic."""
        if not graph.has_gaps:
            return self
        means = graph.column_means[self.columns]
        return Rows(self.columns, means.where(self.values.isnan(), self.values))

    def times(self, matrix: Tensor) -> Tensor:
        """The product of these rows and a matrix with one row a column."""
        columns, values = (part.flatten(0, -2) for part in (self.columns, self.values))
        product = torch.nn.functional.embedding_bag(
            columns, matrix, per_sample_weights=values.to(matrix.dtype), mode="sum"
        )
        return product.view(*self.columns.shape[:-1], matrix.shape[1])

    def for_fakes(self, count: int) -> "Rows":
        """One row an edit, given to each of `count` fakes."""
        return Rows(*(part[:, None].repeat(1, count, 1) for part in (self.columns, self.values)))

    def where(self, keep: Tensor, other: "Rows") -> "Rows":
        keep = keep[..., None]
        return Rows(self.columns.where(keep, other.columns), self.values.where(keep, other.values))


@dataclass(frozen=True)
class Edit:
    """The fakes for one target. They are numbered after the real nodes, in the order of `rows`."""

    target: int
    rows: Tensor
    edges: Tensor
    edge_values: Mapping[str, Tensor]
    """The weight and attributes that each new edge carries, if the graph has any."""

    def apply(self, graph: Graph) -> Graph:
        return graph.extended(self.rows, self.edges, self.edge_values)


def attacked_data(data: Any, edit: Edit, size: int, derived: Sequence[DerivedColumn]) -> Any:
    """A PyG `Data` of the graph, which must have this many nodes, with the edit made."""
    from torch_geometric.data import Data

    clean, extras = Graph.of(data), {}
    if (clean.size, clean.width) != (size, edit.rows.shape[1]):
        raise InputError("data is not the graph that was audited")
    for name in ("y", "train_mask", "val_mask", "test_mask"):
        values = getattr(data, name, None)
        if isinstance(values, Tensor) and len(values) == size:
            filler = -1 if name == "y" and values.is_signed() else 0
            blank = values.new_full((len(edit.rows), *values.shape[1:]), filler)
            extras[name] = torch.cat([values, blank])
    graph = edit.apply(clean)
    x = recomputed(graph.x, graph.edge_index, derived)
    return Data(x=x, edge_index=graph.edge_index, **graph.edge_values, **extras)


@dataclass(frozen=True)
class Edits:
    """A batch of edits, each made alone on the clean graph.

    Attributes:
        targets: (edits,) The node that each edit is aimed at.
        rows: (edits, fakes, entries) The fakes' features.
        links: (edits, fakes, edges) The other end of each edge: a real node, `graph.size + j`
            for the edit's fake j, or `NO_LINK`. A fake without any edge is left out.
        like: (edits,) The real edge whose weight and attributes the new edges carry.
    """

    targets: Tensor
    rows: Rows
    links: Tensor
    like: Tensor

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: Tensor | slice) -> "Edits":
        return Edits(self.targets[index], self.rows[index], self.links[index], self.like[index])

    def __setitem__(self, index: Tensor | slice, other: "Edits") -> None:
        self.targets[index], self.rows[index] = other.targets, other.rows
        self.links[index], self.like[index] = other.links, other.like

    @staticmethod
    def joined(parts: Sequence["Edits"]) -> "Edits":
        fields = [(e.targets, e.rows.columns, e.rows.values, e.links, e.like) for e in parts]
        targets, columns, values, links, like = map(torch.cat, zip(*fields, strict=True))
        return Edits(targets, Rows(columns, values), links, like)

    def padded(self, fakes: int, edges: int, entries: int) -> "Edits":
        more = fakes - self.links.shape[1]
        room = (0, entries - self.rows.columns.shape[2], 0, more)
        rows = Rows(pad(self.rows.columns, room), pad(self.rows.values, room))
        links = pad(self.links, (0, edges - self.links.shape[2], 0, more), value=NO_LINK)
        return replace(self, rows=rows, links=links)

    def degrees(self, size: int) -> Tensor:
        """(edits, fakes) The edges on each fake, counting those that other fakes made to it."""
        degrees = (self.links != NO_LINK).sum(2)
        if self.links.shape[1] > 1:
            ends = self.links.flatten(1) - size
            degrees.scatter_add_(1, ends.clamp(min=0), (ends >= 0).long())
        return degrees

    def sizes(self, size: int) -> tuple[Tensor, Tensor]:
        """How many fakes and how many edges each edit adds."""
        return (self.degrees(size) > 0).sum(1), (self.links != NO_LINK).sum((1, 2))

    def arcs(self, size: int, direction: Direction) -> tuple[Tensor, Tensor, Tensor]:
        """Every new one-way edge: its edit, where it starts and where it ends."""
        edit, fake, slot = (self.links != NO_LINK).nonzero(as_tuple=True)
        fake, other = size + fake, self.links[edit, fake, slot]
        if direction == "both":
            return edit.repeat(2), torch.cat([fake, other]), torch.cat([other, fake])
        return (edit, fake, other) if direction == "out" else (edit, other, fake)
