"""Users' names as text in a figure: never mathematics, never too long, in a font that has them."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any
from unicodedata import east_asian_width

import matplotlib
from matplotlib.axis import Axis
from matplotlib.font_manager import fontManager

from graphattn.errors import InputError
from graphattn.kg.names import Names

WIDTH = 28  # In narrow characters.
# matplotlib brings no font for Chinese, Japanese or Korean. These come with the usual systems.
_WIDE_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Source Han Sans", "WenQuanYi Micro Hei"),
    *("WenQuanYi Zen Hei", "Droid Sans Fallback", "Arial Unicode MS", "PingFang SC"),
    *("Hiragino Sans", "Apple SD Gothic Neo", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)


def label(name: object, width: int = WIDTH) -> str:
    """One printable line. A long one loses its middle, as an IRI's end says the most.

    >>> label("http://example.org/ontology/people#Person", width=20)
    'http:/…people#Person'
    """
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(name))
    if width_of(text) <= width:
        return text
    start = _fitting(text, (width - 1) // 3)
    return f"{start}…{_fitting(text[::-1], width - 1 - width_of(start))[::-1]}"


def width_of(text: str) -> int:
    return sum(2 if east_asian_width(c) in "WF" else 1 for c in text)


def _fitting(text: str, width: int) -> str:
    return text[: sum(used <= width for used in accumulate(map(width_of, text[:width])))]


def plain(texts: Iterable[str]) -> dict[str, Any]:
    """The properties under which matplotlib draws ``texts`` as they are written."""
    properties: dict[str, Any] = dict(parse_math=False, usetex=False)
    if any(width_of(text) > len(text) for text in texts):
        installed = set(fontManager.get_font_names())
        spare = [font for font in _WIDE_FONTS if font in installed]
        properties["family"] = [*matplotlib.rcParams["font.family"], *spare]
    return properties


def labels_of(ids: Iterable[int], names: Sequence[Any] | None, what: str = "node") -> list[str]:
    """A label for each id: its name, or else its number."""
    ids = list(map(int, ids))
    if names is None:
        return list(map(str, ids))
    if isinstance(names, str | set | dict) or not hasattr(names, "__len__"):
        raise InputError(f"names is a {type(names).__name__}, but it must list a name per {what}.")
    if max(ids) >= len(names):
        raise InputError(
            f"names has {len(names):,} entries, but there is a {what} {max(ids):,}. Pass a name "
            f"for each {what}, in order."
        )
    if isinstance(names, Names):
        return [label(_caption(names, i)) for i in ids]
    listed = names.tolist() if hasattr(names, "tolist") else names
    return [label(listed[i]) for i in ids]


def _caption(names: Names, index: int) -> str:
    """The graph's label where it tells the term from all others, as ``Q42`` alone says nothing."""
    text = names.label(index)
    return text if text and names.matches(text) == [index] else names.short(index)


def sides(names: Any) -> tuple[Any, Any]:
    """The sources' names and the targets', from one list or from a pair of lists."""
    is_pair = isinstance(names, tuple) and len(names) == 2
    if is_pair and all(hasattr(side, "__len__") and not isinstance(side, str) for side in names):
        return names
    return names, names


def name_ticks(axis: Axis, labels: Sequence[str], step: int = 1, **properties: Any) -> None:
    """Put every ``step``-th label at its position."""
    shown = labels[::step]
    axis.set_ticks(range(0, len(labels), step), shown, **plain(shown), **properties)


def inches(labels: Iterable[str]) -> float:
    """About the room that the longest of some tick labels takes."""
    return 0.075 * max(map(width_of, labels))
