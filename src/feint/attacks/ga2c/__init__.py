"""GA2C: node injection learnt by advantage actor-critic (Ju, Fan, Ye and Zhao, 2022)."""

from feint.attacks.ga2c.attack import GA2C
from feint.attacks.ga2c.policy import Policy
from feint.attacks.ga2c.settings import Settings

__all__ = ["GA2C", "Policy", "Settings"]
