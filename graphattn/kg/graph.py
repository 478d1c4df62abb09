"""The knowledge graph: names, and statements as rows of ids."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from graphattn.errors import InputError
from graphattn.kg import rows as id_rows
from graphattn.kg.literals import Literal, Literals
from graphattn.kg.names import Names
from graphattn.kg.statements import BlankNodes, Collector, Statements, merge
from graphattn.kg.vocabulary import LABEL_PROPERTIES, TYPE_NAMES

if TYPE_CHECKING:
    import rdflib
    from torch import Tensor


class KnowledgeGraph:
    """Statements between entities (``triples``), and about their values (``attributes``).

    >>> kg = KnowledgeGraph.from_triples([("bo", "parent", "ann"), ("bo", "age", 61)])
    >>> kg.entities, kg.relations, kg.triples
    (['ann', 'bo'], ['parent'], tensor([[1, 0, 0]]))
    >>> kg.properties, kg.attributes, kg.literals[0].text
    (['age'], tensor([[1, 0, 0]]), '61')

    Attributes:
        triples: ``[T, 3]`` ids into ``entities``, ``relations`` and ``entities``.
        attributes: ``[A, 3]`` ids into ``entities``, ``properties`` and ``literals``.
        entities, relations, properties: names by id; ``.index(name)`` goes the other way. A
            predicate that is used with both entities and literals is in both of the last two.
        literals: the distinct values; ``literals.numbers`` has them as floats.
        prefixes: the namespace of each prefix that the source declared.

    Rows are distinct and sorted, and a graph never changes. ``load`` and the ``from_*`` methods
    sort the names too, so that ids do not depend on the order of the source.

    The constructor keeps the ids that it is given, which is how to grow a graph without
    renumbering it: pass ``[*kg.entities, "new"]`` and the old rows with the new, in any order.
    """

    def __init__(
        self,
        entities: Iterable[str],
        relations: Iterable[str],
        triples: ArrayLike,
        *,
        properties: Iterable[str] = (),
        literals: Iterable[Literal] = (),
        attributes: ArrayLike = (),
        prefixes: Mapping[str, str] | None = None,
    ) -> None:
        entities = _distinct(entities, "entities")
        relations = _distinct(relations, "relations")
        properties = _distinct(properties, "properties")
        self.prefixes = dict(prefixes or {})
        self.literals = literals if isinstance(literals, Literals) else Literals(literals)

        sizes = (len(entities), len(relations), len(entities))
        self._triples = id_rows.sorted_unique(id_rows.as_rows(triples, sizes, "triples"), sizes)
        sizes = (len(entities), len(properties), len(self.literals))
        attributes = id_rows.as_rows(attributes, sizes, "attributes")
        self._attributes = id_rows.sorted_unique(attributes, sizes)

        labels = partial(_labels, entities, properties, self.literals, self._attributes)
        names = partial(Names, prefixes=self.prefixes, labels=labels)
        self.entities = names(entities, kind="an entity")
        self.relations = names(relations, kind="a relation")
        self.properties = names(properties, kind="an attribute")

    @staticmethod
    def from_triples(
        rows: Iterable[Sequence[Any]], *, prefixes: Mapping[str, str] | None = None
    ) -> KnowledgeGraph:
        """From (head, relation, tail) names. A number or ``Literal`` as tail is an attribute."""
        collector = Collector()
        for head, relation, tail in rows:
            value = tail if isinstance(tail, str | Literal) else Literal.of(tail)
            collector.add(head, relation, value)
        return _from_parts([collector.finish(dict(prefixes or {}))])

    @staticmethod
    def from_rdflib(graph: rdflib.Graph) -> KnowledgeGraph:
        """From an rdflib ``Graph``, or a ``Dataset``, whose named graphs are merged."""
        from graphattn.kg.with_rdflib import statements_of

        return _from_parts([statements_of(graph, BlankNodes())])

    @property
    def triples(self) -> Tensor:
        return _tensor(self._triples)

    @property
    def attributes(self) -> Tensor:
        return _tensor(self._attributes)

    @property
    def type_relation(self) -> int | None:
        """The id of ``rdf:type``, which a table may spell ``rdf:type``, ``a`` or ``type``."""
        ids = map(self.relations.exact, TYPE_NAMES)
        return next((found for found in ids if found is not None), None)

    def locate(self, triples: ArrayLike) -> Tensor:
        """For ``[n, 3]`` ids, the ``[n]`` rows of ``self.triples`` that hold them, or -1."""
        sizes = (len(self.entities), len(self.relations), len(self.entities))
        wanted = id_rows.as_rows(triples, sizes, "triples")
        return _tensor(id_rows.positions(self._triples, wanted, sizes))

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(entities={len(self.entities)}, "
            f"relations={len(self.relations)}, triples={len(self._triples)}, "
            f"attributes={len(self._attributes)})"
        )


def _from_parts(parts: Sequence[Statements]) -> KnowledgeGraph:
    return KnowledgeGraph(**vars(merge(parts)))


def _tensor(array: np.ndarray) -> Tensor:
    import torch  # Here, so that reading, counting and converting files never wait for it.

    return torch.from_numpy(array)


def _distinct(names: Iterable[str], what: str) -> Sequence[str]:
    listed = list(names)
    if not isinstance(names, Names) and len(set(listed)) < len(listed):
        repeated, _ = Counter(listed).most_common(1)[0]
        raise InputError(f"{what} must be distinct, but {repeated!r} is there more than once.")
    return listed


def _labels(
    entities: Sequence[str], properties: Sequence[str], literals: Literals, attributes: np.ndarray
) -> Iterator[tuple[str, str]]:
    wanted = [i for i, name in enumerate(properties) if name in LABEL_PROPERTIES]
    for subject, _, literal in attributes[np.isin(attributes[:, 1], wanted)].tolist():
        yield entities[subject], literals[literal].text
