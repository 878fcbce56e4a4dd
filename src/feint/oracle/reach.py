"""Measuring how far a model looks, by disturbing a graph and watching which answers move."""

from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from feint.core.clock import check_time
from feint.core.dice import Dice
from feint.core.domains import FeatureDomain
from feint.core.errors import ModelError
from feint.core.graph import Graph
from feint.core.ragged import indices, lowest_of_each, where
from feint.oracle.victim import Victim

# A model that looks this far, or across components, is treated as looking everywhere.
HORIZON = 24
_CHAINS = 32
_REAL_SOURCES = 8
_PROTOTYPES = 24
_LOUD = 1e4
_NOISE = 4e-6


@dataclass(frozen=True)
class Reach:
    """The most hops from which a node's features, and its mere presence, can change an answer.

    They differ where edges are normalised: a two-layer GCN has features 2 and presence 3.
    `outward` is whether an edge that leaves a node can change an answer, other than at its end.
    """

    features: int
    presence: int
    outward: bool = False

    def widened(self) -> "Reach":
        return Reach(self.features + 1, self.presence + 1)

    def at_least(self, other: "Reach") -> "Reach":
        features, presence = max(self.features, other.features), max(self.presence, other.presence)
        return Reach(features, presence, self.outward)


def measure_reach(victim: Victim, graph: Graph, domain: FeatureDomain, dice: Dice) -> Reach | None:
    """The reach that probes show, or `None` if it is not local. A rare rule can reach farther.

    Raises if the model cannot see fakes at all.
    """
    graph = replace(graph, x=graph.rows(graph.nodes)) if graph.x.is_sparse else graph
    probe = _Probe(victim, graph, domain, dice)
    _refuse_remembered_edges(victim, graph, dice)
    features = presence = 0
    for rows in probe.disturbed_rows:
        check_time()
        with suppress(ModelError):  # A model may refuse rows that are out of range.
            disturbed = replace(probe.graph, x=rows)
            outputs = victim.on(disturbed)
            features = max(features, probe.farthest_change(outputs, probe.outputs))
            wired = victim.on(probe.with_spares_attached(disturbed))
            presence = max(presence, probe.farthest_change(wired, outputs) + 1)
    # A changed degree seldom changes a label, so labels cannot rule it out.
    presence = max(presence, features + victim.gives_labels)
    try:
        outward = (
            probe.farthest_change(victim.on(probe.with_spares_listening()), probe.outputs) >= 0
        )
    except ModelError:  # It refuses one-way edges, which are what an overlay is made of.
        outward = True
    return Reach(features, presence, outward) if presence < HORIZON else None


def _refuse_remembered_edges(victim: Victim, graph: Graph, dice: Dice) -> None:
    """Without edges, nodes with the same row must get the same label."""
    kinds = dice.shuffled(graph.nodes) % _PROTOTYPES
    rows = graph.x[dice.each(_PROTOTYPES).below(graph.size)]
    no_values = {name: values[:0] for name, values in graph.edge_values.items()}
    # Loud rows come first: they drown out a harmless per-node term, and they vary the labels.
    for prototypes in (_loud(rows), rows):
        try:
            outputs = victim.on(Graph(prototypes[kinds], graph.edge_index[:, :0], no_values))
        except ModelError:  # It refuses such rows, or needs at least one edge.
            continue
        twins = outputs[lowest_of_each(kinds, kinds)[kinds]]
        if (
            victim.differ(outputs, twins) & (victim.labels(outputs) != victim.labels(twins))
        ).sum() > graph.size / 100:
            raise ModelError(
                "the model tells equal nodes apart when it is given no edges, so it remembers the "
                "graph, and would ignore fakes and look robust. Build its layers with "
                "cached=False, pass edge_index through to all of them, and use no embedding table"
            )
        return


def _loud(rows: Tensor) -> Tensor:
    """Rows so large that they change even a label from afar. Every third one is negated."""
    return rows * torch.where(indices(len(rows), rows) % 3 == 0, -_LOUD, _LOUD)[:, None]


class _Probe:
    """The graph with long chains beside it, since the real one may be too small to show a reach."""

    def __init__(self, victim: Victim, graph: Graph, domain: FeatureDomain, dice: Dice) -> None:
        self._victim = victim
        chains = graph.size + indices(_CHAINS * HORIZON, graph.x).view(_CHAINS, HORIZON)
        real = dice.shuffled(where(graph.around.degree > 0))[
            : min(_REAL_SOURCES, graph.size // 4 + 1)
        ]
        self._sources = torch.cat([real, chains[:, 0]])
        donors = dice.each(_CHAINS).each(HORIZON).below(graph.size)
        donors[::2] = donors[::2, :1]  # Like rows, for models that cut edges between unlike ones.
        links = torch.stack([chains[:, :-1].flatten(), chains[:, 1:].flatten()])
        chained = self._extended(graph, graph.x[donors.flatten()], links)

        strangers = graph.x[dice.each(len(self._sources)).below(graph.size)]
        spares = torch.cat([chained.x[self._sources], strangers])
        self._spares = chained.size + indices(len(spares), spares)
        self.graph = self._extended(chained, spares, links[:, :0])
        self._distance = self.graph.distances(self._sources, HORIZON)
        try:
            self.outputs = victim.on(self.graph)
        except ModelError as error:
            raise ModelError(
                f"the model cannot take new nodes: {error}. It probably holds something for each "
                "node, such as an embedding table or a layer with cached=True. Audit a model that "
                "computes its scores from x and edge_index alone"
            ) from error
        mixed = (strangers + self.graph.x[self._sources]) / 2
        # Legal rows at the corners of the domain trigger rules that no real row does.
        corners = domain.best(dice.each(len(self._sources)).logistic(graph.width))
        self.disturbed_rows = [
            self.graph.x.index_copy(0, self._sources, rows)
            for rows in (strangers, _loud(mixed), corners.dense(graph.width))
        ]

    def with_spares_attached(self, graph: Graph) -> Graph:
        links = torch.stack([self._spares, self._sources.repeat(2)])
        return self._extended(graph, graph.x[:0], links)

    def with_spares_listening(self) -> Graph:
        graph, links = self.graph, torch.stack([self._sources.repeat(2), self._spares])
        return graph.extended(graph.x[:0], links, graph.values_of(graph.heaviest_edge))

    def farthest_change(self, outputs: Tensor, before: Tensor) -> int:
        changed = self._victim.differ(outputs, before, _NOISE).index_fill_(0, self._spares, False)
        return int(self._distance[changed].max()) if changed.any() else -1

    @staticmethod
    def _extended(graph: Graph, rows: Tensor, links: Tensor) -> Graph:
        return graph.extended(
            rows, torch.cat([links, links.flip(0)], 1), graph.values_of(graph.heaviest_edge)
        )
