import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.data import Batch, Data

from graphattn import InputError, RelationBias
from graphattn.nn import MixedAttention, RoutingAttention
from tests.nn.routing.formula import dense_routing
from tests.sequence.formulas import assert_same_with_gradients, scrambled, tokens


@settings(max_examples=30)
@given(st.lists(st.sampled_from([0, 1, 10**12]), min_size=1), st.booleans(), st.booleans())
def test_each_graph_equals_the_dense_formula(graphs, normalize, concat):
    layer = scrambled(RoutingAttention(5, 3, 2, normalize=normalize, concat=concat))
    batch, x = torch.tensor(graphs), tokens(len(graphs), 5).requires_grad_()
    out = layer(x, batch)
    for graph in set(graphs):
        own = batch == graph
        assert_same_with_gradients(out[own], dense_routing(layer, x[own]), [x, *layer.parameters()])


@settings(max_examples=40)
@given(st.lists(st.booleans(), min_size=1, max_size=13).filter(any), st.booleans(), st.booleans())
def test_sequences_equal_the_dense_formula_on_their_kept_tokens(kept, normalize, causal):
    layer = scrambled(RoutingAttention(5, 3, 2, normalize=normalize))
    x = tokens(2, len(kept), 5).requires_grad_()
    keep = torch.tensor([kept, [False] * len(kept)])
    out = layer(x.where(keep.unsqueeze(2), torch.nan), causal=causal, keep=keep)
    assert not out[~keep].any()
    expected = dense_routing(layer, x[keep], causal)
    assert_same_with_gradients(out[keep], expected, [x, *layer.parameters()])


def test_normalised_rows_give_a_graph_one_consensus():
    out = RoutingAttention(5, 3, 2, normalize=True)(torch.randn(4, 5), torch.tensor([0, 0, 0, 1]))
    assert len(out.unique(dim=0)) == 2
    assert torch.equal(out[0], out[2])


def test_running_softmax_survives_huge_scores_and_never_looks_ahead():
    layer, x = scrambled(RoutingAttention(5, 3, 2)), 1e4 * tokens(11, 5)
    out = layer(x, causal=True)
    assert_close(out, dense_routing(layer, x, causal=True))
    x[6:] = torch.nan
    assert torch.equal(layer(x, causal=True)[:6], out[:6])


@pytest.mark.parametrize("causal", [False, True])
def test_long_and_empty_inputs_run(causal):
    layer, x = RoutingAttention(2, 2, normalize=True), torch.ones(200_000, 2)
    assert_close(layer(x, causal=causal)[-1], layer.lin_value(x[0]), atol=0, rtol=0.01)
    assert layer(x[:0], causal=causal).shape == (0, 2)


@pytest.mark.parametrize("concat", [True, False])
def test_mixed_layer_joins_both_kinds_of_head_and_keeps_graphs_apart(concat):
    layer = scrambled(MixedAttention(5, 4, 6, share=0.3, concat=concat, biases=[RelationBias(2)]))
    graphs = [
        Data(tokens(n, 5), torch.randint(n, (2, 9)), edge_type=torch.randint(2, (9,)))
        for n in (4, 7)
    ]
    expected = []
    for g in graphs:
        local = layer.conv(g.x, g.edge_index, edge_type=g.edge_type)
        heads = torch.cat([local, dense_routing(layer.routing, g.x)], 1)
        expected.append((heads if concat else heads.view(-1, 6, 4).mean(1)) + layer.lin_skip(g.x))
    both = Batch.from_data_list(graphs)
    out = layer(both.x, both.edge_index, batch=both.batch, edge_type=both.edge_type)
    assert (layer.conv.heads, layer.routing.heads) == (4, 2)
    assert_close(out, torch.cat(expected))


X, BATCH = torch.zeros(3, 5), torch.tensor([0, 0, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda layer: layer(X, BATCH, causal=True), "no order"),
        (lambda layer: layer(X, BATCH[:2]), r"batch must be a tensor of \[3\]"),
        (lambda layer: layer(X, -BATCH), r"batch\[2\] is -1"),
        (lambda layer: layer(X, keep=BATCH), "booleans"),
        (lambda layer: layer(X[:, :2]), "has 2 channels"),
        (lambda layer: layer(torch.zeros(2, 0, 5)), "must not be empty"),
        (lambda layer: layer(X[0]), r"has shape \[5\]"),
        (lambda _: MixedAttention(5, 4, 32, share=30), "between 0 and 1"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(RoutingAttention(5, 3))
