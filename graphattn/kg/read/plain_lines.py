"""The fast path for N-Triples as programs write them: one space between terms, one line each.

Terms repeat, so lines are only cut into their three terms, and each distinct term is checked and
decoded once. Any other layout, and any fault, is left to the general parser.
"""

import re
from itertools import chain, islice, repeat
from sys import intern

import numpy as np

from graphattn.kg.iris import SCHEME
from graphattn.kg.literals import Literal
from graphattn.kg.read.by_oxigraph import unescaped
from graphattn.kg.source import Source
from graphattn.kg.statements import Statements, numbering, split_by_object

_IRI = rf'<({SCHEME}[^\x00-\x1f<>"]*+)>'
_TERM = re.compile(
    rf"^(?:{_IRI}|(_:[A-Za-z0-9_][A-Za-z0-9_-]*+)"
    rf'|"([^"\\\n]*+(?:\\.[^"\\\n]*+)*+)"(?:\^\^{_IRI}|@([A-Za-z]++(?:-[A-Za-z0-9]++)*+))?)$',
    re.MULTILINE,
)
_NO_STATEMENT = re.compile(rb"\n(?:#[^\r\n]*+)?(?=\n)")


def read_plain_lines(source: Source) -> Statements | None:
    """The statements, or None when the file is not in this layout."""
    try:
        return _read(source)
    except ValueError:
        return None


def _read(source: Source) -> Statements:
    node_ids, predicate_ids = numbering(), numbering()
    nodes: list[str | Literal] = []
    chunks = [np.empty((0, 3), np.int64)]
    for block in source.byte_blocks():
        block = block.replace(b"\r\n", b"\n") if b"\r" in block else block
        *lines, rest = _NO_STATEMENT.sub(b"", b"\n%b\n" % block)[1:].split(b" .\n")
        tokens = list(chain.from_iterable(map(bytes.split, lines, repeat(b" "), repeat(2))))
        if rest or len(tokens) != 3 * len(lines) or b"\r" in block:
            raise ValueError
        rows = np.empty((len(lines), 3), np.int64)
        for column, ids in enumerate((node_ids, predicate_ids, node_ids)):
            rows[:, column] = np.fromiter(map(ids.__getitem__, tokens[column::3]), np.int64)
        chunks.append(rows)
        nodes += _decode(list(islice(reversed(node_ids), len(node_ids) - len(nodes)))[::-1])
    if not all(token.startswith(b"<") for token in predicate_ids):
        raise ValueError
    node_ids.clear()
    predicates = list(map(str, _decode(list(predicate_ids))))
    return split_by_object(nodes, predicates, np.concatenate(chunks))


def _decode(tokens: list[bytes]) -> list[str | Literal]:
    lines = b"\n".join([*tokens, b""]).decode()
    terms = _TERM.findall(lines)
    if not len(terms) == len(tokens) == lines.count("\n"):
        raise ValueError
    if "\\" in lines:
        terms = [[unescaped(f'"{part}"') if "\\" in part else part for part in t] for t in terms]
    return [
        iri or blank or Literal(text, intern(datatype), intern(language))
        for iri, blank, text, datatype, language in terms
    ]
