import numpy as np
import pytest

from graphattn import KnowledgeGraph
from graphattn.kg.schema import Schema
from tests.kg.graphs import load

CLUB = """
@prefix : <http://example.org/> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:Member a owl:Class ; :editedBy :c1 .
:Coach rdfs:subClassOf :Member, [ owl:onProperty :trains ; owl:someValuesFrom :Member ] .
:trains a owl:ObjectProperty ; rdfs:domain :Coach .
:leads owl:propertyChainAxiom ( :trains :playsIn ) .
:c1 a owl:NamedIndividual, :Coach ; :trains :p1, [ a owl:NamedIndividual ] ; :role :Coach .
:p1 a owl:NamedIndividual ; owl:sameAs :p2 .
"""


def spelled(kg, triples):
    names = kg.entities.short, kg.relations.short, kg.entities.short
    rows = (" ".join(name(i) for name, i in zip(names, row, strict=True)) for row in triples)
    return {row.partition(":b")[0] for row in rows}


def test_data_is_told_from_axioms_however_few_it_is(tmp_path):
    kg = load(tmp_path, CLUB)
    schema, triples = Schema(kg), kg.triple_array
    data = {"c1 type Coach", "c1 trains p1", "c1 trains _", "c1 role Coach"}
    assert spelled(kg, triples[schema.is_assertion(triples)]) == data
    assert spelled(kg, triples[~schema.is_axiom(triples)]) == data | {"Member editedBy c1"}


@pytest.mark.parametrize(
    ("triple", "expected"),
    [
        ("p2 trains p1", True),
        ("p1 type Member", True),
        ("p1 type p2", False),
        ("p1 role Member", True),
        ("p1 trains Member", False),
        ("p1 type NamedIndividual", False),
        ("Coach trains p1", False),
        ("nil trains p1", False),
        ("playsIn trains p1", False),
    ],
)
def test_new_triple_is_an_assertion_if_it_is_about_an_individual(tmp_path, triple, expected):
    kg = load(tmp_path, CLUB)
    head, relation, tail = triple.split()
    row = [kg.entities.index(head), kg.relations.index(relation), kg.entities.index(tail)]
    assert Schema(kg).is_assertion(np.array([row])).tolist() == [expected]


@pytest.mark.parametrize(
    ("rows", "is_axiom"),
    [
        (["owns domain Person", "ann owns rex"], True),
        (["owns domain Person", "Person subClassOf Agent"], True),
        (["ann domain biology", "ann owns rex"], False),
    ],
)
def test_bare_domain_is_an_axiom_only_of_a_property(rows, is_axiom):
    kg = KnowledgeGraph.from_triples(map(str.split, rows))
    schema = Schema(kg)
    assert schema.is_schema_relation[kg.relations.index("domain")] == is_axiom
    assert len(schema.pairs("rdfs:domain")) == is_axiom


def test_hierarchy_is_closed_and_counts_weak_axioms_from_min_truth(tmp_path):
    rows = "A,subClassOf,B,1\nB,equivalentClass,C,0.6\nC,subClassOf,D,0.2\n"
    kg = load(tmp_path, "head,relation,tail,probability\n" + rows)
    assert Schema(kg).above([0]).tolist() == Schema(kg).below([1]).tolist() == [0, 1, 2]
    assert Schema(kg, min_truth=0.1).above([1]).tolist() == [1, 2, 3]
