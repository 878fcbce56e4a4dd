"""The user's own names for nodes, columns and classes."""

from dataclasses import dataclass
from typing import Any, Self

from feint.core.errors import InputError
from feint.core.graph import Graph


@dataclass(frozen=True)
class Names:
    ids: list[Any] | None
    columns: list[str]
    classes: list[str]

    @classmethod
    def of(cls, data: Any, graph: Graph) -> Self:
        """Read the optional `data.ids`, `data.feature_names` and `data.class_names`."""
        ids = _listed(data, "ids", graph.size)
        columns = _listed(data, "feature_names", graph.width)
        columns = columns or [f"column {i}" for i in range(graph.width)]
        classes = _listed(data, "class_names", None) or []
        return cls(ids, list(map(str, columns)), list(map(str, classes)))

    def node(self, index: int) -> Any:
        return index if self.ids is None else self.ids[index]

    def label(self, index: int) -> str:
        return self.classes[index] if index < len(self.classes) else f"class {index}"


def _listed(data: Any, name: str, length: int | None) -> list[Any] | None:
    values = getattr(data, name, None)
    if values is None:
        return None
    values = values.tolist() if hasattr(values, "tolist") else list(values)
    if length is not None and len(values) != length:
        raise InputError(f"data.{name} has {len(values)} entries, but it needs {length}")
    return values
