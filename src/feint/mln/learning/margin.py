"""Max-margin learning by cutting planes."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from feint.mln.arrays import Floats
from feint.mln.deadlines import OutOfTime, report
from feint.mln.learning.fit import Fit, Task
from feint.mln.learning.violations import Violations

# Constraints are sought this far from the best weights towards the new ones, which stops zigzags.
_REACH = 0.15
_IDLE_ROUNDS = 20


def widest_margin(examples: Sequence[Violations], task: Task) -> Fit:
    """Minimise |w - mean|² / 2 deviation² plus each example's greatest violation."""
    centre = np.append(np.where(task.free, task.mean, task.start), 1)
    free = np.append(task.free, False)
    deviation = task.deviation
    # Points are in deviations from the mean.
    best: Floats = (task.start - task.mean)[task.free] / deviation
    proposal = best
    best_weights = task.start
    lowest, bound, planes = np.inf, 0.0, _Planes(len(best))
    with suppress(OutOfTime):
        for _ in range(task.iterations):
            point, weights = best + _REACH * (proposal - best), centre.copy()
            weights[free] += deviation * point
            row = np.sum([example.worst(weights, task.deadline) for example in examples], 0)
            if (value := point @ point / 2 + row @ weights) < lowest:
                best, best_weights, lowest = point, weights[:-1], value
                task.on_progress(best_weights)
            proposal, floor = planes.with_one_more(deviation * row[free], row @ centre)
            if lowest - (bound := max(bound, floor)) <= task.gap * lowest + 1e-9:
                return Fit(best_weights)
            report("learning", f"objective {lowest:.6g}, bound {bound:.6g}")
    excess = f"the margin objective may be {1 - bound / lowest:.1%} above its least"
    return Fit(best_weights, f"{task.cut_short()}, and {excess}")


class _Planes:
    """Minimises |u|² / 2 plus the highest of some planes, through the dual: a mix of the planes."""

    def __init__(self, size: int) -> None:
        self._slopes, self._heights = np.zeros((1, size)), np.zeros(1)
        self._products, self._idle, self._level = np.zeros((1, 1)), np.zeros(1), 0.0

    def with_one_more(self, slope: Floats, height: float) -> tuple[Floats, float]:
        """The minimiser, and a lower bound that holds however well the mix was found."""
        from scipy.optimize import nnls  # Slow to import, and inference does not need it.

        kept = self._idle < _IDLE_ROUNDS
        slopes = self._slopes = np.vstack([self._slopes[kept], slope])
        heights = self._heights = np.append(self._heights[kept], height)
        products = self._products = np.pad(self._products[np.ix_(kept, kept)], (0, 1))
        products[-1] = products[:, -1] = slopes @ slope

        # An augmented Lagrangian holds the mix's sum at 1, with the planes' level as multiplier.
        stiffness = 100 * max(np.abs(heights).max(), 1)
        ridge = 1e-12 * (products.diagonal().max() + stiffness) * np.eye(len(heights))
        root = cholesky(products + stiffness + ridge)
        wanted = solve_triangular(root, heights - self._level + stiffness, trans="T")
        mix = nnls(root, wanted, maxiter=100 * len(heights))[0]
        self._level += stiffness * (mix.sum() - 1)
        self._idle = (np.append(self._idle[kept], 0) + 1) * (mix == 0)
        mix /= mix.sum()
        point = -mix @ slopes
        return point, mix @ heights - point @ point / 2
