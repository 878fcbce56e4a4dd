"""What the adversary wants of each target, and for which targets it has that already."""

import math
from numbers import Real
from typing import Any

from torch import Tensor

from feint.core.errors import InputError, ModelError
from feint.core.graph import Graph
from feint.core.labels import Split
from feint.core.threat import check_choice
from feint.oracle.victim import Cutoff, Victim


def cutoff(
    threshold: float | None,
    false_positive_rate: float | None,
    goal: str,
    truth: Tensor,
    split: Split,
) -> Cutoff | None:
    check_choice("goal", goal, ("evade", "frame"))
    if threshold is not None and false_positive_rate is not None:
        raise InputError("give threshold or false_positive_rate, not both")
    if threshold is not None:
        if not isinstance(threshold, Real) or not math.isfinite(threshold):
            raise InputError(f"threshold must be a finite number, not {threshold!r}")
        return Cutoff(threshold=threshold)
    if false_positive_rate is not None:
        if not isinstance(false_positive_rate, Real) or not 0 <= false_positive_rate < 1:
            raise InputError(f"false_positive_rate must be in [0, 1), not {false_positive_rate!r}")
        if not (truth == 0).any():
            raise InputError("false_positive_rate needs data.y, with 0 for the honest nodes")
        if not (honest := (truth == 0) & split.held_out).any():
            raise InputError(
                "false_positive_rate is set on honest nodes that the model was not trained on, "
                "and every node with label 0 is in data.train_mask"
            )
        return Cutoff(false_positive_rate=false_positive_rate, honest=honest)
    if goal == "frame":
        raise InputError("goal='frame' needs threshold= or false_positive_rate=")
    return None


def check_class_order(data: Any) -> None:
    """With a threshold class 0 is the honest one, and the alphabet cannot say which that is."""
    if getattr(data, "classes_sorted", False):
        names = list(data.class_names[:2])
        raise InputError(
            "a threshold needs to know which label is honest, so name that one first: "
            f"--classes {','.join(names)!r} or {','.join(names[::-1])!r}, "
            "or classes=[...] in load_graph"
        )


def usual_targets(data: Any, graph: Graph, truth: Tensor, goal: str | None) -> Tensor:
    """The test nodes. A goal takes those with the label that it is about, or else with none."""
    tested = getattr(data, "test_mask", None)
    nodes = graph.nodes if tested is None else graph.select(tested, "data.test_mask")
    if goal is None:
        return nodes
    labelled = nodes[truth[nodes] == int(goal == "evade")]
    return labelled if len(labelled) else nodes[truth[nodes] < 0]


def already_lost(victim: Victim, truth: Tensor, goal: str) -> Tensor:
    """The nodes that are wrong, or where the adversary wants them, before any attack."""
    classes = 2 if victim.threshold is not None else victim.clean.shape[1]
    if not victim.gives_labels and truth.max() >= classes:
        raise ModelError(
            f"data.y has class {int(truth.max())}, but the model's output, of shape "
            f"{tuple(victim.clean.shape)}, tells only {classes} classes apart"
        )
    labels = victim.labels(victim.clean)
    wrong = (truth >= 0) & (labels != truth)
    return wrong if victim.threshold is None else wrong | (labels == int(goal == "frame"))
