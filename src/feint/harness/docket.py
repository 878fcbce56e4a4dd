"""Where each target stands in an audit."""

from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor

from feint.core.edits import Edits
from feint.core.rules import Rules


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
