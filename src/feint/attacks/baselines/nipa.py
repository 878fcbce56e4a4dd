"""NIPA (Sun et al., 2020), turned from poisoning to evasion: Gaussian rows, Q-learnt edges."""

import copy

import torch
from torch import Tensor, nn

from feint.attacks.baselines.baseline import LinkMaker, RowMaker
from feint.attacks.baselines.parts import rounded
from feint.attacks.ga2c.scene import NEARBY_SITES, Scene
from feint.core.clock import check_time
from feint.core.dice import Dice
from feint.core.edits import NO_LINK, Rows
from feint.core.ragged import indices, where
from feint.oracle.oracle import Oracle

SETUP_QUERIES = 20_000
_NODES, _WIDTH, _DISCOUNT = 128, 64, 0.9
_UPDATES_PER_ROUND, _BATCH = 8, 128


def gaussian_rows(oracle: Oracle) -> RowMaker:
    mean = oracle.graph.some_rows.mean(0)

    def make(targets: Tensor, dice: Dice) -> Rows:
        noise = torch.special.ndtri(dice.each(oracle.rules.nodes).uniform(len(mean)))
        return rounded(oracle, mean + noise)

    return make


def learnt_links(oracle: Oracle, make_rows: RowMaker) -> LinkMaker:
    rules, dice = oracle.rules, oracle.dice.split("train")
    with dice.as_global_seed():
        network = _QNetwork(oracle).to(oracle.graph.x.device)
    _train(oracle, network, make_rows, dice)

    def make(targets: Tensor, rows: Rows, dice: Dice) -> Tensor:
        scene, links = Scene(oracle, targets, targets[:0], 1), rules.blank(targets).links
        embedded, every = network.embed(scene), indices(len(targets), targets)
        for fake in range(rules.nodes):
            for slot in range(rules.edges):
                check_time()
                free = _free(scene.sites, links[:, fake])
                action = network(embedded, every, free, torch.full_like(every, slot)).argmax(1)
                links[:, fake, slot] = scene.sites.where(free, NO_LINK)[every, action]
        return links

    return make


class _QNetwork(nn.Module):
    def __init__(self, oracle: Oracle) -> None:
        super().__init__()
        self._scales = oracle.rules.rows.unit_scales
        self._edges = oracle.rules.edges
        self.features, self.neighbours = (
            nn.Linear(oracle.graph.width, _WIDTH),
            nn.Linear(_WIDTH, _WIDTH),
        )
        self.value = nn.Sequential(
            nn.Linear(2 * _WIDTH + 2, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 1)
        )

    def embed(self, scene: Scene) -> Tensor:
        """(targets, sites, features) Each site beside its target, and whether it is that."""
        first = scene.features @ (self._scales * self.features.weight.T) + self.features.bias
        own = first[torch.searchsorted(scene.inputs, scene.nodes)]
        nodes = (own + self.neighbours(scene.hops[0] @ first.relu())).relu()
        sites, target = nodes[scene.place(scene.sites)], nodes[scene.place(scene.targets), None]
        is_target = scene.sites == scene.targets[:, None]
        return torch.cat([sites, target.expand_as(sites), is_target[..., None]], 2)

    def forward(self, embedded: Tensor, centre: Tensor, free: Tensor, slot: Tensor) -> Tensor:
        progress = (slot / self._edges)[:, None, None].expand(-1, NEARBY_SITES, 1)
        return self.value(torch.cat([embedded[centre], progress], 2))[..., 0].masked_fill(
            ~free, -1e4
        )


def _free(sites: Tensor, links: Tensor) -> Tensor:
    return (sites != NO_LINK) & (sites[:, :, None] != links[:, None]).all(2)


def _train(oracle: Oracle, network: _QNetwork, make_rows: RowMaker, dice: Dice) -> None:
    """Deep Q-learning on one-fake episodes, with a replay buffer and a falling share of chance."""
    rules, nodes = oracle.rules, dice.shuffled(oracle.graph.nodes)[:_NODES]
    scene, own = Scene(oracle, nodes, nodes[:0], 1), oracle.clean.labels[nodes, None]
    optimiser, replay = torch.optim.Adam(network.parameters(), 0.01), []
    rounds = min(oracle.setup_left, SETUP_QUERIES) // (len(nodes) * rules.edges)

    def margins(scores: Tensor, centre: Tensor) -> Tensor:
        return scores.gather(1, own[centre])[:, 0] - scores.scatter(
            1, own[centre], -torch.inf
        ).amax(1)

    for number in range(rounds):
        edits, live = rules.blank(nodes), indices(len(nodes), nodes)
        edits.rows[:] = make_rows(nodes, dice.each(len(nodes)))
        embedded, margin = network.embed(scene), margins(oracle.clean.scores[nodes], live)
        for step in range(rules.edges):
            free, luck = _free(scene.sites[live], edits.links[live, 0]), dice.each(len(live))
            slot = torch.full_like(live, step)
            explore = luck.chance(max(1 - 2 * number / rounds, 0.05))[:, None]
            merit = (luck.uniform(NEARBY_SITES) * free).where(
                explore, network(embedded, live, free, slot)
            )
            action = merit.argmax(1)
            edits.links[live, 0, step] = (
                scene.sites[live].where(free, NO_LINK).gather(1, action[:, None])[:, 0]
            )
            answers, after = (
                oracle.probe(edits[live]),
                _free(scene.sites[live], edits.links[live, 0]),
            )
            reward = torch.where(margins(answers.scores, live) < margin[live], 1.0, -1.0)
            going = ~answers.flipped & after.any(1) & (step + 1 < rules.edges)
            replay.append((live, free, slot, action, reward, after & going[:, None]))
            margin[live] = margins(answers.scores, live)
            live = live[where(going)]
        _learn(
            network, optimiser, scene, [torch.cat(part) for part in zip(*replay, strict=True)], dice
        )


def _learn(
    network: _QNetwork,
    optimiser: torch.optim.Optimizer,
    scene: Scene,
    replay: list[Tensor],
    dice: Dice,
) -> None:
    old = copy.deepcopy(network)
    old_embedded = old.embed(scene)
    for _ in range(_UPDATES_PER_ROUND):
        drawn = dice.each(_BATCH).below(len(replay[0]))
        centre, free, slot, action, reward, after = (part[drawn] for part in replay)
        goal = reward + _DISCOUNT * old(old_embedded, centre, after, slot + 1).amax(1) * after.any(
            1
        )
        with torch.enable_grad():
            guess = network(network.embed(scene), centre, free, slot).gather(1, action[:, None])[
                :, 0
            ]
            optimiser.zero_grad()
            ((guess - goal) * free.any(1)).square().mean().backward()
        optimiser.step()
