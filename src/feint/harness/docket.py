"""Where each target stands in an audit."""

from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor

from feint.core.edits import Edits
from feint.oracle.calibration import Setting


@dataclass(frozen=True)
class Docket:
    """One entry a target.

    Attributes:
        edits: The smallest evasion of each target that has a finder, or else its closest miss.
        reasons: By target, why it is neither evaded nor proved.
        stage: How many attacks of the suite are done with it.
        spent: Its queries in those.
        unfinished: Its queries in an attack that time cut short.
        finder: The place in the suite of the attack that evaded it, or -1.
        found_after: Its queries until then.
        outputs: [targets, outputs] The model's, under its edit. NaN if it has none.
        confirmed_by: The `Way` in which that edit was replayed.
        moved: Whether any edit changed its outputs.
        spot_checks: How many of its queries were repeated elsewhere.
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
    outputs: Tensor
    confirmed_by: Tensor
    moved: Tensor
    spot_checks: Tensor

    @classmethod
    def fresh(cls, setting: Setting, targets: Tensor) -> Self:
        counts = ("stage", "spent", "unfinished", "found_after", "confirmed_by", "spot_checks")
        flags = ("failed", "proved", "moved")
        return cls(
            edits=setting.rules.blank(targets),
            reasons={},
            finder=torch.full_like(targets, -1),
            outputs=torch.full_like(setting.victim.clean[targets], torch.nan),
            **{name: torch.zeros_like(targets) for name in counts},
            **{name: torch.zeros_like(targets, dtype=torch.bool) for name in flags},
        )

    @property
    def targets(self) -> Tensor:
        return self.edits.targets

    def __getitem__(self, places: Tensor) -> "Docket":
        reasons = {t: self.reasons[t] for t in self.targets[places].tolist() if t in self.reasons}
        return Docket(
            self.edits[places], reasons, *(each[places] for each in self.columns.values())
        )

    def __setitem__(self, places: Tensor, other: "Docket") -> None:
        self.edits[places] = other.edits
        self.reasons.update(other.reasons)
        for name, column in self.columns.items():
            column[places] = getattr(other, name)

    @property
    def columns(self) -> dict[str, Tensor]:
        return {each.name: getattr(self, each.name) for each in fields(self)[2:]}
