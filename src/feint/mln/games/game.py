"""A ground game, and what its solvers return."""

from dataclasses import dataclass, replace

import numpy as np

from feint.mln.arrays import Floats, Ints, Mask
from feint.mln.network import OPEN, Network

LEADER, FOLLOWER, CHANCE = range(3)
TIE = 1e-7


@dataclass(frozen=True)
class Game:
    """A network whose soft terms each belong to an agent's utility, or to the state's distribution.

    Attributes:
        owner: Who sets each atom.
        role: Whose each soft term is. An agent gains the cost of its terms that hold.
        slack: How far below its best the follower may play.
        optimistic: Whether the follower's choice among those goes the leader's way.
    """

    network: Network
    owner: Ints
    role: Ints
    slack: float = 0.0
    optimistic: bool = True

    def gains(self, agent: int) -> Floats:
        return np.where((self.role == agent) & ~self.network.hard, self.network.cost, 0)

    def utility(self, agent: int, world: Mask) -> float:
        return float(self.gains(agent)[self.network.holding(world)].sum())

    def wishing(self, gains: Floats) -> Network:
        """The network whose best legal world has the greatest sum of these gains."""
        return replace(self.network, cost=np.where(self.network.hard, np.inf, -gains))

    def ceiling(self) -> float:
        """No play gives the leader more."""
        gains, constant = self.gains(LEADER), self.network.sizes == 0
        return float(gains[constant].sum() + np.maximum(gains[~constant], 0).sum())

    def given(self, values: Ints) -> "Game":
        """The game on the `OPEN` atoms. Raises `Infeasible`."""
        rest = replace(self.network, origin=self.role).given(values)
        return replace(self, network=rest, owner=self.owner[values == OPEN], role=rest.origin)

    def move_of(self, agent: int, world: Mask) -> Ints:
        return np.where(self.owner == agent, world, OPEN)

    def parts(self, labels: Ints) -> list[tuple[Ints, "Game"]]:
        """For each label, its atoms and their game. Constant terms are in none."""
        return [
            (atoms, replace(self, network=part, owner=self.owner[atoms], role=self.role[terms]))
            for atoms, terms, part in self.network.parts(labels)
        ]


@dataclass(frozen=True)
class Play:
    """Both moves, what each agent gets, and a bound on what the leader could.

    Attributes:
        variances: Those of the two utilities, if they were sampled.
        converged: Whether the sampler converged, if they were.
        proved: Whether no move is better. Only `solve` sets it.
    """

    world: Mask
    utilities: tuple[float, float]
    bound: float
    variances: tuple[float, float] = (0.0, 0.0)
    converged: bool = True
    proved: bool = False

    @classmethod
    def of(cls, game: Game, world: Mask) -> "Play":
        return cls(world, (game.utility(LEADER, world), game.utility(FOLLOWER, world)), np.inf)

    @property
    def value(self) -> float:
        return self.utilities[LEADER]

    def is_within(self, gap: float, bound: float) -> bool:
        return bound - self.value <= max(gap * abs(bound), 1e-6) and bound < np.inf


def better(best: Play | None, other: Play) -> Play:
    """Of two equal plays, the one in which less is done."""
    if best is None or other.value > best.value + TIE:
        return other
    return (
        other if other.value > best.value - TIE and other.world.sum() < best.world.sum() else best
    )
