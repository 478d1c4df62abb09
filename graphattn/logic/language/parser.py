"""From text to rules: Datalog in ProbLog's spelling, with Turtle's names and literals."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, Tree, UnexpectedInput, v_args
from lark.exceptions import VisitError

from graphattn.errors import InputError
from graphattn.kg.literals import Literal
from graphattn.logic.language import spelling
from graphattn.logic.language.mistakes import describe
from graphattn.logic.language.syntax import (
    ANY,
    Atom,
    Comparison,
    Condition,
    Position,
    Rule,
    Term,
    Variable,
    located,
    starts_a_variable,
)

_GRAMMAR = r"""
rules: (prefix | rule)*
query: "?-"? body "."?

prefix: "@prefix" PREFIX IRI "."
rule: [weight "::"] atom [IF body] "."
    | [weight "::"] IF body "." -> constraint
?weight: NUMBER | atom
body: condition ("," condition)*
?condition: atom
    | _not atom -> negation
    | _not "(" atom ")" -> negation
    | term OPERATOR term -> comparison
_not: "\\+" | "not"
atom: _name ("(" term ("," term)* ")")?
term: _name | NUMBER | STRING
    | STRING LANGUAGE -> tagged
    | STRING "^^" _name -> typed
_name: WORD | PREFIXED | IRI | QUOTED

IF: ":-"
OPERATOR: /=:=|=\\=|\\==|\\=|!=|=<|<=|>=|==|=|<|>/
LANGUAGE: /@[A-Za-z]+(-[A-Za-z0-9]+)*/
%ignore /[\s\ufeff\u200b]+/
%ignore /%[^\n]*/
%ignore /\/\*(.|\n)*?\*\//
"""
_TERMINALS = ("WORD", "PREFIX", "PREFIXED.2", "IRI", "NUMBER.2", "QUOTED", "STRING")
_SYNONYMS = {"==": "=", "\\==": "\\=", "!=": "\\=", "<=": "=<"}
_UNSTATED_WEIGHT = 0.5


def parse_rules(text: str, file: str = "") -> tuple[list[Rule], dict[str, str]]:
    """The rules in ``text``, and the prefixes that it declares."""
    builder = _Builder(file, {})
    return _parse(text, "rules", builder), builder.prefixes


def parse_query(text: str, prefixes: Mapping[str, str]) -> tuple[Condition, ...]:
    """The conditions of a query, which is written like the body of a rule."""
    return _parse(text, "query", _Builder("", prefixes))


@cache
def _parser() -> Lark:
    terminals = (f"{name}: /{getattr(spelling, name.split('.')[0])}/" for name in _TERMINALS)
    return Lark("\n".join([_GRAMMAR, *terminals]), parser="lalr", start=["rules", "query"])


def _parse(text: str, start: str, builder: "_Builder") -> Any:
    if not isinstance(text, str):
        raise InputError(f"Expected text, but got {type(text).__name__}. Rules.load reads a file.")
    text = re.sub(r"\r\n?", "\n", text)
    try:
        tree: Tree[Token] = _parser().parse(text, start=start)
        return builder.transform(tree)
    except UnexpectedInput as error:
        raise InputError(describe(error, text, builder.file)) from None
    except VisitError as error:
        raise error.orig_exc from None


@v_args(inline=True)
class _Builder(Transformer[Token, Any]):
    """Turns the parse tree into rules, in order, so that a prefix holds from where it stands."""

    def __init__(self, file: str, prefixes: Mapping[str, str]) -> None:
        super().__init__(visit_tokens=False)
        self.file = file
        self.prefixes = dict(prefixes)

    def rules(self, *statements: Rule | None) -> list[Rule]:
        return [statement for statement in statements if statement is not None]

    def query(self, body: tuple[Condition, ...]) -> tuple[Condition, ...]:
        return body

    def prefix(self, prefix: Token, iri: Token) -> None:
        self.prefixes[prefix[:-1]] = iri[1:-1]

    def rule(self, weight: Token | Atom | None, head: Atom, _: Any, body: Any) -> Rule:
        return Rule(head, body or (), position=head.position, **self._weight(weight))

    def constraint(self, weight: Token | Atom | None, neck: Token, body: Any) -> Rule:
        return Rule(None, body, position=self._position(neck), **self._weight(weight))

    def body(self, *conditions: Condition) -> tuple[Condition, ...]:
        return conditions

    def negation(self, atom: Atom) -> Atom:
        return replace(atom, negated=True)

    def comparison(self, left: Term, operator: Token, right: Term) -> Comparison:
        symbol = _SYNONYMS.get(operator, str(operator))
        return Comparison(left, symbol, right, position=self._position(operator))

    def atom(self, name: Token, *terms: Term) -> Atom:
        if not terms and name.type == "WORD" and starts_a_variable(name):
            raise self._error(name, f"{name} is a variable. A name is quoted: '{name}'.")
        return Atom(self._name(name), terms, position=self._position(name))

    def term(self, token: Token) -> Term:
        if token.type == "NUMBER":
            return spelling.number(str(token))
        if token.type == "STRING":
            return Literal(self._unquote(token))
        if token.type == "WORD" and starts_a_variable(token):
            return Variable(str(token))
        return self._name(token)

    def tagged(self, text: Token, language: Token) -> Literal:
        return Literal(self._unquote(text), language=language[1:])

    def typed(self, text: Token, datatype: Token) -> Literal:
        name = self._name(datatype)
        if ":" not in name:
            raise self._error(datatype, f"the datatype {name!r} needs a prefix, as in xsd:date.")
        return Literal(self._unquote(text), name)

    def _name(self, token: Token) -> str:
        if token.type == "QUOTED":
            return self._unquote(token)
        if token.type == "IRI":
            return token[1:-1]
        prefix, colon, local = token.partition(":")
        # An undeclared prefix is left for the graph to expand.
        return self.prefixes[prefix] + local if colon and prefix in self.prefixes else str(token)

    def _unquote(self, token: Token) -> str:
        try:
            return spelling.unquote(token)
        except KeyError as error:
            problem = f"\\{error.args[0]} is not an escape. Write a backslash as \\\\."
            raise self._error(token, problem) from None

    def _weight(self, weight: Token | Atom | None) -> dict[str, Any]:
        match weight:
            case Token():
                return {"weight": float(weight)}
            case Atom("t", (start,)) if start == ANY:
                return {"weight": _UNSTATED_WEIGHT, "learned": True}
            case Atom("t", (Literal(text),)) if re.fullmatch(spelling.NUMBER, text):
                return {"weight": float(text), "learned": True}
            case Atom():
                problem = "a weight is a number such as 0.9, or t(0.5) to learn it from 0.5."
                raise InputError(located(weight.position, problem))
        return {}

    def _position(self, token: Token) -> Position:
        return Position(self.file, token.line or 1, token.column or 1)

    def _error(self, token: Token, problem: str) -> InputError:
        return InputError(located(self._position(token), problem))
