import gzip
import warnings

import pytest

from graphattn import KnowledgeGraph
from graphattn.kg.table import read_table
from tests.kg.graphs import EX, PREFIXES, load, refusal, statements, write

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
        [("head", "part of", "body"), ("tail", "part of", "body")],
    ],
)
def test_odd_names_in_a_tsv_are_data(tmp_path, rows):
    text = "".join("\t".join(row) + "\n" for row in rows)
    assert statements(load(tmp_path, text, "graph.tsv")) == set(rows)


def test_table_with_an_rdf_suffix_is_read(tmp_path):
    assert statements(load(tmp_path, SAVED["tabs"], "graph.ttl")) == ROWS


CHAIN = {(f"n{i}", "next", f"n{i + 1}") for i in range(10)}


@pytest.mark.parametrize(
    ("content", "rows", "warning"),
    [
        (CLEAN.encode("cp1252"), ROWS, "line 2: not UTF-8, .*Zoë Li"),
        ("person,relation,thing\n" + BODY, ROWS, "line 1: taken for a header"),
        ("from,to,how\na,b,p\n", {("a", "p", "b")}, "'how' as relation, 'to' as tail"),
        ("source,target,type\na,b,type\n", {("a", "type", "b")}, "taken for a header"),
        ("Source,Target,Type,Label\na,b,Directed,p\n", {("a", "p", "b")}, "'Type'"),
        ("Made,today,by me\n" + CLEAN, ROWS, "line 1: taken for a title"),
        (BODY + "# a,p,b\n", ROWS, "line 3: taken for a comment"),
        ("A, b, c\n\n" + BODY, {("A", "b", "c"), *ROWS}, "line 1: .* is read as a triple"),
        (
            "ann,relationship,007\n" + BODY,
            {("ann", "relationship", "007"), *ROWS},
            "line 1: .* is read as a triple",
        ),
        (
            "who,does,what\n" + "".join(",".join(row) + "\n" for row in sorted(CHAIN)),
            {("who", "does", "what"), *CHAIN},
            "line 1: .* is read as a triple",
        ),
    ],
)
def test_doubtful_reading_is_reported(tmp_path, content, rows, warning):
    with pytest.warns(UserWarning, match=warning):
        assert statements(load(tmp_path, content)) == rows


def test_column_that_is_not_read_is_reported(tmp_path):
    with pytest.warns(UserWarning, match=r"\['weight'\] are not read"):
        kg = load(tmp_path, "head,weight,relation,tail\na,0.5,p,b\nb,,p,c\n")
    assert statements(kg) == {("a", "p", "b"), ("b", "p", "c")}


@pytest.mark.parametrize(
    ("content", "start"),
    [
        ("a\tp\tb\n\nc\tp", ", line 3: expected a head"),
        ("a\tp\tb\nc p d\ne\tp\tf\n", ", line 2: expected a head"),
        ("a p b\nc\tp\td\ne\tp\tf\n", ", line 1: expected a head"),
        ("a\tp\tb\nc\t\td\n", ", line 2: expected a head"),
        ("a,p,b\nLi, Zoë,p,d\n", ", line 2: expected a head"),
        ("head,relation,tail\nLi, Zoë,p,d\n", ", line 2: expected a head"),
        ("a,b\nc,d\n", ", line 1: expected a head"),
        ('a,p,"two\nlines"\nc,p,"open\nd,p,e\n', ", line 3: this row cannot be read"),
        ("a\tp\tb\nc\0\tp\td\n", ", line 2: there is a NUL"),
        ("é\tp\tb\nc\tp\té".encode()[:-1], ", line 2: the byte 0xC3"),
        ("a,b;p;c,d\n", ": both ',' and ';'"),
        ("source,target,weight\na,b,0.5\n", ", line 1: the header"),
        ("a,p,b\nhead,relation,tail\nb,p,c\n", ", line 1: this row reads like a triple"),
        ("Москва,столица,Россия\n".encode("cp1251"), ", line 1: the byte 0xCC"),
        ("head,relation,tail\n", ": there are no statements"),
        ("head,relation,tail,language\na,p,b,no tag\n", ", line 2: 'no tag' is not a language"),
    ],
)
def test_broken_table_gives_its_line(tmp_path, content, start):
    assert refusal(tmp_path, content).startswith(start)


def test_format_settles_the_separator(tmp_path):
    assert statements(load(tmp_path, "a,b;p;c,d\n", format="csv")) == {("a", "b;p;c", "d")}


def test_any_table_splits_into_header_and_numbered_rows(tmp_path):
    table = read_table(write(tmp_path, "Labels\n\nentity;label\nann;1,5\n\nbo;NA\n"))
    header, rows = table.split_header()
    assert header.cells == ["entity", "label"]
    assert [(row.line, row.cells) for row in rows] == [(4, ["ann", "1,5"]), (6, ["bo", "NA"])]


@pytest.mark.parametrize("twin", ["Zoe\u0308 Li", "Zo\xeb\xa0Li", "\u200bZoë Li", "\uff3aoë Li"])
def test_names_that_look_the_same_stay_apart_with_a_warning(tmp_path, twin):
    with pytest.warns(UserWarning, match="look alike"):
        kg = load(tmp_path, f"{CLEAN}{twin},knows,7\n")
    assert kg.entities.index(twin) != kg.entities.index("Zoë Li")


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


@pytest.mark.parametrize("name", ["Dog", "ex:Dog", f"<{EX}Dog>", EX + "Dog"])
def test_table_that_misses_the_rdf_beside_it_is_warned_of(tmp_path, name):
    ontology = write(tmp_path, PREFIXES + "ex:Dog ex:under ex:Animal .", "a.ttl")
    with warnings.catch_warnings(record=True, action="always") as caught:
        kg = KnowledgeGraph.load(ontology, write(tmp_path, f"rex\tis\t{name}\n", "a.tsv"))
    is_joined = name == EX + "Dog"
    assert len(kg.entities) == (3 if is_joined else 4)
    assert ["is not the RDF's" in str(w.message) for w in caught] == ([] if is_joined else [True])
