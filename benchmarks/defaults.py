"""A default audit of a fraud graph at 5% false positives, checked without feint's help.

python benchmarks/defaults.py TOLOKERS_FOLDER --label banned --model sage
python benchmarks/defaults.py sichuan_telecom.npz --model trees
"""

import argparse

import numpy as np
import torch
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier

import feint
from feint.data import train_stock_model


def with_neighbour_means(x, edge_index):
    x, (source, sink) = np.asarray(x), np.asarray(edge_index)
    adjacency = sparse.csr_array((np.ones(len(sink)), (sink, source)), shape=(len(x), len(x)))
    with np.errstate(invalid="ignore"):
        means = (adjacency @ np.nan_to_num(x)) / (adjacency @ ~np.isnan(x))
    return np.column_stack([x, means, adjacency.sum(1)])


def trained(kind, data, seed):
    """The model to audit, and its risks for a graph."""
    if kind == "sage":
        model = train_stock_model("sage", data, seed)
        return model, lambda graph: model(graph.x, graph.edge_index).softmax(1)[:, 1]
    train, trees = data.train_mask.numpy(), HistGradientBoostingClassifier(random_state=seed)
    trees.fit(with_neighbour_means(data.x, data.edge_index)[train], data.y.numpy()[train])

    def risk(x, edge_index):
        return trees.predict_proba(with_neighbour_means(x, edge_index))[:, 1]

    return risk, lambda graph: torch.as_tensor(risk(graph.x, graph.edge_index))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph")
    parser.add_argument("--label")
    parser.add_argument("--model", choices=["sage", "trees"], default="sage")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for seed in range(options.seeds):
        data = feint.load_graph(options.graph, label=options.label, seed=seed)
        model, risks = trained(options.model, data, seed)
        report = feint.audit(model, data, false_positive_rate=0.05, seed=seed)
        evaded = report.to_frame().query("verdict == 'evaded'").target.tolist()
        with torch.no_grad():
            flagged = risks(data)[data.test_mask & (data.y == 0)] >= report.threshold
            replayed = sum(bool(risks(report.attacked(t))[t] < report.threshold) for t in evaded)
        print(
            f"seed {seed}: {str(report).splitlines()[0]}\n"
            f"  {flagged.float().mean():.1%} of honest test nodes are flagged, {replayed} of "
            f"{len(evaded)} evasions replay on the full graph, {report.seconds:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
