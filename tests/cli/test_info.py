import json

import pytest

from graphattn.cli import main
from tests.kg.graphs import EX, PREFIXES, write

TURTLE = PREFIXES + "ex:a a ex:Person ; ex:knows ex:b, [] ; ex:age 61 ."


def test_json_has_the_counts_of_all_files(tmp_path, capsys):
    paths = [write(tmp_path, TURTLE, "a.ttl"), write(tmp_path, "x\tp\ty\n", "b.tsv")]
    assert main(["info", *map(str, paths), "--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert [data[key] for key in ("entities", "relations", "triples", "attributes")] == [6, 3, 4, 1]
    assert data["blank_nodes"] == 1
    assert data["relation_counts"][EX + "knows"] == 2
    assert data["class_counts"] == {EX + "Person": 1}


def test_text_lists_the_commonest_relations_by_short_name(tmp_path, capsys):
    assert main(["info", str(write(tmp_path, TURTLE))]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    first = lines.index(["triples", "by", "relation"]) + 1
    assert lines[first : first + 2] == [["2", "knows"], ["1", "type"]]


def test_control_characters_do_not_reach_the_terminal(tmp_path, capsys):
    assert main(["info", str(write(tmp_path, "a\t\x1b[2Jp\tb\n"))]) == 0
    assert r"'\x1b[2Jp'" in capsys.readouterr().out


def test_broken_file_exits_with_one_message(tmp_path, capsys):
    assert main(["info", str(write(tmp_path, PREFIXES + "ex:a ex:p", "cut.ttl"))]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert "cut.ttl, line 2" in err


def test_flags_reach_the_loader(tmp_path, capsys):
    context = write(tmp_path, '{"@context": {"name": "a:name"}}', "context.json")
    path = str(write(tmp_path, '{"@context": "urn:c?v=1", "@id": "a:a", "name": ["Ann"]}'))
    assert main(["info", path, "--context", f"urn:c?v=1={context}"]) == 0
    assert main(["info", path, "--max-depth", "1"]) == 2
    assert "--max-depth" in capsys.readouterr().err


def test_bundled_set_is_counted_whole(capsys):
    assert main(["info", "nations", "--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert [data[key] for key in ("entities", "relations", "triples")] == [14, 55, 1592 + 199 + 201]


def test_flag_cannot_be_shortened(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["info", "nations", "--js"])
    assert "--js" in capsys.readouterr().err
