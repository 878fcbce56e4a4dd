"""A report's document, in plain words."""

import re
import textwrap
from typing import Any

from feint.core.plural import counted
from feint.reports.headline import class_name, headline, proved_against
from feint.reports.rates import by_class, worst_first
from feint.reports.records import UNLABELLED

Document = dict[str, Any]

_SHOWN = 12
_QUALITIES = {
    "auc": "AUC {:.3f}",
    "average_precision": "average precision {:.3f}",
    "recall": "recall {:.1%}{}",
    "false_positive_rate": "false positives {:.1%}",
}
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(name: object) -> str:
    """With the characters spelt out that would steer a terminal or reorder a line."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(name))


def figure_names(document: Document) -> dict[str, str]:
    """What the clean, attacked and proved shares of all targets are called."""
    is_recall = document["labelled"] and not document["replay"]
    is_recall &= len(document["classes"]) == 2
    is_recall &= all(entry["true_class"] == 1 for entry in document["targets"])
    noun = "recall" if is_recall else "accuracy"
    return {name: f"{name} {noun}" for name in ("clean", "attacked", "proved")}


def figures(document: Document) -> list[tuple[str, str, dict[str, float]]]:
    """Each share's key, title and rate. There is no proved one where no proof was tried."""
    titles = figure_names(document)
    return [
        (name, titles[name], rate)
        for name, rate in document["accuracy"].items()
        if name != "proved" or document["proof_tried"]
    ]


def class_lines(document: Document) -> list[dict[str, Any]]:
    """The classes that do worst, if the targets have several."""
    tallies = by_class(document["targets"])
    shown = worst_first(tallies)[:_SHOWN] + [key for key in tallies if key == UNLABELLED]
    return [
        {"name": class_name(document, key), "targets": tallies[key].total, **tallies[key].shares()}
        for key in (shown if len(tallies) > 1 else ())
    ]


def quality_lines(document: Document) -> list[tuple[str, str]]:
    lines, of_class = [], ""
    if document["threshold"] is None:  # Then nothing says that the second class is the bad one.
        of_class = printable(f" of {document['classes'][-1]}")
    for name, title in [("quality", "held-out nodes"), ("test_quality", "test nodes")]:
        values = {key: each for key, each in (document[name] or {}).items() if each is not None}
        if values:
            parts = (
                form.format(values[key], of_class)
                for key, form in _QUALITIES.items()
                if key in values
            )
            lines.append((title, ", ".join(parts)))
    if document["threshold"] is not None:
        way = "as given"
        if (rate := document["false_positive_rate"]) is not None:
            way = f"set for {100 * rate:g}% false positives on {document['rate_set_on']}"
        lines.append(("threshold", f"{document['threshold']:g}, {way}"))
    return lines


def summary(document: Document) -> str:
    rows = []
    for name, title, rate in figures(document):
        value = "{share:6.1%}   (95% interval {low:.1%} to {high:.1%})".format(**rate)
        rows.append((title, value))
        if name == "proved":
            rows.append(("proved against", proved_against(document)))
    for line in class_lines(document):
        value = "{clean:6.1%} clean, {attacked:.1%} attacked".format(**line)
        if document["proof_tried"]:
            value += ", {proved:.1%} proved".format(**line)
        rows.append((printable(line["name"]), f"{value}, of {counted(line['targets'], 'target')}"))
    rows += [
        *quality_lines(document),
        ("verdicts", _tally(document["verdicts"])),
        ("evaded by", printable(_tally(document["evasions_by_attack"])) or "no attack"),
        ("queries", f"{document['queries']:,}, of which {document['setup_queries']:,} in set-up"),
        ("time", f"{document['seconds']:.1f} s"),
    ]
    table = "\n".join(f"  {name:<18} {value}" for name, value in rows)
    notes = (
        textwrap.fill(printable(" ".join(document[part])), 96) for part in ("threat", "checks")
    )
    return "\n\n".join([printable(headline(document)), table, *notes]).rstrip()


def story(entry: Document, document: Document) -> str:
    """What became of one target."""
    before, after = _scores(entry, document["threshold"])
    opening = f"The model calls node {entry['target']} {entry['label']}{before}"
    if entry["verdict"] == "proved":
        return printable(f"{opening}. Verdict: proved against {proved_against(document)}.")
    if entry["verdict"] != "evaded":
        reason = f" ({entry['reason']})" if entry["reason"] else ""
        return printable(f"{opening}. Verdict: {entry['verdict']}{reason}.")
    lines = [
        f"{opening}. With {counted(len(entry['fakes']), 'fake node')}, "
        f"it says {entry['attacked_label']}{after}."
    ]
    for number, fake in enumerate(entry["fakes"], 1):
        ends = [*map(str, fake["links"]), *(f"fake {other + 1}" for other in fake["fake_links"])]
        links = f"links to {listed(ends)} and " if ends else ""
        lines.append(
            f"  Fake {number} {links}has {_columns(fake['row'], entry['rows'] == 'words')}."
        )
    return "\n".join(map(printable, lines))


def _scores(entry: Document, threshold: float | None) -> list[str]:
    """Before and after. Without a threshold, one class's score alone says little."""
    scores = entry["score"], entry["attacked_score"]
    return ["" if None in (each, threshold) else f" (risk {each:.4g})" for each in scores]


def _columns(row: dict[str, float | None], are_words: bool) -> str:
    shown = []
    for name, value in row.items():
        if value is None:
            shown.append(f"{name} empty")
        elif are_words or (value == 1 and "=" in name):
            shown.append(name)
        else:
            shown.append(f"{name} = {value:.4g}")
    return listed(shown) or "only zeros"


def listed(items: list[str]) -> str:
    more = f", and {len(items) - _SHOWN:,} more" * (len(items) > _SHOWN)
    return ", ".join(items[:_SHOWN]) + more


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)
