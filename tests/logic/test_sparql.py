import random
import socket

import pytest

from graphattn import InputError, KnowledgeGraph, Rules
from graphattn.kg import Literal
from graphattn.logic.inference.ways import Projection
from graphattn.logic.sparql.running import check_query, run_query
from graphattn.logic.sparql.select import translate
from graphattn.logic.sparql.text import is_sparql, prefixes_of
from graphattn.logic.values.reading import python_value

PEOPLE = KnowledgeGraph.from_triples(
    [("ann", "parent", "bo"), ("bo", "parent", "cy"), ("bo", "age", 7), ("ann", "born in", "Oslo")]
)


def by_rules(kg, text):
    body, shown = translate(text, prefixes_of(kg, {}))
    truths = Rules()._bound(kg, "exact", None, True, 10**6)
    answers = Projection(truths.program, body, shown).on_demand(truths)
    return {frozenset((name, each[v.name]) for v, name in shown.items()) for each in answers}


def random_select(rng):
    def path(depth=2):
        if not depth or rng.random() < 0.5:
            return rng.choice([":p", ":q", "^:p"])
        return f"({path(depth - 1)}{rng.choice('/|')}{path(depth - 1)})"

    def test(depth=2):
        if depth and rng.random() < 0.5:
            return (
                f"{rng.choice(['', '!'])}({test(depth - 1)} {rng.choice(['&&', '||'])} {test(0)})"
            )
        return rng.choice(
            [
                f"?n {rng.choice(['<', '<=', '>', '>=', '=', '!='])} 2",
                "?n * 2 - 1 = 5",
                "-?n < -1",
                "6 / ?n > +2",
                "?s + 1 > 0",
                "?x != ?y",
                "?y IN (:e0, :e1)",
                "?n NOT IN (1, 3)",
                "?n IN ()",
                'STRENDS(UCASE(STR(?x)), "E1")',
                'CONTAINS(?s, "b")',
                "STRLEN(?s) > 1",
                'LANG(?s) = "en"',
                f"NOT EXISTS {{ ?x {path()} ?z . ?z :n ?m FILTER(?m > ?n) }}",
                f"NOT EXISTS {{ ?y {path()} ?z FILTER NOT EXISTS {{ ?z :q ?x }} }}",
                f"EXISTS {{ ?y {path()} :e2 }}",
                "NOT EXISTS { { ?x :q ?x } UNION { ?x :p :e3 } }",
            ]
        )

    link = rng.choice([f"?x {path()} ?y .", f"{{ ?x {path()} ?y }} UNION {{ ?y :q [ :p ?x ] }}"])
    shown = rng.choice(["*", "?x", "DISTINCT ?y ?n"])
    return f"SELECT {shown} {{ {link} ?x :n ?n ; :s ?s FILTER({test()}) }}"


@pytest.mark.parametrize("seed", range(80))
def test_select_as_a_rule_body_agrees_with_pyoxigraph(seed):
    rng, names = random.Random(seed), [f"e{i}" for i in range(7)]
    rows = [(rng.choice(names), relation, rng.choice(names)) for relation in "pq" * 8]
    rows += [(name, "n", rng.randrange(5)) for name in names]
    texts = [Literal("ab"), Literal("b", language="en"), Literal("c")]
    kg = KnowledgeGraph.from_triples(rows + [(name, "s", rng.choice(texts)) for name in names])
    text = random_select(rng)
    expected = {
        frozenset((k, v if isinstance(v, str) else python_value(v)) for k, v in row.items())
        for row in run_query(kg, text)
    }
    assert by_rules(kg, text) == expected, text


def test_two_prefixes_may_share_a_namespace():
    text = "PREFIX a: <urn:graphattn:> SELECT ?x { a:ann :parent/name:parent ?x }"
    assert by_rules(PEOPLE, text) == {frozenset({("x", "cy")})}


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("ASK { ?x :parent ?y }", "ASK"),
        ("CONSTRUCT WHERE { ?x :parent ?y }", "CONSTRUCT"),
        ("SELECT * FROM <urn:x> { ?x :parent ?y }", "FROM"),
        ("SELECT * { SERVICE <urn:x> { ?x :parent ?y } }", "SERVICE"),
        ("SELECT * { ?x :parent ?y OPTIONAL { ?y :age ?a } }", "OPTIONAL"),
        ("SELECT * { ?x :parent ?y MINUS { ?y :age ?a } }", "MINUS"),
        ("SELECT * { ?x :parent+ ?y }", r"path with \+"),
        ("SELECT * { ?x !:parent ?y }", "path with !"),
        ("SELECT * { ?x :parent ?y } LIMIT 1", "LIMIT"),
        ("SELECT * { ?x :parent ?y } ORDER BY ?x", "ORDER BY"),
        ("SELECT * { ?x :parent ?y VALUES ?x { :ann } }", "VALUES"),
        ("SELECT * { ?x :parent ?y BIND(1 AS ?z) }", "BIND"),
        ("SELECT (COUNT(*) AS ?n) { ?x :parent ?y }", "COUNT"),
        ("SELECT (?x AS ?n) { ?x :parent ?y }", "take AS"),
        ("SELECT * { { SELECT ?x { ?x :parent ?y } } }", "nested SELECT"),
        ("SELECT * { ?x :parent ?y FILTER REGEX(?x, 'a') }", "REGEX"),
        ("SELECT * { ?x :parent ?y FILTER(false) }", "compares nothing"),
        ("SELECT * { ?x :parent ?y { ?y :age ?a FILTER(?x = ?y) } }", r"uses \?x"),
        ("SELECT * { ?x no:parent ?y }", "prefix no:"),
        ("SELECT * { ?x :parent }", "line 1, column"),
        ("DELETE WHERE { ?x ?p ?y }", "DELETE would change"),
    ],
)
def test_the_rest_is_refused_by_name(text, name):
    with pytest.raises(InputError, match=name):
        by_rules(PEOPLE, text)


def test_every_form_of_query_runs():
    assert run_query(PEOPLE, "ASK { :ann :parent+ :cy }") == [{}]
    assert run_query(PEOPLE, "ASK { :cy :parent+ :ann }") == []
    assert run_query(PEOPLE, "CONSTRUCT { ?y :of ?x } { ?x :born%20in ?y }") == [
        {"head": "Oslo", "relation": "of", "tail": "ann"}
    ]
    text = "SELECT ?y ?a { [] :parent ?y OPTIONAL { ?y :age ?a } } ORDER BY ?y"
    assert run_query(PEOPLE, text) == [{"y": "bo", "a": Literal.of(7)}, {"y": "cy"}]


def test_only_certain_facts_count():
    kg = KnowledgeGraph(["a", "b"], ["r"], [[0, 0, 1], [1, 0, 0], [0, 0, 0]], truths=[1, 0.9, 0])
    facts = Rules.parse("s(X, Y) :- r(X, Y). 0.9 :: t(X, Y) :- r(X, Y).").infer(kg)
    assert run_query(facts, "SELECT * { ?x ?p ?y } ORDER BY ?p") == [
        {"p": p, "x": "a", "y": "b"} for p in "rs"
    ]


def test_head_without_an_iri_has_the_prefix_name():
    kg = KnowledgeGraph.from_triples([("urn:x:a", "urn:x:r", "urn:x:b")], prefixes={"": "urn:x:"})
    facts = Rules.parse("s(X, Y) :- r(X, Y).").infer(kg)
    assert run_query(facts, "ASK { :a name:s :b }") == [{}]
    with pytest.warns(UserWarning, match="write name:s"):
        assert run_query(facts, "ASK { :a :s :b }") == []


def test_named_graphs_and_blank_nodes(tmp_path):
    (path := tmp_path / "g.trig").write_text("<urn:g> { <urn:a> <urn:p> [] }")
    kg = KnowledgeGraph.load(path)
    assert run_query(kg, "SELECT ?g { GRAPH ?g { ?s ?p ?o } }") == [{"g": "urn:g"}]
    assert run_query(kg, "SELECT ?o { ?s ?p ?o }") == [{"o": "_:b0"}]


@pytest.mark.parametrize(
    "text",
    [
        "SELECT * { SERVICE <URL> { ?s ?p ?o } }",
        "SELECT * { ?a ?b 1.sErViCe SILENT<URL>{ ?s ?p ?o } }",
        "ASK { FILTER NOT EXISTS { # it's\nSERVICE <URL> { ?s ?p ?o } } }",
        "PREFIX : <URL> SELECT * { SERVICE:x { ?s ?p ?o } }",
        "SELECT * { \\u0053ERVICE <URL> { ?s ?p ?o } }",
        "PREFIX trueSERVICqx: <urn:a> PREFIX x: <URL> ASK { ?s ?p trueSERVICEx:a {} }",
        "PREFIX trueSERVIC\u4e00x: <urn:a> PREFIX x: <URL> ASK { ?s ?p trueSERVICEx:a {} }",
        "PREFIX trueSERVICex: <urn:a> PREFIX x: <URL> ASK { ?s ?p trueSERVICEx:a {} }",
        "SELECT * FROM <URL> { ?s ?p ?o }",
        "SELECT * FROM NAMED <URL> { ?s ?p ?o }",
        "LOAD <URL>",
    ],
)
def test_no_query_reaches_a_server(text):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        text = text.replace("URL", f"http://127.0.0.1:{server.getsockname()[1]}/")
        for ask in (run_query, by_rules):
            with pytest.raises(InputError):
                ask(PEOPLE, text)
        with pytest.raises(InputError):  # A query that finds nothing here would call no service.
            check_query(text, {})
        with pytest.raises(BlockingIOError):
            server.accept()


def test_keywords_may_be_names_and_text():
    kg = KnowledgeGraph.from_triples([("a", "service", Literal("FROM <x>"))])
    text = "PREFIX from: <urn:graphattn:> SELECT ?load { ?load from:service 'FROM <x>' } # SERVICE"
    assert run_query(kg, text) == [{"load": "a"}]


@pytest.mark.parametrize("inside", ["(" * 5000 + "1" + ")" * 5000, "1+" * 20_000 + "1"], ids=len)
def test_huge_query_is_refused_before_a_parser_sees_it(inside):
    for ask in (run_query, by_rules):
        with pytest.raises(InputError, match=r"20 deep|over 1,000"):
            ask(PEOPLE, f"SELECT * {{ FILTER({inside}) }}")


def test_sparql_is_told_from_a_rule_body():
    bodies = ["select(X, Y)", "ask(X, '{')", "base:size(X, N)", "Base is 3", "Load < 3, p(Load)"]
    queries = ["select*{}", "# why\n ASK{}", "SELECT(1 AS ?x){}", "BASE <urn:x> ASK {}", "DROP ALL"]
    assert list(filter(is_sparql, bodies + queries)) == queries


def test_byte_order_mark_of_a_query_file_is_skipped():
    text = "\ufeffSELECT ?x { ?x :parent :bo }"
    assert run_query(PEOPLE, text) == [{"x": "ann"}]
    assert by_rules(PEOPLE, text) == {frozenset({("x", "ann")})}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT ?x {\n?x :parent }", r"line 2, column \d+, this is not SPARQL 1.1.$"),
        ("SELECT ?x { ?x :parent ?y } GROUP BY ?y", "a variable that is unbound"),
        ("SELECT ?x { ?x :parent ?y FILTER(:from(?y)) }", "from> is not supported"),
    ],
)
def test_error_gives_the_place_or_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        run_query(PEOPLE, text)


def test_variable_may_be_named_by_a_number():
    assert by_rules(PEOPLE, "SELECT ?0 { :ann :parent/:parent ?0 }") == {frozenset({("0", "cy")})}
