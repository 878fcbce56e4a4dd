"""Where each target stands in an audit, and that on disk so that a killed audit can go on."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from feint.core.edits import Edits, Rows
from feint.core.rules import Rules
from feint.core.weights import load_weights, save_weights
from feint.oracle.victim import Victim

_KIND, _VERSION = "checkpoint", 1


@dataclass(frozen=True)
class Docket:
    """One entry a target.

    Attributes:
        edits: The smallest evasion of each target that has a finder.
        reasons: By target, why it is neither evaded nor proved.
        stage: How many attacks of the suite are done with it.
        spent: Its queries in those.
        unfinished: Its queries in an attack that time cut short.
        finder: The place in the suite of the attack that evaded it, or -1.
        found_after: Its queries until then.
    """

    edits: Edits
    reasons: dict[int, str]
    stage: Tensor
    spent: Tensor
    unfinished: Tensor
    failed: Tensor
    proved: Tensor
    finder: Tensor
    found_after: Tensor
    new_labels: Tensor

    @classmethod
    def fresh(cls, rules: Rules, targets: Tensor) -> Self:
        zero = torch.zeros_like(targets)
        columns = zero, zero, zero, zero > 0, zero > 0, zero - 1, zero, zero - 1
        return cls(rules.blank(targets), {}, *(each.clone() for each in columns))

    @property
    def targets(self) -> Tensor:
        return self.edits.targets

    def __getitem__(self, places: Tensor) -> "Docket":
        reasons = {t: self.reasons[t] for t in self.targets[places].tolist() if t in self.reasons}
        return Docket(
            self.edits[places], reasons, *(each[places] for each in self._columns.values())
        )

    def __setitem__(self, places: Tensor, other: "Docket") -> None:
        self.edits[places] = other.edits
        self.reasons.update(other.reasons)
        for name, column in self._columns.items():
            column[places] = getattr(other, name)

    @property
    def _columns(self) -> dict[str, Tensor]:
        return {each.name: getattr(self, each.name) for each in fields(self)[2:]}


@dataclass(frozen=True)
class Checkpoint:
    """A file that serves only the audit that wrote it.

    Attributes:
        digest: Of the graph, the weights and the settings.
        answers: The model's answers to some edits, which tell apart models that hide their weights.
    """

    path: Path
    victim: Victim
    digest: str
    answers: Tensor

    def save(self, docket: Docket, setup_queries: int) -> None:
        edits = docket.edits
        tensors = docket._columns | {
            "targets": edits.targets,
            "links": edits.links,
            "like": edits.like,
        }
        tensors |= {
            "columns": edits.rows.columns,
            "values": edits.rows.values,
            "answers": self.answers,
        }
        facts = {"digest": self.digest, "reasons": docket.reasons, "setup_queries": setup_queries}
        save_weights(self.path, tensors, _KIND, _VERSION, facts)

    def load(self) -> tuple[Docket, int] | None:
        """`None` if the file is another audit's. Raises if it is no checkpoint at all."""
        tensors, facts = load_weights(self.path, _KIND, _VERSION)
        tensors = {name: each.to(self.answers.device) for name, each in tensors.items()}
        if (
            facts["digest"] != self.digest
            or self.victim.differ(tensors.pop("answers"), self.answers).any()
        ):
            return None
        rows = Rows(tensors.pop("columns"), tensors.pop("values"))
        edits = Edits(tensors.pop("targets"), rows, tensors.pop("links"), tensors.pop("like"))
        tensors["unfinished"].zero_()
        reasons = {int(target): reason for target, reason in facts["reasons"].items()}
        return Docket(edits, reasons, **tensors), facts["setup_queries"]
