"""Sampled marginals beside exact ones, on networks that are too wide for elimination.

python benchmarks/calibration.py [--each N] [--family NAME ...] [--seed N]

The exact answers come from each family's structure, in `tests/mln/structured.py`.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

from feint import mln

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/mln"))
from structured import FAMILIES


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--each", type=int, default=12, help="Networks of each family.")
    parser.add_argument("--family", nargs="*", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--seed", type=int, default=0, help="Of the first network.")
    options = parser.parse_args()
    print("family, seed: atoms, largest miss and stated error, share within 3 errors, seconds, CPU")
    rows = []
    for family in options.family:
        for seed in range(options.seed, options.seed + options.each):
            text, exact = FAMILIES[family](np.random.default_rng(seed))
            start = time.perf_counter()
            cpu = time.process_time()
            found = mln.marginals(mln.parse_program(text))
            seconds = time.perf_counter() - start
            cpu = time.process_time() - cpu
            frame = found.to_frame().set_index("atom").loc[list(exact)]
            misses = (frame.probability - list(exact.values())).abs()[frame.sampled]
            assert len(misses), "this network is narrow enough to be exact"
            covered = misses <= 3 * frame.error[frame.sampled]
            rows.append(
                (family, len(misses), misses.max(), covered.sum(), seconds, found.converged)
            )
            print(
                f"{family}, {seed}: {len(misses)}, {misses.max():.4f}, {frame.error.max():.4f}, "
                f"{covered.mean():.3f}, {seconds:.1f}, {cpu:.1f}",
                "" if found.converged else found,
                flush=True,
            )
    print(
        "\nfamily: networks converged, atoms, largest miss, within 3 errors, mean and most seconds"
    )
    for family in [*options.family, "all"]:
        own = [row[1:] for row in rows if family in (row[0], "all")]
        atoms, misses, covered, seconds, converged = np.array(own, float).T
        print(
            f"{family}: {converged.sum():.0f} of {len(own)}, {atoms.sum():.0f}, "
            f"{misses.max():.4f}, {covered.sum() / atoms.sum():.1%}, "
            f"{seconds.mean():.1f}, {seconds.max():.1f}"
        )


if __name__ == "__main__":
    main()
