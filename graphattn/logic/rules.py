"""A set of rules: read, checked, combined and printed without a graph."""

from __future__ import annotations

import os
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from graphattn.files.atomic import write_text
from graphattn.files.source import open_source
from graphattn.kg import KnowledgeGraph
from graphattn.kg.graph import check_graph
from graphattn.kg.schema import Schema
from graphattn.kg.truths import check_min_truth
from graphattn.kg.vocabulary import OWL, RDFS
from graphattn.logic.language.parser import Parsed, parse_query, parse_rules
from graphattn.logic.language.printing import Printer
from graphattn.logic.language.rule_set import MAX_SIZE, RuleSet
from graphattn.logic.language.syntax import RDF
from graphattn.logic.ontology.translation import (
    chosen_kinds,
    concludes_equality,
    equality_rules,
    named_classes,
    translate,
    with_members,
)
from graphattn.logic.values.builtins import BUILTINS
from graphattn.render import Result, Table

if TYPE_CHECKING:
    from graphattn.logic.inference.facts import Facts
    from graphattn.logic.inference.questions import Answer, Violation
    from graphattn.logic.inference.truths import Truths


class Rules(RuleSet):
    """Datalog with weights, negation, arithmetic and constraints, in ProbLog's spelling.

    >>> rules = Rules.parse('''
    ...     ancestor(X, Y) :- parent(X, Y).
    ...     0.9 :: ancestor(X, Z) :- parent(X, Y), ancestor(Y, Z).
    ... ''')
    >>> kg = KnowledgeGraph.from_triples([("ann", "parent", "bo"), ("bo", "parent", "cy")])
    >>> rules.infer(kg).truth("ann", "ancestor", "cy")
    0.9

    It is a sequence of ``Rule`` that never changes, and ``str(rules)`` parses back to it.

    Attributes:
        prefixes: the namespace of each declared prefix.
        left_out: for rules from an ontology, how many axioms of each kind lie outside OWL 2 RL.
    """

    _has_equality: bool = False  # Whether owl:sameAs has its meaning, should a rule conclude it.

    @classmethod
    def parse(cls, text: str) -> Rules:
        return cls._of(parse_rules(text))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Rules:
        with open_source(path) as source:
            return cls._of(parse_rules(source.text(), source.name))

    @classmethod
    def _of(cls, parsed: Parsed) -> Rules:
        rules = cls(parsed.rules, prefixes=parsed.prefixes)
        rules._tables = tuple(dict.fromkeys(parsed.tables))
        rules._directives = tuple(parsed.directives)
        return rules

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write ``str(self)`` as UTF-8. A failure leaves the old file."""
        write_text(path, [f"{self}\n"])

    @classmethod
    def from_ontology(cls, kg: KnowledgeGraph, *, axioms: Iterable[str] | None = None) -> Rules:
        """The graph's RDFS and OWL axioms as rules, by the rule tables of OWL 2 RL.

        ``axioms`` narrows them to some of the kinds that the manual lists, such as ``"subclass"``.
        """
        check_graph(kg)
        translated, left_out = translate(kg, kinds := chosen_kinds(axioms))
        rules = cls(translated, prefixes={"rdfs": RDFS, "owl": OWL} | kg.prefixes)
        rules.left_out, rules._has_equality = left_out, "same-as" in kinds
        rules._declared = frozenset(
            atom.signature
            for rule in rules
            for atom in rule.atoms()
            if atom.signature not in BUILTINS and atom.signature != RDF
        )
        return rules

    def infer(
        self,
        kg: KnowledgeGraph | None = None,
        *,
        semiring: str = "exact",
        k: int | None = None,
        min_truth: float = 0.0,
        strict: bool = True,
        max_size: int = MAX_SIZE,
    ) -> Facts:
        """The graph with all that follows from it. A fact's truth is its probability.

        Args:
            kg: with None, the rules bring all facts themselves.
            semiring: ``"exact"`` gives ProbLog's numbers, and an estimate for a fact that is too
                costly. The others are those of ``RuleLayer``.
            k: how many proofs ``"top-k"`` keeps for each fact; 3 by default.
            min_truth: a fact that is less true can be asked for, but does not become a triple.
                Above 0, it also lets saved RDF state the weak facts that remain as plain triples.
            strict: with False, a predicate that the graph lacks is empty, and no error.
            max_size: refuse to derive more facts, or to weigh more ground rules, than this.
        """
        from graphattn.logic.inference.facts import Facts  # It loads Numba.

        check_min_truth(min_truth)
        truths = self._bound(kg, semiring, k, strict, max_size)
        truths.derive(truths.program.clauses)
        truths.program.check_called()
        return Facts(truths, min_truth, strict)

    def query(
        self,
        kg: KnowledgeGraph | None,
        text: str,
        *,
        semiring: str = "exact",
        k: int | None = None,
        strict: bool = True,
        max_size: int = MAX_SIZE,
    ) -> list[Answer]:
        """The answers of ``infer(kg).query(text)``, deriving only the facts that they need.

        >>> kg = KnowledgeGraph.from_triples([("ann", "age", 70), ("bo", "age", 40)])
        >>> Rules.parse("months(X, M) :- age(X, A), M is 12 * A.").query(kg, "months(bo, M)")
        [{'M': 480}]
        """
        from graphattn.logic.inference.on_demand import answers_on_demand  # It loads Numba.

        truths = self._bound(kg, semiring, k, strict, max_size)
        return answers_on_demand(truths, parse_query(text, self.prefixes), strict=strict)

    def unsatisfiable(self, kg: KnowledgeGraph) -> dict[str, Violation]:
        """The graph's classes that can have no member, each with the axiom that one would break.

        >>> rows = [("coral", "rdfs:subClassOf", "plant"), ("coral", "owl:disjointWith", "plant")]
        >>> kg = KnowledgeGraph.from_triples(rows)
        >>> list(Rules.from_ontology(kg).unsatisfiable(kg))
        ['coral']
        """
        axioms = self._with(rule for rule in self if rule.axiom)
        if all(rule.head for rule in axioms):
            return {}
        found: dict[str, Violation] = {}
        batches = [named_classes(schema := Schema(kg))]
        while batches:
            graph, classes = with_members(kg, schema, batch := batches.pop())
            may_hide = False  # A violation has one proof, though several classes may lead to it.
            for violation in axioms.infer(graph, strict=False).violations:
                members = [*{head for head, _, _ in violation.proof.given() if head in classes}]
                may_hide |= any(each not in violation.witnesses.values() for each in members)
                may_hide |= len(members) > 1
                if len(members) == 1:  # Two may be unable to exist together, and yet each alone.
                    found.setdefault(classes[members[0]], violation)
            rest = [name for name in batch if name not in found]
            if may_hide:
                batches += [rest] if rest != batch else [rest[::2], rest[1::2]]
        return dict(sorted(found.items()))

    def _bound(
        self, kg: KnowledgeGraph | None, semiring: str, k: int | None, strict: bool, max_size: int
    ) -> Truths:
        """The rules on this graph, before anything has been derived."""
        from graphattn.logic.binding.program import Program  # These load Numba.
        from graphattn.logic.inference.truths import Truths

        truths = Truths(Program(self, graph_or_empty(kg)), semiring, k, max_size)
        if strict:
            truths.program.check()
        return truths

    def __add__(self, more: Rules | str) -> Rules:
        if isinstance(more, str):
            more = Rules.parse(more)
        if not isinstance(more, Rules):
            return NotImplemented
        rules, has_equality = [*self, *more], self._has_equality or more._has_equality
        same_as = next(filter(concludes_equality, rules), None) if has_equality else None
        if same_as and same_as.head and not any(r.axiom.name == "eq-sym" for r in rules):
            rules += equality_rules(same_as.head.predicate)
        both = self._with(rules)
        both._has_equality = has_equality
        both._tables = tuple(dict.fromkeys((*self._tables, *more._tables)))
        both._directives = (*self._directives, *more._directives)
        both.prefixes = more.prefixes | self.prefixes
        both._declared |= more._declared
        for kind, count in more.left_out.items():
            both.left_out[kind] = both.left_out.get(kind, 0) + count
        return both

    def _repr_html_(self) -> str:
        text = Printer(self.prefixes).condition
        rows = [
            (
                f"{rule.weight:.4g}{' (learned)' * rule.learned}",
                "(never)" if rule.head is None else text(rule.head),
                ", ".join(map(text, rule.body)),
            )
            for rule in islice(self, 30)
        ]
        table = Table(dict.fromkeys(("weight", "then", "if"), "{}"), rows, len(self), headed=True)
        return Result([table], title=repr(self))._repr_html_()


def graph_or_empty(kg: KnowledgeGraph | None) -> KnowledgeGraph:
    kg = KnowledgeGraph([], [], []) if kg is None else kg
    check_graph(kg)
    return kg
