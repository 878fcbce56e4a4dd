"""Trying a report's fakes on another model, or on a later graph."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feint.attacks.base import Attack
from feint.attacks.search.scores import groups
from feint.core.errors import InputError
from feint.core.graph import Graph
from feint.core.names import Names
from feint.core.ragged import where
from feint.core.threat import Threat
from feint.harness.audit import audit
from feint.oracle.oracle import Oracle
from feint.oracle.victim import Model
from feint.reports.report import Report


def replay(report: Report, model: Model, data: Any, **options: Any) -> Report:
    """Audit the report's evaded targets with their saved fakes, and nothing else.

    Nodes are matched by id and columns by name. A target whose fakes no longer fit is `unknown`.
    `options` are those of `audit`; the goal and the way to set the threshold are the report's.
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
    budget = dict(saved["budget"])
    for name in ("ranges", "whole"):
        budget[name] = {
            key: each for key, each in budget.get(name, {}).items() if key not in missing
        }
    budget["sums"] = {
        tuple(keys): total for keys, total in budget.get("sums", []) if not missing & set(keys)
    }
    budget["fixed"] = {key: value for key, value in budget["fixed"].items() if key not in missing}
    threat, attack = Threat(**budget, access="labels"), _Replay(entries, places)
    found = audit(
        model,
        data,
        targets=list(entries),
        threat=threat,
        attacks=[attack],
        **{"goal": saved["goal"]} | options,
    )
    note = "Only saved fakes were tried, so a target that survives them may fall to new ones."
    if gone := len(evaded) - len(entries):
        note += f" {gone:,} of their targets are no longer in the graph."
    content = found.to_dict()
    return Report(content | {"checks": [note, *content["checks"]]}, data)


class _Replay(Attack):
    name, queries = "replay", 1

    def __init__(self, entries: dict[int, dict[str, Any]], places: dict[str, int]) -> None:
        self._entries, self._places = entries, places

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
                            rows[place, number, columns[name]] = value
                        ends = [self._places[str(name)] for name in fake["links"]]
                        ends += [graph.size + other for other in fake["fake_links"]]
                        links[place, number, : len(ends)] = ends
                except KeyError:
                    fits[place] = False
                edits.like[place] = _edge_like(graph, entry)
            saved = edits.rows.values.new_tensor(rows)
            edits = replace(edits, rows=rules.rows.nearest(saved), links=group.new_tensor(links))
            # A bag keeps its words at this graph's weight. A table's row must be legal as it is.
            same = (edits.rows.dense(graph.width) != 0) == (saved != 0)
            if rules.rows.kind == "table":
                same = edits.rows.values == saved
            sound = same.all(2) | (edits.degrees(graph.size) == 0)
            sound &= (rules.tidy(group, edits.links) == edits.links).all(2)
            oracle.ask(edits[where(sound.all(1) & sound.new_tensor(fits))])


def _edge_like(graph: Graph, entry: dict[str, Any]) -> Tensor | int:
    """The real edge whose values are nearest to the saved ones."""
    distances = [
        (values - values.new_tensor(entry[name])).abs().view(len(values), -1).sum(1)
        for name, values in graph.edge_values.items()
        if name in entry
    ]
    return torch.stack(distances).sum(0).argmin() if distances else graph.heaviest_edge
