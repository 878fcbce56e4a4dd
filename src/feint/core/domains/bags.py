"""What all bags of words share, however their words are weighted."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feint.core.dice import Dice
from feint.core.domains.base import FeatureDomain
from feint.core.edits import Rows
from feint.core.errors import InputError
from feint.core.ragged import indices
from feint.core.sparse import Sparse

_NETWORK_GAIN = 4


class Bags(FeatureDomain):
    """Rows with between `fewest` and `most` non-zeros. By default those are the real rows' own.

    Attributes:
        fixed: The columns that a fake cannot choose, with their values.
    """

    is_sparse = True

    def __init__(
        self, real: Sparse, most: int | None, fewest: int | None, fixed: dict[int, float]
    ) -> None:
        self.width, self.fixed, self._real = real.width, fixed, real
        if not len(real.values):
            raise InputError("data.x is all zeros, so a fake's words have no weight to copy")
        if real.values.isnan().any() or any(value != value for value in fixed.values()):
            raise InputError("words cannot be missing (NaN); a table can, with rows='table'")
        counts = real.counts[real.counts > 0]
        self.most = int(max(int(counts.max()), fewest or 0) if most is None else most)
        self.fewest = int(min(int(counts.min()), self.most) if fewest is None else fewest)
        if self.most > self.width:
            name = "min_features" if most is None else "features"
            raise InputError(f"{name} is {self.most}, but the graph has {self.width} columns")

    @abstractmethod
    def top(self, gains: Tensor, count: Tensor) -> Rows:
        """The legal row nearest to taking the `count` words of greatest gain."""

    @property
    @abstractmethod
    def _usual_count(self) -> int:
        """About how many words matter in a best row."""

    def gain_step(self, gains: Tensor) -> Tensor:
        """About the gap between the best words and the next best."""
        usual = max(self._usual_count, 3)
        top = gains.topk(min(3 * usual, self.width)).values
        gap = top[..., :usual].mean(-1, keepdim=True) - top[..., -1:]
        return torch.clamp(gap / 4, min=1e-20)

    def mutated(self, rows: Rows, gains: Tensor, own: Tensor, other: Tensor, dice: Dice) -> Rows:
        size = dice.uniform(1)
        # Words in use are held back from change.
        loyalty = 4 * dice.uniform(1).square() * (rows.dense(self.width) != 0)
        # The target's own words get past checks for unlike neighbours.
        borrowed = (own != 0) & (
            dice.uniform(self.width) < dice.uniform(1) * dice.chance(0.1)[..., None]
        )
        noise = loyalty + 100 * borrowed + size * dice.logistic(self.width)
        count = (rows.values != 0).sum(-1)
        resized = (count * (0.35 * dice.logistic(1)[..., 0]).exp() + dice.uniform(1)[..., 0]).long()
        count = resized.where(dice.chance(0.3), count)
        return self.top(gains + self.gain_step(gains) * noise, count)

    @cached_property
    def unit_scales(self) -> Tensor:
        squares = replace(self._real, values=self._real.values.float().square())
        lengths = (squares @ squares.values.new_ones(self.width, 1)).sqrt()
        return (1 / lengths.mean().clamp(min=1e-12)).expand(self.width, 1)

    @property
    def standardisation(self) -> tuple[Tensor, Tensor]:
        scales = self.unit_scales[:, 0]
        return torch.zeros_like(scales), _NETWORK_GAIN * scales

    def to_shares(self, rows: Tensor) -> Tensor:
        return rows.clamp(0, 1)

    def soft_choice(self, logits: Tensor, noise: float, dice: Dice) -> Tensor:
        return soft_top(logits + noise * dice.logistic(self.width), self.most)

    def hard_choice(self, log_odds: Tensor) -> tuple[Rows, Tensor]:
        rows = self.top(log_odds, (log_odds > 0).sum(-1))
        return rows, rows.dense(self.width) != 0

    def log_odds(self, effects: Tensor, base: Tensor) -> Tensor:
        """Scaled so that about a bag's worth of words are likely."""
        typical = effects.topk(min(self.entries, len(effects)), dim=0).values[-1].mean()
        return effects * -base.clamp(max=-1) / typical.clamp(min=1e-12)

    def rounded(self, rows: Tensor) -> Rows:
        return self.top(rows, torch.full_like(rows[..., 0], self.most, dtype=torch.long))

    def threat_fields(self, names: list[str]) -> dict[str, Any]:
        return {"features": self.most, "min_features": self.fewest}

    def contrast(self, fakes: Rows, real: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """A word's mean is the share of rows that have it."""
        used = fakes.values.ne(0).double().flatten()
        in_fakes = used.new_zeros(self.width).index_add_(0, fakes.columns.flatten(), used)
        in_fakes /= len(fakes.values)
        in_real = real.ne(0).double().mean(0)
        shifts = in_fakes - in_real
        shifts[list(self.fixed)] = 0  # A column that the adversary cannot choose is not its doing.
        return in_fakes, in_real, shifts, shifts

    @property
    def _count_in_words(self) -> str:
        return f"{self.fewest} to {self.most}" if self.fewest < self.most else f"{self.most}"

    def _no_choice(self) -> InputError:
        return InputError(
            f"fixed leaves no way to choose between {self.fewest} and {self.most} words"
        )

    def _listed_once(self, words: Tensor, used: Tensor) -> Tensor:
        """Which rows have no word in two used slots."""
        distinct = words.int().where(used, -1 - indices(words.shape[-1], words).int())
        ordered = np.sort(distinct.numpy(force=True))  # On short rows torch is six times slower.
        once = (ordered[..., 1:] != ordered[..., :-1]).all(-1)
        return torch.as_tensor(once, device=words.device)


def soft_top(logits: Tensor, count: int) -> Tensor:
    """Shares between 0 and 1 that sum to at most `count`, and keep the order of the logits."""
    return -torch.expm1(-count * logits.softmax(-1))
