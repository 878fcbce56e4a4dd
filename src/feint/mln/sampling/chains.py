"""Independent chains on one network, each of which may be a ladder of tempered replicas."""

import time
from enum import Enum

import numpy as np

from feint.mln.arrays import Floats, Mask
from feint.mln.deadlines import expired
from feint.mln.sampling import kernels
from feint.mln.sampling.layout import Layout
from feint.mln.sampling.leaves import Leaves
from feint.mln.sampling.records import Ladder

CHAINS = 8
FIRST_LEVELS = 12
MOST_LEVELS = 40
_FEWEST_LEVELS = 4
_LEAST_PENALTY = 0.01
_PENALTY_SCALE = 3.0
_MOST_CELLS_AT_ONCE = 2**21
_SECONDS_AT_ONCE = 0.05


class Tempering(Enum):
    """What the hotter levels weaken."""

    NONE = "nothing"
    SOFT = "the weights"
    ALL = "the weights and the hard rules"


class Chains:
    """
    Args:
        worlds: [chains, core atoms] Where each starts.
    """

    def __init__(
        self,
        layout: Layout,
        leaves: Leaves,
        worlds: Mask,
        tempering: Tempering,
        random: np.random.Generator,
    ) -> None:
        self.layout = layout
        self.leaves = leaves
        self.tempering = tempering
        self._random = random
        self._scratch = layout.scratch()
        self._sweeps_at_once = 1
        count = 1 if tempering is Tempering.NONE else FIRST_LEVELS
        self._place(np.repeat(worlds[:, None], count, 1), np.linspace(1, 0, count) ** 2)

    @property
    def levels(self) -> int:
        return len(self._betas)

    @property
    def round_trips(self) -> int:
        """Since the ladder was last tuned."""
        return int(self._ladder.counters[1])

    def worlds(self) -> Mask:
        """[chains, core atoms] At level 0."""
        return self.states.world[self._ladder.replicas[:, 0]]

    def set_level(self, beta: float, penalty: float) -> None:
        """For annealing chains that have one level."""
        self._ladder.levels[0] = beta, penalty

    def means(self, sweeps: int, deadline: float) -> Floats | None:
        """[chains, atoms] Each atom's mean conditional probability, unless time runs out."""
        chains, core = self.worlds().shape
        sums = np.zeros((chains, core))
        means = np.zeros((chains, core + len(self.leaves.atoms)), np.float32)
        left = sweeps
        while left:
            if expired(deadline):
                return None
            worlds = self._advance(left, sums)
            means[:, self.leaves.atoms] += self.leaves.given(worlds).sum(0) / sweeps
            left -= len(worlds)
        means[:, self.leaves.core] = sums / sweeps
        return means

    def draws(self, count: int, spacing: int, deadline: float) -> Mask | None:
        """[count, chains, atoms] Worlds that are `spacing` sweeps apart, unless time runs out."""
        chains, core = self.worlds().shape
        parts = []
        done = 0
        while done < count * spacing:
            if expired(deadline):
                return None
            worlds = self._advance(count * spacing - done, np.zeros((chains, 0)))
            parts.append(worlds[-(done + 1) % spacing :: spacing].copy())
            done += len(worlds)
        cores = np.concatenate(parts)
        chances = self.leaves.given(cores)
        draws = np.empty((count, chains, core + len(self.leaves.atoms)), bool)
        draws[..., self.leaves.core] = cores
        draws[..., self.leaves.atoms] = self._random.random(chances.shape) < chances
        return draws

    def tune(self) -> None:
        """Space the levels so that all swaps fail equally often, about half the time at most."""
        if self.tempering is Tempering.NONE or self._ladder.counters[0] < 2:
            return
        tries = len(self._ladder.replicas) * self._ladder.counters[0] / 2
        barrier = np.append(0, np.cumsum(self._ladder.rejections / tries + 1e-3))
        count = int(np.clip(np.ceil(2.5 * barrier[-1]) + 1, _FEWEST_LEVELS, MOST_LEVELS))
        places = np.interp(np.linspace(0, barrier[-1], count), barrier, np.arange(self.levels))
        betas = np.interp(places, np.arange(self.levels), self._betas)
        self._place(self.states.world[self._ladder.replicas[:, places.round().astype(int)]], betas)

    def _place(self, worlds: Mask, betas: Floats) -> None:
        """[chains, levels, core atoms]"""
        chains, levels, core = worlds.shape
        penalties = np.full(levels, kernels.FORBIDDEN)
        if self.tempering is Tempering.ALL:
            coldness = np.minimum(betas[1:], 1 - 1e-15)
            penalties[1:] = _LEAST_PENALTY - _PENALTY_SCALE * np.log1p(-coldness)
        self._betas = betas
        self.states = self.layout.states(worlds.reshape(chains * levels, core))
        self._ladder = Ladder(
            np.stack([betas, penalties], 1),
            np.arange(chains * levels).reshape(chains, levels),
            np.zeros(chains * levels, np.int64),
            np.zeros(levels - 1),
            np.zeros(2, np.int64),
        )

    def _advance(self, most: int, sums: Floats) -> Mask:
        """Sweeps for a moment. How many make no difference to the draws."""
        chains = len(sums)
        cells = chains * (len(self.leaves.core) + len(self.leaves.atoms))
        sweeps = max(min(most, self._sweeps_at_once, _MOST_CELLS_AT_ONCE // cells), 1)
        worlds = np.empty((sweeps, chains, len(self.leaves.core)), bool)
        layout = self.layout
        start = time.monotonic()
        kernels.advance(
            layout.energy,
            layout.moves,
            self.states,
            self._ladder,
            self._scratch,
            self._random,
            sums,
            worlds,
        )
        pace = sweeps / max(time.monotonic() - start, 1e-6)
        self._sweeps_at_once = int(pace * _SECONDS_AT_ONCE)
        return worlds
