"""Between names and RDF's terms.

RDF has only IRIs and blank nodes, but a table's ``born in`` or a rule's ``ancestor`` is neither.
Such a name is written as ``urn:graphattn:born%20in`` and read back as ``born in``.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from urllib.parse import quote, unquote

from graphattn.kg.statements import Statements

# Relative IRIs resolve against this, so that names do not depend on where a file lies.
BASE = "http://graphattn.invalid/"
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


def iri_of(name: str) -> str:
    """The IRI under which a name is written.

    >>> iri_of("http://example.org/ann"), iri_of("born in")
    ('http://example.org/ann', 'urn:graphattn:born%20in')
    """
    if _IRI.fullmatch(name) and not name.startswith(TEXT_NAMESPACE):
        return name
    return TEXT_NAMESPACE + quote(name, safe="")


def name_of(iri: str) -> str:
    """The inverse of ``iri_of``. A last ``/p`` is padding, which RDF/XML may need."""
    if iri.startswith(TEXT_NAMESPACE):
        return unquote(iri.removeprefix(TEXT_NAMESPACE).removesuffix("/p"))
    return iri


class Namer:
    """Names the terms of RDF sources, so that the blank nodes of two sources never meet."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(filter(is_blank, reserved))
        self._numbers = count()

    def named(self, terms: Statements) -> Statements:
        """From IRIs and ``_:label`` to names. A free label like ``_:b7`` stays, as ids then do."""
        labels = dict.fromkeys(term for term in terms.entities if term.startswith("_:"))
        kept = set(filter(is_blank, labels)) - self._taken
        self._taken |= kept
        blank = {label: label if label in kept else self._new_blank() for label in labels}
        return replace(
            terms,
            entities=[blank.get(term) or name_of(term) for term in terms.entities],
            relations=list(map(name_of, terms.relations)),
            properties=list(map(name_of, terms.properties)),
            prefixes={
                prefix: namespace
                for prefix, namespace in terms.prefixes.items()
                if not namespace.startswith(TEXT_NAMESPACE)
            },
        )

    def _new_blank(self) -> str:
        while (name := f"_:b{next(self._numbers)}") in self._taken:
            pass
        self._taken.add(name)
        return name
