import networkx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.transforms import RandomLinkSplit

from graphattn import AddGraphDistance, InputError


def graph(edges, num_nodes, **attributes):
    edge_index = torch.tensor(edges, dtype=torch.long).view(-1, 2).t()
    return Data(edge_index=edge_index, num_nodes=num_nodes, **attributes)


def listed(data):
    return list(zip(*data.edge_index.tolist(), data.edge_distance.tolist(), strict=True))


@given(st.data(), st.integers(0, 9), st.sampled_from([1, 2, 3, 50, None]))
def test_distances_equal_networkx(data, size, hops):
    node = st.integers(0, max(size - 1, 0))
    edges = data.draw(st.lists(st.tuples(node, node), max_size=2 * size))
    peer = networkx.DiGraph(edges)
    peer.add_nodes_from(range(size))
    far = dict(networkx.all_pairs_shortest_path_length(peer, cutoff=hops))
    pairs = [(j, i) for j in far for i in (far if hops is None else far[j])]

    found = listed(AddGraphDistance(hops)(graph(edges, size)))
    assert found[: len(edges)] == [(j, i, far[j][i]) for j, i in edges]
    assert sorted(found[len(edges) :]) == sorted(
        (j, i, far[j].get(i, -1)) for j, i in pairs if (j, i) not in edges
    )


def test_new_pairs_get_minus_one_and_zeros_and_the_input_is_left_alone():
    attributes = {
        "edge_type": torch.tensor([3, 4], dtype=torch.uint8),
        "edge_attr": torch.ones(2, 2),
        "edge_name": ["a", "b"],
        "edge_cost": np.array([1.5, 2.5]),
        "x": torch.ones(2, 1),
    }
    data = graph([(0, 1), (0, 1)], 2, **attributes)
    wide = AddGraphDistance(1)(data)
    assert wide.edge_type.tolist() == [3, 4, -1, -1]
    assert wide.edge_attr.sum(1).tolist() == [2, 2, 0, 0]
    assert (wide.edge_name, wide.edge_cost.tolist()) == (["a", "b", 0, 0], [1.5, 2.5, 0, 0])
    assert wide.x is data.x
    assert (data.num_edges, len(data.edge_type), "edge_distance" in data) == (2, 2, False)


def test_labels_that_happen_to_match_the_edge_count_are_not_padded():
    wide = AddGraphDistance(1)(graph([(0, 1)], 3, y=torch.tensor([1.0]), edge_label=torch.ones(1)))
    assert wide.y.shape == wide.edge_label.shape == (1,)


def test_link_prediction_labels_are_not_padded():
    ring = graph([(n, (n + 1) % 30) for n in range(30)], 30, x=torch.ones(30, 1))
    train = RandomLinkSplit(split_labels=True)(ring)[0]
    wide = AddGraphDistance(2)(train)
    for key in ("pos_edge_label", "pos_edge_label_index", "neg_edge_label_index"):
        assert wide[key] is train[key]


def test_new_pairs_are_kept():
    wide = AddGraphDistance(1)(graph([(0, 1)], 2, edge_keep=torch.tensor([False])))
    assert wide.edge_keep.tolist() == [False, True, True]


def test_widened_batch_refuses_to_split_into_its_old_graphs():
    batch = Batch.from_data_list([graph([(0, 1)], 3), graph([(1, 0)], 2)])
    wide = AddGraphDistance(2)(batch)
    assert wide.num_graphs == len(batch.to_data_list()) == 2
    with pytest.raises(RuntimeError, match="Cannot reconstruct"):
        wide.to_data_list()


def test_graph_without_edges_gets_attributes_for_its_self_pairs():
    data = graph([], 2, edge_attr=torch.ones(0, 3), edge_type=torch.ones(0).long())
    wide = AddGraphDistance(2)(data)
    assert (wide.edge_attr.shape, wide.edge_type.tolist()) == ((2, 3), [-1, -1])


def test_graphs_of_a_batch_never_mix():
    graphs, transform = [graph([(0, 1)], 3), graph([(1, 0)], 2)], AddGraphDistance(None)
    one_by_one = Batch.from_data_list([transform(each) for each in graphs])
    assert sorted(listed(transform(Batch.from_data_list(graphs)))) == sorted(listed(one_by_one))


def test_long_path_makes_only_its_pairs():
    nodes = torch.arange(100_000)
    path = Data(edge_index=torch.stack([nodes[:-1], nodes[1:]]).int(), num_nodes=100_000)
    wide = AddGraphDistance(3)(path)
    assert wide.edge_distance.bincount().tolist() == [100_000, 99_999, 99_998, 99_997]
    assert wide.edge_index.dtype == torch.int32


def test_graph_with_far_more_pairs_than_edges():
    ring = graph([(n, (n + 1) % 40) for n in range(40)], 40)
    expected = [(j, i, (i - j) % 40) for j in range(40) for i in range(40)]
    assert sorted(listed(AddGraphDistance(None)(ring))) == expected


def test_too_many_pairs_are_refused():
    star = graph([(0, n) for n in range(1, 5)] + [(n, 0) for n in range(1, 5)], 5)
    assert AddGraphDistance(2, max_pairs=25)(star).num_edges == 25
    with pytest.raises(InputError, match=r"more than max_pairs=24 pairs\. Use a smaller"):
        AddGraphDistance(2, max_pairs=24)(star)
    with pytest.raises(InputError, match="max_pairs=50,000,000"):
        AddGraphDistance(None)(graph([], 10**7))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (graph([(0, 2)], 2), "target 2, but there are 2"),
        (graph([(-1, 0)], 2), "source -1"),
        (graph([(0, 1)], 2, edge_type=torch.zeros(3)), "edge_type has 3 rows"),
        (graph([(0, 1)], 2, edge_distance=torch.ones(1)), "already has an edge_distance"),
        (graph([(0, 1)], 2, batch=torch.tensor([0, 1])), "no edge may join two graphs"),
        (Data(num_nodes=2), "no edge_index"),
        (HeteroData(), "to_homogeneous"),
    ],
)
def test_mistake_is_named(data, message):
    with pytest.raises(InputError, match=message):
        AddGraphDistance(2)(data)
