"""A threat made exact for one graph: what is legal, and how to say so."""

import copy
import math
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from feint.core.edits import NO_LINK, Edits, Rows
from feint.core.errors import InputError, RuleError
from feint.core.features import dense
from feint.core.graph import Graph
from feint.core.names import Names
from feint.core.plural import counted
from feint.core.ragged import indices
from feint.core.table import Overrides, Table
from feint.core.threat import MOST_EDGES, YES_NO, Direction, Threat
from feint.core.words import Words, looks_like_words


class Rules:
    def __init__(self, threat: Threat, graph: Graph, names: Names | None = None) -> None:
        names = names or Names.of(None, graph)
        self.graph, self.access, self.column_names = graph, threat.access, names.columns
        self.nodes = int(threat.nodes)
        partners = graph.size + self.nodes - 1
        mean_degree = min(round(graph.edge_count / graph.size), partners, MOST_EDGES)
        self.edges = int(threat.edges or max(mean_degree, 1))
        if self.edges > partners:
            raise InputError(f"edges is {self.edges}, but a fake has {partners} nodes to link to")
        self.direction: Direction = threat.direction or ("both" if graph.undirected else "out")
        self.protects_target, self.protected = _protected(threat.protected, graph, names)
        self.fixed = dict(_fixed(key, value, names) for key, value in (threat.fixed or {}).items())
        self._given = _overrides(threat, names)
        self.rows: Words | Table
        one_list = all(len(group) == graph.width for group in names.groups)
        if threat.kind_of_rows == "words" or (
            threat.kind_of_rows is None and one_list and looks_like_words(graph.x)
        ):
            self.rows = Words(graph.x, threat.features, threat.min_features, self.fixed)
        else:
            self.rows = Table(dense(graph.x, "rows='table'"), self.fixed, self._given)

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

    def budget(self) -> dict[str, Any]:
        """As plain data, the fields of a `Threat` under which the same fakes are legal."""
        names, space, given = self.column_names, self.rows, self._given
        budget: dict[str, Any] = {
            "nodes": self.nodes,
            "edges": self.edges,
            "direction": self.direction,
        }
        budget |= {"rows": space.kind, "fixed": {names[i]: v for i, v in self.fixed.items()}}
        if isinstance(space, Words):
            return budget | {"features": space.most, "min_features": space.fewest}
        return budget | {
            "ranges": {names[i]: list(ends) for i, ends in given.ranges.items()},
            "whole": {names[i]: is_so for i, is_so in given.whole.items()},
            "sums": [[[names[i] for i in group], total] for group, total in given.sums.items()],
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


def _protected(given: Any, graph: Graph, names: Names) -> tuple[bool, Tensor]:
    if given is None or isinstance(given, str):
        given = [] if given is None else [given]
    protects_target = False
    if isinstance(given, list | tuple | set | frozenset):
        others = [item for item in given if not (isinstance(item, str) and item == "target")]
        protects_target, given = len(others) < len(given), others
    mask = torch.zeros_like(graph.nodes, dtype=torch.bool)
    mask[names.select(graph, given, "protected, apart from 'target',")] = True
    if mask.all():
        raise InputError("protected covers every node, so a fake has nothing to link to")
    return protects_target, mask


def _fixed(key: Any, value: Any, names: Names) -> tuple[int, float]:
    """A category is fixed by making its own column 1."""
    if (column := names.find_column(f"{key}={value}")) is not None:
        return column, 1.0
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(YES_NO.get(value.lower(), value))
    return names.column(key, "fixed"), _number(f"fixed[{key!r}]", value)


def _overrides(threat: Threat, names: Names) -> Overrides:
    ranges = {}
    for key, ends in (threat.ranges or {}).items():
        role = f"ranges[{key!r}]"
        if not isinstance(ends, Sequence) or len(ends) != 2:
            raise InputError(f"{role} must be a least and a most, not {ends!r}")
        ranges[names.column(key, "ranges")] = _number(role, ends[0]), _number(role, ends[1])
    whole = {names.column(key, "whole"): bool(is_so) for key, is_so in (threat.whole or {}).items()}
    sums = {}
    for keys, total in (threat.sums or {}).items():
        if not isinstance(keys, tuple):
            raise InputError(f"a key of sums must be a tuple of columns, not {keys!r}")
        columns = tuple(dict.fromkeys(names.column(key, "sums") for key in keys))
        sums[columns] = None if total is None else _number(f"sums[{keys!r}]", total)
    return Overrides(ranges, whole, sums, names.groups)


def _number(role: str, value: Any) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{role} must be a finite number, not {value!r}")
    return float(value)
