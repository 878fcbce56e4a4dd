"""Split R-hat, effective sample size and standard errors, as in Stan (Vehtari et al. 2021).

An atom's draws are 0 or 1, so normalising their ranks would change nothing. Autocorrelations are
taken from the means of batches of draws, so that memory does not grow with the run.
"""

from dataclasses import dataclass

import numpy as np

from feint.mln.arrays import Floats

MOST_R_HAT = 1.01
WARM_R_HAT = 1.1
"""Above this, what has been drawn counts only as warm-up."""
LEAST_EFFECTIVE_SAMPLES = 400


@dataclass(frozen=True)
class Estimates:
    """Each is [atoms]."""

    means: Floats
    errors: Floats
    r_hat: Floats
    effective_samples: Floats


def chains_agree(draws: Floats, most_r_hat: float = WARM_R_HAT) -> bool:
    """Whether split R-hat is near 1 for each column of [draws, chains, columns] real numbers."""
    count = len(draws) // 2
    halves = np.concatenate([draws[:count], draws[-count:]], 1)
    between = halves.mean(0, dtype=float).var(0, ddof=1)
    within = halves.var(0, dtype=float).mean(0)
    return bool((between <= (most_r_hat**2 - 1) * within + 1e-12).all())


def estimates(batches: Floats, length: int) -> Estimates:
    """From [batches, chains, atoms] means of `length` draws each, in a multiple of 4 batches."""
    count = len(batches) // 2
    halves = np.concatenate([batches[:count], batches[count:]], 1)
    half_means = halves.mean(0, dtype=float)
    means = half_means.mean(0)
    between = half_means.var(0, ddof=1)
    draws = count * length
    # One draw's worth of doubt keeps an atom that never changes from dividing by zero.
    within = (half_means * (1 - half_means)).mean(0) + 1 / (draws * len(half_means))
    r_hat = np.sqrt(1 + between / within)

    centred = halves - half_means.astype(halves.dtype)
    covariances = np.stack(
        [np.einsum("bca,bca->a", centred[lag:], centred[: count - lag]) for lag in range(count)]
    ) / (count * len(half_means))
    variance = covariances[0] + between + np.finfo(float).tiny
    correlations = 1 - (covariances[0] * count / (count - 1) - covariances) / variance
    correlations[0] = 1
    # Geyer's initial monotone sequence.
    pairs = np.minimum.accumulate(correlations[::2] + correlations[1::2]).clip(min=0)
    time = np.maximum(2 * pairs.sum(0) - 1, 1)
    squared_errors = variance * time / (count * len(half_means))

    all_draws = draws * len(half_means)
    effective = np.minimum((within + between) / np.maximum(squared_errors, 1e-30), all_draws)
    # A state that is too rare to have been met at all may still be this likely.
    unseen = 1 / effective.min(initial=all_draws)
    return Estimates(means, np.sqrt(squared_errors + unseen**2), r_hat, effective)
