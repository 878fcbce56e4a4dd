"""MAP states and marginals."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from feint.core.errors import FeintError, InputError
from feint.core.threat import check_count
from feint.mln.arrays import Ints
from feint.mln.deadlines import GRACE_SECONDS, OutOfTime, deadline_after, keep, report, supervised
from feint.mln.grounding.grounder import Grounder
from feint.mln.network import Infeasible
from feint.mln.problem import Problem, Queries
from feint.mln.program import Program
from feint.mln.results import MapResult, Marginals, Status, conflict_message
from feint.mln.solvers.best import conflict
from feint.mln.solvers.cutting import Search, search
from feint.mln.syntax.databases import Source, one_database

BURN_IN = 100
TIME_LIMIT = 40.0
"""Seconds. Inference is NP-hard, so by default it ends with what it has, and says so."""
_NO_LEGAL_WORLD = "time ran out before a world that keeps the hard rules was found; allow more"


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
    progress: bool = False,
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
        progress: Whether to show a bar, if standard error is a terminal.
    """
    deadline = deadline_after(time_limit)
    if not gap >= 0:
        raise InputError(f"gap must be at least 0, not {gap}")
    check_no_agents(program)

    def work() -> MapResult:
        database = one_database(program, evidence)
        problem = Problem(program, database, query, closed, opened, query_evidence)

        def result(found: Search) -> MapResult:
            status: Status = "optimal" if found.proved else "feasible"
            return MapResult(problem, status, found.penalty, found.bound, found.true_ids)

        grounder = Grounder(problem.knowledge, problem.rules, lazy=True)
        try:
            found = search(grounder, deadline, gap, seed, lambda best: keep(lambda: result(best)))
        except Infeasible:
            rules = conflicting_rules(grounder, deadline=deadline)
            return MapResult(problem, "infeasible", math.inf, math.inf, np.zeros(0, int), rules)
        if found.penalty == math.inf:
            raise FeintError(_NO_LEGAL_WORLD)
        return result(found)

    return supervised(work, deadline, progress)


def marginals(
    program: Program,
    evidence: Source | Sequence[Source] | None = None,
    query: Queries = None,
    *,
    closed: Collection[str] | bool = (),
    opened: Collection[str] = (),
    query_evidence: bool = False,
    time_limit: float | None = TIME_LIMIT,
    steps: int | None = None,
    burn_in: int = BURN_IN,
    seed: int = 0,
    progress: bool = False,
) -> Marginals:
    """The probability of each queried atom. Most arguments are those of `most_probable`.

    Components that are too wide to be exact are sampled until they converge, or time runs out.

    Args:
        steps: Stop sooner, at about this many samples from each chain.
        burn_in: The least number of sweeps before the first sample.
    """
    deadline = deadline_after(time_limit)
    if steps is not None:
        check_count("steps", steps, 1)
    check_count("burn_in", burn_in, 0)
    check_no_agents(program)

    def work() -> Marginals:
        database = one_database(program, evidence)
        problem = Problem(program, database, query, closed, opened, query_evidence)
        return marginals_of(problem, seed, steps, burn_in, deadline)

    return supervised(work, deadline, progress)


def marginals_of(
    problem: Problem, seed: int, steps: int | None, burn_in: int, deadline: float
) -> Marginals:
    from feint.mln.solvers.probabilities import probabilities  # MAP starts sooner without it.

    grounder = Grounder(problem.knowledge, problem.rules)
    ids, network = grounder.network()
    network = replace(network, arguments=problem.knowledge.arguments(ids))
    try:
        return Marginals(problem, ids, probabilities(network, seed, steps, burn_in, deadline))
    except Infeasible:
        raise InputError(conflict_message(conflicting_rules(grounder, deadline=deadline))) from None
    except OutOfTime:
        raise FeintError(_NO_LEGAL_WORLD) from None


def check_no_agents(program: Program) -> None:
    for name, agent in program.agents.items():
        raise InputError(
            f"{agent.place}: {name} is an agent, whose utilities would be left out here. "
            "Solve a game with `feint mln game`, or `mln.play`"
        )


def conflicting_rules(
    grounder: Grounder, values: Ints | None = None, deadline: float = math.inf
) -> list[str]:
    report("looking for the hard rules that conflict")
    origins = conflict(grounder.network()[1], values, deadline + GRACE_SECONDS / 2)
    return list(dict.fromkeys(map(grounder.describe, origins)))
