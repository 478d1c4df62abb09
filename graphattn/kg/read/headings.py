"""What the words of one row say about a table's columns, whatever the other rows hold."""

import re
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from graphattn.files.table import header_key
from graphattn.kg.weak import NOTES, PROBABILITY_WORDS

ROLES = ("head", "relation", "tail")
LITERAL_COLUMNS = ("datatype", "language")
KGTK, PRIMEKG = ("node1", "label", "node2"), ("xname", "relation", "yname")
# In Neo4j's import files: a property's name, its type or role, and an ID space.
NEO4J = re.compile(
    r"(?P<name>.*?):(?P<kind>START_ID|END_ID|TYPE|ID|LABEL|IGNORE|(?i:start_id|end_id|int|long"
    r"|short|byte|float|double|boolean|string|char|date|(?:local)?(?:date)?time|duration|point))"
    r"(?P<array>\[\])?(?:\((?P<space>.*)\))?(?:\{.*\})?"
)

_ENDS = (
    "head/tail subject/object subj/obj source/target src/dst source/destination from/to start/end "
    "entity1/entity2 node1/node2 e1/e2 s/o h/t subject/value subjekt/objekt sujet/objet "
    "sujeto/objeto origin/destination src/tgt"
)
_RELATIONS = (
    "predicate relation pred rel relationship property edge p r type label interaction metaedge "
    "etype verb prädikat prédicat predicado beziehung relación relação relazione"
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
# The columns that describe a row, and are no part of its triple.
_ASIDE = {*PROBABILITY_WORDS, *NOTES, *LITERAL_COLUMNS, "weight", "score"}
# What tells the head from the tail in two headings that are otherwise alike.
_MARKS = (("1", "2"), ("a", "b"), ("from", "to"), ("source", "target"), ("src", "dst"))
# What R, Excel, Polars, Spark and pandas call columns that have no names.
_NUMBERED = re.compile(r"(V|X|[Cc]ol(?:umn)?[ _]?)1,\1[2](,\1[3])?|_c0,_c1(,_c2)?|0,1(,2)?")


class Headings(NamedTuple):
    """``roles`` has the columns of the head, the tail and, if there is one, the relation.

    With ``guessed``, a role has no known word, and went to the column that was left. With
    ``certain``, no triple has such words.
    """

    roles: dict[str, int]
    guessed: bool = False
    certain: bool = False


def heading_key(cell: str) -> str:
    """Like ``header_key``, but Neo4j's ``since:int`` is ``since``, and ``:TYPE`` is ``type``."""
    if neo4j := NEO4J.fullmatch(cell):
        is_role = neo4j["kind"].isupper() or "_" in neo4j["kind"]
        cell = neo4j["kind"] if is_role else neo4j["name"]
    return header_key(cell)


def in_order(columns: Sequence[int]) -> dict[str, int]:
    """The roles of three columns that read from left to right, or of the two of an edge list."""
    return dict(zip(ROLES if len(columns) == 3 else ROLES[::2], columns, strict=True))


def headings_of(cells: Sequence[str]) -> Headings | None:
    """The columns of head, relation and tail, if these cells could be a header.

    >>> headings_of(["Source", "Target", "Type"]).roles
    {'head': 0, 'relation': 2, 'tail': 1}
    """
    keys = list(map(heading_key, cells))
    named = [i for i, key in enumerate(keys) if key and key not in _ASIDE]
    if _NUMBERED.fullmatch(",".join(cells[i] for i in named)):
        return Headings(in_order(named))
    words = [next((word for word in _WORDS[role] if word in keys), "") for role in ROLES]
    pair = next((pair for pair in _PAIRS if set(pair) <= set(keys)), None)
    words[::2] = pair or words[::2]
    roles = {role: keys.index(word) for role, word in zip(ROLES, words, strict=True) if word}
    known = _UNMISTAKABLE & set(words)
    are_variables = all(cell.startswith("?") for cell in cells)  # Of a SPARQL query.
    certain = are_variables or sum(map(bool, keys)) > 3 or len(known) > 1
    certain |= tuple(words) == KGTK or all(map(NEO4J.fullmatch, cells))
    if all(words):
        return Headings(roles, certain=certain)
    # The one column between the ends is a relation: "start, precedes, end" is a triple, or a header
    # whose word for the relation is the user's own.
    if pair and (len(named) != 3 or {roles["head"], roles["tail"]} != set(named[::2])):
        return Headings(roles, certain=certain) if certain or len(pair[0]) > 2 else None
    if len(named) == 3 and (are_variables or len(known) > 1 or words[1] in known):
        rest = [i for i in marked_ends(keys) or () if not (words[0] or words[2])]
        rest += [i for i in named if i not in (*roles.values(), *rest)]
        roles = {role: roles[role] if role in roles else rest.pop(0) for role in ROLES}
        return Headings(roles, True, are_variables)
    return None


def marked_ends(keys: Sequence[str]) -> tuple[int, int] | None:
    """The head's and the tail's column, where the headings tell them, as stop1 and stop2 do."""
    for (head, one), (tail, other) in permutations(enumerate(keys[:100]), 2):
        for first, second in _MARKS:
            for stem in {one.removeprefix(first), one.removesuffix(first)} - {one, ""}:
                if other in (second + stem, stem + second):
                    return head, tail
    return None


def relation_column(keys: Sequence[str]) -> int | None:
    return next((keys.index(word) for word in _WORDS["relation"] if word in keys), None)
