"""Whether two audits faced the same threat."""

from typing import Any

from feint.core.plural import counted
from feint.reports.text import listed, printable

Document = dict[str, Any]


def differences(old: Document, new: Document) -> list[str]:
    """Each field of the resolved threat in which they differ, with both values."""
    before, after = _threat(old), _threat(new)
    found = [
        printable(f"{name} ({before[name]}, then {after[name]})")
        for name in before
        if name in after and before[name] != after[name]
    ]
    if _protect_other_nodes(old, new):
        counts = [counted(each["budget"]["protected"]["count"], "node") for each in (old, new)]
        found.append(f"which nodes are protected ({counts[0]}, then {counts[1]})")
    return found


def caveats(old: Document, new: Document) -> list[str]:
    """What follows from the data and so may drift, and what an old report did not record."""
    found, rules = [], (old["column_rules"], new["column_rules"])
    if drifted := [name for name, rule in rules[0].items() if rules[1].get(name, rule) != rule]:
        found.append(f"What a fake may hold differs in {listed(list(map(printable, drifted)))}.")
    if None in (old["query_limits"], new["query_limits"]):
        found.append(
            "A report of version 1 did not record its queries, its quality or which nodes were "
            "protected, so those were not compared."
        )
    counts = [each["budget"]["protected"]["count"] for each in (old, new)]
    if counts[0] != counts[1]:
        found.append("Protected nodes: {:,} in the old report and {:,} in the new.".format(*counts))
    return found


def _threat(document: Document) -> dict[str, Any]:
    """A field that is absent was not recorded, or does not apply."""
    fields = {name: each for name, each in document["budget"].items() if name != "protected"}
    if "sums" in fields:
        fields["sums"] = sorted(([sorted(keys), total] for keys, total in fields["sums"]), key=str)
    fields["whether the target is protected"] = document["budget"]["protected"]["target"]
    fields |= {name: document[name] for name in ("access", "goal")}
    fields["attacks"] = "the standard suite" if document["standard_suite"] else document["attacks"]
    fields["how the threshold was set"] = "no threshold"
    if (rate := document["false_positive_rate"]) is not None:
        way = f"{100 * rate:g}% false positives on {document['rate_set_on']}"
        fields["how the threshold was set"] = way
    elif document["threshold"] is not None:
        fields["how the threshold was set"] = f"given as {document['threshold']}"
    if document["query_limits"] is not None:
        fields |= document["query_limits"]
        fields["protected columns"] = document["budget"]["protected"]["columns"]
        fields["recomputed columns"] = sorted(
            document["columns"][each["column"]] for each in document["derived"]
        )
    return fields


def _protect_other_nodes(old: Document, new: Document) -> bool:
    """Nodes that came or went with the graph do not make the threat another."""
    before, after = (each["budget"]["protected"] for each in (old, new))
    if None in (old["query_limits"], new["query_limits"]):
        return bool(before["count"]) != bool(after["count"])
    listed_before, listed_after = (set(map(str, each["nodes"] or ())) for each in (before, after))
    changed = listed_before ^ listed_after
    if old["graph"]["ids_digest"] == new["graph"]["ids_digest"]:
        return bool(changed)
    if bool(listed_before) != bool(listed_after):
        return True
    in_both = (_known_nodes(old) | listed_before) & (_known_nodes(new) | listed_after)
    return bool(changed & in_both)


def _known_nodes(document: Document) -> set[str]:
    """The ids that a report shows to be in its graph."""
    targets = document["targets"]
    linked = {str(end) for entry in targets for fake in entry["fakes"] for end in fake["links"]}
    return linked | {str(entry["target"]) for entry in targets}
