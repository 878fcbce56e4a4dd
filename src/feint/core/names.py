"""The user's own names for nodes, columns and classes."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from torch import Tensor

from feint.core.errors import InputError
from feint.core.graph import Graph
from feint.core.threat import check_count


@dataclass(frozen=True)
class Names:
    """`groups` are the columns that one category or word list was spread over."""

    ids: list[Any] | None
    columns: list[str]
    classes: list[str] = field(default_factory=list)
    groups: list[list[int]] = field(default_factory=list)

    @classmethod
    def of(cls, data: Any, graph: Graph) -> Self:
        """Read the optional `ids`, `feature_names`, `class_names` and `column_groups`."""
        ids = _listed(data, "ids", graph.size)
        columns = _listed(data, "feature_names", graph.width)
        columns = list(map(str, columns or [f"column {i}" for i in range(graph.width)]))
        counts = Counter(columns)
        columns = [name if counts[name] == 1 else f"{name} ({i})" for i, name in enumerate(columns)]
        classes = list(map(str, _listed(data, "class_names", None) or []))
        groups = list((getattr(data, "column_groups", None) or {}).values())
        return cls(ids, columns, classes, groups)

    def node(self, index: int) -> Any:
        """The id, as JSON can hold it."""
        name = index if self.ids is None else self.ids[index]
        return name if isinstance(name, int | str) else str(name)

    def label(self, index: int) -> str:
        return self.classes[index] if index < len(self.classes) else f"class {index}"

    def column(self, key: Any, role: str) -> int:
        """From a number or a name, in any letter case."""
        if not isinstance(key, str):
            check_count(f"a column of {role}", key, 0, len(self.columns) - 1)
            return int(key)
        if (found := self.find_column(key)) is None:
            shown = ", ".join(map(repr, self.columns[:20])) + ", ..." * (len(self.columns) > 20)
            raise InputError(f"{role} names the column {key!r}, but the columns are {shown}")
        return found

    def find_column(self, name: str) -> int | None:
        alike = [i for i, each in enumerate(self.columns) if each.casefold() == name.casefold()]
        return self.columns.index(name) if name in self.columns else next(iter(alike), None)

    def select(self, graph: Graph, nodes: Any, role: str) -> Tensor:
        """As `Graph.select`, but any text is an id."""
        if isinstance(nodes, list | tuple | set | frozenset) and any(
            isinstance(n, str) for n in nodes
        ):
            if unknown := [n for n in nodes if isinstance(n, str) and n not in self.places]:
                raise InputError(f"{role} names {unknown[0]!r}, which is not a node's id")
            found = [self.places[each] if isinstance(each, str) else each for each in nodes]
            nodes = sorted(found) if isinstance(nodes, set | frozenset) else found
        return graph.select(nodes, role)

    @cached_property
    def places(self) -> dict[str, int]:
        """Each id, as text, with its node."""
        return {str(name): index for index, name in enumerate(self.ids or [])}


def _listed(data: Any, name: str, length: int | None) -> list[Any] | None:
    values = getattr(data, name, None)
    if values is None:
        return None
    values = values.tolist() if hasattr(values, "tolist") else list(values)
    if length is not None and len(values) != length:
        raise InputError(f"data.{name} has {len(values)} entries, but it needs {length}")
    return values
