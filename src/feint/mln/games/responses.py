"""The follower's true response to a move."""

import numpy as np

from feint.mln.arrays import Mask
from feint.mln.deadlines import OutOfTime, expired
from feint.mln.games.game import FOLLOWER, LEADER, TIE, Game, Play
from feint.mln.games.model import Model, gains_of
from feint.mln.network import Infeasible
from feint.mln.solvers.best import best_world

# To settle ties, the follower's utility is made this many times larger than the leader's.
_PRIORITY = 1e3
_RESOLUTION = 1e-5
# A response that is not proved best is worth nothing, so one may run this far past the deadline.
REPLAY_SECONDS = 10.0


def replay(game: Game, world: Mask, deadline: float) -> tuple[Play, Mask]:
    """The play that the leader's move in this world leads to, and the world of a best response."""
    deadline += REPLAY_SECONDS
    rest = game.given(game.move_of(LEADER, world))

    def completed(response: Mask) -> Mask:
        whole = world.copy()
        whole[game.owner != LEADER] = response
        return whole

    best = best_world(rest.wishing(rest.gains(FOLLOWER)), deadline)
    if not best.proved:
        raise OutOfTime
    chosen = _with_ties_settled(rest, best.world, deadline)
    return Play.of(game, completed(chosen)), completed(best.world)


def _with_ties_settled(game: Game, best: Mask, deadline: float) -> Mask:
    """Of the responses that count as tied with the best, the leader's best or worst."""
    own = game.gains(FOLLOWER)
    other = game.gains(LEADER) * (1 if game.optimistic else -1) * (game.network.sizes > 0)
    if not other.any():
        return best
    enough = game.utility(FOLLOWER, best) - game.slack - TIE
    # If heeding the leader a little costs the follower nothing, that has settled the ties.
    priority = 0.0 if game.slack else _PRIORITY * 10 ** np.ceil(np.log10(np.abs(other).max()))
    both = best_world(game.wishing(priority * own + other), deadline)
    if both.proved and game.utility(FOLLOWER, both.world) >= enough:
        return both.world

    model = Model(game.network)
    model.at_most(-enough, gains_of(game.network, -own))
    while True:
        try:
            found = model.maximise(gains_of(game.network, other), deadline)
        except Infeasible:
            return best
        if found.world is None:
            raise OutOfTime
        if game.utility(FOLLOWER, found.world) >= enough:
            best = max(found.world, best, key=lambda each: other[game.network.holding(each)].sum())
        if found.bound <= other[game.network.holding(best)].sum() + _RESOLUTION:
            return best
        if expired(deadline):
            raise OutOfTime
        # HiGHS keeps rows only to within its tolerance, which this response has slipped through.
        model.exclude(np.arange(game.network.atoms), found.world)
