"""An audit's findings as plain data, in the user's names: what `report.json` holds."""

import hashlib
import math
from dataclasses import asdict, dataclass
from itertools import compress
from typing import Any

from torch import Tensor

from feint.core.edits import NO_LINK, Edits
from feint.core.labels import Split
from feint.core.names import Names
from feint.core.ragged import where
from feint.core.rules import Rules
from feint.core.verdict import Verdict
from feint.harness.checks import checks_made
from feint.harness.docket import Docket
from feint.harness.examiner import Examiner
from feint.harness.proving import Proving
from feint.harness.quality import quality
from feint.oracle.victim import Victim
from feint.reports.records import HELD_OUT, OUT_OF_TIME

Entry = dict[str, Any]
_DAMAGING_COLUMNS = 15


@dataclass(frozen=True)
class Run:
    """How an audit was run. `unproved` says why no prover took the model, if one was asked."""

    seed: int
    goal: str
    false_positive_rate: float | None
    is_standard: bool
    query_limits: dict[str, int]
    setup_queries: int
    unproved: str | None
    notes: list[str]


def document(
    examiner: Examiner,
    docket: Docket,
    chosen: Tensor,
    names: Names,
    truth: Tensor,
    split: Split,
    run: Run,
) -> dict[str, Any]:
    setting, suite = examiner.setting, examiner.suite
    victim, rules = setting.victim, setting.rules
    graph, threat, rate = rules.graph, rules.describe(), run.false_positive_rate
    answers = names
    if victim.threshold is not None:
        answers = Names(names.ids, names.columns, ["unflagged", "flagged"])
        wish = "below" if run.goal == "evade" else "up to"
        threat.append(f"It tries to take a node {wish} the threshold {victim.threshold:g}.")
    evaded = where((docket.finder >= 0) & (docket.confirmed_by > 0))
    attacked = _verdicts(examiner, docket, answers, run.unproved)
    evasions = _evasions(docket.edits[evaded], rules, names)
    for target, fakes in zip(docket.targets[evaded].tolist(), evasions, strict=True):
        attacked[target] |= fakes
    targets = [
        entry | attacked.get(entry["node"], {})
        for entry in _before_attack(victim, rules, chosen, answers, truth)
    ]
    was_asked = bool((docket.spent + docket.unfinished).any()) and not victim.gives_labels
    return {
        "seed": run.seed,
        "goal": run.goal,
        "threshold": victim.threshold,
        "false_positive_rate": None if rate is None else float(rate),
        "rate_set_on": None if rate is None else HELD_OUT,
        "graph": {
            "nodes": graph.size,
            "edges": graph.edge_count,
            "has_ids": names.ids is not None,
            "ids_digest": hashlib.sha256(ascii(names.ids or graph.size).encode()).hexdigest(),
            "dtype": str(graph.x.dtype).removeprefix("torch."),
        },
        "columns": names.columns,
        "derived": [asdict(each) for each in rules.derived],
        **_clean_model(victim, names, truth, split),
        "budget": rules.budget(names),
        "access": rules.access,
        "query_limits": run.query_limits,
        "standard_suite": run.is_standard,
        "threat": threat,
        "column_rules": _column_rules(rules),
        "checks": [*checks_made(setting, docket, run.setup_queries), *run.notes],
        "path": setting.paths[0].name,
        "attacks": [attack.name for attack in suite],
        "proof_tried": any(isinstance(attack, Proving) for attack in suite),
        "scores_moved": bool(docket.moved.any() or len(evaded)) if was_asked else None,
        "replay": None,
        "damage": _damage(docket.edits[evaded], rules),
        "setup_queries": run.setup_queries,
        "targets": targets,
    }


def _clean_model(victim: Victim, names: Names, truth: Tensor, split: Split) -> Entry:
    """What the model is worth before any attack."""
    labels = victim.labels(victim.clean)
    count = 2 if victim.threshold is not None else victim.clean.shape[1]
    if victim.gives_labels:
        count = max(int(labels.max()), int(truth.max()), 1) + 1
    answers = (labels[split.unseen] if split.unseen.any() else labels).unique()
    facts: Entry = {
        "classes": [names.label(each) for each in range(count)],
        "labelled": bool((truth >= 0).any()),
        "only_answer": int(answers) if len(answers) == 1 else None,
    }
    for name, nodes in [("quality", split.held_out), ("test_quality", split.test)]:
        facts[name] = None
        if count == 2 and nodes is not None:
            facts[name] = quality(
                victim.risks(victim.clean[nodes]), labels[nodes] == 1, truth[nodes]
            )
    return facts


def _before_attack(
    victim: Victim, rules: Rules, chosen: Tensor, names: Names, truth: Tensor
) -> list[Entry]:
    """Where the graph has no label at all, the model's clean answer counts as the true class."""
    labels, degrees = victim.labels(victim.clean[chosen]), rules.graph.incoming.degree[chosen]
    true_classes = truth[chosen] if (truth >= 0).any() else labels
    scores = victim.reported_scores(victim.clean[chosen], labels)
    columns = (each.tolist() for each in (chosen, degrees, labels, true_classes, scores))
    return [
        {
            "target": names.node(node),
            "node": node,
            "degree": degree,
            "class": label,
            "label": names.label(label),
            "true_class": true_class,
            "score": _number(score),
            "verdict": Verdict.MISSED.value,
            "reason": None,
            "queries": 0,
            "attack": None,
            "found_after": None,
            "attacked_class": None,
            "attacked_label": None,
            "attacked_score": None,
            "fakes": [],
            "edges": 0,
        }
        for node, degree, label, true_class, score in zip(*columns, strict=True)
    ]


def _verdicts(
    examiner: Examiner, docket: Docket, names: Names, unproved: str | None
) -> dict[int, Entry]:
    suite, victim, entries = examiner.suite, examiner.setting.victim, {}
    needed = max((i + 1 for i, attack in enumerate(suite) if not attack.refines), default=0)
    clean_labels = victim.labels(victim.clean[docket.targets])
    scores = victim.reported_scores(docket.outputs, clean_labels).tolist()
    labels = victim.labels(docket.outputs.nan_to_num()).tolist()
    columns = {name: each.tolist() for name, each in docket.columns.items()}
    for place, target in enumerate(docket.targets.tolist()):
        state = {name: each[place] for name, each in columns.items()}
        queries = state["spent"] + state["unfinished"]
        entry: Entry = {"queries": queries, "attacked_score": _number(scores[place])}
        verdict, reason = Verdict.UNKNOWN, docket.reasons.get(target, unproved)
        if state["finder"] >= 0 and state["confirmed_by"]:
            verdict, reason = Verdict.EVADED, None
            entry |= {"attack": suite[state["finder"]].name, "found_after": state["found_after"]}
            entry |= {"attacked_class": labels[place], "attacked_label": names.label(labels[place])}
        elif state["finder"] >= 0:
            reason, entry["attacked_score"] = OUT_OF_TIME, None
        elif state["failed"]:
            pass
        elif state["proved"]:
            verdict, reason = Verdict.PROVED, None
        elif state["stage"] < needed:
            reason = OUT_OF_TIME
        elif not queries:
            reason = "no attack made a query about it"
        else:
            verdict = Verdict.SURVIVED
        entries[target] = entry | {"verdict": verdict.value, "reason": reason}
    return entries


def _number(value: float) -> float | None:
    """JSON has no NaN."""
    return value if math.isfinite(value) else None


def _column_rules(rules: Rules) -> dict[str, str]:
    by_name = rules.rows.column_rules(rules.column_names)
    derived = (rules.column_names[each.column] for each in rules.derived)
    return by_name | dict.fromkeys(derived, "recomputed from the graph") if by_name else {}


def _evasions(edits: Edits, rules: Rules, names: Names) -> list[Entry]:
    """Each fake's non-zero columns and links. An edge between fakes is listed under its maker."""
    graph, size, entries = rules.graph, rules.graph.size, []
    present = edits.degrees(size) > 0
    numbers, links = (present.cumsum(1) - 1).tolist(), edits.links.tolist()
    columns, values = edits.rows.columns.tolist(), edits.rows.values.tolist()
    beside = graph.has_edge(edits.links, edits.targets[:, None, None]).tolist()
    carried = {name: each[edits.like].tolist() for name, each in graph.edge_values.items()}
    derived = {each.column for each in rules.derived}

    def described(edit: int, fake: int) -> Entry:
        ends, cells = links[edit][fake], zip(columns[edit][fake], values[edit][fake], strict=True)
        real = [end for end in ends if NO_LINK < end < size]
        return {
            "row": {
                names.columns[column]: _number(value)
                for column, value in sorted(cells)
                if value and column not in derived
            },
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
    """The columns in which the fakes differ most from real rows."""
    graph, rows = rules.graph, edits.rows[edits.degrees(rules.graph.size) > 0]
    if not len(rows.values):
        return []
    in_fakes, in_real, shifts, merits = rules.rows.contrast(rows, graph.some_rows)
    top = merits.topk(min(_DAMAGING_COLUMNS, graph.width))
    return [
        {
            "column": rules.column_names[i],
            "fakes": float(in_fakes[i]),
            "real": float(in_real[i]),
            "shift": float(shifts[i]),
        }
        for i in top.indices[top.values > 0].tolist()
    ]
