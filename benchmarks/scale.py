"""An audit's time and memory on generated graphs of 100,000 and a million nodes.

python benchmarks/scale.py [--exponent 2.5] [--model gcn] [--weak]
"""

import argparse
import resource
import time

import torch
from torch_geometric.data import Data

import feint
from feint.data.stock import TwoLayers, trained

WIDTH, CLASSES, EDGES_EACH, TARGETS, QUERIES = 64, 4, 5, 1000, 100


def generated(size, exponent=2.5, seed=0):
    """Chung and Lu's graph, whose degrees follow a power law. Most edges stay within a class."""
    random = torch.Generator().manual_seed(seed)
    spread = (exponent - 1) / (exponent - 2)
    ends = (torch.rand(2, EDGES_EACH * size, generator=random).double() ** spread * size).long()
    alike = torch.rand(ends.shape[1], generator=random) < 0.7
    ends[1] = (ends[1] // CLASSES * CLASSES + ends[0] % CLASSES).where(alike, ends[1])
    ends = ends[:, ends[0] != ends[1]]
    keys = torch.cat([ends[0] * size + ends[1], ends[1] * size + ends[0]]).unique()
    y, part = torch.arange(size) % CLASSES, torch.rand(size, generator=random)
    centres = 0.12 * torch.randn(CLASSES, WIDTH, generator=torch.Generator().manual_seed(0))
    x = torch.randn(size, WIDTH, generator=random).add_(centres[y])
    masks = {"train_mask": part < 0.3, "val_mask": (part >= 0.3) & (part < 0.5)}
    return Data(x, torch.stack([keys // size, keys % size]), y=y, test_mask=part >= 0.5, **masks)


def timed(model, data, targets, threat):
    """The report, and the seconds of each call of the model on the whole graph."""
    starts, passes = [], []

    def note(_, given, __):
        seconds = time.perf_counter() - starts[-1]
        with torch._C.DisableTorchFunction():  # Seen by feint, this look would cost the formula.
            if given[1].shape[1] >= data.num_edges:
                passes.append(seconds)

    with (
        model.register_forward_pre_hook(lambda *_: starts.append(time.perf_counter())),
        model.register_forward_hook(note),
    ):
        return feint.audit(model, data, targets=targets, threat=threat), passes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exponent", type=float, default=2.5)
    parser.add_argument("--model", default="gcn")
    parser.add_argument("--weak", action="store_true", help="so that most targets use all queries")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    options = parser.parse_args()
    small = generated(4000, options.exponent)
    model = trained(lambda: TwoLayers(options.model, WIDTH, CLASSES), small, 0)
    weak = {"edges": 1, "ranges": dict.fromkeys(range(WIDTH), (-0.1, 0.1))}
    threat = feint.Threat(queries=QUERIES, **(weak if options.weak else {}))
    for size in options.sizes:
        data = generated(size, options.exponent)
        targets = torch.randperm(size, generator=torch.Generator().manual_seed(0))[:TARGETS]
        # An audit of a few targets pays for all the indexing and set-up, and little else.
        few, few_passes = timed(model, data, targets[:5], threat)
        report, passes = timed(model, data, targets, threat)
        fixed = few.seconds - sum(few_passes)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(
            f"{size:,} nodes, {data.num_edges // 2:,} edges, greatest degree "
            f"{int(data.edge_index[0].bincount().max()):,}, {report.path}: {report.seconds:.1f} s, "
            f"of which {len(passes)} full passes {sum(passes):.1f}, indexing and set-up "
            f"{fixed:.1f}, targets {report.seconds - sum(passes) - fixed:.1f}; {peak:.1f} GiB; "
            f"{report.queries:,} queries; {report.attacked_accuracy:.1%} left",
            flush=True,
        )


if __name__ == "__main__":
    main()
