"""Finding the paths that give the full graph's answers for this model."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from feint.core.dice import Dice
from feint.core.edits import NO_LINK, Edits
from feint.core.errors import ModelError
from feint.core.ragged import indices, where
from feint.core.rules import Rules
from feint.core.sampling import miniature
from feint.oracle.engine import Engine
from feint.oracle.overlay import Overlay
from feint.oracle.paths import FullGraph, Neighbourhoods, Path
from feint.oracle.reach import Reach, measure_reach
from feint.oracle.structure import structural_reach
from feint.oracle.victim import Victim

_TRIAL_WIRINGS = 10
_REPEATS = 4
_TRIAL_FAKES, _TRIAL_EDGES, _SLOTS_BETWEEN_FAKES = 8, 128, 4
_UNEDITED_LABELS, _UNEDITED_SCORES = 256, 16


@dataclass(frozen=True)
class Setting:
    """A model on one graph, with its exact paths, fastest first. The last is the full graph.

    Attributes:
        smaller: For a large graph, the same on a sample of it, where trials and training are cheap.
        reach_is_known: Whether the paths' reach comes from the model's structure.
        trials: On how many edits the fast paths were found to match the full graph.
    """

    victim: Victim
    rules: Rules
    paths: list[Path]
    smaller: "Setting | None" = None
    reach_is_known: bool = False
    trials: int = 0

    @classmethod
    def plain(cls, victim: Victim, rules: Rules) -> "Setting":
        return cls(victim, rules, [FullGraph(rules.graph, rules.direction)])

    @property
    def ordinary(self) -> Path:
        """The fastest path that builds ordinary graphs."""
        return next(path for path in self.paths if isinstance(path, Neighbourhoods | FullGraph))

    @property
    def trusted(self) -> Path:
        """The fastest path that owes nothing to a measured reach."""
        return self.ordinary if self.reach_is_known else self.paths[-1]

    def without_first_path(self) -> "Setting":
        """For when it has failed a check. The reach may be at fault, so that is doubled.

        Labels would hide it if that too fell short, so for them only the full graph is left.
        """
        paths = self.paths[-1:] if self.victim.gives_labels else self.paths[1:] or self.paths
        if isinstance(first := paths[0], Neighbourhoods):
            paths = [Neighbourhoods(first.graph, first.direction, 2 * first.hops + 1), *paths[1:]]
        return replace(self, paths=paths, smaller=None, reach_is_known=False, trials=0)


def calibrated(victim: Victim, rules: Rules, dice: Dice) -> Setting:
    graph, full = rules.graph, FullGraph(rules.graph, rules.direction)
    if victim.sees_whole_graph:
        return Setting.plain(victim, rules)
    known, least = structural_reach(victim, graph), _least_reach(rules)
    if not graph.is_large:
        local, trials = _local_paths(victim, rules, known, least, dice)
        return Setting(victim, rules, [*local, full], None, known is not None, trials)
    sample, nodes = miniature(graph, dice.split("sample"))
    try:
        few = victim.moved_to(sample), rules.moved_to(sample, nodes)
    except ModelError as error:
        raise ModelError(f"the model cannot take another number of nodes: {error}") from error
    local, trials = _local_paths(*few, known, least, dice)
    edits, expected = _unedited(victim, rules, dice)
    # One full pass shows that fakes act on the whole graph as they do on its parts.
    trial = _trial_edits(rules, 1, dice.split("trial"))[:1]
    edits = Edits.joined([trial, edits])
    expected = torch.cat([Engine(victim, full).outputs(trial), expected])
    exact = []
    for path in (each.moved_to(graph) for each in local):
        cheap = _affordable(path, edits)
        if _is_exact(victim, path, edits[cheap], expected[cheap]):
            exact.append(path)
    smaller = Setting(*few, [*local, FullGraph(sample, rules.direction)])
    return Setting(victim, rules, [*exact, full], smaller, known is not None, trials + 1)


def _least_reach(rules: Rules) -> Reach:
    """Whatever probes show, the model must see the fakes where attacks put them.

    That is on the target and on its neighbours. On a large graph the second hop is costly, so it
    is taken only where the target itself may be protected.
    """
    is_protected = rules.protects_target or bool(rules.protected.any())
    hops = 1 if rules.graph.is_large and not is_protected else 2
    return Reach(hops, hops)


def with_path(setting: Setting, path: Path, dice: Dice) -> Setting:
    """With this path first, if it answers as the present first one does."""
    trials = _trial_edits(setting.rules, 2, dice)
    trials = trials[_affordable(setting.paths[0], trials)]
    expected = Engine(setting.victim, setting.paths[0]).outputs(trials)
    exact = _is_exact(setting.victim, path, trials, expected)
    return replace(setting, paths=[path, *setting.paths]) if exact else setting


def _affordable(path: Path, edits: Edits) -> Tensor:
    """The first edit, and the cheapest others up to a part of a full pass."""
    costs = path.edges_met(edits).index_fill(0, path.graph.nodes[:1], 0)
    order = costs.argsort(stable=True)
    return order[costs[order].cumsum(0) <= path.graph.edge_count // 4]


def trial_outputs(setting: Setting, dice: Dice) -> Tensor:
    """The answers to some edits that the seed chose: a fingerprint of the model."""
    return Engine(setting.victim, setting.paths[0]).outputs(_trial_edits(setting.rules, 2, dice))


def _local_paths(
    victim: Victim, rules: Rules, known: Reach | None, least: Reach, dice: Dice
) -> tuple[list[Path], int]:
    """Those that match the full graph, and on how many edits they were tried."""
    graph, direction = rules.graph, rules.direction
    if (measured := measure_reach(victim, graph, rules.rows, dice.split("reach"))) is None:
        return [], 0
    reach = measured.at_least(known or least).at_least(Reach(1, 1))
    trials = _trial_edits(rules, reach.presence, dice.split("trials"))
    reference = Engine(victim, FullGraph(graph, direction))
    expected = reference.outputs(trials)
    usable = where(~expected.isnan().any(1))
    if not len(usable):
        cause = reference.failure or "its scores are NaN or infinite"
        raise ModelError(
            f"the model fails on every graph with a fake in it: {cause}. It must take new nodes, "
            "so it cannot hold an embedding table"
        )
    trials, expected = trials[usable], expected[usable]
    if victim.gives_labels:  # A label hides most errors, so it takes many more of them.
        blanks, clean = _unedited(victim, rules, dice)
        trials, expected = Edits.joined([trials, blanks]), torch.cat([expected, clean])

    # Repeats expose a model that counts out-edges, since copies add those to clean nodes.
    again = indices(len(trials), usable).repeat_interleave(_REPEATS)
    reaches = dict.fromkeys([reach, Reach(reach.presence, reach.presence), reach.widened()])
    # An overlay hides edges that leave a node, so it needs a model that is seen to read the others.
    reads_inward = known is not None or (measured.features > 0 and direction != "in")
    suits = reads_inward and not reach.outward
    overlays = (Overlay(graph, direction, each) for each in reaches if suits)
    copies = (Neighbourhoods(graph, direction, reach.presence + more) for more in (0, 1))
    found = [
        next((p for p in overlays if _is_exact(victim, p, trials[again], expected[again])), None),
        next((p for p in copies if _is_exact(victim, p, trials, expected)), None),
    ]
    return [path for path in found if path], len(usable)


def _is_exact(victim: Victim, path: Path, edits: Edits, expected: Tensor) -> bool:
    return not victim.differ(Engine(victim, path).outputs(edits), expected).any()


def _unedited(victim: Victim, rules: Rules, dice: Dice) -> tuple[Edits, Tensor]:
    count = _UNEDITED_LABELS if victim.gives_labels else _UNEDITED_SCORES
    nodes = dice.split("unedited").shuffled(rules.graph.nodes)[:count]
    return rules.blank(nodes), victim.clean[nodes]


def _trial_edits(rules: Rules, hops: int, dice: Dice) -> Edits:
    """Pairs of edits that share a wiring, with links from the target to just beyond its reach."""
    graph = rules.graph
    targets = dice.shuffled(graph.nodes)
    targets = targets[(graph.around.degree[targets] == 0).argsort(stable=True)]
    targets = targets[indices(_TRIAL_WIRINGS, targets) % graph.size]
    fakes, edges = min(rules.nodes, _TRIAL_FAKES), min(rules.edges, _TRIAL_EDGES)
    each = dice.each(_TRIAL_WIRINGS).each(fakes).each(edges)
    links = targets[:, None, None].repeat(1, fakes, edges)
    steps = each.below(hops + 1)
    steps[::2, 0, 0] = 0
    for step in range(hops):
        links = graph.around.step(links, each).where(step < steps, links)
    to_real = each.chance(0.5) | (indices(edges, links) >= _SLOTS_BETWEEN_FAKES)
    spare = each.below(graph.size).where(to_real, graph.size + each.below(fakes))
    spare[:, 0, 0] = NO_LINK
    links = spare.where(each.chance(0.3) & (spare != NO_LINK), links)
    targets, links = targets.repeat_interleave(2), links.repeat_interleave(2, 0)
    rows = rules.rows.sample(dice.each(len(targets)).each(fakes))
    edits = rules.edits(targets, rows, rules.tidy(targets, links))
    return edits.padded(rules.nodes, rules.edges, rules.rows.entries)
