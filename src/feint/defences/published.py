"""Three published defences. Each is differentiable wherever it can be, so that it hides nothing."""

import torch
from torch import Tensor
from torch.nn import Linear, Module
from torch.nn.functional import dropout, normalize
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import scatter, softmax

from feint.core.ragged import indices, starts, unroll

_CELLS_AT_ONCE = 2**22


class JaccardPruning(Module):
    """Wu et al. 2019: drops each edge whose ends share almost no words, on every call."""

    def __init__(self, model: Module, threshold: float = 0.01) -> None:
        super().__init__()
        self.model, self.threshold = model, threshold

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        used = (x != 0).float()
        shared = _dot_products(used, edge_index)
        either = used.sum(1)[edge_index].sum(0) - shared
        return self.model(x, edge_index[:, shared / either.clamp(min=1) >= self.threshold])


class GnnGuard(Module):
    """Zhang and Zitnik 2020: a GCN that weighs each edge by the likeness of its ends."""

    def __init__(self, width: int, classes: int, hidden: int = 16, threshold: float = 0.1) -> None:
        super().__init__()
        self.conv1, self.conv2 = (
            GCNConv(*sizes, add_self_loops=False) for sizes in ((width, hidden), (hidden, classes))
        )
        self.threshold = threshold

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        edge_index, *weighted = self._guarded(x, edge_index[:, edge_index[0] != edge_index[1]])
        hidden = self.conv1(x, *weighted).relu()
        _, *weighted = self._guarded(hidden, edge_index)
        return self.conv2(dropout(hidden, 0.5, self.training), *weighted)

    def _guarded(self, states: Tensor, edges: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The edges that are kept, the same with loops, and the weights of those."""
        likeness = _dot_products(normalize(states), edges)
        edges, likeness = edges[:, likeness >= self.threshold], likeness[likeness >= self.threshold]
        shares = likeness / scatter(likeness, edges[1], dim_size=len(states))[edges[1]]
        own = 1 / (edges[1].bincount(minlength=len(states)) + 1)
        loops = indices(len(states), states).expand(2, -1)
        return edges, torch.cat([edges, loops], 1), torch.cat([shares, own]).exp()


class SoftMedian(Module):
    """Geisler et al. 2021: messages far from the weighted median get almost no weight.

    It weighs edges as a GCN does. The paper's PageRank weights would make every query a full pass.
    """

    def __init__(
        self, width: int, classes: int, hidden: int = 64, temperature: float = 1.0
    ) -> None:
        super().__init__()
        self.first, self.second = Linear(width, hidden), Linear(hidden, classes)
        self.temperature = temperature

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        edges, weights = gcn_norm(edge_index, num_nodes=len(x), dtype=x.dtype)
        order = edges[1].argsort(stable=True)
        edges, weights = edges[:, order], weights[order]
        hidden = self._aggregated(self.first(x), edges, weights).relu()
        return self._aggregated(self.second(dropout(hidden, 0.5, self.training)), edges, weights)

    def _aggregated(self, states: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        messages, sink = states[edges[0]], edges[1]
        median = messages.gather(0, _weighted_medians(messages.detach(), sink, weights))
        distance = (messages - median[sink]).norm(dim=1) / states.shape[1] ** 0.5
        trusted = weights * softmax(-distance / self.temperature, sink)
        scale = scatter(weights, sink) / scatter(trusted, sink)
        return scale[:, None] * scatter(trusted[:, None] * messages, sink)


def _weighted_medians(values: Tensor, sink: Tensor, weights: Tensor) -> Tensor:
    """(sinks, columns) The row that holds each median. Sinks are sorted, and none is missing."""
    counts = sink.bincount()
    first, medians = starts(counts), counts.new_empty(len(counts), values.shape[1])
    for count in counts.unique().tolist():
        nodes = (counts == count).nonzero()[:, 0]
        rows = first[nodes, None] + indices(count, sink)
        order = values[rows].argsort(dim=1)
        below = weights[rows, None].expand_as(order).gather(1, order).cumsum(1)
        # The allowance keeps rounding from choosing between two halves of equal weight.
        middle = (below < 0.4999 * below[:, -1:]).sum(1, keepdim=True)
        medians[nodes] = first[nodes, None] + order.gather(1, middle)[:, 0]
    return medians


def _dot_products(rows: Tensor, edges: Tensor) -> Tensor:
    """For each edge, the product of its ends' rows."""
    if rows.requires_grad or rows.count_nonzero() > rows.numel() / 5:
        parts = edges.split(max(_CELLS_AT_ONCE // rows.shape[1], 1), 1)
        return torch.cat([(rows[part[0]] * rows[part[1]]).sum(1) for part in parts])
    node, column = rows.nonzero(as_tuple=True)
    counts = node.bincount(minlength=len(rows))
    edge, place = unroll(counts[edges[0]])
    column = column[starts(counts)[edges[0]][edge] + place]
    products = rows[edges[0][edge], column] * rows[edges[1][edge], column]
    return scatter(products, edge, dim_size=edges.shape[1])
