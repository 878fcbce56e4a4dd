"""Hill climbing on rows and wiring, for all targets in step."""

from dataclasses import replace
from itertools import count
from typing import Protocol

import torch
from torch import Tensor

from feint.attacks.search.guide import Guide
from feint.attacks.search.moves import OPENINGS, Lanes, opening, planned, varied
from feint.core.dice import Dice
from feint.core.edits import Edits
from feint.core.ragged import indices, lowest_of_each, rank_within, where
from feint.core.rules import Rules

_LANES = 4
# On a large graph a call of the model costs more than the queries in it, so rounds are larger.
_TRIES, _ROUNDS_THERE = 3, 12
# Going on, a lane stops unless each so many rounds take its margin below this share of what it was.
_TRIES_GOING_ON, _STALE_ROUNDS, _PROGRESS = 16, 16, 0.9
# The share of tries that change rows: at first, going on, and if wiring has had no effect.
_ROW_TRIES, _ROW_TRIES_GOING_ON, _ROW_TRIES_IF_IDLE = 0.4, 0.8, 0.95


class Judge(Protocol):
    def left(self, targets: Tensor) -> Tensor:
        """How many more edits it will judge for each target."""

    def __call__(self, edits: Edits, rivals: Tensor) -> tuple[Tensor, Tensor | None]:
        """How far each rival trails, and perhaps how each column of each fake would close that."""


class Climb:
    """Several lanes a target, each with its best edit. The laggards drop out as the budget goes."""

    def __init__(
        self,
        rules: Rules,
        guide: Guide,
        judge: Judge,
        targets: Tensor,
        dice: Dice,
        rivals: Tensor | None = None,
    ) -> None:
        """`rivals` is [targets, lanes]. By default they are those that look easiest to reach."""
        self._rules, self._guide, self._judge, self._dice = rules, guide, judge, dice
        rivals = guide.rivals(targets)[:, :_LANES] if rivals is None else rivals
        self._width = rivals.shape[1]
        self.lanes = Lanes.of(
            rules, guide, targets.repeat_interleave(self._width), rivals.flatten()
        )
        self.gains = guide.gains(self.lanes.targets, self.lanes.rivals)[:, None]
        self.best = rules.blank(self.lanes.targets)
        self.best.rows[:] = rules.rows.best(self.gains[:, 0]).for_fakes(rules.nodes)
        self.margin = torch.full_like(self.gains[:, 0, 0], torch.inf)
        self._has_slopes = False
        # For each lane, the changes of wiring alone, and those that left its margin as it was.
        self._rewired, self._idle = torch.ones_like(self.margin), torch.zeros_like(self.margin)

    def run(self) -> None:
        every = indices(len(self.margin), self.margin)
        budget = self._judge.left(self.lanes.targets)
        first, others = every[:: self._width], every[every % self._width > 0]
        # Most targets fall to the first tries, so the other lanes wait for those.
        for lanes, styles in [(first, OPENINGS[:2]), (others, OPENINGS[1:2])]:
            self._open(lanes, styles)
        self._open(self._leaders(every, 2), OPENINGS[2:])
        if len(lanes := self._affordable(self._leaders(every, 2))):
            copies = self._guide.best_copies(self.lanes.targets[lanes], self.lanes.rivals[lanes])
            self._try(lanes, replace(self.best[lanes], rows=copies.for_fakes(self._rules.nodes)))
        lanes = self._affordable(self._leaders(every, 3))
        if len(lanes):
            self._try(lanes, planned(self._rules, self._guide, self.lanes[lanes], self.best[lanes]))
        tries = torch.full_like(budget, _TRIES)
        if self._rules.graph.is_large:
            tries = tries.maximum(budget // _ROUNDS_THERE)
        for turn in range(int(budget.max())):
            left = self._judge.left(self.lanes.targets)
            lanes = self._leaders(
                where(left > 0), 1 + (left > 0.6 * budget) + (left > 0.85 * budget)
            )
            if not len(lanes):
                return
            self._vary(lanes.repeat_interleave(tries[lanes]), turn)

    def go_on_from(self, edits: Edits, margins: Tensor) -> None:
        """Climb from an edit in each lane, for as long as its margin keeps falling."""
        self.best[:], self.margin = edits, margins.clone()
        lanes = indices(len(margins), margins)
        for turn in count():
            if turn % _STALE_ROUNDS == 0:
                if turn:
                    lanes = lanes[self.margin[lanes] < _PROGRESS * margins[lanes]]
                margins = self.margin.clone()
            if not len(lanes := self._affordable(lanes)):
                return
            self._vary(lanes.repeat_interleave(_TRIES_GOING_ON), turn, _ROW_TRIES_GOING_ON)

    def _leaders(self, lanes: Tensor, kept: Tensor | int) -> Tensor:
        lanes = lanes[self.margin[lanes].argsort(stable=True)]
        most = kept[lanes] if isinstance(kept, Tensor) else kept
        return lanes[rank_within(lanes // self._width) < most].sort().values

    def _open(self, lanes: Tensor, styles: tuple[str, ...]) -> None:
        lanes = self._affordable(lanes)
        for some in [styles] if self._rules.graph.is_large else zip(styles):
            ways, rows = self.lanes[lanes], self.best.rows[lanes]
            edits = Edits.joined([opening(self._rules, ways, rows, style) for style in some])
            kept = where(self._within_budget(lanes.repeat(len(some))))
            self._try(lanes.repeat(len(some))[kept], edits[kept])
            lanes = self._affordable(lanes)

    def _vary(self, lanes: Tensor, turn: int, row_tries: float = _ROW_TRIES) -> None:
        lanes = self._affordable(lanes)
        ways, attempt = self.lanes[lanes], rank_within(lanes)
        dice = self._dice.split(ways.targets, ways.rivals, turn, attempt)
        idle = (self._idle / self._rewired)[lanes].square()
        reword = dice.uniform(1)[:, 0] < row_tries + idle * (_ROW_TRIES_IF_IDLE - row_tries)
        edits = varied(self._rules, ways, self.best[lanes], self.gains[lanes], reword, dice)
        if self._has_slopes:
            steepest = reword & (attempt == 0)
            edits.rows[steepest] = self._rules.rows.best(self.gains[lanes[steepest]])
        self._try(lanes, edits)

    def _affordable(self, lanes: Tensor) -> Tensor:
        return lanes[self._within_budget(lanes)]

    def _within_budget(self, lanes: Tensor) -> Tensor:
        return rank_within(lanes // self._width) < self._judge.left(self.lanes.targets[lanes])

    def _try(self, lanes: Tensor, edits: Edits) -> None:
        old = self.best[lanes]
        new = (edits.links != old.links).flatten(1).any(1) | (edits.like != old.like)
        rows, old_rows = (each.rows.dense(self._rules.graph.width) for each in (edits, old))
        same_rows = self._rules.rows.same(rows, old_rows).all(1)
        new |= ~same_rows
        lanes, edits, same_rows = lanes[new], edits[where(new)], same_rows[new]
        if not len(lanes):
            return
        margins, slopes = self._judge(edits, self.lanes.rivals[lanes])
        unmoved = same_rows & margins.isclose(self.margin[lanes], rtol=1e-5, atol=1e-6)
        self._rewired.index_add_(0, lanes, same_rows.to(self._rewired))
        self._idle.index_add_(0, lanes, unmoved.to(self._idle))
        winners = lowest_of_each(lanes, margins)
        winners = winners[margins[winners] <= self.margin[lanes[winners]]]
        won = lanes[winners]
        self.best[won], self.margin[won] = edits[winners], margins[winners]
        if slopes is not None:
            if not self._has_slopes:
                self.gains, self._has_slopes = self.gains.repeat(1, self._rules.nodes, 1), True
            slopes = slopes[winners].float()
            self.gains[won] = slopes.where((slopes != 0).any(2, keepdim=True), self.gains[won])
