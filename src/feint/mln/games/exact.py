"""The exact method: best responses become constraints until value and bound meet.

The leader picks both moves, under constraints that no known deviation helps the follower. That is
an upper bound. A deviation sets only some atoms, so each one rules out far more than one response.
"""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from feint.mln.games.game import FOLLOWER, LEADER, TIE, Game, OutOfTime, Play, better
from feint.mln.games.master import Master
from feint.mln.games.responses import replay
from feint.mln.network import Infeasible

_ROUNDED_FROM_ATOMS = 50
_THRESHOLDS = (0.5, 0.3, 0.15, 0.05, 0.001)


def solve_exactly(game: Game, deadline: float, gap: float) -> Play:
    """Raises `Infeasible` and `OutOfTime`."""
    master, bound, best, tried = Master(game), game.ceiling(), None, set[bytes]()
    with suppress(Infeasible):  # Doing nothing may not be legal.
        best = replay(game, np.zeros(game.network.atoms, bool), deadline)[0]
    if game.network.atoms >= _ROUNDED_FROM_ATOMS:
        # The linear relaxation bounds a large game early, and rounding it gives good first moves.
        relaxed = master.model.maximise(
            master.objective, (deadline - time.monotonic()) / 2, relaxed=True
        )
        bound = min(bound, relaxed.bound)
        for threshold in _THRESHOLDS:
            if relaxed.values is not None:
                with suppress(Infeasible):
                    best = better(best, replay(game, relaxed.values > threshold, deadline)[0])
    while best is None or not best.is_within(gap, bound):
        if (seconds := deadline - time.monotonic()) <= 0:
            break
        try:
            found = master.model.maximise(
                master.objective,
                max(seconds * 0.7, min(seconds, 2)),
                gap / 2,
                None if best is None else best.world,
            )
        except Infeasible:
            if best is None:
                raise
            bound = best.value
            break
        bound = min(bound, found.bound)
        if found.world is None:
            continue
        play, response = replay(game, found.world, deadline)
        best = better(best, play)
        deviations = master.deviations(found.world, response)
        for deviation in deviations:
            master.forbid_gain(deviation)
        if play.utilities[FOLLOWER] > game.utility(FOLLOWER, found.world) + TIE:
            master.forbid_like({atom: value for each in deviations for atom, value in each.items()})
        if not (game.optimistic or game.slack):
            for deviation in master.deviations(found.world, play.world):
                master.forbid_spite(deviation)
        # A move that has been replayed can always be set aside, which makes sure of progress.
        if (move := found.world[game.owner == LEADER].tobytes()) in tried:
            master.set_aside(found.world)
        tried.add(move)
    if best is None:
        raise OutOfTime
    return replace(best, bound=max(bound, best.value))
