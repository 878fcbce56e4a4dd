"""The three ways to learn, behind one interface: ground some databases, fit, and judge weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from feint.mln.arrays import Floats
from feint.mln.deadlines import OutOfTime
from feint.mln.evidence import Evidence
from feint.mln.grounding.sql import Database
from feint.mln.inference import BURN_IN
from feint.mln.learning.adversary import Adversary
from feint.mln.learning.examples import exposed_example, likelihood_examples
from feint.mln.learning.fit import Fit, Task, fit_exactly
from feint.mln.learning.likelihoods import (
    ConditionalLikelihood,
    PseudoLikelihood,
    together,
    weighted,
)
from feint.mln.learning.margin import widest_margin
from feint.mln.learning.scoring import log_likelihoods
from feint.mln.learning.violations import Violations
from feint.mln.network import OPEN
from feint.mln.program import Program
from feint.mln.solvers.probabilities import probabilities

Method = Literal["pseudo", "conditional", "margin"]
# A wrong label is credited this share of the largest weight, so that ties count as errors.
_TIE_BREAK = 1e-4


class Objective(Protocol):
    def fit(self, task: Task) -> Fit: ...

    def held_out_loss(self, weights: Floats, task: Task) -> float:
        """For weights that were fitted to other databases. Raises `OutOfTime`."""


@dataclass(frozen=True)
class Setup:
    """What is to be learnt. The program's rules are final, with one weight an instance."""

    program: Program
    method: Method
    targets: list[str]
    missing: bool
    adversary: Adversary

    @property
    def weights(self) -> int:
        return sum(len(rule.instances) for rule in self.program.rules)

    def objective(self, worlds: Sequence[Evidence]) -> Objective:
        if self.method == "margin":
            return _Margin(self, worlds)
        return _Pseudo(self, worlds) if self.method == "pseudo" else _Conditional(self, worlds)


class _Likelihood:
    def __init__(self, setup: Setup, worlds: Sequence[Evidence]) -> None:
        database = Database()
        options = setup.targets, setup.method == "pseudo", setup.missing, database
        self._weights = setup.weights
        self._example = together(
            [
                each
                for world in worlds
                for each in likelihood_examples(setup.program, world, *options)
            ]
        )


class _Pseudo(_Likelihood):
    @cached_property
    def _likelihood(self) -> PseudoLikelihood:
        return PseudoLikelihood(self._example, self._weights)

    def fit(self, task: Task) -> Fit:
        return fit_exactly(self._likelihood, task)

    def held_out_loss(self, weights: Floats, task: Task) -> float:
        return self._likelihood.loss(weights, task.deadline)[0]


class _Conditional(_Likelihood):
    @cached_property
    def _likelihood(self) -> ConditionalLikelihood:
        return ConditionalLikelihood(self._example, self._weights)

    def fit(self, task: Task) -> Fit:
        if self._likelihood.exact:
            return fit_exactly(self._likelihood, task)
        from feint.mln.learning.newton import fit_by_sampling  # It imports numba.

        return fit_by_sampling(self._likelihood, task)

    def held_out_loss(self, weights: Floats, task: Task) -> float:
        """That of each label by itself, given the evidence."""
        network, values = weighted(self._example.network, weights), self._example.values
        found = probabilities(network, task.seed, None, BURN_IN, task.deadline)
        if not found.converged.all():
            raise OutOfTime
        return -float(log_likelihoods(found.means, found.errors, values == 1)[values != OPEN].sum())


class _Margin:
    def __init__(self, setup: Setup, worlds: Sequence[Evidence]) -> None:
        database = Database()
        options = setup.targets, setup.adversary, database
        self._examples = [
            Violations(exposed_example(setup.program, world, *options), setup.weights)
            for world in worlds
        ]

    def fit(self, task: Task) -> Fit:
        return widest_margin(self._examples, task)

    def held_out_loss(self, weights: Floats, task: Task) -> float:
        """The wrong labels of MAP, under the action that lets it outscore the truth by the most."""
        credit = _TIE_BREAK * (np.abs(weights).max() or 1.0)
        weights = np.append(weights, credit)
        return float(sum(each.worst(weights, task.deadline)[-1] for each in self._examples))
