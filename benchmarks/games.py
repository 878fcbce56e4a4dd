"""The web spam game, by each method.

python benchmarks/games.py [--webkb FILE.content] [--pages N] [--limit SECONDS]

Times include reading and grounding the game, but not learning the filter.
"""

import argparse
import time
from pathlib import Path

from feint.webspam import Contest, generated_site, read_webkb

COST = 0.1


def compare(name, contest, limit):
    methods = {
        "exact": lambda: contest.solve(COST, time_limit=limit),
        "one reference": lambda: contest.solve(COST, "lagrangian", time_limit=limit),
        "five references": lambda: contest.solve(
            COST, "lagrangian", references=5, time_limit=limit
        ),
        "greedy": lambda: contest.greedy(COST),
    }
    passing = contest.passing(contest.undisturbed)
    print(f"{name}: {len(contest.site.spam)} spam pages, of which {len(passing)} pass")
    for method, solve in methods.items():
        start = time.perf_counter()
        outcome = solve()
        seconds, value = time.perf_counter() - start, outcome.utility["Spammer"]
        bound = "" if method == "greedy" else f"bound {outcome.bound:.1f}"
        print(f"  {method:<16}{seconds:6.1f} s  value {value:.1f}  {bound}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--webkb", type=Path)
    parser.add_argument("--pages", type=int)
    parser.add_argument("--limit", type=float, default=40)
    options = parser.parse_args()
    if path := options.webkb:
        others = [
            read_webkb(each, "student")
            for each in sorted(path.parent.glob("*.content"))
            if each != path
        ]
        compare(path.stem, Contest(read_webkb(path, "student"), others), options.limit)
    if pages := options.pages:
        compare(
            f"{pages} pages",
            Contest(generated_site(pages), [generated_site(300, seed=1)]),
            options.limit,
        )
