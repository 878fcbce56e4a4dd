"""Branch and bound over the rows and far links of a batch of near wirings.

A ReLU that helps the target is at least any line through the origin with a slope from 0 to 1, and
those slopes are tuned. One that harms it is the worse of two lines, so the search tries each. What
gap is then left comes from taking fractions of words and links, and those are split as well.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor

from feint.core.proofs import Finding
from feint.core.ragged import indices, where
from feint.proofs.wired import Box, Point, Wired

WITHIN_ROUNDING = "its lead can shrink to within rounding of zero"
_RELAXED = "the bound is broken only by a row that is not quite legal"
_TUNING_STEPS = 3
# The share of a bound's shortfall from which a ReLU is split, and not a column or a link.
_WORTH_SPLITTING = 0.1


@dataclass(frozen=True)
class _Branches:
    """Attributes:
    cases: Each branch's wiring.
    pinned, least, most: (branches, splits) Which entries of its box it narrows, and to what.
    """

    cases: Tensor
    slopes: Tensor
    lifts: Tensor
    pinned: Tensor
    least: Tensor
    most: Tensor

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, index: Tensor | slice) -> "_Branches":
        return _Branches(*(getattr(self, each.name)[index] for each in fields(self)))


class Search:
    """`afford` is told the number of bounds that come next, and says whether to go on."""

    def __init__(self, wired: Wired, margin: float, afford: Callable[[int], bool]) -> None:
        self._wired, self._margin, self._afford = wired, margin, afford
        ground = wired.scene.ground
        self._space, self._rectified = ground.rules.rows, ground.layer.rectified
        slopes, lifts, self._tunable = wired.first_lines()
        cases, none = indices(len(slopes), slopes), self._space.low.new_zeros(len(slopes), 0)
        self._waiting = [_Branches(cases, slopes, lifts, none.long(), none, none)]
        allowed = wired.far_allowed.to(self._space.low)
        self._low, self._high, self._whole = (
            torch.cat(pair).repeat(ground.rules.nodes, 1)
            for pair in [
                (self._space.low, 0 * allowed),
                (self._space.high, allowed),
                (self._space.whole, allowed >= 0),
            ]
        )

    def run(self, batch: int) -> Finding:
        while self._waiting:
            branches = self._waiting.pop()
            if len(branches) > batch:
                self._waiting.append(branches[batch:])
                branches = branches[:batch]
            if finding := self._visit(branches):
                return finding
        return Finding(proved=True)

    def _visit(self, branches: _Branches) -> Finding | None:
        wired, box = self._wired, self._box(branches)
        best, slopes = torch.full_like(wired.bias[branches.cases], -torch.inf), branches.slopes
        gaps, earlier = torch.zeros_like(slopes), None
        for step in range(_TUNING_STEPS):
            if not self._afford(len(branches)):
                return Finding()
            weights, bias = wired.weights[branches.cases], wired.bias[branches.cases]
            point = wired.lowest(branches.cases, weights * slopes, box)
            bound = bias + point.linear + (weights * branches.lifts).sum((1, 2))
            hidden = point.states.relu() if self._rectified else point.states
            lead = (bias + (weights * hidden).sum((1, 2))).where(bound < torch.inf, torch.inf)
            if lead[worst := int(lead.argmin())] <= self._margin:
                edit = wired.edit(int(branches.cases[worst]), point.rows[worst], point.far[worst])
                return Finding(edit=edit, reason=WITHIN_ROUNDING if lead[worst] > 0 else _RELAXED)

            better = (bound > best)[:, None, None]
            gap = weights * (hidden - slopes * point.states - branches.lifts)
            gaps, best = gap.where(better, gaps), best.maximum(bound)
            branches = replace(branches, slopes=slopes.where(better, branches.slopes))
            slopes = self._tuned(branches.cases, slopes, weights * point.states, bound, lead)
            if not len(alive := where(~(bound > self._margin))):
                return None
            branches, best, slopes, gaps = branches[alive], best[alive], slopes[alive], gaps[alive]
            box = box and (box[0][alive], box[1][alive])
            if step == _TUNING_STEPS - 1:
                assert earlier is not None
                points = [_of(each, alive) for each in (earlier, point)]
                self._waiting.append(self._split(branches, gaps, self._margin - best, points, box))
            earlier = _of(point, alive)
        return None

    def _tuned(
        self, cases: Tensor, slopes: Tensor, gradient: Tensor, bound: Tensor, lead: Tensor
    ) -> Tensor:
        """Polyak's step, aimed a little past the margin."""
        free = self._tunable[cases] & ((slopes < 1) | (gradient < 0))
        free &= (slopes > 0) | (gradient > 0)
        gradient = gradient * free
        wanted = (1.5 * self._margin + 0.2 * (lead - self._margin) - bound).nan_to_num(0, 0, 0)
        pace = wanted / gradient.square().sum((1, 2)).clamp(min=1e-300)
        return (slopes + pace[:, None, None] * gradient).clamp(0, 1)

    def _split(
        self, branches: _Branches, gaps: Tensor, short: Tensor, points: list[Point], box: Box | None
    ) -> _Branches:
        chords = (gaps * (branches.lifts != 0)).flatten(1)
        by_unit, count = chords.sum(1) > _WORTH_SPLITTING * short, len(branches)
        children = branches[indices(count, gaps).repeat_interleave(2)]
        parents, sides = where(by_unit), indices(2, gaps)
        halves, unit = 2 * parents[:, None] + sides, chords.argmax(1)[parents, None]
        children.slopes.flatten(1)[halves, unit] = sides.double()
        children.lifts.flatten(1)[halves, unit] = 0
        if by_unit.all():
            return children

        low, high = (end.expand(count, -1, -1).flatten(1) for end in box or (self._low, self._high))
        first, second = map(self._levels, points)
        width = (self._high - self._low).flatten().clamp(min=1e-30)
        merit = (4 * (first - second).abs() / width + (second > low) + 0.01) * (high - low) / width
        entry = merit.argmax(1, keepdim=True)
        low, high, whole = low.gather(1, entry), high.gather(1, entry), self._whole.take(entry)
        cut = (low + high) / 2
        cut = cut.floor().where(whole, cut)
        least, most = torch.cat([low, cut + whole], 1), torch.cat([cut, high], 1)
        least[by_unit], most[by_unit] = low[by_unit], high[by_unit]
        return replace(
            children,
            pinned=torch.cat([children.pinned, entry.repeat_interleave(2, 0)], 1),
            least=torch.cat([children.least, least.view(-1, 1)], 1),
            most=torch.cat([children.most, most.view(-1, 1)], 1),
        )

    def _box(self, branches: _Branches) -> Box | None:
        if not branches.pinned.numel():
            return None
        low, high = (
            end.view(1, -1)
            .expand(len(branches), -1)
            .scatter_reduce(1, branches.pinned, pins, keep)
            .view(-1, *end.shape)
            for end, pins, keep in [
                (self._low, branches.least, "amax"),
                (self._high, branches.most, "amin"),
            ]
        )
        return low, high

    def _levels(self, point: Point) -> Tensor:
        """The point, laid out as a box is."""
        columns = self._space.levels(point.rows).to(self._low)
        links = columns.new_zeros(*columns.shape[:2], len(self._wired.far_allowed))
        links.scatter_add_(2, point.far.clamp(min=0), (point.far >= 0).to(links))
        return torch.cat([columns, links], 2).flatten(1)


def _of(point: Point, chosen: Tensor) -> Point:
    return Point(point.rows[chosen], point.far[chosen], point.linear[chosen], point.states[chosen])
