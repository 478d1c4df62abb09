"""The list holds predictions about the data, with reasons that can be checked."""

import pytest

from graphattn import KnowledgeGraph
from graphattn.reasoning import LinkPredictor

CLUB = """
@prefix : <http://example.org/> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:Member a owl:Class . :Coach a owl:Class ; rdfs:subClassOf :Member .
:trains a owl:ObjectProperty ; rdfs:domain :Coach .
:leads a owl:ObjectProperty ; owl:propertyChainAxiom ( :trains :playsIn ) .
:c1 a owl:NamedIndividual ; :trains :p1, :p2, :p3 ; :signed [ :player :p1 ], [ :player :p2 ] .
:p1 a owl:NamedIndividual ; :playsIn :red . :p2 a owl:NamedIndividual ; :playsIn :red .
:p3 a owl:NamedIndividual . :red a owl:NamedIndividual .
"""


@pytest.fixture(scope="module")
def club(tmp_path_factory):
    path = tmp_path_factory.mktemp("club") / "club.ttl"
    path.write_text(CLUB)
    return LinkPredictor.pretrained(path)


def local(found):
    return [tuple(name.rpartition("/")[2] for name in each[:3]) for each in found]


def test_list_has_no_axiom_blank_node_or_entailed_triple(club):
    found = local(club.complete(200))
    assert ("p3", "playsIn", "red") in found[:3]
    assert {head for head, _, _ in found} <= {"c1", "p1", "p2", "p3", "red"}
    assert not [row for row in found if row[2].startswith("_:")]
    assert ("c1", "leads", "red") not in found
    assert ("c1", "leads", "red") in local(club.complete(9, entailed=True))


def test_relation_can_be_skipped(club):
    assert "playsIn" not in {row[1] for row in local(club.complete(skip_relations=["playsIn"]))}


def test_rule_with_a_constant_counts_all_that_its_body_holds_for():
    rows = [(f"d{i}", "binds", "G") for i in range(40)] + [
        (f"e{i}", "binds", "H") for i in range(7)
    ]
    rows += [
        (f"{kind}{i}", "treats", ill)
        for kind, ill in (("d", "fits"), ("e", "flu"))
        for i in range(7)
    ]
    why = LinkPredictor.pretrained(KnowledgeGraph.from_triples(rows)).explain(
        "d20", "treats", "fits"
    )
    (rule,) = (each for each in why.rules if "treats(X, fits) :- binds(X, 'G')" in each.rule)
    assert (rule.support, rule.confidence, rule.sampled) == (7, 7 / 40, False)
    assert all(path.weight >= 0.05 for path in why.paths)
