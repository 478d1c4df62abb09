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
    return task.solve([name for name in task.unlabelled() if name in TEST], max_steps=0)


@pytest.mark.parametrize("way", WAYS)
def test_labels_exported_from_the_graph_teach_as_if_it_did_not_hold_them(way):
    with pytest.warns(UserWarning, match="not for 20 of the entities"):
        result = solved([*CLUES, *(WAYS[way](*pair) for pair in TRAIN.items())])
    assert result.predictions == TEST
    assert result.confidences == pytest.approx(solved(CLUES).confidences, abs=0.01)


def test_stated_label_beats_the_guess():
    stated = TRAIN | {"band20": "rock"}
    with pytest.warns(UserWarning, match="by 'genre', but not for 19"):
        result = solved([*CLUES, *((band, "genre", genre) for band, genre in stated.items())])
    assert result.predictions == TEST | {"band20": "rock"}
    assert result.confidences["band20"] == 1


@pytest.mark.filterwarnings("error::UserWarning")
def test_nothing_is_hidden_when_every_entity_has_its_statement():
    result = solved((band, "genre", genre) for band, genre in GENRES.items())
    assert (result.predictions, result.validation_accuracy) == (TEST, 1)


def test_value_that_only_spells_the_common_label_states_nothing():
    others = [f"other{n}" for n in range(60)]
    rows = [(name, "flag", "no") for name in (*others, *GENRES)]
    rows += [(band, "signedTo", "label") for band in ("band0", "band1", "band2", "band20")]
    train = dict.fromkeys(others, "no") | {"band0": "yes", "band1": "yes", "band2": "yes"}
    assert solved(rows, train).predictions["band20"] == "yes"
