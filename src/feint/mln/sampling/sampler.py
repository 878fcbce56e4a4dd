"""Running chains until they converge, with as much tempering as that takes.

Plain chains go first. Components in which they mix slowly are split off, and there tempered chains
race them. Every choice rests on counts and none on the clock, so a seed gives one result.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from feint.mln.arrays import Floats, Ints, Mask
from feint.mln.deadlines import expired, report
from feint.mln.network import Network
from feint.mln.sampling.chains import CHAINS, MOST_LEVELS, Chains, Tempering
from feint.mln.sampling.diagnostics import (
    LEAST_EFFECTIVE_SAMPLES,
    MOST_R_HAT,
    WARM_R_HAT,
    Estimates,
    estimates,
)
from feint.mln.sampling.layout import Layout
from feint.mln.sampling.leaves import without_leaves
from feint.mln.sampling.starts import dispersed_starts

_BATCHES = 16
_BATCHES_EACH_STEP = 4
_FIRST_BATCH_SWEEPS = 4
_TUNING_ROUNDS = 2
# A mode that chains were slow to leave is slow to be entered, so they must run this much longer.
_SAMPLES_EACH_WARM_UP_SWEEP = 3
_LEAST_ROUND_TRIPS = 2 * CHAINS
# Plain chains get rivals after so many sweeps, if an effective sample takes them more than so many.
_SWEEPS_ALONE = 500
_SLOW_SWEEPS = 12
_LEADERS_SHARE = 6
_MOST_SPLITS = 8
_MOST_TEMPERED_CELLS = 2**28
# Errors are brought to the first, unless that takes more steps than this. Then the second will do.
_FINE_ERROR = 0.005
_COARSE_ERROR = 0.0075
_STEPS_FOR_FINE_ERRORS = 3e8
_EFFECTIVE_SAMPLES_FOR_DRAWS = 100


@dataclass(frozen=True)
class Sampled:
    """[atoms] each. An atom for which nothing was drawn has NaN."""

    estimates: Estimates
    converged: Mask
    reasons: list[str]


class _Run:
    """Chains, and the batches that they have drawn since their warm-up."""

    def __init__(self, chains: Chains, burn_in: int) -> None:
        self.chains = chains
        self.estimates: Estimates | None = None
        self.is_warm = False
        self.work = 0
        self.warm_up = 0
        self.samples = 0
        self._burn_in = burn_in
        self._tunings_left = 0 if chains.tempering is Tempering.NONE else _TUNING_ROUNDS
        self._batches: list[Floats] = []
        self._length = _FIRST_BATCH_SWEEPS

    @property
    def effective_samples(self) -> float:
        return float(self.estimates.effective_samples.min()) if self.estimates else 0.0

    @property
    def sweeps_each_sample(self) -> float:
        """For each effective one."""
        return CHAINS * self.samples / self.effective_samples if self.estimates else np.inf

    def burn_in(self, deadline: float) -> None:
        if self.warm_up < self._burn_in:
            self._draw(self._burn_in, deadline)
            self.warm_up = self._burn_in

    def step(self, deadline: float, most_samples: float) -> None:
        """Draw some more batches, and judge them all."""
        self.burn_in(deadline)
        if self._batches and not self.is_warm:
            self.warm_up += self.samples
            self._batches = []
            self._length *= 2
            self._tunings_left -= 1
            self.chains.tune()
        if len(self._batches) == 2 * _BATCHES:
            self._batches = list(np.add(self._batches[::2], self._batches[1::2]) / 2)
            self._length *= 2
        if not self._batches:
            self._length = int(min(self._length, np.ceil(most_samples / _BATCHES)))
        for _ in range(_BATCHES_EACH_STEP if self._batches else _BATCHES):
            if (batch := self._draw(self._length, deadline)) is None:
                break
            self._batches.append(batch)
        usable = len(self._batches) - len(self._batches) % _BATCHES_EACH_STEP
        if usable and (self.is_warm or usable * self._length >= self.samples):
            self.estimates = estimates(np.stack(self._batches[-usable:]), self._length)
            self.samples = usable * self._length
            self.is_warm = self.estimates.r_hat.max() < WARM_R_HAT and self._tunings_left <= 0

    def fault(self) -> str | None:
        """Why these draws cannot be trusted."""
        if self.estimates is None:
            return "nothing was drawn"
        if (r_hat := self.estimates.r_hat.max()) > MOST_R_HAT:
            return f"the chains disagree, with R-hat up to {r_hat:.4f} where {MOST_R_HAT} is needed"
        if self.effective_samples < LEAST_EFFECTIVE_SAMPLES:
            return (
                f"the effective sample size is down to {self.effective_samples:.0f}, where "
                f"{LEAST_EFFECTIVE_SAMPLES} is needed"
            )
        if not self.crosses_modes:
            return "tempered chains seldom got from the coldest level to the hottest and back"
        return None

    @property
    def crosses_modes(self) -> bool:
        is_plain = self.chains.tempering is Tempering.NONE
        return is_plain or self.chains.round_trips >= _LEAST_ROUND_TRIPS

    def is_precise(self) -> bool:
        if self.estimates is None or not self.is_warm or self.fault():
            return False
        is_plain = self.chains.tempering is Tempering.NONE
        if is_plain and self.samples < _SAMPLES_EACH_WARM_UP_SWEEP * self.warm_up:
            return False
        is_costly = self.work * CHAINS * self.chains.layout.size > _STEPS_FOR_FINE_ERRORS
        return bool(self.estimates.errors.max() <= (_COARSE_ERROR if is_costly else _FINE_ERROR))

    def is_mixing(self) -> bool:
        is_enough = self.effective_samples >= _EFFECTIVE_SAMPLES_FOR_DRAWS
        return self.is_warm and is_enough and self.crosses_modes

    def _draw(self, sweeps: int, deadline: float) -> Floats | None:
        self.work += sweeps * self.chains.levels
        return self.chains.means(sweeps, deadline)


class _Part:
    """Some components, and the runs that race on them.

    Args:
        starts: [chains, atoms] legal worlds if there are any yet, and the [atoms] for which they
            were not found independently.
    """

    def __init__(
        self,
        network: Network,
        atoms: Ints,
        burn_in: int,
        random: np.random.Generator,
        deadline: float,
        starts: tuple[Mask, Mask] | None = None,
    ) -> None:
        self.atoms = atoms
        self._network = network
        self._burn_in = burn_in
        self._random = random
        self._components = network.components()
        leaves, core = without_leaves(network)
        layout = Layout(core)
        if starts is None:
            labels = self._components[leaves.core]
            worlds, shared = dispersed_starts(core, layout, leaves, labels, random, deadline)
            self._shared = shared[self._components]
        else:
            worlds = starts[0][:, leaves.core]
            self._shared = starts[1]
        self._may_split = starts is None
        self.runs = [_Run(Chains(layout, leaves, worlds, Tempering.NONE, random), burn_in)]

    @property
    def leader(self) -> _Run:
        """The run that gives the most effective samples for its work."""
        return max(self._trusted_runs() or self.runs, key=_merit)

    @property
    def is_trusted(self) -> bool:
        return bool(self._trusted_runs())

    def fault(self) -> str | None:
        if not self.is_trusted:
            return (
                "few worlds that keep the hard rules were found, so the chains did not start apart"
            )
        return self.leader.fault()

    def step(self, deadline: float, most_samples: float) -> list["_Part"]:
        """Advance one run. Returns the parts that go on in this one's place."""
        plain = self.runs[0]
        is_slow = plain.work >= _SWEEPS_ALONE and plain.sweeps_each_sample > _SLOW_SWEEPS
        if len(self.runs) == 1 and plain.estimates and (is_slow or self._shared.any()):
            if self._may_split and self._components.max() > 0:
                return self._split(plain.estimates, deadline)
            self._add_rivals()
        leader = self.leader
        runs = self._trusted_runs() or self.runs
        run = min(
            runs,
            key=lambda run: run.work / (_LEADERS_SHARE if run is leader and run.is_warm else 1),
        )
        is_first_step = plain.estimates is None
        run.step(deadline, most_samples)
        if is_first_step:
            plain.chains.layout.drop_idle_moves()
        return [self]

    def _trusted_runs(self) -> list[_Run]:
        """From a shared start, only chains that pass through illegal worlds show anything."""
        if self._shared.any():
            return [run for run in self.runs if run.chains.tempering is Tempering.ALL]
        return self.runs

    def _add_rivals(self) -> None:
        plain = self.runs[0].chains
        cells = CHAINS * MOST_LEVELS * (plain.states.totals.shape[1] + 3 * len(self.atoms))
        if cells > _MOST_TEMPERED_CELLS:
            return
        kinds = [Tempering.SOFT, Tempering.ALL] if plain.layout.has_hard_rules else [Tempering.SOFT]
        for kind in kinds:
            chains = Chains(plain.layout, plain.leaves, plain.worlds(), kind, self._random)
            self.runs.append(_Run(chains, burn_in=0))

    def _split(self, found: Estimates, deadline: float) -> list["_Part"]:
        """A ladder needs more levels the more atoms it has, so slow components get their own."""
        plain = self.runs[0]
        is_slow = self._shared | (found.effective_samples * _SLOW_SWEEPS < CHAINS * plain.samples)
        slow = np.unique(self._components[is_slow])
        labels = np.zeros(self._components.max() + 1, int)
        labels[slow] = 1 + np.arange(len(slow)) % _MOST_SPLITS
        labels = np.unique(labels[self._components], return_inverse=True)[1]
        worlds = np.zeros((CHAINS, len(self.atoms)), bool)
        worlds[:, plain.chains.leaves.core] = plain.chains.worlds()
        parts = []
        for atoms, _, network in self._network.parts(labels):
            starts = worlds[:, atoms], self._shared[atoms]
            part = _Part(network, self.atoms[atoms], 0, self._random, deadline, starts)
            part.runs[0].warm_up = plain.warm_up
            parts.append(part)
        return parts


def _merit(run: _Run) -> tuple[bool, float]:
    if not run.is_warm:
        return False, run.effective_samples
    return True, run.crosses_modes / (run.sweeps_each_sample * run.chains.levels)


class Sampler:
    """Raises `Infeasible`, and `OutOfTime` if no legal world is found."""

    def __init__(self, network: Network, seed: int, burn_in: int, deadline: float) -> None:
        report("starting the sampler", "it is compiled on first use")
        self._atoms = network.atoms
        self._deadline = deadline
        random = np.random.default_rng(seed)
        self._parts = [_Part(network, np.arange(network.atoms), burn_in, random, deadline)]

    def marginals(self, steps: int | None) -> Sampled:
        """Sample until the errors are small, each chain has made `steps` draws, or time is up."""
        self._run_until(_Run.is_precise, steps or np.inf)
        columns = np.full((4, self._atoms), np.nan)
        converged = np.zeros(self._atoms, bool)
        for part in self._parts:
            if found := part.leader.estimates:
                columns[:, part.atoms] = (
                    found.means,
                    found.errors,
                    found.r_hat,
                    found.effective_samples,
                )
            converged[part.atoms] = not part.fault()
        reasons = [fault for part in self._parts if (fault := part.fault())]
        return Sampled(Estimates(*columns), converged, reasons[:1])

    def mixes(self, steps: int) -> bool:
        """Warm up for `draws`. Returns whether the chains came to agree within so many steps."""
        return self._run_until(_Run.is_mixing, steps)

    def draws(self, count: int) -> Mask | None:
        """[count, chains, atoms] Worlds that are nearly independent, unless time runs out."""
        worlds = np.empty((count, CHAINS, self._atoms), bool)
        for part in self._parts:
            run = part.leader
            run.burn_in(self._deadline)
            spacing = (
                int(np.clip(run.sweeps_each_sample / 4, 1, _SWEEPS_ALONE)) if run.is_warm else 1
            )
            if (own := run.chains.draws(count, spacing, self._deadline)) is None:
                return None
            worlds[..., part.atoms] = own
        return worlds

    def _run_until(self, is_done: Callable[[_Run], bool], most_samples: float) -> bool:
        def has_arrived(part: _Part) -> bool:
            return part.is_trusted and is_done(part.leader)

        while not expired(self._deadline):
            waiting = [
                part
                for part in self._parts
                if not has_arrived(part) and part.leader.samples < most_samples
            ]
            if not waiting:
                break
            part = min(waiting, key=lambda part: sum(run.work for run in part.runs))
            found = part.leader.estimates
            state = (
                f"R-hat {found.r_hat.max():.3f}, errors to {found.errors.max():.3f}"
                if found
                else ""
            )
            report("sampling", state)
            self._parts.remove(part)
            self._parts += part.step(self._deadline, most_samples)
        return all(map(has_arrived, self._parts))
