"""Models and features in other forms than dense tensors, and large graphs."""

import numpy as np
import pytest
import torch
from helpers import Net, assert_evasions_replay, evaded, random_graph
from scipy import sparse
from torch_geometric.data import Data
from torch_geometric.utils import to_torch_csr_tensor, to_undirected

import feint
from feint import InputError, Threat
from feint.core import features, graph
from feint.oracle import confirmation

QUICK = Threat(edges=2, queries=24, setup_queries=600)


def verdicts(model, data, threat=QUICK, **options):
    report = feint.audit(model, data, targets=range(40), threat=threat, **options)
    assert evaded(report) and not report.counts["unknown"]
    return report.to_frame().verdict.tolist()


WEIGHTS = np.random.default_rng(0).normal(size=(86, 2)).astype(np.float32)


def in_numpy(x, edge_index):
    scores = x.dot(WEIGHTS)
    np.add.at(total := scores.copy(), edge_index[1], scores[edge_index[0]])
    return total


def in_torch(x, edge_index):
    scores = x @ torch.from_numpy(WEIGHTS)
    return scores.index_add(0, edge_index[1], scores[edge_index[0]])


def only(kind, model):
    def strict(x, edge_index):
        assert kind(x)
        return model(x, edge_index)

    return strict


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("held_dense", [True, False])
@pytest.mark.parametrize(
    ("model", "convert"),
    [
        (in_numpy, lambda x: x),
        (lambda x, edges: in_torch(x, edges).numpy(), lambda x: x),
        (only(sparse.issparse, in_numpy), lambda x: sparse.csr_matrix(x.numpy())),
        (only(lambda x: x.is_sparse, in_torch), lambda x: x.to_sparse()),
        (only(lambda x: x.is_sparse_csr, in_torch), lambda x: x.to_sparse_csr()),
    ],
)
def test_every_form_gives_the_same_verdicts(spam, model, convert, held_dense, monkeypatch):
    expected = verdicts(in_torch, Data(spam.x, spam.edge_index))
    if not held_dense:
        monkeypatch.setattr(features, "DENSE_CELLS", 0)
    assert verdicts(model, Data(convert(spam.x), spam.edge_index)) == expected


def test_a_model_without_gradients_is_still_attacked_in_a_white_box(spam):
    threat = Threat(edges=2, queries=60, access="white-box")
    assert verdicts(lambda x, e: in_torch(x, e).numpy(), Data(spam.x, spam.edge_index), threat)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_sparse_adjacency_and_a_memory_map(tmp_path):
    data, model = random_graph(50, 120, directed=True), Net("sage", 6)
    np.save(tmp_path / "x.npy", data.x.numpy())
    assert verdicts(
        model, Data(np.load(tmp_path / "x.npy", mmap_mode="r"), data.edge_index)
    ) == verdicts(model, data)
    matrix = Data(data.x, adj_t=to_torch_csr_tensor(data.edge_index.flip(0), size=50))
    assert verdicts(lambda x, adjacency: adjacency @ x, matrix) == verdicts(
        lambda x, edges: torch.zeros_like(x).index_add(0, edges[1], x[edges[0]]), data
    )


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(graph, "_LARGE_EDGES", 0)


@pytest.mark.parametrize(
    ("kind", "access", "path"),
    [
        ("gcn", "white-box", "formula"),
        ("sage", "labels", "formula"),
        ("gat", "scores", "overlay"),
        ("cheb", "scores", "neighbourhoods"),
    ],
)
def test_a_large_graph_takes_few_full_passes(large, kind, access, path):
    data, model, sizes = random_graph(20_000, 30_000), Net(kind, 6), []
    threat = Threat(edges=2, queries=24, setup_queries=600, access=access)
    handle = model.register_forward_hook(lambda _, given, out: sizes.append(given[1]))
    report = feint.audit(model, data, targets=range(20), threat=threat)
    handle.remove()
    whole = [each for each in sizes if torch.equal(each[:, : data.num_edges], data.edge_index)]
    assert report.path == path and len(whole) <= 3
    assert_evasions_replay(report, model, data)


@pytest.mark.parametrize("kind", ["gcn", "appnp"])
def test_evasions_around_a_hub_share_passes_and_are_real(large, kind, monkeypatch):
    data, model = random_graph(3000, 2000), Net(kind, 6)
    spokes = torch.stack([torch.zeros(2999, dtype=torch.long), torch.arange(1, 3000)])
    data.edge_index = to_undirected(torch.cat([data.edge_index, spokes], 1))
    monkeypatch.setattr(confirmation, "_AFFORDABLE_EDGES", 0)
    report = feint.audit(model, data, targets=range(100), threat=QUICK)
    assert "beside other targets" in " ".join(report.checks) and not report.counts["unknown"]
    assert_evasions_replay(report, model, data)


def test_a_hub_with_100_000_neighbours():
    leaves = torch.arange(1, 100_001)
    data, model = random_graph(100_001, 0), Net("gcn", 6)
    data.edge_index = to_undirected(torch.stack([0 * leaves, leaves]))
    report = feint.audit(model, data, targets=[0, 1, 2], threat=Threat(queries=6, setup_queries=0))
    assert not report.counts["unknown"]
    assert_evasions_replay(report, model, data)


@pytest.mark.parametrize("access", ["labels", "white-box"])
def test_nothing_is_made_on_the_default_device(spam, gcn, access):
    """Any tensor that is not put beside the graph lands on `meta`, and fails there."""
    threat = Threat(nodes=2, edges=2, queries=40, setup_queries=600, access=access)
    expected = verdicts(gcn, spam, threat)
    with torch.device("meta"):
        assert verdicts(gcn, spam, threat) == expected
        assert feint.harden(spam).reader.weight.is_cpu


def test_an_unknown_device_is_refused(spam, gcn):
    with pytest.raises(InputError, match="device cannot be 'gpu'"):
        feint.audit(gcn, spam, device="gpu")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("access", ["labels", "scores", "white-box"])
def test_a_gpu_agrees_with_the_cpu(spam, gcn, access):
    threat = Threat(queries=50, setup_queries=1000, access=access)
    assert verdicts(gcn, spam, threat, attacks=["random"], device="cuda") == verdicts(
        gcn, spam, threat, attacks=["random"]
    )
    assert_evasions_replay(feint.audit(gcn, spam, threat=threat, device="cuda"), gcn, spam)
    assert next(gcn.parameters()).is_cpu
    assert feint.harden(spam, device="cuda").reader.weight.is_cuda
