"""The adversary, as the user states it."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, get_args

from feint.core.errors import InputError

Access = Literal["labels", "scores", "white-box"]
Direction = Literal["both", "out", "in"]
RowKind = Literal["words", "weighted", "table"]

MOST_NODES = 100
MOST_EDGES = 1000
YES_NO = {"yes": 1, "y": 1, "true": 1, "t": 1, "1": 1, "no": 0, "n": 0, "false": 0, "f": 0, "0": 0}


@dataclass(frozen=True)
class MarkedIn:
    """In `protected`: the nodes for which this column is neither 0 nor missing."""

    column: str


@dataclass(frozen=True, kw_only=True)
class Threat:
    """What the adversary may add and may see. A field left at `None` is set from the graph.

    Attributes:
        nodes: Most fakes for one target.
        edges: Most edges on one fake. An edge between two fakes counts for both.
        direction: Whether a fake's edges run both ways, out of it or into it.
        rows: Whether a fake's features are words that weigh the same, words with weights of their
            own, or a row of a table.
        features: Most non-zeros in a bag of words.
        min_features: Fewest non-zeros in a bag of words.
        protected: Nodes that a fake may not link to: a mask, `"target"`, or a list of
            indices, ids and `"target"`.
        fixed: Columns that the adversary cannot choose, by index or name, with their values.
            `None` leaves one empty.
        ranges: For a table, the least and the most of some columns, in place of the real ones.
        whole: For a table, whether some columns hold whole numbers.
        sums: For a table, tuples of columns with the total that they keep, or `None` for none.
        access: What attacks may see of the model.
        queries: Most queries for one target.
        setup_queries: Most queries spent once, on training and probing.
    """

    nodes: int = 1
    edges: int | None = None
    direction: Direction | None = None
    rows: RowKind | None = None
    features: int | None = None
    min_features: int | None = None
    protected: Any = None
    fixed: Mapping[Any, float | str | None] | None = None
    ranges: Mapping[Any, tuple[float, float]] | None = None
    whole: Mapping[Any, bool] | None = None
    sums: Mapping[tuple[Any, ...], float | None] | None = None
    access: Access = "scores"
    queries: int | None = None
    setup_queries: int | None = None

    def __post_init__(self) -> None:
        check_count("nodes", self.nodes, 1, MOST_NODES)
        check_choice("access", self.access, get_args(Access))
        for name, least, most in [
            ("edges", 1, MOST_EDGES),
            ("features", 1, None),
            ("min_features", 0, self.features),
            ("queries", 1, None),
            ("setup_queries", 0, None),
        ]:
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least, most)
        if self.direction is not None:
            check_choice("direction", self.direction, get_args(Direction))
        if self.rows is not None:
            check_choice("rows", self.rows, get_args(RowKind))
        are_words = self.counts_words or self.rows in ("words", "weighted")
        if are_words and (self.has_table_rules or self.rows == "table"):
            raise InputError(
                "features and min_features count words, and ranges, whole and sums are for a "
                "table, so rows cannot be both"
            )
        for name in ("fixed", "ranges", "whole", "sums"):
            if not isinstance(getattr(self, name), Mapping | None):
                raise InputError(f"{name} must map each column to its value, as in {{3: 0.0}}")

    @property
    def counts_words(self) -> bool:
        return self.features is not None or self.min_features is not None

    @property
    def has_table_rules(self) -> bool:
        return bool(self.ranges or self.whole or self.sums)


def checked_threat(threat: Threat | None) -> Threat:
    if not isinstance(threat, Threat | None):
        raise InputError(f"threat must be a feint.Threat, not {type(threat).__name__}")
    return threat or Threat()


def grants(given: Access, needed: Access) -> bool:
    levels = get_args(Access)
    return levels.index(given) >= levels.index(needed)


def check_count(name: str, value: object, least: int, most: int | None = None) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    if int(value) < least:
        raise InputError(f"{name} must be at least {least}, not {value}")
    if most is not None and int(value) > most:
        raise InputError(f"{name} must be at most {most}, not {value}")


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
