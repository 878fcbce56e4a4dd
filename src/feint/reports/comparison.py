"""Two reports side by side, on the targets that both have."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from feint.core.errors import InputError
from feint.core.plural import counted
from feint.reports.rates import accuracies
from feint.reports.report import Report
from feint.reports.text import listed, printable

_HELD, _LOST = {"survived", "proved"}, {"evaded", "missed"}


@dataclass(frozen=True, repr=False)
class Comparison:
    """Attributes:
    old, new: Clean, attacked and proved accuracy on the shared targets.
    lost, gained: The ids of targets that held in only the old report, and in only the new one.
    unknown: How many shared targets are `unknown` in each.
    """

    targets: int
    old: dict[str, float]
    new: dict[str, float]
    lost: list[Any]
    gained: list[Any]
    unknown: tuple[int, int]
    warnings: list[str]

    @property
    def p_value(self) -> float:
        """McNemar's exact test: how often chance alone would split lost and gained so unevenly."""
        changed, fewer = len(self.lost) + len(self.gained), min(len(self.lost), len(self.gained))
        whole = math.lgamma(changed + 1) - changed * math.log(2)
        tail = (whole - math.lgamma(k + 1) - math.lgamma(changed - k + 1) for k in range(fewer + 1))
        return min(2 * sum(map(math.exp, tail)), 1.0)

    def __repr__(self) -> str:
        change = len(self.gained) - len(self.lost)
        verdict = "better" if change > 0 else "worse" if change else "no different"
        sure = "more than chance explains" if self.p_value < 0.05 else "chance could explain that"
        lines = [
            f"Under attack the new model is {verdict} on {counted(self.targets, 'shared target')}: "
            f"it loses {len(self.lost):,} and gains {len(self.gained):,}"
            + (f"; {sure} (p = {self.p_value:.2g})." if change else "."),
            "",
            f"  {'':<19}{'old':>6}  {'new':>6}  {'points':>7}",
        ]
        for name, old in self.old.items():
            new = self.new[name]
            lines.append(
                f"  {name + ' accuracy':<19}{old:6.1%}  {new:6.1%}  {100 * (new - old):+7.1f}"
            )
        for title, ids in (("Lost", self.lost), ("Gained", self.gained)):
            lines += ["", f"{title}: {listed(list(map(printable, ids)))}"] * bool(ids)
        return "\n".join([*lines, *(f"\n{each}" for each in self.warnings)])


def compare(old: Report, new: Report) -> Comparison:
    """Targets are matched by id."""
    documents = old.to_dict(), new.to_dict()
    before, after = ({str(e["target"]): e for e in each["targets"]} for each in documents)
    if not (shared := [name for name in before if name in after]):
        raise InputError("the two reports have no target in common")
    pairs = [
        (before[name]["target"], before[name]["verdict"], after[name]["verdict"]) for name in shared
    ]
    counts = [Counter(pair[side] for pair in pairs) for side in (1, 2)]
    shares = [{name: each["share"] for name, each in accuracies(side).items()} for side in counts]
    warnings = []
    if differing := [
        name
        for name in ("budget", "access", "goal", "attacks")
        if documents[0][name] != documents[1][name]
    ]:
        warnings.append(
            f"The audits differ in their {' and '.join(differing)}, so this is not like for like."
        )
    if left_out := len(before) + len(after) - 2 * len(shared):
        warnings.append(f"Left out: {counted(left_out, 'target')} in only one report.")
    unknown = counts[0]["unknown"], counts[1]["unknown"]
    if any(unknown):
        warnings.append("Unknown: {:,} in the old report and {:,} in the new.".format(*unknown))
    lost = [name for name, was, now in pairs if was in _HELD and now in _LOST]
    gained = [name for name, was, now in pairs if was in _LOST and now in _HELD]
    return Comparison(len(shared), shares[0], shares[1], lost, gained, unknown, warnings)
