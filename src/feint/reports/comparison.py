"""Two reports side by side, on the targets that both have."""

import math
from dataclasses import dataclass
from typing import Any

from feint.core.errors import InputError
from feint.core.plural import counted
from feint.reports import likeness
from feint.reports.headline import class_name, proved_against
from feint.reports.rates import Tally, by_class
from feint.reports.report import Report
from feint.reports.text import Document, figure_names, listed, printable

_HELD, _LOST = {"survived", "proved"}, {"evaded", "missed"}


@dataclass(frozen=True, repr=False)
class Comparison:
    """Attributes:
    old, new: Clean, attacked and proved accuracy on the shared targets.
    lost, gained: The ids of targets that held in only the old report, and in only the new one.
    unknown: How many shared targets are `unknown` in each.
    differences: The fields of the threat in which the two audits differ.
    groups: Each report's verdicts for what a gate tests: each of two classes, or all targets.
    quality: Each report's recall and false-positive rate on held-out nodes, if both have them.
    """

    targets: int
    old: dict[str, float]
    new: dict[str, float]
    lost: list[Any]
    gained: list[Any]
    unknown: tuple[int, int]
    warnings: list[str]
    differences: list[str]
    groups: dict[str, tuple[Tally, Tally]]
    quality: dict[str, tuple[float, float]]
    documents: tuple[Document, Document]

    @property
    def p_value(self) -> float:
        """McNemar's exact test: how often chance alone would split lost and gained so unevenly."""
        changed, fewer = len(self.lost) + len(self.gained), min(len(self.lost), len(self.gained))
        whole = math.lgamma(changed + 1) - changed * math.log(2)
        tail = (whole - math.lgamma(k + 1) - math.lgamma(changed - k + 1) for k in range(fewer + 1))
        return min(2 * sum(map(math.exp, tail)), 1.0)

    def __repr__(self) -> str:
        old, new = self.documents
        titles, figures = figure_names(new), dict[str, tuple[float, float]]()
        for name in ("clean", "attacked", *(["proved"] if self._both_tried_proofs else [])):
            figures[titles[name]] = self.old[name], self.new[name]
        for group, tallies in self.groups.items() if len(self.groups) > 1 else ():
            before, after = (each.shares() for each in tallies)
            for name in ("clean", "attacked"):
                figures[f"{printable(group)}, {name}"] = before[name], after[name]
        figures |= {
            f"held-out {name.removeprefix('the ')}": pair for name, pair in self.quality.items()
        }
        width = max(map(len, figures)) + 2
        lines = [self._headline(), "", f"  {'':<{width}}{'old':>6}  {'new':>6}  {'points':>7}"]
        for title, (was, now) in figures.items():
            lines.append(f"  {title:<{width}}{was:6.1%}  {now:6.1%}  {100 * (now - was):+7.1f}")
        if self._both_tried_proofs:
            against = dict.fromkeys(map(proved_against, (old, new)))
            lines += ["", f"Proofs are against {', then '.join(against)}."]
        for title, ids in (("Lost", self.lost), ("Gained", self.gained)):
            lines += ["", f"{title}: {listed(list(map(printable, ids)))}"] * bool(ids)
        return "\n".join([*lines, *(f"\n{each}" for each in self.warnings)])

    @property
    def _both_tried_proofs(self) -> bool:
        return all(each["proof_tried"] for each in self.documents)

    def _headline(self) -> str:
        change = len(self.gained) - len(self.lost)
        verdict = "better" if change > 0 else "worse" if change else "no different"
        sure = "more than chance explains" if self.p_value < 0.05 else "chance could explain that"
        sentences = ["The threats differ, so this is not like for like."] * bool(self.differences)
        if any(self.unknown):
            sentences.append("An audit is unfinished.")
        if self.documents[1]["only_answer"] is not None:
            sentences.append("The new model gives every held-out node the same answer.")
        for name, (was, now) in self.groups.items() if len(self.groups) > 1 else ():
            if now.held < was.held:
                sentences.append(
                    f"Of {printable(name)}, {now.held / now.total:.1%} hold under attack, "
                    f"down from {was.held / was.total:.1%}."
                )
        for name, (before, after) in self.quality.items():
            if after < before if name == "recall" else after > before:
                sentences.append(f"With no attack, {name} goes from {before:.1%} to {after:.1%}.")
        sentences.append(
            f"Under attack the new model is {verdict} on {counted(self.targets, 'shared target')}: "
            f"it loses {len(self.lost):,} and gains {len(self.gained):,}"
            + (f"; {sure} (p = {self.p_value:.2g})." if change else ".")
        )
        return " ".join(sentences)


def compare(old: Report, new: Report) -> Comparison:
    """Targets are matched by id."""
    documents = old.to_dict(), new.to_dict()
    before, after = ({str(e["target"]): e for e in each["targets"]} for each in documents)
    if not (pairs := [(before[name], after[name]) for name in before if name in after]):
        raise InputError("the two reports have no target in common")
    was, now = (Tally.of(side) for side in zip(*pairs, strict=True))
    differences, warnings = likeness.differences(*documents), likeness.caveats(*documents)
    if differences:
        warnings.insert(0, f"The audits differ in {'; '.join(differences)}.")
    if left_out := len(before) + len(after) - 2 * len(pairs):
        warnings.append(f"Left out: {counted(left_out, 'target')} in only one report.")
    if was.unknown or now.unknown:
        warnings.append(
            f"Unknown: {was.unknown:,} in the old report and {now.unknown:,} in the new."
        )
    return Comparison(
        targets=len(pairs),
        old=was.shares(),
        new=now.shares(),
        lost=[a["target"] for a, b in pairs if a["verdict"] in _HELD and b["verdict"] in _LOST],
        gained=[a["target"] for a, b in pairs if a["verdict"] in _LOST and b["verdict"] in _HELD],
        unknown=(was.unknown, now.unknown),
        warnings=warnings,
        differences=differences,
        groups=_groups(documents[1], pairs) or {"all targets": (was, now)},
        quality=_quality(*documents),
        documents=documents,
    )


def _groups(
    new: Document, pairs: list[tuple[Document, Document]]
) -> dict[str, tuple[Tally, Tally]]:
    """With two classes and no threshold, each true class: the new report's, if it has one."""
    if len(new["classes"]) != 2 or new["threshold"] is not None:
        return {}
    classes = [a["true_class"] if b["true_class"] is None else b["true_class"] for a, b in pairs]
    was, now = (
        by_class(entry | {"true_class": key} for entry, key in zip(side, classes, strict=True))
        for side in zip(*pairs, strict=True)
    )
    return {class_name(new, min(key, 1)): (was[key], now[key]) for key in now}


def _quality(old: Document, new: Document) -> dict[str, tuple[float, float]]:
    titles = {"recall": "recall", "false_positive_rate": "the false-positive rate"}
    before, after = (each["quality"] or {} for each in (old, new))
    return {
        title: (before[name], after[name])
        for name, title in titles.items()
        if None not in (before.get(name), after.get(name))
    }
