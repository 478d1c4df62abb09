"""Advice on characters that come with pasted text, which parsers do not name and nobody sees."""

import re
from contextlib import suppress

from graphattn.kg.source import FileError, Source

# Strings, IRIs, the text of XML elements and comments, in which any character may stand.
_TEXT = re.compile(r'"[^"]*+"|<[^\s<>]*+>(?:[^<>]*+(?=</))?|>[^<>]*+(?=</)|#.*')
_ADVICE = {
    "[\u201c\u201d]": "The line has curly quotes: type straight ones.",
    "\xa0": "The line has a no-break space: type a plain one.",
    "[\u200b\u200e\u200f\u2060]": "The line has an invisible character: type it again.",
    "^\ufeff": "The line has a byte-order mark, as joined files do: load them as separate files.",
}


def with_advice(source: Source, error: FileError) -> FileError:
    """The same syntax error, with the cure if such a character stands in its line."""
    with suppress(FileError):  # The file may not be UTF-8.
        syntax = _TEXT.sub("", source.line(error.line))
        for pattern, advice in _ADVICE.items():
            if re.search(pattern, syntax):
                error.args = (f"{error} {advice}",)
                break
    return error
