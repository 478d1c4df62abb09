"""A graph as HTML for a notebook, and the table that the other layers use for the same."""

from collections.abc import Iterable, Sequence
from html import escape

import numpy as np

from graphattn.kg.view import GraphView

_MAX_ROWS, _MAX_LETTERS = 10, 500
# Jupyter, and MathJax 2 and 3, look for mathematics between dollar signs unless told not to.
NO_MATH = 'class="tex2jax_ignore mathjax_ignore"'


def text_html(text: object) -> str:
    """Escaped, and cut where it would flood the notebook."""
    text = str(text)
    text = text if len(text) <= _MAX_LETTERS else f"{text[:_MAX_LETTERS]}…"
    return escape(text.encode(errors="backslashreplace").decode())


def table_html(columns: Sequence[str], rows: Iterable[Sequence[object]], total: int) -> str:
    """``rows`` are the first of ``total``. A table with none is left out."""

    def row_html(tag: str, cells: Sequence[object]) -> str:
        style = "text-align:left;overflow-wrap:anywhere"
        return "".join(f'<{tag} style="{style}">{text_html(cell)}</{tag}>' for cell in cells)

    body = [f"<tr>{row_html('td', row)}</tr>" for row in rows]
    if not body:
        return ""
    more = f"<p>and {total - len(body):,} more</p>" if total > len(body) else ""
    header = f"<thead><tr>{row_html('th', columns)}</tr></thead>"
    return f"<table>{header}<tbody>{''.join(body)}</tbody></table>{more}"


def block_html(title: str, *parts: str) -> str:
    return f"<div {NO_MATH}><p><b>{text_html(title)}</b></p>{''.join(parts)}</div>"


def graph_html(kg: GraphView) -> str:
    """Its commonest relations and attributes, each with its count and an example."""
    entity = kg.entities.short
    relations = [
        (kg.relations.short(relation), f"{count:,}", f"{entity(head)} → {entity(tail)}")
        for count, (head, relation, tail) in _commonest(kg.triple_array)
    ]
    attributes = [
        (kg.properties.short(name), f"{count:,}", f"{entity(head)} → {kg.literals[value].text}")
        for count, (head, name, value) in _commonest(kg.attribute_array)
    ]
    return block_html(
        f"{type(kg).__name__}: {len(kg.entities):,} entities, {len(kg.triple_array):,} triples, "
        f"{len(kg.attribute_array):,} attributes",
        table_html(("relation", "triples", "example"), relations, len(kg.relations)),
        table_html(("attribute", "values", "example"), attributes, len(kg.properties)),
    )


def _commonest(rows: np.ndarray) -> list[tuple[int, list[int]]]:
    """The count and the first row of each predicate."""
    _, first, counts = np.unique(rows[:, 1], return_index=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MAX_ROWS]
    return list(zip(counts[order].tolist(), rows[first[order]].tolist(), strict=True))
