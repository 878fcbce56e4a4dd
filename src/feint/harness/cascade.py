"""Running a suite: each attack gets its share of the budget and the targets still standing."""

import time
from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor

from feint.core.clock import OutOfTime, until
from feint.core.edits import Edits
from feint.core.ragged import where
from feint.harness.docket import Docket
from feint.harness.examiner import Examiner, Progress
from feint.harness.proving import Proving
from feint.oracle.confirmation import Way, is_cheap, replayed
from feint.oracle.ledger import InexactError

_SECONDS_BETWEEN_RECORDS, _WORK_PER_RECORD = 0.5, 20
# Under a time limit, evasions are confirmed this often, so that few are waiting at the end.
_CONFIRMATIONS = 8
# Unless the graph is small a replay is costly, so only this many of the misses get one.
_MISSES_REPLAYED = 16
# Rounding can move a sum across a tree's split. More wrong scores than this are a wrong path.
_FEW_WRONG, _SHARE_WRONG = 2, 0.02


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
        for name in ("spent", "failed", "found_after", "moved", "spot_checks"):
            setattr(ledger, name, docket.columns[name].clone())
        known = where(~docket.outputs.isnan().any(1))
        ledger.keep_best(docket.edits[known], docket.outputs[known])
        self._confirmed_by = docket.confirmed_by.clone()
        ledger.changed &= self._confirmed_by == Way.UNCONFIRMED
        self._ledger, self._next_record = ledger, 0.0
        self._next_confirmation = time.time() + examiner.limit.seconds / _CONFIRMATIONS

    def run(self) -> Docket:
        ledger, docket, limit = self._ledger, self._docket, self._examiner.limit
        for number, attack in enumerate(self._examiner.suite):
            waiting = docket.stage == number
            wanted = waiting & (ledger.claimed == attack.refines) & ~docket.failed & ~docket.proved
            try:
                with until(limit.deadline):
                    if wanted.any():
                        self._attack(number, where(wanted))
            except OutOfTime:
                waiting &= ~wanted | self._settled(number)
                self._note_evasions(number, wanted & ledger.claimed)
            self._record(number, waiting)
        with until(limit.last_moment), suppress(OutOfTime):
            self._confirm(where(ledger.changed & ledger.claimed))
            self._confirm(self._misses())
        self._note_edits(torch.ones_like(docket.failed))
        docket.unfinished.copy_(ledger.spent - docket.spent)
        if self._keep:
            self._keep()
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
            if time.time() > self._next_confirmation:
                self._confirm(where(ledger.changed & ledger.claimed))
                self._next_confirmation = time.time() + examiner.limit.seconds / _CONFIRMATIONS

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
        docket.stage[done] = number + 1
        self._note_edits(done)
        self._note_evasions(number, done & ledger.claimed)
        for name in ("spent", "failed"):
            docket.columns[name][done] = getattr(ledger, name)[done]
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

    def _note_evasions(self, number: int, chosen: Tensor) -> None:
        docket = self._docket
        docket.finder[chosen & (docket.finder < 0)] = number
        docket.found_after[chosen] = self._ledger.found_after[chosen]

    def _note_edits(self, chosen: Tensor) -> None:
        places = where(chosen)
        self._docket.edits[places] = self._best_edits(places)
        self._docket.confirmed_by[places] = (self._confirmed_by * ~self._ledger.changed)[places]
        for name in ("outputs", "moved", "spot_checks"):
            self._docket.columns[name][places] = getattr(self._ledger, name)[places]

    def _best_edits(self, places: Tensor) -> Edits:
        """Each target's evasion, or else its closest miss."""
        ledger = self._ledger
        edits, claimed = ledger.closest[places], where(ledger.claimed[places])
        edits[claimed] = ledger.claims[places[claimed]]
        return edits

    def _misses(self) -> Tensor:
        """The closest misses. If the oracle hides a fake from the model, they may show it."""
        ledger = self._ledger
        places = where(ledger.changed & ~ledger.claimed & ~ledger.outputs.isnan().any(1))
        if is_cheap(ledger.rules.graph):
            return places
        nearest = ledger.victim.margins(ledger.outputs[places]).argsort(stable=True)
        return places[nearest[: 0 if self._examiner.setting.reach_is_known else _MISSES_REPLAYED]]

    def _confirm(self, places: Tensor) -> None:
        """Replay these targets' best edits. Raises `InexactError` if the oracle was wrong."""
        if not len(places):
            return
        ledger, victim, setting = self._ledger, self._ledger.victim, self._examiner.setting
        asked, wrong_scores = ledger.outputs[places], 0
        for numbers, outputs, way in replayed(setting, self._best_edits(places), asked):
            differs, here = victim.differ(outputs, asked[numbers]), places[numbers]
            agrees = victim.labels(outputs) == victim.labels(asked[numbers])
            agrees &= ~outputs.isnan().any(1)
            wrong_scores += int(differs.sum())
            too_many = wrong_scores > max(_FEW_WRONG, _SHARE_WRONG * len(places))
            if len(setting.paths) > 1 and (too_many or (differs & ~agrees).any()):
                raise InexactError
            ledger.outputs[here], ledger.changed[here] = outputs, False
            self._confirmed_by[here] = way
            if len(refuted := here[~agrees]):  # By rounding, or as one graph gave two answers.
                ledger.drop_claims(refuted)
                ledger.failed[refuted] = self._docket.failed[refuted] = True
                self._docket.finder[refuted], self._confirmed_by[refuted] = -1, Way.UNCONFIRMED
                cause = "the model gave two answers for one edit"
                self._docket.reasons.update(dict.fromkeys(ledger.targets[refuted].tolist(), cause))
