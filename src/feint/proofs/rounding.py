"""How far rounding can take the model's scores from their exact values, under any legal edit.

A sum of n terms in floating point is off by at most n u times the sum of their absolute values,
where u is half the machine epsilon. So each step is run on absolute values, for a bound on the
size of every number, and errors are carried forward beside those. A ReLU makes neither larger.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from feint.core.proofs import NotUnderstoodError
from feint.core.rules import Rules
from feint.core.sparse import Sparse
from feint.proofs.layers import Scheme
from feint.proofs.reading import Structure

# Roundings in a step beside those of its sums: edge weights, divisions, roots and biases.
_OTHER_ROUNDINGS = 8
_ROWS_AT_ONCE = 2**12


@dataclass(frozen=True)
class _Bounds:
    """[nodes + 1, units] each. The last row stands for any fake."""

    sizes: Tensor
    errors: Tensor


def rounding_errors(structure: Structure, rules: Rules) -> Tensor:
    """[nodes] A bound on the error of any logit. Raises if a legal row could overflow."""
    unit = structure.precision / 2
    is_double = structure.precision == torch.finfo(torch.float64).eps
    largest = torch.finfo(torch.float64 if is_double else torch.float32).max / 4
    aggregation, inputs = _Aggregation(structure.scheme, rules), None
    peak = max(float(rules.rows.magnitudes.max()), _largest_value(rules.graph.x))
    for part in structure.parts:
        own = _times(inputs, part.kept.abs(), rules)
        sizes, errors = own.sizes + part.bias.abs(), own.errors
        terms = _OTHER_ROUNDINGS + ((part.passed != 0) | (part.kept != 0)).sum(0)
        if part.propagates:
            messages = _times(inputs, part.passed.abs(), rules)
            sizes = sizes + aggregation(messages.sizes)
            errors = errors + aggregation(messages.errors)
            terms = terms + aggregation.terms[:, None]
            # A mean is a sum before it is divided, and may be taken before the weights or after.
            peak = max(peak, float(messages.sizes.max())) * float(aggregation.terms.max())
        if not (peak < largest and sizes.max() < largest):
            raise NotUnderstoodError("a legal row is so large that its numbers could overflow")
        inputs, peak = _Bounds(sizes, errors + terms * unit * sizes), float(sizes.max())
    assert inputs is not None
    return inputs.errors[:-1].amax(1)


def _largest_value(x: Tensor) -> float:
    least, most = (x.values() if x.is_sparse else x).aminmax()
    return max(-float(least), float(most))


def _times(inputs: _Bounds | None, weights: Tensor, rules: Rules) -> _Bounds:
    """`None` stands for the features, which are exact."""
    if inputs is not None:
        return _Bounds(inputs.sizes @ weights, inputs.errors @ weights)
    x, domain = rules.graph.x, rules.rows
    if x.is_sparse:
        real = [Sparse.of(x.abs()) @ weights]
    else:
        real = [rows.abs().double() @ weights for rows in x.split(_ROWS_AT_ONCE)]
    # A row of words has only so many of them.
    fake = (domain.magnitudes[:, None] * weights).topk(domain.entries, 0).values.sum(0, True)
    sizes = torch.cat([*real, fake])
    return _Bounds(sizes, sizes.new_zeros(()).expand_as(sizes))


class _Aggregation:
    """At least the weighted sum of a node's neighbours' values, none negative, after any edit.

    An edit only raises degrees, so no real edge's weight grows.
    """

    def __init__(self, scheme: Scheme, rules: Rules) -> None:
        self._scheme, self._rules = scheme, rules
        adjacency = scheme.adjacency(rules.graph)
        self._degree = degree = adjacency.degree.double()
        weights = scheme.at_source(degree)[adjacency.sources]
        self._matrix = Sparse(adjacency.sources, weights, adjacency.degree, len(degree))
        self._fake_degree = degree.new_full((1, 1), rules.edges + scheme.loops)
        self.terms = torch.cat([degree + rules.nodes, self._fake_degree[0]])

    def __call__(self, values: Tensor) -> Tensor:
        """[nodes + 1, units] to the same."""
        at_sink, degree, fakes = self._scheme.at_sink, self._degree[:, None], self._rules.nodes
        real = at_sink(degree) * (self._matrix @ values[:-1])
        real += fakes * at_sink(degree + fakes) * values[-1]
        fake = self._fake_degree * at_sink(self._fake_degree) * values.amax(0)
        return torch.cat([real, fake])
