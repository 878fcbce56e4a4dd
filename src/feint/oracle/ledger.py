"""The harness's own record of an audit: what was asked, and what came of it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from feint.core.clock import check_time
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
    """Checks, counts and answers queries, and keeps each target's best edit.

    Tensors here have one entry a target, in the order of `targets`.

    Args:
        reference: Where some queries are repeated, as a check on the engine.
        trusted: Where a flip is repeated before it counts, if rounding alone could undo it.

    Attributes:
        claims: The smallest edit that flips each target, if it is `claimed`.
        closest: The edit that came nearest to that, for the others.
        outputs: The model's outputs under that edit, or NaN if there is none.
        changed: Whether that edit is new since this was last cleared.
        moved: Whether any edit has changed the target's outputs.
    """

    def __init__(
        self,
        engine: Engine,
        rules: Rules,
        targets: Tensor,
        setup: Allowance | None = None,
        reference: Path | None = None,
        trusted: Path | None = None,
    ) -> None:
        self.engine, self.rules, self.targets = engine, rules, targets
        self.victim = engine.victim
        self.clean_labels = self.victim.labels(self.victim.clean)
        self.spent, self.allowed, self.setup = torch.zeros_like(targets), 0, setup or Allowance()
        self.found_after, self.metered = torch.zeros_like(targets), True
        self.failed = torch.zeros_like(targets, dtype=torch.bool)
        self.claims, self.closest = rules.blank(targets), rules.blank(targets)
        self.outputs = torch.full_like(self.victim.clean[targets], torch.nan)
        self.changed, self.moved = self.failed.clone(), self.failed.clone()
        self.spot_checks = torch.zeros_like(targets)
        self._least_margin = torch.full_like(targets, torch.inf, dtype=torch.float32)
        self.claim_size = torch.full_like(targets, _UNBEATEN)
        self.on_query: Callable[[], None] | None = None
        self._place = torch.full_like(rules.graph.nodes, -1)
        self._place[targets] = indices(len(targets), targets)
        self._reference = Engine(self.victim, reference or engine.path)
        self._trusted = Engine(self.victim, trusted or engine.path)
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
        check_time()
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
            self._settle_ties(edits, outputs)
            self.keep_best(edits, outputs)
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
        places = self._place[edits.targets[last]]
        self.spot_checks[places[places >= 0]] += 1

    def _settle_ties(self, edits: Edits, outputs: Tensor) -> None:
        """Give the trusted answer to each flip that is so close that rounding may have made it."""
        if self._trusted.path is self.engine.path:
            return
        flips = where(self.victim.labels(outputs) != self.clean_labels[edits.targets])
        ties = flips[self.victim.nearly_tied(outputs[flips])]
        while len(ties):
            smaller = self._sizes(edits[ties]) < self.claim_size[self._place[edits.targets[ties]]]
            if not len(ties := ties[smaller]):
                return
            tie, ties = ties[:1], ties[1:]
            outputs[tie] = self._trusted.outputs(edits[tie])
            self.keep_best(edits[tie], outputs[tie])

    def keep_best(self, edits: Edits, outputs: Tensor) -> None:
        """Note each edit that flips its target with less, or that comes closer to flipping it."""
        victim, places = self.victim, self._place[edits.targets]
        labels = self.clean_labels[edits.targets]
        flipped = (victim.labels(outputs) != labels) & ~outputs.isnan().any(1)
        if len(flips := where(flipped)):
            sizes = self._sizes(edits[flips])
            best = lowest_of_each(places[flips], sizes)
            best = best[sizes[best] < self.claim_size[places[flips[best]]]]
            self.claim_size[places[flips[best]]] = sizes[best]
            self._keep(self.claims, edits[flips[best]], outputs[flips[best]])
        if victim.gives_labels:
            return
        if len(still := where(~self.moved[places])):
            moved = victim.differ(outputs[still], victim.clean[edits.targets[still]])
            self.moved[places[still[moved]]] = True
        scores, own = victim.scores(outputs), labels[:, None]
        margins = scores.gather(1, own)[:, 0] - scores.scatter(1, own, -torch.inf).amax(1)
        if len(closer := where((margins < self._least_margin[places]) & ~self.claimed[places])):
            best = closer[lowest_of_each(places[closer], margins[closer])]
            self._least_margin[places[best]] = margins[best]
            self._keep(self.closest, edits[best], outputs[best])

    def drop_claims(self, places: Tensor) -> None:
        self.claim_size[places], self.outputs[places] = _UNBEATEN, torch.nan

    def _keep(self, kept: Edits, edits: Edits, outputs: Tensor) -> None:
        rules, places = self.rules, self._place[edits.targets]
        kept[places] = edits.padded(rules.nodes, rules.edges, rules.rows.entries)
        self.outputs[places], self.changed[places] = outputs, True

    def _sizes(self, edits: Edits) -> Tensor:
        """Fewer fakes come first, and then fewer edges."""
        fakes, edges = edits.sizes(self.rules.graph.size)
        return fakes * (self.rules.nodes * self.rules.edges + 1) + edges
