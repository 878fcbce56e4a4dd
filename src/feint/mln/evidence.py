"""Facts about one world, as text constants."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feint.core.errors import InputError
from feint.mln.logic import NUMERIC_TYPES
from feint.mln.program import Program, Rule

FALSE, TRUE, UNKNOWN = 0, 1, 2


@dataclass(frozen=True)
class Facts:
    """Some atoms of one predicate, with one list for each argument."""

    predicate: str
    columns: Sequence[Sequence[str]]
    states: NDArray[np.int8]
    source: str
    lines: Sequence[int]


@dataclass
class Evidence:
    """Facts, further constants by type, and the unit rules that soft evidence stands for."""

    facts: list[Facts] = field(default_factory=list)
    domains: dict[str, list[str]] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)

    @classmethod
    def merged(cls, parts: Sequence["Evidence"]) -> Self:
        whole = cls()
        for part in parts:
            whole.facts += part.facts
            whole.rules += part.rules
            for kind, constants in part.domains.items():
                whole.domains.setdefault(kind, []).extend(constants)
        return whole

    @classmethod
    def from_frames(cls, program: Program, frames: Mapping[str, Any]) -> Self:
        """One data frame a predicate: a column for each argument, and perhaps one named `truth`."""
        evidence = cls()
        for name, frame in frames.items():
            source, columns = f"the frame for {name}", [c for c in frame.columns if c != "truth"]
            try:
                program.predicate(name, len(columns))
            except ValueError as error:
                raise InputError(f"{source}: {error}") from error
            if (gaps := frame[columns].isna().any(axis=1).to_numpy()).any():
                raise InputError(f"{source}: row {gaps.argmax() + 1} lacks an argument")
            states = np.full(len(frame), TRUE, np.int8)
            if "truth" in frame.columns:
                known = frame["truth"].notna().to_numpy()
                if not frame["truth"][known].isin([0, 1]).all():
                    raise InputError(f"{source}: truth must hold true, false or missing values")
                states[known], states[~known] = frame["truth"][known].astype(int), UNKNOWN
            constants = [
                list(map(str if kind in NUMERIC_TYPES else program.dialect.from_value, values))
                for column, kind in zip(columns, program.predicates[name].types, strict=True)
                for values in [frame[column].tolist()]
            ]
            evidence.facts.append(Facts(name, constants, states, source, range(1, len(frame) + 1)))
        return evidence
