"""A model in which no node can say more than one vote, and the proof that goes with it."""

from itertools import product

import torch
from torch import Tensor

from feint.attacks.sites import nearby, packed
from feint.core.edits import NO_LINK, Edits
from feint.core.proofs import Finding, NotUnderstoodError, Prover, check_unaltered, threshold_logit
from feint.core.ragged import indices, rank_within
from feint.core.rules import Rules
from feint.defences.reader import RowReader

# Votes are nearly whole. They stay continuous so that rounding cannot tip one over.
_DECISIVENESS = 5.0
_MARGIN = 1e-3
_TRUSTS = [0.0, *(0.05 * 1.25**step for step in range(20))]
_RELAYS = (0.0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5)
# Counting near misses in part keeps a few validation nodes from deciding the settings.
_BLUR = 0.2


class BoundedVotes(torch.nn.Module):
    """A node's score is its own log-probability plus `trust` times the votes that it hears.

    Each node votes by its own row. A vote counts once along each edge, and `relay` times along
    each walk of two edges.
    """

    def __init__(self, reader: RowReader, trust: float = 0.0, relay: float = 0.0) -> None:
        super().__init__()
        self.reader, self.trust, self.relay = reader, trust, relay

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        own, _, direct, relayed = self.tally(x, edge_index)
        return own + self.trust * (direct + self.relay * relayed)

    def tally(self, x: Tensor, edge_index: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each node's log-probabilities and vote, and the votes from one and two hops away."""
        own = self.reader(x)
        heard = [(_DECISIVENESS * own).softmax(1)]
        for _ in range(2):
            sent = heard[-1].index_select(0, edge_index[0])
            heard.append(torch.zeros_like(own).index_add_(0, edge_index[1], sent))
        return own, heard[0], heard[1], heard[2]

    def prover(self, rules: Rules, threshold: float | None = None) -> Prover:
        for part in self.modules():
            if type(part) not in (BoundedVotes, RowReader, torch.nn.Linear):
                raise NotUnderstoodError(f"it uses {type(part).__name__}")
        check_unaltered(self)
        if not self.reader.stays_finite(rules.rows.magnitudes):
            raise NotUnderstoodError("a legal row is so large that its numbers could overflow")
        if self.trust < 0 or self.relay < 0:
            raise NotUnderstoodError("its trust or its relay is negative")
        return _VoteProver(self, rules, 0.0 if threshold is None else threshold_logit(threshold))


@torch.no_grad()
def best_settings(
    reader: RowReader, rules: Rules, nodes: Tensor, labels: Tensor, robustness: float
) -> tuple[float, float]:
    """The trust and relay with the best mix of clean and proved accuracy on these nodes."""
    own, votes, direct, relayed = BoundedVotes(reader).tally(rules.graph.x, rules.graph.edge_index)
    swing = _Swing(rules, votes, nodes, labels)

    def merit(settings: tuple[float, float]) -> float:
        trust, relay = settings
        scores = own[nodes] + trust * (direct[nodes] + relay * relayed[nodes])
        clean, proved = (
            (_leads(scores, labels, against).amin(1) / _BLUR).sigmoid().mean()
            for against in (0, trust * swing.most(relay))
        )
        return float(clean.lerp(proved, robustness))

    return max(product(_TRUSTS, _RELAYS), key=merit)


def _leads(scores: Tensor, labels: Tensor, against: Tensor | float) -> Tensor:
    leads = scores.gather(1, labels[:, None]) - scores - against
    return leads.scatter(1, labels[:, None], torch.inf)


class _Swing:
    """The most that the fakes can add to each class's votes, less what they add to the label's."""

    def __init__(self, rules: Rules, votes: Tensor, nodes: Tensor, labels: Tensor) -> None:
        graph, self._rules = rules.graph, rules
        hears = rules.direction == "both"
        owner, place = graph.incoming.entering(nodes)
        pairs, times = (owner * graph.size + graph.incoming.sources[place]).unique(
            return_counts=True
        )
        owner, neighbour = pairs // graph.size, pairs % graph.size
        loops = torch.zeros_like(nodes).index_add_(0, owner, times * (neighbour == nodes[owner]))
        linkable = (neighbour != nodes[owner]) & ~rules.protected[neighbour]
        owner, neighbour, times = owner[linkable], neighbour[linkable], times[linkable, None]

        def leaning(voters: Tensor, own: Tensor) -> Tensor:
            return hears * (votes[voters] - votes[voters].gather(1, own[:, None]))

        def best_total(values: Tensor, count: int) -> Tensor:
            totals = []
            for column in values.T:
                order = column.argsort(descending=True)
                order = order[rank_within(owner[order]) < count]
                totals.append(
                    votes.new_zeros(len(nodes)).index_add_(0, owner[order], column[order])
                )
            return torch.stack(totals, 1)

        # A fake on the target relays one vote for each other edge, or more from a neighbour.
        spare, stranger = rules.edges - 1, float(hears or rules.nodes > 1)
        extra = (times + leaning(neighbour, labels[owner]) - stranger).relu()
        self._on = loops[:, None] + leaning(nodes, labels) + spare * stranger
        self._on += best_total(extra, spare)
        self._off = best_total(times.to(votes), rules.edges)
        self._may_touch = rules.may_link(nodes, nodes)[:, None]

    def most(self, relay: float) -> Tensor:
        best = ((1 + relay * self._on) * self._may_touch).maximum(relay * self._off)
        return self._rules.nodes * (self._rules.direction != "in") * best


class _VoteProver:
    name = "vote count"
    goes_first = True

    def __init__(self, model: BoundedVotes, rules: Rules, handicap: float) -> None:
        self._model, self._rules, graph = model, rules, rules.graph
        self._own, self._votes, direct, relayed = model.tally(graph.x, graph.edge_index)
        scores = self._own + model.trust * (direct + model.relay * relayed)
        scores[:, 0] += handicap
        self._labels = scores.argmax(1)
        swing = _Swing(rules, self._votes, graph.nodes, self._labels).most(model.relay)
        self._least, self._rivals = _leads(scores, self._labels, model.trust * swing).min(1)
        self._least -= _MARGIN * (1 + 0.1 * scores.abs().amax(1))

    def examine(self, target: int, label: int, deadline: float) -> Finding:
        if label == self._labels[target] and self._least[target] > 0:
            return Finding(proved=True)
        return Finding(self._outvoting(target), reason="the fakes might outvote its lead")

    def _outvoting(self, target: int) -> Edits:
        """Fakes that copy the rival's keenest voter, and link to others who vote that way."""
        rules, rival = self._rules, self._rivals[target]
        targets = rules.graph.nodes[[target]]
        keen = self._own[:, rival].masked_fill(rules.protected, -torch.inf)
        keen = keen.topk(min(rules.edges, len(keen))).indices
        near = nearby(rules, targets, rules.edges + 256)[0]
        helps = (self._votes[near, rival] > 0.5) | (indices(len(near), near) == 0)
        relays = rules.direction == "both" and bool(near[0] == target)
        ends = torch.cat([near.where(helps, NO_LINK), keen]) if relays else near
        links = packed(ends, rules.edges).repeat(1, rules.nodes, 1)
        rows = rules.rows.project(rules.graph.rows(keen[:1])).for_fakes(rules.nodes)
        return rules.edits(targets, rows, rules.tidy(targets, links))
