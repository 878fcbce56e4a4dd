"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from feint.cli.config import Config, without_overruled
from feint.core.errors import InputError
from feint.core.threat import YES_NO, Access, Direction, MarkedIn, RowKind, Threat

Out = Annotated[Path | None, Option(file_okay=False, help="Folder for the report's files.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
DataDir = Annotated[
    Path | None,
    Option(exists=True, file_okay=False, help="Read benchmarks from here, without downloading."),
]
Device = Annotated[str | None, Option(help="cpu or cuda. [default: where the model is]")]
Weights = Annotated[Path | None, Option(help="From feint harden, for the model in file.py:name.")]
Names = list[str] | None


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a command take a dataclass whose fields are options, and a `--config` file."""
    groups: dict[str, Any] = {}
    flat = [
        inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context),
        inspect.Parameter(
            "config", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Config
        ),
    ]
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += inspect.signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    @wraps(command)
    def run(context: typer.Context, config: Path | None, **given: Any) -> None:
        given = without_overruled(context, given)
        made = {
            name: kind(*(given.pop(each.name) for each in fields(kind)))
            for name, kind in groups.items()
        }
        command(**made, **given)

    run.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in flat}
    return run


@dataclass(frozen=True)
class GraphOptions:
    graph: Annotated[
        str,
        Argument(
            help="A folder with nodes and edges tables, an .npz, or cora, citeseer or pubmed."
        ),
    ]
    label: Annotated[str | None, Option(help="The column of labels. [default: label]")] = None
    classes: Annotated[
        str | None, Option(help="Text labels in the model's order: honest,fraud.")
    ] = None
    id: Annotated[str, Option(help="The column of node ids.")] = "id"
    source: Annotated[str, Option(help="The column of each edge's start.")] = "source"
    target: Annotated[str, Option(help="The column of each edge's end.")] = "target"
    weight: Annotated[str | None, Option(help="The column of edge weights. [default: weight]")] = (
        None
    )
    split: Annotated[
        str | None, Option(help="The column of train, val or test. [default: split]")
    ] = None
    ignore: Annotated[Names, Option(help="A column to leave out. Repeatable.")] = None
    words: Annotated[Names, Option(help="A column of word lists. Repeatable.")] = None
    category: Annotated[Names, Option(help="A column of categories. Repeatable.")] = None
    column: Annotated[Names, Option(help="The model's features, in order. Repeatable.")] = None
    directed: Annotated[
        bool | None, Option("--directed/--undirected", help="How to read the edges.")
    ] = None
    data_dir: DataDir = None
    seed: Seed = 0

    def load(self) -> Any:
        from feint.data import load_graph

        return load_graph(
            self.graph,
            seed=self.seed,
            data_dir=self.data_dir,
            id=self.id,
            source=self.source,
            target=self.target,
            label=self.label,
            split=self.split,
            weight=self.weight,
            classes=[each.strip() for each in self.classes.split(",")] if self.classes else [],
            ignore=self.ignore or [],
            words=self.words or [],
            categories=self.category or [],
            columns=self.column or [],
            directed=self.directed,
        )


@dataclass(frozen=True)
class ThreatOptions:
    nodes: Annotated[int, Option(help="Most fakes for one target.")] = 1
    edges: Annotated[int | None, Option(help="Most edges on a fake. [default: mean degree]")] = None
    direction: Annotated[Direction | None, Option(help="Which way a fake's edges run.")] = None
    rows: Annotated[RowKind | None, Option(help="What kind of row a fake has.")] = None
    features: Annotated[int | None, Option(help="Most words in a fake.")] = None
    min_features: Annotated[int | None, Option(help="Fewest words in a fake.")] = None
    protected: Annotated[
        Names, Option(help="An id that fakes may not link to, or target. Repeatable.")
    ] = None
    protected_column: Annotated[
        Names, Option(help="Protect nodes where this is not 0. Repeatable.")
    ] = None
    fixed: Annotated[Names, Option(help="A value that fakes cannot choose: age=0. Repeatable.")] = (
        None
    )
    range_: Annotated[
        Names, Option("--range", help="A column's range in fakes: age=0:30. Repeatable.")
    ] = None
    whole: Annotated[Names, Option(help="Whether a column is whole: age=no. Repeatable.")] = None
    sum_: Annotated[
        Names, Option("--sum", help="A sum to keep, a+b=1, or to drop, a+b=any. Repeatable.")
    ] = None
    access: Annotated[Access, Option(help="What attacks may see of the model.")] = "scores"
    queries: Annotated[int | None, Option(help="Most queries for one target.")] = None
    setup_queries: Annotated[int | None, Option(help="Most queries for training.")] = None

    def threat(self, data: Any = None) -> Threat:
        """Without `data` it only checks the options, before anything slow is done."""
        protected: list[Any] = list(self.protected or ())
        if data is not None:
            protected = [*as_nodes(protected, data), *map(MarkedIn, self.protected_column or ())]
        sums = _pairs("--sum", self.sum_, lambda text: None if text == "any" else float(text))
        return Threat(
            nodes=self.nodes,
            edges=self.edges,
            direction=self.direction,
            rows=self.rows,
            features=self.features,
            min_features=self.min_features,
            access=self.access,
            queries=self.queries,
            setup_queries=self.setup_queries,
            protected=protected,
            fixed=_pairs("--fixed", self.fixed, str),
            ranges=_pairs("--range", self.range_, lambda text: tuple(map(float, text.split(":")))),
            whole=_pairs("--whole", self.whole, lambda text: bool(YES_NO[text.lower()])),
            sums={tuple(map(str.strip, keys.split("+"))): total for keys, total in sums.items()},
        )


def as_nodes(given: list[str], data: Any) -> list[Any]:
    """A graph without ids goes by node numbers."""
    return [int(each) if each.isdecimal() and not data.get("ids") else each for each in given]


def _pairs(flag: str, given: Names, read: Callable[[str], Any]) -> dict[str, Any]:
    pairs = {}
    for item in given or ():
        try:
            name, value = item.rsplit("=", 1)
            pairs[name.strip()] = read(value.strip())
        except (ValueError, KeyError) as error:
            raise InputError(f"{flag} cannot be {item!r}; --help shows its form") from error
    return pairs


def spare_inputs(output: Path, *inputs: Path | str | None) -> None:
    """Refuse to write over any of them."""
    for each in inputs:
        if each and output.exists() and Path(each).exists() and output.samefile(each):
            raise InputError(f"{output} is one of the inputs; name another place for the result")
