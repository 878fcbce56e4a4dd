"""Reading `report.json`, of any released version."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from feint.core.errors import InputError
from feint.core.files import read_limited
from feint.reports.records import ALL_NODES, FORMAT, VERSION, Content

_MOST_BYTES = 2**31
_PROVERS_IN_1 = {"exact search", "bounds", "vote count", "game"}


def read_report(path: Path) -> dict[str, Any]:
    """Its content, checked and at the present version."""
    saved = read_limited(path, _MOST_BYTES)
    try:
        content = json.loads(saved)
        if content.get("format") != FORMAT:
            raise ValueError(f"its format is {content.get('format')!r}")
        if (version := content["version"]) in range(1, VERSION + 1):
            content = _from_version_1(content) if version == 1 else content
            msgspec.convert(content, Content)
            _check_references(content)
            return content
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        msgspec.ValidationError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: it is damaged, or not a report of feint's: {cause}") from error
    raise InputError(
        f"{path}: its format version is {version}, and this feint reads up to version "
        f"{VERSION}. Upgrade feint"
    )


def _check_references(content: dict[str, Any]) -> None:
    """What types alone cannot say."""
    budget, size, columns = content["budget"], content["graph"]["nodes"], set(content["columns"])
    if unknown := budget.keys() - Content.__annotations__["budget"].__annotations__.keys():
        raise ValueError(f"its budget has the field {min(unknown)!r}")
    if any(max(each["column"], each["source"]) >= len(columns) for each in content["derived"]):
        raise ValueError("a stored graph feature is not one of its columns")
    for entry in content["targets"]:
        fakes = entry["fakes"]
        sound = bool(fakes) == (entry["verdict"] == "evaded") and len(fakes) <= budget["nodes"]
        sound &= not fakes or ("rows" in entry and entry["found_after"] is not None)
        sound &= entry["node"] < size and (entry["true_class"] or 0) < len(content["classes"])
        for fake in fakes:
            sound &= columns.issuperset(fake["row"])
            sound &= len(fake["links"]) + len(fake["fake_links"]) <= budget["edges"]
            sound &= all(node < size for node in fake["link_nodes"])
            sound &= all(other < len(fakes) for other in fake["fake_links"])
        if not sound:
            raise ValueError(f"the entry for target {entry['target']!r} does not fit the rest")


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    """It had no scores, no true class of a missed target, and `protected` only in words."""
    targets, threat = old["targets"], " ".join(old["threat"])
    names = {entry["class"]: entry["label"] for entry in targets}
    names |= {e["attacked_class"]: e["attacked_label"] for e in targets if e["fakes"]}
    if old["threshold"] is not None:  # Those are the names of answers, not of true classes.
        names = {1: "class 1"}
    protected = re.search(r"It may not link to ([\d,]+) protected node", threat)
    count = int(protected[1].replace(",", "")) if protected else 0
    is_replay = old["attacks"] == ["replay"]
    return old | {
        "rate_set_on": None if old["false_positive_rate"] is None else ALL_NODES,
        "graph": old["graph"] | {"ids_digest": None},
        "derived": [],
        "classes": [names.get(each, f"class {each}") for each in range(min(max(names), 10**4) + 1)],
        "labelled": False,
        "only_answer": None,
        "quality": None,
        "test_quality": None,
        "budget": old["budget"]
        | {
            "protected": {
                "target": "It may not link to the target." in threat,
                "columns": [],
                "nodes": None if count else [],
                "count": count,
            }
        },
        "query_limits": None,
        "standard_suite": old["attacks"][-2:] in (["ga2c", "shrink"], ["label-search", "shrink"]),
        "proof_tried": not _PROVERS_IN_1.isdisjoint(old["attacks"]),
        "scores_moved": None,
        "replay": {"saved": len(targets), "gone": 0} if is_replay else None,
        "targets": [
            entry
            | {"true_class": None if entry["verdict"] == "missed" else entry["class"]}
            | {"score": None, "attacked_score": None}
            for entry in targets
        ],
    }
