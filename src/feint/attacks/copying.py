"""Fakes that are copies of real rows: on a table, the strong simple attack."""

import torch
from torch import Tensor

from feint.attacks.base import Attack
from feint.attacks.sites import anchors
from feint.core.edits import Rows
from feint.core.ragged import indices, rank_within, unroll
from feint.oracle.oracle import Oracle

_POOL, _TRIALS_EACH = 400, 5
_FIRST_ROUND, _LARGEST_ROUND = 4, 64
_TARGETS_AT_ONCE = 1024


class Copies:
    """Real rows, from all classes alike, with what each seems to do to each class's score."""

    def __init__(self, oracle: Oracle) -> None:
        rules, labels = oracle.rules, oracle.clean.labels
        nodes = oracle.dice.split("pool").shuffled(oracle.graph.nodes)
        nodes = nodes[rank_within(labels[nodes]).argsort(stable=True)[:_POOL]]
        self.rows, self._labels = rules.rows.project(oracle.graph.rows(nodes)), labels[nodes]
        self._effects = None
        if oracle.access != "labels":
            self._effects = _tried(oracle.rehearsal, self.rows)
            if self._effects is None:
                self._effects = oracle.clean.scores[nodes]

    def ranked(self, own: Tensor, rivals: Tensor | None) -> Tensor:
        """(targets, pool) The rows, from the likeliest to move each target to its rival."""
        if self._effects is None or rivals is None:
            return (self._labels == own[:, None]).argsort(dim=1, stable=True)
        return (self._effects[:, own] - self._effects[:, rivals]).T.argsort(dim=1, stable=True)


class Copying(Attack):
    """Every fake copies one real row and links to the target. The likeliest rows go first."""

    name = "copy"
    queries = 200
    setup_queries = _POOL * _TRIALS_EACH

    def prepare(self, oracle: Oracle) -> None:
        self._copies = oracle.notes["copies"] = Copies(oracle)

    def run(self, oracle: Oracle, targets: Tensor) -> None:
        rules = oracle.rules
        for group in targets.split(_TARGETS_AT_ONCE):
            own, rivals = oracle.clean.labels[group], None
            if oracle.access != "labels":
                rivals = oracle.clean.scores[group].scatter(1, own[:, None], -torch.inf).argmax(1)
            order, ends, tried = self._copies.ranked(own, rivals), anchors(rules, group), 0
            while tried < order.shape[1] and oracle.standing(group).any():
                size = min(
                    max(tried, _FIRST_ROUND if oracle.graph.is_large else 1),
                    _LARGEST_ROUND,
                    order.shape[1] - tried,
                )
                owner, attempt = unroll(
                    (oracle.left(group) * oracle.standing(group)).clamp(max=size)
                )
                rows = self._copies.rows[order[owner, tried + attempt]].for_fakes(rules.nodes)
                links = ends[owner, None, None].repeat(1, rules.nodes, 1)
                oracle.ask(rules.edits(group[owner], rows, links))
                tried += size


def _tried(oracle: Oracle, rows: Rows) -> Tensor | None:
    """(rows, classes) Their effects on a few nodes, or `None` without set-up queries for that."""
    count = len(rows.values)
    if not (trials := min(oracle.setup_left // count, _TRIALS_EACH)):
        return None
    nodes = oracle.dice.split("trials").each(trials).below(oracle.graph.size)
    copies = rows[indices(count, nodes).repeat(trials)].for_fakes(1)
    links = anchors(oracle.rules, nodes).repeat_interleave(count)[:, None, None]
    scores = oracle.probe(oracle.rules.edits(nodes.repeat_interleave(count), copies, links)).scores
    changes = scores.view(trials, count, -1)
    changes = changes - changes.mean(1, keepdim=True)
    # A node of high degree moves little, but tells as much about the rows.
    return (changes / changes.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)).mean(0)
