"""One contract for every attack."""

import pytest
import torch
from helpers import Net, assert_evasions_replay, assert_legal_wiring, evaded, random_graph

import feint
from feint import Threat
from feint.attacks.suites import BY_NAME

TARGETS = list(range(60))


@pytest.fixture(params=BY_NAME, scope="module")
def name(request):
    return request.param


def run(name, model, data, targets=TARGETS, seed=0, **fields):
    """With the least access that the attack asks for; the oracle refuses it any more."""
    fields = {"nodes": 2, "edges": 3, "queries": 24, "setup_queries": 1500} | fields
    threat = Threat(access=BY_NAME[name]().access, **fields)
    return feint.audit(model, data, targets=targets, threat=threat, attacks=[name], seed=seed)


@pytest.fixture(scope="module")
def report(name, gcn, spam):
    return run(name, gcn, spam, features=10, min_features=4)


def test_its_evasions_are_real_and_legal(name, report, gcn, spam):
    if name != "random-wiring":  # It seldom lands within reach of a target.
        assert_evasions_replay(report, gcn, spam)
    for target in evaded(report):
        attacked = report.attacked(target)
        assert_legal_wiring(attacked, 300, nodes=2, edges=3)
        assert torch.equal(attacked.x[:300], spam.x)
        assert set(attacked.x[300:].unique().tolist()) == {0, 1}
        assert all(4 <= count <= 10 for count in attacked.x[300:].sum(1))
    assert set(report.to_frame().attack.dropna()) <= {name}


def test_it_keeps_to_its_budget(report):
    assert report.to_frame().queries.max() <= 24
    assert report.queries - report.to_frame().queries.sum() <= 1500
    assert "unknown" not in set(report.to_frame().verdict)


def test_it_repeats_from_a_seed_whatever_the_other_targets(name, report, gcn, spam):
    some = TARGETS[::-2]
    again = run(name, gcn, spam, some, features=10, min_features=4)
    expected = report.to_frame().set_index("target").loc[some]
    assert again.to_frame().set_index("target").equals(expected)
    for target in evaded(again):
        assert torch.equal(again.edit(target).rows, report.edit(target).rows)


def test_it_respects_protected_nodes_and_fixed_columns(name):
    data, model = random_graph(60, 70), Net("gin", 6)
    report = run(name, model, data, protected=["target", 1, 2, 3], fixed={2: 0.5})
    for target in evaded(report):
        edit = report.edit(target)
        assert not {target, 1, 2, 3} & set(edit.edges.flatten().tolist())
        assert (edit.rows[:, 2] == 0.5).all()
    assert_evasions_replay(report, model, data)


@pytest.mark.parametrize("edges", [0, 5])
def test_it_copes_with_a_tiny_directed_graph_and_budget(name, edges):
    data = random_graph(4, edges, directed=True)
    report = run(name, Net("sage", 6), data, range(4), nodes=1, edges=1, queries=1, setup_queries=0)
    assert report.queries == 4
