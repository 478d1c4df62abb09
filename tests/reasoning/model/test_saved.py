import json
import os
import shutil

import pytest

from graphattn import InputError, KnowledgeGraph, Rules
from graphattn.reasoning import LinkPredictor, train
from graphattn.reasoning.model import folder
from tests.reasoning.families import family, family_rows, named, trained

QUESTION = dict(head="p0_0", relation="likes")


class Killed(BaseException):
    pass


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
    assert {path.suffix for path in saved.iterdir()} == {".json", ".safetensors", ".pl"}


def test_prefixes_attributes_and_own_rules_are_saved(tmp_path):
    ex = "http://example.org/"
    rows = [[ex + name for name in row] for row in family_rows(families=2)]
    rows += [(ex + "p0", ex + "age", 80)]
    kg = KnowledgeGraph.from_triples(rows, prefixes={"ex": ex})
    rules = Rules.parse("likes(X, Y) :- age(X, A), A > 70, ex:grandparent(X, Y).")
    train(kg, rules=rules, steps=1).save(tmp_path / "deep" / "model")
    why = LinkPredictor.load(tmp_path / "deep" / "model").explain("ex:p0", "likes", "p0_0_0")
    assert why.rules[0].triples == [(ex + "p0", ex + "grandparent", ex + "p0_0_0")]
    assert str(why).startswith("likes(p0, p0_0_0)\n")


@pytest.mark.parametrize("name", ["model.json", *folder.FILES])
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
    edit_manifest(saved, format_version=2)
    with pytest.raises(InputError, match=r"version 2, which is newer.*upgrade"):
        LinkPredictor.load(saved)


@pytest.mark.parametrize("change", [dict(relations=["parent"]), dict(network={"depth": 3})])
def test_files_with_right_checksums_must_still_fit(saved, change):
    settings, files = folder.read(saved)
    folder.write(saved, settings | change, files)
    with pytest.raises(InputError, match="do not fit together"):
        LinkPredictor.load(saved)


def test_what_is_no_model_is_neither_read_nor_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for path, message in ((tmp_path, "not a model folder"), (tmp_path / "no", "does not exist")):
        with pytest.raises(InputError, match=message):
            LinkPredictor.load(path)
    for path, message in ((tmp_path, "holds no model"), (tmp_path / "notes.txt", "is a file")):
        with pytest.raises(InputError, match=message):
            trained().save(path)
    assert os.listdir(tmp_path) == ["notes.txt"]


@pytest.mark.parametrize("can_swap", [True, False])
def test_saving_again_keeps_the_users_files_and_leaves_no_litter(saved, can_swap, monkeypatch):
    if not can_swap:
        monkeypatch.setattr(folder, "_exchange", lambda *_: False)
    (saved / "notes.txt").write_text("mine")
    trained().on(family("q")).save(saved)
    assert named(LinkPredictor.load(saved).graph) == named(family("q"))
    assert (saved / "notes.txt").read_text() == "mine"
    assert os.listdir(saved.parent) == ["model"]


@pytest.mark.parametrize(
    ("call", "survived"), [*(("fsync", n) for n in range(4)), ("rename", 0), ("rename", 1)]
)
def test_a_kill_while_saving_leaves_the_earlier_model(saved, call, survived, monkeypatch):
    real, calls = getattr(os, call), []

    def dying(*args):
        if len(calls) == survived:
            monkeypatch.setattr(shutil, "rmtree", lambda *_, **__: None)  # The dead tidy nothing.
            raise Killed
        calls.append(real(*args))

    monkeypatch.setattr(folder, "_exchange", lambda *_: False)
    monkeypatch.setattr(os, call, dying)
    with pytest.raises(Killed):
        trained().on(family("q")).save(saved)
    assert LinkPredictor.load(saved).predict(**QUESTION) == trained().predict(**QUESTION)
