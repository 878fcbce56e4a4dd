"""Running a suite: each attack gets its share of the budget and the targets still standing."""

import time
from collections.abc import Callable

import torch
from torch import Tensor

from feint.core.ragged import where
from feint.harness.docket import Docket
from feint.harness.examiner import Examiner, OutOfTime, Progress
from feint.harness.proving import Proving
from feint.oracle.ledger import InexactError
from feint.oracle.witness import witnessed

_SECONDS_BETWEEN_RECORDS, _WORK_PER_RECORD = 0.5, 20
_UNCONFIRMED = "its evasion did not hold on the full graph"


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
        ledger = examiner.ledger(examiner.setting, docket.targets)
        self._evasions = ledger.rules.blank(docket.targets)
        self._evasion_size = ledger.claim_size.clone()
        ledger.spent, ledger.failed = docket.spent.clone(), docket.failed.clone()
        ledger.found_after = docket.found_after.clone()
        ledger.keep_smallest(docket.edits[where(docket.finder >= 0)])
        self._ledger, self._next_record = ledger, 0.0

    def run(self) -> Docket:
        ledger, docket = self._ledger, self._docket
        # Confirming after each attack hands a false claim's target on to the next attack. On a
        # large graph it costs full passes, so it is done once, and such a target is unknown.
        often = not ledger.rules.graph.is_large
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
            if often:
                self._confirm()
            self._record(number, waiting)
        self._confirm()
        lost = (docket.finder >= 0) & ~ledger.claimed
        docket.finder[lost], docket.failed[lost], docket.edits[:] = -1, True, ledger.claims
        docket.reasons.update(dict.fromkeys(docket.targets[lost].tolist(), _UNCONFIRMED))
        docket.unfinished.copy_(ledger.spent - docket.spent)
        return docket

    def _attack(self, number: int, places: Tensor) -> None:
        examiner, ledger, attack = self._examiner, self._ledger, self._examiner.suite[number]
        examiner.prepare(number, self._progress)
        ledger.allowed, docket = examiner.queries[number], self._docket
        ledger.metered = not isinstance(attack, Proving)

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
        docket.finder[done & ~ledger.claimed & (docket.finder == number)] = -1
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
        self._next_record = start + max(
            _SECONDS_BETWEEN_RECORDS, _WORK_PER_RECORD * (time.monotonic() - start)
        )

    def _confirm(self) -> None:
        """Replay the new claims on ordinary graphs, and drop any that fail."""
        ledger, victim = self._ledger, self._ledger.victim
        if not len(places := where(ledger.claim_size < self._evasion_size)):
            return
        claims = ledger.claims[places]
        clean = ledger.clean_labels[claims.targets]
        outputs = witnessed(self._examiner.setting, claims)
        refuted = (victim.labels(outputs) == clean) | outputs.isnan().any(1)
        if len(self._examiner.setting.paths) == 1:
            ledger.failed[places[refuted]] = True  # One graph gave two answers.
        elif (refuted & ~victim.nearly_tied(outputs)).any():
            raise InexactError
        held = places[~refuted]
        self._evasions[held], self._evasion_size[held] = claims[~refuted], ledger.claim_size[held]
        self._docket.new_labels[held] = victim.labels(outputs[~refuted])
        ledger.claim_size.copy_(self._evasion_size)
        ledger.claims[places] = self._evasions[places]
