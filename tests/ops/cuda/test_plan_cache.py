"""A plan is checked, reused, never stale, and gone with its graph."""

import gc
import weakref
from contextlib import nullcontext

import pytest
import torch
from torch_geometric import EdgeIndex

from graphattn.errors import InputError
from graphattn.ops import graph_attention, last_path, sync
from graphattn.ops.cuda import plan_cache
from graphattn.ops.sync import assume_static_graphs
from tests.ops.cases import FORMS, arguments, assert_same, hub, is_float, results

RING = [[0, 1, 2, 3], [1, 2, 3, 0]]


@pytest.fixture
def built(monkeypatch):
    """Weak references to the plans that are built."""
    plans, build = [], plan_cache.Plan

    def record(*args):
        plan = build(*args)
        plans.append(weakref.ref(plan))
        return plan

    monkeypatch.setattr(plan_cache, "Plan", record)
    return plans


@pytest.fixture(params=[nullcontext, assume_static_graphs], ids=["compared", "static"])
def ring(request, device, monkeypatch):
    """A graph that the cache treats as it does one on a GPU, where it cannot look for free."""
    monkeypatch.setattr(sync, "_is_free_to_read", lambda _: False)
    with request.param():
        yield torch.tensor(RING, device=device)


def received(edge_index, attend=graph_attention):
    """The mean of the numbers 10, 11, 12 and 13 over each node's sources."""
    v = torch.arange(10.0, 14.0, device=edge_index.device).view(4, 1, 1)
    return attend(None, None, v, edge_index, backend="triton").flatten().tolist()


@pytest.mark.parametrize("row", [0, 1])
@pytest.mark.parametrize("node", [-1, 4, 2**32])
def test_node_that_does_not_exist_is_refused(ring, row, node):
    received(ring)
    ring[row, 2] = node
    with pytest.raises(InputError, match=f"Edge 2 of edge_index has .* {node}, but there are 4"):
        received(ring)


def test_fewer_nodes_than_the_cached_plan_had_are_refused(ring):
    received(ring)
    with pytest.raises(InputError, match="there are 3 source nodes"):
        graph_attention(None, None, torch.ones(3, 1, 1).to(ring.device), ring, backend="triton")


def test_one_plan_serves_repeated_calls_and_new_views(ring, built):
    for edge_index in (ring, ring, ring[:, :], ring.detach(), EdgeIndex(ring)):
        assert received(edge_index) == [13, 10, 11, 12]
    assert len(built) == 1


@pytest.mark.parametrize("wrap", [torch.Tensor.clone, EdgeIndex])
def test_edit_in_place_gives_the_new_answer(ring, wrap):
    edge_index = wrap(ring)
    received(edge_index)
    edge_index[0][0] = 2
    assert received(edge_index) == [13, 12, 11, 12]


def test_views_of_one_graph_have_their_own_plans(ring):
    assert received(ring) == [13, 10, 11, 12]
    assert received(ring[:, :2]) == [0, 10, 11, 0]
    assert received(ring[:, ::2]) == [0, 10, 0, 12]
    assert received(ring[:, 1:3]) == [0, 0, 11, 12]
    assert received(ring.flip(0)) == [11, 12, 13, 10]


def test_inference_tensor_is_reused_until_it_is_edited(ring, built):
    with torch.inference_mode():
        edge_index = ring.clone()
        assert received(edge_index) == received(edge_index) == [13, 10, 11, 12]
        assert len(built) == 1
        edge_index[0, 0] = 2
        assert received(edge_index) == [13, 12, 11, 12]


def test_compiled_code_sees_a_buffer_that_was_refilled(ring):
    attend = torch.compile(graph_attention, backend="eager", fullgraph=True)
    assert received(ring, attend) == [13, 10, 11, 12]
    ring.data[0, 0] = 2
    assert received(ring, attend) == [13, 12, 11, 12]


def test_new_graph_at_an_old_address_gives_the_new_answer(ring):
    first = torch.from_dlpack(ring)  # Another storage, with its own version, at the same address.
    received(first)
    ring[0, 0] = 2
    assert received(torch.from_dlpack(ring)) == [13, 12, 11, 12]


@pytest.mark.parametrize("ring", [assume_static_graphs], indirect=True)
@pytest.mark.parametrize("node", [2, 10**6])
def test_broken_promise_gives_nan_then_a_warning_and_never_the_old_answer(ring, node):
    received(ring)
    ring.data[0, 0] = node
    assert torch.tensor(received(ring)).isnan().all()
    ring.data[0, 0] = 3
    with pytest.warns(RuntimeWarning, match="gave NaN, because its edge_index was changed"):
        assert received(ring) == [13, 13, 11, 12]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ring", [nullcontext], indirect=True)
def test_unrecorded_edit_gives_the_new_answer_or_names_the_bad_edge(ring):
    received(ring)
    ring.data[0, 0] = 2
    assert received(ring) == [13, 12, 11, 12]
    ring.data[0, 0] = 9
    with pytest.raises(InputError, match="has source 9"):
        received(ring)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_graph_and_plan_are_freed_together(ring, built, dtype):
    edge_index = ring.to(dtype, copy=True)
    storage = weakref.ref(edge_index.untyped_storage())
    received(edge_index)
    assert built[0]() is not None
    del edge_index
    gc.collect()
    assert storage() is None
    assert built[0]() is None


def test_plan_that_a_capture_used_outlives_eviction(ring, built, monkeypatch):
    received(ring)
    with monkeypatch.context() as capture:
        capture.setattr(plan_cache, "is_capturing", lambda _: True)
        received(ring)
    plan_cache._entries.clear()
    gc.collect()
    assert built[0]() is not None


def test_new_graph_during_a_capture_is_refused(ring, monkeypatch):
    monkeypatch.setattr("graphattn.ops.cuda.plan.is_capturing", lambda _: True)
    with pytest.raises(InputError, match="Run the same step once before the capture"):
        received(ring)


def training_step(given, backend):
    leaves = {name: t.detach().requires_grad_() for name, t in given.items() if is_float(t)}
    out = graph_attention(**given | leaves, backend=backend)
    assert last_path().backend == ("triton" if backend == "auto" else backend)
    grads = torch.autograd.grad(out.square().sum(), list(leaves.values()))
    return {"out": out.detach()} | dict(zip(leaves, grads, strict=True))


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["everything", "additive everything"])
def test_cached_step_makes_no_sync(form):
    given = arguments(hub(300), **FORMS[form], device="cuda")
    expected = training_step(given, "auto")
    torch.cuda.set_sync_debug_mode("error")
    try:
        with assume_static_graphs():
            actual = training_step(given, "auto")
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_same(actual, expected, 0)


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["everything", "additive everything"])
def test_captured_step_replays_on_new_values_after_eviction(form):
    given = arguments(hub(300), **FORMS[form], device="cuda")
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        training_step(given, "auto")
    with torch.cuda.graph(graph, stream=stream):
        replayed = training_step(given, "auto")

    plan_cache._entries.clear()
    torch.cuda.empty_cache()
    results(arguments(hub(300), **FORMS[form], device="cuda"), backend="triton")
    given["v"].normal_()
    graph.replay()
    assert_same(replayed, training_step(given, "reference"), 1e-4)
