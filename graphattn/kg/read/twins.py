"""Warnings for names that were probably meant as one. A table's names are text, and stay apart."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Protocol

from graphattn.kg.names import Names, as_typed, without_slips
from graphattn.kg.source import warn_about
from graphattn.kg.statements import Statements

_SAMPLE = 10_000  # A table spells its names one way, so its first ones tell.
# "Apple" and "apple" may well be two entities, but are hardly two relations.
_PLAIN = {"entities": as_typed, "relations": without_slips}
_TWINS = "{!a} and {!a} look alike, but are two names. If they are one, spell them the same."


class _Named(Protocol):
    @property
    def entities(self) -> Sequence[str]: ...
    @property
    def relations(self) -> Sequence[str]: ...


def warn_of_look_alikes(file: str, table: Statements) -> None:
    """Names of one file that differ only in how they were typed or encoded."""
    for kind, plain in _PLAIN.items():
        if twins := next(_look_alikes(getattr(table, kind), plain), None):
            warn_about(file, _TWINS.format(*twins))


def warn_of_look_alikes_between(files: Sequence[tuple[str, _Named]]) -> None:
    """The same for files that are joined, where each may keep to a spelling of its own."""
    if len(files) < 2:
        return
    for kind, plain in _PLAIN.items():
        first_in = {name: file for file, part in reversed(files) for name in getattr(part, kind)}
        for one, other in _look_alikes(first_in, plain):
            if first_in[one] != first_in[other]:
                warn_about(f"{first_in[one]} and {first_in[other]}", _TWINS.format(one, other))
                break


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


def _look_alikes(names: Collection[str], plain: Callable[[str], str]) -> Iterator[tuple[str, str]]:
    odd = [name for name in names if plain(name) != name]
    seen = {name: name for name in names} if odd else {}
    for name in odd:
        if (other := seen.setdefault(plain(name), name)) != name:
            yield other, name
