import contextlib
import itertools
import pickle
import random
import threading

import numpy as np
import pytest
import torch

from graphattn import InputError, KnowledgeGraph, RuleFunction, Rules
from graphattn.logic.probability import marginals, sampling
from graphattn.logic.probability.exact import Budget
from tests.logic.probabilistic_programs import by_problog, random_text, wide_text
from tests.logic.programs import IGNORE_SINGLETONS

pytestmark = IGNORE_SINGLETONS

NOTHING = KnowledgeGraph([], [], [])
WET = "0.5::rain. 0.5::sprinkler. wet :- rain. wet :- sprinkler. "
CALM = "0.4::calm(0). 0.7::calm(D) :- D > 0, E is D - 1, calm(E). "


def probabilities(text, **options):
    return Rules.parse(text).infer(**options).probabilities


def grid(size):
    """Whether one corner reaches the other, along edges that work both ways or not at all."""
    cells = list(itertools.product(range(size), repeat=2))
    pairs = [(a, b) for a in cells for b in cells if (b[0] - a[0], b[1] - a[1]) in ((0, 1), (1, 0))]
    text = "".join(f"0.5::edge(n{a[0]}_{a[1]}, n{b[0]}_{b[1]}). " for a, b in pairs)
    text += "at(n0_0). at(Y) :- at(X), (edge(X, Y) ; edge(Y, X)). "
    return text + f"query(at(n{size - 1}_{size - 1}))."


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_equal_problog(seed):
    is_small = seed % 2
    text = random_text(seed, rules_per_head=1 if is_small else 2)
    rules, expected = Rules.parse(text), by_problog(text)
    assert Rules.parse(str(rules)) == rules
    if expected is None:
        with pytest.raises(InputError, match="evidence has probability 0"):
            rules.infer()
        return
    facts = rules.infer()
    assert facts.probabilities == pytest.approx(expected, abs=1e-9)
    assert facts.num_approximate == 0
    if is_small:
        assert probabilities(text, semiring="top-k", k=500) == pytest.approx(expected, abs=1e-9)
    for k in (1, 8):
        bounds = rules.infer(semiring="top-k", k=k)
        for atom, bound in bounds.probabilities.items():
            assert bound <= expected[atom] + 1e-9
            assert atom in bounds.approximate or bound == pytest.approx(expected[atom])


@pytest.mark.parametrize(("seed", "size"), [(0, 20), (1, 20), (2, 200)])
def test_wide_programs_equal_problog(seed, size):
    facts = Rules.parse(text := wide_text(seed, size)).infer()
    assert facts.probabilities == pytest.approx(by_problog(text), abs=1e-9)
    assert facts.approximate == []


@pytest.mark.parametrize("seed", range(50, 54))
def test_diagrams_that_are_built_forward_give_the_same(seed, monkeypatch):
    rules = Rules.parse(wide_text(seed, 8))
    expected = rules.infer().probabilities
    nothing = np.empty((0, 3), int), np.arange(0), 10**6
    monkeypatch.setattr("graphattn.logic.probability.exact._compile", lambda *_: nothing)
    assert rules.infer().probabilities == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", range(40, 50))
def test_conjunctive_queries_equal_problog(seed):
    text = random_text(seed, evidence=False) + "evidence(f(a), false)." * (seed % 2)
    rules = Rules.parse(text)
    facts = rules.infer()
    for query in ["p(X)", "q(X, _)", "r(X), \\+ q(X, _)", "p(X), (u(X) ; r(X))", "X = a, \\+ s"]:
        found = by_problog(f"{text} ask(X) :- {query}. query(ask(_)).")
        expected = {atom[4:-1]: p for atom, p in found.items() if "ask" in atom and p > 1e-12}
        for answers in (facts.query(query), rules.query(NOTHING, query)):
            assert {each["X"]: each.truth for each in answers} == pytest.approx(expected), query


@pytest.mark.parametrize(
    "text",
    [
        WET + "twice :- rain, rain. query(wet). query(twice). query(\\+ wet).",
        WET + "evidence(wet). query(rain).",
        WET + "evidence(wet, true). evidence(\\+ rain). query(sprinkler).",
        "0.2::a. 0.6::c. q :- \\+ c, c, a. query(q).",
        "0.5::a. 0.5::a. 0.5::b :- true. 0.5::b :- fail. query(a). query(b).",
        "1/6::die(1); 1/6::die(2); 1/6::die(3); 1/2::die(4). odd :- die(X), 1 =:= X mod 2. "
        "query(odd). query(die(_)). query(die(9)).",
        "0.3::sunny; 0.5::cloudy. neither :- \\+ sunny, not(cloudy). both :- sunny, cloudy. "
        "query(neither). query(both).",
        "n(1). n(2). 0.5::a :- n(_). 0.5::b :- n(X), (X > 0 ; X > 1). query(a). query(b).",
        "n(2). n(4). P::a(N) :- n(N), P is 1 / N. query(a(N)) :- n(N).",
        "n(1). n(2). 0.4::a(N) :- n(N). evidence(a(N), false) :- n(N), N > 1. query(a(_)).",
        "0.5::likes('New York', 7). query(likes(X, Y)).",
        "0.5::on(true). 0.3::on(false). query(on(_)).",
        "0.5::root(X) :- X is sqrt(0.25). query(root(_)).",
        "weight(skis, 6). 1/W::pack(I) :- weight(I, W). query(pack(skis)).",
        "w(a, 0.2). P::x(Weight1); 1-P::y(Weight1) :- w(Weight1, P). z :- x(a); y(a). query(z).",
        "w(0.2). w(0.6). (P/2)::a :- w(P). query(a).",
        "d(x). 0.3::a. 0.3::b(x). c(X) :- d(X), \\+ (a ; b(X)). query(c(x)).",
        "n(1). n(2). n(3). 0.4::b(N) :- n(N). top(N) :- b(N), \\+ (b(M), M > N). query(top(_)).",
        "0.5::b(2). 0.5::b(3). d(0). d(N) :- d(M), M < 3, N is M + 1, \\+ (b(K), K =:= N). "
        "query(d(_)).",
        "a. b. c :- forall(a, b). query(c).",
        CALM + "query(calm(3)).",
        CALM + "query(calm(D)) :- between(1, 4, D). evidence(calm(5), false).",
        "0.5::heads(C). both :- heads(c1), heads(c2). query(both).",
        "0.6::heads(_). same(C) :- heads(C), heads(C). query(same(a)). query(heads(7)).",
        "0.5::h(C). a :- \\+ h(c1). b :- a, h(c2). c :- \\+ b, h(c3). query(c).",
        "0.3::h(C); 0.6::t(C). x :- h(a), t(a). y :- h(a), t(b). query(x). query(y).",
        "0.2::off(N). e(a, b). e(b, c). e(c, a). r(a). r(Y) :- r(X), e(X, Y), \\+ off(Y). "
        "query(r(_)).",
        "0.5::w(sun, 0); 0.5::w(rain, 0). query(w(_, 4)). evidence(w(sun, 2)). "
        "0.6::w(sun, T); 0.4::w(rain, T) :- T > 0, S is T - 1, w(sun, S). "
        "0.2::w(sun, T); 0.8::w(rain, T) :- T > 0, S is T - 1, w(rain, S).",
        "P::coin(P). twice(X, Y) :- Y is 2 * X. a :- twice(0.2, P), coin(P). query(a).",
        "0.5::h(C). c(a). c(b). none :- \\+ (c(X), h(X)). "
        "all(N) :- \\+ (between(1, N, X), \\+ h(X)). "
        "query(none). query(all(3)).",
        "0.5::h(C). some(N) :- between(1, N, X), h(X). query(some(3)).",
        "0.5::next(T, S) :- succ(T, S). a :- next(3, S), next(S, 5). query(a).",
        "0.1::unused(X). 0.5::a. query(a).",
        grid(3),
    ],
)
def test_programs_as_people_write_them_equal_problog(text):
    assert probabilities(text) == pytest.approx(by_problog(text), abs=1e-9)
    assert Rules.parse(str(Rules.parse(text))) == Rules.parse(text)


def test_a_built_in_waits_for_a_caller_unless_it_may_be_a_relation():
    kg = KnowledgeGraph.from_triples([("film", "reels", 2)])
    rules = Rules.parse("upto(N, X) :- between(1, N, X). reel(F, X) :- reels(F, N), upto(N, X).")
    assert rules.query(kg, "reel(film, X)") == [{"X": 1}, {"X": 2}]
    with pytest.raises(InputError, match="variable N is unsafe"):
        rules[:1].infer(kg)
    with pytest.raises(InputError, match="'year' is not a relation"):
        Rules.parse("old(F) :- year(F, Y), Y < 1950.").infer(kg)


def test_top_k_refuses_evidence_that_underflows():
    rules = """0.5::a. 0.01::click(D) :- between(1, 160, D), a.
        evidence(click(D)) :- between(1, 160, D). query(a)."""
    with pytest.raises(InputError, match="too unlikely for 'top-k'"):
        Rules.parse(rules).infer(semiring="top-k")


def test_a_later_query_or_a_layer_can_be_the_caller():
    assert Rules.parse(CALM).query(None, "calm(3)")[0].truth == pytest.approx(0.1372)
    facts = Rules.parse(CALM + "query(calm(1)).").infer()
    assert facts.truth(3, "calm") == facts.query("calm(3)")[0].truth == pytest.approx(0.1372)
    assert str(facts.proof(1, "calm")).splitlines()[1:3] == ["|- 1 > 0", "|- 0 is 1 - 1"]
    function = RuleFunction(CALM, {}, {"calm": [0, 3]})
    assert function()["calm"].tolist() == pytest.approx([0.4, 0.1372])
    counting = Rules.parse(
        "e(a, b). e(a, c). e(b, c). n(X, N) :- aggregate_all(count, e(X, _), N). m(N) :- n(a, N)."
    )
    assert counting.query(None, "m(N)") == [{"N": 2}]


def test_a_proposition_needs_no_graph_and_no_subject():
    rules = Rules.parse("0.5::rain. 0.5::hose. wet :- rain; hose.")
    facts = rules.infer()
    assert facts.truth("wet") == facts.proof("wet").truth == 0.75
    assert not facts.is_approximate("wet")
    assert rules.query(None, "wet")[0].truth == 0.75


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.6::a; 0.5::b.", "annotated disjunction add up to 1.1"),
        ("w(0.7). P::a; P::b :- w(P).", "annotated disjunction add up to 1.4"),
        ("a; 0.5::b.", "one head, unless each has a weight"),
        ("w(2). P::a :- w(P).", "between 0 and 1, but it is 2"),
        ("w(2). P::a :- w(_).", "nothing gives the weight P a value"),
        ("1/0::a.", "a weight is a number"),
        ("w(1). t(1-P)::a :- w(P).", "a weight is a number"),
        ("w(1). 1-P::a :- w(_).", "variable P is unsafe"),
        ("0.6::heads(_).", r"non-ground probabilistic fact .* p\(X\) :- thing\(X\)\.$"),
        ("a(0). 0.5::a(T) :- S is T - 1, a(S).", r"between\(0, 9, T\)"),
        ("0.5::h(C). a :- h(_).", "variable _ is unsafe"),
        ("0.5::h(C). query(h(X)).", "variable X is unsafe"),
        ("a(1). n(N) :- aggregate(count, a(_), N).", "Write aggregate_all"),
        ("0.5::a([1, 2]).", "no lists"),
        ("0.5::a(f(1)).", "do not nest"),
        ("b. a :- b, !.", "no cut"),
        ("b. 0.5::\\+a :- b.", "head cannot be negated"),
        ("0.5::a. query(b).", "'b' is not .* the head of a rule"),
        ("0.5::a(1). evidence(a(X), true).", "variable X is unsafe"),
        ("0.5::a. evidence(a). evidence(a, false).", "evidence has probability 0"),
        ("a. evidence(a, false).", "evidence has probability 0"),
    ],
)
def test_other_programs_are_refused_by_name(text, message):
    with pytest.raises(InputError, match=message):
        probabilities(text)


def test_a_relation_may_still_be_called_query_or_evidence():
    rules = Rules.parse("evidence(a, b). 'query'(a). query(X) :- evidence(_, X).")
    assert len(rules) == 3
    assert Rules.parse(str(rules)) == rules


def test_each_semiring_gives_its_own_number():
    text = WET + "0.8::q :- wet, rain. query(q)."
    expected = {"exact": 0.4, "top-k": 0.4, "max-product": 0.2, "max-min": 0.5, "noisy-or": 0.3}
    found = {name: probabilities(text, semiring=name)["q"] for name in expected}
    assert found == pytest.approx(expected)
    with pytest.raises(InputError, match="support itself"):
        probabilities(grid(2), semiring="noisy-or")
    with pytest.raises(InputError, match="evidence conditions probabilities"):
        probabilities(text + " evidence(wet).", semiring="max-product")
    with pytest.raises(InputError, match="k counts the proofs of semiring='top-k'"):
        probabilities(text, k=2)


def test_top_k_keeps_the_likeliest_proofs():
    text = "0.2::a. 0.6::a. 0.5::a. query(a)."
    found = [probabilities(text, semiring="top-k", k=k)["a"] for k in (1, 2, 3)]
    assert found == pytest.approx([0.6, 0.8, 0.84])


def test_what_holds_in_no_world_is_no_triple_no_answer_and_no_violation():
    facts = Rules.parse("0.5::on(a); 0.5::off(a). odd(X) :- on(X), off(X). :- odd(X).").infer()
    assert (facts.num_derived, facts.query("odd(X)"), facts.violations) == (2, [], [])
    with pytest.raises(InputError, match="no proof"):
        facts.proof("a", "odd")


def test_proofs_and_violations_show_the_probability():
    facts = pickle.loads(pickle.dumps(Rules.parse(WET + ":- wet.").infer()))
    assert facts.violations[0].truth == 0.75
    assert str(facts.query("wet")[0].proofs[0]).startswith("wet  [truth 0.75, by wet :- rain.]")


def test_a_fact_past_the_budget_is_a_marked_estimate(monkeypatch):
    rules = Rules.parse(grid(4) + WET + "twice :- wet, wet. query(twice).")
    exact = rules.infer().truth("n3_3", "at")
    monkeypatch.setattr(marginals, "BUDGET", Budget(each=1000, total=10_000))
    facts = rules.infer()
    assert facts.truth("n3_3", "at") == pytest.approx(exact, abs=0.005)
    assert facts.is_approximate("n3_3", "at")
    assert (facts.approximate, facts.probabilities["twice"]) == (["at(n3_3)"], 0.75)
    (answer,) = facts.query("at(n3_3)")
    assert "approximate" in str(answer)
    assert "approximate" in str(answer.proofs[0]).splitlines()[0]


def test_independent_proofs_need_no_budget(monkeypatch):
    monkeypatch.setattr(marginals, "BUDGET", Budget(each=0, total=0))
    kg = KnowledgeGraph.from_triples((f"n{i}", "in", "hub") for i in range(5000))
    facts = Rules.parse("0.0001 :: full(Y) :- in(_, Y).").infer(kg)
    assert facts.truth("hub", "full") == pytest.approx(1 - 0.9999**5000)
    assert facts.num_approximate == 0


def test_a_query_computes_nothing_for_facts_that_it_does_not_need():
    kg = KnowledgeGraph.from_triples([("a", "has", "x"), ("b", "has", "y")])
    rules = Rules.parse("""
        owns(X, Y) :- has(X, Y).
        0.5 :: share(X, S) :- has(X, _), aggregate_all(count, owns(X, _), N), S is 1 / N.
    """)
    assert [each.truth for each in rules.query(kg, "share(a, S)")] == [0.5]


def test_thousands_of_shared_choices_are_exact_on_a_small_stack():
    text = """0.001::fails(X) :- between(1, 5000, X). 0.5::noticed(X) :- fails(X).
        outage :- fails(_). alarm :- noticed(_). silent :- outage, \\+ alarm. query(silent)."""
    probabilities(grid(2))  # Numba's own compiler needs the usual stack.
    found, before = [], threading.stack_size(256 * 1024)
    try:
        thread = threading.Thread(target=lambda: found.append(probabilities(text)["silent"]))
        thread.start()
    finally:
        threading.stack_size(before)
    thread.join()
    assert found == pytest.approx([0.9995**5000 - 0.999**5000], rel=1e-9)


MACHINE = """day(D) :- between(1, 1000, D). 0.2::hum :- healthy. 0.6::hum :- worn.
    evidence(hum). evidence(click(D)) :- day(D). query(worn). """


@pytest.mark.parametrize(
    ("clicks", "odds"),
    [
        ("0.01::click(D) :- day(D).", 3),
        ("0.01::click(D) :- day(D), worn. 0.01001::click(D) :- day(D), healthy.", 3 / 1.001**1000),
        ("0.1::fault(D) :- day(D). 0.1::click(D) :- fault(D).", 3),
    ],
)
def test_a_thousand_observations_do_not_underflow(clicks, odds):
    facts = Rules.parse("0.5::healthy; 0.5::worn. " + MACHINE + clicks).infer()
    assert facts.probabilities["worn"] == pytest.approx(odds / (1 + odds), rel=1e-9)
    assert facts.num_approximate == 0
    rules = MACHINE + clicks + " worn :- state(0). healthy :- state(1)."
    function = RuleFunction(rules, {"state": [0, 1]}, {"worn": [()]}, exclusive="state")
    for dtype, error in ((torch.float32, 1e-3), (torch.float64, 1e-9)):
        state = torch.tensor([[0.5, 0.5], [0.1, 0.9]], dtype=dtype, requires_grad=True)
        found, expected = function(state=state)["worn"][:, 0], odds * state[:, 0]
        expected = expected / (expected + state[:, 1])
        torch.testing.assert_close(found, expected, atol=error, rtol=0)
        grads = (torch.autograd.grad(each.sum(), state) for each in (found, expected))
        torch.testing.assert_close(*grads, atol=error, rtol=error)


def test_a_long_hidden_markov_model_equals_the_forward_backward_algorithm(monkeypatch):
    monkeypatch.setattr(marginals, "BUDGET", Budget(each=20_000, total=1_200_000))
    monkeypatch.setattr(sampling, "_ENOUGH_WORLDS", 4096)
    rng, size, steps = np.random.default_rng(0), 4, 300
    moves = rng.dirichlet(np.ones(size), size).round(3) * 0.99
    loud, seen = np.linspace(0.01, 0.2, size), rng.random(steps) < 0.5
    lines = ["; ".join(f"0.25::s({i}, 0)" for i in range(size)) + "."]
    for i in range(size):
        heads = "; ".join(f"{moves[i, j]}::s({j}, T)" for j in range(size))
        lines += [f"{heads} :- T > 0, U is T - 1, s({i}, U).", f"{loud[i]}::o(T) :- s({i}, T)."]
    lines += [f"evidence(o({t}), {str(each).lower()})." for t, each in enumerate(seen)]
    seen[-1] = True
    lines[-1] = f"evidence(o({steps - 1})). query(s(0, 200))."
    likely = np.where(seen[:, None], loud, 1 - loud)
    before, after = [likely[0]], [np.ones(size)]
    for t in range(1, steps):
        before.append(before[-1] / before[-1].sum() @ moves * likely[t])
        after.append(moves @ (likely[-t] * after[-1] / after[-1].sum()))
    expected = np.array(before) * after[::-1]
    expected /= expected.sum(axis=1, keepdims=True)

    facts = Rules.parse("\n".join(lines)).infer()
    assert (facts.probabilities, facts.approximate) == (
        {"s(0,200)": pytest.approx(expected[200, 0])},
        [],
    )
    held = [
        low - 1e-9 <= expected[t, 1] <= high + 1e-9
        for t in range(0, steps, 4)
        for low, high in [facts.interval(1, "s", t)]
    ]
    assert facts.num_approximate > 1000
    assert np.mean(held) >= 0.9


@pytest.fixture
def no_budget(monkeypatch):
    def spend():
        monkeypatch.setattr(marginals, "BUDGET", Budget(0, 0))
        monkeypatch.setattr(sampling, "_ENOUGH_WORLDS", 2048)
        monkeypatch.setattr(sampling, "_STEPS", 5_000_000)

    return spend


def test_intervals_hold_the_exact_value(no_budget):
    programs, held = [], []
    for seed in range(200, 240):
        rules = Rules.parse(random_text(seed))
        with contextlib.suppress(InputError):
            programs.append((rules, rules.infer().probabilities))
    no_budget()
    for rules, exact in programs:
        facts = rules.infer()
        held += [
            low <= exact[atom] + 1e-12 and exact[atom] <= high
            for atom, (low, high) in facts.intervals.items()
        ]
        for atom, value in facts.probabilities.items():
            assert value == pytest.approx(
                exact[atom], abs=0.06 if atom in facts.intervals else 1e-9
            )
    assert len(held) > 150
    assert np.mean(held) >= 0.93


def test_unlikely_evidence_is_weighted_and_a_rare_fact_keeps_its_best_proofs(no_budget):
    alarm = Rules.parse(grid(3) + "1e-9::alarm :- at(n2_2). 1e-10::alarm. evidence(alarm).")
    rare = Rules.parse(grid(3).replace("0.5::", "0.001::"))
    exact = [rules.infer().truth("n2_2", "at") for rules in (alarm, rare)]
    no_budget()
    assert alarm.infer().truth("n2_2", "at") == pytest.approx(exact[0], abs=0.03)
    low, high = rare.infer().interval("n2_2", "at")
    assert 0.99 * exact[1] < low == rare.infer().truth("n2_2", "at") <= exact[1] < high


def test_an_estimate_is_the_same_from_a_graph_and_min_truth_only_filters(no_budget):
    no_budget()
    rng = random.Random(0)
    friends = [(f"p{i}", "friend", f"p{j}") for i in range(12) for j in rng.sample(range(12), 3)]
    rules = Rules.parse(
        "0.1::smokes(X) :- friend(X, _). 0.4::smokes(X) :- friend(X, Y), smokes(Y)."
    )
    kg = KnowledgeGraph.from_triples(friends)
    in_rules = (rules + " ".join(f"friend({a}, {b})." for a, _, b in friends[::-1])).infer()
    facts = rules.infer(kg)
    assert facts.num_approximate == 12
    assert {k[0]: t for k, t in in_rules.weak.items()} == {k[0]: t for k, t in facts.weak.items()}
    middle = float(np.median([truth.probability for truth in facts.weak.values()]))
    kept = {k: t.probability for k, t in facts.weak.items() if t.probability >= middle}
    assert {k: t.probability for k, t in rules.infer(kg, min_truth=middle).weak.items()} == kept
    assert rules.infer(facts).weak == facts.weak
