"""Choosing how to solve a ground game."""

import time
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from feint.mln.arrays import Ints, Mask
from feint.mln.games.chance import solve_with_chance
from feint.mln.games.exact import solve_exactly
from feint.mln.games.game import CHANCE, FOLLOWER, LEADER, Game, OutOfTime, Play
from feint.mln.games.lagrangian import solve_by_relaxation
from feint.mln.games.pruning import outdone
from feint.mln.games.responses import replay
from feint.mln.network import OPEN
from feint.mln.solvers.best import best_world
from feint.mln.solvers.presolve import forced

Method = Literal["exact", "lagrangian"]


@dataclass(frozen=True)
class Effort:
    deadline: float = np.inf
    gap: float = 0.0
    method: Method = "exact"
    references: int = 1
    seed: int = 0


def solve(game: Game, effort: Effort, reference: Mask | None = None) -> Play:
    """Raises `Infeasible` and `OutOfTime`."""
    values = np.full(game.network.atoms, OPEN)
    rest = game.given(values)
    while ((found := forced(rest.network)) != OPEN).any():
        values[values == OPEN], rest = found, rest.given(found)
    if not (rest.owner == CHANCE).any():
        found = outdone(rest)
        values[values == OPEN], rest = found, rest.given(found)

    if effort.method == "lagrangian":
        first = None if reference is None else reference[values == OPEN]
        play = solve_by_relaxation(rest, effort.deadline, effort.gap, first, effort.references)
    else:
        play = _by_parts(rest, effort)
    values[values == OPEN] = play.world
    return replace(play, world=values == 1)


def _by_parts(game: Game, effort: Effort) -> Play:
    world, constant = np.zeros(game.network.atoms, bool), game.network.sizes == 0
    utilities = np.array([game.gains(agent)[constant].sum() for agent in (LEADER, FOLLOWER)])
    bound, variances = utilities[LEADER], np.zeros(2)
    parts = sorted(_bundled(game), key=lambda part: len(part[0]))
    waiting = sum(len(atoms) for atoms, _ in parts)
    for atoms, part in parts:
        now = time.monotonic()
        share = min(0.5 + len(atoms) / waiting, 1) * (effort.deadline - now)
        play, waiting = (
            _solve_part(part, replace(effort, deadline=now + share)),
            waiting - len(atoms),
        )
        world[atoms], bound = play.world, bound + play.bound
        utilities, variances = utilities + play.utilities, variances + play.variances
    return Play(world, (utilities[0], utilities[1]), bound, (variances[0], variances[1]))


def _bundled(game: Game) -> list[tuple[Ints, Game]]:
    """Independent games. Those with one mover make one MAP problem, and slack ties all together."""
    labels = game.network.components()
    count = int(labels.max(initial=-1)) + 1
    leads, follows, chances = (
        np.bincount(labels, game.owner == who, count) > 0 for who in (LEADER, FOLLOWER, CHANCE)
    )
    labels = np.where(chances | (leads & follows), 2 + np.arange(count), follows)[labels]
    return game.parts(np.unique(labels * (not game.slack), return_inverse=True)[1])


def _solve_part(game: Game, effort: Effort) -> Play:
    if (game.owner == CHANCE).any():
        return solve_with_chance(game, effort.deadline, effort.seed)
    if not (game.owner == FOLLOWER).any():
        found = best_world(
            game.wishing(game.gains(LEADER)), effort.deadline, effort.gap, effort.seed
        )
        if found.penalty == np.inf:
            raise OutOfTime
        return replace(Play.of(game, found.world), bound=-found.bound)
    if not (game.owner == LEADER).any():
        play = replay(game, np.zeros(game.network.atoms, bool), effort.deadline)[0]
        return replace(play, bound=play.value)
    return solve_exactly(game, effort.deadline, effort.gap)
