"""Statements that look like decoys. Counts screen them all, and the link predictor then examines
the suspects, each with itself hidden."""

from collections.abc import Iterator

import numpy as np

from graphattn.progress import Progress
from graphattn.reasoning.audit.decoys import decoys, learned
from graphattn.reasoning.audit.precedents import Claims, Precedents, rate
from graphattn.reasoning.explanation.naming import Naming
from graphattn.reasoning.graph.index import both_ways, forwards, pair_codes
from graphattn.reasoning.ranking import batches
from graphattn.reasoning.reasoner import Reasoner
from graphattn.render import fact

_FEWEST, _SUSPECTS, _FOLDS = 30, 2000, 5  # Fewer statements than the first show no pattern.
# Where a relation has n answers to a query, each is taken to be wrong n ** -0.4 times as often as
# an only answer. With 0, loosely kept lists crowd out the facts that people get wrong.
_SPREAD = 0.4


class Unlikely:
    """``probability`` is that of a mistake, for each triple. Only ``rows`` are judged."""

    def __init__(self, reasoner: Reasoner, rows: np.ndarray, progress: Progress) -> None:
        view, size = reasoner.view, len(rows)
        self.probability, self._view = np.zeros(len(view.graph.triples)), view
        self._alternatives: dict[int, np.ndarray] = {}
        if size < _FEWEST:
            return
        self._counts, (planted, is_swap) = Precedents(view), decoys(view, rows)
        stated = Claims.of(view, view.graph.triples[rows], rows)
        claims = Claims(*map(np.concatenate, zip(stated, planted, strict=True)))
        relation, is_decoy = claims.triples[:, 1], np.arange(len(claims.triples)) >= size
        ratio, self._judge = learned(self._counts.features(claims), relation, is_decoy, width=48)
        answers = view.statistics.num_edges.clip(1) / view.statistics.num_heads.clip(1)
        prior = np.minimum(*np.split(answers, 2))[relation] ** -_SPREAD
        prior *= _share_wrong(ratio[:size], ratio[size:][is_swap]) / prior[:size].mean()

        # At most a quarter are suspects, so that a fold of them is a small part of the graph.
        odds = prior * np.exp(ratio)
        suspects = np.argsort(-odds[:size], kind="stable")[: min(_SUSPECTS, size // 4)]
        caught = size + np.flatnonzero(odds[size:] >= odds[suspects[-1]])
        if len(caught) >= _FEWEST:
            chosen = np.append(suspects, caught[: len(suspects) // 2])
            shares, best = _examined(reasoner, claims.only(chosen), progress)
            self._alternatives = dict(zip(rows[suspects].tolist(), best, strict=False))
            table = np.column_stack([ratio[chosen], shares, np.logaddexp(shares, -5)])
            second, _ = learned(table, np.zeros_like(chosen), is_decoy[chosen], width=8)
            second += np.log(len(caught) / len(planted.triples) * size / len(suspects))
            odds[chosen] = prior[chosen] * np.exp((ratio[chosen] + second) / 2)
        # The statements include the mistakes, so these odds level off near 1 where all are wrong.
        self.probability[rows] = 0.99 * np.tanh(odds[:size])

    def reason(self, row: int) -> str:
        """The strongest counts against a triple, and its likely correction."""
        view, naming = self._view, Naming(self._view)
        claim = Claims.of(view, view.graph.triples[[row]], np.array([row]))
        strongest = sorted(self._objections(claim, naming))[:2]
        said = [text for weight, text in strongest if weight < min(-0.5, strongest[0][0] / 2)]
        said = said or ["Less of the graph supports it than the others of its relation."]
        others = np.array([claim.triples[0, ::-1], *self._alternatives.get(row, ())])
        others = others[~view.settled.holds(others) & ~view.are_false(others)]
        if not claim.has_mirror[0]:
            said.append(
                f"If it is right, add {naming.fact(view.habits.mirrored(claim.triples)[0])}."
            )
        elif len(others):
            features = self._counts.features(Claims.of(view, others, np.full(len(others), row)))
            ratio = self._judge(features, others[:, 1]).mean(0)
            if ratio.min() < -1:
                said.append(f"Likely meant: {naming.fact(others[ratio.argmin()])}.")
        return " ".join(said)

    def _objections(self, claim: Claims, naming: Naming) -> Iterator[tuple[float, str]]:
        """Each with the logarithm of how rare it says that the claim is."""
        counts, graph, name = self._counts, self._view.graph, naming.relation(claim.triples[0, 1])

        def pattern(relation: int, answer: int | None = None) -> str:
            other = "_" if answer is None else naming.entity(answer)
            head, tail = ("X", other) if relation < graph.num_relations else (other, "X")
            return fact(head, naming.relation(relation), tail)

        def count(some: np.ndarray, of: np.ndarray, text: str) -> tuple[float, str]:
            return float(rate(some, of)), f"{int(some):,} of the {int(of):,} {text}."

        others, alone, loops = (each[0] for each in counts.shapes(claim))
        if not claim.has_mirror[0]:
            yield count(alone, others, f"other {name} links lack their mirror, as this does")
        if claim.triples[0, 0] == claim.triples[0, 2]:
            yield count(loops, others, f"other {name} links join something to itself")
        for _, edge, linked, both in zip(*counts.links(claim), strict=True):
            stated = naming.fact(graph.triples[graph.triple_of[edge]])
            yield count(both, linked, f"other pairs with a link like {stated} have this one too")
        for edges in (claim.triples, counts.back(claim.triples)):
            (_, relation, answer), who = edges[0], naming.entity(edges[0, 0])
            known, having, more = (each[0] for each in counts.answers(edges, claim.hidden))
            if known:
                text = f"others with {known:,} {pattern(relation)} have another, as {who} does"
                yield count(more, having, text)
            _, edge, tables = counts.peers(edges, claim.hidden)
            alike, asked, agreeing = np.hstack([*tables])
            # Its answer is a surprise only where it is common elsewhere.
            taken = counts.answers(counts.back(edges), claim.hidden)[0]
            expected = tables[0, 1] * (taken / self._view.statistics.num_heads[relation]) ** 0.75
            rates = np.append(rate(asked, alike) * (known == 0), rate(tables[0, 2], expected))
            if len(edge):
                of_answer, n = divmod(int(rates.argmin()), len(alike))
                own = edge[n % len(edge)]
                trait = pattern(graph.relation[own], graph.target[own] if n < len(edge) else None)
                some, what = (agreeing[n], answer) if of_answer else (asked[n], None)
                text = f"others that have {trait}, as {who} does, have {pattern(relation, what)}"
                yield rates.min(), count(some, alike[n], text)[1]


def _examined(reasoner: Reasoner, claims: Claims, progress: Progress) -> tuple[np.ndarray, ...]:
    """``[n, 4]``: from both sides, each claim's log-share and that of the best answer. Then
    ``[n, 2, 3]``: the best answers as triples, or the claim itself where none has most shares."""
    view, graph = reasoner.view, reasoner.view.graph
    pairs = np.unique(pair_codes(claims.triples, graph.num_entities), return_inverse=True)[1]
    fold, edges = pairs % _FOLDS, both_ways(claims.triples, graph.num_relations)
    shares, best = np.zeros((len(edges), 2)), edges.copy()
    for each in np.unique(fold):
        hidden = claims.hidden[(fold == each) & (claims.hidden >= 0)]
        mirrors = graph.find(view.habits.mirrored(graph.triples[hidden]))
        rest = reasoner.without(np.union1d(hidden, graph.triple_of[mirrors[mirrors >= 0]]))
        asked = np.flatnonzero(np.tile(fold == each, 2))
        for rows in map(asked.take, batches(edges[asked], graph.num_entities)):
            queries, query = np.unique(edges[rows, :2], axis=0, return_inverse=True)
            (candidates, count, _), log_share = rest.shares(queries)
            order = np.lexsort((np.where(count > 0, log_share, -np.inf), candidates.query))
            top = order[candidates.others][query]
            shares[rows] = log_share[np.stack([candidates.find(query, edges[rows, 2]), top], 1)]
            is_clear = (log_share[top] > np.log(0.5)) & (top != candidates.others[query])
            best[rows[is_clear], 2] = candidates.entity[top[is_clear]]
        progress.update((each + 1) / _FOLDS, "the suspects, each hidden")
    best = np.stack(np.split(forwards(best, graph.num_relations), 2), 1)
    return np.hstack(np.split(shares.clip(-20, 0), 2)), best


def _share_wrong(stated: np.ndarray, swapped: np.ndarray) -> float:
    """Mistakes pass a bar as often as decoys do, and the higher the bar, the fewer true statements
    pass with them. So the lowest ratio of the two bounds their share (Blanchard et al. 2010).
    Each count gets a margin for chance."""
    passing = np.arange(2, 8) / 10
    above = (stated[:, None] > np.quantile(swapped, 1 - passing)).sum(0) if len(swapped) else 0
    return float(np.min((above + np.sqrt(above) + 2) / passing) / (len(stated) + 100))
