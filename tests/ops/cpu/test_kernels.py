"""The CPU kernels against the reference."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from graphattn.ops import graph_attention, memory
from graphattn.ops.cpu import threads
from tests.ops.cases import (
    FORMS,
    GRAPHS,
    arguments,
    assert_equals_reference,
    hub,
    is_float,
    random_edges,
    results,
)


@pytest.fixture(autouse=True)
def _buffers_start_as_nan(monkeypatch):
    """A cell that a kernel forgets to write then shows."""
    empty = memory.empty

    def poisoned(*shape, dtype):
        return empty(*shape, dtype=dtype).fill_(torch.nan if dtype.is_floating_point else -1)

    monkeypatch.setattr(memory, "empty", poisoned)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_awkward_graphs(form, dtype):
    for graph in GRAPHS.values():
        assert_equals_reference(arguments(graph(), **FORMS[form], dtype=dtype), "cpu")


@pytest.mark.parametrize(
    "form", ["bias per head", "everything", "additive everything", "relations"]
)
def test_hub_of_70_000_edges(form):
    assert_equals_reference(arguments(hub(70_000), **FORMS[form]), "cpu", tolerance=3e-4)


@settings(max_examples=25)
@given(
    kv_heads=st.sampled_from([1, 2, 3, 5, 17]),
    group=st.sampled_from([1, 2, 3, 4]),
    channels=st.sampled_from([1, 2, 7, 16, 33, 64, 130, 257]),
    value_channels=st.sampled_from([1, 3, 8, 48, 129]),
    features=st.sampled_from([0, 1, 5, 131]),
    relations=st.sampled_from([0, 0, 1, 50]),
    own_heads=st.tuples(*[st.sampled_from(["none", "none", "one", "kv", "group", "all"])] * 2),
    score=st.sampled_from(["dot", "additive", None]),
    bias=st.sampled_from(["heads", "column", None]),
    dropout=st.sampled_from([0.0, 0.5]),
    dtype=st.sampled_from([torch.float32, torch.float64]),
    sizes=st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 40)),
)
def test_any_shape(kv_heads, group, sizes, own_heads, **form):
    counts = dict(none=0, one=1, kv=kv_heads, group=group, all=kv_heads * group)
    form["edge_k"], form["edge_v"] = map(counts.get, own_heads)
    torch.manual_seed(sum(sizes))
    graph = (random_edges(*sizes), *sizes[:2])
    given = arguments(graph, heads=kv_heads * group, kv_heads=kv_heads, **form)
    if "att" in given:  # Keep the scores near 1, where float32 resolves them.
        given["att"] /= (form["channels"] * (1 + form["features"])) ** 0.5
    assert_equals_reference(given, "cpu", 1e-4 if form["dtype"] == torch.float32 else None)


def test_scores_across_the_whole_range_of_exp():
    for dtype, reach, error in ((torch.float32, 80, 5e-7), (torch.float64, 700, 1e-15)):
        bias = torch.stack([torch.zeros(999), torch.linspace(-reach, 0, 999)], 1).to(dtype)
        edge_index = torch.arange(999).repeat_interleave(2).repeat(2, 1)
        v = torch.ones(999, 1, 1, dtype=dtype)
        weights = graph_attention(None, None, v, edge_index, bias.flatten(), return_weights=True)[1]
        expected = bias.double().softmax(1).view(-1, 1)
        torch.testing.assert_close(weights.double(), expected, rtol=error, atol=0)


def test_inputs_with_any_strides():
    given = arguments(GRAPHS["random"](), **FORMS["additive everything"])
    for name, t in given.items():
        if torch.is_tensor(t):
            given[name] = torch.stack([t, t], dim=-1)[..., 1]
    given["q"] = given["q"][:1].expand_as(given["q"])
    given["v"] = given["v"].contiguous()._neg_view()
    assert_equals_reference(given, "cpu")


@pytest.mark.parametrize("form", ["everything", "additive everything", "own everything"])
def test_each_gradient_alone(form):
    given = arguments(GRAPHS["random"](), **FORMS[form])
    for name in [name for name, t in given.items() if is_float(t)]:
        leaf = given[name].clone().requires_grad_()
        outs = [graph_attention(**given | {name: leaf}, backend=b) for b in ("cpu", "reference")]
        actual, expected = (torch.autograd.grad(out.square().sum(), leaf) for out in outs)
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-3)


def large(form="additive everything"):
    return arguments((random_edges(900, 900, 70_000), 900, 900), **FORMS[form])


def same_bits(a, b):
    return all(torch.equal(a[name], b[name]) for name in a)


@pytest.mark.parametrize("openmp", [True, False])
@pytest.mark.parametrize("form", ["dropout", "additive"])
def test_same_bits_on_any_number_of_threads(form, openmp, set_threads, monkeypatch):
    if not openmp:
        monkeypatch.setattr(threads, "_openmp", lambda: None)
    given, runs = large(form), []
    for count in (3, 1, 2):
        set_threads(count)
        runs.append(results(given, backend="cpu"))
        assert torch.get_num_threads() == count
    assert same_bits(runs[0], runs[1])
    assert same_bits(runs[0], runs[2])


def test_calls_from_several_threads():
    cases = [large("dropout") for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(results, cases))
    assert all(map(same_bits, together, map(results, cases)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_child_runs_after_the_parent_used_threads(set_threads):
    set_threads(2)
    given = arguments((random_edges(50, 50, 5000), 50, 50))
    expected = graph_attention(**given)

    def child():
        assert torch.equal(graph_attention(**given), expected)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0


@pytest.mark.parametrize("form", ["edge features", "additive edge keys"])
def test_no_tensor_has_a_vector_per_edge_and_head(form, monkeypatch):
    given = arguments((random_edges(9, 9, 500), 9, 9), **FORMS[form])
    sizes, empty = [], memory.empty

    def noted(tensor):
        sizes.append(tensor.numel() if torch.is_tensor(tensor) else 0)
        return tensor

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            return noted(function(*args, **kwargs or {}))

    monkeypatch.setattr(memory, "empty", lambda *shape, dtype: noted(empty(*shape, dtype=dtype)))
    for backend, holds_one in (("cpu", False), ("reference", True)):
        sizes.clear()
        with Watch():
            results(given, backend=backend)
        assert (max(sizes) >= 500 * 2 * 4) == holds_one
