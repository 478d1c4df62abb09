import random
import warnings
from collections import Counter, defaultdict
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from graphattn import InputError
from graphattn.classification import classify, ensemble, ridge, views
from graphattn.classification.api import Task
from graphattn.classification.paths import PathGraph, Walks
from graphattn.classification.ridge import Hyperparameters, Ridge
from graphattn.classification.views import View, surroundings
from graphattn.kg import KnowledgeGraph, Literal

# For entity n of class k, the statements that give the class away.
CLUES = {
    "neighbour": lambda n, k: [(f"e{n}", "in", f"group{k}")],
    "two steps": lambda n, k: [(f"e{n}", "has", f"x{n}"), (f"group{k}", "holds", f"x{n}")],
    "relation": lambda n, k: [(f"e{n}", f"does{k}", f"x{n}")],
    "number": lambda n, k: [(f"e{n}", "height", 1000 * k + n / 7)],
    "number in a table": lambda n, k: [(f"e{n}", "height", str(1000 * k + n / 7))],
    "word": lambda n, k: [(f"e{n}", "title", Literal(f"On w{k}, part {n}"))],
}


def task(clue, count=100):
    """A graph with the clue among noise, training labels, and test labels."""
    rng, rows = random.Random(0), []
    for n in range(count):
        rows += clue(n, n % 2)
        rows += [(f"e{n}", f"noise{rng.randrange(3)}", f"e{rng.randrange(count)}") for _ in "abc"]
    labels = [(f"e{n}", "ab"[n % 2]) for n in range(count)]
    rng.shuffle(labels)
    return KnowledgeGraph.from_triples(rows), dict(labels[:60]), dict(labels[60:])


@pytest.mark.parametrize("clue", CLUES)
def test_defaults_find_each_kind_of_clue(clue):
    kg, train, test = task(CLUES[clue])
    least = 0.9 if "number" in clue else 0.95  # Numbers count by rank, which blurs their border.
    assert Task(kg, train).solve(test, steps=0).accuracy(test) >= least


def test_labels_without_a_clue_earn_chance_and_are_reported_so():
    kg, train, test = task(lambda n, k: [], count=300)
    result = Task(kg, train).solve(test, steps=2)
    assert 0.4 < result.accuracy(test) < 0.6
    assert 0.3 < result.validation_accuracy < 0.7


def test_label_of_an_entity_takes_no_part_in_its_held_out_scores(monkeypatch):
    kg, train, test = task(CLUES["two steps"], count=70)
    scores = []
    for label in "ab":  # The first entity of "b" is the last of "a", so all keep their folds.
        work = Task(kg, train | {"e0": label})
        ends = [np.flatnonzero(work._classes == k) for k in (0, 1)]
        order = np.array(
            [*ends[0][ends[0] != (own := kg.entities.index("e0"))], own, *ends[1][ends[1] != own]]
        )
        monkeypatch.setattr(ensemble, "_sample", lambda *_, order=order: order)
        _, held_out = work.train(list(set(test) - {"e0"}), steps=3)
        scores.append(held_out.scores[held_out.fold == held_out.fold[order == own]])
    np.testing.assert_allclose(*scores, atol=1e-6)


def test_one_seed_gives_one_result_whatever_else_is_asked(monkeypatch):
    kg, train, test = task(CLUES["two steps"])
    state = torch.get_rng_state()
    first = Task(kg, train).solve(test, steps=2)
    assert torch.equal(torch.get_rng_state(), state)
    with torch.inference_mode():
        other = Task(kg, dict(reversed(train.items())))
        classifier = other.solve([*test, "x0"], steps=2).classifier
        monkeypatch.setattr(views, "_BATCH", 16)
        second = classifier.predict()
    assert first.predictions.items() < second.predictions.items()
    for entity in test:
        assert first.confidences[entity] == pytest.approx(second.confidences[entity], abs=1e-5)


def test_more_labels_than_are_fitted_keep_their_rare_class(monkeypatch):
    monkeypatch.setattr(ensemble, "_MAX_FITTED", 40)
    monkeypatch.setattr(ensemble, "_MAX_TUNED", 30)
    kg, train, test = task(CLUES["neighbour"])
    assert Task(kg, train | {"group0": "c"}).solve(test, steps=0).accuracy(test) == 1
    classes = np.array([0] * 500 + [-1, 1])
    assert Counter(classes[ensemble._sample(classes, 5)]) == {0: 4, 1: 1}


def test_entities_with_nothing_around_them_get_the_commonest_label():
    kg = KnowledgeGraph(list("abcdefg"), [], [])
    result = Task(kg, dict(zip("abcdef", "xxxxxy", strict=True))).solve("g", steps=0)
    assert result.predictions == {"g": "x"}


def test_network_alone_tells_two_relations_to_the_same_entities_apart():
    def clue(n, k):
        return [(f"e{n}", "likes", ["tea", "ale"][k]), (f"e{n}", "shuns", ["ale", "tea"][k])]

    kg, train, test = task(clue)
    _, held_out = Task(kg, train).train(list(test))
    assert held_out.accuracy(["network"]) >= 0.95


def test_decoder_follows_the_model_that_is_right():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    scores = rng.normal(size=(200, 2, 3))
    scores[:, :, 1] = 2 * np.eye(2)[y]
    held_out = ensemble.HeldOut(y, np.arange(200) % 5, scores, scores)
    assert held_out.accuracy() == 1
    assert held_out.accuracy(["ridge", "rules"]) < 0.6


@settings(max_examples=25)
@given(st.sets(st.tuples(*map(st.sampled_from, ["abcde", "rs", "abcde"])), min_size=1))
def test_walks_equal_those_counted_one_by_one(triples):
    kg = KnowledgeGraph.from_triples(triples)
    onward, relations = defaultdict(list), len(kg.relations)
    for head, relation, tail in kg.triples.tolist():
        onward[head, relation].append(tail)
        onward[tail, relations + relation].append(head)
    expected = Counter()
    for (start, first), middles in onward.items():
        for (middle, second), ends in onward.items():
            for end in ends if middle in middles and middle != start else ():
                path = (first + 1) * (3 * relations + 1) + second + 1
                expected[start, path, end] += 1 / len(middles) / len(ends)
    walks = surroundings(PathGraph(kg), np.arange(len(kg.entities)))[View("entities", 2)]
    found = {(row, path, node): p for row, path, node, p in zip(*walks, strict=True)}
    assert found == pytest.approx({key: p for key, p in expected.items() if key[0] != key[2]})


def test_walk_samples_a_hub_and_keeps_the_rest():
    kg = KnowledgeGraph.from_triples([("a", "r", "b"), *(("a", "s", f"x{n}") for n in range(20))])
    steps = PathGraph(kg).typed
    choices = steps.choices(Walks.starting_at(np.array([0])), 10)
    sampled = steps.follow(choices, 20, 4)
    assert sorted(sampled.probability) == [0.25] * 4 + [1]
    assert sampled.node[sampled.probability == 1].tolist() == [1]
    assert len(steps.follow(choices, 21).node) == 21


def test_hub_is_sampled_at_the_second_step_unless_that_leads_back():
    rows = [("ann", "owns", "mill"), *((f"x{n}", "a", "Person") for n in range(1100))]
    rows += [("ann", "a", "Person"), *(("mill", "makes", f"y{n}") for n in range(1100))]
    kg = KnowledgeGraph.from_triples(rows)
    walks = surroundings(PathGraph(kg), np.array([kg.entities.index("ann")]))[View("entities", 2)]
    assert Counter(kg.entities[node][0] for node in walks.node) == {"y": 100}
    assert walks.probability.sum() == pytest.approx(1)


def test_brands_with_more_products_than_a_walk_follows_are_labelled_by_them():
    rows = []
    for brand, n in product(range(40), range(1100)):
        rows += [(f"b{brand}", "makes", item := f"x{brand}_{n}")]
        rows += [(item, "category", f"c{brand % 2}")]
    labels = [(f"b{n}", "ab"[n % 2]) for n in range(40)]
    test = dict(labels[24:])
    result = Task(KnowledgeGraph.from_triples(rows), dict(labels[:24])).solve(test, steps=0)
    assert (result.accuracy(test), result.validation_accuracy) == (1, 1)
    [use] = result.reasons(["b30"], top=1)[0].rules
    assert use.edges[1].endswith(", c0)")


def test_labels_that_look_like_numbers_are_named_so():
    kg = KnowledgeGraph.from_triples((f"e{n}", "in", "land") for n in range(200))
    with pytest.warns(UserWarning, match="look like numbers: 200 entities have 156 different"):
        Task(kg, {f"e{n}": f"{40 + n % 156 / 10:.1f}" for n in range(200)})
    with warnings.catch_warnings(action="error"):
        Task(kg, {f"e{n}": str(n % 5) for n in range(200)})


def test_left_out_scores_equal_a_fit_without_that_entity():
    kg, train, _ = task(CLUES["neighbour"])
    graph, entities = PathGraph(kg), np.array([kg.entities.index(name) for name in train])
    targets = np.eye(2)[["ab".index(label) for label in train.values()]]
    chosen = Hyperparameters({View("near"): 1.0, View("entities", 2): 0.5}, 2, 0.3)
    around = surroundings(graph, entities)
    kernel = Ridge(chosen, around, targets)._kernel(around, len(targets))
    others = Ridge(chosen, surroundings(graph, entities[1:]), targets[1:])
    expected = others.scores(surroundings(graph, entities[:1]), 1)
    np.testing.assert_allclose(ridge._solve(kernel, targets, 0.3)[1][:1], expected, atol=1e-4)


def test_two_labelled_entities_are_enough():
    kg = KnowledgeGraph.from_triples([("a", "in", "x"), ("b", "in", "y"), ("c", "in", "y")])
    assert Task(kg, {"a": "p", "b": "q"}).solve(["c"], steps=2).predictions == {"c": "q"}


def test_instances_of_subclasses_are_predicted_too():
    rows = [
        ("ann", "a", "Player"),
        ("bo", "a", "Player"),
        ("cy", "a", "Keeper"),
        ("di", "a", "Fan"),
    ]
    rows += [("Keeper", "rdfs:subClassOf", "Goalie"), ("Goalie", "rdfs:subClassOf", "Player")]
    assert Task(KnowledgeGraph.from_triples(rows), {"ann": "x", "bo": "y"}).unlabelled() == ["cy"]


def test_default_entities_are_those_like_the_labelled():
    rows = [("ann", "a", "Person"), ("bo", "a", "Person"), ("_:b", "a", "Person")]
    rows += [("di", "a", "Person"), ("ely", "a", "Town"), ("cy", "in", "ely")]
    kg = KnowledgeGraph.from_triples(rows)
    assert Task(kg, {"ann": "x", "di": "y"}).unlabelled() == ["bo"]
    assert Task(kg, {"ann": "x", "cy": "y"}).unlabelled() == ["Person", "Town", "bo", "di", "ely"]


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("train.tsv", {}, "read_labels"),
        ({}, {}, "empty"),
        ({"e1": 1, "e2": 2}, {}, "A label is text"),
        ({"e1": "a", "e2": "a"}, {}, "Every label is 'a'"),
        ({"e1": "a", "e2": "b", "e3": "c"}, {}, "All 3 labels differ.*--label-column"),
        ({"e1": "a", "<e1>": "b"}, {}, "labelled both"),
        ({"e1": "a", "grop0": "b"}, {}, "Did you mean 'group0'"),
        ({"e1": "a", "e2": "b"}, {"entities": ["e1"]}, "Keep the two sets apart"),
        ({"e1": "a", "e2": "b"}, {"min_truth": 2}, "min_truth is 2"),
        ({"e1": "a", "e2": "b"}, {"seed": -1}, "seed is -1"),
    ],
)
def test_mistakes_are_named(labels, options, message):
    with pytest.raises(InputError, match=message):
        classify(task(CLUES["neighbour"])[0], labels, **options)
