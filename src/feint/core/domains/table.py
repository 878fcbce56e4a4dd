"""Fakes whose features are a row of a table: one that keeps what all real rows keep."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from feint.core.dice import Dice
from feint.core.domains.base import Box, FeatureDomain
from feint.core.domains.sums import Sum, Total, fixed_sums
from feint.core.edits import Rows
from feint.core.errors import InputError
from feint.core.features import USUAL_ROWS
from feint.core.plural import counted
from feint.core.ragged import indices, where

_ROWS_AT_ONCE, _NAMES_SHOWN = 20_000, 8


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


class Table(FeatureDomain):
    """Within each column's range, whole where it is, empty where it may be, and keeping its sums.

    A column's level is its value, except that a column with just two values, such as a
    standardised yes or no, has the levels 0 and 1. Sums are of levels.
    """

    kind = "table"
    is_sparse = False
    has_magnitudes = True

    def __init__(self, x: Tensor, fixed: dict[int, float], given: Overrides | None = None) -> None:
        self._real, self._given = x, given or Overrides()
        self.width = self.entries = self.most = x.shape[1]
        self.fewest = 0
        present = self._note_gaps(x, fixed)
        fixed = {column: value for column, value in fixed.items() if not math.isnan(value)}
        self._least, self._most = present.amin(0), present.amax(0)
        self._paired = self._two_valued(present, fixed)
        levels = self._to_levels(present)
        self.low, self.high = self._to_levels(torch.stack([self._least, self._most]))
        self.whole = _in_every_row(levels, lambda rows, _: rows == rows.round())
        inferred = self._inferred_sums(levels)
        self._override(fixed)
        self._sums = self._given_sums() + inferred
        if (self.low > self.high).any() or not self.contains(self.project(present[:1])):
            raise InputError("fixed, ranges and sums leave no row that keeps all of the rules")
        self._least_row, self._most_row = self._from_levels(self.low), self._from_levels(self.high)
        self._spans = (self._most_row - self._least_row).nan_to_num()
        self.magnitudes = self._least_row.abs().maximum(self._most_row.abs())
        self._block = indices(self.width, x)
        for each in self._sums:
            if each.total.least == each.total.most:
                self._block[each.columns] = each.columns[0]

    def contains(self, rows: Rows) -> Tensor:
        levels = self.levels(rows)
        sound = (levels >= self.low) & (levels <= self.high) & ~self._always_missing
        sound &= ~self.whole | (levels == levels.round())
        legal = (sound | (levels.isnan() & self._has_gaps)).all(-1)
        for each in self._sums:
            legal &= each.holds(levels)
        return legal

    def project(self, rows: Tensor) -> Rows:
        missing = rows.isnan()
        levels = self._to_levels(self._least.where(missing, rows))
        rounded = levels.round().where(self.whole, levels).clamp(self.low, self.high)
        for each in self._sums:  # Shrinking all shares alike keeps more of a row than draining one.
            if not self.whole[each.columns].any():
                part, floor = rounded[..., each.columns], self.low[each.columns]
                share = (part - floor) / (part - floor).sum(-1, keepdim=True).clamp(min=1e-30)
                gap = (each.total.gap(part) * ~each.total.holds(part)).to(part)[..., None]
                rounded[..., each.columns] = (part + gap * share).clamp(
                    floor, self.high[each.columns]
                )
        return self._rows(self._with_sums_kept(rounded, levels), missing)

    def sample(self, dice: Dice) -> Rows:
        """For each stream, a real row with some of its columns taken from a second one."""
        first, second = (self._real[dice.below(len(self._real))] for _ in range(2))
        return self._blend(first, second, dice.uniform(1), dice)

    def best(self, gains: Tensor) -> Rows:
        """It may fall short where a sum mixes whole columns with others."""
        gains = self._per_level(gains)
        return self._rows(self._with_sums_kept(self.high.where(gains > 0, self.low), gains))

    def upper_bound(self, gains: Tensor, box: Box | None = None) -> tuple[Rows, Tensor]:
        low, high = (end.double().expand_as(gains) for end in box or (self.low, self.high))
        gains = self._per_level(gains)
        levels, possible = high.where(gains > 0, low), (low <= high).all(-1)
        for each in self._sums:
            group, total = each.columns, each.total.widened()
            least, most = low[..., group], high[..., group]
            possible &= (least.sum(-1) <= total.most) & (most.sum(-1) >= total.least)
            never_whole = torch.zeros_like(self.whole[group])
            levels[..., group] = total.kept(
                levels[..., group], gains[..., group], least, most, never_whole
            )
        between = self._least.double().lerp(self._most.double(), levels)
        return Rows.of(between.where(self._paired, levels)), possible

    def levels(self, rows: Rows) -> Tensor:
        return self._to_levels(rows.dense(self.width))

    def gain_step(self, gains: Tensor) -> Tensor:
        spans = self._spans.clamp(min=1e-12)
        return ((gains * spans).abs().mean(-1, keepdim=True) / spans).float() + 1e-20

    def mutated(self, rows: Rows, gains: Tensor, own: Tensor, other: Tensor, dice: Dice) -> Rows:
        """A random step, a step towards a good corner, or some columns of a real row."""
        dense, size = rows.dense(self.width), dice.uniform(1)
        noise = dice.logistic(self.width) * (dice.uniform(self.width) < dice.uniform(1))
        stepped = dense + 0.3 * size.square() * self._spans * noise
        corner = self.jittered(gains, size, dice).values
        pulled = dense.lerp(corner, dice.uniform(1).to(dense))
        moved = stepped.where(dice.chance(0.5)[..., None], pulled).to(dense)
        # Trees feel no small step, so a few columns jump: to either end, or to a place between.
        jumps = dice.uniform(self.width) < dice.uniform(1).square() / 3 + 1 / self.width
        places = (2 * dice.uniform(self.width) - 0.5).clamp(0, 1)
        jumped = (self._least_row + places * self._spans).to(dense).where(jumps, dense)
        moved = jumped.where(dice.chance(0.5)[..., None], moved)
        if self.may_be_missing:  # No slope leads to a gap, or out of one.
            toggled = dice.uniform(self.width) < dice.uniform(1).square()
            toggled &= self._has_gaps & dice.chance(0.4)[..., None]
            moved = corner.where(dense.isnan(), torch.nan).where(toggled, moved)
        return self._blend(dense, other, size, dice).where(dice.chance(0.3), self.project(moved))

    @property
    def unit_scales(self) -> Tensor:
        spread = self._moments[1] * self.width**0.5
        return (1 / spread).where(spread > 0, 0)[:, None]

    @property
    def standardisation(self) -> tuple[Tensor, Tensor]:
        mean, spread = self._moments
        return mean, (1 / spread).where(spread > 0, 0)

    def to_shares(self, rows: Tensor) -> Tensor:
        centre, scale = self.standardisation
        return ((rows - centre) * scale).sigmoid()

    def from_shares(self, shares: Tensor) -> Tensor:
        return self._least_row.float().lerp(self._most_row.float(), shares)

    def soft_choice(self, logits: Tensor, noise: float, dice: Dice) -> Tensor:
        return logits.sigmoid()

    def hard_choice(self, log_odds: Tensor) -> tuple[Rows, Tensor]:
        """A chosen column goes to the top of its range, and any other to the foot."""
        return self.best(log_odds), log_odds > 0

    def log_odds(self, effects: Tensor, base: Tensor) -> Tensor:
        effects = effects.double() * self._spans[:, None]
        return (3 * effects / effects.abs().mean().clamp(min=1e-12)).float()

    def describe(self, names: list[str]) -> str:
        text = "A fake's row stays within each column's range"
        if count := int((self.whole & (self.high > self.low)).sum()):
            text += f", with whole numbers or one of two values in {count} columns"
        if count := int((self._has_gaps & ~self._always_missing).sum()):
            text += f", and may be empty in {counted(count, 'column')} with gaps"
        for each in self._sums:
            shown = [names[i] for i in each.columns[:_NAMES_SHOWN].tolist()]
            if hidden := len(each.columns) - len(shown):
                shown.append(f"{hidden} more")
            least, most = each.total.least, each.total.most
            total = f"{least:g} to {most:g}" if most > least else f"{least:g}"
            text += f"; {', '.join(shown)} sum to {total}"
        return text + "."

    def column_rules(self, names: list[str]) -> dict[str, str]:
        rules = {}
        for column, name in enumerate(names):
            low, high = float(self._least_row[column]), float(self._most_row[column])
            if low == high:
                rule = f"{low:g}"
            elif self._paired[column]:
                rule = f"{low:g} or {high:g}"
            elif self.whole[column]:
                rule = f"a whole number from {low:g} to {high:g}"
            else:
                rule = f"{low:g} to {high:g}"
            if self._has_gaps[column]:
                rule = "empty" if self._always_missing[column] else f"{rule}, or empty"
            rules[name] = rule
        return rules

    def threat_fields(self, names: list[str]) -> dict[str, Any]:
        given = self._given
        return {
            "ranges": {names[i]: list(ends) for i, ends in given.ranges.items()},
            "whole": {names[i]: is_so for i, is_so in given.whole.items()},
            "sums": [[[names[i] for i in group], total] for group, total in given.sums.items()],
        }

    def contrast(self, fakes: Rows, real: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Shifts are in standard deviations."""
        in_fakes, in_real = fakes.dense(self.width).double().nanmean(0), real.double().mean(0)
        shifts = (in_fakes - in_real) / real.double().std(0, correction=0)
        # A column that the adversary cannot choose is not its doing.
        shifts = shifts.nan_to_num(0, 0, 0) * (self.high > self.low)
        for each in self._sums:
            shifts[each.columns] *= self.low[each.columns].sum() < each.total.most
        return in_fakes, in_real, shifts, shifts.abs()

    @cached_property
    def _moments(self) -> tuple[Tensor, Tensor]:
        """Each column's mean and standard deviation, with gaps filled by the mean."""
        rows = self._real[:: max(len(self._real) // USUAL_ROWS, 1)].float()
        mean = rows.nanmean(0).nan_to_num()
        return mean, mean.where(rows.isnan(), rows).std(0, correction=0)

    def _note_gaps(self, x: Tensor, fixed: dict[int, float]) -> Tensor:
        """Returns `x` with each gap filled by its column's least, which changes no rule."""
        self._has_gaps = x.sum(0).isnan()
        self._always_missing = torch.zeros_like(self._has_gaps)
        if self._has_gaps.any():
            missing = x.isnan()
            self._has_gaps, self._always_missing = missing.any(0), missing.all(0)
            least = x.masked_fill(missing, torch.inf).amin(0).masked_fill(self._always_missing, 0)
            x = least.where(missing, x)
        self._real_gaps = self._has_gaps.clone()
        self._always_missing[list(self._given.ranges)] = False
        for column, value in fixed.items():
            self._has_gaps[column] = self._always_missing[column] = math.isnan(value)
        self.may_be_missing = bool(self._has_gaps.any())
        return x

    def _two_valued(self, x: Tensor, fixed: dict[int, float]) -> Tensor:
        given, least, most = self._given, self._least, self._most
        paired = _in_every_row(x, lambda rows, at: (rows == least[at]) | (rows == most[at]))
        paired &= (most > least) & (most - least).isfinite()
        paired[[*given.ranges, *given.whole]] = False
        for column, value in fixed.items():
            paired[column] &= (x[:, column] == value).any()
        summed = [column for columns in given.sums for column in columns]
        paired[summed] &= (least[summed] == 0) & (most[summed] == 1)
        return paired

    def _override(self, fixed: dict[int, float]) -> None:
        for column, whole in self._given.whole.items():
            self.whole[column] = whole
        for column, (low, high) in self._given.ranges.items():
            self.low[column], self.high[column] = low, high
        for column, value in fixed.items():
            level = self._to_levels(torch.full_like(self.low, value))[column]
            self.low[column] = self.high[column] = level
            self.whole[column] &= level == level.round()
        self.low = self.low.ceil().where(self.whole, self.low)
        self.high = self.high.floor().where(self.whole, self.high)

    def _given_sums(self) -> list[Sum]:
        sums = []
        for group, total in self._given.sums.items():
            if total is not None:
                columns = torch.tensor(group, device=self.low.device)
                whole = bool(self.whole[columns].all())
                sums.append(Sum(columns, Total.between(total, total, whole)))
        return sums

    def _inferred_sums(self, levels: Tensor) -> list[Sum]:
        """Among the columns that have no gaps, and that no given sum covers."""
        sums, given = [], [column for group in self._given.sums for column in group]
        if len(set(given)) < len(given):
            raise InputError("a column may be in only one of sums")
        free, whole = ~self._real_gaps, self.whole.clone()
        free[given] = False
        whole[[column for column, is_so in self._given.whole.items() if not is_so]] = False
        for columns in (torch.tensor(each, device=free.device) for each in self._given.groups):
            if free[columns].all():
                free[columns] = False
                least, most = map(float, levels[:, columns].sum(1, dtype=torch.float64).aminmax())
                sums.append(Sum(columns, Total.between(least, most, bool(whole[columns].all()))))
        return sums + fixed_sums(levels, where(free & (self.high > self.low)), whole)

    def _blend(self, rows: Tensor, others: Tensor, share: Tensor, dice: Dice) -> Rows:
        """Dense rows with about this share of columns from `others`. A group moves as a whole."""
        return self.project(others.where(dice.uniform(self.width)[..., self._block] < share, rows))

    def _per_level(self, gains: Tensor) -> Tensor:
        return gains * (self._most - self._least).where(self._paired, 1)

    def _to_levels(self, rows: Tensor) -> Tensor:
        if not self._paired.any():
            return rows
        return ((rows - self._least) / (self._most - self._least)).where(self._paired, rows)

    def _from_levels(self, levels: Tensor) -> Tensor:
        return self._most.where(levels > 0.5, self._least).where(self._paired, levels)

    def _with_sums_kept(self, levels: Tensor, priority: Tensor) -> Tensor:
        for each in self._sums:
            group = each.columns
            limits = self.low[group], self.high[group], self.whole[group]
            levels[..., group] = each.total.kept(levels[..., group], priority[..., group], *limits)
        return levels

    def _rows(self, levels: Tensor, missing: Tensor | bool = False) -> Rows:
        rows = self._from_levels(levels)
        if self.may_be_missing:
            rows = rows.masked_fill(self._has_gaps & missing | self._always_missing, torch.nan)
        return Rows.of(rows)


def _in_every_row(x: Tensor, holds: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Which columns pass the test in all rows. Most that fail do so in the first block."""
    passing = torch.ones_like(x[0], dtype=torch.bool)
    for rows in x.split(_ROWS_AT_ONCE):
        columns = where(passing)
        passing[columns] = holds(rows[:, columns], columns).all(0)
    return passing
