import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from graphattn import InputError, KnowledgeGraph
from graphattn.files.atomic import replacing
from graphattn.storage import graph
from graphattn.storage.archive import Archive, Contents

ARCHIVE = Archive("thing", "make it", 3, ("thing.json", "thing.safetensors", "names.json"))


class Killed(BaseException):
    pass


def numbered(n):
    kg = KnowledgeGraph.from_triples([(f"e{n}", "r", "x")])
    return Contents({"n": n}, {"n": np.array(n)}, kg, {"more": [n]})


def number_in(folder, archive=ARCHIVE):
    found = archive.read(folder, lambda contents: contents)
    n = found.settings["n"]
    assert (found.arrays["n"].tolist(), found.names["more"]) == (n, [n])
    assert list(found.kg.entities) == [f"e{n}", "x"]
    return n


def kill(monkeypatch, save, after):
    """Stop ``save`` once it has made ``after`` lasting changes to the disk."""
    calls = []

    def dying(real):
        def call(*args):
            if len(calls) == after:
                raise Killed
            calls.append(real(*args))

        return call

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", lambda *_: None)  # The dead tidy nothing.
        for name in ("fsync", "rename", "replace"):
            patch.setattr(os, name, dying(getattr(os, name)))
        with pytest.raises(Killed):
            save()


@pytest.mark.parametrize("second", [2, 4])
@pytest.mark.parametrize("first", range(7))
def test_kills_leave_a_whole_model_and_the_next_save_clears_up(
    tmp_path, monkeypatch, first, second
):
    ARCHIVE.write(tmp_path, numbered(0))
    (tmp_path / "notes.txt").write_text("mine")
    kill(monkeypatch, lambda: ARCHIVE.write(tmp_path, numbered(1)), first)
    assert number_in(tmp_path) == (first > 3)  # Three files are written, and then it is renamed.
    kill(monkeypatch, lambda: ARCHIVE.write(tmp_path, numbered(2)), second)
    assert number_in(tmp_path) in (first > 3, 2)
    ARCHIVE.write(tmp_path, numbered(3))
    assert number_in(tmp_path) == 3
    assert set(os.listdir(tmp_path)) == {"notes.txt", *ARCHIVE.files}


@pytest.mark.parametrize("after", [1, 4])
def test_what_a_killed_first_save_left_is_not_in_the_way(tmp_path, monkeypatch, after):
    alone = replace(ARCHIVE, needs_own_folder=True)
    kill(monkeypatch, lambda: alone.write(tmp_path, numbered(0)), after)
    alone.write(tmp_path, numbered(1))
    assert set(os.listdir(tmp_path)) == set(ARCHIVE.files)


def test_saving_a_file_clears_dead_drafts_and_spares_a_live_one(tmp_path, monkeypatch):
    def save():
        with replacing(tmp_path / "a[1].txt") as file:
            file.write(b"quick")

    kill(monkeypatch, save, 0)
    assert len(os.listdir(tmp_path)) == 1
    with replacing(tmp_path / "a[1].txt") as slow:
        save()
        slow.write(b"slow")
    assert os.listdir(tmp_path) == ["a[1].txt"]
    assert (tmp_path / "a[1].txt").read_text() == "slow"


def test_two_kinds_share_a_folder_and_keep_its_permissions(tmp_path):
    other = Archive("other", "make it", 1, ("a.json", "a.safetensors", "b.json"))
    ARCHIVE.write(tmp_path, numbered(0))
    other.write(tmp_path, numbered(1))
    (tmp_path / "names.json").chmod(0o600)
    ARCHIVE.write(tmp_path, numbered(2))
    assert (number_in(tmp_path), number_in(tmp_path, other)) == (2, 1)
    assert (tmp_path / "names.json").stat().st_mode & 0o777 == 0o600


def test_a_users_file_of_the_same_name_is_not_replaced(tmp_path):
    (tmp_path / "thing.json").write_text("{}")
    with pytest.raises(InputError, match=r"holds no thing: it has thing\.json"):
        ARCHIVE.write(tmp_path, numbered(0))


def test_ids_out_of_range_are_damage(tmp_path, monkeypatch):
    names, arrays = graph.encoded(numbered(0).kg)
    wrong = arrays | {"graph.triples": arrays["graph.triples"] - 10**6}
    monkeypatch.setattr(graph, "encoded", lambda _: (names, wrong))
    ARCHIVE.write(tmp_path, numbered(0))
    with pytest.raises(InputError, match="do not fit together"):
        number_in(tmp_path)


def test_graph_keeps_its_probabilities(tmp_path):
    rows = "head,relation,tail,probability,approximate\na,r,b,0.25,true\nb,r,c,1,\nc,r,a,0.5,\n"
    (tmp_path / "weak.csv").write_text(rows + "a,r,c,0,\n")
    kg = KnowledgeGraph.load(tmp_path / "weak.csv")
    ARCHIVE.write(tmp_path, Contents({}, {}, kg))
    again = ARCHIVE.read(tmp_path, lambda contents: contents.kg)
    assert again.triple_truth.tolist() == [0.25, 1, 0.5]
    assert again.false_triples.tolist() == [[0, 0, 2]]
    assert dict(again.weak) == dict(kg.weak)
