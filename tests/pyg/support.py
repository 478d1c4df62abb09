"""Small graphs and models for the integration tests, and a dense definition to check them by.

Nearly everything has two heads of four channels in float64, as each shape compiles its own kernel.
"""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import to_torch_csr_tensor

from graphattn import (
    DistanceBias,
    ElevationBias,
    GraphBiasAttention,
    GraphBiasTransformer,
    RelationBias,
)

WIDTH, HEADS, CHANNELS = 8, 2, 4
INPUTS = ("edge_type", "edge_distance", "elevation")

# The ways in which a GAT comes to make the edges of `graph()` anew at each call.
with_derived_edges = pytest.mark.parametrize(
    ("form", "options"),
    [
        (torch.clone, {}),
        (torch.clone, dict(flow="target_to_source")),
        (torch.clone, dict(flow="target_to_source", add_self_loops=False)),
        (lambda index: to_torch_csr_tensor(index, size=7), {}),
    ],
    ids=["loops", "both", "reversed", "sparse"],
)


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def graph(num_nodes=7, num_edges=24):
    """It has a self loop, two parallel edges, and a last node that nothing enters."""
    edge_index = torch.randint(num_nodes - 1, (2, num_edges))
    edge_index[:, :3] = torch.tensor([[0, 1, 1], [0, 2, 2]])
    return Data(
        x=randn(num_nodes, WIDTH),
        edge_index=edge_index,
        edge_type=torch.randint(3, (num_edges,)),
        edge_distance=torch.randint(3, (num_edges,)),
        elevation=randn(num_nodes) * 800,
    )


def hetero_graph():
    """Two node types of different counts, with one relation within a type and two between."""
    data, counts = HeteroData(), dict(town=5, peak=4)
    for kind, count in counts.items():
        data[kind].update(dict(x=randn(count, WIDTH), elevation=randn(count) * 800))
    for source, name, target in (
        ("town", "road", "town"),
        ("peak", "drains", "town"),
        ("town", "sees", "peak"),
    ):
        edges = data[source, name, target]
        edges.edge_index = torch.stack([torch.randint(counts[k], (12,)) for k in (source, target)])
        edges.edge_type, edges.edge_distance = torch.randint(3, (2, 12))
    return data


def sampled_batch():
    """Two seeds and two hops around them, laid out as ``NeighborLoader`` does, and the counts."""
    batch = graph(9, 11)
    batch.edge_index = torch.tensor(
        [[2, 3, 3, 4, 1, 5, 6, 0, 7, 8, 2], [0, 0, 1, 1, 0, 2, 2, 3, 3, 4, 4]]
    )
    return batch, dict(num_sampled_nodes_per_hop=[2, 3, 4], num_sampled_edges_per_hop=[5, 6])


def joined(out):
    """A model's output as one tensor, even if it has one per node type."""
    return torch.cat([out[kind] for kind in sorted(out)]) if isinstance(out, dict) else out


def inputs_of(data):
    return {name: data[name] for name in INPUTS}


def biases():
    return [RelationBias(3), DistanceBias(2), ElevationBias()]


def shaken(model):
    """``model`` in float64, with no parameter so small that its part could go missing unseen."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
    return model.double()


def layer(**options):
    return shaken(GraphBiasAttention(WIDTH, CHANNELS, HEADS, biases=biases(), **options))


def transformer(in_channels=WIDTH, **options):
    return shaken(
        GraphBiasTransformer(in_channels, WIDTH, 2, heads=HEADS, biases=biases(), **options)
    )


both_models = pytest.mark.parametrize("make", [layer, transformer])


def pair(value):
    return value if isinstance(value, tuple) else (value, value)


def bias_by_hand(conv, edge_index, edge_type, edge_distance, elevation):
    relation, distance, climb = conv.biases
    z_source, z_target = pair(elevation)
    rise = (z_source[edge_index[0]] - z_target[edge_index[1]]).unsqueeze(1) / 1000
    return (
        relation.weight[edge_type] * (edge_type >= 0).unsqueeze(1)
        + distance.weight[edge_distance]
        + (-climb.alpha * rise.relu()).clamp(min=-10)
    )


def dense_softmax(score, target, num_targets):
    """The weights, and the matrix that sums edges by target."""
    enters = F.one_hot(target, num_targets).t().to(score.dtype)
    return score.exp() / (enters.t() @ (enters @ score.exp())), enters


def dense_layer(conv, x, edge_index, message_scale=1.0, **inputs):
    """The output and the weights of a ``GraphBiasAttention``, by the formula."""
    (x_source, x_target), (j, i) = pair(x), edge_index
    query = conv.lin_query(x_target)[i].view(-1, HEADS, CHANNELS)
    key = conv.lin_key(x_source)[j].view(-1, HEADS, CHANNELS)
    value = conv.lin_value(x_source)[j].view(-1, HEADS, CHANNELS)
    score = (query * key).sum(-1) / CHANNELS**0.5 + bias_by_hand(conv, edge_index, **inputs)
    weights, enters = dense_softmax(score, i, len(x_target))
    out = enters @ ((weights.unsqueeze(-1) * value).flatten(1) * message_scale)
    return out + conv.lin_skip(x_target) if conv.root_weight else out, weights


def dense(model, x, edge_index, seen=None, **inputs):
    """The output of either model by the formula. ``seen`` collects each layer's weights."""

    def attend(conv, x):
        out, weights = dense_layer(conv, x, edge_index, **inputs)
        if seen is not None:
            seen.append(weights)
        return out

    if isinstance(model, GraphBiasAttention):
        return attend(model, x)
    h = model.lin_in(pair(x)[1])
    sources = (model.lin_source or model.lin_in)(x[0]) if isinstance(x, tuple) else None
    for block in model.blocks:
        normed = block.norm(h if sources is None else sources), block.norm(h)
        h = h + block.after_conv(attend(block.conv, normed))
        h = h + block.feed_forward(h)
    return model.lin_out(model.norm(h))


def gradients(out, model, *tensors, **options):
    """Of a fixed mix of ``out``'s entries, by name. An unused parameter's is zero."""
    leaves = {name: p for name, p in model.named_parameters() if p.requires_grad}
    leaves.update({f"input {place}": t for place, t in enumerate(tensors)})
    mix = torch.arange(out.numel()).view_as(out).to(out).cos()
    found = torch.autograd.grad(out, list(leaves.values()), mix, materialize_grads=True, **options)
    return dict(zip(leaves, found, strict=True))


def assert_same(out, expected, model, expected_model=None, tensors=()):
    """The values agree, and so do the gradients of all parameters and of ``tensors``."""
    assert_close(out, expected)
    expected_model = model if expected_model is None else expected_model
    wanted = gradients(expected, expected_model, *tensors, retain_graph=True)
    assert_close(gradients(out, model, *tensors), wanted)
