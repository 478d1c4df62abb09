"""Files that are broken, of another kind, or past a limit."""

import bz2
import gzip
import json
import re
import sys

import pytest

from graphattn import InputError, KnowledgeGraph
from graphattn.files import source
from graphattn.kg import Literal
from tests.kg.graphs import EX, PARSERS, PREFIXES, XML_OPEN, load, refusal, statements, write

LINE = f"<{EX}a> <{EX}p> <{EX}b> .\n"
by_parser = pytest.mark.parametrize("parser", PARSERS)


def xml(body, doctype=""):
    description = f'<rdf:Description rdf:about="{EX}a">{body}</rdf:Description>'
    return f"{doctype}\n{XML_OPEN}\n{description}\n</rdf:RDF>\n"


@pytest.mark.parametrize(
    ("content", "what"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        (gzip.compress(b""), "empty"),
        ("# Nothing yet.\n", "no statements"),
        (PREFIXES, "no statements"),
        ("<!DOCTYPE html>\n<html><body>Not found</body></html>", "HTML web page"),
        ('\n<html lang="en"><head><title>a.ttl</title>', "HTML web page"),
        ("<html><body><p>Moved</p></body></html>", "HTML web page"),
        ('<?xml version="1.0"?><Ontology xmlns="http://www.w3.org/2002/07/owl#"/>', "OWL/XML"),
        ("<people><person>Ann</person></people>", "plain XML"),
        ('<?xml version="1.0"?>\n<people id="1"/>', "plain XML"),
        ('{"name": "Ann", "age": 3}', "plain JSON"),
        ('[["a", "p", "b"]]', "plain JSON"),
        ("[1, 2, 3]", "plain JSON"),
        ("{}", "plain JSON"),
        ("Prefix(:=<http://x/>)\nOntology()", "OWL functional"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("up(X, Y) :- parent(X, Y).\ndown(X, Y) :- parent(Y, X).\n", "file of rules"),
        (f"% Who is who\n{PREFIXES}\nt(0.5) :: ex:p(X) :-\n q(X).", "file of rules"),
        ("trio(a, b, c).\ntrio(b, c, d).\n", "file of rules"),
        ("{\\rtf1\\ansi\\ansicpg1252\na,p,b}", "Save it as plain text"),
        (f"```turtle\n{LINE}```\n", "code fence"),
        ("404: Not Found", "error message"),
        (b"PK\x03\x04\x14\0\0\0", "zip archive"),
        (b"\x28\xb5\x2f\xfd\x04", "zstd"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\r", "binary"),
    ],
)
@pytest.mark.parametrize("name", ["graph.ttl", "graph.tsv"])
def test_other_kind_of_file_is_called_what_it_is(tmp_path, content, what, name):
    assert what in refusal(tmp_path, content, name)


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("g.nt", LINE * 2 + f"<{EX}a> <{EX}p> .\n" + LINE, 3),
        ("g.nt", LINE * 2 + LINE.replace(" .", "") + LINE, 3),
        ("g.nt", LINE * 2 + LINE[:30], 3),
        ("g.nt", LINE + f'<{EX}a> <{EX}p> "x .\n<{EX}a> <{EX}p> y" .\n', 2),
        ("g.nt", LINE + f'"x" <{EX}p> <{EX}b> .\n', 2),
        ("g.nt", LINE.encode() + '<a:é> <a:p> "é'.encode()[:-1], 2),
        ("g.nq", LINE * 2 + "<a:a> <a:p> <www.example.org/> <a:g> .\n" + LINE, 3),
        ("g.ttl", PREFIXES + "ex:a ex:p 1 .\nex:a ex:p 'x'@en--ltr .\n\nex:a ex:p 2 .", 3),
        ("g.n3", PREFIXES + "ex:a = ex:b .\n\nex:a ex:p ?x .\nex:a ex:p 2 .", 4),
        ("g.jsonld", '{"@id": "a:a", "a:p": [\n{"@id": 7},\n1]\n}', 2),
        ("g", LINE[:-5], 1),
        ("g.nq", LINE.replace(" .", " <a:g> .") * 4 + "what\n" + LINE, 5),
        ("g.ttl", PREFIXES + "ex:a ex:p ex:b .\nex:a no:p ex:b .\n", 3),
        ("g.ttl", PREFIXES + "ex:a ex:p ex:b ;\n\n  ex:q", 4),
        ("g.ttl", PREFIXES + 'ex:a ex:p "x"', 2),
        ("g.ttl", PREFIXES + '\nex:a ex:p """x\ny\n', 3),
        ("g.ttl", PREFIXES + 'ex:a ex:p """x\ny""" .\n<a:b .\n<a:c> ex:p ex:b .', 4),
        ("g.ttl", LINE * 5 + PREFIXES + "ex:a ex:p ex:b .\n\nex:a ] .", 9),
        ("g.ttl", "no:a no:p no:b .", 1),
        ("g.owl", xml("<ex:p>x</ex:q>"), 3),
        ("g.owl", xml("<ex:p>x</ex:p>").removesuffix("\n</rdf:RDF>\n"), 3),
        ("g.jsonld", '{\n"@id": "a:a",\n"a:p": "x', 3),
    ],
)
@pytest.mark.parametrize("block_bytes", [1, 1 << 20])
def test_broken_file_gives_its_line(tmp_path, monkeypatch, name, content, line, block_bytes):
    monkeypatch.setattr(source, "BLOCK_BYTES", block_bytes)
    assert refusal(tmp_path, content, name).startswith(f", line {line}:")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.ttl", PREFIXES + "ex:a ex:p \u201cAnn's\u201d .", "line 2: .*curly quotes"),
        ("g.ttl", PREFIXES + "ex:a ex:p 1 ;\n\xa0ex:q .", "line 3: .*no-break space"),
        ("g.nt", f"{LINE}\u200b{LINE}", "line 2: .*invisible character"),
        ("g.nt", f"\ufeff{LINE}\ufeff{LINE}", "line 2: .*byte-order mark"),
        ("g.owl", xml("<ex:p rdf:resource=\u201ca:b\u201d/>"), "line 3: .*curly quotes"),
        ("g.jsonld", '{"@id": "a:a",\n\xa0"a:p": 1}', "line 2: .*no-break space"),
        ("g.ttl", PREFIXES + 'ex:a no:p "\u201cx\u201d" .', "line 2: (?!.*curly)"),
        ("g.owl", xml("<ex:p>\u201cx\u201d & y</ex:p>"), "line 3: (?!.*curly)"),
        ("g.tsv", "a\tp\tb\nb\tp\r\tc\n", "line 2: a carriage return"),
    ],
)
def test_stray_character_is_named(tmp_path, name, content, message):
    assert re.match(f", {message}", refusal(tmp_path, content, name))


@by_parser
def test_misspelled_rdf_attribute_gets_one_warning(tmp_path, recwarn, parser):
    body = '<ex:p rdf:ressource="a:b"/>' * 2 + '<ex:q rdf:resource="a:c" rdf:value="1"/>'
    load(tmp_path, xml(body), parser=parser)
    (warning,) = (each for each in recwarn if each.category is UserWarning)
    assert re.search("line 3: rdf:ressource .*Did you mean 'resource'", str(warning.message))


@by_parser
def test_invalid_rdf_in_good_xml_gives_its_line(tmp_path, parser):
    assert refusal(tmp_path, xml('\n<ex:p rdf:nodeID="1 2"/>'), parser=parser).startswith(
        ", line 4:"
    )


def test_turtle_cut_inside_a_statement_is_never_accepted(tmp_path):
    statement = 'ex:a ex:p [ ex:q ("x"@en <a:b> 12) ], """y"""^^xsd:string ; a ex:C'
    for end in range(1, len(statement) + 1):
        message = refusal(tmp_path, PREFIXES + statement[:end], "g.ttl")
        assert message.startswith(", line 2:"), statement[:end]


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
def test_cut_off_archive_is_refused(tmp_path, compress):
    assert re.match(r", line \d+: .*cut off", refusal(tmp_path, compress(LINE.encode() * 50)[:-12]))


def test_what_a_graph_cannot_hold_is_refused(tmp_path):
    rule = PREFIXES + "ex:a ex:p ex:b .\n{ ?x ex:p ?y } => { ?y ex:p ?x } ."
    assert refusal(tmp_path, rule).startswith(", line 3: N3 formulas")
    for quoted in ("<< ex:a ex:p ex:b >> ex:q 1 .", "ex:c ex:q <<( <a:a> <a:p> <a:b> )>> ."):
        assert "RDF-star" in refusal(tmp_path, PREFIXES + quoted)


@by_parser
def test_bad_language_tag_is_refused(tmp_path, parser):
    assert "'e_n'" in refusal(tmp_path, xml('<ex:p xml:lang="e_n">x</ex:p>'), parser=parser)


@by_parser
@pytest.mark.parametrize(
    "body", ["stray", "<ex:p>see <ex:i/></ex:p>", '<ex:p rdf:resource="a:b">text</ex:p>']
)
def test_xml_text_that_is_no_value_is_not_dropped(tmp_path, body, parser):
    assert "text" in refusal(tmp_path, xml(body), parser=parser)


@pytest.mark.parametrize(
    ("value", "what"),
    [
        ({"@id": 7}, "@id value must be a string"),
        ({"@value": "x", "@language": "en US"}, "not a language tag"),
        ({"@value": "x", "a:q": 1}, "a:q found"),
        ({"@value": ["x", "y"]}, "@value value must be a string"),
    ],
)
def test_json_ld_that_would_lose_a_part_is_refused(tmp_path, value, what):
    assert what in refusal(tmp_path, json.dumps({"@id": "a:a", "a:p": ["kept", value]}))


def test_misspelt_json_ld_keyword_is_reported(tmp_path):
    with pytest.warns(UserWarning, match="'@Type'"):
        load(tmp_path, '{"@id": "a:a", "@Type": "a:C", "a:p": 1}')


def test_message_shows_control_characters_as_text(tmp_path):
    assert r"\x1b" in refusal(tmp_path, PREFIXES + "ex:a ex:p \x1b .")


def test_repeated_json_key_is_refused(tmp_path):
    assert "'a:p' twice" in refusal(tmp_path, '{"@id": "a:a", "a:p": "x", "a:p": "y"}')


def nested(format, depth):
    if format == "turtle":
        return f"{PREFIXES}ex:a ex:p {'[ ex:p ' * depth}1{']' * depth} ."
    if format == "xml":
        return xml('<ex:p rdf:parseType="Resource">' * depth + "<ex:p>1</ex:p>" + "</ex:p>" * depth)
    return '{"@id": "a:a", ' + '"a:p": {' * depth + '"a:p": "1"' + "}" * (depth + 1)


@pytest.mark.parametrize("format", ["turtle", "xml", "json"])
def test_nesting_has_an_adjustable_limit(tmp_path, format):
    before = sys.getrecursionlimit()
    assert len(load(tmp_path, nested(format, 250)).triples) == 250
    assert re.match(r", line \d: .*256.*max_depth", refusal(tmp_path, nested(format, 20_000)))
    assert len(load(tmp_path, nested(format, 990), max_depth=1000).triples) == 990
    assert sys.getrecursionlimit() == before


def test_decompression_has_an_adjustable_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_FREE_BYTES", 1000)
    packed = bz2.compress(LINE.encode() + b"\n" * 200_000)
    assert "max_bytes" in refusal(tmp_path, packed)
    assert len(load(tmp_path, packed, max_bytes=300_000).triples) == 1
    assert "limit of 10 bytes" in refusal(tmp_path, gzip.compress(LINE.encode()), max_bytes=10)


def entities(levels, text="lol"):
    inner = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in reversed(range(levels)))
    return f'<!DOCTYPE rdf:RDF [{inner}<!ENTITY e0 "{text}">]>'


@by_parser
def test_plain_xml_entities_are_expanded(tmp_path, parser):
    kg = load(tmp_path, xml('<ex:p rdf:resource="&e0;b"/>', entities(0, EX)), parser=parser)
    assert statements(kg) == {(EX + "a", EX + "p", EX + "b")}


@by_parser
@pytest.mark.parametrize(
    ("body", "doctype"),
    [
        ("<ex:p>&e9;</ex:p>", entities(9)),
        ("<ex:p>&e9;</ex:p>", entities(9, "")),
        ('<ex:p rdf:resource="&e9;"/>', entities(9)),
        (f"<ex:p>{'&e0;' * 2000}</ex:p>", entities(0, "x" * 2000)),
        ("<ex:p/>" * 2000, f'<!DOCTYPE r [<!ATTLIST ex:p ex:q CDATA "{"x" * 2000}">]>'),
    ],
    ids=["text", "empty", "attribute", "flat", "default"],
)
def test_entity_expansion_is_refused_unexpanded(tmp_path, body, doctype, parser):
    assert "max_expansion" in refusal(tmp_path, xml(body, doctype), parser=parser)


def test_long_chain_of_entities_is_refused_before_it_is_followed(tmp_path):
    chain = "".join(f'<!ENTITY e{i} "&e{i + 1};">' for i in range(50_000))
    doctype = f'<!DOCTYPE r [{chain}<!ENTITY e50000 "x">]>'
    assert "max_depth" in refusal(tmp_path, xml("<ex:p>&e0;</ex:p>", doctype))


def test_entity_limit_can_be_raised(tmp_path):
    document = xml(f"<ex:p>{'&e0;' * 2000}</ex:p>", entities(0, "x" * 2000))
    assert load(tmp_path, document, max_expansion=500).literals == [Literal("x" * 4_000_000)]


@pytest.mark.parametrize(
    ("doctype", "what"),
    [
        ('<!DOCTYPE r [<!ENTITY e SYSTEM "other.txt">]>', "external entity 'e'"),
        ('<!DOCTYPE r SYSTEM "other.dtd">', "external DTD"),
        ('<!DOCTYPE r [<!ENTITY e "&f;"><!ENTITY f "&e;">]>', "recursive entity"),
    ],
)
def test_entity_that_cannot_be_read_is_not_dropped(tmp_path, doctype, what):
    assert what in refusal(tmp_path, xml("<ex:p>&e;</ex:p>", doctype))


def with_context_at(place, url):
    node = {"@id": "a:a", "name": "Ann"}
    return {
        "top": {"@context": url, **node},
        "listed": {"@context": [{"x": "a:x"}, [url]], **node},
        "nested": {"@graph": [{"@context": url, **node}]},
        "import": {"@context": {"@version": 1.1, "@import": url}, **node},
        "scoped": {"@context": {"in": {"@id": "a:in", "@context": url}}, "@id": "a:b", "in": node},
    }[place]


@pytest.mark.parametrize("place", ["top", "listed", "nested", "import", "scoped"])
def test_context_is_read_only_where_the_user_maps_it(tmp_path, place):
    context = write(tmp_path, '{"@context": {"name": "a:name"}}', "context.json")
    url = context.as_uri()
    document = json.dumps(with_context_at(place, url))
    assert f"remote JSON-LD context {url}" in refusal(tmp_path, document)
    kg = load(tmp_path, document, contexts={url: context})
    assert ("a:a", "a:name", Literal("Ann")) in statements(kg)


def test_context_that_includes_itself_is_refused(tmp_path):
    contexts = {"urn:c": write(tmp_path, '{"@context": "urn:c"}', "context.json")}
    assert "includes itself" in refusal(tmp_path, '{"@context": "urn:c"}', contexts=contexts)


def test_url_is_not_opened(tmp_path):
    with pytest.raises(InputError, match="nothing is fetched"):
        KnowledgeGraph.load(write(tmp_path, LINE).as_uri())


def test_missing_file_suggests_its_neighbour(tmp_path):
    write(tmp_path, LINE, "people.ttl")
    with pytest.raises(FileNotFoundError, match=r"Did you mean 'people\.ttl'"):
        KnowledgeGraph.load(tmp_path / "peple.ttl")


@pytest.mark.parametrize(
    "options",
    [
        {"columns": "123"},
        {"columns": [1]},
        {"columns": {"head": 1}},
        {"columns": {"head": 1, "tale": 2}},
        {"encoding": "hex"},
        {"parser": "ox"},
        {"format": "pdf"},
        {"max_depth": 0},
        {"max_depth": 1001},
        {"max_bytes": 0},
    ],
)
def test_bad_option_is_named(tmp_path, options):
    with pytest.raises(InputError, match=next(iter(options))):
        load(tmp_path, LINE, **options)
