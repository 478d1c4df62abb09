import copy

import pytest
import torch
import torch.nn.functional as F
from torch_geometric.nn import GCN, MLP

from graphattn import (
    GraphBiasAttention,
    InputError,
    KnowledgeGraph,
    RelationBias,
    RuleBias,
    RuleLayer,
    Rules,
    SymbolicAttention,
)

KG = KnowledgeGraph.from_triples(
    [("Cat", "subClassOf", "Animal"), ("felix", "friend", "tom"), ("tom", "a", "Cat")]
)
EDGES = KG.to_data().edge_index
CLASSES = ["Cat", "Animal"]
FRIENDS = "t(0.5) :: 'Cat'(X) :- friend(X, Y), 'Cat'(Y)."


def model_with(rules=None, kg=KG, classes=CLASSES, **options):
    return SymbolicAttention(3, 16, classes, kg, rules, heads=2, **options)


def guessing(model, logits, **inputs):
    """The model's result when its network guesses these logits."""
    for parameter in model.lin_out.parameters():
        torch.nn.init.zeros_(parameter)
    return model(torch.ones(len(logits), 3), EDGES, prior=logits, **inputs)


def test_rules_act_on_the_guess_and_the_graph():
    guess = torch.tensor([0.1, 0.2]).logit().repeat(4, 1)
    truth = guessing(model_with(FRIENDS, multi_label=True), guess).sigmoid()
    expected = torch.tensor([[0.1, 0.2], [0.1, 0.2], [0.5, 0.2], [1, 0.2]])
    torch.testing.assert_close(truth, expected)


def test_one_label_truths_are_shared_out():
    model = model_with(FRIENDS)
    shares = guessing(model, torch.tensor([0.2, 0.8]).log().repeat(4, 1)).softmax(dim=1)
    torch.testing.assert_close(shares[2], torch.tensor([0.5, 0.8]) / 1.3)


@pytest.mark.parametrize("scale", [0.1, 3, 100])
def test_no_logit_breaks_the_hierarchy(scale):
    rows = RuleLayer(Rules.from_ontology(KG), None, CLASSES, CLASSES)
    model = model_with(rows, multi_label=True)
    model.log_scale.data.fill_(-1)
    cat, animal = guessing(model, scale * torch.randn(200, 2)).t()
    assert (animal >= cat).all()
    assert (animal > cat).any()


@pytest.mark.parametrize("multi_label", [False, True])
def test_sure_mistake_keeps_its_gradient(multi_label):
    guess = torch.tensor([[200.0, -200.0]]).repeat(4, 1).requires_grad_()
    logits = guessing(model_with("", None, multi_label=multi_label), guess)
    (logits[0, 0] - logits[0, 1]).backward()
    torch.testing.assert_close(guess.grad[0], torch.tensor([1.0, -1.0]), atol=0.01, rtol=0)


@pytest.mark.parametrize("multi_label", [False, True])
def test_prior_that_rules_a_class_out_stays_finite(multi_label):
    model = model_with("", None, multi_label=multi_label)
    logits = guessing(model, torch.tensor([[1.0, 0.0]]).log().repeat(4, 1))
    torch.testing.assert_close(logits[0], torch.tensor([0.0, -15.0]), atol=1e-3, rtol=0)
    logits.sum().backward()
    assert model.lin_out.weight.grad.isfinite().all()


def test_evidence_feeds_the_further_inputs_and_constraints_give_a_loss():
    rules = RuleLayer("a(X) :- seen(X). :- a(X), b(X).", None, ["a", "b", "seen"], ["a", "b"])
    model = model_with(rules, classes=["a", "b"], multi_label=True)
    evidence = torch.full((4, 1), 0.9)
    logits, attended, loss = guessing(
        model, torch.zeros(4, 2), evidence=evidence, return_concepts=True, return_loss=True
    )
    torch.testing.assert_close(logits.sigmoid()[0], torch.tensor([0.9, 0.5]))
    assert attended.names == ["Animal", "Cat"]
    assert loss.item() == pytest.approx(0.45)


@pytest.mark.parametrize("top_k", [None, 1])
def test_every_parameter_trains_and_the_state_round_trips(top_k):
    model, other = (model_with(FRIENDS, biases=[RelationBias(3)], top_k=top_k) for _ in range(2))
    x, edge_type = torch.randn(4, 3), KG.to_data().edge_type
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    y = torch.tensor([0, 1, 1, 0])
    for _ in range(20):
        optimizer.zero_grad()
        F.cross_entropy(logits := model(x, EDGES, edge_type=edge_type), y).backward()
        optimizer.step()
    assert torch.equal(logits.argmax(dim=1), y)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    other.load_state_dict(model.state_dict())
    assert torch.equal(other(x, EDGES, edge_type=edge_type), model(x, EDGES, edge_type=edge_type))
    assert all(t.is_meta for t in copy.deepcopy(model).to("meta").buffers())
    model.reset_parameters()
    trained = other.state_dict()
    same = [name for name, t in model.state_dict().items() if torch.equal(t, trained[name])]
    assert same == ["class_names", "concept_attention.class_names"]


def test_graph_without_classes_leaves_concept_attention_out():
    model = model_with(kg=KnowledgeGraph.from_triples([("ann", "friend", "bo")]))
    assert model(torch.ones(4, 3), EDGES).shape == (4, 2)
    with pytest.raises(InputError, match="no concepts"):
        model(torch.ones(4, 3), EDGES, return_concepts=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: model_with(classes=7), "a name for each column"),
        (lambda: model_with(classes=["a", "a"]), "twice"),
        (lambda: model_with(classes=["a"]), "multi_label"),
        (lambda: model_with(RuleLayer("", None, ["a"], ["a"])), "1 outputs"),
        (lambda: model_with(RuleLayer("", None, CLASSES[::-1], CLASSES)), "another order"),
        (lambda: model_with(RuleLayer("", None, CLASSES, CLASSES[::-1])), "another order"),
        (lambda: model_with(FRIENDS)(torch.ones(5, 3), EDGES), "5 rows.*4 entities"),
        (lambda: model_with()(torch.ones(4, 3), EDGES, prior=torch.ones(1, 2)), r"\[4, 2\]"),
        (lambda: model_with()(torch.ones(4, 3), EDGES, evidence=torch.ones(4, 1)), "No rule"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


class Neighbours(torch.nn.Module):
    def forward(self, x, edge_index, n_id=None, gain=1):
        self.n_id = n_id
        return gain * x.index_add(0, edge_index[1], x[edge_index[0]])


def test_own_encoder_starts_as_it_would_with_a_plain_head():
    x, n_id = torch.randn(4, 16), torch.arange(4)
    model = model_with(encoder=Neighbours())
    assert torch.equal(
        model(x, EDGES, n_id=n_id, gain=2), model.lin_out(2 * Neighbours()(x, EDGES))
    )
    assert model.encoder.n_id is n_id
    model = model_with(encoder=torch.nn.Linear(3, 16))
    model.reset_parameters()
    for edges in (None, EDGES):
        assert torch.equal(model(x[:, :3], edges), model.lin_out(model.encoder(x[:, :3])))


def test_own_encoder_gets_a_concept_head_for_the_classes_that_are_concepts():
    encoder, x = torch.nn.Linear(3, 16), 9 * torch.randn(50, 3)
    model = model_with(classes=["Cat", "tame", "Animal"], encoder=encoder, multi_label=True)
    cat, tame, animal = model(x).t()
    torch.testing.assert_close(torch.stack([animal, cat], 1), model.concept_head.logits(encoder(x)))
    assert torch.equal(tame, model.lin_out(encoder(x))[:, 0])
    model(x).sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


def test_built_in_encoder_needs_no_edges():
    model, x = model_with(), torch.randn(4, 3)
    assert torch.equal(model(x), model(x, EDGES[:, :0]))


def test_sampled_batch_gives_the_rows_of_the_whole_graph():
    kg = KnowledgeGraph.from_triples([(f"p{n}", "friend", f"p{n + 1}") for n in range(6)])
    rules = "t(0.9) :: a(X) :- friend(X, Y), b(Y). near(X, Y) :- friend(X, Y)."
    biases = [RuleBias(rules.partition(". ")[2], kg, "near")]
    model = model_with(rules, kg, ["a", "b"], multi_label=True, biases=biases)
    x, n_id, edges = torch.randn(7, 3), torch.tensor([6, 4, 5]), torch.tensor([[1, 0], [2, 2]])
    prior = torch.tensor([-3.0, 3.0]).expand(7, 2)
    whole = model(x, n_id[edges], prior=prior)
    torch.testing.assert_close(model(x[n_id], edges, n_id=n_id, prior=prior[:3]), whole[n_id])


@pytest.mark.traced
def test_model_with_acyclic_rules_exports_and_compiles_as_one_graph():
    rules = "t(0.5) :: tame(X) :- friend(X, Y), 'Cat'(Y)."
    options = dict(encoder=torch.nn.Linear(3, 16), multi_label=True)
    model, x = model_with(rules, classes=[*CLASSES, "tame"], **options).eval(), torch.randn(4, 3)
    torch.testing.assert_close(torch.export.export(model, (x,)).module()(x), model(x))
    torch.testing.assert_close(torch.compile(model, fullgraph=True, backend="eager")(x), model(x))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(encoder=torch.nn.Tanh()), r"result is \[4, 3\].*\[N, 16\]"),
        (dict(encoder=torch.tanh), "must be a Module"),
        (dict(encoder=torch.nn.Tanh(), edge_dim=2), "edge_dim is for the built-in"),
        (dict(encoder=torch.nn.Tanh(), classes=["Animal", "cat"]), "Did you mean 'Cat'"),
    ],
)
def test_mistakes_with_an_encoder_are_named(options, message):
    with pytest.raises(InputError, match=message):
        model_with(multi_label=True, **options)(torch.ones(4, 3))


def test_ids_reach_a_bias_inside_the_encoder():
    kg = KnowledgeGraph.from_triples([("a", "knows", "b"), ("b", "knows", "c")])
    bias = RuleBias("near(X, Y) :- knows(X, Y).", kg, "near", mode="log")
    model = SymbolicAttention(3, 8, ["p", "q"], encoder=GraphBiasAttention(3, 8, biases=[bias]))
    x, pairs, order = torch.randn(3, 3), torch.ones(3, 3).nonzero().t(), torch.tensor([2, 1, 0])
    torch.testing.assert_close(model(x[order], pairs, n_id=order), model(x, pairs)[order])


@pytest.mark.parametrize("has_edges", [False, True])
def test_an_encoder_gets_the_edges_only_if_it_is_made_for_them(has_edges):
    x, edge_index = torch.randn(4, 3), torch.tensor([[0, 1], [1, 2]])[:, : 2 * has_edges]
    mlp, gcn = MLP([3, 8, 8], norm="layer_norm"), GCN(3, 8, 1)
    for encoder, h in (mlp, mlp(x)), (gcn, gcn(x, edge_index)):
        model = SymbolicAttention(3, 8, ["p", "q"], encoder=encoder)
        torch.testing.assert_close(model(x, edge_index if has_edges else None), model.lin_out(h))


def test_a_column_that_only_looks_misspelt_passes_without_strict():
    kg = KnowledgeGraph.from_triples([(name, "subClassOf", "animal") for name in ("cat", "dog")])
    arguments = 3, 8, ["dog", "rat"], kg, "dog(X) :- dog(X)."
    options = dict(encoder=torch.nn.Linear(3, 8), multi_label=True)
    with pytest.raises(InputError, match="strict=False"):
        SymbolicAttention(*arguments, **options)
    assert SymbolicAttention(*arguments, strict=False, **options)(torch.randn(3, 3)).shape == (3, 2)


def test_a_rule_layer_with_a_class_in_another_column_is_refused():
    layer = RuleLayer("animal(X) :- cat(X).", None, ["cat", "animal"], ["cat", "animal"])
    with pytest.raises(InputError, match="another order"):
        SymbolicAttention(3, 8, ["animal", "dog"], rules=layer)
