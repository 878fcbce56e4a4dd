"""Shares with their uncertainty."""

import math
from collections.abc import Mapping

_Z_95 = 1.959964


def rate(count: int, total: int) -> dict[str, float]:
    """A share with its 95% Wilson interval."""
    share, room = count / total, _Z_95**2 / total
    centre = (share + room / 2) / (1 + room)
    half = math.sqrt(room * share * (1 - share) + room**2 / 4) / (1 + room)
    return {"share": share, "low": max(centre - half, 0.0), "high": min(centre + half, 1.0)}


def accuracies(verdicts: Mapping[str, int]) -> dict[str, dict[str, float]]:
    """From the count of each verdict."""
    total = sum(verdicts.values())
    return {
        "clean": rate(total - verdicts["missed"], total),
        "attacked": rate(verdicts["survived"] + verdicts["proved"], total),
        "proved": rate(verdicts["proved"], total),
    }
