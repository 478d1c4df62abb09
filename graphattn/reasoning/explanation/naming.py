"""From ids and proofs to reasons that a person can read."""

from dataclasses import replace

import numpy as np

from graphattn.kg.names import Names
from graphattn.logic import Atom, Proof, Rule, Variable
from graphattn.logic.language.rule import Axiom
from graphattn.reasoning.explanation.chains import Triple
from graphattn.reasoning.explanation.result import RuleReason
from graphattn.reasoning.graph.index import forwards
from graphattn.reasoning.rules.mining import Counted
from graphattn.reasoning.rules.text import as_rule
from graphattn.reasoning.view import View
from graphattn.render import caption, fact, printable


class Naming:
    """Turns ids into names, and notes the short form of each in ``short``."""

    def __init__(self, view: View) -> None:
        self._view, self._graph, self._entities = view, view.graph, view.kg.entities
        self._relations = view.relations
        self._short_relations = Names(map(self._relations.short, range(len(self._relations))))
        self.short: dict[str, str] = {}

    def triple(self, edge: np.ndarray) -> Triple:
        """Of a (source, relation, target) in either direction."""
        head, relation, tail = forwards(edge[None], len(self._relations))[0].tolist()
        entities, relations = self._entities, self._relations
        for names, term in ((entities, head), (relations, relation), (entities, tail)):
            self.short[names[term]] = printable(names.short(term))
        return entities[head], relations[relation], entities[tail]

    def entity(self, entity: int) -> str:
        """For a sentence."""
        return caption(self._entities.short(entity), self._entities.label(entity))

    def relation(self, relation: int) -> str:
        return printable(self._short_relations[relation % len(self._relations)])

    def fact(self, edge: np.ndarray) -> str:
        return fact(*map(self.short.__getitem__, self.triple(edge)))

    def along(self, edges: list[int]) -> list[Triple]:
        return list(map(self.triple, self._graph.triples[self._graph.triple_of[edges]]))

    def proved(self, proof: Proof) -> RuleReason:
        """Its triples may have relations that the model does not know."""
        facts = self._view.entailment.facts
        triples = [(h, r, t) for h, r, t in proof.given() if isinstance(t, str)]
        for triple in triples:
            for names, name in zip((facts.entities, facts.relations) * 2, triple, strict=False):
                found = names.exact(name)
                short = name if found is None else names.short(found)
                self.short.setdefault(name, printable(short))
        rule = proof.rule or Rule(proof.fact, weight=proof.truth)  # A weak fact of the graph.
        text = proof._truths.program.show(replace(rule, axiom=Axiom()))
        return RuleReason(text, proof.truth, triples, proof=str(proof), axiom=proof.axiom or None)

    def path_rule(self, rule: Counted, edges: list[int], loops: set[int]) -> RuleReason:
        text = as_rule(rule.head, rule.body, rule.weight, self._short_relations, loops)
        return self._mined(text, rule, edges)

    def constant_rule(self, edge: np.ndarray, rule: Counted, body: int) -> RuleReason:
        """The rule from the graph's edge ``body`` to ``edge``, with a variable for their source."""
        graph, size = self._graph, len(self._relations)
        variable = Variable("X" if edge[1] < size else "Y")

        def atom(relation: int, constant: int) -> Atom:
            terms = variable, self._entities.short(constant)
            return Atom(
                self._short_relations[relation % size], terms[:: -1 if relation >= size else 1]
            )

        condition = atom(graph.relation[body], graph.target[body])
        return self._mined(Rule(atom(*edge[1:]), (condition,), weight=rule.weight), rule, [body])

    def rows_of(self, triples: list[Triple]) -> np.ndarray:
        """Where the graph has these."""
        names = self._entities, self._relations, self._entities
        ids = [list(map(Names.exact, names, triple)) for triple in triples]
        edges = self._graph.find(np.array([r for r in ids if None not in r], int).reshape(-1, 3))
        return self._graph.triple_of[edges[edges >= 0]]

    def _mined(self, rule: Rule, counted: Counted, edges: list[int]) -> RuleReason:
        counts = counted.support, counted.support / counted.pairs
        return RuleReason(
            str(rule), counted.weight, self.along(edges), *counts, sampled=counted.sampled
        )
