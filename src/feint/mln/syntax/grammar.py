"""The grammar of formulas. Names are told apart afterwards, so that errors can be specific."""

from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from feint.mln.dialects import STRING, Dialect
from feint.mln.logic import Call, Constant, Term, Variable

PLACEHOLDER = "§"

_SHARED = rf"""
    ?unary: "!" unary -> negation | quantified | condition
    names: NAME ("," NAME)*
    ?sum: product | sum PLUS product -> operation
    ?product: value | product TIMES value -> operation
    ?value: NAME -> name | CONSTANT -> constant
          | NAME "(" (sum ("," sum)*)? ")" -> call
          | NAME ("|" NAME)+ "(" sum ("," sum)* ")" -> alternatives
          | (PLUS | TIMES) value -> prefixed
          | "(" formula ")" | "[" formula "]" -> bracketed
    ?comparison: sum | sum COMPARES sum -> operation
    _OR.2: /v(?![\w'-])/
    QUANTIFIER.2: /(exists?|forall)(?=\s+[\w?])/i
    COMPARES: /=\/=|<=(?!>)|>=|!=|<>|==|=(?!>)|<(?!=)|>/
    PLUS: /[-+]/
    TIMES: /[*\/%]/
    NAME: /(\?|{PLACEHOLDER}|[^\W\d])[\w'-]*/
    CONSTANT: /{STRING}|\d+(\.\d+)?([eE][-+]?\d+)?\w*/
    %ignore /\s+/
"""
_FULL = """
    ?formula: implication | {left} "<=>" implication -> equivalence
    ?implication: loose | {inner} "=>" loose -> implies
    ?loose: tight ({loose} tight)*
    ?tight: unary ({tight} unary)*
    quantified: QUANTIFIER names {scope}
    ?condition: comparison
"""
_CLAUSES = r"""
    ?formula: loose | tight "=>" loose -> implies | unary "=>" loose -> implies
    ?loose: unary (_OR unary)*
    tight: unary ("," unary)+
    quantified: QUANTIFIER names formula
    ?condition: all | condition EITHER all -> operation
    ?all: test | all BOTH test -> operation
    ?test: comparison | NOT test -> prefixed
    EITHER.2: /OR\b|\|\|/
    BOTH.2: /AND\b|&&/
    NOT.2: /NOT\b/
"""
_SYNONYMS = {"=/=": "!=", "<>": "!=", "==": "=", "||": "OR", "&&": "AND"}


@v_args(inline=True)
class _Tree(Transformer[Token, Term]):
    """Builds every construct as a `Call`, with the connective or operator as its name."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._loose, self._tight = ("^", "v") if dialect.name == "pracmln" else ("v", "^")

    def name(self, token: Token) -> Term:
        if token.startswith(PLACEHOLDER) or self._dialect.variable.fullmatch(token):
            return Variable(str(token))
        return Constant(str(token))

    def constant(self, token: Token) -> Term:
        return Constant(self._dialect.read(str(token)))

    def call(self, name: Token, *args: Term) -> Term:
        return Call(str(name), args)

    def alternatives(self, *items: Any) -> Term:
        args = tuple(item for item in items if not isinstance(item, Token))
        return Call("|", tuple(Call(str(item), args) for item in items if isinstance(item, Token)))

    def operation(self, left: Term, operator: Token, right: Term) -> Term:
        return Call(_SYNONYMS.get(operator, str(operator)), (left, right))

    def prefixed(self, operator: Token, operand: Term) -> Term:
        if operator == "-" and isinstance(operand, Constant):
            return Constant(f"-{operand.text}")
        return Call(str(operator), (operand,))

    def bracketed(self, body: Term) -> Term:
        return Call("[]", (body,))

    def negation(self, body: Term) -> Term:
        return Call("!", (body,))

    def loose(self, *parts: Term) -> Term:
        return Call(f" {self._loose} ", parts)

    def tight(self, *parts: Term) -> Term:
        return Call(f" {self._tight} ", parts)

    def implies(self, *parts: Term) -> Term:
        return Call(" => ", parts)

    def equivalence(self, *parts: Term) -> Term:
        return Call(" <=> ", parts)

    def names(self, *names: Token) -> tuple[Term, ...]:
        return tuple(self.name(name) for name in names)

    def quantified(self, quantifier: Token, names: tuple[Term, ...], body: Term) -> Term:
        return Call(" forall " if quantifier.lower() == "forall" else " exist ", (*names, body))


def parse(text: str, dialect: Dialect) -> Term:
    """Raises `ValueError`."""
    try:
        tree: Any = _parser(dialect).parse(text)
    except UnexpectedInput as error:
        token = getattr(error, "token", None)
        found = (
            "the end of the formula"
            if token == ""
            else repr(str(token or text[error.pos_in_stream or 0]))
        )
        raise ValueError(f"syntax error at {found}, in the {dialect.name} dialect") from error
    return tree


@cache
def _parser(dialect: Dialect) -> Lark:
    chains = dialect.family == "alchemy"
    rules = (
        _CLAUSES
        if dialect.clausal
        else _FULL.format(
            left="formula" if chains else "implication",
            inner="implication" if chains else "loose",
            loose='"^"' if dialect.name == "pracmln" else "_OR",
            tight="_OR" if dialect.name == "pracmln" else '"^"',
            scope="formula" if chains else '"(" formula ")"',
        )
    )
    return Lark(rules + _SHARED, start="formula", parser="lalr", transformer=_Tree(dialect))
