"""Checks on Turtle and its relatives that both parsers need, so that they refuse the same files.

pyoxigraph must run leniently to accept the IRIs of real files, and then lets a string or an IRI
run on over line ends, swallowing statements. rdflib recurses once a level of nesting.
"""

import re
from collections.abc import Iterator

from graphattn.kg.formats import Format
from graphattn.kg.read.nesting import depths, line_of_bracket
from graphattn.kg.read.options import too_deep
from graphattn.kg.source import Source, line_at


def _strings(quote: str) -> str:
    long = rf"{quote * 3}(?:[^{quote}\\]++|\\[\s\S]|{quote}(?!{quote * 2}))*+{quote * 3}"
    return rf"{long}|{quote}(?!{quote * 2})(?:[^{quote}\\\n]++|\\.)*+{quote}"


# Each alternative is a piece of text in which brackets and quotes mean nothing. The group takes a
# long string that the block's end interrupts, which `split` then hands back.
_OPAQUE = re.compile(
    "|".join([r"<[^<>\n]*+>", _strings('"'), _strings("'"), r"#.*+", r"\\."])
    + r"""|("{3}|'{3})[\s\S]*+"""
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
    for first_line, block in source.blocks():
        text = open_quotes + block
        pieces = _OPAQUE.split(text)
        skeleton = "".join(pieces[::2])
        if any(sign in skeleton for sign in faults):
            line, message = _first_fault(text, faults)
            raise source.error(message, first_line + line - 1)

        levels = depth + depths(skeleton)
        if len(levels) and levels.max() > max_depth:
            line = line_of_bracket(_with_lines(text), int((levels > max_depth).argmax()))
            raise too_deep(source, max_depth, first_line + line - 1)
        depth = int(levels[-1]) if len(levels) else depth

        continues = bool(open_quotes) and len(pieces) == 3
        open_quotes = (pieces[-2] or "") if len(pieces) > 1 else ""
        if open_quotes and not continues:
            *_, last = _OPAQUE.finditer(text)
            open_line = first_line + line_at(text, last.start()) - 1
        yield block
    if open_quotes:
        message = f"the string that opens here with {open_quotes} never ends. Is the file cut off?"
        raise source.error(message, open_line)


def _with_lines(text: str) -> str:
    """The skeleton with every line end in its place: slower, and only needed for a message."""
    return _OPAQUE.sub(lambda match: "\n" * match[0].count("\n"), text)


def _first_fault(text: str, faults: dict[str, str]) -> tuple[int, str]:
    skeleton = _with_lines(text)
    offset, sign = min((skeleton.index(sign), sign) for sign in faults if sign in skeleton)
    line = line_at(skeleton, offset)
    if sign == "<" and "<<" in text.split("\n", line)[line - 1]:
        return line, _QUOTED_TRIPLE
    return line, faults[sign]
