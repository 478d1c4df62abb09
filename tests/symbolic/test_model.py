import copy

import pytest
import torch
import torch.nn.functional as F

from graphattn import InputError, KnowledgeGraph, RelationBias, RuleLayer, Rules, SymbolicAttention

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
    assert not [name for name, t in model.state_dict().items() if torch.equal(t, trained[name])]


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
