"""The Triton kernels against the reference: on the GPU if there is one, else interpreted."""

import random

import pytest
import torch

from graphattn.ops import dropout, graph_attention
from graphattn.ops.cuda import tiles
from graphattn.ops.cuda.plan import SEGMENT_EDGES
from tests.ops.cases import (
    FORMS,
    GRAPHS,
    MASKED_FORMS,
    TOLERANCE,
    arguments,
    assert_equals_reference,
    assert_masked_edges_are_absent,
    assert_same,
    hub,
    is_float,
    random_edges,
    results,
)

FULL_FORMS = ["everything", "additive everything", "relations and everything"]


@pytest.mark.usefixtures("gpu_tiles")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_equals_the_reference(form, device):
    assert_equals_reference(arguments(GRAPHS["random"](), **FORMS[form], device=device), "triton")


@pytest.mark.parametrize("form", FULL_FORMS)
@pytest.mark.parametrize("graph", GRAPHS)
def test_every_graph_equals_the_reference(graph, form, device):
    assert_equals_reference(arguments(GRAPHS[graph](), **FORMS[form], device=device), "triton")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("form", FULL_FORMS)
def test_hubs_on_both_sides_equal_the_reference(form, dtype, device):
    given = arguments(hub(3 * SEGMENT_EDGES), **FORMS[form], dtype=dtype, device=device)
    for name in ("q", "k", "edge_attr", "edge_key"):  # Exact sums, so none crosses the kink.
        given[name] = (given[name] * 4).round() / 4
    assert_equals_reference(given, "triton")


@pytest.mark.parametrize("form", ["own everything", "additive, own everything"])
def test_own_keys_and_values_on_hubs_in_half_precision_and_any_layout(form, device):
    given = arguments(hub(2 * SEGMENT_EDGES), **FORMS[form], dtype=torch.bfloat16, device=device)
    for name in ("q", "k", "edge_attr", "edge_key", "edge_k", "edge_v"):
        given[name] = _reversed_strides((given[name] * 4).round() / 4)
    assert_equals_reference(given, "triton")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_hub_of_70000_edges_equals_the_reference(dtype, device):
    given = arguments(hub(70_000), **FORMS["one channel"], dtype=dtype, device=device)
    assert_equals_reference(given, "triton", max(TOLERANCE[dtype], 1e-4))


def test_degrees_around_the_segment_length_equal_the_reference(device):
    degree = torch.tensor([-1, 0, 1, SEGMENT_EDGES, SEGMENT_EDGES + 1]) + SEGMENT_EDGES
    nodes = torch.repeat_interleave(degree)
    edge_index = torch.stack([nodes[torch.randperm(len(nodes))], nodes])
    assert_equals_reference(arguments((edge_index, 5, 5), device=device), "triton")


@pytest.mark.usefixtures("gpu_tiles")
@pytest.mark.parametrize("score", ["dot", "additive"])
def test_program_that_takes_several_tiles_writes_them_all(score, device, monkeypatch):
    monkeypatch.setattr(tiles, "_FULL_GRID", 2)
    graph = random_edges(11, 11, 25), 11, 11
    given = arguments(graph, channels=32, value_channels=32, score=score, device=device)
    assert_equals_reference(given, "triton")


@pytest.mark.usefixtures("gpu_tiles")
@pytest.mark.parametrize(("channels", "value_channels"), [(16, 16), (47, 2), (1, 130), (1433, 600)])
def test_any_channel_count_equals_the_reference(channels, value_channels, device):
    sizes = dict(heads=1, kv_heads=1, channels=channels, value_channels=value_channels)
    given = arguments((random_edges(4, 3, 9), 4, 3), **sizes, device=device)
    assert_equals_reference(given, "triton")


@pytest.mark.parametrize("seed", range(6))
def test_random_form_on_a_random_graph_equals_the_reference(seed, device):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    sizes = draw.randint(1, 20), draw.randint(1, 20)
    kv_heads = draw.randint(1, 3)
    given = arguments(
        (random_edges(*sizes, draw.randint(1, 200)), *sizes),
        heads=kv_heads * draw.randint(1, 2),
        kv_heads=kv_heads,
        channels=draw.randint(1, 20),
        value_channels=draw.randint(1, 20),
        score=draw.choice(["dot", "additive", None]),
        bias=draw.choice(["heads", "column", None]),
        features=draw.choice([0, 1, 6]),
        dropout=draw.choice([0, 0.5]),
        device=device,
    )
    assert_equals_reference(given | dict(scale=0.3, negative_slope=0.1), "triton")


def test_logits_of_1e4_keep_their_precision(device):
    given = arguments(hub(300), score=None, device=device)
    given["bias"] += 1e4 * torch.tensor([1, -1], device=device)
    assert_equals_reference(given, "triton")


def test_masked_rows_and_masked_pieces_of_a_hub_add_nothing(device):
    given = arguments(hub(300), device=device)
    targets = given["edge_index"][1]
    into_hub = (targets == 1).nonzero().flatten()
    given["bias"][into_hub[: SEGMENT_EDGES + 5], 0] = -torch.inf
    given["bias"][into_hub, 1] = -torch.inf
    given["bias"][targets == targets[targets != 1][0]] = -torch.inf
    assert_equals_reference(given, "triton")
    assert not graph_attention(**given, backend="triton")[1, 1].any()


def test_nan_in_a_node_without_edges_reaches_nothing(device):
    given = arguments(GRAPHS["first and last isolated"](), score="additive", device=device)
    for name in "qkv":
        given[name][[0, -1]] = torch.nan
    assert_equals_reference(given, "triton")


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9, 1.0])
def test_dropout_drops_exactly_the_weights_that_the_hash_names(p, device):
    loops = torch.arange(500, device=device).repeat(2, 1)
    seed = torch.tensor([2**31 - 1, 2**31 - 2], device=device)
    v = torch.ones(500, 3, 1, device=device)
    out = graph_attention(None, None, v, loops, dropout=p, seed=seed, backend="triton")
    torch.testing.assert_close(out[..., 0], dropout.factors(seed, 500, 3, p, torch.float32))


def _slice_of_a_wider_tensor(x):
    return torch.cat([x, x, x], 1)[:, x.size(1) : 2 * x.size(1)]


def _reversed_strides(x):
    order = list(reversed(range(x.dim())))
    return x.permute(order).contiguous().permute(order)


def _misaligned(x):
    return torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape)


def _expanded(x):
    return x[:1].expand_as(x)


@pytest.mark.parametrize("form", FULL_FORMS)
@pytest.mark.parametrize(
    "layout", [_slice_of_a_wider_tensor, _reversed_strides, _misaligned, _expanded]
)
def test_any_layout_equals_the_reference(layout, form, device):
    given = arguments(GRAPHS["random"](), **FORMS[form], device=device)
    assert_equals_reference(
        {name: layout(t) if is_float(t) else t for name, t in given.items()}, "triton"
    )


@pytest.mark.parametrize("form", [*FULL_FORMS, "own keys", "own values"])
def test_each_gradient_can_be_had_alone(form, device):
    given = arguments(GRAPHS["more sources"](), **FORMS[form], device=device)

    def gradient(name, backend):
        leaf = given[name].detach().requires_grad_()
        out = graph_attention(**given | {name: leaf}, backend=backend)
        return {name: torch.autograd.grad(out.sum(), leaf)[0]}

    for name in filter(lambda name: is_float(given[name]), given):
        assert_same(gradient(name, "triton"), gradient(name, "reference"), 2e-5)


def test_loss_on_the_weights_alone_has_a_gradient(device):
    given = arguments(GRAPHS["random"](), **FORMS["everything"], device=device)
    q = given["q"].requires_grad_()

    def gradient(backend):
        _, weights = graph_attention(**given, return_weights=True, backend=backend)
        return {"q": torch.autograd.grad(weights.square().sum(), q)[0]}

    assert_same(gradient("triton"), gradient("reference"), 2e-5)


def test_two_runs_give_the_same_bits_and_leave_the_inputs_alone(device):
    given = arguments(hub(300), **FORMS["everything"], device=device)
    copies = {name: t.clone() for name, t in given.items() if torch.is_tensor(t)}
    assert_same(results(given, backend="triton"), results(given | copies, backend="triton"), 0)
    assert_same({name: given[name] for name in copies}, copies, 0)


def test_compiled_call_equals_the_eager_one(device):
    given = arguments(GRAPHS["random"](), **FORMS["additive everything"], device=device)
    attend = torch.compile(graph_attention, backend="aot_eager", fullgraph=True)
    assert_same(results(given, attend, backend="triton"), results(given, backend="triton"), 1e-6)


def test_rows_past_2_to_the_31_elements_are_reached(device):
    """Three rows spread over 4 GiB that are otherwise never touched."""
    v = torch.empty(2**31 + 8, dtype=torch.float16, device=device)
    v = v.as_strided((3, 1, 8), (2**30, 8, 1)).copy_(torch.arange(24).view(3, 1, 8))
    edge_index = torch.tensor([[2, 0, 1], [0, 1, 2]], device=device)
    out = graph_attention(None, None, v, edge_index, backend="triton")
    assert torch.equal(out, v[[2, 0, 1]])


def _power_law(num_nodes, num_edges):
    return (torch.rand(2, num_edges) ** 4 * num_nodes).long(), num_nodes, num_nodes


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("heads", "channels"), [(4, 32), (8, 64)])
def test_large_graph_equals_the_reference_and_itself(heads, channels, dtype):
    sizes = dict(heads=heads, kv_heads=heads, channels=channels, value_channels=channels)
    given = arguments(_power_law(40_000, 200_000), **sizes, dtype=dtype, device="cuda")
    assert_equals_reference(given, "triton", max(TOLERANCE[dtype], 1e-4))
    assert_same(results(given, backend="triton"), results(given, backend="triton"), 0)


@pytest.mark.gpu
@pytest.mark.parametrize("score", ["dot", "additive"])
def test_training_holds_no_tensor_of_edges_by_heads_by_channels(score):
    sizes = dict(heads=4, kv_heads=4, channels=32, value_channels=32, features=4)
    given = arguments(_power_law(5_000, 1_000_000), **sizes, score=score, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    results(given, backend="triton")
    assert torch.cuda.max_memory_allocated() - before < 1_000_000 * 4 * 32 * 4


@pytest.mark.parametrize("form", MASKED_FORMS)
def test_masked_edge_is_absent_whatever_it_holds(form, device):
    assert_masked_edges_are_absent(FORMS[form], "triton", device)
