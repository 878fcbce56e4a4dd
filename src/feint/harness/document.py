"""An audit's findings as plain data, in the user's names: what `report.json` holds."""

from itertools import compress
from typing import Any

import torch
from torch import Tensor

from feint.core.edits import NO_LINK, Edits
from feint.core.names import Names
from feint.core.ragged import where
from feint.core.rules import Rules
from feint.core.table import Table
from feint.core.verdict import Verdict
from feint.harness.docket import Docket
from feint.harness.examiner import Examiner
from feint.oracle.calibration import Setting

Entry = dict[str, Any]
_DAMAGING_COLUMNS = 15


def document(
    examiner: Examiner,
    docket: Docket,
    chosen: Tensor,
    names: Names,
    settings: dict[str, Any],
    notes: list[str],
    unproved: str | None,
) -> dict[str, Any]:
    victim, rules = examiner.setting.victim, examiner.setting.rules
    graph, threat = rules.graph, rules.describe()
    if victim.threshold is not None:
        names = Names(names.ids, names.columns, ["unflagged", "flagged"])
        wish = "below" if settings["goal"] == "evade" else "up to"
        threat.append(f"It tries to take a node {wish} the threshold {victim.threshold:g}.")
    evaded = where(docket.finder >= 0)
    attacked = _verdicts(examiner, docket, names, unproved)
    evasions = _evasions(docket.edits[evaded], rules, names)
    for target, fakes in zip(docket.targets[evaded].tolist(), evasions, strict=True):
        attacked[target] |= fakes
    labels, degrees = victim.labels(victim.clean[chosen]), graph.incoming.degree[chosen]
    blank = {"verdict": Verdict.MISSED.value, "queries": 0, "found_after": None, "attack": None}
    blank |= {"attacked_class": None, "attacked_label": None, "reason": None, "edges": 0}
    targets = [
        {
            "target": names.node(node),
            "node": node,
            "degree": degree,
            "class": label,
            "label": names.label(label),
            "fakes": [],
        }
        | blank
        | attacked.get(node, {})
        for node, label, degree in torch.stack([chosen, labels, degrees], 1).tolist()
    ]
    return settings | {
        "threshold": victim.threshold,
        "graph": {
            "nodes": graph.size,
            "edges": graph.edge_count,
            "has_ids": names.ids is not None,
            "dtype": str(graph.x.dtype).removeprefix("torch."),
        },
        "columns": names.columns,
        "budget": rules.budget(),
        "access": rules.access,
        "threat": threat,
        "column_rules": rules.rows.column_rules(names.columns)
        if isinstance(rules.rows, Table)
        else {},
        "checks": [*_checks(examiner.setting), *notes],
        "path": examiner.setting.paths[0].name,
        "attacks": [attack.name for attack in examiner.suite],
        "damage": _damage(docket.edits[evaded], rules),
        "targets": targets,
    }


def _verdicts(
    examiner: Examiner, docket: Docket, names: Names, unproved: str | None
) -> dict[int, Entry]:
    suite, entries = examiner.suite, {}
    needed = max((i + 1 for i, attack in enumerate(suite) if not attack.refines), default=0)
    columns = (
        docket.targets,
        docket.spent + docket.unfinished,
        docket.stage,
        docket.failed,
        docket.proved,
        docket.finder,
        docket.found_after,
        docket.new_labels,
    )
    for target, queries, stage, failed, proved, finder, found_after, label in torch.stack(
        columns, 1
    ).tolist():
        entry: Entry = {"queries": queries}
        verdict, reason = Verdict.UNKNOWN, docket.reasons.get(target, unproved)
        if finder >= 0:
            verdict, reason = Verdict.EVADED, None
            entry |= {"attack": suite[finder].name, "found_after": found_after}
            entry |= {"attacked_class": label, "attacked_label": names.label(label)}
        elif proved:
            verdict, reason = Verdict.PROVED, None
        elif not failed and stage < needed:
            reason = "time ran out"
        elif not queries:
            reason = "no attack made a query about it"
        elif not failed:
            verdict = Verdict.SURVIVED
        entries[target] = entry | {"verdict": verdict.value, "reason": reason}
    return entries


def _evasions(edits: Edits, rules: Rules, names: Names) -> list[Entry]:
    """Each fake's non-zero columns and links. An edge between fakes is listed under its maker."""
    graph, size, entries = rules.graph, rules.graph.size, []
    present = edits.degrees(size) > 0
    numbers, links = (present.cumsum(1) - 1).tolist(), edits.links.tolist()
    columns, values = edits.rows.columns.tolist(), edits.rows.values.tolist()
    beside = graph.has_edge(edits.links, edits.targets[:, None, None]).tolist()
    carried = {name: each[edits.like].tolist() for name, each in graph.edge_values.items()}

    def described(edit: int, fake: int) -> Entry:
        ends, cells = links[edit][fake], zip(columns[edit][fake], values[edit][fake], strict=True)
        real = [end for end in ends if NO_LINK < end < size]
        return {
            "row": {names.columns[column]: value for column, value in sorted(cells) if value},
            "links": list(map(names.node, real)),
            "link_nodes": real,
            "neighbours": list(map(names.node, compress(ends, beside[edit][fake]))),
            "fake_links": [numbers[edit][end - size] for end in ends if end >= size],
        }

    for edit, there in enumerate(present.tolist()):
        fakes = [described(edit, fake) for fake in compress(range(len(there)), there)]
        edges = sum(len(fake["links"]) + len(fake["fake_links"]) for fake in fakes)
        entry = {"fakes": fakes, "edges": edges, "rows": rules.rows.kind}
        entries.append(entry | {name: each[edit] for name, each in carried.items()})
    return entries


def _damage(edits: Edits, rules: Rules) -> list[Entry]:
    """The columns in which the fakes differ most from real rows. A word's mean is its share."""
    graph, rows = rules.graph, edits.rows[edits.degrees(rules.graph.size) > 0]
    if not len(rows.values):
        return []
    real, values = graph.some_rows.double(), rows.values.double()
    if rules.rows.kind == "words":
        real, values = real.ne(0).double(), values.ne(0).double()
    means = real.new_zeros(graph.width).index_add_(0, rows.columns.flatten(), values.flatten())
    means, usual = means / len(values), real.mean(0)
    shifts = means - usual
    # A column that the adversary cannot choose is not its doing.
    shifts[list(rules.fixed)] = 0
    if isinstance(rules.rows, Table):
        for each in rules.rows.sums:
            shifts[each.columns] *= rules.rows.low[each.columns].sum() < each.most
        shifts = (shifts / real.std(0, correction=0)).nan_to_num(0, 0, 0)
    top = (shifts.abs() if rules.rows.kind == "table" else shifts).topk(
        min(_DAMAGING_COLUMNS, graph.width)
    )
    return [
        {
            "column": rules.column_names[i],
            "fakes": float(means[i]),
            "real": float(usual[i]),
            "shift": float(shifts[i]),
        }
        for i in top.indices[top.values > 0].tolist()
    ]


def _checks(setting: Setting) -> list[str]:
    checks, place = [setting.paths[0].describe()], "the full graph"
    if len(setting.paths) > 1:
        checks.append("Its answers matched the full graph's, before the audit and during it.")
    if setting.witness is not setting.paths[-1]:
        place = "an ordinary copy of the target's neighbourhood"
        if setting.rules.graph.is_large and setting.witness is not setting.paths[0]:
            place += (
                ", or on the full graph beside other targets' fakes that barely moved its scores"
            )
    for name in sorted(setting.rules.graph.edge_values.keys() - set(setting.victim.keywords)):
        checks.append(f"The model takes no keyword {name}, so it was not given the graph's.")
    return [*checks, f"Every edit was legal, and every evasion was confirmed on {place}."]
