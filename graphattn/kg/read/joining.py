"""Files that are loaded together: which of their names are one, and which stay apart."""

from collections import ChainMap, defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

from graphattn.files.source import file_error, warn_about
from graphattn.files.spelling import as_typed, normalized
from graphattn.kg.iris import blank_labels, changes, expanded, new_blanks
from graphattn.kg.names import Names
from graphattn.kg.reviews import as_review
from graphattn.kg.statements import Collector, Statements
from graphattn.kg.vocabulary import COMMON_PREFIXES, RDF_TYPE, TYPE_WORD

Files = Sequence[tuple[str, Statements]]
_SAMPLE = 10_000  # A table spells its names one way, so its first ones tell.


def joined(tables: Files, graphs: Files) -> list[Statements]:
    """Tables take the prefixes of the RDF beside them, and each file keeps its own blank nodes."""
    warn_of_look_alikes(tables)
    parts = [_with_iris(file, table, graphs) if graphs else table for file, table in tables]
    spellings = [
        name for name in (RDF_TYPE, TYPE_WORD, "a") if any(name in p.relations for p in parts)
    ]
    types = dict.fromkeys(spellings[1:], spellings[0]) if spellings else {}
    parts = [part.renamed({}, types) for part in parts] + [graph for _, graph in graphs]

    taken: set[str] = set()
    for place, part in enumerate(parts):
        labels = blank_labels(part)
        shared = [label for label in labels if label in taken]
        taken.update(labels)
        renamed = new_blanks(shared, taken)
        taken.update(renamed.values())
        parts[place] = part.renamed(renamed, {})
    return parts


def _with_values(review: Statements, graphs: Sequence[Statements]) -> Statements:
    """A review may give a value as bare text. Such a row is about the statement of the ``graphs``
    that has that text, and links to no new entity. Any other table stays as it is."""
    graphs = [graph for graph in graphs if not {*review.relations}.isdisjoint(graph.properties)]
    if not (graphs and len(review.confirmed_triples)):
        return review
    heads, values = set(review.entities), defaultdict(list)
    for head, predicate, tail in chain(*graphs):
        if head in heads:
            values[head, predicate, getattr(tail, "text", tail)].append(tail)
    collector = Collector()
    for row, truth in review.with_truths():
        for tail in values.get(row, [row[2]]):
            collector.add(*row[:2], tail, truth)
    return as_review(collector.finish())


def warn_of_look_alikes(files: Sequence[tuple[str, Any]], *, between: bool = False) -> None:
    """Among the ``entities``, and the ``relations``, of tables; or only ``between`` two of them."""
    # "Apple" and "apple" may well be two entities, but are hardly two relations.
    for kind, plain in (("entities", _as_meant), ("relations", normalized)):
        file_of = ChainMap(*(dict.fromkeys(getattr(part, kind), file) for file, part in files))
        seen: dict[str, str] = {}
        for name in chain(*file_of.maps):
            other = seen.setdefault(plain(name), name)
            if other != name and not (between and file_of[other] == file_of[name]):
                where = " and ".join(dict.fromkeys([file_of[other], file_of[name]]))
                message = f"{other!a} and {name!a} look alike, but are two names. If they are one,"
                warn_about(where, f"{message} spell them the same.")
                break


def _as_meant(name: str) -> str:
    """pandas writes the id 7 as 7.0 in a column that has an empty cell."""
    return as_typed(name).removesuffix(".0")


def _with_iris(file: str, table: Statements, graphs: Files) -> Statements:
    declared: dict[str, dict[str, str]] = {}
    for other, graph in graphs:
        for prefix, namespace in graph.prefixes.items():
            declared.setdefault(prefix, {}).setdefault(namespace, other)
    prefixes = {prefix: next(iter(namespaces)) for prefix, namespaces in declared.items()}
    prefixes = COMMON_PREFIXES | prefixes

    def iri(name: str) -> str:
        full = expanded(name, prefixes)
        if full != name and len(meanings := declared.get(name.partition(":")[0], {})) > 1:
            listed = " and ".join(f"<{iri}> in {other}" for iri, other in meanings.items())
            raise file_error(file, f"the prefix of {name!r} is {listed}. Write the full IRI.")
        return full

    types = {"a": RDF_TYPE} if "a" in table.relations else {}
    table = table.renamed(changes(table.entities, iri), changes(table.predicates, iri) | types)
    table = _with_values(table, [graph for _, graph in graphs])
    known = Names({name: 0 for _, graph in graphs for name in graph.entities + graph.predicates})
    for name in table.entities[:_SAMPLE] + table.relations[:_SAMPLE]:
        if known.exact(name) is None and (found := known.matches(name)):
            message = f"{name!r} is not the RDF's {known[found[0]]!r}. If they are one, write that "
            warn_about(file, f"{message}IRI in the table, in full or with its prefix.")
            break
    return table
