"""Evasion rates among the targets that were attacked, cut in several ways."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from feint.reports.rates import rate
from feint.reports.text import Document

Line = dict[str, Any]
_MOST_CLASSES = 20


def against_budget(document: Document) -> dict[str, list[Line]]:
    """How many fall to the evasions found, if only those within a smaller budget count."""
    attacked = _attacked(document)
    evaded = [entry for entry in attacked if entry["verdict"] == "evaded"]
    costs = {
        "Fakes": [len(entry["fakes"]) for entry in evaded],
        "Edges in all": [entry["edges"] for entry in evaded],
        "Queries": [entry["found_after"] for entry in evaded],
    }
    return {
        title: [
            _line(f"at most {limit:,}", sum(each <= limit for each in spent), len(attacked))
            for limit in _limits(max(spent))
        ]
        for title, spent in costs.items()
        if spent
    }


def exposure(document: Document) -> dict[str, list[Line]]:
    def band(entry: Document) -> tuple[int, str]:
        low = 1 << entry["degree"].bit_length() >> 1
        return low, f"{low:,}" if low < 2 else f"{low:,} to {2 * low - 1:,}"

    attacked = _attacked(document)
    by_class = _grouped(attacked, lambda entry: (entry["class"], entry["label"]))
    largest = sorted(by_class, key=lambda line: -line["total"])[:_MOST_CLASSES]
    return {
        "Degree": _grouped(attacked, band),
        "Class": [each for each in by_class if each in largest],
    }


def _attacked(document: Document) -> list[Document]:
    return [entry for entry in document["targets"] if entry["verdict"] != "missed"]


def _limits(most: int) -> list[int]:
    steps = [1, 2, 3, 5, *(base * 10**power for power in range(1, 7) for base in (1, 3))]
    return [*(step for step in steps if step < most), most]


def _grouped(entries: list[Document], group: Callable[[Document], tuple[int, str]]) -> list[Line]:
    fell = defaultdict(list)
    for entry in entries:
        fell[group(entry)].append(entry["verdict"] == "evaded")
    return [_line(name, sum(each), len(each)) for (_, name), each in sorted(fell.items())]


def _line(name: str, count: int, total: int) -> Line:
    return {"name": name, "count": count, "total": total, **rate(count, total)}
