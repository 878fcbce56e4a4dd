"""The leader's problem when it picks both moves, but no known deviation may help the follower."""

from collections import defaultdict

import numpy as np

from feint.mln.arrays import Mask
from feint.mln.games.game import FOLLOWER, LEADER, TIE, Game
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
from feint.mln.games.pruning import tilts

# For a follower who spites the leader, utilities closer than this count as tied.
_RESOLUTION = 1e-5

Deviation = dict[int, bool]
"""New values for some of the follower's atoms."""
Couplings = dict[int, dict[int, Polynomial]]
"""For two of the follower's atoms, the factor on their product in its utility."""


class Master:
    def __init__(self, game: Game) -> None:
        self._game, network = game, game.network
        self.model, self.objective = Model(network), gains_of(network, game.gains(LEADER))
        self._terms, self._counts = listed(network.terms), listed(network.counts.literals)
        self._gains = {agent: game.gains(agent).tolist() for agent in (LEADER, FOLLOWER)}
        self._terms_of, self._counts_of = (_by_atom(each) for each in (self._terms, self._counts))
        self._known: set[frozenset[tuple[int, bool]]] = set()
        ranked = tilts(game)
        for i in np.flatnonzero(~ranked.useless).tolist():
            self.model.implies(int(ranked.atoms[i]), int(ranked.towards[i]))
            if ranked.rank[i]:
                self.model.at_most(
                    1, total((2 * int(ranked.atoms[i]) + 1, 2 * int(ranked.atoms[i - 1])))
                )
        self._couplings = _couplings(game)
        first = _agreeing(self._couplings, {})
        for values in (first, {atom: not value for atom, value in first.items()}):
            self._forbid_sets(values)
        for atom in np.flatnonzero(game.owner == FOLLOWER).tolist():
            if atom not in self._couplings or self._is_strained(atom, first):
                self.forbid_gain({atom: False})
                self.forbid_gain({atom: True})

    def forbid_like(self, deviation: Deviation) -> None:
        """Rule out every set of flips in the same pattern as this one, among the coupled atoms."""
        if seeds := {atom: value for atom, value in deviation.items() if atom in self._couplings}:
            self._forbid_sets(_agreeing(self._couplings, seeds))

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
        hurts, excuses = self.model.variable(), self._excuses(deviation)
        self._unless([hurts], self._change(LEADER, deviation, -1), TIE)
        self._unless(
            [*excuses, (hurts[0] - 1,)], self._change(FOLLOWER, deviation, 1), -_RESOLUTION
        )

    def set_aside(self, world: Mask) -> None:
        self.model.exclude(np.flatnonzero(self._game.owner == LEADER), world)

    def _is_strained(self, atom: int, values: Deviation) -> bool:
        return any(
            (_sign(coupling) > 0) != (values[atom] == values[other])
            for other, coupling in self._couplings[atom].items()
        )

    def _forbid_sets(self, values: Deviation) -> None:
        """No set of these atoms gains by taking these values.

        Two coupled atoms that flip together gain a bonus beyond what each would alone. By the
        max-flow min-cut theorem no set gains just when each bonus can be split between its two
        atoms so that neither would gain alone, with its shares. Both bear a negative bonus.
        """
        shares: dict[int, list[tuple[Term, float]]] = {atom: [] for atom in values}
        for a in values:
            for b, coupling in self._couplings[a].items():
                if a > b:
                    continue
                both, sign = (
                    (2 * a + (not values[a]), 2 * b + (not values[b])),
                    1 if values[a] == values[b] else -1,
                )
                bonus = [
                    (tuple(sorted(term + both)), sign * gain) for term, gain in coupling.items()
                ]
                if (most := sum(gain for _, gain in bonus)) < 0:
                    for atom in (a, b):
                        shares[atom] += [(term, gain / 2) for term, gain in bonus]
                    continue
                share = self.model.variable(whole=False)
                self.model.at_most(
                    0, polynomial([(share, most), *((term, -gain) for term, gain in bonus)])
                )
                shares[a].append((share, most))
                shares[b] += [(share, -most), *bonus]
        for atom, value in values.items():
            self.model.at_most(
                TIE, polynomial([*self._change(FOLLOWER, {atom: value}, 1).items(), *shares[atom]])
            )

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
                    excuses.append(broken := self.model.variable())
                    self.model.at_most(0, total(literals, -1) | {broken: needed})
        return excuses


def _couplings(game: Game) -> Couplings:
    """For atoms that are in no hard rule, and meet the follower's others only in pairs."""
    network, follows = game.network, (game.owner == FOLLOWER).tolist()
    awkward = set(
        (
            np.append(network.terms[network.hard].indices, network.counts.literals.indices) // 2
        ).tolist()
    )
    pairs: dict[tuple[int, ...], Polynomial] = defaultdict(dict)
    for term, gain in gains_of(network, game.gains(FOLLOWER).tolist()).items():
        own = [literal for literal in term if follows[literal // 2]]
        if len(own) == 2 and own[0] % 2 == own[1] % 2 == 1:
            pairs[own[0] // 2, own[1] // 2][tuple(each for each in term if each not in own)] = gain
        elif len(own) > 1:
            awkward.update(literal // 2 for literal in own)
    for pair, coupling in pairs.items():
        if game.slack or min(coupling.values()) < 0 < max(coupling.values()):
            awkward.update(pair)
    found: Couplings = {}
    for (a, b), coupling in pairs.items():
        if a not in awkward and b not in awkward:
            found.setdefault(a, {})[b] = found.setdefault(b, {})[a] = coupling
    return found


def _sign(coupling: Polynomial) -> float:
    return sum(coupling.values())


def _agreeing(couplings: Couplings, seeds: Deviation) -> Deviation:
    """Values that spread from the seeds, alike across a positive coupling and unlike otherwise.

    Without seeds they cover every coupled atom.
    """
    values = dict(seeds)
    roots = [] if seeds else sorted(couplings, key=lambda atom: -len(couplings[atom]))
    for queue in [list(seeds), *([root] for root in roots)]:
        for atom in queue:
            value = values.setdefault(atom, True)
            for other, coupling in couplings[atom].items():
                if other not in values:
                    values[other] = value == (_sign(coupling) > 0)
                    queue.append(other)
    return values


def _by_atom(rows: list[Term]) -> dict[int, list[int]]:
    found = defaultdict(list)
    for number, row in enumerate(rows):
        for literal in row:
            found[literal // 2].append(number)
    return found


def _touched(rows_of: dict[int, list[int]], deviation: Deviation) -> list[int]:
    return sorted({row for atom in deviation for row in rows_of.get(atom, ())})
