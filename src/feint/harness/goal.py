"""What the adversary wants of each target, and for which targets it has that already."""

import math
from numbers import Real
from typing import Any

from torch import Tensor

from feint.core.errors import InputError, ModelError
from feint.core.graph import Graph
from feint.core.threat import check_choice
from feint.oracle.victim import Cutoff, Victim


def cutoff(
    threshold: float | None, false_positive_rate: float | None, goal: str, truth: Tensor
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
        return Cutoff(false_positive_rate=false_positive_rate, honest=truth == 0)
    if goal == "frame":
        raise InputError("goal='frame' needs threshold= or false_positive_rate=")
    return None


def usual_targets(data: Any, graph: Graph, truth: Tensor, goal: str | None) -> Tensor:
    """The test nodes. A goal leaves out those that truly are what the adversary wants."""
    tested = getattr(data, "test_mask", None)
    nodes = graph.nodes if tested is None else graph.select(tested, "data.test_mask")
    return nodes if goal is None else nodes[truth[nodes] != int(goal == "frame")]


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
