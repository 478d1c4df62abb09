"""The knowledge graph: names, and statements as rows of ids."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from graphattn.errors import InputError
from graphattn.files.atomic import FilePath as Path
from graphattn.kg import rows as id_rows
from graphattn.kg.convert.with_rows import from_rows
from graphattn.kg.formats import format_named
from graphattn.kg.iris import as_names
from graphattn.kg.literals import Literal, Literals
from graphattn.kg.names import Names
from graphattn.kg.read.options import MAX_DEPTH, MAX_EXPANSION, Options
from graphattn.kg.statements import Statement, Statements, Truth, merge
from graphattn.kg.summary import summary
from graphattn.kg.vocabulary import LABEL_PROPERTIES, TYPE_NAMES
from graphattn.kg.weak import described, undescribed

if TYPE_CHECKING:
    import networkx
    import rdflib
    from torch import Tensor, dtype
    from torch_geometric.data import Data, HeteroData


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
        graphs: the statements of each named graph, spelled out; "" is the default graph. Empty if
            the source has none. Only saving looks at it: the tensors hold the union.
        weak: the ``probability`` of each statement that is not certain. Those are among the rows,
            and rules and saved files keep their numbers.

    Rows are distinct and sorted; clone the tensors before editing them. Loading sorts the names
    too, so that ids do not depend on the order of the source.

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
        graphs: Mapping[str, list[Statement]] | None = None,
        weak: Mapping[Statement, Truth] | None = None,
    ) -> None:
        self._weak = dict(weak or {})
        entities = _distinct(entities, "entities")
        relations = _distinct(relations, "relations")
        properties = _distinct(properties, "properties")
        self.prefixes, self.graphs = dict(prefixes or {}), dict(graphs or {})
        self.literals = literals if isinstance(literals, Literals) else Literals(literals)
        _check_all(self.literals, Literal, "literals", "Literals, such as Literal.of(7)")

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
    def load(
        *paths: Path | Iterable[Path],
        format: str | None = None,
        columns: Sequence[str | int] | None = None,
        encoding: str | None = None,
        parser: str = "auto",
        contexts: Mapping[str, Path] | None = None,
        max_bytes: int | None = None,
        max_depth: int = MAX_DEPTH,
        max_expansion: float = MAX_EXPANSION,
    ) -> KnowledgeGraph:
        """The union of RDF files and tables of triples, plain or compressed. Nothing is fetched.

        Args:
            format: A suffix such as ``"ttl"``, to override what the content suggests.
            columns: A table's head, relation and tail: each a name in its header, or a number
                from 1.
            encoding: A name such as ``"cp1252"``, to override what the bytes suggest.
            parser: ``"oxigraph"`` reads RDF/XML faster than rdflib, but not all of it.
            contexts: A local file for each URL that JSON-LD names as a context.
            max_bytes: What a file may decompress to. By default, 64 MiB plus 200 times its size.
            max_depth: How deep brackets, XML elements or JSON values may nest; 1,000 at most.
            max_expansion: XML entities may add a million characters plus this many times the
                document's length.
        """
        from graphattn.kg.read.load import read_files

        options = Options(
            parser, contexts or {}, max_bytes, max_depth, max_expansion, columns, encoding
        )
        chosen = None if format is None else format_named(format)
        return _from_parts(read_files(_listed(paths), chosen, options))

    @staticmethod
    def from_triples(
        rows: Iterable[Sequence[Any]], *, prefixes: Mapping[str, str] | None = None
    ) -> KnowledgeGraph:
        """From (head, relation, tail) names. A number or ``Literal`` as tail is an attribute.

        Where the head is an integer, an integer tail names an entity as well.
        """
        return _from_parts([from_rows(rows, dict(prefixes or {}))])

    @staticmethod
    def from_rdflib(graph: rdflib.Graph) -> KnowledgeGraph:
        """From an rdflib ``Graph``, or a ``Dataset`` with its named graphs."""
        from graphattn.kg.convert.with_rdflib import from_rdflib

        return _from_parts([undescribed(as_names(from_rdflib(graph)))])

    @staticmethod
    def from_networkx(graph: networkx.Graph, *, relation: str = "relation") -> KnowledgeGraph:
        """From any networkx graph; an undirected edge becomes two triples.

        An edge's relation is its attribute ``relation``, else its key if that is text, else
        ``"edge"``. The numbers and texts on a node become its attributes.
        """
        from graphattn.kg.convert.with_networkx import from_networkx

        return _from_parts([from_networkx(graph, relation)])

    @staticmethod
    def from_data(data: Data | HeteroData) -> KnowledgeGraph:
        """From PyG, with the names that ``to_data`` or ``to_hetero_data`` left, or else numbers.

        For a ``Data``, entity ``n`` is its node ``n``, so its other tensors stay aligned.
        """
        from graphattn.kg.convert.from_pyg import from_data

        return KnowledgeGraph(**vars(from_data(data)))

    @property
    def triples(self) -> Tensor:
        return _tensor(self._triples)

    @property
    def attributes(self) -> Tensor:
        return _tensor(self._attributes)

    @property
    def triple_array(self) -> np.ndarray:
        """``triples`` as NumPy: the same memory, with no wait for torch to load."""
        return self._triples

    @property
    def attribute_array(self) -> np.ndarray:
        """``attributes`` as NumPy."""
        return self._attributes

    @property
    def weak(self) -> Mapping[Statement, Truth]:
        return self._weak

    @cached_property
    def triple_truth(self) -> Tensor:
        """``[T]`` float64: the probability of each of ``triples``."""
        truths, size = self._row_truths, len(self._triples)
        return _tensor(np.ones(size) if truths is None else truths[0][:size].copy())

    @cached_property
    def _row_truths(self) -> tuple[np.ndarray, np.ndarray] | None:
        """For the triples, then the attributes: probabilities, and which are approximate."""
        if not self._weak:
            return None
        truths = np.array([self._weak.get(row, (1, 0, 0)) for row in self._spelled(slice(None))])
        return truths.reshape(-1, 3)[:, 0].astype(float), truths.reshape(-1, 3)[:, 1] > 0

    def _spelled(self, rows: slice | np.ndarray) -> Iterator[Statement]:
        """Some of the triples and, numbered after those, of the attributes."""
        predicates, objects = [*self.relations, *self.properties], [*self.entities, *self.literals]
        offsets, subjects = np.array([0, len(self.relations), len(self.entities)]), self.entities[:]
        ids = np.concatenate([self._triples, self._attributes + offsets])[rows]
        return ((subjects[s], predicates[p], objects[o]) for s, p, o in ids.tolist())

    @property
    def type_relation(self) -> int | None:
        """The id of ``rdf:type``, which a table may spell ``rdf:type``, ``a`` or ``type``."""
        ids = map(self.relations.exact, TYPE_NAMES)
        return next((found for found in ids if found is not None), None)

    def numbers(
        self, name: str, *, fill: float = 0.0, dtype: dtype | None = None
    ) -> tuple[Tensor, Tensor]:
        """``(values, mask)``, both ``[N]``: each entity's number under an attribute or relation.

        ``mask`` is False, and the value ``fill``, where there is no finite number. Several are
        averaged. Text that spells a number counts, so this reads a table's numbers too.

        >>> rows = [("Eiger", "elevation", 3967), ("Eiger", "in", "Alps")]
        >>> KnowledgeGraph.from_triples(rows).numbers("elevation")
        (tensor([   0., 3967.]), tensor([False,  True]))
        """
        from graphattn.kg.convert.node_values import as_tensors, numbers_named

        return as_tensors(numbers_named(self, name), fill, dtype)

    def to_data(
        self, *, numbers: Iterable[str] | None = None, fill: float = nan, dtype: dtype | None = None
    ) -> Data:
        """A PyG graph whose node ``n`` is entity ``n`` and whose edge ``e`` is triple ``e``.

        It has ``edge_index`` (head to tail), ``edge_type`` and ``node_name``, and for each numeric
        attribute, or each of ``numbers``, two tensors such as ``elevation`` and ``elevation_mask``.
        A missing number is ``fill``.
        """
        from graphattn.kg.convert.to_pyg import to_data

        return to_data(self, numbers, fill, dtype)

    def to_hetero_data(
        self, *, numbers: Iterable[str] | None = None, fill: float = nan, dtype: dtype | None = None
    ) -> HeteroData:
        """Like ``to_data``, with an entity's rarest class as its node type, or else ``"entity"``.

        Each type's ``entity_id`` holds its nodes' ids in this graph.
        """
        from graphattn.kg.convert.to_pyg import to_hetero_data

        return to_hetero_data(self, numbers, fill, dtype)

    def to_networkx(self) -> networkx.MultiDiGraph:
        """Nodes are names, with attributes as Python values; an edge's key is its ``relation``."""
        from graphattn.kg.convert.with_networkx import to_networkx

        return to_networkx(self._statements())

    def to_rdflib(self) -> rdflib.Graph:
        """Every statement, each literal as written. Other names become ``urn:graphattn:`` IRIs."""
        from graphattn.kg.convert.with_rdflib import to_rdflib

        return to_rdflib(described(self._statements()))

    def save(self, path: Path, *, format: str | None = None) -> None:
        """Write in the format and compression that the suffix names. A failure changes no file."""
        from graphattn.kg.write.save import save

        save(self._statements(), path, format)

    def _statements(self) -> Statements:
        rows = self._spelled(slice(None)) if self.weak else ()
        weak = {row: self.weak[row] for row in rows if row in self.weak}
        links = list(self.entities), list(self.relations), self._triples
        values = list(self.properties), list(self.literals), self._attributes
        return Statements(*links, *values, self.prefixes, self.graphs, weak)

    def _repr_html_(self) -> str:
        return summary(self)._repr_html_()

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(entities={len(self.entities)}, "
            f"relations={len(self.relations)}, triples={len(self._triples)}, "
            f"attributes={len(self._attributes)})"
        )


def check_graph(kg: object) -> None:
    if not isinstance(kg, KnowledgeGraph):
        raise InputError(
            f"kg must be a KnowledgeGraph, but is a {type(kg).__name__}. Use KnowledgeGraph.load "
            "or one of its from_* methods."
        )


def _from_parts(parts: Sequence[Statements]) -> KnowledgeGraph:
    return KnowledgeGraph(**vars(merge(parts)))


def _listed(arguments: Iterable[Any]) -> list[Path]:
    paths = [
        path
        for each in arguments
        for path in (each if isinstance(each, list | tuple | set | Iterator) else [each])
    ]
    if not paths:
        raise InputError("There is no file to load. Pass one path or more.")
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"Expected the path of a file, but got a {type(path).__name__}.")
    return paths


def _tensor(array: np.ndarray) -> Tensor:
    import torch  # Here, so that reading, counting and converting files never wait for it.

    return torch.from_numpy(array)


def _distinct(names: Iterable[str], what: str) -> Sequence[str]:
    listed = list(names)
    if isinstance(names, Names):
        return listed
    _check_all(listed, str, what, "text")
    if len(set(listed)) < len(listed):
        repeated, _ = Counter(listed).most_common(1)[0]
        raise InputError(f"{what} must be distinct, but {repeated!r} is there more than once.")
    return listed


def _check_all(items: Sequence[object], kind: type, what: str, wanted: str) -> None:
    if not all(issubclass(each, kind) for each in set(map(type, items))):
        odd = next(item for item in items if not isinstance(item, kind))
        raise InputError(f"{what} must hold {wanted}, but one is {odd!r:.60}.")


def _labels(
    entities: Sequence[str], properties: Sequence[str], literals: Literals, attributes: np.ndarray
) -> Iterator[tuple[str, str]]:
    wanted = [i for i, name in enumerate(properties) if name in LABEL_PROPERTIES]
    rows = attributes[np.isin(attributes[:, 1], wanted)].tolist()
    found = [(entities[subject], literals[literal]) for subject, _, literal in rows]
    found.sort(key=lambda pair: pair[1].language.partition("-")[0].lower() not in ("", "en"))
    return ((name, label.text) for name, label in found)
