"""Hardened models under the white-box suite, trained without the test nodes. Means of three seeds.

python benchmarks/hardening.py [--data-dir DIR] [--only proofs|votes|gcn|sage]
"""

import argparse
import time
from functools import partial

import numpy as np
from speed import papers_threat

import feint
from feint.data import load_benchmark, train_stock_model

SEEDS = range(3)


def show(title, data, make, seeds=SEEDS, **fields):
    threat, figures = papers_threat(data, access="white-box", **fields), []
    for seed in seeds:
        start = time.perf_counter()
        model = make(data.subgraph(~data.test_mask), threat, seed)
        training, report = time.perf_counter() - start, feint.audit(model, data, threat=threat)
        shares = report.clean_accuracy, report.attacked_accuracy, report.proved_accuracy
        figures.append([*(100 * np.array(shares)), training, report.seconds])
        print("  seed", seed, np.round(figures[-1], 1), flush=True)
    line = "clean {:.1f}, attacked {:.1f}, proved {:.1f}; training {:.0f} s, audit {:.0f} s"
    print(f"{title}:", line.format(*np.mean(figures, 0)), flush=True)


def votes(folder):
    def make(seen, threat, seed):
        return feint.harden(seen, threat=threat, seed=seed)

    for name, fakes in [("cora", 1), ("cora", 3), ("citeseer", 1), ("pubmed", 1)]:
        show(f"{name}, votes, {fakes} fakes", load_benchmark(name, folder), make, nodes=fakes)


def training(kind, folder):
    def make(seen, threat, seed):
        model = train_stock_model(kind, seen, seed)
        return feint.harden(seen, threat=threat, model=model, seed=seed)

    show(f"cora, {kind} trained against injection", load_benchmark("cora", folder), make)


def proofs(folder):
    for name, kind, fakes, edges in [
        ("cora", "gcn", 1, 1),
        ("cora", "gcn", 1, 4),
        ("cora", "gcn", 2, 2),
        ("cora", "sage", 1, 2),
        ("pubmed", "gcn", 1, 4),
    ]:
        data = load_benchmark(name, folder)
        model = train_stock_model(kind, data)
        title = f"{name}, stock {kind}, {fakes} fakes of {edges} edges"
        show(title, data, lambda *_, model=model: model, [0], nodes=fakes, edges=edges)


if __name__ == "__main__":
    parts = {"proofs": proofs, "votes": votes} | {
        kind: partial(training, kind) for kind in ("gcn", "sage")
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-dir")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for part in [options.only] if options.only else parts:
        parts[part](options.data_dir)
