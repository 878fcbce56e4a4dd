"""Linear fits on sparse features."""

from collections.abc import Callable

import torch
from torch import Tensor

from feint.core.clock import check_time
from feint.core.edits import Rows
from feint.core.sparse import Sparse

Map = Callable[[Tensor], Tensor]


def ridge(forward: Map, backward: Map, answers: Tensor, penalty: float, steps: int = 40) -> Tensor:
    """Minimise |forward(w) - answers|^2 + penalty |w|^2 by conjugate gradients, for each column."""
    residual = backward(answers)
    weights, direction = torch.zeros_like(residual), residual
    size = residual.square().sum(0)
    for _ in range(steps):
        check_time()
        image = backward(forward(direction)) + penalty * direction
        stride = size / (direction * image).sum(0).clamp(min=1e-30)
        weights, residual = weights + stride * direction, residual - stride * image
        size, old = residual.square().sum(0), size
        direction = residual + size / old.clamp(min=1e-30) * direction
    return weights


def as_matrix(rows: Rows, width: int) -> Sparse:
    """The first fake of each edit, as a matrix."""
    columns, values = rows.columns[:, 0], rows.values[:, 0].float()
    used = values != 0
    return Sparse(columns[used], values[used], used.sum(1), width)
