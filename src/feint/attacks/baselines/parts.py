"""Row sources and wirings that several baselines share."""

import torch
from torch import Tensor

from feint.attacks.baselines.baseline import LinkMaker, RowMaker
from feint.attacks.ga2c import GA2C
from feint.attacks.search.guide import Guide
from feint.attacks.search.planner import Planner
from feint.attacks.search.surrogate import surrogate
from feint.attacks.sites import anchors, nearby, quiet_neighbours
from feint.core.dice import Dice
from feint.core.edits import NO_LINK, Rows
from feint.core.ragged import where
from feint.oracle.oracle import Oracle

SITES = 32


def random_rows(oracle: Oracle) -> RowMaker:
    return lambda targets, dice: oracle.rules.rows.sample(dice.each(oracle.rules.nodes))


def ga2c_rows(oracle: Oracle) -> RowMaker:
    player = _ga2c(oracle)
    return lambda targets, dice: player.imagine(oracle, targets).rows


def ga2c_links(oracle: Oracle, _: RowMaker) -> LinkMaker:
    player = _ga2c(oracle)
    return lambda targets, rows, dice: player.imagine(oracle, targets, rows).links


def links_anywhere(oracle: Oracle, _: RowMaker) -> LinkMaker:
    rules, allowed = oracle.rules, where(~oracle.rules.protected)
    return lambda targets, rows, dice: allowed[
        dice.each(rules.nodes).each(rules.edges).below(len(allowed))
    ]


def links_nearby(oracle: Oracle, _: RowMaker) -> LinkMaker:
    """To the target or its neighbours, at random."""

    def make(targets: Tensor, rows: Rows, dice: Dice) -> Tensor:
        circle = closed_neighbourhood(oracle, targets)[:, None].expand(-1, oracle.rules.nodes, -1)
        luck = dice.each(oracle.rules.nodes).uniform(circle.shape[2]) - 1.0 * (circle == NO_LINK)
        return circle.gather(2, luck.topk(oracle.rules.edges).indices)

    return make


def nettack_links(oracle: Oracle, _: RowMaker) -> LinkMaker:
    """Greedily, to whichever node lowers the surrogate's margin most."""
    rules, guide = oracle.rules, fitted(oracle)

    def make(targets: Tensor, rows: Rows, dice: Dice) -> Tensor:
        rivals = guide.rivals(targets)[:, :3].T
        distant = [guide.helpers(targets, rival)[:, 0, :6] for rival in rivals]
        sites = torch.cat([nearby(rules, targets, max(SITES // 2, rules.edges)), *distant], 1)
        planner = Planner(rules, guide.values, targets, sites)
        own = oracle.clean.labels[targets, None, None]

        def deficit(scores: Tensor) -> Tensor:
            scores, label = (
                scores + offset(guide, targets)[:, None],
                own.expand(-1, scores.shape[1], 1),
            )
            return scores.scatter(2, label, -torch.inf).amax(2) - scores.gather(2, label)[..., 0]

        fakes = rows.filled(oracle.graph).times(guide.weights)
        return planner.wire(fakes, deficit, rules.blank(targets).links)

    return make


def fitted(oracle: Oracle) -> Guide:
    """The linear surrogate, fitted to the victim's clean labels."""
    if "surrogate" not in oracle.notes:
        oracle.notes["surrogate"] = surrogate(oracle.rehearsal).moved_to(oracle)
    return oracle.notes["surrogate"]


def offset(guide: Guide, targets: Tensor) -> Tensor:
    """The surrogate's bias, which a planner leaves out."""
    return guide.scores[targets] - guide.values.scores[targets]


def closed_neighbourhood(oracle: Oracle, targets: Tensor) -> Tensor:
    """The target, or else the nearest node that may be linked, then its unprotected neighbours."""
    rules, first = oracle.rules, anchors(oracle.rules, targets)[:, None]
    others = quiet_neighbours(oracle.graph.incoming, targets, max(SITES, rules.edges))
    return torch.cat(
        [first, others.where(rules.may_link(targets, others) & (others != first), NO_LINK)], 1
    )


def rounded(oracle: Oracle, dense: Tensor) -> Rows:
    """The legal row that stands for a relaxed one."""
    return oracle.rules.rows.rounded(dense.detach().to(oracle.graph.x.dtype))


def _ga2c(oracle: Oracle) -> GA2C:
    if "policy" not in oracle.notes:
        # A twentieth is left for a wiring that has to learn as well.
        oracle.notes["policy"] = GA2C().train(oracle.rehearsal, oracle.setup_left * 19 // 20)
    return GA2C(policy=oracle.notes["policy"])
