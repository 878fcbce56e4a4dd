"""TDGIA (Zou et al., 2021), and HAO (Chen et al., 2022), which makes its fakes look at home."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, cross_entropy

from feint.attacks.baselines.baseline import EditMaker
from feint.attacks.baselines.parts import closed_neighbourhood, fitted, offset, rounded
from feint.attacks.search.planner import Planner
from feint.core.clock import check_time
from feint.core.dice import Dice
from feint.core.edits import NO_LINK, Edits
from feint.oracle.oracle import Oracle

_STEPS, _RATE = 40, 0.3
_HOMOPHILY = 1.0


def tdgia(oracle: Oracle) -> EditMaker:
    return _descent(oracle, lambda loss, rows, company: (4 - loss).relu().square())


def hao(oracle: Oracle) -> EditMaker:
    return _descent(
        oracle, lambda loss, rows, company: -loss - _HOMOPHILY * cosine_similarity(rows, company)
    )


def _descent(oracle: Oracle, cost: Callable[[Tensor, Tensor, Tensor], Tensor]) -> EditMaker:
    """Wire to the most fragile neighbours, then descend on one row for all of a target's fakes.

    `cost` takes the surrogate's loss, the relaxed rows, and the mean rows of the linked nodes.
    """
    rules, graph, guide = oracle.rules, oracle.graph, fitted(oracle)
    confidence = guide.scores.softmax(1).gather(1, oracle.clean.labels[:, None])[:, 0]
    degree = graph.incoming.degree.clamp(min=1)
    fragility = (confidence + 2) * (0.9 / degree + 0.1 / (degree * rules.edges).sqrt())

    @torch.enable_grad()
    def make(targets: Tensor, dice: Dice) -> Edits:
        circle = closed_neighbourhood(oracle, targets)
        merit = fragility[circle].masked_fill(circle == NO_LINK, 0)
        merit[:, 0] = torch.inf
        ends = circle.gather(
            1, merit.argsort(dim=1, descending=True, stable=True)[:, : rules.edges]
        )
        links = ends[:, None].repeat(1, rules.nodes, 1)
        weights = degree[ends].rsqrt() * (ends >= 0)
        company = (graph.filled(graph.rows(ends)).float() * weights[..., None]).sum(1)
        planner = Planner(rules, guide.values, targets, ends)
        linked = planner.linked(links)[:, None]

        angles = (0.55 * dice.logistic(graph.width)).requires_grad_()
        optimiser = torch.optim.Adam([angles], _RATE, fused=True)
        for _ in range(_STEPS):
            check_time()
            rows = rules.rows.from_shares((1 + angles.sin()) / 2)
            fakes = (rows @ guide.weights)[:, None, None].expand(-1, 1, rules.nodes, -1)
            scores = planner.scores(linked, fakes)[:, 0] + offset(guide, targets)
            loss = cross_entropy(scores, oracle.clean.labels[targets], reduction="none")
            optimiser.zero_grad()
            cost(loss, rows, company).sum().backward()
            optimiser.step()
        rows = rules.rows.from_shares((1 + angles.sin()) / 2)
        return rules.edits(targets, rounded(oracle, rows).for_fakes(rules.nodes), links)

    return make
