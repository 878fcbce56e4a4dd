"""A report's document, in plain words."""

import re
import textwrap
from typing import Any

from feint.core.plural import counted

Document = dict[str, Any]

_SHOWN = 12
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(name: object) -> str:
    """With the characters spelt out that would steer a terminal or reorder a line."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(name))


def headline(document: Document) -> str:
    verdicts = document["verdicts"]
    right = sum(verdicts.values()) - verdicts["missed"]
    if not right:
        return "No target was attacked: all are wrong, or where the adversary wants them, already."
    evaded = f"{verdicts['evaded']:,}"
    if document["threshold"] is None:
        sentence = f"Fake nodes changed {evaded} of {counted(right, 'right answer')}"
    elif document["goal"] == "evade":
        sentence = f"Fake nodes got {evaded} of {counted(right, 'flagged node')} past the model"
    else:
        sentence = f"Fake nodes got {evaded} of {counted(right, 'honest node')} flagged"
    sentence += f" ({verdicts['evaded'] / right:.0%})"
    if verdicts["proved"]:
        sentence += (
            f"; {verdicts['proved']:,} are proved safe"
            if verdicts["proved"] > 1
            else "; 1 is proved safe"
        )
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
    notes = (
        textwrap.fill(printable(" ".join(document[part])), 96) for part in ("threat", "checks")
    )
    return "\n\n".join([headline(document), table, *notes])


def story(entry: Document) -> str:
    """What became of one target."""
    opening = f"The model calls node {entry['target']} {entry['label']}"
    if entry["verdict"] != "evaded":
        reason = f" ({entry['reason']})" if entry["reason"] else ""
        return printable(f"{opening}. Verdict: {entry['verdict']}{reason}.")
    lines = [
        f"{opening}. With {counted(len(entry['fakes']), 'fake node')}, "
        f"it says {entry['attacked_label']}."
    ]
    for number, fake in enumerate(entry["fakes"], 1):
        ends = [*map(str, fake["links"]), *(f"fake {other + 1}" for other in fake["fake_links"])]
        links = f"links to {listed(ends)} and " if ends else ""
        lines.append(
            f"  Fake {number} {links}has {_columns(fake['row'], entry['rows'] == 'words')}."
        )
    return "\n".join(map(printable, lines))


def _columns(row: dict[str, float], are_words: bool) -> str:
    shown = [
        name if are_words or (value == 1 and "=" in name) else f"{name} = {value:.4g}"
        for name, value in row.items()
    ]
    return listed(shown) or "only zeros"


def listed(items: list[str]) -> str:
    more = f", and {len(items) - _SHOWN:,} more" * (len(items) > _SHOWN)
    return ", ".join(items[:_SHOWN]) + more


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)
