"""Between names and RDF's terms.

RDF has only IRIs and blank nodes, but a table's ``born in`` or a rule's ``ancestor`` is neither.
Such a name is written as ``urn:graphattn:born%20in`` and read back as ``born in``.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import count
from urllib.parse import quote, unquote

from graphattn.kg.statements import Statements
from graphattn.kg.vocabulary import COMMON_PREFIXES, RDF_TYPE

TEXT_NAMESPACE = "urn:graphattn:"
SCHEME = "[A-Za-z][A-Za-z0-9+.-]*:"

_BLANK = re.compile(r"_:b[0-9]+")
_ABSOLUTE = re.compile(SCHEME)
# Real files have spaces and the like in their URLs. Without the slashes, that is a sentence.
_IRI = re.compile(rf'{SCHEME}(?://[^\x00-\x1f<>"\\]*|[^\x00-\x20<>"\\{{}}|^`]*)')


def is_blank(name: str) -> bool:
    return _BLANK.fullmatch(name) is not None


def is_absolute(iri: str) -> bool:
    return _ABSOLUTE.match(iri) is not None


def expanded(name: str, prefixes: Mapping[str, str]) -> str:
    """The IRI of a prefixed name. Any other name stays.

    >>> expanded("rdfs:label", COMMON_PREFIXES), expanded("GO:0008150", COMMON_PREFIXES)
    ('http://www.w3.org/2000/01/rdf-schema#label', 'GO:0008150')
    """
    prefix, colon, local = name.partition(":")
    is_prefixed = colon and prefix in prefixes and not re.search(r"^//|\s", local)
    return prefixes[prefix] + local if is_prefixed else name


def changes(names: Iterable[str], rename: Callable[[str], str]) -> dict[str, str]:
    """The new name of each that ``rename`` changes."""
    return {name: new for name in names if (new := rename(name)) != name}


def as_terms(graph: Statements) -> Statements:
    """From names to IRIs and blank nodes. A table's ``a`` and ``rdfs:label`` keep their meaning."""
    # The graph's other prefixes are not expanded: "geo:" may be declared, and begin a full IRI too.
    prefixes = {name: graph.prefixes.get(name, iri) for name, iri in COMMON_PREFIXES.items()}

    def iri(name: str) -> str:
        if _IRI.fullmatch(name) and not name.startswith(TEXT_NAMESPACE):
            return expanded(name, prefixes)
        return TEXT_NAMESPACE + quote(name, safe="")

    nodes = [name for name in (*graph.entities, *filter(None, graph.graphs)) if not is_blank(name)]
    types = {"a": RDF_TYPE} if "a" in graph.relations else {}
    return graph.renamed(changes(nodes, iri), changes(graph.predicates, iri) | types)


def as_name(iri: str) -> str:
    """The name that an IRI stands for. A last ``/p`` is padding, which RDF/XML may need."""
    is_text = iri.startswith(TEXT_NAMESPACE)
    return unquote(iri[len(TEXT_NAMESPACE) :].removesuffix("/p")) if is_text else iri


def as_names(terms: Statements) -> Statements:
    """From IRIs and ``_:label`` to names. A label like ``_:b7`` stays, as ids then do."""
    labels = blank_labels(terms)
    blank = new_blanks([label for label in labels if not is_blank(label)], set(labels))
    nodes = changes([*terms.entities, *terms.graphs], as_name)
    named = terms.renamed(nodes | blank, changes(terms.predicates, as_name))
    kept = {name: iri for name, iri in terms.prefixes.items() if not iri.startswith(TEXT_NAMESPACE)}
    return replace(named, prefixes=kept)


def blank_labels(graph: Statements) -> list[str]:
    return [name for name in (*graph.entities, *graph.graphs) if name.startswith("_:")]


def new_blanks(labels: Iterable[str], taken: set[str]) -> dict[str, str]:
    """For each label, the next blank node that is not ``taken``."""
    free = (name for number in count() if (name := f"_:b{number}") not in taken)
    return dict(zip(dict.fromkeys(labels), free, strict=False))
