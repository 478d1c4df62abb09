"""Our layer, our model and an accelerated model under torch's compilers and autograd modes."""

import io
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import GAT, GATConv, GATv2Conv, TransformerConv

from graphattn import EdgeBias, GraphBiasAttention, InputError, accelerate
from graphattn.bias import GateBias, OffsetBias, RelationKeyBias, RelativeKeyBias
from graphattn.nn import ByName
from graphattn.ops import last_path
from tests.pyg.support import (
    CHANNELS,
    HEADS,
    INPUTS,
    WIDTH,
    assert_same,
    biases,
    both_models,
    dense,
    gradients,
    graph,
    inputs_of,
    layer,
    randn,
    shaken,
    transformer,
)


def gat(**options):
    return shaken(accelerate(GAT(WIDTH, WIDTH, 2, heads=HEADS, **options), biases=biases()))


all_models = pytest.mark.parametrize("make", [layer, transformer, gat])
pyg_layers = pytest.mark.parametrize("cls", [GATConv, GATv2Conv, TransformerConv])
with_dropout = pytest.mark.parametrize(
    "make",
    [
        lambda: layer(dropout=0.4),
        lambda: transformer(dropout=0.2, attention_dropout=0.4),
        lambda: gat(dropout=0.4),
    ],
    ids=["layer", "transformer", "gat"],
)


def run(model, data, x=None):
    return model(data.x if x is None else x, data.edge_index, **inputs_of(data))


def unfused(model, data, x=None):
    """By the dense formula or, for an accelerated model, by way of its messages."""
    if not isinstance(model, GAT):
        return dense(model, data.x if x is None else x, data.edge_index, **inputs_of(data))
    first, second = (conv.register_message_forward_hook(lambda *_: None) for conv in model.convs)
    with first, second:
        return run(model, data, x)


def compiled(model, backend="aot_eager"):
    torch.compiler.reset()
    fast = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    return torch._dynamo.config.patch(error_on_recompile=True)(lambda *a, **k: fast(*a, **k))


@pytest.mark.parametrize("make", [layer, gat])
def test_dynamo_may_break_the_graph(make):
    """As that of an older torch does."""
    torch.compiler.reset()
    model, data = make(), graph()
    out = run(torch.compile(model, backend="aot_eager"), data)
    assert_same(out, unfused(model, data), model)


@pytest.mark.parametrize(
    ("make", "backend"), [(layer, "inductor"), (transformer, "aot_eager"), (gat, "aot_eager")]
)
@pytest.mark.traced
def test_one_compilation_serves_graphs_of_every_size(make, backend):
    model = make()
    fast = compiled(model, backend)
    for data in (graph(7, 24), graph(13, 50), graph(30, 11)):
        out = run(fast, data)
        assert last_path().backend == "cpu"
        assert_same(out, unfused(model, data), model)
    data.edge_type[5] = 3
    with pytest.raises(InputError, match=r"edge_type\[5\] is 3"):
        run(fast, data)


@pyg_layers
@pytest.mark.traced
def test_accelerated_layer_with_edge_features_compiles_once(cls):
    eager = shaken(cls(WIDTH, CHANNELS, HEADS, edge_dim=3))
    fused = accelerate(deepcopy(eager))
    fast = compiled(fused)
    for data in (graph(7, 24), graph(13, 50)):
        args = data.x, data.edge_index, randn(data.num_edges, 3)
        assert_same(fast(*args), eager(*args), fused, eager)


def test_compiled_dropout_is_the_eager_one_and_differs_from_call_to_call():
    model, data = layer(dropout=0.4), graph()
    fast = compiled(model)
    torch.manual_seed(1)
    first, second = run(fast, data), run(fast, data)
    torch.manual_seed(1)
    assert_same(first, run(model, data), model)
    assert not torch.allclose(first, second)


def exported(model, args):
    """For any number of nodes and edges. ``args`` starts with ``x`` and ``edge_index``."""
    sizes = torch.export.ShapesCollection()
    for tensor in args:
        sizes[tensor] = {int(tensor is args[1]): torch.export.Dim.DYNAMIC}
    return torch.export.export(model, args, dynamic_shapes=sizes)


@all_models
@pytest.mark.traced
def test_exported_program_is_saved_and_runs_on_another_size(make):
    model, data, file = make().eval(), graph(), io.BytesIO()
    program = exported(ByName(model, *INPUTS), (data.x, data.edge_index, *inputs_of(data).values()))
    assert "graphattn.attend" in str(program.graph)
    torch.export.save(program, file)
    file.seek(0)
    other = graph(13, 50)
    out = torch.export.load(file).module()(other.x, other.edge_index, *inputs_of(other).values())
    assert_close(out, unfused(model, other))


class Upwind(EdgeBias):
    def forward(self, pos_i, pos_j):
        return (pos_i - pos_j).sum(-1)


@pytest.mark.traced
def test_other_biases_compile_and_export_for_graphs_of_every_size():
    others = [Upwind(), GateBias(WIDTH), OffsetBias(), RelativeKeyBias(2, CHANNELS)]
    others.append(RelationKeyBias(40, CHANNELS))  # Too many rows for a table per node.
    conv = shaken(GraphBiasAttention(WIDTH, CHANNELS, HEADS, biases=others))
    model = ByName(conv, "pos", "edge_type", "edge_offset")
    calls = [
        (data.x, data.edge_index, randn(data.num_nodes, 2), data.edge_type, data.edge_distance - 1)
        for data in (graph(7, 24), graph(30, 11), graph(5, 200))
    ]
    fast, program = compiled(model, "eager"), exported(model, calls[0]).module()
    for args in calls:
        assert_same(fast(*args), model(*args), model)
        assert_close(program(*args), model(*args))


def relative_error(found, expected):
    return ((found.double() - expected).norm() / expected.norm()).item()


@all_models
@pytest.mark.parametrize(("dtype", "bound"), [(torch.bfloat16, 0.05), (torch.float16, 0.006)])
def test_autocast_is_as_near_as_its_precision_allows(make, dtype, bound):
    model, data = make(), graph()
    narrow = deepcopy(model).float()
    with torch.autocast("cpu", dtype):
        out = run(narrow, data, data.x.float())
    assert last_path().backend == "cpu"
    expected = unfused(model, data)
    assert 1e-5 < relative_error(out, expected) < bound
    found, wanted = (
        torch.cat([g.flatten() for g in gradients(*each).values()])
        for each in ((out, narrow), (expected, model))
    )
    assert relative_error(found, wanted) < 2 * bound


@both_models
def test_narrow_model_under_autocast_rounds_only_its_result(make):
    model, data = make().float(), graph()
    x = data.x.bfloat16()
    with torch.autocast("cpu"):
        out = run(model, data, x)
    assert torch.equal(out, run(model, data, x.float()).bfloat16())


@pyg_layers
def test_accelerated_layer_returns_pygs_types_under_autocast(cls):
    data, eager = graph(), cls(WIDTH, CHANNELS, HEADS, bias=False, edge_dim=3)
    args = data.x.float(), data.edge_index, torch.randn(24, 3)
    with torch.autocast("cpu"):
        expected = eager(*args, return_attention_weights=True)
        found = accelerate(eager)(*args, return_attention_weights=True)
    assert_close(found, expected, atol=0.03, rtol=0.03)


@all_models
def test_inference_mode_and_training_after_it(make):
    model = make()
    with torch.inference_mode():
        data = graph()
        out = run(model, data)
    data = data.clone()
    assert_close(out, unfused(model, data))
    assert_same(run(model, data), unfused(model, data), model)


@with_dropout
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_drops_the_same_weights_again(make, use_reentrant):
    model, data, results = make(), graph(), []
    x = data.x.requires_grad_()
    for wrap in (lambda f: f(x), lambda f: checkpoint(f, x, use_reentrant=use_reentrant)):
        torch.manual_seed(1)
        model.zero_grad()
        out = wrap(lambda x: run(model, data, x))
        out.sin().sum().backward()
        results.append((out, [p.grad for p in model.parameters() if p.requires_grad]))
    assert_close(*results)
    assert not torch.allclose(out, run(model.eval(), data))


@all_models
def test_gradient_penalty(make):
    model, data = make(), graph()
    x = data.x.requires_grad_()

    def slope(out):
        return torch.autograd.grad(out.sin().sum(), x, create_graph=True)[0]

    assert_same(slope(run(model, data)), slope(unfused(model, data)), model, tensors=[x])


@all_models
def test_torch_func_derivatives(make):
    model, data = make(), graph()
    jacobian = torch.autograd.functional.jacobian(lambda x: unfused(model, data, x)[2], data.x)
    for transform in (torch.func.jacrev, torch.func.jacfwd):
        assert_close(transform(lambda x: run(model, data, x)[2])(data.x), jacobian)


@all_models
def test_per_sample_gradients_over_graphs_with_vmap(make):
    model, graphs = make(), [graph(), graph()]
    parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}

    def loss(parameters, arguments):
        return torch.func.functional_call(model, parameters, (), arguments).sin().sum()

    stacked = {name: torch.stack([data[name] for data in graphs]) for name in graphs[0].keys()}  # noqa: SIM118
    found = torch.func.vmap(torch.func.grad(loss), (None, 0))(parameters, stacked)
    for place, data in enumerate(graphs):
        expected = gradients(unfused(model, data).sin().sum(), model)
        assert_close({name: each[place] for name, each in found.items()}, expected)


@all_models
def test_threads_share_one_model(make):
    model, graphs = make(), [graph(5 + n, 20 + 7 * n) for n in range(6)]

    def step(call, data):
        out = call(model, data)
        return out, gradients(out, model)

    expected = [step(unfused, data) for data in graphs]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(lambda data: step(run, data), graphs * 4)), expected * 4)
