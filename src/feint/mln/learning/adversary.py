"""What an adversary may do to a training database."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from feint.core.errors import InputError
from feint.core.threat import MOST_NODES, check_count
from feint.mln.arrays import Ints, Mask
from feint.mln.evidence import UNKNOWN, Evidence
from feint.mln.grounding.knowledge import Knowledge, Table
from feint.mln.problem import checked_names
from feint.mln.program import Program


@dataclass(frozen=True, kw_only=True)
class Adversary:
    """Budgets are by predicate, and hold for each value of its first argument, such as a page.

    Attributes:
        flips: How many atoms it may flip for each real constant.
        fakes: How many constants it may add. Their atoms start false.
        fake_flips: How many atoms it may make true for each of those.
    """

    flips: Mapping[str, int] = field(default_factory=dict)
    fakes: int = 0
    fake_flips: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_count("fakes", self.fakes, 0, MOST_NODES)
        for name, count in [*self.flips.items(), *self.fake_flips.items()]:
            check_count(f"the budget for {name}", count, 0)
        if bool(self.fakes) != bool(self.fake_flips):
            raise InputError("fakes (-fakes) and fake_flips (-fakeFlips) need each other")

    @property
    def predicates(self) -> list[str]:
        return list({**self.flips, **self.fake_flips})

    def check(self, program: Program, targets: list[str]) -> None:
        for name in sorted(checked_names(program, self.predicates, "the adversary's predicates")):
            if name in targets or not program.predicates[name].types:
                raise InputError(f"the adversary changes evidence with arguments, and not {name}")

    def fake_constants(self, program: Program) -> Evidence:
        kinds = {program.predicates[name].types[0] for name in self.fake_flips}
        return Evidence(domains=dict.fromkeys(sorted(kinds), self._names))

    def opened(self, truth: Knowledge, name: str) -> Table:
        """The predicate's table, with every atom unknown that the adversary could change."""
        table = truth.tables[name]
        if name in self.flips:
            return table.forgotten()
        ids = table.offset + table.grid([i] for i in range(1, len(table.sizes)))
        fakes = truth.encode(table.predicate.types[0], self._names)
        return table.stating((fakes[:, None] * table.strides[0] + ids).ravel(), UNKNOWN)

    def about_fakes(self, truth: Knowledge, table: Table, ids: Ints) -> list[Mask]:
        """For each argument of these atoms, where it is a fake."""
        return [
            np.isin(truth.domains[kind], self._names)[codes]
            for kind, codes in zip(table.predicate.types, table.codes(ids), strict=True)
        ]

    @property
    def _names(self) -> list[str]:
        return [f"§fake{number}" for number in range(self.fakes)]
