"""Games with state atoms, where each agent gets its expected utility.

Small games are listed in full. In larger ones each agent flips one atom at a time while that helps.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
from scipy import sparse

from feint.mln.arrays import Floats, Mask
from feint.mln.deadlines import OutOfTime, expired, report
from feint.mln.games.game import CHANCE, FOLLOWER, LEADER, TIE, Game, Play, better
from feint.mln.games.responses import REPLAY_SECONDS
from feint.mln.network import OPEN, Infeasible, Network
from feint.mln.solvers.best import best_world
from feint.mln.solvers.distribution import Distribution
from feint.mln.solvers.probabilities import without_oversized_costs

MOST_LISTED_ATOMS = 11
# From each chain: to compare moves, and to value those that are chosen.
_ROUGH_DRAWS = 128
_FINE_DRAWS = 2048
_BURN_IN = 20
_WARM_UP_EACH_DRAW = 16
# So that a sampled utility never passes for an exact one.
_LEAST_VARIANCE = 1e-12

Judge = Callable[[Mask], Play | None]


def solve_with_chance(game: Game, deadline: float, seed: int) -> Play:
    """The bound is the value only if every pair of moves was weighed, and weighed exactly."""
    doubtful = False

    def judge(world: Mask) -> Play | None:
        nonlocal doubtful
        report("weighing moves")
        play = expected(game, world, seed, _ROUGH_DRAWS, deadline + REPLAY_SECONDS / 2)
        doubtful |= play is not None and not play.converged
        return play

    if (game.owner != CHANCE).sum() > MOST_LISTED_ATOMS:
        best, complete = _searched(game, judge, deadline), False
    else:
        best, complete = _listed(game, judge, deadline)
    if complete:
        return replace(best, bound=best.value)
    if any(best.variances):
        # The best of several estimates is too high, so the chosen moves are estimated afresh.
        with suppress(OutOfTime):
            best = (
                expected(game, best.world, seed + 1, _FINE_DRAWS, deadline + REPLAY_SECONDS) or best
            )
    return replace(best, bound=game.ceiling(), converged=best.converged and not doubtful)


def expected(game: Game, world: Mask, seed: int, draws: int, deadline: float) -> Play | None:
    """What the agents' moves in this world are worth, or `None` if they are not legal."""
    world = world & (game.owner != CHANCE)
    try:
        rest = game.given(np.where(game.owner == CHANCE, OPEN, world))
        # An agent's terms are carried along at no cost, to learn how often they hold.
        cost = np.where(rest.network.hard, np.inf, rest.gains(CHANCE))
        state = replace(rest.network, cost=cost, origin=np.arange(len(cost)))
        distribution = Distribution(without_oversized_costs(state, deadline))
        gains = np.stack([rest.gains(LEADER), rest.gains(FOLLOWER)])
        utilities = (
            gains[:, distribution.network.origin] @ distribution.expect(None, deadline).terms
        )
        if np.isnan(utilities).any():
            raise OutOfTime
        variances: Floats = np.zeros(2)
        converged = True
        if distribution.wide.any():
            part = distribution.part(distribution.wide)
            means, variances, converged = _sampled(
                part, gains[:, part.origin], seed, draws, deadline
            )
            utilities += means
    except Infeasible:
        return None
    leader, follower = utilities.tolist()
    return Play(world, (leader, follower), np.inf, (variances[0], variances[1]), converged)


def _sampled(
    network: Network, gains: Floats, seed: int, draws: int, deadline: float
) -> tuple[Floats, Floats, bool]:
    """For [agents, terms] gains: their expectations, the variances of those, and if they hold."""
    from feint.mln.sampling.diagnostics import chains_agree  # Slow to import, and seldom needed.
    from feint.mln.sampling.sampler import Sampler

    sampler = Sampler(network.keeping(network.cost != 0), seed, _BURN_IN, deadline)
    mixes = sampler.mixes(_WARM_UP_EACH_DRAW * draws)
    if (worlds := sampler.draws(draws)) is None:
        raise OutOfTime
    totals = network.totals(worlds.reshape(-1, network.atoms), sparse.csr_array(gains))
    totals = totals.reshape(draws, -1, len(gains))
    means = totals.mean((0, 1))
    if mixes and chains_agree(totals):
        return means, totals.mean(0).var(0, ddof=1) / totals.shape[1] + _LEAST_VARIANCE, True
    furthest = np.maximum(means - gains.clip(max=0).sum(1), gains.clip(min=0).sum(1) - means)
    return means, furthest**2 + _LEAST_VARIANCE, False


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


def _listed(game: Game, judge: Judge, deadline: float) -> tuple[Play, bool]:
    """The best play, and whether all were weighed exactly."""
    best, is_exact = None, True
    try:
        for move in _moves(game, LEADER, np.zeros(game.network.atoms, bool)):
            plays = []
            for world in _moves(game, FOLLOWER, move):
                if expired(deadline if best else deadline + REPLAY_SECONDS / 2):
                    raise OutOfTime
                if play := judge(world):
                    plays.append(play)
            if plays:
                best = better(best, _choice(game, plays))
                is_exact &= not any(any(play.variances) for play in plays)
    except OutOfTime:
        if best is None:
            raise
        return best, False
    if best is None:
        raise Infeasible
    return best, is_exact


def _searched(game: Game, judge: Judge, deadline: float) -> Play:
    def climb(agent: int, start: Play, judge: Judge) -> list[Play]:
        """Every play that was met on the way up, with the top last."""
        met, atoms, unmoved, turn = [start], np.flatnonzero(game.owner == agent), 0, 0
        while unmoved < len(atoms) and not expired(deadline):
            world = met[-1].world.copy()
            world[atoms[turn % len(atoms)]] ^= True
            turn, unmoved = turn + 1, unmoved + 1
            try:
                play = judge(world)
            except OutOfTime:
                break
            if play is None:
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
        if (start := judge(world)) is None:
            return None
        play = _choice(game, climb(FOLLOWER, start, judge))
        return play if not expired(deadline) or not (game.owner == FOLLOWER).any() else None

    legal = best_world(game.wishing(np.zeros(len(game.role))), deadline)
    if legal.penalty == np.inf or (first := answered(legal.world)) is None:
        raise OutOfTime
    return climb(LEADER, first, answered)[-1]
