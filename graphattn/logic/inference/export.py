"""Derived facts as the rows of a graph that keeps the ids of the graph they came from."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.truths import truth_column
from graphattn.logic.engine.kernels import END
from graphattn.logic.engine.program import Program
from graphattn.logic.inference.truths import Truths, Weighed
from graphattn.logic.language.syntax import is_relation


def grown_graph(
    truths: Truths, min_truth: float, not_by: Collection[int] = (), *, given: bool = True
) -> dict[str, Any]:
    """The arguments of ``KnowledgeGraph`` for the ``given`` statements and the derived ones.

    A fact that is no statement stays behind: one about a literal, or of no or many arguments.
    So do those of the clauses ``not_by``.
    """
    program = truths.program
    kg, store, growth = program.kg, program.store, _Growth(program)
    if given:
        triples, attributes = given_rows(truths, min_truth)
        growth.triples, growth.attributes = [triples.T], [attributes]
    for (name, arity), number in program.predicates.items():
        if is_relation((name, arity)):
            facts = store.facts_of(number, not_by={None, *not_by})
            growth.add(name, truths.possible(facts, min_truth))
    return {
        "entities": growth.entities if len(growth.entities) > len(kg.entities) else kg.entities,
        "relations": growth.relations,
        "triples": _joined(growth.triples),
        "properties": growth.properties,
        "literals": growth.literals if len(growth.literals) > len(kg.literals) else kg.literals,
        "attributes": np.concatenate(growth.attributes),
        "prefixes": program.rules.prefixes | kg.prefixes,
        "graphs": kg.graphs,
    }


def _joined(blocks: list[Any]) -> np.ndarray:
    """``[n, 3]`` from blocks of three columns, with one copy."""
    columns = np.empty((3, sum(len(block[0]) for block in blocks)), np.int32)
    for place, column in enumerate(columns):
        np.concatenate([block[place] for block in blocks], out=column)
    return columns.T


def given_rows(truths: Truths, min_truth: float) -> tuple[np.ndarray, np.ndarray]:
    """The source's triples and attributes, without the weak ones that are less true than that."""
    kg = truths.program.kg
    if kg._row_truths is None or (weighed := row_truths(truths, kg)) is None:
        return kg.triple_array, kg.attribute_array
    kept, size = (weighed[0] > 0) & (weighed[0] >= min_truth), len(kg.triple_array)
    return kg.triple_array[kept[:size]], kg.attribute_array[kept[size:]]


def row_truths(truths: Truths, graph: KnowledgeGraph) -> Weighed | None:
    """For the triples, then the attributes, of the source or a graph that has grown from it."""
    program, kg, store = truths.program, truths.program.kg, truths.program.store
    if (np.abs(store.truth[: store.size]) == 1).all():
        return None
    names = [
        *map(program.predicate_of, range(len(kg.relations))),
        *graph.relations[len(kg.relations) :],
    ]
    entities = _extended(program, np.arange(len(kg.entities)), graph.entities)
    literals = _extended(program, program.terms.of_literal, graph.literals)
    found = []
    for rows, predicates, tails in (
        (graph.triple_array, names, entities),
        (graph.attribute_array, graph.properties[:], literals),
    ):
        numbers = np.array([program.predicates.get((name, 2), -1) for name in predicates], int)
        terms = np.stack([entities[rows[:, 0]], tails[rows[:, 2]]], axis=1)
        found.append(store.find(numbers[rows[:, 1]], terms))
    facts = np.concatenate(found)
    values, approximate = truths.of(facts)
    is_stated = (facts == END) | (store.truth[facts] < 0)  # No rule reads it, or a table drops it.
    return np.where(is_stated, 1, values), approximate & ~is_stated


def _extended(program: Program, known: np.ndarray, terms: Any) -> np.ndarray:
    return np.append(known, np.array([program.terms.add(t) for t in terms[len(known) :]], int))


def exported_truths(weighed: Weighed | None, min_truth: float) -> np.ndarray | None:
    """Whoever names a ``min_truth`` accepts the statements that reach it."""
    if weighed is None or (weighed[0] == 1).all():
        return None
    return truth_column(weighed[0], weighed[1] & (weighed[0] < 1), stated=min_truth > 0)


class _Growth:
    def __init__(self, program: Program) -> None:
        kg, terms = program.kg, program.terms
        self._program = program
        self.entities, self.literals = list(kg.entities), list(kg.literals)
        self.relations, self.properties = list(kg.relations), list(kg.properties)
        self.triples: list[Any] = [kg.triple_array[:0].T]
        self.attributes = [kg.attribute_array[:0]]
        new = range(terms.first_new, len(terms))
        self._is_name = np.arange(len(terms)) < terms.num_entities
        self._is_name[terms.first_new :] = [isinstance(terms[term], str) for term in new]
        # Each term's id among the entities or the literals; a new one gets it when it is used.
        self._ids = np.concatenate(
            [np.arange(len(kg.entities)), np.arange(len(kg.literals)), np.full(len(new), -1)]
        )
        self._spellings: dict[tuple[int, int], int] = {}

    def add(self, name: str, facts: np.ndarray) -> None:
        heads, tails = self._program.store.terms(facts, 2).T
        if len(facts) and max(heads.max(), tails.max()) < self._program.terms.num_entities:
            relation = np.broadcast_to(np.int32(_id(self.relations, name)), len(heads))
            self.triples.append((heads, relation, tails))
            return
        about_entity, to_entity = self._is_name[heads], self._is_name[tails]
        if (chosen := about_entity & to_entity).any():
            rows = self._rows(heads[chosen], _id(self.relations, name), tails[chosen])
            self.triples.append(rows.T)
        if (chosen := about_entity & ~to_entity).any():
            facts, values = facts[chosen], tails[chosen]
            rows = self._rows(heads[chosen], _id(self.properties, name), values)
            for row in np.flatnonzero(np.isin(values, self._respelled)):
                rows[row, 2] = self._spelling(int(facts[row]), int(values[row]))
            self.attributes.append(rows)

    def _rows(self, heads: np.ndarray, predicate: int, tails: np.ndarray) -> np.ndarray:
        rows = np.full((len(heads), 3), predicate)
        for column, terms in ((0, heads), (2, tails)):
            for term in np.unique(terms[terms >= self._program.terms.first_new]).tolist():
                self._admit(term)
            rows[:, column] = self._ids[terms]
        return rows

    def _admit(self, term: int) -> None:
        if self._ids[term] < 0:
            value = self._program.terms[term]
            listed: list[Any] = self.literals if isinstance(value, Literal) else self.entities
            self._ids[term] = len(listed)
            listed.append(value)

    @cached_property
    def _respelled(self) -> np.ndarray:
        """The values that the graph spells in more than one way."""
        return np.flatnonzero(np.bincount(self._program.terms.of_literal) > 1)

    def _spelling(self, fact: int, value: int) -> int:
        """The literal that ``value`` was in the given statement from which the fact took it."""
        program, store, trail = self._program, self._program.store, []
        while (fact, value) not in self._spellings:
            trail.append(fact)
            sources = (p for p in store.premises(fact) if p != END)
            source = next((p for p in sources if value in store.terms(p, store.width - 1)), None)
            if source is None:
                literal = program.literal_of(fact)
                self._spellings[fact, value] = self._ids[value] if literal is None else literal
            else:
                fact = source
        for step in trail:
            self._spellings[step, value] = self._spellings[fact, value]
        return self._spellings[fact, value]


def _id(names: list[str], name: str) -> int:
    if name not in names:
        names.append(name)
    return names.index(name)
