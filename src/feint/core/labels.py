"""The labels of a graph, which attacks never see."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from feint.core.errors import InputError
from feint.core.graph import Graph


def true_labels(data: Any, graph: Graph) -> Tensor:
    """One class a node, and -1 where there is none."""
    y = getattr(data, "y", None)
    if y is None:
        return torch.full_like(graph.nodes, -1)
    y = torch.as_tensor(y, device=graph.x.device)
    if y.shape not in ((graph.size,), (graph.size, 1)):
        raise InputError(f"data.y has shape {tuple(y.shape)}; it must hold one label a node")
    y = y.flatten().double().nan_to_num(nan=-1)
    if (y != y.round()).any():
        raise InputError("data.y must hold class numbers, but some of its values are fractions")
    return y.long().clamp(min=-1)


@dataclass(frozen=True)
class Labelled:
    """The only labels that training reads."""

    train: Tensor
    train_labels: Tensor
    val: Tensor
    val_labels: Tensor
    classes: int

    @classmethod
    def of(cls, data: Any, graph: Graph) -> Self:
        y, parts = true_labels(data, graph), []
        for name in ("train_mask", "val_mask"):
            if getattr(data, name, None) is None:
                raise InputError(f"training needs data.y and data.{name}")
            nodes = graph.select(getattr(data, name), f"data.{name}")
            if not len(nodes := nodes[y[nodes] >= 0]):
                raise InputError(f"training needs a node in data.{name} with a label in data.y")
            parts += [nodes, y[nodes]]
        train, train_labels, val, val_labels = parts
        classes = max(int(train_labels.max()), int(val_labels.max()), 1) + 1
        return cls(train, train_labels, val, val_labels, classes)
