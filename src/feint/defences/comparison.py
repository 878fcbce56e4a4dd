"""Every defence under the same fresh audit."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch.nn import Module

from feint.core.features import dense, require_no_gaps
from feint.core.files import write_atomically
from feint.core.graph import Graph
from feint.core.labels import Labelled, marked
from feint.core.names import Names
from feint.core.png import png
from feint.core.threat import Threat, check_choice, checked_threat
from feint.data.stock import TwoLayers, train_stock_model, trained
from feint.defences.harden import harden
from feint.defences.published import GnnGuard, JaccardPruning, SoftMedian
from feint.defences.votes import BoundedVotes
from feint.harness.audit import audit

if TYPE_CHECKING:
    from pandas import DataFrame


def compare_defences(
    data: Any,
    *,
    threat: Threat | None = None,
    defences: Collection[str] | None = None,
    seed: int = 0,
    progress: bool = False,
) -> "DataFrame":
    """Train each defence without the test nodes, and audit it on them with white-box access.

    `proved` is NaN for a model that proofs do not cover.
    """
    from pandas import DataFrame

    threat, graph = replace(checked_threat(threat), access="white-box"), Graph.of(data)
    shape, seen = (graph.width, Labelled.of(data, graph).classes), data
    require_no_gaps(dense(graph.x, "hardening"), "hardening", Names.of(data, graph).columns)
    if (tested := marked(data, graph, "test_mask")) is not None:
        seen = data.subgraph(~tested)

    def plain() -> Module:
        return train_stock_model("gcn", seen, seed)

    @cache
    def votes() -> Any:
        return harden(seen, threat=threat, seed=seed)

    makers: dict[str, Callable[[], Module]] = {
        "plain GCN": plain,
        "no graph": lambda: BoundedVotes(votes().reader),
        "Jaccard pruning": lambda: trained(
            lambda: JaccardPruning(TwoLayers("gcn", *shape)), seen, seed
        ),
        "GNNGuard": lambda: trained(lambda: GnnGuard(*shape), seen, seed),
        "soft median": lambda: trained(lambda: SoftMedian(*shape), seen, seed),
        "adversarial training": lambda: harden(seen, threat=threat, model=plain(), seed=seed),
        "bounded votes": votes,
    }
    for name in defences or ():
        check_choice("a defence", name, tuple(makers))
    rows = []
    for name in defences or makers:
        report = audit(makers[name](), data, threat=threat, seed=seed, progress=progress)
        proved = report.proved_accuracy if report.to_dict()["proof_tried"] else float("nan")
        rows.append((name, report.clean_accuracy, report.attacked_accuracy, proved))
    return DataFrame(rows, columns=["defence", "clean", "attacked", "proved"])


def plot_defences(table: "DataFrame", path: str | PathLike[str]) -> None:
    """Clean against attacked accuracy, as a PNG file."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for row, marker in zip(table.to_dict("records"), "osD^vP*X" * len(table), strict=False):
        point = 100 * row["clean"], 100 * row["attacked"]
        axes.scatter(*point, s=90, marker=marker, label=row["defence"], zorder=2)
    axes.set(xlabel="Clean accuracy, %", ylabel="Attacked accuracy, %", ylim=(0, 100))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    write_atomically(Path(path), png(figure))
