"""Any SPARQL 1.1 query over a graph's certain statements, by pyoxigraph."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any

import pyoxigraph as oxigraph

from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.iris import as_name, as_terms
from graphattn.kg.vocabulary import XSD
from graphattn.kg.write.turtle import n_triples
from graphattn.logic.sparql.text import (
    check,
    check_prefixes,
    has_keyword,
    prefixes_of,
    warn_of_plain_names,
)

Row = dict[str, str | Literal]
_OUTSIDE = {"SERVICE": "would reach the network", "FROM": "names data outside the loaded files"}


def check_query(text: str, prefixes: Mapping[str, str]) -> None:
    """Raise for a syntax error, and for a query that would look outside the graph.

    To find a keyword just as pyoxigraph would, the word is misspelled wherever it stands. That does
    no harm in a name, a string or a comment, so the query still parses unless it has the keyword.
    The misspelling uses letters that the query lacks, so that no two of its names become one.
    """
    check(text := text.removeprefix("\ufeff"))
    used = {*text, *"".join(prefixes)}
    unused = (letter for letter in map(chr, count(ord("\u4e00"))) if letter not in used)
    stand_in = dict(zip("eEmM", unused, strict=False))  # For the last letter of each keyword.

    def misspelled(part: str) -> str:
        words = "(?ai)" + "|".join(_OUTSIDE)
        return re.sub(words, lambda word: word[0][:-1] + stand_in[word[0][-1]], part)

    try:
        oxigraph.Store().query(
            misspelled(text), prefixes={misspelled(k): iri for k, iri in prefixes.items()}
        )
    except (SyntaxError, RuntimeError) as error:
        for word in (word for word in _OUTSIDE if has_keyword(text, word)):
            raise InputError(
                f"{word} {_OUTSIDE[word]}. Pass the data as a file, and drop {word}."
            ) from None
        check_prefixes(text, prefixes)
        restored = {ord(other): letter for letter, other in stand_in.items()}
        raise InputError(_reworded(str(error).translate(restored))) from None


def _reworded(error: str) -> str:
    """pyoxigraph lists every character that it could have read next. Only the whole sentences
    among them, such as that a selected variable is unbound, are of help."""
    if not (place := re.match(r"error at (\d+):(\d+)", error)):
        return f"The query cannot run. {error}."
    sentences = re.findall(r"\w+(?: [A-Za-z]{2,}| a){3,}", error.replace("expected one of", ""))
    where = f"At or before line {place[1]}, column {place[2]}"
    return ". ".join([f"{where}, this is not SPARQL 1.1", *sentences]) + "."


def run_query(kg: KnowledgeGraph, text: str) -> list[Row]:
    """A row for each solution. ``ASK`` gives one empty row for yes, and ``CONSTRUCT`` and
    ``DESCRIBE`` give rows of ``head``, ``relation`` and ``tail``."""
    check_query(text, prefixes := prefixes_of(kg, {}))
    warn_of_plain_names(text, kg, prefixes)
    graph = kg.likely(1.0)._statements()
    if graph.truths is not None:  # The statements of probability 0 are among the rows.
        of_triples, size = graph.truths["probability"] == 1, len(graph.triples)
        rows = graph.triples[of_triples[:size]], graph.attributes[of_triples[size:]]
        graph = replace(graph, triples=rows[0], attributes=rows[1], truths=None)
    store, graph = oxigraph.Store(), as_terms(graph)
    union = replace(graph, graphs={})  # The default graph has the named graphs' statements too.
    for part in (union, graph) if graph.graphs else (union,):
        lines = "".join(n_triples(part)).encode(errors="replace")
        store.extend(oxigraph.parse(lines, oxigraph.RdfFormat.N_QUADS, lenient=True))
    found = store.query(text.removeprefix("\ufeff"), prefixes=prefixes)
    if isinstance(found, oxigraph.QueryBoolean):
        return [{}] if found else []
    names = ["head", "relation", "tail"]
    if isinstance(found, oxigraph.QuerySolutions):
        names = [variable.value for variable in found.variables]
    return [
        {name: _value(term) for name, term in zip(names, row, strict=True) if term is not None}
        for row in found
    ]


def _value(term: Any) -> str | Literal:
    if not isinstance(term, oxigraph.Literal):
        return as_name(term.value) if isinstance(term, oxigraph.NamedNode) else str(term)
    if term.language or term.datatype.value == XSD + "string":
        return Literal(term.value, language=term.language or "")
    return Literal(term.value, term.datatype.value)
