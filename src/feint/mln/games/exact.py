"""The exact method: best responses become constraints until value and bound meet.

The leader picks both moves, under constraints that no known deviation helps the follower. That is
an upper bound. A deviation sets only some atoms, so each one rules out far more than one response.
"""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from feint.mln.arrays import Mask
from feint.mln.deadlines import OutOfTime, expired, part_way, report
from feint.mln.games.game import FOLLOWER, LEADER, TIE, Game, Play, better
from feint.mln.games.master import Master
from feint.mln.games.responses import replay
from feint.mln.network import OPEN, Infeasible

_LARGE = 1000
_SHORTEST_ROUND_SECONDS = 2.0


def solve_exactly(game: Game, deadline: float, gap: float) -> Play:
    """Raises `Infeasible`, and `OutOfTime` if no move could be replayed."""
    bound = game.ceiling()
    best = None
    with suppress(Infeasible):  # Doing nothing may not be legal.
        best = replay(game, np.zeros(game.network.atoms, bool), deadline)[0]
    if best is not None and expired(deadline):
        return replace(best, bound=max(bound, best.value))
    master = Master(game)
    tried = set[bytes]()
    with suppress(OutOfTime):
        if game.network.atoms >= _LARGE:
            relaxed_bound, world = _from_relaxation(game, master, deadline, gap)
            bound = min(bound, relaxed_bound)
            if world is not None:
                best = better(best, replay(game, world, deadline)[0])
        while not (expired(deadline) or (best is not None and best.is_within(gap, bound))):
            report("playing", f"{len(tried)} moves replayed")
            soon = min(deadline, time.monotonic() + _SHORTEST_ROUND_SECONDS)
            round_deadline = max(part_way(deadline, 0.7), soon)
            start = None if best is None else best.world
            try:
                found = master.model.maximise(master.objective, round_deadline, gap / 2, start)
            except Infeasible:
                if best is None:
                    raise
                bound = best.value
                break
            bound = min(bound, found.bound)
            if found.world is None:
                if expired(round_deadline):
                    continue
                break
            play, response = replay(game, found.world, deadline)
            best = better(best, play)
            _add_constraints(game, master, found.world, play, response)
            # A move that has been replayed can always be set aside, which makes sure of progress.
            if (move := found.world[game.owner == LEADER].tobytes()) in tried:
                master.set_aside(found.world)
            tried.add(move)
    if best is None:
        raise OutOfTime
    return replace(best, bound=max(bound, best.value))


def _add_constraints(game: Game, master: Master, hoped: Mask, play: Play, response: Mask) -> None:
    """Rule out the response that the leader hoped for, in view of the true one."""
    deviations = master.deviations(hoped, response)
    for deviation in deviations:
        master.forbid_gain(deviation)
    if play.utilities[FOLLOWER] > game.utility(FOLLOWER, hoped) + TIE:
        master.forbid_like({atom: value for each in deviations for atom, value in each.items()})
    if not (game.optimistic or game.slack):
        for deviation in master.deviations(hoped, play.world):
            master.forbid_spite(deviation)


def _from_relaxation(
    game: Game, master: Master, deadline: float, gap: float
) -> tuple[float, Mask | None]:
    """A bound from the linear relaxation, and a move for the response that it points to.

    In a large game HiGHS is slow to find a good move, unless most of the response is fixed.
    """
    model, objective = master.model, master.objective
    relaxed = model.maximise(objective, part_way(deadline, 0.5), relaxed=True)
    if relaxed.values is None:
        return relaxed.bound, None
    settled = (game.owner == FOLLOWER) & (np.abs(relaxed.values - relaxed.values.round()) < 0.01)
    fixed = np.where(settled, relaxed.values > 0.5, OPEN)
    try:
        return relaxed.bound, model.maximise(
            objective, part_way(deadline, 0.5), max(gap, 0.01), fixed=fixed
        ).world
    except Infeasible:
        return relaxed.bound, None
