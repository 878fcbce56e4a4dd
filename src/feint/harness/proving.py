"""Putting what is understood of a model to use in an audit."""

import time

from torch import Tensor

from feint.attacks.base import Attack
from feint.attacks.search.scores import Gradient
from feint.core.clock import check_time, seconds_left
from feint.core.dice import Dice
from feint.core.proofs import Finding, NotUnderstoodError, Prover
from feint.oracle.calibration import Setting, with_path
from feint.oracle.oracle import Oracle

# Most targets fall to the first few gradient steps, which cost far less than a search.
_QUICK_QUERIES = 20


def add_prover(suite: list[Attack], setting: Setting) -> str | None:
    """Returns why there is none, if so."""
    from feint.proofs.prover import network_prover  # It imports PyG, which takes a second.

    victim, rules, model = setting.victim, setting.rules, setting.victim.model
    try:
        if rules.derived:
            raise NotUnderstoodError("it reads stored graph features")
        if rules.rows.may_be_missing:
            raise NotUnderstoodError("it may be given missing values")
        # Its class must offer the prover: a wrapper that passes attributes on is another model.
        own = getattr(type(model), "prover", None)
        prover = own(model, rules, victim.threshold) if own else network_prover(victim, rules)
    except NotUnderstoodError as error:
        return f"the model is not understood: {error}"
    proving, quick = Proving(prover), Gradient()
    quick.queries = _QUICK_QUERIES
    if prover.goes_first:
        suite.insert(0, proving)
    elif rules.nodes == 1:
        suite[:0] = quick, proving
    else:  # Search is slow with several fakes, so gradients do all that they can first.
        suite.insert(1, proving)
    return None


def with_formula(setting: Setting, dice: Dice) -> Setting:
    """With the model's own formula answering queries, if it is understood."""
    from feint.proofs.formula import Formula

    try:
        return with_path(setting, Formula(setting.victim, setting.rules), dice)
    except NotUnderstoodError:
        return setting


class Proving(Attack):
    """Its edits are checked and confirmed as any attack's are, but cost no query."""

    access = "white-box"
    queries = 0

    def __init__(self, prover: Prover) -> None:
        self.name, self._prover = prover.name, prover
        self.findings: dict[int, Finding] = {}

    def prepare(self, oracle: Oracle) -> None:
        self.findings.clear()

    def run(self, oracle: Oracle, targets: Tensor) -> None:
        for target in targets.split(1):
            check_time()
            label = int(oracle.clean.labels[target])
            finding = self._prover.examine(int(target), label, time.monotonic() + seconds_left())
            if finding.edit is not None:
                oracle.ask(finding.edit)
            if not finding.proved:  # Its search may have been cut short.
                check_time()
            self.findings[int(target)] = finding
            oracle.report_progress()
