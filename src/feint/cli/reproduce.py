"""`feint reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from feint.cli.options import DataDir


def reproduce(
    out: Annotated[Path, Option(file_okay=False, help="Runs found here are not repeated.")] = Path(
        "feint-paper"
    ),
    dataset: Annotated[list[str] | None, Option(help="Repeatable. [default: all three]")] = None,
    seeds: Annotated[int | None, Option(min=1, help="[default: 10]")] = None,
    epochs: Annotated[int | None, Option(min=1, help="Most epochs for GA2C. [default: 50]")] = None,
    quick: Annotated[
        bool, Option("--quick", help="Default to Cora, one seed and two epochs.")
    ] = False,
    data_dir: DataDir = None,
) -> None:
    """Repeat the GA2C paper's tables and figures. It can be stopped and resumed."""
    from feint.paper.reproduce import reproduce as run

    datasets = dataset or (["cora"] if quick else ["citeseer", "cora", "pubmed"])
    seeds, epochs = seeds or (1 if quick else 10), epochs or (2 if quick else 50)
    print(run(out, [name.lower() for name in datasets], seeds, epochs, data_dir))
    print(f"The tables and figures are in {out}")
