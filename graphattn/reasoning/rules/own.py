"""The rules that a user passes.

A path rule with a weight below 1 is applied once, like a mined one: thousands of those, chained to
a fixpoint, would derive nearly every pair. All other rules go through exact inference.
"""

import warnings
from collections.abc import Sequence

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names
from graphattn.logic import Rule, Rules
from graphattn.logic.engine.program import Program
from graphattn.reasoning.graph import Graph
from graphattn.reasoning.rules.paths import PathRules
from graphattn.reasoning.rules.text import as_path


class OwnRules:
    """``paths`` has the ids of the rules in ``path_sources``, and ``logic`` has the others."""

    def __init__(self, rules: Rules, relations: Names) -> None:
        self.rules, self._relations = rules, relations
        self.path_sources: list[Rule] = []
        paths, others = [], []
        for rule in rules:
            path = as_path(rule, relations) if rule.weight < 1 else None
            if path:
                paths.append(path)
                self.path_sources.append(rule)
            else:
                others.append(rule)
        self.paths, self.logic = PathRules.of(len(relations), paths), rules._with(others)

    def check(self, kg: KnowledgeGraph) -> None:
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
        predicted = {(name, 2) for name in self._relations}
        if not self.paths and not any(
            head and (head.signature in predicted or len(head.terms) == 1) for head in heads
        ):
            warnings.warn(
                "No rule concludes a relation of the graph, so none bears on a prediction. "
                "`graphattn infer` derives new relations.",
                stacklevel=2,
            )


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


def renumbered(triples: np.ndarray, names: Sequence[str], relations: Names) -> np.ndarray:
    """The triples with their relations' ids among ``relations``, or -1."""
    renamed = triples.copy()
    renamed[:, 1] = ids_among(names, relations)[triples[:, 1]]
    return renamed


def ids_among(names: Sequence[str], known: Names) -> np.ndarray:
    """The id of exactly each name, or -1."""
    return np.array([-1 if found is None else found for found in map(known.exact, names)], int)
