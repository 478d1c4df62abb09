"""Rules as text that parses back to the same rules, whatever their names hold."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol, cast

from graphattn.kg.literals import Literal
from graphattn.kg.vocabulary import XSD
from graphattn.logic.language import spelling
from graphattn.logic.language.syntax import (
    NONE,
    QUERIED_STATEMENT,
    STATEMENT,
    Aggregate,
    Atom,
    Comparison,
    Condition,
    Directive,
    Disjunction,
    Expression,
    Table,
    Term,
    Variable,
    starts_a_variable,
)

_WORD = re.compile(spelling.WORD).fullmatch
_PREFIX = re.compile(spelling.PREFIX).fullmatch
_PREFIXED = re.compile(spelling.PREFIXED).fullmatch
_IRI = re.compile(spelling.IRI).fullmatch
_NUMBER = re.compile(spelling.NUMBER).fullmatch
_SUM, _PRODUCT, _POWER = range(3)
_PRECEDENCE = (
    dict.fromkeys(("+", "-"), _SUM)
    | dict.fromkeys(("*", "/", "//", "mod", "rem", "div"), _PRODUCT)
    | dict.fromkeys(("**", "^"), _POWER)
)


class _Rule(Protocol):
    """What is printed of a ``Rule``, whose ``str`` calls this module."""

    @property
    def head(self) -> Atom | None: ...
    @property
    def body(self) -> tuple[Condition, ...]: ...
    @property
    def weight(self) -> float: ...
    @property
    def learned(self) -> bool: ...
    @property
    def weight_from(self) -> Variable | None: ...
    @property
    def axiom(self) -> str: ...


class Printer:
    """Writes names with the given prefixes, and remembers which of them it has used."""

    def __init__(
        self,
        prefixes: Mapping[str, str] | None = None,
        *,
        shorten: Callable[[str, int], str] | None = None,
    ) -> None:
        """``shorten`` takes a name and its number of arguments, 1 for an entity."""
        self._shorten = shorten
        self._prefixes = {
            prefix: namespace
            for prefix, namespace in (prefixes or {}).items()
            if _PREFIX(f"{prefix}:") and _IRI(f"<{namespace}>")
        }
        self._used: set[str] = set()

    def declarations(self) -> list[str]:
        return [f"@prefix {prefix}: <{self._prefixes[prefix]}> ." for prefix in sorted(self._used)]

    def rule(self, rule: _Rule) -> str:
        return self.disjunction([rule])

    def disjunction(self, rules: Sequence[_Rule]) -> str:
        """Rules with one body, as an annotated disjunction."""
        heads = " ; ".join(self._head(rule, len(rules) > 1) for rule in rules)
        note = f"  % {rules[0].axiom}" if rules[0].axiom else ""
        return self._statement(heads, rules[0].body) + note

    def _head(self, rule: _Rule, needs_weight: bool) -> str:
        weight = f"{rule.weight!r} :: " if needs_weight or rule.weight != 1 else ""
        if rule.learned:
            weight = f"t({rule.weight!r}) :: "
        elif rule.weight_from is not None:
            weight = f"{rule.weight_from.name} :: "
        if rule.head is None:
            return weight.rstrip()
        head = self.condition(rule.head)
        if head.startswith(("query(", "evidence(")):  # Quoted, it is no directive.
            head = "'" + head.replace("(", "'(", 1)
        return weight + head

    def _statement(self, head: str, body: tuple[Condition, ...]) -> str:
        return f"{head} :- {self._conjunction(body)}.".lstrip() if body else f"{head}."

    def directive(self, directive: Directive) -> str:
        atom, observed = self.condition(directive.atom), str(directive.observed).lower()
        head = f"query({atom})" if directive.observed is None else f"evidence({atom}, {observed})"
        return self._statement(head, directive.body)

    def table(self, table: Table) -> str:
        modes = (table.mode if column == table.column else "_" for column in range(table.arity))
        return f":- table {self.name(table.predicate)}({', '.join(modes)})."

    def _conjunction(self, parts: tuple[Condition, ...]) -> str:
        return ", ".join(map(self.condition, parts))

    def condition(self, part: Condition, comma: str = ", ") -> str:
        if isinstance(part, Aggregate) and part.function == NONE:
            return self.condition(replace(cast(Disjunction, part.goal[0]), negated=True))
        if isinstance(part, Aggregate):
            value = "" if part.value is None else f"({self.expression(part.value)})"
            goal = self._conjunction(part.goal)
            goal = goal if len(part.goal) == 1 else f"({goal})"
            return f"aggregate_all({part.function}{value}, {goal}, {self.term(part.result)})"
        sign = "\\+ " if part.negated else ""
        if isinstance(part, Disjunction):
            return f"{sign}({' ; '.join(map(self._conjunction, part.branches))})"
        if isinstance(part, Comparison):
            left, right = self.expression(part.left), self.expression(part.right)
            return f"{sign}{left} {part.operator} {right}"
        is_statement = part.signature in (STATEMENT, QUERIED_STATEMENT)
        name = "rdf" if is_statement else self._short(*part.signature)
        # Before a bracket, a capital cannot start a variable.
        capitalised = part.terms and _WORD(name) and name[0].isupper()
        text = name if capitalised else self.name(name)
        if part.terms:
            text += f"({comma.join(map(self.term, part.terms))})"
        return sign + text

    def expression(self, node: Term | Expression, least: int = _SUM) -> str:
        """In brackets if its operator binds less tightly than ``least``."""
        if not isinstance(node, Expression):
            return self.term(node)
        if node.function not in _PRECEDENCE or len(node.arguments) != 2:
            text = f"{node.function}({', '.join(map(self.expression, node.arguments))})"
            return f"({text})" if node.function in _PRECEDENCE and least > _POWER else text
        level = _PRECEDENCE[node.function]
        left = self.expression(node.arguments[0], level + (level == _POWER))
        text = f"{left} {node.function} {self.expression(node.arguments[1], level + 1)}"
        return text if level >= least else f"({text})"

    def term(self, term: Term) -> str:
        if isinstance(term, Variable):
            return term.name
        return self._literal(term) if isinstance(term, Literal) else self.name(self._short(term, 1))

    def _short(self, name: str, arity: int) -> str:
        return self._shorten(name, arity) if self._shorten else name

    def name(self, name: str) -> str:
        if _WORD(name) and not starts_a_variable(name) and name not in ("not", "forall"):
            return name
        for prefix, namespace in self._prefixes.items():
            if name.startswith(namespace) and _PREFIXED(
                short := f"{prefix}:{name[len(namespace) :]}"
            ):
                self._used.add(prefix)
                return short
        if _PREFIXED(name) and name.partition(":")[0] not in self._prefixes:
            return name
        if "://" in name and _IRI(f"<{name}>") and name.isprintable():
            return f"<{name}>"
        return spelling.quote(name, "'")

    def _literal(self, literal: Literal) -> str:
        is_numeral = _NUMBER(literal.text)
        # For people, a double or a boolean reads back with the same value, if not the same text.
        if self._shorten and is_numeral and literal.datatype == XSD + "double":
            return repr(float(literal.text))
        if self._shorten and literal in (Literal.of(True), Literal.of(False)):
            return literal.text
        if is_numeral and spelling.number(literal.text) == literal:
            return literal.text
        text = spelling.quote(literal.text, '"')
        if literal.language:
            return f"{text}@{literal.language}"
        return f"{text}^^{self.name(literal.datatype)}" if literal.datatype else text
