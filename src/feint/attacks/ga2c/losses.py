"""GA2C's rewards, returns and losses, as pure functions."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy


def loss_gain(before: Tensor, after: Tensor, clean_labels: Tensor) -> Tensor:
    """Eq. 3: how much an action raised the victim's loss against its own clean answer."""
    old, new = (cross_entropy(s, clean_labels, reduction="none") for s in (before, after))
    return new - old


def discounted_returns(rewards: Tensor, discount: float) -> Tensor:
    """R_t for rewards of shape (steps, episodes), which are zero once an episode has ended."""
    returns, later = torch.empty_like(rewards), torch.zeros_like(rewards[0])
    for step in reversed(range(len(rewards))):
        returns[step] = later = rewards[step] + discount * later
    return returns


def policy_loss(log_probabilities: Tensor, advantages: Tensor) -> Tensor:
    advantages = advantages.detach()
    standard = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-6)
    return -(log_probabilities * standard).mean()


def value_loss(values: Tensor, returns: Tensor) -> Tensor:
    return (values - returns).abs().mean()


def feature_loss(counts: Tensor, fewest: int, most: int) -> Tensor:
    """The squared distance of word counts from the budget, in units of the budget."""
    return ((counts - counts.clamp(fewest, most)) / most).square().mean()


def straight_through_bernoulli(noisy_log_odds: Tensor, temperature: float) -> Tensor:
    """Eq. 4: zeros and ones forwards, and the relaxed sample's gradient backwards."""
    relaxed = (noisy_log_odds / temperature).sigmoid()
    return (noisy_log_odds > 0) + (relaxed - relaxed.detach())
