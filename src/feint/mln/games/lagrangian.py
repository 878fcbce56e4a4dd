"""The Lagrangian relaxation of "Towards Adversarial Reasoning in Statistical Relational Domains".

The follower need only do as well as a few reference actions, and those constraints move into the
objective with multipliers. Each choice of multipliers is one MAP problem, and gives an upper bound.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from feint.core.errors import FeintError
from feint.mln.arrays import Floats, Mask
from feint.mln.deadlines import OutOfTime, expired, part_way, report
from feint.mln.games.game import FOLLOWER, LEADER, Game, Play, better
from feint.mln.games.responses import replay
from feint.mln.network import Infeasible, Network
from feint.mln.solvers.best import best_world

_ROUNDS_EACH_REFERENCE = 20
_GREATEST_MULTIPLIER = 100.0


def solve_by_relaxation(
    game: Game, deadline: float, gap: float, first: Mask | None, most: int
) -> Play:
    """Each relaxed move is replayed, and its true response may become the next reference."""
    relaxation, worlds = _Relaxation(game), list[Mask]()
    multipliers: Floats = np.zeros(0)
    best, bound, response, rounds = None, game.ceiling(), first, 0
    if first is None:
        with suppress(Infeasible):
            best, response = replay(game, np.zeros(game.network.atoms, bool), deadline)
    with suppress(OutOfTime):
        while best is None or not (expired(deadline) or best.is_within(gap, bound)):
            report("playing", f"{len(worlds)} moves replayed")
            found = best_world(relaxation.network(multipliers), part_way(deadline, 0.25), gap / 2)
            if found.penalty == np.inf:
                break
            bound = min(bound, game.slack * multipliers.sum() - found.bound)
            play, latest = replay(game, found.world, deadline)
            best = better(best, play)
            worlds.append(found.world)
            multipliers, floor = relaxation.best_multipliers(worlds)
            rounds += 1
            if bound - floor <= max(gap * abs(bound), 1e-6) or rounds >= _ROUNDS_EACH_REFERENCE:
                offers = [latest] if response is None else [response, latest]
                if len(multipliers) >= most or not any(map(relaxation.add, offers)):
                    break
                multipliers, response, rounds = relaxation.best_multipliers(worlds)[0], None, 0
    if best is None:
        raise OutOfTime
    return replace(best, bound=max(bound, best.value))


class _Relaxation:
    def __init__(self, game: Game) -> None:
        self._game, self._seen = game, set[bytes]()
        # For each reference, the follower's utility under it, as terms on the leader's atoms.
        self._references: list[Network] = []

    def add(self, world: Mask) -> bool:
        """Take the follower's move as a reference, if it is new and legal after every move."""
        game = self._game
        if (key := world[game.owner == FOLLOWER].tobytes()) in self._seen:
            return False
        self._seen.add(key)
        follows = np.repeat(game.owner == FOLLOWER, 2).astype(np.float32)
        network = replace(
            game.network, cost=np.where(game.network.hard, np.inf, game.gains(FOLLOWER))
        )
        involved = network.keeping(
            ~network.hard | (network.terms @ follows > 0), network.counts.literals @ follows > 0
        )
        try:
            rest = involved.given(game.move_of(FOLLOWER, world))
        except Infeasible:
            return False
        if rest.hard.any() or len(rest.counts):
            return False
        self._references.append(rest.within(np.flatnonzero(game.owner != FOLLOWER), network.atoms))
        return True

    def network(self, multipliers: Floats) -> Network:
        """Equation 2: the weights [u_s + λ u_o; -λ u_o], as costs."""
        game = self._game
        own = game.wishing(game.gains(LEADER) + multipliers.sum() * game.gains(FOLLOWER))
        for reference, multiplier in zip(self._references, multipliers, strict=True):
            own = own.joined(replace(reference, cost=reference.cost * multiplier))
        return own

    def best_multipliers(self, worlds: list[Mask]) -> tuple[Floats, float]:
        """Kelley's method: those that would give the lowest bound if only these worlds existed."""
        from scipy.optimize import linprog  # Slow to import, and only this method needs it.

        game, count = self._game, len(self._references)
        leads = [
            [
                game.utility(FOLLOWER, world) + game.slack - each.cost[each.holding(world)].sum()
                for each in self._references
            ]
            for world in worlds
        ]
        found = linprog(
            np.append(np.full(count, 1e-9), 1),
            np.column_stack([np.reshape(leads, (len(worlds), count)), -np.ones(len(worlds))]),
            [-game.utility(LEADER, world) for world in worlds],
            bounds=[(0, _GREATEST_MULTIPLIER)] * count + [(None, None)],
        )
        if not found.success or found.x is None:
            raise FeintError(f"HiGHS found no multipliers: {found.message}")
        return found.x[:count], float(found.x[count])
