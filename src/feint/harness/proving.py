"""Running a prover as a stage of a suite."""

import time

from torch import Tensor

from feint.attacks.base import Attack
from feint.core.proofs import Finding, Prover
from feint.core.rules import Rules
from feint.harness.examiner import OutOfTime
from feint.oracle.oracle import Oracle
from feint.oracle.victim import Victim


def prover_for(victim: Victim, rules: Rules) -> Prover:
    """Raises `NotUnderstoodError`."""
    if hasattr(model := victim.model, "prover"):
        return model.prover(rules, victim.threshold)
    from feint.proofs.prover import network_prover  # It imports PyG, which takes a second.

    return network_prover(victim, rules)


class Proving(Attack):
    """Its edits are checked and confirmed as any attack's are. Only the harness makes one."""

    access = "white-box"
    queries = 1

    def __init__(self, prover: Prover, deadline: float) -> None:
        self.name, self._prover, self._deadline = prover.name, prover, deadline
        self.findings: dict[int, Finding] = {}

    def prepare(self, oracle: Oracle) -> None:
        self.findings.clear()

    def run(self, oracle: Oracle, targets: Tensor) -> None:
        for target in targets.split(1):
            left = self._deadline - time.time()
            label = int(oracle.clean.labels[target])
            finding = self._prover.examine(int(target), label, time.monotonic() + left)
            if finding.edit is not None and oracle.left(target):
                oracle.ask(finding.edit)
            if time.time() > self._deadline and not finding.proved:
                raise OutOfTime
            self.findings[int(target)] = finding
            oracle.report_progress()
