"""Robust against plain max-margin learning on WebKB, with each university held out in turn.

python benchmarks/robust.py FOLDER_OF_CONTENT_FILES [--spam student]
"""

import argparse
import time
from functools import cache
from pathlib import Path

import numpy as np

from feint import mln
from feint.webspam import read_webkb

FILTER = """
HasWord(page, word)
Links(page, page)
Spam(page)
[HasWord(p, +w) ^ Spam(p)]
[Links(p, q) ^ Spam(p)]
[Links(p, q) ^ Spam(q)]
[Links(p, q) ^ Spam(p) ^ Spam(q)]
[Spam(p)]
"""
# Words act on their own page's label alone, so whichever labelling the adversary is after, it does
# best to push each page as far as it can one way or the other. That makes the game small and exact.
GAME = """
Links(page, page)
IsSpam(page)
Spam(page)
PushUp(page)
agent Adversary controls PushUp
agent Filter controls Spam
Adversary: 1 IsSpam(p) <=> !Spam(p)
Filter: {} Links(p, q) ^ Spam(p)
Filter: {} Links(p, q) ^ Spam(q)
Filter: {} Links(p, q) ^ Spam(p) ^ Spam(q)
Filter: {} Spam(p)
"""
BUDGETS = (1, 2, 5)
PLAIN_DEVIATIONS, ROBUST_DEVIATIONS = (0.02, 0.035, 0.06, 0.1, 0.2, 0.4), (0.1, 0.2)


def worst_error(learnt, site, flips):
    words, *others = (rule.instances for rule in learnt.rules)
    names = np.array([each.constants[0] for each in words])
    weights = np.array([each.weight for each in words])
    lines = [GAME.format(*(f"{each[0].weight:.9f}" for each in others))]
    for page, used in site.words.items():
        has = np.isin(names, used)
        changes = np.sort(np.where(has, -weights, weights))
        down, up = changes[:flips].clip(max=0).sum(), changes[::-1][:flips].clip(min=0).sum()
        lines.append(f"Filter: {weights @ has + down:.9f} Spam({page})")
        lines.append(f"Filter: {up - down:.9f} PushUp({page}) ^ Spam({page})")
    game = mln.parse_program("\n".join(lines))
    facts = [fact for fact in site.facts("IsSpam") if not fact.startswith("HasWord")]
    outcome = mln.play(game, mln.parse_evidence(game, "\n".join(facts)), time_limit=20)
    return 100 * outcome.bound / len(site.words), outcome.status


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--spam", default="student")
    options = parser.parse_args()
    sites = [read_webkb(path, options.spam) for path in sorted(options.folder.glob("*.content"))]
    program = mln.parse_program(FILTER)
    databases = [mln.parse_evidence(program, "\n".join(site.facts("Spam"))) for site in sites]
    folds = np.arange(len(sites))

    @cache
    def learnt(fold, trained_for, deviation):
        return mln.learn(
            program,
            databases[:fold] + databases[fold + 1 :],
            predict=["Spam"],
            adversary=mln.Adversary(flips={"HasWord": trained_for} if trained_for else {}),
            prior_deviation=deviation,
        )

    @cache
    def errors(trained_for, deviation, flips):
        found = [worst_error(learnt(i, trained_for, deviation), sites[i], flips) for i in folds]
        if any(status != "optimal" for _, status in found):
            print("An error is an upper bound, as its game was not solved in time.")
        return np.array([error for error, _ in found])

    print("method, flips: clean error, worst-case error, seconds")
    for flips in BUDGETS:
        for name, trained_for, tuned_for in [
            ("plain, tuned for clean accuracy", 0, 0),
            ("plain, tuned for the attack", 0, flips),
            ("robust", flips, flips),
        ]:
            start, choices = (
                time.monotonic(),
                ROBUST_DEVIATIONS if trained_for else PLAIN_DEVIATIONS,
            )
            tuning = np.array([errors(trained_for, each, tuned_for) for each in choices])
            # Each university's setting is the one that does best on the other three.
            picks = (tuning.sum(1, keepdims=True) - tuning).argmin(0)
            clean, worst = (
                np.mean([errors(trained_for, choices[picks[i]], count)[i] for i in folds])
                for count in (0, flips)
            )
            print(
                f"{name}, {flips}: {clean:.1f}, {worst:.1f}, {time.monotonic() - start:.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
