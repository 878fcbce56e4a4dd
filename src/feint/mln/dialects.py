"""How the dialects differ. The same text can mean different things, so one is always settled."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from feint.core.threat import check_choice

STRING = r'"(?:[^"\\\n]|\\.)*"'
NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_CAPITALISED = re.compile(r"(?:[^\W_a-z]|-\d)[\w'.-]*")


@dataclass(frozen=True)
class Dialect:
    """One dialect's choices.

    Attributes:
        family: The program whose conventions it follows.
        variable: What a variable's name looks like.
        bare: What a constant without quotes looks like in a formula.
        clausal: Whether rules are clauses only, `*` closes a predicate, and `"A"` equals `A`.
    """

    name: str
    family: Literal["alchemy", "tuffy", "rockit", "pracmln"]
    variable: re.Pattern[str] = re.compile(r"[a-z][\w'-]*")
    bare: re.Pattern[str] = _CAPITALISED
    clausal: bool = False

    def is_constant(self, token: str) -> bool:
        return token.startswith('"') or bool(self.bare.fullmatch(token))

    def read(self, token: str) -> str:
        """The constant that a token stands for."""
        return _unquoted(token) if self.clausal and token.startswith('"') else token

    def write(self, constant: str) -> str:
        """A token for this constant, fit for a formula."""
        return _quoted(constant) if self.clausal else constant

    def from_value(self, value: object) -> str:
        """The constant for a cell of a data frame."""
        text = str(value)
        return text if self.clausal or self.bare.fullmatch(text) else _quoted(text)

    def to_value(self, constant: str) -> str:
        """The reverse of `from_value`. Quotes stay where they tell `"A"` from `A`."""
        if self.clausal or not constant.startswith('"') or self.bare.fullmatch(constant[1:-1]):
            return constant
        return _unquoted(constant)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _unquoted(token: str) -> str:
    if "\\" not in token:
        return token[1:-1]
    return re.sub(r'\\(["\\n])', lambda found: found[1].replace("n", "\n"), token[1:-1])


_PRACMLN = Dialect("pracmln", "pracmln")
DIALECTS = {
    dialect.name: dialect
    for dialect in [
        Dialect("alchemy", "alchemy"),
        Dialect("tuffy", "tuffy", clausal=True),
        Dialect("rockit", "rockit", re.compile(r"[^\W\d]\w*"), re.compile(NUMBER), clausal=True),
        _PRACMLN,
        replace(
            _PRACMLN,
            name="prac",
            variable=re.compile(r"\?[\w'-]+"),
            bare=re.compile(r"[\w'.:;/$~-][\w'.:;/$~!-]*"),
        ),
    ]
}

# What no Alchemy program holds, with the dialect that does. The first match decides.
_SIGNS = [
    (r"[(,]\s*\+?\?\w", "prac", "a variable that starts with ?"),
    (r"^\s*#(?:fixweight|unique|fuzzy)", "pracmln", "a pracmln directive"),
    (
        r"^\s*-?(?:logx?|domSize|float)\(\S*\)[ \t]+[!(\w]+\(|^\s*\$\w+\s*=",
        "pracmln",
        "a computed weight",
    ),
    (r"\w\?\s*[,)]", "pracmln", "an argument marked with ?"),
    (
        r"^\s*\*\s*\w+\s*\([^)]*\b(?:float_|[A-Z]\w*)\s*[,)]",
        "rockit",
        "a declaration marked with *",
    ),
    (r"^\s*\*\s*\w+\s*\([^)]*\)\s*$", "tuffy", "a declaration marked with *"),
    (r"^\s*@-?\d|\)\s*,\s*!?\w+\([^()]*\)\s*=>", "tuffy", "a rule in Tuffy's form"),
]


def dialect_named(name: str) -> Dialect:
    check_choice("the dialect", name.lower(), tuple(DIALECTS))
    return DIALECTS[name.lower()]


def foreign_sign(text: str) -> tuple[int, str, str] | None:
    """The line, dialect and sign by which a text without comments is plainly not Alchemy's."""
    text = re.sub(STRING, '""', text)
    for pattern, dialect, sign in _SIGNS:
        for found in re.finditer(pattern.replace(r"^\s*", r"^[ \t]*"), text, re.MULTILINE):
            starred = re.match(r"\s*\*\s*(\w+)", found[0])
            # In Alchemy a starred atom is a template, once its predicate has been declared.
            if not starred or not re.search(rf"\b{starred[1]}\s*\(", text[: found.start()]):
                return text.count("\n", 0, found.start()) + 1, dialect, sign
    return None
