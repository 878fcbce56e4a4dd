"""Audit speed, as ratios within one run.

python benchmarks/speed.py [--data-dir DIR]
"""

import argparse
import time

import torch
from torch_geometric.nn import GCNConv

import feint
from feint.attacks.ga2c import GA2C, Settings
from feint.data import load_benchmark, train_stock_model

PRBCD_TARGETS = 3


def seconds(work, repeats=1):
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - start) / repeats


def papers_threat(data, **fields):
    words = int(data.x.count_nonzero() / data.num_nodes)
    return feint.Threat(rows="words", features=words, min_features=words, **fields)


class Weighted(torch.nn.Module):
    """The same GCN, taking the edge weights that PRBCD needs."""

    def __init__(self, model):
        super().__init__()
        self.first: GCNConv = model.conv1
        self.second: GCNConv = model.conv2

    def forward(self, x, edge_index, edge_weight=None):
        return self.second(self.first(x, edge_index, edge_weight).relu(), edge_index, edge_weight)


def measure(name, data_dir):
    data = load_benchmark(name, data_dir)
    model = train_stock_model("gcn", data)
    with torch.no_grad():
        forward = seconds(lambda: model(data.x, data.edge_index), 50)
    print(f"{name}: a full forward pass takes {1000 * forward:.1f} ms")

    threat = papers_threat(data, edges=1, queries=2000)
    report = feint.audit(model, data, threat=threat, attacks=["random"])
    print(f"  queries per pass, whole audit    {report.queries * forward / report.seconds:,.0f}")

    attack, threat = GA2C(Settings(most_epochs=3)), papers_threat(data, edges=1, queries=1)
    report = feint.audit(model, data, threat=threat, attacks=[attack])
    episodes = attack.curve[-1].episodes
    print(f"  GA2C training episodes per pass  {episodes * forward / report.seconds:.0f}")

    report = feint.audit(model, data, threat=papers_threat(data))
    ours = report.seconds / report.counts.total()
    print(
        f"  default audit                    {report.seconds:.1f} s, {1000 * ours:.1f} ms a target"
    )

    from torch_geometric.contrib.nn import PRBCDAttack  # Importing it prints a warning.

    prbcd = PRBCDAttack(Weighted(model), block_size=250_000, log=False)
    targets = iter(data.test_mask.nonzero())
    theirs = seconds(
        lambda: prbcd.attack(data.x, data.edge_index, data.y, budget=4, idx_attack=next(targets)),
        PRBCD_TARGETS if name == "cora" else 1,
    )
    print(f"  PRBCD, four edge flips           {theirs:.1f} s a target: {theirs / ours:,.0f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-dir")
    folder = parser.parse_args().data_dir
    for benchmark in ("cora", "pubmed"):
        measure(benchmark, folder)
