"""Text and numbers count as far as they help, and are among the reasons."""

import numpy as np
import pytest

from graphattn import KnowledgeGraph
from graphattn.kg import Literal
from graphattn.kg.vocabulary import XSD
from graphattn.reasoning import LinkPredictor, evaluate, train
from graphattn.reasoning.graph.measures import measures_of
from graphattn.reasoning.graph.texts import Texts

SIZE = 60


def word(rng):
    return "".join(rng.choice(list("abcdefghiklmnoprstuvw"), 7))


def world(kind):
    """Each entity is linked to one other, which only the literals of this kind tell."""
    rng = np.random.default_rng(0)
    rows = [(f"a{i}", "link", f"b{i}") for i in range(SIZE)]
    for i in range(SIZE):
        name, year, place = word(rng), 1000 + 16 * i, rng.uniform(-60, 60, 2)
        rows += [(f"a{i}", "a", "A"), (f"b{i}", "a", "B")]
        if kind in ("text", "noise"):
            said = f"{word(rng)} of {name if kind == 'text' else word(rng)}"
            rows += [(f"b{i}", "label", Literal(name)), (f"a{i}", "comment", Literal(said))]
        for end, step in (("a", 0), ("b", 1)):
            if kind == "date":
                born = Literal(f"{year + 3 * step}-05-01", XSD + "date")
                rows.append((f"{end}{i}", "born", born))
            if kind == "place":
                rows += zip([f"{end}{i}"] * 2, ("lat", "lon"), place + step / 10, strict=True)
    return rows


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("text", "names b0"),
        ("date", "born from a0 to b0 is 3"),
        ("place", "distance from a0 to b0"),
    ],
)
def test_literals_find_the_answer_and_say_how(kind, reason):
    model = LinkPredictor.pretrained(KnowledgeGraph.from_triples(world(kind)[1:]))
    why = model.explain("a0", "link", "b0")
    assert why.rank == 1
    assert any(reason in each.text for each in why.literals)
    assert why.literals[0].text in str(why)


@pytest.mark.parametrize(("kind", "low", "high"), [("text", 0.9, 1), ("noise", 0, 0.5)])
def test_training_weighs_text_as_far_as_it_helps(kind, low, high, tmp_path):
    kg = KnowledgeGraph.from_triples(world(kind))
    metrics = evaluate(train(kg, steps=1), kg, by_relation=True)
    assert low <= metrics["relations"]["link"]["mrr"] <= high
    assert sum(each["queries"] for each in metrics["relations"].values()) == metrics["queries"]


def test_entity_with_a_description_and_no_edges_gets_its_answer():
    model = LinkPredictor.pretrained(KnowledgeGraph.from_triples(world("text")))
    label = model.graph.entities.label(model.graph.entities.index("b7"))
    grown = model.add([("new", "comment", Literal(f"It belongs to {label}."))])
    best = grown.predict(head="new", relation="link")[0]
    assert (best.entity, best.probability > 0.05) == ("b7", True)


@pytest.mark.parametrize("value", [1e200, -1e308, Literal("भारत की राजधानी")])
def test_odd_literal_does_no_harm(value):
    rows = [(f"e{i}", "next", f"e{i + 1}") for i in range(4)]
    rows += [("e1", "w", value), ("e2", "w", 3), ("e3", "w", 4)]
    assert LinkPredictor.pretrained(KnowledgeGraph.from_triples(rows)).complete(1)[0][3] < 1


def test_likeness_is_the_cosine_of_rare_words_and_their_letters():
    texts = ["red fox", "red foxes", "red", "blue whale", "red"]
    kg = KnowledgeGraph.from_triples((f"_:b{i}", "says", Literal(t)) for i, t in enumerate(texts))
    index = Texts.of(kg)
    alike = index.against(index.rows("whole", np.array([0, 2, 99])), "whole")
    assert alike[:2, [0, 4]].diagonal() == pytest.approx(1)
    assert alike[0, 1] > alike[0, 3] == 0 == alike[2].max()


@pytest.mark.parametrize(
    "values",
    [
        lambda north, east: [("lat", north), ("long", east)],
        lambda north, east: [("hasLatitude", north), ("hasLongitude", east)],
        lambda north, east: [("at", Literal(f"Point({east} {north})"))],
    ],
)
def test_coordinates_give_the_distance_over_the_ground(values):
    places = {"a": (0.0, 179.5), "b": (0.0, -179.5), "c": (90.0, 0.0)}
    rows = [(name, *each) for name, place in places.items() for each in values(*place)]
    (place,) = measures_of(KnowledgeGraph.from_triples(rows))
    gaps = place.gaps(np.array([0, 0, 0]), np.array([1, 2, 3]))
    assert gaps == pytest.approx([111.2, 10_007.5, np.nan], rel=1e-3, nan_ok=True)
