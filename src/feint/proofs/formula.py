"""Answering queries from a network's own formula, at a cost that follows only the target's degree.

An unchanged model has to be shown every edge within three hops, and near a hub that is most of a
large graph. The formula reads each neighbour's sum from the clean graph, and corrects it.
"""

from collections.abc import Iterator
from functools import cached_property, partial

import torch
from torch import Tensor

from feint.core.edits import Edits
from feint.core.ragged import indices, spans, starts, unroll, where
from feint.core.rules import Rules
from feint.oracle.edited import Edited
from feint.oracle.paths import Batch, Path
from feint.oracle.victim import Victim
from feint.proofs.layers import Field
from feint.proofs.reading import read_structure


class Formula(Path):
    name = "formula"

    def __init__(self, victim: Victim, rules: Rules) -> None:
        """Raises `NotUnderstoodError`."""
        super().__init__(rules.graph, rules.direction)
        self._structure, self._dtype = read_structure(victim, self.graph), victim.clean.dtype
        self._scheme, (self._first, self._last) = (
            self._structure.scheme,
            self._structure.two_layers(),
        )
        self._adjacency = self._scheme.adjacency(self.graph)
        self._field = Field(self._first, self._scheme, self._adjacency, self.graph.x)

    def describe(self) -> str:
        return "Queries were answered from the formula of the model's layers, with its weights."

    def edges_met(self, edits: Edits) -> Tensor:
        slots = edits.links[0].numel() if len(edits) else 0
        return (self._adjacency.degree[edits.targets] + slots + 1) * (slots + 1)

    def batches(self, edits: Edits) -> Iterator[Batch]:
        units, fakes = len(self._first.bias), edits.links.shape[1]
        cells = self.edges_met(edits) * units // 2 + fakes * self.graph.width
        for span in spans(cells, self.batch_cells):
            numbers = indices(len(edits), cells)[span]
            rows, none = indices(len(numbers) * fakes, cells), numbers[:0]
            makers, nodes = numbers[rows // fakes], self.graph.size + rows % fakes
            formula = partial(self._scores, Edited(self._adjacency, edits[span], self.direction))
            yield Batch(numbers, none, nodes, rows, makers, none, none, formula)

    def _scores(self, edited: Edited, fakes: Tensor) -> Tensor:
        scheme, field, first, size = self._scheme, self._field, self._first, self.graph.size
        fakes = fakes.double()
        messages, kept = fakes @ first.passed + first.offset, fakes @ first.kept + first.bias

        def values(keys: Tensor, of_real: Tensor, of_fakes: Tensor) -> Tensor:
            view, node = edited.split(keys)
            fake = where(node >= size)
            rows = view[fake] * (edited.stride - size) + node[fake] - size
            return of_real[node.clamp(max=size - 1)].index_copy(0, fake, of_fakes[rows])

        def degrees(keys: Tensor) -> Tensor:
            loops = fakes.new_full((len(fakes),), scheme.loops)
            return values(keys, field.degree, loops) + edited.new_edges(keys)[1]

        owner, sources, _ = edited.entering(edited.targets)
        readers = torch.cat([edited.targets, sources])
        degree = degrees(readers)
        looped = values(readers, field.sums, messages * scheme.loops)
        is_fake = (edited.split(readers)[1] >= size)[:, None]
        sums = (looped * scheme.at_source(degree)[:, None]).where(is_fake, looped)
        reader, senders = edited.new_sources(readers)
        sent = scheme.at_source(degrees(senders))[:, None] * values(
            senders, field.messages, messages
        )
        sums = sums.index_add(0, reader, sent)
        if scheme.loops:
            sums = sums.index_add(0, *self._thinning(edited, readers))

        hidden = values(readers, field.own, kept) + scheme.at_sink(degree)[:, None] * sums
        hidden, count = hidden.relu() if first.rectified else hidden, len(edited.targets)
        passed = (scheme.at_source(degree)[:, None] * hidden)[count:] @ self._last.passed
        received = passed.new_zeros(count, passed.shape[1]).index_add(0, owner, passed)
        logits = scheme.at_sink(degree[:count, None]) * received + hidden[:count] @ self._last.kept
        return self._structure.squashed(logits + self._last.bias).to(self._dtype)

    def _thinning(self, edited: Edited, readers: Tensor) -> tuple[Tensor, Tensor]:
        """Which readers hear a real node that gained edges, and what its weaker message changes."""
        size, field, weight = self.graph.size, self._field, self._scheme.at_source
        keys, gained = edited.new_sinks.unique_consecutive(return_counts=True)
        view, node = edited.split(keys)
        view, node, gained = view[node < size], node[node < size], gained[node < size]
        counts, (own_view, own_node) = (
            view.bincount(minlength=len(edited.targets)),
            edited.split(readers),
        )
        reader, place = unroll(counts[own_view] * (own_node < size))
        linked = starts(counts)[own_view[reader]] + place
        pairs = own_node[reader] * size + node[linked]
        first = torch.searchsorted(self._edge_keys, pairs)
        heard = where(self._edge_keys[first.clamp(max=len(self._edge_keys) - 1)] == pairs)
        times = torch.searchsorted(self._edge_keys, pairs[heard], right=True) - first[heard]
        node, gained = node[linked[heard]], gained[linked[heard]]
        change = times * (weight(field.degree[node] + gained) - weight(field.degree[node]))
        return reader[heard], change[:, None] * field.messages[node]

    @cached_property
    def _edge_keys(self) -> Tensor:
        sinks = torch.repeat_interleave(self._adjacency.degree)
        return (sinks * self.graph.size + self._adjacency.sources).sort().values
