"""A linear two-layer GCN in closed form, for weighing wirings without asking the victim."""

from collections.abc import Callable

import torch
from torch import Tensor

from feint.attacks.sites import packed
from feint.core.clock import check_time
from feint.core.edits import NO_LINK
from feint.core.graph import Graph
from feint.core.ragged import indices
from feint.core.rules import Rules


class Planner:
    """Scores of the model Â²XW at each target, for fakes linked to any of the target's sites.

    With h = XW and d the degree with a loop, the score at t is d_t^-1/2 Σ_k S_k / d_k over t and
    its neighbours k, where S_k = Σ_j d_j^-1/2 h_j over k and its neighbours j. A fake changes d
    and S only at the sites, so the rest of the sum is worked out once.

    Args:
        sites: (targets, sites) The nodes that fakes may link to, padded with `NO_LINK`.
        outputs: (targets, outputs) The columns of W that matter for each target, if not all.
    """

    def __init__(
        self,
        rules: Rules,
        values: "NodeValues",
        targets: Tensor,
        sites: Tensor,
        outputs: Tensor | None = None,
    ) -> None:
        graph, self._rules = rules.graph, rules
        self.targets = targets
        self.sites = sites = packed(torch.cat([targets[:, None], sites], 1), sites.shape[1] + 1)
        self.allowed = rules.may_link(targets, sites)
        self._own, self._sums, self._total = values.at(sites, outputs)
        self._degree = graph.incoming.degree[sites] + 1.0
        self._adjacent = _reads(graph, sites[:, :, None], sites[:, None, :]).float()
        self._near = self._adjacent[:, 0]

        owner, place = graph.incoming.entering(targets)
        owner = torch.cat([owner, indices(len(targets), owner)])
        middle = torch.cat([graph.incoming.sources[place], targets])
        through = _reads(graph, middle[:, None], sites[owner]) / (
            graph.incoming.degree[middle, None] + 1
        )
        self._two_step = torch.zeros_like(self._degree).index_add_(0, owner, through)

    def linked(self, links: Tensor) -> Tensor:
        """(targets, fakes, sites) 1 where these links join a fake to a site."""
        return (
            (links[..., None] == self.sites[:, None, None]).any(2) & self.allowed[:, None]
        ).float()

    def scores(self, linked: Tensor, fakes: Tensor) -> Tensor:
        """(targets, options, outputs). Differentiable in both arguments.

        Args:
            linked: (targets, options, fakes, sites) 1 where a fake has an edge with a site.
            fakes: (targets, options or 1, fakes, outputs) Each fake's own h.
        """
        direction = self._rules.direction
        gives, takes = linked * (direction != "in"), linked * (direction != "out")
        old, own = self._degree[:, None, :, None], self._own[:, None]
        new = old + gives.sum(2)[..., None]
        fake_degree = 1 + takes.sum(3, keepdim=True)
        sent = fakes * fake_degree.rsqrt()

        shift = own * (new.rsqrt() - old.rsqrt())
        sums = self._sums[:, None] + torch.einsum("tks,tosc->tokc", self._adjacent, shift)
        at_sites = (sums + gives.transpose(2, 3) @ sent) / new - sums / old
        at_sites = (
            self._near[:, None, :, None] * at_sites + self._two_step[:, None, :, None] * shift
        )
        at_fakes = (sent + takes @ (own * new.rsqrt())) / fake_degree * gives[..., :1]
        return (self._total[:, None] + at_sites.sum(2) + at_fakes.sum(2)) * new[:, :, 0].rsqrt()

    def wire(self, fakes: Tensor, merit: Callable[[Tensor], Tensor], links: Tensor) -> Tensor:
        """Set each slot of `links` in turn to the site, or to no link, with the greatest merit."""
        links, count = links.clone(), self.sites.shape[1]
        options = torch.eye(count + 1, device=links.device).roll(1, 0)[:, :count]
        ends = torch.nn.functional.pad(self.sites, (1, 0), value=NO_LINK)
        for fake in range(links.shape[1]):
            for slot in range(links.shape[2]):
                check_time()
                links[:, fake, slot] = NO_LINK
                linked = self.linked(links)
                trials = linked[:, None].repeat(1, count + 1, 1, 1)
                trials[:, :, fake] += options
                merits = merit(self.scores(trials, fakes[:, None]))
                merits[:, 1:].masked_fill_((linked[:, fake] > 0) | ~self.allowed, -torch.inf)
                links[:, fake, slot] = ends.gather(1, merits.argmax(1, keepdim=True))[:, 0]
                if (links[:, fake, slot:] == NO_LINK).all():
                    break
        return self._rules.tidy(self.targets, links)


class NodeValues:
    """h = XW for every node, smoothed as far as a planner needs."""

    def __init__(self, graph: Graph, weights: Tensor) -> None:
        root = (graph.incoming.degree[:, None] + 1).sqrt()
        self.weights, self.own = weights, graph.features @ weights
        once = graph.smoothing @ self.own
        self.scores = graph.smoothing @ once
        self._sums, self._total = once * root, self.scores * root

    def at(self, sites: Tensor, outputs: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """For each row's chosen outputs: h and S at its sites, and the whole sum at the first."""
        if outputs is None:
            return self.own[sites], self._sums[sites], self._total[sites[:, 0]]
        index = sites[:, :, None], outputs[:, None, :]
        return self.own[index], self._sums[index], self._total[sites[:, :1], outputs]


def _reads(graph: Graph, sinks: Tensor, sources: Tensor) -> Tensor:
    """Whether each sink is its source, or has an edge from it."""
    return graph.has_edge(sources, sinks) | ((sinks == sources) & (sinks >= 0))
