import os
import random
from pathlib import Path

import pytest
import rdflib
import torch
from rdflib import OWL, RDF, RDFS

from graphattn import InputError, KnowledgeGraph, RuleLayer, Rules

EX = rdflib.Namespace("http://example.org/")
ZOO = """
@prefix : <http://example.org/> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
:Puppy rdfs:subClassOf :Dog .
:Dog rdfs:subClassOf :Animal, [ owl:onProperty :eats ; owl:someValuesFrom :Meat ] ;
    owl:equivalentClass :Hound ; owl:disjointWith :Cat .
[] a owl:AllDisjointClasses ; owl:members (:Animal :Person :Place) .
:mother rdfs:subPropertyOf :parent ; a owl:FunctionalProperty ; owl:propertyDisjointWith :father .
:parent owl:inverseOf :child ; rdfs:subPropertyOf :ancestor .
:ancestor a owl:TransitiveProperty .
:playmate a owl:SymmetricProperty ; owl:equivalentProperty :pal .
:sibling owl:propertyChainAxiom (:parent [ owl:inverseOf :parent ]) .
:owns rdfs:domain :Person ; rdfs:range :Animal .
:age rdfs:domain :Animal ; rdfs:range xsd:integer .
:motto rdfs:range :Text .
:rex a :Puppy ; :mother :bella ; :playmate :tom ; owl:sameAs :rexy ; :motto "woof" .
:fay :mother :bella . :bella :mother :gran . :tom :age 3 . :ann :owns :fay .
"""
SHARED = {
    *(RDFS.subClassOf, RDFS.subPropertyOf, RDFS.domain, RDFS.range),
    *(OWL.inverseOf, OWL.equivalentClass, OWL.equivalentProperty),
}


def graph_of(text):
    return KnowledgeGraph.from_rdflib(rdflib.Graph().parse(data=text, format="turtle"))


@pytest.fixture(scope="module")
def zoo():
    return graph_of(ZOO)


@pytest.mark.parametrize(
    ("kinds", "fact"),
    [
        (["subclass"], ("rex", "Animal")),
        (["subclass"], ("Puppy", "subClassOf", "Animal")),
        (["subclass", "equivalent-class"], ("rex", "Hound")),
        (["subproperty"], ("rex", "ancestor", "bella")),
        (["subproperty", "transitive"], ("rex", "ancestor", "gran")),
        (["subproperty", "inverse"], ("bella", "child", "fay")),
        (["subproperty", "chain"], ("rex", "sibling", "fay")),
        (["symmetric"], ("tom", "playmate", "rex")),
        (["equivalent-property"], ("rex", "pal", "tom")),
        (["domain"], ("ann", "Person")),
        (["domain"], ("tom", "Animal")),
        (["range"], ("fay", "Animal")),
    ],
)
def test_each_kind_of_axiom_derives_its_facts(zoo, kinds, fact):
    assert Rules.from_ontology(zoo, axioms=kinds).infer(zoo).truth(*fact) == 1
    assert Rules.from_ontology(zoo, axioms=kinds[:-1]).infer(zoo).truth(*fact) == 0


def test_disjointness_becomes_constraints(zoo):
    rules = Rules.from_ontology(zoo)
    assert rules.infer(zoo).violations == []
    facts = (rules + "Cat(rex). Place(ann). father(fay, bella).").infer(zoo)
    assert [list(violation.witnesses.values()) for violation in facts.violations] == [
        [str(EX.rex)],
        [str(EX.fay), str(EX.bella)],
        [str(EX.ann)],
    ]


def test_axioms_that_were_left_out_are_counted(zoo):
    rules = Rules.from_ontology(zoo)
    assert rules.left_out == {
        "rdfs:subClassOf with an anonymous class": 1,
        "rdfs:range with a datatype": 1,
        "owl:FunctionalProperty": 1,
        "owl:sameAs": 1,
    }
    assert "% Left out: 1 x owl:sameAs" in str(rules)
    assert (Rules() + rules).left_out == rules.left_out


def test_printed_rules_derive_the_same(zoo):
    rules = Rules.from_ontology(zoo)
    assert torch.equal(Rules.parse(str(rules)).infer(zoo).triples, rules.infer(zoo).triples)


def test_range_never_makes_a_literal_a_subject(zoo, tmp_path):
    facts = Rules.from_ontology(zoo).infer(zoo)
    facts.save(tmp_path / "closure.nt")
    saved = rdflib.Graph().parse(tmp_path / "closure.nt")
    assert len(saved) == len(facts.triples) + len(facts.attributes)
    assert (None, RDF.type, EX.Text) not in saved


def test_rules_apply_to_data_from_another_file(zoo):
    data = KnowledgeGraph.from_triples([(str(EX.bo), str(EX.owns), str(EX.kit))])
    assert Rules.from_ontology(zoo).infer(data).truth("kit", "Animal") == 1


def test_hierarchy_applies_row_by_row_without_a_graph(zoo):
    classes = ["Puppy", "Dog", "Animal"]
    layer = RuleLayer(Rules.from_ontology(zoo), None, classes, classes)
    x = torch.rand(6, 3)
    assert torch.equal(layer(x), x.cummax(dim=1).values)


def test_a_table_can_hold_an_ontology():
    rows = [("dog", "rdfs:subClassOf", "pet"), ("rex", "type", "dog")]
    kg = KnowledgeGraph.from_triples(rows)
    facts = Rules.from_ontology(kg).infer(kg)
    assert (facts.truth("rex", "pet"), facts.relations) == (1, kg.relations)


def test_circular_list_is_left_out():
    rdf = f"@prefix rdf: <{RDF}> ."
    kg = graph_of(
        f"{rdf} <p:p> <{OWL}propertyChainAxiom> _:a . _:a rdf:first <p:q>; rdf:rest _:a ."
    )
    assert Rules.from_ontology(kg).left_out == {
        "owl:propertyChainAxiom with an empty or broken list": 1
    }


def test_unknown_kind_of_axiom_is_refused(zoo):
    with pytest.raises(InputError, match="Did you mean 'subclass'"):
        Rules.from_ontology(zoo, axioms=["subclasses"])


def shared_axioms_with_individuals(source, seed):
    """The axioms that both reasoners know, and random individuals for them to act on."""
    graph, rng = rdflib.Graph(), random.Random(seed)
    for s, p, o in source:
        named = isinstance(s, rdflib.URIRef) and isinstance(o, rdflib.URIRef)
        if named and (p in SHARED or o in (OWL.SymmetricProperty, OWL.TransitiveProperty)):
            graph.add((s, p, o))
    classes = sorted(set(graph.subjects(RDFS.subClassOf)))
    properties = sorted({s for p in (RDFS.subPropertyOf, RDFS.domain) for s in graph.subjects(p)})
    individuals = [EX[f"i{number}"] for number in range(15)]
    for individual in individuals:
        graph.add((individual, RDF.type, rng.choice(classes)))
        graph.add((individual, rng.choice(properties), rng.choice(individuals)))
    return graph


def random_ontology(seed):
    graph, rng = rdflib.Graph(), random.Random(seed)
    classes, properties = ([EX[f"{letter}{i}"] for i in range(8)] for letter in "Cp")
    for predicate, subjects, objects, count in [
        (RDFS.subClassOf, classes, classes, 6),
        (OWL.equivalentClass, classes, classes, 1),
        (RDFS.subPropertyOf, properties, properties, 3),
        (OWL.equivalentProperty, properties, properties, 1),
        (OWL.inverseOf, properties, properties, 1),
        (RDFS.domain, properties, classes, 2),
        (RDFS.range, properties, classes, 2),
        (RDF.type, properties, [OWL.SymmetricProperty, OWL.TransitiveProperty], 3),
    ]:
        pairs = [(rng.choice(subjects), rng.choice(objects)) for _ in range(count)]
        graph += [(s, predicate, o) for s, o in pairs if s != o]
    return graph


def assert_equal_to_owlrl(graph):
    owlrl = pytest.importorskip("owlrl")
    kg = KnowledgeGraph.from_rdflib(graph)
    ours = Rules.from_ontology(kg).infer(kg).to_rdflib()
    terms, given = {term for triple in graph for term in triple}, len(graph)
    owlrl.DeductiveClosure(owlrl.OWLRL_Semantics).expand(graph)

    def comparable(triples):
        """Not OWL's tautologies, and not the rest of its reasoning about the schema."""
        return {
            (s, p, o)
            for s, p, o in triples
            if {s, o} <= terms and o != OWL.Thing and p != OWL.sameAs
            if s.startswith(EX.i) or (p in (RDFS.subClassOf, RDFS.subPropertyOf) and s != o)
        }

    assert len(ours) > given
    assert comparable(ours) == comparable(graph)
    assert set(ours) <= set(graph)


@pytest.mark.parametrize("seed", range(3))
def test_random_ontologies_equal_owlrl(seed):
    assert_equal_to_owlrl(shared_axioms_with_individuals(random_ontology(seed), seed))


@pytest.mark.parametrize("name", ["pizza.owl", "schemaorg.ttl"])
def test_real_ontologies_equal_owlrl(name):
    path = Path(os.environ.get("GRAPHATTN_DATA", ""), "rdf", name)
    if not path.exists():
        pytest.skip(f"needs rdf/{name} under GRAPHATTN_DATA")
    source = KnowledgeGraph.load(path).to_rdflib()
    assert_equal_to_owlrl(shared_axioms_with_individuals(source, 0))
