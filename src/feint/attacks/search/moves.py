"""The edits that a search starts from, and the changes that it tries."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from feint.attacks.search.guide import HELPER_KINDS, HELPERS, Guide
from feint.attacks.sites import nearby
from feint.core.dice import Dice
from feint.core.edits import NO_LINK, Edits, Rows
from feint.core.ragged import indices
from feint.core.rules import Rules

# Planning costs the cube of the links that it weighs, so further fakes repeat the planned ones.
_SITES, _PLANNED_FAKES, _PLANNED_EDGES = 24, 8, 8
OPENINGS = (
    "lone",
    "helpers",
    "neighbours",
    "shared helpers",
    "bare",
    "mixed",
    "around",
    "typical",
)


@dataclass(frozen=True)
class Lanes:
    """Lines of attack, one a row: a target and the rival class to move it to."""

    targets: Tensor
    rivals: Tensor
    sites: Tensor
    helpers: Tensor

    @classmethod
    def of(cls, rules: Rules, guide: Guide, targets: Tensor, rivals: Tensor) -> "Lanes":
        sites = nearby(rules, targets, max(_SITES, rules.edges))
        return cls(targets, rivals, sites, guide.helpers(targets, rivals))

    def __getitem__(self, index: Tensor) -> "Lanes":
        return Lanes(
            self.targets[index], self.rivals[index], self.sites[index], self.helpers[index]
        )


def opening(rules: Rules, lanes: Lanes, rows: Rows, style: str) -> Edits:
    """Every fake takes the nearest site, and spends its other edges in the given style."""
    fakes, spare = rules.nodes, rules.edges - 1
    slots = indices(spare, lanes.sites).expand(fakes, -1)
    dealt = slots * fakes + indices(fakes, slots)[:, None]
    neighbours = lanes.sites[:, 1:][:, slots]
    helpers = lanes.helpers[:, 0][:, dealt % HELPERS]
    others = {
        "helpers": helpers,
        "neighbours": neighbours,
        "shared helpers": lanes.helpers[:, 1][:, slots % HELPERS],
        "typical": lanes.helpers[:, 2][:, dealt % HELPERS],
        "mixed": neighbours.where(slots < spare // 2, helpers.flip(2)),
    }.get(style, torch.full_like(helpers, NO_LINK))
    links = torch.cat([lanes.sites[:, None, :1].expand(-1, fakes, 1), others], 2)
    if style == "around":
        links = lanes.sites.roll(-1, 1)[:, None, : rules.edges].repeat(1, fakes, 1)
    if style == "lone":
        links[:, 1:] = NO_LINK
    return rules.edits(lanes.targets, rows, rules.tidy(lanes.targets, links))


def planned(rules: Rules, guide: Guide, lanes: Lanes, edits: Edits) -> Edits:
    """The edits, rewired to do best if the victim were a linear GCN."""
    real = edits.links.where(edits.links < rules.graph.size, NO_LINK)
    real = real[:, :_PLANNED_FAKES, :_PLANNED_EDGES]
    first = replace(edits, rows=edits.rows[:, :_PLANNED_FAKES], links=real)
    sites = torch.cat([lanes.sites[:, :_SITES], lanes.helpers[:, 0, :8]], 1)
    planner, fakes = guide.plan(first, lanes.rivals, sites)
    for _ in range(2):
        real = planner.wire(fakes, lambda scores: scores[..., 1] - scores[..., 0], real)
    real = real[:, indices(rules.nodes, real) % real.shape[1]]
    return replace(edits, links=real).padded(rules.nodes, rules.edges, rules.rows.entries)


def varied(
    rules: Rules, lanes: Lanes, edits: Edits, gains: Tensor, reword: Tensor, dice: Dice
) -> Edits:
    """Change the rows of the edits in `reword`, and the wiring of the others.

    `gains` is (edits, fakes or 1, columns). A change goes to one fake or, as often, to them all.
    """
    graph, fakes = rules.graph, rules.nodes
    chosen = indices(fakes, gains) == dice.below(fakes)[:, None]
    chosen |= dice.chance(0.5)[:, None]

    helper = _pick(lanes.helpers[indices(len(edits), gains), dice.below(HELPER_KINDS)], dice)
    luck = dice.split("examples")
    example = helper.where(luck.chance(0.5), luck.below(graph.size))
    own, other = (graph.rows(nodes[reword, None]) for nodes in (lanes.targets, example))
    rows = Rows(edits.rows.columns.clone(), edits.rows.values.clone())
    alike = dice.split("rows")[reword].each(1)
    mutated = rules.rows.mutated(
        rows[reword], gains[reword].expand(-1, fakes, -1), own, other, alike
    )
    rows[reword] = mutated.where(chosen[reword], rows[reword])

    links = _rewired(rules, lanes, edits.links, chosen & ~reword[:, None], dice)
    like = edits.like
    if graph.edge_values:
        like = dice.below(graph.edge_count).where(dice.chance(0.25) & ~reword, like)
    return replace(edits, rows=rows, links=links, like=like)


def _rewired(rules: Rules, lanes: Lanes, links: Tensor, chosen: Tensor, dice: Dice) -> Tensor:
    """Point a slot of the chosen fakes elsewhere. Of a few tries, take the first legal one."""
    (count, fakes, edges), size = links.shape, rules.graph.size
    result, settled = links, ~chosen.any(1)
    for _ in range(3):
        kind = dice.uniform(1)[:, :, None]
        slot = dice.below(edges).where(dice.chance(0.1), edges - 1 - dice.below(max(edges - 1, 1)))
        slots = indices(edges, links) == slot[:, None]
        if edges > 8:  # One edge of many changes little, so move a block of them.
            slots |= (indices(edges, links) > 0) & (dice.uniform(edges) < dice.uniform(1) ** 3)
        each = dice.each(fakes).each(edges)
        helpers = lanes.helpers[
            indices(count, links), dice.below(2 * HELPER_KINDS - 2).sub(1).clamp(min=0)
        ]
        ends = _pick(helpers, each).where(kind < 0.5, _pick(lanes.sites, each))
        ends = ends.where(kind < 0.85, NO_LINK)
        if fakes > 1:
            ends = ends.where(kind < 0.93, size + each.below(fakes))
        moved = chosen[:, :, None] & slots[:, None]
        tried = rules.tidy(lanes.targets, ends.where(moved, links))
        kept = ((tried == NO_LINK) == (ends == NO_LINK)) & moved & (tried != links)
        good = kept.flatten(1).any(1) & ~settled
        result, settled = tried.where(good[:, None, None], result), settled | good
    return result


def _pick(ranked: Tensor, dice: Dice) -> Tensor:
    """For each stream, an entry of its row of `ranked`, and more often an early one."""
    length = (ranked != NO_LINK).sum(1).view(-1, *[1] * (dice.keys.dim() - 1))
    rank = (dice.uniform(1)[..., 0].square() * length).long().clamp(max=ranked.shape[1] - 1)
    return ranked.gather(1, rank.view(len(ranked), -1)).view_as(rank)
