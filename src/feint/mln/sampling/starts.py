"""Legal worlds that lie far apart, so that chains which fail to mix disagree."""

import numpy as np

from feint.mln.arrays import Ints, Mask
from feint.mln.deadlines import OutOfTime, expired, report
from feint.mln.network import Network
from feint.mln.sampling.chains import CHAINS, Chains, Tempering
from feint.mln.sampling.kernels import FORBIDDEN
from feint.mln.sampling.layout import Layout
from feint.mln.sampling.leaves import Leaves
from feint.mln.solvers.best import best_world

# The first chains start from a likely world and from the extremes. The others are annealed.
_EXTREMES = 4
_STAGES = 8
_SWEEPS_EACH_STAGE = (2, 8, 64, 512)
_PENALTIES = np.append(np.geomspace(0.5, 8, _STAGES - 1), FORBIDDEN)
_SWEEPS_TO_JUDGE_GROUPS = 2


def dispersed_starts(
    core: Network,
    layout: Layout,
    leaves: Leaves,
    components: Ints,
    random: np.random.Generator,
    deadline: float,
) -> tuple[Mask, Mask]:
    """[chains, atoms] worlds, and the [components] in which most chains had to share a start.

    Raises `Infeasible` and `OutOfTime`.
    """
    positions = random.random((CHAINS, len(layout.moves.variables.starts) - 1))
    positions[1] = 0
    positions[2] = 1
    positions[3] = 0.5 * positions[3] + 0.02
    worlds = layout.worlds_at(positions)
    likely = best_world(core, deadline=-np.inf)
    if likely.penalty < np.inf:
        worlds[0] = likely.world
    found = np.zeros((CHAINS, components.max() + 1), bool)

    def settle(rows: slice, levels: list[tuple[float, float]], sweeps: int) -> None:
        """Each component keeps the first legal state that it is left in."""
        chains = Chains(layout, leaves, worlds[rows], Tempering.NONE, random)
        for level in levels:
            chains.set_level(*level)
            chains.means(sweeps, deadline)
        legal = np.ones_like(found[rows])
        chain, atom = np.nonzero(layout.broken_atoms(chains.states))
        legal[chain, components[atom]] = False
        worlds[rows] = np.where(found[rows][:, components], worlds[rows], chains.worlds())
        found[rows] |= legal

    settle(slice(_EXTREMES), [(1, FORBIDDEN)], _SWEEPS_TO_JUDGE_GROUPS)
    layout.drop_large_groups(tries=_EXTREMES * _SWEEPS_TO_JUDGE_GROUPS)
    cooling = list(zip(np.linspace(0.1, 1, _STAGES), _PENALTIES, strict=True))
    settle(slice(_EXTREMES, None), cooling, _SWEEPS_EACH_STAGE[0])
    for sweeps in _SWEEPS_EACH_STAGE[1:]:
        if found.all() or expired(deadline):
            break
        report("looking for a world that keeps the hard rules")
        settle(slice(None), [(0, penalty) for penalty in _PENALTIES], sweeps)

    shared = found.sum(0) < CHAINS / 2
    spare = worlds[found.argmax(0)[components], np.arange(core.atoms)]
    if not found.any(0).all():
        solved = best_world(core.keeping(core.hard), deadline)
        if solved.penalty == np.inf:
            raise OutOfTime
        spare = solved.world
    return np.where(found[:, components], worlds, spare), shared
