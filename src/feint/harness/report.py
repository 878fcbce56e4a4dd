"""The result of an audit."""

import json
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from feint.core.edits import Edit
from feint.core.errors import InputError
from feint.core.files import write_atomically
from feint.core.graph import Graph
from feint.core.names import Names
from feint.core.verdict import Verdict
from feint.render import pages, text
from feint.render.rates import rate

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch_geometric.data import Data

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Outcome:
    """What became of one target."""

    target: int
    label: int
    degree: int
    verdict: Verdict
    queries: int = 0
    attack: str | None = None
    attacked_label: int | None = None
    edit: Edit | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Report:
    """Verdicts for every target, the fakes that evade, and what was assumed and checked.

    Attributes:
        threat: The threat, in sentences.
        checks: How the answers were obtained and checked, in sentences.
        path: How queries ran: `"overlay"`, `"neighbourhoods"` or `"full graph"`.
    """

    data: Any = field(repr=False)
    graph: Graph
    names: Names
    outcomes: list[Outcome]
    threat: list[str]
    checks: list[str]
    attacks: list[str]
    path: str
    threshold: float | None
    seed: int
    setup_queries: int
    seconds: float

    @property
    def queries(self) -> int:
        """Every query that the attacks made, set-up included."""
        return self.setup_queries + sum(outcome.queries for outcome in self.outcomes)

    @cached_property
    def counts(self) -> Counter[Verdict]:
        return Counter(outcome.verdict for outcome in self.outcomes)

    @property
    def clean_accuracy(self) -> float:
        return self._rates()["clean"]["share"]

    @property
    def attacked_accuracy(self) -> float:
        """The share of all targets that survived or were proved safe, from 0 to 1."""
        return self._rates()["attacked"]["share"]

    @property
    def proved_accuracy(self) -> float:
        return self._rates()["proved"]["share"]

    def __repr__(self) -> str:
        return text.summary(self._overview())

    def to_frame(self) -> "DataFrame":
        """One row a target."""
        rows = [self._row(outcome) for outcome in self.outcomes]
        return self._frame(rows, list(rows[0])).astype({"attacked_label": "Int64"})

    def edits_frame(self) -> "DataFrame":
        """One row a fake: its target, its non-zero columns and the nodes that it links."""
        rows = [
            {"target": outcome.target, "fake": number, **fake}
            for outcome in self.outcomes
            for number, fake in enumerate(self._fakes(outcome.edit))
        ]
        return self._frame(rows, ["target", "fake", "row", "links", "fake_links"])

    def edit(self, target: int) -> Edit:
        """The fakes that change this target's answer: their `rows` and `edges`."""
        outcome = self._outcome(target)
        if outcome.edit is None:
            raise InputError(f"target {target} has no edit: its verdict is {outcome.verdict}")
        return outcome.edit

    def attacked(self, target: int) -> "Data":
        """The clean graph with this target's fakes appended. They have label -1 and no mask."""
        from torch_geometric.data import Data

        edit = self.edit(target)
        graph, extras = edit.apply(self.graph), {}
        for name in ("y", "train_mask", "val_mask", "test_mask"):
            values = getattr(self.data, name, None)
            if isinstance(values, torch.Tensor) and len(values) == self.graph.size:
                filler = -1 if name == "y" and values.is_signed() else 0
                blank = values.new_full((len(edit.rows), *values.shape[1:]), filler)
                extras[name] = torch.cat([values, blank])
        return Data(x=graph.x, edge_index=graph.edge_index, **graph.edge_values, **extras)

    def explain(self, target: int) -> str:
        """What became of this target, in plain words."""
        return text.story(self._entry(self._outcome(target)))

    def to_dict(self) -> dict[str, Any]:
        """What `report.json` holds. Nodes go by the user's own ids."""
        return self._overview() | {"targets": [self._entry(each) for each in self.outcomes]}

    def save(self, folder: str | PathLike[str]) -> None:
        """Write `report.json`, `report.html` and `junit.xml`."""
        document = self.to_dict()
        for name, content in {
            "report.json": json.dumps(document, ensure_ascii=False, default=str),
            "report.html": pages.html(document),
            "junit.xml": pages.junit(document),
        }.items():
            write_atomically(Path(folder, name), content)

    @cached_property
    def _by_target(self) -> dict[int, Outcome]:
        return {outcome.target: outcome for outcome in self.outcomes}

    def _outcome(self, target: int) -> Outcome:
        if int(target) not in self._by_target:
            raise InputError(f"node {target} was not a target of this audit")
        return self._by_target[int(target)]

    def _rates(self) -> dict[str, dict[str, float]]:
        counts, total = self.counts, len(self.outcomes)
        return {
            "clean": rate(total - counts[Verdict.MISSED], total),
            "attacked": rate(counts[Verdict.SURVIVED] + counts[Verdict.PROVED], total),
            "proved": rate(counts[Verdict.PROVED], total),
        }

    def _overview(self) -> dict[str, Any]:
        found = Counter(outcome.attack for outcome in self.outcomes)
        return {
            "format": "feint-report",
            "version": FORMAT_VERSION,
            "accuracy": self._rates(),
            "verdicts": {verdict.value: self.counts[verdict] for verdict in Verdict},
            "evasions_by_attack": {name: found[name] for name in self.attacks},
            "threat": self.threat,
            "checks": self.checks,
            "path": self.path,
            "threshold": self.threshold,
            "seed": self.seed,
            "queries": self.queries,
            "setup_queries": self.setup_queries,
            "seconds": self.seconds,
        }

    def _row(self, outcome: Outcome) -> dict[str, Any]:
        fakes = self._fakes(outcome.edit)
        return {
            "target": outcome.target,
            "verdict": outcome.verdict.value,
            "queries": outcome.queries,
            "degree": outcome.degree,
            "label": outcome.label,
            "attacked_label": outcome.attacked_label,
            "attack": outcome.attack,
            "fakes": len(fakes),
            "edges": sum(len(fake["links"]) + len(fake["fake_links"]) for fake in fakes),
            "reason": outcome.reason,
        }

    def _entry(self, outcome: Outcome) -> dict[str, Any]:
        entry = self._row(outcome) | {
            "target": self.names.node(outcome.target),
            "label": self.names.label(outcome.label),
            "fakes": self._fakes(outcome.edit),
        }
        if outcome.edit is not None and outcome.attacked_label is not None:
            entry["attacked_label"] = self.names.label(outcome.attacked_label)
            for name, values in self.graph.edge_values.items():
                entry[name] = values[outcome.edit.like].tolist()
        return entry

    def _fakes(self, edit: Edit | None) -> list[dict[str, Any]]:
        """Each fake's non-zero columns and links. An edge between fakes is listed under one."""
        if edit is None:
            return []
        size, rows = self.graph.size, edit.rows.cpu().numpy()
        pairs = dict.fromkeys((max(pair), min(pair)) for pair in edit.edges.T.tolist())
        return [
            {
                "row": {self.names.columns[i]: float(row[i]) for i in row.nonzero()[0]},
                "links": [self.names.node(b) for a, b in pairs if a == fake and b < size],
                "fake_links": [b - size for a, b in pairs if a == fake and b >= size],
            }
            for fake, row in enumerate(rows, size)
        ]

    def _frame(self, rows: list[dict[str, Any]], columns: list[str]) -> "DataFrame":
        from pandas import DataFrame

        frame = DataFrame(rows, columns=columns)
        if self.names.ids is not None:
            frame.insert(1, "id", [self.names.node(row["target"]) for row in rows])
        return frame
