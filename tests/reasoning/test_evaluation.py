import numpy as np
import pytest

from graphattn import InputError, KnowledgeGraph, Rules
from graphattn.kg.vocabulary import OWL, RDF_TYPE, RDFS
from graphattn.reasoning import LinkPredictor, evaluate, mine, train
from tests.reasoning.families import family, family_rows, trained, write

ROWS = family_rows("q", 4, 2)


def folder_of(path, **parts):
    for part, rows in parts.items():
        write(path / f"{part}.tsv", rows)
    return path


def test_metrics_follow_from_what_predict_answers_over_train(tmp_path):
    """The protocol once more, by names and one query at a time."""
    valid, test = ROWS[1::7], [*ROWS[::7], ("q0", "parent", "only in test")]
    train = [row for row in ROWS if row not in valid + test]
    entities = sorted({name for head, _, tail in train + valid + test for name in (head, tail)})
    relations = sorted({relation for _, relation, _ in train})
    ids = [(entities.index(h), relations.index(r), entities.index(t)) for h, r, t in train]
    model, ranks = trained().on(KnowledgeGraph(entities, relations, ids)), []
    for head, relation, tail in test:
        true = [(h, t) for h, r, t in train + valid + test if r == relation]
        for given, answer, others in (
            (dict(head=head), tail, {t for h, t in true if h == head}),
            (dict(tail=tail), head, {h for h, t in true if t == tail}),
        ):
            scores = {a.entity: a.score for a in model.predict(**given, relation=relation, top=999)}
            negatives = np.array([scores[name] for name in entities if name not in others])
            ranks.append(1 + (np.sign(negatives - scores[answer]) + 1).sum() / 2)
    metrics = evaluate(trained(), folder_of(tmp_path, train=train, valid=valid, test=test))
    assert metrics["queries"] == len(ranks)
    assert metrics["mrr"] == pytest.approx(np.mean(1 / np.array(ranks)), abs=2e-3)
    assert metrics["hits@3"] == pytest.approx(np.mean(np.array(ranks) <= 3))


def test_new_entities_rank_far_above_chance():
    rows = [row for row in family_rows("q", 10, 2) if row[1] != "likes"]
    assert evaluate(trained(), KnowledgeGraph.from_triples(rows))["mrr"] > 0.8


def test_unseen_relation_earns_chance(tmp_path):
    train = [("a", "parent", "b"), ("b", "parent", "c")]
    with pytest.warns(UserWarning, match="never saw, such as 'owes'"):
        metrics = evaluate(trained(), folder_of(tmp_path, train=train, test=[("a", "owes", "c")]))
    assert (metrics["unseen_relation"], metrics["queries"], metrics["mean_rank"]) == (1, 2, 2)


def test_test_triples_that_are_in_train_are_left_out(tmp_path):
    with pytest.warns(UserWarning, match="3 of 10 test triples that are also in train"):
        metrics = evaluate(trained(), folder_of(tmp_path, train=ROWS[7:], test=ROWS[:10]))
    assert (metrics["in_train"], metrics["queries"]) == (3, 2 * 7)


def test_a_test_set_that_is_all_in_train_is_refused(tmp_path):
    with pytest.raises(InputError, match="All 5 test triples are also in train"):
        evaluate(trained(), folder_of(tmp_path, train=ROWS, test=ROWS[:5]))


def test_another_split_of_the_training_data_is_left_out(tmp_path):
    assert evaluate(trained(), family())["seen_in_training"] == 0
    rows = family_rows()
    with pytest.warns(UserWarning, match="trained or validated on"):
        metrics = evaluate(trained(), folder_of(tmp_path, train=ROWS, test=rows))
    assert metrics["seen_in_training"] == len(rows) - len(rows) // 10
    assert metrics["queries"] == 2 * (len(rows) // 10)


def random_rows(entities, relations):
    rows = np.random.default_rng(0).integers([entities, relations, entities], size=(600, 3))
    return [(f"e{h}", f"p{r}", f"e{t}") for h, r, t in rows.tolist()]


@pytest.mark.parametrize("ontology", [True, False])
@pytest.mark.parametrize(
    "axiom",
    [
        ("p0", OWL + "inverseOf", "q"),
        ("p0", RDFS + "subPropertyOf", "q"),
        ("p0", RDF_TYPE, OWL + "SymmetricProperty"),
    ],
    ids=["inverse", "subproperty", "symmetric"],
)
def test_random_triples_with_their_closure_rank_by_chance(axiom, ontology):
    kg = KnowledgeGraph.from_triples([*random_rows(300, 1), axiom])
    closed = Rules.from_ontology(kg).infer(kg)
    assert len(closed.triples) > 1100
    model = LinkPredictor.pretrained(closed, ontology=ontology)
    assert evaluate(model, closed)["mrr"] < 0.1


def test_test_triples_that_train_entails_are_left_out(tmp_path):
    train = [*ROWS[2:], ("parent", OWL + "inverseOf", "child")]
    test = [ROWS[0], ("q0_0", "child", "q0"), ("q1_0", "child", "q1")]
    folder_of(tmp_path, train=[row for row in train if row not in test], test=test)
    with pytest.warns(UserWarning, match="1 of 3 test triples that follow from train"):
        assert evaluate(LinkPredictor.pretrained(tmp_path), tmp_path)["entailed"] == 1


def test_ontology_that_only_the_model_has_gives_nothing_away():
    rows = [row for h, _, t in random_rows(60, 1) for row in ((h, "p", t), (t, "q", h))]
    model = train(KnowledgeGraph.from_triples([*rows, ("p", OWL + "inverseOf", "q")]), steps=1)
    with pytest.warns(UserWarning, match="follow from train"):
        assert evaluate(model, KnowledgeGraph.from_triples(rows))["mrr"] < 0.3


def test_test_triples_with_a_consequence_in_train_are_left_out(tmp_path):
    train = [*ROWS[2:], ("q0", "kin", "q5"), ("parent", RDFS + "subPropertyOf", "kin")]
    folder_of(tmp_path, train=train, test=[("q0", "parent", "q5"), ("q1", "parent", "q5")])
    with pytest.warns(UserWarning, match="1 of 2 test triples .* a consequence there"):
        assert evaluate(LinkPredictor.pretrained(tmp_path), tmp_path)["entailed"] == 1


def test_what_the_users_rules_prove_from_train_is_no_test_triple():
    rules = Rules.parse("knownBy(Y, X) :- p0(X, Y). p0(X, Y) :- knownBy(Y, X).")
    closed = rules.infer(KnowledgeGraph.from_triples(random_rows(200, 1)))
    with pytest.warns(UserWarning, match="follow from train by the ontology or the rules"):
        metrics = evaluate(LinkPredictor.pretrained(closed, rules=rules), closed)
    assert metrics["entailed"] > 60
    assert metrics["mrr"] < 0.15


def test_weak_row_of_a_test_file_counts_from_a_half_up(tmp_path):
    rows = [(*row, truth) for row, truth in zip(ROWS, ("1", "0.7", "0.001"), strict=False)]
    folder_of(tmp_path, train=ROWS[3:], test=[("head", "relation", "tail", "probability"), *rows])
    assert evaluate(trained(), tmp_path)["queries"] == 2 * 2


def test_rules_mined_from_a_file_have_not_seen_its_test_triples():
    kg = KnowledgeGraph.from_triples(random_rows(60, 12))
    model = train(kg, rules=mine(kg, top=2, max_length=1).rules, mine=False, steps=1, seed=3)
    assert evaluate(model, kg)["mrr"] < 0.12


def test_a_path_is_no_model():
    with pytest.raises(InputError, match=r"LinkPredictor\.load"):
        evaluate("model", "nations")
