"""Shares with their uncertainty, for all targets and for each true class."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from feint.reports.records import UNLABELLED

_Z_95 = 1.959964


def rate(count: int, total: int) -> dict[str, float]:
    """A share with its 95% Wilson interval."""
    share, room = count / total, _Z_95**2 / total
    centre = (share + room / 2) / (1 + room)
    half = math.sqrt(room * share * (1 - share) + room**2 / 4) / (1 + room)
    return {"share": share, "low": max(centre - half, 0.0), "high": min(centre + half, 1.0)}


@dataclass(frozen=True)
class Tally:
    """How many of some targets have each verdict."""

    missed: int = 0
    evaded: int = 0
    proved: int = 0
    survived: int = 0
    unknown: int = 0

    @classmethod
    def of(cls, entries: Iterable[dict[str, Any]]) -> Self:
        return cls(**Counter(entry["verdict"] for entry in entries))

    @property
    def total(self) -> int:
        return self.missed + self.right

    @property
    def right(self) -> int:
        """Before any attack."""
        return self.evaded + self.unknown + self.held

    @property
    def held(self) -> int:
        return self.proved + self.survived

    def rates(self) -> dict[str, dict[str, float]]:
        counts = {"clean": self.right, "attacked": self.held, "proved": self.proved}
        return {name: rate(count, self.total) for name, count in counts.items()}

    def shares(self) -> dict[str, float]:
        return {name: each["share"] for name, each in self.rates().items()}


def by_class(entries: Iterable[dict[str, Any]]) -> dict[int, Tally]:
    """In order of class. Targets whose true class is not known come last, as `UNLABELLED`."""
    groups = defaultdict(list)
    for entry in entries:
        groups[UNLABELLED if entry["true_class"] is None else entry["true_class"]].append(entry)
    return {key: Tally.of(groups[key]) for key in sorted(groups, key=lambda k: (k < 0, k))}


def worst_first(tallies: dict[int, Tally]) -> list[int]:
    """The labelled classes, from the one that may hold least. Of equals, the rarer comes first."""

    def standing(key: int) -> tuple[float, int]:
        tally = tallies[key]
        return (tally.held + tally.unknown) / tally.total, tally.total

    return sorted((key for key in tallies if key != UNLABELLED), key=standing)
