"""The paper's tables in Markdown, with our figures beside its own."""

from collections.abc import Iterable
from statistics import fmean, stdev

from feint.attacks.baselines import BASELINES
from feint.paper.published import TABLE_1, TABLE_3
from feint.paper.trials import ABLATIONS, SWEEPS, Bench, Trial

Benches = dict[str, list[Bench]]


def spread(benches: list[Bench], trial: Trial, figure: str = "attacked") -> tuple[float, float]:
    """The mean and standard deviation over seeds."""
    values = [bench.result(trial)[figure] for bench in benches]
    return fmean(values), stdev(values) if len(values) > 1 else 0.0


def markdown(benches: Benches) -> str:
    def cell(
        dataset: str, trial: Trial, published: float | None = None, figure: str = "attacked"
    ) -> str:
        ours = "{:.1f} ± {:.1f}".format(*spread(benches[dataset], trial, figure))
        return ours if published is None else f"{ours} ({published})"

    seeds = len(next(iter(benches.values())))
    parts = [
        f"Accuracy in percent, as mean ± deviation over {seeds} seeds. The paper's is in brackets."
    ]
    for dataset in benches:
        rows = [
            [
                attack,
                *(
                    cell(
                        dataset,
                        Trial(attack, n),
                        TABLE_1[attack][dataset][n - 1] if attack in TABLE_1 else None,
                    )
                    for n in (1, 2, 3)
                ),
            ]
            for attack in (*BASELINES, "ga2c")
        ]
        parts.append(f"### Table 1, {dataset}: clean {cell(dataset, Trial(), figure='clean')}")
        parts.append(_table(["Attack", "1 fake", "2 fakes", "3 fakes"], rows))

    rows = []
    for variant in ABLATIONS:
        trial = Trial(nodes=3, variant=variant)
        accuracies = [cell(name, trial, TABLE_3[variant][name]) for name in benches]
        seconds = [f"{spread(each, trial, 'seconds')[0]:.0f}" for each in benches.values()]
        rows.append([variant, *accuracies, " / ".join(seconds)])
    parts += [
        "### Table 3: ablations, with three fakes",
        _table(["GA2C", *benches, "Seconds"], rows),
    ]

    rows = [
        [
            f"{budget} {'' if budget == 'nodes' else 'x'}{getattr(trial, budget):g}",
            *(cell(name, trial) for name in benches),
        ]
        for budget, trials in SWEEPS.items()
        for trial in trials
    ]
    parts += ["### Figure 2: budgets", _table(["Budget", *benches], rows)]
    return "\n\n".join(parts) + "\n"


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
