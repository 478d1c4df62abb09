import re
import runpy
import sys
from pathlib import Path

from graphattn import KnowledgeGraph
from tests.datasets.samples import write_cora


def printed_by(name, root, steps, monkeypatch, capsys):
    monkeypatch.setenv("GRAPHATTN_DATA", str(root))
    monkeypatch.setattr(sys, "argv", [name, "--seeds", "1", "--steps", str(steps)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / name), run_name="__main__")
    return capsys.readouterr().out


def test_cora_example_learns_that_citations_share_the_topic(tmp_path, monkeypatch, capsys):
    write_cora(tmp_path)
    text = printed_by("cora_rules.py", tmp_path, 25, monkeypatch, capsys)
    assert re.search(r"with rules +100.0%", text)
    assert len(re.findall(r"0\.\d+ :: topic\d\(X\) :- cites", text)) == 3


def test_aifb_example_types_held_out_entities(tmp_path, monkeypatch, capsys):
    rows = [("Pupil", "rdfs:subClassOf", "Person"), ("Book", "rdfs:subClassOf", "Work")]
    for n in range(12):
        rows += [(f"p{n}", "rdf:type", "Pupil"), (f"b{n}", "rdf:type", "Book")]
        rows.append((f"p{n}", "reads", f"b{n}"))
    (tmp_path / "rdf/aifb").mkdir(parents=True)
    KnowledgeGraph.from_triples(rows).save(tmp_path / "rdf/aifb/aifb_stripped.nt.gz")
    text = printed_by("aifb_types.py", tmp_path, 20, monkeypatch, capsys)
    assert re.search(r"concepts and rules +100.0% ± 0.0% +0 of 7", text)
    assert "100.0% attend most to a class that they are in" in text
    assert "predicted  Person, Pupil" in text
