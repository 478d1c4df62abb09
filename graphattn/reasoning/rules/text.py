"""Between path rules as ids and the rule syntax."""

from collections.abc import Collection, Iterable, Sequence
from itertools import combinations

from graphattn.kg.names import Names
from graphattn.logic import Atom, Comparison, Rule, Variable
from graphattn.logic.language.syntax import ANY

MAX_BODY = 8
_INNER = "ABCDEFG"


def as_rule(
    head: int, body: list[int], weight: float, names: Sequence[str], loops: Collection[int] = ()
) -> Rule:
    """The rule, with inequalities that keep its path from meeting an entity twice.

    Neighbours on the path need one only if their relation is in ``loops``: joins something to
    itself.

    >>> print(as_rule(0, [3, 1], 0.8, ["sibling", "parent"]))
    0.8 :: sibling(X, Y) :- parent(A, X), parent(A, Y), X \\= Y.
    """
    stops = [Variable(name) for name in ("X", *_INNER[: len(body) - 1], "Y")]
    atoms = []
    for step, here, there in zip(body, stops, stops[1:], strict=False):
        backwards, relation = divmod(step, len(names))
        atoms.append(Atom(names[relation], (there, here) if backwards else (here, there)))
    distinct = [
        Comparison(stops[i], "\\=", stops[j])
        for i, j in combinations(range(len(stops)), 2)
        if j > i + 1 or body[i] % len(names) in loops
    ]
    return Rule(Atom(names[head], (stops[0], stops[-1])), (*atoms, *distinct), weight=weight)


def paths_among(rules: Iterable[Rule], relations: Names) -> set[tuple[int, ...]]:
    """(head, *body) for those of the rules that are paths. They take the place of mined ones."""
    return {path for rule in rules if (path := _as_path(rule, relations))}


def _as_path(rule: Rule, relations: Names) -> tuple[int, ...] | None:
    """(head, *body) if the rule is a path between the head's variables, and else None."""
    atoms = list(rule.atoms())
    if not all(type(part) in (Atom, Comparison) for part in rule.body):
        return None
    if rule.head is None or not 1 < len(atoms) <= MAX_BODY + 1:
        return None
    links = []
    for atom in atoms:
        found = relations.matches(atom.predicate)
        named = [term for term in atom.terms if isinstance(term, Variable) and term != ANY]
        if atom.negated or len(found) != 1 or not len(named) == len(atom.terms) == 2:
            return None
        links.append((found[0], named))

    (head, (first, last)), *links = links
    stops, body = [first], []
    while links:
        onward = [link for link in links if stops[-1] in link[1]]
        if len(onward) != 1:
            return None
        links.remove(onward[0])
        relation, (left, right) = onward[0]
        body.append(relation if left == stops[-1] else relation + len(relations))
        stops.append(right if left == stops[-1] else left)
    tests = [part for part in rule.body if isinstance(part, Comparison)]
    implied = all(t.operator == "\\=" and len({*t.terms} & {*stops}) == 2 for t in tests)
    is_path = stops[-1] == last and len(set(stops)) == len(stops)
    return (head, *body) if is_path and implied else None
