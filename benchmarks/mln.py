"""MAP inference beside full grounding handed to HiGHS, and beside toulbar2 on that same network.

pip install pytoulbar2
python benchmarks/mln.py [--tuffy FOLDER ...] [--tagged FOLDER]

A Tuffy folder holds prog.mln, evidence.db and query.db. The tagged.com folder holds the files of
Fakhraei et al. (2015). Each run has its own process, and its time includes reading and grounding.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pytoulbar2

from feint import mln
from feint.mln.grounding.grounder import Grounder
from feint.mln.problem import Problem
from feint.mln.solvers.milp import integer_program
from feint.mln.syntax.databases import one_database
from feint.mln.syntax.queries import read_queries

LIMIT = 10

TOPICS = """
*Links(page, page)
*Hint(page, topic)
Topic(page, topic)
1.2 !Hint(p, t) v Topic(p, t)
0.6 !Links(p, q) v !Topic(p, t) v Topic(q, t)
0.6 !Links(p, q) v !Topic(q, t) v Topic(p, t)
2.0 !Topic(p, t) v !Topic(p, u) v t = u
-0.3 Topic(p, t)
"""

REPORTS = """
*Reported(user, user)
*Prior(user, float_)
Credible(user)
Spammer(user)
w: !Prior(u, w) v Credible(u)
1.5 !Reported(u, v) v !Credible(u) v Spammer(v)
0.8 !Reported(u, v) v !Spammer(v) v Credible(u)
1.0 !Spammer(u) v !Credible(u)
-1.0 Spammer(u)
"""


def write(folder, program, facts, query):
    folder.mkdir()
    for name, text in [
        ("prog.mln", program),
        ("evidence.db", "\n".join(facts)),
        ("query.db", query),
    ]:
        (folder / name).write_text(text)
    return folder


def topics(folder, pages):
    """Pages in five topics, with noisy hints, whose links mostly stay within a topic."""
    random, facts = np.random.default_rng(0), []
    for page in range(pages):
        topic = page % 5 if random.random() < 0.8 else random.integers(5)
        facts.append(f"Hint({page}, T{topic})")
        for _ in range(2):
            step = 5 * random.integers(1, 20) if random.random() < 0.85 else random.integers(1, 100)
            facts.append(f"Links({page}, {(page + step) % pages})")
    return write(folder, TOPICS, facts, "Topic")


def reports(folder, source):
    """Credible users report spammers. One fold's labels are the query, and the others are known."""

    def rows(name):
        return (line.split() for line in (source / f"{name}.tsv").read_text().splitlines())

    facts = [f"Reported({a}, {b})" for a, b in rows("reported")]
    facts += [
        f"Prior({u}, {4 * float(p) - 2:.3f})" for u, p in rows("prior_credibility_test_fold_1")
    ]
    for fold in (2, 3):
        facts += [f"{'!' * (y == '0')}Spammer({u})" for u, y in rows(f"spammer_fold_{fold}")]
    return write(folder, REPORTS, facts, "Spammer")


def inputs(folder):
    program = mln.read_program(folder / "prog.mln", "tuffy")
    return program, folder / "evidence.db", read_queries(program, folder / "query.db")


def ground(folder):
    program, evidence, query = inputs(folder)
    problem = Problem(program, one_database(program, evidence), query)
    return Grounder(problem.knowledge, problem.rules).network()[1]


def feint(folder):
    best = mln.most_probable(*inputs(folder), time_limit=LIMIT)
    return best.value, best.status == "optimal"


def highs(folder):
    network = ground(folder)
    outcome = integer_program(network, aggregate=False).solve(time.monotonic() + LIMIT, 0.0, None)
    value = np.inf if outcome.world is None else network.penalty(outcome.world)
    return value, value - outcome.bound < 1e-4


def toulbar2(folder):
    network, solver = ground(folder), pytoulbar2.CFN(resolution=6)
    for atom in range(network.atoms):
        solver.AddVariable(f"a{atom}", [0, 1])
    merged = network.merged()
    for literals, cost in zip(
        np.split(merged.terms.indices, merged.terms.indptr[1:-1]), merged.cost, strict=True
    ):
        if len(literals):
            solver.AddCompactFunction(
                (literals // 2).tolist(), 0, [(literals % 2).tolist()], [cost]
            )
    start = time.perf_counter()
    found = solver.Solve(timeLimit=LIMIT)
    value = network.penalty(np.array(found[0]) == 1) if found else np.inf
    return value, found is not None and time.perf_counter() - start < LIMIT


def timed(solver, folder):
    start = time.perf_counter()
    value, proved = solver(folder)
    return (
        value,
        proved,
        time.perf_counter() - start,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    )


def compare(folder):
    ours = None
    for solver in (feint, highs, toulbar2):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            try:
                value, proved, seconds, memory = pool.apply_async(timed, (solver, folder)).get(
                    2 * LIMIT
                )
            except multiprocessing.TimeoutError:
                print(
                    f"{folder.name:<14}{solver.__name__:<10}no answer in {2 * LIMIT:.0f} s",
                    flush=True,
                )
                continue
        ours, status = ours or seconds, "proved" if proved else "unproved"
        print(
            f"{folder.name:<14}{solver.__name__:<10}{value:>14.3f} {status:<9}"
            f"{seconds:6.2f} s {seconds / ours:6.1f}x {memory:5.2f} GiB",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tuffy", type=Path, nargs="*", default=[])
    parser.add_argument("--tagged", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = options.tuffy + [
            topics(Path(scratch, f"topics-{n}"), n) for n in (200, 2000, 20000)
        ]
        if options.tagged:
            folders.append(reports(Path(scratch, "tagged"), options.tagged))
        for each in folders:
            compare(each)
