import copy
import io
import pickle
import random
import warnings
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from graphattn import InputError, KnowledgeGraph, RuleLayer, Rules
from graphattn.logic.evaluation.join import Join
from graphattn.logic.layer import wiring
from tests.logic.programs import (
    IGNORE_SINGLETONS,
    NAMES,
    as_tensor,
    brute_force,
    random_program,
    stated,
)

pytestmark = IGNORE_SINGLETONS

SEMIRINGS = ["max-product", "max-min", "noisy-or"]
ON_CYCLES = ["max-product", "max-min", "exact", "top-k"]
INPUTS, OUTPUTS = ["red", "q"], ["q", "u", "w"]
SMOKERS = """
    t(0.6) :: smokes(X) :- friend(X, Y), smokes(Y).
    0.3 :: cancer(X) :- smokes(X).
"""


def friends(*pairs):
    return KnowledgeGraph.from_triples((a, "friend", b) for a, b in pairs)


def ring(size):
    return friends(
        *((f"n{i:04}", f"n{(i + step) % size:04}") for i in range(size) for step in (1, -1))
    )


def smokers(semiring="max-product", **options):
    return RuleLayer(SMOKERS, ring(4), ["smokes"], ["smokes", "cancer"], semiring, **options)


@pytest.mark.parametrize("semiring", SEMIRINGS)
@pytest.mark.parametrize("seed", range(8))
def test_values_and_gradients_equal_brute_force(semiring, seed):
    kg, rules = random_program(seed, recursive=semiring != "noisy-or")
    rng = random.Random(seed)
    rules = Rules(replace(rule, weight=rng.uniform(0.2, 0.9), learned=True) for rule in rules)
    layer = RuleLayer(rules, kg, INPUTS, OUTPUTS, semiring, relations=["r"], soft_triples=True)
    layer.double()
    x = torch.rand(len(kg.entities), 2, dtype=torch.double)
    rows = torch.tensor([kg.entities.index(name) for name in NAMES])
    x = torch.zeros_like(x).index_copy(0, rows, x[rows]).requires_grad_()
    triple_truth = torch.rand(len(kg.triples), dtype=torch.double, requires_grad=True)

    given = {atom: triple_truth[row] for atom, row in stated(kg).items()}
    for name, row in zip(NAMES, rows, strict=True):
        for kind, value in zip(INPUTS, x[row], strict=True):
            old = given.get((kind, name), 0)
            given[kind, name] = (
                old + value - old * value if semiring == "noisy-or" else max(value, old)
            )
    truths = brute_force(rules, given, semiring, list(layer.weights))
    atoms = [(kind, name) for name in NAMES for kind in OUTPUTS]
    atoms += [("r", a, b) for a in NAMES for b in NAMES]
    expected = as_tensor([truths.get(atom, 0.0) for atom in atoms])

    pairs = torch.cartesian_prod(rows, rows).T
    classes = layer(x, triple_truth=triple_truth)[rows].flatten()
    actual = torch.cat([classes, layer.relation_truth("r", pairs, x, triple_truth=triple_truth)])
    assert_close(actual, expected)
    leaves, mix = (x, triple_truth, layer.logits), torch.randn_like(actual)
    mine, theirs = (
        torch.autograd.grad(y, leaves, mix, materialize_grads=True) for y in (actual, expected)
    )
    assert_close((mine[0][rows], *mine[1:]), (theirs[0][rows], *theirs[1:]))


@pytest.mark.parametrize("seed", range(25))
def test_crisp_inputs_give_what_infer_gives(seed):
    kg, rules = random_program(seed, recursive=seed > 4)
    rng = random.Random(seed)
    chosen = [(kind, name) for kind in INPUTS for name in NAMES if rng.random() < 0.4]
    facts = (rules + "".join(f"{kind}({name})." for kind, name in chosen)).infer(kg)
    x = torch.tensor([[float((kind, name) in chosen) for kind in INPUTS] for name in kg.entities])
    expected = torch.tensor([[facts.truth(name, kind) for kind in OUTPUTS] for name in kg.entities])
    for semiring in ON_CYCLES + ["noisy-or"] * (seed <= 4):
        x.grad = None
        y = RuleLayer(rules, kg, INPUTS, OUTPUTS, semiring)(x.requires_grad_())
        y.sum().backward()
        assert torch.equal(y, expected)
        assert x.grad.isfinite().all()


def test_noisy_or_equals_problog_where_proofs_are_independent():
    problog = pytest.importorskip("problog")
    pairs = [(f"n{(child - 1) // 3}", f"n{child}") for child in range(1, 10)]
    kg = friends(*pairs)
    text = """
        0.6 :: smokes(X) :- friend(X, Y), smokes(Y).
        0.3 :: cancer(X) :- smokes(X), \\+ fit(X).
    """
    x = torch.rand(len(kg.entities), 2, dtype=torch.double)
    program = text + "".join(f"friend({a}, {b}). " for a, b in pairs)
    for name, (smokes, fit) in zip(kg.entities, x.tolist(), strict=True):
        program += f"{smokes} :: smokes({name}). {fit} :: fit({name}). query(cancer({name})). "
    results = (
        problog.get_evaluatable().create_from(problog.program.PrologString(program)).evaluate()
    )
    expected = {str(term.args[0]): probability for term, probability in results.items()}
    y = RuleLayer(text, kg, ["smokes", "fit"], ["cancer"], "noisy-or")(x)
    assert y[:, 0].tolist() == pytest.approx([expected[name] for name in kg.entities])


@pytest.mark.parametrize("semiring", ON_CYCLES)
def test_gradient_on_a_cycle_matches_finite_differences(semiring):
    layer = smokers(semiring, soft_triples=True).double()
    x = torch.rand(2, 4, 1, dtype=torch.double, requires_grad=True)
    triple_truth = torch.rand(8, dtype=torch.double, requires_grad=True)

    def call(x, triple_truth, logits):
        options = {"triple_truth": triple_truth}
        return torch.func.functional_call(layer, {"logits": logits}, x, options)

    assert torch.autograd.gradcheck(call, (x, triple_truth, layer.logits), fast_mode=True)


@pytest.mark.parametrize("semiring", ["max-product", "max-min"])
def test_ties_round_a_cycle_send_the_gradient_to_the_source(semiring):
    layer = RuleLayer(
        "smokes(X) :- friend(X, Y), smokes(Y).", ring(6), "smokes", "smokes", semiring
    )
    x = torch.tensor([[0.1], [0.2], [0.7], [0.0], [0.3], [0.1]], requires_grad=True)
    layer(x).sum().backward()
    assert x.grad.flatten().tolist() == [0, 0, 6, 0, 0, 0]


@pytest.mark.parametrize("semiring", ["max-product", "max-min"])
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_gradient_at_the_ends_is_finite_and_modest(semiring, value):
    layer = RuleLayer(
        "smokes(X) :- friend(X, Y), smokes(Y).", ring(9), "smokes", "smokes", semiring
    )
    x = torch.full((9, 1), value, requires_grad=True)
    y = layer(x)
    y.sum().backward()
    assert torch.equal(y, x)
    assert ((x.grad >= 0) & (x.grad <= 1)).all()
    assert value == 1 or (x.grad > 0).all()


def test_noisy_or_keeps_tiny_truths_and_the_slope_of_a_certain_one():
    layer = RuleLayer("c(X) :- a(X). c(X) :- b(X).", None, ["a", "b"], ["c"], "noisy-or")
    x = torch.tensor([[1e-12, 2e-12], [1.0, 0.25]], requires_grad=True)
    y = layer(x)
    y.sum().backward()
    assert_close(y, torch.tensor([[3e-12], [1.0]]), rtol=1e-5, atol=0)
    assert_close(x.grad, torch.tensor([[1.0, 1.0], [0.75, 0.0]]))


def test_noisy_or_refuses_a_cycle_where_a_truth_would_support_itself():
    arguments = "smokes(X) :- friend(X, Y), smokes(Y).", friends("ab", "ba"), "smokes", "smokes"
    with pytest.raises(InputError, match=r"support itself.*'exact'.*'top-k'"):
        RuleLayer(*arguments, "noisy-or")
    for semiring in ("exact", "top-k"):
        y = RuleLayer(*arguments, semiring)(torch.tensor([[0.01], [0.0]]))
        assert_close(y, torch.full((2, 1), 0.01))


@pytest.mark.parametrize("semiring", ["max-product", "top-k"])
def test_truth_travels_further_than_max_rounds(semiring):
    rule = "smokes(X) :- friend(X, Y), smokes(Y)."
    layer = RuleLayer(rule, ring(60), "smokes", "smokes", semiring, max_rounds=3)
    assert layer(torch.eye(60)[:, :1]).min() == 1


def test_deep_chain_is_one_pass():
    kg = friends(*((f"n{i + 1:04}", f"n{i:04}") for i in range(2000)))
    layer = RuleLayer("0.999 :: smokes(X) :- friend(X, Y), smokes(Y).", kg, "smokes", "smokes")
    x = torch.zeros(2001, 1, dtype=torch.double)
    x[0] = 1
    y = layer(x.requires_grad_())[-1, 0]
    y.backward()
    assert (y.item(), x.grad[0, 0].item()) == pytest.approx((0.999**2000, 0.999**2000))


def test_constraints_give_a_loss():
    kg = KnowledgeGraph.from_triples([("ann", "a", "female"), ("ann", "spouse", "bo")])
    rules = ":- male(X), female(X). 0.5 :: :- spouse(X, Y), \\+ male(Y)."
    layer = RuleLayer(rules, kg, ["male"])
    x = torch.tensor([[0.2], [0.9], [0.7]], requires_grad=True)
    loss = layer.constraint_loss(x)
    loss.backward()
    assert loss.item() == pytest.approx((0.2 + 0.5 * 0.1) / 3)
    assert_close(x.grad, torch.tensor([[1.0], [-0.5], [0.0]]) / 3)
    assert layer(x, return_loss=True)[1] == loss


def test_without_a_graph_rules_apply_to_each_row():
    rules = "pet(X) :- dog(X). pet(X) :- cat(X). wild(X) :- \\+ pet(X), cat(X). :- dog(X), cat(X)."
    x = torch.rand(5, 3, 2)
    y, loss = RuleLayer(rules, None, ["dog", "cat"], ["pet", "wild"])(x, return_loss=True)
    assert_close(y, torch.stack([x.amax(-1), (1 - x.amax(-1)) * x[..., 1]], dim=-1))
    assert_close(loss, x.prod(-1).mean())


def test_relation_truth_reaches_learned_weights():
    rules = "t(0.5) :: near(X, Z) :- friend(X, Y), friend(Y, Z)."
    layer = RuleLayer(rules, friends("ab", "bc", "cd"), relations=["near", "friend"])
    pairs = torch.tensor([[1, 0, 0, 3], [3, 1, 2, 3]])
    truth = layer.relation_truth("near", pairs)
    truth.sum().backward()
    assert truth.tolist() == [0.5, 0, 0.5, 0]
    assert layer.logits.grad.item() == 2 * 0.25
    assert layer.relation_truth("friend", pairs).tolist() == [0, 1, 0, 0]
    assert layer.relation_pairs("near").tolist() == [[0, 1], [2, 3]]


def test_relation_with_no_pairs_is_false():
    layer = RuleLayer("loop(X, X) :- friend(X, X).", friends("ab"), relations=["loop"])
    assert layer.relation_truth("loop", torch.tensor([[0], [0]])).tolist() == [0]


@pytest.mark.parametrize("semiring", ON_CYCLES)
@pytest.mark.parametrize("batch", [(), (1,), (0,), (2, 3), (17,)], ids=str)
def test_batch_equals_its_members(semiring, batch):
    layer = smokers(semiring)
    x = torch.rand(*batch, 4, 1, requires_grad=True)
    y = layer(x)
    y.sum().backward()
    assert y.shape == (*batch, 4, 2)
    for one, result, grad in zip(
        *(t.reshape(-1, 4, t.size(-1)) for t in (x, y, x.grad)), strict=True
    ):
        alone = layer(one)
        assert_close((alone, torch.autograd.grad(alone.sum(), one)[0]), (result, grad))


def test_output_can_be_changed_in_place():
    x = torch.rand(3, 1, requires_grad=True)
    RuleLayer("pet(X) :- dog(X).", None, "dog", "pet")(x).mul_(2).sum().backward()
    assert x.grad.flatten().tolist() == [2, 2, 2]


def test_layer_round_trips():
    layer, x = smokers(), torch.rand(4, 1)
    with torch.no_grad():
        layer.logits += 2
    fresh = smokers()
    fresh.load_state_dict(layer.state_dict())
    assert list(layer.state_dict()) == ["logits"]
    for other in (fresh, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(other(x), layer(x))
    assert layer.learned_rules()[0].weight == pytest.approx(layer.weights[0].item(), rel=1e-5)
    layer.reset_parameters()
    assert_close(layer.weights, torch.tensor([0.6, 0.3]))


def test_every_tensor_moves_with_the_layer():
    layer = smokers(relations=["friend"]).to("meta")
    loose = [v for m in layer.modules() for v in vars(m).values() if isinstance(v, torch.Tensor)]
    assert not loose
    assert {tensor.device.type for tensor in (*layer.buffers(), layer.weights)} == {"meta"}


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("semiring", ON_CYCLES)
def test_cuda_equals_cpu(semiring):
    results, start = [], torch.rand(3, 4, 1)
    for device in ("cpu", "cuda"):
        layer = smokers(semiring, relations=["friend"], soft_triples=True).to(device)
        x = start.to(device, copy=True).requires_grad_()
        y = layer(x)
        y.sum().backward()
        truth = layer.relation_truth("friend", torch.tensor([[0, 0], [1, 2]], device=device), x)
        results.append([tensor.cpu() for tensor in (y, x.grad, layer.logits.grad, truth)])
    assert_close(*results)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64, torch.bool])
def test_result_has_the_type_of_the_input(dtype):
    x = torch.tensor([[1], [0], [0], [0]]).to(dtype)
    with torch.autocast("cpu"):
        y = smokers()(x)
    assert y.dtype == (torch.float32 if dtype == torch.bool else dtype)
    assert_close(y[:, 0].float(), torch.tensor([1, 0.6, 0.36, 0.6]), atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: smokers()(torch.rand(3, 1)), r"\[\.\.\., 4, 1\].* but is \[3, 1\]"),
        (lambda: smokers()(), "but is NoneType"),
        (lambda: smokers()(torch.full((4, 1), 2.0)), r"x\[0, 0\] is 2.*sigmoid"),
        (lambda: smokers()(torch.full((4, 1), torch.nan)), "is nan"),
        (lambda: smokers()(torch.rand(4, 1), triple_truth=torch.rand(8)), "soft_triples=True"),
        (lambda: torch.func.jvp(smokers(), *[(torch.rand(4, 1),)] * 2), "no forward-mode"),
        (lambda: smokers("max"), "not one of 'max-product'"),
        (lambda: smokers(max_size=5), "max_size=5 .*smokes"),
        (lambda: smokers().relation_pairs("friend"), r"relations=\['friend'\]"),
        (
            lambda: smokers(relations="friend").relation_truth("friend", torch.tensor([[0], [4]])),
            "holds 4, but the graph has 4 entities",
        ),
        (lambda: RuleLayer(SMOKERS, ring(4), "smokes", "cancr"), "Did you mean 'cancer'"),
        (lambda: RuleLayer(SMOKERS, ring(4), "smoks", "cancer"), "Did you mean 'smokes'"),
        (lambda: RuleLayer(SMOKERS, ring(4), ["smokes"] * 2, "cancer"), "twice"),
        (lambda: RuleLayer(SMOKERS, None, "smokes", "cancer"), "each row stands alone"),
        (lambda: RuleLayer(SMOKERS, "people.ttl"), "KnowledgeGraph.load"),
    ],
)
def test_bad_argument_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()


def hierarchy(*pairs):
    return Rules.from_ontology(
        KnowledgeGraph.from_triples((a, "rdfs:subClassOf", b) for a, b in pairs)
    )


@pytest.mark.parametrize("slip", ["Dog", "dgo", "dogs"])
@pytest.mark.parametrize("kg", [None, friends("ab")])
def test_misspelt_column_names_its_class(slip, kg):
    rules, columns = hierarchy(("dog", "animal")), ["animal", slip]
    with pytest.raises(InputError, match=f"'{slip}' is in no rule. Did you mean 'dog'"):
        RuleLayer(rules, kg, columns, columns)
    assert RuleLayer(rules, kg, columns, columns, strict=False).outputs == tuple(columns)


def test_column_in_no_rule_passes_through():
    columns, x = ["dog", "dogs", "female", "zebra"], torch.rand(3, 4)
    rules = hierarchy(("dog", "animal"), ("male", "animal"))
    assert torch.equal(RuleLayer(rules, None, columns, columns)(x), x)


@pytest.mark.parametrize("semiring", ["max-product", "noisy-or", "exact"])
@pytest.mark.parametrize(
    "more", ["", "c1(X) :- c5(X). 0.5 :: c2(X) :- c8(X), c9(X).", r"c0(X) :- c8(X), \+ c9(X)."]
)
def test_one_join_for_a_hierarchy_equals_one_for_each_rule(semiring, more, monkeypatch):
    rng, classes = random.Random(0), [f"c{i}" for i in range(10)]
    pairs = [(f"c{i}", f"c{rng.randrange(i)}") for i in range(1, 10) for _ in range(2)]
    rules = hierarchy(*pairs, ("c5", "c1")) + more
    kg = KnowledgeGraph.from_triples([("ann", "a", "c4"), ("ann", "knows", "bo")])
    x = torch.rand(len(kg.entities), 7, dtype=torch.double, requires_grad=True)

    def results():
        y = RuleLayer(rules, kg, classes[3:], classes, semiring)(x)
        return y, torch.autograd.grad(y.square().sum(), x)

    merged = results()
    monkeypatch.setattr(wiring, "_with_one_subclass_rule", lambda _, clauses: clauses)
    assert_close(merged, results())


def test_joins_do_not_grow_with_a_hierarchy(monkeypatch):
    joins, run = [], Join.run
    monkeypatch.setattr(Join, "run", lambda *arguments: joins.append(1) or run(*arguments))
    classes = [f"c{i}" for i in range(300)]
    rules = hierarchy(*((f"c{i}", f"c{i // 2}") for i in range(1, 300)))
    y = RuleLayer(rules, None, classes, classes)(torch.eye(300)[299])
    assert y.nonzero().flatten().tolist() == [0, 1, 2, 4, 9, 18, 37, 74, 149, 299]
    assert len(joins) < 5


def trained(*bodies, outputs="pet", logits=None):
    rules = "".join(f"t(0.5) :: pet(X) :- {body}(X)." for body in bodies)
    model = torch.nn.Sequential(RuleLayer(rules, None, sorted({*bodies}), outputs))
    if logits:
        model[0].logits.data = torch.tensor(logits)
    return model


def saved(model):
    torch.save(model.state_dict(), file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def test_checkpoint_goes_to_the_rules_by_name():
    state = saved(trained("dog", "cat", "dog", logits=[1.0, 2.0, 3.0]))
    with warnings.catch_warnings(action="error"):
        (model := trained("cat", "dog", "dog")).load_state_dict(state)
    assert model[0].logits.tolist() == [2, 1, 3]
    assert state["0.logits"].tolist() == [1, 2, 3]


def test_checkpoint_of_fewer_rules_keeps_their_weights():
    model = trained("ant", "cat", "dog")
    with pytest.warns(UserWarning, match="other rules or columns"):
        model.load_state_dict(saved(trained("dog", "cat", logits=[1.0, 2.0])))
    assert model[0].logits.tolist() == [0, 2, 1]


def test_checkpoint_of_other_rules_or_columns_is_noticed():
    state = saved(trained("dog", "cat", logits=[1.0, 2.0]))
    with pytest.raises(InputError, match=r"weight for `pet\(X\) :- cat\(X\)\.`.*dict\(state_dict"):
        trained("dog", "ant").load_state_dict(state)
    with pytest.warns(UserWarning, match="other rules or columns"):
        trained("dog", "cat", outputs=["dog", "pet"]).load_state_dict(state)
    (model := trained("dog", "ant")).load_state_dict(dict(state))
    assert model[0].logits.tolist() == [1, 2]


def test_checkpoint_fits_the_same_rules_on_another_graph():
    with warnings.catch_warnings(action="error"):
        other = RuleLayer(SMOKERS, ring(9), ["smokes"], ["smokes", "cancer"])
        assert not other.load_state_dict(smokers().state_dict()).missing_keys


@pytest.mark.traced
@pytest.mark.parametrize("weight", ["", "t(0.5) :: "])
def test_exported_layer_can_be_saved_and_loaded(weight, tmp_path):
    layer, x = (
        RuleLayer(f"{weight}b(X) :- a(X). c(X) :- b(X).", None, ["a"], ["c"]),
        torch.rand(3, 1),
    )
    torch.export.save(torch.export.export(layer, (x,)), tmp_path / "rules.pt2")
    torch.testing.assert_close(torch.export.load(tmp_path / "rules.pt2").module()(x), layer(x))
