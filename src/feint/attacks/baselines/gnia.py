"""G-NIA (Tao et al., 2021): one generator, trained through a surrogate, serves every target."""

import torch
from torch import Tensor, nn

from feint.attacks.baselines.baseline import EditMaker
from feint.attacks.baselines.parts import closed_neighbourhood, fitted, offset, rounded
from feint.attacks.search.planner import Planner
from feint.core.clock import check_time
from feint.core.dice import Dice
from feint.core.domains.bags import soft_top
from feint.core.edits import NO_LINK, Edits
from feint.oracle.oracle import Oracle

_UPDATES, _BATCH = 150, 32


def generator(oracle: Oracle) -> EditMaker:
    dice = oracle.dice.split("train")
    with dice.as_global_seed():
        network = _Generator(oracle).to(oracle.graph.x.device)
    optimiser = torch.optim.RMSprop(network.parameters(), 1e-3)
    with torch.enable_grad():
        for update in range(_UPDATES):
            check_time()
            nodes = dice.each(_BATCH).below(oracle.graph.size)
            optimiser.zero_grad()
            network(nodes, dice.each(_BATCH), noise=0.97**update)[1].relu().mean().backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.1)
            optimiser.step()
    return lambda targets, dice: network(targets, dice, noise=0)[0]


class _Generator(nn.Module):
    def __init__(self, oracle: Oracle) -> None:
        super().__init__()
        self._oracle, self._guide = oracle, fitted(oracle)
        width, classes = oracle.graph.width, self._guide.classes
        self.row = _perceptron(3 * classes + 2 * width, 128, 512, width)
        self.edge = _perceptron(5 * classes + 1, 512, 32, 1)

    def forward(self, targets: Tensor, dice: Dice, noise: float) -> tuple[Edits, Tensor]:
        """The edits, and the surrogate's margin under their relaxed form."""
        oracle, guide, rules = self._oracle, self._guide, self._oracle.rules
        planner = Planner(rules, guide.values, targets, closed_neighbourhood(oracle, targets))
        sites, own = planner.sites, guide.values.own
        pair = guide.outputs(targets, guide.rivals(targets)[:, 0])
        columns = guide.weights.T[pair].flatten(1) / guide.weights.norm(dim=0).mean().clamp(
            min=1e-12
        )
        around = (guide.scores[sites] * (sites >= 0)[..., None]).sum(1) / (sites >= 0).sum(1, True)

        logits = self.row(torch.cat([around, guide.scores[targets], own[targets], 8 * columns], 1))
        row = rules.rows.from_shares(rules.rows.soft_choice(logits, noise, dice))
        fake = row @ guide.weights

        classes = nn.functional.one_hot(pair, guide.classes).flatten(1)
        context = torch.cat([own[targets], fake, classes], 1)[:, None].expand(
            -1, sites.shape[1], -1
        )
        degree = oracle.graph.incoming.degree[sites] + 1
        weight = (degree * degree[:, :1]).rsqrt()[..., None]
        merit = self.edge(torch.cat([context, own[sites], weight], 2))[..., 0]
        merit = (merit + noise * dice.logistic(sites.shape[1])).masked_fill(~planner.allowed, -1e9)
        linked = soft_top(merit, rules.edges) * planner.allowed

        scores = planner.scores(linked[:, None, None], fake[:, None, None])[:, 0]
        own_score, rival_score = (scores + offset(guide, targets)).gather(1, pair).T
        ends = sites.where(planner.allowed, NO_LINK).gather(1, merit.topk(rules.edges).indices)
        rows = rounded(oracle, row).for_fakes(rules.nodes)
        edits = rules.edits(targets, rows, ends[:, None].repeat(1, rules.nodes, 1))
        return edits, own_score - rival_score


def _perceptron(*sizes: int) -> nn.Module:
    linear = map(nn.Linear, sizes, sizes[1:])
    return nn.Sequential(*(part for layer in linear for part in (layer, nn.LeakyReLU())))[:-1]
