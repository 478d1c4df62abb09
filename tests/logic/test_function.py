import copy
import pickle
import re
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from graphattn import (
    InputError,
    KnowledgeGraph,
    RuleBias,
    RuleFunction,
    RuleLayer,
    Rules,
    SymbolicAttention,
)
from graphattn.logic.layer import lowering
from graphattn.logic.probability.exact import Budget
from tests.logic.probabilistic_programs import NAMES, by_problog, random_text
from tests.logic.programs import IGNORE_SINGLETONS

pytestmark = IGNORE_SINGLETONS

COMPLETE = [{"semiring": "exact"}, {"semiring": "top-k", "k": 500}]
SUM = "total(S) :- a(X), b(Y), S is X + Y."


def adder(rules=SUM, **options):
    options = {"exclusive": ["a", "b"]} | options
    return RuleFunction(rules, {"a": range(4), "b": range(4)}, {"total": range(7)}, **options)


def digits(*batch):
    return torch.randn(*batch, 4, dtype=torch.double).softmax(-1).requires_grad_()


@pytest.mark.parametrize("options", COMPLETE, ids=str)
@pytest.mark.parametrize("batch", [(), (0,), (1,), (2, 3)], ids=str)
def test_a_sum_of_digits_is_their_convolution(options, batch):
    a, b = digits(*batch), digits()
    places = (torch.arange(4)[:, None] + torch.arange(4)).flatten()
    expected = a.new_zeros(*batch, 7).index_add(-1, places, (a[..., None] * b).flatten(-2))
    found, mix = adder(**options)(a=a, b=b)["total"], torch.randn_like(expected)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(y, (a, b), mix) for y in (found, expected)))


@pytest.mark.parametrize("seed", range(100, 115))
def test_random_programs_equal_problog(seed):
    text = random_text(seed, rules_per_head=1)
    lines = [line for line in text.splitlines() if "query" not in line and "::f(a)" not in line]
    f = torch.tensor([float(p) for p in re.findall(r"([\d.]+)::f\(", text)], dtype=torch.double)
    if expected := by_problog(text + "".join(f"query(u({n})). " for n in NAMES) + "query(t)."):
        for options in COMPLETE:
            function = RuleFunction(
                "\n".join(lines), {"f": NAMES}, {"u": NAMES, "t": [()]}, exclusive="f", **options
            )
            found = torch.cat(list(function(f=f).values())).tolist()
            assert found == pytest.approx([expected[a] for a in ("u(a)", "u(b)", "u(c)", "t")])


@pytest.mark.parametrize("semiring", ["exact", "top-k", "max-product", "max-min", "noisy-or"])
def test_gradients_equal_finite_differences(semiring):
    rules = """
        t(0.3)::on(X); t(0.4)::off(X); 0.1::odd(X) :- a(X).
        q(X) :- on(X), b(Y), \\+ off(Y), X =< Y.
        t(0.6)::q(X) :- odd(X), \\+ b(X).
    """
    if semiring != "noisy-or":
        rules += "0.7::q(X) :- q(Y), b(X), X \\= Y."
    if semiring in ("exact", "top-k"):
        rules += "evidence(q(0), false)."
    function = RuleFunction(
        rules, {"a": range(3), "b": range(3)}, {"q": range(3)}, exclusive="a", semiring=semiring
    ).double()
    a, b = (torch.rand(2, 3, dtype=torch.double).mul(s).requires_grad_() for s in (0.3, 0.9))

    def call(a, b, logits):
        return torch.func.functional_call(function, {"logits": logits}, (), dict(a=a, b=b))["q"]

    assert torch.autograd.gradcheck(call, (a, b, function.logits))


@pytest.mark.parametrize("options", COMPLETE, ids=str)
def test_certain_inputs_have_exact_gradients(options):
    a, b = (torch.eye(4)[digit].requires_grad_() for digit in (0, 2))
    total = adder(**options)(a=a, b=b)["total"]
    total[3].backward()
    assert total.tolist() == [0, 0, 1, 0, 0, 0, 0]
    assert (a.grad.tolist(), b.grad.tolist()) == ([0, 1, 0, 0], [0, 0, 0, 1])


def test_certain_inputs_have_exact_gradients_under_evidence():
    rules = """0.5::hum(D) :- between(1, 9, D), a(0). 0.4::hum(D) :- between(1, 9, D), b(0).
        evidence(hum(D)) :- between(1, 9, D). total(0) :- a(0)."""
    a, b = torch.zeros(1, requires_grad=True), torch.ones(1)
    function = RuleFunction(rules, {"a": [0], "b": [0]}, {"total": [0]})
    function(a=a, b=b)["total"].backward()
    assert a.grad.item() == pytest.approx((0.7 / 0.4) ** 9, rel=1e-4)


def test_top_k_rises_to_the_exact_value():
    a, b = digits(5), digits(5)
    exact = adder(exclusive=[])(a=a, b=b)["total"]
    bounds = [adder(exclusive=[], semiring="top-k", k=k)(a=a, b=b)["total"] for k in (1, 2, 4)]
    assert (bounds[0][:, 3] < bounds[1][:, 3]).all()
    assert (bounds[1][:, 3] < exact[:, 3]).all()
    assert_close(bounds[2], exact)


def test_learned_heads_of_a_disjunction_share_what_is_left():
    function = RuleFunction("t(_)::a; t(_)::b; 0.4::c.", {}, {"a": [()]})
    assert_close(function.weights, torch.tensor([0.2, 0.2, 0.4]))
    with torch.no_grad():
        function.logits += 200
    assert_close(function()["a"], torch.tensor([0.3]))
    assert str(function.learned_rules()) == "0.3 :: a ; 0.3 :: b ; 0.4 :: c."


def test_a_graph_adds_its_statements_and_constraints_give_a_loss():
    kg = KnowledgeGraph.from_triples([("cat", "eats", "fish"), ("owl", "eats", "mouse")])
    rules = "risk(Y, near) :- sees(X), eats(X, Y). :- sees(cat), sees(owl)."
    outputs = {"risk": [("mouse", "near"), ("cat", "near")]}
    function = RuleFunction(rules, {"sees": ["cat", "owl"]}, outputs, kg=kg)
    sees = torch.tensor([0.5, 0.25])
    for each in (function, copy.deepcopy(function), pickle.loads(pickle.dumps(function))):
        assert each(sees=sees)["risk"].tolist() == [0.25, 0]
    assert function.constraint_loss(sees=sees) == 0.125


@pytest.mark.parametrize("options", COMPLETE, ids=str)
def test_a_layer_and_a_bias_give_what_infer_gives(options):
    kg = KnowledgeGraph.from_triples((a, "edge", b) for a, b in ["ab", "bc", "ca", "ac", "cb"])
    rules = Rules.parse(
        "0.6::path(X, Y) :- edge(X, Y). t(0.7)::path(X, Z) :- path(X, Y), edge(Y, Z)."
    )
    pairs, facts = torch.cartesian_prod(*[torch.arange(3)] * 2).T, rules.infer(kg)
    expected = torch.tensor([facts.truth(a, "path", b) for a in "abc" for b in "abc"])
    layer = RuleLayer(rules, kg, relations="path", **options)
    assert_close(layer.relation_truth("path", pairs), expected)
    bias = RuleBias(rules, kg, "path", mode="log", **options)
    bias.setup(1)
    assert_close(bias.rule_layer.relation_truth("path", pairs), expected)


@pytest.mark.parametrize("options", COMPLETE, ids=str)
def test_a_model_adds_up_the_causes_of_a_class(options):
    rules = "pet(X) :- dog(X). pet(X) :- cat(X)."
    model = SymbolicAttention(2, 4, ["dog", "cat", "pet"], None, rules, multi_label=True, **options)
    torch.nn.init.zeros_(model.lin_out.weight), torch.nn.init.zeros_(model.lin_out.bias)
    logits = model(torch.rand(1, 2), torch.zeros(2, 1, dtype=torch.long))
    assert_close(logits.sigmoid(), torch.tensor([[0.5, 0.5, 0.875]]))


def test_rules_past_the_budget_are_refused_with_the_cure(monkeypatch):
    monkeypatch.setattr(lowering, "_BUDGET", Budget(each=5, total=50))
    with pytest.raises(InputError, match="Pass semiring='top-k'"):
        adder()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_result_has_the_type_of_the_input(dtype):
    a = digits(50).to(dtype)
    assert adder()(a=a, b=a)["total"].dtype == dtype


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: adder()(a=digits()), r"inputs are \['a', 'b'\], but got \['a'\]"),
        (lambda: adder()(a=digits(), b=torch.rand(3)), r"b must be a \[\.\.\., 4\]"),
        (lambda: adder()(a=digits(), b=torch.ones(4)), "b is exclusive, .* adds up to 4"),
        (lambda: adder()(a=digits(), b=-digits()), r"b\[0\] is -"),
        (lambda: adder()(a=digits(2), b=digits(3)), "a and b have unlike batch shapes"),
        (lambda: adder(SUM + " evidence(a(0)).")(a=torch.eye(4)[1], b=digits()), "probability 0"),
        (partial(adder, exclusive=["c"]), "'c', which is not an input"),
        (partial(adder, "total(X) :- a(X)."), "input b/1 is in no rule"),
        (partial(adder, "sum(X) :- a(X), b(X)."), "'total' is not"),
        (partial(RuleFunction, SUM, ["a", "b"], {}), "must list each predicate's facts"),
        (partial(RuleFunction, SUM, {"a": 10}, {}), "must be a list of facts"),
        (partial(RuleFunction, SUM, {"a": [1, (1, 2)]}, {}), "same number of arguments"),
        (partial(RuleFunction, SUM, {"a": [1, 1.0], "b": [1]}, {}), "twice"),
        (partial(RuleFunction, SUM, {"a": [None]}, {}), "a name or a number"),
    ],
)
def test_bad_argument_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_an_output_that_can_never_hold_gets_a_warning():
    with pytest.warns(UserWarning, match=r"such as t\(1\): it is always 0\. .* t\('.'\)"):
        RuleFunction("t(S) :- a(S).", {"a": ["1", "2"]}, {"t": [1, 2]})


@pytest.mark.parametrize("weight", [0.01001, 0.02])
def test_certain_inputs_do_not_overflow_under_much_evidence(weight):
    rules = rf"""day(D) :- between(1, 500, D). evidence(click(D)) :- day(D). total(0) :- a(0).
        0.01::click(D) :- day(D), \+ a(0). {weight}::click(D) :- day(D), a(0)."""
    a, ratio = torch.tensor([[0.0], [0.5], [1.0]], requires_grad=True), (weight / 0.01) ** 500
    total = RuleFunction(rules, {"a": [0]}, {"total": [0]})(a=a)["total"]
    total.sum().backward()
    assert total.flatten().tolist() == pytest.approx([0, ratio / (1 + ratio), 1], rel=1e-3)
    slopes = [ratio, 4 * ratio / (1 + ratio) ** 2, 1 / ratio]
    if ratio > torch.finfo().max:
        assert a.grad[0].isfinite()
        slopes[0] = a.grad[0].item()
    assert a.grad.flatten().tolist() == pytest.approx(slopes, rel=1e-3, abs=1e-6)


def test_a_certain_start_of_a_long_markov_chain_has_its_gradient():
    rules = r"""sun(0) :- a(0). rain(0) :- \+ a(0). day(T, S) :- between(1, 200, T), S is T - 1.
        0.75::sun(T); 0.25::rain(T) :- day(T, S), sun(S).
        0.5::sun(T); 0.5::rain(T) :- day(T, S), rain(S).
        0.2::hum(T) :- day(T, _), sun(T). 0.1::hum(T) :- day(T, _), rain(T).
        evidence(hum(T)) :- day(T, _). total(0) :- a(0)."""
    step = torch.tensor([[0.75, 0.25], [0.5, 0.5]]).double() * torch.tensor([0.2, 0.1])
    sun, rain = step.matrix_power(200).sum(dim=1).tolist()
    a = torch.tensor([[0.0], [1.0]], requires_grad=True)
    RuleFunction(rules, {"a": [0]}, {"total": [0]})(a=a)["total"].sum().backward()
    assert a.grad.flatten().tolist() == pytest.approx([sun / rain, rain / sun], rel=1e-3)


def test_a_softmax_that_rounds_past_one_can_be_conditioned():
    rules = "evidence(a(0), false). total(X) :- a(X)."
    a = torch.randn(200, 10, generator=torch.Generator().manual_seed(0)).softmax(-1)
    function = RuleFunction(rules, {"a": range(10)}, {"total": range(1, 10)}, exclusive=["a"])
    assert_close(function(a=a)["total"], a[:, 1:] / (1 - a[:, :1]))


def test_top_k_weighs_dozens_of_observations_in_float32():
    rules = r"""day(D) :- between(1, 30, D). evidence(click(D)) :- day(D). total(0) :- a(0).
        0.01::click(D) :- day(D), \+ a(0). 0.0101::click(D) :- day(D), a(0)."""
    a, ratio = torch.tensor([0.5], requires_grad=True), 1.01**30
    total = RuleFunction(rules, {"a": [0]}, {"total": [0]}, semiring="top-k")(a=a)["total"]
    total.backward()
    assert_close(total, torch.tensor([ratio / (1 + ratio)]))
    assert_close(a.grad, torch.tensor([4 * ratio / (1 + ratio) ** 2]))
