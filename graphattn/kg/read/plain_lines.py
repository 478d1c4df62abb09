"""The fast path for N-Triples as programs write them: one space between terms, one line each.

Terms repeat, so lines are only cut into their three terms, and each distinct term is checked and
decoded once. Any other layout, and any fault, is left to the general parser.
"""

import os
import re
from sys import intern

import numpy as np

from graphattn.files.source import Source
from graphattn.kg.iris import SCHEME
from graphattn.kg.literals import Literal
from graphattn.kg.read.by_oxigraph import unescaped
from graphattn.kg.read.token_ids import PADDING, TokenIds
from graphattn.kg.statements import Statements, split_by_object

_IRI = rf'<({SCHEME}[^\x00-\x1f<>"]*+)>'
_TERM = re.compile(
    rf"^(?:{_IRI}|(_:[A-Za-z0-9_][A-Za-z0-9_-]*+)"
    rf'|"([^"\\\n]*+(?:\\.[^"\\\n]*+)*+)"(?:\^\^{_IRI}|@([A-Za-z]++(?:-[A-Za-z0-9]++)*+))?)$',
    re.MULTILINE,
)
_MAX_CACHE_BYTES = 256 << 20


def read_plain_lines(source: Source) -> Statements | None:
    """The statements, or None when the file is not in this layout."""
    try:
        return split_by_object(*_read(source))
    except ValueError:
        return None


def _read(source: Source) -> tuple[list[str | Literal], list[str], np.ndarray]:
    node_ids = TokenIds(min(source.file.seek(0, os.SEEK_END) // 3, _MAX_CACHE_BYTES))
    predicate_ids = TokenIds(1 << 20)
    nodes: list[str | Literal] = []
    chunks = [np.empty((0, 3), np.int64)]
    for block in source.byte_blocks():
        start, first_gap, second_gap, end = _cut(block)
        if len(start):
            padded = block + PADDING
            ids = node_ids.of(padded, np.r_[start, second_gap + 1], np.r_[first_gap, end])
            predicates = predicate_ids.of(padded, first_gap + 1, second_gap)
            chunks.append(np.stack([ids[: len(start)], predicates, ids[len(start) :]], axis=1))
            nodes += _decode(node_ids.take_new())

    tokens = predicate_ids.take_new()
    if not all(token.startswith(b"<") for token in tokens):
        raise ValueError
    return nodes, list(map(str, _decode(tokens))), np.concatenate(chunks)


def _cut(block: bytes) -> tuple[np.ndarray, ...]:
    """For each line with a statement: its start, its first two spaces, and its object's end."""
    if b"\0" in block or (b"\r" in block and block.count(b"\r") != block.count(b"\r\n")):
        raise ValueError
    text = np.frombuffer(block + b"\n", np.uint8)
    end = np.flatnonzero(text == ord("\n"))
    start = np.r_[0, end[:-1] + 1]
    end -= text[end - 1] == ord("\r")
    is_statement = (end > start) & (text[start] != ord("#"))
    start, end = start[is_statement], end[is_statement] - len(" .")

    spaces = np.r_[np.flatnonzero(text == ord(" ")), len(text), len(text)]
    first = spaces.searchsorted(start)
    first_gap, second_gap = spaces[first], spaces[first + 1]
    has_three_terms = (start < first_gap) & (first_gap + 1 < second_gap) & (second_gap + 1 < end)
    if not (has_three_terms & (text[end] == ord(" ")) & (text[end + 1] == ord("."))).all():
        raise ValueError
    return start, first_gap, second_gap, end


def _decode(tokens: list[bytes]) -> list[str | Literal]:
    lines = b"\n".join(tokens).decode()
    terms = _TERM.findall(lines)
    if len(terms) != len(tokens):
        raise ValueError
    if "\\" in lines:
        terms = [[unescaped(f'"{part}"') if "\\" in part else part for part in t] for t in terms]
    return [
        iri or blank or Literal(text, intern(datatype), intern(language))
        for iri, blank, text, datatype, language in terms
    ]
