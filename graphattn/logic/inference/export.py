"""Derived facts as the rows of a graph that keeps the ids of the graph they came from."""

from collections.abc import Collection
from itertools import count
from typing import Any

import numpy as np

from graphattn.kg import Literal
from graphattn.kg.truths import or_certain, truth_column
from graphattn.logic.binding.program import Program
from graphattn.logic.engine.kernels import END
from graphattn.logic.inference.truths import Truths
from graphattn.logic.language.syntax import is_relation


def grown_graph(
    truths: Truths, min_truth: float, not_by: Collection[int] = (), *, given: bool = True
) -> tuple[dict[str, Any], int]:
    """The arguments of ``KnowledgeGraph``, and how many of their statements were ``given``.

    A fact that is no statement stays behind: one about a literal, or of no or many arguments.
    So do those of the clauses ``not_by``.
    """
    program = truths.program
    kg, store, growth = program.kg, program.store, _Growth(program)
    for (name, arity), number in program.predicates.items():
        if is_relation((name, arity)):
            facts = store.facts_of(number, not_by={None, *not_by})
            growth.add(name, truths.reaching(facts, min_truth))
    size, column = len(kg.triple_array), None
    kept = np.full(size + len(kg.attribute_array), given)
    if not store.is_certain:
        stated = _stated_column(truths)
        kept &= (stated["probability"] > 0) & (stated["probability"] >= min_truth)
        links, values = (_column(truths, np.concatenate(facts)) for facts in growth.facts)
        column = np.concatenate(
            [stated[:size][kept[:size]], links, stated[size:][kept[size:]], values]
        )
        column["stated"] = min_truth > 0  # Whoever names a min_truth accepts what reaches it.
    triples = kg.triple_array if kept.all() else kg.triple_array[kept[:size]]
    return {
        "entities": growth.entities if len(growth.entities) > len(kg.entities) else kg.entities,
        "relations": growth.relations,
        "triples": _joined([triples.T, *growth.triples]),
        "properties": growth.properties,
        "literals": growth.literals if len(growth.literals) > len(kg.literals) else kg.literals,
        "attributes": np.concatenate([kg.attribute_array[kept[size:]], *growth.attributes]),
        "prefixes": program.rules.prefixes | kg.prefixes,
        "graphs": kg.graphs,
        "name_properties": kg.name_properties,
        "truths": column,
        "false_triples": kg.false_triples,
        "false_attributes": kg.false_attributes,
    }, int(kept.sum())


def _column(truths: Truths, facts: np.ndarray) -> np.ndarray:
    values, low, high = truths.of(facts)
    column = truth_column(values, low < high)
    column["derivation"][values < 1] = truths.derivations(facts[values < 1])
    return column


def _stated_column(truths: Truths) -> np.ndarray:
    """For the source's rows. One that the rules also conclude remembers what it was before."""
    program, kg = truths.program, truths.program.kg
    column = or_certain(kg._row_truths, len(kg.triple_array) + len(kg.attribute_array)).copy()
    old, new = program.weak, _column(truths, program.weak_facts())
    is_same = (new["derivation"] == 0) | (new["derivation"] == old["derivation"])
    new["derivation"][is_same] = old["derivation"][is_same]
    new["prior"] = np.where(is_same, old["prior"], old["probability"])
    column[program.weak_rows[program.weak_rows != END]] = new[program.weak_rows != END]
    return column


def _joined(blocks: list[Any]) -> np.ndarray:
    """``[n, 3]`` from blocks of three columns, with one copy."""
    columns = np.empty((3, sum(len(block[0]) for block in blocks)), np.int32)
    for place, column in enumerate(columns):
        np.concatenate([block[place] for block in blocks], out=column)
    return columns.T


class _Growth:
    def __init__(self, program: Program) -> None:
        kg, terms = program.kg, program.terms
        self._program = program
        self.entities = list(kg.entities)
        self.literals = dict(zip(kg.literals, count()))
        self.relations, self.properties = list(kg.relations), list(kg.properties)
        self.triples: list[Any] = []
        self.attributes: list[np.ndarray] = []
        self.facts = [np.arange(0)], [np.arange(0)]  # Those of the triples, and of the attributes.
        new = range(terms.first_new, len(terms))
        self._is_name = np.arange(len(terms)) < terms.num_entities
        self._is_name[terms.first_new :] = [isinstance(terms[term], str) for term in new]
        # Each term's id among the entities or the literals; a new one gets it when it is used.
        self._ids = np.concatenate(
            [np.arange(len(kg.entities)), np.arange(len(kg.literals)), np.full(len(new), -1)]
        )

    def add(self, name: str, facts: np.ndarray) -> None:
        heads, tails = self._program.store.terms(facts, 2).T
        if len(facts) and max(heads.max(), tails.max()) < self._program.terms.num_entities:
            relation = np.broadcast_to(np.int32(_id(self.relations, name)), len(heads))
            self.triples.append((heads, relation, tails))
            self.facts[0].append(facts)
            return
        about_entity, to_entity = self._is_name[heads], self._is_name[tails]
        if (chosen := about_entity & to_entity).any():
            rows = self._rows(heads[chosen], _id(self.relations, name), tails[chosen])
            self.triples.append(rows.T)
            self.facts[0].append(facts[chosen])
        if (chosen := about_entity & ~to_entity).any():
            rows = self._rows(heads[chosen], _id(self.properties, name), tails[chosen])
            self.attributes.append(rows)
            self.facts[1].append(facts[chosen])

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
            if isinstance(value, str):
                self._ids[term] = len(self.entities)
                self.entities.append(value)
            else:
                self._ids[term] = self.literals.setdefault(Literal(*value), len(self.literals))


def _id(names: list[str], name: str) -> int:
    if name not in names:
        names.append(name)
    return names.index(name)
