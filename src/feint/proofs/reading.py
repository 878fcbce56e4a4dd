"""Recognising a model's structure by watching every tensor operation of one call.

Agreement on sample inputs proves nothing, since a model can misbehave on one rare row. So a model
is understood only if all that it does to its inputs is a chain of known steps. Looking at a value
or a shape is not such a step, which leaves it no way to act differently on another graph.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, functional
from torch_geometric import nn

from feint.core.graph import Graph
from feint.core.proofs import NotUnderstoodError
from feint.oracle.recording import Step, record
from feint.oracle.victim import Victim
from feint.proofs.layers import Layer, Scheme

_CONVOLUTIONS = (nn.GCNConv, nn.SAGEConv, nn.GraphConv, nn.SGConv)
_AGGREGATIONS = {nn.MeanAggregation: Scheme.MEAN, nn.SumAggregation: Scheme.SUM}
_IDENTITIES = ("clone", "contiguous", "detach", "float", "dropout")
_SQUASHES = ("softmax", "log_softmax", "sigmoid")
_RESHAPES = ("squeeze", "flatten", "view", "reshape")
_NAMES = {
    getattr(home, name): name.rstrip("_")
    for name in (*_IDENTITIES, *_SQUASHES, *_RESHAPES, "relu", "relu_", "linear", "batch_norm")
    for home in (Tensor, functional) + (() if name in ("dropout", "batch_norm") else (torch,))
    if callable(getattr(home, name, None))
}


@dataclass(frozen=True)
class Structure:
    """Attributes:
    parts: The model's own steps, in order.
    squash: The function, if any, that turns the last layer's output into scores.
    precision: The machine epsilon of the floats that it works in.
    """

    parts: list[Layer]
    scheme: Scheme
    squash: str | None
    precision: float

    @cached_property
    def layers(self) -> list[Layer]:
        """The same network in as few layers as can be."""
        layers = self.parts[:1]
        for part in self.parts[1:]:
            last = layers[-1]
            if last.rectified or (last.propagates and part.propagates):
                layers.append(part)
            else:
                layers[-1] = replace(last.then(part), rectified=part.rectified)
        return layers

    def squashed(self, logits: Tensor) -> Tensor:
        if self.squash is None:
            return logits
        return logits.sigmoid() if self.squash == "sigmoid" else getattr(logits, self.squash)(1)

    def two_layers(self) -> tuple[Layer, Layer]:
        """The same network with a last layer that has neither a ReLU nor an offset."""
        layers = self.layers
        if len(layers) == 1 or layers[-1].rectified:
            identity = torch.eye(len(layers[-1].bias), device=layers[-1].bias.device)
            layers = [*layers, Layer.of(None, identity, None)]
        if len(layers) > 2:
            raise NotUnderstoodError("it has more than two layers")
        first, last = layers
        if not last.offset.any():
            return first, last
        passed = torch.cat([last.passed, last.offset[None]])
        kept = functional.pad(last.kept, (0, 0, 0, 1))
        return first.with_constant_unit(), replace(
            last, passed=passed, kept=kept, offset=0 * last.bias
        )


def read_structure(victim: Victim, graph: Graph) -> Structure:
    """Raises `NotUnderstoodError`."""
    if victim.keywords:
        raise NotUnderstoodError(f"it reads {victim.keywords[0]}")
    recording = record(victim, graph)
    precision = max(recording.precision, torch.finfo(graph.x.dtype).eps)
    if precision > torch.finfo(torch.float32).eps:
        raise NotUnderstoodError("half precision rounds too coarsely")
    x, edge_index = recording.x, recording.edge_index
    parts: list[Layer] = []
    schemes, squash, flat, chain = set[Scheme](), None, False, [x]
    for step in recording.steps:
        name = _NAMES.get(step.doer)
        others = [*step.arguments[1:], *step.keywords.values()]
        if not (name or isinstance(step.doer, Module)) or step.result is None:
            raise NotUnderstoodError(f"it uses {step.title}")
        if not step.arguments or step.arguments[0] is not chain[-1] or _any_is(others, chain):
            raise NotUnderstoodError("its steps do not form a single chain")
        chain.append(step.result)
        if name in _IDENTITIES and not (name == "dropout" and step.keywords["training"]):
            continue
        if name in _RESHAPES and step.result.shape == (len(x),):
            flat = True
        elif name in _SQUASHES and not squash and _acts_on_rows(step):
            squash = name
        elif squash or flat:
            raise NotUnderstoodError(f"it uses {step.title} on its scores")
        elif name == "relu" and parts:
            parts[-1] = replace(parts[-1], rectified=True)
        elif name is None:
            given = [each for each in others if each is not None]
            if len(given) != 1 or given[0] is not edge_index:
                raise NotUnderstoodError("a layer is given more than x and edge_index")
            scheme, hops = _convolution(step.doer)
            schemes.add(scheme)
            parts += hops
        else:
            parts.append(_affine(name, step))
            flat = step.result.dim() == 1
    if recording.returned is not chain[-1] or not parts:
        raise NotUnderstoodError("its scores do not come from layers of torch")
    if len(schemes) > 1:
        raise NotUnderstoodError("its layers weigh edges in different ways")
    return Structure(parts, next(iter(schemes), Scheme.SUM), squash, precision)


def _any_is(values: list[Any], tensors: list[Tensor]) -> bool:
    return any(value is tensor for value in values for tensor in tensors)


def _acts_on_rows(step: Step) -> bool:
    if _NAMES[step.doer] == "sigmoid":
        return True
    dimension = next(iter(step.arguments[1:]), step.keywords.get("dim"))
    return dimension in (1, -1) and step.result.dim() == 2


def _affine(name: str, step: Step) -> Layer:
    if name == "linear":
        given = dict(zip(("weight", "bias"), step.arguments[1:], strict=False)) | step.keywords
        weight, bias = torch.atleast_2d(given["weight"]), given.get("bias")
        if weight.dim() != 2 or (bias is not None and bias.numel() not in (1, len(weight))):
            raise NotUnderstoodError("it uses linear in a way that proofs do not cover")
        return Layer.of(
            None, weight.T, None if bias is None else bias.flatten().expand(len(weight))
        )
    if name != "batch_norm" or step.keywords["training"]:
        raise NotUnderstoodError(f"it uses {name} in a way that proofs do not cover")
    mean, variance = (each.double() for each in step.arguments[1:3])
    weight, bias = step.keywords["weight"], step.keywords["bias"]
    scale = (variance + step.keywords["eps"]).rsqrt() * (1 if weight is None else weight)
    return Layer.of(None, scale.diag(), (0 if bias is None else bias) - mean * scale)


def _convolution(conv: Any) -> tuple[Scheme, Iterator[Layer]]:
    kind = type(conv)
    for part in conv.modules():
        if type(part) not in (*_CONVOLUTIONS, *_AGGREGATIONS, nn.Linear):
            raise NotUnderstoodError(f"it uses {type(part).__name__}")
    scheme = _AGGREGATIONS[type(conv.aggr_module)]
    plain = conv.flow == "source_to_target" and not conv.explain
    if kind is nn.SGConv or (kind is nn.GCNConv and conv.normalize):
        plain &= scheme is Scheme.SUM and conv.add_self_loops
        plain &= conv.K > 0 if kind is nn.SGConv else not conv.improved
        scheme = Scheme.SYMMETRIC
    if not plain or (kind is nn.SAGEConv and (conv.normalize or conv.project)):
        raise NotUnderstoodError(f"its {kind.__name__} has options that proofs do not cover")
    return scheme, _layers_of(conv)


def _layers_of(conv: Any) -> Iterator[Layer]:
    if isinstance(conv, nn.GCNConv):
        yield Layer.of(conv.lin.weight.T, None, conv.bias)
    elif isinstance(conv, nn.SAGEConv):
        kept = conv.lin_r.weight.T if conv.root_weight else None
        yield Layer.of(conv.lin_l.weight.T, kept, conv.lin_l.bias)
    elif isinstance(conv, nn.GraphConv):
        yield Layer.of(conv.lin_rel.weight.T, conv.lin_root.weight.T, conv.lin_rel.bias)
    else:
        weight = conv.lin.weight.T
        for hop in range(1, conv.K + 1):
            yield Layer.of(weight, None, conv.lin.bias if hop == conv.K else None)
            weight = torch.eye(weight.shape[1], device=weight.device)
