"""From text to rules: Datalog in ProbLog's spelling, with Turtle's names and literals.

As in Prolog, the grammar knows only operators and nested terms. ``_Reader`` decides by their place
whether they are conditions, arithmetic or arguments.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import count
from typing import Any, NamedTuple

from lark import Lark, Token, Tree, UnexpectedInput

from graphattn.errors import InputError, did_you_mean
from graphattn.kg.literals import Literal
from graphattn.logic.language import spelling
from graphattn.logic.language.bodies import Body
from graphattn.logic.language.mistakes import NO_NESTING, describe
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.safety import check_safety
from graphattn.logic.language.syntax import (
    AGGREGATES,
    ANY,
    MAX_NESTING,
    Aggregate,
    Atom,
    Comparison,
    Condition,
    Directive,
    Disjunction,
    Expression,
    Position,
    Table,
    Term,
    Variable,
    leaves,
    located,
    mentions,
    reads,
    starts_a_variable,
)
from graphattn.logic.values.arithmetic import FUNCTIONS, calculate
from graphattn.logic.values.reading import is_number, read

_GRAMMAR = r"""
rules: (prefix | table | rule)*
query: "?-"? disjunction "."?

prefix: "@prefix" PREFIX IRI "."
table: _TABLE product ("," product)* "."
rule: head (";" head)* [IF disjunction] "."
    | [weight "::"] IF disjunction "." -> constraint
head: [weight "::"] atom
?weight: atom | "(" sum ")" | numeral
    | numeral (ADD | MULTIPLY | POWER) (numeral | atom) -> operation
numeral: NUMBER -> value
?disjunction: conjunction (";" conjunction)*
?conjunction: condition ("," condition)*
?condition: sum
    | ("\\+" | "not") condition -> negation
    | sum OPERATOR sum -> comparison
?sum: product | sum ADD product -> operation
?product: unary | product MULTIPLY unary -> operation
?unary: power | ADD unary -> sign
?power: primary | primary POWER unary -> operation
?primary: atom | "(" disjunction ")"
    | (NUMBER | STRING | DATE) -> value
    | STRING LANGUAGE -> tagged
    | STRING "^^" _name -> typed
atom: _name ("(" condition ("," condition)* ")")?
_name: WORD | PREFIXED | IRI | QUOTED

IF: ":-"
_TABLE.2: /:-\s*table\s+(?=[\w':]|<\w)/
OPERATOR: /=:=|=\\=|\\==|\\=|!=|@=<|@>=|@<|@>|=<|<=|>=|==|=|<|>|is\b/
ADD: /\+|-(?!>)/
MULTIPLY: /\*(?!\*)|\/\/|\/(?!\*)|(mod|rem|div)\b/
POWER: /\*\*|\^(?!\^)/
DATE.3: /[0-9]{4}-[0-9]{2}-[0-9]{2}/
LANGUAGE: /@[A-Za-z]+(-[A-Za-z0-9]+)*/
%ignore /[\s\ufeff\u200b]+/
%ignore /%[^\n]*/
%ignore /\/\*(.|\n)*?\*\//
"""
_TERMINALS = ("WORD", "PREFIX", "PREFIXED.2", "IRI", "NUMBER.2", "QUOTED", "STRING")
_SYNONYMS = {"==": "=", "\\==": "\\=", "!=": "\\=", "<=": "=<"}
_OPPOSITES = {"=": "\\=", "\\=": "="}
_COLLECTING = ("findall", "bagof", "setof", "aggregate")
_DIRECTIVES: dict[tuple[Any, ...], bool | None] = {
    ("query",): None,
    ("evidence",): True,
    ("evidence", "true"): True,
    ("evidence", "false"): False,
}

Node = Tree[Any]


class Parsed(NamedTuple):
    rules: list[Rule]
    prefixes: dict[str, str]
    tables: list[Table]
    directives: list[Directive]


def parse_rules(text: str, file: str = "") -> Parsed:
    return _Reader(file, {}).statements(_parse(text, "rules", file))


def parse_query(text: str, prefixes: Mapping[str, str]) -> Body:
    """The conditions of a query, which is written like the body of a rule."""
    return _Reader("", prefixes).body(_parse(text, "query", "").children[0])


@cache
def _parser() -> Lark:
    terminals = (f"{name}: /{getattr(spelling, name.split('.')[0])}/" for name in _TERMINALS)
    return Lark("\n".join([_GRAMMAR, *terminals]), parser="lalr", start=["rules", "query"])


def _parse(text: str, start: str, file: str) -> Node:
    if not isinstance(text, str):
        raise InputError(f"Expected text, but got {type(text).__name__}. Rules.load reads a file.")
    text = re.sub(r"\r\n?", "\n", text)
    try:
        tree: Node = _parser().parse(text, start=start)
    except UnexpectedInput as error:
        raise InputError(describe(error, text, file)) from None
    level = [tree]
    for _ in range(MAX_NESTING + 3):  # The list of rules, a rule and a leaf are levels too.
        level = [child for node in level for child in node.children if isinstance(child, Tree)]
    if level:
        problem = f"brackets and operators nest over {MAX_NESTING} deep here. Split the rule."
        raise InputError(located(_position(file, level[0]), problem))
    return tree


def _position(file: str, node: Node | Token) -> Position:
    while isinstance(node, Tree):
        node = next(child for child in node.children if child is not None)
    return Position(file, node.line or 1, node.column or 1)


class _Reader:
    """Turns the parse tree into rules, in order, so that a prefix holds from where it stands."""

    def __init__(self, file: str, prefixes: Mapping[str, str]) -> None:
        self._file = file
        self._prefixes = dict(prefixes)

    def statements(self, tree: Node) -> Parsed:
        parsed = Parsed([], self._prefixes, [], [])
        for statement in tree.children:
            parts: list[Any] = statement.children
            if statement.data == "prefix":
                self._prefixes[parts[0][:-1]] = parts[1][1:-1]
            elif statement.data == "table":
                parsed.tables.extend(filter(None, map(self._table, parts)))
            else:
                body = () if parts[-1] is None else self.body(parts[-1])
                if statement.data == "constraint":
                    position = _position(self._file, parts[1])
                    (weight,), body = self._weights(parts[:1], body)
                    parsed.rules.append(Rule(None, body, position=position, **weight))
                elif directive := self._directive(parts[:-2], body):
                    parsed.directives.append(directive)
                else:
                    parsed.rules.extend(self._rules(parts[:-2], body))
        called = {atom.signature for d in parsed.directives for atom, _ in reads((d.atom, *d.body))}
        called.update(*(rule.reads for rule in parsed.rules))
        for rule in parsed.rules:  # A later query may still bind a random or a computed variable.
            is_open = rule.is_weighted or any(getattr(p, "computes", False) for p in rule.body)
            if rule.head and not (is_open or rule.head.signature in called):
                check_safety(rule)
        return parsed

    def _rules(self, heads: list[Any], body: Body) -> Iterator[Rule]:
        weights, body = self._weights([head.children[0] for head in heads], body)
        if len(heads) > 1 and not all(weights):
            problem = (
                "a rule has one head, unless each has a weight: 0.3 :: a ; 0.5 :: b. "
                "For 'or' in a body, write (a ; b)."
            )
            raise self._error(heads[weights.index({})], problem)
        # Each `t(_)` starts with an equal share of what is left, and so does "none of these".
        left = max(1 - sum(weight.get("weight", 0) for weight in weights), 0)
        share = left / (1 + weights.count({"learned": True}))
        for place, (head, weight) in enumerate(zip(heads, weights, strict=True)):
            atom = self._atom(head.children[1])
            weight = {"weight": share} | weight if weight.get("learned") else weight
            yield Rule(atom, body, alternative=place, position=atom.position, **weight)

    def _directive(self, heads: list[Any], body: Body) -> Directive | None:
        """None for a rule, such as ``query(X) :- ...`` or ``evidence(a, b).``"""
        weight, head = heads[0].children
        name, *arguments = head.children
        if len(heads) > 1 or weight is not None or name not in ("query", "evidence"):
            return None
        words = [each.children[0] if len(each.children) == 1 else None for each in arguments]
        if not words or (_is_variable(words[0]) and body):
            return None
        if (name, *words[1:]) not in _DIRECTIVES:
            return None
        atom = self._condition(arguments[0])
        if not isinstance(atom, Atom):
            raise self._error(arguments[0], f"{name} takes one atom. Give these conditions a rule.")
        if body:
            check_safety(Rule(None, body))
        observed = _DIRECTIVES[name, *words[1:]]
        if observed is None:
            return Directive(atom, body)
        check_safety(Rule(replace(atom, negated=False), body))
        return Directive(replace(atom, negated=False), body, observed != atom.negated)

    def _table(self, node: Node) -> Table | None:
        """Every predicate is tabled already, so only ``min`` and ``max`` have an effect."""
        if node.data == "operation" and node.children[1] == "/":
            return None
        atom = self._atom(node)
        moded = [(i, t) for i, t in enumerate(atom.terms) if not isinstance(t, Variable)]
        if len(moded) > 1 or any(mode not in ("min", "max") for _, mode in moded):
            raise self._error(node, "a table has one min or max, and else _: distance(_, _, min).")
        return Table(*atom.signature, moded[0][0], str(moded[0][1])) if moded else None

    def body(self, node: Node) -> Body:
        if node.data == "conjunction":
            return tuple(part for child in node.children for part in self.body(child))
        return (self._condition(node),)

    def _condition(self, node: Node) -> Condition:
        parts: list[Any] = node.children
        if node.data == "disjunction":
            return Disjunction(tuple(map(self.body, parts)), position=_position(self._file, node))
        if node.data == "negation":
            return _negation(self.body(parts[0]), _position(self._file, node))
        if node.data == "comparison":
            left, right = self._expression(parts[0]), self._expression(parts[2])
            operator = _SYNONYMS.get(parts[1], str(parts[1]))
            return Comparison(left, operator, right, position=_position(self._file, parts[1]))
        if node.data == "atom" and parts[0] == "use_module":
            raise self._error(node, "leave out Prolog's directives.")
        is_forall = node.data == "atom" and parts[0] == "forall" and len(parts) == 3
        if is_forall and parts[0].type == "WORD" and (_is_goal(parts[1]) or _is_word(parts[1])):
            position = _position(self._file, node)
            exception = _negation(self.body(parts[2]), position)
            return _negation((*self.body(parts[1]), exception), position)
        if node.data == "atom" and parts[0] in _COLLECTING and any(map(_is_goal, parts[1:])):
            problem = f"there is no {parts[0]}, and no lists. Write aggregate_all(count, Goal, N)."
            raise self._error(node, problem)
        if node.data == "atom" and parts[0] == "aggregate_all" and len(parts) == 4:
            return self._aggregate(*parts[1:])
        return self._atom(node)

    def _aggregate(self, template: Node, goal: Node, result: Node) -> Aggregate:
        function, *values = template.children
        if function not in AGGREGATES or len(values) != (function != "count"):
            problem = "an aggregate is count, sum(X), min(X), max(X) or mean(X)."
            raise self._error(template, problem)
        value = self._expression(values[0]) if values else None
        position = _position(self._file, template)
        return Aggregate(
            str(function), value, self.body(goal), self._term(result), position=position
        )

    def _atom(self, node: Node) -> Atom:
        if node.data != "atom":
            raise self._error(
                node,
                "expected an atom or a comparison. Quote a name that is not one word: 'like-this'.",
            )
        name: Any = node.children[0]
        if len(node.children) == 1 and _is_variable(name):
            raise self._error(name, f"{name} is a variable. A name is quoted: '{name}'.")
        terms = tuple(map(self._term, node.children[1:]))
        return Atom(self._name(name), terms, position=_position(self._file, name))

    def _expression(self, node: Node) -> Term | Expression:
        parts: list[Any] = node.children
        if node.data == "operation":
            function, arguments = parts[1], parts[::2]
        elif node.data == "sign" or (node.data == "atom" and len(parts) > 1):
            function, *arguments = parts
        else:
            return self._term(node)
        if (function, len(arguments)) not in FUNCTIONS:
            advice = did_you_mean(function, {name for name, _ in FUNCTIONS} - {function})
            raise self._error(function, f"{function}/{len(arguments)} is no function.{advice}")
        return Expression(str(function), tuple(map(self._expression, arguments)))

    def _term(self, node: Node) -> Term:
        parts: list[Any] = node.children
        token = parts[0]
        if node.data == "atom" and len(parts) == 1:
            return Variable(str(token)) if _is_variable(token) else self._name(token)
        if node.data == "value" and token.type == "DATE":
            raise self._error(token, f'a date is quoted: "{token}"^^xsd:date.')
        if node.data == "value":
            is_numeral = token.type == "NUMBER"
            return spelling.number(str(token)) if is_numeral else Literal(self._unquote(token))
        if node.data == "tagged":
            return Literal(self._unquote(token), language=parts[1][1:])
        if node.data == "typed":
            if ":" not in (name := self._name(parts[1])):
                problem = f"the datatype {name!r} needs a prefix, as in xsd:date."
                raise self._error(parts[1], problem)
            return Literal(self._unquote(token), name)
        cure = " Compute with 'is' first. Quote a name that is not one word: 'like-this'."
        raise self._error(node, NO_NESTING + cure * (node.data in ("operation", "sign")))

    def _name(self, token: Token) -> str:
        if token.type == "QUOTED":
            return self._unquote(token)
        if token.type == "IRI":
            return token[1:-1]
        prefix, colon, local = token.partition(":")
        # An undeclared prefix is left for the graph to expand.
        return self._prefixes[prefix] + local if colon and prefix in self._prefixes else str(token)

    def _unquote(self, token: Token) -> str:
        try:
            return spelling.unquote(token)
        except KeyError as error:
            problem = f"\\{error.args[0]} is not an escape. Write a backslash as \\\\."
            raise self._error(token, problem) from None

    def _weights(self, nodes: list[Any], body: Body) -> tuple[list[dict[str, Any]], Body]:
        """A weight such as ``1 - P`` becomes a new variable, which the body computes last."""
        weights = list(map(self._weight, nodes))
        names = (Variable(f"Weight{number}") for number in count(1))
        unused = (name for name in names if name not in mentions(body))
        for node, weight in zip(nodes, weights, strict=True):
            if isinstance(formula := weight.get("weight_from"), Expression):
                weight["weight_from"] = result = next(unused)
                body += (Comparison(result, "is", formula, position=_position(self._file, node)),)
        return weights, body

    def _weight(self, node: Node | None) -> dict[str, Any]:
        if node is None:
            return {}
        name, *arguments = node.children
        is_learned = node.data == "atom" and name == "t" and len(arguments) == 1
        try:
            weight = self._expression(arguments[0] if is_learned else node)
            if any(isinstance(t, Variable) for t in leaves(weight)) and is_learned == (
                weight == ANY
            ):
                return {"learned": True} if is_learned else {"weight_from": weight}
            value = float(read(calculate(_constant, weight)))  # type: ignore[arg-type]
        except ValueError:
            problem = (
                "a weight is a number such as 0.9 or 1/6, a formula such as (1 - P) whose "
                "variables the body binds, or t(0.5) to learn it from 0.5."
            )
            raise self._error(node, problem) from None
        return {"weight": value, "learned": is_learned}

    def _error(self, node: Node | Token, problem: str) -> InputError:
        return InputError(located(_position(self._file, node), problem))


def _is_goal(node: Node) -> bool:
    """Whether it cannot be an argument, so that a relation may still be called ``forall``."""
    return node.data in ("conjunction", "disjunction", "negation") or (
        node.data == "atom" and len(node.children) > 1
    )


def _is_word(node: Node) -> bool:
    token: Any = node.children[0]
    return node.data == "atom" and token.type == "WORD" and not _is_variable(token)


def _is_variable(token: Any) -> bool:
    return isinstance(token, Token) and token.type == "WORD" and starts_a_variable(token)


def _constant(node: Term | Expression) -> Any:
    if isinstance(node, Expression):
        return FUNCTIONS[node.function, len(node.arguments)](*map(_constant, node.arguments))
    if not (isinstance(node, Literal) and is_number(value := read(node))):
        raise ValueError(node)
    return value


def _negation(body: Body, position: Position) -> Condition:
    match body:
        case (Comparison(operator=operator) as test,) if operator in _OPPOSITES:
            return replace(test, operator=_OPPOSITES[operator])
        case (Atom() | Comparison() | Disjunction() as part,) if not part.negated:
            return replace(part, negated=True)
    return Disjunction((body,), negated=True, position=position)
