"""Algorithm 1's inner loops, for hundreds of episodes in step."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from feint.attacks.ga2c import losses
from feint.attacks.ga2c.policy import FAKE, FAR, NEAR, NEIGHBOUR, TARGET, Policy, State
from feint.attacks.ga2c.scene import Scene
from feint.attacks.ga2c.settings import Settings
from feint.core.dice import Dice
from feint.core.edits import NO_LINK, Edits
from feint.core.ragged import indices
from feint.core.words import Words
from feint.oracle.oracle import Answers, Oracle

_BARRED = -1e9


@dataclass
class Memory:
    """The buffer M. Each list has an entry a step, for the episodes that were `live` at it."""

    episodes: int
    live: list[Tensor] = field(default_factory=list)
    log_probabilities: list[Tensor] = field(default_factory=list)
    values: list[Tensor] = field(default_factory=list)
    rewards: list[Tensor] = field(default_factory=list)
    feature_losses: list[Tensor] = field(default_factory=list)

    def add(self, live: Tensor, log_probability: Tensor, value: Tensor, reward: Tensor) -> None:
        self.live.append(live)
        self.log_probabilities.append(log_probability)
        self.values.append(value)
        self.rewards.append(reward.new_zeros(self.episodes).index_copy(0, live, reward))

    def loss(self, discount: float) -> Tensor:
        table = losses.discounted_returns(torch.stack(self.rewards), discount)
        returns = torch.cat([row[live] for row, live in zip(table, self.live, strict=True)])
        values = torch.cat(self.values)
        return (
            losses.value_loss(values, returns)
            + losses.policy_loss(torch.cat(self.log_probabilities), returns - values)
            + sum(self.feature_losses)
        )


class Episodes:
    """One episode for each entry of `centre`, a place in the scene's targets.

    With `noise` at 0 the policy takes its likeliest actions, and at 1 it samples.
    """

    def __init__(
        self,
        oracle: Oracle,
        policy: Policy,
        settings: Settings,
        scene: Scene,
        centre: Tensor,
        dice: Dice,
        noise: float,
    ) -> None:
        self._oracle, self._policy, self._settings, self._scene = oracle, policy, settings, scene
        self._centre, self._dice, self._noise = centre, dice, noise
        self._targets = scene.targets[centre]
        self._edits = oracle.rules.blank(self._targets)
        self._scores = oracle.clean.scores[self._targets]
        self._fakes = self._scores.new_zeros(len(centre), 0, policy.shape["hidden"])
        self._live = indices(len(centre), centre)
        self.flipped = torch.zeros_like(centre, dtype=torch.bool)
        self.memory = Memory(len(centre))

        self._log_degree = oracle.graph.incoming.degree.log1p()
        features = policy.standardised(scene.features)
        traits = [oracle.clean.scores[scene.nodes].softmax(1), self._log_degree[scene.nodes, None]]
        self._for_generator = policy.generator.encode(scene, features)
        self._for_sampler = policy.sampler.encode(scene, features, torch.cat(traits, 1))
        self._for_critic = policy.critic.encode(scene, features)

    def play(self, ask: Callable[[Edits], Answers], can_ask: Callable[[Tensor], Tensor]) -> None:
        rules = self._oracle.rules
        for fake in range(rules.nodes):
            self._generate(fake)
            for slot in range(rules.edges):
                self._wire(fake, slot, ask)
                going = ~self.flipped[self._live] & can_ask(self._targets[self._live])
                self._live = self._live[going]
                if not len(self._live):
                    return

    def _state(self, fake: int, slot: int) -> State:
        live, rules = self._live, self._oracle.rules
        degree = self._log_degree[self._targets[live], None]
        spent = degree.new_tensor([fake / rules.nodes, slot / rules.edges]).expand(len(live), 2)
        label = self._oracle.clean.labels[self._targets[live]]
        progress = torch.cat([degree, spent], 1)
        return State(self._centre[live], label, self._scores[live], self._fakes[live], progress)

    def _streams(self, fake: int, slot: int) -> Dice:
        return self._dice.split(self._targets[self._live], self._live_attempts(), fake, slot)

    def _live_attempts(self) -> Tensor:
        """Numbers the episodes that share a target, which stand side by side."""
        return self._live - torch.searchsorted(self._centre, self._centre[self._live])

    def _generate(self, fake: int) -> None:
        """Eq. 4: draw a row for the next fake."""
        settings, space, state = self._settings, self._oracle.rules.rows, self._state(fake, 0)
        usual = self._scene.usual_row[state.centre].float()
        usual = (
            usual.clamp(0, 1)
            if isinstance(space, Words)
            else self._policy.standardised(usual).sigmoid()
        )
        chance = usual.lerp(self._policy.generator(self._for_generator, state), settings.balance)
        chance = chance.clamp(1e-6, 1 - 1e-6)
        log_odds = chance.logit()
        if settings.gumbel and self._noise:
            noise = self._streams(fake, -1).logistic(space.width)
            log_odds = log_odds.add(noise, alpha=self._noise)
        drawn = losses.straight_through_bernoulli(log_odds, settings.temperature)
        if isinstance(space, Words):
            count = drawn.sum(1)
            self.memory.feature_losses.append(losses.feature_loss(count, space.fewest, space.most))
            rows = space.top(log_odds.detach(), count.detach().long())
            dense = rows.dense(space.width)
            drawn = dense != 0
        else:  # For a table, a one sends a column to the top of its range, and a zero to the foot.
            rows = space.best(log_odds.detach())
            dense = rows.dense(space.width)
        self._edits.rows[self._live, fake] = rows
        surprise = binary_cross_entropy(chance, drawn.detach().float(), reduction="none").sum(1)
        value = self._policy.critic(self._for_critic, state)
        self.memory.add(self._live, -surprise, value, torch.zeros_like(state.label).float())

        embedded = self._policy.sampler.row(self._policy.standardised(dense)).relu()
        column = embedded.new_zeros(len(self._centre), embedded.shape[1])
        self._fakes = torch.cat(
            [self._fakes, column.index_copy(0, self._live, embedded)[:, None]], 1
        )

    def _wire(self, fake: int, slot: int, ask: Callable[[Edits], Answers]) -> None:
        """Eq. 5: draw one more edge for the newest fake, and ask the victim what it did."""
        live, settings, state = self._live, self._settings, self._state(fake, slot)
        ends, roles, allowed = self._choices(fake)
        logits = self._policy.sampler(self._for_sampler, self._scene, state, roles)
        if settings.adjacency_prior:
            lift = math.log(ends.shape[1])
            logits = logits + lift * (roles <= NEIGHBOUR) + lift / 2 * (roles == TARGET)
        log_chance = logits.masked_fill(~allowed, _BARRED).log_softmax(1)
        gumbel = -self._streams(fake, slot).uniform(ends.shape[1]).log().neg().log()
        choice = (log_chance.detach() + self._noise * gumbel).argmax(1, keepdim=True)
        self._edits.links[live, fake, slot] = ends.where(allowed, NO_LINK).gather(1, choice)[:, 0]

        answers = ask(self._edits[live])
        reward = settings.flip_bonus * answers.flipped
        if settings.reward == "loss":
            reward = reward + losses.loss_gain(state.scores, answers.scores, state.label)
        value = self._policy.critic(self._for_critic, state)
        self.memory.add(live, log_chance.gather(1, choice)[:, 0], value, reward)
        self._scores[live], self.flipped[live] = answers.scores, answers.flipped

    def _choices(self, fake: int) -> tuple[Tensor, Tensor, Tensor]:
        """For each live episode: the nodes on offer, their roles, and which are legal now."""
        scene, rules, size = self._scene, self._oracle.rules, self._oracle.graph.size
        centre, edits = self._centre[self._live], self._edits[self._live]
        sites = scene.sites[centre]
        others = torch.cat([scene.pool, size + indices(fake + 1, sites)]).expand(len(sites), -1)
        ends = torch.cat([sites, others], 1)
        roles = torch.cat(
            [
                torch.where(scene.is_neighbour[centre], NEIGHBOUR, NEAR),
                torch.where(others < size, FAR, FAKE),
            ],
            1,
        ).masked_fill(ends == edits.targets[:, None], TARGET)
        allowed = rules.may_link(edits.targets, ends)
        allowed &= (ends[:, :, None] != edits.links[:, fake, None, :]).all(2)
        allowed[:, -fake - 1 :] &= edits.degrees(size)[:, : fake + 1] < rules.edges
        allowed[:, -1] = False
        return ends, roles, allowed
