"""Stored graph features, against a feature job written with pandas."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import evaded, random_graph
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Data

import feint
from feint import Threat
from feint.core.derived import recomputed
from feint.core.graph import Graph
from feint.core.recognition import derived_columns

OWN = 3


def job(x, edge_index, way="in", loops=False, decimals=None, alone=0.0):
    """Own columns, then a degree, a sum, a mean, and the mean of that degree."""
    table = pd.DataFrame(np.asarray(x)[:, :OWN].astype(float))
    source, sink = np.asarray(edge_index)
    pairs = {"in": [(sink, source)], "out": [(source, sink)]}
    pairs = pairs.get(way, [(sink, source), (source, sink)]) + [(table.index, table.index)] * loops
    node, neighbour = (np.concatenate(each) for each in zip(*pairs, strict=True))

    def over_neighbours(values, statistic, empty):
        found = pd.Series(np.asarray(values)[neighbour]).groupby(node).agg(statistic)
        return found.reindex(table.index).fillna(empty)

    table[3] = over_neighbours(table[0], "size", 0)
    table[4] = over_neighbours(table[0], "sum", 0)
    table[5] = over_neighbours(table[1], "mean", alone)
    table[6] = over_neighbours(table[3], "mean", alone)
    table[[5, 6]] = table[[5, 6]].round(decimals or 15)
    return torch.tensor(table.to_numpy()).float()


@settings(max_examples=40)
@given(
    seed=st.integers(0, 999),
    way=st.sampled_from(["undirected", "in", "out", "both"]),
    loops=st.booleans(),
    decimals=st.sampled_from([None, 4]),
    alone=st.sampled_from([0.0, np.nan]),
    gaps=st.booleans(),
)
def test_they_are_recognised_and_recomputed(seed, way, loops, decimals, alone, gaps):
    data = random_graph(80, 160, directed=way != "undirected", width=OWN, seed=seed)
    if gaps:
        data.x[::5, 1] = torch.nan
    options = ("in" if way == "undirected" else way), loops, decimals, alone
    data.x = job(data.x, data.edge_index, *options)
    derived = derived_columns(Graph.of(data))
    assert sorted(each.column for each in derived) == [3, 4, 5, 6]
    clean = recomputed(data.x, data.edge_index, derived)
    torch.testing.assert_close(clean, data.x, atol=0, rtol=0, equal_nan=True)
    edges = torch.cat([data.edge_index, random_graph(80, 10, seed=seed + 1).edge_index], 1)
    found, expected = recomputed(data.x, edges, derived), job(data.x, edges, *options)
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=1e-5, equal_nan=True)


def test_ordinary_columns_are_left_to_the_adversary(spam):
    assert derived_columns(Graph.of(spam)) == []
    assert derived_columns(Graph.of(random_graph(200, 600, width=40))) == []
    # On a bipartite graph, each side's flag is exactly the neighbours' mean of the other's.
    nodes = torch.arange(40)
    edges = torch.cat([torch.stack([nodes, nodes.roll(step)]) for step in (1, -1)], 1)
    x = torch.stack([nodes % 2, 1 - nodes % 2, 2 + 0 * nodes], 1).float()
    assert derived_columns(Graph.of(Data(x=x, edge_index=edges))) == []


@pytest.mark.parametrize("access", ["scores", "white-box"])
def test_an_audit_is_that_of_the_model_with_the_job_inside(access, tmp_path):
    live = random_graph(120, 300, width=OWN)
    stored = Data(x=job(live.x, live.edge_index), edge_index=live.edge_index)
    model = torch.nn.Linear(7, 1)
    model.weight.data, model.bias.data[:] = torch.tensor([[1, 0, 0, -0.1, 0.05, 1, 0.1]]), 0

    def on_the_table(x, edge_index):
        return model(x)

    options = {"threat": Threat(edges=1, access=access, setup_queries=2400), "threshold": 0.0}
    feint.audit(on_the_table, stored, **options).save(tmp_path)
    report = feint.Report.load(tmp_path, stored)
    inside = feint.audit(lambda x, edges: model(job(x, edges)), live, **options)
    assert evaded(report) == evaded(inside) != [] and report.counts["survived"]
    assert "column 5 (the neighbours' mean of column 1)" in " ".join(report.threat)
    for target in evaded(report):
        attacked = report.attacked(target)
        torch.testing.assert_close(attacked.x, job(attacked.x, attacked.edge_index))
        assert model(attacked.x)[target] < 0
    assert evaded(feint.replay(report, on_the_table, stored)) == evaded(report)
