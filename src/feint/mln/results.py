"""What inference returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from feint.core.errors import InputError
from feint.mln.arrays import Floats, Ints, Mask, lookup
from feint.mln.evidence import TRUE
from feint.mln.problem import Problem

if TYPE_CHECKING:
    from pandas import DataFrame

Status = Literal["optimal", "feasible", "infeasible"]


class _Result:
    problem: Problem

    def to_frame(self, predicate: str | None = None) -> "DataFrame":
        """One row a queried atom that the evidence leaves open.

        For one predicate there is a column for each argument, named by its type. Otherwise there
        is one column `atom`, with its text.
        """
        from pandas import DataFrame, concat

        frames = []
        for asked, ids in self.problem.open_atoms():
            if predicate is None:
                frames.append(
                    DataFrame({"atom": self.problem.texts(asked, ids), **self._columns(ids)})
                )
            elif asked.pattern.predicate == predicate:
                types, value = asked.table.predicate.types, self.problem.dialect.to_value
                names = [
                    k if types.count(k) == 1 else f"{k}{types[: i + 1].count(k)}"
                    for i, k in enumerate(types)
                ]
                columns = (
                    list(map(value, each))
                    for each in self.problem.knowledge.constants(asked.table, ids)
                )
                return DataFrame(dict(zip(names, columns, strict=True)) | self._columns(ids))
        if predicate is not None:
            raise InputError(f"{predicate} was not queried")
        return concat(frames, ignore_index=True) if frames else DataFrame({"atom": []})

    def _columns(self, ids: Ints) -> dict[str, Any]:
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class MapResult(_Result):
    """The most probable world.

    Attributes:
        status: `optimal` is proved. If `feasible`, `bound` says how far off it may be.
        value: Its penalty: each soft formula's weight times its false groundings. Lower is better.
        bound: No world has a lower penalty.
        conflict: If `infeasible`, hard rules that cannot all hold.
    """

    problem: Problem
    status: Status
    value: float
    bound: float
    true_ids: Ints
    conflict: list[str] = field(default_factory=list)

    @property
    def gap(self) -> float:
        return 0.0 if self.value == self.bound else self.value - self.bound

    def __repr__(self) -> str:
        if self.status == "infeasible":
            return conflict_message(self.conflict)
        text = f"{self.status}: penalty {self.value:.3f}, bound {self.bound:.3f}"
        return text if self.status == "optimal" else f"{text}, gap {self.gap:.3f}"

    def true_atoms(self, with_evidence: bool = False) -> list[str]:
        """The queried atoms that are true, as the dialect writes them."""
        self._check()
        stated = [
            t.ids[t.states == TRUE] for t in self.problem.knowledge.tables.values() if with_evidence
        ]
        pairs = self.problem.asked_atoms(np.sort(np.concatenate([self.true_ids, *stated])))
        return [text for asked, ids in pairs for text in self.problem.texts(asked, ids)]

    def to_dict(self) -> dict[str, bool]:
        """The truth of each queried atom that the evidence leaves open."""
        return {
            text: truth
            for asked, ids in self.problem.open_atoms()
            for text, truth in zip(
                self.problem.texts(asked, ids), self._columns(ids)["truth"].tolist(), strict=True
            )
        }

    def _columns(self, ids: Ints) -> dict[str, Any]:
        self._check()
        return {"truth": lookup(ids, self.true_ids)[1]}

    def _check(self) -> None:
        if self.status == "infeasible":
            raise InputError(repr(self))


@dataclass(frozen=True, repr=False)
class Marginals(_Result):
    """The probability of each queried atom: exact, or else by MC-SAT with a standard error."""

    problem: Problem
    ids: Ints
    probabilities: Floats
    errors: Floats
    sampled: Mask

    @property
    def exact(self) -> bool:
        return not self._asked("sampled").any()

    def __repr__(self) -> str:
        sampled = self._asked("sampled")
        if not sampled.any():
            return f"exact: {len(sampled):,} atoms, by variable elimination"
        return (
            f"sampled: {sampled.sum():,} atoms by MC-SAT, with standard errors up to "
            f"{self._asked('error').max():.4f}; {(~sampled).sum():,} exact"
        )

    def to_dict(self) -> dict[str, float]:
        """The probability of each queried atom that the evidence leaves open."""
        texts = [text for pair in self.problem.open_atoms() for text in self.problem.texts(*pair)]
        return dict(zip(texts, self._asked("probability").tolist(), strict=True))

    def _asked(self, column: str) -> Any:
        return np.concatenate(
            [
                self._columns(self.ids[:0])[column],
                *(self._columns(ids)[column] for _, ids in self.problem.open_atoms()),
            ]
        )

    def _columns(self, ids: Ints) -> dict[str, Any]:
        """An atom that no rule mentions is as likely true as false."""
        place, found = lookup(ids, self.ids)
        place = np.where(found, place, len(self.ids))
        return {
            "probability": np.append(self.probabilities, 0.5)[place],
            "error": np.append(self.errors, 0)[place],
            "sampled": np.append(self.sampled, False)[place],
        }


def conflict_message(rules: list[str]) -> str:
    return "\n  ".join(
        ["infeasible: given the evidence, these hard rules cannot all hold:", *rules]
    )
