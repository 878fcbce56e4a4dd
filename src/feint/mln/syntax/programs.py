"""Reading a program: statements, declarations, directives and includes."""

import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from feint.core.errors import InputError
from feint.mln.dialects import STRING, Dialect, dialect_named, foreign_sign
from feint.mln.program import MOST_EXPANSIONS, Agent, Predicate, Program
from feint.mln.syntax import projects, weights
from feint.mln.syntax.printing import FORMAT_VERSION
from feint.mln.syntax.rules import ARGUMENT, RuleReader
from feint.mln.syntax.source import PathName, at, listed, read_text, without_comments

DOMAIN = re.compile(r"([\w'-]+)\s*=\s*\{(.*)\}")
_NAME = r"[^\W\d][\w'-]*"
_DECLARATION = re.compile(rf"(?:(\*+)\s*|({_NAME})\s+)?({_NAME})\s*(?:\(([\w\s,!?'-]*)\))?")
_TYPE = re.compile(rf"({_NAME})(?:\s+{_NAME})?\s*([!?]?)")
_AGENT = re.compile(rf"agent\s+(\w+)\s+controls\s+({_NAME}(?:\s*,\s*{_NAME})*)")
_INCLUDE = re.compile(r'#include\s*["<](.+)[">]')
_OPEN_END = re.compile(r"(?:[\^,({]|=>|\sv)$")
_TUFFY_OPEN_END = re.compile(r"^@?[-+]?[\d.eE-]+$|[!:=\[]$|(?i:exist)(?:\s+[\w,]+)*$")
_TUFFY_OPEN_START = re.compile(r"[,)\].]|=>|v(?![\w'-])")
_TUFFY_BOUNDARY = re.compile(rf"{STRING}|\[[^\]]*\]|(?<=[).])(\s+)(?=[*@!\w-])(?!v(?![\w'-])|!=)")
_REFUSED = [
    (re.compile(r":="), "rules with := are"),
    (re.compile(r"\)\s*:-"), "Datalog rules, with :-, are"),
    (re.compile(r"^#fuzzy"), "#fuzzy predicates are"),
    (re.compile(r"^(?:P|R|SE)\(.*\)\s*=\s*[\d.]+$"), "probability constraints, P(...) = p, are"),
    (
        re.compile(r"^\*\*|^FD\s*:|^\[\s*(?:Label|priorProb)"),
        "Tuffy's **, FD:, [Label] and priorProb are",
    ),
]
_MOST_INCLUDES = 32


def read_program(paths: PathName | Sequence[PathName], dialect: str | None = None) -> Program:
    """Read one program from these files.

    Without a `dialect` it is Alchemy's, and a file that is plainly another's is refused.
    """
    reader = _Reader(dialect)
    for path in listed(paths):
        reader.file(Path(path))
    return reader.program


def parse_program(text: str, dialect: str | None = None) -> Program:
    """As `read_program`, from a string."""
    reader = _Reader(dialect)
    reader.text(text.replace("\r\n", "\n"), Path("<program>"))
    return reader.program


def domain_constants(listing: str, dialect: Dialect) -> list[str]:
    tokens = ARGUMENT.findall(listing)
    if "..." not in tokens:
        return [dialect.read(token) for token in tokens]
    if len(tokens) != 3 or not all(re.fullmatch(r"-?\d+", token) for token in tokens[::2]):
        raise ValueError("a range is written {1, ..., 9}")
    if int(tokens[2]) - int(tokens[0]) > MOST_EXPANSIONS:
        raise ValueError(f"this range is longer than the limit of {MOST_EXPANSIONS:,}")
    return [str(number) for number in range(int(tokens[0]), int(tokens[2]) + 1)]


class _Reader:
    def __init__(self, dialect: str | None) -> None:
        self.program, self._is_guess = Program(dialect_named(dialect or "alchemy")), dialect is None
        self._dialect, self._rules = self.program.dialect, RuleReader(self.program)
        self._open: list[Path] = []

    def file(self, path: Path) -> None:
        if path.resolve() in self._open or len(self._open) > _MOST_INCLUDES:
            raise InputError(f"{path}: it includes itself, or includes nest past {_MOST_INCLUDES}")
        if str(path.resolve()) not in self.program.files:
            self.program.files.append(str(path.resolve()))
            self._open.append(path.resolve())
            self.text(read_text(path), path)
            self._open.pop()

    def text(self, text: str, path: Path) -> None:
        if self._is_guess and projects.is_in_project(path):
            raise InputError(
                f"{path}: it is in a pracmln project. Pass {projects.dialect_hint(path)}"
            )
        if header := re.match(r"// feint program, format (\d+), dialect (\w+)", text):
            if int(header[1]) > FORMAT_VERSION:
                raise InputError(f"{path}: its format is {header[1]}, which needs a newer feint")
            if self._is_guess and header[2] != "alchemy":
                raise InputError(
                    f"{path}:1: it says that it is not Alchemy's. Pass --dialect {header[2]}"
                )
        text = without_comments(text, path)
        if self._is_guess and (sign := foreign_sign(text)):
            raise InputError(
                f"{path}:{sign[0]}: {sign[2]} is not Alchemy's. Pass --dialect {sign[1]}"
                + (", or rockit if it is RockIt's" if sign[1] == "tuffy" else "")
            )
        statements = [(f"{path}:{number}", line) for number, line in self._statements(text)]
        for place, line in statements:
            bare = re.sub(STRING, '""', line) if '"' in line else line
            for pattern, what in _REFUSED:
                if pattern.search(bare) and not (
                    what[0] == "p" and line[0] in self.program.predicates
                ):
                    raise InputError(f"{place}: {what} not supported")
            with at(place):
                if not (
                    self._directive(line, path)
                    or self._agent(line, place)
                    or self._declaration(line)
                ):
                    self._rules.read(line, place)
            if self._dialect.name == "pracmln" and _mixes_connectives(bare):
                warnings.warn(f"{place}: in pracmln's grammar v binds tighter than ^", stacklevel=1)

    def _statements(self, text: str) -> Iterator[tuple[int, str]]:
        """Lines, joined where one plainly goes on. To Tuffy a line break is only a blank."""
        is_tuffy, joined = self._dialect.family == "tuffy", list[tuple[int, str]]()
        goes_on = False
        for number, line in enumerate(map(str.strip, text.split("\n")), 1):
            if not line:
                continue
            if joined and (
                goes_on or (is_tuffy and _TUFFY_OPEN_START.match(line) and not line[1:2].isdigit())
            ):
                joined[-1] = joined[-1][0], f"{joined[-1][1]} {line}"
            else:
                joined.append((number, line))
            last = joined[-1][1]
            goes_on = bool(
                _OPEN_END.search(last[-3:]) or (is_tuffy and _TUFFY_OPEN_END.search(last))
            )
            goes_on |= "{" in last and "}" not in last and '"' not in last.partition("{")[0]
        for number, line in joined:
            if is_tuffy:
                line = _TUFFY_BOUNDARY.sub(lambda found: "\n" if found[1] else found[0], line)
            yield from ((number, part) for part in line.split("\n"))

    def _directive(self, line: str, path: Path) -> bool:
        if found := _INCLUDE.fullmatch(line):
            included = projects.beside(path, found[1])
            if included.suffix.lower() in (".cpp", ".cc", ".c", ".h"):
                raise ValueError("#include of C++ is not supported: a model file never runs code")
            if ".db" in included.suffixes:
                self.program.databases.append(str(included))
            else:
                self.file(included)
        elif found := DOMAIN.fullmatch(line):
            constants = dict.fromkeys(domain_constants(found[2], self._dialect))
            self.program.domains.setdefault(found[1], {}).update(constants)
        elif self._dialect.family != "pracmln":
            return False
        elif line == "#fixweight":
            self._rules.next_frozen = True
        elif found := re.fullmatch(r"#unique\s*\{(.*)\}", line):
            self._rules.next_unique = tuple(re.findall(r"[^\s,+]+", found[1]))
        elif found := re.fullmatch(r"(\$\w+)\s*=\s*(.+)", line):
            self._rules.names[found[1]] = weights.with_names_filled(found[2], self._rules.names)
        else:
            return False
        return True

    def _agent(self, line: str, place: str) -> bool:
        if not (found := _AGENT.fullmatch(line)):
            return False
        agents, controls = self.program.agents, tuple(dict.fromkeys(re.findall(_NAME, found[2])))
        if found[1] in agents or len(agents) == 2:
            raise ValueError("a game has at most two agents, each declared once")
        for name, other in agents.items():
            if shared := set(controls) & set(other.controls):
                raise ValueError(f"{min(shared)} has two owners: {name} and {found[1]}")
        agents[found[1]] = Agent(controls, place)
        return True

    def _declaration(self, line: str) -> bool:
        if not (found := _DECLARATION.fullmatch(line)):
            return False
        star, result, name, listing = found.groups()
        parts = (
            [_TYPE.fullmatch(each.strip()) for each in listing.split(",")]
            if listing and listing.strip()
            else []
        )
        types = [each for each in parts if each]
        if len(types) < len(parts) or (result and self._dialect.family != "alchemy"):
            return False
        marks = {i: each[2] for i, each in enumerate(types) if each[2]}
        predicate = Predicate(
            name=name,
            types=(*([result] if result else []), *(each[1] for each in types)),
            closed=bool(star or result),
            exclusive=(0,) if result else tuple(marks),
            optional="?" in marks.values(),
            is_function=bool(result),
        )
        if name in self.program.predicates:
            # In Alchemy a second use is a formula. Elsewhere files may repeat a declaration.
            return self._dialect.family != "alchemy" and predicate == self.program.predicates[name]
        if star and not self._dialect.clausal:
            raise ValueError(
                f"only the tuffy and rockit dialects declare with *; is {name} declared?"
            )
        self.program.predicates[name] = predicate
        for kind in predicate.types:
            self.program.domains.setdefault(kind, {})
        return True


def _mixes_connectives(line: str) -> bool:
    """Whether `v` and `^` meet without brackets between them."""
    if " v " not in line or "^" not in line:
        return False
    line = f"({line})"
    while found := re.search(r"\(([^()]*)\)", line):
        if any(" v " in part and "^" in part for part in found[1].split("=>")):
            return True
        line = f"{line[: found.start()]}_{line[found.end() :]}"
    return False
