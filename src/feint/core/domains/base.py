"""What attacks, provers and reports may ask of any feature domain."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor

from feint.core.dice import Dice
from feint.core.edits import Rows
from feint.core.threat import RowKind

Box = tuple[Tensor, Tensor]
"""The least and the most of each column's level."""


class FeatureDomain(ABC):
    """The legal rows. Dense rows and gains are [..., columns], with any leading axes.

    Attributes:
        entries: The slots in each of its `Rows`.
        fewest, most: How many non-zeros a row has.
        is_sparse: Whether a row is a few words, so that a zero means an absent one.
        has_magnitudes: Whether a fake chooses how much, and not only which. That makes for a
            harder search, in which real rows are worth trying as they are.
        low, high, whole: [columns] The range of each column's level, and whether it is whole.
        magnitudes: [columns] The greatest absolute value of each column.
        may_be_missing: Whether some column may be NaN.
    """

    kind: RowKind
    width: int
    entries: int
    fewest: int
    most: int
    is_sparse: bool
    has_magnitudes: bool
    low: Tensor
    high: Tensor
    whole: Tensor
    magnitudes: Tensor
    may_be_missing = False

    # The set itself.

    @abstractmethod
    def contains(self, rows: Rows) -> Tensor:
        """Which rows are legal."""

    @abstractmethod
    def project(self, rows: Tensor) -> Rows:
        """A legal row close to each dense row. A legal row stays as it is."""

    @abstractmethod
    def sample(self, dice: Dice) -> Rows:
        """A random legal row for each stream."""

    @abstractmethod
    def best(self, gains: Tensor) -> Rows:
        """A legal row whose dot product with each row of `gains` is the greatest, or close."""

    # For proofs.

    @abstractmethod
    def upper_bound(self, gains: Tensor, box: Box | None = None) -> tuple[Rows, Tensor]:
        """Rows that gain at least as much as any legal row in the box, and need not be legal.

        The second result is false only where the box holds no legal row.
        """

    @abstractmethod
    def levels(self, rows: Rows) -> Tensor:
        """Dense rows in the terms of `low`, `high` and `whole`."""

    # For search.

    @abstractmethod
    def gain_step(self, gains: Tensor) -> Tensor:
        """A change of gain that is large enough to change the best row."""

    def jittered(self, gains: Tensor, amount: Tensor | float, dice: Dice) -> Rows:
        """Near-best rows. At an `amount` of 1, about half of the best row gives way."""
        return self.best(gains + amount * self.gain_step(gains) * dice.logistic(self.width))

    @abstractmethod
    def mutated(self, rows: Rows, gains: Tensor, own: Tensor, other: Tensor, dice: Dice) -> Rows:
        """A variation on each row, which may borrow from the target's own row or another node's."""

    # For learning. A share is a number in [0, 1] for each column, and stands for a row.

    @property
    @abstractmethod
    def unit_scales(self) -> Tensor:
        """[columns, 1] Factors that give a usual row a length of about 1."""

    @property
    @abstractmethod
    def standardisation(self) -> tuple[Tensor, Tensor]:
        """[columns] each: the centre and the scale that suit a neural network's input."""

    @abstractmethod
    def to_shares(self, rows: Tensor) -> Tensor: ...

    @abstractmethod
    def from_shares(self, shares: Tensor) -> Tensor:
        """Dense rows on the scale of legal ones. Differentiable."""

    @abstractmethod
    def soft_choice(self, logits: Tensor, noise: float, dice: Dice) -> Tensor:
        """Shares that favour the columns with high logits. Differentiable."""

    @abstractmethod
    def hard_choice(self, log_odds: Tensor) -> tuple[Rows, Tensor]:
        """The legal row that takes the columns with positive log-odds, and those that it took."""

    @abstractmethod
    def log_odds(self, effects: Tensor, base: Tensor) -> Tensor:
        """[columns, classes] What to add to the `base` log-odds to favour columns by effect."""

    def rounded(self, rows: Tensor) -> Rows:
        """The legal row that stands for a result of `from_shares`."""
        return self.project(rows)

    # For reports.

    @abstractmethod
    def describe(self, names: list[str]) -> str: ...

    def column_rules(self, names: list[str]) -> dict[str, str]:
        """What each column may hold, in words, unless `describe` says all."""
        return {}

    @abstractmethod
    def threat_fields(self, names: list[str]) -> dict[str, Any]:
        """As plain data, the fields of a `Threat` that give this domain."""

    @abstractmethod
    def contrast(self, fakes: Rows, real: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """[columns] each: its mean in fakes and in real rows, the shift, and how notable it is."""

    def same(self, rows: Tensor, saved: Tensor) -> Tensor:
        """Which dense rows are the saved ones."""
        return ((rows == saved) | (rows.isnan() & saved.isnan())).all(-1)
