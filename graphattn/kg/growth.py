"""A graph with more statements, in which every id stays."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphattn.files.frame import is_frame
from graphattn.kg import rows as id_rows
from graphattn.kg.graph import KnowledgeGraph
from graphattn.kg.iris import is_blank, new_blanks
from graphattn.kg.names import Names
from graphattn.kg.reviews import as_review
from graphattn.kg.statements import Statements, merge
from graphattn.kg.truths import checked


def grown(kg: KnowledgeGraph, triples: Any, derived: Names) -> KnowledgeGraph:
    """``triples`` are rows, a data frame, a file or a graph. Their names may be spelled in any way
    that ``kg`` knows, or that the ``derived`` relations do. Their blank nodes are new ones."""
    more = _as_graph(triples)
    blanks = [*filter(is_blank, more.entities)]
    renamed = new_blanks(blanks, set(filter(is_blank, kg.entities))) if blanks else {}
    relations = [derived[derived.index(n)] if n in derived else n for n in more.relations]
    names = dict(
        entities=_as_in(kg.entities, [renamed.get(name, name) for name in more.entities]),
        relations=_as_in(kg.relations, relations),
        properties=_as_in(kg.properties, more.properties),
    )
    parts = kg._arguments(), more._arguments() | names
    whole = merge([Statements(**part | {"graphs": {}}) for part in parts], sort=False)

    rejected = whole.false_triples[len(kg.false_triples) :]
    _warn_of_unknown(kg.entities, {whole.entities[i] for i in rejected[:, ::2].ravel()})
    _warn_of_unknown(derived, {whole.relations[i] for i in rejected[:, 1]} - {"owl:sameAs"})
    # A later verdict replaces an earlier one, so what is now stated is no longer false.
    stated = np.unique(whole.triples[len(kg.triple_array) :][more.triple_truth_array == 1], axis=0)
    false = whole.false_triples[id_rows.find(whole.false_triples, stated) < 0]
    return KnowledgeGraph(**vars(replace(whole, false_triples=false, graphs=kg.graphs)))


def _as_graph(triples: Any) -> KnowledgeGraph:
    if isinstance(triples, KnowledgeGraph):
        return triples
    if isinstance(triples, str | os.PathLike) or is_frame(triples):
        return KnowledgeGraph.load(triples)
    rows = list(triples) if isinstance(triples, Iterable) else triples
    are_rows = isinstance(rows, list) and all(isinstance(row, tuple | list) for row in rows)
    if not are_rows or {*map(len, rows)} != {4}:
        return KnowledgeGraph.from_triples(rows)
    named = KnowledgeGraph.from_triples(row[:3] for row in rows)
    names = named.entities, named.relations, named.entities
    ids = np.array([[*map(Names.index, names, map(str, row))] for row in rows])
    truths = checked([row[3] for row in rows], len(rows))
    table = Statements(named.entities[:], named.relations[:], ids, truths=truths)
    return KnowledgeGraph(**vars(as_review(table)))


def _as_in(known: Names, names: Sequence[str]) -> list[str]:
    """Each name as ``known`` spells it, if it has it."""
    return [name if (found := known.find(name)) is None else known[found] for name in names]


def _warn_of_unknown(known: Names, rejected: set[str]) -> None:
    """Rejecting a triple about something new changes nothing, so the name is likely a slip."""
    for name in sorted(name for name in rejected if known.exact(name) is None):
        message = f"A rejected triple names {name!r}, which is not in the graph."
        warnings.warn(message + known.suggest(name), stacklevel=4)
