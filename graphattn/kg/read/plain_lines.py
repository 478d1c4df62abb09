"""The fast path for N-Triples as programs write them: one space between terms, one line each.

Terms repeat, so lines are only cut into their three terms, and each distinct term is checked and
decoded once. Any other layout, and any fault, is left to the general parser.
"""

import re
from itertools import islice
from sys import intern

import numpy as np
import pyoxigraph as ox

from graphattn.kg.iris import SCHEME
from graphattn.kg.literals import Literal
from graphattn.kg.read.terms import split_by_object
from graphattn.kg.source import Source
from graphattn.kg.statements import Statements, numbering

_SKIPPED = r"(?:#.*\n|\r?\n)*+"
# The last group takes all that is left, so that a line of another shape is never passed over.
_LINE = re.compile(rf"{_SKIPPED}([^ ]++) ([^ ]++) (.*) \.\r?\n|([\s\S]+)")
_IRI = rf'<({SCHEME}[^\x00-\x1f<>"]*+)>'
_TERM = re.compile(
    rf"{_IRI}|(_:[A-Za-z0-9_][A-Za-z0-9_-]*+)"
    rf'|"([^"\\\n\r]*+(?:\\.[^"\\\n\r]*+)*+)"(?:\^\^{_IRI}|@([A-Za-z]++(?:-[A-Za-z0-9]++)*+))?'
)


class _NotPlain(Exception):
    pass


def read_plain_lines(source: Source) -> Statements | None:
    """The statements, or None when the file is not in this layout."""
    try:
        return _read(source)
    except _NotPlain:
        return None


def _read(source: Source) -> Statements:
    node_ids, predicate_ids = numbering(), numbering()
    nodes: list[str | Literal] = []
    chunks = [np.empty((0, 3), np.int64)]
    for _, block in source.blocks():
        pieces = _LINE.split(block if block.endswith("\n") else block + "\n")
        if rest := pieces[-2]:
            if not re.fullmatch(_SKIPPED, rest):
                raise _NotPlain
            del pieces[-5:]
        rows = np.empty((len(pieces) // 5, 3), np.int64)
        for column, ids in enumerate((node_ids, predicate_ids, node_ids)):
            tokens = pieces[column + 1 :: 5]
            rows[:, column] = np.fromiter(map(ids.__getitem__, tokens), np.int64, len(tokens))
        chunks.append(rows)
        new_tokens = list(islice(reversed(node_ids), len(node_ids) - len(nodes)))
        nodes.extend(map(_decode, reversed(new_tokens)))
    node_ids.clear()

    if not all(token.startswith("<") for token in predicate_ids):
        raise _NotPlain
    predicates = [str(_decode(token)) for token in predicate_ids]
    rows = np.concatenate(chunks)
    chunks.clear()
    statements = split_by_object(nodes, predicates, rows)
    if statements is None:
        raise _NotPlain
    return statements


def _decode(token: str) -> str | Literal:
    match = _TERM.fullmatch(token)
    if match is None:
        raise _NotPlain
    iri, blank, text, datatype, language = match.groups("")
    if "\\" in token:
        iri, text, datatype = _unescape(iri), _unescape(text), _unescape(datatype)
    return iri or blank or Literal(text, intern(datatype), intern(language))


def _unescape(text: str) -> str:
    if "\\" not in text:
        return text
    try:
        (quad,) = ox.parse(f'<a:> <a:> "{text}" .', ox.RdfFormat.N_TRIPLES, lenient=True)
    except SyntaxError:
        raise _NotPlain from None
    return quad.object.value
