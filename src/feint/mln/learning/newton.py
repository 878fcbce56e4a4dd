"""Conditional likelihood where it must be sampled: Newton steps, each checked before it is kept.

The loss is convex, so if it still falls at the end of a step, it fell all the way. That takes only
the gradient there, and no partition function. With missing labels the same holds for the bound
that expectation maximisation puts on the loss.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from feint.mln.arrays import Floats
from feint.mln.deadlines import OutOfTime, report
from feint.mln.learning.fit import Fit, Task
from feint.mln.learning.likelihoods import ConditionalLikelihood, feature_matrix, weighted
from feint.mln.network import Network
from feint.mln.sampling.chains import CHAINS
from feint.mln.sampling.diagnostics import WARM_R_HAT, chains_agree
from feint.mln.sampling.sampler import Sampler

# A full step would end where the slope is zero, which proves nothing.
_LONGEST_STEP = 0.8
_SHORTEST_STEP = 1e-4
_BURN_IN = 8
_MOST_WARM_UP = 2048
# From each chain. More are drawn once the gradient is within so many times its noise.
_FEWEST_DRAWS = 32
_MOST_DRAWS = 4096
_MORE_DRAWS = 8
_NOISE_MULTIPLE = 4
_MOST_LITERALS_DRAWN = 6e7
_MOST_COUNTS_KEPT = 2e7
# Squared distances from the optimum, in posterior deviations.
_CLOSE_GAIN = 0.5
_LAST_GAIN = 0.1
_LAST_GAIN_WITH_MISSING = 0.02
_FORESEEN_STEPS = 12
_CREASE_SHARE = 0.3
_REMEMBERED_POINTS = 8
_ROUGH_R_HAT = 1.3
_GROUPS = 4
# The sampled covariance is trusted as it is, while the weights are fewer than this share of draws.
_SURE_SHARE = 0.125


@dataclass(frozen=True)
class _Point:
    """All but `weights` is on the free weights.

    Attributes:
        observed: [free] How often each is paid given the labels.
        expected: [groups, free] How often without them, by independent groups of chains.
        spread: [draws, free] Its square is the covariance of those counts.
    """

    weights: Floats
    observed: Floats
    expected: Floats
    spread: Floats


def fit_by_sampling(likelihood: ConditionalLikelihood, task: Task) -> Fit:
    newton = _Newton(likelihood, task)
    try:
        fault = newton.run()
    except OutOfTime:
        fault = task.cut_short()
    return Fit(newton.best, fault)


class _Newton:
    def __init__(self, likelihood: ConditionalLikelihood, task: Task) -> None:
        self._likelihood = likelihood
        self._task = task
        self._random = np.random.default_rng(task.seed)
        self.best = task.start
        self._draws = _FEWEST_DRAWS
        self._history: deque[tuple[Floats, Floats]] = deque(maxlen=_REMEMBERED_POINTS)
        affordable = min(
            _MOST_LITERALS_DRAWN / max(likelihood.free.network.terms.nnz, 1),
            _MOST_COUNTS_KEPT / task.free.sum(),
        )
        self._most_draws = int(np.clip(affordable / CHAINS, 2 * _FEWEST_DRAWS, _MOST_DRAWS))

    def run(self) -> str | None:
        """Returns why it did not converge."""
        task = self._task
        point = self._sample(task.start)
        length = _LONGEST_STEP
        has_moved = False
        for _ in range(task.iterations):
            if point is None:
                return "the sampler's chains did not come to agree"
            gradients = self._gradients(point, point.observed)
            direction, gain, noise = self._direction(point, gradients, [])
            report("learning", f"about {gain / 2:.3g} to gain, on {CHAINS * self._draws:,} samples")
            if gain <= _NOISE_MULTIPLE * noise + self._negligible_gain():
                if self._draws == self._most_draws:
                    # What is left is too small to check, and far less than has been gained.
                    if has_moved:
                        self.best = self._moved(point, self._last_step(point, gradients, direction))
                    return None
                self._draws = min(_MORE_DRAWS * self._draws, self._most_draws)
                point = self._sample(point.weights)
                continue

            direction = self._direction(point, gradients, self._history)[0]
            trial = self._sample(self._moved(point, length * direction))
            if trial is not None and self._still_falls(trial, point, direction):
                point, has_moved = trial, True
                length = min(2 * length, _LONGEST_STEP)
                self.best = point.weights
                task.on_progress(self.best)
                continue
            length *= 0.25 if trial is None else 0.7
            if length < _SHORTEST_STEP:
                return "no step could be shown to improve the likelihood"
        return task.cut_short()

    def _last_step(self, point: _Point, gradients: Floats, step: Floats) -> Floats:
        """With missing labels, the steps that would follow are taken too, on a quadratic model."""
        network = self._likelihood.labelled.network
        counts = self._counts(network, point.weights) if network.atoms else None
        if counts is None:
            return step
        centred = (counts - counts.mean((0, 1))).reshape(-1, len(step))
        for _ in range(_FORESEEN_STEPS):
            shift = centred.T @ (centred @ step) / len(centred)
            step = self._direction(point, gradients - shift, [])[0]
        return step

    def _negligible_gain(self) -> float:
        if self._draws == _FEWEST_DRAWS:
            return _CLOSE_GAIN
        # With missing labels a step goes only part of the way, so more is left than it shows.
        return _LAST_GAIN_WITH_MISSING if self._likelihood.labelled.network.atoms else _LAST_GAIN

    def _still_falls(self, trial: _Point, point: _Point, direction: Floats) -> bool:
        slopes = self._gradients(trial, point.observed) @ direction
        return bool(slopes.mean() <= slopes.std(ddof=1) / _GROUPS**0.5)

    def _moved(self, point: _Point, step: Floats) -> Floats:
        return self._task.with_free(point.weights[self._task.free] + step)

    def _gradients(self, point: _Point, observed: Floats) -> Floats:
        """[groups, free]"""
        task = self._task
        return (
            observed - point.expected + (point.weights - task.mean)[task.free] / task.deviation**2
        )

    def _direction(
        self, point: _Point, gradients: Floats, history: Iterable[tuple[Floats, Floats]]
    ) -> tuple[Floats, float, float]:
        """Newton's, with the slope that it descends and how much of that is sampling noise.

        Where two modes trade places the loss has a crease, which samples from one side do not
        show. Weights and expected counts from the other side add it, by symmetric rank-one updates.
        """
        spread = point.spread
        draws, size = spread.shape
        variances = np.einsum("df,df->f", spread, spread, dtype=float)
        gradient = gradients.mean(0)
        # Few draws miss some curvature, and a count that seldom varies yet may soon do so.
        damping = np.clip(size / draws - _SURE_SHARE, 0, 1) * variances
        damping += np.maximum(np.abs(gradient) / 2 - variances, 0)
        damping += self._task.deviation**-2 + 1 / draws

        creases = np.zeros((0, size))

        def times_hessian(vector: Floats) -> Floats:
            sampled = spread.T @ (spread @ vector.astype(spread.dtype))
            return sampled + creases.T @ (creases @ vector) + damping * vector

        here, expected = point.weights[self._task.free], point.expected.mean(0)
        secants = [(weights - here, expected - counts) for weights, counts in history]
        for step, change in sorted(secants, key=lambda secant: secant[0] @ secant[1]):
            foreseen = times_hessian(step)
            excess = (change - foreseen) @ step
            if excess > max(_CREASE_SHARE * foreseen @ step, 1):
                creases = np.vstack([creases, (change - foreseen) / excess**0.5])

        hessian = LinearOperator((size, size), times_hessian, dtype=float)
        scaling = LinearOperator((size, size), lambda v: v / (variances + damping), dtype=float)
        steps = np.stack([cg(hessian, -g, rtol=1e-4, maxiter=50, M=scaling)[0] for g in gradients])
        direction = steps.mean(0)
        noise = -((gradients - gradient) * (steps - direction)).sum() / (_GROUPS * (_GROUPS - 1))
        return direction, float(-gradient @ direction), float(noise)

    def _sample(self, weights: Floats) -> _Point | None:
        """`None` if the chains disagree."""
        likelihood, task = self._likelihood, self._task
        if (counts := self._counts(likelihood.free.network, weights)) is None:
            return None
        labelled = likelihood.labelled
        if not labelled.wide.any():
            observed = likelihood.expected_counts(labelled, weights, task.deadline)[1][task.free]
        elif (labelled_counts := self._counts(labelled.network, weights)) is not None:
            observed = labelled_counts.mean((0, 1))
        else:
            return None
        expected = counts.mean(0).reshape(_GROUPS, CHAINS // _GROUPS, -1).mean(1)
        self._history.append((weights[task.free], expected.mean(0)))
        spread = (counts - expected.mean(0)).reshape(-1, counts.shape[2])
        return _Point(weights, observed, expected, (spread / len(spread) ** 0.5).astype(np.float32))

    def _counts(self, network: Network, weights: Floats) -> Floats | None:
        """[draws, chains, free] Chains start afresh, as old ones could all sit in a lesser mode."""
        task = self._task
        features = feature_matrix(network, len(weights))[np.flatnonzero(task.free)]
        if not network.atoms:
            return np.tile(features.sum(1), (self._draws, CHAINS, 1))
        seed = int(self._random.integers(2**32))
        sampler = Sampler(weighted(network, weights), seed, _BURN_IN, task.deadline)
        # Far from the optimum a short run will do, if its chains agree on the whole.
        for is_thorough in (False, True)[self._draws > _FEWEST_DRAWS :]:
            mixes = not is_thorough or sampler.mixes(_MOST_WARM_UP)
            if (worlds := sampler.draws(self._draws)) is None:
                raise OutOfTime
            counts = network.totals(worlds.reshape(-1, network.atoms), features)
            counts = counts.reshape(self._draws, CHAINS, -1)
            summaries = np.stack([counts @ weights[task.free], worlds.sum(2)], 2)
            if mixes and chains_agree(summaries, WARM_R_HAT if is_thorough else _ROUGH_R_HAT):
                return counts
        return None
