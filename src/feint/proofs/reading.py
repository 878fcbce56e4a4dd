"""Recognising a model's structure by watching every tensor operation of one call.

Agreement on sample inputs proves nothing, since a model can misbehave on one rare row. So a model
is understood only if all that it does to its inputs is a chain of known steps. Looking at a value
or a shape is not such a step, which leaves it no way to act differently on another graph.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, functional
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode
from torch_geometric import nn

from feint.core.graph import Graph
from feint.core.proofs import NotUnderstoodError, check_unaltered
from feint.oracle.forms import with_adjacency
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
    """`squash` names the function, if any, that turns the last layer's output into scores."""

    layers: list[Layer]
    scheme: Scheme
    squash: str | None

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


@dataclass(frozen=True)
class _Step:
    doer: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    result: Any


def read_structure(victim: Victim, graph: Graph) -> Structure:
    """Raises `NotUnderstoodError`."""
    if victim.keywords or victim.form is with_adjacency:
        raise NotUnderstoodError(f"it reads {next(iter(victim.keywords), 'an adjacency matrix')}")
    if graph.x.dtype not in (torch.float32, torch.float64):
        raise NotUnderstoodError(f"{graph.x.dtype} rounds too coarsely")
    x = graph.rows(graph.nodes[[0, 0, 0]])
    edge_index = graph.edge_index.new_tensor([[0, 1], [1, 0]])
    steps, returned = _Recorder().watch(lambda: victim.model(x, edge_index))
    layers: list[Layer] = []
    schemes, squash, flat, chain = set[Scheme](), None, False, [x]
    for step in steps:
        name = _NAMES.get(step.doer)
        others = [*step.arguments[1:], *step.keywords.values()]
        if not (name or isinstance(step.doer, Module)) or step.result is None:
            raise NotUnderstoodError(f"it uses {_title(step.doer)}")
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
            raise NotUnderstoodError(f"it uses {_title(step.doer)} on its scores")
        elif name == "relu" and layers:
            layers[-1] = replace(layers[-1], rectified=True)
        elif name is None:
            given = [each for each in others if each is not None]
            if len(given) != 1 or given[0] is not edge_index:
                raise NotUnderstoodError("a layer is given more than x and edge_index")
            scheme, parts = _convolution(step.doer)
            schemes.add(scheme)
            for part in parts:
                _append(layers, part)
        else:
            _append(layers, _affine(name, step))
    if returned is not chain[-1] or not layers:
        raise NotUnderstoodError("its scores do not come from layers of torch")
    if len(schemes) > 1:
        raise NotUnderstoodError("its layers weigh edges in different ways")
    return Structure(layers, next(iter(schemes), Scheme.SUM), squash)


class _Recorder(TorchFunctionMode):
    """Lists the operations of a call. A graph convolution is one step."""

    def watch(self, call: Callable[[], Any]) -> tuple[list[_Step], Any]:
        self._steps: list[_Step] = []
        self._depth = 0
        with (
            register_module_forward_pre_hook(self._enter),
            register_module_forward_hook(self._leave, with_kwargs=True),
            self,
        ):
            try:
                return self._steps, call()
            except Exception as error:
                raise NotUnderstoodError(f"it fails on a graph of three nodes: {error}") from error

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        # Noted before it runs: a model could learn from an error, and carry on.
        outside = not self._depth and func is not Tensor.dim
        if outside:
            self._steps.append(_Step(func, args, kwargs or {}, None))
        result = func(*args, **kwargs or {})
        if outside:
            self._steps[-1] = replace(self._steps[-1], result=result)
        return result

    def _enter(self, module: Module, arguments: Any) -> None:
        self._depth += isinstance(module, nn.MessagePassing)

    def _leave(self, module: Module, arguments: Any, keywords: Any, result: Any) -> None:
        if isinstance(module, nn.MessagePassing):
            self._depth -= 1
            self._steps.append(_Step(module, arguments, keywords, result))


def _title(doer: Any) -> str:
    if isinstance(doer, Module):
        return type(doer).__name__
    return getattr(getattr(doer, "__self__", doer), "__name__", str(doer)).strip("_")


def _any_is(values: list[Any], tensors: list[Tensor]) -> bool:
    return any(value is tensor for value in values for tensor in tensors)


def _acts_on_rows(step: _Step) -> bool:
    if _NAMES[step.doer] == "sigmoid":
        return True
    dimension = next(iter(step.arguments[1:]), step.keywords.get("dim"))
    return dimension in (1, -1) and step.result.dim() == 2


def _append(layers: list[Layer], layer: Layer) -> None:
    if layers and not layers[-1].rectified and not (layers[-1].propagates and layer.propagates):
        layers[-1] = layers[-1].then(layer)
    else:
        layers.append(layer)


def _affine(name: str, step: _Step) -> Layer:
    if name == "linear":
        given = dict(zip(("weight", "bias"), step.arguments[1:], strict=False)) | step.keywords
        return Layer.of(None, given["weight"].T, given.get("bias"))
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
        check_unaltered(part)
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
