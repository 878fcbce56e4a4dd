"""The result of an audit."""

import json
import math
from collections import Counter
from dataclasses import asdict
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from feint.core.errors import InputError
from feint.core.files import write_atomically
from feint.core.verdict import Verdict
from feint.reports import pages, text
from feint.reports.rates import Tally, by_class
from feint.reports.records import FORMAT, VERSION
from feint.reports.stored import read_report

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch_geometric.data import Data

    from feint.core.edits import Edit

FILES = ("report.json", "report.html", "junit.xml")


class Report:
    """Verdicts for every target, the fakes that evade, and what was assumed and checked.

    Attributes:
        threat: The threat, in sentences.
        checks: How the answers were obtained and checked, in sentences.
        path: How queries ran: `"overlay"`, `"neighbourhoods"` or `"full graph"`.
        queries: Every query that the attacks made, set-up included.
        counts: How many targets have each verdict.
    """

    def __init__(self, content: dict[str, Any], data: Any = None) -> None:
        entries = content["targets"]
        self.counts = Counter(Verdict(entry["verdict"]) for entry in entries)
        everyone = Tally.of(entries)
        found = Counter(entry["attack"] for entry in entries)
        totals = {
            "format": FORMAT,
            "version": VERSION,
            "accuracy": everyone.rates(),
            "verdicts": asdict(everyone),
            "evasions_by_attack": {name: found[name] for name in content["attacks"]},
            "queries": content["setup_queries"] + sum(entry["queries"] for entry in entries),
        }
        self._document, self._data = totals | content | totals, data
        self.threat: list[str] = content["threat"]
        self.checks: list[str] = content["checks"]
        self.path: str = content["path"]
        self.threshold: float | None = content["threshold"]
        self.queries: int = self._document["queries"]
        self.setup_queries: int = content["setup_queries"]
        self.seconds: float = content["seconds"]

    @classmethod
    def load(cls, path: str | PathLike[str], data: Any = None) -> Self:
        """From `report.json` or its folder. Only `attacked` needs the graph, as `data`."""
        path = Path(path, FILES[0]) if Path(path).is_dir() else Path(path)
        return cls(read_report(path), data)

    @property
    def clean_accuracy(self) -> float:
        return self._document["accuracy"]["clean"]["share"]

    @property
    def attacked_accuracy(self) -> float:
        """The share of all targets that survived or were proved safe, from 0 to 1."""
        return self._document["accuracy"]["attacked"]["share"]

    @property
    def proved_accuracy(self) -> float:
        return self._document["accuracy"]["proved"]["share"]

    @property
    def quality(self) -> dict[str, float] | None:
        """With two classes and labels, the clean model's figures on held-out nodes.

        They are `auc`, `average_precision`, `recall` and `false_positive_rate`. One that needs a
        class that those nodes lack is NaN.
        """
        figures = self._document["quality"]
        return figures and {name: _or_nan(value) for name, value in figures.items()}

    def by_class(self) -> "DataFrame":
        """For each true class: `targets`, and the shares `clean`, `attacked` and `proved`.

        The index is the class's number, and -1 for targets whose class is not known.
        """
        from pandas import DataFrame

        tallies = by_class(self._document["targets"])
        rows = {key: {"targets": each.total, **each.shares()} for key, each in tallies.items()}
        return DataFrame.from_dict(rows, orient="index").rename_axis("class")

    def __repr__(self) -> str:
        return text.summary(self._document)

    def _repr_html_(self) -> str:
        """In a frame of its own, so that neither it nor the notebook can touch the other."""
        page, style = escape(pages.html(self._document)), "width:100%;height:48rem;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    def to_frame(self) -> "DataFrame":
        """One row a target."""
        rows = [self._row(entry) for entry in self._document["targets"]]
        return self._frame(rows, list(rows[0])).astype({"attacked_label": "Int64"})

    def edits_frame(self) -> "DataFrame":
        """One row a fake: its target, its non-zero columns and the nodes that it links."""
        rows = [
            {"target": entry["node"], "id": entry["target"], "fake": number, **fake}
            for entry in self._document["targets"]
            for number, fake in enumerate(entry["fakes"])
        ]
        return self._frame(rows, ["target", "id", "fake", "row", "links", "fake_links"])

    def edit(self, target: int | str) -> "Edit":
        """The fakes that change this target's answer: their `rows` and `edges`."""
        import torch

        from feint.core.edits import Edit

        entry, size = self._entry(target), self._document["graph"]["nodes"]
        if not (fakes := entry["fakes"]):
            raise InputError(f"target {target} has no edit: its verdict is {entry['verdict']}")
        columns = self._document["columns"]
        rows = [[_or_nan(fake["row"].get(name, 0)) for name in columns] for fake in fakes]
        for each in self._document["derived"]:
            for row in rows:
                row[each["column"]] = _or_nan(each["without_neighbours"])
        ends = [
            (fake, end)
            for fake, each in enumerate(fakes, size)
            for end in [*each["link_nodes"], *(size + other for other in each["fake_links"])]
        ]
        out = torch.tensor(ends).T
        edges = {"out": out, "in": out.flip(0), "both": torch.cat([out, out.flip(0)], 1)}
        kind = getattr(torch, self._document["graph"]["dtype"])
        values: dict[str, Any] = {
            name: torch.tensor(entry[name], dtype=torch.float64)
            for name in ("edge_weight", "edge_attr")
            if name in entry
        }
        return Edit(
            entry["node"],
            torch.tensor(rows, dtype=kind),
            edges[self._document["budget"]["direction"]],
            values,
        )

    def attacked(self, target: int | str) -> "Data":
        """The clean graph with this target's fakes appended. They have label -1 and no mask.

        Stored graph features are recomputed, in real rows too.
        """
        from feint.core.derived import Aggregation, DerivedColumn
        from feint.core.edits import attacked_data

        if self._data is None:
            raise InputError("a loaded report has no graph; give it one: Report.load(path, data)")
        derived = [
            DerivedColumn(**each | {"aggregation": Aggregation(**each["aggregation"])})
            for each in self._document["derived"]
        ]
        size = self._document["graph"]["nodes"]
        return attacked_data(self._data, self.edit(target), size, derived)

    def explain(self, target: int | str) -> str:
        """What became of this target, in plain words."""
        return text.story(self._entry(target), self._document)

    def to_dict(self) -> dict[str, Any]:
        """What `report.json` holds. Nodes go by the user's own ids."""
        return dict(self._document)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write `report.json`, `report.html` and `junit.xml`."""
        document = self._document
        contents = (
            json.dumps(document, ensure_ascii=False),
            pages.html(document),
            pages.junit(document),
        )
        for name, content in zip(FILES, contents, strict=True):
            write_atomically(Path(folder, name), content)

    @cached_property
    def _entries(self) -> dict[int | str, dict[str, Any]]:
        entries = self._document["targets"]
        by_id = {str(entry["target"]): entry for entry in entries}
        return {**by_id, **{entry["node"]: entry for entry in entries}}

    def _entry(self, target: int | str) -> dict[str, Any]:
        """A number is a node's index, and text is its id."""
        if (key := target if isinstance(target, str) else int(target)) not in self._entries:
            raise InputError(f"node {target} was not a target of this audit")
        return self._entries[key]

    @staticmethod
    def _row(entry: dict[str, Any]) -> dict[str, Any]:
        return {
            "target": entry["node"],
            "id": entry["target"],
            **{name: entry[name] for name in ("verdict", "queries", "degree")},
            "label": entry["class"],
            "attacked_label": entry["attacked_class"],
            "score": _or_nan(entry["score"]),
            "attacked_score": _or_nan(entry["attacked_score"]),
            "attack": entry["attack"],
            "fakes": len(entry["fakes"]),
            **{name: entry[name] for name in ("edges", "reason")},
        }

    def _frame(self, rows: list[dict[str, Any]], columns: list[str]) -> "DataFrame":
        from pandas import DataFrame

        has_ids = self._document["graph"]["has_ids"]
        return DataFrame(rows, columns=[name for name in columns if has_ids or name != "id"])


def _or_nan(value: float | None) -> float:
    """JSON has no NaN, so a report holds `None` in its place."""
    return math.nan if value is None else value
