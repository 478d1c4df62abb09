"""Finding the reasons for a score, and testing them by taking their triples away."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from graphattn.kg.names import Names
from graphattn.logic import Atom, Facts, Proof, Rule, Variable
from graphattn.reasoning.evidence import mixer
from graphattn.reasoning.evidence.reasoner import Reasoner
from graphattn.reasoning.explanation.attribution import attended_paths
from graphattn.reasoning.explanation.chains import Triple
from graphattn.reasoning.explanation.result import Explanation, PathReason, RuleReason
from graphattn.reasoning.graph import votes
from graphattn.reasoning.graph.index import Graph, edges_to, forwards, inverse
from graphattn.reasoning.graph.labels import labels_of
from graphattn.reasoning.graph.statistics import DOUBT
from graphattn.reasoning.rules.text import as_rule
from graphattn.render import printable

_CONTROLS = 5  # Random sets of other triples to compare the reasons with.
_MIN_SHARE = 0.1  # Of the best path's, or of the best rule's weight.


def explain(
    reasoner: Reasoner,
    query: np.ndarray,
    top: int,
    probability: float,
    known: bool,
    max_checked: int = 100,
) -> Explanation:
    """``query`` is (entity, relation in either direction, answer), which the graph does not state.

    It and the answers ahead of it, ``max_checked`` in all, are checked against the constraints.
    """
    naming, graph, model = _Naming(reasoner), reasoner.graph, reasoner.model
    triple = naming.triple(*forwards(query[None], graph.num_relations)[0])
    ahead = []
    for entity, score in reasoner.ranked(query):  # noqa: B007
        if entity == query[2]:
            break
        ahead.append(entity)
    broken = reasoner.violations(edges_to(query, [query[2], *ahead][:max_checked]))
    violation = broken.pop(0, None)

    rules = list(_own_rules(reasoner, naming, query, triple))[:top]
    found = []
    if reasoner.derived.truth_of(query[None])[0] < 1:  # A proof needs no other reason.
        mined = [*islice(_mined_rules(reasoner, naming, query), top)]
        mined += [] if model.is_format_1 else _counted_rules(reasoner, naming, query)
        mined.sort(key=lambda reason: -reason.weight)
        rules += [each for each in mined[:top] if each.weight >= _MIN_SHARE * mined[0].weight]
        found = attended_paths(model.network, reasoner.statistics, query)[:top]
    return Explanation(
        triple=triple,
        side="head" if query[1] >= graph.num_relations else "tail",
        known=known,
        probability=0.0 if violation else probability,
        violation=naming.proved(violation.proof, reasoner.entailment.facts) if violation else None,
        score=score,
        rank=1 + len(ahead) - len(broken),
        sources=_sources(reasoner, query),
        rules=rules,
        paths=[
            PathReason(share, naming.along(list(edges)))
            for share, edges in found
            if share >= _MIN_SHARE * found[0][0]
        ],
        score_without_reasons=None,
        score_without_others=None,
        labels=labels_of(reasoner.kg, naming.short),
        _short=naming.short,
    )


def tested(explanation: Explanation, reasoner: Reasoner, query: np.ndarray) -> Explanation:
    def score_without(rows: np.ndarray) -> float:
        ranked = reasoner.without(rows, still_stated=True).ranked(query)
        return next(score for entity, score in ranked if entity == query[2])

    reasons = _Naming(reasoner).rows_of(explanation.triples)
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


class _Naming:
    """Turns ids into names, and notes the short form of each."""

    def __init__(self, reasoner: Reasoner) -> None:
        self._graph, self._entities = reasoner.graph, reasoner.kg.entities
        self._relations = reasoner.model.relations
        self._short_relations = Names(map(self._relations.short, range(len(self._relations))))
        self.short: dict[str, str] = {}

    def triple(self, head: int, relation: int, tail: int) -> Triple:
        entities, relations = self._entities, self._relations
        for names, term in ((entities, head), (relations, relation), (entities, tail)):
            self.short[names[term]] = printable(names.short(term))
        return entities[head], relations[relation], entities[tail]

    def along(self, edges: list[int]) -> list[Triple]:
        rows = self._graph.triples[self._graph.triple_of[edges]]
        return [self.triple(*row) for row in rows.tolist()]

    def proved(self, proof: Proof, facts: Facts | None) -> RuleReason:
        """Its triples may have relations that the model does not know."""
        assert facts is not None
        triples = [(h, r, t) for h, r, t in proof.given() if isinstance(t, str)]
        for triple in triples:
            for names, name in zip((facts.entities, facts.relations) * 2, triple, strict=False):
                found = names.exact(name)
                self.short.setdefault(
                    name, printable(name if found is None else names.short(found))
                )
        rule = proof.rule or Rule(proof.fact, weight=proof.truth)  # A weak fact of the graph.
        text = facts._program.show(replace(rule, axiom=""))
        return RuleReason(text, proof.truth, triples, proof=str(proof), axiom=proof.axiom or None)

    def path_rule(self, query: np.ndarray, edges: list[int], weight: float) -> RuleReason:
        """The rule that the edges follow, from the query's entity to its answer."""
        size, body = self._graph.num_relations, self._graph.relation[edges]
        if query[1] >= size:
            edges, body = edges[::-1], inverse(body[::-1], size)
        rule = as_rule(query[1] % size, body.tolist(), weight, self._short_relations)
        return RuleReason(str(rule), weight, self.along(edges))

    def constant_rule(self, query: np.ndarray, edge: int, free: int, weight: float) -> RuleReason:
        """The rule from the edge to the query's triple, with a variable for the entity ``free``."""
        graph = self._graph
        rows = forwards(query[None], graph.num_relations)[0], graph.triples[graph.triple_of[edge]]
        variable = Variable("X" if rows[0][0] == free else "Y")

        def atom(head: int, relation: int, tail: int) -> Atom:
            terms = (variable if end == free else self._entities.short(end) for end in (head, tail))
            return Atom(self._short_relations[relation], tuple(terms))

        rule = Rule(atom(*rows[0]), (atom(*rows[1]),), weight=weight)
        return RuleReason(str(rule), weight, self.along([edge]))

    def rows_of(self, triples: list[Triple]) -> np.ndarray:
        names = self._entities, self._relations, self._entities
        ids = [list(map(Names.exact, names, triple)) for triple in triples]
        edges = self._graph.find(np.array([r for r in ids if None not in r], int).reshape(-1, 3))
        return self._graph.triple_of[edges[edges >= 0]]


def _own_rules(
    reasoner: Reasoner, naming: _Naming, query: np.ndarray, triple: Triple
) -> Iterator[RuleReason]:
    facts, unchained = reasoner.entailment.exact, reasoner.unchained
    if facts and (truth := reasoner.probable.truth_of(query[None])[0]):
        yield replace(naming.proved(facts.proof(*triple), facts), weight=float(truth))
    for number, edges in unchained.reasons(reasoner.graph, query):
        yield naming.path_rule(query, edges.tolist(), float(unchained.weights[number]))


def _mined_rules(reasoner: Reasoner, naming: _Naming, query: np.ndarray) -> Iterator[RuleReason]:
    model = reasoner.model
    for number, edges in model.mined.reasons(reasoner.graph, query):
        reason = naming.path_rule(query, edges.tolist(), float(model.mined.weights[number]))
        support, pairs = model.counts[number].tolist()
        yield replace(reason, support=support, confidence=support / pairs)


def _counted_rules(reasoner: Reasoner, naming: _Naming, query: np.ndarray) -> Iterator[RuleReason]:
    """The best of each kind that the network was shown. Mined paths take the place of its own."""
    voter = votes.Voter(reasoner.statistics, goal=int(query[2]))
    voter(*query[:2].tolist())
    for kind, (*edges, support, paths) in enumerate(voter.ballot.best.tolist()):
        weight = round(support / (paths + DOUBT), 4)
        if support < 1:
            continue
        if kind in (votes.LIKE_HEAD, votes.LIKE_ANSWERS):
            free = query[0 if kind == votes.LIKE_HEAD else 2]
            reason = naming.constant_rule(query, edges[0], free, weight)
        elif reasoner.model.mined:
            continue
        else:
            reason = naming.path_rule(query, [edge for edge in edges if edge >= 0], weight)
        yield replace(reason, support=support, confidence=support / paths)


def _sources(reasoner: Reasoner, query: np.ndarray) -> dict[str, float]:
    candidates, columns, _ = reasoner.evidence(query[None])
    features, (answer,) = mixer.features(columns), candidates.find(np.zeros(1, int), query[2:])
    lifts = features[answer] - np.average(features, 0, candidates.count)
    lifts *= reasoner.weights(query[None])[0]
    by_source = {source: float(lifts[mixer.mask_of([source])].sum()) for source in mixer.SOURCES}
    return {source: lift for source, lift in by_source.items() if lift or source == "attention"}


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
