"""Minimising a loss under a Gaussian prior."""

from typing import Any, Protocol

import numpy as np

from feint.mln.arrays import Floats, Mask

_RATE, _SAMPLED_STEPS = 0.25, 4


class Likelihood(Protocol):
    exact: bool

    def loss(self, weights: Floats) -> tuple[float, Floats]: ...


def fit(
    likelihood: Likelihood,
    start: Floats,
    free: Mask,
    mean: Floats,
    deviation: float,
    iterations: int,
) -> Floats:
    """By L-BFGS if gradients are exact. Otherwise by Adam, averaged over the second half."""
    weights = start.copy()

    def loss(values: Floats) -> tuple[float, Floats]:
        weights[free] = values
        value, gradient = likelihood.loss(weights)
        away = (values - mean[free]) / deviation
        return value + float(away @ away) / 2, gradient[free] + away / deviation

    if not free.any():
        return weights
    if likelihood.exact:
        from scipy.optimize import minimize  # Slow to import, and inference does not need it.

        options: Any = {"maxiter": iterations, "ftol": 1e-13, "gtol": 1e-7}
        weights[free] = minimize(loss, start[free], jac=True, method="L-BFGS-B", options=options).x
        return weights
    values, steps = start[free], _SAMPLED_STEPS * iterations
    direction, size, total = (np.zeros_like(values) for _ in range(3))
    for step in range(1, steps + 1):
        gradient = loss(values)[1]
        direction, size = 0.7 * direction + 0.3 * gradient, 0.97 * size + 0.03 * gradient**2
        pace = _RATE * (1 - step / (steps + 1)) ** 2 / (np.sqrt(size / (1 - 0.97**step)) + 1e-9)
        values = values - pace * direction
        total += values * (step > steps // 2)
    weights[free] = total / (steps - steps // 2)
    return weights
