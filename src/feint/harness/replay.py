"""Trying a report's fakes on another model, or on a later graph."""

from typing import Any

import torch
from torch import Tensor

from feint.attacks.base import Attack
from feint.core.edits import Edits, Rows
from feint.core.errors import InputError, RuleError
from feint.core.graph import Graph
from feint.core.names import Names
from feint.core.ragged import indices
from feint.core.rules import Rules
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
        columns = {name: index for index, name in enumerate(oracle.rules.column_names)}
        edits = (self._edit(oracle.rules, columns, target) for target in targets.split(1))
        if fitting := [each for each in edits if each is not None]:
            oracle.ask(Edits.joined(fitting))

    def _edit(self, rules: Rules, columns: dict[str, int], target: Tensor) -> Edits | None:
        graph, entry, edits = rules.graph, self._entries[int(target)], rules.blank(target)
        rows = edits.rows.values.new_zeros(rules.nodes, graph.width)
        try:
            for number, fake in enumerate(entry["fakes"]):
                rows[number, [columns[name] for name in fake["row"]]] = rows.new_tensor(
                    list(fake["row"].values())
                )
                ends = [self._places[str(name)] for name in fake["links"]]
                ends += [graph.size + other for other in fake["fake_links"]]
                edits.links[0, number, : len(ends)] = target.new_tensor(ends)
            legal = rules.rows.nearest(rows)
            if rules.rows.kind == "table":
                legal = Rows(indices(graph.width, rows).expand_as(rows), rows)
            edits.rows[0] = legal
            rules.check(edits)
        except (KeyError, RuleError):
            return None
        for name, values in graph.edge_values.items():
            if name in entry:  # The real edge whose values are nearest to the saved ones.
                distance = (values - values.new_tensor(entry[name])).abs().view(len(values), -1)
                edits.like[0] = distance.sum(1).argmin()
        same = torch.equal(
            legal.dense(graph.width)[: len(entry["fakes"])] != 0, rows[: len(entry["fakes"])] != 0
        )
        return edits if same else None
