"""AFGSM (Wang et al., 2020): rows and edges in closed form, from a linear surrogate."""

import torch
from torch import Tensor

from feint.attacks.baselines.baseline import LinkMaker, RowMaker
from feint.attacks.baselines.parts import closed_neighbourhood, fitted
from feint.attacks.sites import packed
from feint.core.clock import check_time
from feint.core.dice import Dice
from feint.core.domains.bags import Bags
from feint.core.edits import NO_LINK, Rows
from feint.core.ragged import indices
from feint.oracle.oracle import Oracle


def rows(oracle: Oracle) -> RowMaker:
    guide, space = fitted(oracle), oracle.rules.rows

    def make(targets: Tensor, dice: Dice) -> Rows:
        gains, back = guide.gains(targets, guide.rivals(targets)[:, 0]).unique(
            dim=0, return_inverse=True
        )
        best = (
            _words_seen_together(oracle, space, gains)
            if isinstance(space, Bags)
            else space.best(gains)
        )
        return best[back].for_fakes(oracle.rules.nodes)

    return make


def links(oracle: Oracle, _: RowMaker) -> LinkMaker:
    rules, guide = oracle.rules, fitted(oracle)

    def make(targets: Tensor, made: Rows, dice: Dice) -> Tensor:
        rivals, circle = guide.rivals(targets)[:, 0], closed_neighbourhood(oracle, targets)
        gains, (own, rival) = (
            guide.gains(targets, rivals),
            guide.outputs(targets, rivals).T[..., None],
        )
        sites = torch.cat([circle, guide.helpers(targets, rivals)[:, 0]], 1)
        sites = packed(sites.where(rules.may_link(targets, sites), NO_LINK), sites.shape[1])
        near = (sites[:, :, None] == circle[:, None]).any(2)
        pull = guide.values.own[sites, rival] - guide.values.own[sites, own]
        made = made.filled(oracle.graph)
        push = (
            made.values * gains[:, None].expand(-1, rules.nodes, -1).gather(2, made.columns)
        ).sum(2)
        degree, chosen = oracle.graph.incoming.degree[sites] + 1, []
        for fake in range(rules.nodes):
            merit = (pull / rules.edges**0.5 + near * push[:, fake, None]) * degree.rsqrt()
            merit[:, 0] = torch.inf
            top = merit.masked_fill(sites == NO_LINK, 0).topk(rules.edges)
            chosen.append(sites.gather(1, top.indices).where(top.values > 0, NO_LINK))
            degree = degree.scatter_add(1, top.indices, (top.values > 0).long())
        return torch.stack(chosen, 1)

    return make


def _words_seen_together(oracle: Oracle, space: Bags, gains: Tensor) -> Rows:
    """By falling gain, words that each share some real row with every word already taken."""
    graph, every = oracle.graph, indices(len(gains), gains)
    possible, taken = gains > 0, torch.zeros_like(gains, dtype=torch.bool)
    for _ in range(space.most):
        check_time()
        word = gains.masked_fill(~possible, -torch.inf).argmax(1)
        taken[every, word] |= possible[every, word]
        has_word = graph.features @ torch.nn.functional.one_hot(word, graph.width).T.float()
        possible &= (graph.features.T @ has_word).T.ne(0) & ~taken
    return space.top(gains + taken * (1 + 2 * gains.abs().amax(1, keepdim=True)), taken.sum(1))
