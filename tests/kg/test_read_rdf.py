import bz2
import gzip
import io
import json
import lzma
import os
import threading

import numpy as np
import pytest
import rdflib
from hypothesis import given, settings
from hypothesis import strategies as st

from graphattn import KnowledgeGraph
from graphattn.files import source
from graphattn.kg import Literal
from graphattn.kg.formats import Format
from graphattn.kg.read.by_oxigraph import read_with_oxigraph
from graphattn.kg.read.plain_lines import read_plain_lines
from graphattn.kg.read.token_ids import PADDING, TokenIds
from graphattn.kg.statements import merge
from tests.kg.graphs import (
    EX,
    PARSERS,
    PREFIXES,
    RDF,
    XML_OPEN,
    XSD,
    load,
    shape,
    statements,
    write,
)

EXPECTED = {(EX + "a", EX + "p", EX + "b"), (EX + "a", EX + "q", Literal("é", language="fr"))}
LINES = f'<{EX}a> <{EX}p> <{EX}b> .\n<{EX}a> <{EX}q> "é"@fr .\n'
DOCUMENTS = {
    "n-triples": LINES,
    "n-triples-with-tabs": LINES.replace(" ", "\t"),
    "n-quads": LINES.replace("b> .", f"b> <{EX}g> ."),
    "turtle": f'# A comment.\n{PREFIXES}ex:a ex:p ex:b ;\n ex:q "é"@fr .',
    "turtle-with-tabs": f'{PREFIXES}ex:a\tex:p\tex:b.\nex:a\tex:q\t"é"@fr.',
    "turtle-after-lines": f'<{EX}a> <{EX}p> <{EX}b> .\n<{EX}a>\n<{EX}q>\n"é"@fr .',
    "sparql-prefixes": f'PREFIX ex: <{EX}>\nex:a ex:p ex:b ; ex:q "é"@fr .',
    "trig": f'{PREFIXES}ex:g {{ ex:a ex:p ex:b }}\n{{ ex:a ex:q "é"@fr . }}',
    "n3": f'{PREFIXES}ex:b is ex:p of ex:a .\nex:a ex:q "é"@fr .',
    "rdf-xml": f'<?xml version="1.0" encoding="UTF-8"?>\n{XML_OPEN}\n<rdf:Description '
    f'rdf:about="{EX}a"><ex:p rdf:resource="{EX}b"/><ex:q xml:lang="fr">é</ex:q>'
    "</rdf:Description></rdf:RDF>",
    "json-ld": json.dumps(
        {
            "@context": {"ex": EX},
            "@id": "ex:g",
            "@graph": {
                "@id": "ex:a",
                "ex:p": {"@id": "ex:b"},
                "ex:q": {"@value": "é", "@language": "fr"},
            },
        },
        indent="\t",
        ensure_ascii=False,
    ),
}
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-without-bom": lambda text: text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank-lines-around": lambda text: f"\n\n{text}\n\n",
    "gzip": lambda text: gzip.compress(text.encode("utf-8-sig")),
    "bz2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
}
by_parser = pytest.mark.parametrize("parser", PARSERS)


@pytest.mark.parametrize("format", DOCUMENTS)
def test_format_is_found_from_the_content(tmp_path, format):
    for name in ("graph", "graph.owl", "graph.ttl", "graph.nt", "graph.txt", "graph.csv"):
        assert statements(load(tmp_path, DOCUMENTS[format], name)) == EXPECTED, name


@pytest.mark.parametrize("how", SAVED_AS)
def test_file_reads_however_it_was_saved(tmp_path, how):
    for format, text in DOCUMENTS.items():
        assert statements(load(tmp_path, SAVED_AS[how](text))) == EXPECTED, format


def test_xml_is_read_in_the_encoding_it_declares(tmp_path):
    text = DOCUMENTS["rdf-xml"].replace("UTF-8", "ISO-8859-1")
    assert statements(load(tmp_path, text.encode("latin-1"))) == EXPECTED


LITERALS = [
    Literal("01", XSD + "integer"),
    Literal("1", XSD + "integer"),
    Literal("yes", XSD + "boolean"),
    Literal("2020-01-01+02:00", XSD + "date"),
    Literal("0.12345678901234567E0", XSD + "double"),
    Literal(" a  b ", XSD + "token"),
    Literal("s"),
    Literal("s", XSD + "string"),
    Literal("xsd:string '@Ab"),
    Literal("s", language="en-GB"),
    Literal(""),
]


def spelled(format):
    if format == "json-ld":
        keys = ("@value", "@type", "@language")
        values = [
            {"@value": ""} | {key: part for key, part in zip(keys, each, strict=True) if part}
            for each in LITERALS
        ]
        return json.dumps({"@id": EX + "a", EX + "p": values})
    if format == "xml":
        elements = "".join(
            "<ex:p"
            + (f' rdf:datatype="{datatype}"' if datatype else "")
            + (f' xml:lang="{language}"' if language else "")
            + f">{text}</ex:p>"
            for text, datatype, language in LITERALS
        )
        return (
            f'{XML_OPEN}<rdf:Description rdf:about="{EX}a">{elements}</rdf:Description></rdf:RDF>'
        )
    lines = "".join(
        f'<{EX}a> <{EX}p> "{text}"{datatype and f"^^<{datatype}>"}{language and "@"}{language} .\n'
        for text, datatype, language in LITERALS
    )
    turtle = PREFIXES + lines.replace(f"<{XSD}string>", "xsd:string")
    return {"nt": lines, "nq": lines.replace(" .\n", f" <{EX}g> .\n"), "ttl": turtle}[format]


@by_parser
@pytest.mark.parametrize("format", ["nt", "nq", "ttl", "xml", "json-ld"])
def test_literals_stay_as_written(tmp_path, format, parser, caplog):
    assert load(tmp_path, spelled(format), parser=parser).literals == sorted(LITERALS)
    assert rdflib.NORMALIZE_LITERALS
    assert not caplog.records


def test_bare_numbers_keep_their_spelling(tmp_path):
    kg = load(tmp_path, PREFIXES + "ex:a ex:p 01, +1.50, .5, 1.0E3, true, (\n-0) .")
    assert [(text, datatype.removeprefix(XSD)) for text, datatype, _ in kg.literals] == [
        ("+1.50", "decimal"),
        ("-0", "integer"),
        (".5", "decimal"),
        ("01", "integer"),
        ("1.0E3", "double"),
        ("true", "boolean"),
    ]


def test_long_literal_keeps_its_line_ends_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 1)
    text = 'a\r\n[[[ "b" <\n\n# it\'s'
    kg = load(tmp_path, f'{PREFIXES}ex:a ex:p """{text}""" .\n', max_depth=2)
    assert kg.literals == [Literal(text)]


def test_escapes_are_decoded(tmp_path):
    kg = load(tmp_path, rf'<{EX}\u00e9> <{EX}p> "\"\t\\n\uD83D\uDE00 ." .')
    assert statements(kg) == {(EX + "é", EX + "p", Literal('"\t\\n😀 .'))}


def test_iri_with_a_space_is_kept(tmp_path):
    expected = {(EX + "a b", EX + "p", EX + "c")}
    assert statements(load(tmp_path, f"<{EX}a b> <{EX}p> <{EX}c> .")) == expected
    document = json.dumps({"@id": EX + "a b", EX + "p": {"@id": EX + "c"}})
    assert statements(load(tmp_path, document)) == expected


def test_relative_iris_do_not_depend_on_the_folder(tmp_path):
    kg = load(tmp_path, "<#a:nn> <knows> <people/bo> .")
    base = "http://graphattn.invalid/"
    assert statements(kg) == {(base + "graph#a:nn", base + "knows", base + "people/bo")}
    document = json.dumps({"@id": "a", "a:p": {"@value": "1", "@type": "metres"}})
    expected = {(base + "a", "a:p", Literal("1", base + "metres"))}
    assert statements(load(tmp_path, document)) == expected


def test_blank_nodes_of_two_files_stay_apart(tmp_path):
    texts = [
        f"_:b1 <{EX}p> _:b1 .\n",
        f"{PREFIXES}_:b1 ex:p _:b1 .",
        json.dumps({"@id": "_:b1", EX + "p": {"@id": "_:b1"}}),
        "_:b1\tp\t_:b1\n",
    ]
    paths = [write(tmp_path, text, f"file{i}") for i, text in enumerate(texts)]
    kg = KnowledgeGraph.load(paths)
    assert len(kg.entities) == 4
    assert kg.triples[:, 0].tolist() == kg.triples[:, 2].tolist() == [0, 1, 2, 3]


@by_parser
def test_prefixes_are_the_files_own(tmp_path, parser):
    text = "@prefix schema: <http://schema.org/> . @prefix : <http://x/> . :a schema:knows :b ."
    expected = {"schema": "http://schema.org/", "": "http://x/"}
    assert load(tmp_path, text, parser=parser).prefixes == expected
    assert load(tmp_path, DOCUMENTS["rdf-xml"], parser=parser).prefixes == {"ex": EX, "rdf": RDF}


def test_ids_do_not_depend_on_the_order_of_files(tmp_path):
    first, second = write(tmp_path, LINES, "a.nt"), write(tmp_path, "z\tp\ta\n", "b.tsv")
    one, other = KnowledgeGraph.load(first, second), KnowledgeGraph.load(second, first)
    assert statements(one) == EXPECTED | {("z", "p", "a")}
    assert (one.entities, one.triples.tolist()) == (other.entities, other.triples.tolist())


def test_path_that_looks_like_a_url_is_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, LINES, "a:b.ttl")
    assert statements(KnowledgeGraph.load("a:b.ttl")) == EXPECTED


def test_pipe_is_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=write, args=(tmp_path, LINES, "pipe"), daemon=True).start()
    assert statements(KnowledgeGraph.load(tmp_path / "pipe")) == EXPECTED


def test_key_outside_the_json_context_is_reported(tmp_path):
    with pytest.warns(UserWarning, match=r"\['age'\] are not in the @context"):
        load(tmp_path, json.dumps({"@id": EX + "a", EX + "p": "x", "age": 3}))


NODES = ["<a:x>", "<a:y z>", r"<a:\u00e9>", "_:n", "_:m.m"]
VALUES = ['"x y"', r'"\n\"" ', '"x"@en-GB', '"1"^^<a:t>', '"a" . "b"', r'"\q"', '"x" <a:g>', '"']
LINE = st.tuples(
    st.sampled_from([*NODES, '"s"', "#"]),
    st.sampled_from([" <a:p> "] * 6 + [" _:p ", "\t<a:p>\t"]),
    st.sampled_from(NODES + VALUES),
    st.sampled_from([" .\n"] * 6 + [" .\r\n", " .\n\n", "\n", " . # .\n", " .\r", " ."]),
).map("".join)


@settings(max_examples=300)
@given(st.lists(LINE, min_size=1, max_size=3).map("".join))
def test_plain_lines_agree_with_the_general_parser(text):
    opened = source.Source("lines", io.BytesIO(text.encode()))
    fast = read_plain_lines(opened)
    if fast is not None:
        general = read_with_oxigraph(opened, Format.N_QUADS, [text])
        one, other = (KnowledgeGraph(**vars(merge([each]))) for each in (fast, general))
        assert statements(one) == statements(other)


@given(st.lists(st.lists(st.text("ab", min_size=1, max_size=20), min_size=1)), st.integers(1, 200))
def test_token_ids_equal_a_dictionary_however_small_the_cache(blocks, cache_bytes):
    ids, expected = TokenIds(cache_bytes), {}
    for tokens in blocks * 2:
        ends = np.cumsum(list(map(len, tokens)))
        found = ids.of("".join(tokens).encode() + PADDING, np.r_[0, ends[:-1]], ends)
        assert found.tolist() == [expected.setdefault(token, len(expected)) for token in tokens]
    assert ids.take_new() == [token.encode() for token in expected]


def test_usual_n_triples_take_the_fast_path(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 10)
    text = f"# Made today.\n\n{LINES}{spelled('nt')}# The end."
    fast = read_plain_lines(source.Source("lines", io.BytesIO(text.encode())))
    assert (len(fast.triples), len(fast.attributes)) == (1, 1 + len(LITERALS))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("format", [name for name in DOCUMENTS if "tabs" not in name])
def test_rdflib_reads_the_same_statements(tmp_path, format):
    names = {"n-quads": "nquads", "rdf-xml": "xml", "json-ld": "json-ld", "n3": "n3"}
    theirs = rdflib.Dataset().parse(data=DOCUMENTS[format], format=names.get(format, "trig"))
    assert shape(KnowledgeGraph.from_rdflib(theirs)) == shape(load(tmp_path, DOCUMENTS[format]))


def test_parsers_agree_on_a_real_ontology():
    path = os.path.join(os.environ.get("GRAPHATTN_DATA", ""), "rdf", "pizza.owl")
    if not os.path.exists(path):
        pytest.skip("GRAPHATTN_DATA does not hold this file")
    one, other = (KnowledgeGraph.load(path, parser=parser) for parser in PARSERS)
    assert shape(one) == shape(other)


def test_json_ld_list_in_a_list_is_a_list(tmp_path):
    kg = load(tmp_path, '{"@id": "a:a", "a:p": {"@list": [{"@list": ["x"]}]}}')
    short = load(tmp_path, '{"@id": "a:a", "a:p": {"@list": [["x"]]}}')
    assert shape(short) == shape(kg)


def test_xml_literal_does_not_leak_into_the_next_property(tmp_path):
    body = '<ex:p rdf:parseType="Literal">x</ex:p><ex:q rdf:resource="a:b"> </ex:q>'
    node = f'<rdf:Description rdf:about="a:a">{body}</rdf:Description>'
    assert ("a:a", EX + "q", "a:b") in statements(load(tmp_path, f"{XML_OPEN}{node}</rdf:RDF>"))


def test_relative_iris_of_two_files_stay_apart(tmp_path):
    (tmp_path / "other").mkdir()
    names = ["a.ttl", "b c.ttl", "other/a.ttl.gz"]
    paths = [write(tmp_path, f'<#me> <{EX}name> "{name}" .', name) for name in names]
    ends = [
        name.removeprefix("http://graphattn.invalid/")
        for name in KnowledgeGraph.load(paths).entities
    ]
    assert ends == ["a.ttl#me", "b%20c.ttl#me", "other/a.ttl#me"]


@pytest.mark.parametrize(
    ("base", "iri", "expected"),
    [
        ("urn:x:onto", "#a", "urn:x:onto#a"),
        ("urn:x:onto#old", "", "urn:x:onto"),
        ("tag:x,2020:a/b", "c", "tag:x,2020:a/c"),
        ("http://x/a/b", "../c d#", "http://x/c d#"),
    ],
)
def test_xml_base_of_any_scheme_resolves(tmp_path, base, iri, expected):
    node = f'<ex:C xml:base="{base}" rdf:about="{iri}"/>'
    assert statements(load(tmp_path, f"{XML_OPEN}{node}</rdf:RDF>")) == {
        (expected, RDF + "type", EX + "C")
    }


def test_xml_literal_is_canonical(tmp_path):
    node = '<ex:C><ex:p rdf:parseType="Literal">a<br z="1" b="2"/></ex:p></ex:C>'
    expected = Literal('a<br b="2" z="1"></br>', RDF + "XMLLiteral")
    assert load(tmp_path, f"{XML_OPEN}{node}</rdf:RDF>").literals == [expected]


def test_xml_node_needs_no_rdf_element_around_it(tmp_path):
    kg = load(tmp_path, '<Book xmlns="http://x/terms#"><title>T</title></Book>')
    assert ("_:b0", "http://x/terms#title", Literal("T")) in statements(kg)


def test_control_characters_in_a_literal_are_text(tmp_path):
    assert load(tmp_path, '{<a:s> <a:p> "\0\t\x0b\0" .}', "a.trig").literals == [
        Literal("\0\t\x0b\0")
    ]
