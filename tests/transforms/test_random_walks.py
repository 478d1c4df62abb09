import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import AddRandomWalkPE

from graphattn import AddGraphDistance, InputError

EDGE = st.tuples(st.integers(0, 6), st.integers(0, 6), st.integers(0, 4))


def ring(size):
    nodes = torch.arange(size)
    one_way = torch.stack([nodes, nodes.roll(1)])
    return Data(edge_index=torch.cat([one_way, one_way.flip(0)], 1), num_nodes=size)


@given(st.lists(EDGE, max_size=18), st.sampled_from([1, 2, None]), st.integers(1, 6))
def test_walks_are_the_powers_of_the_transition_matrix(edges, hops, length):
    j, i, keep = torch.tensor(edges, dtype=torch.long).view(-1, 3).t()
    data = Data(edge_index=torch.stack([j, i]), edge_keep=keep > 0, num_nodes=7)
    counts = torch.zeros(7, 7).index_put_((j, i), data.edge_keep.float(), accumulate=True)
    step = counts / counts.sum(1, keepdim=True).clamp(min=1)
    powers = torch.stack([step.matrix_power(k) for k in range(length)], 2)

    wide = AddGraphDistance(hops, random_walks=length)(data)
    assert_close(wide.edge_walks, powers[tuple(wide.edge_index)])
    assert_close(wide.node_walks, powers.diagonal().t())


def test_returns_are_pygs_encoding():
    returns = AddGraphDistance(1, random_walks=8)(ring(5)).node_walks
    assert_close(returns[:, 1:], AddRandomWalkPE(7)(ring(5)).random_walk_pe)


def test_a_batch_gets_what_its_graphs_get_and_no_walk_meets_a_virtual_node():
    widen, graphs = AddGraphDistance(None, random_walks=5, virtual_node=True), [ring(3), ring(6)]
    together = widen(Batch.from_data_list(graphs))
    apart = Batch.from_data_list([widen(graph) for graph in graphs])
    assert_close(together.node_walks, apart.node_walks)
    assert_close(
        *(
            d.sort(sort_by_row=True).edge_walks
            for d in (Data(**together.to_dict()), Data(**apart.to_dict()))
        )
    )
    assert not together.node_walks[together.virtual_node_mask].any()
    assert not together.edge_walks[together.edge_distance == -2].any()
    assert_close(together.edge_walks[:, 4].sum(), torch.tensor(9.0))


def test_walks_that_reach_too_many_pairs_are_refused():
    AddGraphDistance(1, random_walks=4, max_pairs=1000)(ring(100))
    with pytest.raises(InputError, match="smaller random_walks"):
        AddGraphDistance(1, random_walks=40, max_pairs=1000)(ring(100))


@pytest.mark.parametrize("length", [0, -1, 2.5, True, 1001])
def test_a_length_that_is_no_small_count_is_an_error(length):
    with pytest.raises(InputError, match="random_walks"):
        AddGraphDistance(1, random_walks=length)


def test_walks_that_would_take_too_much_memory_are_refused():
    with pytest.raises(InputError, match="more memory"):
        AddGraphDistance(None, random_walks=1000, max_pairs=1000)(ring(10))
