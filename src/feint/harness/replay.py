"""Trying a report's fakes on another model, or on a later graph."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feint.attacks.base import Attack
from feint.attacks.search.scores import groups
from feint.core.derived import with_placeholders
from feint.core.errors import InputError
from feint.core.graph import Graph
from feint.core.names import Names
from feint.core.ragged import where
from feint.core.threat import MarkedIn, Threat
from feint.harness.audit import audit
from feint.oracle.oracle import Oracle
from feint.oracle.victim import Model
from feint.reports.report import Report


def replay(report: Report, model: Model, data: Any, **options: Any) -> Report:
    """Audit the report's evaded targets with their saved fakes, and nothing else.

    Nodes are matched by id and columns by name. A target whose fakes no longer fit is `unknown`.
    `options` are those of `audit`. The threat, the goal and the way to set the threshold are
    the report's.
    """
    saved, graph = report.to_dict(), Graph.of(data)
    names = Names.of(data, graph)
    places = names.places or {str(node): node for node in range(graph.size)}
    evaded = [entry for entry in saved["targets"] if entry["verdict"] == "evaded"]
    entries = {places[name]: each for each in evaded if (name := str(each["target"])) in places}
    if not entries:
        raise InputError("the report has no evasion of a node that is in this graph")
    if len(missing := set(saved["columns"]) - set(names.columns)) == len(saved["columns"]):
        raise InputError(f"the graph has none of the report's columns, such as {min(missing)!r}")
    if not {"threshold", "false_positive_rate"} & options.keys():
        way = "threshold" if saved["false_positive_rate"] is None else "false_positive_rate"
        options[way] = saved[way]
    options = {"goal": saved["goal"]} | options
    threat, attack = _threat(saved["budget"], missing, places), _Replay(entries, places)
    found = audit(model, data, targets=list(entries), threat=threat, attacks=[attack], **options)
    note = "Only saved fakes were tried, so a target that survives them may fall to new ones."
    if gone := len(evaded) - len(entries):
        note += f" {gone:,} of their targets are no longer in the graph."
    content = found.to_dict()
    content["checks"] = [note, *content["checks"]]
    content["replay"] = {"saved": len(evaded), "gone": gone}
    for entry in content["targets"]:
        if entry["verdict"] == "unknown" and entry["node"] in attack.misfits:
            entry["reason"] = "its saved fakes are not legal on this graph"
    return Report(content, data)


def _threat(budget: dict[str, Any], missing: set[str], places: dict[str, int]) -> Threat:
    """The saved threat, without the columns and nodes that are gone."""
    fields = dict(budget)
    for name in ("fixed", "ranges", "whole"):
        fields[name] = {
            key: each for key, each in budget.get(name, {}).items() if key not in missing
        }
    fields["sums"] = {
        tuple(keys): total for keys, total in budget.get("sums", []) if missing.isdisjoint(keys)
    }
    protected = budget["protected"]
    fields["protected"] = [
        *(["target"] if protected["target"] else []),
        *(MarkedIn(column) for column in protected["columns"] if column not in missing),
        *(places[str(name)] for name in protected["nodes"] or () if str(name) in places),
    ]
    return Threat(**fields, access="labels")


class _Replay(Attack):
    name, queries = "replay", 1

    def __init__(self, entries: dict[int, dict[str, Any]], places: dict[str, int]) -> None:
        self._entries, self._places = entries, places
        self.misfits: set[int] = set()

    def run(self, oracle: Oracle, targets: Tensor) -> None:
        rules, graph = oracle.rules, oracle.graph
        columns = {name: index for index, name in enumerate(rules.column_names)}
        for group in groups(oracle, targets):
            edits, entries = rules.blank(group), [self._entries[each] for each in group.tolist()]
            rows = np.zeros((len(group), rules.nodes, graph.width))
            links, fits = edits.links.cpu().numpy().copy(), np.ones(len(group), bool)
            for place, entry in enumerate(entries):
                try:
                    for number, fake in enumerate(entry["fakes"]):
                        for name, value in fake["row"].items():
                            rows[place, number, columns[name]] = np.nan if value is None else value
                        ends = [self._places[str(name)] for name in fake["links"]]
                        ends += [graph.size + other for other in fake["fake_links"]]
                        links[place, number, : len(ends)] = ends
                except KeyError:
                    fits[place] = False
                edits.like[place] = _edge_like(graph, entry)
            saved = edits.rows.values.new_tensor(rows)
            saved = with_placeholders(saved.flatten(0, 1), rules.derived).view_as(saved)
            edits = replace(edits, rows=rules.rows.project(saved), links=group.new_tensor(links))
            sound = rules.rows.same(edits.rows.dense(graph.width), saved)
            sound |= edits.degrees(graph.size) == 0
            sound &= (rules.tidy(group, edits.links) == edits.links).all(2)
            legal = sound.all(1) & sound.new_tensor(fits)
            self.misfits.update(group[~legal].tolist())
            oracle.ask(edits[where(legal)])


def _edge_like(graph: Graph, entry: dict[str, Any]) -> Tensor | int:
    """The real edge whose values are nearest to the saved ones."""
    distances = [
        (values - values.new_tensor(entry[name])).abs().view(len(values), -1).sum(1)
        for name, values in graph.edge_values.items()
        if name in entry
    ]
    return torch.stack(distances).sum(0).argmin() if distances else graph.heaviest_edge
