"""Graphs in `.npz` files, under the names that common collections use. No pickle is opened."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch_geometric.data import Data

from feint.core.errors import InputError
from feint.core.features import as_tensor, checked_features

_MOST_BYTES = 2**34
_NAMES = {
    "x": ("x", "features", "node_features", "feat"),
    "y": ("y", "labels", "label", "node_labels"),
    "edge_index": ("edge_index",),
    "edges": ("edges",),
    "edge_weight": ("edge_weight",),
    "edge_attr": ("edge_attr",),
    "ids": ("ids", "node_names"),
    "feature_names": ("feature_names", "attr_names"),
    "class_names": ("class_names",),
    **{f"{part}_mask": (f"{part}_mask", f"{part}_masks") for part in ("train", "val", "test")},
}


def read_npz(path: Path) -> tuple[Data, bool]:
    """The graph, and whether its edges are a list of pairs that may each stand for both ways."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > _MOST_BYTES:
                raise ValueError(f"it unpacks to more than the limit of {_MOST_BYTES:,} bytes")
        with np.load(path, allow_pickle=False) as file:
            found = {
                ours: file[name] for ours, names in _NAMES.items() for name in names if name in file
            }
            matrices = {
                part: _matrix(file, part) for part in ("adj", "attr") if f"{part}_indptr" in file
            }
        pairs = found.pop("edges", None)
        if "adj" in matrices:
            found |= edges_of(matrices["adj"])
        elif pairs is not None:
            found["edge_index"] = pairs.T if pairs.shape[-1] == 2 else pairs
        found["x"] = found.get("x", matrices.get("attr"))
        if found["x"] is None or "edge_index" not in found:
            raise ValueError("it needs features, as 'x', and edges, as 'edge_index' or 'edges'")
        return data_of(found), pairs is not None
    except (
        OSError,
        ValueError,
        TypeError,
        KeyError,
        EOFError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(f"{path}: {error}") from error


def edges_of(adjacency: Any) -> dict[str, Any]:
    """From a SciPy matrix with a row for each source."""
    entries = sparse.coo_array(adjacency, copy=True)
    entries.eliminate_zeros()
    weights = {"edge_weight": entries.data} if (entries.data != 1).any() else {}
    return {"edge_index": np.stack([entries.row, entries.col]).astype(np.int64), **weights}


def data_of(arrays: dict[str, Any]) -> Data:
    data = Data(notes=[])
    for name, values in arrays.items():
        if name in ("ids", "feature_names", "class_names"):
            data[name] = np.asarray(values).tolist()
        elif values is not None:
            tensor = as_tensor(values if sparse.issparse(values) else np.asarray(values))
            if not isinstance(tensor, torch.Tensor):
                raise InputError(f"{name} must hold numbers")
            if name.endswith("_mask"):  # Of several splits, the first.
                tensor = (
                    tensor
                    if tensor.dim() == 1
                    else tensor.select(int(len(tensor) > tensor.shape[1]), 0)
                ).bool()
            data[name] = tensor.float() if name in ("x", "edge_weight", "edge_attr") else tensor
    data.x = checked_features(data.x)
    return data


def _matrix(file: Any, part: str) -> Any:
    entries = (file[f"{part}_{name}"] for name in ("data", "indices", "indptr"))
    matrix = sparse.csr_array(tuple(entries), tuple(file[f"{part}_shape"]))
    matrix.check_format()
    return matrix
