import random
from itertools import product

import pytest
import rdflib
import torch

from graphattn import InputError, KnowledgeGraph, RuleLayer, Rules
from graphattn.kg import Literal
from graphattn.kg.write.save import save_probable
from graphattn.logic.probability import marginals
from graphattn.logic.probability.exact import Budget
from tests.logic import ontologies
from tests.logic.probabilistic_programs import random_text
from tests.logic.programs import IGNORE_SINGLETONS

PARENTS = KnowledgeGraph.from_triples([("ann", "parent", "bo"), ("bo", "a", "kid")])
WEAK = Rules.parse("""
    0.01 :: resembles(X, Y) :- parent(X, Y).
    0.6 :: tired(X) :- parent(X, _).
    0.25 :: age(X, 7) :- kid(X).
""")
MORE = Rules.parse("""
    0.5 :: alike(Y, X) :- resembles(X, Y), resembles(X, Y).
    fresh(X) :- parent(X, _), \\+ tired(X).
    young(X) :- age(X, A), A < 10.
""")
RESEMBLES = rdflib.URIRef("urn:graphattn:resembles")
TIRED = rdflib.URIRef("urn:graphattn:tired")


def conclusions(kg):
    facts = MORE.infer(kg)
    return [facts.truth(*f) for f in (("bo", "alike", "ann"), ("ann", "fresh"), ("bo", "young"))]


def test_a_weak_fact_keeps_its_number_in_more_rules():
    facts = WEAK.infer(PARENTS)
    assert conclusions(facts) == [0.005, 0.4, 0.25]
    assert MORE.query(facts, "young(X)")[0].truth == 0.25
    assert Rules().infer(facts).weak == facts.only_derived().weak == facts.weak
    assert "[truth 0.01, given]" in str(MORE.infer(facts).proof("bo", "alike", "ann"))


@pytest.mark.parametrize("soft_triples", [False, True])
def test_a_weak_fact_keeps_its_number_in_a_layer(soft_triples):
    facts = WEAK.infer(PARENTS)
    layer = RuleLayer(MORE, facts, outputs=["fresh", "young"], soft_triples=soft_triples)
    torch.testing.assert_close(layer()[:2], torch.tensor([[0.4, 0], [0, 0.25]]))


@pytest.mark.parametrize("suffix", ["ttl", "nt.gz", "rdf", "jsonld", "tsv", "csv"])
def test_a_weak_fact_keeps_its_number_in_a_file(suffix, tmp_path):
    facts, path = WEAK.infer(PARENTS), tmp_path / f"weak.{suffix}"
    facts.save(path)
    loaded = KnowledgeGraph.load(path)
    assert sorted(loaded.weak.values()) == sorted(facts.weak.values())
    assert sorted(loaded.triple_truth.tolist()) == [0.01, 0.6, 1, 1]
    assert loaded.weak["bo", "age", Literal.of(7)].probability == 0.25
    assert conclusions(loaded) == [0.005, 0.4, 0.25]


def test_rdf_states_a_weak_fact_only_from_min_truth_on(tmp_path):
    for min_truth, is_stated in ((0, False), (0.5, True)):
        facts = WEAK.infer(PARENTS, min_truth=min_truth)
        facts.save(tmp_path / "out.ttl")
        for graph in (facts.to_rdflib(), rdflib.Graph().parse(tmp_path / "out.ttl")):
            assert (None, RESEMBLES, None) not in graph
            assert any(p != rdflib.RDF.object for p in graph.predicates(None, TIRED)) == is_stated
            loaded = KnowledgeGraph.from_rdflib(graph)
            assert sorted(loaded.weak.values()) == sorted(facts.weak.values())


def test_min_truth_drops_weak_statements_of_the_source_too():
    facts = Rules().infer(WEAK.infer(PARENTS), min_truth=0.5)
    assert ([t.probability for t in facts.weak.values()], facts.num_derived) == ([0.6], 0)


@pytest.mark.parametrize("suffix", ["ttl", "csv"])
def test_completions_load_with_their_numbers(suffix, tmp_path):
    save_probable([("ann", "resembles", "bo", 0.25)], tmp_path / f"new.{suffix}", {})
    facts = MORE.infer(KnowledgeGraph.load(tmp_path / f"new.{suffix}"), strict=False)
    assert facts.truth("bo", "alike", "ann") == 0.125


def test_the_surest_row_or_file_counts(tmp_path):
    rows = "a;r;b;0,5\na;r;b;0.25\na;r;c;0.5\na;r;d;0\na;r;e;\n"
    (tmp_path / "weak.csv").write_text("Head;Relation;Tail;Probability\n" + rows)
    (tmp_path / "sure.tsv").write_text("a\tr\tc\n")
    kg = KnowledgeGraph.load(tmp_path / "weak.csv", tmp_path / "sure.tsv")
    assert (list(kg.entities), kg.triple_truth.tolist()) == (list("abcde"), [0.5, 1, 1])


@pytest.mark.parametrize("value", ["85", "likely", "nan", "-0.1"])
def test_a_probability_that_is_none_is_refused(value, tmp_path):
    (tmp_path / "t.tsv").write_text(f"head\trelation\ttail\tprobability\na\tr\tb\t{value}\n")
    with pytest.raises(InputError, match=r"t\.tsv.*2.*not a number from 0 to 1.*columns="):
        KnowledgeGraph.load(tmp_path / "t.tsv")
    Rules.parse("0.125 :: r(a, b).").infer().save(path := tmp_path / "t.nt")
    path.write_text(path.read_text().replace("0.125", value))
    with pytest.raises(InputError, match=r"t\.nt.*a r b must be a number from 0 to 1"):
        KnowledgeGraph.load(path)


@pytest.mark.parametrize("suffix", ["ttl", "tsv"])
def test_what_rests_on_an_approximate_fact_is_approximate(suffix, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(marginals, "BUDGET", Budget(0, 0))
        (WEAK + "resembles(X, Y) :- resembles(X, Y).").infer(PARENTS).save(
            tmp_path / f"weak.{suffix}"
        )
    facts = (MORE + "0.5 :: tall(ann).").infer(KnowledgeGraph.load(tmp_path / f"weak.{suffix}"))
    assert facts.is_approximate("bo", "alike", "ann")
    assert not facts.is_approximate("ann", "tall")


def tangle():
    """Like mined rules: 27 that feed each other, in 4.5 million tries."""
    rng = random.Random(0)
    triples = [(f"n{rng.randrange(40)}", name, f"n{rng.randrange(40)}") for name in "pqr" * 25]
    rules = (
        f"{rng.uniform(0.2, 0.8):.3f} :: {head}(X, Z) :- {a}(X, Y), {b}(Y, Z)."
        for head, a, b in product("pqr", repeat=3)
    )
    return KnowledgeGraph.from_triples(triples), Rules.parse("\n".join(rules))


@pytest.mark.parametrize("min_truth", [0, 0.5])
@pytest.mark.parametrize("semiring", ["exact", "max-product"])
def test_rules_with_too_many_proofs_are_refused_with_the_cure(semiring, min_truth):
    kg, rules = tangle()
    with pytest.raises(InputError, match=r"feed on each other.*Keep only the strongest"):
        rules.infer(kg, semiring=semiring, min_truth=min_truth, max_size=100_000)


def probabilities(kg):
    return {statement: truth.probability for statement, truth in kg.weak.items()}


@pytest.mark.parametrize("suffix", [None, "ttl", "nt", "jsonld", "tsv", "csv"])
def test_rules_on_their_own_output_change_nothing(suffix, tmp_path):
    (tmp_path / "kg.csv").write_text(
        "head,relation,tail,probability\nann,parent,bo,1\nbo,parent,cy,1\nbo,likes,cy,0.5\n"
    )
    kg = KnowledgeGraph.load(tmp_path / "kg.csv")
    rules = Rules.parse("0.3 :: likes(X, Y) :- parent(X, Y). liked(Y, X) :- likes(X, Y).")
    expected = {("ann", "likes", "bo"): 0.3, ("bo", "likes", "cy"): 0.65}
    expected |= {(tail, "liked", head): p for (head, _, tail), p in expected.items()}
    for _ in range(3):
        kg = rules.infer(kg)
        if suffix:
            kg.save(tmp_path / f"out.{suffix}")
            kg = KnowledgeGraph.load(tmp_path / f"out.{suffix}")
        assert probabilities(kg) == pytest.approx(expected)
    layer = RuleLayer(rules, kg, relations="liked", semiring="exact")
    assert layer.relation_truth("liked", torch.tensor([[1], [0]])).item() == pytest.approx(0.3)
    other = Rules.parse("0.4 :: likes(X, Y) :- parent(X, Y), parent(Y, _).")
    assert other.infer(kg).truth("ann", "likes", "bo") == pytest.approx(1 - 0.7 * 0.6)
    assert (rules + other).infer(kg).truth("bo", "liked", "ann") == pytest.approx(1 - 0.7 * 0.6)


@IGNORE_SINGLETONS
@pytest.mark.parametrize("semiring", ["exact", "max-product"])
@pytest.mark.parametrize("seed", range(8))
def test_random_programs_on_their_own_output_change_nothing(seed, semiring):
    rules = Rules.parse(random_text(seed, evidence=False))
    once = rules.infer(semiring=semiring)
    twice = rules.infer(once, semiring=semiring)
    assert probabilities(twice) == pytest.approx(probabilities(once))
    assert twice.probabilities == pytest.approx(once.probabilities)


def test_a_conclusion_keeps_its_number_without_its_causes():
    kg = KnowledgeGraph(["a", "b", "c"], ["r"], [[0, 0, 1], [0, 0, 2]], truths=[0.4, 0.4])
    rules = Rules.parse("busy(X) :- r(X, _). tired(X) :- busy(X).")
    once = rules.infer(kg, min_truth=0.5)
    assert probabilities(rules.infer(once)) == probabilities(once)
    assert list(probabilities(once).values()) == pytest.approx([0.64, 0.64])


def weakened(kg, row, probability):
    truths = [1.0] * (len(kg.triples) + len(kg.attributes))
    truths[row] = probability
    values = {
        "properties": kg.properties,
        "literals": kg.literals,
        "attributes": kg.attribute_array,
    }
    return KnowledgeGraph(kg.entities, kg.relations, kg.triple_array, truths=truths, **values)


def entailed(kg):
    facts = Rules.from_ontology(kg).infer(kg)
    found = dict.fromkeys(ontologies.statements(facts.likely(0)), 1.0)
    for row, truth in zip(facts.triple_array.tolist(), facts.triple_truth_array, strict=True):
        found[facts.entities[row[0]], facts.relations[row[1]], facts.entities[row[2]]] = truth
    return {row: truth for row, truth in found.items() if {type(each) for each in row} == {str}}


@pytest.mark.parametrize("seed", range(4))
def test_a_weak_statement_of_an_ontology_is_the_mix_of_having_it_and_not(seed):
    kg = KnowledgeGraph.from_rdflib(ontologies.random_ontology(seed, constraints=False))
    whole = entailed(kg)
    for row in random.Random(seed).sample(range(len(kg.triples) + len(kg.attributes)), 8):
        without, found = entailed(weakened(kg, row, 0)), entailed(weakened(kg, row, 0.01))
        expected = {s: 1 if s in without else 0.01 for s in whole}
        assert found == pytest.approx(expected), row


def test_a_weak_axiom_is_one_cause_wherever_its_rules_run():
    kg = KnowledgeGraph.from_triples(
        [("rex", "a", "dog"), ("tom", "a", "dog"), ("dog", "rdfs:subClassOf", "cat")]
    )
    kg = weakened(kg, 0, 0.01)
    rules = Rules.from_ontology(kg)
    facts = rules.infer(kg)
    assert facts.truth("rex", "cat") == facts.query("cat(rex), cat(tom)")[0].truth == 0.01
    assert ("dog", "rdfs:subClassOf", "cat") in facts.proof("rex", "cat").given()
    assert probabilities(Rules.from_ontology(facts).infer(facts)) == probabilities(facts)
    assert rules.infer(KnowledgeGraph.from_triples([("bo", "a", "dog")])).truth("bo", "cat") == 0.01
    assert RuleLayer(rules, None, "dog", "cat")(torch.ones(1)).item() == pytest.approx(0.01)


def test_deriving_a_false_statement_is_a_violation(tmp_path):
    rows = "ann,parent,bo,1\nbo,parent,cy,1\nann,likes,bo,0\ncy,likes,ann,0\n"
    (tmp_path / "kg.csv").write_text("head,relation,tail,probability\n" + rows)
    kg = KnowledgeGraph.load(tmp_path / "kg.csv")
    rules = Rules.parse("0.3 :: likes(X, Y) :- parent(X, Y).")
    facts = rules.infer(kg)
    for each in (facts, rules.infer(facts)):
        (violation,) = each.violations
        assert (violation.witnesses, violation.truth) == ({"X": "ann", "Y": "bo"}, 0.3)
        assert violation.proof.given() == [("ann", "parent", "bo")]
        assert "probability 0" in str(violation)
        assert (list(each.weak), len(each.false_triples)) == ([("bo", "likes", "cy")], 2)
    assert RuleLayer(rules, kg).constraint_loss().item() == pytest.approx(0.3 / 3)


@pytest.mark.parametrize("seed", range(3))
def test_a_violation_that_needs_a_weak_statement_is_as_weak(seed):
    def violations(graph):
        found = Rules.from_ontology(graph).infer(graph).violations
        return {(v.axiom, *v.witnesses.values()): v.truth for v in found}

    text = ontologies.random_ontology(seed, constraints=True)
    kg = KnowledgeGraph.from_rdflib(text)
    whole = violations(kg)
    for row in random.Random(seed).sample(range(len(kg.triples) + len(kg.attributes)), 5):
        without, found = (violations(weakened(kg, row, p)) for p in (0, 0.01))
        assert sum(found.values()) == pytest.approx(0.99 * len(without) + 0.01 * len(whole)), row
