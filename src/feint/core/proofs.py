"""What a model offers if it can be searched exhaustively."""

import math
from dataclasses import dataclass
from inspect import isfunction, isroutine
from typing import Protocol

from torch.nn import Module
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

from feint.core.edits import Edits

_CALLED_METHODS = {"forward", "message", "update", "tally", "logits", "prepared"}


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


def check_unaltered(module: Module, own_global_hooks: int = 0) -> None:
    """A hook or a replaced method can make a module do anything, whatever its class."""
    if len(_global_forward_hooks) + len(_global_forward_pre_hooks) > own_global_hooks:
        raise NotUnderstoodError("a hook is registered for all modules")
    for part in module.modules():
        title = type(part).__name__
        for name, value in vars(part).items():
            hooked = "forward" in name and name.endswith("hooks") and len(value)
            if hooked or isroutine(getattr(type(part), name, None)):
                raise NotUnderstoodError(f"its {title} has a hook or a replaced method")
        for kind in type(part).__mro__:
            for name, value in vars(kind).items():
                if name in _CALLED_METHODS and not _is_written_in(kind, name, value):
                    raise NotUnderstoodError(f"its {title} has a replaced method, {name}")


def _is_written_in(kind: type, name: str, method: object) -> bool:
    """Whether the method is the class's own. PyG generates some, in modules named after it."""
    if not isfunction(method):
        return False
    home = method.__globals__.get("__name__", "")
    if kind is Module:
        return home == kind.__module__
    return home.startswith(kind.__module__) and method.__code__.co_name == name
