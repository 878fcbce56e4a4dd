"""Fakes whose features are a bag of equally weighted words."""

from functools import cached_property

import torch
from torch import Tensor

from feint.core.dice import Dice
from feint.core.domains.bags import Bags
from feint.core.domains.base import Box
from feint.core.edits import Rows
from feint.core.ragged import indices, where
from feint.core.sparse import Sparse

_SHUFFLED_WORDS = 2**20
# Two ways to work out 1/k may differ by this many roundings.
_ROUNDINGS = 4


def weigh_the_same(real: Sparse) -> bool:
    """Whether all words have one weight, or else each of a row's k words has 1/k."""
    values = real.values
    tolerance = _ROUNDINGS * torch.finfo(values.dtype).eps
    as_shares = values.double() * real.counts.repeat_interleave(real.counts)
    return bool((values == values[:1]).all() or ((as_shares - 1).abs() <= tolerance).all())


class Words(Bags):
    """Fixed words take the last slots of every row. A column's level is 1 if it is chosen."""

    kind = "words"
    has_magnitudes = False

    def __init__(
        self, real: Sparse, most: int | None, fewest: int | None, fixed: dict[int, float]
    ) -> None:
        super().__init__(real, most, fewest, fixed)
        values = real.values
        totals = (real @ values.new_ones(self.width, 1))[real.counts > 0]
        self.sums_to_one = bool(((totals - 1).abs() < 1e-3).all() and (values != 1).any())
        self.weight = float(values.double().mean())

        self._given = Rows(
            real.counts.new_tensor([column for column, value in fixed.items() if value]),
            values.new_tensor([value for value in fixed.values() if value]),
        )
        self._is_free = real.counts.new_ones(self.width, dtype=torch.bool)
        self._is_free[list(fixed)] = False
        self.high = self._is_free.to(values.dtype)
        self.low = torch.zeros_like(self.high)
        self.whole = torch.ones_like(self._is_free)
        given = len(self._given.columns)
        self._least_chosen = max(self.fewest - given, 0)
        self._most_chosen = min(self.most - given, self.width - len(fixed))
        if self._most_chosen < max(self._least_chosen, 1):
            raise self._no_choice()
        self.entries = self._most_chosen + given
        heaviest = self._weights(real.counts.new_tensor(self._least_chosen)).abs()
        self.magnitudes = heaviest * self.high
        self.magnitudes[self._given.columns] = self._given.values.abs()

    def contains(self, rows: Rows) -> Tensor:
        words, values = rows.columns, rows.values
        legal = torch.ones_like(values[..., 0], dtype=torch.bool)
        if given := len(self._given.columns):
            legal &= (words[..., -given:] == self._given.columns).all(-1)
            legal &= (values[..., -given:] == self._given.values).all(-1)
            words, values = words[..., :-given], values[..., :-given]
        used = values != 0
        count = used.count_nonzero(-1)
        sound = values == self._weights(count)[..., None]
        if self.fixed:
            sound &= self._is_free[words]
        legal &= (sound.count_nonzero(-1) == count) & self._listed_once(words, used)
        return legal & (count >= self._least_chosen) & (count <= self._most_chosen)

    def project(self, rows: Tensor) -> Rows:
        ranks = rows if self.weight > 0 else -rows
        return self.top(ranks, ((rows != 0) & self._is_free).sum(-1))

    def sample(self, dice: Dice) -> Rows:
        """A uniformly random bag, of a random legal size, for each stream."""
        windows = self._shuffles.unfold(0, self._most_chosen, 1)
        free = self.width - len(self.fixed)
        start = dice.below(len(self._shuffles) // free) * free
        start += dice.below(free - self._most_chosen + 1)
        words = windows.index_select(0, start.flatten()).view(*start.shape, self._most_chosen)
        count = self._least_chosen + dice.below(self._most_chosen - self._least_chosen + 1)
        return self._bags(words, count)

    def best(self, gains: Tensor) -> Rows:
        return self._best_within(gains, None)

    def upper_bound(self, gains: Tensor, box: Box | None = None) -> tuple[Rows, Tensor]:
        rows = self._best_within(gains, box)
        if box is None:
            return rows, torch.ones_like(gains[..., 0], dtype=torch.bool)
        levels = self.levels(rows)
        return rows, ((levels >= box[0]) & (levels <= box[1])).all(-1)

    def levels(self, rows: Rows) -> Tensor:
        return (rows.dense(self.width) != 0) * self.high

    def top(self, gains: Tensor, count: Tensor) -> Rows:
        words = gains.masked_fill(~self._is_free, -torch.inf).topk(self._most_chosen).indices
        return self._bags(words, count.clamp(self._least_chosen, self._most_chosen))

    def from_shares(self, shares: Tensor) -> Tensor:
        total = 1.0 if self.sums_to_one else self.weight * self.most
        return total * shares / shares.sum(-1, keepdim=True).clamp(min=self.most)

    def describe(self, names: list[str]) -> str:
        weight = "1/k when it has k" if self.sums_to_one else f"{self.weight:.4g}"
        text = f"A fake has {self._count_in_words} words, each weighing {weight}"
        if unused := int(((self._real.T.counts == 0) & (self.magnitudes == 0)).sum()):
            text += f", and none of the {unused:,} that no real row has"
        return text + "."

    def same(self, rows: Tensor, saved: Tensor) -> Tensor:
        """A saved bag keeps its words, at this graph's weight."""
        return ((rows != 0) == (saved != 0)).all(-1)

    @property
    def _usual_count(self) -> int:
        return self.fewest if self.sums_to_one else self.most

    def _best_within(self, gains: Tensor, box: Box | None) -> Rows:
        """It keeps within the box if any row does."""
        ranks = gains if self.weight > 0 else -gains
        if self.fixed:
            ranks = ranks.masked_fill(~self._is_free, -torch.inf)
        counts = indices(self._most_chosen + 1, gains)
        possible = counts >= self._least_chosen
        if box is not None:
            needed, allowed = ((end > 0) & self._is_free for end in box)
            ranks = ranks.masked_fill(needed, torch.inf).masked_fill(~allowed, -torch.inf)
            possible = possible & (counts >= needed.sum(-1, keepdim=True))
            possible &= counts <= allowed.sum(-1, keepdim=True)
        words = ranks.topk(self._most_chosen).indices
        totals = torch.nn.functional.pad(gains.gather(-1, words).cumsum(-1), (1, 0))
        totals = (totals * self._weights(counts)).masked_fill(~possible, -torch.inf)
        return self._bags(words, totals.argmax(-1).clamp(min=self._least_chosen))

    def _weights(self, chosen: Tensor) -> Tensor:
        total = (chosen + len(self._given.columns)).to(self._given.values.dtype)
        return 1 / total.clamp(min=1) if self.sums_to_one else torch.full_like(total, self.weight)

    def _bags(self, words: Tensor, count: Tensor) -> Rows:
        used = indices(self._most_chosen, words) < count[..., None]
        values = used * self._weights(count)[..., None]
        if not len(self._given.columns):
            return Rows(words, values)
        return Rows(
            torch.cat([words, self._given.columns.expand(*count.shape, -1)], -1),
            torch.cat([values, self._given.values.expand(*count.shape, -1)], -1),
        )

    @cached_property
    def _shuffles(self) -> Tensor:
        """Many orders of the free words, end to end. A window on one order is a random bag."""
        free, generator = where(self._is_free), torch.Generator().manual_seed(0)
        copies = min(max(_SHUFFLED_WORDS // len(free), 8), 2048)
        orders = [
            torch.randperm(len(free), generator=generator, device="cpu") for _ in range(copies)
        ]
        return free[torch.cat(orders).to(free.device)]
