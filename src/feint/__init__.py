"""Audit, prove and harden graph classifiers against adversaries who add fake nodes."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from feint.core.errors import FeintError, InputError, ModelError
    from feint.core.threat import Threat
    from feint.data.loading import load_graph
    from feint.defences.harden import harden
    from feint.harness.audit import audit
    from feint.harness.replay import replay
    from feint.reports.comparison import compare
    from feint.reports.report import Report

__version__ = "0.2.0"
__all__ = [
    "FeintError",
    "InputError",
    "ModelError",
    "Report",
    "Threat",
    "audit",
    "compare",
    "harden",
    "load_graph",
    "replay",
]

# Names load on first use, so that importing feint does not import torch.
_HOMES = {
    "FeintError": "core.errors",
    "InputError": "core.errors",
    "ModelError": "core.errors",
    "Report": "reports.report",
    "Threat": "core.threat",
    "audit": "harness.audit",
    "compare": "reports.comparison",
    "harden": "defences.harden",
    "load_graph": "data.loading",
    "replay": "harness.replay",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'feint' has no attribute {name!r}")
    return getattr(import_module(f"feint.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
