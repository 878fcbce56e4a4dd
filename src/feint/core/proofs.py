"""What a model offers if it can be searched exhaustively."""

from dataclasses import dataclass
from typing import Protocol

from feint.core.edits import Edits


@dataclass(frozen=True)
class Finding:
    """An edit that should flip the target, a proof that none can, or neither."""

    edit: Edits | None = None
    proved: bool = False


class Prover(Protocol):
    """A model gives one, or `None`, from its method `prover(rules)`."""

    name: str

    def examine(self, target: int, label: int, deadline: float) -> Finding: ...
