"""A layer on a sampled batch."""

import random
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from graphattn import InputError, KnowledgeGraph, RuleLayer, Rules
from graphattn.logic.layer import rule_layer
from graphattn.logic.layer.solver import Solver
from tests.logic.programs import (
    IGNORE_SINGLETONS,
    NAMES,
    as_tensor,
    brute_force,
    ground_rules,
    random_program,
    stated,
)

pytestmark = IGNORE_SINGLETONS

INPUTS, OUTPUTS = ["red", "q"], ["q", "u", "w"]
SMOKERS = """
    t(0.6) :: smokes(X) :- friend(X, Y), smokes(Y).
    t(0.3) :: cancer(X) ; t(0.4) :: cough(X) :- smokes(X).
    t(0.9) :: tempts(Y, X) :- friend(X, Y), smokes(Y).
    :- friend(X, Y), smokes(X), cough(Y).
"""


def friends(pairs, size):
    return KnowledgeGraph(
        [f"n{i:04}" for i in range(size)], ["friend"], [(a, 0, b) for a, b in pairs]
    )


def ring(size):
    return [(i, (i + step) % size) for i in range(size) for step in (1, -1)]


def smokers(pairs, size, semiring="max-product", **options):
    columns = ["smokes"], ["smokes", "cancer"]
    return RuleLayer(
        SMOKERS, friends(pairs, size), *columns, semiring, relations="tempts", **options
    )


def assert_same(actual, expected, leaves):
    mix = torch.randn_like(actual)
    assert_close(actual, expected)
    assert_close(
        *(torch.autograd.grad(y, leaves, mix, materialize_grads=True) for y in (actual, expected))
    )


def fed_by_inputs(rules, given, inputs):
    """The ground rules that read a fact which an input can change."""
    truth = brute_force(rules, dict.fromkeys(inputs, 0.5) | given, "max-min")
    live = [
        (instance, {*instance[1], *(atom for some in instance[2] for atom in some)})
        for instance in ground_rules(rules)
        if all(truth.get(atom, 0) > 0 for atom in instance[1])
        if all(truth.get(atom, 0) < 1 for some in instance[2] for atom in some)
    ]
    fed, before = {atom for atom in inputs if truth[atom] < 1}, None
    while fed != before:
        before = fed
        fed = fed | {each[0] for each, read in live if read & fed and truth[each[0]] < 1}
    return [instance for instance, read in live if read & fed]


@pytest.mark.parametrize("semiring", ["max-product", "noisy-or"])
@pytest.mark.parametrize("seed", range(12))
def test_batch_equals_brute_force_without_the_inputs_of_outside_classes(semiring, seed):
    kg, rules = random_program(seed, recursive=semiring != "noisy-or")
    rng = random.Random(seed)
    rules = Rules(replace(rule, weight=rng.uniform(0.2, 0.9), learned=True) for rule in rules)
    layer = RuleLayer(rules, kg, INPUTS, OUTPUTS, semiring, relations=["r"]).double()
    inside, given = rng.sample(NAMES, rng.randint(1, 3)), dict.fromkeys(stated(kg), 1.0)
    n_id = torch.tensor([kg.entities.index(name) for name in inside])
    x = torch.rand(len(inside), 2, dtype=torch.double, requires_grad=True)

    fed = fed_by_inputs(rules, given, [(kind, name) for kind in INPUTS for name in NAMES])
    cut = [rule for rule in fed if len(rule[0]) == 2 and rule[0][1] not in inside]
    guesses = {(c, name): x[n, i] for n, name in enumerate(inside) for i, c in enumerate(INPUTS)}
    truths = brute_force(rules, guesses | given, semiring, list(layer.weights), without=cut)
    atoms = [(kind, name) for name in inside for kind in OUTPUTS]
    atoms += [("r", a, b) for a in inside for b in inside]
    expected = as_tensor([truths.get(atom, 0.0) for atom in atoms]) + 0 * x.sum()

    pairs = torch.cartesian_prod(*[torch.arange(len(inside))] * 2).T
    actual = layer(x, n_id=n_id).flatten(), layer.relation_truth("r", pairs, x, n_id=n_id)
    assert_same(torch.cat(actual), expected, (x, layer.logits))


@pytest.mark.parametrize("semiring", ["max-product", "max-min", "exact", "top-k"])
@pytest.mark.parametrize("seed", range(3))
def test_batch_equals_a_layer_on_its_subgraph(semiring, seed):
    torch.manual_seed(seed)
    pairs, n_id = sorted(ring(7)), torch.randperm(7)[: 4 + seed]
    row = {entity: place for place, entity in enumerate(n_id.tolist())}
    kept = [place for place, pair in enumerate(pairs) if row.keys() >= {*pair}]
    kept.sort(key=lambda place: [row[end] for end in pairs[place]])  # As a graph sorts its triples.
    options = {"soft_triples": True, "k": 99 if semiring == "top-k" else None}
    whole = smokers(pairs, 7, semiring, **options).double()
    inner = [(row[pairs[place][0]], row[pairs[place][1]]) for place in kept]
    part = smokers(inner, len(row), semiring, **options).double()
    part.logits = whole.logits
    x = torch.rand(2, len(row), 1, dtype=torch.double, requires_grad=True)
    triples = torch.rand(len(pairs), dtype=torch.double, requires_grad=True)

    def results(layer, **given):
        y, loss = layer(x, return_loss=True, **given)
        tempts = layer.relation_truth("tempts", torch.tensor(inner).T, x, **given)
        return torch.cat([y.flatten(), loss[None], tempts.flatten()])

    actual = results(whole, triple_truth=triples, n_id=n_id)
    assert_same(actual, results(part, triple_truth=triples[kept]), (x, triples, whole.logits))


def test_an_outside_entity_keeps_what_the_graph_says_of_it():
    rows = [("ann", "friend", "sure"), ("bo", "friend", "weak"), ("cy", "friend", "other")]
    kg = KnowledgeGraph.from_triples([*rows, ("other", "friend", "ann"), ("sure", "a", "smokes")])
    rules = r"""0.4 :: smokes(weak). 0.5 :: smokes(X) :- friend(X, Y), smokes(Y).
        safe(X) :- friend(X, Y), \+ smokes(Y)."""
    n_id = torch.tensor([kg.entities.index(name) for name in ("ann", "bo", "cy")])
    y = RuleLayer(rules, kg, "smokes", ["smokes", "safe"])(torch.zeros(3, 1), n_id=n_id)
    assert_close(y, torch.tensor([[0.5, 0], [0.2, 0.6], [0, 1]]))


def test_loss_leaves_out_a_violation_that_has_an_outside_entity():
    layer = RuleLayer(r":- friend(X, Y), \+ fit(Y).", friends([(0, 1), (1, 2)], 3), "fit")
    loss = layer.constraint_loss(torch.tensor([[0.9], [0.2]]), n_id=torch.tensor([1, 0]))
    assert loss.item() == pytest.approx(0.1 / 2)


def test_evidence_about_an_outside_entity_is_left_out():
    rules = "0.5 :: cough(X) :- smokes(X). 0.1 :: cough(X) :- friend(X, _). evidence(cough(n0000))."
    layer = RuleLayer(rules, friends(ring(3), 3), "smokes", "smokes", "exact")
    x = torch.full((3, 1), 0.5)
    assert_close(layer(x[:1], n_id=torch.tensor([0])), layer(x)[:1])
    assert layer(x)[0] > 0.7
    assert_close(layer(x[:2], n_id=torch.tensor([2, 1])), x[:2])


def test_a_repeated_entity_has_the_greatest_of_its_inputs():
    layer, n_id = smokers(ring(5), 5), torch.tensor([3, 0, 3, 4])
    x = torch.tensor([[0.2], [0.0], [0.7], [0.1]], requires_grad=True)
    assert_same(layer(x, n_id=n_id), layer(x[1:], n_id=n_id[1:])[[1, 0, 1, 2]], x)


def test_empty_batch_and_layer_without_a_graph():
    y, loss = smokers(ring(5), 5)(torch.zeros(0, 1), n_id=torch.arange(0), return_loss=True)
    assert (y.shape, loss.item()) == ((0, 2), 0)
    x = torch.rand(2, 1)
    assert torch.equal(RuleLayer("b(X) :- a(X).", None, "a", "b")(x, n_id=torch.tensor([7, 9])), x)


@pytest.fixture
def sizes(monkeypatch):
    """The number of leaves and ground rules in each call."""
    found, forward = [], Solver.forward
    monkeypatch.setattr(
        Solver, "forward", lambda s, x: found.append((len(x), s.num_rules)) or forward(s, x)
    )
    return found


def test_work_does_not_grow_with_the_graph(sizes):
    for size in (20, 2000):
        layer = smokers(ring(size), size, soft_triples=True)
        layer(torch.rand(5, 1), n_id=torch.arange(3, 8), return_loss=True)
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("semiring", ["max-product", "exact"])
def test_few_pairs_get_the_truths_of_the_whole_program_from_a_part(semiring, sizes, monkeypatch):
    rules = "t(0.7) :: near(X, Z) :- friend(X, Y), fit(Y), friend(Y, Z)."
    layer = RuleLayer(rules, friends(ring(300), 300), "fit", (), semiring, relations="near")
    x, pairs = (
        torch.rand(300, 1, requires_grad=True),
        torch.tensor([[4, 4, 4, 299], [6, 4, 5, 299]]),
    )
    whole = layer.relation_truth("near", pairs, x)
    monkeypatch.setattr(rule_layer, "_EXCERPT_START", 0)
    assert_same(layer.relation_truth("near", pairs, x), whole, (x, layer.logits))
    assert sizes[1][1] < 20 < sizes[0][1]


@pytest.mark.parametrize(
    ("n_id", "message"),
    [
        ([0, 5], "n_id holds 5, but the graph has 5 entities"),
        ([-1, 2], "n_id holds -1"),
        ([0.0, 1.0], r"n_id must be \[n\] ids"),
        ([True, False], r"n_id must be \[n\] ids"),
        ([[0, 1]], r"n_id must be \[n\] ids"),
        ([0, 1, 2], r"\[\.\.\., 3, 1\] tensor \(a row for each entity of n_id"),
        (None, "unless n_id names a batch"),
    ],
)
def test_bad_batch_is_explained(n_id, message):
    with pytest.raises(InputError, match=message):
        smokers(ring(5), 5)(torch.rand(2, 1), n_id=n_id and torch.tensor(n_id))


def test_pairs_of_a_batch_are_its_rows():
    layer, n_id = smokers(ring(5), 5), torch.tensor([3, 4])
    with pytest.raises(InputError, match="pairs holds 3, but n_id has 2 entities"):
        layer.relation_truth("tempts", n_id[:, None], torch.rand(2, 1), n_id=n_id)
