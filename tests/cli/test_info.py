import json
import re
import shlex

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


@pytest.mark.parametrize(
    "table",
    ["3\n10 11 0\n11 12 0\n12 10 1\n", "Person 1,Tut was,Person 2\nann,p,bo\nbo,p,cy\ncy,q,ann\n"],
)
def test_advice_on_columns_works_as_printed(tmp_path, capsys, table):
    path = str(write(tmp_path, table))
    assert main(["info", path]) == 2
    advice = shlex.split(re.search(r"\((--columns .*?)\)", capsys.readouterr().err)[1])
    assert main(["info", *advice, path, "--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert [data[key] for key in ("entities", "relations", "triples")] == [3, 2, 3]


def test_encoding_reaches_the_table(tmp_path, capsys):
    path = str(write(tmp_path, "a,grüßt,b\n".encode("cp850")))
    assert main(["info", path, "--encoding", "cp850", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["relation_counts"] == {"grüßt": 1}


def test_columns_may_be_meant_for_either_file_of_score(tmp_path, capsys):
    graph = write(tmp_path, "".join(f"n{i},next,n{i + 1}\n" for i in range(30)), "graph.csv")
    claims = write(tmp_path, "Wen,Was,Wer\nn2,next,n0\n", "claims.csv")
    assert main(["score", str(graph), str(claims), "--columns", "Wer,Was,Wen", "--json"]) == 0
    (fact,) = json.loads(capsys.readouterr().out)["facts"]
    assert (fact["head"], fact["tail"]) == ("n0", "n2")


def test_named_graphs_survive_infer(tmp_path):
    path = write(tmp_path, PREFIXES + "ex:g { ex:a ex:p ex:b }", "a.trig")
    rules = write(tmp_path, PREFIXES + "ex:q(X, Y) :- ex:p(Y, X).", "a.pl")
    assert main(["infer", str(path), "--rules", str(rules), "-o", str(tmp_path / "all.nq")]) == 0
    assert (tmp_path / "all.nq").read_text().replace(EX, "").splitlines() == [
        "<b> <q> <a> .",
        "<a> <p> <b> <g> .",
    ]


def test_bundled_set_is_counted_whole(capsys):
    assert main(["info", "nations", "--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert [data[key] for key in ("entities", "relations", "triples")] == [14, 55, 1592 + 199 + 201]


def test_flag_cannot_be_shortened(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["info", "nations", "--js"])
    assert "--js" in capsys.readouterr().err


def test_roles_and_name_properties_reach_the_tables(tmp_path, capsys):
    (tmp_path / "edges.csv").write_text("wer,wen,p\nann,bo,0.5\nbo,cy,0\n")
    (tmp_path / "nodes.csv").write_text("id,type,nick\nann,Q5,\nQ5,,human\n")
    files = [str(tmp_path / name) for name in ("edges.csv", "nodes.csv")]
    options = ["--columns", "head=wer,tail=wen,probability=p", "--name-property", "nick"]
    assert main(["info", *files, *options]) == 0
    assert {"1  link", "1  Q5 (human)"} <= set(map(str.strip, capsys.readouterr().out.split("\n")))
