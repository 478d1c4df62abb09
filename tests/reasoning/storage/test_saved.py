import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from graphattn import InputError, KnowledgeGraph, Rules
from graphattn.reasoning import LinkPredictor, train
from graphattn.reasoning.storage import ARCHIVE
from tests.reasoning.families import family, family_rows, named, trained
from tests.released import stored

QUESTION = dict(head="p0_0", relation="likes")


@pytest.fixture
def saved(tmp_path):
    trained().save(tmp_path / "model")
    return tmp_path / "model"


def edit_manifest(saved, **changes):
    manifest = json.loads((saved / "model.json").read_text())
    (saved / "model.json").write_text(json.dumps(manifest | changes))


def test_loaded_model_gives_the_same_answers_and_reasons(saved):
    loaded = LinkPredictor.load(saved)
    assert loaded.predict(**QUESTION) == trained().predict(**QUESTION)
    assert loaded.explain("p0", "parent", "p0_0") == trained().explain("p0", "parent", "p0_0")
    assert loaded.report == trained().report
    assert {path.suffix for path in saved.iterdir()} == {".json", ".safetensors"}


def test_prefixes_attributes_and_own_rules_are_saved(tmp_path):
    ex = "http://example.org/"
    rows = [[ex + name for name in row] for row in family_rows(families=2)]
    rows += [(ex + "p0", ex + "age", 80)]
    kg = KnowledgeGraph.from_triples(rows, prefixes={"ex": ex})
    rules = Rules.parse("likes(X, Y) :- age(X, A), A > 70, ex:grandparent(X, Y).")
    rules += "0.7 :: ex:child(X, Y) :- ex:parent(Y, X)."
    train(kg, rules=rules, steps=1).save(tmp_path / "deep" / "model")
    loaded = LinkPredictor.load(tmp_path / "deep" / "model")
    assert loaded.explain("p0_0", "child", "p0").rules[0].rule.startswith("0.7 :: child(")
    why = loaded.explain("ex:p0", "likes", "p0_0_0")
    assert why.rules[0].triples == [(ex + "p0", ex + "grandparent", ex + "p0_0_0")]
    assert str(why).startswith("likes(p0, p0_0_0)\n")


@pytest.mark.parametrize("name", ARCHIVE.files)
@pytest.mark.parametrize("harm", ["deleted", "cut", "flipped"])
def test_damage_names_the_file_and_saving_again_mends_it(saved, name, harm):
    content = bytearray((saved / name).read_bytes())
    content[len(content) // 2] ^= 1
    (saved / name).write_bytes(content[: len(content) // 2] if harm == "cut" else content)
    if harm == "deleted":
        (saved / name).unlink()
    with pytest.raises(InputError, match=f"damaged: {name}"):
        LinkPredictor.load(saved)
    trained().save(saved)
    assert LinkPredictor.load(saved).report == trained().report


def test_newer_format_asks_for_an_upgrade(saved):
    edit_manifest(saved, format_version=99)
    with pytest.raises(InputError, match=r"version 99, which is newer.*Upgrade"):
        LinkPredictor.load(saved)


@pytest.mark.parametrize(
    "change",
    [dict(relations=["parent"]), dict(network={"depth": 3}), dict(report={}), dict(own_rules=[1])],
)
def test_files_with_right_checksums_must_still_fit(saved, change):
    contents = ARCHIVE.read(saved, lambda contents: contents)
    ARCHIVE.write(saved, replace(contents, settings=contents.settings | change))
    with pytest.raises(InputError, match="do not fit together"):
        LinkPredictor.load(saved)


@pytest.mark.parametrize("key", ["mined.heads", "mined.bodies", "mined.pairs"])
def test_numbers_out_of_range_never_reach_compiled_code(saved, key):
    contents = ARCHIVE.read(saved, lambda contents: contents)
    contents.arrays[key] = contents.arrays[key] - 10**6
    ARCHIVE.write(saved, contents)
    with pytest.raises(InputError, match="do not fit together"):
        LinkPredictor.load(saved)


def test_another_programs_files_of_the_same_names_are_not_replaced(tmp_path):
    for name in ARCHIVE.files:
        (tmp_path / name).write_text('{"format_version": 1}')
    with pytest.raises(InputError, match="holds no model"):
        trained().save(tmp_path)


def test_log_that_is_open_in_the_folder_goes_on_growing(saved):
    with open(saved / "train.log", "w") as log:
        trained().save(saved)
        log.write("done")
    assert (saved / "train.log").read_text() == "done"


def test_what_is_no_model_is_neither_read_nor_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for path, message in ((tmp_path, "not a model folder"), (tmp_path / "no", "does not exist")):
        with pytest.raises(InputError, match=message):
            LinkPredictor.load(path)
    for path, message in ((tmp_path, "holds no model"), (tmp_path / "notes.txt", "is a file")):
        with pytest.raises(InputError, match=message):
            trained().save(path)
    assert os.listdir(tmp_path) == ["notes.txt"]


def test_saving_again_keeps_the_users_files_and_leaves_no_litter(saved):
    (saved / "notes.txt").write_text("mine")
    trained().on(family("q")).save(saved)
    assert named(LinkPredictor.load(saved).graph) == named(family("q"))
    assert (saved / "notes.txt").read_text() == "mine"
    assert os.listdir(saved.parent) == ["model"]


def test_pretrained_model_is_saved_and_goes_on_to_other_relations(tmp_path):
    model = LinkPredictor.pretrained(family(families=3))
    model.save(tmp_path / "model")
    loaded = LinkPredictor.load(tmp_path / "model")
    assert loaded.predict(**QUESTION) == model.predict(**QUESTION)
    other = loaded.on(KnowledgeGraph.from_triples([("a", "owes", "b"), ("b", "owes", "c")]))
    assert other.predict(head="a", relation="owes")[0].known


@pytest.mark.parametrize("release", ["format_1", "format_1_embeddings"])
def test_model_of_format_1_survives_saving_again_and_completes(release, tmp_path):
    model = LinkPredictor.load(Path(stored.__file__).with_name(release) / "model")
    model.save(tmp_path / "model")
    assert stored.answers(LinkPredictor.load(tmp_path / "model")) == stored.answers(model)
    (best,) = model.complete(1, relation="aunt", entailed=True)
    assert model.score([best]) == pytest.approx([best.probability], rel=1e-3)
    assert best.probability >= model.score([("a0", "aunt", "c0")])[0] > 0
