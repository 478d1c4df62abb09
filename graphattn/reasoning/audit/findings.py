"""All kinds of mistake in one list, in which each mistake takes one row."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from rdflib.namespace import SH

from graphattn.datasets.graphs import has_blank
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.reviews import is_reviewed
from graphattn.kg.schema import find_words
from graphattn.kg.statements import Statement
from graphattn.progress import Progress
from graphattn.reasoning.audit.duplicates import Likeness
from graphattn.reasoning.audit.outliers import outliers
from graphattn.reasoning.audit.shapes import Breach, breaches, has_shapes
from graphattn.reasoning.audit.unlikely import Unlikely
from graphattn.reasoning.explanation.naming import Naming
from graphattn.reasoning.graph.index import forwards, pair_codes
from graphattn.reasoning.reasoner import Reasoner
from graphattn.reasoning.view import View
from graphattn.render import fact, printable


class Finding(NamedTuple):
    """A likely mistake, in full names. ``probability`` is that of its being one.

    ``kind`` is ``violation``, ``unlikely``, ``duplicate`` or ``outlier``. ``tail`` may be the text
    of a value, and is empty where a shape misses one.
    """

    kind: str
    head: str
    relation: str
    tail: str
    probability: float
    reason: str


class _Suspicion(NamedTuple):
    kind: str
    statement: Statement
    probability: float
    reason: str | Callable[[], str]  # A costly one is made only if it is listed.


def audit(
    reasoner: Reasoner,
    likeness: Likeness,
    top: int,
    shapes: KnowledgeGraph | None,
    progress: Progress,
) -> list[tuple[Finding, Statement]]:
    view, kg, triples = reasoner.view, reasoner.view.kg, reasoner.view.graph.triples
    # A reader who asks for a longer list will look at less likely mistakes too.
    least = float(np.clip(5 / top, 0.005, 0.05))
    likely = kg.likely(view.min_truth)
    broken = [*breaches(likely, shapes)] if shapes is not None else []
    broken += [*(breaches(likely, likely) if has_shapes(kg) else ()), *_violations(view)]
    of_shapes = np.array([name.startswith(str(SH)) for name in view.relations])
    rows = np.flatnonzero(view.are_assertions(triples) & ~of_shapes[triples[:, 1]])
    unlikely = Unlikely(reasoner, rows, progress)

    def named(triple: np.ndarray) -> Statement:
        return kg.entities[triple[0]], view.relations[triple[1]], kg.entities[triple[2]]

    confirmed = {named(each) for each in view.confirmed.triples}
    values = kg.confirmed_attributes[: None if is_reviewed(kg) else 0].tolist()
    confirmed |= {(kg.entities[h], kg.properties[p], kg.literals[v]) for h, p, v in values}
    doubt: dict[Statement, float] = {}
    if broken:
        doubt = dict(zip(map(named, triples), unlikely.probability.tolist(), strict=True))
        doubt |= dict.fromkeys(map(named, np.delete(triples, rows, 0)), -1.0)
    found = [*_blamed(broken, doubt, confirmed)]
    found += [_Suspicion("outlier", *each) for each in outliers(likely)]

    rows = rows[~has_blank(kg, triples[rows])]
    is_open = ~view.confirmed.holds(view.habits.mirrored(triples))
    for duplicate, shared in _duplicates(view, likeness, np.unique(triples[rows, ::2])):
        found.append(duplicate)
        is_open[shared] &= duplicate.probability < unlikely.probability[shared] / 2
    rows = rows[is_open[rows] & (unlikely.probability[rows] >= least)]
    rows = rows[np.argsort(-unlikely.probability[rows], kind="stable")]
    mirrors = forwards(view.habits.mirrored(triples[rows]), len(view.relations))
    taken = confirmed | {each.statement for each in found if each.probability >= least}
    for row, mirror in zip(rows.tolist(), mirrors, strict=True):
        if taken.isdisjoint([statement := named(triples[row]), named(mirror)]):
            taken.add(statement)
            probability = float(unlikely.probability[row])
            found.append(
                _Suspicion("unlikely", statement, probability, partial(unlikely.reason, row))
            )

    listed: dict[Statement, Finding] = {}
    for kind, statement, probability, reason in sorted(found, key=lambda each: -each.probability):
        is_new = statement not in listed and statement not in confirmed
        if is_new and probability >= least and len(listed) < top:
            head, relation, tail = statement
            text = printable(reason if isinstance(reason, str) else reason())
            tail = tail.text if isinstance(tail, Literal) else tail
            listed[statement] = Finding(kind, head, relation, tail, probability, text)
    return [(finding, statement) for statement, finding in listed.items()]


def _violations(view: View) -> Iterator[Breach]:
    for violation in view.entailment.broken():
        constraint = violation.axiom or violation.proof._truths.program.show(violation.constraint)
        witness = str(next(iter(violation.witnesses.values()), ""))
        given = violation.proof.given()
        shown = ", ".join(_shown(view.kg, each) for each in given[:6]) + ", ..." * (len(given) > 6)
        reason = f"It breaks `{constraint}`" + f", given {shown}." * (len(given) > 1)
        yield Breach(given or [(witness, "", "")], violation.truth, reason)


def _shown(kg: KnowledgeGraph, statement: Statement) -> str:
    predicates = kg.properties if isinstance(statement[2], Literal) else kg.relations
    terms = zip((kg.entities, predicates, kg.entities), statement, strict=True)
    return fact(
        *(
            t.text if isinstance(t, Literal) else t if (i := n.exact(t)) is None else n.short(i)
            for n, t in terms
        )
    )


def _blamed(
    broken: list[Breach], doubt: dict[Statement, float], confirmed: set[Statement]
) -> Iterator[_Suspicion]:
    """Each breach falls on the least likely of its statements, which counts for more if it is in
    several. ``doubt`` is below 0 for an axiom, so that one is blamed last."""
    count = Counter(statement for each in broken for statement in each.statements)
    for statements, probability, reason in sorted(
        broken, key=lambda each: (each.reason, str(each.statements))
    ):
        if suspects := [each for each in statements if each not in confirmed]:
            worst = max(suspects, key=lambda each: (doubt.get(each, 0.01) * count[each], str(each)))
            yield _Suspicion("violation", worst, probability, reason)


def _duplicates(
    view: View, likeness: Likeness, entities: np.ndarray
) -> Iterator[tuple[_Suspicion, np.ndarray]]:
    """Each with the triples that the two have in common, which look wrong only because of it."""
    kg, graph, naming = view.kg, view.graph, Naming(view)
    facts, size = view.entailment.facts, len(kg.entities)
    known = np.concatenate([facts.triple_array, kg.false_triples])
    words = [i for n in ("owl:sameAs", "owl:differentFrom") for i in find_words(facts.relations, n)]
    known = known[np.isin(known[:, 1], words) & (known[:, ::2] < size).all(1)]
    decided = set(pair_codes(known, size).tolist())
    for one, other, probability in likeness.duplicates(entities):
        if one * size + other not in decided:
            edges = graph.edges_of(np.array([one, other]))[1]
            _, group, count = np.unique(
                graph.groups.reverse[edges], return_inverse=True, return_counts=True
            )
            shared = graph.triple_of[edges[count[group] > 1]]
            both = likeness.has[[one]] * likeness.has[[other]]
            sizes = [f"{naming.entity(n)} has {likeness.has[[n]].nnz:,}" for n in (one, other)]
            reason = f"{sizes[0]} statements and {sizes[1]}. They agree in {both.nnz:,}"
            reason += f", such as {naming.fact(graph.triples[shared[0]])}." if len(shared) else "."
            statement = kg.entities[one], "owl:sameAs", kg.entities[other]
            yield _Suspicion("duplicate", statement, probability, reason), shared
