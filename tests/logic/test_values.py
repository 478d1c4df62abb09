"""Values compare by value, and say so where they have no order."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from graphattn import KnowledgeGraph, Rules
from graphattn.kg import Literal
from graphattn.kg.vocabulary import OWL

XSD = "http://www.w3.org/2001/XMLSchema#"


def typed(kind, *texts):
    return [Literal(text, XSD + kind) for text in texts]


def pairs(values, test):
    """The places of the values between which the test holds."""
    kg = KnowledgeGraph.from_triples((f"n{i}", "v", value) for i, value in enumerate(values))
    found = Rules().query(kg, f"v(X, A), v(Y, B), X \\= Y, {test}")
    return {(int(answer["X"][1:]), int(answer["Y"][1:])) for answer in found}


@pytest.mark.parametrize(
    "rising",
    [
        typed("date", "-0100-07-12", "-0063-09-23", "0001-01-01", "9999-12-31", "10000-01-01"),
        typed("gYear", "-0500", "0900", "12000"),
        typed("time", "09:00:00+02:00", "08:00:00Z", "07:00:00-03:00"),
        typed("duration", "-P1D", "PT9M", "PT10M", "P2D", "P1M", "P1Y"),
        typed("decimal", "0.1", "0.10000000000000000001", "9", "10"),
        typed("integer", str(2**63), str(2**63 + 1)),
        [*typed("integer", "2"), *typed("double", "2.5e0", "INF")],
        ["9,5", "10,5"],
        ["2020-01-31", "2020-02-01T10:00"],
    ],
)
def test_values_are_ordered_by_what_they_mean(rising):
    assert pairs(rising, "A < B") == {(i, j) for j in range(len(rising)) for i in range(j)}


@pytest.mark.parametrize(
    ("values", "same"),
    [
        (typed("dateTime", "2020-01-01T00:00:00Z", "2020-01-01T01:00:00+01:00"), True),
        (typed("duration", "PT1H", "PT60M"), True),
        (typed("decimal", "0.1", "0.10"), True),
        (typed("decimal", "0.1", "0.10000000000000000001"), False),
        (typed("dateTime", "2020-01-01T00:00:00Z", "2020-01-01T00:00:00"), False),
    ],
)
def test_equal_values_join(values, same):
    assert bool(pairs(values, "A = B")) == same


@pytest.mark.parametrize(
    "values",
    [
        typed("duration", "P1M", "P30D"),
        typed("dateTime", "2020-01-01T00:00:00Z", "2020-01-01T05:00:00"),
        [*typed("date", "2020-01-01"), 2019],
        [Literal("a", "http://example.org/unit"), Literal("b", "http://example.org/unit")],
        ["31/12/2019", "01/01/2020"],
        ["1,234", "999"],
    ],
)
def test_values_without_an_order_are_reported(values):
    with pytest.warns(UserWarning, match="have no order"):
        assert pairs(values, "A =< B") == set()


def test_a_date_beside_a_number_names_the_year_function():
    values = [*typed("gYear", "1950"), 1990]
    with pytest.warns(UserWarning, match=r"write year\(D\)"):
        assert pairs(values, "A < B") == set()
    assert len(pairs(values, "number(B), \\+ number(A), year(A) < B")) == 1


def test_random_moments_are_ordered_and_subtracted_as_python_does():
    rng, start = random.Random(0), datetime(1900, 2, 27, tzinfo=UTC)
    moments = [
        (start + timedelta(days=rng.choice([0, 1, 2, 36525]), minutes=rng.randrange(1440)))
        .astimezone(timezone(timedelta(minutes=30 * rng.randint(-24, 24))))
        for _ in range(25)
    ]  # fmt: skip
    values = typed("dateTime", *(moment.isoformat() for moment in moments))
    gaps = {(i, j): b - a for i, a in enumerate(moments) for j, b in enumerate(moments)}
    assert pairs(values, "A < B") == {pair for pair, gap in gaps.items() if gap > timedelta()}
    later = {pair for pair, gap in gaps.items() if gap > timedelta(hours=30)}
    assert pairs(values, 'A + "PT30H"^^xsd:duration < B') == later
    assert pairs(values, "seconds(B - A) > 30 * 3600") == later


def test_month_after_the_31st_ends_with_its_last_day():
    goal = 'D is "2024-01-31"^^xsd:date + "P1M"^^xsd:duration'
    assert Rules().query(KnowledgeGraph([], [], []), goal) == [
        {"D": typed("date", "2024-02-29")[0]}
    ]


def test_a_built_in_reads_the_literal_of_the_statement_that_bound_it():
    moments = typed("dateTime", "2021-01-01T04:00:00Z", "2020-12-31T23:00:00-05:00")
    rows = [("ann", "born", moments[0]), ("bo", "born", moments[1]), ("b", "age", 30)]
    kg = KnowledgeGraph.from_triples([*rows, ("a", "w", *typed("double", "3.0e1"))])
    rules = Rules.parse("since(X, D) :- born(X, D). later(X, N) :- age(X, A), N is A + 0.")
    facts = rules.infer(kg)

    def values(query):
        assert rules.query(kg, query) == facts.query(query)
        return [each["V"] for each in facts.query(query)]

    assert values("since(ann, D), year(D, V)") == [2021]
    assert values("born(bo, D), since(ann, D), year(D, V)") == [2020]
    assert sorted(values("since(X, D), year(D, V)")) == [2020, 2021]
    assert values("age(_, A), w(_, A), datatype(A, V)") == [XSD + "integer"]
    assert values("w(_, A), age(_, A), datatype(A, V)") == [XSD + "double"]
    assert values("later(b, A), datatype(A, V)") == [XSD + "integer"]
    assert values("age(V, A), \\+ w(a, A)") == []
    assert values("w(V, 30)") == ["a"]
    assert facts.proof("bo", "since", moments[0]).given() == [rows[1]]


@pytest.mark.parametrize(
    ("turtle", "violations"),
    [
        (':z :n "5"^^xsd:int . :a :p "5"^^xsd:negativeInteger .', 1),
        (':a :p "5"^^xsd:int, "5"^^xsd:negativeInteger .', 1),
        (':a :p "1e3"^^xsd:integer .', 1),
        (':a :p "0g"^^xsd:hexBinary .', 1),
        (':p a owl:FunctionalProperty . :a :p "0f"^^xsd:hexBinary, "0F"^^xsd:hexBinary .', 0),
    ],
)
def test_a_literal_is_held_to_its_own_datatype(turtle, violations, tmp_path):
    head = f"@prefix : <urn:x:> . @prefix xsd: <{XSD}> . @prefix owl: <{OWL}> . "
    (tmp_path / "kg.ttl").write_text(head + turtle)
    kg = KnowledgeGraph.load(tmp_path / "kg.ttl")
    assert len(Rules.from_ontology(kg).infer(kg).violations) == violations


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ("X is floor(20 / 60 * 24)", 8),
        ("X is floor(1 / 3 * 3)", 1),
        ("X is sign(1 / 3 * 3 - 1)", 0),
        ("Y is 1 / 3, X is floor(Y * 3)", 1),
        ("X is (2 / 3) ** 2 * 9", 4),
        ("X is 1 / 3", 1 / 3),
        ("X is -7 // 2", -3),
        ("X is round(-2.5)", -3),
    ],
)
def test_quotients_are_exact(goal, expected):
    assert Rules().query(None, goal)[0]["X"] == expected


def test_a_name_is_made_from_a_name_and_a_number():
    assert Rules.parse("p(a1). r :- atom_concat(a, 1, X), p(X).").infer().truth("r") == 1


def test_a_double_is_shown_as_python_shows_it():
    kg = KnowledgeGraph.from_triples([("de", "area", *typed("double", "3.57114e+05"))])
    assert str(Rules().query(kg, "area(de, A)")[0]) == "A = 357114.0"
