"""Rules as text that parses back to the same rules, whatever their names hold."""

import re
from collections.abc import Callable, Mapping

from graphattn.kg.literals import Literal
from graphattn.logic.language import spelling
from graphattn.logic.language.syntax import (
    Comparison,
    Condition,
    Rule,
    Term,
    Variable,
    starts_a_variable,
)

_WORD = re.compile(spelling.WORD).fullmatch
_PREFIX = re.compile(spelling.PREFIX).fullmatch
_PREFIXED = re.compile(spelling.PREFIXED).fullmatch
_IRI = re.compile(spelling.IRI).fullmatch
_NUMBER = re.compile(spelling.NUMBER).fullmatch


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

    def rule(self, rule: Rule) -> str:
        parts = []
        if rule.learned:
            parts.append(f"t({rule.weight!r}) ::")
        elif rule.weight != 1:
            parts.append(f"{rule.weight!r} ::")
        if rule.head is not None:
            parts.append(self.condition(rule.head))
        if rule.body:
            parts.append(":- " + ", ".join(map(self.condition, rule.body)))
        return " ".join(parts) + "."

    def condition(self, part: Condition) -> str:
        if isinstance(part, Comparison):
            return f"{self.term(part.left)} {part.operator} {self.term(part.right)}"
        name = self._short(*part.signature)
        # Before a bracket, a capital cannot start a variable.
        capitalised = part.terms and _WORD(name) and name[0].isupper()
        text = name if capitalised else self.name(name)
        if part.terms:
            text += f"({', '.join(map(self.term, part.terms))})"
        return f"\\+ {text}" if part.negated else text

    def term(self, term: Term) -> str:
        if isinstance(term, Variable):
            return term.name
        return self._literal(term) if isinstance(term, Literal) else self.name(self._short(term, 1))

    def _short(self, name: str, arity: int) -> str:
        return self._shorten(name, arity) if self._shorten else name

    def name(self, name: str) -> str:
        if _WORD(name) and not starts_a_variable(name) and name != "not":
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
        if _NUMBER(literal.text) and spelling.number(literal.text) == literal:
            return literal.text
        text = spelling.quote(literal.text, '"')
        if literal.language:
            return f"{text}@{literal.language}"
        return f"{text}^^{self.name(literal.datatype)}" if literal.datatype else text
