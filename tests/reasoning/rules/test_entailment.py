"""Answers agree with the ontology and with the user's rules."""

import numpy as np
import pytest

from graphattn import KnowledgeGraph, Rules
from graphattn.reasoning import LinkPredictor, train

PREFIXES = """
@prefix : <http://example.org/> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
"""
# Ann is like the men in all but her class, and only she has no town.
PEOPLE = "".join(
    f":m{i} a :Man ; :plays :rugby ; :bornIn :town ; :father :k{i} . :k{i} :father :g{i} ."
    for i in range(12)
)
ANN = ":ann a :Woman ; :plays :rugby ; :bornIn :village ."


def graph_of(tmp_path, text):
    (tmp_path / "people.ttl").write_text(PREFIXES + PEOPLE + ANN + text)
    return KnowledgeGraph.load(tmp_path / "people.ttl")


def suggested(model):
    found = model.complete(300, relation="a")
    return {tuple(name.rpartition("/")[2] for name in each[:3:2]) for each in found}


@pytest.mark.parametrize(
    "make", [LinkPredictor.pretrained, lambda kg, **o: train(kg, steps=1, **o)]
)
def test_member_of_a_disjoint_class_is_never_suggested(tmp_path, make):
    kg = graph_of(tmp_path, ":Man owl:disjointWith :Woman .")
    model = make(kg)
    assert model.score([("ann", "a", "Man")]) == [0]
    assert ("ann", "Man") not in suggested(model)
    assert all("Man" not in each.entity for each in model.predict(head="ann", relation="a", top=99))
    why = model.explain("ann", "a", "Man")
    assert why.probability == 0
    assert "disjointWith" in why.violation.axiom in str(why)
    assert ("ann", "Man") in suggested(make(kg, ontology=False))


@pytest.mark.parametrize(
    ("axioms", "triple"),
    [
        (":father rdfs:domain :Man . :Man owl:disjointWith :Woman .", ("ann", "father", "k0")),
        (":father a owl:IrreflexiveProperty .", ("m0", "father", "m0")),
        (":father a owl:AsymmetricProperty .", ("k0", "father", "m0")),
        (":bornIn a owl:FunctionalProperty .", ("ann", "bornIn", "town")),
        (":father a owl:InverseFunctionalProperty .", ("m1", "father", "k0")),
    ],
)
def test_triple_that_breaks_an_axiom_has_probability_0(tmp_path, axioms, triple):
    model = LinkPredictor.pretrained(graph_of(tmp_path, axioms))
    broken, harmless = model.score([triple, ("k0", "plays", "rugby")])
    assert broken == 0 < harmless
    assert model.explain(*triple).violation.axiom


def test_entailed_fact_is_certain_and_has_its_proof(tmp_path):
    model = LinkPredictor.pretrained(graph_of(tmp_path, ":Woman rdfs:subClassOf :Person ."))
    assert model.score([("ann", "a", "Person")]) == [1]
    assert model.complete(1, entailed=True)[0][::3] == ("http://example.org/ann", 1)
    assert model.complete(1)[0].probability < 1
    (answer,) = model.predict(head="ann", relation="a", known=False, top=1)
    assert (answer.entity, answer.probability) == ("http://example.org/Person", 1)
    (reason,) = model.explain("ann", "a", "Person").rules
    assert "subClassOf" in reason.axiom
    assert "Woman(ann)" in reason.proof


def test_weighted_rules_chain_as_they_do_in_infer(tmp_path):
    rules = Rules.parse(
        "0.99 :: parent(X, Y) :- father(X, Y). grandparent(X, Z) :- parent(X, Y), parent(Y, Z)."
    )
    kg = graph_of(tmp_path, "")
    model, truth = LinkPredictor.pretrained(kg, rules=rules), rules.infer(kg).truth
    assert model.score([("m0", "grandparent", "g0")]) == pytest.approx([0.9801], abs=0.02)
    reason = model.explain("m0", "grandparent", "g0").rules[0]
    assert reason.weight == pytest.approx(truth("m0", "grandparent", "g0"))


def test_triples_that_break_a_constraint_only_together_are_each_allowed(tmp_path):
    rules = Rules.parse(":- plays(X, rugby), plays(X, town).")
    model = LinkPredictor.pretrained(graph_of(tmp_path, ""), rules=rules)
    asked = [("k0", "plays", "rugby"), ("k0", "plays", "town"), ("m0", "plays", "town")]
    assert [probability > 0 for probability in model.score(asked)] == [True, True, False]


def test_violation_that_the_graph_has_already_forbids_nothing_else(tmp_path):
    kg = graph_of(tmp_path, ":Man owl:disjointWith :Woman . :m0 a :Woman .")
    scores = LinkPredictor.pretrained(kg).score([("k0", "a", "Man"), ("m1", "a", "Woman")])
    assert scores[0] > 0 == scores[1]


def test_second_name_of_a_known_value_is_no_second_value(tmp_path):
    axioms = ":bornIn a owl:FunctionalProperty . :m0 :bornIn :city ."
    model = LinkPredictor.pretrained(graph_of(tmp_path, axioms))
    asked = [("m1", "bornIn", "city"), ("k0", "bornIn", "city"), ("m1", "bornIn", "village")]
    entailed, likely, merging = model.score(asked)
    assert entailed == 1 > likely > merging == 0


@pytest.mark.parametrize("others", [0, 98, 99, 300])
def test_rules_mean_the_same_however_many_there_are(others):
    rows = [(f"n{i}", "parent", f"n{i + 1}") for i in range(4)] + [("u", "x", "v")]
    rows += [("n0", "anc", "n1"), *(("v", f"r{i}", "u") for i in range(others))]
    text = "0.9 :: anc(X, Y) :- parent(X, Y). 0.9 :: anc(X, Z) :- parent(X, Y), anc(Y, Z)."
    text += "".join(f" 0.5 :: r{i}(X, Y) :- x(X, Y)." for i in range(others))
    model = LinkPredictor.pretrained(KnowledgeGraph.from_triples(rows), rules=Rules.parse(text))
    assert model.score([("n1", "anc", "n4")])[0] >= 0.729 - 1e-9


def test_triple_of_probability_0_is_never_suggested(tmp_path):
    kg = graph_of(tmp_path, ":new a :Man ; :plays :rugby .")
    (best,) = LinkPredictor.pretrained(kg).complete(1, relation="bornIn")
    (tmp_path / "no.tsv").write_text(
        "head\trelation\ttail\tprobability\n{}\t{}\t{}\t0\n".format(*best)
    )
    model = LinkPredictor.pretrained([tmp_path / "people.ttl", tmp_path / "no.tsv"])
    assert best[:3] not in [each[:3] for each in model.complete(999)]
    assert best.tail not in [
        each.entity for each in model.predict(head=best.head, relation="bornIn")
    ]
    assert model.score([best]) == [0] == [model.explain(*best[:3]).probability]


def test_weak_edge_is_weighed_by_attention_from_min_truth_up():
    rows = [(f"a{i}", r, f"b{i}") for i in range(12) for r in ("knows", "likes")][:-1]
    kg = KnowledgeGraph.from_triples(rows)
    is_tried = kg.triple_array[:, 0] == kg.entities.index("a11")

    def score(truth, **options):
        weak = kg.with_triples(kg.triple_array, np.where(is_tried, truth, 1))
        return LinkPredictor.pretrained(weak, **options).explain("a11", "likes", "b11").score

    assert score(1) != score(0.6) > 2 * score(0.4)
    assert score(0.4, min_truth=0.3) > 2 * score(0.4)


def test_weighted_rule_does_not_excuse_what_breaks_a_constraint(tmp_path):
    kg = graph_of(tmp_path, ":Man owl:disjointWith :Woman .")
    model = LinkPredictor.pretrained(kg, rules=Rules.parse("0.9 :: 'Man'(X) :- plays(X, rugby)."))
    forbidden, harmless = model.score([("ann", "a", "Man"), ("ann", "plays", "town")])
    assert forbidden == 0 < harmless


def test_terms_of_the_ontology_are_no_answers_about_the_data(tmp_path):
    axioms = (
        ":Man rdfs:subClassOf [ a owl:Restriction ; owl:onProperty :plays ; owl:hasValue :rugby ] ."
    )
    model = LinkPredictor.pretrained(graph_of(tmp_path, axioms))
    names = [each.entity for each in model.predict(head="m0", relation="a", top=99)]
    names += [each.tail for each in model.complete(999, relation="plays")]
    assert [name for name in names if name.startswith("_:") or "Restriction" in name] == []


def test_graph_that_contradicts_itself_gets_a_warning(tmp_path):
    kg = graph_of(tmp_path, ":Man owl:disjointWith :Woman . :m0 a :Woman .")
    with pytest.warns(UserWarning, match="already .*disjointWith"):
        LinkPredictor.pretrained(kg).complete(1)


def test_weak_fact_of_the_graph_stays_weak(tmp_path):
    weak = Rules.parse("0.4 :: plays(g0, town).").infer(graph_of(tmp_path, ""))
    train(weak, steps=1).save(tmp_path / "model")
    for model in (LinkPredictor.pretrained(weak), LinkPredictor.load(tmp_path / "model")):
        assert model.score([("g0", "plays", "town")]) == pytest.approx([0.4])
        assert model.explain("g0", "plays", "town").rules[0].weight == pytest.approx(0.4)


def test_two_causes_add_up_as_they_do_in_infer(tmp_path):
    rules = Rules.parse("0.5 :: plays(g0, town) :- 'Woman'(ann). 0.5 :: plays(g0, town).")
    model = LinkPredictor.pretrained(graph_of(tmp_path, ""), rules=rules)
    assert model.score([("g0", "plays", "town")]) == pytest.approx([0.75])
