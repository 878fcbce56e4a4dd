"""Which nodes are for training, validation and test."""

from hashlib import blake2b
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch_geometric.data import Data

from feint.core.errors import InputError
from feint.data.cells import Cells

PARTS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}


def add_default_split(data: Data, seed: int) -> None:
    """A node's part follows from its id and the seed alone, so other nodes cannot move it."""
    ids = data.get("ids") or range(data.num_nodes)
    digests = b"".join(blake2b(f"{seed}:{name}".encode(), digest_size=1).digest() for name in ids)
    quarter = torch.tensor(np.frombuffer(digests, np.uint8)) // 64
    data.train_mask = quarter < 2
    data.val_mask = quarter == 2
    data.test_mask = quarter == 3
    data.notes.append(
        f"No split was given, so seed {seed} and each node's id made one: "
        "about 50% training, 25% validation and 25% test."
    )


def add_split_column(data: Data, cells: Cells) -> None:
    parts = {part: cells.among(words) for part, words in PARTS.items()}
    cells.refuse(~np.any([cells.unknown, *parts.values()], 0), ", not train, val or test")
    for part, chosen in parts.items():
        data[f"{part}_mask"] = torch.as_tensor(chosen[cells.codes])


def add_mask(data: Data, name: str, values: NDArray[Any]) -> None:
    """From zeros and ones of any type, or from node indices. Of several splits, the first."""
    size = data.num_nodes
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold numbers")
    if values.ndim == 2 and values.size and size in values.shape:
        values = values[0] if values.shape[1] == size else values[:, 0]
    if values.shape == (size,) and np.isin(values, (0, 1)).all():
        data[name] = torch.as_tensor(values.astype(bool))
        return
    mask = np.isin(np.arange(size), values)
    if values.dtype == bool or values.shape != (mask.sum(),):
        raise InputError(
            f"{name} is neither a 0 or 1 for each of the {size} nodes, "
            "nor a list of their indices without repeats"
        )
    data[name] = torch.as_tensor(mask)
    data.notes.append(f"{name} was read as a list of node indices.")
