"""All that an attack can see and do."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from feint.core.dice import Dice
from feint.core.edits import Edits
from feint.core.errors import RuleError
from feint.core.threat import Access, grants
from feint.oracle.engine import Objective
from feint.oracle.ledger import Ledger


@dataclass(frozen=True)
class Answers:
    """The model's answer for the target of each edit."""

    labels: Tensor
    flipped: Tensor
    _scores: Tensor | None

    def __getitem__(self, index: Tensor) -> "Answers":
        scores = None if self._scores is None else self._scores[index]
        return Answers(self.labels[index], self.flipped[index], scores)

    @property
    def scores(self) -> Tensor:
        """(edits, classes), on the scale of logits."""
        if self._scores is None:
            raise RuleError("it read scores, but its access is 'labels'")
        return self._scores


class Oracle:
    """An attack's view of the model. Any query that flips its target is noted as a find.

    Attributes:
        graph: The clean graph, without labels.
        rules: What is legal.
        dice: The attack's own random streams.
        notes: What earlier attacks of the same audit have learnt, by name.
        rehearsal: Where set-up queries are cheapest: this oracle, or one on a sample of the graph.
    """

    def __init__(
        self,
        ledger: Ledger,
        access: Access,
        dice: Dice,
        notes: dict[str, Any],
        smaller: Ledger | None = None,
    ) -> None:
        self._ledger, self.access = ledger, access
        self.rules, self.graph = ledger.rules, ledger.rules.graph
        self.dice, self.notes = dice, notes
        self.rehearsal: Oracle = Oracle(smaller, access, dice, notes) if smaller else self

    @cached_property
    def clean(self) -> Answers:
        """The free answers for every node of the clean graph."""
        return self._answers(self.graph.nodes, self._ledger.victim.clean.clone())

    @property
    def setup_left(self) -> int:
        return self._ledger.setup.allowed - self._ledger.setup.spent

    def left(self, targets: Tensor) -> Tensor:
        """The queries that may still be spent on each target."""
        places = self._ledger.places(targets)
        return (self._ledger.allowed - self._ledger.spent[places]) * ~self._ledger.failed[places]

    def standing(self, targets: Tensor) -> Tensor:
        """Which targets have not flipped and have queries left."""
        return ~self._ledger.claimed[self._ledger.places(targets)] & (self.left(targets) > 0)

    def finds(self, targets: Tensor) -> Edits:
        """The smallest edit that has flipped each target."""
        return self._ledger.claims[self._ledger.places(targets)]

    def closest(self, targets: Tensor) -> tuple[Edits, Tensor]:
        """The edit that has come nearest to flipping each target, and its scores, or NaN."""
        places = self._ledger.places(targets)
        answers = self._answers(targets, self._ledger.outputs[places])
        return self._ledger.closest[places], answers.scores

    def ask(self, edits: Edits) -> Answers:
        """Each edit costs its target one query. Edits with one wiring are fastest side by side."""
        return self._answers(edits.targets, self._ledger.ask(edits)[0])

    def probe(self, edits: Edits) -> Answers:
        """Ask about any nodes, out of the set-up budget. Flips found this way do not count."""
        return self._answers(edits.targets, self._ledger.ask(edits, setup=True)[0])

    def slopes(self, edits: Edits, objective: Objective) -> tuple[Answers, Tensor]:
        """As `ask`, with the objective's gradient for each fake's row: (edits, fakes, columns)."""
        if not grants(self.access, "white-box"):
            raise RuleError(f"it asked for gradients, but its access is {self.access!r}")
        outputs, gradients = self._ledger.ask(edits, objective=objective)
        return self._answers(edits.targets, outputs), gradients

    def report_progress(self) -> None:
        """For long work between queries, which do this themselves."""
        self._ledger.report_progress()

    def _answers(self, nodes: Tensor, outputs: Tensor) -> Answers:
        victim = self._ledger.victim
        labels = victim.labels(outputs)
        scores = victim.scores(outputs) if grants(self.access, "scores") else None
        return Answers(labels, torch.ne(labels, self._ledger.clean_labels[nodes]), scores)
