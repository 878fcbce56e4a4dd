"""GA2C's hyper-parameters."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The paper's defaults, except for `batch` and `patience`."""

    layers: int = 2
    hidden: int = 64
    temperature: float = 1.0
    balance: float = 0.5
    discount: float = 0.95
    learning_rate: float = 1e-3
    flip_bonus: float = 1.0
    batch: int = 256
    updates_per_epoch: int = 20
    patience: int = 5
    most_epochs: int = 1000
    # The paper's ablations.
    gumbel: bool = True
    adjacency_prior: bool = True
    reward: Literal["loss", "accuracy"] = "loss"
