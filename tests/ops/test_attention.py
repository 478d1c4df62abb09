"""What the operation means, checked for the reference and the CPU kernel alike."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch_geometric import EdgeIndex

from graphattn import InputError
from graphattn.ops import dispatch, dropout, graph_attention, last_path
from graphattn.ops.contract import Settings
from tests.ops.cases import (
    FORMS,
    GRAPHS,
    MASKED_FORMS,
    arguments,
    assert_masked_edges_are_absent,
    assert_same,
    hub,
    is_float,
    results,
)

both = pytest.mark.parametrize("backend", ["reference", "cpu"])


def dense(q, k, v, edge_index, num_targets, bias=None, return_weights=True, **more):
    """A masked softmax over a [targets, edges] matrix, which parallel edges also fit in."""
    source, target = edge_index.long()
    heads = (v if q is None else q).size(1)

    def per_edge(x, matrix, relations=None, own=None):
        x = x[source]
        if relations is not None:
            x = x * torch.cat([relations, torch.ones_like(relations[:1])])[more["edge_type"]]
        if matrix is not None:
            x = x + torch.einsum("hcd,ed->ehc", matrix, more["edge_attr"])
        terms = [x] if own is None else [x, own]
        return sum(t.repeat_interleave(heads // t.size(1), 1) for t in terms)

    score = v.new_zeros(num_targets, len(source), heads)
    if "att" in more:
        pairs = q[:, None] + per_edge(k, more.get("edge_key"), own=more.get("edge_k"))
        score = (F.leaky_relu(pairs, 0.2) * more["att"]).sum(-1)
    elif q is not None:
        keys = per_edge(k, *map(more.get, ("edge_key", "relation_key", "edge_k")))
        score = torch.einsum("nhc,ehc->neh", q, keys) / math.sqrt(q.size(2))
    if bias is not None:
        score = score + (bias[:, None] if bias.dim() == 1 else bias)
    enters = (torch.arange(num_targets)[:, None] == target)[..., None]
    weights = kept = score.masked_fill(~enters, -1e300).softmax(1) * enters
    if "seed" in more:
        kept = weights * dropout.factors(more["seed"], len(source), heads, more["dropout"], v.dtype)
    values = per_edge(v, *map(more.get, ("edge_value", "relation_value", "edge_v")))
    return torch.einsum("neh,ehc->nhc", kept, values), weights.sum(0)


@both
@pytest.mark.parametrize("form", FORMS)
def test_values_and_gradients_equal_a_dense_masked_softmax(backend, form):
    for graph in GRAPHS.values():
        given = arguments(graph(), **FORMS[form], dtype=torch.float64)
        assert_same(results(given, backend=backend), results(given, dense), 1e-11)


@both
@pytest.mark.parametrize("form", ["bias per head", "everything", "additive everything"])
def test_gradcheck(backend, form):
    given = arguments(GRAPHS["parallel edges"](), **FORMS[form], dtype=torch.float64)
    leaves = {name: t.requires_grad_() for name, t in given.items() if is_float(t)}

    def run(*tensors):
        changed = dict(zip(leaves, tensors, strict=True))
        return graph_attention(**given | changed, return_weights=True, backend=backend)

    assert torch.autograd.gradcheck(run, tuple(leaves.values()), fast_mode=True)


@both
def test_fully_masked_node_gets_zeros_and_zero_gradients(backend):
    given = arguments(GRAPHS["random"]())
    masked = given["edge_index"][1] == 3
    given["bias"][masked] = -math.inf
    found = results(given, backend=backend)
    assert masked.any()
    assert all(t.isfinite().all() for t in found.values())
    for zeros in (found["out"][3], found["q"][3], found["weights"][masked], found["bias"][masked]):
        assert not zeros.any()


@both
def test_masked_edge_is_a_missing_edge(backend):
    given = arguments(GRAPHS["random"]())
    keep = torch.rand(70) < 0.5
    fewer = given | {"edge_index": given["edge_index"][:, keep], "bias": given["bias"][keep]}
    given["bias"][~keep] = -math.inf
    expected = graph_attention(**fewer, backend="reference")
    torch.testing.assert_close(graph_attention(**given, backend=backend), expected)


@both
@pytest.mark.parametrize("offset", [1e4, -1e4])
def test_huge_logits_are_not_clamped(backend, offset):
    bias = torch.tensor([offset, offset + 1, offset - 2e4])
    edge_index = torch.tensor([[0, 1, 2], [0, 0, 0]])
    out = graph_attention(None, None, torch.eye(3)[:, None], edge_index, bias, backend=backend)
    torch.testing.assert_close(out[0, 0], torch.tensor([1, math.e, 0]) / (1 + math.e))


@both
def test_nan_in_a_score_reaches_only_its_target(backend):
    given = arguments(GRAPHS["random"]())
    given["bias"][5] = math.nan
    spoiled = graph_attention(**given, backend=backend).isnan().flatten(1).any(1)
    assert spoiled.nonzero().flatten().tolist() == [given["edge_index"][1, 5]]


@both
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_hub_in_half_precision_still_averages(backend, dtype):
    edge_index, size, _ = hub(70_000)
    v = torch.full((size, 1, 2), 3.0, dtype=dtype)
    out = graph_attention(None, None, v, edge_index, backend=backend)
    torch.testing.assert_close(out[1], v[1], rtol=2e-3, atol=0)


@both
def test_inputs_and_incoming_gradient_are_not_written_to(backend):
    given = arguments(GRAPHS["random"](), **FORMS["everything"])
    tensors = [t.requires_grad_(is_float(t)) for t in given.values() if torch.is_tensor(t)]
    outputs = graph_attention(**given, return_weights=True, backend=backend)
    upstream = [torch.randn_like(t) for t in outputs]
    watched = [*tensors, *upstream, *outputs]
    before = [t.detach().clone() for t in watched]
    torch.autograd.backward(outputs, upstream)
    assert all(map(torch.equal, watched, before))


@both
def test_dropout_drops_its_share_and_follows_torchs_seed(backend):
    loops, v = torch.arange(20_000).repeat(2, 1), torch.ones(20_000, 2, 1)

    def run(p):
        return graph_attention(None, None, v, loops, dropout=p, backend=backend)[..., 0]

    torch.manual_seed(5)
    first, second = run(0.25), run(0.25)
    torch.manual_seed(5)
    assert torch.equal(run(0.25), first)
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (first == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    columns = torch.cat([first, second, first.roll(1, 0)], dim=1).t()
    assert (torch.corrcoef(columns) - torch.eye(6)).abs().max() < 0.03
    assert not run(1.0).any()


@both
def test_edge_index_subclass_is_read(backend):
    given = arguments(GRAPHS["random"]())
    wrapped = given | {"edge_index": EdgeIndex(given["edge_index"])}
    assert torch.equal(*(graph_attention(**each, backend=backend) for each in (given, wrapped)))


def test_auto_takes_the_reference_for_what_kernels_cannot_do():
    given = arguments(GRAPHS["parallel edges"](), dtype=torch.float64)
    q = given.pop("q").requires_grad_()

    def run(q, backend="auto"):
        return graph_attention(q, **given, backend=backend)

    expected = torch.autograd.functional.jacobian(run, q)
    assert last_path().backend == "cpu"
    torch.testing.assert_close(torch.func.jacfwd(run)(q), expected)
    assert last_path().backend == "reference"
    assert "torch.func" in last_path().reason
    assert torch.autograd.gradcheck(run, q, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(run, q, fast_mode=True)

    with pytest.raises(InputError, match=r"torch\.func.*backend='auto'"):
        torch.func.jacfwd(lambda q: run(q, "cpu"))(q)
    with pytest.raises(InputError, match="second derivative"):
        torch.autograd.grad(run(q, "cpu").sum(), q, create_graph=True)


def test_one_tensor_as_query_key_and_value_has_the_right_second_derivative():
    edge_index, size, _ = GRAPHS["parallel edges"]()
    x = torch.randn(size, 2, 3, dtype=torch.float64, requires_grad=True)
    found = []
    for backend in ("auto", "reference"):
        out = graph_attention(x, x, x, edge_index, backend=backend)
        (slope,) = torch.autograd.grad(out.square().sum(), x, create_graph=True)
        found.append((slope, *torch.autograd.grad(slope.square().sum(), x)))
    torch.testing.assert_close(*found)


def tied(function, **options):
    return lambda edge_k, **given: function(**given, edge_k=edge_k, edge_v=edge_k, **options)


@pytest.mark.parametrize("score", ["dot", "additive"])
@pytest.mark.parametrize("kv_heads", [1, 2, 4])
def test_one_tensor_as_edge_k_and_edge_v_gets_both_gradients(score, kv_heads):
    form = dict(heads=4, kv_heads=kv_heads, edge_k=kv_heads, score=score, dropout=0.3)
    given = arguments(GRAPHS["random"](), **form, dtype=torch.float64)
    expected = results(given, tied(dense))
    compiled = torch.compile(tied(graph_attention), backend="aot_eager", fullgraph=True)
    for function in tied(graph_attention), tied(graph_attention, backend="reference"), compiled:
        assert_same(results(given, function), expected, 1e-11)


@pytest.mark.traced
def test_exported_call_takes_edge_k_and_edge_v():
    class Attend(torch.nn.Module):
        def forward(self, given):
            return graph_attention(**given)

    given = arguments(GRAPHS["random"](), **FORMS["own everything"])
    program = torch.export.export(Attend(), (given | dict(return_weights=True),))
    assert "graphattn.attend" in str(program.graph)
    actual = results(given, lambda **given: program.module()(given))
    assert_same(actual, results(given, backend="reference"), 2e-5)


def test_custom_op_passes_torchs_own_checks():
    given = arguments(GRAPHS["random"]())
    tensors = [given[name].requires_grad_() for name in ("v", "q", "k", "bias")]
    settings = Settings(12, 2, 0.5, 0.2, 0.0, sum_edges=False, keep_weights=True, compiled=True)
    inputs = (*tensors, None, None, None, None, given["edge_index"], None, *settings, "cpu")
    assert set(torch.library.opcheck(torch.ops.graphattn.attend, inputs).values()) == {"SUCCESS"}
    with pytest.raises(InputError, match=r"bias has shape \[69, 2\]"):
        torch.ops.graphattn.attend(*inputs[:3], given["bias"][1:], *inputs[4:])


def test_custom_op_with_relations_passes_torchs_own_checks():
    given = arguments(GRAPHS["random"](), relations=3)
    v, q, k, table = (given[name].requires_grad_() for name in ("v", "q", "k", "relation_key"))
    settings = Settings(12, 2, 0.5, 0.2, 0.0, sum_edges=False, keep_weights=True, compiled=True)
    inputs = (v, q, k, *[None] * 5, given["edge_index"], None, *settings, "cpu", table, None)
    types = given["edge_type"].abs().int()
    outcomes = torch.library.opcheck(torch.ops.graphattn.attend, (*inputs, types))
    assert set(outcomes.values()) == {"SUCCESS"}
    with pytest.raises(InputError, match="not a relation"):
        torch.ops.graphattn.attend(*inputs, types + 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(edge_type=None), "Pass edge_type together"),
        (dict(relation_key=None, relation_value=None), "Pass edge_type together"),
        (dict(att=torch.ones(2, 4)), "acts on a dot product"),
        (dict(relation_value=torch.ones(5, 2, 4)), "R=3"),
        (dict(relation_key=torch.ones(3, 2, 4).double()), r"Pass relation_key.to\(v\)"),
    ],
)
def test_relations_that_do_not_fit_are_named(change, message):
    with pytest.raises(InputError, match=message):
        graph_attention(**arguments(GRAPHS["random"](), relations=3) | change)


@pytest.mark.parametrize("name", ["relation_key", "relation_value"])
def test_relation_learns_beside_frozen_nodes(name):
    given = arguments(hub(2000), relations=3)
    table = given[name].requires_grad_()
    outs = (graph_attention(**given, backend=backend) for backend in ("cpu", "reference"))
    found = [torch.autograd.grad(out.sin().sum(), table) for out in outs]
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)


def test_any_seed_and_any_kind_of_integer_mean_the_same_on_both_paths():
    given = arguments(GRAPHS["more targets"](), score=None, dropout=0.5)
    given |= {"seed": torch.tensor([2**40 + 3, -5]), "num_targets": torch.tensor(11)}
    assert_same(results(given, backend="cpu"), results(given, backend="reference"), 1e-5)


def test_auto_warns_and_takes_the_reference_where_nothing_compiles(monkeypatch):
    def refuse():
        raise PermissionError("no executable memory")

    monkeypatch.setattr("graphattn.ops.cpu.try_compiler", refuse)
    monkeypatch.setattr(dispatch, "_load", dispatch._load.__wrapped__)
    given = arguments(GRAPHS["random"]())
    with pytest.warns(RuntimeWarning, match="no executable memory"):
        assert_same(results(given), results(given, backend="reference"), 1e-6)
    with pytest.raises(InputError, match="no executable memory"):
        graph_attention(**given, backend="cpu")


def edited(row, value):
    def change(given):
        given["edge_index"][row, 7] = value
        return {}

    return change


MISTAKES = {
    r"Edge 7 .* source 11, but there are 11 source": edited(0, 11),
    r"Edge 7 .* target 3, but there are 3 target": edited(1, 3),
    r"Edge 7 .* source -1": edited(0, -1),
    r"Edge 7 .* target 4294967296": edited(1, 2**32),
    r"edge_index\.t\(\)": lambda g: {"edge_index": g["edge_index"].t()},
    r"edge_index\.long\(\)": lambda g: {"edge_index": g["edge_index"].float()},
    r"edge_index must be a dense": lambda g: {"edge_index": g["edge_index"].tolist()},
    r"k has shape \[10, 2, 4\].*N_src=11": lambda g: {"k": g["k"][1:]},
    r"k has shape \[11, 2, 3\].*C=4": lambda g: {"k": g["k"][..., 1:]},
    r"v has shape \[11, 8\]": lambda g: {"v": g["v"].flatten(1)},
    r"does not divide the 3 heads": lambda g: {"q": torch.randn(3, 3, 4)},
    r"bias has shape \[29, 2\]": lambda g: {"bias": g["bias"][1:]},
    r"bias has shape \[30, 3\]": lambda g: {"bias": torch.randn(30, 3)},
    r"torch\.where\(keep": lambda g: {"bias": g["bias"] > 0},
    r"q is torch\.float64, but v is torch\.float32": lambda g: {"q": g["q"].double()},
    r"v is torch\.int64": lambda g: {"v": g["v"].long()},
    r"k is on meta": lambda g: {"k": g["k"].to("meta")},
    r"both q and k": lambda g: {"k": None},
    r"edge_attr together with": lambda g: {"edge_attr": torch.randn(30, 2)},
    r"edge_k has shape \[29, 2, 4\].*E=30": lambda g: {"edge_k": torch.randn(29, 2, 4)},
    r"edge_k has shape \[30, 8\]": lambda g: {"edge_k": torch.randn(30, 8)},
    r"edge_v has shape \[30, 3, 4\].*H=2": lambda g: {"edge_v": torch.randn(30, 3, 4)},
    r"edge_v has shape \[30, 0, 4\]": lambda g: {"edge_v": torch.randn(30, 0, 4)},
    r"edge_k.* act on q and k": lambda g: dict(q=None, k=None, edge_k=torch.randn(30, 2, 4)),
    r"dropout is 1\.5": lambda g: {"dropout": 1.5},
    r"scale is nan": lambda g: {"scale": math.nan},
    r"Did you mean 'triton'": lambda g: {"backend": "trition"},
}


@both
@pytest.mark.parametrize("message", MISTAKES)
def test_mistake_is_named(backend, message):
    given = arguments(GRAPHS["more sources"]()) | {"backend": backend}
    with pytest.raises(InputError, match=message):
        graph_attention(**given | MISTAKES[message](given))


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("form", MASKED_FORMS)
def test_masked_edge_is_absent_whatever_it_holds(form, backend):
    assert_masked_edges_are_absent(FORMS[form], backend)
