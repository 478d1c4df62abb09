import gzip
import re
from ast import literal_eval

import pytest

from graphattn import InputError, KnowledgeGraph
from graphattn.files import source
from graphattn.kg import Literal
from tests.kg.graphs import EX, PREFIXES, RDF, XSD, load, refusal, statements, write

ROWS = {("Zoë Li", "born in", "Köln"), ("007", "knows", "7")}
BODY = "Zoë Li,born in,Köln\n007,knows,7\n"
CLEAN = "head,relation,tail\n" + BODY
SAVED = {
    "clean": CLEAN,
    "no-header": BODY,
    "tabs": BODY.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": BODY.replace(",", "|"),
    "declared-separator": "sep=;\n" + BODY.replace(",", ";"),
    "spaces": '"Zoë Li"  "born in" Köln\n007 knows   7\n',
    "padded": CLEAN.replace(",", " , "),
    "quoted": '"Zoë Li", "born in", "Köln"\n"007","knows","7"',
    "quoted-tabs": '"Zoë Li"\t"born in"\tKöln\n007\tknows\t"7"',
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty-rows": "\n,,\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "empty-columns": "".join(f",{line},,\n" for line in BODY.splitlines()),
    "title": "People, 2020\nExported today\n" + CLEAN,
    "title-with-commas": "People, places, and more\n\n" + CLEAN,
    "title-without-header": "People\n\n" + BODY,
    "comments": "# One, two\n" + BODY + "# a, b, c, d\n" + "#the end\n",
    "header-case": "Subject,PREDICATE, Object\n" + BODY,
    "header-letters": "?s,?p,?o\n" + BODY,
    "header-in-german": "Subjekt,Prädikat,Objekt\n" + BODY,
    "header-with-own-words": "person,relation,thing\n" + BODY,
    "header-by-r": '"V1","V2","V3"\n' + BODY,
    "header-by-pandas": "0,1,2\n" + BODY,
    "header-and-index-by-pandas": ",0,1,2\n0,Zoë Li,born in,Köln\n1,007,knows,7\n",
    "r-write-table": '"V1" "V2" "V3"\n"1" "Zoë Li" "born in" "Köln"\n"2" "007" "knows" "7"\n',
    "cytoscape": "source,target,interaction\nZoë Li,Köln,born in\n007,7,knows\n",
    "title-above-edge-list": "A, b, c\n\nsource,target,type\nZoë Li,Köln,born in\n007,7,knows\n",
    "markdown": "|s|p|o|\n|---|:---:|---|\n|Zoë Li|born in|Köln|\n|007|knows|7|\n",
    "header-order": "tail,head,relation\nKöln,Zoë Li,born in\n7,007,knows\n",
    "edge-list-header": "Source,Target,Type\nZoë Li,Köln,born in\n007,7,knows\n",
    "index-column": ",head,relation,tail\n0,Zoë Li,born in,Köln\n1,007,knows,7\n",
    "joined": CLEAN + "\ufeff" + CLEAN,
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("name", ["graph.csv", "graph.tsv", "graph"])
def test_table_reads_however_it_was_saved(tmp_path, how, name):
    assert statements(load(tmp_path, SAVED[how], name)) == ROWS


def test_names_are_text(tmp_path):
    names = ["nan", "null", "NA", "007", "7", "1e3", "True"]
    kg = load(tmp_path, "".join(f"{name}\tis\t{name}\n" for name in names))
    assert kg.entities == sorted(names)


@pytest.mark.parametrize(
    "rows",
    [
        [("a, b, c", "p", "d, e, f"), ("g, h, i", "p", "j, k, l")],
        [('"Weird Al" Y', "p", '5" disk')],
        [("a", "p", '"open'), ("b", "p", 'close"')],
        [("#tag", "p", "#other"), ("b", "p", "c")],
        [("<a>", "<p>", "<b>")],
        [("ex:a", "ex:p", "Acme Inc."), ("ex:b", "ex:p", "x")],
        [("[1]", "p", "b"), ("{c}", "p", "d")],
        [("source", "type", "target"), ("sink", "type", "target")],
        [("s", "p", "o")],
        [("0", "1", "2"), ("3", "4", "5")],
        [("e1", "r1", "e2"), ("e3", "r2", "e4")],
        [("dog", "type", "object"), ("ann", "knows", "bo")],
        [("start", "precedes", "end"), ("ann", "knows", "bo")],
        [("a", "x", "b"), ("s", "p", "o"), ("c", "y", "d")],
        [("a", "knows", "a"), ("b", "knows", "c"), ("c", "knows", "d"), ("d", "knows", "b")],
        [("head", "part of", "body"), ("tail", "part of", "body")],
    ],
)
def test_odd_names_in_a_tsv_are_data(tmp_path, rows):
    text = "".join("\t".join(row) + "\n" for row in rows)
    assert statements(load(tmp_path, text, "graph.tsv")) == set(rows)


def test_table_with_an_rdf_suffix_is_read(tmp_path):
    assert statements(load(tmp_path, SAVED["tabs"], "graph.ttl")) == ROWS


CHAIN = "ann,knows,bo\nbo,knows,cy\ncy,knows,ann\n"
CHAINED = {tuple(row.split(",")) for row in CHAIN.split()}
IDS = "10 11 0\n11 12 0\n12 13 1\n13 10 1\n"
BY_ID = {(h, r, t) for h, t, r in map(str.split, IDS.splitlines())}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("content", "problem", "rows"),
    [
        ("4\n" + IDS, "line 1: .*OpenKE", BY_ID),
        ("source,target,type\na,b,type\n", "may be a header", {("a", "type", "b")}),
        (
            "from,to,how\na,b,p\nb,c,p\n",
            "line 1: the header does not say",
            {("a", "p", "b"), ("b", "p", "c")},
        ),
        (
            "s,p,o,label\na,p,b,1\nb,p,c,-1\n",
            "line 3: .*'label'. may say .* no fact",
            {("a", "p", "b"), ("b", "p", "c")},
        ),
        (
            "s,p,o,ok\n" + "a,p,b,TRUE\n" * 1200 + "a,p,b,FALSE\n",
            "line 1202: .*no fact",
            {("a", "p", "b")},
        ),
        ("s,p,o,negated\na,p,b,False\na,p,b,True\n", "line 3: .*no fact", {("a", "p", "b")}),
        (
            "s,p,o,language\nann,wrote,b1,en\nb1,in,x,en\n",
            "'b1' is an entity",
            {("ann", "wrote", "b1"), ("b1", "in", "x")},
        ),
    ],
    ids=lambda value: str(sorted(value) if isinstance(value, set) else value)[:20],
)
def test_doubt_is_an_error_whose_advice_works(tmp_path, content, problem, rows):
    message = refusal(tmp_path, content)
    assert re.search(problem + r".*--columns .*The first rows are \[\[", message)
    columns = literal_eval(re.search(r"columns=(\[.*?\]|\{.*?\})", message)[1])
    assert statements(load(tmp_path, content, columns=columns)) == rows


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("#4\n" + IDS, "second column looks like entities, and column 3"),
        (re.sub(r"(\w+),(\w+),", r"\2,\1,", CHAIN + "bo,knows,ann\n"), "column 1 like relations"),
        ("Person,Beziehung,Ziel\nann,knows,bo\n", "line 1: .*may be a header"),
        ("who,does,what\n" + CHAIN, "line 1: .*may be a header"),
        ("A, b, c\n\n" + BODY, "line 1: .*may be a header"),
        (CHAIN.replace("\n", ",2020\n"), "more than three columns"),
        ("Wer,Tut,Wem,Wann\n" + CHAIN.replace("\n", ",2020\n"), "more than three"),
    ],
)
def test_doubt_about_the_direction_names_the_option_and_offers_no_value(tmp_path, content, problem):
    assert re.search(
        problem + r".*columns= \(--columns\).*The first rows are", refusal(tmp_path, content)
    )


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("Title\nwen,Wer,was\nbo,ann,knows\n", ["wer", "was", 1]),
        ("x,bo,knows,ann\n", (4, "3", 2)),
        ("tail,relation,head\nann,knows,bo\n", [1, 2, 3]),
        ('"V1" "V2" "V3"\n"1" "bo" "knows" "ann"\n', ["V3", "V2", "V1"]),
    ],
)
def test_columns_are_names_or_numbers(tmp_path, content, columns):
    assert statements(load(tmp_path, content, columns=columns)) == {("ann", "knows", "bo")}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["Person", "Bezihung", "Ziel"], "Did you mean 'Beziehung'"),
        (["x", "y", "z"], r"first rows are \[\['Person'"),
        ([0, 1, 2], "from 1 to 3"),
        ([1, 2, 2], "must be different"),
        ([3, 2, 1], "may be a header"),
    ],
)
def test_wrong_columns_are_explained(tmp_path, columns, message):
    assert re.search(message, refusal(tmp_path, "Person,Beziehung,Ziel\n" + CHAIN, columns=columns))


def test_first_three_columns_settle_that_the_first_row_is_a_triple(tmp_path):
    assert len(load(tmp_path, "who,does,what\n" + CHAIN, columns=[1, 2, 3]).triples) == 4


def test_names_of_columns_concern_the_tables_that_have_them(tmp_path):
    paths = write(tmp_path, "who,does,what\n" + CHAIN, "a.csv"), write(tmp_path, BODY, "b.csv")
    assert statements(KnowledgeGraph.load(paths, columns=["who", "does", "what"])) == CHAINED | ROWS


EXPORTS = {
    "kgtk": (
        "id\tnode1\tlabel\tnode2\ne1\tQ1\tP31\tQ5\ne2\tQ1\tlabel\t'Ann \\'L\\|'@en\n"
        'e3\tQ1\tP2\t-1.5\ne4\tQ1\tP3\t"7"\ne5\tQ1\tP4\t^1990-01-02T00:00:00Z/11\n',
        {
            ("Q1", "P31", "Q5"),
            ("Q1", "label", Literal("Ann 'L|", language="en")),
            ("Q1", "P2", Literal("-1.5", XSD + "decimal")),
            ("Q1", "P3", Literal("7")),
            ("Q1", "P4", Literal("1990-01-02T00:00:00Z", XSD + "dateTime")),
        },
    ),
    "kgx": (
        "id\tsubject\trelation\tpredicate\tobject\tcategory\nu1\tA:1\tRO:2\tb:causes\tA:2\tb:C\n",
        {("A:1", "b:causes", "A:2")},
    ),
    "primekg": (
        "relation,display_relation,x_index,x_id,x_type,x_name,x_source,y_index,y_id,y_type,y_name,"
        "y_source\np,P,0,11,drug,foo,S,1,12,disease,cough,S\nq,Q,0,11,drug,foo,S,2,7,effect,cough,T\n",
        {("foo", "p", "cough (1)"), ("foo", "q", "cough (2)")},
    ),
    "neo4j": (":START_ID,:END_ID,:TYPE\nann,bo,KNOWS\n", {("ann", "KNOWS", "bo")}),
    "neo4j-id-spaces": (
        "who:START_ID(Person),:END_ID(Film),:TYPE\n1,1,SAW\n",
        {("Person:1", "SAW", "Film:1")},
    ),
    "neo4j-apoc": (
        '"_id","_labels","born","_start","_end","_type"\n"0",":Person","1964",,,\n,,,"0","1","SAW"\n',
        {
            ("0", "rdf:type", "Person"),
            ("0", "born", Literal("1964", XSD + "integer")),
            ("0", "SAW", "1"),
        },
    ),
    "sparql-from-a-spreadsheet": (
        '?s\t?p\t?o\n<a:s>\t<a:p>\t"""Ann""@en"\n',
        {("a:s", "a:p", Literal("Ann", language="en"))},
    ),
    "prefixed": ('ex:a\tex:p\t"7"^^xsd:int\n', {("ex:a", "ex:p", Literal("7", XSD + "int"))}),
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", EXPORTS)
def test_known_export_reads_unasked(tmp_path, name):
    content, rows = EXPORTS[name]
    assert statements(load(tmp_path, content)) == rows


@pytest.mark.parametrize("header", ["?s\t?p\t?o\n", "?who\t?how\t?what\n", ""])
@pytest.mark.parametrize(
    "value", [f'"70"^^<{XSD}int>', '"A\\tb"@en-GB', '"x"', "70", "1e3", "true", "_:x"]
)
def test_sparql_result_is_the_graph_that_turtle_gives(tmp_path, header, value):
    rows = f"<{EX}a>\t<{EX}p>\t{value}\n_:x\t<{EX}q>\t<{EX}a>\n"
    turtle = load(tmp_path, rows.replace("\n", " .\n"), "a.ttl")
    assert statements(load(tmp_path, header + rows, "a.tsv")) == statements(turtle)


@pytest.mark.parametrize(
    ("rows", "encoding"),
    [
        (BODY, "cp1252"),
        ("Müller,wohnt in,Straße\n", "cp1252"),
        ("ann,knows,bo\xa0li\n", "cp1252"),
        ("Muñoz,vive en,España\n", "cp1252"),
        ("Киев,in,Украина\nМосква,in,Россия\n", "cp1251"),  # noqa: RUF001
        ("Łódź,in,Polska\nKraków,in,Polska\n", "cp1250"),
        ("東京,in,日本\nすし,from,日本\n", "shift_jis"),
    ],
)
def test_old_encoding_is_found_and_named(tmp_path, rows, encoding):
    with pytest.warns(UserWarning, match="read as .*--encoding"):
        kg = load(tmp_path, f"head,relation,tail\n{rows}".encode(encoding))
    assert statements(kg) == {tuple(row.split(",")) for row in rows.splitlines()}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_late_accent_decides_the_encoding(tmp_path, encoding):
    rows = "a,p,b\n" * (source.BLOCK_BYTES // 3) + "Zoë Li,born in,Köln\n"
    assert "Köln" in load(tmp_path, rows.encode(encoding)).entities


@pytest.mark.filterwarnings("error::UserWarning")
def test_encoding_overrules_the_bytes(tmp_path):
    assert load(tmp_path, "é,p,b".encode(), encoding="cp1252").entities == ["b", "Ã©"]
    assert refusal(tmp_path, b"a,p,b\n\xe9,p,b", encoding="utf8").startswith(", line 2: ")


def test_encoding_spares_the_unicode_beside_its_file(tmp_path):
    paths = [write(tmp_path, f"ü,p,{name}".encode(name), name) for name in ("cp850", "utf8")]
    paths.append(write(tmp_path, "<a:ü> <a:q> <a:ü> .", "a.nt"))
    assert KnowledgeGraph.load(paths[:2], encoding="cp850").entities == ["cp850", "utf8", "ü"]
    assert KnowledgeGraph.load(paths[2], encoding="cp850").entities == ["a:ü"]


def test_comment_that_may_be_a_triple_is_reported(tmp_path):
    with pytest.warns(UserWarning, match="line 3: taken for a comment"):
        assert statements(load(tmp_path, BODY + "# a,p,b\n")) == ROWS


def test_column_that_is_not_read_is_reported(tmp_path):
    with pytest.warns(UserWarning, match=r"\['weight'\] are not read"):
        kg = load(tmp_path, "head,weight,relation,tail\na,5,p,b\nb,,p,c\n")
    assert statements(kg) == {("a", "p", "b"), ("b", "p", "c")}


@pytest.mark.parametrize(
    ("content", "start"),
    [
        ("a\tp\tb\n\nc\tp", ", line 3: expected a head"),
        ("a\tp\tb\nc p d\ne\tp\tf\n", ", line 2: expected a head"),
        ("a p b\nc\tp\td\ne\tp\tf\n", ", line 1: expected a head"),
        ("a,p,b\nLi, Zoë,p,d\n", ", line 2: expected a head"),
        ("head,relation,tail\nLi, Zoë,p,d\n", ", line 2: expected a head"),
        ("a,b\nb\nc,d\n", ", line 2: expected a head and a tail"),
        ("Made,today,by me\n" + CLEAN, ", line 1: this row reads like a triple"),
        ('a,p,"two\nlines"\nc,p,"open\nd,p,e\n', ", line 3: this row cannot be read"),
        ("a\tp\tb\nc\0\tp\td\n", ", line 2: there is a NUL"),
        ("é\tp\tb\nc\tp\té".encode()[:-1], ", line 2: this is not UTF-8"),
        ("a,b;p;c,d\n", ": both ',' and ';'"),
        ('?film\t?year\t?title\n<a:f>\t1999\t"T"\n', ", line 1: the header"),
        (":START_ID,:END_ID,:TYPE\n", ": there are no statements"),
        ("a,p,b\nhead,relation,tail\nb,p,c\n", ", line 1: this row reads like a triple"),
        ("Source,Target\n", ": there are no statements"),
        ("head,relation,tail\n", ": there are no statements"),
        ("head,relation,tail,language\na,p,b,no tag\n", ", line 2: 'no tag' is not a language"),
    ],
)
def test_broken_table_gives_its_line(tmp_path, content, start):
    assert refusal(tmp_path, content).startswith(start)


def test_triple_that_looks_like_a_nodes_header_can_be_read(tmp_path):
    assert load(tmp_path, "ex:a,ex:ID,7\n").relations == ["ex:ID"]
    assert load(tmp_path, "id,category,key\n", columns=[1, 2, 3]).relations == ["category"]


def test_format_settles_the_separator(tmp_path):
    assert statements(load(tmp_path, "a,b;p;c,d\n", format="csv")) == {("a", "b;p;c", "d")}


@pytest.mark.parametrize("other", ["Zoe\u0308 Li", "Zo\xeb\xa0Li", "\u200bZoë Li", "\uff3aoë Li"])
def test_names_that_look_the_same_stay_apart_with_a_warning(tmp_path, other):
    with pytest.warns(UserWarning, match="look alike"):
        kg = load(tmp_path, f"{CLEAN}{other},knows,7\n")
    assert kg.entities.index(other) != kg.entities.index("Zoë Li")


@pytest.mark.parametrize(
    ("row", "is_slip"),
    [
        ("O\u2019Neil,knows,7", True),
        ("ann,Knows,7", True),
        ("ann,knows.,7", True),
        ("o'neil,knows,7", False),
    ],
)
@pytest.mark.parametrize("files", [1, 2])
def test_slip_in_a_name_gets_one_warning_in_a_file_or_between_files(
    tmp_path, recwarn, row, is_slip, files
):
    texts = [CLEAN + "O'Neil,knows,7\n", f"head,relation,tail\n{row}\n"]
    texts = texts if files == 2 else ["".join(texts)]
    kg = KnowledgeGraph.load(*(write(tmp_path, text, f"{n}.csv") for n, text in enumerate(texts)))
    assert statements(kg) == ROWS | {("O'Neil", "knows", "7"), tuple(row.split(","))}
    assert ["look alike" in str(warning.message) for warning in recwarn] == [True] * is_slip


def test_names_with_brackets_are_not_taken_for_rules(tmp_path):
    assert statements(load(tmp_path, "f(x),p,g(y).\n")) == {("f(x)", "p", "g(y).")}


ONTOLOGY = PREFIXES + "ex:Dog ex:under ex:Animal ."


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", ["ex:Dog", f"<{EX}Dog>", EX + "Dog"])
@pytest.mark.parametrize("relation", ["a", "rdf:type"])
def test_table_joins_the_rdf_beside_it(tmp_path, name, relation):
    table = write(tmp_path, f"rex\t{relation}\t{name}\n", "a.tsv")
    kg = KnowledgeGraph.load(table, write(tmp_path, ONTOLOGY, "a.ttl"))
    assert statements(kg) == {
        ("rex", RDF + "type", EX + "Dog"),
        (EX + "Dog", EX + "under", EX + "Animal"),
    }


def test_bare_name_beside_rdf_stays_text_with_a_warning(tmp_path):
    paths = write(tmp_path, ONTOLOGY, "a.ttl"), write(tmp_path, "rex\tis\tDog\n", "a.tsv")
    with pytest.warns(UserWarning, match="'Dog' is not the RDF's"):
        assert len(KnowledgeGraph.load(paths).entities) == 4


def test_prefix_with_two_meanings_is_refused(tmp_path):
    texts = [ONTOLOGY, ONTOLOGY.replace(EX, "http://other/"), "rex\tis\tex:Dog\n"]
    with pytest.raises(InputError, match=r"prefix of 'ex:Dog' is .* and <http://other/>"):
        KnowledgeGraph.load([write(tmp_path, text, str(n)) for n, text in enumerate(texts)])


def test_spellings_of_the_type_relation_are_one(tmp_path):
    assert load(tmp_path, "rex,a,dog\nfido,rdf:type,dog\n").relations == ["rdf:type"]
