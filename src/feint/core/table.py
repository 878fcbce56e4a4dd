"""Fakes whose features are a row of a table: one that keeps what all real rows keep."""

import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from feint.core.dice import Dice
from feint.core.edits import Rows
from feint.core.errors import InputError
from feint.core.ragged import indices, where

_SUM_TOLERANCE = 1e-4


def fixed_sum_groups(x: Tensor) -> list[Tensor]:
    """Disjoint sets of varying columns whose sum is the same in every row.

    Such a set is a direction in which the rows do not vary, and the projection onto all those
    directions has one block for each set.
    """
    varying = where(x.amax(0) > x.amin(0))
    if len(varying) < 2:
        return []
    sample = x[:: max(len(x) // 20_000, 1), varying].double()
    spreads, directions = torch.linalg.eigh(sample.T.corrcoef().nan_to_num())
    flat = directions[:, spreads < 1e-6]
    blocks = connected_components(((flat @ flat.T).abs() > 1e-4).cpu().numpy())[1]
    block_of = torch.as_tensor(blocks, device=x.device)
    groups = [varying[block_of == block] for block in where(block_of.bincount() > 1)]
    return [group for group in groups if _sums_to(x[:, group], x[:, group].sum(1).median()).all()]


def _sums_to(columns: Tensor, total: Tensor) -> Tensor:
    return (columns.sum(-1) - total).abs() <= _SUM_TOLERANCE * total.abs().clamp(min=1)


class Table:
    """The legal rows: within each column's range, whole where it is, and keeping fixed sums."""

    kind = "table"

    def __init__(self, x: Tensor, fixed: dict[int, float]) -> None:
        self.width = self.entries = x.shape[1]
        self._real = x
        self.low, self.high = x.amin(0), x.amax(0)
        self.whole = (x == x.round()).all(0)
        self.sums = [(group, x[:, group].sum(1).median()) for group in fixed_sum_groups(x)]
        for column, value in fixed.items():
            self.low[column] = self.high[column] = value
            self.whole[column] &= float(value).is_integer()
        if not self.legal(self.nearest(x[:1])):
            raise InputError("fixed leaves no row that keeps the sums which all real rows keep")
        self._block = indices(self.width, x)
        for group, _ in self.sums:
            self._block[group] = group[0]

    def sample(self, dice: Dice) -> Rows:
        """For each stream, a real row with some of its columns taken from a second one."""
        first, second = (self._real[dice.below(len(self._real))] for _ in range(2))
        return self.blend(first, second, dice.uniform(1), dice)

    def blend(self, rows: Tensor, others: Tensor, share: Tensor, dice: Dice) -> Rows:
        """Dense rows with about this share of columns from `others`. A group moves as a whole."""
        return self.nearest(others.where(dice.uniform(self.width)[..., self._block] < share, rows))

    def best(self, gains: Tensor, box: tuple[Tensor, Tensor] | None = None) -> Rows:
        """As `Words.best`. It may fall short where a fixed sum mixes whole columns with others."""
        low, high = box or (self.low, self.high)
        rows = high.where(gains > 0, low)
        for group, _ in self.sums:
            rows[..., group] = low[..., group]
        return self._with_sums_kept(rows, gains, low, high)

    def levels(self, rows: Rows) -> Tensor:
        return rows.dense(self.width)

    def nearest(self, rows: Tensor) -> Rows:
        """A legal row close to each dense row."""
        rounded = rows.round().where(self.whole, rows).clamp(self.low, self.high)
        return self._with_sums_kept(rounded, rows, self.low, self.high)

    def legal(self, rows: Rows) -> Tensor:
        dense = rows.dense(self.width)
        sound = (
            (dense >= self.low) & (dense <= self.high) & (~self.whole | (dense == dense.round()))
        )
        legal = sound.all(-1)
        for group, total in self.sums:
            legal &= _sums_to(dense[..., group], total)
        return legal

    def describe(self, names: list[str]) -> str:
        text = "A fake's row stays within each column's real range"
        if self.whole.any():
            text += f", with whole numbers in the {int(self.whole.sum())} columns that hold them"
        for group, total in self.sums:
            text += f"; {', '.join(names[i] for i in group.tolist())} sum to {float(total):g}"
        return text + "."

    def _with_sums_kept(self, rows: Tensor, priority: Tensor, low: Tensor, high: Tensor) -> Rows:
        """Fill each group's shortfall from the highest priority down, or drain from the lowest."""
        for group, total in self.sums:
            part = rows[..., group]
            gap = total - part.sum(-1, keepdim=True)
            room = (high[..., group] - part).where(gap > 0, part - low[..., group])
            # Whole columns cannot make up a fraction, so they wait for all the others.
            order = (-gap.sign() * priority[..., group]).argsort(dim=-1, stable=True)
            order = order.gather(-1, self.whole[group][order].argsort(dim=-1, stable=True))
            room = room.gather(-1, order)
            moved = (gap.abs() - (room.cumsum(-1) - room)).clamp(min=0).minimum(room)
            part = part.scatter_add(-1, order, gap.sign() * moved)
            part = part.round().where(self.whole[group], part)
            rows[..., group] = part.clamp(low[..., group], high[..., group])
        return Rows(indices(self.width, rows).expand_as(rows).contiguous(), rows)
