"""Fakes whose features are a bag of equally weighted words."""

from functools import cached_property

import torch
from torch import Tensor

from feint.core.dice import Dice
from feint.core.edits import Rows
from feint.core.errors import InputError
from feint.core.features import density
from feint.core.ragged import indices, where
from feint.core.sparse import Sparse

_SHUFFLED_WORDS = 2**20


def looks_like_words(x: Tensor) -> bool:
    return (
        x.shape[1] > 50
        and density(x) < 0.2
        and bool(((x.values() if x.is_sparse else x) >= 0).all())
    )


class Words:
    """The legal bags of words. Fixed columns take the last slots of every row."""

    kind = "words"

    def __init__(
        self, x: Tensor, most: int | None, fewest: int | None, fixed: dict[int, float]
    ) -> None:
        self.width = x.shape[1]
        real = Sparse.of(x)
        if not len(entries := real.values):
            raise InputError("data.x is all zeros, so a fake's words have no weight to copy")
        counts, totals = real.counts[real.counts > 0], real @ entries.new_ones(self.width, 1)
        self.most = int(max(int(counts.max()), fewest or 0) if most is None else most)
        self.fewest = int(min(int(counts.min()), self.most) if fewest is None else fewest)
        if self.most > self.width:
            name = "min_features" if most is None else "features"
            raise InputError(f"{name} is {self.most}, but the graph has {self.width} columns")

        binary = bool((entries == 1).all())
        self.sums_to_one = not binary and bool(((totals[real.counts > 0] - 1).abs() < 1e-3).all())
        self.weight = float(entries.double().mean())

        self._fixed = fixed
        self._given = Rows(
            counts.new_tensor([column for column, value in fixed.items() if value]),
            entries.new_tensor([value for value in fixed.values() if value]),
        )
        self._is_free = counts.new_ones(self.width, dtype=torch.bool)
        self._is_free[list(fixed)] = False
        self.high = self._is_free.to(x.dtype)
        self.low, self.whole = torch.zeros_like(self.high), torch.ones_like(self._is_free)
        given = len(self._given.columns)
        self._least_chosen = max(self.fewest - given, 0)
        self._most_chosen = min(self.most - given, self.width - len(fixed))
        if self._most_chosen < max(self._least_chosen, 1):
            raise InputError(
                f"fixed leaves no way to choose between {self.fewest} and {self.most} words"
            )
        self.entries = self._most_chosen + given

    def sample(self, dice: Dice) -> Rows:
        """A uniformly random bag, of a random legal size, for each stream."""
        windows = self._shuffles.unfold(0, self._most_chosen, 1)
        free = self.width - len(self._fixed)
        start = dice.below(len(self._shuffles) // free) * free
        start += dice.below(free - self._most_chosen + 1)
        words = windows.index_select(0, start.flatten()).view(*start.shape, self._most_chosen)
        count = self._least_chosen + dice.below(self._most_chosen - self._least_chosen + 1)
        return self._bags(words, count)

    def best(self, gains: Tensor, box: tuple[Tensor, Tensor] | None = None) -> Rows:
        """The legal row with the greatest dot product with each row of `gains`.

        It keeps within `box`, a least and a most for each of its `levels`, if any row does.
        """
        ranks = gains.masked_fill(~self._is_free, -torch.inf) if self._fixed else gains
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

    def levels(self, rows: Rows) -> Tensor:
        """Dense rows as `low`, `high` and `whole` describe them: 1 for each chosen word."""
        return (rows.dense(self.width) != 0) * self.high

    def top(self, gains: Tensor, count: Tensor) -> Rows:
        """The legal row nearest to taking the `count` words of greatest gain."""
        words = gains.masked_fill(~self._is_free, -torch.inf).topk(self._most_chosen).indices
        return self._bags(words, count.clamp(self._least_chosen, self._most_chosen))

    def nearest(self, rows: Tensor) -> Rows:
        """A legal row close to each dense row."""
        return self.top(rows, rows.count_nonzero(-1))

    def legal(self, rows: Rows) -> Tensor:
        words, values = rows.columns, rows.values
        legal = torch.ones_like(values[..., 0], dtype=torch.bool)
        if given := len(self._given.columns):
            legal &= (words[..., -given:] == self._given.columns).all(-1)
            legal &= (values[..., -given:] == self._given.values).all(-1)
            words, values = words[..., :-given], values[..., :-given]
        used = values != 0
        count = used.count_nonzero(-1)
        sound = (values == self._weights(count)[..., None]) & self._listed_once(words, used)
        if self._fixed:
            sound &= self._is_free[words]
        legal &= sound.count_nonzero(-1) == count
        return legal & (count >= self._least_chosen) & (count <= self._most_chosen)

    def describe(self, names: list[str]) -> str:
        count = f"{self.fewest} to {self.most}" if self.fewest < self.most else f"{self.most}"
        weight = "1/k when it has k" if self.sums_to_one else f"{self.weight:.4g}"
        return f"A fake has {count} words, each weighing {weight}."

    def _listed_once(self, words: Tensor, used: Tensor) -> Tensor:
        # Each slot signs its word's place and reads it back: cheaper than sorting.
        places = words.where(used, self.width)
        slots = indices(words.shape[-1], words).to(torch.int16).expand_as(words)
        signed = slots.new_empty(*words.shape[:-1], self.width + 1).scatter_(-1, places, slots)
        return signed.gather(-1, places) == slots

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
