"""What every attack is."""

from abc import ABC, abstractmethod

from torch import Tensor

from feint.core.threat import Access
from feint.oracle.oracle import Oracle


class Attack(ABC):
    """An attack only asks. The harness notes each query that flips its target, and confirms it.

    Attributes:
        name: Its name in reports.
        access: The least access that it needs.
        queries: What it would like for each target. Under a cap, attacks share in this proportion.
        setup_queries: The same for training and probing.
        refines: Whether it gets the evaded targets, in place of those still standing.
    """

    name: str
    access: Access = "labels"
    queries: int = 100
    setup_queries: int = 0
    refines: bool = False

    def prepare(self, oracle: Oracle) -> None:  # noqa: B027
        """Learn what serves every target. It is called once an audit, and only it may probe."""

    @abstractmethod
    def run(self, oracle: Oracle, targets: Tensor) -> None:
        """Try to flip these targets, without letting what is tried on one depend on the others.

        It may be called for several shares of the targets, in other processes too.
        """
