"""The accuracy that each suite leaves on stock GCNs, and how GA2C learns.

python benchmarks/strength.py [--data-dir DIR]
"""

import argparse

from speed import papers_threat

import feint
from feint.attacks import GA2C
from feint.data import load_benchmark, train_stock_model


def measure(name, data_dir):
    data = load_benchmark(name, data_dir)
    model = train_stock_model("gcn", data)

    def left(attacks=None, **fields):
        report = feint.audit(model, data, threat=papers_threat(data, **fields), attacks=attacks)
        return (
            f"{100 * report.attacked_accuracy:.1f} ({report.queries / report.counts.total():.0f})"
        )

    clean = (model(data.x, data.edge_index).argmax(1) == data.y)[data.test_mask].float().mean()
    print(
        f"{name}: clean {100 * clean:.1f}. Accuracy left (queries a target), for 1, 2 and 3 fakes"
    )
    for access in ("labels", "scores"):
        print(f"  {access:<10}", *(left(nodes=nodes, access=access) for nodes in (1, 2, 3)))
    learner = GA2C()
    print("  one fake, 20 queries: random", left(["random"], queries=20), end=", ")
    print("untrained", left(["ga2c"], queries=20, setup_queries=0), end=", ")
    print("GA2C", left([learner], queries=20))
    print("  episodes and flip rate:", *(f"{e.episodes}:{e.flip_rate:.2f}" for e in learner.curve))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-dir")
    folder = parser.parse_args().data_dir
    for benchmark in ("cora", "citeseer", "pubmed"):
        measure(benchmark, folder)
