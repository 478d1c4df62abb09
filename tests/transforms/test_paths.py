from itertools import pairwise

import networkx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data

from graphattn import AddGraphDistance, InputError

EDGE = st.tuples(st.integers(0, 6), st.integers(0, 6), st.integers(0, 2), st.integers(0, 4))


@given(st.lists(EDGE, max_size=18), st.sampled_from([1, 2, 4, None]))
def test_path_is_the_first_in_order_of_those_that_networkx_finds(edges, hops):
    j, i, kind, keep = torch.tensor(edges, dtype=torch.long).view(-1, 4).t()
    data = Data(edge_index=torch.stack([j, i]), edge_type=kind, edge_keep=keep > 0, num_nodes=7)
    peer = networkx.MultiDiGraph([(j, i, {"kind": kind}) for j, i, kind, keep in edges if keep])
    peer.add_nodes_from(range(7))

    def first(source, target):
        if not networkx.has_path(peer, source, target):
            return []
        return min(
            [min(edge["kind"] for edge in peer[a][b].values()) for a, b in pairwise(nodes)]
            for nodes in networkx.all_shortest_paths(peer, source, target)
        )

    wide = AddGraphDistance(hops, paths=True)(data)
    expected = [[kind] * (j != i) for j, i, kind, _ in edges]
    expected += [first(*pair) for pair in wide.edge_index.t()[len(edges) :].tolist()]
    assert wide.edge_path.tolist() == [p + [-1] * ((hops or 20) - len(p)) for p in expected]


def test_path_without_a_limit_keeps_its_first_steps():
    chain = torch.stack([torch.arange(25), torch.arange(1, 26)])
    wide = AddGraphDistance(None, paths=True)(Data(None, chain, edge_type=chain[0], num_nodes=26))
    assert wide.edge_path[wide.edge_distance == 25].tolist() == [list(range(20))]


@pytest.mark.parametrize("types", [None, torch.ones(1), torch.ones(1, 2).long()])
def test_paths_need_edge_types(types):
    with pytest.raises(InputError, match=r"needs data\.edge_type"):
        AddGraphDistance(2, paths=True)(
            Data(None, torch.tensor([[0], [1]]), edge_type=types, num_nodes=2)
        )
