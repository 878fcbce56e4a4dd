"""Finding the paths that give the full graph's answers for this model."""

import torch

from feint.core.dice import Dice
from feint.core.edits import NO_LINK, Edits
from feint.core.errors import ModelError
from feint.core.ragged import indices, where
from feint.core.rules import Rules
from feint.oracle.engine import Engine
from feint.oracle.overlay import Overlay
from feint.oracle.paths import FullGraph, Neighbourhoods, Path
from feint.oracle.reach import measure_reach
from feint.oracle.victim import Victim

_TRIAL_WIRINGS = 10
_REPEATS = 4
_UNEDITED_LABELS = 256


def exact_paths(victim: Victim, rules: Rules, dice: Dice) -> list[Path]:
    """The paths that pass a comparison with the full graph, fastest first. The last is that."""
    graph, direction = rules.graph, rules.direction
    full = FullGraph(graph, direction)
    reach = None if victim.sees_whole_graph else measure_reach(victim, graph, dice.split("reach"))
    if reach is None:
        return [full]

    trials = _trial_edits(rules, reach.presence, dice.split("trials"))
    reference = Engine(victim, full)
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
        nodes = dice.split("unedited").shuffled(graph.nodes)[:_UNEDITED_LABELS]
        trials = Edits.joined([trials, rules.blank(nodes)])
        expected = torch.cat([expected, victim.clean[nodes]])

    def first_exact(*paths: Path) -> list[Path]:
        for path in paths:
            # Repeats expose a model that counts out-edges, since copies add those to clean nodes.
            asked = indices(len(trials), usable).repeat_interleave(
                _REPEATS if isinstance(path, Overlay) else 1
            )
            if not victim.differ(
                Engine(victim, path).outputs(trials[asked]), expected[asked]
            ).any():
                return [path]
        return []

    reaches = (reach, reach.widened())
    return [
        *first_exact(*(Overlay(graph, direction, each) for each in reaches)),
        *first_exact(*(Neighbourhoods(graph, direction, each.presence) for each in reaches)),
        full,
    ]


def _trial_edits(rules: Rules, hops: int, dice: Dice) -> Edits:
    """Pairs of edits that share a wiring, with links from the target to just beyond its reach."""
    graph = rules.graph
    targets = dice.shuffled(graph.nodes)
    targets = targets[(graph.around.degree[targets] == 0).argsort(stable=True)]
    targets = targets[indices(_TRIAL_WIRINGS, targets) % graph.size]
    each = dice.each(_TRIAL_WIRINGS).each(rules.nodes).each(rules.edges)
    links = targets[:, None, None].repeat(1, rules.nodes, rules.edges)
    steps = each.below(hops + 1)
    steps[::2, 0, 0] = 0
    for step in range(hops):
        links = graph.around.step(links, each).where(step < steps, links)
    spare = each.below(graph.size).where(each.chance(0.5), graph.size + each.below(rules.nodes))
    spare[:, 0, 0] = NO_LINK
    links = spare.where(each.chance(0.3) & (spare != NO_LINK), links)
    targets, links = targets.repeat_interleave(2), links.repeat_interleave(2, 0)
    rows = rules.rows.sample(dice.each(len(targets)).each(rules.nodes))
    return rules.edits(targets, rows, rules.tidy(targets, links))
