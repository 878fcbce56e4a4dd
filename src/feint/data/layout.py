"""What a user can say about their tables."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Letter case does not matter in any of these names.

    Attributes:
        id, source, target: The columns that hold ids.
        label, split, weight: By default the columns with those names, if there are any.
        classes: The labels in the order of the model's scores. With one score, honest comes first.
        ignore, words, categories: Columns to leave out, and to read as word lists or categories.
        columns: The features that the model takes, in order. By default all, in the table's order.
        directed: By default, whether some edges but not all are listed both ways.
    """

    id: str = "id"
    source: str = "source"
    target: str = "target"
    label: str | None = None
    split: str | None = None
    weight: str | None = None
    classes: Sequence[str] = ()
    ignore: Sequence[str] = ()
    words: Sequence[str] = ()
    categories: Sequence[str] = ()
    columns: Sequence[str] = ()
    directed: bool | None = None

    def __post_init__(self) -> None:
        for name in ("classes", "ignore", "words", "categories", "columns"):
            if isinstance(given := getattr(self, name), str):
                object.__setattr__(self, name, [given])
        object.__setattr__(self, "classes", [str(name) for name in self.classes])

    def named_columns(self) -> dict[str, Sequence[str]]:
        return {"ignore": self.ignore, "words": self.words, "category": self.categories}
