"""How good a model of two classes is before any attack."""

import torch
from torch import Tensor

from feint.reports.records import Quality


def quality(risks: Tensor, flagged: Tensor, truth: Tensor) -> Quality | None:
    """On the labelled ones among these nodes. A figure that needs an absent class is `None`."""
    risks, flagged, bad = risks[truth >= 0], flagged[truth >= 0], truth[truth >= 0] == 1
    if not len(bad):
        return None
    bad_count, honest_count = int(bad.sum()), int((~bad).sum())
    auc = average_precision = None
    if bad_count and honest_count:
        # [thresholds] The nodes of each class that have each risk, from the highest risk down.
        rank = (-risks).unique(return_inverse=True)[1]
        bad_at, honest_at = (rank.bincount(each.double()) for each in (bad, ~bad))
        caught, false_alarms = bad_at.cumsum(0), honest_at.cumsum(0)
        auc = float((honest_at * (caught - bad_at / 2)).sum()) / (bad_count * honest_count)
        average_precision = float(torch.dot(bad_at, caught / (caught + false_alarms))) / bad_count
    return {
        "auc": auc,
        "average_precision": average_precision,
        "recall": int(flagged[bad].sum()) / bad_count if bad_count else None,
        "false_positive_rate": int(flagged[~bad].sum()) / honest_count if honest_count else None,
    }
