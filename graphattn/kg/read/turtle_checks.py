"""Checks on Turtle and its relatives, before the parser meets them.

pyoxigraph must run leniently to accept the IRIs of real files, and then lets a string or an IRI
run on over line ends, swallowing statements.
"""

import re
from collections.abc import Iterator
from operator import add

from graphattn.files.source import Source
from graphattn.kg.formats import Format
from graphattn.kg.read.options import depth_after

# Each alternative is a piece of text in which brackets and quotes mean nothing. The groups take a
# long string, its opening quotes, and its closing ones unless the block's end comes first.
_OPAQUE = re.compile(
    r"""(?=[<#\\"'])(?:"""  # Looking ahead halves the time.
    r"""<[^<>\n]*+>|#.*+|\\.|"(?!"")(?:[^"\\\n]++|\\.)*+"|'(?!'')(?:[^'\\\n]++|\\.)*+'"""
    r"""|(("{3}|'{3})(?:[^"'\\]++|\\[\s\S]|(?!\2).)*+)(\2)?)"""
)
_FAULTS = {
    '"': 'a string is not closed on its line. End it with ", or use """ for several lines.',
    "'": "a string is not closed on its line. End it with ', or use ''' for several lines.",
    "<": "an IRI is not closed on its line. End it with >.",
}
_QUOTED_TRIPLE = "statements about statements (RDF-star) are not supported."
_FORMULA = (
    "N3 formulas in braces are not statements of a graph. Remove them, or write them as Rules."
)


def checked_blocks(source: Source, format: Format, max_depth: int) -> Iterator[str]:
    """The source's text, each block only after it has passed."""
    faults = _FAULTS
    if format is Format.N3:
        faults = {"{": _FORMULA, '"': _FAULTS['"'], "'": _FAULTS["'"]}
    depth, open_quotes, open_line = 0, "", 0
    for line, block in source.blocks():
        text = open_quotes + block
        pieces = _OPAQUE.split(text)
        ends = ("\n" * long.count("\n") if long else "" for long in [*pieces[1::4], ""])
        skeleton = "".join(map(add, pieces[::4], ends))
        if found := re.search(f"[{''.join(faults)}]", skeleton):
            line += skeleton.count("\n", 0, found.start())
            is_quoted_triple = found[0] == "<" and "<<" in source.line(line)
            raise source.error(_QUOTED_TRIPLE if is_quoted_triple else faults[found[0]], line)
        depth = depth_after(source, skeleton, max_depth, line, depth)

        continues = open_quotes and len(pieces) == 5
        open_quotes = (pieces[-3] or "") if len(pieces) > 1 and not pieces[-2] else ""
        if open_quotes and not continues:
            open_line = line + text.count("\n") - pieces[-4].count("\n")
        yield block
    if open_quotes:
        message = f"the string that opens here with {open_quotes} never ends. Is the file cut off?"
        raise source.error(message, open_line)
