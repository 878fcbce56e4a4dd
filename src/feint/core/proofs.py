"""What a model offers if it can be searched exhaustively."""

import math
from dataclasses import dataclass
from inspect import isroutine
from typing import Protocol

from torch.nn import Module

from feint.core.edits import Edits


@dataclass(frozen=True)
class Finding:
    """An edit that should flip the target, a proof that none can, or why there is neither."""

    edit: Edits | None = None
    proved: bool = False
    reason: str = "the search for a proof reached its limit"


class Prover(Protocol):
    """A model's method `prover(rules, threshold)` gives one, or raises `NotUnderstoodError`.

    Attributes:
        goes_first: Whether it settles targets faster than gradients do.
    """

    name: str
    goes_first: bool

    def examine(self, target: int, label: int, deadline: float) -> Finding: ...


class NotUnderstoodError(Exception):
    """No proof is possible for this model. The message says why, as in 'it uses GATConv'."""


def threshold_logit(threshold: float) -> float:
    """For a score that went through a sigmoid. Near 1, rounding is larger than a proof's margin."""
    if not 1e-30 < threshold < 0.999:
        raise NotUnderstoodError("its score is too flat around the threshold")
    return math.log(threshold / (1 - threshold))


def check_unaltered(module: Module) -> None:
    """A hook or a replaced method can make a module do anything, whatever its class."""
    for name, value in vars(module).items():
        hooked = "forward" in name and name.endswith("hooks") and len(value)
        if hooked or isroutine(getattr(type(module), name, None)):
            raise NotUnderstoodError(f"its {type(module).__name__} has a hook or a replaced method")
