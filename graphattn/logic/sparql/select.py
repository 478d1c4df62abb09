"""From a SPARQL ``SELECT`` to the body of a rule, by way of rdflib's algebra."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import rdflib
from pyparsing import ParseBaseException
from rdflib import paths
from rdflib.plugins.sparql.algebra import translateQuery, traverse
from rdflib.plugins.sparql.parser import parseQuery
from rdflib.plugins.sparql.parserutils import CompValue

from graphattn.errors import InputError
from graphattn.kg import Literal
from graphattn.kg.iris import as_name
from graphattn.kg.vocabulary import XSD
from graphattn.logic.language.bodies import Body
from graphattn.logic.language.syntax import (
    RDF,
    Atom,
    Call,
    Comparison,
    Condition,
    Disjunction,
    Expression,
    Term,
    Variable,
)
from graphattn.logic.sparql.text import check
from graphattn.logic.values.builtins import BUILTINS

Scope = dict[Any, Variable]
_OPERATORS = {"=": "=", "!=": "\\=", "<": "<", "<=": "=<", ">": ">", ">=": ">="}
_OPPOSITE = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_TESTS = {"CONTAINS": "contains", "STRSTARTS": "starts_with", "STRENDS": "ends_with"}
_TESTS |= {"isLITERAL": "rdf_is_literal", "isNUMERIC": "number"}
_FUNCTIONS = {"STR": "atom_string", "LANG": "lang", "STRLEN": "string_length", "YEAR": "year"}
_FUNCTIONS |= {"LCASE": "string_lower", "UCASE": "string_upper"}
# The parts of rdflib's parse tree that have no counterpart, by the names that SPARQL has for them.
_REFUSED = {
    "AskQuery": "ASK",
    "ConstructQuery": "CONSTRUCT",
    "DescribeQuery": "DESCRIBE",
    "DatasetClause": "FROM",
    "ServiceGraphPattern": "SERVICE",
    "OptionalGraphPattern": "OPTIONAL",
    "MinusGraphPattern": "MINUS",
    "GraphGraphPattern": "GRAPH",
    "SubSelect": "a nested SELECT",
    "Bind": "BIND",
    "InlineData": "VALUES",
    "ValuesClause": "VALUES",
    "GroupClause": "GROUP BY",
    "HavingClause": "HAVING",
    "OrderClause": "ORDER BY",
    "LimitOffsetClauses": "LIMIT or OFFSET (its own limit is top)",
    "PathNegatedPropertySet": "a path with !",
    "Function": "a cast or a custom function",
}


def translate(text: str, prefixes: Mapping[str, str]) -> tuple[Body, dict[Variable, str]]:
    """The conditions, and the name of each variable that is selected."""
    check(text)
    try:
        tree = parseQuery(text.removeprefix("\ufeff"))
        known = {**prefixes, **{d.prefix or "": str(d.iri) for d in tree[0] if d.name != "Base"}}
        tree[1] = traverse(tree[1], visitPost=lambda node: _checked(node, known))
        is_star, select = not tree[1].projection, translateQuery(tree).algebra.p
        select = select if select.name == "Project" else select.p  # Answers are distinct anyway.
        inside = dict.fromkeys(_in_scope(select.p))
        shown = sorted(inside, key=lambda v: text.find(f"?{v}")) if is_star else select.PV
        scope = {variable: Variable(f"_{variable}") for variable in (*inside, *shown)}
        body = _Translation({*scope.values()}).pattern(select.p, scope, {})
    except ParseBaseException as error:
        where = f"line {error.lineno}, column {error.col}"
        raise InputError(f"{where}: this is not SPARQL 1.1. {error.msg}.") from None
    except RecursionError:
        raise InputError("The query is too long to parse. Write it as a rule's body.") from None
    return body or (Atom("true"),), {scope[variable]: str(variable) for variable in shown}


def _refusal(what: str) -> InputError:
    return InputError(
        f"ask does not take {what}. It takes SELECT with patterns, UNION, FILTER, NOT EXISTS and "
        "paths of fixed length. `graphattn infer --query` runs other queries, on certain facts."
    )


def _checked(node: Any, prefixes: Mapping[str, str]) -> Any:
    """Prefixes are expanded here, because rdflib keeps only one for each namespace."""
    name = getattr(node, "name", "")
    if name in _REFUSED:
        raise _refusal(_REFUSED[name])
    if name.startswith("Aggregate_") or (name == "vars" and node.evar):
        raise _refusal(name.partition("_")[2].upper() or "AS")
    if name == "PathElt" and node.mod:
        raise _refusal(f"a path with {node.mod}")
    if name == "Filter":  # rdflib would drop a lone FILTER(false).
        node["expr"] = CompValue("UnaryNot", expr=CompValue("UnaryNot", expr=node.expr))
    if name != "pname":
        return None
    if (prefix := node.prefix or "") not in prefixes:
        raise InputError(f"The prefix {prefix}: is unknown. Declare it: PREFIX {prefix}: <...>")
    return rdflib.URIRef(prefixes[prefix] + (node.localname or "").replace("\\", ""))


def _in_scope(node: Any) -> Iterator[rdflib.Variable]:
    """The variables to which a pattern gives values."""
    if node.name == "BGP":
        yield from (t for triple in node.triples for t in triple if type(t) is rdflib.Variable)
    for part in (node[key] for key in ("p", "p1", "p2") if key in node):
        yield from _in_scope(part)


class _Translation:
    def __init__(self, taken: set[Variable]) -> None:
        numbered = (Variable(f"_{number}") for number in count())
        self._fresh = (variable for variable in numbered if variable not in taken)

    def pattern(self, node: Any, scope: Scope, outer: Scope) -> Body:
        """Inside ``EXISTS``, ``outer`` has the variables of the solution that is tested."""
        if node.name == "BGP":
            ends = ((self._term(s, scope), p, self._term(o, scope)) for s, p, o in node.triples)
            return tuple(part for s, p, o in ends for part in self._path(s, p, o, scope))
        if node.name == "Filter":
            seen = outer | {variable: scope[variable] for variable in _in_scope(node.p)}
            return *self.pattern(node.p, scope, outer), *self._test(node.expr, seen, True)
        left, right = (self.pattern(part, scope, outer) for part in (node.p1, node.p2))
        return (Disjunction((left, right)),) if node.name == "Union" else (*left, *right)

    def _path(self, start: Term, path: Any, end: Term, scope: Scope) -> Body:
        if isinstance(path, paths.InvPath):
            return self._path(end, path.arg, start, scope)
        if isinstance(path, paths.AlternativePath):
            return (Disjunction(tuple(self._path(start, p, end, scope) for p in path.args)),)
        if isinstance(path, paths.SequencePath):
            stops = [start, *(next(self._fresh) for _ in path.args[1:]), end]
            steps = zip(stops, path.args, stops[1:], strict=False)
            return tuple(part for step in steps for part in self._path(*step, scope))
        if isinstance(relation := self._term(path, scope), str):
            return (Atom(relation, (start, end)),)
        return (Atom(RDF[0], (start, relation, end)),)

    def _term(self, term: Any, scope: Scope) -> Term:
        if isinstance(term, rdflib.Literal):
            datatype = str(term.datatype or "")
            datatype = "" if datatype == XSD + "string" else datatype
            return Literal(str(term), datatype, term.language or "")
        if isinstance(term, rdflib.URIRef):
            return as_name(str(term))
        if isinstance(term, rdflib.BNode):
            return scope.setdefault(term, next(self._fresh))
        if term not in scope:
            raise InputError(f"A FILTER uses ?{term}, which no pattern of its group gives a value.")
        return scope[term]

    def _test(self, node: Any, scope: Scope, wanted: bool) -> Body:
        """The conditions under which an expression has the truth value ``wanted``. As in SPARQL,
        a comparison of values that have no order is then neither true nor false."""
        name = getattr(node, "name", "").removeprefix("Builtin_")
        if name == "UnaryNot":
            return self._test(node.expr, scope, not wanted)
        if name.startswith("Conditional"):
            parts = [self._test(each, scope, wanted) for each in (node.expr, *node.other)]
            return _joined(parts, every=("And" in name) == wanted)
        if name in ("EXISTS", "NOTEXISTS"):
            inner = {variable: next(self._fresh) for variable in _in_scope(node.graph)} | scope
            body = self.pattern(node.graph, inner, scope)
            return body if (name == "EXISTS") == wanted else (Disjunction((body,), negated=True),)
        first: list[Condition] = []
        if name in _TESTS:
            terms = [self._operand(node[key], scope, first) for key in node if "arg" in key]
            return *first, _call(_TESTS[name], terms, negated=not wanted)
        if name != "RelationalExpression":
            raise _refusal(name.upper() if name.isalpha() else "a FILTER that compares nothing")
        left = self._value(node.expr, scope, first)
        if node.op.endswith("IN"):
            is_in, listed = (node.op == "IN") == wanted, node.other
            values = [self._value(v, scope, first) for v in listed if isinstance(listed, list)]
            tests: list[Body] = [(_compared(left, "=" if is_in else "!=", v),) for v in values]
            return *first, *_joined(tests, every=not is_in)
        right = self._value(node.other, scope, first)
        return *first, _compared(left, node.op if wanted else _OPPOSITE[node.op], right)

    def _value(self, node: Any, scope: Scope, first: list[Condition]) -> Term | Expression:
        """``first`` takes the conditions that compute the value."""
        name = getattr(node, "name", "").removeprefix("Builtin_")
        if not name:
            return self._term(node, scope)
        if name in _FUNCTIONS:
            terms = [self._operand(node.arg, scope, first), next(self._fresh)]
            first.append(_call(_FUNCTIONS[name], terms))
            return terms[1]
        if name == "UnaryPlus":
            return self._number(node.expr, scope, first)
        if name == "UnaryMinus":
            return Expression("-", (self._number(node.expr, scope, first),))
        if name not in ("AdditiveExpression", "MultiplicativeExpression"):
            raise _refusal(f"{name.upper()} as a value")
        value = self._number(node.expr, scope, first)
        for operator, other in zip(node.op, node.other, strict=True):
            operand = self._number(other, scope, first)
            if operator == "/":
                first.append(Comparison(operand, "=\\=", Literal.of(0)))
            value = Expression(operator, (value, operand))
        return value

    def _number(self, node: Any, scope: Scope, first: list[Condition]) -> Term | Expression:
        """Where arithmetic has no value, a rule raises an error, but SPARQL drops the solution."""
        if isinstance(value := self._value(node, scope, first), Variable):
            first.append(_call("number", [value]))
        return value

    def _operand(self, node: Any, scope: Scope, first: list[Condition]) -> Term:
        if isinstance(value := self._value(node, scope, first), Expression):
            raise _refusal("arithmetic inside a function")
        return value


def _call(name: str, terms: list[Term], *, negated: bool = False) -> Call:
    """The built-in, even if the graph has a relation of that name."""
    return Call(name, tuple(terms), negated=negated, modes=BUILTINS[name, len(terms)].modes)


def _compared(left: Term | Expression, operator: str, right: Term | Expression) -> Comparison:
    computes = isinstance(left, Expression) or isinstance(right, Expression)
    spelled = _OPERATORS | ({"=": "=:=", "!=": "=\\="} if computes else {})
    return Comparison(left, spelled[operator], right)


def _joined(parts: list[Body], *, every: bool) -> Body:
    if every:
        return tuple(condition for part in parts for condition in part)
    return (Disjunction(tuple(parts)),) if parts else (_call("fail", []),)
