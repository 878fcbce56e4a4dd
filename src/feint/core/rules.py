"""A threat made exact for one graph: what is legal, and how to say so."""

import math
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from feint.core.edits import NO_LINK, Edits, Rows
from feint.core.errors import InputError, RuleError
from feint.core.graph import Graph
from feint.core.plural import counted
from feint.core.ragged import indices
from feint.core.table import Table
from feint.core.threat import MOST_EDGES, Direction, Threat, check_count
from feint.core.words import Words, looks_like_words


class Rules:
    def __init__(self, threat: Threat, graph: Graph, column_names: list[str] | None = None) -> None:
        self.graph = graph
        self.access = threat.access
        self.column_names = column_names or [f"column {i}" for i in range(graph.width)]
        self.nodes = int(threat.nodes)
        partners = graph.size + self.nodes - 1
        mean_degree = min(round(graph.edge_count / graph.size), partners, MOST_EDGES)
        self.edges = int(threat.edges or max(mean_degree, 1))
        if self.edges > partners:
            raise InputError(f"edges is {self.edges}, but a fake has {partners} nodes to link to")
        self.direction: Direction = threat.direction or ("both" if graph.undirected else "out")
        self.protects_target, self.protected = _protected(threat.protected, graph)
        self.fixed = {
            _column(key, self.column_names): _number(key, value)
            for key, value in (threat.fixed or {}).items()
        }
        self.rows: Words | Table
        if threat.rows == "words" or (
            threat.rows is None and (threat.counts_words or looks_like_words(graph.x))
        ):
            self.rows = Words(graph.x, threat.features, threat.min_features, self.fixed)
        else:
            self.rows = Table(graph.x, self.fixed)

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
        return self._within_degree(links)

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
        if (~self.rows.legal(edits.rows) & (edits.degrees(graph.size) > 0)).any():
            raise RuleError(f"a fake's row is illegal. {self.rows.describe(self.column_names)}")

    def describe(self) -> list[str]:
        """The threat, in sentences."""
        way = {"both": "both ways", "out": "out of the fake", "in": "into the fake"}[self.direction]
        sentences = [
            f"For each target the adversary adds at most {counted(self.nodes, 'fake node')}, "
            f"each with at most {counted(self.edges, 'edge')} running {way}.",
            self.rows.describe(self.column_names),
        ]
        if self.fixed:
            values = (f"{self.column_names[i]} = {value:g}" for i, value in self.fixed.items())
            sentences.append(f"It cannot choose {', '.join(values)}.")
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

    def _within_degree(self, links: Tensor) -> Tensor:
        """Take links in order, dropping those that overfill a fake or repeat a pair of fakes."""
        size, (count, fakes, edges) = self.graph.size, links.shape
        every = indices(count, links)
        degree = links.new_zeros(count, fakes)
        joined = torch.zeros(count, fakes, fakes, dtype=torch.bool, device=links.device)
        for slot in range(edges):
            for fake in range(fakes):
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


def _protected(given: Any, graph: Graph) -> tuple[bool, Tensor]:
    if given is None or isinstance(given, str):
        given = [] if given is None else [given]
    words = []
    if isinstance(given, list | tuple | set | frozenset):
        words = [item for item in given if isinstance(item, str)]
        given = [item for item in given if not isinstance(item, str)]
    if set(words) - {"target"}:
        raise InputError(f"protected takes a mask, node indices or 'target', not {words}")
    mask = torch.zeros_like(graph.x[:, 0], dtype=torch.bool)
    mask[graph.select(given, "protected")] = True
    if mask.all():
        raise InputError("protected covers every node, so a fake has nothing to link to")
    return bool(words), mask


def _column(key: Any, names: list[str]) -> int:
    if not isinstance(key, str):
        check_count("a column of fixed", key, 0, len(names) - 1)
        return int(key)
    if key not in names:
        raise InputError(f"fixed names the column {key!r}, which is not in data.feature_names")
    return names.index(key)


def _number(key: Any, value: Any) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"fixed[{key!r}] must be a finite number, not {value!r}")
    return float(value)
