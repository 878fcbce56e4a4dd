"""Markov logic networks: five dialects, proved MAP states, marginals, learning and games."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from feint.mln.deadlines import Interrupted
    from feint.mln.explanation import Explanation
    from feint.mln.games.api import decide, play
    from feint.mln.games.outcome import Outcome
    from feint.mln.inference import marginals, most_probable
    from feint.mln.learning.adversary import Adversary
    from feint.mln.learning.learn import NotConvergedWarning, learn
    from feint.mln.learning.scoring import Score, score
    from feint.mln.program import Program
    from feint.mln.results import MapResult, Marginals
    from feint.mln.syntax.databases import parse_evidence
    from feint.mln.syntax.printing import program_text, write_program
    from feint.mln.syntax.programs import parse_program, read_program

__all__ = [
    "Adversary",
    "Explanation",
    "Interrupted",
    "MapResult",
    "Marginals",
    "NotConvergedWarning",
    "Outcome",
    "Program",
    "Score",
    "decide",
    "learn",
    "marginals",
    "most_probable",
    "parse_evidence",
    "parse_program",
    "play",
    "program_text",
    "read_program",
    "score",
    "write_program",
]

# Names load on first use, so that inference does not wait for learning and games to be imported.
_NAMES = {
    "deadlines": ["Interrupted"],
    "explanation": ["Explanation"],
    "games.api": ["decide", "play"],
    "games.outcome": ["Outcome"],
    "inference": ["marginals", "most_probable"],
    "learning.adversary": ["Adversary"],
    "learning.learn": ["NotConvergedWarning", "learn"],
    "learning.scoring": ["Score", "score"],
    "program": ["Program"],
    "results": ["MapResult", "Marginals"],
    "syntax.databases": ["parse_evidence"],
    "syntax.printing": ["program_text", "write_program"],
    "syntax.programs": ["parse_program", "read_program"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _NAMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
