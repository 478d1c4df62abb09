"""Derived facts as the rows of a graph that keeps the ids of the graph they came from."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from graphattn.kg import Literal
from graphattn.logic.engine.kernels import END
from graphattn.logic.engine.program import Program
from graphattn.logic.inference.truths import Truths
from graphattn.logic.language.syntax import is_relation


def grown_graph(truths: Truths, min_truth: float, not_by: Collection[int] = ()) -> dict[str, Any]:
    """The arguments of ``KnowledgeGraph`` for the given statements and the derived ones.

    A fact that is no statement stays behind: one about a literal, or of no or many arguments.
    So do those of the clauses ``not_by``.
    """
    program = truths.program
    kg, store, growth = program.kg, program.store, _Growth(program)
    for (name, arity), number in program.predicates.items():
        if is_relation((name, arity)):
            facts = store.facts_of(number, not_by={None, *not_by})
            growth.add(name, truths.possible(facts, min_truth))
    return {
        "entities": growth.entities if len(growth.entities) > len(kg.entities) else kg.entities,
        "relations": growth.relations,
        "triples": np.concatenate([rows.T for rows in growth.triples], axis=1, dtype=np.int32).T,
        "properties": growth.properties,
        "literals": growth.literals if len(growth.literals) > len(kg.literals) else kg.literals,
        "attributes": np.concatenate(growth.attributes),
        "prefixes": program.rules.prefixes | kg.prefixes,
        "graphs": kg.graphs,
    }


def derived_graph(truths: Truths, min_truth: float) -> dict[str, Any]:
    """Like ``grown_graph``, without the given statements."""
    grown, kg = grown_graph(truths, min_truth), truths.program.kg
    grown["triples"] = grown["triples"][len(kg.triple_array) :]
    grown["attributes"] = grown["attributes"][len(kg.attribute_array) :]
    return grown


class _Growth:
    def __init__(self, program: Program) -> None:
        kg, terms = program.kg, program.terms
        self._program = program
        self.entities, self.literals = list(kg.entities), list(kg.literals)
        self.relations, self.properties = list(kg.relations), list(kg.properties)
        self.triples, self.attributes = [kg.triple_array], [kg.attribute_array]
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
            relation = np.full_like(heads, _id(self.relations, name))
            self.triples.append(np.stack([heads, relation, tails]).T)
            return
        about_entity, to_entity = self._is_name[heads], self._is_name[tails]
        if (chosen := about_entity & to_entity).any():
            self.triples.append(self._rows(heads[chosen], _id(self.relations, name), tails[chosen]))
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
