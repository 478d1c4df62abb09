"""Warnings for names that were probably meant as one. A table's names are text, and stay apart."""

from collections.abc import Iterator, Sequence

from graphattn.kg.names import Names, as_it_looks
from graphattn.kg.source import warn_about
from graphattn.kg.statements import Statements

_SAMPLE = 10_000  # A table spells its names one way, so its first ones tell.


def warn_of_look_alikes(file: str, table: Statements) -> None:
    """Names that differ only in how an accent or a space is encoded."""
    for names in (table.entities, table.relations):
        if twins := next(_look_alikes(names), None):
            message = "{!a} and {!a} look the same, but are two names. Spell them alike."
            warn_about(file, message.format(*twins))


def warn_of_unjoined(file: str, table: Statements, graphs: Sequence[Statements]) -> None:
    """A table's ``ex:rex`` or ``rex`` beside RDF's ``<http://example.org/rex>``."""
    prefixes = {prefix: iri for graph in graphs for prefix, iri in graph.prefixes.items()}
    terms = (name for g in graphs for name in (*g.entities, *g.relations, *g.properties))
    known = Names(dict.fromkeys(terms), prefixes=prefixes)
    for name in (*table.entities[:_SAMPLE], *table.relations[:_SAMPLE]):
        if known.exact(name) is None and (found := known.matches(name)):
            warn_about(
                file,
                f"a table's names are text, so {name!r} is not the RDF's {known[found[0]]!r}. "
                "To join them, write the full IRIs in the table, without <>.",
            )
            return


def _look_alikes(names: Sequence[str]) -> Iterator[tuple[str, str]]:
    odd = [name for name in names if as_it_looks(name) != name]
    seen = {name: name for name in names} if odd else {}
    for name in odd:
        if (other := seen.setdefault(as_it_looks(name), name)) != name:
            yield other, name
