"""Minimising an exact loss under a Gaussian prior."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from feint.mln.arrays import Floats, Mask
from feint.mln.deadlines import OutOfTime, expired, report

# On weights that are scaled to a curvature of about 1.
_GRADIENT_SOUGHT = 1e-7
_GRADIENT_ACCEPTED = 1e-3
_STEP_DIGITS = 11


@dataclass(frozen=True)
class Fit:
    """`fault` says why the weights may not be the best. They are never worse than the start."""

    weights: Floats
    fault: str | None = None


@dataclass(frozen=True)
class Task:
    """
    Attributes:
        start, free, mean: [weights] Where to begin, which may change, and the prior's mean.
        on_progress: Receives each set of weights that is better than the last.
    """

    start: Floats
    free: Mask
    mean: Floats
    deviation: float
    iterations: int
    deadline: float
    gap: float
    seed: int
    on_progress: Callable[[Floats], None] = lambda _: None

    def with_free(self, values: Floats) -> Floats:
        weights = self.start.copy()
        weights[self.free] = values
        return weights

    def cut_short(self) -> str:
        if expired(self.deadline):
            return "time ran out"
        return f"{self.iterations:,} iterations were not enough"


class Likelihood(Protocol):
    def curvatures(self) -> Floats: ...

    def loss(self, weights: Floats, deadline: float) -> tuple[float, Floats]: ...


def fit_exactly(likelihood: Likelihood, task: Task) -> Fit:
    """By L-BFGS."""
    from scipy.optimize import minimize  # Slow to import, and inference does not need it.

    free = task.free
    scales = np.sqrt(likelihood.curvatures()[free] + task.deviation**-2)
    scales[scales == 0] = 1
    best, lowest, steepness = task.start, np.inf, np.inf

    def loss(steps: Floats) -> tuple[float, Floats]:
        nonlocal best, lowest, steepness
        if expired(task.deadline):
            raise OutOfTime
        # Rounding keeps a weight that nothing pulls on at its start.
        weights = task.with_free(task.start[free] + steps.round(_STEP_DIGITS) / scales)
        value, gradient = likelihood.loss(weights, task.deadline)
        away = (weights - task.mean)[free] / task.deviation
        value += float(away @ away) / 2
        gradient = (gradient[free] + away / task.deviation) / scales
        if value < lowest:
            best, lowest, steepness = weights, value, np.abs(gradient).max()
            task.on_progress(best)
            report("learning", f"loss {value:.6g}")
        return value, gradient

    options: Any = {"maxiter": task.iterations, "ftol": 1e-13, "gtol": _GRADIENT_SOUGHT}
    stalled = False
    with suppress(OutOfTime):
        found = minimize(loss, np.zeros(free.sum()), jac=True, method="L-BFGS-B", options=options)
        stalled = found.nit < task.iterations
    if steepness <= _GRADIENT_ACCEPTED:
        return Fit(best)
    return Fit(best, "rounding errors stopped the optimiser" if stalled else task.cut_short())
