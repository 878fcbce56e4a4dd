"""The exact method: best responses become constraints until value and bound meet.

The leader picks both moves, under constraints that no known deviation helps the follower. That is
an upper bound. A deviation sets only some atoms, so each one rules out far more than one response.
"""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np

from feint.mln.arrays import Mask
from feint.mln.games.game import FOLLOWER, LEADER, TIE, Game, OutOfTime, Play, better
from feint.mln.games.model import (
    Model,
    Polynomial,
    Term,
    gains_of,
    greatest,
    listed,
    polynomial,
    restricted,
    total,
)
from feint.mln.games.responses import replay
from feint.mln.network import Infeasible

# For a follower who spites the leader, utilities closer than this count as tied.
_RESOLUTION = 1e-5

Deviation = dict[int, bool]


def solve_exactly(game: Game, deadline: float, gap: float) -> Play:
    """Raises `Infeasible` and `OutOfTime`."""
    master, bound, best, tried = _Master(game), game.ceiling(), None, set[bytes]()
    for atom in np.flatnonzero(game.owner == FOLLOWER).tolist():
        master.forbid_gain({atom: False})
        master.forbid_gain({atom: True})
    with suppress(Infeasible):  # Doing nothing may not be legal.
        best = replay(game, np.zeros(game.network.atoms, bool), deadline)[0]
    while best is None or not best.is_within(gap, bound):
        if (seconds := deadline - time.monotonic()) <= 0:
            break
        try:
            found = master.model.maximise(
                master.objective,
                max(seconds / 3, min(seconds, 1)),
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
        for deviation in master.deviations(found.world, response):
            master.forbid_gain(deviation)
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


class _Master:
    def __init__(self, game: Game) -> None:
        self._game, network = game, game.network
        self.model, self.objective = Model(network), gains_of(network, game.gains(LEADER))
        self._terms, self._counts = listed(network.terms), listed(network.counts.literals)
        self._gains = {agent: game.gains(agent).tolist() for agent in (LEADER, FOLLOWER)}
        self._terms_of, self._counts_of = (_by_atom(each) for each in (self._terms, self._counts))
        self._known: set[frozenset[tuple[int, bool]]] = set()

    def deviations(self, world: Mask, response: Mask) -> list[Deviation]:
        """Where the response differs from the world, in parts that do not touch each other."""
        atoms = np.flatnonzero(world != response)
        labels = self._game.network.on(atoms).components() * (not self._game.slack)
        parts: dict[int, Deviation] = defaultdict(dict)
        for atom, label in zip(atoms.tolist(), labels.tolist(), strict=True):
            parts[label][atom] = bool(response[atom])
        return list(parts.values())

    def forbid_gain(self, deviation: Deviation) -> None:
        if (key := frozenset(deviation.items())) not in self._known:
            self._known.add(key)
            self._unless(
                self._excuses(deviation),
                self._change(FOLLOWER, deviation, 1),
                self._game.slack + TIE,
            )

    def forbid_spite(self, deviation: Deviation) -> None:
        """A deviation that hurts the leader must cost the follower something, or be illegal."""
        hurts, excuses = self.model.switch(), self._excuses(deviation)
        self._unless([hurts], self._change(LEADER, deviation, -1), TIE)
        self._unless(
            [*excuses, (hurts[0] - 1,)], self._change(FOLLOWER, deviation, 1), -_RESOLUTION
        )

    def set_aside(self, world: Mask) -> None:
        atoms = np.flatnonzero(self._game.owner == LEADER)
        self.model.at_most(len(atoms) - 1, total(tuple((2 * atoms + world[atoms]).tolist())))

    def _unless(self, excuses: list[Term], poly: Polynomial, limit: float) -> None:
        """Keep the polynomial within the limit, unless one of the terms holds."""
        if (room := greatest(poly) - limit) > 0 and () not in excuses:
            self.model.at_most(
                limit, polynomial([*poly.items(), *((each, -room) for each in excuses)])
            )

    def _change(self, agent: int, deviation: Deviation, sign: int) -> Polynomial:
        changes = []
        for row in _touched(self._terms_of, deviation):
            if gain := sign * self._gains[agent][row]:
                changes.append((self._terms[row], -gain))
                if (rest := restricted(self._terms[row], deviation)) is not None:
                    changes.append((rest, gain))
        return polynomial(changes)

    def _excuses(self, deviation: Deviation) -> list[Term]:
        """Terms of which one can hold just when the deviation would break a hard rule."""
        network = self._game.network
        hard = (
            self._terms[row] for row in _touched(self._terms_of, deviation) if network.hard[row]
        )
        excuses = [rest for term in hard if (rest := restricted(term, deviation)) is not None]
        for row in _touched(self._counts_of, deviation):
            rest = tuple(literal for literal in self._counts[row] if literal // 2 not in deviation)
            met = sum(deviation.get(literal // 2) == literal % 2 for literal in self._counts[row])
            over = network.counts.most[row] + 1 - met
            under = len(rest) + met + 1 - network.counts.least[row]
            for needed, literals in [(over, rest), (under, tuple(literal ^ 1 for literal in rest))]:
                if needed <= len(literals):
                    excuses.append(broken := self.model.switch())
                    self.model.at_most(0, total(literals, -1) | {broken: needed})
        return excuses


def _by_atom(rows: list[Term]) -> dict[int, list[int]]:
    found = defaultdict(list)
    for number, row in enumerate(rows):
        for literal in row:
            found[literal // 2].append(number)
    return found


def _touched(rows_of: dict[int, list[int]], deviation: Deviation) -> list[int]:
    return sorted({row for atom in deviation for row in rows_of.get(atom, ())})
