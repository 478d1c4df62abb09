import os
from pathlib import Path

import pytest
import rdflib
import torch
from rdflib import OWL, RDF

from graphattn import InputError, KnowledgeGraph, RuleLayer, Rules
from tests.logic.ontologies import EX, informative, owlrl_closure, random_ontology, statements
from tests.logic.programs import IGNORE_SINGLETONS

PREFIXES = """
@prefix : <http://example.org/> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
"""
ZOO = f"""{PREFIXES}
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
        [str(EX.rexy)],
        [str(EX.fay), str(EX.bella)],
        [str(EX.ann)],
    ]


def test_axioms_that_were_left_out_are_counted(zoo):
    rules = Rules.from_ontology(zoo)
    assert rules.left_out == {"rdfs:subClassOf with owl:someValuesFrom": 1}
    assert "% Left out: 1 x rdfs:subClassOf with owl:someValuesFrom" in str(rules)
    assert (Rules() + rules).left_out == rules.left_out


@IGNORE_SINGLETONS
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


def test_graph_without_axioms_gets_no_rules():
    kg = KnowledgeGraph.from_triples([("rex", "a", "dog"), ("rex", "age", 3), ("rex", "of", "bo")])
    rules = Rules.from_ontology(kg)
    assert (len(rules), rules.left_out, rules.infer(kg).num_derived) == (0, {}, 0)


def test_each_contradiction_names_its_axiom_and_its_statements():
    kg = graph_of(f"""{PREFIXES}
        :height a owl:FunctionalProperty . :tower :height 30, 31 .
        :a owl:sameAs :b ; owl:differentFrom :b .
        :Herbivore rdfs:subClassOf [ owl:onProperty :eats ; owl:allValuesFrom :Plant ] .
        :Plant owl:disjointWith :Animal . :cow a :Herbivore ; :eats :fly . :fly a :Animal .
        :Unicorn rdfs:subClassOf owl:Nothing . :u a :Unicorn .
    """)
    found = Rules.from_ontology(kg).infer(kg).violations
    causes = {
        each.axiom.partition(":")[0]: {head.removeprefix(EX) for head, _, _ in each.proof.given()}
        for each in found
    }
    assert len(found) == 4
    assert causes == {
        "prp-fp": {"tower"},
        "eq-diff1": {"a"},
        "cax-dw": {"cow", "fly"},
        "cls-nothing2": {"u"},
    }
    assert {atom.predicate for atom in found[0].facts} == {str(EX.Plant), str(EX.Animal)}


def test_proof_names_the_axiom(zoo):
    proof = Rules.from_ontology(zoo).infer(zoo).proof("rex", "Dog")
    assert proof.axiom == "cax-sco: Puppy rdfs:subClassOf Dog"
    assert proof.axiom in str(proof)


def test_derived_axiom_applies():
    kg = graph_of(f"""{PREFIXES}
        :narrower rdfs:subPropertyOf rdfs:subClassOf . :Dog :narrower :Animal . :rex a :Dog .
    """)
    assert Rules.from_ontology(kg).infer(kg).truth("rex", "Animal") == 1


@pytest.mark.parametrize(
    ("data", "count"),
    [(":tom :age 4 .", 0), (':tom :age "old" .', 1), (':tom :born "x"^^xsd:date .', 1)],
)
def test_value_outside_its_datatype_is_a_violation(data, count):
    kg = graph_of(ZOO + data)
    found = Rules.from_ontology(kg).infer(kg).violations
    assert [each.axiom.partition(":")[0] for each in found] == ["dt-not-type"] * count


def test_rule_that_concludes_equality_gives_it_its_meaning():
    kg = graph_of(f'{PREFIXES} :a :mail "x" ; :likes :c . :b :mail "x" .')
    same = "owl:sameAs(X, Y) :- mail(X, M), mail(Y, M), X \\= Y."
    assert (Rules.from_ontology(kg) + same).infer(kg).truth("b", "likes", "c") == 1


def assert_equal_to_owlrl(kg):
    pytest.importorskip("owlrl")
    expected, is_inconsistent = owlrl_closure(kg)
    facts = Rules.from_ontology(kg).infer(kg)
    assert bool(facts.violations) == is_inconsistent
    if not is_inconsistent:
        assert informative(statements(facts)) == informative(expected)


@pytest.mark.parametrize("constraints", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_random_ontologies_equal_owlrl(seed, constraints):
    assert_equal_to_owlrl(
        KnowledgeGraph.from_rdflib(random_ontology(seed, constraints=constraints))
    )


@pytest.mark.parametrize("name", ["pizza.owl", "ntn.owl", "schemaorg.ttl"])
def test_real_ontologies_equal_owlrl(name):
    path = Path(os.environ.get("GRAPHATTN_DATA", ""), "rdf", name)
    if not path.exists():
        pytest.skip(f"needs rdf/{name} under GRAPHATTN_DATA")
    assert_equal_to_owlrl(KnowledgeGraph.load(path))


def swrl(body, head, more=""):
    """From atoms such as ``age ?x ?a``, in the form that Protege saves."""

    def atom(text):
        name, *terms = text.replace("?", "var:").split()
        arguments = " ".join(f"; swrl:argument{n} {t}" for n, t in enumerate(terms, 1))
        if name.startswith("swrlb:"):
            return (
                f"[ a swrl:BuiltinAtom ; swrl:builtin {name} ; swrl:arguments ({' '.join(terms)}) ]"
            )
        if name.endswith("Atom"):
            return f"[ a swrl:{name} {arguments} ]"
        return f"[ swrl:{'class' if len(terms) == 1 else 'property'}Predicate :{name} {arguments} ]"

    lists = (" ".join(map(atom, each)) for each in (body, head))
    return "[ a swrl:Imp ; swrl:body ({}) ; swrl:head ({}) {} ] .".format(*lists, more)


SWRL = f"""{PREFIXES}
@prefix swrl: <http://www.w3.org/2003/11/swrl#> . @prefix var: <urn:swrl:var#> .
@prefix swrlb: <http://www.w3.org/2003/11/swrlb#> .
var:x a swrl:Variable . var:y a swrl:Variable . var:a a swrl:Variable . var:b a swrl:Variable .
:ann :age 70 ; :name "Ann" ; :parent :eve . :bo :age 7 ; :parent :eve . :cy :age "unknown" .
[] a owl:AllDifferent ; owl:members (:ann :bo) . :Adult rdfs:subClassOf :Voter .
"""


@pytest.mark.filterwarnings("ignore:.*have no order")
def test_swrl_rules_run_with_proofs():
    rules = [
        swrl(["age ?x ?a", "swrlb:greaterThan ?a 17"], ["Adult ?x"], '; rdfs:label "of age"'),
        swrl(["swrlb:add ?b ?a 1 2", "age ?x ?a"], ["later ?x ?b", "Aged ?x"]),
        swrl(["name ?x ?a", 'swrlb:stringConcat ?b "Dr" "." ?a'], ["title ?x ?b"]),
        swrl(["parent ?x ?a", "parent ?y ?a", "DifferentIndividualsAtom ?x ?y"], ["sibling ?x ?y"]),
        swrl(["age ?x ?a", "swrlb:mod ?b ?a 1.5", "swrlb:integerDivide 4 ?a 1.5"], ["odd ?x ?b"]),
        swrl(["age ?x 7", "sibling ?x :ann"], []),
    ]
    kg = graph_of(SWRL + " ".join(rules))
    rules = Rules.from_ontology(kg)
    facts = rules.infer(kg)
    assert rules.left_out == {}
    assert facts.query("Voter(X)") == [{"X": str(EX.ann)}]
    assert facts.proof("ann", "Adult").axiom == "swrl: of age"
    assert "70 > 17" in str(facts.proof("ann", "Voter"))
    assert [each["N"] for each in facts.query("later(_, N), Aged(bo)")] == [10, 73]
    assert facts.query("title(ann, T)")[0]["T"].text == "Dr.Ann"
    assert len(facts.query("sibling(X, Y)")) == 2
    assert facts.query("odd(X, R)") == [{"X": str(EX.bo), "R": 1}]
    assert [each.witnesses for each in facts.violations] == [{"X": str(EX.bo)}]


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (swrl(["name ?x ?a", 'swrlb:matches ?a "A.*"'], ["A ?x"]), "the built-in matches/2"),
        (swrl(["age ?x ?a"], ["knows ?x ?y"]), "a variable that its body does not bind"),
        (swrl(["age ?x ?a"], ["swrlb:equal ?a 1"]), "an atom that cannot be run"),
        (swrl(["age ?x ?a"], ["A ?x"], "; <urn:swrla#isRuleEnabled> false"), "isRuleEnabled false"),
    ],
)
def test_swrl_rule_that_cannot_run_is_left_out(rule, reason):
    assert Rules.from_ontology(graph_of(SWRL + rule)).left_out == {f"swrl:Imp with {reason}": 1}


def test_classes_that_can_have_no_member_are_found():
    kg = graph_of(f"""{PREFIXES}
        :Plant owl:disjointWith :Animal . :Coral rdfs:subClassOf :Plant, :Animal .
        :Red rdfs:subClassOf :Coral . :eats rdfs:domain :Animal .
        :id a owl:InverseFunctionalProperty .
        :Trap rdfs:subClassOf :Plant, [ owl:onProperty :eats ; owl:hasValue :fly ] .
        :Oak rdfs:subClassOf :Plant, [ owl:onProperty :id ; owl:hasValue 1 ] .
        :Cow rdfs:subClassOf :Animal, [ owl:onProperty :id ; owl:hasValue 1 ] .
    """)
    rules = Rules.from_ontology(kg)
    found = rules.unsatisfiable(kg)
    assert list(found) == [str(EX.Coral), str(EX.Red), str(EX.Trap)]
    assert "Coral('some Red')" in str(found[str(EX.Red)])
    assert rules.infer(kg).violations == []


def test_classes_that_break_an_axiom_in_one_individual_do_not_hide_each_other():
    kg = graph_of(f"""{PREFIXES}
        :Dry owl:disjointWith :Wet .
        :Tuscan rdfs:subClassOf [ owl:onProperty :in ; owl:hasValue :it ] .
        :Fig rdfs:subClassOf :Tuscan, [ owl:onProperty :in ; owl:allValuesFrom :Dry ] .
        :Rice rdfs:subClassOf :Tuscan, [ owl:onProperty :in ; owl:allValuesFrom :Wet ] .
        :Odd rdfs:subClassOf :Fig, :Rice . :Odder rdfs:subClassOf :Odd .
    """)
    assert list(Rules.from_ontology(kg).unsatisfiable(kg)) == [str(EX.Odd), str(EX.Odder)]


@pytest.mark.parametrize(
    ("text", "left_out"),
    [
        (":S sh:targetClass :C ; sh:property [ sh:path :p ; sh:minCount 1 ] .", {"SHACL shape": 1}),
        (":a owl:imports :b .", {"owl:imports": 1}),
        (":a owl:imports :b . :b a owl:Ontology .", {}),
        (":p rdfs:range :T . :T a rdfs:Datatype .", {"rdfs:range with an unknown datatype": 1}),
    ],
)
def test_checks_that_were_not_made_are_listed(text, left_out):
    kg = graph_of(f"{PREFIXES} @prefix sh: <http://www.w3.org/ns/shacl#> . {text}")
    assert Rules.from_ontology(kg).left_out == left_out


def test_a_defined_datatype_is_checked():
    kg = graph_of(f"""{PREFIXES} :Age owl:equivalentClass xsd:nonNegativeInteger .
        :age rdfs:range :Age . :ann :age -1 . :bo :age 1 .""")
    assert [each.witnesses["Y"] for each in Rules.from_ontology(kg).infer(kg).violations] == [-1]


def test_many_that_share_a_key_become_the_same_in_quadratic_work():
    rows = [(f"e{i}", "mail", "n/a") for i in range(300)]
    kg = KnowledgeGraph.from_triples([*rows, ("mail", "a", "owl:InverseFunctionalProperty")])
    facts = Rules.from_ontology(kg).infer(kg, max_size=100_000)
    assert facts.num_derived == 300 * 299
