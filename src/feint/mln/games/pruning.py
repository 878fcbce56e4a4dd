"""Ranking those of the leader's atoms that only tilt the follower.

Some atoms, such as a word added to a page, do nothing but cost the leader something and tilt the
follower on one atom. A response stays best when tilted further its own way. So some best move tilts
only towards the response, and of atoms with the same cost and budget takes the strongest first.
"""

from dataclasses import dataclass

import numpy as np

from feint.mln.arrays import Ints, Mask, sums
from feint.mln.games.game import FOLLOWER, LEADER, Game
from feint.mln.network import OPEN, entry_rows


@dataclass(frozen=True)
class Tilts:
    """Atoms in runs of falling strength.

    Attributes:
        towards: The follower's literal that each one favours.
        rank: Its place in its run.
        useless: Whether it tilts nothing, or lies beyond what the budget allows.
    """

    atoms: Ints
    towards: Ints
    rank: Ints
    useless: Mask


def outdone(game: Game) -> Ints:
    """False for atoms that some best move does without, and `OPEN` for the rest."""
    found, values = tilts(game), np.full(game.network.atoms, OPEN)
    values[found.atoms[found.useless]] = 0
    return values


def tilts(game: Game) -> Tilts:
    network, size = game.network, game.network.atoms
    follower, leader = (game.wishing(game.gains(agent)).merged() for agent in (FOLLOWER, LEADER))
    plain = game.owner == LEADER
    plain[leader.terms[leader.hard | (leader.sizes > 1)].indices // 2] = False
    plain[follower.terms[follower.sizes > 2].indices // 2] = False
    units = (leader.sizes == 1) & ~leader.hard
    cost = sums(leader.terms[units].indices // 2, leader.cost[units], size)

    pairs = (follower.sizes == 2) & ~follower.hard
    ends, signs = np.divmod(follower.terms[pairs].indices.reshape(-1, 2), 2)
    shifts = np.repeat(follower.cost[pairs] * np.where(signs.all(1), 1, -1), 2)
    atoms, partners = ends.ravel(), ends[:, ::-1].ravel()
    real = game.owner[partners] == FOLLOWER
    plain &= (np.bincount(atoms[real], minlength=size) <= 1) & (cost >= 0)
    tilt, partner = sums(atoms[real], shifts[real], size), sums(atoms[real], partners[real], size)

    counts = network.counts
    rows, (counted, sign) = entry_rows(counts.literals), np.divmod(counts.literals.indices, 2)
    on_follower = np.bincount(rows, game.owner[counted] != LEADER, len(counts)) > 0
    plain[counted[(sign == 0) | (counts.least[rows] > 0) | on_follower[rows]]] = False
    plain &= np.bincount(counted, minlength=size) <= 1
    budget, room = np.full(size, -1), np.full(size, np.inf)
    budget[counted], room[counted] = rows, counts.most[rows]

    keys = np.stack([np.sign(tilt), partner, cost.round(9), budget])
    order = np.flatnonzero(plain)[np.lexsort([-np.abs(tilt[plain]), *keys[:, plain]])]
    fresh = np.append(True, (np.diff(keys[:, order]) != 0).any(0))[: len(order)]
    rank = np.arange(len(order)) - np.flatnonzero(fresh)[np.cumsum(fresh) - 1]
    towards = 2 * partner[order].astype(int) + (tilt[order] < 0)
    return Tilts(order, towards, rank, (rank >= room[order]) | (tilt[order] == 0))
