"""Showing text that came from a file."""


def printable(name: str) -> str:
    """A file's control characters must not reach the terminal."""
    return name if name.isprintable() else repr(name)
