"""The entry point of an audit."""

import time
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import torch

from feint.attacks.base import Attack
from feint.attacks.suites import named_suite, standard_suite
from feint.core.clock import OutOfTime, TimeLimit, until
from feint.core.devices import on_one_device, one_thread
from feint.core.dice import Dice, seeded_globally
from feint.core.errors import InputError, ModelError
from feint.core.graph import Graph
from feint.core.labels import Split, true_labels
from feint.core.names import Names
from feint.core.progress import progress_bars
from feint.core.recognition import derived_columns
from feint.core.rules import Rules
from feint.core.threat import Threat, check_count, checked_threat
from feint.harness import goal as goals
from feint.harness.cascade import Cascade
from feint.harness.checkpoint import Checkpoint
from feint.harness.docket import Docket
from feint.harness.document import Run, document
from feint.harness.examiner import Examiner, Progress, query_limits
from feint.harness.proving import add_prover, with_formula
from feint.harness.workers import run_on_workers
from feint.oracle.calibration import Setting, calibrated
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
        seed: The same seed gives the same report, on any number of threads.
        time_limit: Seconds after which the targets that are not finished become `unknown`.
        threshold: The risk from which a node is flagged. The risk is the model's one score, or
            with two class scores the second class's probability.
        false_positive_rate: Sets `threshold` so that it flags at most this share of the honest
            nodes that the model was not trained on.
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
    limit = TimeLimit(start) if time_limit is None else TimeLimit(start, time_limit)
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
        one_thread(),
        seeded_globally(int(seed), graph.x.device),
        borrowed(model) as notes,
        progress_bars(progress) as show,
    ):
        names, truth = Names.of(data, graph), true_labels(data, graph)
        split = Split.of(data, graph, truth, needed=false_positive_rate is not None)
        if cutoff := goals.cutoff(threshold, false_positive_rate, goal, truth, split):
            goals.check_class_order(data)
        if targets is None:
            targets = goals.usual_targets(data, graph, truth, goal if cutoff else None)
        if not len(chosen := names.select(graph, targets, "targets")):
            raise InputError("targets is empty, so there is nothing to audit")
        derived = derived_columns(graph)
        rules = Rules(threat, graph, names, derived)
        victim = Victim(model, graph, cutoff, forms_for(data), derived)
        if victim.gives_labels and threat.access != "labels":
            raise ModelError(
                "the model returns one label a node, not scores; audit it with access='labels', "
                "or give threshold= if that number is a score"
            )
        attacked = chosen[~goals.already_lost(victim, truth, goal)[chosen]]
        dice, unproved = Dice.seeded(int(seed), graph.x.device), None
        setting = _calibrated(victim, rules, dice, limit)
        suite = suite or standard_suite(threat, rules.rows)
        # Before a prover joins the suite, since the threat is the same for every model.
        limits = query_limits(suite, threat)
        wants_proofs = attacks is None and threat.access == "white-box"
        if wants_proofs and (unproved := add_prover(suite, setting)):
            notes.append(f"Nothing can be proved, as {unproved}.")
        while True:
            examiner = Examiner(setting, suite, threat, dice, limit)
            docket, setup, kept = Docket.fresh(setting, attacked), 0, None
            if checkpoint:
                with until(limit.last_moment), suppress(OutOfTime):
                    opened = Checkpoint(Path(checkpoint), examiner, attacked, threat)
                    if opened.path.exists():
                        docket, setup, note = opened.load(docket)
                        notes += [note] if note else []
                    kept = opened
            try:
                setup = _examine(examiner, docket, setup, kept, show, workers, ray_address)
                break
            except InexactError:
                notes.append(
                    f"The {setting.paths[0].name} path failed a check, so the audit began anew."
                )
                setting = setting.without_first_path()

        run = Run(
            seed=int(seed),
            goal=goal,
            false_positive_rate=false_positive_rate,
            is_standard=attacks is None,
            query_limits=limits,
            setup_queries=setup,
            unproved=unproved,
            notes=notes + (getattr(data, "notes", None) or []),
        )
        content = document(examiner, docket, chosen, names, truth, split, run)
    return Report(content | {"seconds": time.time() - start}, data)


def _calibrated(victim: Victim, rules: Rules, dice: Dice, limit: TimeLimit) -> Setting:
    with until(limit.last_moment), suppress(OutOfTime):
        setting = calibrated(victim, rules, dice.split("calibration"))
        if rules.graph.is_large and len(setting.paths) > 1:
            setting = with_formula(setting, dice.split("formula"))
        return setting
    return Setting.plain(victim, rules)


def _examine(
    examiner: Examiner,
    docket: Docket,
    setup: int,
    checkpoint: Checkpoint | None,
    show: Progress,
    workers: int | None,
    ray_address: str | None,
) -> int:
    """Fill in the docket. Returns the set-up queries, of which `setup` were made before."""

    def save() -> None:
        assert checkpoint is not None
        checkpoint.save(docket, max(setup, examiner.setup.spent))

    keep = save if checkpoint else None
    if workers and len(docket.targets) and time.time() < examiner.limit.deadline:
        run_on_workers(examiner, docket, workers, ray_address, show, keep)
    else:
        Cascade(examiner, docket, show, keep).run()
    return max(setup, examiner.setup.spent)
