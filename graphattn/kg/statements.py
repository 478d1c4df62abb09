"""What readers and writers pass on, and how that becomes ids that depend on the graph alone."""

from array import array
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, compress, count, islice, repeat
from operator import itemgetter, ne
from typing import Any, TypeVar

import numpy as np

from graphattn.errors import InputError
from graphattn.kg.literals import Literal
from graphattn.kg.names import ids_among
from graphattn.kg.truths import CERTAIN, TRUTH, Truth, or_certain, pack

Term = TypeVar("Term", str, Literal)
Statement = tuple[str, str, str | Literal]
_CHUNK_ROWS = 20_000
KINDS = ("entities", "relations", "properties", "literals")
# Each table of rows, with the kinds of name that its three columns number.
_TABLES = {
    f"{status}{rows}": kinds
    for rows, kinds in (
        ("triples", ("entities", "relations", "entities")),
        ("attributes", ("entities", "properties", "literals")),
    )
    for status in ("", "false_", "confirmed_")
}
_no_rows = partial(np.empty, (0, 3), np.int64)


@dataclass(frozen=True)
class Statements:
    """The arguments of a ``KnowledgeGraph``, in any order. Names and rows may repeat.

    ``truths`` has one for each triple and then each attribute, or is None if all are certain.
    For readers and writers, the statements of probability 0 are among the rows. Only a graph sets
    them apart as false.
    """

    entities: list[str]
    relations: list[str]
    triples: np.ndarray
    properties: list[str] = field(default_factory=list)
    literals: list[Literal] = field(default_factory=list)
    attributes: np.ndarray = field(default_factory=_no_rows)
    prefixes: dict[str, str] = field(default_factory=dict)
    graphs: dict[str, list[Statement]] = field(default_factory=dict)
    truths: np.ndarray | None = None
    false_triples: np.ndarray = field(default_factory=_no_rows)
    false_attributes: np.ndarray = field(default_factory=_no_rows)
    confirmed_triples: np.ndarray = field(default_factory=_no_rows)
    confirmed_attributes: np.ndarray = field(default_factory=_no_rows)
    name_properties: list[str] = field(default_factory=list)

    @property
    def predicates(self) -> list[str]:
        return self.relations + self.properties

    def __iter__(self) -> Iterator[Statement]:
        """Spelled out, each subject's together."""
        predicates, objects = self.predicates, self.entities + self.literals
        offsets = np.array([0, len(self.relations), len(self.entities)])
        rows = np.concatenate([self.triples, self.attributes + offsets])
        order = self._by_subject()
        for start in range(0, len(rows), _CHUNK_ROWS):
            for s, p, o in rows[order[start : start + _CHUNK_ROWS]].tolist():
                yield self.entities[s], predicates[p], objects[o]

    def with_truths(self) -> Iterator[tuple[Statement, Truth]]:
        if self.truths is None:
            return zip(self, repeat(CERTAIN))
        return zip(self, map(Truth._make, self.truths[self._by_subject()].tolist()), strict=True)

    def _by_subject(self) -> np.ndarray:
        return np.argsort(np.r_[self.triples[:, 0], self.attributes[:, 0]], kind="stable")

    def by_graph(self) -> Mapping[str, Iterable[Statement]]:
        """What ``graphs`` does not place is in the default graph, whose name is ""."""
        if not self.graphs:
            return {"": self}
        homes, found = defaultdict(set), defaultdict(list)
        for name, rows in self.graphs.items():
            for row in rows:
                homes[row].add(name)
        for row in self:
            for name in homes.get(row, [""]):
                found[name].append(row)
        return dict(sorted(found.items()))

    def renamed(self, nodes: Mapping[Any, Any], predicates: Mapping[str, str]) -> "Statements":
        """With the new name of each entity, graph or predicate that has one."""
        if not (nodes or predicates):
            return self
        node, predicate = nodes.get, predicates.get
        return replace(
            self,
            entities=[node(name, name) for name in self.entities],
            relations=[predicate(name, name) for name in self.relations],
            properties=[predicate(name, name) for name in self.properties],
            graphs={
                node(name, name): [(node(s, s), predicate(p, p), node(o, o)) for s, p, o in rows]
                for name, rows in self.graphs.items()
            },
        )


def numbering() -> defaultdict[Any, int]:
    """A dictionary that gives each new key the next id, without leaving C."""
    return defaultdict(count().__next__)


class Collector:
    """Gathers statements one at a time. ``entities`` keep their order, and come first."""

    def __init__(self, entities: Iterable[str] = ()) -> None:
        self._nodes, self._predicates, self._ids = numbering(), numbering(), array("q")
        self._weak_rows, self._truths = array("q"), bytearray()
        for name in entities:
            self._nodes[name]

    def add(self, head: str, predicate: str, tail: str | Literal, truth: Truth = CERTAIN) -> None:
        if truth is not CERTAIN and truth.is_weak:
            self._weak_rows.append(len(self._ids) // 3)
            self._truths += pack(*truth)
        self._ids.extend((self._nodes[head], self._predicates[predicate], self._nodes[tail]))

    def finish(self, prefixes: dict[str, str] | None = None) -> Statements:
        rows = np.array(self._ids, np.int64).reshape(-1, 3)
        truths = None
        if self._truths:
            truths = or_certain(None, len(rows))
            truths[np.array(self._weak_rows)] = np.frombuffer(self._truths, TRUTH)
        found = split_by_object(list(self._nodes), list(self._predicates), rows, truths)
        return replace(found, prefixes=prefixes or {})


def collected(rows: Iterable[Statement], prefixes: Mapping[str, str] | None = None) -> Statements:
    collector = Collector()
    for row in rows:
        collector.add(*row)
    return collector.finish(dict(prefixes or {}))


def split_by_object(
    nodes: list[Any], predicates: list[str], rows: np.ndarray, truths: np.ndarray | None = None
) -> Statements:
    """Triples and attributes, from rows whose ends index ``nodes``: names and literals."""
    is_literal = np.fromiter(map(isinstance, nodes, repeat(Literal)), bool, len(nodes))
    if is_literal[rows[:, 0]].any():
        raise InputError("a literal stands as a subject, which RDF does not allow.")
    node_ids = np.where(is_literal, is_literal.cumsum(), (~is_literal).cumsum()) - 1

    def select(mask: np.ndarray) -> tuple[list[str], np.ndarray]:
        selected = rows[mask]
        used = np.bincount(selected[:, 1], minlength=len(predicates)) > 0
        for column, ids in enumerate((node_ids, used.cumsum() - 1, node_ids)):
            selected[:, column] = ids[selected[:, column]]
        return list(compress(predicates, used.tolist())), selected

    entities, literals = (list(compress(nodes, m.tolist())) for m in (~is_literal, is_literal))
    properties, attributes = select(is_attribute := is_literal[rows[:, 2]])
    truths = None if truths is None else truths[np.argsort(is_attribute, kind="stable")]
    links = select(~is_attribute)
    return Statements(entities, *links, properties, literals, attributes, truths=truths)


def merge(parts: Sequence[Statements], *, sort: bool = True) -> Statements:
    """The union of ``parts``, whose rows keep their order. The first prefix stands.

    The distinct names are sorted. Without ``sort`` they stay in their order of arrival, so that
    the first part keeps its ids.
    """
    together: Any = _sort_together if sort else _number_together
    merged, ids = {}, {}
    for kind in KINDS:
        merged[kind], ids[kind] = together([getattr(part, kind) for part in parts])
    for table, kinds in _TABLES.items():
        merged[table] = _renumber([getattr(p, table) for p in parts], *(ids[k] for k in kinds))
    merged["name_properties"] = list(dict.fromkeys(chain(*(p.name_properties for p in parts))))
    prefixes = dict(sorted(ChainMap(*(part.prefixes for part in parts)).items()))
    graphs: dict[str, list[Statement]] = {}
    for part in parts if any(part.graphs for part in parts) else ():
        for name, rows in (part.graphs or {"": list(part)}).items():
            graphs.setdefault(name, []).extend(rows)
    return Statements(**merged, prefixes=prefixes, graphs=graphs, truths=_truths(parts))


def _truths(parts: Sequence[Statements]) -> np.ndarray | None:
    """Those of all the triples, and then those of all the attributes."""
    if all(part.truths is None for part in parts):
        return None
    of_triples, of_attributes = [], []
    for part in parts:
        truths = or_certain(part.truths, len(part.triples) + len(part.attributes))
        of_triples.append(truths[: len(part.triples)])
        of_attributes.append(truths[len(part.triples) :])
    return np.concatenate(of_triples + of_attributes)


def _sort_together(lists: list[list[Term]]) -> tuple[list[Term], list[np.ndarray]]:
    """The distinct terms in order, and for each list the new id of each of its terms."""
    terms = list(chain.from_iterable(lists))
    order: Iterable[int] = range(len(terms))
    if terms and isinstance(terms[0], Literal):  # Strings sort much faster than tuples do.
        order = sorted(order, key=list(map(itemgetter(0), terms)).__getitem__)
    order = sorted(order, key=terms.__getitem__)
    terms = [terms[i] for i in order]
    first = np.ones(len(terms), bool)
    first[1:] = np.fromiter(map(ne, terms, islice(terms, 1, None)), bool)
    ids = np.empty(len(terms), np.int64)
    ids[order] = first.cumsum() - 1
    ends = np.cumsum([len(each) for each in lists])
    return list(compress(terms, first.tolist())), np.split(ids, ends[:-1])


def _number_together(lists: list[list[Any]]) -> tuple[list[Any], list[np.ndarray | None]]:
    """The same, in order of arrival. The first list must be distinct, and needs no new ids."""
    first, others = lists[0], list(chain(*lists[1:]))
    ids, new = ids_among(others, first) if others else np.empty(0, np.int64), numbering()
    ids[ids < 0] = [len(first) + new[term] for term in compress(others, ids < 0)]
    ends = np.cumsum([len(each) for each in lists[1:]])
    return [*first, *new] if new else first, [None, *np.split(ids, ends[:-1])]


def _renumber(tables: list[np.ndarray], *new_ids: Iterable[np.ndarray | None]) -> np.ndarray:
    rows = np.concatenate(tables, dtype=np.int64)
    pieces = np.split(rows, np.cumsum([len(table) for table in tables])[:-1])
    for column, ids_by_piece in enumerate(new_ids):
        for piece, ids in zip(pieces, ids_by_piece, strict=True):
            if ids is not None:
                piece[:, column] = ids[piece[:, column]]
    return rows
