"""What bounds and search know: of the whole graph, and of one target's surroundings."""

from functools import cached_property

import torch
from torch import Tensor

from feint.core.edits import Rows
from feint.core.graph import Adjacency
from feint.core.ragged import indices, where
from feint.core.rules import Rules
from feint.proofs.layers import Field, Layer, Scheme

_EXACT_CELLS = 2**22


class Ground:
    """The first layer on the clean graph, and the range of what a fake can feed into it.

    Attributes:
        takes: 1 if a fake reads the nodes that it links, and otherwise 0.
        degrees: Each in-degree that a fake can have, not counting its loop.
        rooms: For each of those, the most real nodes that it can then link.
    """

    def __init__(
        self, rules: Rules, scheme: Scheme, adjacency: Adjacency, layer: Layer, field: Field
    ) -> None:
        self.rules, self.scheme, self.adjacency = rules, scheme, adjacency
        self.layer, self.field = layer, field
        self.takes = int(rules.direction == "both")
        most = rules.edges if self.takes else min(rules.edges, rules.nodes - 1)
        self.degrees = indices(most + 1, field.own)[self.takes :]
        self.rooms = self.degrees if self.takes else rules.edges - self.degrees
        self.fake_weights = scheme.at_source(self.degrees.double() + scheme.loops)
        self.row_weights = torch.cat([layer.passed, layer.kept], 1)

        units = torch.ones_like(self.row_weights[0]).diag()
        ends = torch.stack([self.cheapest(units), -self.cheapest(-units)]).chunk(2, 1)
        self.message_range, self.kept_range = ends[0], ends[1]
        self.sent_range = _hull(self.fake_weights[:, None, None] * self.message_range)
        self.free = where(~rules.protected)
        self.real_range = _hull(torch.cat([self.sent(v)[self.free] for v in (1, rules.nodes)]))

    def sent(self, links: int) -> Tensor:
        """Every node's weighted message, if this many fakes link it."""
        return self.scheme.at_source(self.field.degree + links)[:, None] * self.field.messages

    def thinning(self, nodes: Tensor, links: Tensor | int) -> Tensor:
        """How the weight of these nodes' messages changes, if this many fakes link each."""
        degree = self.field.degree[nodes]
        return self.scheme.at_source(degree + links) - self.scheme.at_source(degree)

    def hidden(self, rows: Rows) -> Tensor:
        """Each row's message, followed by its term for itself without the bias."""
        return rows.times(self.row_weights) + self._offsets

    def cheapest(self, costs: Tensor) -> Tensor:
        """At most the least of `costs` times `hidden`, over all legal rows."""
        flat = costs.flatten(0, -2)
        parts = flat.split(max(_EXACT_CELLS // len(self.row_weights), 1))
        domain = self.rules.rows
        found = [self.hidden(domain.upper_bound(-part @ self.row_weights.T)[0]) for part in parts]
        return (torch.cat(found) * flat).sum(1).view(costs.shape[:-1])

    def cheapest_message(self, costs: Tensor) -> Tensor:
        return self.cheapest(torch.nn.functional.pad(costs, (0, costs.shape[-1])))

    def cheapest_real(self, costs: Tensor) -> Tensor:
        """At most the least of `costs` times what a linked real node sends."""
        if costs[..., 0].numel() * len(self.free) > 16 * _EXACT_CELLS:
            return (costs[..., None, :] * self.real_range).amin(-2).sum(-1)
        return (costs @ self._linked_messages.T).amin(-1)

    @cached_property
    def _linked_messages(self) -> Tensor:
        return torch.cat([self.sent(links)[self.free] for links in {1, self.rules.nodes}])

    @cached_property
    def _offsets(self) -> Tensor:
        return torch.cat([self.layer.offset, torch.zeros_like(self.layer.offset)])


class Scene:
    """A target, the near nodes that its last layer reads, and the sites that those read.

    The lead over each rival is `bias` plus the last layer's weights times hidden states.

    Attributes:
        sites: Real nodes: the target, then the other near ones, then the rest.
        near: How many sites are near.
        reader, source, times: Each near site, a site that it reads, and along how many edges.
    """

    def __init__(self, ground: Ground, last: Layer, target: int, label: int) -> None:
        self.ground, self.target = ground, target
        adjacency, field = ground.adjacency, ground.field
        self.sites = adjacency.degree.new_tensor([target])
        self._read(adjacency)
        self.near = len(self.sites)
        self.reader, self.source, self.times = self._read(adjacency)
        self.allowed = ground.rules.may_link(self.sites[:1], self.sites[None])[0]
        self.degree, self.messages = field.degree[self.sites], field.messages[self.sites]
        near = self.sites[: self.near]
        self.own, self.sums = field.own[near], field.sums[near]
        self.read_by_target = self.per_reader(self.reader == 0, self.source)

        rivals = indices(len(last.bias), near) != label
        self.passed, self.kept, self.bias = (
            (each[..., label, None] - each[..., rivals]).movedim(-1, 0)
            for each in (last.passed, last.kept, last.bias)
        )

    def per_reader(self, chosen: Tensor, readers: Tensor) -> Tensor:
        """For each near site, how many of the chosen edges `readers` assigns to it."""
        return self.degree.new_zeros(self.near).index_add_(0, readers[chosen], self.times[chosen])

    def thinning_range(self, chosen: Tensor, links: Tensor | int) -> Tensor:
        """(..., 2, near, units) How far some links to the chosen edges' sources can move sums."""
        ground, source = self.ground, self.source[chosen]
        messages = self.times[chosen, None] * self.messages[source]
        reader = self.reader[chosen, None].expand_as(messages)
        first, all_links = (
            ground.thinning(self.sites[source], count)[:, None] * messages
            for count in (1, ground.rules.nodes)
        )
        ends, blank = [], torch.zeros_like(self.sums)
        for sign in (-1, 1):
            each = blank.scatter_reduce(0, reader, sign * first, "amax")
            total = blank.scatter_add(0, reader, (sign * all_links).relu())
            ends.append(sign * total.minimum(links * each))
        return torch.stack(ends, -3)

    def _read(self, adjacency: Adjacency) -> tuple[Tensor, Tensor, Tensor]:
        """The distinct edges into the sites, whose sources become sites too."""
        reader, place = adjacency.entering(self.sites)
        met = adjacency.sources[place]
        self.sites = torch.cat([self.sites, met[~torch.isin(met, self.sites)].unique()])
        ordered, order = self.sites.sort()
        source = order[torch.searchsorted(ordered, met)]
        keys, times = (reader * len(order) + source).unique(return_counts=True)
        return keys // len(order), keys % len(order), times.double()


def _hull(values: Tensor) -> Tensor:
    """(2, units) The least and the most of each unit."""
    return torch.stack(values.flatten(0, -2).aminmax(dim=0))
