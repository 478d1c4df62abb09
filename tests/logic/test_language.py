"""Arithmetic, aggregates, tables, ``;``, ``rdf/3`` and the built-ins."""

import random
import re

import pytest
import torch

from graphattn import InputError, KnowledgeGraph, RuleLayer, Rules
from graphattn.kg import Literal
from graphattn.logic import Comparison, Variable
from tests.logic.computing_programs import DERIVED, clingo_model, computing_program, model
from tests.logic.programs import IGNORE_SINGLETONS

SHOP = KnowledgeGraph.from_triples(
    [
        *((name, "a", "person") for name in ("ann", "bo", "cy")),
        *(("ann", "owns", thing) for thing in ("car", "van", "hat")),
        ("bo", "owns", "hat"),
        ("car", "costs", 100),
        ("van", "costs", 100),
        ("hat", "costs", 7),
        ("hat", "weight", 0),
        ("ann", "name", Literal("Ann Lee")),
    ]
)


def answers(rules, query, kg=SHOP):
    return [tuple(answer.values()) for answer in Rules.parse(rules).infer(kg).query(query)]


@IGNORE_SINGLETONS
@pytest.mark.parametrize("seed", range(60))
def test_random_programs_that_compute_equal_clingo(seed):
    pytest.importorskip("clingo")
    kg, rules, text = computing_program(seed)
    expected = {atom for atom in clingo_model(text) if atom[0] in DERIVED}
    assert model(rules.infer(kg), {n: len(types) for n, types in DERIVED.items()}) == expected
    assert Rules.parse(str(rules)) == rules


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("seed", range(5))
def test_tabled_paths_equal_the_best_of_clingos(seed, mode):
    pytest.importorskip("clingo")
    rng = random.Random(seed)
    pairs = [rng.sample(range(7), 2) for _ in range(14)]
    pairs = map(sorted, pairs) if mode == "max" else pairs  # A cycle has no longest path.
    roads = "".join(f"road(n{a}, n{b}, {rng.randint(1, 9)})." for a, b in pairs)
    path = "path(X, Y, D) :- road(X, Y, D). path(X, Z, D) :- path(X, Y, A), road(Y, Z, B), D "
    facts = Rules.parse(f":- table path(_, _, {mode}). {roads} {path} is A + B.").infer(SHOP)
    best = f"best(X, Y, D) :- path(X, Y, _), D = #{mode}{{E : path(X, Y, E)}}."
    expected = clingo_model(f"{roads} {path} = A + B, D < 70. {best}")
    assert model(facts, {"path": 3}) == {("path", *a[1:]) for a in expected if a[0] == "best"}


@pytest.mark.parametrize("seed", range(5))
def test_variable_predicates_equal_clingo(seed):
    pytest.importorskip("clingo")
    rng, names, relations = random.Random(seed), ["a1", "a2", "a3", "a4"], ["p", "q", "r"]
    rows = [(rng.choice(names), relation, rng.choice(names)) for relation in relations * 2]
    rows += [(rng.choice(relations), link, rng.choice(relations)) for link in ("below", "opposite")]
    rules = """
        rdf(X, Q, Y) :- rdf(P, below, Q), rdf(X, P, Y).
        rdf(Y, Q, X) :- rdf(P, opposite, Q), rdf(X, P, Y).
    """
    expected = clingo_model(rules + "".join(f"rdf({h}, {r}, {t})." for h, r, t in rows))
    assert (
        model(Rules.parse(rules).infer(KnowledgeGraph.from_triples(rows)), {"rdf": 3}) == expected
    )


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("2 + 3 * 4", 14),
        ("10-3-2", 5),
        ("2 ** 3 ** 2", 512),
        ("7 / 2", 3.5),
        ("6 / 2", 3),
        ("-7 // 2", -3),
        ("-7 div 2", -4),
        ("-7 mod 2", 1),
        ("-7 rem 2", -1),
        ("0.1 + 0.2", 0.3),
        ("1 / 3", 1 / 3),
        ("2 ** 70 + 1", 2**70 + 1),
        ("round(2.5) + floor(-0.5)", 2),
        ("max(1, 2.5) * sqrt(16)", 10),
        ("- (1 - 3)", 2),
    ],
)
def test_arithmetic_is_prologs(expression, value):
    assert answers(f"r(X) :- X is {expression}.", "r(X)") == [(value,)]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("count", [("ann", 3), ("bo", 1), ("cy", 0)]),
        ("sum(C)", [("ann", 207), ("bo", 7), ("cy", 0)]),
        ("sum(2 * C)", [("ann", 414), ("bo", 14), ("cy", 0)]),
        ("mean(C)", [("ann", 69), ("bo", 7)]),
        ("min(C)", [("ann", 7), ("bo", 7)]),
        ("max(C)", [("ann", 100), ("bo", 7)]),
    ],
)
@IGNORE_SINGLETONS
def test_aggregate_runs_over_distinct_bindings(template, expected):
    rule = f"worth(P, S) :- person(P), aggregate_all({template}, (owns(P, T), costs(T, C)), S)."
    assert answers(rule, "worth(P, S)") == expected


def test_solution_of_two_alternatives_counts_once():
    assert answers("", "aggregate_all(count, (owns(ann, T) ; owns(bo, T)), N)") == [(3,)]


def test_proof_shows_the_computation_and_what_was_summed():
    rules = Rules.parse("tax(P, T) :- person(P), aggregate_all(count, owns(P, _), N), T is 5 * N.")
    assert str(rules.infer(SHOP).proof("bo", "tax", 5)).splitlines()[1:] == [
        "|- person(bo)  [given]",
        "|- aggregate_all(count, owns(bo, _), 1)",
        "|- owns(bo, hat)  [given]",
        "`- 5 is 5 * 1",
    ]


def test_variable_predicate_reads_relations_attributes_and_classes():
    assert answers("about(P, O) :- rdf(bo, P, O).", "about(P, O)") == [
        ("a", "person"),
        ("owns", "hat"),
    ]
    degree = "degree(X, N) :- person(X), aggregate_all(count, rdf(X, _, _), N)."
    assert answers(degree, "degree(X, N)") == [("ann", 5), ("bo", 2), ("cy", 1)]


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ("name(ann, N), string_length(N, R)", [7]),
        ("name(ann, N), string_upper(N, R)", [Literal("ANN LEE")]),
        ('name(ann, N), string_concat("Dr ", N, R)', [Literal("Dr Ann Lee")]),
        ("name(ann, N), sub_string(N, _, 3, 0, R)", [Literal("Lee")]),
        ('name(R, N), starts_with(N, "Ann"), \\+ contains(N, "x")', ["ann"]),
        ("owns(bo, T), atom_concat(T, s, R)", ["hats"]),
        ("between(1, 3, R)", [1, 2, 3]),
        ("atom_number('12', R)", [12]),
        ('year("-0044-03-15"^^xsd:date, R)', [-44]),
        ('R is weekday("2024-02-29"^^xsd:date)', [4]),
        ('R is days("2024-03-01"^^xsd:date - "2023-03-01"^^xsd:date)', [366]),
    ],
)
def test_built_ins(goal, expected):
    assert [answer["R"] for answer in Rules().query(SHOP, goal)] == expected


def test_relation_or_head_wins_over_a_built_in():
    kg = KnowledgeGraph.from_triples([("nile", "length", 6650), ("nile", "a", "river")])
    assert answers("", "river(X), length(X, L)", kg) == [("nile", 6650)]
    assert answers("year(X, 3) :- river(X).", "river(X), year(X, Y)", kg) == [("nile", 3)]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("d(T, D) :- costs(T, C), weight(T, W), D is C / W.", "C = 7, W = 0 .* division by zero"),
        ("d(X, D) :- name(X, N), D is N + 1.", 'N = "Ann Lee" .* number, but got text'),
        ("d(X, S) :- person(X), aggregate_all(sum(N), name(X, N), S).", "X = ann .* got text"),
    ],
)
def test_failed_computation_names_the_rule_and_the_binding(rule, message):
    with pytest.raises(InputError, match=f"line 1, .*{message}.*{re.escape(rule)}"):
        Rules.parse(rule).infer(SHOP)


def test_condition_before_a_division_protects_it():
    assert answers("d(T, D) :- weight(T, W), W > 0, D is 1 / W.", "d(T, D)") == []
    assert answers("d(T, D) :- weight(T, W), owns(cy, T), D is 1 / W.", "d(T, D)") == []


@pytest.mark.parametrize("step", ["M is N + 1", "atom_concat(N, x, M)", "M is N * N + 2"])
def test_endless_recursion_stops_with_its_rule(step):
    rule = f"n(M) :- n(N), {step}."
    with pytest.raises(InputError, match=f"line 2, .*{re.escape(rule)}"):
        Rules.parse(f"n(0).\n{rule}").infer(SHOP, max_size=2000)


def test_aggregate_through_recursion_is_refused():
    with pytest.raises(InputError, match="an aggregate runs through recursion"):
        Rules.parse("p(X, N) :- person(X), aggregate_all(count, p(_, _), N).")


def test_aggregate_of_uncertain_facts_is_refused():
    rules = Rules.parse("0.5 :: owns(cy, car). n(N) :- aggregate_all(count, owns(_, _), N).")
    with pytest.raises(InputError, match="not certain"):
        rules.infer(SHOP)


def test_layer_reads_a_rule_that_computes_as_infer_does():
    rule = "0.5 :: rich(X) :- person(X), aggregate_all(count, owns(X, _), N), (N > 2 ; lucky(X))."
    x = torch.zeros(len(SHOP.entities), 1)
    x[SHOP.entities.index("bo")] = 0.4
    y = RuleLayer(rule, SHOP, ["lucky"], ["rich"])(x)[:, 0]
    rows = [SHOP.entities.index(name) for name in ("ann", "bo", "cy")]
    assert y[rows].tolist() == pytest.approx([0.5, 0.2, 0])


def test_rule_tells_what_it_reads_and_whether_it_is_monotonic():
    plain, negating, counting = rules = Rules.parse(r"""
        p(X) :- (a(X) ; b(X, Y), Y > 1).
        q(X) :- a(X), \+ c(X).
        r(N) :- aggregate_all(count, a(_), N).
    """)
    assert (plain.reads, counting.reads) == ({("a", 1), ("b", 2)}, {("a", 1)})
    assert [each.is_monotonic for each in (plain, negating, counting)] == [True, False, False]
    assert rules[:1].is_monotonic
    assert not (rules[:1] + ":- table p(min).").is_monotonic


def test_forall_holds_where_there_is_no_exception():
    rule = "thrifty(P) :- person(P), forall((owns(P, T), costs(T, C)), C < 10)."
    assert answers(rule, "thrifty(P)") == [("bo",), ("cy",)]
    assert answers("", "person(P), forall(owns(P, T), weight(T, _))") == [("bo",), ("cy",)]


def test_findall_points_to_aggregates():
    with pytest.raises(InputError, match=r"no lists.*aggregate_all"):
        Rules.parse("things(P, L) :- person(P), findall(T, owns(P, T), L).")


def test_comparison_takes_a_python_number():
    assert Comparison(Variable("X"), ">", 3) == Rules.parse("p(X) :- q(X), X > 3.")[0].body[1]
