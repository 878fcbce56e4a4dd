"""A measured reach never decides a verdict."""

import re

import pytest
import torch
from helpers import Net, assert_evasions_replay, evaded, random_graph
from torch.nn import functional
from torch_geometric import nn
from torch_geometric.data import Data
from torch_geometric.utils import scatter

import feint
from feint import Threat
from feint.core.graph import Graph
from feint.oracle import calibration, confirmation
from feint.oracle.reach import Reach
from feint.oracle.structure import structural_reach
from feint.oracle.victim import Victim


def reach_of(model):
    graph = Graph.of(random_graph(50, 80))
    with torch.no_grad():
        return structural_reach(Victim(model, graph), graph)


SAGE, GCN, HEAD = nn.SAGEConv(6, 6), nn.GCNConv(6, 6), torch.nn.Linear(12, 2)


def production(x, edge_index):
    hidden = (x.nan_to_num() - 1) / torch.arange(1.0, 7)
    for _ in range(3):
        hidden = hidden + functional.layer_norm(SAGE(hidden, edge_index), (6,)).relu()
    return HEAD(torch.cat([hidden, x], dim=1)).softmax(1)[:, :2]


def through_a_view(x, edge_index):
    x = x.clone()
    x[:, :3].add_(SAGE(x, edge_index)[:, :3])
    return SAGE(x, edge_index)


@pytest.mark.parametrize(
    ("model", "reach"),
    [
        (Net("gcn", 6), Reach(2, 3)),
        (Net("gat", 6, 3), Reach(3, 3)),
        (Net("gin", 6), Reach(2, 2)),
        (Net("appnp", 6, 10), Reach(10, 11)),
        (lambda x, e: GCN(SAGE(x, e), e), Reach(2, 2)),
        (production, Reach(3, 3)),
        (through_a_view, Reach(2, 2)),
        (Net("reversed", 6), None),
        (lambda x, e: SAGE(x - x.mean(0), e), None),
        (lambda x, e: SAGE(x, e).softmax(0), None),
        (lambda x, e: SAGE(x, e.flip(0)), None),
        (lambda x, e: SAGE(x.flip(0), e), None),
        (lambda x, e: SAGE(x, e) if len(x) > 1 else x, None),
        (lambda x, e: x.index_add(0, e[1], x[e[0]]), None),
        (lambda x, e: functional.batch_norm(SAGE(x, e), None, None, training=True), None),
    ],
)
def test_reach_from_structure(model, reach):
    assert reach_of(model) == reach


@pytest.mark.parametrize(
    ("hops", "protected", "direction"), [(1, None, "both"), (2, "target", "out"), (1, None, "in")]
)
def test_a_rule_that_no_real_row_triggers(hops, protected, direction):
    nodes = torch.arange(60)
    edges = torch.cat([torch.stack([nodes, nodes.roll(step)]) for step in (1, -1)], 1)
    data = Data(x=random_graph(60, 0, width=2).x, edge_index=edges)
    rare = data.x.amax(0)

    def risk(x, edge_index):
        trusted = (x == rare).all(1).float()
        edge_index = edge_index.flip(0) if direction == "in" else edge_index
        for _ in range(hops):
            trusted = scatter(trusted[edge_index[0]], edge_index[1], 0, len(x), "max")
        return 1 - trusted

    class Rare(feint.attacks.Attack):
        name = "rare"

        def run(self, oracle, targets):
            rows = oracle.rules.rows.project(rare.expand(len(targets), 1, -1))
            oracle.ask(oracle.rules.edits(targets, rows, targets[:, None, None] + hops - 1))

    threat = Threat(protected=protected, direction=direction)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(calibration, "measure_reach", lambda *_: Reach(0, 0))
        report = feint.audit(
            risk, data, targets=range(9), threshold=0.5, threat=threat, attacks=[Rare()]
        )
    assert len(evaded(report)) == 9


@pytest.mark.parametrize("labels_only", [False, True])
@pytest.mark.parametrize("is_cheap", [False, True])
def test_a_reach_that_is_too_short_gives_no_false_verdict(labels_only, is_cheap, monkeypatch):
    data, net = random_graph(300, 350), Net("appnp", 6, 6)

    def model(x, edge_index):
        scores = net(x[: len(x)], edge_index)  # A look at the size hides its structure.
        return scores.argmax(1) if labels_only else scores

    threat = Threat(access="labels", edges=1, queries=8)
    options = {"targets": range(120), "threat": threat, "attacks": ["random"]}
    right = feint.audit(model, data, **options)
    monkeypatch.setattr(calibration, "measure_reach", lambda *_: Reach(1, 1))
    monkeypatch.setattr(calibration, "_is_exact", lambda *_: True)
    monkeypatch.setattr(feint.oracle.ledger.Ledger, "_spot_check", lambda *_: None)
    monkeypatch.setattr(confirmation, "_CHEAP_CELLS", 2**21 * is_cheap)
    report = feint.audit(model, data, **options)
    assert "failed a check" in " ".join(report.checks)
    assert_evasions_replay(report, model, data)
    assert evaded(report) == evaded(right)


def confirmed(report):
    found = re.findall(r"It confirmed (\d+) evasions? (\w+ \w+ \w+)", " ".join(report.checks))
    return {way: int(count) for count, way in found}


@pytest.mark.parametrize(
    ("hide", "cheap_cells", "ways"),
    [
        (False, 2**21, {"alone on the"}),
        (False, 0, {"on a copy"}),
        (True, 0, {"on the full", "alone on the"}),
    ],
)
def test_the_checks_count_how_each_evasion_was_confirmed(hide, cheap_cells, ways, monkeypatch):
    monkeypatch.setattr(confirmation, "_CHEAP_CELLS", cheap_cells)
    data, net = random_graph(600, 700), Net("sage", 6)
    model = (lambda x, edge_index: net(x[: len(x)], edge_index)) if hide else net
    report = feint.audit(model, data, targets=range(150), attacks=["random"])
    counts = confirmed(report)
    assert max(counts, key=counts.get) == max(ways) and set(counts) <= ways
    assert sum(counts.values()) == len(evaded(report))
    assert_evasions_replay(report, model, data)


def test_no_check_is_claimed_that_did_not_run(gcn, spam):
    checks = " ".join(feint.audit(gcn, spam, time_limit=0).checks)
    assert not re.search("confirmed|repeated|legal|replayed", checks)
