"""A made-up world, in which the chance of each missing triple is known."""

import numpy as np
import pytest

from graphattn import InputError, KnowledgeGraph
from graphattn.reasoning import LinkPredictor
from tests.reasoning.families import named


@pytest.fixture(scope="module")
def world():
    """Whom one married married one too, and whom one follows does so one time in two. A sixth of
    the true triples are missing, so a marriage that is stated one way only is a sure find."""
    rng, true = np.random.default_rng(0), set()
    for a, b in rng.permutation(600).reshape(-1, 2).tolist():
        true |= {(f"e{a}", "married", f"e{b}"), (f"e{b}", "married", f"e{a}")}
    for a, b in rng.integers(600, size=(500, 2)).tolist():
        true |= {
            (f"e{a}", "follows", f"e{b}"),
            (f"e{b}", "follows", f"e{a}")[:: rng.choice([1, -1])],
        }
    stated = [row for row in sorted(true) if rng.random() < 5 / 6]
    model = LinkPredictor.pretrained(KnowledgeGraph.from_triples(stated))
    return model, true, model.complete(600)


@pytest.mark.parametrize(("relation", "error"), [("married", 0.25), ("follows", 0.1)])
def test_probability_is_near_the_share_of_such_triples_that_are_true(world, relation, error):
    model, true, _ = world
    stated = named(model.graph)
    reverse = sorted({(t, r, h) for h, r, t in stated if r == relation} - stated)
    share = np.mean([row in true for row in reverse])
    assert np.mean(model.score(reverse)) == pytest.approx(share, abs=error)


def test_suggestions_are_new_distinct_and_best_first(world):
    model, true, found = world
    assert len({each[:3] for each in found} - named(model.graph)) == len(found) == 600
    assert sorted(found, key=lambda each: -each.probability) == found
    assert np.mean([each[:3] in true for each in found[:50]]) > 0.9


def test_a_triple_has_one_probability_however_it_is_asked(world):
    model, _, found = world
    for head, relation, tail, probability in found[::200]:
        ahead = model.predict(head=head, relation=relation, top=600)
        back = model.predict(tail=tail, relation=relation, top=600)
        others = [
            *model.score([(head, relation, tail)]),
            *(each.probability for each in ahead if each.entity == tail),
            *(each.probability for each in back if each.entity == head),
            model.explain(head, relation, tail, side="head").probability,
        ]
        assert others == pytest.approx([probability] * 4, rel=1e-3)


def test_options_choose_among_the_same_suggestions(world):
    model, _, found = world
    likely = model.complete(None, relation="married", min_probability=0.5)
    expected = {
        each[:3] for each in found if each.relation == "married" and each.probability >= 0.5
    }
    assert {each[:3] for each in likely} == expected != set()


def test_random_triples_get_no_likely_suggestion():
    rows = np.random.default_rng(0).integers([200, 3, 200], size=(500, 3)).astype(str).tolist()
    kg = KnowledgeGraph.from_triples((f"e{h}", f"r{r}", f"e{t}") for h, r, t in rows)
    assert LinkPredictor.pretrained(kg).complete(1)[0].probability < 0.2


@pytest.mark.parametrize(
    "rows", [[("a", "r", "b")], [("a", "r", "a")], [("a", "r", "b"), ("b", "s", "c")]]
)
def test_tiniest_graphs_get_numbers(rows):
    model = LinkPredictor.pretrained(KnowledgeGraph.from_triples(rows))
    assert all(0 <= each.probability < 0.5 for each in model.complete())
    assert (model.score(rows), model.score([])) == ([1] * len(rows), [])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: model.complete(0), "top is 0"),
        (lambda model: model.complete(None), "top is None"),
        (lambda model: model.complete(min_probability=float("nan")), "between 0 and 1"),
        (lambda model: model.complete(relation="maried"), "Did you mean 'married'"),
        (lambda model: model.score(7), "rows of"),
        (lambda model: model.score(("e1", "married", "e2")), "Triple 1 is 'e1'"),
    ],
)
def test_bad_request_gets_advice(world, ask, message):
    with pytest.raises(InputError, match=message):
        ask(world[0])
