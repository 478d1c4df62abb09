"""The order in which rules run: each predicate is complete before anything negates or counts it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

import networkx as nx

from graphattn.errors import InputError
from graphattn.kg.names import local_name
from graphattn.kg.vocabulary import RDF_TYPE
from graphattn.logic.language.syntax import (
    HIDDEN,
    QUERIED_STATEMENT,
    STATEMENT,
    Atom,
    Signature,
    is_class,
    is_relation,
    located,
)

Reads = Sequence[tuple[Atom, str]]  # As `syntax.reads` gives them.


class Dependencies:
    """Which rules feed which. A rule is given as its head's signature and what it reads.

    ``p(X)`` is ``type(X, p)``. So a rule that derives ``type(X, C)`` for a variable ``C`` feeds
    every class, and a rule that reads it is fed by every class. ``rdf/3`` does the same for all
    classes and relations, except that a rule does not read the ``unseen`` ones through it.
    """

    def __init__(
        self,
        rules: Iterable[tuple[Signature, Reads]],
        type_relation: str = RDF_TYPE,
        unseen: Collection[Signature] = (),
    ) -> None:
        self._any_class = (type_relation, 2)
        self._unseen = unseen
        self.writers: dict[Signature, list[int]] = defaultdict(list)
        self._reads: dict[Signature, list[tuple[Atom, str]]] = defaultdict(list)
        for number, (head, reads) in enumerate(rules):
            self.writers[head].append(number)
            self._reads[head] += reads

    def sources(self, wanted: Signature) -> list[Signature]:
        """The heads whose facts an atom with this signature can match."""
        candidates = [wanted]
        if wanted in (STATEMENT, QUERIED_STATEMENT):
            unseen = self._unseen if wanted == STATEMENT else ()
            heads = (head for head in self.writers if is_class(head) or is_relation(head))
            candidates = [STATEMENT, *(head for head in heads if head not in unseen)]
        elif wanted == self._any_class:
            candidates += [STATEMENT, *filter(is_class, self.writers)]
        elif is_class(wanted):
            candidates += [STATEMENT, self._any_class]
        elif is_relation(wanted):
            candidates += [STATEMENT]
        return [head for head in candidates if head in self.writers]

    def heads_for(self, goals: Iterable[Signature]) -> set[Signature]:
        """The heads that can bear on ``goals``."""
        pending = list(goals)
        seen: set[Signature] = set()
        while pending:
            for head in set(self.sources(pending.pop())) - seen:
                seen.add(head)
                pending += (atom.signature for atom, _ in self._reads[head])
        return seen

    def needed_for(self, goals: Iterable[Signature]) -> list[int]:
        """The numbers of the rules that can bear on ``goals``."""
        return sorted(number for head in self.heads_for(goals) for number in self.writers[head])

    def fed_by(self, heads: Iterable[Signature]) -> set[Signature]:
        """These heads, and all that they bear on."""
        return {head for layer in nx.bfs_layers(self._graph, list(heads)) for head in layer}

    def strata(self) -> list[list[int]]:
        """Rule numbers in groups that recurse together, each after the groups that feed it."""
        for head, source, atom, why in self.cycles():
            path = nx.shortest_path(self._graph, head, source)[::-1]
            raise InputError(_cycle(atom, why, [head, *path]))
        return [sorted(n for head in heads for n in self.writers[head]) for heads in self._groups]

    def cycles(self) -> Iterable[tuple[Signature, Signature, Atom, str]]:
        """Each head that needs all facts of a source with which it recurses, where, and why."""
        for head, reads in self._reads.items():
            for atom, why in reads:
                for source in self.sources(atom.signature) if why else ():
                    if self.stratum_of[head] == self.stratum_of[source]:
                        yield head, source, atom, why

    @cached_property
    def stratum_of(self) -> dict[Signature, int]:
        return {head: number for number, heads in enumerate(self._groups) for head in heads}

    @cached_property
    def _groups(self) -> list[set[Signature]]:
        # Tarjan's algorithm finishes a component after all that it leads to.
        return list(nx.strongly_connected_components(self._graph))[::-1]

    @cached_property
    def _graph(self) -> "nx.DiGraph[Signature]":
        """An edge from each source to the head that reads it."""
        graph: nx.DiGraph[Signature] = nx.DiGraph()
        graph.add_nodes_from(self.writers)
        for head, reads in self._reads.items():
            for wanted in dict.fromkeys(atom.signature for atom, _ in reads):
                for source in self.sources(wanted):
                    graph.add_edge(source, head)
        return graph


def _cycle(atom: Atom, why: str, path: list[Signature]) -> str:
    shown = (name for name, arity in path if (name, arity) == STATEMENT or name[:1] != HIDDEN)
    names = [local_name(name.removeprefix(HIDDEN)) for name in shown]
    names = names if len(names) > 1 else names * 2
    if why == "negation":
        names[1] = f"\\+ {names[1]}"
        cure = "absence. Negate a predicate that is derived without this rule."
    else:
        cure = "total. For the least or greatest value, declare it like ':- table p(_, _, min).'"
    return located(
        atom.position,
        f"{why} runs through recursion: {' -> '.join(names)}. A predicate cannot depend on its own "
        + cure,
    )
