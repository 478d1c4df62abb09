import csv
import gzip
import tempfile
from pathlib import Path

import pytest
import rdflib
from hypothesis import given, settings
from hypothesis import strategies as st
from rdflib.compare import isomorphic

from graphattn import InputError, KnowledgeGraph
from graphattn.files.atomic import replacing
from graphattn.files.table import read_table, write_table
from graphattn.kg import Literal
from tests.kg.graphs import EX, PREFIXES, RDF, XSD, load, statements, write

RDF_SUFFIXES = ["nt", "nq", "ttl", "trig", "n3", "rdf", "jsonld"]
SUFFIXES = [*RDF_SUFFIXES, "tsv", "csv"]
TURTLE = f"""{PREFIXES}
ex:a a ex:C ; ex:p [ ex:q ex:b ], (1 2) ;
    ex:v 0.12345678901234567e0, "01"^^xsd:integer, "yes"^^xsd:boolean, "s", "s"^^xsd:string,
        "s"@en-GB, "two\\r\\nlines\\t<&>\\"\\\\", " padded ", "", "é😀" .
"""
ODD_NAMES = [
    *("ancestor", "born in", "007", "a/b%20", "=1+1", "'=x", "-5", "GO:0008150", "Note: é", "#"),
    *("# of legs", "V1", "x/p"),
    *("urn:graphattn:x", "_:x", "a,b", '"q"', "head", "relation", "ex:a", "名前", EX + "a/../b"),
]


def reloaded(kg, path, **options):
    kg.save(path)
    return KnowledgeGraph.load(path, **options)


@pytest.mark.parametrize("suffix", [*SUFFIXES, "nt.gz", "TTL.BZ2", "csv.xz", "owl"])
def test_saving_loses_no_statement(tmp_path, suffix):
    kg = load(tmp_path, TURTLE)
    again = reloaded(kg, tmp_path / f"out.{suffix}")
    assert statements(again) == statements(kg)
    assert again.triples.tolist() == kg.triples.tolist()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["nt", "ttl", "n3", "rdf", "jsonld"])
def test_rdflib_reads_the_same_graph_from_the_saved_file(tmp_path, suffix):
    load(tmp_path, TURTLE).save(tmp_path / f"out.{suffix}")
    saved = rdflib.Graph().parse(tmp_path / f"out.{suffix}")
    assert isomorphic(saved, rdflib.Graph().parse(data=TURTLE))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_names_that_are_no_iris_come_back(tmp_path, suffix):
    rows = {(name, name.replace("GO:0", "GO:x"), name) for name in ODD_NAMES}
    rows |= {(EX + "a b", RDF + "type", "GO:1"), ("007", "1", Literal("-x"))}
    kg = KnowledgeGraph.from_triples(rows, prefixes={"ex": EX, "urn": EX, "name": EX, "1": EX})
    assert statements(reloaded(kg, tmp_path / f"out.{suffix}")) == rows


TEXT = st.text("ab1 \t\n\r\"'\\,;|#=<>&@:/%._[{é\u2028", max_size=5)
NAME = (TEXT | st.sampled_from(ODD_NAMES)).map(str.strip).filter(bool)
VALUE = st.builds(Literal, TEXT, st.sampled_from(["", XSD + "string", XSD + "token"]), st.just(""))


@settings(max_examples=60)
@given(
    st.sets(
        st.tuples(NAME, NAME.filter(lambda n: ":" not in n and n != "a"), NAME | VALUE), min_size=1
    )
)
def test_any_graph_comes_back_from_any_format(rows):
    kg = KnowledgeGraph.from_triples(rows)
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("nt", "ttl", "rdf", "jsonld", "tsv", "csv"):
            assert statements(reloaded(kg, Path(folder) / f"out.{suffix}")) == rows, suffix


@pytest.mark.parametrize("suffix", ["ttl", "rdf", "jsonld"])
def test_prefixes_are_saved(tmp_path, suffix):
    assert reloaded(load(tmp_path, TURTLE), tmp_path / f"out.{suffix}").prefixes["ex"] == EX


def test_tsv_has_a_header_only_when_it_needs_one(tmp_path):
    KnowledgeGraph.from_triples([("a", "p", "b")]).save(tmp_path / "plain.tsv.gz")
    assert gzip.decompress((tmp_path / "plain.tsv.gz").read_bytes()) == b"a\tp\tb\n"
    rows = {("subject", "predicate", "object"), ("head", "relation", "tail")}
    for each in (rows, {("head", "relation", "tail")}):
        assert statements(reloaded(KnowledgeGraph.from_triples(each), tmp_path / "o.tsv")) == each


@pytest.mark.parametrize("name", ["# of legs", "1\t2\t3"])
def test_name_that_looks_like_a_comment_or_a_row_comes_back(tmp_path, name):
    rows = {(name, "p", "b"), ("b", "p", name)}
    for file in ("out.tsv", "out.csv"):
        assert statements(reloaded(KnowledgeGraph.from_triples(rows), tmp_path / file)) == rows


def test_csv_holds_no_formula(tmp_path):
    KnowledgeGraph.from_triples([("=1+1", "@p", "-5")]).save(tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows == [["head", "relation", "tail"], ["'=1+1", "'@p", "-5"]]


@pytest.mark.parametrize(
    ("row", "name", "message"),
    [
        (("a", EX + "123", "b"), "out.rdf", "RDF/XML cannot hold the predicate"),
        (("a", RDF + "li", "b"), "out.rdf", "RDF/XML cannot hold the predicate"),
        (("a", "p", Literal("\x01")), "out.rdf", "RDF/XML cannot hold the character"),
        (("a", "p", Literal("\ud800")), "out.nt", "not valid Unicode"),
        (("a ", "p", "b"), "out.tsv", "A table cannot hold"),
        (("a", "p", "b"), "out.pdf", "the name gives no format"),
    ],
)
def test_failed_save_leaves_the_old_file(tmp_path, row, name, message):
    path = write(tmp_path, "old", name)
    with pytest.raises(InputError, match=message):
        KnowledgeGraph.from_triples([row]).save(path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_format_overrides_the_suffix(tmp_path):
    KnowledgeGraph.from_triples([("a:a", "a:p", "a:b")]).save(tmp_path / "out", format="N-Triples")
    assert (tmp_path / "out").read_text() == "<a:a> <a:p> <a:b> .\n"


def test_replacing_keeps_permissions_and_links(tmp_path):
    target, link = write(tmp_path, "old"), tmp_path / "link"
    target.chmod(0o600)
    link.symlink_to(target)
    with replacing(link) as file:
        file.write(b"new")
        assert target.read_text() == "old"
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)


def test_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no folder .*nowhere"):
        KnowledgeGraph.from_triples([("a", "p", "b")]).save(tmp_path / "nowhere" / "out.nt")


QUADS = f"""{PREFIXES}
ex:census {{ ex:ann ex:in ex:oslo ; ex:age 7 }}
_:g {{ ex:ann ex:in ex:oslo, [ ex:by _:g ] }}
ex:ann ex:in ex:oslo . ex:census ex:year 2020 .
"""


@pytest.mark.parametrize("suffix", ["nq", "trig", "jsonld"])
def test_each_statement_stays_in_its_graphs(tmp_path, suffix):
    kg = KnowledgeGraph.load(write(tmp_path, QUADS), write(tmp_path, "_:b0\tp\tc\n", "a.tsv"))
    graphs = {
        name: set(rows) for name, rows in reloaded(kg, tmp_path / f"o.{suffix}").graphs.items()
    }
    oslo = (EX + "ann", EX + "in", EX + "oslo")
    assert graphs == {
        "": {
            oslo,
            (EX + "census", EX + "year", Literal("2020", XSD + "integer")),
            ("_:b0", "p", "c"),
        },
        EX + "census": {oslo, (EX + "ann", EX + "age", Literal("7", XSD + "integer"))},
        "_:b1": {oslo, (EX + "ann", EX + "in", "_:b2"), ("_:b2", EX + "by", "_:b1")},
    }


def test_format_without_named_graphs_says_that_it_merges_them(tmp_path):
    kg = load(tmp_path, QUADS)
    with pytest.warns(UserWarning, match="merges the named graphs"):
        assert statements(reloaded(kg, tmp_path / "out.ttl")) == statements(kg)


def test_vocabulary_of_a_table_is_saved_as_full_iris(tmp_path):
    load(tmp_path, "rex,a,dog\ndog,rdfs:subClassOf,a\n").save(tmp_path / "out.nt")
    assert (tmp_path / "out.nt").read_text().splitlines() == [
        f"<urn:graphattn:dog> <{rdflib.RDFS.subClassOf}> <urn:graphattn:a> .",
        f"<urn:graphattn:rex> <{RDF}type> <urn:graphattn:dog> .",
    ]


def test_blank_nodes_of_two_saved_tables_stay_apart(tmp_path):
    for name in ("Ann", "Bob"):
        load(tmp_path, f'[] <{EX}name> "{name}" .').save(tmp_path / f"{name}.tsv")
    assert KnowledgeGraph.load(tmp_path.glob("*.tsv")).entities == ["_:b0", "_:b1"]


def test_table_of_results_is_compressed_as_its_name_says(tmp_path):
    write_table(tmp_path / "out.csv.gz", [("entity", "label"), ("ann", "=1+1")])
    assert (tmp_path / "out.csv.gz").read_bytes().startswith(b"\x1f\x8b")
    assert read_table(tmp_path / "out.csv.gz").text == "entity,label\nann,'=1+1\n"
