"""Running a prover as a stage of a suite."""

import time

from torch import Tensor

from feint.attacks.base import Attack
from feint.core.proofs import Finding, Prover
from feint.core.rules import Rules
from feint.oracle.oracle import Oracle
from feint.oracle.victim import Model, Victim


def prover_for(model: Model, victim: Victim, rules: Rules) -> Prover:
    """Raises `NotUnderstoodError`."""
    if hasattr(model, "prover"):
        return model.prover(rules)
    from feint.proofs.prover import network_prover  # It imports PyG, which takes a second.

    return network_prover(model, victim, rules)


class Proving(Attack):
    """Its edits are checked and confirmed as any attack's are. Only the harness makes one."""

    access = "white-box"
    queries = 1

    def __init__(self, prover: Prover, deadline: float) -> None:
        self.name, self._prover, self._deadline = prover.name, prover, deadline
        self.findings: dict[int, Finding] = {}

    def run(self, oracle: Oracle, targets: Tensor) -> None:
        for place, target in enumerate(targets.tolist()):
            if time.monotonic() > self._deadline:
                return
            finding = self._prover.examine(target, int(oracle.clean.labels[target]), self._deadline)
            self.findings[target] = finding
            if finding.edit is not None and oracle.left(targets[place, None]):
                oracle.ask(finding.edit)
