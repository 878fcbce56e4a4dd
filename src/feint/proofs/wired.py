"""With the near wiring fixed, the lead is one layer of ReLUs on the fakes' rows and far links."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from feint.core.edits import NO_LINK, Edits, Rows
from feint.core.ragged import indices
from feint.proofs.layers import relaxed
from feint.proofs.scene import Scene
from feint.proofs.wirings import Wiring

Box = tuple[Tensor, Tensor]
"""(cases, fakes, columns + nodes) The least and the most for each column and each far link."""


@dataclass(frozen=True)
class Point:
    """The edit at which a linear bound is least.

    Attributes:
        rows: From the domain's relaxation, so they need not be legal.
        linear: That least, without the bound's constant. Infinite if the box holds no edit.
        states: (cases, readers, units) The hidden states under the edit, before the ReLU.
    """

    rows: Rows
    far: Tensor
    linear: Tensor
    states: Tensor


class Wired:
    """A batch of near wirings. Its readers are the near sites, followed by the fakes."""

    def __init__(self, scene: Scene, wirings: Sequence[Wiring]) -> None:
        self.scene, self._wirings = scene, wirings
        ground, near = scene.ground, scene.near
        scheme, fakes = ground.scheme, ground.rules.nodes
        hears = _hearing(scene, wirings)
        rivals = scene.sites.new_tensor([each.rival for each in wirings])
        self.far = scene.sites.new_tensor([each.far for each in wirings])

        links = hears[:, :near].sum(2)
        takes = ground.takes * hears[:, :near].transpose(1, 2)
        fake_degree = hears[:, near:].sum(2) + takes.sum(2) + ground.takes * self.far
        degree = torch.cat([scene.degree[:near] + links, fake_degree], 1)
        self._intake, weight = scheme.at_sink(degree)[..., None], scheme.at_source(degree)
        self._mix = self._intake * hears * weight[:, None, near:]

        reads = scene.degree.new_zeros(near, len(scene.sites))
        reads[scene.reader, scene.source] = scene.times
        self._reads_far = torch.nn.functional.pad(reads[:, near:], (0, 1)).T
        messages = scene.messages[:near]
        thinned = ground.thinning(scene.sites[:near], links)[..., None] * messages
        heard = takes @ (weight[:, :near, None] * messages)
        sums = torch.cat([scene.sums + reads[:, :near] @ thinned, heard], 1)
        own = torch.cat([scene.own, ground.layer.bias.expand(fakes, -1)])
        self.centre = own + self._intake * sums

        shares = torch.cat([scene.read_by_target.expand_as(links), hears[:, 0]], 1) * weight
        self.weights = self._intake[:, :1] * shares[..., None] * scene.passed[rivals, None]
        self.weights[:, 0] += scene.kept[rivals]
        self.bias = scene.bias[rivals]
        self.far_allowed = (~ground.rules.protected).index_fill(0, scene.sites[:near], False)
        self._far_place = torch.full_like(ground.adjacency.degree, len(scene.sites) - near)
        self._far_place[scene.sites[near:]] = indices(len(scene.sites) - near, links)

    def first_lines(self) -> tuple[Tensor, Tensor, Tensor]:
        """Slopes and lifts that hold for every edit, and the units whose slope may be any."""
        scene, ground = self.scene, self.scene.ground
        if not ground.layer.rectified:
            ones = torch.ones_like(self.weights)
            return ones, 0 * ones, ones < 0
        distant = (scene.source >= scene.near) & scene.allowed[scene.source]
        thinning = scene.thinning_range(distant, self.far.sum(1)[:, None, None])
        heard = ground.takes * self.far[:, None, :, None] * ground.real_range[:, None]
        sway = self._intake[:, None] * torch.cat([thinning, heard], 2)
        sway += self._mix.sum(2)[:, None, :, None] * ground.message_range[:, None]
        sway[:, :, scene.near :] += ground.kept_range[:, None]
        low, high = (self.centre[:, None] + sway).unbind(1)
        return *relaxed(self.weights, low, high), (low < 0) & (high > 0) & (self.weights > 0)

    def lowest(self, cases: Tensor, costs: Tensor, box: Box | None) -> Point:
        """Minimise `costs` times the hidden states, over the rows and far links in the box."""
        ground, near = self.scene.ground, self.scene.near
        space, mix = ground.rules.rows, self._mix[cases]
        on_row = torch.cat([mix.transpose(1, 2) @ costs, costs[:, near:]], 2)
        row_box = box and (box[0][..., : space.width], box[1][..., : space.width])
        rows, possible = space.upper_bound(-on_row @ ground.row_weights.T, row_box)
        messages, kept = ground.hidden(rows).chunk(2, 2)
        states = self.centre[cases] + mix @ messages
        states[:, near:] += kept
        linear, far = (costs * states).sum((1, 2)), cases.new_zeros(*mix[:, 0].shape, 0)
        linear[~possible.all(1)] = torch.inf
        if (counts := self.far[cases]).any():
            intake = self._intake[cases]
            link_box = box and (box[0][..., space.width :], box[1][..., space.width :])
            far, total = self._far_links(intake * costs, counts, link_box)
            linear, states = linear + total, states + intake * self._far_sums(far)
        return Point(rows, far, linear, states)

    def edit(self, case: int, rows: Rows, far: Tensor) -> Edits:
        rules, sites, wiring = self.scene.ground.rules, self.scene.sites, self._wirings[case]
        edits = rules.blank(sites[:1])
        edits.rows[0] = rules.rows.project(rows.dense(rules.graph.width).to(rules.graph.x.dtype))
        for fake, near in enumerate(wiring.near):
            ends = [*sites[list(near)].tolist(), *far[fake, : wiring.far[fake]].tolist()]
            ends += [rules.graph.size + sink for source, sink in wiring.between if source == fake]
            edits.links[0, fake, : len(ends)] = sites.new_tensor(ends)
        return edits

    def _far_links(self, costs: Tensor, counts: Tensor, box: Box | None) -> tuple[Tensor, Tensor]:
        """A link's effect depends on how many fakes share its end, so it assumes the best."""
        scene, ground, near = self.scene, self.scene.ground, self.scene.near
        second = scene.sites[near:]
        muting = ((self._reads_far[:-1] @ costs[:, :near]) * scene.messages[near:]).sum(2)
        products = ground.takes * costs[:, near:] @ ground.field.messages.T
        needed, allowed = (None, self.far_allowed) if box is None else (box[0] > 0, box[1] > 0)
        if needed is not None:
            allowed = allowed & (needed | (needed.sum(2) < counts)[..., None])
        prices = None
        for sharers in range(1, ground.rules.nodes + 1):
            price = products * ground.scheme.at_source(ground.field.degree + sharers)
            price[:, :, second] += (muting * ground.thinning(second, sharers) / sharers)[:, None]
            possible = allowed & ((counts > 0).sum(1) >= sharers)[:, None, None]
            if needed is not None:
                possible &= needed.sum(1, keepdim=True) - needed.long() < sharers
                possible &= allowed.sum(1, keepdim=True) >= sharers
            price.masked_fill_(~possible, torch.inf)
            prices = price if prices is None else prices.minimum(price)
        assert prices is not None
        ranks = prices if needed is None else prices.masked_fill(needed, -torch.inf)
        far = ranks.topk(int(counts.max()), largest=False).indices
        used = indices(far.shape[2], far) < counts[..., None]
        total = prices.gather(2, far).where(used, 0).sum((1, 2))
        if needed is not None:
            total[(needed.sum(2) > counts).any(1)] = torch.inf
        return far.where(used, NO_LINK), total

    def _far_sums(self, far: Tensor) -> Tensor:
        """What these far links truly add to each reader's sum."""
        ground, used = self.scene.ground, far != NO_LINK
        sharers = (far[..., None] == far.flatten(1)[:, None, None]).sum(3)
        messages = ground.field.messages[far] * used[..., None]
        muted = (ground.thinning(far, sharers) / sharers)[..., None] * messages
        at_near = self._reads_far[self._far_place[far.flatten(1)]].transpose(1, 2)
        weights = ground.takes * ground.scheme.at_source(ground.field.degree[far] + sharers)
        return torch.cat([at_near @ muted.flatten(1, 2), (weights[..., None] * messages).sum(2)], 1)


def _hearing(scene: Scene, wirings: Sequence[Wiring]) -> Tensor:
    """(cases, readers, fakes) 1 where a reader has an edge from a fake."""
    ground, near, fakes = scene.ground, scene.near, scene.ground.rules.nodes
    places = []
    for case, wiring in enumerate(wirings):
        places += [(case, site, fake) for fake, sites in enumerate(wiring.near) for site in sites]
        for source, sink in wiring.between:
            places += [(case, near + sink, source), (case, near + source, sink)][: 1 + ground.takes]
    hears = scene.degree.new_zeros(len(wirings), near + fakes, fakes)
    hears[scene.sites.new_tensor(places).view(-1, 3).unbind(1)] = 1
    hears[:, near:].diagonal(dim1=1, dim2=2).fill_(ground.scheme.loops)
    return hears
