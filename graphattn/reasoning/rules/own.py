"""The rules that a user passes.

A path rule with a weight below 1 is applied once, like a mined one: thousands of those, chained to
a fixpoint, would derive nearly every pair. All other rules go through exact inference.
"""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names
from graphattn.logic import Atom, Rule, Rules
from graphattn.logic.engine.program import Program
from graphattn.reasoning.graph import Graph, renumbered
from graphattn.reasoning.rules.paths import PathRules
from graphattn.reasoning.rules.text import as_path


class OwnRules(NamedTuple):
    paths: PathRules
    logic: Rules

    @staticmethod
    def of(rules: Rules, kg: KnowledgeGraph, relations: Names) -> "OwnRules":
        rules = rules._with(_in_full(rule, kg) for rule in rules)
        paths = [as_path(rule, relations) if rule.weight < 1 else None for rule in rules]
        others = rules._with(rule for rule, path in zip(rules, paths, strict=True) if not path)
        return OwnRules(PathRules.of(len(relations), list(filter(None, paths))), others)

    def check(self, kg: KnowledgeGraph, relations: Names) -> None:
        """Raise for a name that ``kg`` lacks, and warn of rules that cannot bear on a score."""
        if not self.logic:
            return
        program = Program(self.logic, kg)
        program.check()
        heads = [clause.resolved.head for clause in program.clauses]
        if None in heads:
            warnings.warn(
                "Constraints have no effect on predictions. `graphattn infer` checks them.",
                stacklevel=2,
            )
        predicted = {(name, 2) for name in relations}
        if not self.paths and not any(
            head and (head.signature in predicted or len(head.terms) == 1) for head in heads
        ):
            warnings.warn(
                "No rule concludes a relation of the graph, so none bears on a prediction. "
                "`graphattn infer` derives new relations.",
                stacklevel=2,
            )


def _in_full(rule: Rule, kg: KnowledgeGraph) -> Rule:
    """With the predicates' full names, since another graph may lack a relation, label or prefix."""
    by_arity = {1: [kg.entities], 2: [kg.relations, kg.properties]}

    def full(atom: Atom) -> Atom:
        kinds = by_arity.get(len(atom.terms), [])
        found = {names[i] for names in kinds for i in names.matches(atom.predicate)}
        return replace(atom, predicate=found.pop()) if len(found) == 1 else atom

    body = tuple(full(part) if isinstance(part, Atom) else part for part in rule.body)
    return replace(rule, head=rule.head and full(rule.head), body=body)


class Derived:
    """What exact inference concludes from a graph, in the ids of the model's relations."""

    def __init__(self, rules: Rules, kg: KnowledgeGraph, relations: Names) -> None:
        self.facts = rules.infer(kg, strict=False)
        triples = renumbered(self.facts._triples, self.facts.relations, relations)
        usable = (triples[:, 1] >= 0) & (triples[:, ::2] < len(kg.entities)).all(1)
        self._graph = Graph(triples[usable], len(kg.entities), len(relations))
        self._truth = self.facts.triple_truth.numpy()[usable]

    def truths(self, queries: np.ndarray) -> np.ndarray:
        """``[B, N]``"""
        graph = self._graph
        truths = np.zeros((len(queries), graph.num_entities), np.float32)
        row, edge = graph.edges_for(queries)
        truths[row, graph.target[edge]] = self._truth[graph.triple_of[edge]]
        return truths
