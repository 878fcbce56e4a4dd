"""What the adversary believes each column and each real node does to each class."""

import torch
from torch import Tensor

from feint.attacks.copying import Copies
from feint.attacks.search.linear import ridge
from feint.attacks.search.planner import NodeValues, Planner
from feint.attacks.sites import packed
from feint.core.edits import NO_LINK, Edits, Rows
from feint.oracle.oracle import Oracle

HELPERS = 24
HELPER_KINDS = 3
# A planner costs the square of its sites, so it knows of only this many linked nodes.
_MOST_LINKS = 256


class Guide:
    """A linear sketch of the victim.

    Args:
        effects: (sketches, columns, classes) What a column of a fake's row adds to each score.
            A fake made for class c acts by sketch c, counted round, as the victim is not linear.
        scores: (nodes, classes) The victim's clean scores, or a guess at them.
    """

    def __init__(self, oracle: Oracle, effects: Tensor, scores: Tensor) -> None:
        self.effects, self.scores = effects, scores
        self.classes = scores.shape[1]
        self._rules, self._labels = oracle.rules, oracle.clean.labels
        self.weights = effects.transpose(0, 1).flatten(1).contiguous()
        self.values = NodeValues(oracle.graph, self.weights)
        self._usual_row = oracle.graph.some_rows.mean(0).float()
        self._copies: Copies | None = oracle.notes.get("copies")
        self._helpers: dict[int, Tensor] = {}

    @classmethod
    def from_clean_scores(cls, oracle: Oracle) -> "Guide":
        """Regress the free answers on twice-smoothed features. It costs no query."""
        graph, scores = oracle.graph, oracle.clean.scores
        x, smooth = graph.features, graph.smoothing
        scales = oracle.rules.rows.unit_scales

        def centred(values: Tensor) -> Tensor:
            return values - values.mean(0)

        effects = ridge(
            lambda weights: centred(smooth @ (smooth @ (x @ (scales * weights)))),
            lambda errors: scales * (x.T @ (smooth.T @ (smooth.T @ centred(errors)))),
            centred(scores - scores.mean(1, keepdim=True)),
            penalty=0.05,
        )
        return cls(oracle, (scales * effects)[None], scores)

    def moved_to(self, oracle: Oracle) -> "Guide":
        """What was learnt in rehearsal, on the graph under attack."""
        if oracle.graph is self._rules.graph:
            return self
        if oracle.access != "labels":
            return Guide(oracle, self.effects, oracle.clean.scores)
        # The sample may lack a class.
        more = max(int(oracle.clean.labels.max()) + 1 - self.classes, 0)
        effects = torch.nn.functional.pad(self.effects, (0, more))
        bias = torch.nn.functional.pad((self.scores - self.values.scores).mean(0), (0, more))
        return Guide(oracle, effects, NodeValues(oracle.graph, effects[0]).scores + bias)

    def gains(self, targets: Tensor, rivals: Tensor) -> Tensor:
        """(targets, columns) What each column does for the rival against the target's class."""
        return self._pair_gains(self._labels[targets], rivals)

    def outputs(self, targets: Tensor, rivals: Tensor) -> Tensor:
        """(targets, 2) The columns of `values` for the target's class and for the rival."""
        first = rivals % len(self.effects) * self.classes
        return torch.stack([first + self._labels[targets], first + rivals], 1)

    def plan(self, edits: Edits, rivals: Tensor, sites: Tensor) -> tuple[Planner, Tensor]:
        """A planner of own and rival scores on these and the linked sites, and the fakes' h."""
        real = edits.links.where(edits.links < self._rules.graph.size, NO_LINK).flatten(1)
        if real.shape[1] > _MOST_LINKS:
            real = packed(real, _MOST_LINKS)
        outputs = self.outputs(edits.targets, rivals)
        planner = Planner(
            self._rules, self.values, edits.targets, torch.cat([real, sites], 1), outputs
        )
        fakes = edits.rows.filled(self._rules.graph).times(self.weights)
        return planner, fakes.take_along_dim(outputs[:, None], 2)

    def margins(self, edits: Edits, rivals: Tensor) -> Tensor:
        """How far each rival would trail after its edit, if this sketch were the victim."""
        planner, fakes = self.plan(edits, rivals, rivals[:, None][:, :0])
        after = planner.scores(planner.linked(edits.links)[:, None], fakes[:, None])[:, 0]
        before = self.values.scores[edits.targets].gather(1, self.outputs(edits.targets, rivals))
        pair = torch.stack([self._labels[edits.targets], rivals], 1)
        own, rival = (self.scores[edits.targets].gather(1, pair) + after - before).T
        return own - rival

    def rivals(self, targets: Tensor) -> Tensor:
        """(targets, classes - 1) The other classes, from the one that looks easiest to reach."""
        own, back = self._labels[targets].unique(return_inverse=True)
        every = torch.arange(self.classes, device=own.device)
        pulls = []
        for label in own:
            gains = self._pair_gains(label.expand_as(every), every)
            best = self._rules.rows.best(gains).filled(self._rules.graph)
            pull = (best.dense(gains.shape[1]) * gains).sum(1)
            pulls.append(pull - gains @ self._usual_row)
        scores, label = self.scores[targets], own[back, None]
        effort = (scores.gather(1, label) - scores) / torch.stack(pulls).clamp(min=1e-12)[back]
        return effort.scatter(1, label, torch.inf).argsort(dim=1, stable=True)[:, :-1]

    def helpers(self, targets: Tensor, rivals: Tensor) -> Tensor:
        """(targets, HELPER_KINDS, HELPERS) Real nodes that lend a fake the look of the rival."""
        pairs, back = (self._labels[targets] * self.classes + rivals).unique(return_inverse=True)
        for pair in pairs.tolist():
            if pair not in self._helpers:
                self._helpers[pair] = self._best_helpers(*divmod(pair, self.classes))
        return torch.stack([self._helpers[pair] for pair in pairs.tolist()])[back]

    def best_copies(self, targets: Tensor, rivals: Tensor) -> Rows:
        """For each target, the real row that looks best, made legal."""
        if self._copies is not None:
            return self._copies.rows[self._copies.ranked(self._labels[targets], rivals)[:, 0]]
        typical = self.helpers(targets, rivals)[:, 2, 0]
        return self._rules.rows.project(self._rules.graph.rows(typical))

    def _pair_gains(self, own: Tensor, rivals: Tensor) -> Tensor:
        sketch = rivals % len(self.effects)
        return self.effects[sketch, :, rivals] - self.effects[sketch, :, own]

    def _best_helpers(self, own: int, rival: int) -> Tensor:
        """Ranked for models that scale by degree, for those that do not, and for deep ones."""
        graph, first = self._rules.graph, rival % len(self.effects) * self.classes
        pull = self.values.own[:, first + rival] - self.values.own[:, first + own]
        pull, lead = pull - pull.mean(), self.scores[:, rival] - self.scores[:, own]
        quiet = (graph.incoming.degree + 2).rsqrt()
        merits = torch.stack([pull * quiet, pull, lead * quiet.sqrt()])
        top = merits.masked_fill(self._rules.protected, -torch.inf).topk(min(HELPERS, graph.size))
        return torch.nn.functional.pad(
            top.indices, (0, max(HELPERS - graph.size, 0)), value=NO_LINK
        )
