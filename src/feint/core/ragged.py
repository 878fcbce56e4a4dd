"""Index arithmetic for lists of unequal length, kept in flat tensors."""

from collections.abc import Iterator

import torch
from torch import Tensor


def indices(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device)


def where(mask: Tensor) -> Tensor:
    return mask.nonzero().squeeze(1)


def starts(counts: Tensor) -> Tensor:
    return counts.cumsum(0) - counts


def unroll(counts: Tensor) -> tuple[Tensor, Tensor]:
    """For each item of lists with these lengths: the list it is in, and its place there."""
    owner = torch.repeat_interleave(counts)
    return owner, indices(len(owner), counts) - starts(counts).take(owner)


def find(wanted: Tensor, among: Tensor) -> tuple[Tensor, Tensor]:
    """Where each wanted value stands in the sorted, non-empty `among`, and whether it does."""
    place = torch.searchsorted(among, wanted).clamp_(max=len(among) - 1)
    return place, among.take(place) == wanted


def lowest_of_each(groups: Tensor, values: Tensor) -> Tensor:
    """The position of each group's lowest value (the first, in a tie), in order of group."""
    order = values.argsort(stable=True)
    order = order[groups[order].argsort(stable=True)]
    return order[starts(groups[order].unique_consecutive(return_counts=True)[1])]


def rank_within(groups: Tensor) -> Tensor:
    """How many earlier items are in the same group as each item."""
    ordered, order = groups.sort(stable=True)
    ranks = indices(len(groups), groups) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(ranks).scatter_(0, order, ranks)


def spans(costs: Tensor, budget: float) -> Iterator[slice]:
    """Consecutive slices that each cost at most `budget`, or else hold one item."""
    total = costs.double().cumsum(0)
    start, spent = 0, 0.0
    while start < len(costs):
        stop = max(start + 1, int(torch.searchsorted(total, spent + budget, right=True)))
        yield slice(start, stop)
        start, spent = stop, float(total[stop - 1])
