import gc
import weakref
from types import SimpleNamespace

import pytest
import torch

from graphattn import InputError
from graphattn.ops import graph_attention
from graphattn.ops.cache import PlanCache
from graphattn.ops.cpu.plan import LOOK_AHEAD, find_plan
from tests.ops.cases import GRAPHS, arguments, assert_equals_reference, random_edges, results


@pytest.mark.parametrize("relations", [0, 5])
@pytest.mark.parametrize(("threads", "edges"), [(1, 0), (2, 90), (1, 100_000), (6, 100_001)])
def test_plan_is_the_stable_sort(threads, edges, relations, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    edge_index, sizes = random_edges(700, 300, edges), (702, 301)
    types = torch.randint(5, (edges,)) if relations else None
    plan = find_plan(edge_index, sizes, 2, types, relations)
    rest, width = torch.frombuffer(plan.block, dtype=torch.int32)[1:], 3 if relations else 2
    for own in 1, 0:
        counts = [plan.num_chunks + 1, width * (edges + LOOK_AHEAD), sizes[own] + 1]
        chunk_start, links, start, rest = rest.split([*counts, len(rest) - sum(counts)])
        order = edge_index[own].argsort(stable=True)
        columns = [edge_index[1 - own, order], order, *([types[order]] if relations else [])]
        assert torch.equal(links.view(-1, width)[:edges], torch.stack(columns, 1))
        assert torch.equal(start.diff(), edge_index[own].bincount(minlength=sizes[own]))
        assert chunk_start[[0, -1]].tolist() == [0, sizes[own]]
        assert (chunk_start.diff() >= 0).all()
    assert not len(rest)


def test_equal_graph_built_anew_hits_and_a_backward_pass_gets_its_side():
    edge_index = random_edges(9, 9, 5000)
    assert find_plan(edge_index, (9, 9), 1) is find_plan(edge_index.clone(), (9, 9), 1)
    both = find_plan(edge_index, (9, 9), 2)
    assert both.sides == 2
    assert find_plan(edge_index, (9, 9), 1) is both


@pytest.mark.parametrize("alias", [lambda t: t, torch.Tensor.numpy, lambda t: t.data])
def test_graph_edited_in_place_gives_the_new_answer(alias):
    given = arguments((random_edges(12, 12, 5000), 12, 12))
    before = graph_attention(**given)
    edges = alias(given["edge_index"])
    edges[1, 0] = (edges[1, 0] + 1) % 12
    assert not torch.equal(graph_attention(**given), before)
    assert_equals_reference(given, "cpu")


def test_cached_graph_is_checked_again_for_fewer_nodes():
    edge_index = torch.tensor([[4], [0]]).repeat(1, 5000)
    graph_attention(None, None, torch.ones(5, 1, 1), edge_index)
    with pytest.raises(InputError, match="source 4"):
        graph_attention(None, None, torch.ones(4, 1, 1), edge_index)


def test_backward_pass_has_the_graph_of_its_forward_pass():
    given = arguments(GRAPHS["random"]())
    expected = results(given)

    def spoiling(**given):
        found = graph_attention(**given)
        given["edge_index"].numpy()[0, 0] = 10**9
        return found

    torch.testing.assert_close(results(given, spoiling), expected, rtol=0, atol=0)


def test_cache_keeps_no_graph_alive():
    edge_index = random_edges(9, 9, 5000)
    find_plan(edge_index, (9, 9), 2)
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
