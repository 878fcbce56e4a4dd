"""The attacks that climb on the victim's own scores."""

from dataclasses import replace

import torch
from torch import Tensor

from feint.attacks.base import Attack
from feint.attacks.search.climb import Climb
from feint.attacks.search.guide import Guide
from feint.attacks.search.lessons import taught_by_scores
from feint.core.edits import Edits
from feint.core.ragged import where
from feint.oracle.oracle import Oracle

_CELLS_AT_ONCE = 2**23
# A miss is worth more queries if it left under this share of the margin.
_NEAR = 0.5


def lead(scores: Tensor, own: Tensor, rivals: Tensor) -> Tensor:
    """How far each row's own class is ahead of its rival."""
    return (scores.gather(1, own[:, None]) - scores.gather(1, rivals[:, None]))[:, 0]


def groups(oracle: Oracle, targets: Tensor, tries: int = 1) -> tuple[Tensor, ...]:
    """The targets, in groups whose dense rows fit in memory."""
    cells = oracle.rules.nodes * (oracle.graph.width + (oracle.rules.edges + 32) ** 2)
    return targets.split(max(oracle.graph.at_once(_CELLS_AT_ONCE) // (tries * cells), 1))


class VictimJudge:
    def __init__(self, oracle: Oracle, with_slopes: bool) -> None:
        self._oracle, self._with_slopes = oracle, with_slopes

    def left(self, targets: Tensor) -> Tensor:
        return self._oracle.left(targets) * self._oracle.standing(targets)

    def __call__(self, edits: Edits, rivals: Tensor) -> tuple[Tensor, Tensor | None]:
        own = self._oracle.clean.labels[edits.targets]
        if not self._with_slopes:
            return lead(self._oracle.ask(edits).scores, own, rivals), None
        answers, slopes = self._oracle.slopes(
            edits, lambda which, scores: -lead(scores, own[which], rivals[which])
        )
        return lead(answers.scores, own, rivals), slopes


class Probing(Attack):
    """Learns what each column does from a few queries, then climbs on rows and wiring."""

    name = "probing"
    access = "scores"
    queries = 170
    setup_queries = 8000

    def prepare(self, oracle: Oracle) -> None:
        self._guide = oracle.notes["guide"] = taught_by_scores(oracle.rehearsal).moved_to(oracle)

    def run(self, oracle: Oracle, targets: Tensor) -> None:
        for group in groups(oracle, targets):
            Climb(oracle.rules, self._guide, VictimJudge(oracle, False), group, oracle.dice).run()


class Polishing(Attack):
    """Climbs on from the closest miss, where that closed most of the margin.

    Trees and other rough models have many columns to get right one by one, which takes more
    queries than every target could be given.
    """

    name = "polishing"
    access = "scores"
    queries = 2000

    def prepare(self, oracle: Oracle) -> None:
        self._guide = oracle.notes["guide"]

    def run(self, oracle: Oracle, targets: Tensor) -> None:
        for group in groups(oracle, targets):
            edits, scores = oracle.closest(group)
            own = oracle.clean.labels[group]
            rivals = scores.scatter(1, own[:, None], -torch.inf).argmax(1)
            margins = lead(scores, own, rivals)
            near = where(margins < _NEAR * lead(oracle.clean.scores[group], own, rivals))
            if len(near):
                judge, rivals = VictimJudge(oracle, False), rivals[near, None]
                climb = Climb(oracle.rules, self._guide, judge, group[near], oracle.dice, rivals)
                # A fake that had no edge may have no row yet.
                rows = oracle.rules.rows.project(edits.rows[near].dense(oracle.graph.width))
                climb.go_on_from(replace(edits[near], rows=rows), margins[near])


class Gradient(Attack):
    """Climbs on rows and wiring, with the victim's gradients choosing the rows."""

    name = "gradient"
    access = "white-box"
    queries = 300

    def prepare(self, oracle: Oracle) -> None:
        self._guide = Guide.from_clean_scores(oracle.rehearsal).moved_to(oracle)

    def run(self, oracle: Oracle, targets: Tensor) -> None:
        for group in groups(oracle, targets):
            Climb(oracle.rules, self._guide, VictimJudge(oracle, True), group, oracle.dice).run()
