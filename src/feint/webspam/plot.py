"""Evasion against cost."""

from feint.core.png import png
from feint.mln.games.solve import Method
from feint.webspam.contest import Contest

_COSTS = (1.0, 0.6, 0.4, 0.25, 0.15, 0.05)
_SECONDS_EACH = 10


def evasion_plot(contest: Contest, method: Method) -> bytes:
    from matplotlib.figure import Figure

    figure, spam = Figure(figsize=(6, 3.8), layout="constrained"), len(contest.site.spam)
    axes = figure.subplots()
    for label, outcomes in {
        method: [contest.solve(cost, method, time_limit=_SECONDS_EACH) for cost in _COSTS],
        "greedy": [contest.greedy(cost) for cost in _COSTS],
    }.items():
        axes.plot(
            _COSTS,
            [100 * len(contest.passing(each)) / spam for each in outcomes],
            marker="o",
            label=label,
        )
    axes.set(
        xlabel="cost of one change, in pages that pass",
        ylabel="spam pages that pass, %",
        ylim=(0, 103),
    )
    axes.legend(title="spammer")
    return png(figure)
