"""The forms in which a model may take a graph. The first that works on the clean one is used."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from scipy import sparse
from torch import Tensor

from feint.core.features import dense, sparse_tensor

Values = dict[str, Tensor]
Arguments = tuple[Any, Any, dict[str, Any]]
Form = Callable[[Tensor, Tensor, Values], Arguments]


def as_tensors(x: Tensor, edge_index: Tensor, values: Values) -> Arguments:
    return dense(x, "the model"), edge_index, values


def as_arrays(x: Tensor, edge_index: Tensor, values: Values) -> Arguments:
    arrays = {name: each.numpy(force=True) for name, each in values.items()}
    return dense(x, "the model").numpy(force=True), edge_index.numpy(force=True), arrays


def forms_for(data: Any) -> list[Form]:
    """The form that the user's data has comes first, since the model was written for it."""
    x, forms = data.x, list[Form]([as_tensors, as_arrays])
    if sparse.issparse(x):
        forms.insert(0, partial(_as_scipy, type(x)))
    elif not isinstance(x, Tensor):
        forms.reverse()
    elif x.layout != torch.strided:
        forms.insert(0, partial(_as_sparse, x.layout is torch.sparse_csr))
    if getattr(data, "edge_index", None) is None:
        forms.insert(0, with_adjacency)
    return forms


def _as_scipy(kind: type, x: Tensor, edge_index: Tensor, values: Values) -> Arguments:
    entries = x.detach().cpu().to_sparse_coo().coalesce()
    matrix = sparse.coo_array((entries.values().numpy(), tuple(entries.indices().numpy())), x.shape)
    return kind(matrix), *as_arrays(entries.values()[:0], edge_index, values)[1:]


def _as_sparse(by_rows: bool, x: Tensor, edge_index: Tensor, values: Values) -> Arguments:
    with warnings.catch_warnings(action="ignore"):  # Torch calls its sparse layouts beta.
        return x.to_sparse_csr() if by_rows else x.to_sparse_coo(), edge_index, values


def with_adjacency(x: Tensor, edge_index: Tensor, values: Values) -> Arguments:
    """PyG's `adj_t`: a row for each sink."""
    weights = values.get("edge_weight", torch.ones_like(edge_index[0], dtype=x.dtype))
    with warnings.catch_warnings(action="ignore"):
        return x, sparse_tensor(edge_index.flip(0), weights, (len(x), len(x))).to_sparse_csr(), {}
