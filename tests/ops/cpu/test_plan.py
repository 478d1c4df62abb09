import gc
import weakref
from types import SimpleNamespace

import pytest
import torch

from graphattn import InputError
from graphattn.ops import graph_attention
from graphattn.ops.cache import PlanCache
from graphattn.ops.cpu.plan import SOURCE, TARGET, plans
from tests.ops.cases import GRAPHS, arguments, assert_equals_reference, random_edges


@pytest.mark.parametrize("side", [SOURCE, TARGET])
@pytest.mark.parametrize("threads", [1, 3])
def test_plan_is_the_stable_sort(side, threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    edge_index, sizes = random_edges(700, 300, 100_000 + threads), (702, 301)
    (plan,) = plans(edge_index, sizes, side)
    links, start, chunk_start = plan.parts()
    order = edge_index[side].argsort(stable=True)
    assert torch.equal(
        links.view(-1, 2)[: len(order)], torch.stack([edge_index[1 - side, order], order], 1)
    )
    degree = edge_index[side].bincount(minlength=sizes[side])
    assert torch.equal(start.diff(), degree)
    assert plan.max_degree == degree.max()
    assert chunk_start[[0, -1]].tolist() == [0, sizes[side]]


def test_equal_graph_built_anew_hits():
    edge_index = random_edges(9, 9, 30)
    assert plans(edge_index, (9, 9), TARGET)[0] is plans(edge_index.clone(), (9, 9), TARGET)[0]


@pytest.mark.parametrize("alias", [lambda t: t, torch.Tensor.numpy, lambda t: t.data])
def test_graph_edited_in_place_gives_the_new_answer(alias):
    given = arguments(GRAPHS["random"]())
    before = graph_attention(**given)
    edges = alias(given["edge_index"])
    edges[1, 0] = (edges[1, 0] + 1) % 12
    assert not torch.equal(graph_attention(**given), before)
    assert_equals_reference(given, "cpu")


def test_cached_graph_is_checked_again_for_fewer_nodes():
    edge_index = torch.tensor([[4], [0]])
    graph_attention(None, None, torch.ones(5, 1, 1), edge_index)
    with pytest.raises(InputError, match="source 4"):
        graph_attention(None, None, torch.ones(4, 1, 1), edge_index)


def test_graph_spoiled_before_the_backward_pass_is_an_error():
    given = arguments(GRAPHS["random"]())
    given["v"].requires_grad_()
    out = graph_attention(**given)
    given["edge_index"].numpy()[0, 0] = 10**9
    with pytest.raises(InputError, match="source 1000000000"):
        out.sum().backward()


def test_cache_keeps_no_graph_alive():
    edge_index = random_edges(9, 9, 30)
    plans(edge_index, (9, 9), SOURCE, TARGET)
    storage = weakref.ref(edge_index.untyped_storage())
    del edge_index
    gc.collect()
    assert storage() is None


def test_cache_forgets_the_least_recently_used():
    cache = PlanCache(max_plans=3, max_bytes=100)
    for key in "abc":
        cache.put(key, SimpleNamespace(nbytes=10))
    cache.get("a")
    cache.put("d", SimpleNamespace(nbytes=10))
    assert [key for key in "abcd" if cache.get(key)] == ["a", "c", "d"]
    cache.put("e", SimpleNamespace(nbytes=500))
    assert [key for key in "acde" if cache.get(key)] == ["d", "e"]
