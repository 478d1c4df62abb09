"""SWRL rules, as Protégé saves them in RDF: https://www.w3.org/submissions/SWRL/."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.names import local_name
from graphattn.kg.schema import schema_word
from graphattn.logic.language.bodies import Body, map_atoms, substitute
from graphattn.logic.language.parser import parse_query
from graphattn.logic.language.rule import MAX_BODY, Axiom, Rule
from graphattn.logic.language.safety import check_safety
from graphattn.logic.language.syntax import Atom, Term, Variable
from graphattn.logic.values.reading import DATATYPES

_SWRL = "http://www.w3.org/2003/11/swrl"
_ORDERS = {"equal": "=:=", "notEqual": "=\\=", "lessThan": "<", "lessThanOrEqual": "=<"}
_ORDERS |= {"greaterThan": ">", "greaterThanOrEqual": ">="}
_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "pow": "**"}
_DIVISIONS = {"divide": "B / C", "integerDivide": "truncate(B / C)"}
_DIVISIONS |= {"mod": "B - C * truncate(B / C)"}
_CHAINED = ("add", "multiply", "stringConcat")  # They take any number of arguments.
# What each built-in and each kind of atom means, for the arguments A, B and C.
_MEANINGS = {
    **{name: f"A {sign} B" for name, sign in _ORDERS.items()},
    **{name: f"number(B), number(C), A is B {sign} C" for name, sign in _OPERATORS.items()},
    **{name: f"number(B), number(C), C =\\= 0, A is {s}" for name, s in _DIVISIONS.items()},
    **{f: f"number(B), A is {f}(B)" for f in ("abs", "ceiling", "floor", "sin", "cos", "tan")},
    "round": "number(B), A is floor(B + 0.5)",
    "unaryMinus": "number(B), A is -B",
    "stringConcat": "string_concat(B, C, A)",
    "stringLength": "string_length(B, A)",
    "upperCase": "string_upper(B, A)",
    "lowerCase": "string_lower(B, A)",
    "contains": "sub_string(A, _, _, _, B)",
    "startsWith": "sub_string(A, 0, _, _, B)",
    "endsWith": "sub_string(A, _, _, 0, B)",
    "SameIndividualAtom": "owl:sameAs(A, B) ; A = B",
    "DifferentIndividualsAtom": """owl:differentFrom(A, B) ; owl:differentFrom(B, A)
        ; owl:members(L, A, different), owl:members(L, B, different), A \\= B""",
}
_IN_A_HEAD = {"SameIndividualAtom": "owl:sameAs", "DifferentIndividualsAtom": "owl:differentFrom"}


def swrl_rules(
    kg: KnowledgeGraph, spelled: Callable[[str], str], left_out: Counter[str]
) -> list[Rule]:
    """A rule for each atom of each head. ``spelled`` gives the graph's name for a word of OWL."""
    said, rules = defaultdict(list), list[Rule]()
    for statement in kg._statements() if f"{_SWRL}#body" in kg.relations[:] else ():
        said[statement[0], local_name(statement[1])].append(statement)
    for node in [node for node, word in said if word == "body"]:
        try:
            rules += _Reader(kg, said, spelled).rules(node)
        except InputError as reason:
            left_out[f"swrl:Imp with {ascii(str(reason))[1:-1]}"] += 1
    return rules


class _Reader:
    """Reads one rule from ``said``, the statements by subject and word, and notes the weak ones."""

    def __init__(self, kg: KnowledgeGraph, said: Any, spelled: Callable[[str], str]) -> None:
        self._kg, self._said, self._spelled = kg, said, spelled
        self._weak: dict[Atom, float] = {}
        self._variables: dict[object, Variable] = {}

    def rules(self, node: str) -> list[Rule]:
        if not self._is(node, "Imp"):
            return []
        if self._all(node, "isRuleEnabled") == [Literal.of(False)]:
            raise InputError("isRuleEnabled false")
        body = [part for atom in self._list(node, "body") for part in self._atom(atom)]
        heads = [part for atom in self._list(node, "head") for part in self._atom(atom, True)]
        label = next((getattr(each, "text", each) for each in self._all(node, "label")), "a rule")
        axiom = Axiom("swrl", repr(label)[1:-1], self._weak.items())
        try:
            rules = [Rule(head, (*body, *self._weak), axiom=axiom) for head in heads or [None]]
            for rule in rules:
                check_safety(rule)
        except InputError:
            raise InputError("a variable that its body does not bind") from None
        return rules

    def _atom(self, node: Any, is_head: bool = False) -> Any:
        terms = [self._term(each) for n in "12" for each in self._all(node, f"argument{n}")]
        for name in self._all(node, "classPredicate") + self._all(node, "propertyPredicate"):
            return [Atom(str(name), tuple(terms))]
        for kind in (kind for kind in _IN_A_HEAD if self._is(node, kind) and len(terms) == 2):
            stated = Atom(self._spelled(_IN_A_HEAD[kind]), tuple(terms))
            return [stated] if is_head else self._meaning(kind, terms)
        for datatype in DATATYPES.intersection(() if is_head else self._all(node, "dataRange")):
            return [Atom("rdf_in_datatype", (*terms, datatype))]
        for name in () if is_head else map(str, self._all(node, "builtin")):
            word = name.removeprefix(f"{_SWRL}b#")
            return self._meaning(word, list(map(self._term, self._list(node, "arguments"))))
        raise InputError("an atom that cannot be run")

    def _meaning(self, word: str, terms: list[Term]) -> Body:
        if word in _CHAINED and len(terms) > 3:
            start = self._variable(object(), "Part")
            first = self._meaning(word, [start, *terms[1:3]])
            return first + self._meaning(word, [terms[0], start, *terms[3:]])
        text = _MEANINGS.get(word, "")
        if not text or len(terms) != 2 + bool(re.search(r"\bC\b", text)):
            raise InputError(f"the built-in {word}/{len(terms)}")
        values: dict[Term, Term] = dict(
            zip(map(Variable, "LABC"), [self._variable(object(), "List"), *terms], strict=False)
        )
        body = map_atoms(parse_query(text, {}), self._respelled)
        return tuple(replace(substitute(part, values), position=None) for part in body)

    def _respelled(self, atom: Atom) -> Atom:
        is_owl = ":" in atom.predicate
        return replace(atom, predicate=self._spelled(atom.predicate)) if is_owl else atom

    def _term(self, value: Any) -> Any:
        return self._variable(value, local_name(value)) if self._is(value, "Variable") else value

    def _variable(self, key: object, word: str) -> Variable:
        name = word.capitalize() if re.fullmatch("[A-Za-z][A-Za-z0-9]*", word) else "V"
        name += f"_{len(self._variables)}" * (Variable(name) in self._variables.values())
        return self._variables.setdefault(key, Variable(name))

    def _is(self, node: Any, kind: str) -> bool:
        return bool(self._all(node, "type", f"{_SWRL}#{kind}"))

    def _list(self, node: Any, word: str) -> list[Any]:
        items, cells = list[Any](), self._all(node, word)
        while cells and schema_word(str(cells[0])) != "rdf:nil":
            items += self._all(cells[0], "first")[:1] or [None]
            cells = self._all(cells[0], "rest")
            if not cells or items[-1] is None or len(items) > MAX_BODY // 5:
                raise InputError("a broken or endless list")
        return items

    def _all(self, node: Any, word: str, only: str | None = None) -> list[Any]:
        found = [each for each in self._said.get((node, word), ()) if only in (None, each[2])]
        for row in filter(self._kg.weak.__contains__, found):
            self._weak[Atom(row[1], row[::2])] = self._kg.weak[row].probability
        return [tail for _, _, tail in found]
