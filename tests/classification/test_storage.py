import json
import os
import shutil
from pathlib import Path

import pytest
import torch

from graphattn import InputError, KnowledgeGraph
from graphattn.classification import Classifier
from graphattn.classification.api import Task
from graphattn.kg import Literal
from tests.released import stored

SINGLE_FILE = Path(stored.__file__).with_name("format_2") / "classifier"


def player(n):
    return [
        *[(f"p{n}", "a", "Player"), (f"p{n}", "playsFor", f"team{n % 4}")],
        *[
            (f"p{n}", "height", 170 + 9 * (n % 2) + n / 9),
            (f"p{n}", "motto", Literal(f"go w{n % 6}")),
        ],
    ]


ROWS = [row for n in range(24) for row in player(n)]


@pytest.fixture(scope="module")
def result():
    task = Task(KnowledgeGraph.from_triples(ROWS), {f"p{n}": "ab"[n % 2] for n in range(16)})
    return task.solve(task.unlabelled(), steps=5)


def test_loaded_classifier_gives_the_same_labels_and_reasons(result, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    result.classifier.save(tmp_path)
    state = torch.get_rng_state()
    with torch.inference_mode():
        again = Classifier.load(tmp_path).predict()
        assert again == result
        assert again.reasons() == result.reasons()
    assert torch.equal(torch.get_rng_state(), state)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_unrelated_statements_that_renumber_a_graph_change_nothing(result):
    more = [("Aa", "height", -5), ("Aa", "motto", Literal("a new word")), ("p20", "Aims", "Ab")]
    again = result.classifier.predict(KnowledgeGraph.from_triples([*ROWS, *more]))
    assert again.predictions == result.predictions
    assert again.confidences == pytest.approx(result.confidences, abs=1e-5)


def test_new_entities_get_labels_in_a_graph_of_their_own(result):
    kg = KnowledgeGraph.from_triples([*player(24), *player(25)])
    assert result.classifier.predict(kg).predictions == {"p24": "a", "p25": "b"}
    with pytest.raises(InputError, match="none of the predicates"):
        result.classifier.predict(KnowledgeGraph.from_triples([("p30", "plays for", "team0")]))


def test_classifier_of_one_file_is_saved_again_in_its_own_folder(tmp_path):
    shutil.copytree(SINGLE_FILE, tmp_path, dirs_exist_ok=True)
    (tmp_path / ".classifier.safetensors.0123abcd.tmp").write_text("labels")
    old = Classifier.load(tmp_path)
    old.save(tmp_path)
    assert stored.labelled(Classifier.load(tmp_path)) == stored.labelled(old)
    assert [name.partition(".")[0] for name in os.listdir(tmp_path)] == ["classifier"] * 3


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda old: old[:-9], "is damaged"), (lambda old: old[:-2] + b"xx", "has changed since")],
)
def test_damage_to_a_classifier_of_one_file_is_named(tmp_path, change, message):
    with pytest.raises(InputError, match="is not a classifier folder"):
        Classifier.load(tmp_path)
    name = "classifier.safetensors"
    (tmp_path / name).write_bytes(change((SINGLE_FILE / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        Classifier.load(tmp_path)


def test_classifier_of_one_file_whose_graph_has_a_bare_domain_opens_whole(tmp_path):
    folder = SINGLE_FILE.parent.with_name("format_2_bare_domain")
    expected = json.loads((folder / "confidences.json").read_text())
    old = Classifier.load(folder / "classifier")
    old.save(tmp_path)
    for classifier in (old, Classifier.load(tmp_path)):
        assert classifier.predict().confidences == pytest.approx(expected, rel=1e-3)
