"""What stands before a formula: its weight, and in Alchemy's dialect its utility.

Either is a number, or a numeric variable of the formula with a sign or a factor: `-c`, `0.5*s`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from feint.mln.dialects import NUMBER
from feint.mln.program import UNSET, Program, Weight
from feint.mln.syntax import weights

_FIXED = rf"(?P<at>@)?(?P<number>{NUMBER})(?P<dot>\.(?!\d))?"
_NUMBER = re.compile(rf"{_FIXED}\s*")
# A variable is followed by a colon, or by a blank and then a formula.
_VARIABLE = re.compile(
    rf"(?:{_FIXED}\s*\*\s*|(?P<sign>[-+])\s*)?(?P<name>\??[^\W\d]\w*)"
    r"(?:\s*(?=:(?!=))|\s+(?!v\s)(?=[\w\[!*(])(?!!=))"
)


@dataclass(frozen=True)
class Prefix:
    """Each grounding's weight is `weight` times its value of `scale`, and likewise its utility."""

    weight: Weight = UNSET
    scale: str | None = None
    frozen: bool = False
    utility: float = 0.0
    utility_scale: str | None = None


def split_prefix(line: str, program: Program, names: Mapping[str, str]) -> tuple[Prefix, str]:
    """The prefix and the formula. `names` are pracmln's `$name`s."""
    prefix, rest = _amount(line, program)
    if program.dialect.family == "pracmln" and not prefix.scale:
        first, *formula = line.split(None, 1)
        is_atom = first.lstrip("!(*").partition("(")[0] in program.predicates
        if not formula or is_atom or line.endswith("."):
            return Prefix(), line
        return Prefix(weights.weight(weights.with_names_filled(first, names))), formula[0]
    if not rest.startswith(":"):
        return prefix, rest
    rest = rest[1:].lstrip()
    utility, formula_text = _amount(rest, program)
    if utility.weight is UNSET:
        return prefix, rest if prefix.scale else line
    assert not callable(utility.weight)
    if prefix.weight is UNSET:
        prefix = Prefix(0.0)
    formula_text = formula_text.removeprefix(":" if utility.scale else "").lstrip()
    return replace(prefix, utility=utility.weight, utility_scale=utility.scale), formula_text


def _amount(line: str, program: Program) -> tuple[Prefix, str]:
    found = _VARIABLE.match(line)
    if found and _is_variable(found["name"], line[found.end() :], program):
        if found["number"]:
            factor = Prefix(
                weights.weight(found["number"]), frozen=bool(found["at"] or found["dot"])
            )
        else:
            factor = Prefix(-1.0 if found["sign"] == "-" else 1.0, frozen=True)
        return replace(factor, scale=found["name"]), line[found.end() :]
    if found := _NUMBER.match(line):
        frozen = bool(found["at"] or found["dot"])
        return Prefix(weights.weight(found["number"]), frozen=frozen), line[found.end() :]
    return Prefix(), line


def _is_variable(name: str, rest: str, program: Program) -> bool:
    """Without a colon, it must stand again as an argument."""
    if rest.startswith(":"):
        return True
    is_argument = re.search(rf"[(,]\s*{re.escape(name)}\s*[,)]", rest)
    is_name = program.dialect.variable.fullmatch(name) and name not in program.predicates
    return bool(is_argument and is_name)
