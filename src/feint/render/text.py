"""A report's document, in plain words."""

import textwrap
from typing import Any

from feint.core.plural import counted

Document = dict[str, Any]

_COLUMNS_SHOWN = 12


def headline(document: Document) -> str:
    verdicts = document["verdicts"]
    right = sum(verdicts.values()) - verdicts["missed"]
    if not right:
        return "No target was attacked: all are wrong, or where the adversary wants them, already."
    sentence = f"Fake nodes changed {verdicts['evaded']:,} of {counted(right, 'right answer')}"
    if verdicts["unknown"]:
        sentence += f"; {verdicts['unknown']:,} more could not be judged"
    return sentence + "."


def summary(document: Document) -> str:
    rows = [
        (f"{name} accuracy", "{share:6.1%}   (95% interval {low:.1%} to {high:.1%})".format(**rate))
        for name, rate in document["accuracy"].items()
    ]
    rows += [
        ("verdicts", _tally(document["verdicts"])),
        ("evaded by", _tally(document["evasions_by_attack"]) or "no attack"),
        ("queries", f"{document['queries']:,}, of which {document['setup_queries']:,} in set-up"),
        ("time", f"{document['seconds']:.1f} s"),
    ]
    table = "\n".join(f"  {name:<19}{value}" for name, value in rows)
    notes = (textwrap.fill(" ".join(document[part]), 96) for part in ("threat", "checks"))
    return "\n\n".join([headline(document), table, *notes])


def story(entry: Document) -> str:
    """What became of one target."""
    opening = f"The model calls node {entry['target']} {entry['label']}"
    if entry["verdict"] != "evaded":
        reason = f" ({entry['reason']})" if entry["reason"] else ""
        return f"{opening}. Verdict: {entry['verdict']}{reason}."
    lines = [
        f"{opening}. With {counted(len(entry['fakes']), 'fake node')}, "
        f"it says {entry['attacked_label']}."
    ]
    for number, fake in enumerate(entry["fakes"], 1):
        ends = [*map(str, fake["links"]), *(f"fake {other + 1}" for other in fake["fake_links"])]
        links = f"links to {', '.join(ends)} and " if ends else ""
        lines.append(f"  Fake {number} {links}has {columns(fake['row'])}.")
    return "\n".join(lines)


def columns(row: dict[str, float]) -> str:
    are_words = len(set(row.values())) == 1
    shown = [name if are_words else f"{name} = {value:.4g}" for name, value in row.items()]
    if len(shown) > _COLUMNS_SHOWN:
        shown[_COLUMNS_SHOWN:] = [f"and {len(shown) - _COLUMNS_SHOWN} more"]
    return ", ".join(shown) or "only zeros"


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)
