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


def marked(data: Any, graph: Graph, mask: str) -> Tensor | None:
    """[nodes] One of the graph's masks as booleans, if it has that mask."""
    if getattr(data, mask, None) is None:
        return None
    nodes = graph.select(getattr(data, mask), f"data.{mask}")
    return torch.zeros_like(graph.nodes, dtype=torch.bool).index_fill_(0, nodes, True)


@dataclass(frozen=True)
class Split:
    """Masks of the nodes that the model was not trained on.

    Attributes:
        unseen: Those outside `train_mask`.
        held_out: Those of them in `val_mask`, or all of them if that has no honest node.
        test: Those of them in `test_mask`, if there is one.
    """

    unseen: Tensor
    held_out: Tensor
    test: Tensor | None

    @classmethod
    def of(cls, data: Any, graph: Graph, truth: Tensor, needed: bool) -> Self:
        """Unless it is `needed`, masks that cannot be read, as of several splits, leave no node."""
        try:
            train, val, test = (marked(data, graph, f"{n}_mask") for n in ("train", "val", "test"))
        except InputError:
            if needed:
                raise
            train, val, test = torch.ones_like(truth, dtype=torch.bool), None, None
        unseen = torch.ones_like(truth, dtype=torch.bool) if train is None else ~train
        held_out = unseen
        if val is not None and (truth[val & unseen] == 0).any():
            held_out = val & unseen
        return cls(unseen, held_out, None if test is None else test & unseen)
