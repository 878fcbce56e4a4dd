"""MAP states and marginals."""

import math
import time
from collections.abc import Collection, Sequence

import numpy as np

from feint.core.errors import FeintError, InputError
from feint.core.threat import check_count
from feint.mln.arrays import Ints
from feint.mln.grounding.grounder import Grounder
from feint.mln.network import Infeasible
from feint.mln.problem import Problem, Queries
from feint.mln.program import Program
from feint.mln.results import MapResult, Marginals, conflict_message
from feint.mln.solvers.best import conflict
from feint.mln.solvers.cutting import search
from feint.mln.solvers.distribution import Distribution
from feint.mln.syntax.databases import Source, one_database

TIME_LIMIT = 40.0
"""Seconds. Inference is NP-hard, so by default it ends with what it has, and says so."""


def most_probable(
    program: Program,
    evidence: Source | Sequence[Source] | None = None,
    query: Queries = None,
    *,
    closed: Collection[str] | bool = (),
    opened: Collection[str] = (),
    query_evidence: bool = False,
    time_limit: float | None = TIME_LIMIT,
    gap: float = 0.0,
    seed: int = 0,
) -> MapResult:
    """The most probable world, with a proof or a bound.

    Args:
        evidence: Files, or data frames by predicate. Several are merged.
        query: Predicates, atoms or formulas. By default every open predicate.
        closed: Predicates to close. `True` closes all that are neither queried nor exclusive.
        opened: Predicates to keep open, though Alchemy would close them for having evidence.
        query_evidence: Whether the queried atoms in the evidence are the unknowns, and no others.
        time_limit: Seconds until the best world so far is returned. `None` waits for the proof.
        gap: Stop once the value is within this share of the bound.
    """
    deadline = deadline_after(time_limit)
    if not gap >= 0:
        raise InputError(f"gap must be at least 0, not {gap}")
    problem = Problem(
        program, one_database(program, evidence), query, closed, opened, query_evidence
    )
    grounder = Grounder(problem.knowledge, problem.rules, lazy=True)
    try:
        found = search(grounder, deadline, gap, seed)
    except Infeasible:
        return MapResult(
            problem, "infeasible", math.inf, math.inf, np.zeros(0, int), conflicting_rules(grounder)
        )
    if found.penalty == math.inf:
        raise FeintError(
            "time ran out before a world that keeps the hard rules was found; allow more"
        )
    proved = found.penalty - found.bound <= 1e-6 + 1e-12 * abs(found.penalty)
    bound = found.penalty if proved else found.bound
    return MapResult(
        problem, "optimal" if proved else "feasible", found.penalty, bound, found.true_ids
    )


def marginals(
    program: Program,
    evidence: Source | Sequence[Source] | None = None,
    query: Queries = None,
    *,
    closed: Collection[str] | bool = (),
    opened: Collection[str] = (),
    query_evidence: bool = False,
    time_limit: float | None = TIME_LIMIT,
    steps: int = 1000,
    burn_in: int = 100,
    seed: int = 0,
) -> Marginals:
    """The probability of each queried atom. Most arguments are those of `most_probable`.

    Args:
        steps: Samples from each chain, for the components that are too wide to be exact.
        burn_in: Steps before the first sample.
    """
    deadline = deadline_after(time_limit)
    check_count("steps", steps, 1)
    problem = Problem(
        program, one_database(program, evidence), query, closed, opened, query_evidence
    )
    grounder = Grounder(problem.knowledge, problem.rules)
    ids, network = grounder.network()
    try:
        distribution = Distribution(network, seed)
        found = distribution.expect(None, steps, burn_in, deadline)
    except Infeasible:
        raise InputError(conflict_message(conflicting_rules(grounder))) from None
    return Marginals(problem, ids, found.atoms.clip(0, 1), found.errors, distribution.sampled)


def conflicting_rules(grounder: Grounder, values: Ints | None = None) -> list[str]:
    return list(dict.fromkeys(map(grounder.describe, conflict(grounder.network()[1], values))))


def deadline_after(time_limit: float | None) -> float:
    if time_limit is not None and not time_limit >= 0:
        raise InputError(f"the time limit must be a number of seconds, not {time_limit}")
    return math.inf if time_limit is None else time.monotonic() + time_limit
