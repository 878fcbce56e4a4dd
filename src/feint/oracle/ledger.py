"""The harness's own record of an audit: what was asked, and what came of it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from feint.core.edits import Edits
from feint.core.errors import RuleError
from feint.core.ragged import indices, lowest_of_each, where
from feint.core.rules import Rules
from feint.oracle.engine import Engine, Objective
from feint.oracle.paths import Path

_UNBEATEN = 2**62


class InexactError(Exception):
    """A fast path gave an answer that the full graph does not."""


@dataclass
class Allowance:
    allowed: int = 0
    spent: int = 0


class Ledger:
    """Checks, counts and answers queries, and keeps each target's smallest flipping edit.

    Tensors here have one entry a target, in the order of `targets`.
    """

    def __init__(
        self,
        engine: Engine,
        rules: Rules,
        targets: Tensor,
        setup: Allowance | None = None,
        reference: Path | None = None,
    ) -> None:
        self.engine, self.rules, self.targets = engine, rules, targets
        self.victim = engine.victim
        self.clean_labels = self.victim.labels(self.victim.clean)
        self.spent, self.allowed, self.setup = torch.zeros_like(targets), 0, setup or Allowance()
        self.found_after, self.metered = torch.zeros_like(targets), True
        self.failed = torch.zeros_like(targets, dtype=torch.bool)
        self.claims = rules.blank(targets)
        self.claim_size = torch.full_like(targets, _UNBEATEN)
        self.on_query: Callable[[], None] | None = None
        self._place = torch.full_like(rules.graph.nodes, -1)
        self._place[targets] = indices(len(targets), targets)
        self._reference = Engine(self.victim, reference or engine.path)
        self._next_spot_check = 0

    @property
    def claimed(self) -> Tensor:
        return self.claim_size < _UNBEATEN

    @property
    def total(self) -> int:
        return self.setup.spent + int(self.spent.sum())

    def places(self, targets: Tensor) -> Tensor:
        places = self._place[targets]
        if (places < 0).any():
            raise RuleError("an edit is aimed at a node that is not under attack")
        return places

    def ask(
        self, edits: Edits, *, setup: bool = False, objective: Objective | None = None
    ) -> tuple[Tensor, Tensor]:
        """Outputs and gradients. Where the model fails, the attack sees the clean answer."""
        if len(edits):
            self.rules.check(edits)
        if self.metered:
            self._charge(edits, setup)
        if objective is None:
            outputs, gradients = self.engine.outputs(edits), edits.rows.values[..., :0]
        else:
            outputs, gradients = self.engine.gradients(edits, objective)
        broken = outputs.isnan().any(1)
        self._spot_check(edits, outputs, broken)
        outputs[broken] = self.victim.clean[edits.targets[broken]]
        if not setup:
            self.failed[self._place[edits.targets[broken]]] = True
            flips = self.victim.labels(outputs) != self.clean_labels[edits.targets]
            self.keep_smallest(edits[where(flips)])
            self.found_after = self.spent.where(
                self.claimed & (self.found_after == 0), self.found_after
            )
        self.report_progress()
        return outputs, gradients

    def report_progress(self) -> None:
        if self.on_query:
            self.on_query()

    def _charge(self, edits: Edits, setup: bool) -> None:
        if setup:
            if self.setup.spent + len(edits) > self.setup.allowed:
                raise RuleError("it asked for more set-up queries than `prepare` has left")
            self.setup.spent += len(edits)
            return
        spent = self.spent + self.places(edits.targets).bincount(minlength=len(self.targets))
        if (spent > self.allowed).any():
            raise RuleError("it asked more about a target than it has queries left")
        self.spent = spent

    def _spot_check(self, edits: Edits, outputs: Tensor, broken: Tensor) -> None:
        """Each time the queries double, or more seldom on a large graph, repeat one elsewhere."""
        if self.engine.path is self._reference.path or self.total < self._next_spot_check:
            return
        self._next_spot_check = (32 if self.rules.graph.is_large else 2) * self.total
        last = where(~broken)[-1:]
        if self.victim.differ(outputs[last], self._reference.outputs(edits[last])).any():
            raise InexactError

    def keep_smallest(self, flips: Edits) -> None:
        if not len(flips):
            return
        rules = self.rules
        fakes, edges = flips.sizes(rules.graph.size)
        size, places = fakes * (rules.nodes * rules.edges + 1) + edges, self._place[flips.targets]
        best = lowest_of_each(places, size)
        best = best[size[best] < self.claim_size[places[best]]]
        self.claim_size[places[best]] = size[best]
        self.claims[places[best]] = flips[best].padded(rules.nodes, rules.edges, rules.rows.entries)
