"""Models that hold against injection, and published defences to compare them with."""

from feint.defences.comparison import compare_defences, plot_defences
from feint.defences.harden import harden
from feint.defences.published import GnnGuard, JaccardPruning, SoftMedian
from feint.defences.stored import load_model, save_model
from feint.defences.votes import BoundedVotes

__all__ = [
    "BoundedVotes",
    "GnnGuard",
    "JaccardPruning",
    "SoftMedian",
    "compare_defences",
    "harden",
    "load_model",
    "plot_defences",
    "save_model",
]
