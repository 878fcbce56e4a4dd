"""The memory buffer, and the loss that a batch of episodes gives."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from feint.attacks.ga2c import losses


@dataclass(frozen=True)
class Step:
    """One action in each of the `live` episodes. Generating a node has no reward."""

    live: Tensor
    log_probability: Tensor
    value: Tensor
    reward: Tensor | None


@dataclass
class Memory:
    """The buffer M. Episodes with the same `centre` attack the same node."""

    centre: Tensor
    steps: list[Step] = field(default_factory=list)
    feature_losses: list[Tensor] = field(default_factory=list)

    def loss(self, discount: float) -> Tensor:
        rewards = torch.zeros(len(self.steps), len(self.centre), device=self.centre.device)
        for row, step in zip(rewards, self.steps, strict=True):
            if step.reward is not None:
                row[step.live] = step.reward
        returns, advantages = [], []
        for row, step in zip(losses.discounted_returns(rewards, discount), self.steps, strict=True):
            returns.append(row[step.live])
            # A row is judged against the other rows tried on its node, and an edge against all.
            rivals = self.centre[step.live] * (step.reward is None)
            advantages.append(losses.standardised(returns[-1] - step.value.detach(), rivals))
        values = torch.cat([step.value for step in self.steps])
        log_probabilities = torch.cat([step.log_probability for step in self.steps])
        return (
            losses.value_loss(values, torch.cat(returns))
            + losses.policy_loss(log_probabilities, torch.cat(advantages))
            + sum(self.feature_losses)
        )
