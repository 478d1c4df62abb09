"""What is removed has no effect, whatever it holds."""

import pytest
import torch
from torch.testing import assert_close

from graphattn import AddGraphDistance, ElevationBias, InputError
from graphattn.sequence import DecoderBlock, MixedHeadAttention, MultiHeadAttention, masks
from tests.laws.layers import (
    DECODERS,
    GRAPH_LAYERS,
    SEQUENCE_LAYERS,
    WIDTH,
    edge_names,
    only,
    over,
    random_graph,
    seeded,
)
from tests.pyg.support import assert_same, gradients, randn, shaken

JUNK = [torch.nan, torch.inf, -1e300]


def spoiled(data, keep, junk):
    data = data.clone()
    for name in edge_names(data):
        data[name][~keep] = junk if data[name].is_floating_point() else 99
    return data


def removal(seed, share=0.6):
    """A graph, and the edges to keep."""
    data = random_graph(seed)
    return data, torch.rand(data.num_edges) < share


@over(GRAPH_LAYERS)
@seeded(4)
def test_removed_edge_is_absent(layer, seed):
    (data, keep), model = removal(seed, 0.6 if seed % 4 else 0), layer.built()
    data.edge_bias = randn(data.num_edges, 1)
    full, part = spoiled(data, keep, JUNK[seed % 3]), only(data, keep)
    leaves = [data.x.requires_grad_(), data.edge_attr.requires_grad_()]
    full.x = part.x = data.x
    part.edge_attr = data.edge_attr[keep]
    full.edge_attr = data.edge_attr + (full.edge_attr - data.edge_attr).detach()
    expected = layer.run(model, part, edge_bias=part.edge_bias)
    for how in (
        dict(edge_keep=keep, edge_bias=full.edge_bias),
        dict(edge_bias=data.edge_bias.masked_fill(~keep.unsqueeze(1), -torch.inf)),
    ):
        assert_same(layer.run(model, full, **how), expected, model, tensors=leaves)


@over([layer for layer in GRAPH_LAYERS if layer.name != "mixed"])  # Its heads see every node.
@seeded(2)
def test_node_behind_removed_edges_reaches_no_other(layer, seed):
    (data, keep), model = removal(seed), layer.built()
    keep &= (data.edge_index != 1).all(0) | (data.edge_index == 1).all(0)
    others, found = torch.arange(7) != 1, []
    for junk in (0.0, torch.nan):
        data.x = data.x.detach().index_fill(0, torch.tensor(1), junk).requires_grad_()
        out = layer.run(model, data, edge_keep=keep)[others]
        found.append((out, gradients(out, model, data.x)["input 0"][others]))
    assert_close(*found)


@over(GRAPH_LAYERS[:1] + GRAPH_LAYERS[-2:-1])
@pytest.mark.parametrize("share", [0, 0.6])
def test_removed_edge_is_absent_where_shapes_are_fixed(layer, share):
    (data, keep), model = removal(0, share), layer.built()
    torch.compiler.reset()
    fast = torch.compile(model, fullgraph=True, backend="eager")
    out = layer.run(fast, spoiled(data, keep, torch.nan), edge_keep=keep)
    assert_same(out, layer.run(model, only(data, keep)), model)


@over([layer for layer in GRAPH_LAYERS if layer.adds_loops and "Conv" in layer.name])
def test_node_whose_own_loops_are_all_removed_gets_a_new_one(layer):
    data, model = only(random_graph(0), [0, 0, 0, 0]), layer.built()
    data.edge_index = torch.tensor([[0, 1, 2, 2], [1, 1, 2, 2]])
    keep = torch.tensor([True, False, False, True])
    found = layer.run(model, data, edge_keep=keep, return_attention_weights=True)
    assert_close(found, layer.run(model, only(data, keep), return_attention_weights=True))
    assert (found[1][1] > 0).all()  # 0 -> 1, and a loop for each node.


@pytest.mark.parametrize("hops", [1, 3, None])
@seeded(5)
def test_no_distance_runs_over_a_removed_edge(hops, seed):
    data = random_graph(seed, 10)
    del data.edge_distance
    data.edge_keep = torch.rand(10) < 0.6

    def pairs(wide):
        rows = torch.cat([wide.edge_index, wide.edge_distance[None], wide.edge_type[None]])
        return sorted(rows[:, wide.edge_keep].t().tolist())

    widen = AddGraphDistance(hops)
    assert pairs(widen(data)) == pairs(widen(only(data, data.edge_keep)))


def paddings(real):
    """The ways to say that the last tokens are padding."""
    matrix = real.unsqueeze(1).expand(-1, real.size(1), -1)
    return [
        dict(mask=masks.padding(real.sum(1))),
        dict(mask=masks.flagged(real)),
        dict(edge_keep=matrix),
        dict(edge_bias=matrix.double().log()),
    ]


@over(SEQUENCE_LAYERS)
@seeded(3)
def test_padding_is_absent(layer, seed):
    torch.manual_seed(seed)
    model, x, lengths = (
        layer.built(),
        randn(2, 8, WIDTH).requires_grad_(),
        torch.randint(1, 8, (2,)),
    )
    real = torch.arange(8) < lengths.unsqueeze(1)
    padded = x + torch.where(real, 0, torch.tensor(JUNK[seed % 3]).double()).unsqueeze(2)
    expected = torch.cat([model(row[:n]) for row, n in zip(x, lengths, strict=True)])
    for how in paddings(real):
        assert_same(model(padded, **how)[real], expected, model, tensors=[x])


@over(SEQUENCE_LAYERS)
@pytest.mark.parametrize("hidden_by", ["causal", "groups"])
def test_nan_stays_behind_a_mask(layer, hidden_by):
    model, x = layer.built(), randn(2, 8, WIDTH)
    mask = masks.causal() if hidden_by == "causal" else masks.groups(torch.arange(8) // 5)
    out = model(x.index_fill(1, torch.tensor(5), torch.nan), mask=mask)
    assert_close(
        out[:, :5], model(x[:, :5], mask=masks.causal() if hidden_by == "causal" else None)
    )
    assert out[:, 5:].isnan().all()


@over(DECODERS)
@seeded(3)
def test_left_padding_takes_no_place_in_any_pattern(layer, seed):
    torch.manual_seed(seed)
    model, x, pads = layer.built(), randn(2, 12, WIDTH), torch.randint(6, (2, 1))
    real = torch.arange(12) >= pads
    for mask in (masks.window(1) | masks.global_tokens(2), masks.block(3), masks.random(2)):
        out = model(x.masked_fill(~real.unsqueeze(2), torch.nan), mask=mask & masks.flagged(real))
        assert_close(out[real], torch.cat([model(x[b, real[b]], mask=mask) for b in range(2)]))


def test_padding_of_a_memory_and_of_token_inputs_is_absent():
    block = shaken(DecoderBlock(WIDTH, 2, cross_attention=True, biases=[ElevationBias()]))
    x, z, memory = randn(6, WIDTH), randn(6) * 500, randn(5, WIDTH)
    expected = block(x[:4].clone(), memory[:3].clone(), elevation=z[:4].clone())
    x[4:] = z[4:] = memory[3:] = torch.nan
    out = block(x, memory, mask=masks.padding(4), memory_mask=masks.padding(3), elevation=z)
    assert_same(out[:4], expected, block)


def test_compiled_causal_attention_keeps_nan_from_earlier_tokens():
    layer, x = shaken(MultiHeadAttention(WIDTH, 2)), randn(1, 6, WIDTH)
    x[:, 4] = torch.nan
    torch.compiler.reset()
    out = torch.compile(layer, fullgraph=True, backend="eager")(x, mask=masks.causal())
    assert_close(out[:, :4], layer(x[:, :4], mask=masks.causal()))
    assert out[:, 4:].isnan().all()


@pytest.mark.parametrize("causal", [False, True])
@seeded(3)
def test_mixed_heads_keep_documents_apart(causal, seed):
    torch.manual_seed(seed)
    layer, x = shaken(MixedHeadAttention(WIDTH, 2, share=0.5)), randn(2, 9, WIDTH)
    ids, mask = torch.randint(3, (2, 9)), masks.causal() if causal else None
    expected = torch.empty_like(x)
    for row, document in {(b, int(n)) for b in range(2) for n in ids[b]}:
        expected[row, ids[row] == document] = layer(x[row, ids[row] == document], mask=mask)
    for local in (masks.groups(ids), masks.groups(ids).dense(9)):
        assert_same(layer(x, mask=mask, local=local), expected, layer)
    with pytest.raises(InputError, match="would still see the tokens"):
        layer(x, mask=mask, edge_bias=masks.groups(ids).dense(9, device=x.device).double().log())
