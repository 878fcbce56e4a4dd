"""Proofs against a list of every legal edit, run through the model itself."""

import math
from itertools import combinations, permutations, product

import torch
from helpers import Net, evaded, on_full_graph, random_edits, random_graph
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch_geometric import nn
from torch_geometric.data import Data

import feint
from feint.core.graph import Graph
from feint.core.rules import Rules
from feint.oracle.engine import Engine
from feint.oracle.victim import Cutoff, Victim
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

    def leads():
        def may_link(target, node):
            return node not in protected and not (node == target and "target" in protected)

        return least_leads(model, data, *budget, direction, legal_rows(rows), may_link)

    least = lifted(model, data, leads, seed % data.num_nodes, nearness)
    labels = model(data.x, data.edge_index).argmax(1)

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
                with torch.enable_grad():
                    scores = on_full_graph(model, data, finding.edit, direction)[0]
                assert finding.edit.targets == node and scores[0].argmax() != labels[node]


def lifted(model, data, leads, target, nearness):
    """Raise the target's class until its worst case is a close call, where a bound can err."""
    label = model(data.x, data.edge_index).argmax(1)[target]
    bias = [each for each in model.parameters() if each.shape == (CLASSES,)][-1]
    bias.data[label] += (nearness - leads()[target]).clamp(min=0)
    return leads()


def findings(model, data, threat, cutoff=None):
    graph = Graph.of(data)
    with torch.no_grad():
        victim = Victim(model, graph, cutoff)
        prover, labels = network_prover(victim, Rules(threat, graph)), victim.labels(victim.clean)
        return [prover.examine(node, int(label), math.inf) for node, label in enumerate(labels)]


def assert_decides(found, least, complete=True):
    for finding, lead in zip(found, least.tolist(), strict=True):
        assert not finding.proved or lead > 0
        assert finding.proved or lead < 0.005 or not complete


CLOSE_CALLS = {
    "kind": st.sampled_from(["gcn", "sage", "sum", "dressed"]),
    "seed": st.integers(0, 10**6),
    "nearness": st.sampled_from([-0.01, 0.01]),
}


@settings(max_examples=8)
@given(**CLOSE_CALLS, edges=st.sampled_from([1, 2]))
def test_three_fakes_agree_with_the_list(kind, seed, nearness, edges):
    model, data = tiny(kind, seed, "binary", size=3)
    rows = [row for row in legal_rows("binary") if row.sum() == 1]

    def leads():
        return least_leads(model, data, 3, edges, "both", rows)

    least = lifted(model, data, leads, seed % 3, nearness)
    assert_decides(findings(model, data, feint.Threat(nodes=3, edges=edges, features=1)), least)


@settings(max_examples=15)
@given(**CLOSE_CALLS, rows=st.sampled_from(["binary", "shares", "table"]), value=st.integers(0, 1))
def test_fixed_columns_agree_with_the_list(kind, seed, nearness, rows, value):
    value *= rows != "shares"
    model, data = tiny(kind, seed, rows)
    legal = [row for row in legal_rows(rows) if row[1] == value]
    least = lifted(
        model, data, lambda: least_leads(model, data, 1, 2, "both", legal), seed % 5, nearness
    )
    words = {} if rows == "table" else {"features": 2, "min_features": 1}
    assert_decides(findings(model, data, feint.Threat(edges=2, fixed={1: value}, **words)), least)


@settings(max_examples=15)
@given(**CLOSE_CALLS)
def test_continuous_columns_agree_with_a_fine_grid(kind, seed, nearness):
    """Two shares that sum to 1, a free column, and a constant one."""
    model, data = tiny(kind, seed, "binary")
    share, free = torch.tensor([0, 1, 0.3, 0.55, 0.8]), torch.tensor([0.4, -1, 0.1, 1, 0.7])
    data.x = torch.stack([share, 1 - share, free, torch.ones(5)], 1)
    grid = product(torch.linspace(0, 1, 41).tolist(), torch.linspace(-1, 1, 41).tolist())
    rows = [torch.tensor([a, 1 - a, b, 1]) for a, b in grid]
    least = lifted(
        model, data, lambda: least_leads(model, data, 1, 2, "both", rows), seed % 5, nearness
    )
    found = findings(model, data, feint.Threat(edges=2))
    assert_decides(found, least, complete=False)
    assert all(each.proved for each, lead in zip(found, least, strict=True) if lead > 0.3)


@settings(max_examples=15)
@given(**CLOSE_CALLS)
def test_weighted_words_are_never_proved_falsely(kind, seed, nearness):
    model, data = tiny(kind, seed, "binary")
    data.x = torch.tensor([[1.0, 0, 0, 0], [0, 3, 1, 0], [2, 0, 0, 1], [0, 1, 0, 2], [0, 0, 2, 0]])
    rows = [
        torch.tensor(row).float()
        for row in product(range(3), range(4), range(3), range(3))
        if 1 <= sum(map(bool, row)) <= 2 and sum(row) <= 4
    ]
    least = lifted(
        model, data, lambda: least_leads(model, data, 1, 2, "both", rows), seed % 5, nearness
    )
    found = findings(model, data, feint.Threat(edges=2, rows="weighted"))
    assert_decides(found, least, complete=False)
    assert all(each.proved for each, lead in zip(found, least, strict=True) if lead > 3)


@settings(max_examples=20)
@given(
    **CLOSE_CALLS | {"kind": st.sampled_from(["gcn", "sage"])},
    head=st.sampled_from(["score", "sigmoid", "logits", "softmax", "log_softmax", "vector"]),
)
def test_thresholds_agree_with_the_list(kind, seed, nearness, head):
    body, data = tiny(kind, seed, "table")
    weights = torch.tensor([[0.1, 0, -0.1], [0.3, -0.2, 0.1]])

    def logits(x, edge_index):
        return torch.nn.functional.linear(body(x, edge_index), weights)

    def one_score(x, edge_index):
        return torch.nn.functional.linear(body(x, edge_index), contrast)

    contrast = weights.diff(dim=0)
    contrast = contrast[0] if head == "vector" else contrast
    model = {
        "sigmoid": lambda *given: one_score(*given).sigmoid(),
        "logits": logits,
        "softmax": lambda *given: logits(*given).softmax(1),
        "log_softmax": lambda *given: logits(*given).log_softmax(1),
    }.get(head, one_score)

    def leads(cut):
        def two_classes(*given):
            return torch.nn.functional.pad(logits(*given).diff(), (1, 0), value=cut)

        return least_leads(two_classes, data, 1, 2, "both", legal_rows("table"))

    cut = float(leads(-50)[seed % 5]) - 50 - nearness
    assume(abs(cut) < 4)
    threshold = cut if head in ("score", "vector") else 1 / (1 + math.exp(-cut))
    assert_decides(findings(model, data, feint.Threat(edges=2), Cutoff(threshold)), leads(cut))


def test_a_sum_that_holds_only_roughly_is_proved_with_its_slack():
    """The model reads only the slack in the sum, and a copy of one real row shows it."""
    amounts = torch.linspace(0, 1e4, 20)
    x = torch.stack([amounts, 1e4 - amounts], 1)
    x[7, 1] += 0.8
    conv = nn.SAGEConv(2, 2, root_weight=False).double()
    conv.lin_l.weight.data = torch.tensor([[0, 0], [1, 1.0]]).double()
    conv.lin_l.bias.data = torch.tensor([1e4 + 0.2, 0]).double()
    model = Stack(conv, torch.nn.Linear(2, 2).double())
    model[1].weight.data = torch.tensor([[1, -1], [0, 0.0]]).double()
    model[1].bias.data.zero_()
    data = Data(x=x.double(), edge_index=torch.tensor([[0, 1], [1, 0]]))
    attacked = torch.cat([data.x, data.x[7:8]]), torch.tensor([[1, 20], [0, 0]])
    assert model(*attacked)[0].argmax() != model(data.x, data.edge_index)[0].argmax()
    assert not findings(model, data, feint.Threat(edges=1))[0].proved


def white_box(model, data, **options):
    names = ("edges", "queries", "setup_queries", "ranges")
    fields = {"edges": 1} | {name: options.pop(name) for name in names if name in options}
    threat = feint.Threat(access="white-box", **fields)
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
