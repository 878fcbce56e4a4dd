"""Every feature, through Python and the command, on an input and on one ten times its size.

python benchmarks/features.py [FEATURE ...]

Each run has its own process. Python times the call alone, and the command includes start-up.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = (1000, 10_000)
FILTER = """HasWord(page, word)\nLinks(page, page)\nSpam(page)
[HasWord(p, +w) ^ Spam(p)]\n[Links(p, q) ^ (Spam(p) <=> Spam(q))]\n[Spam(p)]\n"""

GRAPH = "from feint import *; data = load_graph('.')"
MODEL = f"{GRAPH}; from feint.defences import load_model; model = load_model('gcn.safetensors')"
LOGIC = "from feint import mln; learnt, blank = map(mln.read_program, ['learnt.mln', 'blank.mln'])"
AUDIT, INFER = "audit . --model gcn.safetensors", "mln infer -i learnt.mln -e new.db -q Spam -r out"
LEARN = "mln learn -i blank.mln -t old.db -ne Spam -o out"


def auditing(access):
    return (
        MODEL,
        f"audit(model, data, threat=Threat(access={access!r}))",
        f"{AUDIT} --access {access}",
    )


def learning(argument, flags):
    return LOGIC, f"mln.learn(blank, 'old.db', predict=['Spam'], {argument})", f"{LEARN} {flags}"


# For each: what Python sets up, what it times, and the command that does the same.
FEATURES = {
    "tables": ("from feint import load_graph", "load_graph('.')", None),
    "labels": auditing("labels"),
    "scores": auditing("scores"),
    "white-box": auditing("white-box"),
    "ga2c": (
        MODEL,
        "audit(model, data, attacks=['ga2c'], threat=Threat(setup_queries=50_000))",
        f"{AUDIT} --attack ga2c --setup-queries 50000",
    ),
    "harden": (GRAPH, "harden(data)", "harden ."),
    "adversarial": (MODEL, "harden(data, model=model)", "harden . --model gcn.safetensors"),
    "report": (
        "from feint import Report; report = Report.load('audit')",
        "report.save('copy')",
        None,
    ),
    "compare": (
        "from feint import Report, compare",
        "compare(Report.load('audit'), Report.load('audit'))",
        "compare audit audit",
    ),
    "replay": (
        MODEL,
        "replay(Report.load('audit'), model, data)",
        "replay audit . --model gcn.safetensors",
    ),
    "parsing": (LOGIC, "mln.parse_evidence(learnt, open('new.db').read())", None),
    "map": (LOGIC, "mln.most_probable(learnt, 'new.db', 'Spam')", f"{INFER} -m"),
    "marginals": (LOGIC, "mln.marginals(learnt, 'new.db', 'Spam')", f"{INFER} -ms"),
    "pseudo-likelihood": learning("method='pseudo'", "-g"),
    "conditional": learning("method='conditional'", "-d"),
    "margin": learning("method='margin'", "-margin"),
    "robust": learning("adversary=mln.Adversary(flips={'HasWord': 1})", "-flips HasWord:1"),
    "game": (
        "from feint import mln; game = mln.read_program('game.mln')",
        "mln.play(game, 'game.db', gap=0.05)",
        "mln game -i game.mln -e game.db --gap 0.05",
    ),
}


def write_inputs(size):
    """A social network, and a site with a tenth as many pages."""
    import pandas as pd

    import feint
    from feint import mln
    from feint.data import spam_graph, train_stock_model
    from feint.defences import save_model
    from feint.webspam import Contest, generated_site

    made = spam_graph(size, seed=7)
    nodes = pd.DataFrame(made.x.int().numpy(), columns=made.feature_names)
    nodes.assign(id=range(size), label=made.y.numpy()).to_csv("nodes.csv", index=False)
    pd.DataFrame(made.edge_index.T.numpy(), columns=["source", "target"]).to_csv(
        "edges.csv", index=False
    )
    data = feint.load_graph(".")
    save_model(model := train_stock_model("gcn", data), "gcn.safetensors")
    feint.audit(model, data, targets=range(size)).save("audit")

    old, new = (generated_site(size // 10, seed) for seed in (7, 8))
    contest = Contest(new, [old])
    for name, text in {
        "blank.mln": FILTER,
        "old.db": "\n".join(old.facts("Spam")),
        "new.db": "\n".join(fact for fact in new.facts("Spam") if not fact.startswith("Spam")),
        "game.mln": contest.program(0.1),
        "game.db": contest.evidence,
    }.items():
        Path(name).write_text(text)
    blank = mln.read_program("blank.mln")
    learnt = mln.learn(blank, "old.db", predict=["Spam"], method="pseudo", prior_deviation=0.5)
    mln.write_program(learnt, "learnt.mln")


def measured(arguments, folder):
    """Wall time, peak memory in GiB, and the last word printed."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE) as run:
        printed, (_, status, usage) = run.stdout.read(), os.wait4(run.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20, printed.split()[-1:]


def main(chosen):
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        for folder, size in zip((small, large), SIZES, strict=True):
            measured([str(Path(__file__).resolve()), "--inputs", str(size)], folder)
        print(f"feint --help: {measured(['-m', 'feint', '--help'], small)[0]:.2f} s")
        print(
            "| Feature | Python, s | Tenfold | Ratio | Command, s | Tenfold | Peak GiB |\n"
            + "|---" * 7
            + "|"
        )
        for name in chosen or FEATURES:
            setup, call, command = FEATURES[name]
            code = f"from time import time; {setup}; start = time(); {call}; print(time() - start)"
            calls = [measured(["-c", code], each) for each in (small, large)]
            runs = [
                measured(["-m", "feint", *command.split()], each)
                for each in (small, large)
                if command
            ]
            few, many = (float(each[2][0]) for each in calls)
            whole = " | ".join(f"{each[0]:.1f}" for each in runs) or " | "
            peak = max(each[1] for each in calls + runs)
            print(
                f"| {name} | {few:.2f} | {many:.2f} | {many / few:.1f} | {whole} | {peak:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    write_inputs(int(sys.argv[2])) if sys.argv[1:2] == ["--inputs"] else main(sys.argv[1:])
