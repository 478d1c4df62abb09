from itertools import zip_longest

import pytest

from graphattn import InputError, KnowledgeGraph
from graphattn.datasets.graphs import given_graph
from graphattn.reasoning.splits.splitting import link_splits
from tests.reasoning.families import family, family_rows, named, write

ROWS = family_rows()


def parts(splits):
    return [named(splits.graph, part) for part in (splits.train, splits.valid, splits.test)]


def test_a_graph_is_split_eight_to_one_to_one():
    train, valid, test = parts(link_splits(family()))
    assert len(valid) == len(test) == len(ROWS) // 10
    assert sorted([*train, *valid, *test]) == sorted(ROWS)


def test_train_keeps_every_name():
    train, _, _ = parts(link_splits(family()))
    assert {name for row in train for name in row} == {name for row in ROWS for name in row}


def test_split_depends_on_the_seed_and_not_on_ids():
    kg = family()
    last = len(kg.entities) - 1
    flipped = [(last - h, r, last - t) for h, r, t in kg.triples.tolist()]
    renumbered = KnowledgeGraph(kg.entities[::-1], kg.relations, flipped)
    assert parts(link_splits(renumbered)) == parts(link_splits(kg))
    assert parts(link_splits(kg, seed=1))[2] != parts(link_splits(kg))[2]


@pytest.mark.parametrize(
    "rows", [ROWS[:19], [("a", f"r{i}", "b") for i in range(50)], [("a", "age", 3)]]
)
def test_too_small_a_graph_is_refused(rows):
    with pytest.raises(InputError, match="too small to split"):
        link_splits(KnowledgeGraph.from_triples(rows))


def test_blank_nodes_stay_in_train_so_that_their_names_do_not_matter():
    splits = [
        parts(link_splits(KnowledgeGraph.from_triples(ROWS + blank)))
        for shift in (0, 1)
        if (blank := [(f"_:b{i + shift}", "likes", f"p{i % 12}") for i in range(99)])
    ]
    assert splits[0][1:] == splits[1][1:] == parts(link_splits(family()))[1:]
    assert len(splits[0][0]) == len(ROWS) - 2 * (len(ROWS) // 10) + 99


def test_graph_of_blank_nodes_is_still_split():
    rows = [(f"_:b{i}", "next", f"_:b{i + 1}") for i in range(30)]
    assert len(link_splits(KnowledgeGraph.from_triples(rows)).test) == 3


@pytest.mark.parametrize(
    "names",
    [
        "Train.tsv dev.txt TEST.CSV",
        "train valid test",
        "fb15k-train.txt fb15k-valid.txt fb15k-test.txt other-test.txt",
        "kg.train kg.dev kg.test",
        "trainingSet.csv validationSet.csv test_triples.tsv",
        "train.tsv.txt val.txt test.txt",
        "train.txt valid.txt test.txt train.log train.pl test.py train.txt~ train.txt.bak",
        "train.txt valid.txt test.txt ._train.txt ~$train.csv train_test.txt train2id.txt",
        "train.txt valid.txt test.txt valid_negatives.txt test_negatives.txt latest.txt",
    ],
)
def test_folder_is_joined_by_name_and_other_files_are_passed_over(tmp_path, names):
    rows = ROWS[:50], ROWS[50:70], ROWS[70:80]
    for name, part in zip_longest(names.split(), rows, fillvalue=ROWS[80:90]):
        write(tmp_path / name, part)
    assert parts(link_splits(tmp_path)) == [set(part) for part in rows]
    assert named(given_graph(tmp_path)) == set(rows[0])


def test_folder_without_valid_lends_part_of_train_and_leaves_test_shut(tmp_path):
    write(tmp_path / "train.tsv", ROWS)
    (tmp_path / "test.tsv").write_bytes(b"\0\1 not a graph")
    train, valid, test = parts(link_splits(tmp_path, test=False))
    assert (len(valid), test, train | valid) == (len(ROWS) // 10, set(), set(ROWS))


def test_one_file_of_a_split_folder_points_to_the_folder(tmp_path):
    write(tmp_path / "train.tsv", ROWS)
    with pytest.warns(UserWarning, match="pass their folder"):
        link_splits(write(tmp_path / "test.tsv", ROWS))


def test_model_named_after_a_bundled_set_does_not_hide_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "nations" / "model.json", [])
    assert len(given_graph("nations").entities) == 14
    write(tmp_path / "nations" / "train.tsv", ROWS)
    assert named(given_graph("nations")) == set(ROWS)


def test_blank_nodes_of_two_files_are_not_confused(tmp_path):
    (tmp_path / "train.nt").write_text("_:x <a:p> <a:b> .\n")
    (tmp_path / "test.nt").write_text("_:y <a:p> _:z .\n<a:b> <a:p> <a:c> .\n")
    with pytest.warns(UserWarning, match="1 test triples with blank nodes"):
        splits = link_splits(tmp_path)
    assert parts(splits)[2] == {("a:b", "a:p", "a:c")}
    assert splits.graph.entities == ["_:b0", "a:b", "a:c"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["valid.tsv"], "no train file"),
        (["train.tsv"], "no test file"),
        (["train.tsv", "train.txt"], "more than one train file"),
        (["a-train.tsv", "b-train.tsv"], "more than one train file"),
    ],
)
def test_incomplete_folder_says_what_it_lacks(tmp_path, files, message):
    for name in files:
        write(tmp_path / name, ROWS)
    with pytest.raises(InputError, match=message):
        link_splits(tmp_path)


@pytest.mark.parametrize(("name", "size"), [("UMLS", 6529), ("kinship", 10686), ("nations", 1992)])
def test_bundled_sets_have_their_published_sizes(name, size):
    assert len(link_splits(name).graph.triples) == size


def test_misspelled_set_is_suggested():
    with pytest.raises(InputError, match="Did you mean 'kinship'"):
        link_splits("kinships")


def test_a_name_that_the_test_file_encodes_otherwise_gets_a_warning(tmp_path):
    (tmp_path / "train.tsv").write_text("Zo\xeb\tknows\tann\n", encoding="utf-8")
    (tmp_path / "test.tsv").write_text("ann\tknows\tZoe\u0308\n", encoding="utf-8")
    with pytest.warns(UserWarning, match=r"train\.tsv and .*test\.tsv: 'Zo.*look alike"):
        assert len(link_splits(tmp_path).graph.entities) == 3
