"""A classifier that reads one row and ignores the graph, so no fake can touch it."""

import torch
from torch import Tensor
from torch.nn.functional import dropout, normalize

from feint.core.domains import looks_like_words
from feint.core.graph import Graph
from feint.core.sparse import Sparse

_WORD_DROPOUT, _HIDDEN_DROPOUT = 0.5, 0.5
# Well below the largest float32, so that logits can still be sharpened and subtracted.
_LARGEST = 1e36


class RowReader(torch.nn.Module):
    """Words are weighted by rarity in rows of length 1. A table's columns are standardised."""

    centre: Tensor
    scale: Tensor

    def __init__(self, width: int, hidden: int, classes: int, words: bool) -> None:
        super().__init__()
        self.words = words
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.weight = torch.nn.Parameter(torch.randn(width, hidden) * (0.05 if words else 1))
        self.bias = torch.nn.Parameter(torch.zeros(hidden))
        self.head = torch.nn.Linear(hidden, classes)

    @classmethod
    def suited_to(cls, graph: Graph, hidden: int, classes: int) -> "RowReader":
        x = graph.x
        with x.device:
            reader = cls(graph.width, hidden, classes, looks_like_words(x))
        if reader.words:
            reader.scale = ((len(x) + 2) / (x.count_nonzero(0) + 1)).log().sqrt()
        else:
            spread = x.float().std(0, correction=0) * graph.width**0.5
            reader.centre, reader.scale = x.float().mean(0), (1 / spread).where(spread > 0, 0)
        return reader

    def prepared(self, x: Tensor) -> Tensor:
        if self.words:
            return normalize(x.float() * self.scale)
        return (x.float() - self.centre) * self.scale

    def logits(self, rows: Tensor | Sparse) -> Tensor:
        """From prepared rows. Training reads words as a sparse matrix, and drops some."""
        if isinstance(rows, Sparse):
            rows = rows.with_values(dropout(rows.values, _WORD_DROPOUT, self.training))
        hidden = rows @ self.weight
        return self.head(dropout((hidden + self.bias).relu(), _HIDDEN_DROPOUT, self.training))

    def stays_finite(self, magnitudes: Tensor) -> bool:
        """Whether it does on every row within these absolute values."""
        scaled = (magnitudes.double() + self.centre.abs()) * self.scale.abs()
        hidden = scaled @ self.weight.abs().double() + self.bias.abs()
        logits = hidden @ self.head.weight.abs().T.double() + self.head.bias.abs()
        # Words are squared, for the row's length.
        sizes = [magnitudes, scaled.square().sum() if self.words else scaled, hidden, logits]
        return all(bool(each.max() < _LARGEST) for each in sizes)

    def forward(self, x: Tensor, edge_index: Tensor | None = None) -> Tensor:
        return self.logits(self.prepared(x)).log_softmax(1)
