"""Running a suite: each attack gets its share of the budget and the targets still standing."""

import time
from collections.abc import Callable

import torch
from torch import Tensor

from feint.core.ragged import where
from feint.harness.docket import Docket
from feint.harness.examiner import Examiner, OutOfTime, Progress
from feint.harness.proving import Proving
from feint.oracle.engine import Engine
from feint.oracle.ledger import InexactError, Ledger

_SECONDS_BETWEEN_RECORDS = 0.5
_REPLAYED_IN_FULL = 4


class Cascade:
    """Takes a docket through the suite, from wherever each target stands. `keep` saves it."""

    def __init__(
        self,
        examiner: Examiner,
        docket: Docket,
        progress: Progress = lambda *_: None,
        keep: Callable[[], None] | None = None,
    ) -> None:
        self._examiner, self._docket, self._progress, self._keep = examiner, docket, progress, keep
        victim, rules, paths = (
            examiner.setting.victim,
            examiner.setting.rules,
            examiner.setting.paths,
        )
        ledger = Ledger(Engine(victim, paths[0], examiner.check_time), rules, docket.targets)
        self._witness, self._full = (
            Engine(victim, examiner.setting.witness),
            Engine(victim, paths[-1]),
        )
        self._evasions, self._evasion_size = rules.blank(docket.targets), ledger.claim_size.clone()
        ledger.spent, ledger.failed = docket.spent.clone(), docket.failed.clone()
        ledger.found_after = docket.found_after.clone()
        ledger.keep_smallest(docket.edits[where(docket.finder >= 0)])
        self._ledger, self._next_record, self._checked_in_full = ledger, 0.0, False

    def run(self) -> Docket:
        ledger, docket = self._ledger, self._docket
        # A checkpoint's evasions are taken on no more trust than an attack's.
        self._confirm()
        refuted = where((docket.finder >= 0) & ~ledger.claimed)
        docket[refuted] = Docket.fresh(ledger.rules, docket.targets[refuted])
        ledger.spent[refuted] = ledger.found_after[refuted] = 0
        for number, attack in enumerate(self._examiner.suite):
            waiting = docket.stage == number
            wanted = (
                waiting & ((docket.finder >= 0) == attack.refines) & ~docket.failed & ~docket.proved
            )
            try:
                if wanted.any():
                    self._attack(number, where(wanted))
            except OutOfTime:
                waiting &= ~wanted | self._settled(number)
            self._confirm()
            self._record(number, waiting)
        docket.unfinished.copy_(ledger.spent - docket.spent)
        return docket

    def _attack(self, number: int, places: Tensor) -> None:
        examiner, ledger, attack = self._examiner, self._ledger, self._examiner.suite[number]
        examiner.prepare(number, self._progress)
        ledger.allowed, docket = examiner.queries[number], self._docket
        if not ledger.rules.graph.is_large:
            self._checked_in_full = False

        def show() -> None:
            settled = self._settled(number)
            self._progress(
                attack.name, int(settled[places].sum()), len(places), f"{ledger.total:,} queries"
            )
            if self._keep and time.monotonic() > self._next_record:
                self._record(number, (docket.stage == number) & settled)

        with examiner.watching(attack, [ledger], show):
            attack.run(examiner.oracle(number, ledger), ledger.targets[places])

    def _settled(self, number: int) -> Tensor:
        """The targets that this attack can have no more to do with, though it has not returned."""
        ledger, attack = self._ledger, self._examiner.suite[number]
        if isinstance(attack, Proving):
            return torch.isin(ledger.targets, ledger.targets.new_tensor(list(attack.findings)))
        used_up = ledger.spent >= self._examiner.queries[number]
        return ledger.failed | used_up | (ledger.claimed & (not attack.refines))

    def _record(self, number: int, done: Tensor) -> None:
        """Enter what is known of the targets that this attack is done with."""
        start, ledger, docket = time.monotonic(), self._ledger, self._docket
        attack = self._examiner.suite[number]
        docket.stage[done], docket.edits[done] = number + 1, ledger.claims[done]
        docket.finder[done & ledger.claimed & (docket.finder < 0)] = number
        docket.finder[~ledger.claimed] = -1
        for name in ("spent", "failed", "found_after"):
            getattr(docket, name)[done] = getattr(ledger, name)[done]
        if isinstance(attack, Proving):
            for place, target in zip(
                where(done).tolist(), docket.targets[done].tolist(), strict=True
            ):
                if finding := attack.findings.get(target):
                    docket.proved[place], docket.reasons[target] = finding.proved, finding.reason
        cause = ledger.engine.failure or "the model's scores were NaN, infinite or unsteady"
        docket.reasons.update(dict.fromkeys(docket.targets[done & ledger.failed].tolist(), cause))
        if self._keep and done.any():
            self._keep()
        self._next_record = start + max(_SECONDS_BETWEEN_RECORDS, 20 * (time.monotonic() - start))

    def _confirm(self) -> None:
        """Replay the new claims on ordinary graphs, and drop any that fail."""
        ledger, victim = self._ledger, self._ledger.victim
        if not len(places := where(ledger.claim_size < self._evasion_size)):
            return
        claims = ledger.claims[places]
        clean = ledger.clean_labels[claims.targets]
        outputs = self._witness.outputs(claims)
        # The full graph has the last word on close calls, and sees the first few in any case.
        doubtful = (victim.labels(outputs) == clean) | victim.nearly_tied(outputs)
        doubtful |= outputs.isnan().any(1)
        if not self._checked_in_full:
            doubtful[: 1 if ledger.rules.graph.is_large else _REPLAYED_IN_FULL] = True
            self._checked_in_full = True
        replayed = self._full.outputs(claims[doubtful])
        if (
            self._witness.path is not self._full.path
            and victim.differ(outputs[doubtful], replayed).any()
        ):
            raise InexactError
        outputs[doubtful] = replayed

        refuted = (victim.labels(outputs) == clean) | outputs.isnan().any(1)
        if ledger.engine.path is self._full.path:
            ledger.failed[places[refuted]] = True  # One graph gave two answers.
        elif (refuted & ~victim.nearly_tied(outputs)).any():
            raise InexactError
        held = places[~refuted]
        self._evasions[held], self._evasion_size[held] = claims[~refuted], ledger.claim_size[held]
        self._docket.new_labels[held] = victim.labels(outputs[~refuted])
        ledger.claim_size.copy_(self._evasion_size)
        ledger.claims[places] = self._evasions[places]
