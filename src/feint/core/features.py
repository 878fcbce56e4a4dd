"""Node features as users hold them: tensors, NumPy arrays, memory maps and sparse matrices."""

import warnings
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from feint.core.errors import InputError

# A sparse matrix up to this size is held dense, which is faster. Larger ones never are.
DENSE_CELLS = 2**28
# How many rows it takes to estimate what a usual one is.
USUAL_ROWS = 4096


def as_tensor(values: Any) -> Any:
    """Arrays and sparse matrices as tensors, without a copy where that can be."""
    if sparse.issparse(values):
        entries = values.tocoo()
        places = torch.as_tensor(np.stack([entries.row, entries.col])).long()
        return sparse_tensor(places, torch.as_tensor(entries.data), entries.shape)
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        with warnings.catch_warnings(action="ignore"):  # It may be read-only, and is only read.
            return torch.from_numpy(values)
    return values


def sparse_tensor(
    places: Tensor, values: Tensor, shape: tuple[int, ...], coalesce: bool = True
) -> Tensor:
    matrix = torch.sparse_coo_tensor(places, values, shape, check_invariants=False)
    return matrix.coalesce() if coalesce else matrix


def checked_features(given: Any) -> Tensor:
    """Dense, or else a large coalesced COO tensor. NaN is a missing value."""
    x = as_tensor(given)
    if not isinstance(x, Tensor) or x.dim() != 2 or 0 in x.shape:
        raise InputError("data.x must be a tensor or an array with one row of features a node")
    if not x.is_floating_point():
        raise InputError(f"data.x holds {x.dtype}; convert it with data.x.float()")
    x = x.detach()
    if x.layout != torch.strided:
        x = x.to_dense() if x.numel() <= DENSE_CELLS else x.to_sparse_coo().coalesce()
    values = x.values() if x.is_sparse else x
    if not values.sum().isfinite() and len(bad := values.isinf().nonzero()):
        place = x.indices()[:, bad[0, 0]] if x.is_sparse else bad[0]
        raise InputError("data.x is infinite at node {}, column {}".format(*place.tolist()))
    return x


def dense(x: Tensor, purpose: str) -> Tensor:
    if x.is_sparse and x.numel() > DENSE_CELLS:
        raise InputError(
            f"{purpose} needs dense features, and a sparse matrix of {x.shape[0]:,} by "
            f"{x.shape[1]:,} is past the limit of {DENSE_CELLS:,} cells for that"
        )
    return x.to_dense()


def require_no_gaps(x: Tensor, purpose: str, names: list[str]) -> None:
    if len(gaps := x.isnan().any(0).nonzero()):
        raise InputError(
            f"{purpose} takes no missing values, and {names[int(gaps[0])]!r} has some; fill them in"
        )


def density(x: Tensor) -> float:
    return int((x.values() if x.is_sparse else x).count_nonzero()) / x.numel()
