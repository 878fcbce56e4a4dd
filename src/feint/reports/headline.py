"""A report's first line, which must be true to one who reads no other."""

from typing import Any

from feint.core.plural import counted
from feint.reports.rates import Tally, by_class, worst_first
from feint.reports.records import OUT_OF_TIME

Document = dict[str, Any]


def headline(document: Document) -> str:
    return " ".join([*_caveats(document), _result(document)])


def proved_against(document: Document) -> str:
    budget = document["budget"]
    each = " each" if budget["nodes"] > 1 else ""
    text = f"{counted(budget['nodes'], 'fake node')} with {counted(budget['edges'], 'edge')}{each}"
    limits = []
    if budget["direction"] != "both":
        limits.append(f"running {'out' if budget['direction'] == 'out' else 'in'} only")
    if budget["protected"]["target"]:
        limits.append("none to the target")
    elif budget["protected"]["count"]:
        limits.append("none to protected nodes")
    if any(budget.get(name) for name in ("fixed", "ranges", "whole", "sums")):
        limits.append("rows as the threat limits them")
    elif budget["rows"] == "table":
        limits.append("rows within real ranges")
    else:
        limits.append(f"up to {counted(budget.get('features', 0), 'word')}")
    return f"{text} ({', '.join(limits)})"


def class_name(document: Document, true_class: int) -> str:
    return document["classes"][true_class] if true_class >= 0 else "no label"


def _caveats(document: Document) -> list[str]:
    """What makes the figures mean less than they seem to."""
    caveats, unknown = [], document["verdicts"]["unknown"]
    if document["replay"]:
        caveats.append("This is only a replay of saved fakes, and new ones may do more.")
    if late := sum(entry["reason"] == OUT_OF_TIME for entry in document["targets"]):
        caveats.append(f"The audit is unfinished: time ran out on {counted(late, 'target')}.")
    if unknown > late:
        opening = "" if late or document["replay"] else "The audit is unfinished: "
        caveats.append(f"{opening}{counted(unknown - late, 'target')} could not be judged.")
    if (answer := document["only_answer"]) is not None:
        if len(document["classes"]) > 2:
            does = f"calls every node {document['classes'][answer]}"
        else:
            does = "flags everyone" if answer else "flags no one"
            if document["threshold"] is None:
                does += f" as {document['classes'][1]}"
        caveats.append(f"The model {does}, so holding under attack means nothing.")
    if document["scores_moved"] is False:
        caveats.append(
            "No edit moved any score: the model may ignore the graph, or read graph features that "
            "were not recomputed."
        )
    return caveats


def _result(document: Document) -> str:
    everyone, classes = Tally(**document["verdicts"]), by_class(document["targets"])
    if document["replay"]:
        text = f"They still work on {everyone.evaded:,} of {counted(everyone.total, 'target')}"
        if everyone.missed:
            text += f", and the model gets {everyone.missed:,} more wrong with no attack"
        return text + "."
    if document["threshold"] is not None:
        text = _past_a_threshold(document, everyone, classes)
    else:
        text = _changed_answers(document, everyone, classes)
    if everyone.proved:
        verb = "is" if everyone.proved == 1 else "are"
        text += f"; {everyone.proved:,} {verb} proved safe against {proved_against(document)}"
    return text + "."


def _past_a_threshold(document: Document, everyone: Tally, classes: dict[int, Tally]) -> str:
    evades = document["goal"] == "evade"
    if not everyone.right:
        text = f"The model flags {'none' if evades else 'all'} of the targets, before any attack"
    elif evades:
        text = f"Fake nodes got {_part(everyone, 'flagged node')} past the model"
    else:
        text = f"Fake nodes got {_part(everyone, 'honest node')} flagged"
    if everyone.right:
        text += f" ({_percent(everyone.evaded / everyone.right)})"
    if evades and document["labelled"] and 1 in classes:
        text += f": recall {_fall(classes[1])}"
    for name, nodes in [("test_quality", "test"), ("quality", "held-out")]:
        if document[name] and (rate := document[name]["false_positive_rate"]) is not None:
            return f"{text}, at {rate:.1%} false positives on {nodes} nodes"
    return text


def _changed_answers(document: Document, everyone: Tally, classes: dict[int, Tally]) -> str:
    if not everyone.right:
        return "The model gets every target wrong, before any attack"
    overall = f"{_part(everyone, 'right answer')} ({_percent(everyone.evaded / everyone.right)})"
    if not (order := worst_first(classes)):
        return f"Fake nodes changed {overall}"
    tally, name = classes[order[0]], class_name(document, order[0])
    if tally.right:
        share = _percent(tally.evaded / tally.right)
        text = f"Fake nodes changed {_part(tally, 'right answer')} for {name} ({share})"
    else:
        text = f"The model misses all {counted(tally.total, 'target')} of {name} with no attack"
    if document["labelled"] and tally.right:
        text += f": its recall {_fall(tally)}"
    if document["labelled"] and len(order) == 2:
        text += f", while the recall of {class_name(document, order[1])} {_fall(classes[order[1]])}"
    return text if len(classes) == 1 else f"{text}; in all, fakes changed {overall}"


def _part(tally: Tally, noun: str) -> str:
    return f"{tally.evaded:,} of {counted(tally.right, noun)}"


def _fall(tally: Tally) -> str:
    clean, least = tally.right / tally.total, tally.held / tally.total
    if tally.unknown:
        most = (tally.held + tally.unknown) / tally.total
        return f"goes from {clean:.1%} to between {least:.1%} and {most:.1%}"
    return f"falls from {clean:.1%} to {least:.1%}" if tally.evaded else f"stays at {clean:.1%}"


def _percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"
