"""Small models and graphs, and checks that share no code with feint."""

from itertools import pairwise

import torch
from torch_geometric import nn
from torch_geometric.data import Data
from torch_geometric.utils import coalesce, remove_self_loops, to_undirected

from feint.core.dice import Dice

DICE = Dice.seeded(0, torch.device("cpu"))
LAYERS = {
    "gcn": nn.GCNConv,
    "gat": nn.GATConv,
    "sage": nn.SAGEConv,
    "max": lambda a, b: nn.SAGEConv(a, b, aggr="max"),
    "gin": lambda a, b: nn.GINConv(torch.nn.Linear(a, b)),
    "cheb": lambda a, b: nn.ChebConv(a, b, K=2),
    "reversed": lambda a, b: nn.SAGEConv(a, b, flow="target_to_source"),
}


class Net(torch.nn.Module):
    def __init__(self, kind, width, depth=2, classes=3, seed=0):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            if kind == "appnp":
                self.linear, layers = torch.nn.Linear(width, classes), [nn.APPNP(depth, 0.1)]
            else:
                sizes = [width, *[8] * (depth - 1), classes]
                self.linear = torch.nn.Identity()
                layers = [LAYERS[kind](a, b) for a, b in pairwise(sizes)]
        self.layers = torch.nn.ModuleList(layers)
        self.eval()

    def forward(self, x, edge_index):
        x = self.layers[0](self.linear(x), edge_index)
        for layer in self.layers[1:]:
            x = layer(x.relu(), edge_index)
        return x


def random_graph(size, edges, *, directed=False, width=6, seed=0):
    random = torch.Generator().manual_seed(seed)
    edge_index = remove_self_loops(torch.randint(size, (2, edges), generator=random))[0]
    edge_index = coalesce(edge_index) if directed else to_undirected(edge_index)
    return Data(x=torch.randn(size, width, generator=random), edge_index=edge_index)


def evaded(report):
    frame = report.to_frame()
    return frame.target[frame.verdict == "evaded"].tolist()


def assert_evasions_replay(report, model, data):
    """Every evasion, of which there must be some, changes the answer on the full graph."""

    def labels(graph):
        extras = {name: graph[name] for name in ("edge_weight", "edge_attr") if name in graph}
        with torch.no_grad():
            output = model(graph.x.clone(), graph.edge_index, **extras)
        return output.argmax(1) if output.dim() == 2 else output

    clean = labels(data)
    assert evaded(report)
    for target in evaded(report):
        assert labels(report.attacked(target))[target] != clean[target]


def assert_legal_wiring(attacked, size, nodes, edges):
    """For fakes whose edges run both ways."""
    new = [pair for pair in map(tuple, attacked.edge_index.T.tolist()) if max(pair) >= size]
    assert 1 <= attacked.num_nodes - size <= nodes
    assert len(set(new)) == len(new)
    assert all(a != b and (b, a) in new for a, b in new)
    for fake in range(size, attacked.num_nodes):
        assert 1 <= sum(a == fake for a, _ in new) <= edges


def random_edits(rules, seed, wirings=6, repeats=3):
    size, dice = rules.graph.size, DICE.split(seed)
    targets = dice.each(wirings).below(size)
    each = dice.each(wirings).each(rules.nodes).each(rules.edges)
    links = each.below(size + 1) - 1
    links = targets[:, None, None].where(each.chance(0.25), links)
    links = (size + each.below(rules.nodes)).where(each.chance(0.25), links)
    targets, links = targets.repeat_interleave(repeats), links.repeat_interleave(repeats, 0)
    rows = rules.rows.sample(dice.each(len(targets)).each(rules.nodes))
    return rules.edits(targets, rows, rules.tidy(targets, links))


def on_full_graph(model, data, edits, direction):
    """The answers, and the gradient of the first score for each fake's row."""
    answers, slopes = [], []
    dense = edits.rows.dense(data.num_features)
    for target, rows, links in zip(edits.targets, dense, edits.links.tolist(), strict=True):
        out = [
            (data.num_nodes + i, end) for i, ends in enumerate(links) for end in ends if end >= 0
        ]
        back = [(b, a) for a, b in out]
        new = {"out": out, "in": back, "both": out + back}[direction]
        edge_index = torch.cat([data.edge_index, torch.tensor(new).long().view(-1, 2).T], 1)
        rows = rows.clone().requires_grad_()
        answer = model(torch.cat([data.x, rows]), edge_index)[target]
        answers.append(answer.detach())
        slopes.append(torch.autograd.grad(answer[0], rows)[0])
    return torch.stack(answers), torch.stack(slopes)
