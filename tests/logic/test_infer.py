import itertools
import pickle
import re

import pytest

from graphattn import InputError, KnowledgeGraph, Rules
from graphattn.kg import Literal
from graphattn.logic.engine.store import Store
from tests.logic.programs import DERIVED, IGNORE_SINGLETONS, brute_force, random_program, stated

pytestmark = IGNORE_SINGLETONS

EX = "http://example.org/"
XSD = "http://www.w3.org/2001/XMLSchema#"
PEOPLE = """
@prefix ex: <http://example.org/> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
ex:ann a ex:Person ; ex:parent ex:bo, ex:di ; ex:age 70 ; ex:name "Ann" ; ex:retired true .
ex:bo a ex:Person ; ex:parent ex:cy ; ex:age "40.0"^^xsd:double ; ex:name "Bob"@en .
ex:di a ex:Person ; ex:age "040"^^xsd:int ; ex:born "1985-03-01"^^xsd:date .
ex:cy a ex:Person ; ex:age 9 ; ex:born "2016-11-30"^^xsd:date .
"""
ANCESTORS = "ancestor(X, Y) :- parent(X, Y). ancestor(X, Z) :- parent(X, Y), ancestor(Y, Z)."


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    path = tmp_path_factory.mktemp("people") / "people.ttl"
    path.write_text(PEOPLE)
    return KnowledgeGraph.load(path)


def chain(length):
    return KnowledgeGraph.from_triples((f"n{i}", "next", f"n{i + 1}") for i in range(length))


def derived(facts):
    truths = {}
    for name, arity in DERIVED:
        query = f"{name}({', '.join('ABC'[:arity])})" if arity else name
        truths |= {(name, *answer.values()): answer.truth for answer in facts.query(query)}
    return truths


def who(facts, query):
    return sorted(answer["X"].removeprefix(EX) for answer in facts.query(query))


@pytest.mark.parametrize("seeds", [range(start, start + 50) for start in (0, 50, 100)], ids=str)
def test_random_programs_equal_clingo(seeds):
    clingo = pytest.importorskip("clingo")
    for seed in seeds:
        kg, rules = random_program(seed)
        text = str(rules).replace("\\+", "not").replace("\\=", "!=")
        control = clingo.Control(["--warn=none"])
        control.add(text + "".join(f"{name}({','.join(terms)})." for name, *terms in stated(kg)))
        control.ground()
        with control.solve(yield_=True) as models:
            atoms = next(iter(models)).symbols(atoms=True)
        expected = {
            (atom.name, *map(str, atom.arguments)): 1.0
            for atom in atoms
            if (atom.name, len(atom.arguments)) in DERIVED
        }
        assert derived(rules.infer(kg)) == expected, seed


@pytest.mark.parametrize("seed", range(30))
def test_weighted_programs_give_the_best_proof(seed):
    kg, rules = random_program(seed, weighted=True)
    truths = brute_force(rules, dict.fromkeys(stated(kg), 1.0))
    expected = {a: t for a, t in truths.items() if t > 0 and (a[0], len(a) - 1) in DERIVED}
    assert derived(rules.infer(kg, semiring="max-product")) == pytest.approx(expected)


def test_result_is_a_graph_that_keeps_the_old_ids(people):
    facts = Rules.parse(ANCESTORS + "root(X) :- Person(X), \\+ parent(_, X).").infer(people)
    assert list(facts.entities) == [*people.entities, "root"]
    assert list(facts.relations) == [*people.relations, "ancestor"]
    assert all(row in facts.triples.tolist() for row in people.triples.tolist())
    assert facts.num_derived == len(facts.triples) - len(people.triples) == 4 + 1
    assert facts.truth("ann", "root") == facts.truth("ann", "rdf:type", "root") == 1
    assert facts.truth("bo", "root") == facts.truth("cy", "ancestor", "ann") == 0


def test_one_term_may_be_spelled_in_several_ways(people):
    rules = Rules.parse(f"""
        ex:above(X, Y) :- <{EX}parent>(X, Y).
        above(X, Z) :- ex:parent(X, Y), '{EX}above'(Y, Z).
        top(X) :- above(X, ex:cy), rdf:type(X, 'Person').
    """)
    facts = rules.infer(people)
    assert facts.relations[-1] == EX + "above"
    assert who(facts, "top(X)") == ["ann", "bo"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("age(X, A), A > 39.5", ["ann", "bo", "di"]),
        ("age(X, A), A =< 9", ["cy"]),
        ("age(X, 40)", ["bo", "di"]),
        ("age(X, A), age(Y, A), X \\= Y", ["bo", "di"]),
        ("age(X, A), A =\\= 4e1", ["ann", "cy"]),
        ('born(X, D), D < "2000-01-01"^^xsd:date', ["di"]),
        ('born(X, "2016-11-30"^^xsd:date)', ["cy"]),
        ('name(X, "Ann")', ["ann"]),
        ("name(X, 'Ann')", ["ann"]),
        ('name(X, "Bob"@EN)', ["bo"]),
        ("retired(X, true)", ["ann"]),
        ("Person(X), \\+ parent(X, _), \\+ age(X, 9)", ["di"]),
        ("Y = X, parent(ann, Y), X \\= di", ["bo"]),
    ],
)
def test_queries_compare_literals_by_value(people, query, expected):
    assert who(Rules().infer(people), query) == expected


def test_moments_are_ordered_across_time_zones():
    moments = {"early": "2020-01-01T10:00:00+05:00", "late": "2020-01-01T06:00:00Z"}
    kg = KnowledgeGraph.from_triples(
        (name, "at", Literal(text, XSD + "dateTime")) for name, text in moments.items()
    )
    assert who(Rules().infer(kg), "at(X, A), at(_, B), A < B") == ["early"]


def test_numbers_in_a_table_are_names_that_can_be_ordered():
    rows = [("007", "height", "2600"), ("7", "height", "900"), ("007", "near", "7")]
    facts = Rules.parse("high(X) :- height(X, H), H > 2500.").infer(
        KnowledgeGraph.from_triples(rows)
    )
    assert who(facts, "high(X)") == who(facts, "near(X, 7)") == ["007"]
    assert who(facts, "near(X, Y), X \\= Y, X =:= Y") == ["007"]
    assert who(facts, "near(X, 007)") == []


def test_derived_attribute_keeps_the_spelling_of_its_source(people):
    facts = Rules.parse('years(X, A) :- age(X, A). mood(X, "fine") :- age(X, 9).').infer(people)
    rows = [
        (facts.entities[s], facts.properties[p], facts.literals[v]) for s, p, v in facts.attributes
    ]
    assert (EX + "bo", "years", Literal("40.0", XSD + "double")) in rows
    assert (EX + "di", "years", Literal("040", XSD + "int")) in rows
    assert (EX + "cy", "mood", Literal("fine")) in rows
    assert facts.query("years(cy, A)") == [{"A": 9}]
    assert facts.truth("cy", "years", 9) == 1


def test_facts_that_are_no_statements_can_still_be_asked_for(people):
    rules = Rules.parse("""
        aged(A, X) :- age(X, A).
        line(X, Y, Z) :- parent(X, Y), parent(Y, Z).
        any :- line(_, _, _).
    """)
    facts = rules.infer(people)
    assert facts.num_derived == 0
    assert who(facts, "aged(70, X)") == ["ann"]
    assert facts.truth("ann", "line", "bo", "cy") == 1
    assert (facts.query("any"), facts.query("\\+ any")) == ([{}], [])


def test_facts_in_the_rules_bring_new_entities(people):
    facts = Rules.parse(ANCESTORS + "0.5 :: parent(eve, ann).").infer(people)
    assert facts.entities[-1] == "eve"
    assert facts.truth("eve", "ancestor", "cy") == 0.5
    assert [answer.truth for answer in facts.query("ancestor(X, cy)")] == [1, 1, 0.5]


def test_triple_truth_and_min_truth(people):
    rules = Rules.parse(
        "0.5 :: near(X, Y) :- parent(X, Y). 0.5 :: far(X, Z) :- near(X, Y), near(Y, Z)."
    )
    facts = rules.infer(people)
    names = [facts.relations[relation] for relation in facts.triples[:, 1]]
    assert facts.triple_truth.tolist() == [{"near": 0.5, "far": 0.125}.get(n, 1) for n in names]
    strong = rules.infer(people, min_truth=0.5)
    assert (strong.num_derived, strong.truth("ann", "far", "cy")) == (3, 0.125)


def test_a_variable_class_reads_and_feeds_every_class():
    kg = KnowledgeGraph.from_triples([("rex", "a", "dog"), ("dog", "below", "pet")])
    rules = Rules.parse("""
        fed(X) :- pet(X).
        rdf:type(X, D) :- rdf:type(X, C), below(C, D).
        below(fed, happy).
    """)
    assert [a["C"] for a in rules.infer(kg).query("a(rex, C)")] == ["dog", "fed", "happy", "pet"]


def test_negation_through_another_spelling_is_found(people):
    with pytest.raises(InputError, match=r"odd -> \\\+ odd"):
        Rules.parse("ex:odd(X) :- Person(X), \\+ odd(X).").infer(people)
    with pytest.raises(InputError, match=r"parent -> \\\+ parent\."):
        Rules.parse("ex:parent(X, X) :- Person(X), \\+ parent(X, _).").infer(people)


def test_violations_come_with_witnesses(people):
    rules = Rules.parse(":- parent(X, Y), age(Y, A), A > 30.\n:- parent(X, X).")
    violations = rules.infer(people).violations
    assert [(v.constraint, v.witnesses) for v in violations] == [
        (rules[0], {"X": EX + "ann", "Y": EX + child, "A": 40}) for child in ("bo", "di")
    ]
    assert "parent(ann, bo)  [given]" in str(violations[0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p(X) :-\n  parnet(X, _).", "line 2, column 3: 'parnet' is not a relation.* 'parent'"),
        ("p(X) :- person(X).", "'person' is not a class.* Did you mean 'Person'"),
        ("kin(X) :- Person(X). p(X) :- Person(X), \\+ kni(X).", "Did you mean 'kin'"),
        ("p(X) :- parent(X).", "'parent' takes 2 arguments, not 1"),
        ("p(X) :- Person(X, _).", "'Person' takes 1 argument, not 2"),
        ("p(X) :- my:parent(X, _).", "prefix 'my:' is not declared"),
        ("p(X) :- ann(X).", "'ex:ann' is not a class"),
    ],
)
def test_unknown_predicate_is_explained(people, text, message):
    with pytest.raises(InputError, match=message):
        Rules.parse(text).infer(people)
    assert Rules.parse(text).infer(people, strict=False).query("p(X), \\+ Person(X)") == []


def test_ambiguous_name_lists_its_meanings():
    kg = KnowledgeGraph.from_triples([("a", "http://one/knows", "b"), ("a", "http://two/knows", 3)])
    with pytest.raises(InputError, match=r"ambiguous.*one/knows.*two/knows"):
        Rules.parse("p(X) :- knows(X, _).").infer(kg)


def test_likely_mistakes_are_warned_of(people):
    with pytest.warns(UserWarning, match="'anne' is not an entity.* 'ann'"):
        Rules.parse("p(X) :- parent(anne, X).").infer(people)
    with pytest.warns(UserWarning, match="Person is a variable"):
        Rules.parse("p(X) :- rdf:type(X, Person).").infer(people)


def test_question_with_an_unknown_name_is_refused(people):
    facts = Rules.parse(ANCESTORS).infer(people)
    with pytest.raises(InputError, match="Did you mean 'ann'"):
        facts.truth("anne", "ancestor", "cy")
    with pytest.raises(InputError, match="Did you mean 'ancestor'"):
        facts.query("ancestr(ann, X)")
    with pytest.raises(InputError, match="variable X is unsafe"):
        facts.query("\\+ ancestor(ann, X)")
    with pytest.raises(InputError, match="a name, a number or a Literal"):
        facts.truth(None, "ancestor", "cy")


@pytest.mark.parametrize(
    ("rule", "why"),
    [
        ("big(X, Y) :- next(X, _), next(Y, _).", "too many derived facts"),
        ("big(X) :- next(X, _), next(Y, _), next(Z, _), X @< Y, Y @< Z, Z @< X.", "combinations"),
    ],
)
def test_grounding_past_the_limit_is_refused_by_rule(rule, why):
    with pytest.raises(InputError, match=f"line 2, .*max_size=50,000 .*{why}.*{re.escape(rule)}"):
        Rules.parse(f"small(X) :- next(X, _).\n{rule}").infer(chain(1000), max_size=50_000)


@pytest.mark.parametrize(
    "body",
    [
        "in(_, X), in(_, X)",
        "in(X, C), in(Y, C), X \\= Y",
        "in(X, C), in(Y, C), in(Y, D), in(Z, D), X \\= Z",
        "in(X, C), in(Y, C), in(Y, D), in(Z, D), in(Z, E), in(_, E)",
        "in(X, _), in(_Y, _), in(_Z, _)",
    ],
)
def test_work_on_a_hub_is_linear(body, monkeypatch):
    kg = KnowledgeGraph.from_triples((f"n{i}", "in", f"c{i % 2}") for i in range(2000))
    work, read = [], Store.terms
    monkeypatch.setattr(Store, "terms", lambda *a: work.append(len(a[1])) or read(*a))
    assert Rules.parse(f"big(X) :- {body}.").infer(kg).num_derived in (2, 2000)
    assert sum(work) < 30 * 2000


def test_rule_with_hundreds_of_conditions_is_answered():
    body = ", ".join(f"next(X{i}, X{i + 1})" for i in range(307))
    facts = Rules.parse(f"far(X0, X307) :- {body}.").infer(chain(308))
    assert facts.query("far(X, Y)") == [{"X": "n0", "Y": "n307"}, {"X": "n1", "Y": "n308"}]


@pytest.mark.parametrize(
    ("text", "exponent"),
    [
        ("far(n0). far(Y) :- next(X, Y), far(X).", 1),
        ("next(X, Z) :- next(X, Y), next(Y, Z).", 2),
    ],
)
def test_work_on_a_chain_grows_like_the_result(text, exponent, monkeypatch):
    work, read = [], Store.terms

    def counting(store, facts, arity):
        work[-1] += len(facts)
        return read(store, facts, arity)

    monkeypatch.setattr(Store, "terms", counting)
    for length in (100, 400):
        work.append(0)
        assert Rules.parse(text).infer(chain(length)).num_derived >= length**exponent // 3
    assert work[1] < 1.5 * 4**exponent * work[0]


def test_long_weak_proof_does_not_underflow_to_false():
    facts = Rules.parse("far(n0). 0.001 :: far(Y) :- next(X, Y), far(X).").infer(chain(200))
    assert facts.truth("n200", "far") > 0


def test_facts_can_be_pickled(people):
    facts = pickle.loads(pickle.dumps(Rules.parse(ANCESTORS).infer(people)))
    assert who(facts, "ancestor(X, cy)") == ["ann", "bo"]


def test_empty_graph_takes_facts_from_the_rules():
    facts = Rules.parse(ANCESTORS + "parent(a, b). parent(b, c).").infer(KnowledgeGraph([], [], []))
    assert (len(facts.triples), facts.triple_truth.sum()) == (5, 5)


def test_constants_of_later_queries_rank_among_the_graphs_values():
    values = [-3, 0, 2.5, 10]
    facts = Rules().infer(KnowledgeGraph.from_triples([("a", "v", value) for value in values]))
    limits = [7, -9, 2.5, 8, 99, 6, 0.0, 100]
    for low, high in itertools.product(limits, repeat=2):
        found = facts.query(f"v(a, V), V > {low}, V =< {high}")
        assert [answer["V"] for answer in found] == [v for v in values if low < v <= high]
        assert bool(facts.query(f"{low} < {high}")) == (low < high)
