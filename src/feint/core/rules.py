"""A threat made exact for one graph: what is legal, and how to say so."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from feint.core.clock import check_time
from feint.core.derived import DerivedColumn, with_placeholders
from feint.core.domains import domain_of
from feint.core.edits import NO_LINK, Edits, Rows
from feint.core.errors import InputError, RuleError
from feint.core.graph import Graph
from feint.core.names import Names
from feint.core.plural import counted
from feint.core.ragged import indices, where
from feint.core.resolution import Protection, fixed_values, table_overrides
from feint.core.threat import MOST_EDGES, Direction, Threat

_NAMES_SHOWN = 6


class Rules:
    """`derived` are the columns that no fake chooses, since they follow from the edges."""

    def __init__(
        self,
        threat: Threat,
        graph: Graph,
        names: Names | None = None,
        derived: Sequence[DerivedColumn] = (),
    ) -> None:
        names = names or Names.of(None, graph)
        self.graph, self.access, self.column_names = graph, threat.access, names.columns
        self.nodes, self.derived = int(threat.nodes), derived
        partners = graph.size + self.nodes - 1
        mean_degree = min(round(graph.edge_count / graph.size), partners, MOST_EDGES)
        self.edges = int(threat.edges or max(mean_degree, 1))
        if self.edges > partners:
            raise InputError(f"edges is {self.edges}, but a fake has {partners} nodes to link to")
        self.direction: Direction = threat.direction or ("both" if graph.undirected else "out")
        self._protection = Protection.of(threat.protected, graph, names)
        self.protects_target, self.protected = self._protection.target, self._protection.mask
        unchosen = {each.column for each in derived}
        self.fixed = fixed_values(threat, graph, names, unchosen)
        given = table_overrides(threat, graph, names, unchosen)
        self.rows = domain_of(with_placeholders(graph.x, derived), threat, self.fixed, given)

    def moved_to(self, sample: Graph, nodes: Tensor) -> "Rules":
        """The same rules on a graph made of these nodes."""
        rules = copy.copy(self)
        rules.graph, rules.protected = sample, self.protected[nodes]
        if rules.protected.all():
            rules.protected = ~rules.protected
        return rules

    def edits(self, targets: Tensor, rows: Rows, links: Tensor) -> Edits:
        """Edits whose edges carry the values of the heaviest real edge."""
        return Edits(targets, rows, links, torch.full_like(targets, self.graph.heaviest_edge))

    def blank(self, targets: Tensor) -> Edits:
        """Edits that add nothing, with room for the whole budget."""
        columns = targets.new_zeros(len(targets), self.nodes, self.rows.entries)
        links = targets.new_full((len(targets), self.nodes, self.edges), NO_LINK)
        return self.edits(targets.clone(), Rows(columns, columns.to(self.graph.x.dtype)), links)

    def may_link(self, targets: Tensor, nodes: Tensor) -> Tensor:
        """Which of `nodes`, one leading row a target, are neither protected nor `NO_LINK`."""
        is_real = nodes < self.graph.size
        allowed = (nodes >= 0) & ~(is_real & self.protected[nodes.where(is_real, 0)])
        if self.protects_target:
            allowed &= nodes != targets.view(-1, *[1] * (nodes.dim() - 1))
        return allowed

    def tidy(self, targets: Tensor, links: Tensor) -> Tensor:
        """The links without those that are illegal. Of links that clash, the earlier one stays."""
        size, (_, fakes, edges) = self.graph.size, links.shape
        own = size + indices(fakes, links)[:, None]
        keep = self.may_link(targets, links) & (links != own) & (links < size + fakes)
        if edges > 1:
            ordered, order = links.sort(dim=2, stable=True)
            first = torch.nn.functional.pad(ordered.diff(dim=2) != 0, (1, 0), value=True)
            keep &= first.scatter(2, order, first)
        links = links.where(keep, NO_LINK)
        if edges <= self.edges and (fakes == 1 or not (links >= size).any()):
            return links
        if len(crowded := where(self._is_crowded(links))):
            links[crowded] = self._within_degree(links[crowded])
        return links

    def check(self, edits: Edits) -> None:
        """Raise `RuleError` unless every edit is legal."""
        columns, links, graph = edits.rows.columns, edits.links, self.graph
        if (
            links.dim() != 3
            or columns.shape != edits.rows.values.shape
            or columns.shape != (*links.shape[:2], self.rows.entries)
            or not len(links) == len(edits.like) == len(edits)
        ):
            raise RuleError("rows must be (edits, fakes, entries) and links (edits, fakes, edges)")
        if links.shape[1] > self.nodes or links.shape[2] > self.edges:
            raise RuleError(
                f"an edit has over {self.nodes} fakes or over {self.edges} edges a fake"
            )
        for name, values, bound in [
            ("target", edits.targets, graph.size),
            ("column", columns, graph.width),
            ("edge to copy values from", edits.like, max(graph.edge_count, 1)),
        ]:
            least, most = values.aminmax()
            if least < 0 or most >= bound:
                raise RuleError(f"an edit names a {name} that does not exist")
        if not torch.equal(self.tidy(edits.targets, links), links):
            raise RuleError(
                "an edit has a loop, a repeated edge, a protected end or too many edges"
            )
        if (~self.rows.contains(edits.rows) & (edits.degrees(graph.size) > 0)).any():
            raise RuleError(f"a fake's row is illegal. {self.rows.describe(self.column_names)}")

    def budget(self, names: Names) -> dict[str, Any]:
        """As plain data, all that decides which fakes are legal."""
        protection = self._protection
        fixed = {column: None if math.isnan(v) else v for column, v in self.fixed.items()}
        return {
            "nodes": self.nodes,
            "edges": self.edges,
            "direction": self.direction,
            "rows": self.rows.kind,
            "fixed": {names.columns[column]: value for column, value in fixed.items()},
            **self.rows.threat_fields(names.columns),
            "protected": {
                "target": protection.target,
                "columns": [names.columns[column] for column in protection.columns],
                "nodes": [names.node(node) for node in where(protection.listed).tolist()],
                "count": int(protection.mask.sum()),
            },
        }

    def describe(self) -> list[str]:
        """The threat, in sentences."""
        way = {"both": "both ways", "out": "out of the fake", "in": "into the fake"}[self.direction]
        sentences = [
            f"For each target the adversary adds at most {counted(self.nodes, 'fake node')}, "
            f"each with at most {counted(self.edges, 'edge')} running {way}.",
            self.rows.describe(self.column_names),
        ]
        if self.fixed:
            values = (
                self.column_names[column] + (" empty" if math.isnan(value) else f" = {value:g}")
                for column, value in self.fixed.items()
            )
            sentences.append(f"Every fake has {', '.join(values)}.")
        if self.derived:
            shown = [each.describe(self.column_names) for each in self.derived[:_NAMES_SHOWN]]
            if hidden := len(self.derived) - len(shown):
                shown.append(f"{hidden:,} more")
            sentences.append(
                "Stored graph features are recomputed under each edit, for real nodes and for "
                f"fakes: {', '.join(shown)}."
            )
        if self.protects_target:
            sentences.append("It may not link to the target.")
        if count := int(self.protected.sum()):
            sentences.append(f"It may not link to {counted(count, 'protected node')}.")
        if self.graph.edge_values:
            sentences.append("Its edges carry the values of a real edge.")
        sees = {
            "labels": "only the model's labels",
            "scores": "the model's scores",
            "white-box": "the model's scores and gradients",
        }[self.access]
        return [*sentences, f"The adversary sees the graph and {sees}."]

    def _is_crowded(self, links: Tensor) -> Tensor:
        """Which edits overfill a fake, or join two fakes twice."""
        size, (count, fakes, _) = self.graph.size, links.shape
        joined = links.new_zeros(count, fakes, fakes)
        joined.scatter_add_(2, (links - size).clamp(min=0), (links >= size).long())
        crowded = ((links != NO_LINK).sum(2) + joined.sum(1) > self.edges).any(1)
        if self.direction == "both":
            crowded |= (joined * joined.transpose(1, 2)).flatten(1).any(1)
        return crowded

    def _within_degree(self, links: Tensor) -> Tensor:
        """Take links in order, dropping those that overfill a fake or repeat a pair of fakes."""
        size, (count, fakes, edges) = self.graph.size, links.shape
        every, slots = indices(count, links), indices(edges, links)
        degree = links.new_zeros(count, fakes)
        joined = torch.zeros(count, fakes, fakes, dtype=torch.bool, device=links.device)
        taken = 0
        # Only a link between fakes bears on another fake, so the slots up to one go at once.
        for slot in [*where((links >= size).any(1).any(0)).tolist(), edges]:
            check_time()
            run = (slots >= taken) & (slots < slot) & (links != NO_LINK)
            over = run & (degree[..., None] + run.cumsum(2) > self.edges)
            degree += (run & ~over).sum(2)
            links, taken = links.masked_fill(over, NO_LINK), slot + 1
            for fake in range(fakes if slot < edges else 0):
                end = links[:, fake, slot]
                to_fake, other = end >= size, (end - size).clamp(min=0)
                clash = degree[every, other] >= self.edges
                if self.direction == "both":
                    clash |= joined[every, other, fake]
                keep = (end != NO_LINK) & (degree[:, fake] < self.edges) & ~(to_fake & clash)
                degree[:, fake] += keep
                degree[every, other] += keep & to_fake
                joined[every, fake, other] |= keep & to_fake
                links[:, fake, slot] = end.where(keep, NO_LINK)
        return links
