"""Running all of the experiments."""

from itertools import product
from pathlib import Path

from feint.core.files import write_atomically
from feint.core.progress import progress_bars
from feint.paper import figures, tables
from feint.paper.trials import Bench, all_trials


def reproduce(
    out: Path, datasets: list[str], seeds: int, epochs: int, data_dir: Path | None
) -> str:
    """Run the trials that `out` lacks, and write the results there. Returns the tables."""
    trials = all_trials()
    with progress_bars(True) as show:
        for seed, dataset in product(range(seeds), datasets):
            bench = Bench(out, dataset, seed, epochs, data_dir)
            for done, trial in enumerate(trials):
                show(f"{dataset}, seed {seed}", done, len(trials), trial.attack)
                bench.result(trial)
            show(f"{dataset}, seed {seed}", len(trials), len(trials), "")
    benches = {
        dataset: [Bench(out, dataset, seed, epochs, data_dir) for seed in range(seeds)]
        for dataset in datasets
    }
    text = tables.markdown(benches)
    write_atomically(out / "tables.md", text)
    write_atomically(out / "figure2.png", figures.budget_sweeps(benches))
    write_atomically(out / "figure3.png", figures.case_study(benches[datasets[0]][0]))
    return text
