"""Markov logic networks: five dialects, proved MAP states, marginals, learning and games."""

from feint.mln.games.api import Outcome, decide, play
from feint.mln.inference import marginals, most_probable
from feint.mln.learning.adversary import Adversary
from feint.mln.learning.learn import learn
from feint.mln.program import Program
from feint.mln.results import MapResult, Marginals
from feint.mln.syntax.databases import parse_evidence
from feint.mln.syntax.printing import program_text, write_program
from feint.mln.syntax.programs import parse_program, read_program

__all__ = [
    "Adversary",
    "MapResult",
    "Marginals",
    "Outcome",
    "Program",
    "decide",
    "learn",
    "marginals",
    "most_probable",
    "parse_evidence",
    "parse_program",
    "play",
    "program_text",
    "read_program",
    "write_program",
]
