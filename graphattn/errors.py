"""The error that every part of the library raises for input it cannot use, and common checks."""

import math
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from heapq import nlargest
from importlib import import_module
from numbers import Real
from types import ModuleType
from typing import Any

_MAX_COMPARED = 2000  # difflib takes a minute over a million names.


class InputError(ValueError):
    """A mistake in an argument or a file. The message names the cause and the cure."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known name nearest to ``name``, or "" when none is near.

    >>> did_you_mean("parnet", ["parent", "spouse"])
    " Did you mean 'parent'?"
    """
    by_folded = {candidate.casefold(): candidate for candidate in known}
    name = name.casefold()
    pairs = {name[i : i + 2] for i in range(len(name) - 1)}

    def likeness(other: str) -> int:
        return 2 * sum(map(other.__contains__, pairs)) - abs(len(other) - len(name))

    nearest = get_close_matches(name, nlargest(_MAX_COMPARED, by_folded, key=likeness), n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def one_slip_from(word: str, known: Iterable[str]) -> str | None:
    """The known word that is about one wrong, missing or swapped letter away, if there is one.

    >>> one_slip_from("dgo", ["cat", "dog"]), one_slip_from("tame", ["cat", "dog"])
    ('dog', None)
    """
    likeness = min(0.85, 1 - 1.01 / max(len(word), 3))
    return next(iter(get_close_matches(word, known, 1, likeness)), None)


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    """Raise unless ``value`` is one of ``choices``."""
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        hint = did_you_mean(str(value), choices)
        raise InputError(f"{name} is {value!r}, not one of {listed}.{hint}")


def check_count(name: str, value: Any, least: int = 1) -> int:
    """``value`` as an int, once it is known to be a whole number from ``least`` up."""
    if (
        isinstance(value, bool)
        or not hasattr(value, "__index__")
        or int(value) != value
        or value < least
    ):
        raise InputError(f"{name} is {value!r}, but it must be a whole number from {least} up.")
    return int(value)


def check_positive(name: str, value: object) -> None:
    """Raise unless ``value`` is a finite number above 0."""
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} is {value!r}, but it must be a finite number above 0.")


def check_share(name: str, value: float | None) -> None:
    """Raise unless ``value`` is a number from 0 to 1."""
    if value is None or not 0 <= value <= 1:
        raise InputError(f"{name} is {value}, but it must lie between 0 and 1.")


def check_divides(name: str, parts: int, whole_name: str, whole: int) -> int:
    """``whole // parts``, once both are known to be counts that leave no remainder."""
    size, rest = divmod(check_count(whole_name, whole), check_count(name, parts))
    if rest:
        raise InputError(
            f"{name}={parts} does not divide {whole_name}={whole}. Choose one that does."
        )
    return size


def require_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which does not import ({error}). "
            f"Run: pip install 'graphattn[{extra}]'"
        ) from error
