"""A sparse matrix whose products with dense ones are fast, differentiable and on any device."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from feint.core.ragged import starts, unroll


@dataclass(frozen=True)
class Sparse:
    """Row i has `counts[i]` entries, which follow those of the rows before it."""

    columns: Tensor
    values: Tensor
    counts: Tensor
    width: int

    @classmethod
    def of(cls, matrix: Tensor) -> Self:
        """From a dense tensor or a coalesced COO one."""
        if matrix.is_sparse:
            used = matrix.values() != 0
            (row, column), values = matrix.indices()[:, used], matrix.values()[used]
        else:
            row, column = matrix.nonzero(as_tuple=True)
            values = matrix[row, column]
        return cls(column, values, row.bincount(minlength=len(matrix)), matrix.shape[1])

    def entries(self) -> tuple[Tensor, Tensor]:
        """The row and the column of each value."""
        return torch.repeat_interleave(self.counts), self.columns

    def to_dense(self) -> Tensor:
        return self.values.new_zeros(len(self), self.width).index_put_(self.entries(), self.values)

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: Tensor) -> "Sparse":
        owner, place = unroll(self.counts[rows])
        place += self._starts[rows].take(owner)
        return Sparse(
            self.columns.take(place), self.values.take(place), self.counts[rows], self.width
        )

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(dense, self)

    def with_values(self, values: Tensor) -> "Sparse":
        """Other values in the same places, which need not be sorted again."""
        other = replace(self, values=values)
        vars(other)["_by_column"] = self._by_column
        return other

    @cached_property
    def T(self) -> "Sparse":
        order, rows, counts = self._by_column
        return Sparse(rows, self.values.take(order), counts, len(self))

    @cached_property
    def _by_column(self) -> tuple[Tensor, Tensor, Tensor]:
        order = self.columns.argsort(stable=True)
        return order, self.entries()[0].take(order), self.columns.bincount(minlength=self.width)

    @cached_property
    def _starts(self) -> Tensor:
        return starts(self.counts)


class _Product(torch.autograd.Function):
    """Torch's own backward pass would sort the entries anew on every call."""

    @staticmethod
    def forward(context: Any, dense: Tensor, sparse: Sparse) -> Tensor:
        context.sparse = sparse
        weights, dense = sparse.values.to(dense.dtype), dense.detach().contiguous()
        return embedding_bag(
            sparse.columns, dense, sparse._starts, mode="sum", per_sample_weights=weights
        )

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.sparse.T @ gradients[0], None
