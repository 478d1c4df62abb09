"""What the words of one row say about a table's columns, whatever the other rows hold."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from graphattn.files.table import header_key

ROLES = ("head", "relation", "tail")
LITERAL_COLUMNS = ("datatype", "language")
KGTK, PRIMEKG = ("node1", "label", "node2"), ("xname", "relation", "yname")
NEO4J = re.compile(r".*:(START_ID|END_ID|TYPE)(?:\((.*)\))?", re.IGNORECASE)

_ENDS = (
    "head/tail subject/object subj/obj source/target src/dst source/destination from/to start/end "
    "entity1/entity2 node1/node2 e1/e2 s/o h/t subject/value subjekt/objekt sujet/objet "
    "sujeto/objeto"
)
_RELATIONS = (
    "predicate relation pred rel relationship property edge p r type label interaction metaedge "
    "verb prädikat prédicat predicado beziehung relación relação relazione"
)
_ENDINGS = ("", "s", "id", "name", "entity", "node", "label", "type", "uri", "iri")
# The likeliest first, so that of "head" and "head_label" the plain one is chosen.
_PAIRS = [
    (head + end, tail + end)
    for head, tail in (pair.split("/") for pair in _ENDS.split())
    for end in _ENDINGS[: None if len(head) > 2 else 1]
] + [PRIMEKG[::2]]
_WORDS = {
    "head": [head for head, _ in _PAIRS],
    "relation": [w + end for end in _ENDINGS for w in _RELATIONS.split() if len(w) > 2 or not end],
    "tail": [tail for _, tail in _PAIRS],
}
_UNMISTAKABLE = {"relation", "predicate", "relationship", "head", "subject", "tail", "object"}
# What R, Excel, Polars, Spark and pandas call columns that have no names.
_NUMBERED = re.compile(r"(V|X|[Cc]ol(?:umn)?[ _]?)1,\1[2],\1[3]|_c0,_c1,_c2|0,1,2")


class Headings(NamedTuple):
    """``guessed``: a role went to a column for want of another. ``certain``: no triple reads so."""

    columns: tuple[int, ...]
    guessed: bool = False
    certain: bool = False


def headings_of(cells: Sequence[str]) -> Headings | None:
    """The columns of head, relation and tail, if these cells could be a header.

    >>> headings_of(["Source", "Target", "Type"]).columns
    (0, 2, 1)
    """
    keys = [header_key(neo4j[1] if (neo4j := NEO4J.fullmatch(cell)) else cell) for cell in cells]
    named = [i for i, key in enumerate(keys) if key]
    if len(named) == 3 and _NUMBERED.fullmatch(",".join(cells[i] for i in named)):
        return Headings(tuple(named))
    words = [next((word for word in _WORDS[role] if word in keys), "") for role in ROLES]
    words[::2] = next((pair for pair in _PAIRS if set(pair) <= set(keys)), words[::2])
    are_variables = all(cell.startswith("?") for cell in cells)  # Of a SPARQL query.
    certain = are_variables or len(named) > 3 or len(_UNMISTAKABLE & set(words)) > 1
    if all(words):
        is_export = tuple(words) == KGTK or all(map(NEO4J.fullmatch, cells))
        return Headings(tuple(map(keys.index, words)), certain=certain or is_export)
    # As in "drug, relation, disease" and "from, to, how"; not in "start, precedes, end".
    is_edge_list = (
        len(words[0]) > 2 and words[2] and keys.index(words[2]) == keys.index(words[0]) + 1
    )
    if len(named) == 3 and (certain or words[1] in _UNMISTAKABLE or is_edge_list):
        rest = (i for i in named if keys[i] not in words)
        columns = tuple(keys.index(word) if word else next(rest, named[0]) for word in words)
        return Headings(columns, True, are_variables)
    return None
