"""Algorithm 1's inner loops, for hundreds of episodes in step."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from feint.attacks.ga2c import losses
from feint.attacks.ga2c.memory import Memory, Step
from feint.attacks.ga2c.policy import FAKE, NEAR, NEIGHBOUR, TARGET, Policy, State
from feint.attacks.ga2c.scene import Scene
from feint.attacks.ga2c.settings import Settings
from feint.core.clock import check_time
from feint.core.dice import Dice
from feint.core.edits import NO_LINK, Edits, Rows
from feint.core.ragged import find, indices
from feint.oracle.oracle import Answers, Oracle

_BARRED = -1e9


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
        self.edits = oracle.rules.blank(self._targets)
        self._scores = oracle.clean.scores[self._targets]
        self._fakes = self._scores.new_zeros(len(centre), 0, policy.shape["hidden"])
        self._live = indices(len(centre), centre)
        self.flipped = torch.zeros_like(centre, dtype=torch.bool)
        self.memory = Memory(centre)

        self._log_degree = oracle.graph.incoming.degree.log1p()
        traits = [oracle.clean.scores[scene.nodes].softmax(1), self._log_degree[scene.nodes, None]]
        self._for_generator = policy.generator.encode(scene, policy.units)
        self._for_sampler = policy.sampler.encode(scene, policy.units, torch.cat(traits, 1))
        self._for_critic = policy.critic.encode(scene, policy.units)

    def play(
        self,
        ask: Callable[[Edits], Answers],
        can_ask: Callable[[Tensor], Tensor],
        rows: Rows | None = None,
    ) -> None:
        """Play to the end. Given `rows`, the fakes have those, and only the edges are drawn."""
        rules = self._oracle.rules
        for fake in range(rules.nodes):
            self._add_fake(fake, self._generate(fake) if rows is None else rows[self._live, fake])
            for slot in range(rules.edges):
                check_time()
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

    def _generate(self, fake: int) -> Rows:
        """Eq. 4: draw a row for the next fake."""
        settings, space, state = self._settings, self._oracle.rules.rows, self._state(fake, 0)
        usual = space.to_shares(self._scene.usual_row[state.centre].float())
        chance = usual.lerp(self._policy.generator(self._for_generator, state), settings.balance)
        chance = chance.clamp(1e-6, 1 - 1e-6)
        log_odds = chance.logit()
        if settings.gumbel and self._noise:
            sibling = self._live - torch.searchsorted(self._centre, state.centre)
            noise = self._dice.split(self._targets[self._live], fake, -1, sibling).logistic(
                space.width
            )
            log_odds = log_odds.add(noise, alpha=self._noise)
        count = losses.straight_through_bernoulli(log_odds, settings.temperature).sum(1)
        self.memory.feature_losses.append(losses.feature_loss(count, space.fewest, space.most))
        rows, drawn = space.hard_choice(log_odds.detach())
        surprise = binary_cross_entropy(chance, drawn.float(), reduction="none").sum(1)
        value = self._policy.critic(self._for_critic, state)
        self.memory.steps.append(Step(self._live, -surprise, value, reward=None))
        return rows

    def _add_fake(self, fake: int, rows: Rows) -> None:
        self.edits.rows[self._live, fake] = rows
        dense = rows.filled(self._oracle.graph).dense(self._oracle.graph.width).float()
        embedded = self._policy.units.through(self._policy.sampler.row, dense).relu()
        column = embedded.new_zeros(len(self._centre), embedded.shape[1])
        self._fakes = torch.cat(
            [self._fakes, column.index_copy(0, self._live, embedded)[:, None]], 1
        )

    def _wire(self, fake: int, slot: int, ask: Callable[[Edits], Answers]) -> None:
        """Eq. 5: draw one more edge for the newest fake, and ask the victim what it did."""
        live, settings, state = self._live, self._settings, self._state(fake, slot)
        ends, roles, allowed = self._choices(fake)
        pool = self._scene.pool
        near, far = self._policy.sampler(self._for_sampler, self._scene, state, roles)
        if settings.adjacency_prior:
            lift = math.log(allowed.shape[1])
            near = near + lift * (roles <= NEIGHBOUR) + lift / 2 * (roles == TARGET)
        log_chance = torch.cat([near, far], 1).masked_fill_(~allowed, _BARRED).log_softmax(1)
        if self._noise:
            # Episodes on one node share this draw, so that their returns differ by their rows.
            draw = self._dice.split(self._targets[live], fake, slot).uniform(1)
            sums = (log_chance.detach() / self._noise).softmax(1).cumsum(1)
            choice = torch.searchsorted(sums, draw * sums[:, -1:])
        else:
            choice = log_chance.argmax(1, keepdim=True)
        end = torch.cat([ends, pool.expand(len(live), -1)], 1).gather(1, choice)
        self.edits.links[live, fake, slot] = end.where(allowed.gather(1, choice), NO_LINK)[:, 0]

        answers = ask(self.edits[live])
        reward = settings.flip_bonus * answers.flipped
        if settings.reward == "loss":
            reward = reward + losses.loss_gain(state.scores, answers.scores, state.label)
        value = self._policy.critic(self._for_critic, state)
        self.memory.steps.append(Step(live, log_chance.gather(1, choice)[:, 0], value, reward))
        self._scores[live], self.flipped[live] = answers.scores, answers.flipped

    def _choices(self, fake: int) -> tuple[Tensor, Tensor, Tensor]:
        """The nearby nodes and fakes on offer to each live episode, their roles, and what is legal.

        The last also covers the pool, which follows them in the sampler's logits.
        """
        scene, rules, size = self._scene, self._oracle.rules, self._oracle.graph.size
        centre, edits = self._centre[self._live], self.edits[self._live]
        fakes = size + indices(fake, centre).expand(len(centre), -1)
        ends = torch.cat([scene.sites[centre], fakes], 1)
        roles = torch.where(scene.is_neighbour[centre], NEIGHBOUR, NEAR)
        roles = torch.cat([roles, torch.full_like(fakes, FAKE)], 1)
        roles.masked_fill_(ends == edits.targets[:, None], TARGET)

        linked = edits.links[:, fake]
        allowed = (ends != NO_LINK) & (ends[:, :, None] != linked[:, None, :]).all(2)
        allowed[:, ends.shape[1] - fake :] &= edits.degrees(size)[:, :fake] < rules.edges
        place, taken = find(torch.cat([edits.targets[:, None], ends, linked], 1), scene.pool)
        in_pool = allowed.new_ones(len(centre), len(scene.pool) + 1)
        in_pool.scatter_(1, place.where(taken, len(scene.pool)), False)
        return ends, roles, torch.cat([allowed, in_pool[:, :-1]], 1)
