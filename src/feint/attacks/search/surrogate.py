"""A linear GCN fitted to the victim's labels, for attacks that cannot see its scores."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from feint.attacks.search.guide import Guide
from feint.attacks.search.lessons import ROWS_PER_NODE, Lesson
from feint.attacks.search.linear import as_matrix
from feint.attacks.search.planner import NodeValues, Planner
from feint.core.clock import check_time
from feint.oracle.oracle import Oracle

# Smoothing shrinks rows. Scaling them back up lets the optimiser converge in few steps.
_STRIDE = 8
_PENALTY = 0.5
_STEPS = 40


@torch.enable_grad()
def surrogate(oracle: Oracle, taught: Sequence[tuple[Lesson, Tensor]] = ()) -> Guide:
    """Logistic regression on the free labels, and on those that these lessons were given."""
    graph, labels = oracle.graph, oracle.clean.labels
    classes = max(2, *(int(each.max()) + 1 for each in [labels, *(given for _, given in taught)]))
    scales = _STRIDE * oracle.rules.rows.unit_scales
    weights = scales.new_zeros(graph.width, classes, requires_grad=True)
    bias = scales.new_zeros(classes, requires_grad=True)
    # What the sketch gets wrong about a probed node must not be blamed on the fakes' columns.
    quirks = scales.new_zeros(graph.size, classes, requires_grad=True)
    probes = [
        (lesson, as_matrix(lesson.edits.rows.filled(graph), graph.width), given)
        for lesson, given in taught
    ]
    optimiser = torch.optim.LBFGS(
        [weights, bias, quirks], max_iter=_STEPS, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        check_time()
        optimiser.zero_grad()
        values = NodeValues(graph, scales * weights)
        total = cross_entropy(values.scores + bias, labels, reduction="sum")
        for lesson, rows, given in probes:
            one = lesson.edits[::ROWS_PER_NODE]
            planner = Planner(oracle.rules, values, one.targets, one.links[:, 0])
            fakes = (rows @ values.weights).view(len(one), ROWS_PER_NODE, 1, classes)
            scores = planner.scores(planner.linked(one.links)[:, None], fakes)
            scores = scores + bias + quirks[one.targets, None]
            total = total + cross_entropy(scores.flatten(0, 1), given, reduction="sum")
        total = total + _PENALTY * weights.square().sum() + 0.1 * quirks.square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    with torch.no_grad():
        effects = scales * weights
        return Guide(oracle, effects[None], NodeValues(graph, effects).scores + bias + quirks)
