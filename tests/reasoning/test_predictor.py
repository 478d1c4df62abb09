import json
import random

import numpy as np
import pytest

from graphattn import InputError, KnowledgeGraph, Rules
from graphattn.kg import Literal
from graphattn.kg.vocabulary import RDF_TYPE
from graphattn.reasoning import LinkPredictor, mine, train
from graphattn.reasoning.splits.splitting import link_splits
from tests.reasoning.families import family, family_rows, family_without, named, trained

MISSING = ("q0", "grandparent", "q0_1_0")


@pytest.fixture(scope="module")
def model():
    return trained().on(family_without(MISSING))


def test_missing_fact_about_new_entities_leads_the_new_answers(model):
    assert model.predict(head="q0", relation="grandparent", known=False)[0].entity == "q0_1_0"
    assert model.predict(tail="q0_1_0", relation="grandparent")[0].entity == "q0"


def test_known_facts_come_first_and_the_others_share_a_chance_of_one(model):
    answers = model.predict(head="q0", relation="grandparent", top=10**6)
    stated = {t for h, r, t in named(model.graph) if (h, r) == ("q0", "grandparent")}
    assert (
        {a.entity for a in answers[: len(stated)]}
        == {a.entity for a in answers if a.known}
        == stated
    )
    assert sorted(a.entity for a in answers) == list(model.graph.entities)
    assert sum(a.score for a in answers if not a.known) == pytest.approx(1)
    assert sorted(answers, key=lambda answer: -answer.probability) == answers


def test_ids_and_a_missing_relation_change_no_score():
    rows = [row for row in family_rows("q", 3) if row[1] != "child"]
    entities = sorted({name for h, _, t in rows for name in (h, t)})
    random.Random(0).shuffle(entities)
    relations = ["parent", "child", "likes", "grandparent"]
    ids = [(entities.index(h), relations.index(r), entities.index(t)) for h, r, t in rows]
    first, second = (
        {a.entity: a.score for a in trained().on(kg).predict(head="q0_0", relation="child", top=99)}
        for kg in (KnowledgeGraph.from_triples(rows), KnowledgeGraph(entities, relations, ids))
    )
    assert first == pytest.approx(second, abs=1e-5)
    assert max(first, key=first.get) == "q0"


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (dict(head="qhoby1", relation="likes"), "Did you mean 'qhobby"),
        (
            dict(head="q0", relation="parnet"),
            "never saw the relation 'parnet'. Did you mean 'parent'",
        ),
        (dict(relation="parent"), "either head or tail"),
        (dict(head="q0", tail="q1", relation="parent"), "either head or tail"),
        (dict(head="q0", relation="parent", top=0), "top is 0"),
    ],
)
def test_bad_question_gets_advice(model, question, message):
    with pytest.raises(InputError, match=message):
        model.predict(**question)


def test_unseen_relation_is_ignored_in_a_graph_and_refused_in_a_question():
    kg = KnowledgeGraph.from_triples([*family_rows("q", 2), ("q0", "owes", "q1")])
    with pytest.warns(UserWarning, match="never saw: .'owes'"):
        model = trained().on(kg)
    question = dict(head="q0", relation="parent")
    assert model.predict(**question) == trained().on(family("q", 2)).predict(**question)
    with pytest.raises(InputError, match="never saw the relation 'owes'"):
        model.predict(head="q0", relation="owes")
    with pytest.raises(InputError, match="no triples with a relation that the model knows"):
        trained().on(KnowledgeGraph.from_triples([("a", "owes", "b")]))


@pytest.mark.parametrize("side", ["head", "tail"])
def test_explanation_is_of_the_predicted_score_and_of_real_triples(model, side):
    why = model.explain(*MISSING, side=side)
    given = dict(head=MISSING[0]) if side == "tail" else dict(tail=MISSING[2])
    (best,) = model.predict(**given, relation="grandparent", known=False, top=1)
    assert (why.triple, why.rank, why.score) == (MISSING, 1, best.score)
    assert why.rules
    assert why.paths
    assert set(why.triples) <= named(model.graph)
    for path in why.paths:
        (here,) = given.values()
        for head, _, tail in path.triples:
            (here,) = {head, tail} - {here}
        assert here == best.entity
    for reason in why.rules:
        facts = Rules.parse(reason.rule).infer(
            KnowledgeGraph.from_triples(reason.triples), strict=False
        )
        assert facts.truth(*MISSING) == pytest.approx(reason.weight)
    assert json.loads(json.dumps(why.to_dict()))["triple"] == list(MISSING)


def test_known_fact_is_explained_as_if_it_were_missing(model):
    why = trained().on(family_without()).explain(*MISSING)
    assert why.known
    assert MISSING not in why.triples
    assert why.score == pytest.approx(model.explain(*MISSING).score)


def test_reasons_matter_more_than_other_triples_nearby():
    splits = link_splits(family("q", 8, 3))
    model = trained().on(splits)
    asked = sorted(row for row in named(splits.graph, splits.test) if row[1] != "likes")[:10]
    whys = [why for why in (model.explain(*row) for row in asked) if why.triples]
    score, without_reasons, without_others = np.mean(
        [(why.score, why.score_without_reasons, why.score_without_others) for why in whys], 0
    )
    assert score - without_reasons > 2 * abs(score - without_others)


def test_score_without_reasons_is_the_score_on_the_graph_without_them(model):
    why = model.explain(*MISSING, top=1)
    assert all(relation != "grandparent" for _, relation, _ in why.triples)
    rest = trained().on(family_without(MISSING, *why.triples))
    assert rest.explain(*MISSING).score == pytest.approx(why.score_without_reasons, rel=1e-4)


def test_unconnected_pair_has_no_reasons():
    kg = KnowledgeGraph.from_triples([("a", "parent", "b"), ("c", "parent", "d")])
    why = trained().on(kg).explain("a", "parent", "d")
    assert (why.triples, why.score_without_reasons) == ([], None)
    assert "No rule or attended path" in str(why)


def test_rank_is_by_score_and_tied_answers_have_one_each():
    rows = [("a", "parent", "b"), *((f"c{i}", "parent", f"d{i}") for i in range(3))]
    model = trained().on(KnowledgeGraph.from_triples(rows))
    listed = model.predict(head="a", relation="parent", known=False)
    listed.sort(key=lambda each: (-each.score, each.entity))
    ranks = [model.explain("a", "parent", each.entity).rank for each in listed]
    assert ranks == list(range(1, 8))


def test_only_triple_of_a_graph_is_explained_by_nothing():
    model = trained().on(KnowledgeGraph.from_triples([("a", "parent", "b")]))
    assert model.explain("a", "parent", "b").triples == []


def test_labels_are_shown_where_they_say_more_than_the_name():
    rows = [("Q1", "parent", "Q2"), ("Q2", "parent", "cy"), ("cy", "label", Literal("Cy"))]
    rows += [("Q2", "label", Literal(*each)) for each in (("Beau", "", "fr"), ("Bo", "", "en-GB"))]
    model = trained().on(KnowledgeGraph.from_triples(rows))
    assert model.predict(head="Q1", relation="parent")[0].label == "Bo"
    why = model.explain("Q1", "grandparent", "cy")
    assert why.labels == {"Q2": "Bo", "cy": "Cy"}
    assert "\nLabels\n  Q2  Bo\n\n" in f"{why}\n\n"


def test_short_names_and_labels_keep_their_meaning_on_a_graph_that_lacks_them(tmp_path):
    def with_iris(rows):
        return [[RDF_TYPE if n == "a" else f"http://e.org/{n}" for n in row] for row in rows]

    rows = with_iris([*family_rows(families=2), ("p0", "a", "elder")])
    rows.append(("http://e.org/parent", "label", Literal("raised")))
    rules = Rules.parse("grandparent(X, Z) :- raised(X, Y), e:parent(Y, Z), elder(X).")
    kg = KnowledgeGraph.from_triples(rows, prefixes={"e": "http://e.org/"})
    train(kg, rules=rules, mine=False, steps=1).save(tmp_path)
    rows = with_iris([("u", "parent", "v"), ("v", "parent", "w"), ("u", "a", "elder")])
    model = LinkPredictor.load(tmp_path).on(KnowledgeGraph.from_triples(rows))
    (reason,) = model.explain("u", "grandparent", "w").rules
    assert reason.triples == list(map(tuple, rows))
    assert "parent(X, Y), parent(Y, Z), elder(X)." in reason.rule
    assert all(model.predict(head="u", relation=name)[0].known for name in ("raised", "a"))


def test_weight_of_zero_switches_a_mined_rule_off():
    body = "parent(X, A), parent(A, Y)"
    model = train(family(), rules=Rules.parse(f"0 :: grandparent(X, Y) :- {body}."), steps=1)
    reasons = model.on(family_without(MISSING)).explain(*MISSING, top=99).rules
    assert reasons
    assert not [reason for reason in reasons if f":- {body}, X" in reason.rule]


def test_mined_rules_carry_a_model_to_a_graph_too_small_to_count_on():
    strangers = KnowledgeGraph.from_triples([("di", "parent", "ed"), ("ed", "parent", "flo")])
    why = trained().on(strangers).explain("di", "grandparent", "flo", side="head")
    assert (why.rank, why.rules[0].sampled) == (1, True)
    assert why.sources["mined rules"] > 0


def test_own_rule_on_attributes_answers_with_its_proof():
    rng = random.Random(0)
    height = {f"peak{i}": rng.randrange(9) for i in range(30)}
    rows = [(a, "level", b) for a in height for b in height if a < b and height[a] == height[b]]
    rows += [(name, "height", value) for name, value in height.items()]
    rules = Rules.parse("level(X, Y) :- height(X, H), height(Y, H), X \\= Y.")
    model = train(KnowledgeGraph.from_triples(rows), rules=rules, mine=False, steps=2)
    new = [("u", "height", 1), ("v", "height", 2), ("w", "height", 1), ("u", "level", "v")]
    model = model.on(KnowledgeGraph.from_triples(new))
    assert model.predict(head="u", relation="level", known=False)[0].entity == "w"
    text = str(model.explain("u", "level", "w"))
    assert "height(w, 1)  [given]" in text
    assert "No rule" not in text
    with pytest.raises(InputError, match="literals"):
        model.explain("u", "height", "1")


def test_mined_rules_can_be_edited_and_passed_back():
    rules = Rules.parse(str(mine(family())).replace("0.9", "0.8"))
    model = train(family(), rules=rules, steps=1).on(family_without(MISSING))
    best = model.explain(*MISSING).rules[0]
    assert best.support is None
    assert 0.8 <= best.weight < 1  # Its other proofs add to it.
    assert model.predict(head="q0", relation="grandparent", known=False)[0].entity == "q0_1_0"
