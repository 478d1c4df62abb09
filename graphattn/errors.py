"""The error that every part of the library raises for input it cannot use."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in an argument or a file. The message names the cause and the cure."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known name nearest to ``name``, or "" when none is near.

    >>> did_you_mean("parnet", ["parent", "spouse"])
    " Did you mean 'parent'?"
    """
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
