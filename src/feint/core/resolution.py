"""The fields of a `Threat` that name nodes and columns, resolved on one graph."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import torch
from torch import Tensor

from feint.core.domains import Overrides
from feint.core.errors import InputError
from feint.core.graph import Graph
from feint.core.names import Names
from feint.core.threat import YES_NO, MarkedIn, Threat


@dataclass(frozen=True)
class Protection:
    """Whom fakes may not link to. `mask` joins the `listed` nodes and those marked in `columns`."""

    target: bool
    columns: list[int]
    listed: Tensor
    mask: Tensor

    @classmethod
    def of(cls, given: Any, graph: Graph, names: Names) -> Self:
        if given is None or isinstance(given, str):
            given = [] if given is None else [given]
        target, marks = False, []
        if isinstance(given, list | tuple | set | frozenset):
            target = any(_is_target(item) for item in given)
            marks = [item.column for item in given if isinstance(item, MarkedIn)]
            given = [item for item in given if not (_is_target(item) or isinstance(item, MarkedIn))]
        listed = torch.zeros_like(graph.nodes, dtype=torch.bool)
        listed[names.select(graph, given, "protected, apart from 'target',")] = True
        columns = sorted({names.column(name, "--protected-column") for name in marks})
        mask = listed.clone()
        for column in columns:
            mask |= graph.x.select(1, column).to_dense().nan_to_num() != 0
        if mask.all():
            raise InputError("protected covers every node, so a fake has nothing to link to")
        return cls(target, columns, listed, mask)


def fixed_values(
    threat: Threat, graph: Graph, names: Names, left_out: Collection[int]
) -> dict[int, float]:
    """By column, with NaN for one that stays empty. A category's own column is fixed at 1."""
    fixed = {}
    for key, value in (threat.fixed or {}).items():
        if (column := names.find_column(f"{key}={value}")) is not None:
            fixed[column] = 1.0
            continue
        if isinstance(value, str):
            with suppress(ValueError):
                value = float(YES_NO.get(value.lower(), value or math.nan))
        column = names.column(key, "fixed")
        is_empty = value is None or (isinstance(value, Real) and math.isnan(value))
        fixed[column] = math.nan if is_empty else _number(f"fixed[{key!r}]", value, graph)
    return {column: value for column, value in fixed.items() if column not in left_out}


def table_overrides(
    threat: Threat, graph: Graph, names: Names, left_out: Collection[int]
) -> Overrides:
    ranges = {}
    for key, ends in (threat.ranges or {}).items():
        role = f"ranges[{key!r}]"
        if not isinstance(ends, Sequence) or len(ends) != 2:
            raise InputError(f"{role} must be a least and a most, not {ends!r}")
        least, most = (_number(role, end, graph) for end in ends)
        ranges[names.column(key, "ranges")] = least, most
    whole = {names.column(key, "whole"): bool(is_so) for key, is_so in (threat.whole or {}).items()}
    sums = {}
    for keys, total in (threat.sums or {}).items():
        if not isinstance(keys, tuple):
            raise InputError(f"a key of sums must be a tuple of columns, not {keys!r}")
        columns = tuple(dict.fromkeys(names.column(key, "sums") for key in keys))
        sums[columns] = None if total is None else _number(f"sums[{keys!r}]", total, graph)
    return Overrides(
        {column: ends for column, ends in ranges.items() if column not in left_out},
        {column: is_so for column, is_so in whole.items() if column not in left_out},
        {group: total for group, total in sums.items() if set(group).isdisjoint(left_out)},
        names.groups,
    )


def _is_target(item: Any) -> bool:
    return isinstance(item, str) and item == "target"


def _number(role: str, value: Any, graph: Graph) -> float:
    if not isinstance(value, Real) or not abs(float(value)) <= torch.finfo(graph.x.dtype).max:
        raise InputError(
            f"{role} must be a finite number that {graph.x.dtype} holds, not {value!r}"
        )
    return float(value)
