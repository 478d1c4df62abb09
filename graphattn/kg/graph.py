"""The knowledge graph: names, and statements as rows of ids."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property, partial
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from graphattn import render
from graphattn.errors import InputError
from graphattn.files.atomic import FilePath as Path
from graphattn.files.frame import is_frame
from graphattn.kg import rows as id_rows
from graphattn.kg import truths as id_truths
from graphattn.kg.convert.with_rows import from_rows
from graphattn.kg.formats import format_named
from graphattn.kg.iris import as_names
from graphattn.kg.labels import Labelling
from graphattn.kg.literals import Literal, Literals
from graphattn.kg.names import Names
from graphattn.kg.read.options import MAX_DEPTH, MAX_EXPANSION, Columns, Options
from graphattn.kg.statements import KINDS, Statement, Statements, merge
from graphattn.kg.summary import summary
from graphattn.kg.truths import CERTAIN, MIN_TRUTH, TRUTH, Truth, or_certain, truth_column
from graphattn.kg.vocabulary import TYPE_NAMES
from graphattn.kg.weak import described, undescribed

if TYPE_CHECKING:
    import networkx
    import pandas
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
        triple_array, attribute_array: the same memory as NumPy, with no wait for torch to load.
        entities, relations, properties: names by id; ``.index(name)`` goes the other way. A
            predicate that is used with both entities and literals is in both of the last two.
        literals: the distinct values; ``literals.numbers`` has them as floats.
        prefixes: the namespace of each prefix that the source declared.
        graphs: the statements of each named graph, spelled out; "" is the default graph. Empty if
            the source has none. Only saving looks at it: the tensors hold the union.
        name_properties: the properties that hold labels, before the standard ones.
        triple_truth: ``[T]``, the probability of each triple. Below 1, a statement is weak.
        weak: the ``probability`` of each weak statement, by its names.
        false_triples, false_attributes: the statements of probability 0, as ids. They are known
            to be false, and are never among ``triples`` or ``attributes``.
        confirmed_triples, confirmed_attributes: those that a review accepts. A review is a table
            with the probability 1 or 0 in each row.

    Rows are distinct and sorted; clone the tensors before editing them. Loading sorts the names
    too, so that ids do not depend on the order of the source.

    The constructor keeps the ids that it is given, which is how to grow a graph without
    renumbering it: pass ``[*kg.entities, "new"]`` and the old rows with the new, in any order.
    ``truths`` has a probability for each of the given triples, and then for each attribute.
    """

    # The column of truths, for the triples and then the attributes. None if all are certain.
    _row_truths: np.ndarray | None = None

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
        truths: ArrayLike | None = None,
        false_triples: ArrayLike = (),
        false_attributes: ArrayLike = (),
        confirmed_triples: ArrayLike = (),
        confirmed_attributes: ArrayLike = (),
        name_properties: Iterable[str] = (),
    ) -> None:
        entities = _distinct(entities, "entities")
        relations = _distinct(relations, "relations")
        properties = _distinct(properties, "properties")
        self.prefixes, self.graphs = dict(prefixes or {}), dict(graphs or {})
        self.literals = literals if isinstance(literals, Literals) else Literals(literals)
        _check_all(self.literals, Literal, "literals", "Literals, such as Literal.of(7)")

        link_sizes = (len(entities), len(relations), len(entities))
        value_sizes = (len(entities), len(properties), len(self.literals))
        links = id_rows.as_rows(triples, link_sizes, "triples")
        values = id_rows.as_rows(attributes, value_sizes, "attributes")
        if weak:
            rows = _spelled((entities, relations, properties, self.literals), links, values)
            truths = np.array([weak.get(row, CERTAIN) for row in rows], TRUTH)
        given: Sequence[np.ndarray | None] = None, None
        if truths is not None:
            given = np.split(id_truths.checked(truths, len(links) + len(values)), [len(links)])
        links, of_triples, self.false_triples = _settled(links, given[0], false_triples, link_sizes)
        values, of_attributes, self.false_attributes = _settled(
            values, given[1], false_attributes, value_sizes
        )
        self.triple_array, self.attribute_array = links, values
        self.confirmed_triples = _confirmed(confirmed_triples, links, link_sizes)
        self.confirmed_attributes = _confirmed(confirmed_attributes, values, value_sizes)
        if of_triples is not None and of_attributes is not None:
            links = links[of_triples["probability"] >= MIN_TRUTH]
            values = values[of_attributes["probability"] >= MIN_TRUTH]
            both = np.concatenate([of_triples, of_attributes])
            self._row_truths = both if id_truths.are_weak(both).any() else None

        self.name_properties = list(name_properties)
        labels = Labelling(
            entities, relations, links, properties, self.literals, values, self.name_properties
        )
        names = partial(Names, prefixes=self.prefixes, labels=labels)
        self.entities = names(entities, kind="an entity")
        self.relations = names(relations, kind="a relation")
        self.properties = names(properties, kind="an attribute")

    @staticmethod
    def load(
        *paths: Path | pandas.DataFrame | Iterable[Path | pandas.DataFrame],
        format: str | None = None,
        columns: Columns | None = None,
        name_properties: Iterable[str] = (),
        encoding: str | None = None,
        parser: str = "auto",
        contexts: Mapping[str, Path] | None = None,
        max_bytes: int | None = None,
        max_depth: int = MAX_DEPTH,
        max_expansion: float = MAX_EXPANSION,
    ) -> KnowledgeGraph:
        """The union of RDF files, tables and data frames of edges or nodes. Nothing is fetched.

        Args:
            format: A suffix such as ``"ttl"``, to override what the content suggests.
            columns: A table's ``head``, ``relation``, ``tail`` and ``probability``, listed in that
                order or mapped from those roles: each a name in its header, or a number from 1.
            name_properties: The properties that hold labels, the best first.
            encoding: A name such as ``"cp1252"``, to override what the bytes suggest.
            parser: ``"oxigraph"`` reads RDF/XML faster than rdflib, but not all of it.
            contexts: A local file for each URL that JSON-LD names as a context.
            max_bytes: What a file may decompress to. By default, 64 MiB plus 200 times its size.
            max_depth: How deep brackets, XML elements or JSON values may nest; 1,000 at most.
            max_expansion: XML entities may add a million characters plus this many times the
                document's length.
        """
        from graphattn.kg.read.load import read_files

        naming = [name_properties] if isinstance(name_properties, str) else list(name_properties)
        limits = max_bytes, max_depth, max_expansion
        options = Options(parser, contexts or {}, *limits, columns, encoding, naming)
        chosen = None if format is None else format_named(format)
        return _from_parts(read_files(_listed(paths), chosen, options), naming)

    @staticmethod
    def from_triples(
        rows: Iterable[Sequence[Any]],
        *,
        prefixes: Mapping[str, str] | None = None,
        columns: Columns | None = None,
    ) -> KnowledgeGraph:
        """From (head, relation, tail) names. A number or ``Literal`` as tail is an attribute.

        Where the head is an integer, an integer tail names an entity as well. A data frame is read
        as ``load`` reads it, with ``columns``.
        """
        if is_frame(rows):
            from graphattn.kg.read.load import read_files

            (found,) = read_files([rows], None, Options(columns=columns))
            return _from_parts([replace(found, prefixes=dict(prefixes or {}))])
        if columns is not None:
            raise InputError("columns is for a data frame. Put each row's names in order instead.")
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
        ``"edge"``. Its ``probability`` or ``confidence`` is the triple's. The numbers and texts on
        a node become its attributes.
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
        return _tensor(self.triple_array)

    @property
    def attributes(self) -> Tensor:
        return _tensor(self.attribute_array)

    @cached_property
    def triple_truth_array(self) -> np.ndarray:
        """``triple_truth`` as NumPy."""
        return self._probabilities(0, len(self.triple_array))

    @cached_property
    def attribute_truth_array(self) -> np.ndarray:
        """``[A]`` float64: the probability of each of ``attributes``."""
        return self._probabilities(len(self.triple_array), len(self.attribute_array))

    def _probabilities(self, start: int, size: int) -> np.ndarray:
        truths = self._row_truths
        return np.ones(size) if truths is None else truths["probability"][start:][:size].copy()

    @property
    def triple_truth(self) -> Tensor:
        """``[T]`` float64: the probability of each of ``triples``."""
        return _tensor(self.triple_truth_array)

    @cached_property
    def weak(self) -> Mapping[Statement, Truth]:
        """The truth of each statement that is not certain, by its names."""
        if self._row_truths is None:
            return {}
        is_weak, size = id_truths.are_weak(self._row_truths), len(self.triple_array)
        links, values = self.triple_array[is_weak[:size]], self.attribute_array[is_weak[size:]]
        rows = _spelled([getattr(self, kind) for kind in KINDS], links, values)
        return dict(zip(rows, map(Truth._make, self._row_truths[is_weak].tolist()), strict=True))

    def with_triples(
        self,
        triples: ArrayLike,
        truth: ArrayLike | None = None,
        *,
        entities: Iterable[str] | None = None,
        relations: Iterable[str] | None = None,
    ) -> KnowledgeGraph:
        """A graph with these triples, and the same ids, attributes and false statements.

        Without ``truth``, a triple keeps the probability that it has here, and a new one has 1.
        ``entities`` and ``relations`` are this graph's names, followed by any new ones.
        """
        entities = _extending(self.entities, entities, "entities")
        relations = _extending(self.relations, relations, "relations")
        rows = id_rows.as_rows(triples, (len(entities), len(relations), len(entities)), "triples")
        truths = None
        if truth is not None or self._row_truths is not None:
            own = or_certain(self._row_truths, len(self.triple_array) + len(self.attribute_array))
            if truth is None:  # A new triple is at position -1.
                truth = np.append(own, truth_column([1]))[id_rows.find(rows, self.triple_array)]
            given = id_truths.checked(truth, len(rows))
            truths = np.concatenate([given, own[len(self.triple_array) :]])
        return self._with(entities=entities, relations=relations, triples=rows, truths=truths)

    def likely(self, min_truth: float = MIN_TRUTH) -> KnowledgeGraph:
        """The same ids, with only the statements from ``min_truth`` up, which are now certain."""
        id_truths.check_min_truth(min_truth)
        if self._row_truths is None:
            return self
        triples = self.triple_array[self.triple_truth_array >= min_truth]
        attributes = self.attribute_array[self.attribute_truth_array >= min_truth]
        return self._with(triples=triples, attributes=attributes, truths=None)

    def _with(self, **changed: Any) -> KnowledgeGraph:
        """The graph with some of its constructor's arguments changed."""
        return KnowledgeGraph(**self._arguments() | changed)

    def _arguments(self) -> dict[str, Any]:
        """What the constructor takes to make this graph again. Nothing is copied."""
        held_as = dict(triples="triple_array", attributes="attribute_array", truths="_row_truths")
        return {f.name: getattr(self, held_as.get(f.name, f.name)) for f in fields(Statements)}

    @property
    def type_relation(self) -> int | None:
        """The id of ``rdf:type``, which a table may spell ``rdf:type``, ``a`` or ``type``."""
        ids = map(self.relations.exact, TYPE_NAMES)
        return next((found for found in ids if found is not None), None)

    def numbers(
        self,
        name: str,
        *,
        fill: float = 0.0,
        dtype: dtype | None = None,
        min_truth: float = MIN_TRUTH,
    ) -> tuple[Tensor, Tensor]:
        """``(values, mask)``, both ``[N]``: each entity's number under an attribute or relation.

        ``mask`` is False, and the value ``fill``, where there is no finite number. Several are
        averaged. Text that spells a number counts, so this reads a table's numbers too. A weak
        statement counts from ``min_truth`` up.

        >>> rows = [("Eiger", "elevation", 3967), ("Eiger", "in", "Alps")]
        >>> KnowledgeGraph.from_triples(rows).numbers("elevation")
        (tensor([   0., 3967.]), tensor([False,  True]))
        """
        from graphattn.kg.convert.node_values import as_tensors, numbers_named

        return as_tensors(numbers_named(self.likely(min_truth), name), fill, dtype)

    def to_data(
        self,
        *,
        numbers: Iterable[str] | None = None,
        fill: float = nan,
        dtype: dtype | None = None,
        min_truth: float = MIN_TRUTH,
    ) -> Data:
        """A PyG graph whose node ``n`` is entity ``n`` and whose edge ``e`` is triple ``e``.

        It has ``edge_index`` (head to tail), ``edge_type`` and ``node_name``, and for each numeric
        attribute, or each of ``numbers``, two tensors such as ``elevation`` and ``elevation_mask``.
        A missing number is ``fill``, and a weak one counts from ``min_truth`` up. If the graph has
        weak statements, ``edge_truth`` has each edge's probability.
        """
        from graphattn.kg.convert.to_pyg import to_data

        return to_data(self, self.likely(min_truth), numbers, fill, dtype)

    def to_hetero_data(
        self,
        *,
        numbers: Iterable[str] | None = None,
        fill: float = nan,
        dtype: dtype | None = None,
        min_truth: float = MIN_TRUTH,
    ) -> HeteroData:
        """Like ``to_data``, with an entity's rarest class as its node type, or else ``"entity"``.

        Each type's ``entity_id`` holds its nodes' ids in this graph.
        """
        from graphattn.kg.convert.to_pyg import to_hetero_data

        return to_hetero_data(self, self.likely(min_truth), numbers, fill, dtype)

    def to_networkx(self, *, min_truth: float = MIN_TRUTH) -> networkx.MultiDiGraph:
        """Nodes are names, with attributes as Python values; an edge's key is its ``relation``.

        If the graph has weak statements, each edge has a ``probability``. A weak attribute counts
        from ``min_truth`` up.
        """
        from graphattn.kg.convert.with_networkx import to_networkx

        return to_networkx(self, self.likely(min_truth))

    def to_rdflib(self) -> rdflib.Graph:
        """Every statement, each literal as written. Other names become ``urn:graphattn:`` IRIs."""
        from graphattn.kg.convert.with_rdflib import to_rdflib

        return to_rdflib(described(self._statements()))

    def save(self, path: Path, *, format: str | None = None) -> None:
        """Write in the format and compression that the suffix names. A failure changes no file."""
        from graphattn.kg.write.save import save

        save(self._statements(), path, format)

    def _statements(self) -> Statements:
        """All that the graph holds, the false statements too."""
        triples, attributes, truths = self.triple_array, self.attribute_array, self._row_truths
        if len(self.false_triples) or len(self.false_attributes):
            own = or_certain(truths, len(triples) + len(attributes))
            triples = np.concatenate([self.false_triples, triples])
            attributes = np.concatenate([attributes, self.false_attributes])
            truths = truth_column(np.zeros(len(triples) + len(attributes)))
            truths[len(self.false_triples) :][: len(own)] = own
        links = list(self.entities), list(self.relations), triples
        values = list(self.properties), list(self.literals), attributes
        return Statements(*links, *values, self.prefixes, self.graphs, truths)

    def _table(self) -> render.Table:
        """For ``to_frame``."""
        from graphattn.kg.write.tables import rows_of

        header, rows = rows_of(self._statements())
        return render.Table(dict.fromkeys(header, "{}"), rows)

    def _repr_html_(self) -> str:
        return summary(self)._repr_html_()

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(entities={len(self.entities)}, "
            f"relations={len(self.relations)}, triples={len(self.triple_array)}, "
            f"attributes={len(self.attribute_array)})"
        )


def check_graph(kg: object) -> None:
    if not isinstance(kg, KnowledgeGraph):
        raise InputError(
            f"kg must be a KnowledgeGraph, but is a {type(kg).__name__}. Use KnowledgeGraph.load "
            "or one of its from_* methods."
        )


def _from_parts(parts: Sequence[Statements], name_properties: Sequence[str] = ()) -> KnowledgeGraph:
    whole = merge(parts)
    kg = KnowledgeGraph(**vars(replace(whole, name_properties=_full_names(whole, name_properties))))
    if len(kg.false_triples) or len(kg.false_attributes):
        _warn_of_overruled(whole)
    return kg


def _full_names(graph: Statements, name_properties: Sequence[str]) -> list[str]:
    """An unknown property is an error, but only a warning in a graph with no attributes at all."""
    known = Names(dict.fromkeys(graph.predicates), kind="a property", prefixes=graph.prefixes)
    found = map(known.index if graph.properties else known.find, name_properties)
    names = [known[each] for each in found if each is not None]
    if len(names) < len(name_properties):
        warnings.warn(f"No statement has a text under {name_properties}.", stacklevel=4)
    return names


def _warn_of_overruled(graph: Statements) -> None:
    """A rejection wins. Against a statement that was certain, that may also be a slip."""
    false = {row for row, truth in graph.with_truths() if truth.probability == 0}
    stated = {row for row, truth in graph.with_truths() if row in false and not truth.is_weak}
    if stated:
        warnings.warn(
            f"What is both stated and given the probability 0 counts as false: {len(stated):,} "
            f"in all, such as {min(stated, key=repr)}.",
            stacklevel=4,
        )


def _listed(arguments: Iterable[Any]) -> list[Any]:
    paths = [
        path
        for each in arguments
        for path in (each if isinstance(each, list | tuple | set | Iterator) else [each])
    ]
    if not paths:
        raise InputError("There is no file to load. Pass one path or more.")
    for path in paths:
        if not (isinstance(path, str | os.PathLike) or is_frame(path)):
            raise InputError(
                f"Expected the path of a file or a data frame, but got a {type(path).__name__}."
            )
    return paths


def _settled(
    rows: np.ndarray, truths: np.ndarray | None, false: ArrayLike, sizes: id_rows.Sizes
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """The sorted, distinct rows that may be true, their truths, and the rows that are false."""
    false = id_rows.as_rows(false, sizes, "false statements")
    if truths is None:
        rows = id_rows.sorted_unique(rows, sizes)
    else:
        rows, truths = id_truths.settled(rows, truths)
        false = np.concatenate([false, rows[truths["probability"] == 0]])
    false = id_rows.sorted_unique(false, sizes)
    if len(false):
        kept = id_rows.find(rows, false) < 0
        rows, truths = rows[kept], None if truths is None else truths[kept]
    return rows, truths, false


def _confirmed(given: ArrayLike, rows: np.ndarray, sizes: id_rows.Sizes) -> np.ndarray:
    """Those of the given statements that are among ``rows``."""
    confirmed = id_rows.sorted_unique(id_rows.as_rows(given, sizes, "confirmed statements"), sizes)
    return confirmed[id_rows.find(confirmed, rows) >= 0]


def _spelled(names: Sequence[Any], links: np.ndarray, values: np.ndarray) -> Iterator[Statement]:
    """The triples and then the attributes. ``names`` has those of each of ``KINDS``."""
    entities, relations, properties, literals = names
    yield from ((entities[h], relations[r], entities[t]) for h, r, t in links.tolist())
    yield from ((entities[h], properties[p], literals[v]) for h, p, v in values.tolist())


def _extending(known: Names, names: Iterable[str] | None, what: str) -> Sequence[str]:
    if names is None or names is known:
        return known
    listed = names if isinstance(names, Names) else list(names)
    if listed[: len(known)] != known[:]:
        raise InputError(f"{what} must begin with the graph's own, so that their ids stay.")
    return listed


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
