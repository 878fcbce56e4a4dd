"""Graphs in `.npz` files, under the names that common collections use. No pickle is opened."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.data import Data

from feint.core.errors import InputError
from feint.core.features import as_tensor, checked_features
from feint.data.labels import add_label_array
from feint.data.splits import PARTS, add_mask
from feint.data.tables import featureless

_MOST_BYTES = 2**34
_MOST_FEATURELESS_NODES = 10**8
_NAMES = {
    "x": ("x", "features", "node_features", "feat"),
    "y": ("y", "labels", "label", "node_labels"),
    "num_nodes": ("num_nodes",),
    "edge_index": ("edge_index",),
    "edges": ("edges",),
    "edge_weight": ("edge_weight",),
    "edge_attr": ("edge_attr",),
    "ids": ("ids", "node_names"),
    "feature_names": ("feature_names", "attr_names"),
    "class_names": ("class_names",),
    **{f"{part}_mask": (f"{part}_mask", f"{part}_masks") for part in PARTS},
}
_CSR_PARTS = ("data", "indices", "indptr", "shape")
_KNOWN = {
    *(name for names in _NAMES.values() for name in names),
    *(f"adj_{part}" for part in _CSR_PARTS),
}


def read_npz(path: Path, classes: Sequence[str]) -> tuple[Data, bool]:
    """The graph, and whether its edges are a list of pairs that may each stand for both ways."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > _MOST_BYTES:
                raise ValueError(f"it unpacks to more than the limit of {_MOST_BYTES:,} bytes")
        with np.load(path, allow_pickle=False) as file:
            found, listed = _arrays(file)
        return data_of(found, classes), listed
    except (
        InputError,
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
    found = {"num_nodes": max(entries.shape), "edge_index": np.stack([entries.row, entries.col])}
    if (entries.data != 1).any():
        found["edge_weight"] = entries.data
    return found


def data_of(arrays: dict[str, Any], classes: Sequence[str]) -> Data:
    size = _node_count(arrays)
    if arrays.get("x") is None:
        data = featureless(size)
    else:
        data = Data(x=checked_features(_tensor("x", arrays["x"]).float()), notes=[])
    if len(data.x) != size:
        raise InputError(f"x has {len(data.x)} rows, and the graph has {size} nodes")
    edge_index = _tensor("edge_index", arrays["edge_index"])
    data.edge_index = edge_index if edge_index.is_floating_point() else edge_index.long()
    for name, values in arrays.items():
        if name in ("ids", "feature_names", "class_names"):
            data[name] = (values.astype(str) if values.dtype.kind == "S" else values).tolist()
        elif name in ("edge_weight", "edge_attr"):
            data[name] = _tensor(name, values).float()
            if len(gaps := data[name].isnan().nonzero()):
                raise InputError(f"{name} has no value at index {int(gaps[0, 0])}")
        elif name.endswith("_mask"):
            add_mask(data, name, values)
    if "ids" in arrays and arrays["ids"].shape != (size,):
        raise InputError(f"ids has shape {arrays['ids'].shape}, and the graph has {size} nodes")
    if arrays.get("y") is not None:
        add_label_array(data, arrays["y"], classes)
    return data


def _arrays(file: Any) -> tuple[dict[str, Any], bool]:
    """The arrays under feint's names, and whether the edges are a list of pairs."""
    typed = any(key.startswith("edge_index/") for key in file)
    keys = _keys_of_one_type(list(file)) if typed else {key: key for key in file}
    found = {
        ours: file[keys[name]] for ours, names in _NAMES.items() for name in names if name in keys
    }
    pairs = found.pop("edges", None)
    if "adj_indptr" in file:
        found |= edges_of(_matrix(file, "adj"))
    elif pairs is not None:
        found["edge_index"] = pairs.T if pairs.shape[-1] == 2 else pairs
    if "edge_index" not in found:
        raise ValueError("it needs edges, as 'edge_index' or 'edges'")
    if "x" not in found and "attr_indptr" in file:
        found["x"] = _matrix(file, "attr")
    if "x" not in found:
        for name, key in keys.items():
            if name not in _KNOWN and "mask" not in name and file[key].ndim:
                raise ValueError(
                    f"it has no 'x', but has {key!r}; name that 'x' if it holds the features, "
                    "and otherwise leave it out"
                )
    return found, typed or pairs is not None


def _keys_of_one_type(keys: list[str]) -> dict[str, str]:
    """Keys such as `x/user` and `edge_index/user__calls__user`, each under its plain name."""
    types, relations = set(), set()
    for key in keys:
        name, _, owner = key.partition("/")
        if name.startswith("edge_") and owner:
            relations.add(owner)
            ends = owner.split("__")
            types.update([ends[0], ends[-1]] if len(ends) > 2 else [])
        elif owner:
            types.add(owner)
    for kind, names in [("types of node", types), ("relations", relations)]:
        if len(names) > 1:
            raise ValueError(
                f"it is a heterogeneous graph, with {len(names)} {kind} "
                f"({', '.join(sorted(names))}); "
                "feint audits graphs with one type of node and one relation"
            )
    return {key.partition("/")[0]: key for key in keys}


def _node_count(arrays: dict[str, Any]) -> int:
    """As stated, or as the arrays with a row a node show, or else as far as the edges go."""
    rows = [np.shape(arrays[name]) for name in ("x", "y", "ids") if arrays.get(name) is not None]
    if "num_nodes" in arrays:
        size = int(np.asarray(arrays["num_nodes"]).item())
    elif rows and rows[0]:
        size = rows[0][0]
    else:
        size = int(arrays["edge_index"].max(initial=-1)) + 1
    if arrays.get("x") is None and not 0 < size <= _MOST_FEATURELESS_NODES:
        raise InputError(
            f"a graph without features may have 1 to {_MOST_FEATURELESS_NODES:,} nodes, "
            f"numbered from 0, and this has {size:,}"
        )
    return size


def _tensor(name: str, values: Any) -> Tensor:
    """`None`, pandas' NA and masked entries become NaN."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    array = values if sparse.issparse(values) else np.asarray(values)
    if array.dtype == object:
        try:
            array = np.where(pd.isna(array), np.nan, array).astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must hold numbers: {error}") from error
    tensor = as_tensor(array)
    if not isinstance(tensor, torch.Tensor):
        raise InputError(f"{name} must hold numbers")
    return tensor


def _matrix(file: Any, name: str) -> Any:
    *entries, shape = (file[f"{name}_{part}"] for part in _CSR_PARTS)
    matrix = sparse.csr_array(tuple(entries), tuple(shape))
    matrix.check_format()
    return matrix
