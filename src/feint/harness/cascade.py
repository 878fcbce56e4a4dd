"""Running a suite: each attack gets its share of the budget and the targets still standing."""

import time
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from feint.attacks.base import Attack
from feint.core.dice import Dice
from feint.core.errors import RuleError
from feint.core.proofs import Finding
from feint.core.ragged import where
from feint.core.rules import Rules
from feint.core.threat import Threat
from feint.harness.proving import Proving
from feint.oracle.engine import Engine
from feint.oracle.ledger import InexactError, Ledger
from feint.oracle.oracle import Oracle
from feint.oracle.paths import Path
from feint.oracle.victim import Victim

Progress = Callable[[str, int, int, str], None]
"""Called with the attack's name, the targets it is done with, all of its targets, and a remark."""


class _OutOfTime(BaseException):
    """Not an `Exception`, so that an attack cannot catch it by accident."""


class Cascade:
    """One pass of a suite over the targets. `paths` starts with the one that answers queries.

    Attributes:
        evasions: The confirmed edit for each target that has one.
        finder: For each target, the place in the suite of the attack that evaded it, or -1.
        new_labels: For each evaded target, the model's answer under its edit.
        proved: Which targets no legal edit can flip.
        timed_out: Whether the suite was cut short.
    """

    def __init__(
        self, victim: Victim, rules: Rules, paths: Sequence[Path], targets: Tensor, deadline: float
    ) -> None:
        self._deadline = deadline
        self.ledger = Ledger(Engine(victim, paths[0], self._check_time), rules, targets)
        ordinary = next(path for path in paths if path.name != "overlay")
        self._witness, self._full = Engine(victim, ordinary), Engine(victim, paths[-1])
        self.evasions = rules.blank(targets)
        self._evasion_size = self.ledger.claim_size.clone()
        self.finder = torch.full_like(targets, -1)
        self.new_labels = torch.full_like(targets, -1)
        self.proved = torch.zeros_like(targets, dtype=torch.bool)
        self.findings: dict[int, Finding] = {}
        self.timed_out = False

    @property
    def witness(self) -> Path:
        return self._witness.path

    def run(self, suite: Sequence[Attack], threat: Threat, dice: Dice, progress: Progress) -> None:
        ledger, notes = self.ledger, dict[str, Any]()
        queries = _running_shares([attack.queries for attack in suite], threat.queries)
        setups = _running_shares([attack.setup_queries for attack in suite], threat.setup_queries)
        for number, attack in enumerate(suite):
            wanted = (self.finder >= 0) == attack.refines
            targets = ledger.targets[wanted & ~ledger.failed & ~self.proved]
            if not len(targets) or self.timed_out:
                continue
            ledger.allowed, ledger.setup_allowed = queries[number], setups[number]
            oracle = Oracle(ledger, threat.access, dice.split(attack.name, number), notes)
            self._attack(attack, oracle, targets, progress)
            self.finder[self._confirm() & (self.finder < 0)] = number
            if isinstance(attack, Proving):
                self.findings = attack.findings
                proved = [target for target, finding in self.findings.items() if finding.proved]
                self.proved = torch.isin(ledger.targets, targets.new_tensor(proved))

    def _attack(self, attack: Attack, oracle: Oracle, targets: Tensor, progress: Progress) -> None:
        def show() -> None:
            done = int((~oracle.standing(targets)).sum())
            progress(attack.name, done, len(targets), f"{self.ledger.total:,} queries")

        self.ledger.on_query = show
        try:
            attack.run(oracle, targets.clone())
        except _OutOfTime:
            self.timed_out = not attack.refines
        except RuleError as error:
            raise RuleError(f"the attack {attack.name!r} broke the rules: {error}") from error

    def _confirm(self) -> Tensor:
        """Replay the new claims on ordinary graphs. Returns which targets now have an evasion."""
        ledger, victim = self.ledger, self.ledger.victim
        places = where(ledger.claim_size < self._evasion_size)
        claims = ledger.claims[places]
        clean = ledger.clean_labels[claims.targets]
        outputs = self._witness.outputs(claims)
        # The full graph has the last word on close calls, and sees the first few in any case.
        doubtful = (victim.labels(outputs) == clean) | victim.nearly_tied(outputs)
        doubtful |= outputs.isnan().any(1)
        doubtful[:4] = True
        replayed = self._full.outputs(claims[doubtful])
        if self.witness is not self._full.path and victim.differ(outputs[doubtful], replayed).any():
            raise InexactError
        outputs[doubtful] = replayed

        refuted = (victim.labels(outputs) == clean) | outputs.isnan().any(1)
        if ledger.engine.path is self._full.path:
            ledger.failed[places[refuted]] = True  # One graph gave two answers.
        elif (refuted & ~victim.nearly_tied(outputs)).any():
            raise InexactError
        held = places[~refuted]
        self.evasions[held], self._evasion_size[held] = claims[~refuted], ledger.claim_size[held]
        self.new_labels[held] = victim.labels(outputs[~refuted])
        ledger.claim_size.copy_(self._evasion_size)
        ledger.claims[places] = self.evasions[places]
        return ledger.claimed

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTime


def _running_shares(wishes: list[int], cap: int | None) -> list[int]:
    """What may be spent by the end of each attack. What one leaves over goes to the next."""
    totals = list(accumulate(wishes))
    if cap is None:
        return totals
    return [-(-cap * total // max(totals[-1], 1)) for total in totals]
