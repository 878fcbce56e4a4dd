"""Replaying evasions on ordinary graphs."""

import torch
from torch import Tensor

from feint.core.edits import Edits
from feint.core.errors import ModelError
from feint.core.ragged import where
from feint.oracle.calibration import Setting
from feint.oracle.engine import Engine
from feint.oracle.ledger import InexactError

_REPLAYED_IN_FULL = 4
# In company, an edit's scores may be off by this share of the lead that it gave the new answer.
_INTERFERENCE = 0.5


def witnessed(setting: Setting, claims: Edits) -> Tensor:
    """The outputs under these edits. Raises `InexactError` if two ordinary graphs disagree."""
    victim, full = setting.victim, setting.paths[-1]
    if setting.witness is full:
        return Engine(victim, full).outputs(claims)
    outputs = victim.clean.new_full((len(claims), victim.clean.shape[1]), torch.nan)
    if full.graph.is_large and setting.witness is not setting.paths[0]:
        _in_company(setting, claims, outputs)
    alone = where(outputs.isnan().any(1))
    outputs[alone] = Engine(victim, setting.witness).outputs(claims[alone])

    # The full graph has the last word on close calls. Unless it is large, it sees a few others.
    doubtful = victim.labels(outputs) == victim.labels(victim.clean[claims.targets])
    doubtful |= victim.nearly_tied(outputs) | outputs.isnan().any(1)
    doubtful[: _REPLAYED_IN_FULL * (not full.graph.is_large)] = True
    replayed = Engine(victim, full).outputs(claims[doubtful])
    if victim.differ(outputs[doubtful], replayed).any():
        raise InexactError
    outputs[doubtful] = replayed
    return outputs


def _in_company(setting: Setting, claims: Edits, outputs: Tensor) -> None:
    """Near hubs, neighbourhoods are most of the graph, so many edits share one pass over it.

    An edit counts as confirmed if it does there much as it did alone in its query. Others are
    tried in smaller companies while that pays, and then left at NaN.
    """
    victim, graph = setting.victim, setting.rules.graph
    costs = setting.witness.edges_met(claims).clamp(max=graph.edge_count)
    if costs.sum() < 2 * graph.edge_count:
        return
    asked = Engine(victim, setting.paths[0]).outputs(claims)
    allowed = _INTERFERENCE * victim.leads(asked)
    waiting = [
        where((claims.like == like) & ~victim.nearly_tied(asked)) for like in claims.like.unique()
    ]
    while waiting:
        if costs[company := waiting.pop()].sum() < 4 * graph.edge_count:
            continue
        try:
            found = _together(setting, claims[company])
        except ModelError:
            return
        shifts = found - asked[company]
        spread = shifts.abs().amax(1) if shifts.shape[1] == 1 else shifts.amax(1) - shifts.amin(1)
        agree = spread <= allowed[company]
        outputs[company[agree]], rest = asked[company[agree]], company[~agree]
        waiting += [rest] if 2 * len(rest) < len(company) else [rest[::2], rest[1::2]]


def _together(setting: Setting, edits: Edits) -> Tensor:
    graph, fakes = setting.rules.graph, edits.links.shape[1]
    edit, *ends = edits.arcs(graph.size, setting.rules.direction)
    edges = torch.stack(ends)
    edges += (edges >= graph.size) * edit * fakes
    rows = edits.rows.dense(graph.width).flatten(0, 1)
    crowded = graph.extended(rows, edges, graph.values_of(int(edits.like[0])))
    return setting.victim.on(crowded)[edits.targets]
