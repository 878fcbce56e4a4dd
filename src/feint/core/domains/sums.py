"""Sums that a row must keep: finding them in real rows, and making a row keep one."""

from dataclasses import dataclass

import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from feint.core.ragged import where
from feint.core.sparse import Sparse

_TOLERANCE = 1e-4
_SEARCHED_COLUMNS, _SEARCHED_ROWS = 2000, 20_000


@dataclass(frozen=True)
class Total:
    """A range for the sum of some values. It holds to within `slack`, for rounding."""

    least: float
    most: float
    slack: float

    @classmethod
    def between(cls, least: float, most: float, whole: bool) -> "Total":
        """Whole numbers add up exactly."""
        return cls(least, most, 0.0 if whole else _TOLERANCE * max(abs(most), 1))

    def gap(self, values: Tensor) -> Tensor:
        """What each row lacks, which is negative if it has too much."""
        total = values.sum(-1, dtype=torch.float64)
        return total.clamp(self.least, self.most) - total

    def holds(self, values: Tensor) -> Tensor:
        """A row with a missing value has no sum to keep."""
        return ~(self.gap(values).abs() > self.slack)

    def widened(self) -> "Total":
        """Every sum that holds, which is what a proof must cover."""
        return Total(self.least - self.slack, self.most + self.slack, 0.0)

    def kept(
        self, values: Tensor, priority: Tensor, low: Tensor, high: Tensor, whole: Tensor
    ) -> Tensor:
        """Fill a shortfall from the highest priority down, or drain an excess from the lowest.

        All are [..., entries], or broadcast to that.
        """
        gap = (self.gap(values) * ~self.holds(values))[..., None]
        room = (high - values).where(gap > 0, values - low).double()
        order = (-gap.sign() * priority).argsort(dim=-1, stable=True)
        # Whole columns cannot make up a fraction, so they wait for all the others.
        waits = whole.expand_as(values).gather(-1, order)
        order = order.gather(-1, waits.argsort(dim=-1, stable=True))
        room = room.gather(-1, order)
        moved = (gap.abs() - (room.cumsum(-1) - room)).clamp(min=0).minimum(room)
        values = values.double().scatter_add(-1, order, gap.sign() * moved).to(values.dtype)
        return values.round().where(whole, values).clamp(low, high)


@dataclass(frozen=True)
class Sum:
    columns: Tensor
    total: Total

    def holds(self, rows: Tensor) -> Tensor:
        return self.total.holds(rows[..., self.columns])


def fixed_sums(x: Tensor, among: Tensor, whole: Tensor) -> list[Sum]:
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
            spread = totals.amax(0) - totals.amin(0)
            ends = where(spread <= 2 * _TOLERANCE * totals[0].abs().clamp(min=1))
            length = int(ends[ends > 0][0]) + 1 if (ends > 0).any() else 1
            columns, total = among[places[:length]], float(totals[:, length - 1].median())
            candidate = Sum(columns, Total.between(total, total, bool(whole[columns].all())))
            if length > 1 and candidate.holds(x).all():
                found.append(candidate)
            places = places[length:]
    return found


def one_hot_runs(real: Sparse) -> list[list[int]]:
    """Runs of columns in which every row has exactly one 1, as a category's dummies do."""
    by_column = real.T
    ends = torch.nn.functional.pad(by_column.counts.cumsum(0), (1, 0))
    # Such a run has as many entries as there are rows, which few other runs have.
    stops = torch.searchsorted(ends, ends[:-1] + len(real)).clamp(max=real.width)
    candidates = where((ends[stops] - ends[:-1] == len(real)) & (by_column.counts > 0))
    runs: list[list[int]] = []
    for start, stop in zip(candidates.tolist(), stops[candidates].tolist(), strict=True):
        if stop - start < 2 or (runs and start <= runs[-1][-1]):
            continue
        entries = slice(ends[start], ends[stop])
        rows, values = by_column.columns[entries], by_column.values[entries]
        if rows.bincount().max() == 1 and (values == 1).all():
            runs.append(list(range(start, stop)))
    return runs
