"""Collecting the reasons for a score, and testing them by taking their triples away."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import TypeVar

import numpy as np

from graphattn.reasoning.explanation.naming import Naming
from graphattn.reasoning.explanation.result import (
    Explanation,
    LiteralReason,
    PathReason,
    RuleReason,
)
from graphattn.reasoning.graph.index import Graph, backwards, edges_to, forwards
from graphattn.reasoning.graph.labels import labels_of
from graphattn.reasoning.reasoner import Reasoner
from graphattn.reasoning.rules.mining import MIN_SUPPORT, Miner
from graphattn.reasoning.rules.text import paths_among
from graphattn.reasoning.rules.walks import Walker

_CONTROLS = 5  # Random sets of other triples to compare the reasons with.
_MIN_SHARE = 0.1  # Of the best path's, or of the best rule's weight.

Weighted = TypeVar("Weighted", RuleReason, PathReason, LiteralReason)


def explain(
    reasoner: Reasoner,
    miner: Miner,
    query: np.ndarray,
    top: int,
    probability: float,
    max_checked: int = 100,
) -> Explanation:
    """``query`` is (entity, relation in either direction, answer), which the reasoner's graph does
    not state. The graph of ``miner``, which counts the rules, may.

    Answers that break a constraint do not count towards its rank. Only the first ``max_checked``
    are checked for that, starting with its own.
    """
    view, naming, ahead = reasoner.view, Naming(reasoner.view), []
    for entity, score in reasoner.ranked(query):  # noqa: B007
        if entity == query[2]:
            break
        ahead.append(entity)
    broken = view.violations(edges_to(query, [query[2], *ahead][:max_checked]))
    violation = broken.pop(0, None)

    lifts = reasoner.lifts(query)
    found = [each for source in reasoner.sources for each in source.reasons(query, naming, lifts)]
    literals = _strongest([each for each in found if isinstance(each, LiteralReason)])[:top]
    by_source = {s.name: sum(lifts.get(name, 0) for name in s.weights) for s in reasoner.sources}
    rules = [each for each in found if isinstance(each, RuleReason)]
    paths = [each for each in found if isinstance(each, PathReason)][:top]
    if view.derived.truth_of(query[None])[0] == 1:  # A proof needs no other reason.
        paths, literals = [], []
    else:
        mined = [*islice(_path_rules(reasoner, miner, naming, query), top)]
        rules += _strongest([*mined, *_constant_rules(view.graph, miner, naming, query)])[:top]
    return Explanation(
        triple=naming.triple(query),
        side="head" if query[1] >= view.graph.num_relations else "tail",
        known=bool(miner.graph.holds(query[None])[0]),
        probability=0.0 if violation else probability,
        violation=naming.proved(violation.proof) if violation else None,
        score=score,
        rank=1 + len(ahead) - len(broken),
        sources={
            name: lift for name, lift in by_source.items() if round(lift, 1) or name == "attention"
        },
        rules=rules,
        paths=_strongest(paths),
        score_without_reasons=None,
        score_without_others=None,
        labels=labels_of(view.kg, naming.short),
        _short=naming.short,
        literals=literals,
        rejected=bool(view.are_false(query[None])[0]),
    )


def tested(explanation: Explanation, reasoner: Reasoner, query: np.ndarray) -> Explanation:
    def score_without(rows: np.ndarray) -> float:
        ranked = reasoner.without(rows, still_stated=True).ranked(query)
        return next(score for entity, score in ranked if entity == query[2])

    reasons = Naming(reasoner.view).rows_of(explanation.triples)
    others = _nearby(reasoner.view.graph, query[::2], reasons)
    if not len(reasons) or len(others) < len(reasons):
        return explanation
    rng = np.random.default_rng(0)
    controls = [rng.choice(others, len(reasons), replace=False) for _ in range(_CONTROLS)]
    return replace(
        explanation,
        score_without_reasons=score_without(reasons),
        score_without_others=float(np.mean([*map(score_without, controls)])),
    )


def _strongest(reasons: list[Weighted]) -> list[Weighted]:
    reasons = sorted(reasons, key=lambda reason: -reason.weight)
    return [each for each in reasons if each.weight >= _MIN_SHARE * reasons[0].weight]


def _path_rules(
    reasoner: Reasoner, miner: Miner, naming: Naming, query: np.ndarray
) -> Iterator[RuleReason]:
    """The mined rules whose body joins the query's two entities, best first. Where this graph has
    too little to count, a trained model has the counts from its own."""
    graph, model = reasoner.view.graph, reasoner.model
    head, relation, tail = forwards(query[None], graph.num_relations)[0].tolist()
    found = [*(model.mined.about(relation) if model.mined else ()), *miner.rules(relation)]
    distinct = {(relation, *rule.body): rule for rule in found if rule.support >= MIN_SUPPORT}
    walker = Walker(graph, max(map(len, distinct), default=1))
    own = paths_among(model.rules, model.relations)
    for path, rule in sorted(distinct.items(), key=lambda item: (-item[1].weight, len(item[0]))):
        if path not in own and (edges := walker.path(np.array(rule.body), head, tail)) is not None:
            yield naming.path_rule(rule, edges.tolist(), miner.loops)


def _constant_rules(
    graph: Graph, miner: Miner, naming: Naming, query: np.ndarray
) -> Iterator[RuleReason]:
    """The best rule that keeps the answer as a constant, and the best that keeps the entity."""
    for edge in (query, backwards(query[None], graph.num_relations)[0]):
        for rule, body in miner.with_constant(edge):
            if rule.support >= MIN_SUPPORT and (found := graph.find(body[None])[0]) >= 0:
                yield naming.constant_rule(edge, rule, found)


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
