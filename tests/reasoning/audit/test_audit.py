import html
import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from graphattn import KnowledgeGraph, Rules, to_frame
from graphattn.cli import main
from graphattn.errors import InputError
from graphattn.kg import Literal
from graphattn.reasoning import LinkPredictor
from graphattn.reasoning.audit.outliers import outliers
from graphattn.reasoning.audit.precedents import Claims, Precedents

PREFIXES = """@prefix : <http://ex.org/> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix sh: <http://www.w3.org/ns/shacl#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
"""
PEOPLE = ":ann a :Person ; :age 30 . :bo a :Person ; :age -4 . :cy a :Person ; :knows :ann ."
SHAPE = """:S sh:targetClass :Person ;
    sh:property [ sh:path :age ; sh:minCount 1 ; sh:minInclusive 0 ] ."""


def turtle(path, text):
    path.write_text(PREFIXES + text)
    return path


def short(found):
    return [(f.kind, *(name.rpartition("/")[2] for name in f[1:4])) for f in found]


def world():
    """Countries in a ring, ten to a region. The last has a currency of its own."""
    rows = []
    for n in range(120):
        rows += [
            (f"c{n}", "capital", f"city{n}"),
            (f"city{n}", "a", "City"),
            (f"c{n}", "a", "Land"),
        ]
        rows += [(f"c{n}", "region", f"r{n // 10}"), (f"c{n}", "language", f"l{n // 10}")]
        rows += [(f"c{n}", "currency", f"m{n // 10}" if n < 119 else "own")]
        rows += [(f"c{n}", "borders", f"c{(n + step) % 120}") for step in (-2, -1, 1, 2)]
    return rows


def test_each_kind_of_unlikely_statement_is_found_and_a_rare_one_is_not():
    wrong = {
        ("c15", "region", "r7"): "Likely meant: region(c15, r1).",
        ("city33", "capital", "c33"): "Likely meant: capital(c33, city33).",
        ("c44", "capital", "city90"): "0 of the 119 others with 1 capital(X, _) have another",
        ("c55", "borders", "c101"): "If it is right, add borders(c101, c55).",
    }
    rows = {*world(), *wrong} - {("c15", "region", "r1"), ("c33", "capital", "city33")}
    found = LinkPredictor.pretrained(KnowledgeGraph.from_triples(sorted(rows))).audit()
    reasons = {each[1:4]: each.reason for each in found[:6]}
    for triple, reason in wrong.items():
        assert reason in reasons[triple]
    assert "own" not in [each.tail for each in found]
    assert list(to_frame(found)) == ["kind", "head", "relation", "tail", "probability", "reason"]


def test_a_clean_graph_has_no_findings():
    assert LinkPredictor.pretrained(KnowledgeGraph.from_triples(world())).audit() == []


@pytest.mark.parametrize("seed", range(3))
def test_counts_are_those_of_the_graph_without_the_statement(seed):
    rng = np.random.default_rng(seed)
    rows = [(f"e{h}", f"r{r}", f"e{t}") for h, r, t in rng.integers([12, 3, 12], size=(70, 3))]
    view = LinkPredictor.pretrained(KnowledgeGraph.from_triples(rows))._view
    graph, counts = view.graph, Precedents(view)
    edges = {*zip(graph.source, graph.relation, graph.target, strict=True)}
    claims = Claims.of(view, graph.triples, np.arange(len(graph.triples)))
    row, edge, (exact, _) = counts.peers(claims.triples, claims.hidden)
    for (head, relation, tail), own, found in zip(graph.triples[row], edge, exact.T, strict=True):
        alike = {h for h, r, t in edges if (r, t) == (graph.relation[own], graph.target[own])}
        alike -= {head}
        asked = alike & {h for h, r, _ in edges if r == relation}
        agreeing = [each for each in alike if (each, relation, tail) in edges]
        assert found.tolist() == [len(alike), len(asked), len(agreeing)]


@pytest.mark.parametrize("as_literal", [Literal, str])
def test_an_outlier_is_beyond_a_gap_and_not_just_large(as_literal):
    areas = np.random.default_rng(0).lognormal(10, 2, 200).round().tolist()
    rows = [(f"c{n}", "area", as_literal(str(area))) for n, area in enumerate(areas)]
    rows += [(f"c{n}", "founded", as_literal(f"{1900 + n}-05-01")) for n in range(100)]
    assert not [each for each in outliers(KnowledgeGraph.from_triples(rows)) if each[1] > 0.05]
    wrong = [("x", "area", as_literal("5.5e11")), ("x", "founded", as_literal("0195-05-01"))]
    found = outliers(KnowledgeGraph.from_triples(rows + wrong))
    assert [statement for statement, probability, _ in found if probability > 0.5] == wrong


def test_similar_ranks_by_shared_statements():
    model = LinkPredictor.pretrained(KnowledgeGraph.from_triples(world()))
    names, values = zip(*model.similar("c15", top=9), strict=True)
    assert set(names) == {f"c{n}" for n in range(10, 20)} - {"c15"}
    assert list(values) == sorted(values, reverse=True)
    assert dict(model.similar(names[0]))["c15"] == pytest.approx(values[0])
    with pytest.raises(InputError, match="nowhere"):
        model.similar("nowhere")


def test_the_ontology_and_constraints_blame_the_data(tmp_path):
    text = """:Cat owl:disjointWith :Dog . :tom a :Cat, :Dog .
        :mother a owl:FunctionalProperty . :al :mother :bea, :cy . :di :likes :di ."""
    model = LinkPredictor.pretrained(
        turtle(tmp_path / "g.ttl", text), rules=Rules.parse(":- likes(X, X).")
    )
    found = model.audit()
    assert sorted(each[:2] for each in short(found)) == [
        ("violation", n) for n in ("al", "di", "tom")
    ]
    assert "mother(al, bea)" in next(each.reason for each in found if each.head.endswith("al"))
    assert len(model.audit(top=2)) == 2


@pytest.mark.parametrize("in_graph", [True, False])
def test_shapes_find_wrong_and_missing_values(tmp_path, in_graph):
    model = LinkPredictor.pretrained(turtle(tmp_path / "g.ttl", PEOPLE + SHAPE * in_graph))
    found = model.audit(shapes=None if in_graph else turtle(tmp_path / "s.ttl", SHAPE))
    assert sorted(short(found)) == [
        ("violation", "bo", "age", "-4"),
        ("violation", "cy", "age", ""),
    ]


def test_a_shapes_query_runs_but_fetches_nothing(tmp_path):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_POST = do_GET

    model = LinkPredictor.pretrained(turtle(tmp_path / "g.ttl", PEOPLE))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"<http://127.0.0.1:{server.server_port}/>"

        def audit(query):
            text = (
                f":S owl:imports {url} ; sh:targetClass :Person ; "
                f'sh:sparql [ sh:select "{query}" ] .'
            )
            return model.audit(shapes=turtle(tmp_path / "s.ttl", text))

        assert short(audit("SELECT $this { $this <http://ex.org/knows> ?x }"))[0][1] == "cy"
        for query in (
            f"SELECT $this {{SERVICE{url}{{?a ?b ?c}}}}",
            f"SELECT $this FROM {url} {{}}",
        ):
            with pytest.raises(InputError, match="SERVICE"):
                audit(query)
        server.shutdown()
    assert not asked


def test_the_command_names_what_to_install_or_mend(tmp_path, capsys, monkeypatch):
    graph, shapes = (str(turtle(tmp_path / n, t)) for n, t in (("g.ttl", PEOPLE), ("s.ttl", SHAPE)))
    monkeypatch.setitem(sys.modules, "pyshacl", None)
    for words, advice in (
        (["--shapes", shapes], "graphattn[shacl]"),
        (["--shapes", graph], "sh:targetClass"),
        (["-o", str(tmp_path / "out.ttl")], ".tsv"),
        (["--top", "0"], "--top"),
    ):
        assert main(["audit", graph, *words]) == 2
        assert advice in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:What is both stated")
@pytest.mark.parametrize("verdict", [0, 1])
def test_what_a_review_settles_is_not_listed_again(tmp_path, capsys, verdict):
    text = (
        "".join(f":p{n} :height {160 + n} ." for n in range(30)) + ":x :height 17000 ; :likes :x ."
    )
    for twin in ("ann", "ann2"):
        text += f':{twin} rdfs:label "Ann <b>Lee" ; :likes :p1, :p2, :p3, :p4, :p5 .'
    (tmp_path / "r.pl").write_text(":- likes(X, X).")
    graph, page, review = turtle(tmp_path / "g.ttl", text), tmp_path / "p.html", tmp_path / "r.csv"

    def kinds(*words):
        assert (
            main(
                ["audit", str(graph), *map(str, words), "--rules", str(tmp_path / "r.pl"), "--json"]
            )
            == 0
        )
        return sorted(each["kind"] for each in json.loads(capsys.readouterr().out)["findings"])

    assert kinds("--html", page, "-o", tmp_path / "all.csv") == [
        "duplicate",
        "outlier",
        "violation",
    ]
    assert len((tmp_path / "all.csv").read_text().splitlines()) == 4
    assert "<b>Lee" not in page.read_text()
    values = re.findall(r'value="([^"]+)"', page.read_text().partition("<script>")[0])
    header, *lines = (json.loads(html.unescape(each)) for each in values)
    review.write_text(header + "".join(lines[1 - verdict :: 2]))
    assert kinds(review) == []
    assert LinkPredictor.pretrained(graph).add(review).audit() == []


@pytest.mark.filterwarnings("ignore:What is both stated")
@pytest.mark.parametrize("verdict", [0, 1])
def test_review_may_give_a_value_as_the_finding_does(tmp_path, verdict):
    text = "".join(f":p{n} :height {160 + n} ." for n in range(30))
    graph = turtle(tmp_path / "g.ttl", text + ":x :height 17000 ; :likes :p1 .")
    (found,) = LinkPredictor.pretrained(graph).audit()
    review = tmp_path / "r.csv"
    review.write_text(f"head,relation,tail,probability\n{','.join(found[1:4])},{verdict}\n")
    kg = KnowledgeGraph.load([graph, review])
    assert (len(kg.triple_array), len(kg.attribute_array)) == (1, 30 + verdict)
    assert LinkPredictor.pretrained(kg).audit() == []


def test_shape_that_is_a_class_needs_no_target(tmp_path):
    shape = ":Person a rdfs:Class, sh:NodeShape ; sh:in (:ann :bo) ."
    model = LinkPredictor.pretrained(turtle(tmp_path / "g.ttl", PEOPLE + shape))
    assert short(model.audit()) == [("violation", "cy", "", "")]
