"""A bound for linear networks of any depth, such as SGC.

With k hops, a score is the mean of some value over random walks of k steps back from the target.
A walk on the edited graph goes as on the clean one until it steps onto a fake, so each link can
change only the walks that visit its end: by diverting them, or by muting the node where they stop.
"""

import torch
from torch import Tensor

from feint.core.ragged import indices
from feint.core.rules import Rules
from feint.core.sparse import Sparse
from feint.proofs.layers import Field, Layer, Scheme


class Walks:
    """For scores Â^k (x @ passed + offset) + bias, with Â normalised as a GCN's is."""

    def __init__(self, rules: Rules, layer: Layer, hops: int) -> None:
        self._rules, self._layer, self._hops = rules, layer, hops
        adjacency = Scheme.SYMMETRIC.adjacency(rules.graph)
        self._degree = adjacency.degree.double()
        chances = (1 / self._degree).repeat_interleave(adjacency.degree)
        self._step = Sparse(adjacency.sources, chances, adjacency.degree, rules.graph.size)
        messages = Field(layer, Scheme.SYMMETRIC, adjacency, rules.graph.x).messages
        # With s steps to go from each node, the mean value where a walk stops.
        self._values = [messages * self._degree.rsqrt()[:, None]]
        for _ in range(hops):
            self._values.append(self._step @ self._values[-1])

    @property
    def scores(self) -> Tensor:
        return self._values[-1] * self._degree.sqrt()[:, None] + self._layer.bias

    def least_lead(self, target: int, label: int) -> float:
        rules, layer, fakes = self._rules, self._layer, self._rules.nodes
        rivals = indices(len(layer.bias), self._degree) != label

        def lead(scores: Tensor) -> Tensor:
            return scores[..., label, None] - scores[..., rivals]

        values, weights = [lead(each) for each in self._values], lead(layer.passed)
        worst_rows = rules.rows.upper_bound(-weights.T)[0]
        least_row = worst_rows.times(weights).diagonal() + lead(layer.offset)
        least_degree = 1 + (rules.direction == "both")
        at_fake = torch.minimum(*(least_row / d**0.5 for d in (least_degree, rules.edges + 1)))
        degree = self._degree[:, None]
        muted = values[0] * (degree / (degree + fakes)).sqrt()
        worst = at_fake.minimum(values[0].minimum(muted).amin(0))

        visits, harm = torch.zeros_like(degree), torch.zeros_like(values[0])
        visits[target] = 1
        for left in range(self._hops, 0, -1):
            harm += visits / (degree + 1) * (values[left] - (worst if left > 1 else at_fake)).relu()
            visits = self._step.T @ visits
        harm += visits * (1 - (degree / (degree + 1)).sqrt()) * values[0].relu()
        harm *= rules.may_link(rules.graph.nodes[[target]], rules.graph.nodes[None])[0, :, None]
        mean = values[-1][target] - fakes * harm.topk(min(rules.edges, len(harm)), 0).values.sum(0)
        scale = (degree[target] + fakes * (mean < 0)).sqrt()
        return float((scale * mean + lead(layer.bias)).min())
