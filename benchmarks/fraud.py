"""How many flagged accounts get past a SAGE at 5% false positives, against two simple attacks.

python benchmarks/fraud.py TOLOKERS_FOLDER --label banned
"""

import argparse

import torch

import feint
from feint.attacks import Attack
from feint.core.edits import Rows
from feint.core.graph import Graph
from feint.core.rules import Rules
from feint.data import train_stock_model
from feint.oracle.engine import Engine
from feint.oracle.overlay import Overlay
from feint.oracle.reach import Reach
from feint.oracle.victim import Cutoff, Victim

COPIES, STEPS = 200, 60


class RandomCopies(Attack):
    """The best of some benign rows, drawn at random."""

    name, queries = "random copies", COPIES

    def __init__(self, rows):
        self.rows = rows

    def run(self, oracle, targets):
        rules, aimed = oracle.rules, targets.repeat_interleave(COPIES)
        rows = rules.rows.project(self.rows.repeat(len(targets), 1)).for_fakes(rules.nodes)
        oracle.ask(rules.edits(aimed, rows, aimed[:, None, None].repeat(1, rules.nodes, 1)))


def by_free_gradients(risk, data, targets, fakes, threshold):
    """The share that falls to signed gradient steps within each column's range, valid or not."""

    graph = Graph.of(data)
    rules, (low, high) = Rules(feint.Threat(nodes=fakes, edges=1), graph), data.x.aminmax(dim=0)
    engine = Engine(Victim(risk, graph, Cutoff(threshold)), Overlay(graph, "both", Reach(2, 2)))
    rows = data.x.mean(0).repeat(len(targets), fakes, 1)
    columns, links = torch.arange(graph.width).expand_as(rows), targets[:, None, None]
    fell = torch.zeros(len(targets), dtype=torch.bool)
    for step in range(STEPS):
        edits = rules.edits(targets, Rows(columns, rows), links.repeat(1, fakes, 1))
        scores, slopes = engine.gradients(edits, lambda _, scores: -scores[:, 1])
        fell |= scores[:, 0] < threshold
        rows = (rows + 0.2 * (1 - step / STEPS) * (high - low) * slopes.sign()).clamp(low, high)
    return float(fell.float().mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--label")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for seed in range(options.seeds):
        data = feint.load_graph(options.folder, label=options.label, seed=seed)
        model = train_stock_model("sage", data, seed)

        def risk(x, edge_index, model=model):
            return model(x, edge_index).softmax(1)[:, 1]

        def passed(fakes, edges, attacks=None, data=data, risk=risk):
            threat = feint.Threat(nodes=fakes, edges=edges)
            report = feint.audit(
                risk, data, threat=threat, attacks=attacks, false_positive_rate=0.05
            )
            return 1 - report.attacked_accuracy / report.clean_accuracy, report

        benign = data.x[data.y == 0]
        order = torch.randperm(len(benign), generator=torch.Generator().manual_seed(seed))
        for fakes in (1, 5):
            copied, _ = passed(fakes, 1, [RandomCopies(benign[order[:COPIES]])])
            (narrow, report), (wide, slower) = passed(fakes, 1), passed(fakes, None)
            flagged = torch.tensor(report.to_frame().query("verdict != 'missed'").target.tolist())
            free = by_free_gradients(risk, data, flagged, fakes, report.threshold)
            print(
                f"seed {seed}, {fakes} fakes, one edge each: copies {copied:.1%}, free gradients "
                f"{free:.1%}, feint {narrow:.1%} in {report.seconds:.0f} s; "
                f"with the mean degree in edges {wide:.1%} in {slower.seconds:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
