"""Games and decisions, in the user's names."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from feint.core.errors import FeintError, InputError
from feint.core.threat import check_choice, check_count
from feint.mln.arrays import Ints, Mask
from feint.mln.evidence import Evidence
from feint.mln.games.game import CHANCE, LEADER, Game, OutOfTime
from feint.mln.games.setup import Side, ground_game, settled_utility, utility_rules
from feint.mln.games.solve import Effort, Method, solve
from feint.mln.inference import TIME_LIMIT, conflicting_rules, deadline_after
from feint.mln.logic import Atom, Constant
from feint.mln.network import OPEN, Infeasible
from feint.mln.problem import Problem, checked_names, expanded_rules
from feint.mln.program import Program
from feint.mln.results import Status, conflict_message
from feint.mln.syntax.databases import Source, one_database
from feint.mln.syntax.queries import parse_queries

# Student's t at 95% for the eight batches that a sampled utility is the mean of.
_WIDTH = 2.36


@dataclass(frozen=True, repr=False)
class Outcome:
    """How a game or a decision turns out.

    Attributes:
        status: `optimal` is proved. If `feasible`, `bound` says how much more the leader might get.
        utility: What each agent gets, or can expect.
        moves: The atoms that each agent makes true.
        margin: Half the 95% interval of each utility, if it was sampled.
        searched: Whether the moves come from local search or from estimates, and prove nothing.
    """

    status: Status
    utility: dict[str, float] = field(default_factory=dict)
    bound: float | None = None
    moves: dict[str, list[str]] = field(default_factory=dict)
    margin: dict[str, float] = field(default_factory=dict)
    searched: bool = False
    conflict: list[str] = field(default_factory=list)
    problem: Problem | None = None

    def actions(self) -> list[str]:
        """Every atom that an agent had to decide."""
        if self.problem is None:
            return []
        return [text for pair in self.problem.open_atoms() for text in self.problem.texts(*pair)]

    @property
    def true(self) -> list[str]:
        return [atom for atoms in self.moves.values() for atom in atoms]

    def to_json(self) -> str:
        document = {
            "status": self.status,
            "utility": self.utility,
            "bound": self.bound,
            "true": self.true,
        }
        extras = {"margin": self.margin, "searched": self.searched, "conflict": self.conflict}
        return json.dumps(
            document | {name: value for name, value in extras.items() if value}, ensure_ascii=False
        )

    def __repr__(self) -> str:
        if self.status == "infeasible":
            return conflict_message(self.conflict)
        how = ", by search on estimates" if self.searched else ""
        lines = [f"{self.status}{how}: {next(iter(self.utility))} can get at most {self.bound:.6g}"]
        for agent, utility in self.utility.items():
            margin = f" ± {self.margin[agent]:.2g}" if self.margin else ""
            move = " ".join(self.moves[agent]) or "does nothing"
            lines.append(f"{agent} gets {utility:.6g}{margin}: {move}")
        return "\n".join(lines)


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
    problem = Problem(program, one_database(program, evidence), actions, closed, opened)
    sides = [
        Side(
            name,
            agent.controls,
            list(
                expanded_rules(replace(program, rules=agent.rules), Evidence(), problem.knowledge)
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
        return Outcome("infeasible", conflict=conflicting_rules(grounder, fixed))


def decide(
    program: Program,
    evidence: Source | Sequence[Source] | None,
    actions: Collection[str],
    *,
    closed: Collection[str] = (),
    opened: Collection[str] = (),
    time_limit: float | None = TIME_LIMIT,
    seed: int = 0,
) -> Outcome:
    """The actions of greatest expected utility, under `weight:utility` rules.

    As in Alchemy, groundings that the evidence decides add nothing. The one agent is named `agent`.
    """
    effort, names = (
        Effort(deadline_after(time_limit), seed=seed),
        checked_names(program, actions, "the actions"),
    )
    database, controls = (
        one_database(program, evidence),
        [name for name in program.predicates if name in names],
    )
    problem = Problem(program, database, controls, closed, opened)
    side = Side(
        "agent", controls, utility_rules(list(expanded_rules(program, database, problem.knowledge)))
    )
    if not (controls and side.utilities):
        raise InputError("a decision needs an action predicate, and a rule such as `-1:15 Buys(x)`")
    ids, game, grounder = ground_game(problem.knowledge, problem.rules, [side])
    try:
        settled = settled_utility(problem.knowledge, side.utilities)
        return _outcome(problem, [side], ids, game, np.full(len(ids), OPEN), effort, None, settled)
    except Infeasible:
        return Outcome("infeasible", conflict=conflicting_rules(grounder))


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
    proved = found.is_within(0, found.bound) and not any(found.variances)
    return Outcome(
        status="optimal" if proved else "feasible",
        utility={
            name: round(float(value) - less, 9) + 0.0
            for name, value in zip(moves, found.utilities, strict=False)
        },
        bound=round(float(found.value if proved else found.bound) - less, 9) + 0.0,
        moves=moves,
        problem=problem,
        margin={
            name: _WIDTH * float(v) ** 0.5
            for name, v in zip(moves, found.variances, strict=False)
            if any(found.variances)
        },
        searched=not proved and bool((game.owner == CHANCE).any()),
    )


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
