"""The paper's Figures 2 and 3, as PNG."""

import torch
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from feint.core.png import png
from feint.paper.tables import Benches, spread
from feint.paper.trials import SWEEPS, Bench, Trial

_AXES = {
    "nodes": "fakes",
    "edges": "edges, times the mean degree",
    "words": "words, times the mean count",
}
_BACKGROUND_NODES = 500


def budget_sweeps(benches: Benches) -> bytes:
    figure = Figure(figsize=(11, 3.3), layout="constrained")
    for axes, (budget, trials) in zip(
        figure.subplots(1, 3, sharey=True), SWEEPS.items(), strict=True
    ):
        budgets = [getattr(trial, budget) for trial in trials]
        for dataset, seeds in benches.items():
            means, deviations = zip(*(spread(seeds, trial) for trial in trials), strict=True)
            axes.errorbar(budgets, means, deviations, marker="o", capsize=3, label=dataset)
        axes.set(xlabel=_AXES[budget], xticks=budgets)
    figure.axes[0].set(ylabel="accuracy under GA2C, %", ylim=(0, None))
    figure.axes[0].legend()
    return png(figure)


@torch.no_grad()
def case_study(bench: Bench) -> bytes:
    """t-SNE of the victim's hidden layer around two evaded targets, before and after."""
    report, data = bench.audit(Trial(), trained=True), bench.data
    evaded = report.to_frame().query("verdict == 'evaded'").nlargest(2, "degree").target
    clean = bench.model.conv1(data.x, data.edge_index).relu()
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    for axes, target in zip(figure.subplots(1, 2), evaded, strict=False):
        attacked = report.attacked(target)
        hidden = bench.model.conv1(attacked.x, attacked.edge_index).relu()
        others = slice(None, None, len(clean) // _BACKGROUND_NODES)
        groups = {
            "neighbours": ("blue", clean[data.edge_index[0, data.edge_index[1] == target]]),
            "target before": ("green", clean[[target]]),
            "target after": ("black", hidden[[target]]),
            "fake": ("red", hidden[len(clean) :]),
        }
        rows = [clean[others], *(rows for _, rows in groups.values())]
        flat = TSNE(random_state=bench.seed).fit_transform(torch.cat(rows).numpy())
        background, *points = torch.from_numpy(flat).split([len(each) for each in rows])
        axes.scatter(*background.T, c=data.y[others], cmap="Pastel2", s=12)
        for (label, (colour, _)), place in zip(groups.items(), points, strict=True):
            axes.scatter(*place.T, color=colour, label=label, edgecolors="white", s=60)
        axes.set(title=f"{bench.dataset}, node {target}", xticks=[], yticks=[])
    figure.axes[0].legend()
    return png(figure)
