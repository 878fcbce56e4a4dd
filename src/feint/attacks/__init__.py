"""The attacks, and what it takes to write another."""

from feint.attacks.base import Attack
from feint.attacks.ga2c import GA2C
from feint.attacks.random import Random
from feint.attacks.shrink import Shrink
from feint.oracle.oracle import Oracle

__all__ = ["GA2C", "Attack", "Oracle", "Random", "Shrink"]
