"""The oracle against the full graph, built here edge by edge."""

import pytest
import torch
from helpers import DICE, Net, on_full_graph, random_edits, random_graph
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Data

from feint import Threat
from feint.core.graph import Graph
from feint.core.rules import Rules
from feint.oracle import overlay, paths
from feint.oracle.calibration import calibrated
from feint.oracle.engine import Engine
from feint.oracle.reach import Reach, measure_reach
from feint.oracle.victim import Victim


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("kind", ["gcn", "gat", "sage", "gin", "cheb", "appnp", "max", "reversed"])
@settings(max_examples=10)
@given(
    size=st.integers(5, 60),
    density=st.sampled_from([0, 0.5, 1, 1.5, 3]),
    directed=st.booleans(),
    direction=st.sampled_from(["both", "both", "out", "in"]),
    nodes=st.integers(1, 3),
    edges=st.integers(1, 4),
    seed=st.integers(0, 1000),
)
def test_every_path_agrees_with_the_full_graph(
    kind, depth, size, density, directed, direction, nodes, edges, seed
):
    data = random_graph(size, int(size * density), directed=directed, seed=seed)
    model, graph = Net(kind, 6, depth, seed=seed), Graph.of(data)
    rules = Rules(Threat(nodes=nodes, edges=edges, direction=direction), graph)
    victim, edits = Victim(model, graph), random_edits(rules, seed)
    expected, slopes = on_full_graph(model, data, edits, direction)
    found = calibrated(victim, rules, DICE.split(seed)).paths
    assert len(found) > 1
    for path in found:
        engine = Engine(victim, path)
        torch.testing.assert_close(engine.outputs(edits), expected, atol=1e-4, rtol=0)
        if kind != "max":  # Ties split its gradient.
            gradients = engine.gradients(edits, lambda _, scores: scores[:, 0])[1]
            torch.testing.assert_close(gradients, slopes, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("kind", "depth", "reach", "path"),
    [
        ("gcn", 2, Reach(2, 3), "overlay"),
        ("gcn", 3, Reach(3, 4), "overlay"),
        ("sage", 2, Reach(2, 2), "overlay"),
        ("gin", 1, Reach(1, 1), "overlay"),
        ("appnp", 10, Reach(10, 11), "overlay"),
        ("cheb", 2, Reach(2, 3, outward=True), "neighbourhoods"),
    ],
)
def test_reach_and_path(kind, depth, reach, path):
    graph = Graph.of(random_graph(80, 120))
    victim = Victim(Net(kind, 6, depth), graph)
    assert measure_reach(victim, graph, Rules(Threat(), graph).rows, DICE.split(0)) == reach
    assert calibrated(victim, Rules(Threat(), graph), DICE).paths[0].name == path


@pytest.mark.parametrize("kind", ["gcn", "cheb"])
def test_a_hub_is_answered_in_bounded_batches(kind, monkeypatch):
    for module in (paths, overlay):
        monkeypatch.setattr(module, "BATCH_CELLS", 2**16)
    spokes = torch.arange(1, 600)
    star = torch.stack([spokes, torch.zeros_like(spokes)])
    data = Data(x=random_graph(600, 0).x, edge_index=torch.cat([star, star.flip(0)], 1))
    model, graph, sizes = Net(kind, 6), Graph.of(data), []
    rules = Rules(Threat(edges=2), graph)
    victim = Victim(lambda x, edges: sizes.append(edges.shape[1]) or model(x, edges), graph)
    engine = Engine(victim, calibrated(victim, rules, DICE).paths[0])
    edits = random_edits(rules, 1, wirings=20, repeats=10)
    sizes.clear()
    answers = engine.outputs(edits)
    assert max(sizes) < 4 * graph.edge_count
    torch.testing.assert_close(answers, on_full_graph(model, data, edits, "both")[0])


def test_edits_that_reach_most_of_a_large_graph_run_on_all_of_it():
    data = random_graph(1500, 2200)
    model, graph = Net("appnp", 6, 8), Graph.of(data)
    rules, victim = Rules(Threat(nodes=2), graph), Victim(model, graph)
    path, edits = calibrated(victim, rules, DICE).paths[0], random_edits(rules, 2)
    assert any(len(batch.edits) == 1 for batch in path.batches(edits))
    expected = on_full_graph(model, data, edits, "both")[0]
    torch.testing.assert_close(Engine(victim, path).outputs(edits), expected)
