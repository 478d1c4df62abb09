"""A beam search for the missing triples that a question could rest on.

Wherever the question, or a rule that it calls, looks up a relation, the conditions before that
place give some entities, each as likely as its best way. The predictor is asked about the likeliest
of them. Its answers join the facts, and lead to the entities of the next place.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphattn.logic.binding.clauses import Clause
from graphattn.logic.binding.demand import rewritten
from graphattn.logic.evaluation.rounds import Engine
from graphattn.logic.inference.ways import Projection, counted_relations, weak_statements
from graphattn.logic.language.bodies import Body
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.syntax import (
    QUERIED_STATEMENT,
    Atom,
    Term,
    Variable,
    is_class,
    variables_of,
)
from graphattn.reasoning.calibration.samples import plausible_queries, promise
from graphattn.reasoning.graph.index import forwards, places
from graphattn.reasoning.questions.memory import Found, Query, Remembering, joined

BEAM = 64  # The most entities from which one place predicts. The rest of the budget grows with it.
LIKELY = 0.5  # Entities that are less likely than this only fill the first eighth of a beam.
ROUNDS = 6  # Each round adds one predicted triple to a way.
QUERIES = 2  # A round asks this many beams' worth, however many places the rules have.
TRIPLES = 4  # A place keeps this many predicted triples for each entity of a full beam.
# Under rules, each triple costs a check of the constraints and brings all that follows from it.
LEAST_UNDER_RULES = 0.01
ALMOST = 1 - 1e-6  # Only a proof makes a fact certain.


class Place(NamedTuple):
    """A lookup of ``relation``. Each fact of ``clause`` has the values of the ``known`` ends."""

    relation: int
    known: tuple[int, ...]
    clause: Clause


class Search:
    """Fills the store of the question's program with predicted triples.

    Attributes:
        is_cut: whether the budget had no room for an entity that is likely, or for a round.
    """

    def __init__(
        self, estimator: Remembering, question: Projection, beam: int, max_facts: int
    ) -> None:
        view, program = estimator.reasoner.view, question.program
        self._estimator, self._view, self._program = estimator, view, program
        self._question, self._beam, self._max_facts = question, beam, max_facts
        rules = [c for c in program.clauses if not (c.guard or c.is_demand)] + question.helpers
        clauses, lookups = rewritten(program, rules, question.goals)
        # A relation that has no triple of its own follows from the rules alone.
        is_open = np.isin(range(len(view.relations)), view.graph.triples[:, 1])
        counted = counted_relations(program, clauses + question.goals)
        self._open = {
            name: relation
            for relation in np.flatnonzero(is_open & ~view.is_schema_relation).tolist()
            if not counted(name := program.scope.predicate(view.relations[relation], 2))
        }
        # A demand is then as likely as the way to it, and passes that on to what it calls for.
        self._rules = [replace(clause, is_demand=False) for clause in clauses]
        self._places = [place for each in lookups for place in self._places_of(*each)]
        self._answers: dict[Query, Found] = {}
        # Each predicted triple, in the direction in which it was first found.
        self._edges, self._probability = np.empty((0, 3), int), np.empty(0)
        self.is_cut = False

    def run(self) -> Found:
        """The triples that the question may rest on, and their probabilities."""
        for _ in range(ROUNDS):
            self._derive([place.clause for place in self._places])
            wanted = [(place, *self._wanted(place)) for place in self._places]
            beams = [self._queries(*each) for each in wanted]
            self._ask(beams)
            found = [self._proposed(*each, beam) for each, beam in zip(wanted, beams, strict=True)]
            before = len(self._edges)
            is_waiting = any(query not in self._answers for beam in beams for query in beam)
            if not (self._add(found) or is_waiting):
                break
        else:  # The rounds have run out.
            self.is_cut |= any(
                p >= LIKELY and q not in self._answers for b in beams for q, p in b.items()
            )
            self.is_cut |= bool((self._probability[before:] >= LIKELY).any())
        self._look_closer()
        kept = np.flatnonzero((self._probability > 0) & ~self._are_restated())
        kept = kept[~self._view.are_ruled_out(self._triples[kept])]
        return self._triples[kept], self._probability[kept]

    def _derive(self, goals: list[Clause]) -> None:
        Engine(self._program, self._max_facts).run(self._rules + goals)

    def _places_of(self, clause: Clause, atom: Atom, before: Body) -> Iterator[Place]:
        names, terms = [atom.predicate], atom.terms
        if is_class(atom.signature):
            names, terms = [self._program.scope.type_name], (*terms, atom.predicate)
        elif atom.signature == QUERIED_STATEMENT:
            names, terms = [*self._open], terms[::2]
        for name in (name for name in names if name in self._open and len(terms) == 2):
            bound: list[Term] = [*variables_of(*before)]
            known = [i for i, t in enumerate(terms) if not isinstance(t, Variable) or t in bound]
            head = self._program.compiler.hidden(terms[i] for i in known)
            asking = Clause(head, before, None, clause.written, Rule(head))
            yield Place(self._open[name], tuple(known), asking)

    def _wanted(self, place: Place) -> tuple[np.ndarray, np.ndarray]:
        """The entities at the known ends, and how likely each row is to be reached."""
        program, store = self._program, self._program.store
        facts = store.facts_of(program.number(place.clause.head.signature))
        ends = store.terms(facts, len(place.known)).astype(int)
        are_entities = (ends < self._view.graph.num_entities).all(1)
        return ends[are_entities], store.truth[facts[are_entities]]

    def _queries(self, place: Place, ends: np.ndarray, reach: np.ndarray) -> dict[Query, float]:
        """The beam, likeliest first. Of two known ends, it takes the one with fewer entities."""
        view, size = self._view, len(self._view.relations)
        if not len(ends):
            return {}
        if place.known:
            counts = [len(np.unique(column)) for column in ends.T]
            is_asked = view.habits.is_asked[place.relation + size * np.array(place.known)]
            side = np.lexsort((~is_asked, counts))[0]
            entities, which = np.unique(ends[:, side], return_inverse=True)
            relation = np.full(len(entities), place.relation + size * place.known[side])
            queries, best = np.column_stack([entities, relation]), np.zeros(len(entities))
            np.maximum.at(best, which, reach)
        else:
            queries = plausible_queries(view, np.array([place.relation]))[0]
            best = np.full(len(queries), reach[0])
        width = np.clip((best >= LIKELY).sum(), -(-self._beam // 8), self._beam)
        order = np.argsort(-best, kind="stable")
        if len(order) > width and best[order[width]] == best[order[width - 1]]:
            order = np.lexsort((-promise(view, queries), -best))
        self.is_cut |= bool((best[order[width:]] >= LIKELY).any())
        order = order[:width]
        return dict(zip(map(tuple, queries[order].tolist()), best[order].tolist(), strict=True))

    def _ask(self, beams: list[dict[Query, float]]) -> None:
        """Within a round's budget, the places take turns."""
        turns = sorted((n, -p, q) for beam in beams for n, (q, p) in enumerate(beam.items()))
        new = list(dict.fromkeys(query for *_, query in turns if query not in self._answers))
        least = LEAST_UNDER_RULES if self._program.rules else 0
        for query, (edges, probability) in self._estimator.of(new[: QUERIES * self._beam]).items():
            kept = (probability > least) & self._view.are_assertions(edges)
            self._answers[query] = edges[kept], probability[kept]

    def _proposed(
        self, place: Place, ends: np.ndarray, reach: np.ndarray, beam: dict[Query, float]
    ) -> Found:
        """The predicted triples that continue the likeliest ways."""
        edges, probability = joined([self._answers[q] for q in beam if q in self._answers])
        triples = forwards(edges, len(self._view.relations))
        code = self._view.graph.num_entities ** np.arange(len(place.known))
        order = np.argsort(ends @ code)
        row = places((ends @ code)[order], triples[:, ::2][:, [*place.known]] @ code)
        worth = np.where(row < 0, 0, reach[order[row]] * probability)
        self.is_cut |= bool((worth >= LIKELY).sum() > TRIPLES * self._beam)
        best = np.argsort(-worth, kind="stable")[: min(TRIPLES * self._beam, (worth > 0).sum())]
        return edges[best], probability[best]

    def _add(self, found: list[Found]) -> bool:
        """Whether any of the triples is new. One that was found before keeps its probability."""
        size = len(self._edges)
        edges, probability = joined([(self._edges, self._probability), *found])
        first = np.unique(forwards(edges, len(self._view.relations)), return_index=True, axis=0)[1]
        first.sort()
        self._edges, self._probability = edges[first], probability[first].clip(max=ALMOST)
        triples, truth = self._triples[size:], self._probability[size:]
        for name, relation in self._open.items():
            if (rows := triples[:, 1] == relation).any():
                self._program.store.give(
                    self._program.number((name, 2)), triples[rows, ::2], truth[rows]
                )
        return bool(len(triples))

    @property
    def _triples(self) -> np.ndarray:
        return forwards(self._edges, len(self._view.relations))

    def _look_closer(self) -> None:
        """The search has asked from whichever end it came from. The triples of the leading answers,
        and the likeliest others, now get the one probability that ``score`` gives them."""
        program, store, question = self._program, self._program.store, self._question
        self._derive(question.steps + question.clauses)
        answers = store.facts_of(program.number(question.clauses[0].head.signature))
        answers = answers[store.truth[answers] < 1]
        answers = answers[np.argsort(-store.truth[answers], kind="stable")[: self._beam // 2]]
        leading = {
            (head, self._open.get(program.signature(fact)[0]), tail)
            for answer in answers.tolist()
            for fact in weak_statements(program, answer)
            for head, tail in [store.terms(fact, 2).tolist()]
        }
        habits, relations = self._view.habits, self._edges[:, 1]
        rough = np.flatnonzero(~habits.is_asked[relations] | (habits.mirror[relations] >= 0))
        rough = rough[np.argsort(-self._probability[rough], kind="stable")]
        is_leading = np.array(
            [tuple(row) in leading for row in self._triples[rough].tolist()], bool
        )
        if len(rows := np.union1d(rough[is_leading], rough[: self._beam // 8])):
            self._probability[rows] = self._estimator.estimate(self._triples[rows]).clip(max=ALMOST)

    def _are_restated(self) -> np.ndarray:
        """Where rules make two relations each other's inverse, a triple and its inverse are one
        event. The one that was found later is left for the rules to derive."""
        inverses = {
            (self._open.get(clause.head.predicate), self._open.get(atom.predicate))
            for clause in self._program.clauses
            if len(clause.body) == len(clause.atoms) == 1 and not clause.resolved.is_weighted
            for atom in clause.atoms
            if len(atom.terms) == 2 and atom.terms[::-1] == clause.head.terms
        }
        row_of = {(h, r, t): row for row, (h, r, t) in enumerate(self._triples.tolist())}
        restated = np.zeros(len(row_of), bool)
        for one, other in (pair for pair in inverses if pair[::-1] in inverses):
            for (head, relation, tail), row in row_of.items():
                restated[row] |= relation == one and row_of.get((tail, other, head), row) < row
        return restated
