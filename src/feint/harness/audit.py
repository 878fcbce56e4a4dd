"""The entry point of an audit."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from feint.attacks.base import Attack
from feint.attacks.suites import named_suite, standard_suite
from feint.core.devices import on_one_device
from feint.core.dice import Dice, seeded_globally
from feint.core.errors import InputError, ModelError
from feint.core.graph import Graph
from feint.core.labels import true_labels
from feint.core.names import Names
from feint.core.progress import progress_bars
from feint.core.rules import Rules
from feint.core.threat import Threat, check_count, checked_threat
from feint.harness import goal as goals
from feint.harness.cascade import Cascade
from feint.harness.checkpoint import Checkpoint
from feint.harness.docket import Docket
from feint.harness.document import document
from feint.harness.examiner import Examiner, Progress
from feint.harness.proving import add_prover, with_formula
from feint.harness.workers import run_on_workers
from feint.oracle.calibration import calibrated
from feint.oracle.forms import forms_for
from feint.oracle.ledger import InexactError
from feint.oracle.victim import Model, Victim, borrowed
from feint.reports.report import Report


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
    checkpoint: str | PathLike[str] | None = None,
    device: str | torch.device | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    progress: bool = False,
) -> Report:
    """Find which of the model's answers a few fake nodes can change.

    Args:
        model: A module or function from `(x, edge_index)` to one row of scores a node.
        data: A PyG `Data`. Neither it nor the model is left altered.
        targets: A mask, node indices or ids. By default `data.test_mask`, or else every node;
            with a threshold, those of them whose label the goal is about.
        threat: What the adversary may do. By default one fake, and access to scores.
        attacks: Names or `Attack` objects. By default the standard suite for the access.
        seed: The same seed gives the same report.
        time_limit: Seconds after which the targets still under attack become `unknown`.
        threshold: For a model with one score a node: the score from which a node is flagged.
        false_positive_rate: Sets `threshold` so that it flags this share of class 0, at most.
        goal: With a threshold: get a flagged node through, or get an unflagged one flagged.
        checkpoint: A file in which progress is kept, and from which the same audit goes on.
        device: Where to run. By default where the model is.
        workers: How many Ray workers share the targets, each on one thread.
        ray_address: A running Ray cluster for those. By default a local one is started.
        progress: Whether to draw progress bars on standard error.
    """
    start, threat = time.time(), checked_threat(threat)
    check_count("seed", seed, 0, 2**63 - 1)
    if time_limit is not None and not (isinstance(time_limit, Real) and time_limit >= 0):
        raise InputError(f"time_limit must be a number of seconds, not {time_limit!r}")
    deadline = start + (math.inf if time_limit is None else time_limit)
    suite = None if attacks is None else named_suite(attacks, threat.access)
    with torch.inference_mode(False):
        model, graph = on_one_device(model, Graph.of(data), device)
    if workers is not None or ray_address is not None:
        check_count("workers", workers, 1)
        if not graph.x.is_cpu:
            raise InputError("workers run on CPUs; leave them out, or give device='cpu'")

    with (
        torch.inference_mode(False),
        torch.no_grad(),
        seeded_globally(int(seed), graph.x.device),
        borrowed(model) as notes,
        progress_bars(progress) as show,
    ):
        names, truth = Names.of(data, graph), true_labels(data, graph)
        cutoff = goals.cutoff(threshold, false_positive_rate, goal, truth)
        if targets is None:
            targets = goals.usual_targets(data, graph, truth, goal if cutoff else None)
        if not len(chosen := names.select(graph, targets, "targets")):
            raise InputError("targets is empty, so there is nothing to audit")
        rules, victim = Rules(threat, graph, names), Victim(model, graph, cutoff, forms_for(data))
        if victim.gives_labels and threat.access != "labels":
            raise ModelError(
                "the model returns one label a node, not scores; audit it with access='labels', "
                "or give threshold= if that number is a score"
            )
        attacked = chosen[~goals.already_lost(victim, truth, goal)[chosen]]
        dice, unproved = Dice.seeded(int(seed), graph.x.device), None
        setting = calibrated(victim, rules, dice.split("calibration"))
        if graph.is_large and len(setting.paths) > 1:
            setting = with_formula(setting, dice.split("formula"))
        if suite is None:
            suite = standard_suite(threat.access, rules.rows.kind)
            if threat.access == "white-box" and (unproved := add_prover(suite, setting, deadline)):
                notes.append(f"Nothing can be proved, as {unproved}.")
        while True:
            examiner = Examiner(setting, suite, threat, dice, deadline)
            kept = Checkpoint(Path(checkpoint), examiner, attacked, threat) if checkpoint else None
            try:
                docket, setup = _examined(
                    examiner, attacked, kept, notes, show, workers, ray_address
                )
                break
            except InexactError:
                notes.append(
                    f"The {setting.paths[0].name} path failed a check, so the audit began anew."
                )
                setting = replace(setting, paths=setting.paths[1:] or setting.paths, smaller=None)

        settings = {
            "seed": int(seed),
            "goal": goal,
            "false_positive_rate": false_positive_rate and float(false_positive_rate),
        }
        notes += getattr(data, "notes", None) or []
        content = document(examiner, docket, chosen, names, settings, notes, unproved)
    return Report(content | {"setup_queries": setup, "seconds": time.time() - start}, data)


def _examined(
    examiner: Examiner,
    targets: Tensor,
    checkpoint: Checkpoint | None,
    notes: list[str],
    show: Progress,
    workers: int | None,
    ray_address: str | None,
) -> tuple[Docket, int]:
    """What became of the targets, and the set-up queries that it took."""
    docket, setup = Docket.fresh(examiner.setting.rules, targets), 0
    if checkpoint and checkpoint.path.exists():
        docket, setup = checkpoint.load() or (docket, setup)
        if resumed := int((docket.stage > 0).sum()):
            notes.append(f"It went on from a checkpoint, with work done on {resumed:,} targets.")

    def save() -> None:
        assert checkpoint is not None
        checkpoint.save(docket, max(setup, examiner.setup.spent))

    keep = save if checkpoint else None
    if workers and len(targets):
        run_on_workers(examiner, docket, workers, ray_address, show, keep)
    else:
        Cascade(examiner, docket, show, keep).run()
    return docket, max(setup, examiner.setup.spent)
