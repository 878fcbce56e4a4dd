"""Whole `feint mln` commands, start-up included, optionally beside another checkout's.

python benchmarks/mln_commands.py [--rc FOLDER] [--lp FOLDER] [--against CHECKOUT] [--only NAME ...]

RC and LP are Tuffy's folders, with prog.mln, evidence.db and query.db. LP is UW-CSE.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

PEOPLE = 3000
PARTS = 2000
QUICK_REPEATS = 11
SMOKERS = """Friends(person, person)
Smokes(person)
Cancer(person)
{} Smokes(x) => Cancer(x)
{} Friends(x, y) => (Smokes(x) <=> Smokes(y))
"""


def labels(random, smokes):
    cancer = random.random(len(smokes)) < np.where(smokes, 0.6, 0.1)
    return [
        f"{'!' * (not truth)}{name}(P{person})"
        for name, truths in [("Smokes", smokes), ("Cancer", cancer)]
        for person, truth in enumerate(truths)
    ]


def friendships(pairs):
    return [f"Friends(P{a},P{b})\nFriends(P{b},P{a})" for a, b in pairs if a != b]


def write_inputs(folder):
    """A society in which each person picks two friends, mostly alike, and many small circles."""
    random = np.random.default_rng(0)
    smokes = random.random(PEOPLE) < 0.3
    alike = [np.flatnonzero(~smokes), np.flatnonzero(smokes)]
    society = friendships(
        (person, random.choice(alike[int(smokes[person])] if random.random() < 0.6 else PEOPLE))
        for person in [*range(PEOPLE)] * 2
    )
    truth = labels(random, smokes)
    circles = friendships(
        4 * part + random.integers(4, size=2) for part in range(PARTS) for _ in range(4)
    )
    for name, lines in {
        "blank.mln": [SMOKERS.format("", "")],
        "smokers.mln": [SMOKERS.format(1.5, 1.1)],
        "evidence.db": society + truth[: PEOPLE // 10],
        "society.db": society + truth,
        "circles.db": circles + labels(random, random.random(4 * PARTS) < 0.3),
    }.items():
        (folder / name).write_text("\n".join(lines))


def timed(checkout, line, folder):
    """Wall and processor seconds, and what it printed."""
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    arguments = [sys.executable, "-m", "feint", "mln", *line.split(), "-r", "out"]
    start = time.perf_counter()
    with subprocess.Popen(arguments, cwd=folder, env=environment, stdout=subprocess.PIPE) as run:
        printed = run.stdout.read().decode().strip()
        usage = os.wait4(run.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, printed


def tuffy(folder):
    folder = folder.resolve()
    files = f"-i {folder}/prog.mln -e {folder}/evidence.db -queryFile {folder}/query.db"
    return f"infer --dialect tuffy {files}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("--rc", "--lp", "--against"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", nargs="*")
    options = parser.parse_args()
    here = Path(__file__).resolve().parents[1]
    checkouts = [here, options.against.resolve()] if options.against else [here]
    learn = "learn -i blank.mln -ne Smokes,Cancer"
    commands = {
        "smokers": "infer -i smokers.mln -e evidence.db -q Smokes,Cancer",
        "smokers-learning": f"{learn} -d -t society.db",
        "circles-conditional": f"{learn} -d -t circles.db",
        "circles-pseudo": f"{learn} -g -t circles.db",
    }
    if options.rc:
        commands["rc-map"] = tuffy(options.rc)
    if options.lp:
        commands["lp-map"] = tuffy(options.lp)
        commands |= {f"lp-seed-{s}": f"{tuffy(options.lp)} -marginal -seed {s}" for s in (1, 2)}

    marginals = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_inputs(folder)
        for name in options.only or commands:
            runs = {checkout: [] for checkout in checkouts}
            for _ in range(QUICK_REPEATS if name.endswith("map") else 1):
                for checkout in reversed(checkouts):
                    runs[checkout].append(timed(checkout, commands[name], folder))
            if "seed" in name:
                marginals.append(np.loadtxt(folder / "out", usecols=0))
            medians = np.array([np.median([run[:2] for run in own], 0) for own in runs.values()])
            print(f"{name}: {medians[0, 0]:.2f} s, CPU {medians[0, 1]:.2f} s; {runs[here][0][2]}")
            for other in medians[1:]:
                wall, processor = medians[0] / other
                print(f"  the other: {other[0]:.2f} s. Ratio {wall:.2f}, of CPU {processor:.2f}")
    if len(marginals) == 2:
        print(f"The two seeds differ by at most {np.abs(marginals[0] - marginals[1]).max():.4f}")


if __name__ == "__main__":
    main()
