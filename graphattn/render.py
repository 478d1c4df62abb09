"""How a result is shown. Each says once what its rows and lines are, as a ``Result``; the terminal,
notebooks, ``--json`` and the HTML pages all draw from that."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from textwrap import indent
from typing import Any

_MAX_LETTERS, _MAX_LINES = 500, 200  # More would flood a notebook.
# Jupyter, and MathJax 2 and 3, look for mathematics between dollar signs unless told not to.
_BLOCK = '<div class="tex2jax_ignore mathjax_ignore" style="overflow-wrap:anywhere">{}</div>'
# A line of a printed proof: its branches, its fact, and the note that says why the fact holds.
_LINE = re.compile(
    r"((?:[| ]  )*[|`]- )?(.*?)(?:  \[((?:given|by |truth |proved |not known).*)\])?"
)


@dataclass(frozen=True)
class Table:
    """``columns`` has each heading's format. ``rows`` are the first of ``total``, if that is more.

    >>> print(Table({"share": "{:5.0%}", "path": "{}"}, [(0.25, "a -> b")], headed=True))
    share  path
      25%  a -> b
    """

    columns: Mapping[str, str]
    rows: Sequence[Sequence[Any]]
    total: int = 0
    headed: bool = False
    margin: int = 0

    @property
    def cells(self) -> list[list[str]]:
        return [list(map(str.format, self.columns.values(), row)) for row in self.rows]

    @property
    def _more(self) -> str:
        return f"and {self.total - len(self.rows):,} more" * (self.total > len(self.rows))

    def __str__(self) -> str:
        lines = ["  ".join(row).rstrip() for row in [[*self.columns]] * self.headed + self.cells]
        return indent("\n".join([*lines, self._more]).rstrip(), " " * self.margin)

    def _repr_html_(self) -> str:
        def row(tag: str, cells: Iterable[str]) -> str:
            each = (f'<{tag} style="text-align:left">{_html(c.strip())}</{tag}>' for c in cells)
            return f"<tr>{''.join(each)}</tr>"

        head = f"<thead>{row('th', self.columns)}</thead>" * self.headed
        body = "".join(row("td", cells) for cells in self.cells)
        return f"<table>{head}<tbody>{body}</tbody></table>{_paragraph(self._more)}"


@dataclass(frozen=True)
class Tree:
    """A printed proof. In HTML, each line is indented by its depth, so that long ones can wrap."""

    text: str
    margin: int = 0

    def __str__(self) -> str:
        return indent(self.text, " " * self.margin)

    def _repr_html_(self) -> str:
        lines, shown = self.text.split("\n"), []
        for found in filter(None, map(_LINE.fullmatch, filter(None, lines[:_MAX_LINES]))):
            branches, fact, note = found.groups("")
            depth = len(branches) // 3
            margin = f"margin-left:min({depth - 0.7:.1f}em,{3 * depth}%);padding-left:0.6em"
            style = f"{margin};border-left:2px solid #8888" if depth else "margin-top:0.3em"
            why = f' <span style="opacity:0.7">{_html(note)}</span>' if note else ""
            shown.append(f'<div style="{style}"><b>{_html(fact)}</b>{why}</div>')
        more = f"and {len(lines) - _MAX_LINES:,} more lines" * (len(lines) > _MAX_LINES)
        return _BLOCK.format("".join(shown) + _paragraph(more))


class Result:
    """``parts`` are for people, and ``data`` is for JSON.

    A ``Result`` among the parts is a section: blank lines set it off, and its data joins the
    whole's. Empty parts are left out, and so is the title of nothing.
    """

    def __init__(
        self,
        parts: "str | Sequence[str | Table | Tree | Result]",
        data: Mapping[str, Any] | None = None,
        *,
        title: str = "",
    ) -> None:
        parts = [parts] if isinstance(parts, str) else parts
        inner = [part.data for part in parts if isinstance(part, Result)]
        self.data: dict[str, Any] = {k: v for each in (*inner, data or {}) for k, v in each.items()}
        self._parts = [(part, text) for part in parts if (text := str(part))]
        self._title = title if self._parts else ""

    def __str__(self) -> str:
        pieces, was_section = [self._title], False
        for place, (part, text) in enumerate(self._parts):
            is_section = isinstance(part, Result)
            pieces += [""] * (place > 0 and (is_section or was_section)) + [text]
            was_section = is_section
        return "\n".join(pieces[not self._title :])

    def _repr_html_(self) -> str:
        title = f"<p><b>{_html(self._title)}</b></p>" if self._title else ""
        parts = (_paragraph(p) if isinstance(p, str) else p._repr_html_() for p, _ in self._parts)
        return _BLOCK.format(title + "".join(parts))


def counts(numbers: Mapping[str, float | str], **notes: str) -> Table:
    """A line for each name and its number, with its note if it has one."""
    rows = [
        (name, format(n, {int: ",", str: ""}.get(type(n), ",.4f")), notes.get(name, ""))
        for name, n in numbers.items()
    ]
    return Table({"what": "{:<12}", "number": "{:>10}", "note": "{}"}, rows)


def by_columns(columns: Mapping[str, Iterable[Any]]) -> Table:
    return Table(
        dict.fromkeys(columns, "{}"), list(zip(*columns.values(), strict=True)), headed=True
    )


def fact(head: str, relation: str, tail: str) -> str:
    return f"{relation}({head}, {tail})"


def caption(name: str, label: str | None) -> str:
    """``Q42 (Douglas Adams)``"""
    return printable(name) + (f" ({printable(label)})" if label and adds_to(label, name) else "")


def legend(labelled: Iterable[tuple[str, str | None]]) -> Result:
    """A table of those labels that say more than their names."""
    rows = [
        (printable(n), printable(label)) for n, label in labelled if label and adds_to(label, n)
    ]
    return Result([Table({"name": "{}", "label": "{}"}, rows, margin=2)], title="Labels")


def adds_to(label: str | None, name: str) -> bool:
    """Whether the label says more than the name, as "Has part" beside ``hasPart`` does not."""
    spelled = ["".join(filter(str.isalnum, text.casefold())) for text in (label or name, name)]
    return spelled[0] != spelled[1]


def printable(name: str) -> str:
    """With any control characters as escapes, so that a terminal shows them and obeys none."""
    return name if name.isprintable() else repr(name)


def _paragraph(text: str) -> str:
    return text and f"<p>{_html(text)}</p>"


def _html(text: str) -> str:
    text = text if len(text) <= _MAX_LETTERS else f"{text[:_MAX_LETTERS]}…"
    return escape(text.encode(errors="backslashreplace").decode())
