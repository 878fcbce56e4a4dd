"""The entry point of an audit."""

import math
import time
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal

import torch
from torch import Tensor

from feint.attacks.base import Attack
from feint.attacks.suites import named_suite, standard_suite
from feint.core.dice import Dice
from feint.core.errors import InputError, ModelError
from feint.core.graph import Graph
from feint.core.labels import true_labels
from feint.core.names import Names
from feint.core.proofs import NotUnderstoodError
from feint.core.ragged import where
from feint.core.rules import Rules
from feint.core.threat import Threat, check_count, checked_threat
from feint.core.verdict import Verdict
from feint.harness import goal as goals
from feint.harness.cascade import Cascade
from feint.harness.proving import Proving, prover_for
from feint.harness.report import Outcome, Report
from feint.oracle.calibration import exact_paths
from feint.oracle.ledger import InexactError
from feint.oracle.victim import Model, Victim, borrowed
from feint.render.progress import progress_bars


def audit(
    model: Model,
    data: Any,
    *,
    targets: Any = None,
    threat: Threat | None = None,
    attacks: Sequence[str | Attack] | None = None,
    seed: int = 0,
    time_limit: float | None = None,
    threshold: float | None = None,
    false_positive_rate: float | None = None,
    goal: Literal["evade", "frame"] = "evade",
    progress: bool = False,
) -> Report:
    """Find which of the model's answers a few fake nodes can change.

    Args:
        model: A module or function from `(x, edge_index)` to one row of scores a node.
        data: A PyG `Data`. Neither it nor the model is left altered.
        targets: A mask or node indices. By default `data.test_mask`, or else every node.
        threat: What the adversary may do. By default one fake, and access to scores.
        attacks: Names or `Attack` objects. By default the standard suite for the access.
        seed: The same seed gives the same report.
        time_limit: Seconds after which the targets still under attack become `unknown`.
        threshold: For a model with one score a node: the score from which a node is flagged.
        false_positive_rate: Sets `threshold` so that it flags this share of class 0, at most.
        goal: With a threshold: get a flagged node through, or get an unflagged one flagged.
        progress: Whether to draw progress bars on standard error.
    """
    start = time.monotonic()
    threat = checked_threat(threat)
    check_count("seed", seed, 0, 2**63 - 1)
    if time_limit is not None and not (isinstance(time_limit, Real) and time_limit >= 0):
        raise InputError(f"time_limit must be a number of seconds, not {time_limit!r}")
    deadline = start + (math.inf if time_limit is None else time_limit)
    suite = (
        standard_suite(threat.access) if attacks is None else named_suite(attacks, threat.access)
    )

    with (
        torch.inference_mode(False),
        torch.no_grad(),
        torch.random.fork_rng(devices=[]),
        borrowed(model) as notes,
        progress_bars(progress) as show,
    ):
        graph = Graph.of(data)
        names, truth = Names.of(data, graph), true_labels(data, graph)
        chosen = _targets(targets, data, graph)
        rules = Rules(threat, graph, names.columns)
        victim = Victim(model, graph, goals.cutoff(threshold, false_positive_rate, goal, truth))
        if victim.gives_labels and threat.access != "labels":
            raise ModelError(
                "the model returns one label a node, not scores; audit it with access='labels', "
                "or give threshold= if that number is a score"
            )
        lost = goals.already_lost(victim, truth, goal)
        dice = Dice.seeded(int(seed), graph.x.device)
        paths = exact_paths(victim, rules, dice.split("calibration"))
        unproved = None
        if attacks is None and threat.access == "white-box":
            try:
                prover = prover_for(model, victim, rules)
                suite.insert(int(not prover.goes_first), Proving(prover, deadline))
            except NotUnderstoodError as error:
                unproved = f"the model is not understood: {error}"
                notes.append(f"Nothing can be proved, as {unproved}.")
        while True:
            cascade = Cascade(victim, rules, paths, chosen[~lost[chosen]], deadline)
            try:
                cascade.run(suite, threat, dice, show)
                break
            except InexactError:
                notes.append(
                    f"The {paths.pop(0).name} path failed a check, so the audit began anew."
                )
        outcomes = _outcomes(chosen, cascade, suite, unproved)

    if victim.threshold is not None:
        wish = "below" if goal == "evade" else "up to"
        notes.append(
            f"The adversary tries to take a node {wish} the threshold {victim.threshold:g}."
        )
    return Report(
        data=data,
        graph=graph,
        names=names,
        outcomes=outcomes,
        threat=rules.describe(),
        checks=[*_checks(cascade), *notes],
        attacks=[attack.name for attack in suite],
        path=paths[0].name,
        threshold=victim.threshold,
        seed=int(seed),
        setup_queries=cascade.ledger.setup_spent,
        seconds=time.monotonic() - start,
    )


def _targets(targets: Any, data: Any, graph: Graph) -> Tensor:
    if targets is None:
        targets = getattr(data, "test_mask", None)
    chosen = graph.nodes if targets is None else graph.select(targets, "targets")
    if not len(chosen):
        raise InputError("targets is empty, so there is nothing to audit")
    return chosen


def _outcomes(chosen: Tensor, cascade: Cascade, suite: list[Attack], unproved: str | None) -> list[Outcome]:
    ledger = cascade.ledger
    rules, attacked = ledger.rules, {}
    evaded = where(cascade.finder >= 0).tolist()
    edits = {i: cascade.evasions.single(i, rules.graph, rules.direction) for i in evaded}
    columns = ledger.spent, ledger.failed, cascade.finder, cascade.new_labels, cascade.proved
    for place, (target, queries, failed, finder, new_label, proved) in enumerate(
        zip(ledger.targets.tolist(), *(column.tolist() for column in columns), strict=True)
    ):
        facts: dict[str, Any] = {"verdict": Verdict.SURVIVED, "queries": queries}
        if finder >= 0:
            facts |= {"verdict": Verdict.EVADED, "attack": suite[finder].name}
            facts |= {"edit": edits[place], "attacked_label": new_label}
        elif proved:
            facts |= {"verdict": Verdict.PROVED}
        elif failed:
            cause = ledger.engine.failure or "the model's scores were NaN, infinite or unsteady"
            facts |= {"verdict": Verdict.UNKNOWN, "reason": cause}
        elif cascade.timed_out:
            facts |= {"verdict": Verdict.UNKNOWN, "reason": "time ran out"}
        elif not queries:
            facts |= {"verdict": Verdict.UNKNOWN, "reason": "no attack made a query about it"}
        else:
            finding = cascade.findings.get(target)
            facts |= {"reason": finding.reason if finding else unproved}
        attacked[target] = facts
    labels, degrees = ledger.clean_labels[chosen], rules.graph.incoming.degree[chosen]
    return [
        Outcome(target, label, degree, **attacked.get(target, {"verdict": Verdict.MISSED}))
        for target, label, degree in torch.stack([chosen, labels, degrees], 1).tolist()
    ]


def _checks(cascade: Cascade) -> list[str]:
    path = cascade.ledger.engine.path
    checks = [path.describe()]
    if path.name != "full graph":
        checks.append("Its answers matched the full graph's, before the audit and during it.")
    where_confirmed = "the full graph"
    if cascade.witness.name != "full graph":
        where_confirmed = "an ordinary copy of the target's neighbourhood"
    return [*checks, f"Every edit was legal, and every evasion was confirmed on {where_confirmed}."]
