"""Training a GA2C policy, and attacking with it."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor

from feint.attacks.base import Attack
from feint.attacks.ga2c.episodes import Episodes
from feint.attacks.ga2c.policy import Policy
from feint.attacks.ga2c.scene import Scene
from feint.attacks.ga2c.settings import Settings
from feint.core.dice import Dice
from feint.core.edits import Edits, Rows
from feint.core.errors import InputError
from feint.core.ragged import indices, where
from feint.oracle.oracle import Oracle

_EPISODES_PER_NODE = 4
_VALIDATION_NODES = 512
_POOL = 2048
_TARGETS_AT_ONCE = 1024
_RETRY_NOISE = 0.5


@dataclass(frozen=True)
class Epoch:
    """A point of the learning curve."""

    episodes: int
    queries: int
    flip_rate: float


class GA2C(Attack):
    """Learns on nodes chosen by the seed, then plays episodes until a target's queries run out.

    Given a `policy`, it skips training. After a run, `policy` is the one that it used, and
    `curve` has the share of held-out nodes that one greedy episode flipped after each epoch.
    """

    name = "ga2c"
    access = "scores"
    queries = 20
    setup_queries = 250_000

    def __init__(self, settings: Settings | None = None, *, policy: Policy | None = None) -> None:
        self.settings = settings or Settings()
        self.policy = self._given = policy
        self.curve: list[Epoch] = []
        if policy is not None:
            self.setup_queries = 0

    def prepare(self, oracle: Oracle) -> None:
        self.policy = (
            self._checked(oracle)
            if self._given
            else self.train(oracle.rehearsal, oracle.setup_left)
        )

    def run(self, oracle: Oracle, targets: Tensor) -> None:
        policy = self.policy
        assert policy is not None
        for group in targets.split(_TARGETS_AT_ONCE):
            attempt = 0
            while len(group := group[oracle.standing(group)]):
                dice, noise = oracle.dice.split("attack", attempt), _RETRY_NOISE * bool(attempt)
                with torch.no_grad():
                    episodes = self._episodes(oracle, policy, group, dice, noise)
                    episodes.play(oracle.ask, oracle.standing)
                attempt += 1

    def imagine(self, oracle: Oracle, targets: Tensor, rows: Rows | None = None) -> Edits:
        """What the given policy would do if the victim's scores never moved. It costs no query."""
        episodes = self._episodes(oracle, self._checked(oracle), targets, oracle.dice, noise=0)
        episodes.play(lambda edits: oracle.clean[edits.targets], lambda nodes: nodes >= 0, rows)
        return episodes.edits

    @torch.enable_grad()
    def train(self, oracle: Oracle, budget: int) -> Policy:
        """Algorithm 1, with early stopping. Returns the best policy seen."""
        settings, policy = self.settings, Policy.untrained(oracle, self.settings)
        if "guide" in oracle.notes:
            policy.generator.warm_start(oracle.notes["guide"].effects.mean(0), oracle.rules.rows)
        optimiser = torch.optim.Adam(policy.parameters(), settings.learning_rate, fused=True)
        dice, reserve = oracle.dice.split("train"), oracle.setup_left - budget
        longest = oracle.rules.nodes * oracle.rules.edges
        nodes = dice.shuffled(oracle.graph.nodes)
        held = min(_VALIDATION_NODES, len(nodes) // 4, budget // (10 * longest))
        held_out, nodes = nodes[:held], nodes[held:]
        best, best_rate, stale, played = policy, -1.0, 0, 0
        self.curve = []

        while stale < settings.patience and len(self.curve) < settings.most_epochs:
            before = played
            for _ in range(settings.updates_per_epoch):
                room = min(settings.batch, (oracle.setup_left - reserve) // longest - held)
                batch = nodes[dice.each(max(room, 0) // _EPISODES_PER_NODE).below(len(nodes))]
                if not len(batch):
                    break
                episodes = self._rehearse(oracle, policy, batch.unique(), dice.split(played), 1.0)
                optimiser.zero_grad()
                episodes.memory.loss(settings.discount).backward()
                optimiser.step()
                played += len(episodes.flipped)
            if played == before or not held:
                break
            with torch.no_grad():
                rate = self._rehearse(oracle, policy, held_out, dice.split(-1), 0.0).flipped
            self.curve.append(
                Epoch(played, budget + reserve - oracle.setup_left, float(rate.float().mean()))
            )
            stale += 1
            if self.curve[-1].flip_rate > best_rate:
                best, best_rate, stale = copy.deepcopy(policy), self.curve[-1].flip_rate, 0
        return best

    def _rehearse(
        self, oracle: Oracle, policy: Policy, nodes: Tensor, dice: Dice, noise: float
    ) -> Episodes:
        repeats = _EPISODES_PER_NODE if noise else 1
        episodes = self._episodes(oracle, policy, nodes, dice, noise, repeats)
        episodes.play(oracle.probe, lambda targets: targets >= 0)
        return episodes

    def _episodes(
        self,
        oracle: Oracle,
        policy: Policy,
        nodes: Tensor,
        dice: Dice,
        noise: float,
        repeats: int = 1,
    ) -> Episodes:
        scene = Scene(oracle, nodes, self._pool(oracle), policy.shape["layers"])
        centre = indices(len(nodes), nodes).repeat_interleave(repeats)
        return Episodes(oracle, policy, self.settings, scene, centre, dice, noise)

    @staticmethod
    def _pool(oracle: Oracle) -> Tensor:
        allowed = where(~oracle.rules.protected)
        return oracle.dice.split("pool").shuffled(allowed)[:_POOL].sort().values

    def _checked(self, oracle: Oracle) -> Policy:
        assert self._given is not None
        trained = self._given.shape["width"], self._given.shape["classes"]
        here = oracle.graph.width, oracle.clean.scores.shape[1]
        if trained != here:
            raise InputError(
                "the policy is for {} columns and {} classes, not {} and {}".format(*trained, *here)
            )
        return self._given.to(oracle.graph.x.device)
