import copy
import math
from itertools import combinations

import pytest
import torch
from helpers import evaded, random_graph
from hypothesis import given
from hypothesis import strategies as st
from test_proofs import least_leads, legal_rows, tiny
from torch_geometric.nn import GCNConv

import feint
from feint import InputError, Threat
from feint.core.graph import Graph
from feint.core.rules import Rules
from feint.data.stock import TwoLayers
from feint.defences import (
    BoundedVotes,
    GnnGuard,
    JaccardPruning,
    SoftMedian,
    adversarial,
    compare_defences,
    load_model,
    plot_defences,
    save_model,
)
from feint.defences.reader import RowReader

WHITE_BOX = Threat(access="white-box", edges=3, queries=60, setup_queries=500)


@pytest.fixture(scope="module")
def hardened(spam):
    return feint.harden(spam.subgraph(~spam.test_mask), threat=WHITE_BOX)


def test_it_is_proved_robust_on_nodes_that_it_never_saw(hardened, gcn, spam):
    plain, robust = (feint.audit(each, spam, threat=WHITE_BOX) for each in (gcn, hardened))
    assert robust.proved_accuracy > plain.attacked_accuracy + 0.2
    assert robust.attacked_accuracy - robust.proved_accuracy < 0.03
    alone = hardened.reader(spam.x).argmax(1) == spam.y
    assert robust.clean_accuracy > alone[spam.test_mask].float().mean()
    safe = robust.to_frame().query("verdict == 'proved'").target.tolist()
    attacks = ["gradient", "probing", "copy"]
    assert not evaded(feint.audit(hardened, spam, targets=safe, threat=WHITE_BOX, attacks=attacks))


@given(
    seed=st.integers(0, 1000),
    budget=st.sampled_from([(1, 1), (1, 3), (2, 1), (2, 2)]),
    direction=st.sampled_from(["both", "both", "out", "in"]),
    directed=st.booleans(),
    protected=st.sampled_from([(), ("target",), (2,)]),
    relay=st.sampled_from([0, 0.3, 2]),
)
def test_the_vote_count_never_exceeds_the_true_lead(
    seed, budget, direction, directed, protected, relay
):
    _, data = tiny("gcn", seed, "binary", directed, size=4)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        reader = RowReader(4, 16, 3, words=True).eval()
        reader.weight.data *= 200
    model = BoundedVotes(reader, 0.7, relay)

    def may_link(target, node):
        return node not in protected and not (node == target and "target" in protected)

    least = least_leads(model, data, *budget, direction, legal_rows("binary"), may_link)
    threat = Threat(
        nodes=budget[0], edges=budget[1], direction=direction, protected=protected, features=2
    )
    with torch.no_grad():
        assert (model.prover(Rules(threat, Graph.of(data)))._least < least).all()


def test_a_hardened_model_with_a_hook_is_not_proved(hardened, spam):
    altered = copy.deepcopy(hardened)
    altered.reader.register_forward_hook(lambda *call: call[2].clamp(min=-1e3))
    assert feint.audit(altered, spam, targets=range(5), threat=WHITE_BOX).proved_accuracy == 0


def test_a_wrapper_does_not_inherit_the_proof(hardened, spam):
    class Wrapper:
        def __call__(self, x, edge_index):
            return hardened(x, edge_index)

        def __getattr__(self, name):
            return getattr(hardened, name)

    assert feint.audit(Wrapper(), spam, targets=range(5), threat=WHITE_BOX).proved_accuracy == 0


def test_it_reads_no_test_label_and_leaves_random_state_alone(spam):
    other, state = spam.clone(), torch.get_rng_state()
    other.y = spam.y.where(~spam.test_mask, 7)
    first, second = feint.harden(spam, robustness=0), feint.harden(other, robustness=0)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(first(spam.x, spam.edge_index), second(spam.x, spam.edge_index))
    assert feint.harden(spam, robustness=1).trust < first.trust


def test_node_order_means_nothing_to_it(hardened, spam):
    order = torch.randperm(300, generator=torch.Generator().manual_seed(0))
    moved = hardened(spam.x[order], order.argsort()[spam.edge_index])
    torch.testing.assert_close(moved, hardened(spam.x, spam.edge_index)[order])


def test_adversarial_training_improves_a_copy(gcn, spam, monkeypatch):
    monkeypatch.setattr(adversarial, "_STEPS", 60)
    before = copy.deepcopy(gcn.state_dict())
    trained = feint.harden(spam, threat=WHITE_BOX, model=gcn)
    torch.testing.assert_close(gcn.state_dict(), before)
    plain, robust = (feint.audit(each, spam, threat=WHITE_BOX) for each in (gcn, trained))
    assert type(trained) is type(gcn)
    assert robust.attacked_accuracy > plain.attacked_accuracy + 0.03


def test_saved_models_load_back(hardened, gcn, spam, tmp_path):
    path, own = tmp_path / "a.safetensors", GCNConv(spam.num_features, 2)
    for model, architecture in [
        (hardened, None),
        (gcn, None),
        (own, GCNConv(spam.num_features, 2)),
    ]:
        save_model(model, path)
        loaded = load_model(path, architecture)
        assert torch.equal(loaded(spam.x, spam.edge_index), model(spam.x, spam.edge_index))
    with pytest.raises(InputError, match="your own architecture"):
        load_model(path)
    with pytest.raises(InputError, match="do not fit"):
        load_model(path, GCNConv(3, 2))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"robustness": 2}, "from 0 to 1"),
        ({"model": print}, "torch.nn.Module"),
        ({"model": TwoLayers("gcn", 86, 5)}, "give 2 class scores"),
    ],
)
def test_bad_arguments(spam, options, cause):
    with pytest.raises(InputError, match=cause):
        feint.harden(spam, **options)


def test_jaccard_pruning_keeps_the_edges_whose_ends_share_words(spam):
    words = [set(row.nonzero()[:, 0].tolist()) for row in spam.x]
    edges = spam.edge_index.T.tolist()
    expected = [
        [a, b] for a, b in edges if len(words[a] & words[b]) / len(words[a] | words[b]) >= 0.1
    ]
    kept = JaccardPruning(lambda x, edge_index: edge_index, 0.1)(spam.x, spam.edge_index)
    assert 0 < len(expected) < len(edges) and kept.T.tolist() == expected


def test_gnn_guard_does_not_hear_a_stranger():
    x = torch.tensor([[1.0, 1, 0], [1, 0, 0], [0, 0, 1]])
    model, triangle = GnnGuard(3, 2).eval(), torch.tensor(list(combinations(range(3), 2))).T
    both = torch.cat([triangle, triangle.flip(0)], 1)
    torch.testing.assert_close(model(x, both), model(x, both[:, [0, 3]]))
    assert not torch.allclose(model(x, both), model(x, both[:, :0]))


def test_a_soft_median_is_a_sum_when_hot_and_ignores_an_outlier_when_cold():
    data, model = random_graph(12, 50), SoftMedian(6, 2, temperature=math.inf).eval()

    dense = torch.eye(12).index_put_(tuple(data.edge_index), torch.tensor(1.0))
    dense = dense / (dense.sum(0) * dense.sum(1, keepdim=True)).sqrt()
    expected = dense @ model.second((dense @ model.first(data.x)).relu())
    torch.testing.assert_close(model(data.x, data.edge_index), expected)
    model.temperature, loud = 0.1, [data.x.clone() for _ in range(2)]
    loud[0][0], loud[1][0] = 1e3, 1e6
    torch.testing.assert_close(*(model(x, data.edge_index) for x in loud))


def test_defences_are_compared_by_fresh_audits(spam, tmp_path):
    names = ["plain GCN", "no graph", "Jaccard pruning", "GNNGuard", "soft median"]
    threat = Threat(edges=2, queries=20, setup_queries=0)
    table = compare_defences(spam, threat=threat, defences=names).set_index("defence")
    assert table.loc["no graph"].nunique() == 1
    assert (table.attacked < table.clean).drop("no graph").all()
    plot_defences(table.reset_index(), tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
