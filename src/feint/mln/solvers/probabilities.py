"""Each atom's probability: exact where that is feasible, and else sampled, with an honest error."""

from dataclasses import dataclass, field

import numpy as np

from feint.core.errors import InputError
from feint.mln.arrays import Floats, Mask
from feint.mln.deadlines import GRACE_SECONDS, report
from feint.mln.network import Infeasible, Network
from feint.mln.solvers.best import best_world
from feint.mln.solvers.distribution import Distribution
from feint.mln.solvers.presolve import literal_cost_ranges
from feint.mln.solvers.scaling import LARGEST_COST, hardened, oversized

# A world that costs this much more than another has no weight beside it.
_NEGLIGIBLE = 1e3


@dataclass(frozen=True)
class Probabilities:
    """The arrays are [atoms].

    Attributes:
        errors: Standard errors. Where sampling did not converge, the most that one can be off.
        r_hat, effective_samples: NaN unless it was sampled.
        reasons: Why some did not converge.
    """

    means: Floats
    errors: Floats
    sampled: Mask
    converged: Mask
    r_hat: Floats
    effective_samples: Floats
    reasons: list[str] = field(default_factory=list)


def probabilities(
    network: Network,
    seed: int,
    steps: int | None,
    burn_in: int,
    deadline: float,
) -> Probabilities:
    """Raises `Infeasible`, and `OutOfTime` if no legal world is found."""
    report("summing out variables")
    network = without_oversized_costs(network, deadline)
    distribution = Distribution(network)
    means = distribution.expect(deadline=deadline + GRACE_SECONDS / 2).atoms
    converged = ~np.isnan(means)
    reasons = [] if converged.all() else ["the exact sums were not finished"]
    errors = np.zeros(network.atoms)
    r_hat, effective_samples = np.full((2, network.atoms), np.nan)
    if (wide := distribution.wide).any():
        from feint.mln.sampling.sampler import Sampler  # Slow to import, and seldom needed.

        found = Sampler(distribution.part(wide), seed, burn_in, deadline).marginals(steps)
        means[wide] = found.estimates.means
        errors[wide] = found.estimates.errors
        r_hat[wide] = found.estimates.r_hat
        effective_samples[wide] = found.estimates.effective_samples
        converged[wide] = found.converged
        reasons += found.reasons
    if not converged.all():
        least, most = _sure_bounds(network)
        guesses = np.where(np.isnan(means), (least + most) / 2, means)
        means = np.where(converged, means, guesses.clip(least, most))
        errors = np.where(converged, errors, np.maximum(means - least, most - means))
    return Probabilities(
        means.clip(0, 1), errors, wide, converged, r_hat, effective_samples, reasons
    )


def without_oversized_costs(network: Network, deadline: float) -> Network:
    """Terms that would swallow the others in a sum become hard, if that changes nothing."""
    if not (large := oversized(network, unit=1.0)).any():
        return network
    strict = hardened(network, large, network.cost < 0)
    others = network.cost[~large & (network.sizes > 0)]
    floor = np.abs(network.cost[large]).min() + np.minimum(others, 0).sum()
    try:
        penalty = best_world(strict.keeping(strict.sizes > 0), deadline, gap=1.0).penalty
    except Infeasible:
        best_world(network.keeping(network.hard), deadline)
        penalty = np.inf
    if penalty + network.atoms + _NEGLIGIBLE > floor:
        raise InputError(
            f"weights above {LARGEST_COST:g}, such as {np.abs(network.cost[large]).max():g}, pull "
            "against other rules, and probabilities cannot be worked out beside them. Use smaller "
            "weights, or hard rules"
        )
    return strict


def _sure_bounds(network: Network) -> tuple[Floats, Floats]:
    """An atom's probability lies between the least and the most that it can be given the rest."""
    least, most = literal_cost_ranges(network)
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(most[1::2] - least[::2])), 1 / (1 + np.exp(least[1::2] - most[::2]))
