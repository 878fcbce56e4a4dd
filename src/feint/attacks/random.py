"""The simplest attack, and the floor for all others."""

import torch
from torch import Tensor

from feint.attacks.base import Attack
from feint.attacks.sites import anchors
from feint.core.ragged import spans, unroll
from feint.oracle.oracle import Oracle

_FIRST_ROUND, _LARGEST_ROUND = 4, 256
_ENTRIES_AT_ONCE = 2**19


class Random(Attack):
    """Legal random fakes, each with one edge to the target, until its queries run out."""

    name = "random"

    def run(self, oracle: Oracle, targets: Tensor) -> None:
        rules, tried, size = oracle.rules, 0, _FIRST_ROUND
        ends = anchors(rules, targets)
        while (standing := oracle.standing(targets)).any():
            targets, ends = targets[standing], ends[standing]
            counts = oracle.left(targets).clamp(max=size)
            for span in spans(
                counts * rules.nodes * rules.rows.entries, rules.graph.at_once(_ENTRIES_AT_ONCE)
            ):
                owner, attempt = unroll(counts[span])
                aimed = targets[span].take(owner)
                dice = oracle.dice.split(aimed, tried + attempt).each(rules.nodes)
                links = torch.take(ends[span], owner)[:, None, None].repeat(1, rules.nodes, 1)
                oracle.ask(rules.edits(aimed, rules.rows.sample(dice), links))
            # Small rounds first, so that an easy target is not charged for a large one.
            tried, size = tried + size, min(2 * size, _LARGEST_ROUND)
