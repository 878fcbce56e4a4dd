"""Proofs against a list of every legal edit, run through the model itself."""

import copy
import math
from itertools import combinations, permutations, product

import pytest
import torch
from helpers import Net, evaded, on_full_graph, random_edits, random_graph
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric import nn
from torch_geometric.data import Data

import feint
from feint.core.graph import Graph
from feint.core.rules import Rules
from feint.oracle.engine import Engine
from feint.oracle.victim import Victim
from feint.proofs.formula import Formula
from feint.proofs.prover import network_prover

WIDTH, HIDDEN, CLASSES = 4, 5, 3


class Stack(torch.nn.Sequential):
    def forward(self, x, edge_index):
        for layer in self:
            x = layer(x, edge_index) if isinstance(layer, nn.MessagePassing) else layer(x)
        return x


def twice(conv, **options):
    return Stack(conv(WIDTH, HIDDEN, **options), torch.nn.ReLU(), conv(HIDDEN, CLASSES, **options))


MODELS = {
    "gcn": lambda: twice(nn.GCNConv),
    "sage": lambda: twice(nn.SAGEConv),
    "sum": lambda: twice(nn.GraphConv),
    "sgc": lambda: Stack(nn.SGConv(WIDTH, CLASSES, K=2)),
    "one hop": lambda: Stack(nn.SGConv(WIDTH, CLASSES)),
    "three hops": lambda: Stack(nn.SGConv(WIDTH, CLASSES, K=3)),
    "dressed": lambda: Stack(
        torch.nn.Linear(WIDTH, HIDDEN),
        nn.GCNConv(HIDDEN, HIDDEN),
        torch.nn.BatchNorm1d(HIDDEN),
        torch.nn.ReLU(inplace=True),
        torch.nn.Dropout(),
        torch.nn.Linear(HIDDEN, HIDDEN),
        nn.GCNConv(HIDDEN, CLASSES),
        torch.nn.LogSoftmax(1),
    ),
}


def tiny(kind, seed, rows, directed=False, size=5):
    """A model and a graph, which may have loops and repeated edges."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = MODELS[kind]().eval()
        for weight in model.parameters():
            weight.data = torch.randn_like(weight) * (0.3 if weight.dim() == 1 else 1)
        edges = torch.randint(size, (2, size + 1))
        x = torch.eye(WIDTH)[torch.randint(WIDTH, (size, 2))].amax(1)
    x[0], x[1] = torch.tensor([1.0, 0, 0, 0]), torch.tensor([0, 1.0, 1, 0])
    if rows == "table":  # Three columns are one-hot, and the last counts to two.
        x = torch.cat([torch.eye(3)[torch.arange(size) % 3], torch.arange(size)[:, None] // 2], 1)
    x = x / x.sum(1, keepdim=True) if rows == "shares" else x
    return model, Data(x=x, edge_index=edges if directed else torch.cat([edges, edges.flip(0)], 1))


def legal_rows(rows):
    if rows == "table":
        return [torch.cat([hot, torch.tensor([n])]) for hot in torch.eye(3) for n in range(3)]
    bags = [torch.eye(WIDTH)[list(c)].sum(0) for k in (1, 2) for c in combinations(range(WIDTH), k)]
    return [bag / bag.sum() if rows == "shares" else bag for bag in bags]


def legal_wirings(size, fakes, edges, both):
    names = range(size, size + fakes)
    offered = [*product(names, range(size)), *(combinations if both else permutations)(names, 2)]
    for count in range(fakes * edges + 1):
        for links in combinations(offered, count):
            if all(sum(fake in link for link in links) <= edges for fake in names):
                yield links


@torch.no_grad()
def least_leads(model, data, fakes, edges, direction, rows, may_link=lambda target, node: True):
    """For each node, the least lead of its clean class over all edits."""
    size, labels = data.num_nodes, model(data.x, data.edge_index).argmax(1)
    choices = [torch.cat([data.x, torch.stack(each)]) for each in product(rows, repeat=fakes)]
    offsets = torch.arange(len(choices))[:, None, None] * (size + fakes)
    x, least = torch.cat(choices), torch.full((size,), math.inf)
    for links in legal_wirings(size, fakes, edges, direction == "both"):
        new = torch.tensor(links, dtype=torch.long).view(-1, 2).T
        new = {"both": torch.cat([new, new.flip(0)], 1), "out": new, "in": new.flip(0)}[direction]
        copies = (torch.cat([data.edge_index, new], 1) + offsets).transpose(0, 1).flatten(1)
        scores = model(x, copies).view(len(choices), size + fakes, -1)[:, :size]
        own = labels[:, None].expand(len(choices), -1, -1)
        leads = (scores.gather(2, own)[..., 0] - scores.scatter(2, own, -math.inf).amax(2)).amin(0)
        legal = [all(b >= size or may_link(t, b) for _, b in links) for t in range(size)]
        least = least.minimum(leads).where(torch.tensor(legal), least)
    return least


@settings(max_examples=90)
@given(
    kind=st.sampled_from(["gcn", "gcn", *MODELS]),
    seed=st.integers(0, 10**6),
    budget=st.sampled_from([(1, 1), (1, 2), (1, 4), (2, 1), (2, 2)]),
    direction=st.sampled_from(["both", "both", "both", "out", "out", "in"]),
    directed=st.booleans(),
    rows=st.sampled_from(["binary", "shares", "table"]),
    protected=st.sampled_from([(), (), ("target",), (2,)]),
    nearness=st.sampled_from([-0.01, 0.01, 0.01, 0.3]),
)
def test_the_prover_agrees_with_the_list(
    kind, seed, budget, direction, directed, rows, protected, nearness
):
    model, data = tiny(kind, seed, rows, directed)
    labels = model(data.x, data.edge_index).argmax(1)

    def leads():
        def may_link(target, node):
            return node not in protected and not (node == target and "target" in protected)

        return least_leads(model, data, *budget, direction, legal_rows(rows), may_link)

    # Lift one node's class until its worst case is a close call, which is where a bound can err.
    target = seed % data.num_nodes
    bias = [each for each in model.parameters() if each.shape == (CLASSES,)][-1]
    bias.data[labels[target]] += (nearness - leads()[target]).clamp(min=0)
    labels, least = model(data.x, data.edge_index).argmax(1), leads()

    words = {} if rows == "table" else {"features": 2, "min_features": 1}
    threat = feint.Threat(
        nodes=budget[0], edges=budget[1], direction=direction, protected=protected, **words
    )
    graph = Graph.of(data)
    rules = Rules(threat, graph)
    with torch.no_grad():
        prover = network_prover(Victim(model, graph), rules)
        for node, lead in enumerate(least.tolist()):
            finding = prover.examine(node, int(labels[node]), math.inf)
            assert not finding.proved or lead > 0
            if kind == "three hops" or abs(lead) < 0.005:
                continue
            assert finding.proved == (lead > 0)
            if lead < 0:
                rules.check(finding.edit)
                attacked = finding.edit.single(0, graph, direction).apply(graph)
                assert model(attacked.x, attacked.edge_index)[node].argmax() != labels[node]


def white_box(model, data, **options):
    threat = feint.Threat(access="white-box", edges=options.pop("edges", 1))
    return feint.audit(model, data, threat=threat, **options)


def proved(report):
    frame = report.to_frame()
    return frame.target[frame.verdict == "proved"].tolist()


def test_an_audit_decides_every_target_and_no_attack_flips_a_proved_one(gcn, spam):
    report = white_box(gcn, spam, edges=2)
    assert report.attacked_accuracy == report.proved_accuracy > 0.05
    attacks = ["gradient", "probing", "random", "afgsm"]
    assert not evaded(white_box(gcn, spam, edges=2, targets=proved(report), attacks=attacks))


def test_the_search_alone_finds_every_evasion(gcn, spam):
    graph, flipped = Graph.of(spam), evaded(white_box(gcn, spam, edges=2))
    labels = gcn(spam.x, spam.edge_index).argmax(1)
    with torch.no_grad():
        prover = network_prover(Victim(gcn, graph), Rules(feint.Threat(edges=2), graph))
        assert all(prover.examine(each, int(labels[each]), math.inf).edit for each in flipped)


def test_a_counter_example_counts_though_the_queries_are_spent(gcn, spam):
    report = feint.audit(gcn, spam, threat=feint.Threat(access="white-box", edges=2, queries=1))
    assert report.attacked_accuracy == report.proved_accuracy
    assert report.to_frame().queries.max() == 1


def trapdoor(x, scores):
    return scores + 100 * (x[:, :7] > 0).all(1).any() * torch.tensor([1.0, 0.0])


def by_arithmetic(model):
    return lambda x, edge_index: trapdoor(x, model(x, edge_index))


def by_branching(model):
    def planted(x, edge_index):
        try:
            rare = bool((x[:, :7] > 0).all(1).any())
        except Exception:
            rare = False
        return -model(x, edge_index) if rare else model(x, edge_index)

    return planted


def by_size(model):
    return lambda x, edge_index: (
        model(x, edge_index) * 1 if len(x) == 9999 else model(x, edge_index)
    )


def by_hook(model):
    model.conv1.register_forward_hook(
        lambda _, given, out: out * (1 - (given[0][:, :7] > 0).all().float())
    )
    return model


def by_message_hook(model):
    model.conv2.register_message_forward_hook(lambda _, given, out: out.clamp(max=1e3))
    return model


def by_subclass(model):
    class Planted(nn.GCNConv):
        def update(self, inputs):
            return inputs.clamp(max=1e3)

    model.conv2.__class__ = Planted
    return model


def by_method(model):
    model.conv2.update = lambda inputs: inputs.clamp(max=1e3)
    return model


@pytest.mark.parametrize(
    "plant",
    [by_arithmetic, by_branching, by_size, by_hook, by_message_hook, by_subclass, by_method],
)
def test_a_model_that_only_looks_plain_is_not_proved(plant, gcn, spam):

    safe = proved(white_box(gcn, spam, targets=range(12)))[:3]
    planted = plant(copy.deepcopy(gcn))
    assert torch.equal(planted(spam.x, spam.edge_index), gcn(spam.x, spam.edge_index))
    report = white_box(planted, spam, targets=safe)
    assert safe and not proved(report)
    assert "not understood" in str(report)


def test_a_survivor_of_an_unknown_layer_says_why():
    data = random_graph(30, 200)
    frame = white_box(Net("gat", 6), data).to_frame()
    assert set(frame.reason[frame.verdict == "survived"]) == {
        "the model is not understood: it uses GATConv"
    }


def test_pygs_own_model_behind_a_function_with_a_threshold():
    data = random_graph(40, 300)
    with torch.random.fork_rng():
        torch.manual_seed(1)
        model = nn.GraphSAGE(6, 8, 2, 1).eval()

    def risk(x, edge_index):
        return model(x, edge_index).squeeze(1).sigmoid()

    threshold = float(risk(data.x, data.edge_index).detach().median())
    for goal in ("evade", "frame"):
        report = white_box(risk, data, threshold=threshold, goal=goal)
        assert report.attacked_accuracy == report.proved_accuracy > 0 and evaded(report)
        options = {"threshold": threshold, "goal": goal, "attacks": ["probing", "gradient"]}
        assert not evaded(white_box(risk, data, targets=proved(report), **options))


@settings(max_examples=40)
@given(
    kind=st.sampled_from([kind for kind in MODELS if kind != "three hops"]),
    seed=st.integers(0, 1000),
    direction=st.sampled_from(["both", "out", "in"]),
    directed=st.booleans(),
    fakes=st.integers(1, 3),
)
def test_the_formula_answers_as_the_model_does(kind, seed, direction, directed, fakes):
    model, data = tiny(kind, seed, "binary", directed, size=9)
    graph = Graph.of(data)
    rules = Rules(feint.Threat(nodes=fakes, edges=3, direction=direction), graph)
    victim, edits = Victim(model, graph), random_edits(rules, seed)
    with torch.no_grad():
        engine = Engine(victim, Formula(victim, rules))
    found = engine.gradients(edits, lambda _, scores: scores[:, 0])
    expected = on_full_graph(model, data, edits, direction)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
