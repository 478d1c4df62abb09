import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphattn import InputError, Rules
from graphattn.kg import Literal
from graphattn.logic import Atom, Comparison, Rule, Variable
from tests.logic.programs import random_program

XSD = "http://www.w3.org/2001/XMLSchema#"
X, Y = Variable("X"), Variable("Y")
CLEAN = """@prefix ex: <http://example.org/> .
% Who is who
0.9 :: ex:knows(X, 'São Paulo') :- name(X, "Zoë").
t(0.25) :: lone(X) :- person(X), \\+ ex:knows(_, X).
"""


def test_every_form_is_read():
    rules = Rules.parse(
        r"""
        @prefix ex: <http://example.org/> .  /* two
        lines */
        ex:p(X, <http://a.b/c#d>) :- foaf:knows(X, 'it''s'), Person(X), not q(X).  % why
        0.9::q(ann).
        t(_) :: r :- age(X, Y), Y >= -2.5e3, Y != 7, \+(q(X)).
        :- born(X, "2020-01-01"^^xsd:date), label(X, "a\tb"@en-GB).
        """
    )
    assert list(rules) == [
        Rule(
            Atom("http://example.org/p", (X, "http://a.b/c#d")),
            (Atom("foaf:knows", (X, "it's")), Atom("Person", (X,)), Atom("q", (X,), negated=True)),
        ),
        Rule(Atom("q", ("ann",)), weight=0.9),
        Rule(
            Atom("r"),
            (
                Atom("age", (X, Y)),
                Comparison(Y, ">=", Literal("-2.5e3", XSD + "double")),
                Comparison(Y, "\\=", Literal("7", XSD + "integer")),
                Atom("q", (X,), negated=True),
            ),
            weight=0.5,
            learned=True,
        ),
        Rule(
            None,
            (
                Atom("born", (X, Literal("2020-01-01", "xsd:date"))),
                Atom("label", (X, Literal("a\tb", language="en-GB"))),
            ),
        ),
    ]


def test_spaces_are_optional():
    tight = Rules.parse("@prefix :<http://e/>.0.5:::p(X):-q(X,Y),X<Y,Y>3,\\+r(X).s:-:p(a).")
    loose = "0.5 :: <http://e/p>(X) :- q(X, Y), X < Y, Y > 3, \\+ r(X). s :- <http://e/p>(a)."
    assert tight == Rules.parse(loose)


def test_printing_gives_back_clean_text():
    assert str(Rules.parse(CLEAN)) == CLEAN.replace("% Who is who\n", "").rstrip()


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("/film/film/genre", "'/film/film/genre'"),
        ("_hypernym", "'_hypernym'"),
        ("007", "'007'"),
        ("not", "'not'"),
        ("it's", r"'it\'s'"),
        ("http://a.b/c", "<http://a.b/c>"),
        ("concept:city", "concept:city"),
    ],
)
def test_odd_names_are_quoted(name, printed):
    assert str(Rules([Rule(Atom(name, (name, name)))])) == f"{printed}({printed}, {printed})."


texts = st.text(st.characters()) | st.text("aZ_:/.-'\"\\%<> 0\n\u2019\u0301ex", max_size=6)
iris = texts.map("http://e/".__add__) | texts.map("ex:".__add__)


@given(texts | iris, texts | iris, texts, st.floats(0, 1), st.booleans())
def test_any_name_survives_printing(predicate, name, text, weight, learned):
    body = (Atom(predicate, (X, name)), Atom(name), Comparison(name, "\\=", Literal(text)))
    rule = Rule(Atom(f"{predicate}2", (X,)), body, weight=weight, learned=learned)
    rules = Rules([rule], prefixes={"ex": "http://e/"})
    assert Rules.parse(str(rules).encode().decode()) == rules


@pytest.mark.parametrize("seed", range(5))
def test_random_programs_survive_saving(seed, tmp_path):
    _, rules = random_program(seed, weighted=True)
    rules.save(tmp_path / "rules.pl")
    assert Rules.load(tmp_path / "rules.pl") == rules


@given(st.text(" \n(),.:-\\+'\"%<>=@_Xpt019", max_size=25))
def test_any_text_is_read_or_refused_with_a_place(text):
    try:
        outcome = Rules.parse(text)
    except InputError as error:
        outcome = str(error)
    if isinstance(outcome, Rules):
        assert Rules.parse(str(outcome)) == outcome
    else:
        assert re.match(r"line \d+, column \d+: ", outcome)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p(a).\nq(X) :- p(X) r(X).", r"line 2, column 14: expected ',' or '\.', but found 'r'"),
        ("p(a)\nq(b).", "line 2, column 1: .* full stop"),
        ("q(X) :- p(X)", "line 1, column 13: .* the end of the text.* full stop"),
        ("q(X) ; r(X) :- p(X).", "column 1: .* one head"),
        ("q(X) <- p(X).", "spelled ':-'"),
        ("q(X) :\u2013 p(X).", "spelled ':-'"),
        ("# note\np(a).", "starts with %"),
        ("p(a). /* note", "never closed"),
        ("p(f(a)).", "do not nest"),
        ("p('New York).", "not closed"),
        ("has-part(a, b).", "Quote a name"),
        ("p(X) :- citizen of(X, _).", "name that has a space"),
        ("p(X) :- in(X, New York City).", "name that has a space"),
        ("q(Y) :- p(X), Y = X + 1.", "no arithmetic. Write 'is'"),
        ("q(?x) :- p(?x).", "with a capital"),
        (r"p('a\d').", r"column 3: \\d is not an escape"),
        ("1.5 :: p(a).", "between 0 and 1, but this one is 1.5"),
        ("w(0.5) :: p(a).", r"or t\(0.5\)"),
        ("t(0.5) :: :- p(X).", "cannot be learned"),
        ("q(X) :- p(X), Y.", "Y is a variable"),
        ("p(" + "a, " * 64 + "a).", "the limit is 64"),
        ("p :- " + "q, " * 1000 + "q.", "1,001 conditions; the limit is 1,000"),
    ],
)
def test_mistakes_are_located_and_explained(text, message):
    with pytest.raises(InputError, match=message):
        Rules.parse(text)


@pytest.mark.parametrize(
    ("text", "variable"),
    [
        ("p(X, Who) :- q(X).", "Who"),
        ("p(X) :- q(X), \\+ r(X, Y).", "Y"),
        ("p(X) :- q(X), Z > 3.", "Z"),
        ("p(X) :- q(Y), X \\= Y.", "X"),
        ("p(_) :- q(X).", "_"),
        ("p(X) :- q(X), X = _.", "_"),
        ("p(Ann).", "Ann"),
        (":- \\+ q(X).", "X"),
    ],
)
def test_unsafe_variable_is_named(text, variable):
    with pytest.raises(InputError, match=f"variable {variable} is unsafe"):
        Rules.parse(text)


def test_negation_through_recursion_prints_the_cycle():
    text = "a(X) :- b(X).\nb(X) :- n(X), \\+ c(X).\nc(X) :- a(X)."
    with pytest.raises(InputError, match=r"line 2, column 18: .*b -> \\\+ c -> a -> b"):
        Rules.parse(text)


def test_adding_rules_checks_them_together():
    first = Rules.parse("a(X) :- n(X), \\+ b(X).")
    assert [str(rule) for rule in first + "c(X) :- a(X)."] == [str(first), "c(X) :- a(X)."]
    with pytest.raises(InputError, match="negation runs through recursion"):
        first + Rules.parse("b(X) :- a(X).")


def test_two_files_may_give_one_prefix_two_meanings():
    both = Rules.parse("@prefix ex: <http://a/> . ex:p.") + "@prefix ex: <http://b/> . ex:p."
    assert [rule.head.predicate for rule in Rules.parse(str(both))] == ["http://a/p", "http://b/p"]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.replace(" :- ", "\u00a0:-\t").encode(),
        re.sub('"(.*)"', "\u201c\\1\u201d", re.sub("'(.*)'", "\u2018\\1\u2019", CLEAN)).encode(),
    ],
    ids=["bom", "crlf", "cr", "utf-16", "utf-16-bare", "no-break-space", "curly-quotes"],
)
def test_file_as_people_save_it_reads_like_a_clean_one(saved, tmp_path):
    (tmp_path / "rules.pl").write_bytes(saved)
    assert Rules.load(tmp_path / "rules.pl") == Rules.parse(CLEAN)


def test_errors_in_a_file_name_it(tmp_path):
    path = tmp_path / "family.pl"
    path.write_text("p(a).\r\nq(X) :- p(X,).")
    with pytest.raises(InputError, match=r"family\.pl:2:13: expected a name"):
        Rules.load(path)
    path.write_bytes(CLEAN.encode("cp1252"))
    with pytest.warns(UserWarning, match=r"family\.pl: read as .*São Paulo"):
        assert Rules.load(path) == Rules.parse(CLEAN)


def test_reading_rules_loads_neither_torch_nor_numba():
    code = (
        "import sys, graphattn; graphattn.Rules.parse('p(a).');"
        "print({'torch', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
