"""What the writers share: the order of statements, and the prefixes that can be declared."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby
from operator import itemgetter

import numpy as np

from graphattn.kg.iris import is_absolute
from graphattn.kg.statements import Statements

_CHUNK_ROWS = 20_000
_PREFIX = re.compile(r"(?:[A-Za-z][A-Za-z0-9_-]*)?")

Rows = Iterable[tuple[int, int, int]]


def by_subject(graph: Statements) -> Iterator[Rows]:
    """All statements in chunks, each subject's together.

    Predicates count through ``relations`` and on through ``properties``; objects through
    ``entities`` and on through ``literals``.
    """
    offsets = np.array([0, len(graph.relations), len(graph.entities)])
    rows = np.concatenate([graph.triples, graph.attributes + offsets])
    order = np.argsort(rows[:, 0], kind="stable")
    for start in range(0, len(rows), _CHUNK_ROWS):
        yield zip(*rows[order[start : start + _CHUNK_ROWS]].T.tolist(), strict=True)


def grouped(graph: Statements) -> Iterator[tuple[int, Rows]]:
    """Each subject with its rows, numbered as in ``by_subject``."""
    return groupby(chain.from_iterable(by_subject(graph)), key=itemgetter(0))


def declarable(prefixes: Mapping[str, str]) -> dict[str, str]:
    """The prefixes that every format can declare. Leaving one out changes no statement."""
    return {
        prefix: namespace
        for prefix, namespace in prefixes.items()
        if _PREFIX.fullmatch(prefix) and is_absolute(namespace)
    }
