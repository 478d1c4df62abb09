"""The order in which rules run: each predicate is complete before anything negates it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import networkx as nx

from graphattn.errors import InputError
from graphattn.kg.names import local_name
from graphattn.kg.vocabulary import RDF_TYPE
from graphattn.logic.language.syntax import HIDDEN, Atom, Rule, Signature, is_class, located


class Dependencies:
    """Which rules feed which.

    ``p(X)`` is ``type(X, p)``. So a rule that derives ``type(X, C)`` for a variable ``C`` feeds
    every class, and a rule that reads it is fed by every class.
    """

    def __init__(self, rules: Sequence[Rule], type_relation: str = RDF_TYPE) -> None:
        self._rules = rules
        self._any_class = (type_relation, 2)
        self._writers: dict[Signature, list[int]] = defaultdict(list)
        for number, rule in enumerate(rules):
            if rule.head is not None:
                self._writers[rule.head.signature].append(number)

    def sources(self, wanted: Signature) -> list[Signature]:
        """The heads whose facts an atom with this signature can match."""
        if wanted == self._any_class:
            return [head for head in self._writers if head == wanted or is_class(head)]
        candidates = (wanted, self._any_class) if is_class(wanted) else (wanted,)
        return [head for head in candidates if head in self._writers]

    def needed_for(self, goals: Iterable[Signature]) -> list[int]:
        """The numbers of the rules that can bear on ``goals``."""
        pending = list(goals)
        seen: set[Signature] = set()
        while pending:
            for head in set(self.sources(pending.pop())) - seen:
                seen.add(head)
                pending += (atom.signature for atom in self._conditions(head))
        return sorted(number for head in seen for number in self._writers[head])

    def strata(self) -> list[list[int]]:
        """Rule numbers in groups that recurse together, each after the groups that feed it."""
        graph = nx.DiGraph()
        graph.add_nodes_from(self._writers)
        negations = []
        for head in self._writers:
            for atom in self._conditions(head):
                for source in self.sources(atom.signature):
                    graph.add_edge(head, source)
                    if atom.negated:
                        negations.append((head, source, atom))
        condensed = nx.condensation(graph)
        group_of = condensed.graph["mapping"]
        for head, source, atom in negations:
            if group_of[head] == group_of[source]:
                raise InputError(_cycle(atom, [head, *nx.shortest_path(graph, source, head)]))
        groups = (condensed.nodes[group]["members"] for group in nx.topological_sort(condensed))
        return [sorted(n for head in heads for n in self._writers[head]) for heads in groups][::-1]

    def _conditions(self, head: Signature) -> Iterable[Atom]:
        bodies = (self._rules[number].body for number in self._writers[head])
        return (part for body in bodies for part in body if isinstance(part, Atom))


def _cycle(negated: Atom, path: list[Signature]) -> str:
    names = [local_name(name) for name, _ in path if not name.startswith(HIDDEN)]
    cycle = " -> ".join([names[0], f"\\+ {names[1]}", *names[2:]])
    return located(
        negated.position,
        f"negation runs through recursion: {cycle}. A predicate cannot depend on its own "
        "absence. Negate a predicate that is derived without this rule.",
    )
