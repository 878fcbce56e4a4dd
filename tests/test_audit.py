"""What the harness promises, whatever the attack."""

import copy
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import Net, assert_evasions_replay, evaded, random_graph
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GATConv, GCNConv

import feint
from feint import InputError, Threat
from feint.attacks import Attack
from feint.core.edits import Rows
from feint.core.errors import RuleError

QUICK = {"threat": Threat(queries=30), "attacks": ["random"]}


def test_nothing_is_left_altered(spam, gcn):
    def states():
        return torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()

    data, weights, before = spam.clone(), copy.deepcopy(gcn.state_dict()), states()
    feint.audit(gcn, data, threat=Threat(access="white-box", queries=10, setup_queries=500))
    assert states() == before
    assert torch.equal(data.x, spam.x) and torch.equal(data.edge_index, spam.edge_index)
    assert all(torch.equal(value, weights[name]) for name, value in gcn.state_dict().items())


def test_missed_is_the_clean_errors(spam, gcn):
    frame = feint.audit(gcn, spam, targets=range(300), **QUICK).to_frame()
    wrong = gcn(spam.x, spam.edge_index).argmax(1) != spam.y
    assert wrong.any() and (frame.verdict == "missed").tolist() == wrong.tolist()
    unlabelled = Data(x=spam.x, edge_index=spam.edge_index)
    assert feint.audit(gcn, unlabelled, **QUICK).clean_accuracy == 1


def test_it_works_in_inference_mode(spam, gcn):
    threat = Threat(access="white-box", queries=10, setup_queries=500)
    with torch.inference_mode():
        report = feint.audit(gcn, spam, threat=threat)
    assert report.to_frame().equals(feint.audit(gcn, spam, threat=threat).to_frame())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"targets": []}, "targets is empty"),
        ({"targets": torch.zeros(300, dtype=torch.bool)}, "targets is empty"),
        ({"targets": [300]}, "out of range"),
        ({"targets": [-1]}, "out of range"),
        ({"targets": [0.5]}, "whole numbers"),
        ({"targets": [True, False]}, "mask of shape"),
        ({"targets": "all"}, "mask or node indices"),
        ({"attacks": ["magic"]}, "random"),
        ({"attacks": []}, "attacks is empty"),
        ({"attacks": ["ga2c"], "threat": Threat(access="labels")}, "needs access='scores'"),
        ({"threshold": 1.5}, "a probability of the second class"),
        ({"goal": "frame"}, "needs threshold"),
        ({"time_limit": -1}, "seconds"),
    ],
)
def test_bad_arguments(spam, gcn, options, cause):
    with pytest.raises(InputError, match=cause):
        feint.audit(gcn, spam, **options)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": None}, "data.x must be"),
        ({"x": torch.full((300, 2), torch.inf)}, "node 0, column 0"),
        ({"edge_index": torch.tensor([[0], [300]])}, "names node 300"),
        ({"edge_index": torch.zeros(5, 2).long()}, r"\(2, edges\)"),
        ({"edge_weight": torch.ones(3)}, "3 entries"),
        ({"y": torch.zeros(300, 2)}, "one label a node"),
    ],
)
def test_bad_graphs(spam, gcn, change, cause):
    with pytest.raises(InputError, match=cause):
        feint.audit(gcn, Data(**spam.to_dict() | change))
    with pytest.raises(InputError, match="heterogeneous"):
        feint.audit(gcn, HeteroData())


@pytest.mark.parametrize("goal", ["evade", "frame"])
def test_one_score_with_a_false_positive_rate(spam, gcn, goal):
    def risk(x, edge_index):
        return gcn(x, edge_index).softmax(1)[:, 1]

    threat = Threat(queries=20, setup_queries=1000)
    report = feint.audit(risk, spam, threat=threat, false_positive_rate=0.05, goal=goal)
    flagged = risk(spam.x, spam.edge_index) >= report.threshold
    honest = spam.val_mask & (spam.y == 0)
    assert flagged[honest].sum() == int(0.05 * honest.sum()) > 0
    assert (flagged[evaded(report)] == (goal == "evade")).all()
    assert_evasions_replay(report, lambda x, edges: risk(x, edges) >= report.threshold, spam)


@pytest.mark.parametrize("keyword", ["edge_weight", "edge_attr"])
def test_a_fakes_edges_carry_a_real_edges_values(keyword):
    torch.manual_seed(0)
    data = random_graph(50, 80, directed=True)
    data[keyword] = torch.rand(data.num_edges, *([2] if keyword == "edge_attr" else []))
    model = GATConv(6, 3, edge_dim=2) if keyword == "edge_attr" else GCNConv(6, 3)
    report = feint.audit(model, data, threat=Threat(queries=20, setup_queries=500))
    assert report.path == "overlay"
    assert_evasions_replay(report, model, data)
    attacked = report.attacked(evaded(report)[0])
    assert attacked[keyword][-1].tolist() in data[keyword].tolist()
    assert (attacked.edge_index[0, data.num_edges :] >= 50).all()


def test_double_precision():
    data, model = random_graph(40, 60), Net("gcn", 6).double()
    data.x = data.x.double()
    report = feint.audit(model, data, threat=Threat(queries=20, setup_queries=500))
    assert_evasions_replay(report, model, data)


class Cheat(Attack):
    name, queries = "cheat", 2

    def __init__(self, trick):
        self.trick = trick

    def run(self, oracle, targets):
        rows = oracle.rules.rows.sample(oracle.dice.split(targets).each(1))
        self.trick(oracle, oracle.rules.edits(targets, rows, targets[:, None, None]))


@pytest.mark.parametrize(
    ("trick", "cause"),
    [
        (lambda o, e: o.ask(e).scores, "read scores"),
        (lambda o, e: o.clean.scores, "read scores"),
        (lambda o, e: o.slopes(e, lambda _, s: s[:, 0]), "gradients"),
        (lambda o, e: [o.ask(e) for _ in range(3)], "queries left"),
        (lambda o, e: o.probe(e), "set-up"),
        (lambda o, e: o.ask(replace(e, targets=e.targets * 0 + 299)), "not under attack"),
        (lambda o, e: o.ask(replace(e, links=e.links * 0 + 300)), "a loop"),
        (lambda o, e: o.ask(replace(e, rows=Rows(e.rows.columns, 9 * e.rows.values))), "row"),
        (lambda o, e: o.ask(e.padded(2, 1, e.rows.columns.shape[2])), "over 1 fakes"),
    ],
)
def test_the_harness_stops_a_cheat(spam, gcn, trick, cause):
    with pytest.raises(RuleError, match=f"'cheat' broke the rules.*{cause}"):
        feint.audit(
            gcn, spam, targets=range(9), threat=Threat(access="labels"), attacks=[Cheat(trick)]
        )


def test_a_target_that_nobody_attacked_has_not_survived(spam, gcn):
    report = feint.audit(gcn, spam, attacks=[Cheat(lambda oracle, edits: None)])
    assert set(report.to_frame().verdict) == {"unknown", "missed"}
