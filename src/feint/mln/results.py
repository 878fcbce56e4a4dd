"""What inference returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from feint.core.errors import InputError
from feint.core.plural import counted
from feint.mln.arrays import Ints, lookup
from feint.mln.evidence import TRUE
from feint.mln.problem import Problem

if TYPE_CHECKING:
    from pandas import DataFrame

    from feint.mln.explanation import Explanation
    from feint.mln.solvers.probabilities import Probabilities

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
                    DataFrame({"atom": self.problem.texts(asked, ids), **self.columns(ids)})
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
                return DataFrame(dict(zip(names, columns, strict=True)) | self.columns(ids))
        if predicate is not None:
            raise InputError(f"{predicate} was not queried")
        return concat(frames, ignore_index=True) if frames else DataFrame({"atom": []})

    def columns(self, ids: Ints) -> dict[str, Any]:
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
        text = f"{self.status}: penalty {_shown(self.value)}, bound {_shown(self.bound)}"
        return text if self.status == "optimal" else f"{text}, gap {_shown(self.gap)}"

    def true_atoms(self, with_evidence: bool = False) -> list[str]:
        """The queried atoms that are true, as the dialect writes them."""
        self._check()
        stated = [
            t.ids[t.states == TRUE] for t in self.problem.knowledge.tables.values() if with_evidence
        ]
        pairs = self.problem.asked_atoms(np.sort(np.concatenate([self.true_ids, *stated])))
        return [text for asked, ids in pairs for text in self.problem.texts(asked, ids)]

    def explain(self, atom: str) -> "Explanation":
        """The ground rules that hold this atom where it is, and those that pull the other way."""
        from feint.mln.explanation import explain

        self._check()
        return explain(self.problem, self.true_ids, atom)

    def to_dict(self) -> dict[str, bool]:
        """The truth of each queried atom that the evidence leaves open."""
        return {
            text: truth
            for asked, ids in self.problem.open_atoms()
            for text, truth in zip(
                self.problem.texts(asked, ids), self.columns(ids)["truth"].tolist(), strict=True
            )
        }

    def columns(self, ids: Ints) -> dict[str, Any]:
        self._check()
        return {"truth": lookup(ids, self.true_ids)[1]}

    def _check(self) -> None:
        if self.status == "infeasible":
            raise InputError(repr(self))


@dataclass(frozen=True, repr=False)
class Marginals(_Result):
    """The probability of each queried atom: exact, or else sampled with a standard error."""

    problem: Problem
    ids: Ints
    found: "Probabilities"

    @property
    def exact(self) -> bool:
        return self.converged and not self._asked("sampled").any()

    @property
    def converged(self) -> bool:
        """Whether every queried atom is exact, or was sampled by chains that converged."""
        return bool(self._asked("converged").all())

    def __repr__(self) -> str:
        sampled, converged = self._asked("sampled"), self._asked("converged")
        if not converged.all():
            return (
                f"did not converge: {'; '.join(self.found.reasons)}. {(~converged).sum():,} of "
                f"{len(converged):,} atoms may be off by up to {self._asked('error').max():.4f}. "
                "Allow more time, or more steps if they were limited"
            )
        if not sampled.any():
            return f"exact: {counted(len(sampled), 'atom')}, by variable elimination"
        return (
            f"sampled: {sampled.sum():,} atoms converged, with standard errors up to "
            f"{self._asked('error').max():.4f}, R-hat up to {np.nanmax(self._asked('r_hat')):.3f} "
            f"and effective sample sizes from {np.nanmin(self._asked('ess')):,.0f}; "
            f"{(~sampled).sum():,} exact"
        )

    def to_dict(self) -> dict[str, float]:
        """The probability of each queried atom that the evidence leaves open."""
        texts = [text for pair in self.problem.open_atoms() for text in self.problem.texts(*pair)]
        return dict(zip(texts, self._asked("probability").tolist(), strict=True))

    def _asked(self, column: str) -> Any:
        return self._asked_columns[column]

    @cached_property
    def _asked_columns(self) -> dict[str, Any]:
        asked = [ids for _, ids in self.problem.open_atoms()]
        return self.columns(np.concatenate([self.ids[:0], *asked]))

    def columns(self, ids: Ints) -> dict[str, Any]:
        """An atom that no rule mentions has even odds, unless its block rules it out."""
        place, mentioned = lookup(ids, self.ids)
        place = np.where(mentioned, place, len(self.ids))
        found = self.found
        is_possible = ~self.problem.knowledge.is_ruled_out(ids)
        return {
            "probability": np.append(found.means, 0.5)[place] * is_possible,
            "error": np.append(found.errors, 0)[place],
            "sampled": np.append(found.sampled, False)[place],
            "converged": np.append(found.converged, True)[place],
            "r_hat": np.append(found.r_hat, np.nan)[place],
            "ess": np.append(found.effective_samples, np.nan)[place],
        }


def _shown(penalty: float) -> str:
    return f"{penalty:.3g}" if 0 < abs(penalty) < 0.01 else f"{penalty:.3f}"


def conflict_message(rules: list[str]) -> str:
    return "\n  ".join(
        ["infeasible: given the evidence, these hard rules cannot all hold:", *rules]
    )
