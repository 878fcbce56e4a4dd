"""Improving a guide with set-up queries: many rows for each of a few nodes, and a regression."""

from dataclasses import dataclass

import torch
from torch import Tensor

from feint.attacks.search.guide import Guide
from feint.attacks.search.linear import as_matrix, ridge
from feint.attacks.sites import anchors
from feint.core.dice import Dice
from feint.core.edits import Edits, Rows
from feint.oracle.oracle import Oracle

ROWS_PER_NODE = 24
_SKETCHES = 16
# For each round, how far its rows stray from the best known. The first looks at every column.
_JITTERS = (4.0, 1.5, 1.0)


@dataclass(frozen=True)
class Lesson:
    """Edits with one edge each, `ROWS_PER_NODE` in a row for each node."""

    edits: Edits
    rivals: Tensor


def lesson(oracle: Oracle, guide: Guide, nodes: Tensor, jitter: float, dice: Dice) -> Lesson:
    """Rows near those that the guide thinks best, for moving each node to a likely rival."""
    rules, each = oracle.rules, dice.each(len(nodes))
    rank = (each.uniform(1).square() * (guide.classes - 1)).long()
    rivals = guide.rivals(nodes).gather(1, rank)[:, 0]
    gains = guide.gains(nodes, rivals)[:, None]
    rows = rules.rows.jittered(gains, jitter, each.each(ROWS_PER_NODE))
    rows = Rows(*(part.flatten(0, 1)[:, None] for part in (rows.columns, rows.values)))
    nodes, links, rivals = (
        part.repeat_interleave(ROWS_PER_NODE) for part in (nodes, anchors(rules, nodes), rivals)
    )
    return Lesson(rules.edits(nodes, rows, links[:, None, None]), rivals)


def taught_by_scores(oracle: Oracle) -> Guide:
    first = guide = Guide.from_clean_scores(oracle)
    count = oracle.setup_left // (len(_JITTERS) * ROWS_PER_NODE)
    lessons, changes = [], []
    for number, jitter in enumerate(_JITTERS if count else ()):
        dice = oracle.dice.split("lesson", number)
        lessons.append(
            lesson(oracle, guide, dice.each(count).below(oracle.graph.size), jitter, dice)
        )
        scores = oracle.probe(lessons[-1].edits).scores
        change = _within_node(scores - scores.mean(1, keepdim=True)).view(count, -1)
        # A node of high degree moves little, but tells as much about the columns.
        spread = change.square().mean(1, keepdim=True).sqrt()
        changes.append((change / spread.clamp(min=1e-12) * (spread > 1e-7)).view_as(scores))
        guide = Guide(oracle, _refitted(oracle, first, lessons, torch.cat(changes)), first.scores)
    return guide


def _refitted(oracle: Oracle, first: Guide, lessons: list[Lesson], changes: Tensor) -> Tensor:
    """Correct the first guide's effects: once for all fakes, and once for each rival's."""
    width, sketches = oracle.graph.width, min(first.classes, _SKETCHES)
    rows = Edits.joined([each.edits for each in lessons]).rows.filled(oracle.graph)
    sketch = torch.cat([each.rivals for each in lessons]) % sketches
    scales = oracle.rules.rows.unit_scales
    shared = as_matrix(rows, width)
    own = as_matrix(
        Rows(rows.columns + width * sketch[:, None, None], rows.values), width * sketches
    )

    expected = _within_node(shared @ first.effects[0])
    per_node = expected.view(-1, ROWS_PER_NODE * first.classes)
    spread = per_node.square().mean(1).sqrt().clamp(min=1e-12).repeat_interleave(ROWS_PER_NODE)
    answers = changes * spread[:, None]
    agreement = ((answers * expected).sum() / expected.square().sum().clamp(min=1e-30)).clamp(
        min=0.05
    )

    def spread_out(weights: Tensor) -> Tensor:
        parts = weights.view(sketches + 1, width, -1) * scales
        return parts[:1] + parts[1:]

    def backward(errors: Tensor) -> Tensor:
        parts = (own.T @ _within_node(errors)).view(sketches, width, -1) * scales
        return torch.cat([parts.sum(0, keepdim=True), parts]).flatten(0, 1)

    correction = ridge(
        lambda weights: _within_node(own @ spread_out(weights).flatten(0, 1)),
        backward,
        answers - agreement * expected,
        penalty=0.3,
        steps=25,
    )
    return agreement * first.effects + spread_out(correction)


def _within_node(values: Tensor) -> Tensor:
    grouped = values.view(-1, ROWS_PER_NODE, values.shape[1])
    return (grouped - grouped.mean(1, keepdim=True)).view_as(values)
