"""Choosing how to solve a ground game."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from feint.core.errors import InputError
from feint.mln.arrays import Floats, Ints, Mask
from feint.mln.deadlines import OutOfTime, part_way
from feint.mln.games.chance import solve_with_chance
from feint.mln.games.exact import solve_exactly
from feint.mln.games.game import CHANCE, FOLLOWER, LEADER, Game, Play
from feint.mln.games.lagrangian import solve_by_relaxation
from feint.mln.games.pruning import outdone
from feint.mln.games.responses import replay
from feint.mln.network import OPEN
from feint.mln.solvers.best import best_world
from feint.mln.solvers.presolve import forced
from feint.mln.solvers.scaling import LARGEST_COST, TOLERANCE, cost_unit

Method = Literal["exact", "lagrangian"]


@dataclass(frozen=True)
class Effort:
    deadline: float = np.inf
    gap: float = 0.0
    method: Method = "exact"
    references: int = 1
    seed: int = 0


def solve(game: Game, effort: Effort, reference: Mask | None = None) -> Play:
    """Raises `Infeasible` and `OutOfTime`. Each agent's utility is measured in its own unit."""
    varying = game.network.sizes > 0
    gains = np.stack([game.gains(LEADER), game.gains(FOLLOWER)])
    units = np.array([_checked_unit(each[varying]) for each in gains])
    # Constants are set aside, as a large one would swallow the differences between moves.
    constants = gains[:, ~varying].sum(1)
    scaled = (gains / units[:, None]).sum(0) * varying
    cost = np.where(game.network.hard | (game.role == CHANCE), game.network.cost, scaled)
    network = replace(game.network, cost=cost)
    play = _presolved(
        replace(game, network=network, slack=game.slack / units[FOLLOWER]), effort, reference
    )
    leader, follower = (constants + units * play.utilities).tolist()
    leader_variance, follower_variance = (units**2 * play.variances).tolist()
    return replace(
        play,
        utilities=(leader, follower),
        bound=float(constants[LEADER] + units[LEADER] * play.bound),
        variances=(leader_variance, follower_variance),
        proved=play.is_within(0, play.bound) and not any(play.variances),
    )


def _checked_unit(gains: Floats) -> float:
    unit = cost_unit(gains)
    if (largest := np.abs(gains).max(initial=0)) > LARGEST_COST * unit:
        raise InputError(
            f"an agent has a utility of {largest:g}, beside which differences of "
            f"{unit * TOLERANCE:g} cannot be told from ties. Make it a hard rule, or round the "
            "agent's utilities to fewer digits"
        )
    return unit


def _presolved(game: Game, effort: Effort, reference: Mask | None) -> Play:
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
    bound, variances, converged = utilities[LEADER], np.zeros(2), True
    parts = sorted(_bundled(game), key=lambda part: len(part[0]))
    waiting = sum(len(atoms) for atoms, _ in parts)
    for atoms, part in parts:
        deadline = part_way(effort.deadline, min(0.5 + len(atoms) / waiting, 1))
        play = _solve_part(part, replace(effort, deadline=deadline))
        waiting -= len(atoms)
        world[atoms], bound = play.world, bound + play.bound
        utilities, variances = utilities + play.utilities, variances + play.variances
        converged &= play.converged
    return Play(world, (utilities[0], utilities[1]), bound, (variances[0], variances[1]), converged)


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
