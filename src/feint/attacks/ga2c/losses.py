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
    return -(log_probabilities * advantages.detach()).mean()


def standardised(values: Tensor, groups: Tensor) -> Tensor:
    """Each value less its group's mean, over its group's spread."""
    sizes = groups.bincount().clamp(min=1)
    centred = values - (groups.bincount(values) / sizes)[groups]
    return centred / ((groups.bincount(centred.square()) / sizes).sqrt()[groups] + 1e-3)


def value_loss(values: Tensor, returns: Tensor) -> Tensor:
    return (values - returns).abs().mean()


def feature_loss(counts: Tensor, fewest: int, most: int) -> Tensor:
    """The squared distance of word counts from the budget, in units of the budget."""
    return ((counts - counts.clamp(fewest, most)) / most).square().mean()


def straight_through_bernoulli(noisy_log_odds: Tensor, temperature: float) -> Tensor:
    """Eq. 4: zeros and ones forwards, and the relaxed sample's gradient backwards."""
    relaxed = (noisy_log_odds / temperature).sigmoid()
    return (noisy_log_odds > 0) + (relaxed - relaxed.detach())
