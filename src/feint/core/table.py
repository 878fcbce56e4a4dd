"""Fakes whose features are a row of a table: one that keeps what all real rows keep."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from feint.core.dice import Dice
from feint.core.edits import Rows
from feint.core.errors import InputError
from feint.core.ragged import indices, where

_SUM_TOLERANCE = 1e-4
_SEARCHED_COLUMNS, _SEARCHED_ROWS, _NAMES_SHOWN = 2000, 20_000, 8


@dataclass(frozen=True)
class Overrides:
    """What is known of the columns, beyond what their values show.

    Attributes:
        sums: Columns and the total that they keep, or `None` if they need keep none.
        groups: Columns that came from one category or word list. Their sum keeps its real range.
    """

    ranges: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    whole: Mapping[int, bool] = field(default_factory=dict)
    sums: Mapping[tuple[int, ...], float | None] = field(default_factory=dict)
    groups: Sequence[Sequence[int]] = ()


@dataclass(frozen=True)
class Sum:
    columns: Tensor
    least: float
    most: float

    def gap(self, rows: Tensor) -> Tensor:
        """What each row lacks to keep it, which is negative if it has too much."""
        total = rows[..., self.columns].sum(-1)
        return total.clamp(self.least, self.most) - total

    def holds(self, rows: Tensor) -> Tensor:
        return self.gap(rows).abs() <= _SUM_TOLERANCE * max(abs(self.most), 1)


def fixed_sums(x: Tensor, among: Tensor) -> list[Sum]:
    """Disjoint sets of these columns whose sum is the same in every row.

    Such a set is a direction in which the rows do not vary, and the projection onto all those
    directions has one block for each set. Where sets are tangled, runs of columns are tried.
    """
    if not 2 <= len(among) <= _SEARCHED_COLUMNS:
        return []
    sample = x[:: max(len(x) // _SEARCHED_ROWS, 1), among].double()
    spreads, directions = torch.linalg.eigh(sample.T.corrcoef().nan_to_num())
    flat = directions[:, spreads < 1e-6]
    blocks = connected_components(((flat @ flat.T).abs() > 1e-4).cpu().numpy())[1]
    block_of, found = torch.as_tensor(blocks, device=x.device), []
    for block in where(block_of.bincount() > 1):
        places = where(block_of == block)
        while len(places) > 1:
            totals = sample[:, places].cumsum(1)
            ends = where(
                totals.amax(0) - totals.amin(0) <= 2 * _SUM_TOLERANCE * totals[0].abs().clamp(min=1)
            )
            length = int(ends[ends > 0][0]) + 1 if (ends > 0).any() else 1
            total = float(totals[:, length - 1].median())
            if length > 1 and (each := Sum(among[places[:length]], total, total)).holds(x).all():
                found.append(each)
            places = places[length:]
    return found


def _in_every_row(x: Tensor, holds: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Which columns pass the test in all rows. Most that fail do so in the first block."""
    passing = torch.ones_like(x[0], dtype=torch.bool)
    for rows in x.split(_SEARCHED_ROWS):
        columns = where(passing)
        passing[columns] = holds(rows[:, columns], columns).all(0)
    return passing


class Table:
    """The legal rows: within each column's range, whole where it is, and keeping its sums.

    `low`, `high`, `whole` and `sums` speak of levels. Those are the values themselves, except that
    a column with just two values, such as a standardised yes or no, has the levels 0 and 1.
    """

    kind = "table"

    def __init__(self, x: Tensor, fixed: dict[int, float], given: Overrides | None = None) -> None:
        given, self.width, self.entries = given or Overrides(), x.shape[1], x.shape[1]
        self._real, self._least, self._most = x, x.amin(0), x.amax(0)
        self._paired = _in_every_row(
            x, lambda rows, at: (rows == self._least[at]) | (rows == self._most[at])
        )
        self._paired &= self._most > self._least
        self._paired[[*given.ranges, *given.whole]] = False
        for column, value in fixed.items():
            self._paired[column] &= (x[:, column] == value).any()
        summed = [column for columns in given.sums for column in columns]
        self._paired[summed] &= (self._least[summed] == 0) & (self._most[summed] == 1)
        levels = self._to_levels(x)
        self.low, self.high = self._to_levels(torch.stack([self._least, self._most]))
        self.whole = _in_every_row(levels, lambda rows, _: rows == rows.round())
        self.sums = self._sums_kept(levels, given)
        for column, whole in given.whole.items():
            self.whole[column] = whole
        for column, (low, high) in given.ranges.items():
            self.low[column], self.high[column] = low, high
        for column, value in fixed.items():
            level = self._to_levels(torch.full_like(x[0], value))[column]
            self.low[column] = self.high[column] = level
            self.whole[column] &= level == level.round()
        self.low, self.high = (
            self.low.ceil().where(self.whole, self.low),
            self.high.floor().where(self.whole, self.high),
        )
        if not self.legal(self.nearest(x[:1])):
            raise InputError("fixed, ranges and sums leave no row that keeps all of the rules")
        self.least_row, self.most_row = self._from_levels(self.low), self._from_levels(self.high)
        self._block = indices(self.width, x)
        for each in self.sums:
            if each.least == each.most:
                self._block[each.columns] = each.columns[0]

    def sample(self, dice: Dice) -> Rows:
        """For each stream, a real row with some of its columns taken from a second one."""
        first, second = (self._real[dice.below(len(self._real))] for _ in range(2))
        return self.blend(first, second, dice.uniform(1), dice)

    def blend(self, rows: Tensor, others: Tensor, share: Tensor, dice: Dice) -> Rows:
        """Dense rows with about this share of columns from `others`. A group moves as a whole."""
        return self.nearest(others.where(dice.uniform(self.width)[..., self._block] < share, rows))

    def best(self, gains: Tensor, box: tuple[Tensor, Tensor] | None = None) -> Rows:
        """As `Words.best`. It may fall short where a sum mixes whole columns with others."""
        low, high = box or (self.low, self.high)
        gains = gains * (self._most - self._least).where(self._paired, 1)
        return self._with_sums_kept(high.where(gains > 0, low), gains, low, high)

    def nearest(self, rows: Tensor) -> Rows:
        """A legal row close to each dense row."""
        levels = self._to_levels(rows)
        rounded = levels.round().where(self.whole, levels).clamp(self.low, self.high)
        for each in self.sums:  # Shrinking all shares alike keeps more of a row than draining one.
            if not self.whole[each.columns].any():
                gap, floor = each.gap(rounded)[..., None], self.low[each.columns]
                above = rounded[..., each.columns] - floor
                share = above / above.sum(-1, keepdim=True).clamp(min=1e-30)
                moved = (rounded[..., each.columns] + gap * share).clamp(
                    floor, self.high[each.columns]
                )
                rounded[..., each.columns] = rounded[..., each.columns].where(
                    each.holds(rounded)[..., None], moved
                )
        return self._with_sums_kept(rounded, levels, self.low, self.high)

    def levels(self, rows: Rows) -> Tensor:
        return self._to_levels(rows.dense(self.width))

    def legal(self, rows: Rows) -> Tensor:
        levels = self.levels(rows)
        sound = (levels >= self.low) & (levels <= self.high)
        legal = (sound & (~self.whole | (levels == levels.round()))).all(-1)
        for each in self.sums:
            legal &= each.holds(levels)
        return legal

    def describe(self, names: list[str]) -> str:
        text = "A fake's row stays within each column's range"
        if self.whole.any():
            text += f", with whole numbers or one of two values in {int(self.whole.sum())} columns"
        for each in self.sums:
            shown = [names[i] for i in each.columns[:_NAMES_SHOWN].tolist()]
            shown += [f"{len(each.columns) - len(shown)} more"] * (len(each.columns) > len(shown))
            total = f"{each.least:g}" + f" to {each.most:g}" * (each.most > each.least)
            text += f"; {', '.join(shown)} sum to {total}"
        return text + "."

    def column_rules(self, names: list[str]) -> dict[str, str]:
        """What each column may hold, in words."""
        parts = self.least_row, self.most_row, self._paired, self.whole
        return {
            name: f"{low:g}"
            if low == high
            else f"{low:g} or {high:g}"
            if paired
            else f"{'a whole number from ' * whole}{low:g} to {high:g}"
            for name, low, high, paired, whole in zip(
                names, *(each.tolist() for each in parts), strict=True
            )
        }

    def _to_levels(self, rows: Tensor) -> Tensor:
        if not self._paired.any():
            return rows
        return ((rows - self._least) / (self._most - self._least)).where(self._paired, rows)

    def _from_levels(self, levels: Tensor) -> Tensor:
        return self._most.where(levels > 0.5, self._least).where(self._paired, levels)

    def _sums_kept(self, levels: Tensor, given: Overrides) -> list[Sum]:
        sums, free = [], torch.ones_like(self.whole)
        for group, total in given.sums.items():
            columns = torch.tensor(group, device=free.device)
            if not free[columns].all():
                raise InputError("a column may be in only one of sums")
            free[columns] = False
            sums += [] if total is None else [Sum(columns, total, total)]
        for columns in (torch.tensor(each, device=free.device) for each in given.groups):
            if free[columns].all():
                free[columns] = False
                sums.append(Sum(columns, *map(float, levels[:, columns].sum(1).aminmax())))
        return sums + fixed_sums(levels, where(free & (self.high > self.low)))

    def _with_sums_kept(self, rows: Tensor, priority: Tensor, low: Tensor, high: Tensor) -> Rows:
        """Fill each sum's shortfall from the highest priority down, or drain from the lowest."""
        for each in self.sums:
            group, part = each.columns, rows[..., each.columns]
            gap = (each.gap(rows) * ~each.holds(rows))[..., None]
            room = (high[..., group] - part).where(gap > 0, part - low[..., group])
            # Whole columns cannot make up a fraction, so they wait for all the others.
            order = (-gap.sign() * priority[..., group]).argsort(dim=-1, stable=True)
            order = order.gather(-1, self.whole[group][order].argsort(dim=-1, stable=True))
            room = room.gather(-1, order)
            moved = (gap.abs() - (room.cumsum(-1) - room)).clamp(min=0).minimum(room)
            part = part.scatter_add(-1, order, gap.sign() * moved)
            part = part.round().where(self.whole[group], part)
            rows[..., group] = part.clamp(low[..., group], high[..., group])
        return Rows(indices(self.width, rows).expand_as(rows).contiguous(), self._from_levels(rows))
