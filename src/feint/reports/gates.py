"""Whether a report, or a change between two, passes a gate in CI."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from feint.core.errors import InputError
from feint.reports.comparison import Comparison
from feint.reports.headline import class_name
from feint.reports.rates import Tally, by_class

_ROUNDING = 1e-9


class Outcome(IntEnum):
    """The values are exit codes."""

    PASSED = 0
    FAILED = 1
    UNDECIDED = 3


@dataclass(frozen=True)
class Decision:
    outcome: Outcome = Outcome.PASSED
    reason: str = ""


def audit_gate(document: dict[str, Any], least: float | None) -> Decision:
    """`least` is in percent. Without one, only `unknown` targets keep an audit from passing."""
    everyone = Tally(**document["verdicts"])
    if least is None:
        return Decision(Outcome.UNDECIDED if everyone.unknown else Outcome.PASSED)
    decisions, groups = _of_one_answer(document), {"all targets": everyone}
    if len(document["classes"]) == 2 and document["threshold"] is None:
        tallies = by_class(document["targets"])
        groups = {class_name(document, key): tally for key, tally in tallies.items()}
    for name, tally in groups.items():
        held, unknown = (100 * count / tally.total for count in (tally.held, tally.unknown))
        reason = f"{held:.1f}% of {name} hold under attack, and {least:g}% must"
        decisions.append(_decided(least - held, 0, unknown, reason))
    return _worst(decisions)


def comparison_gate(comparison: Comparison, most: float) -> Decision:
    """`most` is in points. Raises `InputError` unless the two threats are alike."""
    if comparison.differences:
        raise InputError(
            "--fail-over needs two audits under the same threat, and these differ in "
            + "; ".join(comparison.differences)
        )
    decisions = _of_one_answer(comparison.documents[1])
    for name, (old, new) in comparison.groups.items():
        point = 100 / old.total
        fall = point * (old.held - new.held)
        reason = f"the share of {name} that hold under attack fell by {fall:.1f} points"
        decisions.append(_decided(fall - most, point * old.unknown, point * new.unknown, reason))
        fall = point * (old.right - new.right)
        reason = f"the share of {name} that are right with no attack fell by {fall:.1f} points"
        decisions.append(_decided(fall - most, 0, 0, reason))
    for name, (before, after) in comparison.quality.items():
        loss = 100 * (before - after if name == "recall" else after - before)
        way = "fell" if name == "recall" else "rose"
        decisions.append(_decided(loss - most, 0, 0, f"{name} {way} by {loss:.1f} points"))
    return _worst(decisions)


def _of_one_answer(document: dict[str, Any]) -> list[Decision]:
    if document["only_answer"] is None:
        return []
    return [Decision(Outcome.FAILED, "the model gives every held-out node the same answer")]


def _decided(excess: float, could_grow: float, could_shrink: float, reason: str) -> Decision:
    """`excess` is how far past the limit a figure is. `unknown` targets could change it."""
    if excess + could_grow <= _ROUNDING:
        return Decision()
    if excess - could_shrink > _ROUNDING:
        return Decision(Outcome.FAILED, reason)
    return Decision(Outcome.UNDECIDED, f"{reason}, but unknown targets could change that")


def _worst(decisions: list[Decision]) -> Decision:
    order = [Outcome.FAILED, Outcome.UNDECIDED, Outcome.PASSED]
    return min(decisions, key=lambda each: order.index(each.outcome))
