import random
import re
from itertools import product

import pytest
import rdflib
import torch

from graphattn import InputError, KnowledgeGraph, RuleLayer, Rules
from graphattn.kg import Literal
from graphattn.kg.write.save import save_probable
from graphattn.logic.engine import rounds
from graphattn.logic.inference import truths
from graphattn.logic.inference.on_demand import OnDemand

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
        patch.setattr(truths, "_MAX_OVERRUNS", 0)
        WEAK.infer(PARENTS).save(tmp_path / f"weak.{suffix}")
    facts = (MORE + "0.5 :: tall(ann).").infer(KnowledgeGraph.load(tmp_path / f"weak.{suffix}"))
    assert facts.is_approximate("bo", "alike", "ann")
    assert not facts.is_approximate("ann", "tall")


@pytest.fixture
def few_tries(monkeypatch):
    monkeypatch.setattr(rounds, "_LEAST_TRIES", 0)


def tangle():
    """Like mined rules: 27 that feed each other, in 4.5 million tries."""
    rng = random.Random(0)
    triples = [(f"n{rng.randrange(40)}", name, f"n{rng.randrange(40)}") for name in "pqr" * 25]
    rules = (
        f"{rng.uniform(0.2, 0.8):.3f} :: {head}(X, Z) :- {a}(X, Y), {b}(Y, Z)."
        for head, a, b in product("pqr", repeat=3)
    )
    return KnowledgeGraph.from_triples(triples), Rules.parse("\n".join(rules))


@pytest.mark.parametrize("semiring", ["exact", "max-product"])
def test_rules_with_too_many_proofs_name_a_min_truth_that_works(semiring, few_tries):
    kg, rules = tangle()
    with pytest.raises(InputError, match="feed on each other") as refusal:
        rules.infer(kg, semiring=semiring, max_size=100_000)
    floor = float(re.search(r"--min-truth (0\.\d)", str(refusal.value))[1])
    with pytest.warns(UserWarning, match="were left out"):
        facts = rules.infer(kg, semiring=semiring, min_truth=floor, max_size=100_000)

    whole = rules.infer(kg, semiring="max-product", max_size=10_000_000)
    expected = {s: t.probability for s, t in whole.weak.items() if t.probability >= floor}
    assert expected
    assert {s: t.probability for s, t in facts.weak.items()} == pytest.approx(expected)
    assert facts.num_approximate == (len(expected) if semiring == "exact" else 0)
    head, relation, tail = left_out = next(s for s in whole.weak if s not in expected)
    assert facts.truth(*left_out) == 0
    assert facts.is_approximate(*left_out)
    assert facts.query(f"\\+ {relation}({head}, {tail})")[0].approximate


def test_a_small_max_size_bounds_the_facts_and_not_the_tries():
    kg, rules = tangle()
    assert rules.infer(kg, semiring="max-product", max_size=100_000).num_derived > 1000


def test_no_proof_is_left_out_where_a_rule_could_deny_it(few_tries):
    kg, rules = tangle()
    with pytest.raises(InputError, match=r"allows\. Use fewer rules"):
        (rules + "s(X, Y) :- p(X, Y), \\+ q(X, Y).").infer(kg, min_truth=0.5, max_size=100_000)


def test_a_query_is_answered_wherever_the_whole_closure_is(few_tries):
    kg, rules = tangle()
    options, text = {"semiring": "max-product", "max_size": 5_000_000}, "p(n2, X), q(X, Y)"
    with pytest.raises(InputError, match="feed on each other"):
        OnDemand(rules, kg, semiring="max-product").answers(text, options["max_size"])
    expected, answers = rules.infer(kg, **options).query(text), rules.query(kg, text, **options)
    assert [(a, a.truth) for a in answers] == [(a, a.truth) for a in expected] != []
