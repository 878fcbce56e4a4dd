"""Games with state atoms, where each agent gets its expected utility.

Small games are listed in full. In larger ones each agent flips one atom at a time while that helps.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from feint.mln.arrays import Mask
from feint.mln.games.game import CHANCE, FOLLOWER, LEADER, TIE, Game, OutOfTime, Play, better
from feint.mln.network import OPEN, Infeasible
from feint.mln.solvers.best import best_world
from feint.mln.solvers.distribution import Distribution

MOST_LISTED_ATOMS = 11
_BATCHES, _STEPS = 8, 25


def solve_with_chance(game: Game, deadline: float, seed: int) -> Play:
    """The bound is the value only if every pair of moves was weighed, and weighed exactly."""
    if (game.owner != CHANCE).sum() > MOST_LISTED_ATOMS:
        best, complete = _searched(game, deadline, seed), False
    else:
        best, complete = _listed(game, deadline, seed)
    if complete:
        return replace(best, bound=best.value)
    # The best of several estimates is too high, so the chosen moves are estimated afresh.
    fresh = expected(game, best.world, seed + 1) if any(best.variances) else best
    assert fresh is not None
    return replace(fresh, bound=game.ceiling())


def expected(game: Game, world: Mask, seed: int) -> Play | None:
    """What the agents' moves in this world are worth, or `None` if they are not legal."""
    try:
        rest = game.given(np.where(game.owner == CHANCE, OPEN, world))
        # An agent's terms are carried along at no cost, to learn how often they hold.
        cost = np.where(rest.network.hard, np.inf, rest.gains(CHANCE))
        distribution = Distribution(
            replace(rest.network, cost=cost, origin=np.arange(len(cost))), seed
        )
        gains = np.stack([rest.gains(LEADER), rest.gains(FOLLOWER)])[:, distribution.network.origin]
        count = _BATCHES if distribution.sampled.any() else 1
        batches = [
            gains @ distribution.expect(None, _STEPS, _STEPS * (not i)).terms for i in range(count)
        ]
    except Infeasible:
        return None
    (leader, follower), spread = (
        np.mean(batches, 0).tolist(),
        np.var(batches, 0) / max(count - 1, 1),
    )
    spread += 1e-12 * (count > 1)
    return Play(world & (game.owner != CHANCE), (leader, follower), np.inf, (spread[0], spread[1]))


def _choice(game: Game, plays: list[Play]) -> Play:
    """The follower's, among these responses to one move."""
    enough = max(play.utilities[FOLLOWER] for play in plays) - game.slack - TIE
    sign = 1 if game.optimistic else -1
    fair = (play for play in plays if play.utilities[FOLLOWER] >= enough)
    return max(fair, key=lambda play: (round(sign * play.value, 9), -play.world.sum()))


def _moves(game: Game, agent: int, world: Mask) -> Iterator[Mask]:
    for values in product([False, True], repeat=int((game.owner == agent).sum())):
        moved = world.copy()
        moved[game.owner == agent] = values
        yield moved


def _listed(game: Game, deadline: float, seed: int) -> tuple[Play, bool]:
    best, complete = None, True
    for move in _moves(game, LEADER, np.zeros(game.network.atoms, bool)):
        if best is not None and time.monotonic() > deadline:
            return best, False
        if plays := [
            play for world in _moves(game, FOLLOWER, move) if (play := expected(game, world, seed))
        ]:
            best = better(best, _choice(game, plays))
            complete &= not any(any(play.variances) for play in plays)
    if best is None:
        raise Infeasible
    return best, complete


def _searched(game: Game, deadline: float, seed: int) -> Play:
    def climb(agent: int, start: Play, judge: Callable[[Mask], Play | None]) -> list[Play]:
        """Every play that was met on the way up, with the top last."""
        met, atoms, unmoved, turn = [start], np.flatnonzero(game.owner == agent), 0, 0
        while unmoved < len(atoms) and time.monotonic() < deadline:
            world = met[-1].world.copy()
            world[atoms[turn % len(atoms)]] ^= True
            turn, unmoved = turn + 1, unmoved + 1
            if (play := judge(world)) is None:
                continue
            if (
                play.utilities[agent]
                > met[-1].utilities[agent] + TIE + play.variances[agent] ** 0.5
            ):
                met, unmoved = [*met, play], 0
            else:
                met.insert(0, play)
        return met

    def answered(world: Mask) -> Play | None:
        if (start := expected(game, world, seed)) is None:
            return None
        play = _choice(game, climb(FOLLOWER, start, lambda each: expected(game, each, seed)))
        return play if time.monotonic() < deadline or not (game.owner == FOLLOWER).any() else None

    legal = best_world(game.wishing(np.zeros(len(game.role))), deadline)
    if legal.penalty == np.inf or (first := answered(legal.world)) is None:
        raise OutOfTime
    return climb(LEADER, first, answered)[-1]
