import copy

import pytest
import torch

from graphattn import GraphBiasAttention, InputError, KnowledgeGraph, RuleBias

KG = KnowledgeGraph.from_triples(
    [("ann", "parent", "bo"), ("bo", "parent", "cy"), ("cy", "knows", "di")]
)
ANCESTORS = """
    ancestor(X, Y) :- parent(X, Y).
    t(0.5) :: ancestor(X, Z) :- parent(X, Y), ancestor(Y, Z).
"""
IF_REAL = "ancestor(X, Y) :- parent(X, Y), real(X)."
EDGES = torch.tensor([[0, 1, 3, 2], [2, 2, 2, 0]])
TRUTH = torch.tensor([0.5, 1, 0, 0])


def layer(rules=ANCESTORS, **options):
    return GraphBiasAttention(4, 8, 2, biases=[RuleBias(rules, KG, "ancestor", **options)])


def without_bias(conv):
    plain = GraphBiasAttention(4, 8, 2)
    plain.load_state_dict(conv.state_dict(), strict=False)
    return plain


def test_bias_is_the_truth_from_source_to_target_times_a_weight():
    conv, x = layer(), torch.randn(4, 4)
    bias = conv.biases[0]
    bias.weight.data = torch.tensor([2.0, -1.0])
    by_hand = (TRUTH[:, None] * bias.weight.detach()).requires_grad_()
    out, expected = conv(x, EDGES), without_bias(conv)(x, EDGES, edge_bias=by_hand)
    torch.testing.assert_close(out, expected)
    (out + expected).sum().backward()
    torch.testing.assert_close(bias.weight.grad, TRUTH @ by_hand.grad)
    slope = 0.25  # Of the sigmoid at one half.
    torch.testing.assert_close(
        bias.rule_layer.logits.grad[0], slope * by_hand.grad[0] @ bias.weight
    )


def test_log_mode_shares_attention_by_truth_and_masks_the_false():
    conv = layer(mode="log")
    out, (_, weights) = conv(torch.ones(4, 4), EDGES, return_attention_weights=True)
    torch.testing.assert_close(weights[:, 0], torch.tensor([1 / 3, 2 / 3, 0, 0]))
    (out.sum() + weights[0, 0]).backward()
    assert 0 < conv.biases[0].rule_layer.logits.grad < 1


def test_n_id_maps_a_batch_to_entities():
    conv, x, n_id = layer(), torch.randn(4, 4), torch.tensor([2, 0, 1])
    batch = conv(x[n_id], torch.tensor([[1, 2], [0, 0]]), n_id=n_id)
    torch.testing.assert_close(batch[0], conv(x, EDGES[:, :2])[2])


def test_gradients_reach_the_truth_of_input_classes():
    conv = layer(IF_REAL, inputs=["real"])
    truth = torch.full((4, 1), 0.5, requires_grad=True)
    conv(torch.randn(4, 4), EDGES, truth=truth).sum().backward()
    assert truth.grad.flatten().bool().tolist() == [False, True, False, False]


def test_state_round_trips_moves_and_resets():
    conv, other, x = layer(), layer(), torch.randn(4, 4)
    for parameter in conv.biases.parameters():
        parameter.data += 1
    other.load_state_dict(conv.state_dict())
    assert torch.equal(other(x, EDGES), conv(x, EDGES))
    assert all(t.is_meta for t in copy.deepcopy(conv).to("meta").buffers())
    conv.reset_parameters()
    torch.testing.assert_close(conv.biases[0](*EDGES)[:, 0], TRUTH)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RuleBias(ANCESTORS, KG, "ancestr"), "Did you mean 'ancestor'"),
        (lambda: RuleBias(ANCESTORS, None, "ancestor"), "graph"),
        (lambda: layer(mode="lg"), "mode"),
        (lambda: layer()(torch.ones(3, 4), EDGES[:, :2]), "3 rows.*n_id"),
        (lambda: layer()(torch.ones(4, 4), EDGES, truth=torch.ones(4, 1)), "no inputs"),
        (lambda: layer(IF_REAL, inputs=["real"])(torch.ones(4, 4), EDGES), "Pass truth"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_batch_gives_its_own_truths_or_those_of_all_entities():
    conv, x = layer(IF_REAL, inputs=["real"]), torch.randn(4, 4)
    truth, n_id = torch.rand(4, 1, requires_grad=True), torch.tensor([2, 0, 1, 3])
    expected = conv(x, EDGES, truth=truth)[n_id]
    for given in ({"truth": truth}, {"node_truth": truth[n_id]}):
        out = conv(x[n_id], n_id.argsort()[EDGES], n_id=n_id, **given)
        grads = [torch.autograd.grad(y.sum(), truth, retain_graph=True) for y in (out, expected)]
        torch.testing.assert_close((out, grads[0]), (expected, grads[1]))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"truth": torch.ones(3, 1), "n_id": torch.arange(3)}, "pass node_truth"),
        ({"node_truth": torch.ones(3, 1)}, "needs n_id"),
        ({"node_truth": torch.ones(3, 1), "n_id": torch.tensor([0, 1, 4])}, "holds 4"),
    ],
)
def test_mistakes_in_a_batch_are_named(given, message):
    with pytest.raises(InputError, match=message):
        layer(IF_REAL, inputs=["real"])(torch.ones(3, 4), EDGES[:, :2], **given)


@pytest.mark.traced
def test_layer_with_the_bias_compiles_whole():
    conv, x, n_id = layer(), torch.randn(4, 4), torch.tensor([2, 0, 1, 3])
    compiled = torch.compile(conv, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x, EDGES, n_id=n_id), conv(x, EDGES, n_id=n_id))
