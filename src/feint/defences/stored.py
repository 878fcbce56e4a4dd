"""Hardened models as safetensors files. Loading one runs no code."""

import copy
from collections.abc import Sequence
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch.nn import Module

from feint.core.errors import InputError
from feint.core.weights import load_weights, save_weights
from feint.data.stock import TwoLayers
from feint.defences.reader import RowReader
from feint.defences.votes import BoundedVotes

_KIND, _VERSION = "model", 1


def save_model(
    model: Module, path: str | PathLike[str], columns: Sequence[str] | None = None
) -> None:
    """`columns` are the names of its features, which loading can then check."""
    settings: dict[str, Any] = {"architecture": "own"}
    if type(model) is BoundedVotes:
        reader = model.reader
        shape = [*reader.weight.shape, reader.head.out_features, reader.words]
        settings = {"architecture": "votes", "shape": shape}
        settings |= {"trust": model.trust, "relay": model.relay}
    elif type(model) is TwoLayers:
        settings = {"architecture": "stock", "shape": model.shape}
    weights = {name: each.clone() for name, each in model.state_dict().items()}  # None shared.
    save_weights(
        Path(path), weights, _KIND, _VERSION, settings | {"columns": columns and list(columns)}
    )


def load_model(
    path: str | PathLike[str],
    architecture: Module | None = None,
    columns: Sequence[str] | None = None,
) -> Module:
    """The saved model. One of the user's own needs `architecture`, of which it fills a copy."""
    weights, settings, _ = load_weights(Path(path), _KIND, _VERSION)
    if columns and (trained_on := settings.get("columns")) and trained_on != list(columns):
        ours, theirs = next(pair for pair in zip_longest(columns, trained_on) if pair[0] != pair[1])
        raise InputError(
            f"{path} was trained with the column {theirs!r} where the graph has {ours!r}"
        )
    if architecture is None and settings.get("architecture") == "own":
        raise InputError(
            f"{path} holds weights for your own architecture; give that too, "
            "as in --model file.py:name --weights FILE"
        )
    try:
        with torch.device("meta"):  # The file's sizes take no memory until its weights match them.
            model = _blank(settings) if architecture is None else copy.deepcopy(architecture)
        model.load_state_dict(weights, assign=architecture is None)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path}: its weights do not fit the architecture: {error}") from error
    return model.eval()


def _blank(settings: dict[str, Any]) -> Module:
    if settings["architecture"] == "votes":
        trust, relay = float(settings["trust"]), float(settings["relay"])
        return BoundedVotes(RowReader(*settings["shape"]), trust, relay)
    return TwoLayers(*settings["shape"])
