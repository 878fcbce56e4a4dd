"""Changing a fake's row a little, in a direction that looks good."""

import torch
from torch import Tensor

from feint.core.dice import Dice
from feint.core.edits import Rows
from feint.core.table import Table
from feint.core.words import Words


def jittered(space: Words | Table, gains: Tensor, amount: Tensor | float, dice: Dice) -> Rows:
    """Near-best rows. At an `amount` of 1, about half of the best row gives way."""
    return space.best(gains + amount * _step(space, gains) * dice.logistic(space.width))


def reworded(space: Words | Table, rows: Rows, gains: Tensor, examples: Tensor, dice: Dice) -> Rows:
    """For each stream, a variation on its row. It may borrow from the real row in `examples`."""
    dense, size = rows.dense(space.width), dice.uniform(1)
    if isinstance(space, Table):
        noise = dice.logistic(space.width) * (dice.uniform(space.width) < dice.uniform(1))
        stepped = dense + 0.3 * size.square() * (space.most_row - space.least_row) * noise
        pulled = dense.lerp(jittered(space, gains, size, dice).values, dice.uniform(1).to(dense))
        moved = space.nearest(stepped.where(dice.chance(0.5)[..., None], pulled).to(dense))
        return space.blend(dense, examples, size, dice).where(dice.chance(0.3), moved)
    step = _step(space, gains)
    # Words in use are held back from change; borrowed ones get past checks for unlike neighbours.
    loyalty = 4 * dice.uniform(1).square() * (dense != 0)
    borrowed = (examples != 0) & (
        dice.uniform(space.width) < dice.uniform(1) * dice.chance(0.1)[..., None]
    )
    noisy = gains + step * (loyalty + 100 * borrowed + size * dice.logistic(space.width))
    count = (rows.values != 0).sum(-1)
    resized = (count * (0.35 * dice.logistic(1)[..., 0]).exp() + dice.uniform(1)[..., 0]).long()
    return space.top(noisy, resized.where(dice.chance(0.3), count))


def _step(space: Words | Table, gains: Tensor) -> Tensor:
    """A change of gain that matters: about the gap between the best words and the next best."""
    if isinstance(space, Table):
        spans = (space.most_row - space.least_row).clamp(min=1e-12)
        return ((gains * spans).abs().mean(-1, keepdim=True) / spans).float() + 1e-20
    usual = max(space.fewest if space.sums_to_one else space.most, 3)
    top = gains.topk(min(3 * usual, space.width)).values
    gap = top[..., :usual].mean(-1, keepdim=True) - top[..., -1:]
    return torch.clamp(gap / 4, min=1e-20)
