"""The follower's true response to a move."""

import time

import numpy as np

from feint.mln.arrays import Floats, Mask
from feint.mln.games.game import FOLLOWER, LEADER, TIE, Game, OutOfTime, Play
from feint.mln.games.model import Model, gains_of
from feint.mln.solvers.best import best_world

_NUDGE = 1e-3
# A response that is not proved best is worth nothing, so one may run this far past the deadline.
_GRACE_SECONDS = 10.0


def replay(game: Game, world: Mask, deadline: float) -> tuple[Play, Mask]:
    """The play that the leader's move in this world leads to, and the world of a best response."""
    rest, deadline = game.given(game.move_of(LEADER, world)), deadline + _GRACE_SECONDS
    own, other = rest.gains(FOLLOWER), rest.gains(LEADER) * (1 if game.optimistic else -1)

    def best_for(gains: Floats) -> Mask:
        found = best_world(rest.wishing(gains), deadline)
        if not found.penalty - found.bound < 1e-6:
            raise OutOfTime
        return found.world

    def completed(response: Mask) -> Mask:
        whole = world.copy()
        whole[game.owner != LEADER] = response
        return whole

    best = chosen = best_for(own)
    enough = rest.utility(FOLLOWER, best) - game.slack - TIE
    if other[rest.network.sizes > 0].any():
        # If a nudge towards the leader's wish costs the follower nothing, it has settled the ties.
        chosen = best_for(
            other
            if game.slack
            else own + _NUDGE * other / np.abs(other[rest.network.sizes > 0]).max()
        )
        if rest.utility(FOLLOWER, chosen) < enough:
            model = Model(rest.network)
            model.at_most(-enough, gains_of(rest.network, -own))
            found = model.maximise(gains_of(rest.network, other), deadline - time.monotonic())
            if (
                found.world is None
                or found.bound > other[rest.network.holding(found.world)].sum() + 1e-5
            ):
                raise OutOfTime
            chosen = found.world
    return Play.of(game, completed(chosen)), completed(best)
