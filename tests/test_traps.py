"""Models that break the oracle's assumptions get a right result or an error with a cure."""

import copy

import pytest
import torch
from helpers import Net, assert_evasions_replay, evaded, random_graph
from torch_geometric import nn

import feint
from feint import ModelError, Threat


def run(model, data, access="scores", **options):
    threat = Threat(access=access, queries=20)
    return feint.audit(model, data, targets=range(30), threat=threat, attacks=["random"], **options)


def verdicts(report):
    return report.to_frame().verdict.tolist()


@pytest.fixture
def data():
    return random_graph(60, 90)


@pytest.mark.parametrize("labels_only", [False, True])
@pytest.mark.parametrize(
    ("kind", "norm", "path"),
    [
        ("gcn", None, "overlay"),
        ("cheb", None, "neighbourhoods"),
        ("gcn", nn.PairNorm(), "full graph"),
    ],
)
def test_the_report_names_the_path(data, kind, norm, path, labels_only):
    net = Net(kind, 6)

    def model(x, edge_index):
        scores = net(x, edge_index) if norm is None else norm(net(x, edge_index))
        return scores.argmax(1) if labels_only else scores

    report = run(model, data, "labels" if labels_only else "scores")
    assert report.path == path
    assert_evasions_replay(report, model, data)


def cached_twin(model, data, layers):
    twin = copy.deepcopy(model)
    for layer in layers:
        twin.layers[layer].cached = True
    twin(data.x, data.edge_index)
    return twin


def test_a_cached_module_is_audited_uncached_and_restored(data):
    model = Net("gcn", 6)
    twin = cached_twin(model, data, [0, 1])
    cache = twin.layers[0]._cached_edge_index
    assert verdicts(run(twin, data)) == verdicts(run(model, data))
    assert twin.layers[0].cached and twin.layers[0]._cached_edge_index is cache


@pytest.mark.parametrize("labels_only", [False, True])
@pytest.mark.parametrize("layers", [[0], [1], [0, 1]])
def test_a_hidden_cache_is_refused(data, layers, labels_only):
    twin = cached_twin(Net("gcn", 6), data, layers)
    finish = (lambda scores: scores.argmax(1)) if labels_only else (lambda scores: scores)
    with pytest.raises(ModelError, match="cached=False"):
        run(lambda x, edge_index: finish(twin(x, edge_index)), data, "labels")


def test_a_function_that_ignores_its_edges_is_refused(data):
    model = Net("sage", 6)
    with pytest.raises(ModelError, match="pass edge_index through"):
        run(lambda x, edge_index: model(x, data.edge_index), data)


def test_a_model_without_a_graph_survives(data):
    report = run(lambda x, edge_index: x[:, :3], data)
    assert set(verdicts(report)) == {"survived"}


def test_training_mode(data):
    model = Net("gcn", 6)
    expected = verdicts(run(model, data))
    model.linear = torch.nn.Dropout()
    assert verdicts(run(model.train(), data)) == expected
    assert model.training and model.linear.training
    with pytest.raises(ModelError, match=r"model\.eval\(\)"):
        run(lambda x, edge_index: model(x, edge_index), data)


def test_an_embedding_table_is_refused(data):
    model, table = Net("gcn", 6), data.x.flip(0)
    with pytest.raises(ModelError, match="embedding table"):
        run(lambda x, edge_index: model(x + table, edge_index), data)


def test_a_model_that_knows_nodes_by_number_runs_on_the_full_graph(data):
    net, table = Net("gcn", 6), data.x.flip(0)

    def model(x, edge_index):
        return net(x + table[torch.arange(len(x)).clamp(max=59)], edge_index)

    report = run(model, data)
    assert report.path == "full graph"
    assert_evasions_replay(report, model, data)


def test_a_fast_path_that_goes_wrong_midway_is_abandoned(data):
    net = Net("gin", 6)

    def model(x, edge_index):
        return net(x, edge_index) + (len(x) > 1200) * torch.tensor([0, 0, 100])

    report = feint.audit(model, data, threat=Threat(queries=200), attacks=["random"])
    assert report.path == "full graph"
    assert_evasions_replay(report, model, data)


def test_a_model_that_writes_to_its_input(data):
    net, before = Net("gcn", 6), data.x.clone()

    def model(x, edge_index):
        return net(x.mul_(2), edge_index)

    assert_evasions_replay(run(model, data), model, data)
    assert torch.equal(data.x, before)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda x, e: x[:-1], "one row a node"),
        (lambda x, e: x[None], "one row a node"),
        (lambda x, e: (x, e), "returned a tuple"),
        (lambda x, e: x * torch.nan, "NaN"),
        (lambda x, e: 1 / 0, "ZeroDivisionError"),
        (lambda x, e: x[:, 0], "threshold="),
        (lambda x, e: x.argmax(1), "access='labels'"),
        (lambda x, e: x if len(x) == 60 else x * torch.nan, "NaN"),
    ],
)
def test_a_broken_model_gets_a_clear_error(data, model, cause):
    with pytest.raises(ModelError, match=cause):
        run(model, data)


@pytest.mark.parametrize("how", ["raises", "nan"])
def test_a_failure_makes_only_its_own_target_unknown(data, how):
    net = Net("sage", 6)
    sound = run(net, data)
    fragile = next(t for t in range(30) if t not in evaded(sound))
    degree = (data.edge_index[1] == fragile).sum()

    def model(x, edge_index):
        hit = (x == data.x[fragile]).all(1) & (
            edge_index[1].bincount(minlength=len(x)) == degree + 1
        )
        if how == "raises" and hit.any() and len(x) < 700:
            raise RuntimeError("too many friends")
        return net(x, edge_index).masked_fill(hit[:, None] & (len(x) < 700), torch.nan)

    expected = verdicts(sound)
    expected[fragile] = "unknown"
    assert verdicts(run(model, data)) == expected


def test_running_out_of_time_is_never_safe(data):
    report = run(Net("gcn", 6), data, time_limit=0)
    assert set(verdicts(report)) == {"unknown"}
    assert report.attacked_accuracy == 0
