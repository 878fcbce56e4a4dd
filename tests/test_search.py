"""The standard suites, against enumeration and against each other."""

from itertools import combinations

import pytest
import torch
from helpers import Net, assert_evasions_replay, evaded, random_graph
from hypothesis import given
from hypothesis import strategies as st
from test_oracle import on_full_graph, random_edits
from torch_geometric.nn import SGConv

import feint
from feint import Threat
from feint.attacks.search.linear import ridge
from feint.attacks.search.planner import NodeValues, Planner
from feint.core.graph import Graph
from feint.core.rules import Rules


@given(seed=st.integers(0, 999), directed=st.booleans(), way=st.sampled_from(["both", "out", "in"]))
def test_the_planner_is_a_linear_gcn(seed, directed, way):
    data, model = random_graph(15, 25, directed=directed, seed=seed), SGConv(6, 3, K=2, bias=False)
    rules, weights = (
        Rules(Threat(nodes=2, edges=3, direction=way), Graph.of(data)),
        model.lin.weight.T.detach(),
    )
    edits = random_edits(rules, seed)
    edits.links[edits.links >= 15] = -1
    planner = Planner(
        rules, NodeValues(rules.graph, weights), edits.targets, edits.links.flatten(1)
    )
    scores = planner.scores(
        planner.linked(edits.links)[:, None], edits.rows.times(weights)[:, None]
    )
    torch.testing.assert_close(scores[:, 0], on_full_graph(model, data, edits, way)[0])


def test_ridge_matches_its_closed_form():
    x, y = random_graph(30, 0).x, random_graph(30, 0, width=2, seed=1).x
    exact = torch.linalg.solve(x.T @ x + 2 * torch.eye(6), x.T @ y)
    torch.testing.assert_close(ridge(x.mm, x.T.mm, y, penalty=2), exact)


@pytest.mark.parametrize("access", ["labels", "scores", "white-box"])
@pytest.mark.parametrize("kind", ["gcn", "sage", "gin"])
def test_a_suite_finds_every_evasion_that_enumeration_does(kind, access):
    data, model = random_graph(12, 14, seed=3), Net(kind, 6, seed=4)
    data.x = 8.0 * (data.x > 0.3)
    clean, flippable = model(data.x, data.edge_index).argmax(1), set()
    for words in combinations(range(6), 2):
        x = torch.cat([data.x, torch.zeros(1, 6).index_fill(1, torch.tensor(words), 8)])
        for ends in [*combinations(range(12), 1), *combinations(range(12), 2)]:
            new = torch.tensor([[12] * len(ends), ends])
            labels = model(x, torch.cat([data.edge_index, new, new.flip(0)], 1)).argmax(1)
            flippable |= set((labels[:12] != clean).nonzero().flatten().tolist())
    threat = Threat(edges=2, features=2, min_features=2, access=access, setup_queries=1000)
    assert set(evaded(feint.audit(model, data, threat=threat))) == flippable != set()


def test_hidden_gradients_do_not_flatter_a_model(gcn, spam):
    def masked(x, edge_index):
        return gcn(x.detach(), edge_index) - 1e-6 * gcn(x, edge_index)

    hidden = feint.audit(masked, spam, threat=Threat(access="white-box", queries=200))
    assert hidden.attacked_accuracy <= feint.audit(gcn, spam).attacked_accuracy + 0.01


@pytest.mark.parametrize("access", ["labels", "scores", "white-box"])
def test_a_suite_shares_one_budget_and_ignores_the_other_targets(gcn, spam, access):
    threat = Threat(nodes=2, access=access, queries=40, setup_queries=900)
    whole, part = (feint.audit(gcn, spam, targets=range(n), threat=threat) for n in (80, 25))
    assert whole.to_frame().queries.max() <= 40 and whole.setup_queries <= 900
    assert whole.to_frame()[:25].equals(part.to_frame())


def test_no_edge_of_a_shrunk_evasion_can_be_spared(gcn, spam):
    report = feint.audit(gcn, spam, threat=Threat(nodes=3, edges=3))
    assert_evasions_replay(report, gcn, spam)
    frame = report.to_frame().query("edges > 1")
    assert len(frame) and "shrink" not in set(frame.attack)
    for target in frame.target:
        attacked = report.attacked(target)
        pairs = attacked.edge_index.sort(0).values.T
        for pair in pairs[spam.num_edges :]:
            fewer = attacked.edge_index[:, (pairs != pair).any(1)]
            assert gcn(attacked.x, fewer)[target].argmax() == spam.y[target]


def test_a_rough_model_of_many_columns_is_climbed_one_column_at_a_time():
    """Each of 30 stumps takes a little off the risk, and it takes 26 of them to get through."""
    data = random_graph(200, 0, width=30)
    data.x = data.x.sigmoid()
    middles = torch.linspace(0.3, 0.7, 30)

    def risk(x, edge_index):
        met = ((x - middles).abs() < 0.15).sum(1).float()
        return 30 - torch.zeros(len(x)).index_add(0, edge_index[1], met[edge_index[0]])

    options = {"targets": range(10), "threshold": 4.5}
    report = feint.audit(risk, data, **options)
    capped = feint.audit(risk, data, threat=Threat(queries=204), **options)
    assert set(evaded(capped)) < set(evaded(report)) and len(evaded(report)) > 5
    assert_evasions_replay(report, lambda *given: risk(*given) >= 4.5, data)
