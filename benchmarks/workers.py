"""A long audit in one thread, and on one and two Ray workers, their start-up included.

python benchmarks/workers.py
"""

import torch

import feint
from feint.data import spam_graph, train_stock_model

if __name__ == "__main__":
    data = spam_graph(12_000, seed=1)
    model, threat = train_stock_model("gat", data), feint.Threat(edges=1, queries=1200)
    torch.set_num_threads(1)
    reports = {}
    for workers in (None, 1, 2):
        report = reports[workers] = feint.audit(model, data, threat=threat, workers=workers)
        same = report.to_frame().verdict.equals(reports[None].to_frame().verdict)
        print(
            f"workers={workers}: {report.seconds:.0f} s, {report.queries:,} queries, "
            f"{'the same' if same else 'other'} verdicts",
            flush=True,
        )
    alone, one = (reports[each].seconds / reports[2].seconds for each in (None, 1))
    print(f"Two workers are {one:.2f} times as fast as one, and {alone:.2f} times as one thread.")
