"""How words, numbers and quoted text are spelled: what the parser and the printer agree on."""

import re

from graphattn.kg.literals import Literal
from graphattn.kg.vocabulary import XSD

_LETTER = r"[\w\u0300-\u036f]"  # With accents that are written apart from their letter.
WORD = rf"[^\W\d]{_LETTER}*"
PREFIX = r"(?:[^\W\d_](?:[\w.-]*\w)?)?:"
_PERCENT = r"%[0-9A-F]{2}"  # As in dbr:Caf%C3%A9. Any other % starts a comment.
_LOCAL = rf"(?:{_LETTER}|{_PERCENT})"
PREFIXED = rf"{PREFIX}(?:\w|{_PERCENT})(?:(?:{_LOCAL}|[.-])*{_LOCAL})?"
IRI = r'<[^\s<>"\x00-\x1f]+>'
NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
# Word processors curl quotes, and not always in the right direction.
QUOTED = r"'(?:[^'\\\n]|\\.|'')*'|[\u2018\u2019](?:[^\u2018\u2019\\\n]|\\.)*[\u2018\u2019]"
STRING = r'"(?:[^"\\\n]|\\.)*"|[\u201c-\u201e](?:[^\u201c-\u201e\\\n]|\\.)*[\u201c-\u201e]'

_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)|''")
_LETTERS = {character: letter for letter, character in _ESCAPES.items()}


def number(text: str) -> Literal:
    """The literal that a bare number stands for, typed as Turtle types it."""
    kind = "double" if "e" in text.lower() else "decimal" if "." in text else "integer"
    return Literal(text, XSD + kind)


def quote(text: str, mark: str) -> str:
    def escape(character: str) -> str:
        if character in (mark, "\\", "\n", "\r", "\t"):
            return "\\" + _LETTERS[character]
        if character.isprintable():
            return character
        code = ord(character)
        return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"

    return mark + "".join(map(escape, text)) + mark


def unquote(quoted: str) -> str:
    """The text between the marks. Raises ``KeyError`` with the letter of an unknown escape."""

    def unescape(match: re.Match[str]) -> str:
        if match[1] is None:
            return "'" if quoted[0] == "'" else "''"
        return chr(int(match[1][1:], 16)) if len(match[1]) > 1 else _ESCAPES[match[1]]

    return _ESCAPE.sub(unescape, quoted[1:-1])
