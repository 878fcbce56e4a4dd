"""Running a prover as the first stage of a suite."""

import time

from torch import Tensor

from feint.attacks.base import Attack
from feint.core.proofs import Prover
from feint.oracle.oracle import Oracle


class Proving(Attack):
    """Its edits are checked and confirmed as any attack's are. Only the harness makes one."""

    access = "white-box"
    queries = 1

    def __init__(self, prover: Prover, deadline: float) -> None:
        self.name, self._prover, self._deadline = prover.name, prover, deadline
        self.proved: list[int] = []

    def run(self, oracle: Oracle, targets: Tensor) -> None:
        for target in targets.tolist():
            if time.monotonic() > self._deadline:
                return
            finding = self._prover.examine(target, int(oracle.clean.labels[target]), self._deadline)
            if finding.proved:
                self.proved.append(target)
            elif finding.edit is not None:
                oracle.ask(finding.edit)
