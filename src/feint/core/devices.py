"""Putting a model and a graph on one device, without moving the user's own."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import TypeVar

import torch

from feint.core.errors import InputError
from feint.core.graph import Graph

AnyModel = TypeVar("AnyModel")


@contextmanager
def one_thread() -> Iterator[None]:
    """How threads split a sum changes its rounding, and a search or training magnifies that."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def on_one_device(
    model: AnyModel, graph: Graph, device: str | torch.device | None
) -> tuple[AnyModel, Graph]:
    """By default the model's device, or else the graph's. A module that must move is copied."""
    home = None
    if isinstance(model, torch.nn.Module):
        home = next((each.device for each in chain(model.parameters(), model.buffers())), None)
    try:
        chosen = torch.empty(0, device=device or home or graph.x.device).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"device cannot be {device!r}: {error}") from error
    if chosen.type not in ("cpu", "cuda"):
        raise InputError(f"device must be 'cpu' or a CUDA device, not {chosen}")
    if isinstance(model, torch.nn.Module) and home not in (None, chosen):
        model = copy.deepcopy(model).to(chosen)
    return model, graph.to(chosen)
