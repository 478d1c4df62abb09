from copy import deepcopy

import pytest
import torch
from torch_geometric.nn import TransformerConv

from graphattn import DistanceBias, ElevationBias, GraphBiasAttention, InputError, RelationBias
from graphattn.bias import RelationKeyBias
from graphattn.ops import last_path
from tests.ops.cases import GRAPHS, hub, random_edges


def run(conv, x, *args, **inputs):
    """The output, the weights and the gradients."""
    x = tuple(side.clone().requires_grad_() for side in x)
    out, (_, weights) = conv(x, *args, return_attention_weights=True, **inputs)
    leaves = {"source": x[0], "target": x[1]} | dict(conv.named_parameters())
    leaves = {name: t for name, t in leaves.items() if conv.root_weight or "skip" not in name}
    loss = out.sin().sum() + weights.square().sum()
    grads = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
    return {"out": out, "weights": weights} | dict(zip(leaves, grads, strict=True))


def features(*sizes):
    return tuple(
        torch.randn(size, width).double() for size, width in zip(sizes, (5, 3), strict=True)
    )


def with_messages(conv):
    clone = deepcopy(conv)
    clone.register_message_forward_hook(lambda *_: None)
    return clone


OPTIONS = [
    {},
    {"concat": False},
    {"beta": True},
    {"beta": True, "concat": False, "edge_dim": 2},
    {"edge_dim": 2, "bias": False},
    {"root_weight": False},
    {"flow": "target_to_source"},
    {"aggr": "mean"},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_equals_transformer_conv_with_its_state_dict(options):
    theirs = TransformerConv((5, 3), 7, 3, **options).double()
    ours = GraphBiasAttention((5, 3), 7, 3, **options).double()
    if options.get("bias") is False and theirs.lin_key.bias is not None:
        pytest.skip("PyG 2.6 ignores bias=False for the keys, queries and values")
    ours.load_state_dict(theirs.state_dict())
    graphs = [graph() for graph in GRAPHS.values()]
    if options == {}:
        graphs += [hub(70_000), (random_edges(4000, 3000, 9000), 4000, 3000)]
    for edge_index, *sizes in graphs:
        x = features(*sizes)
        edge_index = edge_index.flip(0) if "flow" in options else edge_index
        edge_attr = torch.randn(edge_index.size(1), 2).double() if "edge_dim" in options else None
        expected = run(theirs, x, edge_index.long(), edge_attr)
        torch.testing.assert_close(run(ours, x, edge_index, edge_attr), expected)
        assert last_path().backend == ("message" if "aggr" in options else "cpu")


def biased(**options):
    biases = [DistanceBias(2), RelationBias(3), ElevationBias(per_head=True)]
    conv = GraphBiasAttention((5, 3), 2, heads=4, biases=biases, **options).double()
    for parameter in conv.biases.parameters():
        torch.nn.init.normal_(parameter)
    inputs = {
        "edge_type": torch.randint(-1, 3, (30,)),
        "edge_distance": torch.randint(-1, 5, (30,)),
        "elevation": (torch.rand(6) * 3000, torch.rand(4) * 3000),
        "edge_bias": torch.randn(30),
        "edge_keep": torch.rand(30) < 0.7,
    }
    return conv, features(6, 4), random_edges(6, 4, 30), inputs


@pytest.mark.parametrize(
    "options", [{}, {"kv_heads": 2, "edge_dim": 3, "temperature": 0.5}], ids=str
)
def test_kernel_equals_message(options):
    conv, x, edge_index, inputs = biased(**options)
    if options:
        inputs["edge_attr"] = torch.randn(30, 3).double()
    expected = run(with_messages(conv), x, edge_index, **inputs)
    assert last_path().backend == "message"
    torch.testing.assert_close(run(conv, x, edge_index, **inputs), expected)
    assert last_path().backend == "cpu"


def test_weights_are_the_softmax_of_content_plus_biases_over_temperature():
    conv, x, edge_index, inputs = biased(temperature=3.0)
    (j, i), (z_source, z_target) = edge_index, inputs["elevation"]
    q, k = conv.lin_query(x[1]).view(4, 4, 2), conv.lin_key(x[0]).view(6, 4, 2)
    score = (q[i] * k[j]).sum(-1) / 2**0.5 + inputs["edge_bias"][:, None]
    score += conv.biases[0](inputs["edge_distance"]) + conv.biases[1](inputs["edge_type"])
    score += conv.biases[2](z_target[i], z_source[j])
    exp = (score / 3).exp() * inputs["edge_keep"][:, None]
    expected = exp / ((i[:, None] == i).double() @ exp)
    torch.testing.assert_close(run(conv, x, edge_index, **inputs)["weights"], expected)


@pytest.mark.parametrize("aggr", ["add", "mean", "max"])
def test_edge_keep_removes_the_edge(aggr):
    conv = GraphBiasAttention((5, 3), 2, heads=2, edge_dim=3, aggr=aggr).double()
    x, edge_index, keep = features(6, 4), random_edges(6, 4, 30), torch.rand(30) < 0.6
    edge_attr, bias = torch.randn(30, 3).double(), torch.randn(30)
    found = run(conv, x, edge_index, edge_attr, edge_bias=bias, edge_keep=keep)
    assert not found["weights"][~keep].any()
    found["weights"] = found["weights"][keep]
    expected = run(conv, x, edge_index[:, keep], edge_attr[keep], edge_bias=bias[keep])
    torch.testing.assert_close(found, expected)


@pytest.mark.filterwarnings("ignore")
def test_traced_layer_runs_on_a_graph_of_another_size():
    conv = GraphBiasAttention(5, 2, root_weight=False)
    traced = torch.jit.trace(conv, (torch.randn(6, 5), random_edges(6, 6, 30)))
    x, edge_index = torch.randn(9, 5), random_edges(9, 9, 50)
    torch.testing.assert_close(traced(x, edge_index), conv(x, edge_index))


def test_false_returns_a_tensor_and_dropout_stops_in_eval():
    conv = GraphBiasAttention(5, 2, dropout=0.5)
    x, edge_index = torch.randn(6, 5), random_edges(6, 6, 30)
    assert not torch.equal(conv(x, edge_index), conv(x, edge_index))
    conv.eval()
    assert torch.equal(conv(x, edge_index, return_attention_weights=False), conv(x, edge_index))


@pytest.mark.parametrize("step", ["message", "aggregate", "update", "propagate"])
def test_override_in_a_subclass_is_used(step):
    class Doubled(GraphBiasAttention):
        pass

    conv, x, edge_index = (
        Doubled(5, 2, root_weight=False),
        torch.randn(6, 5),
        random_edges(6, 6, 30),
    )
    expected, original = 2 * conv(x, edge_index), getattr(Doubled, step)
    assert last_path().backend == "cpu"
    setattr(Doubled, step, lambda self, *args, **kwargs: 2 * original(self, *args, **kwargs))
    torch.testing.assert_close(conv(x, edge_index), expected)


def test_named_backend_refuses_when_messages_are_needed():
    conv = with_messages(GraphBiasAttention(5, 2, backend="cpu"))
    with pytest.raises(InputError, match="a hook watches"):
        conv(torch.randn(6, 5), random_edges(6, 6, 30))


def test_lazy_sizes_and_an_unused_skip_connection():
    conv = GraphBiasAttention(-1, 2, edge_dim=-1, root_weight=False)
    conv(torch.randn(6, 5), random_edges(6, 6, 30), torch.randn(30, 3)).sum().backward()
    assert all((p.grad is not None) == p.requires_grad for p in conv.parameters())
    TransformerConv(5, 2, edge_dim=3, root_weight=False).load_state_dict(conv.state_dict())


def test_reset_parameters_reaches_the_biases():
    conv = biased()[0]
    before = deepcopy(conv.state_dict())
    conv.reset_parameters()
    assert not any(torch.equal(t, before[name]) for name, t in conv.state_dict().items())


def changed(name, change):
    return lambda inputs: inputs.update({name: change(inputs.get(name))})


MISTAKES = {
    r"RelationBias needs 'edge_type'": changed("edge_type", lambda t: None),
    r"needs 'elevation' for the target": changed("elevation", lambda z: (z[0], None)),
    r"'edge_typ'.*Did you mean 'edge_type'": lambda d: d.update(edge_typ=d.pop("edge_type")),
    r"'pos'.*strict=False": changed("pos", lambda _: torch.ones(6)),
    r"'edge_attr'.*Set edge_dim": changed("edge_attr", lambda _: torch.ones(30, 2)),
    r"edge_type has shape \[29\], but there are 30 edges": changed("edge_type", lambda t: t[1:]),
    r"edge_keep has shape \[29\]": changed("edge_keep", lambda t: t[1:]),
    r"edge_bias has shape \[29\]": changed("edge_bias", lambda t: t[1:]),
    r"edge_keep is torch\.float32": changed("edge_keep", lambda t: t.float()),
    r"edge_bias\[0, 0\] is inf": changed("edge_bias", lambda t: t.abs() / 0),
    r"elevation has shape \[6\], but there are 4 target": changed("elevation", lambda z: z[0]),
    r"edge_distance is on meta": changed("edge_distance", lambda t: t.to("meta")),
    r"Edge 0 .* source 1\d": changed("edge_index", lambda t: t + 10),
    r"x has 2 channels.*in_channels=2": changed("x", lambda x: (x[0][:, :2], x[1])),
    r"x is torch\.float32, but the layer is": changed("x", lambda x: (x[0].float(), x[1])),
    r"x has shape \[1, 6, 5\]": changed("x", lambda x: (x[0][None], x[1])),
    r"x must be a tensor or": changed("x", lambda x: (x[0], None)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistake_in_a_call_is_named(message):
    conv, x, edge_index, inputs = biased()
    inputs |= {"x": x, "edge_index": edge_index}
    MISTAKES[message](inputs)
    with pytest.raises(InputError, match=message):
        conv(**inputs)


def test_absent_and_ignored_inputs():
    x, edge_index = torch.randn(6, 5), random_edges(6, 6, 30)
    conv = GraphBiasAttention(5, 2)
    expected = conv(x, edge_index)
    assert torch.equal(conv(x, edge_index, pos=None, elevation=(None, None)), expected)
    conv.strict = False
    assert torch.equal(conv(x, edge_index, pos=x), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bias": [ElevationBias()]}, "biases="),
        ({"biases": None}, "must be a list"),
        ({"heads": 0}, "heads is 0"),
        ({"heads": 4, "kv_heads": 3}, "kv_heads=3 does not divide heads=4"),
        ({"temperature": 0}, "temperature is 0"),
        ({"dropout": -0.1}, "dropout is -0.1"),
        ({"backend": "gpu"}, "backend is 'gpu'"),
        ({"biases": [ElevationBias]}, "not an instance of EdgeBias"),
        ({"biases": ElevationBias()}, "must be a list"),
    ],
)
def test_mistake_in_an_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        GraphBiasAttention(5, 2, **options)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("options", [{}, dict(kv_heads=1, beta=True), dict(num_relations=3)])
def test_without_content_it_is_the_layer_whose_queries_are_zero(backend, options):
    options = dict(heads=2, edge_dim=3, backend=backend, **options)
    conv, full = (
        GraphBiasAttention((5, 6), 4, biases=[RelationBias(3)], content=content, **options).double()
        for content in (False, True)
    )
    conv.biases[0].weight.data.normal_()
    full.load_state_dict(conv.state_dict())
    assert not full.lin_query.weight.any()
    x = torch.randn(9, 5).double(), torch.randn(7, 6).double()
    edge_index = torch.stack([torch.randint(9, (30,)), torch.randint(7, (30,))])
    edge_attr, found = torch.randn(30, 3).double(), []
    learned = [name for name, p in conv.named_parameters() if p.requires_grad]
    for layer in conv, full:
        out = layer(x, edge_index, edge_attr, edge_type=torch.arange(30) % 3)
        grads = torch.autograd.grad(out.sin().sum(), list(map(layer.get_parameter, learned)))
        found.append([out, *grads])
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("width", [8, -1])
def test_checkpoint_without_content_means_the_same_in_a_layer_with_it(width):
    conv, full = GraphBiasAttention(width, 4, 2, content=False), GraphBiasAttention(8, 4, 2)
    x, edge_index = torch.randn(9, 8), random_edges(9, 9, 30)
    out = conv(x, edge_index)
    full.load_state_dict(conv.state_dict())
    torch.testing.assert_close(full(x, edge_index), out)
    assert "content=False" in repr(conv)


def test_bias_that_reads_the_queries_needs_content():
    with pytest.raises(InputError, match="RelationKeyBias reads the queries"):
        GraphBiasAttention(8, 4, 2, content=False, biases=[RelationKeyBias(3, 4)])
