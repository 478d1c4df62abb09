"""Finding the reasons for a score, and testing them by taking their triples away."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names
from graphattn.logic import Rule
from graphattn.reasoning.attention.attribution import attended_paths
from graphattn.reasoning.explanation import Explanation, PathReason, RuleReason, Triple, printable
from graphattn.reasoning.graph import Graph
from graphattn.reasoning.model import mixer
from graphattn.reasoning.model.labels import labels_of
from graphattn.reasoning.model.reasoner import Reasoner
from graphattn.reasoning.rules.text import as_rule

_CONTROLS = 5  # Random sets of other triples to compare the reasons with.
_MIN_SHARE = 0.1  # Of the best path's.


def explain(reasoner: Reasoner, query: np.ndarray, top: int) -> Explanation:
    """``query`` is (entity, relation in either direction, answer)."""
    stated = _rows_of(reasoner.graph, query[None])
    if len(stated):
        reasoner = reasoner.without(stated)
        reasoner.known = reasoner.graph
    naming, graph = _Naming(reasoner), reasoner.graph
    backwards, relation = divmod(int(query[1]), graph.num_relations)
    head, tail = query[::-2] if backwards else query[::2]
    triple = naming.triple(head, relation, tail)

    own = sorted(_own_rules(reasoner, naming, query, triple), key=lambda reason: -reason.weight)
    rules = [*own[:top], *islice(_mined_rules(reasoner, naming, query), top)]
    found = attended_paths(reasoner.learned.network, graph, query)[:top]
    paths = [
        PathReason(share, naming.along(np.array(edges)))
        for share, edges in found
        if share >= _MIN_SHARE * found[0][0]
    ]
    chances = reasoner.chances(query)
    explanation = Explanation(
        triple=triple,
        side="head" if backwards else "tail",
        known=len(stated) > 0,
        score=float(chances[query[2]]),
        rank=1 + reasoner.new_answers(query, chances).tolist().index(query[2]),
        sources=_sources(reasoner, query),
        rules=rules,
        paths=paths,
        score_without_reasons=None,
        score_without_others=None,
        labels=labels_of(reasoner.kg, naming.short),
        _short=naming.short,
    )
    return _tested(explanation, reasoner, query, naming.rows_of(explanation.triples))


class _Naming:
    """Turns ids into names, and notes the short form of each."""

    def __init__(self, reasoner: Reasoner) -> None:
        self._graph, self._entities = reasoner.graph, reasoner.kg.entities
        self._relations = reasoner.learned.relations
        self._short_relations = Names(map(self._relations.short, range(len(self._relations))))
        self.short: dict[str, str] = {}

    def triple(self, head: int, relation: int, tail: int) -> Triple:
        entities, relations = self._entities, self._relations
        for names, term in ((entities, head), (relations, relation), (entities, tail)):
            self.short[names[term]] = printable(names.short(term))
        return entities[head], relations[relation], entities[tail]

    def noted(self, kg: KnowledgeGraph, triple: Triple) -> Triple:
        """For a triple of ``kg`` whose relation the model may not know."""
        for names, name in zip((kg.entities, kg.relations, kg.entities), triple, strict=True):
            self.short.setdefault(name, printable(names.short(names.index(name))))
        return triple

    def along(self, edges: np.ndarray) -> list[Triple]:
        rows = self._graph.triples[self._graph.triple_of[edges]]
        return [self.triple(*row) for row in rows.tolist()]

    def rule(self, head: int, body: list[int], weight: float) -> Rule:
        return as_rule(head, body, weight, self._short_relations)

    def rows_of(self, triples: list[Triple]) -> np.ndarray:
        names = self._entities, self._relations, self._entities
        ids = [list(map(Names.exact, names, triple)) for triple in triples]
        usable = np.array([row for row in ids if None not in row], int).reshape(-1, 3)
        return _rows_of(self._graph, usable)


def _rows_of(graph: Graph, edges: np.ndarray) -> np.ndarray:
    """The rows of ``graph.triples`` for those (source, relation, target) that it has."""
    row, edge = graph.edges_for(edges)
    return graph.triple_of[edge[graph.target[edge] == edges[row, 2]]]


def _mined_rules(reasoner: Reasoner, naming: _Naming, query: np.ndarray) -> Iterator[RuleReason]:
    learned = reasoner.learned
    for number, edges in learned.mined.reasons(reasoner.graph, query):
        rule, (support, pairs) = (
            naming.rule(*learned.mined[number]),
            learned.counts[number].tolist(),
        )
        triples = _in_body_order(naming.along(edges), query, reasoner.graph)
        yield RuleReason(str(rule), rule.weight, triples, support, support / pairs)


def _own_rules(
    reasoner: Reasoner, naming: _Naming, query: np.ndarray, triple: Triple
) -> Iterator[RuleReason]:
    paths, derived = reasoner.learned.own.paths, reasoner.derived
    for number, edges in paths.reasons(reasoner.graph, query):
        rule = naming.rule(*paths[number])
        triples = _in_body_order(naming.along(edges), query, reasoner.graph)
        yield RuleReason(str(rule), rule.weight, triples)
    if derived and derived.truths(query[None])[0, query[2]] > 0:
        proof = derived.facts.proof(*triple)
        triples = [
            naming.noted(derived.facts, (h, r, t))
            for h, r, t in proof.given()
            if isinstance(t, str)
        ]
        text = derived.facts._program.show(proof.rule) if proof.rule else ""
        yield RuleReason(text, proof.truth, triples, proof=str(proof))


def _in_body_order(triples: list[Triple], query: np.ndarray, graph: Graph) -> list[Triple]:
    return triples[::-1] if query[1] >= graph.num_relations else triples


def _sources(reasoner: Reasoner, query: np.ndarray) -> dict[str, float]:
    features = mixer.features(reasoner.evidence(query[None]))[0]
    lifts = (features[query[2]] - features.mean(0)) * reasoner.weights(query[None])[0]
    by_source = {source: float(lifts[mixer.mask_of([source])].sum()) for source in mixer.SOURCES}
    return {source: lift for source, lift in by_source.items() if lift or source == "attention"}


def _tested(
    explanation: Explanation, reasoner: Reasoner, query: np.ndarray, reasons: np.ndarray
) -> Explanation:
    def score_without(rows: np.ndarray) -> float:
        return float(reasoner.without(rows).chances(query)[query[2]])

    others = _nearby(reasoner.graph, query[::2], reasons)
    if not len(reasons) or len(others) < len(reasons):
        return explanation
    rng = np.random.default_rng(0)
    controls = [rng.choice(others, len(reasons), replace=False) for _ in range(_CONTROLS)]
    return replace(
        explanation,
        score_without_reasons=score_without(reasons),
        score_without_others=float(np.mean([*map(score_without, controls)])),
    )


def _nearby(graph: Graph, pair: np.ndarray, reasons: np.ndarray) -> np.ndarray:
    """The other triples that touch the pair, or lie as few hops from it as gives enough of them."""
    around = np.unique(pair)
    while True:
        edges = graph.edges_of(around)[1]
        others = np.setdiff1d(graph.triple_of[edges], reasons)
        wider = np.union1d(around, graph.target[edges])
        if len(others) >= len(reasons) or len(wider) == len(around):
            return others
        around = wider
