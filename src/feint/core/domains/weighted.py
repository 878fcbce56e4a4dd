"""Fakes whose features are a bag of words with weights of their own, such as counts or TF-IDF."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from feint.core.dice import Dice
from feint.core.domains.bags import Bags
from feint.core.domains.base import Box
from feint.core.domains.sums import Total
from feint.core.edits import Rows
from feint.core.errors import InputError
from feint.core.ragged import indices
from feint.core.sparse import Sparse


class WeightedWords(Bags):
    """Each word is absent or has a weight within its real range, and is whole if it always is.

    A row's total is within the real rows' range too. A column's level is its value.
    """

    kind = "weighted"
    has_magnitudes = True

    def __init__(
        self, real: Sparse, most: int | None, fewest: int | None, fixed: dict[int, float]
    ) -> None:
        super().__init__(real, most, fewest, fixed)
        columns, values = real.columns, real.values
        blank = values.new_zeros(self.width)
        self._lightest = blank.scatter_reduce(0, columns, values, "amin", include_self=False)
        self._heaviest = blank.scatter_reduce(0, columns, values, "amax", include_self=False)
        self.whole = columns[values != values.round()].bincount(minlength=self.width) == 0
        rows_with_it = columns.bincount(minlength=self.width)
        self._allowed = rows_with_it > 0
        self._needed = rows_with_it == len(real)
        for column, value in fixed.items():
            self._lightest[column] = self._heaviest[column] = value
            self._allowed[column] = self._needed[column] = value != 0
            self.whole[column] = value == round(value)
        self.low = self._lightest.where(self._needed, self._lightest.clamp(max=0))
        self.high = self._heaviest.where(self._needed, self._heaviest.clamp(min=0))
        self.magnitudes = self.low.abs().maximum(self.high.abs())

        self.entries = min(self.most, int(self._allowed.sum()))
        if self.entries < max(self.fewest, int(self._needed.sum()), 1):
            raise self._no_choice()
        self._total = self._total_of_real_rows()
        self._spare_row = self._some_legal_row()

    def contains(self, rows: Rows) -> Tensor:
        words, values = rows.columns, rows.values
        used = values != 0
        sound = (values >= self._lightest[words]) & (values <= self._heaviest[words])
        sound &= ~self.whole[words] | (values == values.round())
        count = used.sum(-1)
        legal = (sound | ~used).all(-1) & (count >= self.fewest) & (count <= self.most)
        legal &= (used & self._needed[words]).sum(-1) == self._needed.sum()
        return legal & self._listed_once(words, used) & self._total.holds(values)

    def project(self, rows: Tensor) -> Rows:
        count = (((rows != 0) & self._allowed) | self._needed).sum(-1)
        words = self._ranked(rows.abs())
        weights = rows.gather(-1, words).to(self.low.dtype)
        return self._or_spare(self._weighed(words, count, weights, weights, rescale=True))

    def sample(self, dice: Dice) -> Rows:
        words = self._ranked(dice.uniform(self.width))
        count = self.fewest + dice.below(self.entries - self.fewest + 1)
        shares = dice.uniform(self.entries).square().to(self.low.dtype)
        weights = self._lightest[words].lerp(self._heaviest[words], shares)
        return self._or_spare(self._weighed(words, count, weights, shares, rescale=True))

    def best(self, gains: Tensor) -> Rows:
        """The better of two rows: one for when words are scarce, and one for when weight is."""
        by_count = self._best_at_price(gains, torch.zeros_like(gains[..., :1]))
        by_total = self._best_at_price(gains, self._price_of_weight(gains))
        merits = [
            _gained(rows, gains).where(self.contains(rows), -torch.inf)
            for rows in (by_count, by_total)
        ]
        return self._or_spare(by_count.where(merits[0] >= merits[1], by_total))

    def upper_bound(self, gains: Tensor, box: Box | None = None) -> tuple[Rows, Tensor]:
        """The tighter of two relaxations: one drops the total, and one the number of words."""
        low, high = (end.double().expand_as(gains) for end in box or (self.low, self.high))
        lightest, heaviest = low.maximum(self._lightest), high.minimum(self._heaviest)
        allowed = self._allowed & (lightest <= heaviest)
        needed = (low > 0) | (high < 0) | self._needed
        weights = heaviest.where(gains > 0, lightest)
        merits = (gains * weights).masked_fill(needed, torch.inf).masked_fill(~allowed, -torch.inf)
        top = merits.topk(self.entries)
        taken = (top.values > 0) | (indices(self.entries, gains) < self.fewest)
        chosen = torch.zeros_like(allowed).scatter_(-1, top.indices, taken) & allowed
        by_count = weights * chosen

        never_whole = torch.zeros_like(self.whole)
        total = self._total.widened()
        by_total = total.kept(high.where(gains > 0, low), gains, low, high, never_whole)
        tighter = ((by_count - by_total) * gains).sum(-1, keepdim=True) <= 0
        rows = by_count.where(tighter, by_total)
        possible = (allowed | ~needed).all(-1) & (needed.sum(-1) <= self.most)
        possible &= allowed.sum(-1) >= self.fewest
        possible &= (low.sum(-1) <= total.most) & (high.sum(-1) >= total.least)
        return Rows.of(rows), possible

    def levels(self, rows: Rows) -> Tensor:
        return rows.dense(self.width)

    def top(self, gains: Tensor, count: Tensor) -> Rows:
        return self._or_spare(self._greedily_weighed(self._ranked(gains), count, gains))

    def mutated(self, rows: Rows, gains: Tensor, own: Tensor, other: Tensor, dice: Dice) -> Rows:
        """Other words, or else other weights, some of them from a real row."""
        reworded = super().mutated(rows, gains, own, other, dice)
        dense = rows.dense(self.width)
        dense = dense * (dice.uniform(1) * dice.logistic(self.width) / 2).exp()
        borrowed = dice.uniform(self.width) < dice.uniform(1) * dice.chance(0.5)[..., None]
        return self.project(other.where(borrowed, dense)).where(dice.chance(0.4), reworded)

    def from_shares(self, shares: Tensor) -> Tensor:
        rows = self._heaviest.float() * shares * self.most
        rows = rows / shares.sum(-1, keepdim=True).clamp(min=self.most)
        excess = rows.sum(-1, keepdim=True) / max(self._total.most, 1e-12)
        return rows / excess.clamp(min=1)

    def describe(self, names: list[str]) -> str:
        least, most = f"{self._total.least:.4g}", f"{self._total.most:.4g}"
        total = most if least == most else f"{least} to {most}"
        return (
            f"A fake has {self._count_in_words} words, each with a weight within its real range, "
            f"and {total} in all."
        )

    @property
    def _usual_count(self) -> int:
        return self.fewest

    def _total_of_real_rows(self) -> Total:
        """Scaled, if the threat asks for fewer or more words than any real row has."""
        real = self._real
        totals = (real @ real.values.new_ones(self.width, 1, dtype=torch.float64))[real.counts > 0]
        counts = real.counts[real.counts > 0]
        least, most = float(totals.min()), float(totals.max())
        least = min(least, least * self.most / int(counts.min()))
        most = max(most, most * self.fewest / int(counts.max()))
        if self.whole.all():
            least, most = least // 1, -(-most // 1)
        return Total.between(least, most, bool(self.whole.all()))

    def _some_legal_row(self) -> Rows:
        """It stands in where a choice of words cannot reach a legal total."""
        longest = self._real[self._real.counts.argmax()[None]].to_dense()[0]
        ranks = torch.stack([longest.abs(), self._heaviest, -self._lightest])
        count = self._real.counts.new_full((len(ranks),), self.entries)
        rows = self._greedily_weighed(self._ranked(ranks), count, ranks)
        if not (legal := self.contains(rows)).any():
            raise InputError(
                f"{self._count_in_words} words with real weights and the fixed ones cannot add up "
                "to a real row's total; change features, min_features or fixed, or give rows"
            )
        return rows[int(legal.long().argmax())]

    def _or_spare(self, rows: Rows) -> Rows:
        return rows.where(self.contains(rows), self._spare_row)

    def _ranked(self, merits: Tensor) -> Tensor:
        """[..., entries] The needed words, and then the others from the best down."""
        merits = merits.nan_to_num().masked_fill(self._needed, torch.inf)
        return merits.masked_fill(~self._allowed, -torch.inf).topk(self.entries).indices

    def _price_of_weight(self, gains: Tensor) -> Tensor:
        """[..., 1] The gain of the word that takes the last of the total: its multiplier."""
        top = gains.masked_fill(~self._allowed, -torch.inf).topk(self.entries)
        filled = self._heaviest[top.indices].cumsum(-1)
        unfilled = (filled < self._total.least) | ((filled < self._total.most) & (top.values > 0))
        return top.values.gather(-1, unfilled.sum(-1, keepdim=True).clamp(max=self.entries - 1))

    def _best_at_price(self, gains: Tensor, price: Tensor) -> Rows:
        net = gains - price
        merits = net * self._heaviest.where(net > 0, self._lightest)
        count = ((merits > 0) & self._allowed | self._needed).sum(-1)
        count += (price != 0)[..., 0]  # The word that sets the price has no merit left.
        return self._greedily_weighed(self._ranked(merits), count, gains)

    def _greedily_weighed(self, words: Tensor, count: Tensor, gains: Tensor) -> Rows:
        gains = gains.gather(-1, words)
        weights = self._heaviest[words].where(gains > 0, self._lightest[words])
        return self._weighed(words, count, weights, gains)

    def _weighed(
        self, words: Tensor, count: Tensor, weights: Tensor, priority: Tensor, rescale: bool = False
    ) -> Rows:
        """About `count` of the ranked words, at about these weights. It may miss the total."""
        lightest, heaviest, total = self._lightest[words], self._heaviest[words], self._total
        counts, reach = indices(self.entries + 1, words), total.widened()
        possible = pad(lightest.double().cumsum(-1), (1, 0)) <= reach.most
        possible &= pad(heaviest.double().cumsum(-1), (1, 0)) >= reach.least
        possible &= counts >= self._needed.sum().clamp(min=self.fewest)
        distance = (counts - count[..., None]).abs() + ~possible * (self.width + 1)
        used = counts[1:] <= distance.argmin(-1, keepdim=True)
        lightest, heaviest, weights = lightest * used, heaviest * used, weights * used
        if rescale:  # Scaling all weights alike keeps more of a row than draining some.
            gap = (total.gap(weights) * ~total.holds(weights))[..., None]
            growth = (gap / weights.sum(-1, keepdim=True)).nan_to_num(0, 0, 0)
            weights = weights * (1 + growth).to(weights.dtype)
        whole = self.whole[words]
        weights = weights.round().where(whole, weights).clamp(lightest, heaviest)
        return Rows(words, total.kept(weights, priority, lightest, heaviest, whole))


def _gained(rows: Rows, gains: Tensor) -> Tensor:
    return (gains.gather(-1, rows.columns) * rows.values).sum(-1)
