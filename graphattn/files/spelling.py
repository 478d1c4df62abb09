"""One spelling for texts that differ only by who typed them, and in which program."""

import unicodedata

# Curly quotes and dashes to their ASCII signs, and the characters that show as nothing.
_TYPED = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2013\u2212", "''\"\"---", "\xad\u200b\u200e\u200f\u2060\ufeff"
)


def as_it_looks(name: str) -> str:
    """One spelling for texts that look the same, as a Mac's and a Windows machine's accents do."""
    return name if name.isascii() else unicodedata.normalize("NFC", name).replace("\xa0", " ")


def as_typed(name: str) -> str:
    """Looser than ``as_it_looks``: it also undoes what word processors and web pages do to text."""
    return name if name.isascii() else unicodedata.normalize("NFKC", name).translate(_TYPED)


def normalized(word: str) -> str:
    """Looser still, for the few words of a vocabulary: no case, extra spaces or last full stop."""
    return " ".join(as_typed(word).casefold().split()).removesuffix(".")
