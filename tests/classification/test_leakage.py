import random

import pytest

from graphattn.classification.api import Task
from graphattn.kg import KnowledgeGraph, Literal

GENRES = {f"band{n}": ["jazz", "rock"][n % 2] for n in range(40)}
TRAIN, TEST = dict(list(GENRES.items())[:20]), dict(list(GENRES.items())[20:])
CLUES = [(band, "signedTo", f"label{n % 4}") for n, band in enumerate(GENRES)]
WAYS = {
    "relation": lambda band, genre: (band, "genre", genre),
    "inverse": lambda band, genre: (genre, "playedBy", band),
    "class": lambda band, genre: (band, "rdf:type", genre),
    "literal": lambda band, genre: (band, "genre", Literal(genre)),
}


def solved(rows, train=TRAIN):
    task = Task(KnowledgeGraph.from_triples(rows), train)
    return task.solve([name for name in task.unlabelled() if name in TEST], steps=0)


@pytest.mark.parametrize("way", WAYS)
def test_labels_exported_from_the_graph_teach_as_if_it_did_not_hold_them(way):
    with pytest.warns(UserWarning, match="The graph states labels"):
        result = solved([*CLUES, *(WAYS[way](*pair) for pair in TRAIN.items())])
    assert result.predictions == TEST
    assert result.confidences == pytest.approx(solved(CLUES).confidences, abs=0.01)


def test_stated_label_beats_the_guess():
    stated = TRAIN | {"band20": "rock"}
    with pytest.warns(UserWarning, match="by 'genre'"):
        result = solved([*CLUES, *((band, "genre", genre) for band, genre in stated.items())])
    assert result.predictions == TEST | {"band20": "rock"}
    assert result.confidences["band20"] == 1


def test_what_is_read_off_counts_as_a_prediction_but_is_not_cross_validated():
    with pytest.warns(UserWarning, match="by 'genre'"):
        result = solved((band, "genre", genre) for band, genre in GENRES.items())
    assert (result.predictions, result.read_off) == (TEST, list(TEST))
    assert result.accuracy(TEST) == 1
    assert result.validation_accuracy <= 0.5


# For player n with the label k, what the graph says if n < 100: those are the training labels.
LEAKS = {
    "another case": lambda n, k: [(f"p{n}", "side", ["North", "South"][k])],
    "a code": lambda n, k: [(f"p{n}", "side", Literal("NS"[k]))],
    "for 90 of 100": lambda n, k: [(f"p{n}", "side", "NS"[k])] * (n % 10 > 0),
    "class and superclass": lambda n, k: [(f"p{n}", "a", "NS"[k]), (f"p{n}", "a", "UV"[k])],
    "one label only": lambda n, k: [(f"p{n}", "side", "N")] * k,
    "two steps away": lambda n, k: [(f"p{n}", "side", f"_:{n}"), (f"_:{n}", "is", "NS"[k])],
    "a number": lambda n, k: [(f"p{n}", "side", k + n / 1000)],
}


@pytest.mark.parametrize("leaked", [100, 112])
@pytest.mark.parametrize("leak", LEAKS)
def test_coin_flips_are_reported_as_such_and_the_predicate_is_named(leak, leaked):
    rng = random.Random(1)
    flips, rows = [rng.randrange(2) for _ in range(200)], []
    for n, k in enumerate(flips):
        rows += [(f"p{n}", "a", "Player"), (f"p{n}", "playsFor", f"team{rng.randrange(10)}")]
        rows += LEAKS[leak](n, k) if n < leaked else []
    labels = {f"p{n}": ["north", "south"][k] for n, k in enumerate(flips[:100])}
    task = Task(KnowledgeGraph.from_triples(rows), labels)
    with pytest.warns(UserWarning, match="by .*'(side|a)'"):
        state, _ = task.train(task.unlabelled(), steps=0)
    assert 0.33 < state.validation_accuracy < 0.68


@pytest.mark.parametrize("value", [str, Literal])
def test_coin_flips_on_a_node_that_every_player_has_one_of(value):
    flips, rows = random.Random(1).choices(["north", "south"], k=200), []
    for n, side in enumerate(flips):
        rows += [(f"p{n}", "a", "Player"), (f"p{n}", "contract", f"c{n}")]
        rows += [(f"c{n}", "side", value(side))] * (n < 100)
    task = Task(KnowledgeGraph.from_triples(rows), {f"p{n}": flips[n] for n in range(100)})
    with pytest.warns(UserWarning, match="by 'side'"):
        state, _ = task.train(task.unlabelled(), steps=0)
    assert 0.33 < state.validation_accuracy < 0.68


@pytest.mark.filterwarnings("error::UserWarning")
def test_clue_whose_absence_tells_the_label_stays_when_few_are_asked_about():
    rows = [(band, "a", "Band") for band in GENRES]
    rows += [(band, "plays", "guitar") for band, genre in GENRES.items() if genre == "rock"]
    result = Task(KnowledgeGraph.from_triples(rows), TRAIN).solve(["band20", "band22"], steps=0)
    assert (set(result.predictions.values()), result.validation_accuracy) == ({"jazz"}, 1)


@pytest.mark.parametrize("leak", ["a code", "two steps away"])
def test_coin_flips_are_reported_as_such_when_one_entity_is_asked_about(leak):
    flips = random.Random(1).choices([0, 1], k=100)
    rows = [(f"p{n}", f"does{m}", "it") for n in range(101) for m in range(9)]
    rows += [row for n, k in enumerate(flips) for row in LEAKS[leak](n, k)]
    task = Task(KnowledgeGraph.from_triples(rows), {f"p{n}": "ab"[k] for n, k in enumerate(flips)})
    with pytest.warns(UserWarning, match="by .*'side'"):
        assert task.train(["p100"], steps=0)[0].validation_accuracy < 0.68


@pytest.mark.parametrize("leaked", [100, 112, 150])
def test_a_real_clue_is_learned_beside_a_leak(leaked):
    flips, rows = random.Random(1).choices([0, 1], k=200), []
    for n, k in enumerate(flips):
        rows += [(f"p{n}", "a", "Player"), (f"p{n}", "playsFor", f"team{2 * (n % 5) + k}")]
        rows += LEAKS["a code"](n, k) * (n < leaked)
    labels = [(f"p{n}", "ab"[k]) for n, k in enumerate(flips)]
    task, test = Task(KnowledgeGraph.from_triples(rows), dict(labels[:100])), dict(labels[100:])
    with pytest.warns(UserWarning, match="by 'side'"):
        assert task.solve(test, steps=0).accuracy(test) == 1


def test_value_that_only_spells_the_common_label_states_nothing():
    others = [f"other{n}" for n in range(60)]
    rows = [(name, "flag", "no") for name in (*others, *GENRES)]
    rows += [(band, "signedTo", "label") for band in ("band0", "band1", "band2", "band20")]
    train = dict.fromkeys(others, "no") | {"band0": "yes", "band1": "yes", "band2": "yes"}
    assert solved(rows, train).predictions["band20"] == "yes"
