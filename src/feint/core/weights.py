"""Tensors in a safetensors file that names its format and version. Loading runs no code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from feint.core.errors import InputError
from feint.core.files import write_atomically


def save_weights(
    path: Path, weights: Mapping[str, Tensor], kind: str, version: int, settings: Mapping[str, Any]
) -> None:
    metadata = {
        "format": f"feint-{kind}",
        "version": str(version),
        "settings": json.dumps(settings),
    }
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}
    write_atomically(path, save(tensors, metadata))


def load_weights(
    path: Path, kind: str, version: int
) -> tuple[dict[str, Tensor], dict[str, Any], int]:
    """The tensors, the settings and the file's version, which may be any up to `version`."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            weights = {name: file.get_tensor(name) for name in list(file.keys())}
        settings = json.loads(metadata.get("settings", "{}"))
        if not isinstance(settings, dict):
            raise ValueError("its settings are damaged")
    except (OSError, ValueError, RecursionError, SafetensorError) as error:
        raise InputError(f"{path}: cannot be read as a safetensors file: {error}") from error
    if metadata.get("format") != f"feint-{kind}":
        raise InputError(f"{path}: its format is {metadata.get('format')}, not feint-{kind}")
    if metadata.get("version") not in [str(each) for each in range(1, version + 1)]:
        raise InputError(
            f"{path}: its format version is {metadata.get('version')}, and this feint reads "
            f"up to version {version}. Upgrade feint"
        )
    return weights, settings, int(metadata["version"])
