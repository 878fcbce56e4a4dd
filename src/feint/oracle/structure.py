"""A model's reach, from its structure: stock convolutions with row-wise steps between them."""

import torch
from torch import Tensor
from torch.nn import Module, functional

from feint.core.graph import Graph
from feint.core.proofs import NotUnderstoodError
from feint.oracle.reach import Reach
from feint.oracle.recording import Step, record, tensors_in
from feint.oracle.victim import Victim

_ELEMENTWISE = """
    add sub mul div true_divide neg abs pow sqrt exp log log1p clamp clip where isnan nan_to_num
    maximum minimum gt ge lt le radd rsub rmul rdiv truediv rtruediv iadd imul isub itruediv
    relu leaky_relu elu gelu silu softplus tanh sigmoid clone contiguous detach float double long
"""
# Each keeps the nodes' order, so it is row-wise if they are still the first axis of its result.
_RESHAPING = "squeeze unsqueeze flatten view reshape linear layer_norm"
# The position of the argument `dim`, which must not be the axis of nodes.
_ALONG_AN_AXIS = {"softmax": 1, "log_softmax": 1, "argmax": 1, "cat": 1, "normalize": 2}
_NAMES = {
    getattr(home, spelling): name
    for name in [*_ELEMENTWISE.split(), *_RESHAPING.split(), *_ALONG_AN_AXIS, "getitem"]
    for spelling in (name, f"{name}_", f"__{name}__")
    for home in (torch, Tensor, functional)
    if callable(getattr(home, spelling, None))
} | {functional.dropout: "dropout", functional.batch_norm: "batch_norm"}

_ONE_HOP = (
    "GCNConv",
    "SAGEConv",
    "GraphConv",
    "GINConv",
    "GATConv",
    "GATv2Conv",
    "TransformerConv",
)
_K_HOPS = ("SGConv", "APPNP")
_READS_DEGREES = ("GCNConv", "SGConv", "APPNP")
_PARTS = """
    Linear Sequential ModuleList Identity ReLU LeakyReLU ELU GELU Tanh Dropout MLP BatchNorm
    BatchNorm1d SumAggregation MeanAggregation MaxAggregation MinAggregation
"""


def structural_reach(victim: Victim, graph: Graph) -> Reach | None:
    """`None` unless every step between the inputs and the scores is known to be local."""
    try:
        recording = record(victim, graph)
    except NotUnderstoodError:
        return None
    size, edge_index = len(recording.x), recording.edge_index
    # By memory and not by tensor, since a step that writes in place changes every view.
    reach_of = {_memory(recording.x): Reach(0, 0)}
    for step in recording.steps:
        inputs = list(tensors_in([step.arguments, step.keywords]))
        reaches = [reach_of[key] for key in map(_memory, inputs) if key in reach_of]
        if isinstance(step.doer, Module):
            hops = _hops(step, reach_of, edge_index)
        elif any(each is edge_index for each in inputs):
            return None
        elif not reaches:  # It works on weights or edge values alone.
            continue
        else:
            hops = Reach(0, 0) if _is_row_wise(step, reach_of, size) else None
        if hops is None:
            return None
        features = max(each.features for each in reaches) + hops.features
        presence = max(max(each.presence for each in reaches) + hops.features, hops.presence)
        reach_of[_memory(step.result)] = Reach(features, presence)
    returned = recording.returned
    return reach_of.get(_memory(returned)) if isinstance(returned, Tensor) else None


def _memory(tensor: Tensor) -> int:
    """The recording keeps every tensor alive, so no address is used twice."""
    return tensor.untyped_storage().data_ptr() if tensor.layout is torch.strided else id(tensor)


def _hops(step: Step, reach_of: dict[int, Reach], edge_index: Tensor) -> Reach | None:
    """The reach of one convolution, if it is a stock one on the graph's own edges."""
    conv, kind = step.doer, type(step.doer).__name__
    x, *others = tensors_in([step.arguments, step.keywords])
    if kind not in (*_ONE_HOP, *_K_HOPS) or conv.flow != "source_to_target":
        return None
    if _memory(x) not in reach_of or not others or others[0] is not edge_index:
        return None
    if any(_memory(each) in reach_of for each in others) or not isinstance(step.result, Tensor):
        return None
    for part in conv.modules():
        is_stock = type(part).__module__.startswith(("torch.", "torch_geometric."))
        if not is_stock or (part is not conv and type(part).__name__ not in _PARTS.split()):
            return None
        if getattr(part, "running_mean", True) is None:  # It normalises over the whole graph.
            return None
    hops = conv.K if kind in _K_HOPS else 1
    return Reach(hops, hops + (kind in _READS_DEGREES))


def _is_row_wise(step: Step, reach_of: dict[int, Reach], size: int) -> bool:
    name, result = _NAMES.get(step.doer), step.result
    if name is None or not isinstance(result, Tensor):
        return False
    if result.shape[:1] != (size,) or size in result.shape[1:]:
        return False
    inputs = list(tensors_in([step.arguments, step.keywords]))
    of_nodes = [each for each in inputs if _memory(each) in reach_of]
    if any(size in each.shape for each in inputs if _memory(each) not in reach_of):
        return False
    if name in ("dropout", "batch_norm"):
        return not step.keywords["training"]
    if name == "getitem":
        index = step.arguments[1]
        first = index[0] if isinstance(index, tuple) else None
        takes_every_row = first is ... or (isinstance(first, slice) and first == slice(None))
        return len(of_nodes) == 1 and takes_every_row and of_nodes[0].dim() > 1
    if name in _ALONG_AN_AXIS:
        axis = next(iter(step.arguments[_ALONG_AN_AXIS[name] :]), step.keywords.get("dim"))
        return isinstance(axis, int) and axis % of_nodes[0].dim() != 0
    return name != "layer_norm" or size not in step.arguments[1]
