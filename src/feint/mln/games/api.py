"""Games and decisions, in the user's names."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from feint.core.errors import FeintError, InputError
from feint.core.threat import check_choice, check_count
from feint.mln.arrays import Ints, Mask
from feint.mln.deadlines import GRACE_SECONDS, OutOfTime, deadline_after, supervised
from feint.mln.evidence import Evidence
from feint.mln.games.game import CHANCE, LEADER, Game
from feint.mln.games.outcome import Outcome
from feint.mln.games.responses import REPLAY_SECONDS
from feint.mln.games.setup import Side, ground_game, settled_utility, utility_rules
from feint.mln.games.slips import check_rules_have_effect, game_problem
from feint.mln.games.solve import Effort, Method, solve
from feint.mln.inference import TIME_LIMIT, check_no_agents, conflicting_rules
from feint.mln.logic import Atom, Constant
from feint.mln.network import OPEN, Infeasible
from feint.mln.problem import Problem, checked_names, expanded_rules
from feint.mln.program import Program
from feint.mln.syntax.databases import Source, one_database
from feint.mln.syntax.queries import parse_queries

# Student's t at 95% for the eight chains that a sampled utility is the mean of.
_WIDTH = 2.36
_GRACE_SECONDS = REPLAY_SECONDS + GRACE_SECONDS
_DIGITS = 9


def play(
    program: Program,
    evidence: Source | Sequence[Source] | None = None,
    *,
    method: Method = "exact",
    ties: Literal["leader", "against"] = "leader",
    epsilon: float = 0.0,
    references: int = 1,
    reference: Sequence[str] | None = None,
    move: Sequence[str] | None = None,
    closed: Collection[str] = (),
    opened: Collection[str] = (),
    time_limit: float | None = TIME_LIMIT,
    gap: float = 0.0,
    seed: int = 0,
    progress: bool = False,
) -> Outcome:
    """The leader's best move, and the follower's response.

    Args:
        ties: Whether the follower's ties go the leader's way or against it.
        epsilon: The follower may play anything this close to its best, and those count as ties.
        references: For the Lagrangian method, how many reference actions it may use.
        reference: The true atoms of the first. By default it is the response to doing nothing.
        move: The leader's true atoms, to replay that move in place of finding one.
    """
    check_choice("method", method, ("exact", "lagrangian"))
    check_choice("ties", ties, ("leader", "against"))
    check_count("references", references, 1)
    if not (epsilon >= 0 and gap >= 0):
        raise InputError("epsilon and gap must be at least 0")
    if not program.agents:
        raise InputError("a game needs a line such as `agent Spammer controls AddWord`")
    effort = Effort(deadline_after(time_limit), gap, method, references, seed)
    for agent in program.agents.values():
        checked_names(program, agent.controls, agent.place)
    actions = [name for agent in program.agents.values() for name in agent.controls]

    def work() -> Outcome:
        problem = game_problem(program, one_database(program, evidence), actions, closed, opened)
        check_rules_have_effect(program, problem.knowledge, actions, closed)
        sides = [
            Side(
                name,
                agent.controls,
                list(
                    expanded_rules(
                        replace(program, rules=agent.rules), Evidence(), problem.knowledge
                    )
                ),
            )
            for name, agent in program.agents.items()
        ]
        ids, game, grounder = ground_game(problem.knowledge, problem.rules, sides)
        game = replace(game, slack=epsilon, optimistic=ties == "leader")
        if method == "lagrangian" and (game.owner == CHANCE).any():
            raise InputError(
                "the Lagrangian method takes no state atoms; close them, or use the exact one"
            )
        first = None if reference is None else _marked(program, problem, ids, reference)
        fixed = (
            np.full(len(ids), OPEN)
            if move is None
            else game.move_of(LEADER, _marked(program, problem, ids, move))
        )
        try:
            return _outcome(problem, sides, ids, game, fixed, effort, first)
        except Infeasible:
            return Outcome(
                "infeasible", conflict=conflicting_rules(grounder, fixed, effort.deadline)
            )

    return supervised(work, effort.deadline, progress, _GRACE_SECONDS)


def decide(
    program: Program,
    evidence: Source | Sequence[Source] | None,
    actions: Collection[str],
    *,
    closed: Collection[str] = (),
    opened: Collection[str] = (),
    time_limit: float | None = TIME_LIMIT,
    seed: int = 0,
    progress: bool = False,
) -> Outcome:
    """The actions of greatest expected utility, under `weight:utility` rules.

    As in Alchemy, groundings that the evidence decides add nothing. The one agent is named `agent`.
    """
    effort = Effort(deadline_after(time_limit), seed=seed)
    check_no_agents(program)
    names = checked_names(program, actions, "the actions")
    controls = [name for name in program.predicates if name in names]

    def work() -> Outcome:
        database = one_database(program, evidence)
        problem = game_problem(program, database, controls, closed, opened)
        side = Side(
            "agent",
            controls,
            utility_rules(list(expanded_rules(program, database, problem.knowledge))),
        )
        if not (controls and side.utilities):
            raise InputError(
                "a decision needs an action predicate, and a rule such as `-1:15 Buys(x)`"
            )
        ids, game, grounder = ground_game(problem.knowledge, problem.rules, [side])
        try:
            settled = settled_utility(problem.knowledge, side.utilities)
            return _outcome(
                problem, [side], ids, game, np.full(len(ids), OPEN), effort, None, settled
            )
        except Infeasible:
            return Outcome(
                "infeasible", conflict=conflicting_rules(grounder, None, effort.deadline)
            )

    return supervised(work, effort.deadline, progress, _GRACE_SECONDS)


def _outcome(
    problem: Problem,
    sides: list[Side],
    ids: Ints,
    game: Game,
    fixed: Ints,
    effort: Effort,
    reference: Mask | None,
    less: float = 0.0,
) -> Outcome:
    try:
        found = solve(
            game.given(fixed), effort, None if reference is None else reference[fixed == OPEN]
        )
    except OutOfTime:
        raise FeintError(
            "time ran out before a legal move and its response were found; allow more"
        ) from None
    world = fixed == 1
    world[fixed == OPEN] = found.world
    moves: dict[str, list[str]] = {side.name: [] for side in sides}
    for asked, true in problem.asked_atoms(ids[world]):
        owner = next(side.name for side in sides if asked.pattern.predicate in side.controls)
        moves[owner] += problem.texts(asked, true)
    proved = found.proved
    state_ids = ids[game.owner == CHANCE]
    tables = problem.knowledge.tables
    state = [name for name in tables if name[0] != "§" and tables[name].holds(state_ids).any()]
    return Outcome(
        status="optimal" if proved else "feasible",
        utility={
            name: _tidy(value - less, game)
            for name, value in zip(moves, found.utilities, strict=False)
        },
        bound=_tidy((found.value if proved else found.bound) - less, game),
        moves=moves,
        problem=problem,
        margin={
            name: _WIDTH * float(v) ** 0.5
            for name, v in zip(moves, found.variances, strict=False)
            if any(found.variances)
        },
        searched=not proved and bool((game.owner == CHANCE).any()),
        converged=found.converged,
        state=state,
    )


def _tidy(utility: float, game: Game) -> float:
    """Without the last digits, which are rounding errors."""
    sizes = np.abs(game.network.cost[~game.network.hard & (game.role != CHANCE)])
    smallest = sizes[sizes > 0].min(initial=1)
    return float(f"{round(float(utility), _DIGITS - int(np.log10(smallest))):.15g}") + 0.0


def _marked(program: Program, problem: Problem, ids: Ints, texts: Sequence[str]) -> Mask:
    listed = [ids[:0]]
    for atom in parse_queries(program, texts, "the given atoms"):
        if not isinstance(atom, Atom) or not all(isinstance(arg, Constant) for arg in atom.args):
            raise InputError("a move or a reference is a list of ground atoms")
        try:
            listed.append(problem.knowledge.matching(atom))
        except KeyError as error:
            raise InputError(
                f"the given atoms name {error}, which the game does not have"
            ) from None
    return np.isin(ids, np.concatenate(listed))
